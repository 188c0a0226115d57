"""MadLoop's tables of the one-loop correction, and the factors that they give each state."""

from collections.abc import Callable
from importlib import resources
from typing import NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.constants import ALPHA_S


class OneLoopTable(NamedTuple):
    """The Born and its correction on a grid.

    Attributes:
        masses: (masses,), of the pair, in GeV.
        cosines: (angles,), of Θ.
        born: (masses, angles, states), each state's Born up to a common factor.
        virtual: Likewise, the finite correction, in units of α_s/2π times that Born.
    """

    masses: Array
    cosines: Array
    born: Array
    virtual: Array

    def interpolator(self) -> Callable[[Array, Array], Array]:
        """Make a function of the mass and cos Θ, which keeps the edges' values beyond the grid.

        It gives the Born times the correction, and the Born, as (2, states, events). The correction
        alone diverges where a state's Born vanishes.
        """
        from scipy.interpolate import RegularGridInterpolator

        log_masses = np.log(self.masses)
        values = np.stack([self.born * self.virtual, self.born], axis=2)
        interpolate = RegularGridInterpolator((log_masses, self.cosines), values)

        def at(mass: Array, cos_theta: Array) -> Array:
            log_mass = np.clip(np.log(mass), log_masses[0], log_masses[-1])
            cosine = np.clip(cos_theta, self.cosines[0], self.cosines[-1])
            return np.moveaxis(interpolate((log_mass, cosine)), 0, -1)

        return at


def read_one_loop(package: str) -> OneLoopTable:
    """Read a process's `data/one_loop.csv`: mass, cos Θ, the Born shares, and their corrections."""
    text = (resources.files(package) / "data/one_loop.csv").read_text("utf-8")
    _, *lines = (line for line in text.splitlines() if not line.startswith("#"))
    rows = np.loadtxt(lines, delimiter=",")
    masses = np.unique(rows[:, 0])
    cosines = np.unique(rows[:, 1])
    born, virtual = np.split(rows[:, 2:].reshape(len(masses), len(cosines), -1), 2, axis=-1)
    return OneLoopTable(masses, cosines, born, virtual)


def factors_of(virtual: Array) -> Array:
    """Compute 1 + v α_s/2π, kept within 0.5–2."""
    return np.clip(1 + virtual * ALPHA_S / (2 * np.pi), 0.5, 2)


def apply_factors(ratios: Array, factors: Array) -> Array:
    """Multiply (4, events) ratios by their factors, keeping their sum. Also takes tensors."""
    corrected = ratios * factors
    return corrected * (ratios.sum(0) / corrected.sum(0))
