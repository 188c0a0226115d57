"""The folder that `templates` writes and `fit` reads: its files' names, and its fingerprint."""

from collections.abc import Mapping
from typing import Any

from coffea_pol.core.fingerprint import fingerprint

FORMAT_VERSION = 1
WORKSPACE = "workspace.json"
OBSERVED = "observed.json"
# Where `fit` writes by default, beside the workspace.
FIT = "fit"


def model_fingerprint(workspace: Mapping[str, Any], fiducial: Mapping[str, Any]) -> str:
    """Hash what decides an expected fit. `templates --unblind` changes only the observations."""
    return fingerprint({**workspace, "observations": None}, fiducial)
