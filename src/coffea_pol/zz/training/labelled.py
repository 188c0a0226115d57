"""Selected ZZ events with their labels, as training and comparisons use them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.diboson.analysis import PairEvaluation
from coffea_pol.diboson.constants import STATES
from coffea_pol.diboson.training.labelled import LabelledRows, LabelledSample, place_among
from coffea_pol.diboson.training.reading import read_sample
from coffea_pol.zz.analysis import ZZAnalysis
from coffea_pol.zz.constants import GLUON_PROCESSES
from coffea_pol.zz.observables import ZZFeatures


@dataclass(frozen=True, kw_only=True)
class LabelledEvents(LabelledRows):
    """Selected ZZ events with their true polarisation ratios."""

    def features(self) -> ZZFeatures:
        """Return the features from which a model takes its inputs."""
        return ZZFeatures(self.leptons, self.sqrt_s)


def labelled_events(evaluation: PairEvaluation) -> tuple[LabelledEvents, Array]:
    """Return the selected events that have a label, and their rows in the chunk."""
    assert evaluation.truth is not None
    source = evaluation.source
    if evaluation.truth.process in GLUON_PROCESSES:
        raise ConfigError(
            f"{source.origin}: is gg → ZZ, and a model stands for the ratios of q q̄ → ZZ. Train "
            "and compare on q q̄ → ZZ alone; the weights of gg → ZZ need no model."
        )
    selected = evaluation.reconstruction.scored
    truth = evaluation.truth.scored
    rows = np.flatnonzero(selected.columns.good & truth.columns.good)
    in_selected = place_among(selected.columns.good, rows)
    in_truth = place_among(truth.columns.good, rows)
    leptons = selected.features.leptons[selected.rows[in_selected]]
    labels = truth.columns.values
    ratios = {state: labels[state][in_truth] for state in STATES if state in labels}
    if "LT" in ratios and "TL" in ratios:
        exchanged = _bosons_exchanged(leptons, truth.features.leptons[truth.rows[in_truth]])
        ratios |= {
            "LT": np.where(exchanged, ratios["TL"], ratios["LT"]),
            "TL": np.where(exchanged, ratios["LT"], ratios["TL"]),
        }
    events = LabelledEvents(
        leptons=leptons,
        sqrt_s=source.sqrt_s[rows],
        weight=source.weights[rows],
        entry=source.metadata.get("entrystart", 0) + rows,
        ratios=ratios,
    )
    return events, rows


def _bosons_exchanged(selected: Array, true: Array) -> Array:
    """Mark the events whose selected leptons have the bosons in the other order than the true.

    In 4e and 4μ boson 1 is the pair nearer M_Z, which resolution can change.
    """
    straight = np.square(selected - true).sum(axis=(1, 2))
    crossed = np.square(selected - true[:, [2, 3, 0, 1]]).sum(axis=(1, 2))
    return crossed < straight


def _events_of(evaluation: PairEvaluation) -> LabelledEvents:
    return labelled_events(evaluation)[0]


def read_labelled(
    paths: Sequence[Path], options: Mapping[str, Any]
) -> LabelledSample[LabelledEvents]:
    """Read into memory the selected events that have a label."""
    return read_sample(ZZAnalysis, _events_of, paths, options)
