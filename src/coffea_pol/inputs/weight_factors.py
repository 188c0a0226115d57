"""Catching a factor on the event weight that holds the generator's weight once more."""

import numpy as np

from coffea_pol.core.arrays import Array

_FEWEST_NEGATIVE = 3
# Scale factors lie near 1, so only a generator weight beyond this shows in a product's size.
_FAR_FROM_ONE = 4
_NEAR_ONE = 1.5


def holds_generator_weight(factor: Array, generator: Array) -> bool:
    """Tell whether a factor equals the generator's weight, or follows its sign or its size."""
    usable = np.isfinite(factor) & np.isfinite(generator) & (factor != 0) & (generator != 0)
    factor, generator = factor[usable].astype(float), generator[usable]
    if np.allclose(generator, 1, rtol=1e-3):  # also if there are no events
        return False
    ratio = factor / generator
    if np.allclose(ratio, 1, rtol=1e-3):
        return True
    negative = generator < 0
    if negative.sum() >= _FEWEST_NEGATIVE and (ratio > 0).all():
        return True
    size = abs(np.log(np.median(np.abs(generator))))
    return bool(size > np.log(_FAR_FROM_ONE) and 1 / _NEAR_ONE < np.median(ratio) < _NEAR_ONE)
