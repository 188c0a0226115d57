"""Pairing methods on the same events, and the table that compares them."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Status
from coffea_pol.inference.card import Card
from coffea_pol.inference.model import Model
from coffea_pol.physics.moments import Measured, as_json
from coffea_pol.studies.ttbar_paper.published import published
from coffea_pol.studies.ttbar_paper.resolutions import System, tops_summary
from coffea_pol.studies.ttbar_paper.sampling_errors import (
    bootstrapped,
    can_judge,
    effective_events,
    weighted_mean,
    with_errors,
)
from coffea_pol.ttbar.generator_tops import system_values
from coffea_pol.ttbar.methods import CEILING_METHOD, Verdict
from coffea_pol.ttbar.model_inputs.features import PairingFeatures
from coffea_pol.ttbar.scores import RAW, Assignment, assign, chooses_jets, has_tops, model_columns
from coffea_pol.ttbar.training.labelled import PairedEvents
from coffea_pol.ttbar.training.performance import PURITIES, Choices

FIGURES = ("purity", *(f"efficiency_at_{purity}" for purity in PURITIES))
# In GeV: the true m(tt̄) below which an event is near threshold.
NEAR_THRESHOLD = 400.0


def _choices(events: PairedEvents, rows: Array, verdict: Verdict) -> Choices:
    """Judge a verdict on one pair of jets in each event. On the wrong jets any order is wrong."""
    truth = events.truth[rows]
    right = (np.abs(truth) + truth * verdict.choice) / 2
    return Choices(right=right, confidence=verdict.confidence, weight=events.weight)


def _system_of(best: Assignment) -> System | None:
    """Return a model's tops, if it has any, with NaN for the events beyond its range."""
    if best.system is None:
        return None
    is_scored = best.status == Status.OK.value
    return {name: np.where(is_scored, values, np.nan) for name, values in best.system.items()}


@dataclass(frozen=True, kw_only=True)
class ComparedMethod:
    """The answers of one classical method or model.

    Attributes:
        name: Its name in the table.
        choices: How well it chose in each event.
        card: A model's card.
        raw_sum: The sum of the two outputs of one of the paper's models.
        system: Its top quarks, if it finds them.
    """

    name: str
    choices: Choices
    card: Card | None = None
    raw_sum: Array | None = None
    system: System | None = None

    @classmethod
    def of_verdict(
        cls,
        name: str,
        verdict: Verdict,
        events: PairedEvents,
        rows: Array,
        system: System | None = None,
    ) -> Self:
        """Judge a classical method, whose verdict is on these rows of the events' pairs."""
        return cls(name=name, choices=_choices(events, rows, verdict), system=system)

    @classmethod
    def of_model(
        cls, name: str, model: Model, events: PairedEvents, leading: PairingFeatures
    ) -> Self:
        """Run a model and judge it. An event out of its range is unresolved.

        A model that cannot choose the jets gets `leading`, the features of the leading tagged ones.
        """
        if has_tops(model) or (chooses_jets(model) and events.pairs.open_choice):
            best = assign(model, events.pairs)
            logit = np.where(best.status == Status.OK.value, best.logit, 0)
            choices = _choices(events, best.row, Verdict.of_lead(logit, best.score))
            return cls(name=name, choices=choices, card=model.card, system=_system_of(best))
        outputs = dict(model_columns(model, leading).filled())
        choices = _choices(events, events.pairs.first, Verdict.of_logit(outputs["logit"]))
        raw_sum = outputs[RAW[0]] + outputs[RAW[1]] if set(RAW) <= set(outputs) else None
        return cls(name=name, choices=choices, card=model.card, raw_sum=raw_sum)

    @property
    def gives_probabilities(self) -> bool:
        """Whether its confidence is a probability, and so can be calibrated."""
        return self.card is not None or self.name == CEILING_METHOD

    @property
    def size(self) -> str | None:
        """`paper`, `small` or `custom`, for a model of the paper."""
        return self.card.recipe.get("size") if self.card else None


def _figures(methods: Sequence[ComparedMethod], weight: Array) -> list[list[float]]:
    """Compute each method's FIGURES with these event weights."""
    rows = []
    for method in methods:
        points = method.choices.working_points(weight)
        rows.append([points[name] for name in FIGURES])
    return rows


