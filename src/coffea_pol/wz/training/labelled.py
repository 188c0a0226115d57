"""Selected WZ events with their labels, from which the discriminant learns."""

from dataclasses import dataclass

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.analysis import PairEvaluation
from coffea_pol.diboson.constants import STATES
from coffea_pol.diboson.training.labelled import LabelledRows, place_among
from coffea_pol.diboson.training.splits import Splits, widened_range
from coffea_pol.wz.discriminant import is_one_flavour
from coffea_pol.wz.observables import LMINUS, LPLUS, LW, NEUTRINO
from coffea_pol.wz.visible import TASK, VisibleFeatures


@dataclass(frozen=True, kw_only=True)
class SeenEvents(LabelledRows):
    """Three leptons and MET as they were measured, with the true ratios and neutrino.

    Attributes:
        met: (events, 2).
        charge: The W's.
        has_one_flavour: Marks eee and μμμ.
        nu_pz: The true neutrino's.
    """

    met: Array
    charge: Array
    has_one_flavour: Array
    nu_pz: Array

    def features(self) -> VisibleFeatures:
        """Return the features from which the discriminant takes its inputs."""
        return VisibleFeatures(
            self.leptons, self.met, self.charge, self.has_one_flavour, self.sqrt_s
        )


def seen_events(evaluation: PairEvaluation) -> SeenEvents:
    """Return a chunk's selected events that have a label."""
    assert evaluation.truth is not None
    source = evaluation.source
    selected = evaluation.reconstruction.scored
    truth = evaluation.truth.scored.columns
    rows = np.flatnonzero(selected.columns.good & truth.good)
    in_selected = place_among(selected.columns.good, rows)
    in_truth = place_among(truth.good, rows)
    leptons = selected.features.leptons[selected.rows[in_selected]]
    return SeenEvents(
        leptons=np.ascontiguousarray(leptons[:, [LW, LPLUS, LMINUS]]),
        met=leptons[:, NEUTRINO, :2],
        charge=selected.columns.values["charge"][in_selected],
        has_one_flavour=is_one_flavour(selected.columns.values["channel"][in_selected]),
        sqrt_s=source.sqrt_s[rows],
        weight=source.weights[rows],
        entry=source.metadata.get("entrystart", 0) + rows,
        ratios={state: truth.values[state][in_truth] for state in STATES if state in truth.values},
        nu_pz=truth.values["nu_pz"][in_truth],
    )


@dataclass(frozen=True, kw_only=True)
class SeenSplits(Splits[SeenEvents]):
    """A WZ sample's training and validation events."""

    frame = TASK.frame

    def valid_range(self) -> dict[str, tuple[float, float]]:
        """Limit only the energy, so that every selected event has a discriminant."""
        return {"sqrt_s": widened_range(self.train.sqrt_s)}
