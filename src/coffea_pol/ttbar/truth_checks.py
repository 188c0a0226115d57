"""Refusing generator particles that cannot be the decays of two tops, as a wrong column map gives.

Each array of momenta is (events, 2, 4), for the top and the antitop, and NaN where there is none.
"""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.physics import kinematics as kin

# A record is refused if at least so many of its events, and this share, are impossible. Radiation
# makes a few so, and exchanged particles make a third or more.
_FEWEST_IMPOSSIBLE = 10
_CONVINCING_SHARE = 0.15
# One top in 500 decays to another quark than b.
_MOST_WITHOUT_BOTTOM = 0.05
# The middle half of the tops lie within 1% of one mass. Sums with radiated b quarks spread by 15%.
_WIDEST_MASS_SPREAD = 0.06
_FEWEST_FOR_SPREAD = 100


def _are_many(faulty: Array, events: int, share: float) -> bool:
    return bool(faulty.sum() >= max(_FEWEST_IMPOSSIBLE, share * events))


def require_own_leptons(tops: Array, leptons: Array, origin: str) -> None:
    """Refuse leptons that cannot come from their tops, in whose rest frame E is below m/2."""
    mass2 = kin.squared_masses(tops - leptons)
    impossible = (mass2[:, 0] < 0) | (mass2[:, 1] < 0)
    events = int(np.isfinite(mass2[:, 0]).sum())
    if _are_many(impossible, events, _CONVINCING_SHARE):
        raise InputError(
            f"{origin}: in {impossible.sum()} of {events} events a true lepton cannot come from "
            "its top. Are the two exchanged? The top (pdgId 6) goes with ℓ⁺, whose pdgId is "
            "negative. Or is the top's mass in another unit than its momentum?"
        )


def require_own_bottoms(tops: Array, leptons: Array, bottoms: Array, origin: str) -> None:
    """Refuse b quarks that are heavier with their lepton than its top, or that are often absent."""
    is_dilepton = np.isfinite(tops[:, 0, 0])
    events = int(is_dilepton.sum())
    impossible = np.asarray((kin.masses(leptons + bottoms) > kin.masses(tops)).any(axis=1))
    if _are_many(impossible, events, _CONVINCING_SHARE):
        raise InputError(
            f"{origin}: in {impossible.sum()} of {events} events a true b quark and its lepton "
            "cannot come from one top. Are b and b̄ exchanged? The b (pdgId 5) goes with ℓ⁺."
        )
    lacking = is_dilepton & np.isnan(bottoms[..., 0]).any(axis=1)
    if lacking.sum() < events and _are_many(lacking, events, _MOST_WITHOUT_BOTTOM):
        raise InputError(
            f"{origin}: {lacking.sum()} of {events} dilepton events lack a true b quark, and would "
            "count as wrongly paired. Give the b quarks in all events, or in none."
        )


def require_one_mass(tops: Array, origin: str) -> None:
    """Refuse tops whose masses are spread, as are sums of products that have radiated."""
    masses = kin.masses(tops[np.isfinite(tops[:, 0, 0])])
    if len(masses) < _FEWEST_FOR_SPREAD:
        return
    low, median, high = np.quantile(masses, [0.25, 0.5, 0.75])
    if high - low > _WIDEST_MASS_SPREAD * median:
        raise InputError(
            f"{origin}: the middle half of the true tops have masses from {low:.0f} to {high:.0f} "
            "GeV. Give the tops themselves, or else their b quarks from before any radiation."
        )
