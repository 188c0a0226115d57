"""Checking that a hook's weights hold the generator's weight as often as they claim to."""

import re
from collections.abc import Callable
from typing import Any

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.core.objects import WHOLE_WEIGHTS, Objects
from coffea_pol.inputs.source import Source

_PROBED_EVENTS = 200
# The generator's weight is multiplied by this. It is negative, so that weights which take only
# the sign show too.
_PROBE = -2.0
# Scale factors and k-factors, taken together, stay within this of 1 in the median event.
_LARGEST_CORRECTION = 4
_FEWEST_EVENTS = 20
_NORMALISING = re.compile(r"lumi|xs|cross.?sec|sum.?(of)?.?(gen)?.?w", re.IGNORECASE)


def require_generator_weight_once(
    events: ak.Array, chunk: Source, objects: Objects, hook: Callable[[ak.Array], Objects]
) -> None:
    """Refuse an array of weights that follows the generator's, and a `Weights` that does not.

    No look at the values can tell a generator weight near 1 from a correction. So the hook is
    called again on a few events, with that weight changed.
    """
    key = WHOLE_WEIGHTS if WHOLE_WEIGHTS in objects else "weights"
    if key not in objects or not chunk.simulated or chunk.weight_branch not in events.fields:
        return
    if (chunk.generator_weights == 1).all():
        return

    def weights_of(probed_events: ak.Array) -> ak.Array:
        return hook(probed_events)[key]

    response = _response(events, str(chunk.weight_branch), objects[key], weights_of)
    if response is None:
        return
    if key == WHOLE_WEIGHTS:
        _require_whole_weight(chunk, response)
    else:
        _require_corrections_alone(chunk, response)


def _is_near(response: float, expected: float) -> bool:
    return bool(np.isclose(response, expected, rtol=0.1))


def _require_corrections_alone(chunk: Source, response: float) -> None:
    """Refuse an array of weights that follows the generator's weight, or its sign."""
    if _is_near(response, _PROBE) or _is_near(response, -1):
        raise ConfigError(
            f"{chunk.origin}: your array of weights multiplies {chunk.weight_branch}, but already "
            "holds it, so that would count twice. Give the corrections alone, or coffea's Weights "
            "object itself in place of its weight()."
        )


def _require_whole_weight(chunk: Source, response: float) -> None:
    """Refuse a `Weights` object that is not proportional to the generator's weight."""
    if _is_near(response, _PROBE):
        return
    branch = chunk.weight_branch
    if _is_near(response, -1):
        if (np.abs(chunk.generator_weights) == 1).all():  # the sign is the whole weight
            return
        problem = (
            f"holds only the sign of {branch}, which does not match the sample's sum of weights. "
            f"Put {branch} itself in place of its sign."
        )
    elif _is_near(response, 1):
        problem = f"does not hold {branch}. Add that to it, or give its weight() as corrections."
    else:
        problem = f"holds {branch} more than once. Add it just once."
    raise ConfigError(
        f"{chunk.origin}: your Weights object is taken as the whole event weight, but {problem}"
    )


def _response(
    events: ak.Array, branch: str, weights: Any, weights_of: Callable[[ak.Array], Any]
) -> float | None:
    """Find the factor by which the weights change when the branch is multiplied by `_PROBE`.

    It is None if that cannot be told.
    """
    before = _floats(weights)[:_PROBED_EVENTS]
    first_events = events[:_PROBED_EVENTS]
    try:
        probed_events = ak.with_field(first_events, _PROBE * first_events[branch], branch)
        after = _floats(weights_of(probed_events))
    except Exception:  # a hook may rely on having its whole chunk, which is no fault
        return None
    if len(after) != len(before):
        return None
    usable = np.isfinite(before) & np.isfinite(after) & (before != 0)
    if not usable.any():
        return None
    return float(np.median(after[usable] / before[usable]))


def _floats(weights: Any) -> Array:
    """Convert to NumPy in double precision, with NaN for None."""
    return np.ma.filled(ak.to_numpy(ak.Array(weights)).astype(float), np.nan)


def normalising_factors(weights: Any, source: Source) -> set[str]:
    """Name the parts of a coffea `Weights` that are a luminosity, a cross section or 1/Σw.

    They show by their names, or by a whole weight that is far from the generator's.
    """
    if not hasattr(weights, "weightStatistics"):
        return set()
    names = set()
    for name, statistics in weights.weightStatistics.items():
        is_constant = statistics.minw == statistics.maxw
        if _NORMALISING.search(name) and is_constant and statistics.maxw != 1:
            names.add(name)
    if names or not source.simulated:
        return names
    with np.errstate(all="ignore"):
        corrections = np.abs(source.weights / source.generator_weights)
    corrections = corrections[np.isfinite(corrections) & (corrections > 0)]
    if len(corrections) < _FEWEST_EVENTS:
        return set()
    is_near_one = 1 / _LARGEST_CORRECTION < np.median(corrections) < _LARGEST_CORRECTION
    return set() if is_near_one else {"a factor far from 1, which looks like a normalisation"}
