"""Labelled events inside the published predictions' cuts, which are our default ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import awkward as ak
import numpy as np

from coffea_pol import zz
from coffea_pol.core.arrays import Array
from coffea_pol.diboson.constants import STATES
from coffea_pol.diboson.features import COMPONENTS
from coffea_pol.diboson.ratios import Amplitudes, RatioSource, ratio_columns
from coffea_pol.diboson.simulation.generator import Generator
from coffea_pol.physics.kinematics import on_shell
from coffea_pol.physics.moments import Moments
from coffea_pol.studies.zz_theory.published import GROUPS, Predictions
from coffea_pol.zz.observables import LEPTONS, ZZFeatures
from coffea_pol.zz.pair import ZZ
from coffea_pol.zz.simulation.initial_states import initial_state

SQRT_S = 13000.0
_MATCHING_ROUNDS = 5


def grouped(ratios: Array) -> dict[str, Array]:
    """Add (4, events) ratios up to those of GROUPS."""
    by_state = dict(zip(STATES, ratios, strict=True))
    return {group: np.sum([by_state[s] for s in group.split("+")], axis=0) for group in GROUPS}


@dataclass(frozen=True)
class FiducialEvents:
    """Events with their `weight`, and their `ratios`, (4, events), which are 0 without a label."""

    features: ZZFeatures
    weight: Array
    ratios: Array

    def sums(self, feature: str, edges: Sequence[float]) -> Moments:
        """Sum the weights of `UU`, which is all, and of GROUPS, in bins of a feature."""
        weights = {group: self.weight * ratio for group, ratio in grouped(self.ratios).items()}
        return Moments.of(weights | {"UU": self.weight}, self.features[feature], edges)

    def matched(
        self, predictions: Predictions, order: str, axes: Mapping[str, Sequence[float]]
    ) -> Self:
        """Reweight to an order's unpolarised spectra, in these features and bins.

        Events beyond the edges get the factor of the outermost bin.
        """
        weight = self.weight
        for _ in range(_MATCHING_ROUNDS):
            for feature, edges in axes.items():
                values = self.features[feature]
                ours, _ = np.histogram(values, edges, weights=weight)
                factors = predictions.binned(order, "UU", feature, edges).value / ours
                weight = weight * factors[np.digitize(values, edges[1:-1])]
        return replace(self, weight=weight)


def inside_cuts(leptons: Array) -> Array:
    """Tell which of (events, 4, 4) leptons pass the default cuts, taken as e⁺, e⁻, μ⁺ and μ⁻."""
    fields = {name: leptons[..., axis] for axis, name in enumerate(COMPONENTS)}
    vectors = ak.zip(fields | {"pdgId": np.tile([-11, 11, -13, 13], (len(leptons), 1))})
    events = ak.zip({"row": np.arange(len(leptons))})
    selected = zz.select(events, electrons=vectors[:, :2], muons=vectors[:, 2:])
    return ak.to_numpy(~ak.is_none(selected))


def ratios_of(source: RatioSource, features: ZZFeatures) -> Array:
    """Compute the ratios, (4, events), as `GenZZPol` has them. They are 0 without a label."""
    columns = ratio_columns(source, features, at_threshold=False)
    ratios = np.zeros((len(STATES), len(features.leptons)))
    ratios[:, columns.good] = [columns.values[state] for state in STATES]
    return ratios


def _labelled(leptons: Array, weight: Array, source: RatioSource) -> FiducialEvents:
    """Apply the cuts to (events, 4, 4) leptons, and label those that pass."""
    passes = inside_cuts(leptons)
    features = ZZFeatures(leptons[passes], SQRT_S)
    return FiducialEvents(features, weight[passes], ratios_of(source, features))


def _read(path: Path, weight_columns: Sequence[str], source: RatioSource) -> FiducialEvents:
    """Read a Parquet table of massless leptons. The weight is the product of these columns."""
    table = ak.from_parquet(path)

    def column(name: str) -> Array:
        return table[name].to_numpy(allow_missing=False).astype(float)

    momenta = [[column(f"{lepton}_{axis}") for axis in COMPONENTS[:3]] for lepton in LEPTONS]
    leptons = on_shell(np.transpose(momenta, (2, 0, 1)), 0.0)
    weight = np.prod([column(name) for name in weight_columns], axis=0)
    return _labelled(leptons, weight, source)


def showered_events(data: Path, source: RatioSource) -> FiducialEvents:
    """Read the test data's MC@NLO sample, with its off-shell phase space restored."""
    return _read(data / "data/simulated/zz_nlo_ps.parquet", ("weight_fb", "match_factor"), source)


def off_shell_events(data: Path, source: RatioSource) -> FiducialEvents:
    """Read the test data's leading-order sample with all diagrams. The weights are in fb."""
    return _read(data / "data/simulated/zz_offshell_lo.parquet", ("weight_fb",), source)


def born_events(count: int, rng: np.random.Generator) -> FiducialEvents:
    """Generate `count` leading-order events, and keep those inside the cuts."""
    events = Generator(initial_state(), SQRT_S, rng).generate(count)
    return _labelled(events.leptons, events.weight, Amplitudes(ZZ, "lo"))
