"""The ZZ paper's measure of a model."""

import numpy as np

from coffea_pol.core.arrays import Array


def log_squared_error(predicted: Array, true: Array) -> Array:
    """Of log(1 + r), with 1 + r floored at 1e-10. Its plain mean is the loss of Table 2."""
    first, second = (np.log(np.maximum(1 + r.astype(float), 1e-10)) for r in (predicted, true))
    return np.square(first - second)
