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
from coffea_pol.ttbar.user_input import UserCandidates, on_candidates, vectors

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
    """Apply a function of candidates to the user's arrays. Absent or broken events give None."""

    def masked(arrays: UserCandidates) -> ak.Array:
        values = ak.Array(function(arrays.candidates))
        return ak.mask(values, arrays.present & arrays.candidates.finite())

    return on_candidates(masked, jets, leptons, met)


def _without_met(function: Callable[[Candidates], Array], jets: Any, leptons: Any) -> Any:
    """Apply a function that does not read MET, with zeros in its place."""
    zero = ak.local_index(leptons, axis=0) * 0.0
    return _evaluate(function, jets, leptons, ak.zip({"px": zero, "py": zero}))


def m_bl(jets: Any, leptons: Any, met: Any = None) -> Any:
    """Compute the invariant mass of each jet with its lepton.

    The right pairing's values end near √(m_t² − m_W²).

    Args:
        jets: Two momenta for each event, in GeV. The first goes with ℓ⁺.
        leptons: The momenta of ℓ⁺ and ℓ⁻, in that order.
        met: Not used. It lets all the variables be called alike.

    Returns:
        Two masses for each event, in GeV: that of ℓ⁺ with its jet, then that of ℓ⁻.

    Example:
        >>> import vector
        >>> from coffea_pol.ttbar import variables
        >>> jets = vector.zip({"pt": [[90, 70]], "eta": [[0.4, -0.8]], "phi": [[0, 3]], "m": 5})
        >>> leptons = vector.zip({"pt": [[60, 50]], "eta": [[1, 0]], "phi": [[1, 4]], "m": 0})
        >>> print(variables.m_bl(jets, leptons))
        [[83.8, 75]]
        >>> print(variables.m_bl(jets[:, ::-1], leptons))
        [[172, 125]]
    """
    return _without_met(pairing_variables.m_bl, jets, leptons)


def delta_r_bl(jets: Any, leptons: Any, met: Any = None) -> Any:
    """Compute the distance ΔR, in η and φ, from each jet to its lepton.

    Args:
        jets: Two momenta for each event, in GeV. The first goes with ℓ⁺.
        leptons: The momenta of ℓ⁺ and ℓ⁻, in that order.
        met: Not used. It lets all the variables be called alike.

    Returns:
        Two distances for each event: that of ℓ⁺ from its jet, then that of ℓ⁻.

    Example:
        >>> import vector
        >>> from coffea_pol.ttbar import variables
        >>> jets = vector.zip({"pt": [[90, 70]], "eta": [[0.4, -0.8]], "phi": [[0, 3]], "m": 5})
        >>> leptons = vector.zip({"pt": [[60, 50]], "eta": [[1, 0]], "phi": [[1, 4]], "m": 0})
        >>> print(variables.delta_r_bl(jets, leptons))
        [[1.17, 1.28]]
    """
    return _without_met(pairing_variables.delta_r_bl, jets, leptons)


def mt2_bl(jets: Any, leptons: Any, met: Any) -> Any:
    """Compute M_T2 of the two jet–lepton systems.

    The right pairing's values end at the top mass.

    Args:
        jets: Two momenta for each event, in GeV. The first goes with ℓ⁺.
        leptons: The momenta of ℓ⁺ and ℓ⁻, in that order.
        met: Each event's missing transverse momentum.

    Returns:
        One mass for each event, in GeV.

    Example:
        >>> import vector
        >>> from coffea_pol.ttbar import variables
        >>> jets = vector.zip({"pt": [[90, 70]], "eta": [[0.4, -0.8]], "phi": [[0, 3]], "m": 5})
        >>> leptons = vector.zip({"pt": [[60, 50]], "eta": [[1, 0]], "phi": [[1, 4]], "m": 0})
        >>> met = vector.zip({"pt": [40], "phi": [-1.2]})
        >>> print(variables.mt2_bl(jets, leptons, met))
        [99]
        >>> print(variables.mt2_bl(jets[:, ::-1], leptons, met))
        [172]
    """
    return _evaluate(pairing_variables.mt2_bl, jets, leptons, met)


def mt2_l(jets: Any, leptons: Any, met: Any) -> Any:
    """Compute M_T2 of the two leptons.

    It ends at the W mass, and is the same for both pairings.

    Args:
        jets: Two momenta for each event, in GeV. The first goes with ℓ⁺.
        leptons: The momenta of ℓ⁺ and ℓ⁻, in that order.
        met: Each event's missing transverse momentum.

    Returns:
        One mass for each event, in GeV.

    Example:
        >>> import vector
        >>> from coffea_pol.ttbar import variables
        >>> jets = vector.zip({"pt": [[90, 70]], "eta": [[0.4, -0.8]], "phi": [[0, 3]], "m": 5})
        >>> leptons = vector.zip({"pt": [[60, 50]], "eta": [[1, 0]], "phi": [[1, 4]], "m": 0})
        >>> met = vector.zip({"pt": [40], "phi": [-1.2]})
        >>> print(variables.mt2_l(jets, leptons, met))
        [16.2]
    """
    return _evaluate(pairing_variables.mt2_l, jets, leptons, met)


