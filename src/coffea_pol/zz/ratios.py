"""Polarisation ratios of four leptons, exactly from the amplitudes or quickly from a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Columns, Status, statuses
from coffea_pol.inference.model import Task
from coffea_pol.zz import one_loop, spin_density
from coffea_pol.zz.constants import PAIR_MASS_WINDOW, STATES, THRESHOLD
from coffea_pol.zz.observables import (
    DECAY_1,
    DECAY_2,
    FEATURE_NAMES,
    FRAME,
    PRODUCTION_ANGLES,
    ZZFeatures,
)

Order = Literal["lo", "nlo"]
TASK = Task(
    name="zz",
    frame=FRAME,
    features=FEATURE_NAMES,
    outputs=("LL",),
    optional_outputs=("LT", "TL", "TT", "LL_error"),
)
# With the decay directions, these fix an event in the double-pole approximation.
PRODUCTION = ("m4l_on_shell", "pt4l", "y4l", "sqrt_s", *PRODUCTION_ANGLES)

_EVENTS_PER_BATCH = 20_000


class RatioSource(Protocol):
    """What gives the ratios of events: a model, or the amplitudes."""

    def covers(self, features: Mapping[str, Array]) -> Array:
        """Return a mask of the events for which there are ratios."""

    def __call__(self, features: Mapping[str, Array], chosen: Array) -> dict[str, Array]:
        """Compute each state's ratio for the events where `chosen` is true."""


@dataclass(frozen=True)
class Amplitudes:
    """The exact ratios: at the Born for "lo", with the recoil and the one-loop factor for "nlo"."""

    order: Order

    def covers(self, features: Mapping[str, Array]) -> Array:
        """Return a mask of the possible events that have two resonant pairs.

        At "nlo" they must also lie within the one-loop table.
        """
        low, high = PAIR_MASS_WINDOW
        covered = features["x_max"] < 1
        for mass in (features["m_z1"], features["m_z2"]):
            covered &= (mass >= low) & (mass <= high)
        if self.order == "nlo":
            covered &= features["m4l"] <= one_loop.MAX_M4L
        return covered

    def production(self, points: Array) -> tuple[Array, Array]:
        """Compute the spin density, (points, 9, 9), and the one-loop factors, (4, points).

        The columns of `points` are the features in PRODUCTION.
        """
        if self.order == "lo":
            points = points.copy()
            points[:, PRODUCTION.index("pt4l")] = 0
            factors = np.ones((len(STATES), len(points)))
        else:
            cos_theta = points[:, PRODUCTION.index("cos_theta")]
            m4l = points[:, PRODUCTION.index("m4l_on_shell")]
            factors = one_loop.one_loop_factors(m4l, cos_theta)
        return spin_density.hadronic_coefficients(points), factors

    def __call__(self, features: Mapping[str, Array], chosen: Array) -> dict[str, Array]:
        """Compute each state's ratio for the events where `chosen` is true."""
        rows = np.flatnonzero(chosen)
        ratios = np.empty((len(STATES), len(rows)))
        for start in range(0, len(rows), _EVENTS_PER_BATCH):
            batch = slice(start, start + _EVENTS_PER_BATCH)
            points = stack_features(features, PRODUCTION, rows[batch]).T
            coefficients, factors = self.production(points)
            decay_1 = stack_features(features, DECAY_1, rows[batch])
            decay_2 = stack_features(features, DECAY_2, rows[batch])
            ratios[:, batch] = decayed(coefficients, factors, decay_1, decay_2)
        return dict(zip(STATES, ratios, strict=True))


def stack_features(features: Mapping[str, Array], names: Sequence[str], rows: Array) -> Array:
    """Return the named features of some events, as (names, events)."""
    return np.array([features[name][rows] for name in names])


def decayed(coefficients: Array, factors: Array, decay_1: Array, decay_2: Array) -> Array:
    """Compute the ratios, (4, events), from `Amplitudes.production` and the ℓ⁺ directions.

    Each direction is (3, events), in its boson's rest frame.
    """
    states, unpolarised = spin_density.squared_amplitudes(coefficients, decay_1, decay_2)
    return one_loop.apply_factors(states / unpolarised, factors)


def ratio_columns(source: RatioSource, features: ZZFeatures, *, at_threshold: bool) -> Columns:
    """Compute each event's status and ratios, and the interference if all four states are known.

    With `at_threshold`, events below 2 M_Z get the value at 2 M_Z in place of a status.
    """
    finite = np.isfinite(np.einsum("nlc->n", features.leptons))
    causes = [(~finite, Status.BAD_INPUT), (~source.covers(features), Status.OUT_OF_RANGE)]
    if not at_threshold:
        causes.append((features["m4l"] < THRESHOLD, Status.BELOW_THRESHOLD))
    status = statuses(len(features.leptons), *causes)
    ratios = source(features, status == Status.OK.value)
    sqrt_s = features["sqrt_s"].astype(np.float32)
    columns = Columns(status=status, values=ratios, always={"sqrt_s": sqrt_s}).finite_only()
    if set(STATES) <= set(ratios):
        polarised = np.sum([columns.values[state] for state in STATES], axis=0)
        columns.values["interference"] = 1 - polarised
    return columns
