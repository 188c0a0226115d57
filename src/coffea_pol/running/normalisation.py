"""The cross section of a sample: LHE files and our simulator's state it, and .ml files imply it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import uproot

from coffea_pol.core.errors import ConfigError
from coffea_pol.core.sums import Normalisation
from coffea_pol.running.files import InputFile, reading
from coffea_pol.running.trees import CROSS_SECTION, CROSS_SECTION_ERROR

_BRANCHES = (CROSS_SECTION, CROSS_SECTION_ERROR, "genEventSumw", "genEventSumw2")
# Estimates that differ by more than this many errors, plus 0.1%, are of different processes.
_COMPATIBLE = 5


def normalisation_of(
    files: Sequence[InputFile], totals: Mapping[str, Any], generated_events: int | None
) -> Normalisation | None:
    """With `generated_events`, the weights are in pb and σ is their sum over that number."""
    if generated_events is None:
        return _stated_by(files)
    if generated_events < totals["events_read"]:
        raise ConfigError(
            f"generated_events is {generated_events}, but the files hold {totals['events_read']} "
            "events. Give the number for all the files together."
        )
    selected = totals["sums"]["all"]
    if selected["sumw"] <= 0:
        return None
    # As if every generated event had this weight, which gives the sum its binomial error.
    typical = selected["sumw2"] / selected["sumw"]
    return Normalisation(typical, 0, generated_events * typical, generated_events * typical**2)


def _stated_by(files: Sequence[InputFile]) -> Normalisation | None:
    """None unless every file states a cross section, and they are parts of one sample."""
    rows = []
    for file in files:
        with reading(file.path), uproot.open({file.readable: None}) as opened:
            if "Runs" not in opened or any(name not in opened["Runs"] for name in _BRANCHES):
                return None
            rows.append([opened["Runs"][name].array().to_numpy() for name in _BRANCHES])
    value, error, sumw, sumw2 = np.concatenate(rows, axis=1)
    if sumw.sum() <= 0:
        return None
    share = sumw / sumw.sum()
    mean = float(share @ value)
    if (np.abs(value - mean) > _COMPATIBLE * error.max() + 1e-3 * mean).any():
        return None
    # Parts of one generator run repeat one estimate, so its error does not average down.
    return Normalisation(mean, float(share @ error), float(sumw.sum()), float(sumw2.sum()))