def _calibration(choices: Choices) -> dict[str, Any]:
    """Describe the purity in each decile of the score, and the largest gap between the two."""
    scores, purity = choices.calibration()
    deciles = [
        {"score": float(score), "purity": as_json(Measured(value, error))}
        for score, value, error in zip(scores, purity.value, purity.error, strict=True)
        if math.isfinite(score)
    ]
    gaps = purity.value - scores
    worst = np.nanargmax(np.abs(gaps))
    return {"deciles": deciles, "largest_gap": as_json(Measured(gaps[worst], purity.error[worst]))}


def _described(method: ComparedMethod) -> dict[str, Any]:
    """Return the part of a method's row that needs no bootstrap."""
    choices = method.choices
    resolved = choices.confidence > 0
    points = choices.card_figures()  # with no cut that rests on too few events
    cuts = {}
    for purity in PURITIES:
        is_reached = points[f"validation_efficiency_at_{purity}"] > 0
        cuts[str(purity)] = points[f"cut_for_{purity}"] if is_reached else None
    return {
        "name": method.name,
        "size": method.size,
        "parameters": method.card.parameters if method.card else None,
        "trained_on": method.card.data if method.card else None,
        "resolved": weighted_mean(resolved, choices.weight),
        "purity_of_resolved": weighted_mean(choices.right, choices.weight * resolved),
        "cuts": cuts,
        "calibration": _calibration(choices) if method.gives_probabilities else None,
    }


@dataclass(frozen=True, kw_only=True)
class TTbarSampleResult:
    """What the study found on one sample.

    Attributes:
        name: The sample's name.
        events: The events that every method saw.
        methods: Their answers. The first is the one that the others are measured against.
        smeared: Whether a parton table was smeared. It is None for other files, which the
            paper's figures do not describe.
        test_split: Whether the events are only those of the test split.
        tables: Where the solver's tables came from, if a method needed them.
    """

    name: str
    events: PairedEvents
    methods: Sequence[ComparedMethod]
    smeared: bool | None
    test_split: bool
    tables: str | None

    @functools.cached_property
    def truth(self) -> System:
        """The fields of GenTTSystem in each event, which are NaN where the tops are not known."""
        return system_values(self.events.tops, self.events.leptons)

    @property
    def is_too_small(self) -> bool:
        """Whether there are too few events for any figure to mean something."""
        return not can_judge(self.events.weight)

    @property
    def systems(self) -> dict[str, System]:
        """The tops of each method that finds them."""
        return {method.name: method.system for method in self.methods if method.system}

    def _near_threshold(self) -> tuple[Array, dict[str, Any]]:
        """Mark the events near threshold, and describe them for the summary."""
        is_near = self.truth["m_tt"] < NEAR_THRESHOLD
        return is_near, {
            "m_tt_below": NEAR_THRESHOLD,
            "events": int(is_near.sum()),
            "too_small": not can_judge(self.events.weight[is_near]),
        }

    def _method_rows(self) -> list[dict[str, Any]]:
        """Compute the table, with a row for each method."""
        weight = self.events.weight
        replicas = bootstrapped(functools.partial(_figures, self.methods), weight)
        is_near, near_threshold = self._near_threshold()
        rows = []
        for number, method in enumerate(self.methods):
            figures = replicas[:, number]
            row = _described(method) | with_errors(FIGURES, figures)
            row["minus_first"] = with_errors(FIGURES, figures - replicas[:, 0]) if number else None
            row["purity_near_threshold"] = None
            if not near_threshold["too_small"]:
                right = method.choices.right
                row["purity_near_threshold"] = weighted_mean(right[is_near], weight[is_near])
            row["published"] = {}
            if self.smeared is not None:
                row["published"] = published(method.name, smeared=self.smeared)
            rows.append(row)
        return rows

    def summary(self) -> dict[str, Any]:
        """Return the sample's entry in `summary.json`."""
        events = self.events
        is_true_pair = events.truth != 0
        has_true_pair = np.logical_or.reduceat(is_true_pair, events.pairs.first)
        return {
            "events": len(events),
            "effective_events": effective_events(events.weight),
            "too_small": self.is_too_small,
            "test_split": self.test_split,
            "leading_tags_are_true": weighted_mean(is_true_pair[events.pairs.first], events.weight),
            "true_jets_are_on_offer": weighted_mean(has_true_pair, events.weight),
            "near_threshold": self._near_threshold()[1],
            "solver_tables": self.tables,
            "methods": self._method_rows(),
            "tops": tops_summary(self.systems, self.truth, events.weight) if self.systems else None,
        }
