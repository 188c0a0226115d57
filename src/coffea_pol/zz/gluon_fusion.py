"""The spin density and the polarisation ratios of gg → ZZ, from tables of its loop amplitudes.

The tables have MadLoop's helicity amplitudes on a grid of m4l and cos Θ ≥ 0.

- The first gluon runs along +z with helicity +. `pp` and `pm` in a column's name give the second's.
- Boson 1 lies in the x–z plane at Θ, with px > 0. `x`, `y` and `L` are θ̂, φ̂ and the longitudinal
  vector of each boson, and the first letter is boson 1.
- A mirror gives the other two helicities: the sign changes once for each `y`.
- The mean |M|² over colours and helicities is the sum over all four, divided by 128.
- The amplitudes are complex. Their conjugates give the same cross sections, but wrong single
  events.

They are not extrapolated, since the loop of massless quarks grows as the logarithm of the bosons'
pT both at the threshold and along the beams. Below the first mass (0.2% of the fiducial cross
section) and within 2.1° of a beam (0.6%), the nearest point of the table serves.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from typing import NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.diboson import spin_density
from coffea_pol.diboson.constants import STATES
from coffea_pol.diboson.features import stack_features
from coffea_pol.diboson.ratios import Amplitudes
from coffea_pol.physics.kernels import inner_kernel, kernel
from coffea_pol.zz.constants import GLUON_CONTINUUM, GLUON_FUSION, THRESHOLD
from coffea_pol.zz.pair import ZZ

# In GeV: the tables' last row.
MAX_M4L = 5000.0

_TABLES = {GLUON_FUSION: "gluon_fusion.csv", GLUON_CONTINUUM: "gluon_fusion_continuum.csv"}
# The sum over the tables' helicities, divided by this, is the mean over colours and helicities.
_AVERAGE = 128
# A mirror in the x–z plane flips both helicities, and the sign of each polarisation along y.
_MIRROR = np.outer([1, -1, 1], [1, -1, 1])
# Each step of a table is split into this many, on which linear interpolation is enough.
_SUBDIVISIONS = 4
# The coefficients of this many events stay in the processor's cache.
_EVENTS_PER_BATCH = 2000


class AmplitudeTable(NamedTuple):
    """The amplitudes for a first gluon of positive helicity, on a grid.

    Attributes:
        m4l: (masses,), rising, in GeV.
        cos_theta: (angles,), rising from 0.
        amplitudes: (masses, angles, 2, 3, 3): the second gluon's helicity, + then −, and the
            polarisations θ̂, φ̂ and L of boson 1 and of boson 2.
    """

    m4l: Array
    cos_theta: Array
    amplitudes: Array


class DensityGrid(NamedTuple):
    """The spin density on a fine grid, for cos Θ ≥ 0.

    Attributes:
        log_momentum: (masses,), ln(p/GeV) of either boson in the four-lepton rest frame.
        eta: (angles,), artanh cos Θ.
        coefficients: (masses, angles, 9, 9), averaged over the gluons' colours and helicities.
    """

    log_momentum: Array
    eta: Array
    coefficients: Array

    def at(self, m4l: Array, cos_theta: Array) -> Array:
        """Interpolate the coefficients, (events, 9, 9). Beyond the grid they are its edge's."""
        with np.errstate(divide="ignore"):  # at the threshold, and along a beam
            log_momentum = _log_momentum(m4l)
            eta = np.arctanh(np.clip(cos_theta, -1, 1))
        return _interpolate(*self, log_momentum, eta)


def read_table(process: str) -> AmplitudeTable:
    """Read the packaged amplitudes of "ggZZ" or "ggZZ_continuum"."""
    with (resources.files("coffea_pol.zz") / "data" / _TABLES[process]).open() as file:
        rows = np.loadtxt(file, delimiter=",", comments=("#", "m4l"))
    m4l = np.unique(rows[:, 0])
    cos_theta = np.unique(rows[:, 1])
    amplitudes = rows[:, 2::2] + 1j * rows[:, 3::2]
    return AmplitudeTable(m4l, cos_theta, amplitudes.reshape(len(m4l), len(cos_theta), 2, 3, 3))


def _log_momentum(m4l: Array) -> Array:
    """Compute ln(p/GeV) of on-shell bosons in their common rest frame.

    The loop of massless quarks grows as ln pT of a boson, so it is smooth in this and artanh cos Θ.
    """
    return 0.5 * np.log(np.maximum(m4l**2 - THRESHOLD**2, 0) / 4)


def _subdivided(nodes: Array) -> Array:
    """Split each step between the nodes evenly."""
    positions = np.linspace(0, len(nodes) - 1, _SUBDIVISIONS * (len(nodes) - 1) + 1)
    return np.interp(positions, np.arange(len(nodes)), nodes)


