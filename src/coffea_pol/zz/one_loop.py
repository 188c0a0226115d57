"""The one-loop factor of each polarisation state, from a MadLoop table."""

import functools
from collections.abc import Callable
from importlib import resources

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.zz.constants import ALPHA_S

# The table's last row.
MAX_M4L = 4873.0


@functools.cache
def _virtual_correction() -> Callable[[Array, Array], Array]:
    from scipy.interpolate import RegularGridInterpolator

    with (resources.files("coffea_pol.zz") / "data/one_loop.csv").open() as file:
        table = np.loadtxt(file, delimiter=",", comments=("#", "m4l"))
    axes = np.log(np.unique(table[:, 0])), np.unique(table[:, 1])
    share, virtual = table[:, 2:5], table[:, 5:]
    # The correction diverges where a state's share vanishes; their product is smooth.
    values = np.hstack([share * virtual, share]).reshape(len(axes[0]), len(axes[1]), 6)
    interpolate = RegularGridInterpolator(axes, values)

    def correction(m4l: Array, cos_theta: Array) -> Array:
        where = zip((np.log(m4l), np.abs(cos_theta)), axes, strict=True)
        found = interpolate(tuple(np.clip(value, axis[0], axis[-1]) for value, axis in where))
        return (found[:, :3] / found[:, 3:]).T

    return correction


def one_loop_factors(m4l: Array, cos_theta: Array) -> Array:
    """1 + v α_s/2π for LL, LT, TL and TT, as (4, events), kept within 0.5–2."""
    virtual = _virtual_correction()(m4l, cos_theta)[[0, 1, 1, 2]]
    return np.clip(1 + virtual * ALPHA_S / (2 * np.pi), 0.5, 2)


def apply_factors(ratios: Array, factors: Array) -> Array:
    """Multiply (4, events) ratios by their factors, keeping their sum. Also takes tensors."""
    corrected = ratios * factors
    return corrected * (ratios.sum(0) / corrected.sum(0))
