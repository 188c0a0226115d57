"""The cross section of a sample, for files that state it: LHE files and our simulator's."""

from collections.abc import Sequence

import numpy as np
import uproot

from coffea_pol.core.sums import Normalisation
from coffea_pol.running.files import InputFile, reading
from coffea_pol.running.trees import CROSS_SECTION, CROSS_SECTION_ERROR

_BRANCHES = (CROSS_SECTION, CROSS_SECTION_ERROR, "genEventSumw", "genEventSumw2")
# Estimates that differ by more than this many errors, plus 0.1%, are of different processes.
_COMPATIBLE = 5


def read_normalisation(files: Sequence[InputFile]) -> Normalisation | None:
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
