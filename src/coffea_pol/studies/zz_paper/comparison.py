"""The processor that sets models against labels on the same events."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.core.processor import AnalysisProcessor, Collector
from coffea_pol.inference.model import Model
from coffea_pol.physics.moments import Moments
from coffea_pol.zz.analysis import ZZAnalysis, ZZEvaluation
from coffea_pol.zz.constants import STATES
from coffea_pol.zz.ratios import Amplitudes, RatioSource
from coffea_pol.zz.training.labelled import LabelledEvents, labelled_events
from coffea_pol.zz.training.scores import log_squared_error

OBSERVABLES = ("cos_theta_star_1", "pt_l1plus", "y_l1plus", "dphi_pair_1", "pt4l", "m4l")
GROUPS = ("LL", "LT+TL", "TT")
# Curves that are not models. A model's key is its number.
ALL, LABELS, EXACT = "UU", "labels", "exact"
RATIO_EDGES = np.linspace(0, 0.8, 41)
SCATTER_EDGES = np.linspace(-0.05, 0.8, 86)
_SCORE_EDGES = np.concatenate([[-np.inf], np.linspace(0, 1, 500) ** 2, [np.inf]])
# Labels that know more than the leptons, and the amplitudes that give their mean.
_EXACT_MEAN = {"born": Amplitudes("lo"), "weights": Amplitudes("nlo")}


def _groups(prefix: str, ratios: Mapping[str, Array]) -> dict[str, Array]:
    known = (group for group in GROUPS if set(group.split("+")) <= set(ratios))
    return {f"{prefix} {g}": np.sum([ratios[s] for s in g.split("+")], axis=0) for g in known}


class ComparisonCollector(Collector):
    """`closure` covers the labels and the analysis's own model; `test`, the `models`.

    `match` names a branch with a further weight: the closure is made with it and without.
    """

    def __init__(
        self, models: Mapping[str, Model], edges: Mapping[str, Array], match: str | None
    ) -> None:
        binnings = {name: ZZAnalysis.binnings[name] for name in OBSERVABLES}
        own = {name: np.linspace(b.low, b.high, b.bins + 1) for name, b in binnings.items()}
        self.models, self.edges, self.match = models, {**own, **edges}, match

    def collect(self, processor: AnalysisProcessor, evaluation: ZZEvaluation) -> dict[str, Any]:
        assert evaluation.truth is not None
        source = evaluation.chunk
        events, rows = labelled_events(evaluation)
        test = events.in_split("test")
        columns = evaluation.reconstruction.scored.columns
        among_scored = np.cumsum(columns.good)[rows] - 1
        own = {s: columns.values[s][among_scored] for s in STATES if s in columns.values}
        curves = {
            ALL: np.ones(len(rows)),
            **_groups(LABELS, events.ratios),
            **_groups("model", own),
        }
        # A model that learned from events may have learned from these.
        weights = {
            "plain": events.weight * (test if evaluation.reconstruction.model.card.level else 1)
        }
        if self.match:
            if not np.isfinite(factor := source.column(self.match)).all():
                raise InputError(f"{source.origin}: {self.match} is not finite in every event")
            weights["matched"] = weights["plain"] * factor[rows]
        features = events.features()
        return {
            "labels": {evaluation.truth.label_origin},
            "scored_by": {evaluation.reconstruction.model.card.name},
            "labelled": {"events": len(events), "test_events": int(test.sum())},
            "closure": {k: self._binned(curves, w, features) for k, w in weights.items()},
            "test": self._test(events[test], _EXACT_MEAN.get(evaluation.truth.label_origin)),
        }

    def _binned(
        self, curves: Mapping[str, Array], weight: Array, features: Mapping[str, Array]
    ) -> dict[str, Moments]:
        weights = {name: weight * factor for name, factor in curves.items()}
        binned = {k: Moments.of(weights, features[k], edges) for k, edges in self.edges.items()}
        return {**binned, "total": Moments.total(weights)}

    def _test(self, events: LabelledEvents, exact: RatioSource | None) -> dict[str, Any]:
        """Models are also run beyond their range: how they fail there is part of the comparison."""
        features, true, weight = events.features(), events.ratios["LL"], events.weight
        everything = np.ones(len(events), bool)
        fitted = {key: model(features, everything)["LL"] for key, model in self.models.items()}
        if exact:
            covered, fitted[EXACT] = exact.covers(features), np.zeros(len(events))
            fitted[EXACT][covered] = exact(features, covered)["LL"]
        ratios = {LABELS: true, **fitted}
        losses = {key: log_squared_error(r, true) for key, r in fitted.items()}
        tagged = {"signal": weight * true, "background": weight * (1 - true)}
        return {
            "binned": self._binned({ALL: everything, **ratios}, weight, features),
            "r_LL": Moments.of(
                dict.fromkeys(ratios, weight), np.column_stack(list(ratios.values())), RATIO_EDGES
            ),
            "loss": Moments.total({ALL: everything, **losses}),
            "tagging": {key: Moments.of(tagged, r, _SCORE_EDGES) for key, r in ratios.items()},
            "scatter": {
                key: np.histogram2d(true, r, SCATTER_EDGES, weights=weight)[0]
                for key, r in fitted.items()
            },
            "beyond_range": {k: int((~m.covers(features)).sum()) for k, m in self.models.items()},
        }
