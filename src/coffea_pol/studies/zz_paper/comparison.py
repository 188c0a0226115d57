"""The collector that sets models against labels on the same events."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.core.processor import AnalysisProcessor, Collector
from coffea_pol.diboson.analysis import PairEvaluation
from coffea_pol.diboson.constants import STATES
from coffea_pol.diboson.ratios import Amplitudes, RatioSource
from coffea_pol.diboson.training.labelled import place_among
from coffea_pol.diboson.training.scores import log_squared_error
from coffea_pol.inference.model import Model
from coffea_pol.physics.moments import Moments
from coffea_pol.zz.analysis import ZZAnalysis
from coffea_pol.zz.pair import ZZ
from coffea_pol.zz.training.labelled import LabelledEvents, labelled_events

OBSERVABLES = ("cos_theta_star_1", "pt_l1plus", "y_l1plus", "dphi_pair_1", "pt4l", "m4l")
GROUPS = ("LL", "LT+TL", "TT")
# The names of curves. That of a compared model is its number.
UNPOLARISED = "UU"
LABELS = "labels"
EXACT = "exact"
# The analysis's own model, as opposed to the compared ones.
MODEL = "model"
RATIO_EDGES = np.linspace(0, 0.8, 41)
SCATTER_EDGES = np.linspace(-0.05, 0.8, 86)
_SCORE_EDGES = np.concatenate([[-np.inf], np.linspace(0, 1, 500) ** 2, [np.inf]])
# Labels that know more than the leptons, and the amplitudes that give their mean.
_EXACT_MEAN = {"born": Amplitudes(ZZ, "lo"), "weights": Amplitudes(ZZ, "nlo")}


def curve_name(source: str, group: str) -> str:
    """Name the closure's curve of one of GROUPS, with ratios from LABELS or from MODEL."""
    return f"{source} {group}"


def _group_curves(source: str, ratios: Mapping[str, Array]) -> dict[str, Array]:
    """Add up the ratios of each of GROUPS whose states are all there."""
    curves = {}
    for group in GROUPS:
        states = group.split("+")
        if all(state in ratios for state in states):
            curves[curve_name(source, group)] = np.sum([ratios[state] for state in states], axis=0)
    return curves


class ComparisonCollector(Collector):
    """Sums what the study's tables and figures need.

    Args:
        models: The compared models, by the names of their curves.
        edges: Bin edges that replace the analysis's, such as a reference's.
        match: A branch with a further weight. The closure is made with it and without.
    """

    def __init__(
        self, models: Mapping[str, Model], edges: Mapping[str, Array], match: str | None
    ) -> None:
        self.models = models
        self.match = match
        self.edges = {}
        for name in OBSERVABLES:
            binning = ZZAnalysis.binnings[name]
            self.edges[name] = np.linspace(binning.low, binning.high, binning.bins + 1)
        self.edges.update(edges)

    def collect(self, processor: AnalysisProcessor, evaluation: PairEvaluation) -> dict[str, Any]:
        """Sum a chunk: `closure` for the labels and the analysis's model, `test` for `models`."""
        assert evaluation.truth is not None
        label_origin = evaluation.truth.label_origin
        events, rows = labelled_events(evaluation)
        is_test = events.in_split("test")
        return {
            "labels": {label_origin},
            "scored_by": {evaluation.reconstruction.model.card.name},
            "labelled": {"events": len(events), "test_events": int(is_test.sum())},
            "closure": self._closure(evaluation, events, rows),
            "test": self._test(events[is_test], _EXACT_MEAN.get(label_origin)),
        }

    def _closure(
        self, evaluation: PairEvaluation, events: LabelledEvents, rows: Array
    ) -> dict[str, dict[str, Moments]]:
        """Bin each group of states, under each weighting. `rows` are the events' in the chunk."""
        columns = evaluation.reconstruction.scored.columns
        among_scored = place_among(columns.good, rows)
        predicted = {
            state: columns.values[state][among_scored]
            for state in STATES
            if state in columns.values
        }
        curves = {
            UNPOLARISED: np.ones(len(rows)),
            **_group_curves(LABELS, events.ratios),
            **_group_curves(MODEL, predicted),
        }
        weight = events.weight
        # A model that learned from events may have learned from these.
        if evaluation.reconstruction.model.card.level:
            weight = weight * events.in_split("test")
        features = events.features()
        closure = {"plain": self._binned(curves, weight, features)}
        if self.match:
            source = evaluation.source
            factor = source.column(self.match)
            if not np.isfinite(factor).all():
                raise InputError(f"{source.origin}: {self.match} is not finite in every event")
            closure["matched"] = self._binned(curves, weight * factor[rows], features)
        return closure

    def _binned(
        self, curves: Mapping[str, Array], weight: Array, features: Mapping[str, Array]
    ) -> dict[str, Moments]:
        """Sum each curve's factor times the weight, in bins of each observable and in `total`."""
        weights = {name: weight * factor for name, factor in curves.items()}
        binned = {
            observable: Moments.of(weights, features[observable], edges)
            for observable, edges in self.edges.items()
        }
        return {**binned, "total": Moments.total(weights)}

    def _test(self, events: LabelledEvents, exact: RatioSource | None) -> dict[str, Any]:
        """Sum each model's r_LL, its loss and its power as a tagger, on the test events.

        Models are also run beyond their range: how they fail there is part of the comparison.
        """
        features = events.features()
        true = events.ratios["LL"]
        weight = events.weight
        everything = np.ones(len(events), bool)
        fitted = {key: model(features, everything)["LL"] for key, model in self.models.items()}
        if exact:
            covered = exact.covers(features)
            fitted[EXACT] = np.zeros(len(events))
            fitted[EXACT][covered] = exact(features, covered)["LL"]
        ratios = {LABELS: true, **fitted}
        ratio_matrix = np.column_stack(list(ratios.values()))
        losses = {key: log_squared_error(ratio, true) for key, ratio in fitted.items()}
        tagged = {"signal": weight * true, "background": weight * (1 - true)}
        return {
            "binned": self._binned({UNPOLARISED: everything, **ratios}, weight, features),
            "r_LL": Moments.of(dict.fromkeys(ratios, weight), ratio_matrix, RATIO_EDGES),
            "loss": Moments.total({UNPOLARISED: everything, **losses}),
            "tagging": {
                key: Moments.of(tagged, ratio, _SCORE_EDGES) for key, ratio in ratios.items()
            },
            "scatter": {
                key: np.histogram2d(true, ratio, SCATTER_EDGES, weights=weight)[0]
                for key, ratio in fitted.items()
            },
            "beyond_range": {
                key: int((~model.covers(features)).sum()) for key, model in self.models.items()
            },
        }
