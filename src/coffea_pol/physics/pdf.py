"""Proton PDFs at one scale, 91.1535 GeV, from the table that the package carries."""

import functools
import math
from importlib import resources

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import inner_kernel, kernel

# Column GLUON + f holds the quark with PDG code f.
GLUON = 5
_LOG_X_MIN = math.log(2e-7)
_NODES = 8192
# The fit dips below zero at large x, where no cross section is left.
_FLOOR = 1e-12


@functools.cache
def pdf_grid() -> Array:
    """Return x f(x), as (nodes, flavours).

    The nodes are uniform in ln x, and dense enough for linear interpolation.
    """
    from scipy.interpolate import CubicSpline

    with (resources.files("coffea_pol.physics") / "data/pdf.csv").open() as file:
        table = np.loadtxt(file, delimiter=",")
    spline = CubicSpline(np.log(table[:, 0]), table[:, 1:])
    return np.maximum(spline(np.linspace(_LOG_X_MIN, 0, _NODES)), _FLOOR)


@inner_kernel
def interpolate_pdf(grid: Array, x: float, out: Array) -> None:
    """Write x f(x) of every flavour into `out`. An x beyond the grid counts as at its edge."""
    position = min(max(1 - math.log(x) / _LOG_X_MIN, 0.0), 1.0) * (_NODES - 1)
    node = min(int(position), _NODES - 2)
    fraction = position - node
    for flavour in range(len(out)):
        out[flavour] = (1 - fraction) * grid[node, flavour] + fraction * grid[node + 1, flavour]


@kernel
def _interpolate_all(grid: Array, x: Array) -> Array:
    """Interpolate the grid at each x."""
    out = np.empty((len(x), grid.shape[1]))
    for i in range(len(x)):
        interpolate_pdf(grid, x[i], out[i])
    return out


def momentum_densities(x: Array) -> Array:
    """Compute x f(x), as (len(x), flavours). The columns run from b̄ through the gluon to b."""
    return _interpolate_all(pdf_grid(), x)
