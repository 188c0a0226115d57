"""The one-loop factor of each polarisation state, from a MadLoop table."""

import functools
from collections.abc import Callable
from importlib import resources

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.zz.constants import ALPHA_S

# In GeV: the table's last row.
MAX_M4L = 4873.0


@functools.cache
def _virtual_correction() -> Callable[[Array, Array], Array]:
    """Read the table, and return a function of m4l and cos Θ that interpolates it.

    That gives v for LL, LT and TT, as (3, events), in units of α_s/2π times the Born.
    """
    from scipy.interpolate import RegularGridInterpolator

    with (resources.files("coffea_pol.zz") / "data/one_loop.csv").open() as file:
        table = np.loadtxt(file, delimiter=",", comments=("#", "m4l"))
    log_masses = np.log(np.unique(table[:, 0]))
    cosines = np.unique(table[:, 1])
    share = table[:, 2:5]
    virtual = table[:, 5:]
    # The correction diverges where a state's share vanishes; their product is smooth.
    values = np.hstack([share * virtual, share]).reshape(len(log_masses), len(cosines), 6)
    interpolate = RegularGridInterpolator((log_masses, cosines), values)

    def correction(m4l: Array, cos_theta: Array) -> Array:
        log_mass = np.clip(np.log(m4l), log_masses[0], log_masses[-1])
        cosine = np.clip(np.abs(cos_theta), cosines[0], cosines[-1])
        interpolated = interpolate((log_mass, cosine))
        return (interpolated[:, :3] / interpolated[:, 3:]).T

    return correction


def one_loop_factors(m4l: Array, cos_theta: Array) -> Array:
    """Compute 1 + v α_s/2π for LL, LT, TL and TT, as (4, events), kept within 0.5–2."""
    virtual = _virtual_correction()(m4l, cos_theta)[[0, 1, 1, 2]]  # TL equals LT
    return np.clip(1 + virtual * ALPHA_S / (2 * np.pi), 0.5, 2)


def apply_factors(ratios: Array, factors: Array) -> Array:
    """Multiply (4, events) ratios by their factors, keeping their sum. Also takes tensors."""
    corrected = ratios * factors
    return corrected * (ratios.sum(0) / corrected.sum(0))