def m2cc_bl(jets: Any, leptons: Any, met: Any) -> Any:
    """Compute the least top mass with equal top masses and equal W masses.

    The right pairing's values end at the top mass.

    Args:
        jets: Two momenta for each event, in GeV. The first goes with ℓ⁺.
        leptons: The momenta of ℓ⁺ and ℓ⁻, in that order.
        met: Each event's missing transverse momentum.

    Returns:
        One mass for each event, in GeV. It is infinite if the constraints cannot be met.

    Example:
        >>> import vector
        >>> from coffea_pol.ttbar import variables
        >>> jets = vector.zip({"pt": [[90, 70]], "eta": [[0.4, -0.8]], "phi": [[0, 3]], "m": 5})
        >>> leptons = vector.zip({"pt": [[60, 50]], "eta": [[1, 0]], "phi": [[1, 4]], "m": 0})
        >>> met = vector.zip({"pt": [40], "phi": [-1.2]})
        >>> print(variables.m2cc_bl(jets, leptons, met))
        [107]
        >>> print(variables.m2cc_bl(jets[:, ::-1], leptons, met))
        [188]
    """
    return _evaluate(pairing_variables.m2cc_bl, jets, leptons, met)


def m2cc_l(jets: Any, leptons: Any, met: Any) -> Any:
    """Compute the least W mass with equal top masses and equal W masses.

    The right pairing's values end at the W mass.

    Args:
        jets: Two momenta for each event, in GeV. The first goes with ℓ⁺.
        leptons: The momenta of ℓ⁺ and ℓ⁻, in that order.
        met: Each event's missing transverse momentum.

    Returns:
        One mass for each event, in GeV. It is infinite if the constraints cannot be met.

    Example:
        >>> import vector
        >>> from coffea_pol.ttbar import variables
        >>> jets = vector.zip({"pt": [[90, 70]], "eta": [[0.4, -0.8]], "phi": [[0, 3]], "m": 5})
        >>> leptons = vector.zip({"pt": [[60, 50]], "eta": [[1, 0]], "phi": [[1, 4]], "m": 0})
        >>> met = vector.zip({"pt": [40], "phi": [-1.2]})
        >>> print(variables.m2cc_l(jets, leptons, met))
        [23.8]
    """
    return _evaluate(pairing_variables.m2cc_l, jets, leptons, met)


def m2cw(jets: Any, leptons: Any, met: Any, *, m_top: float = M_TOP, m_w: float = M_W) -> Any:
    """Compute the least common top mass with both W masses at `m_w`.

    The right pairing's values end at the top mass.

    Args:
        jets: Two momenta for each event, in GeV. The first goes with ℓ⁺.
        leptons: The momenta of ℓ⁺ and ℓ⁻, in that order.
        met: Each event's missing transverse momentum.
        m_top: It must exceed `m_w`, but does not change the result.
        m_w: The W mass, in GeV.

    Returns:
        One mass for each event, in GeV. It is infinite if the constraints cannot be met.

    Raises:
        ConfigError: Unless m_top > m_w > 0, and both are finite.

    Example:
        >>> import vector
        >>> from coffea_pol.ttbar import variables
        >>> jets = vector.zip({"pt": [[90, 70]], "eta": [[0.4, -0.8]], "phi": [[0, 3]], "m": 5})
        >>> leptons = vector.zip({"pt": [[60, 50]], "eta": [[1, 0]], "phi": [[1, 4]], "m": 0})
        >>> met = vector.zip({"pt": [40], "phi": [-1.2]})
        >>> print(variables.m2cw(jets, leptons, met, m_w=80.4))
        [119]
        >>> print(variables.m2cw(jets[:, ::-1], leptons, met, m_w=80.4))
        [190]
    """
    masses = checked_masses(m_top, m_w)
    return _evaluate(
        lambda candidates: pairing_variables.m2cw(candidates, masses), jets, leptons, met
    )


def m2ct(jets: Any, leptons: Any, met: Any, *, m_top: float = M_TOP, m_w: float = M_W) -> Any:
    """Compute the least common W mass with both top masses at `m_top`.

    The right pairing's values end at the W mass.

    Args:
        jets: Two momenta for each event, in GeV. The first goes with ℓ⁺.
        leptons: The momenta of ℓ⁺ and ℓ⁻, in that order.
        met: Each event's missing transverse momentum.
        m_top: The top mass, in GeV.
        m_w: It must be below `m_top`, but does not change the result.

    Returns:
        One mass for each event, in GeV. It is infinite if the constraints cannot be met.

    Raises:
        ConfigError: Unless m_top > m_w > 0, and both are finite.

    Example:
        >>> import vector
        >>> from coffea_pol.ttbar import variables
        >>> jets = vector.zip({"pt": [[90, 70]], "eta": [[0.4, -0.8]], "phi": [[0, 3]], "m": 5})
        >>> leptons = vector.zip({"pt": [[60, 50]], "eta": [[1, 0]], "phi": [[1, 4]], "m": 0})
        >>> met = vector.zip({"pt": [40], "phi": [-1.2]})
        >>> print(variables.m2ct(jets, leptons, met, m_top=172.5))
        [24.4]
        >>> print(variables.m2ct(jets[:, ::-1], leptons, met, m_top=172.5))
        [inf]
    """
    masses = checked_masses(m_top, m_w)
    return _evaluate(
        lambda candidates: pairing_variables.m2ct(candidates, masses), jets, leptons, met
    )


