"""Statistical errors of a comparison's figures, and when there are too few events for any."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.moments import Measured, as_json

# Effective events. With fewer, a purity errs by over 3 points, which is as much as most methods
# differ, and an RMS rests on the few events of its tail.
FEWEST_TO_JUDGE = 200
_REPLICAS = 60


def effective_events(weight: Array) -> float:
    """Compute (Σw)² / Σw², the number of unweighted events that would give the same errors."""
    total = weight.sum()
    return float(total**2 / (weight @ weight)) if total > 0 else 0.0


def can_judge(weight: Array) -> bool:
    """Tell whether events of these weights are enough for a figure to mean something."""
    return effective_events(weight) >= FEWEST_TO_JUDGE


def weighted_mean(values: Array, weight: Array) -> dict[str, float] | None:
    """Compute a weighted mean and its error, or None if the weights add up to nothing."""
    with np.errstate(all="ignore"):
        mean = weight @ values / weight.sum()
        error = np.linalg.norm(weight * (values - mean)) / abs(weight.sum())
        return as_json(Measured(mean, error))


def bootstrapped(figures_of: Callable[[Array], Any], weight: Array) -> Array:
    """Stack the figures of these event weights, and then those of each Poisson bootstrap replica.

    Every call has the same replicas, so the errors of differences and ratios are paired.
    """
    rng = np.random.default_rng(0)
    figures = [figures_of(weight)]
    for _ in range(_REPLICAS):
        figures.append(figures_of(weight * rng.poisson(size=len(weight))))
    return np.array(figures)


def with_errors(names: Sequence[str], figures: Array) -> dict[str, Any]:
    """Give each of some bootstrapped figures, (1 + replicas, names), its replicas' spread."""
    errors = np.ma.masked_invalid(figures[1:]).std(axis=0).filled(np.nan)
    return {
        name: as_json(Measured(value, error))
        for name, value, error in zip(names, figures[0], errors, strict=True)
    }