def refined(table: AmplitudeTable) -> DensityGrid:
    """Interpolate the amplitudes by cubics to a finer grid, and square them."""
    from scipy.interpolate import Akima1DInterpolator, CubicSpline

    eta = np.arctanh(table.cos_theta)
    fine_eta = _subdivided(eta)
    # Exchanging the bosons gives cos Θ < 0, so the spline has no end at 0.
    backward = table.amplitudes[:, :0:-1].swapaxes(-1, -2)
    all_eta = np.concatenate([-eta[:0:-1], eta])
    all_amplitudes = np.concatenate([backward, table.amplitudes], axis=1)
    amplitudes = CubicSpline(all_eta, all_amplitudes, axis=1)(fine_eta)

    log_momentum = _log_momentum(table.m4l)
    fine_log_momentum = _subdivided(log_momentum)
    # Akima's cubics do not ring around the cusp at the top quarks' threshold.
    real, imaginary = (
        Akima1DInterpolator(log_momentum, part)(fine_log_momentum)
        for part in (amplitudes.real, amplitudes.imag)
    )
    amplitudes = (real + 1j * imaginary).reshape(-1, 2, 3, 3)

    helicities = np.concatenate([amplitudes, amplitudes * _MIRROR], axis=1)
    summed = spin_density.coefficients_of_amplitudes(helicities.reshape(-1, 4, 9))
    coefficients = summed.reshape(len(fine_log_momentum), len(fine_eta), 9, 9) / _AVERAGE
    return DensityGrid(fine_log_momentum, fine_eta, coefficients.astype(np.float32))


@functools.cache
def _density_grid(process: str) -> DensityGrid:
    return refined(read_table(process))


@inner_kernel
def _locate(nodes: Array, value: float) -> tuple[int, float]:
    """Return the step that holds the value, and how far along it that lies, from 0 to 1."""
    step = min(max(int(np.searchsorted(nodes, value)) - 1, 0), len(nodes) - 2)
    fraction = (value - nodes[step]) / (nodes[step + 1] - nodes[step])
    return step, min(max(fraction, 0.0), 1.0)


@kernel
def _interpolate(
    momentum_nodes: Array, eta_nodes: Array, grid: Array, log_momentum: Array, eta: Array
) -> Array:
    """Interpolate a `DensityGrid` linearly, which keeps the density positive."""
    out = np.empty((len(eta), 9, 9))
    flat_out = out.reshape(len(eta), 81)
    flat_grid = grid.reshape(len(momentum_nodes), len(eta_nodes), 81)
    for event in range(len(eta)):
        i, u = _locate(momentum_nodes, log_momentum[event])
        j, v = _locate(eta_nodes, abs(eta[event]))
        for entry in range(81):
            lighter = (1 - v) * flat_grid[i, j, entry] + v * flat_grid[i, j + 1, entry]
            heavier = (1 - v) * flat_grid[i + 1, j, entry] + v * flat_grid[i + 1, j + 1, entry]
            flat_out[event, entry] = (1 - u) * lighter + u * heavier
        if eta[event] < 0:  # boson 2 is the forward one
            for a in range(9):
                for b in range(a):
                    out[event, a, b], out[event, b, a] = out[event, b, a], out[event, a, b]
    return out


@dataclass(frozen=True)
class GluonFusion:
    """The ratios of loop-induced gg → ZZ. They need no PDF.

    Recoil is removed as at the order "lo": the gluons lie along the Collins–Soper z axis. The
    bosons' azimuth about it then plays no part, since the gluons' helicities are summed.

    Attributes:
        process: "ggZZ" with the Higgs boson, or "ggZZ_continuum" without it.
    """

    process: str

    def __post_init__(self) -> None:
        if self.process not in _TABLES:
            raise ConfigError(f"gluon fusion is {' or '.join(_TABLES)}, not {self.process!r}")

    def covers(self, features: Mapping[str, Array]) -> Array:
        """Return a mask of the possible events that have two resonant pairs, within the table."""
        return Amplitudes(ZZ, "lo").covers(features) & (features["m4l"] <= MAX_M4L)

    def coefficients(self, m4l: Array, cos_theta: Array) -> Array:
        """Compute the spin density, (events, 9, 9), whose trace is the mean |M|² of gg → ZZ.

        The table spans `m4l` from 182.532 GeV to MAX_M4L, and ends 2.1° from each beam. Beyond
        that the density is the one at the table's edge.
        """
        return _density_grid(self.process).at(m4l, cos_theta)

    def __call__(self, features: Mapping[str, Array], chosen: Array) -> dict[str, Array]:
        """Compute each state's ratio for the events where `chosen` is true."""
        rows = np.flatnonzero(chosen)
        m4l, cos_theta = stack_features(features, ("m4l", "cos_theta"), rows)
        decay_1 = stack_features(features, ZZ.names.decay_1, rows)
        decay_2 = stack_features(features, ZZ.names.decay_2, rows)
        ratios = np.empty((len(STATES), len(rows)))
        for start in range(0, len(rows), _EVENTS_PER_BATCH):
            batch = slice(start, start + _EVENTS_PER_BATCH)
            coefficients = self.coefficients(m4l[batch], cos_theta[batch])
            states, unpolarised = spin_density.squared_amplitudes(
                coefficients, decay_1[:, batch], decay_2[:, batch], ZZ.asymmetries()
            )
            ratios[:, batch] = states / unpolarised
        return dict(zip(STATES, ratios, strict=True))