def topness(jets: Any, leptons: Any, met: Any, *, m_top: float = M_TOP, m_w: float = M_W) -> Any:
    """Compute the least Σ (m² − M²)² / (5 GeV)⁴ over both tops and both W bosons.

    Args:
        jets: Two momenta for each event, in GeV. The first goes with ℓ⁺.
        leptons: The momenta of ℓ⁺ and ℓ⁻, in that order.
        met: Each event's missing transverse momentum.
        m_top: The top mass, in GeV.
        m_w: The W mass, in GeV.

    Returns:
        One number for each event. It is 0 if all four can be on shell.

    Raises:
        ConfigError: Unless m_top > m_w > 0, and both are finite.

    Example:
        >>> import vector
        >>> from coffea_pol.ttbar import variables
        >>> jets = vector.zip({"pt": [[90, 70]], "eta": [[0.4, -0.8]], "phi": [[0, 3]], "m": 5})
        >>> leptons = vector.zip({"pt": [[60, 50]], "eta": [[1, 0]], "phi": [[1, 4]], "m": 0})
        >>> met = vector.zip({"pt": [40], "phi": [-1.2]})
        >>> print(variables.topness(jets, leptons, met))
        [0]
        >>> print(variables.topness(jets[:, ::-1], leptons, met))
        [3.11e+04]
    """
    masses = checked_masses(m_top, m_w)
    return _evaluate(
        lambda candidates: pairing_variables.topness(candidates, masses), jets, leptons, met
    )


def sqrt_s_min(jets: Any, leptons: Any, met: Any) -> Any:
    """Compute the least mass of the jets, leptons and neutrinos together.

    It is a lower bound on m(tt̄), and is the same for both pairings.

    Args:
        jets: Two momenta for each event, in GeV. The first goes with ℓ⁺.
        leptons: The momenta of ℓ⁺ and ℓ⁻, in that order.
        met: Each event's missing transverse momentum.

    Returns:
        One mass for each event, in GeV.

    Example:
        >>> import vector
        >>> from coffea_pol.ttbar import variables
        >>> jets = vector.zip({"pt": [[90, 70]], "eta": [[0.4, -0.8]], "phi": [[0, 3]], "m": 5})
        >>> leptons = vector.zip({"pt": [[60, 50]], "eta": [[1, 0]], "phi": [[1, 4]], "m": 0})
        >>> met = vector.zip({"pt": [40], "phi": [-1.2]})
        >>> print(variables.sqrt_s_min(jets, leptons, met))
        [369]
    """
    return _evaluate(pairing_variables.sqrt_s_min, jets, leptons, met)


def neutrino_solutions(
    jets: Any, leptons: Any, met: Any, *, m_top: float = M_TOP, m_w: float = M_W
) -> Any:
    """Find the neutrinos that put both tops and both W bosons on shell.

    Args:
        jets: Two momenta for each event, in GeV. The first goes with ℓ⁺.
        leptons: The momenta of ℓ⁺ and ℓ⁻, in that order.
        met: Each event's missing transverse momentum.
        m_top: The top mass, in GeV.
        m_w: The W mass, in GeV.

    Returns:
        For each event, a list of up to four records with the momenta `nu` and `nubar`, in GeV.

    Raises:
        ConfigError: Unless m_top > m_w > 0, and both are finite.

    Example:
        >>> import vector
        >>> from coffea_pol.ttbar import variables
        >>> jets = vector.zip({"pt": [[90, 70]], "eta": [[0.4, -0.8]], "phi": [[0, 3]], "m": 5})
        >>> leptons = vector.zip({"pt": [[60, 50]], "eta": [[1, 0]], "phi": [[1, 4]], "m": 0})
        >>> met = vector.zip({"pt": [40], "phi": [-1.2]})
        >>> solutions = variables.neutrino_solutions(jets, leptons, met)
        >>> print((solutions.nu + leptons[:, 0]).mass)
        [[80.4, 80.4]]
    """
    masses = checked_masses(m_top, m_w)

    def solutions(candidates: Candidates) -> ak.Array:
        counts, momenta = neutrinos.neutrino_solutions(candidates, masses)
        is_solution = np.arange(momenta.shape[1]) < counts[:, None]
        flat = momenta[is_solution]
        pairs = ak.zip({"nu": vectors(flat[:, 0]), "nubar": vectors(flat[:, 1])}, depth_limit=1)
        return ak.unflatten(pairs, counts)

    return _evaluate(solutions, jets, leptons, met)
