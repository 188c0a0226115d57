"""Kinematic variables of a b–lepton pairing, on your own awkward arrays.

`jets` and `leptons` (ℓ⁺, then ℓ⁻) hold two momenta for each event, in GeV. The first jet goes with
ℓ⁺; pass `jets[:, ::-1]` for the other pairing. Minima are over two massless neutrinos whose
transverse momenta sum to `met`. Events that are masked, or not finite, give None.
"""

from collections.abc import Callable
from typing import Any

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.ttbar.candidates import Candidates
from coffea_pol.ttbar.constants import M_TOP, M_W
from coffea_pol.ttbar.kinematics import neutrinos, pairing_variables
from coffea_pol.ttbar.masses import checked_masses
from coffea_pol.ttbar.user_input import Given, on_candidates, vectors

__all__ = [
    "delta_r_bl",
    "m2cc_bl",
    "m2cc_l",
    "m2ct",
    "m2cw",
    "m_bl",
    "mt2_bl",
    "mt2_l",
    "neutrino_solutions",
    "sqrt_s_min",
    "topness",
]


def _evaluate(function: Callable[[Candidates], Any], jets: Any, leptons: Any, met: Any) -> Any:
    def masked(given: Given) -> ak.Array:
        values = ak.Array(function(given.candidates))
        return ak.mask(values, given.present & given.candidates.finite())

    return on_candidates(masked, jets, leptons, met)


def _without_met(function: Callable[[Candidates], Array], jets: Any, leptons: Any) -> Any:
    zero = ak.local_index(leptons, axis=0) * 0.0
    return _evaluate(function, jets, leptons, ak.zip({"px": zero, "py": zero}))


def m_bl(jets: Any, leptons: Any, met: Any = None) -> Any:
    """Two for each event: the mass of each jet with its lepton. `met` is not used."""
    return _without_met(pairing_variables.m_bl, jets, leptons)


def delta_r_bl(jets: Any, leptons: Any, met: Any = None) -> Any:
    """Two for each event: the ΔR from each jet to its lepton. `met` is not used."""
    return _without_met(pairing_variables.delta_r_bl, jets, leptons)


def mt2_bl(jets: Any, leptons: Any, met: Any) -> Any:
    """M_T2 of the two jet–lepton systems. The right pairing's ends at the top mass."""
    return _evaluate(pairing_variables.mt2_bl, jets, leptons, met)


def mt2_l(jets: Any, leptons: Any, met: Any) -> Any:
    """M_T2 of the leptons, which ends at the W mass. It is the same for both pairings."""
    return _evaluate(pairing_variables.mt2_l, jets, leptons, met)


def m2cc_bl(jets: Any, leptons: Any, met: Any) -> Any:
    """The least top mass with equal top masses and equal W masses; infinite if there is none."""
    return _evaluate(pairing_variables.m2cc_bl, jets, leptons, met)


def m2cc_l(jets: Any, leptons: Any, met: Any) -> Any:
    """The least W mass with equal top masses and equal W masses; infinite if there is none."""
    return _evaluate(pairing_variables.m2cc_l, jets, leptons, met)


def m2cw(jets: Any, leptons: Any, met: Any, *, m_top: float = M_TOP, m_w: float = M_W) -> Any:
    """The least common top mass with both W masses at `m_w`; infinite if there is none.

    `m_top` must exceed `m_w`, but does not change the result.
    """
    masses = checked_masses(m_top, m_w)
    return _evaluate(lambda c: pairing_variables.m2cw(c, masses), jets, leptons, met)


def m2ct(jets: Any, leptons: Any, met: Any, *, m_top: float = M_TOP, m_w: float = M_W) -> Any:
    """The least common W mass with both top masses at `m_top`; infinite if there is none.

    `m_w` must be below `m_top`, but does not change the result.
    """
    masses = checked_masses(m_top, m_w)
    return _evaluate(lambda c: pairing_variables.m2ct(c, masses), jets, leptons, met)


def topness(jets: Any, leptons: Any, met: Any, *, m_top: float = M_TOP, m_w: float = M_W) -> Any:
    """The least Σ (m² − M²)² / (5 GeV)⁴ of the tops and W bosons; 0 if all can be on shell."""
    masses = checked_masses(m_top, m_w)
    return _evaluate(lambda c: pairing_variables.topness(c, masses), jets, leptons, met)


def sqrt_s_min(jets: Any, leptons: Any, met: Any) -> Any:
    """The least mass of the jets, leptons and neutrinos together, the same for both pairings."""
    return _evaluate(pairing_variables.sqrt_s_min, jets, leptons, met)


def neutrino_solutions(
    jets: Any, leptons: Any, met: Any, *, m_top: float = M_TOP, m_w: float = M_W
) -> Any:
    """For each event, up to four records of `nu` and `nubar` that put tops and Ws on shell."""
    masses = checked_masses(m_top, m_w)

    def solutions(c: Candidates) -> ak.Array:
        counts, momenta = neutrinos.neutrino_solutions(c, masses)
        real = momenta[np.arange(momenta.shape[1]) < counts[:, None]]
        pairs = ak.zip({"nu": vectors(real[:, 0]), "nubar": vectors(real[:, 1])}, depth_limit=1)
        return ak.unflatten(pairs, counts)

    return _evaluate(solutions, jets, leptons, met)
