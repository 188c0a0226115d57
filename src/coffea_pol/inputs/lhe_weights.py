"""What an LHE file's weights mean, by its IDWTUP (Boos et al., hep-ph/0109068)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array

# The columns of a process's row: its cross section in pb, that one's error, and its code.
XSECUP = 0
XERRUP = 1
LPRUP = 3
# Two estimates agree within this many errors, plus this share of the stated one.
_AGREEING_ERRORS = 5
_AGREEING_SHARE = 0.01


class CrossSection(NamedTuple):
    """A cross section in pb, which is 0 if it is not known, with any note for the user."""

    value: float
    error: float
    note: str | None = None


_UNKNOWN = CrossSection(value=0, error=0)


@dataclass(frozen=True, kw_only=True)
class WeightConvention:
    """What a file's header says of its weights.

    Attributes:
        idwtup: The standard's code for the meaning of the weights.
        processes: A row of XSECUP, XERRUP, XMAXUP and LPRUP for each process.
        summed: Whether MadGraph's `event_norm` is `sum` or `unity`, which override the standard.
    """

    idwtup: int
    processes: Array
    summed: bool

    @property
    def mixes_processes(self) -> bool:
        """Whether the reader, not the generator, must set the processes' proportions."""
        return abs(self.idwtup) in (1, 2) and len(self.processes) > 1

    @property
    def _in_picobarns(self) -> bool:
        """Whether the mean weight is said to be the cross section."""
        return abs(self.idwtup) in (1, 4) and not self.summed

    def cross_section(self, processes: Array, sums: Array) -> CrossSection:
        """Choose between the cross section that the header states and the mean weight.

        Args:
            processes: Some rows of `self.processes`.
            sums: N, Σw and Σw² of their events.
        """
        stated = self._stated_cross_section(processes)
        count, sumw, sumw2 = sums.tolist()
        if not (self._in_picobarns and count):
            return _UNKNOWN if stated is None else stated
        mean = sumw / count
        mean_error = math.sqrt(max(sumw2 / count - mean**2, 0) / count)
        from_weights = CrossSection(value=max(mean, 0), error=mean_error)
        if stated is None:
            is_unweighted = sumw2 == count
            return _UNKNOWN if is_unweighted else from_weights
        if _agrees(stated, mean, mean_error) or _agrees(stated, sumw, mean_error * count):
            return stated

        conflict = (
            "An LHE file's mean weight, which IDWTUP says is its cross section, differs from that "
            "of its <init> block."
        )
        # Some generators, JHUGen for one, claim weights in pb and write relative ones.
        if 0.8 < math.sqrt(sumw2 / count) < 1.25:
            note = f"{conflict} The latter was used, as the weights are near 1."
            return stated._replace(note=note)
        return from_weights._replace(note=f"{conflict} The mean was used.")

    def _stated_cross_section(self, processes: Array) -> CrossSection | None:
        """Add up what the header states for these processes, unless that is a placeholder."""
        value = float(processes[:, XSECUP].sum())
        error = float(np.linalg.norm(processes[:, XERRUP]))
        # Generators that do not know it write −1, 0, or 1 with an error that says so.
        is_placeholder = value == 1 and error == 0 and self._in_picobarns
        if value > error >= 0 and not is_placeholder:
            return CrossSection(value=value, error=error)
        return None


def _agrees(stated: CrossSection, value: float, error: float) -> bool:
    """Tell whether an estimate from the weights confirms the stated cross section."""
    combined_error = math.hypot(stated.error, error)
    tolerance = _AGREEING_ERRORS * combined_error + _AGREEING_SHARE * abs(stated.value)
    return abs(value - stated.value) <= tolerance
