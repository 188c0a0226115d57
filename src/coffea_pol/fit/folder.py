"""The folder that `templates` writes and `fit` reads: its files' names, and its fingerprint."""

from collections.abc import Mapping
from typing import Any

from coffea_pol.core.fingerprint import fingerprint

FORMAT_VERSION = 2
WORKSPACE = "workspace.json"
OBSERVED = "observed.json"
DISTRIBUTIONS = "distributions.json"
# Where `fit` writes by default, beside the workspace.
FIT = "fit"
# The entries of the templates' summary that a fit's results depend on.
_DECIDING = ("fiducial", "fiducial_terms", "coefficients", "sources", "distributions")


def model_fingerprint(workspace: Mapping[str, Any], summary: Mapping[str, Any]) -> str:
    """Hash what decides an expected fit. `templates --unblind` changes only the observations.

    `summary` is that of the templates, which is empty for a bare workspace.
    """
    described = [summary[key] for key in _DECIDING if key in summary]
    return fingerprint({**workspace, "observations": None}, *described or [{}])
