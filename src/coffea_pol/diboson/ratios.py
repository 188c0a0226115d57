"""Polarisation ratios of four leptons, exactly from the amplitudes or quickly from a model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Columns, Status, statuses
from coffea_pol.diboson import production, spin_density
from coffea_pol.diboson.constants import STATES
from coffea_pol.diboson.features import PairFeatures, stack_features
from coffea_pol.diboson.one_loop import apply_factors
from coffea_pol.diboson.pair import PT, BosonPair

Order = Literal["lo", "nlo"]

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

    pair: BosonPair
    order: Order

    def covers(self, features: Mapping[str, Array]) -> Array:
        """Return a mask of the possible events that have two resonant bosons.

        At "nlo" they must also lie within the one-loop table.
        """
        pair = self.pair
        covered = features["x_max"] < 1
        for boson, name in ((pair.first, pair.names.mass_1), (pair.second, pair.names.mass_2)):
            low, high = boson.window
            covered &= (features[name] >= low) & (features[name] <= high)
        if self.order == "nlo":
            covered &= features[pair.names.mass] <= pair.max_mass
        return covered

    def production(self, points: Array) -> "SpinDensities":
        """Compute the spin densities of production points."""
        if self.order == "lo":
            points = points.copy()
            points[:, PT] = 0
            factors = np.ones((len(STATES), len(points)))
        else:
            factors = self.pair.one_loop_factors(points)
        coefficients = production.hadronic_coefficients(self.pair, points)
        asymmetries = self.pair.asymmetries(self.pair.charges(points))
        return SpinDensities(coefficients, factors, asymmetries)

    def __call__(self, features: Mapping[str, Array], chosen: Array) -> dict[str, Array]:
        """Compute each state's ratio for the events where `chosen` is true."""
        rows = np.flatnonzero(chosen)
        ratios = np.empty((len(STATES), len(rows)))
        for start in range(0, len(rows), _EVENTS_PER_BATCH):
            batch = slice(start, start + _EVENTS_PER_BATCH)
            points = stack_features(features, self.pair.production, rows[batch]).T
            decay_1 = stack_features(features, self.pair.names.decay_1, rows[batch])
            decay_2 = stack_features(features, self.pair.names.decay_2, rows[batch])
            ratios[:, batch] = self.production(points).ratios(decay_1, decay_2)
        return dict(zip(STATES, ratios, strict=True))


class SpinDensities(NamedTuple):
    """What turns the decays of some production points into their ratios.

    Attributes:
        coefficients: (points, 9, 9), with unit trace.
        factors: (4, points), the one-loop factors.
        asymmetries: Of both decays.
    """

    coefficients: Array
    factors: Array
    asymmetries: tuple[Array, float]

    def squared_amplitudes(self, decay_1: Array, decay_2: Array) -> tuple[Array, Array]:
        """Compute the tree-level |M|² of the states and of all, for directions (3, points)."""
        return spin_density.squared_amplitudes(
            self.coefficients, decay_1, decay_2, self.asymmetries
        )

    def ratios(self, decay_1: Array, decay_2: Array) -> Array:
        """Compute the ratios, (4, points), with the one-loop factors."""
        states, unpolarised = self.squared_amplitudes(decay_1, decay_2)
        return apply_factors(states / unpolarised, self.factors)


def ratio_columns(source: RatioSource, features: PairFeatures, *, at_threshold: bool) -> Columns:
    """Compute the `model_columns` of four leptons.

    With `at_threshold`, events below the bosons' threshold get the value there, and no status.
    """
    pair = features.pair
    is_finite = np.isfinite(np.einsum("nlc->n", features.leptons))
    if at_threshold:
        return model_columns(source, features, is_finite)
    is_below = features[pair.names.mass] < pair.threshold
    return model_columns(source, features, is_finite, (is_below, Status.BELOW_THRESHOLD))


def model_columns(
    source: RatioSource,
    features: Mapping[str, Array],
    is_finite: Array,
    *further_causes: tuple[Array, Status],
) -> Columns:
    """Compute each event's status and ratios, and the interference if all four states are known."""
    causes = (~is_finite, Status.BAD_INPUT), (~source.covers(features), Status.OUT_OF_RANGE)
    status = statuses(len(is_finite), *causes, *further_causes)
    ratios = source(features, status == Status.OK.value)
    sqrt_s = features["sqrt_s"].astype(np.float32)
    columns = Columns(status=status, values=ratios, always={"sqrt_s": sqrt_s}).finite_only()
    if set(STATES) <= set(ratios):
        polarised = np.sum([columns.values[state] for state in STATES], axis=0)
        columns.values["interference"] = 1 - polarised
    return columns
