"""The detector resolutions of arXiv:2202.05849, which are ATLAS's for the HL-LHC.

Energies are in GeV, and each resolution is σ/E.
"""

from typing import Any

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import inner_kernel
from coffea_pol.physics.kinematics import masses, on_shell
from coffea_pol.physics.particles import ELECTRON, MUON

# The Gaussian's tail would otherwise reverse a soft particle.
_MIN_FACTOR = 0.05


@inner_kernel
def _calorimeter(energy: Any, noise: float, stochastic: float, constant: float) -> Any:
    """Add the noise, stochastic and constant terms in quadrature."""
    return np.sqrt((noise / energy) ** 2 + stochastic**2 / energy + constant**2)


@inner_kernel
def _jet(energy: Any) -> Any:
    return _calorimeter(energy, noise=5.3, stochastic=0.74, constant=0.05)


@inner_kernel
def _electron(energy: Any) -> Any:
    return _calorimeter(energy, noise=0.3, stochastic=0.1, constant=0.01)


@inner_kernel
def _muon(energy: Any) -> Any:
    """Combine the measurements of the inner detector and of the muon spectrometer."""
    inner2 = 0.023035**2 + (0.000347 * energy) ** 2
    spectrometer2 = (0.12 / energy) ** 2 + 0.03278**2 + (0.00014 * energy) ** 2
    return np.sqrt(inner2 * spectrometer2 / (inner2 + spectrometer2))


def relative_resolution(energy: Array, pdg_id: Array) -> Array:
    """Compute σ/E of electrons and muons; any other particle counts as a jet."""
    return np.select(
        [np.abs(pdg_id) == ELECTRON, np.abs(pdg_id) == MUON],
        [_electron(energy), _muon(energy)],
        _jet(energy),
    )


@inner_kernel
def resolution_of(energy: float, pdg_id: int) -> float:
    """Compute the `relative_resolution` of one particle, for kernels."""
    if abs(pdg_id) == ELECTRON:
        return _electron(energy)
    if abs(pdg_id) == MUON:
        return _muon(energy)
    return _jet(energy)


def smeared(p: Array, pdg_id: Array, normal: Array) -> Array:
    """Scale each three-momentum by a Gaussian factor, given standard normal numbers.

    The mass is kept: scaling it too would record the factor, and a network could read it back.
    """
    factor = np.maximum(1 + relative_resolution(p[..., 3], pdg_id) * normal, _MIN_FACTOR)
    return on_shell(p[..., :3] * factor[..., None], masses(p))
