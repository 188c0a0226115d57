"""The folder that `templates` writes and `fit` reads: its files' names, and its fingerprint."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

FORMAT_VERSION = 1
WORKSPACE = "workspace.json"
OBSERVED = "observed.json"
# Where `fit` writes by default, beside the workspace.
FIT = "fit"


def model_fingerprint(workspace: Mapping[str, Any], fiducial: Mapping[str, Any]) -> str:
    """Hash what decides an expected fit. `templates --unblind` changes only the observations."""
    model = {**workspace, "observations": None}
    text = json.dumps([model, fiducial], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()
