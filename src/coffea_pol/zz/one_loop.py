"""The one-loop factor of each polarisation state of q q̄ → ZZ."""

import functools
from collections.abc import Callable

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.one_loop import factors_of, read_one_loop

# In GeV: the table's last row.
MAX_M4L = 4873.0


@functools.cache
def _table() -> Callable[[Array, Array], Array]:
    return read_one_loop("coffea_pol.zz").interpolator()


def one_loop_factors(m4l: Array, cos_theta: Array) -> Array:
    """Compute the factors of LL, LT, TL and TT, as (4, events)."""
    weighted, born = _table()(m4l, np.abs(cos_theta))
    return factors_of(weighted / born)[[0, 1, 1, 2]]  # TL equals LT
