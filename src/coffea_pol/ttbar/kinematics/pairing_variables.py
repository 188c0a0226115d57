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
    """Return a float64 copy with E ≥ |p|.

    Rounding can leave E below |p|, which would let in neutrinos of negative energy.
    """
    p = np.array(p, np.float64, order="C")
    p[..., 3] = np.maximum(p[..., 3], np.sqrt(np.einsum("...i,...i", p[..., :3], p[..., :3])))
    return p


def _where_finite(
    candidates: Candidates, function: Callable[[Array, Array, Array], Array]
) -> Array:
    """Apply `function(jets, leptons, met)` to the finite events, and give the others NaN.

    The function gets contiguous float64 arrays.
    """
    finite = candidates.finite()
    kept = candidates if finite.all() else candidates[finite]
    met = np.array(kept.met, np.float64, order="C")
    values = function(_physical(kept.jets), _physical(kept.leptons), met)
    padded = np.full((len(candidates), *values.shape[1:]), np.nan)
    padded[finite] = values
    return padded


def m_bl(candidates: Candidates) -> Array:
    """Compute the mass of each jet with its lepton, as (events, 2)."""
    return _where_finite(candidates, lambda jets, leptons, _: kin.masses(jets + leptons))


def delta_r_bl(candidates: Candidates) -> Array:
    """Compute the distance in η and φ from each jet to its lepton, as (events, 2)."""

    def distances(jets: Array, leptons: Array, _: Array) -> Array:
        delta_phi = (kin.azimuths(jets) - kin.azimuths(leptons) + np.pi) % (2 * np.pi) - np.pi
        delta_eta = kin.pseudorapidities(jets) - kin.pseudorapidities(leptons)
        return np.hypot(delta_eta, delta_phi)

    return _where_finite(candidates, distances)


def _mt2(visible: Array, met: Array) -> Array:
    """Compute M_T2 of two visible systems, (events, 2, 4), with massless unseen particles."""
    mass = kin.masses(visible).T
    px = visible[..., 0].T
    py = visible[..., 1].T
    with np.errstate(divide="ignore", invalid="ignore"):
        values = mt2(mass[0], px[0], py[0], mass[1], px[1], py[1], met[:, 0], met[:, 1], 0.0, 0.0)
    # mt2 gives NaN if neither side has any transverse energy.
    return np.where((mass + abs(px) + abs(py)).any(axis=0), values, 0.0)


def mt2_bl(candidates: Candidates) -> Array:
    """Compute M_T2 of the two jet–lepton systems."""
    return _where_finite(candidates, lambda jets, leptons, met: _mt2(jets + leptons, met))


def mt2_l(candidates: Candidates) -> Array:
    """Compute M_T2 of the leptons, which is the same for both pairings."""
    return _where_finite(candidates, lambda _, leptons, met: _mt2(leptons, met))


def _m2(candidates: Candidates, minimised: int, other_mass: float = math.nan) -> Array:
    """Compute `constrained_m2` for the finite events."""
    return _where_finite(
        candidates, lambda *event: constrained_m2(*event, minimised, float(other_mass))
    )


def m2cc_bl(candidates: Candidates) -> Array:
    """Compute the least top mass with equal top masses and equal W masses; infinite if none."""
    return _m2(candidates, TOP)


def m2cc_l(candidates: Candidates) -> Array:
    """Compute the least W mass with equal top masses and equal W masses; infinite if none."""
    return _m2(candidates, W)


def m2cw(candidates: Candidates, masses: Masses = Masses()) -> Array:
    """Compute the least common top mass with both W bosons on shell; infinite if there is none."""
    return _m2(candidates, TOP, masses.w)


def m2ct(candidates: Candidates, masses: Masses = Masses()) -> Array:
    """Compute the least common W mass with both tops on shell; infinite if there is none."""
    return _m2(candidates, W, masses.top)


def topness(candidates: Candidates, masses: Masses = Masses()) -> Array:
    """Compute the least Σ (m² − M²)² / (5 GeV)⁴ of the tops and Ws; 0 if all can be on shell."""
    return _where_finite(
        candidates, lambda *event: least_topness(*event, float(masses.top), float(masses.w))
    )


def sqrt_s_min(candidates: Candidates) -> Array:
    """Compute the least mass of the jets, leptons and neutrinos, the same for both pairings."""

    def least_mass(jets: Array, leptons: Array, met: Array) -> Array:
        visible = (jets + leptons).sum(axis=1)
        mass2 = kin.masses(visible) ** 2
        transverse_energy = np.sqrt(mass2 + kin.transverse_momenta(visible) ** 2)
        gain = transverse_energy * kin.transverse_momenta(met) - (visible[:, :2] * met).sum(axis=1)
        return np.sqrt(mass2 + 2 * np.maximum(gain, 0))

    return _where_finite(candidates, least_mass)
