"""Kinematic variables of the pairing as given: the first jet goes with ℓ⁺.

Masses are in GeV, and neutrinos are massless. An event with any input that is not finite gets NaN.
"""

import math
from collections.abc import Callable

import numpy as np
from mt2 import mt2

from coffea_pol.core.arrays import Array
from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar.candidates import Candidates
from coffea_pol.ttbar.constants import Masses
from coffea_pol.ttbar.kinematics.m2 import TOP, W, constrained_m2
from coffea_pol.ttbar.kinematics.topness import least_topness


def _physical(p: Array) -> Array:
    """Rounding can leave E below |p|, which would let in neutrinos of negative energy."""
    p = np.array(p, np.float64, order="C")
    p[..., 3] = np.maximum(p[..., 3], np.sqrt(np.einsum("...i,...i", p[..., :3], p[..., :3])))
    return p


def _where_finite(c: Candidates, function: Callable[[Array, Array, Array], Array]) -> Array:
    """`function(jets, leptons, met)` sees only the finite events, as contiguous float64."""
    finite = c.finite()
    kept = c if finite.all() else c[finite]
    met = np.array(kept.met, np.float64, order="C")
    values = function(_physical(kept.jets), _physical(kept.leptons), met)
    found = np.full((len(c), *values.shape[1:]), np.nan)
    found[finite] = values
    return found


def m_bl(c: Candidates) -> Array:
    """(events, 2): the mass of each jet with its lepton."""
    return _where_finite(c, lambda jets, leptons, _: kin.masses(jets + leptons))


def delta_r_bl(c: Candidates) -> Array:
    """(events, 2): the distance in η and φ from each jet to its lepton."""

    def distances(jets: Array, leptons: Array, _: Array) -> Array:
        turn = (kin.azimuths(jets) - kin.azimuths(leptons) + np.pi) % (2 * np.pi) - np.pi
        return np.hypot(kin.pseudorapidities(jets) - kin.pseudorapidities(leptons), turn)

    return _where_finite(c, distances)


def _mt2(visible: Array, met: Array) -> Array:
    mass, x, y = kin.masses(visible).T, visible[..., 0].T, visible[..., 1].T
    with np.errstate(divide="ignore", invalid="ignore"):
        found = mt2(mass[0], x[0], y[0], mass[1], x[1], y[1], met[:, 0], met[:, 1], 0.0, 0.0)
    # mt2 gives NaN if neither side has any transverse energy.
    return np.where((mass + abs(x) + abs(y)).any(axis=0), found, 0.0)


def mt2_bl(c: Candidates) -> Array:
    """M_T2 of the two jet–lepton systems."""
    return _where_finite(c, lambda jets, leptons, met: _mt2(jets + leptons, met))


def mt2_l(c: Candidates) -> Array:
    """M_T2 of the leptons, which is the same for both pairings."""
    return _where_finite(c, lambda _, leptons, met: _mt2(leptons, met))


def _m2(c: Candidates, minimised: int, other: float = math.nan) -> Array:
    return _where_finite(c, lambda *event: constrained_m2(*event, minimised, float(other)))


def m2cc_bl(c: Candidates) -> Array:
    """The least top mass with equal top masses and equal W masses; infinite if there is none."""
    return _m2(c, TOP)


def m2cc_l(c: Candidates) -> Array:
    """The least W mass with equal top masses and equal W masses; infinite if there is none."""
    return _m2(c, W)


def m2cw(c: Candidates, masses: Masses = Masses()) -> Array:
    """The least common top mass with both W bosons on shell; infinite if there is none."""
    return _m2(c, TOP, masses.w)


def m2ct(c: Candidates, masses: Masses = Masses()) -> Array:
    """The least common W mass with both tops on shell; infinite if there is none."""
    return _m2(c, W, masses.top)


def topness(c: Candidates, masses: Masses = Masses()) -> Array:
    """The least Σ (m² − M²)² / (5 GeV)⁴ of the tops and W bosons; 0 if all can be on shell."""
    return _where_finite(
        c, lambda *event: least_topness(*event, float(masses.top), float(masses.w))
    )


def sqrt_s_min(c: Candidates) -> Array:
    """The least mass of the jets, leptons and neutrinos together, the same for both pairings."""

    def least_mass(jets: Array, leptons: Array, met: Array) -> Array:
        visible = (jets + leptons).sum(axis=1)
        mass2 = kin.masses(visible) ** 2
        energy = np.sqrt(mass2 + kin.transverse_momenta(visible) ** 2)
        gain = energy * kin.transverse_momenta(met) - (visible[:, :2] * met).sum(axis=1)
        return np.sqrt(mass2 + 2 * np.maximum(gain, 0))

    return _where_finite(c, least_mass)
