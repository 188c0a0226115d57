"""The one-loop factor of each polarisation state of WZ."""

import functools
from collections.abc import Callable

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.one_loop import factors_of, read_one_loop
from coffea_pol.diboson.pair import CHARGE, COS_THETA, MASS, PT, RAPIDITY, SQRT_S
from coffea_pol.diboson.production import born_of_kind
from coffea_pol.diboson.spin_density import trace
from coffea_pol.physics.pdf import momentum_densities
from coffea_pol.wz.lines import FROM_DOWN, FROM_UP, LINES

# In GeV: the table's last row.
MAX_MASS = 5000.0
# In GeV. The factor belongs to events without hard radiation, so it fades above this pT(WZ).
FADING_PT = 40.0


@functools.cache
def _table() -> Callable[[Array, Array], Array]:
    """Read the table, whose Θ is the angle from the up-type parton to the W.

    It has each state's share of the Born. Adding both directions of the quarks takes the Born
    itself, which comes from our amplitudes.
    """
    table = read_one_loop("coffea_pol.wz")
    mass, cos_theta = np.meshgrid(table.masses, table.cosines, indexing="ij")
    born = trace(born_of_kind(LINES[1], FROM_UP, mass.ravel(), cos_theta.ravel()))
    return table._replace(born=table.born * born.reshape(*mass.shape, 1)).interpolator()


def _luminosities(points: Array) -> Array:
    """Compute the Born's luminosity, (kinds, points), of each kind of line that starts along +z."""
    fraction = points[:, MASS] / points[:, SQRT_S]
    pdf_1 = momentum_densities(fraction * np.exp(points[:, RAPIDITY]))
    pdf_2 = momentum_densities(fraction * np.exp(-points[:, RAPIDITY]))
    by_charge = {
        charge: (lines.left + lines.right) @ (pdf_1 * pdf_2[:, lines.partner]).T
        for charge, lines in LINES.items()
    }
    return np.where(points[:, CHARGE] > 0, by_charge[1], by_charge[-1])


def one_loop_factors(points: Array) -> Array:
    """Compute the factors of LL, LT, TL and TT, as (4, points), from production points."""
    mass = points[:, MASS]
    cos_theta = points[:, COS_THETA]
    luminosities = _luminosities(points)
    up_forward = luminosities[FROM_UP] * _table()(mass, cos_theta)
    up_backward = luminosities[FROM_DOWN] * _table()(mass, -cos_theta)
    weighted, born = up_forward + up_backward
    fading = 1 / (1 + (points[:, PT] / FADING_PT) ** 2)
    return 1 + (factors_of(weighted / born) - 1) * fading
