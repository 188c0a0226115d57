"""The measure of a model in COMETA-2026-20."""

import numpy as np

from coffea_pol.core.arrays import Array


def log_squared_error(predicted: Array, true: Array) -> Array:
    """Compute each event's squared error of log(1 + r). Its plain mean is the loss of Table 2."""
    return np.square(_log_one_plus(predicted) - _log_one_plus(true))


def _log_one_plus(ratio: Array) -> Array:
    """Compute log(1 + r), floored for the rare NLO event with r ≤ −1."""
    return np.log(np.maximum(1 + ratio.astype(float), 1e-10))
