"""Checking that a hook's weights hold the generator's weight as often as they claim to."""

import re
from collections.abc import Callable
from typing import Any

import awkward as ak
import numpy as np

from coffea_pol.core.analysis import WHOLE_WEIGHTS, Chunk, Objects
from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError

_PROBED_EVENTS = 200
# Negative, so that weights which take only the sign show too.
_PROBE = -2.0
_NORMALISING = re.compile(r"lumi|xs|cross.?sec|sum.?(of)?.?(gen)?.?w", re.IGNORECASE)


def require_generator_weight_once(
    events: ak.Array, chunk: Chunk, objects: Objects, hook: Callable[[ak.Array], Objects]
) -> None:
    """Refuse an array of weights that follows the generator's, and a `Weights` that does not.

    No look at the values can tell a generator weight near 1 from a correction. So the hook is
    called again on a few events, with that weight changed.
    """
    key = WHOLE_WEIGHTS if WHOLE_WEIGHTS in objects else "weights"
    if key not in objects or not chunk.simulated or chunk.weight_branch not in events.fields:
        return
    generator = chunk.generator_weights
    if (generator == 1).all():
        return
    response = _response(events, str(chunk.weight_branch), objects[key], lambda e: hook(e)[key])
    if response is None:
        return
    follows = np.isclose(response, _PROBE, rtol=0.1)
    follows_sign = np.isclose(response, -1, rtol=0.1)
    if key == "weights" and (follows or follows_sign):
        raise ConfigError(
            f"{chunk.origin}: your array of weights multiplies {chunk.weight_branch}, but already "
            "holds it, so that would count twice. Give the corrections alone, or coffea's Weights "
            "object itself in place of its weight()."
        )
    is_whole = follows or (follows_sign and (np.abs(generator) == 1).all())
    if key == WHOLE_WEIGHTS and not is_whole:
        raise ConfigError(
            f"{chunk.origin}: your Weights object is taken as the whole event weight, but does not "
            f"hold {chunk.weight_branch}. Add that to it, or give its weight() as corrections."
        )


def _response(
    events: ak.Array, branch: str, weights: Any, weights_of: Callable[[ak.Array], Any]
) -> float | None:
    """Find the factor by which the weights change with the branch. None if that cannot be told."""
    before = _floats(weights)[:_PROBED_EVENTS]
    few = events[:_PROBED_EVENTS]
    try:
        after = _floats(weights_of(ak.with_field(few, _PROBE * few[branch], branch)))
    except Exception:  # a hook may rely on having its whole chunk, which is no fault
        return None
    if len(after) != len(before):
        return None
    usable = np.isfinite(before) & np.isfinite(after) & (before != 0)
    return float(np.median(after[usable] / before[usable])) if usable.any() else None


def _floats(weights: Any) -> Array:
    return np.ma.filled(ak.to_numpy(ak.Array(weights)).astype(float), np.nan)


def normalising_factors(weights: Any) -> set[str]:
    """Name the parts of a coffea `Weights` that are a luminosity, a cross section or 1/Σw."""
    return {
        name
        for name, summary in getattr(weights, "weightStatistics", {}).items()
        if _NORMALISING.search(name) and summary.minw == summary.maxw != 1
    }
