"""Catching a factor on the event weight that holds the generator's weight once more."""

import numpy as np

from coffea_pol.core.arrays import Array

# A factor follows the generator's sign if it has that sign in all events, this many negative.
_FEWEST_NEGATIVE = 3
# Scale factors lie near 1, so only a generator weight beyond this shows in a product's size.
_FAR_FROM_ONE = 4
_NEAR_ONE = 1.5


def holds_generator_weight(factor: Array, generator: Array) -> bool:
    """Tell whether a factor equals the generator's weight, or follows its sign or its size."""
    usable = np.isfinite(factor) & np.isfinite(generator) & (factor != 0) & (generator != 0)
    factor = factor[usable].astype(float)
    generator = generator[usable]
    if np.allclose(generator, 1, rtol=1e-3):  # also if there are no events
        return False
    ratio = factor / generator
    if np.allclose(ratio, 1, rtol=1e-3):
        return True
    if np.count_nonzero(generator < 0) >= _FEWEST_NEGATIVE and (ratio > 0).all():
        return True
    typical_weight = np.median(np.abs(generator))
    is_far_from_one = abs(np.log(typical_weight)) > np.log(_FAR_FROM_ONE)
    return bool(is_far_from_one and 1 / _NEAR_ONE < np.median(ratio) < _NEAR_ONE)
