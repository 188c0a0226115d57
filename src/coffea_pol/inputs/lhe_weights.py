"""What an LHE file's weights mean, by its IDWTUP (Boos et al., hep-ph/0109068)."""

import math
from dataclasses import dataclass

import numpy as np

from coffea_pol.core.arrays import Array

# Two estimates agree within this many errors, plus 1%.
_AGREE = 5


@dataclass(frozen=True)
class Convention:
    """`processes` has a row of XSECUP, XERRUP, XMAXUP and LPRUP for each.

    `summed` is MadGraph's `event_norm = sum` or `unity`, which override the standard.
    """

    idwtup: int
    processes: Array
    summed: bool

    @property
    def mixes_processes(self) -> bool:
        """With ±1 and ±2 the reader, not the generator, sets the processes' proportions."""
        return abs(self.idwtup) in (1, 2) and len(self.processes) > 1

    def cross_section(self, rows: Array, sums: Array) -> tuple[float, float, str | None]:
        """Of these processes in pb, its error, and any note; from their events' N, Σw and Σw².

        Zero if it is not known.
        """
        stated, error = float(rows[:, 0].sum()), float(np.linalg.norm(rows[:, 1]))
        # Generators that do not know it write −1, 0, or 1 with an error that says so.
        known = stated > error >= 0 and not (stated == 1 and error == 0 and self._in_picobarns)
        count, sumw, sumw2 = sums.tolist()
        if not (self._in_picobarns and count):
            return (stated, error, None) if known else (0, 0, None)
        mean = sumw / count
        spread = math.sqrt(max(sumw2 / count - mean**2, 0) / count)
        # Some generators, JHUGen for one, claim weights in pb and write relative ones.
        relative = 0.8 < math.sqrt(sumw2 / count) < 1.25

        def agrees(value: float, own_error: float) -> bool:
            return abs(value - stated) <= _AGREE * math.hypot(error, own_error) + 0.01 * abs(stated)

        if known and (agrees(mean, spread) or agrees(sumw, spread * count)):
            return stated, error, None
        if not known:
            return (0, 0, None) if sumw2 == count else (max(mean, 0), spread, None)
        used = (
            "The latter was used, as the weights are near 1." if relative else "The mean was used."
        )
        note = (
            "An LHE file's mean weight, which IDWTUP says is its cross section, differs from that "
            f"of its <init> block. {used}"
        )
        return (stated, error, note) if relative else (max(mean, 0), spread, note)

    @property
    def _in_picobarns(self) -> bool:
        return abs(self.idwtup) in (1, 4) and not self.summed
