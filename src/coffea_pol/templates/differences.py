"""Where pyhf and Combine will not agree on a model."""

import numpy as np

from coffea_pol.templates.mc_errors import combine_errors, exported_trials, pyhf_errors
from coffea_pol.templates.model import StatisticalModel

# As a share of a bin's error. Each export's own simplifications may cost 1%.
_NOTABLE = 0.03
_MOST_NAMED = 3


def differences(model: StatisticalModel) -> list[str]:
    """Say where the workspace and the datacard give a bin notably different errors.

    Their yields are the same, and so are their errors at the nominal parameters.
    """
    trials = exported_trials(model)
    in_pyhf = model.expected + pyhf_errors(trials).trial_variances
    in_combine = model.expected + combine_errors(trials).trial_variances
    gaps = np.abs(np.sqrt(in_combine / in_pyhf) - 1)
    is_notable = gaps > _NOTABLE
    if not is_notable.any():
        return []
    regions = [name for name, bins in model.regions.items() if is_notable[:, bins].any()]
    worst_first = np.argsort(-gaps.max(axis=1), kind="stable")
    parameters = dict.fromkeys(trials.parameters[n] for n in worst_first if is_notable[n].any())
    return [
        f"Combine and pyhf may differ: in {is_notable.any(axis=0).sum()} of the bins of "
        f"{_listed(regions)} their errors are up to {gaps.max():.0%} apart when the fit moves "
        f"{_listed(list(parameters))}. MC errors are large there, and only pyhf's follow such a "
        "change. More simulated events or wider bins remove the difference."
    ]


def _listed(names: list[str]) -> str:
    """List the first few names, and count the rest."""
    rest = len(names) - _MOST_NAMED
    # The name of a region may hold commas.
    return "; ".join(names[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")
