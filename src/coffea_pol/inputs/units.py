"""Catching momenta in another unit than they are taken to have."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError

# One wild measurement shows nothing, and a heavy resonance has a spread of momenta.
_FEWEST, _MOST = 4, 0.75
# pT cannot exceed √s/2. In MeV every lepton above 4.2 GeV is beyond this share of √s.
_HARDEST_SHARE = 0.3
_SOFTEST = 0.5


def require_gev(pt: Array, sqrt_s: float, what: str) -> None:
    """`pt` are transverse momenta that should be in GeV. Zeros, which pad lists, do not count."""
    if (count := np.count_nonzero(pt > 0)) < _FEWEST:
        return
    hard, soft = pt > _HARDEST_SHARE * sqrt_s, (pt > 0) & (pt < _SOFTEST)
    for beyond, advice in (
        (hard, 'Are they in MeV? Give them in GeV, or put unit = "MeV" in the column map.'),
        (soft, "Are they in TeV, or in GeV under a column map that says MeV?"),
    ):
        if np.count_nonzero(beyond) >= _MOST * count:
            raise InputError(
                f"{what} have a median pT of {np.median(pt[beyond]):.3g} GeV. {advice}"
            )
