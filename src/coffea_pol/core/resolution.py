"""The detector resolutions of the tt̄ paper (arXiv:2202.05849), which are ATLAS's for the HL-LHC."""

import numpy as np

from coffea_pol.core.kinematics import Array, masses, on_shell

_SMALLEST_FACTOR = 0.05


def _calorimeter(energy: Array, noise: float, stochastic: float, constant: float) -> Array:
    return np.sqrt((noise / energy) ** 2 + stochastic**2 / energy + constant**2)


def relative_resolution(energy: Array, pdg_id: Array) -> Array:
    """σ/E of electrons and muons; any other particle counts as a jet."""
    inner = np.hypot(0.023035, 0.000347 * energy)
    spectrometer = np.sqrt((0.12 / energy) ** 2 + 0.03278**2 + (0.00014 * energy) ** 2)
    return np.select(
        [np.abs(pdg_id) == 11, np.abs(pdg_id) == 13],
        [
            _calorimeter(energy, 0.3, 0.1, 0.01),
            inner * spectrometer / np.hypot(inner, spectrometer),
        ],
        _calorimeter(energy, 5.3, 0.74, 0.05),
    )


def smeared(p: Array, pdg_id: Array, normal: Array) -> Array:
    """Scale each three-momentum by a Gaussian factor, given standard normal numbers.

    The mass is kept: scaling it too would record the factor, and a network could read it back.
    """
    factor = np.maximum(1 + relative_resolution(p[..., 3], pdg_id) * normal, _SMALLEST_FACTOR)
    return on_shell(p[..., :3] * factor[..., None], masses(p))
