"""Catching momenta and angles in another unit than they are taken to have."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError

# One wild measurement shows nothing, and a heavy resonance has a spread of momenta.
_FEWEST_MOMENTA = 4
_CONVINCING_SHARE = 0.75
# pT cannot exceed √s/2. In MeV every lepton above 4.2 GeV is beyond this share of √s.
_HARDEST_SHARE = 0.3
_SOFTEST_PT = 0.5


def require_gev(pt: Array, sqrt_s: float, what: str) -> None:
    """Refuse transverse momenta of which most are too hard or too soft to be in GeV.

    Zeros, which pad lists, do not count. The error calls the momenta `what`.
    """
    count = np.count_nonzero(pt > 0)
    if count < _FEWEST_MOMENTA:
        return

    def refuse_if_most(is_implausible: Array, advice: str) -> None:
        if np.count_nonzero(is_implausible) >= _CONVINCING_SHARE * count:
            median = np.median(pt[is_implausible])
            raise InputError(f"{what} have a median pT of {median:.3g} GeV. {advice}")

    refuse_if_most(
        pt > _HARDEST_SHARE * sqrt_s,
        'Are they in MeV? Give them in GeV, or put unit = "MeV" in the column map.',
    )
    refuse_if_most(
        (pt > 0) & (pt < _SOFTEST_PT),
        "Are they in TeV, or in GeV under a column map that says MeV?",
    )


def require_radians(phi: Array, what: str) -> None:
    """Refuse azimuths of which most are degrees, or momenta. A filler such as −999 is neither."""
    is_degrees = (np.abs(phi) > 2 * np.pi) & (np.abs(phi) <= 360)
    if len(phi) >= _FEWEST_MOMENTA and is_degrees.mean() >= _CONVINCING_SHARE:
        raise InputError(
            f"{what}: most values of φ are beyond 2π. Give it in radians, and check that it has "
            "not changed places with pT."
        )
