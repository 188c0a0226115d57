"""Pairing methods on the same events, and the table that compares them."""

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
from coffea_pol.ttbar.methods import CEILING_METHOD, Verdict
from coffea_pol.ttbar.model_inputs.features import PairingFeatures
from coffea_pol.ttbar.scores import RAW, assign, chooses_jets, model_columns
from coffea_pol.ttbar.training.labelled import PairedEvents
from coffea_pol.ttbar.training.performance import PURITIES, Choices

FIGURES = ("purity", *(f"efficiency_at_{purity}" for purity in PURITIES))
_REPLICAS = 60


def _choices(events: PairedEvents, rows: Array, verdict: Verdict) -> Choices:
    """Judge a verdict on one pair of jets in each event. On the wrong jets any order is wrong."""
    truth = events.truth[rows]
    right = (np.abs(truth) + truth * verdict.choice) / 2
    return Choices(right=right, confidence=verdict.confidence, weight=events.weight)


@dataclass(frozen=True, kw_only=True)
class ComparedMethod:
    """The answers of one classical method or model.

    Attributes:
        name: Its name in the table.
        choices: How well it chose in each event.
        card: A model's card.
        raw_sum: The sum of the two outputs of one of the paper's models.
    """

    name: str
    choices: Choices
    card: Card | None = None
    raw_sum: Array | None = None

    @classmethod
    def of_verdict(cls, name: str, verdict: Verdict, events: PairedEvents) -> Self:
        """Judge a classical method, which saw the leading tagged jets."""
        return cls(name=name, choices=_choices(events, events.pairs.first, verdict))

    @classmethod
    def of_model(
        cls, name: str, model: Model, events: PairedEvents, leading: PairingFeatures
    ) -> Self:
        """Run a model and judge it. An event out of its range is unresolved.

        A model that cannot choose the jets gets `leading`, the features of the leading tagged ones.
        """
        if chooses_jets(model) and events.pairs.open_choice:
            best = assign(model, events.pairs)
            logit = np.where(best.status == Status.OK.value, best.logit, 0)
            choices = _choices(events, best.row, Verdict.of_lead(logit, best.score))
            return cls(name=name, choices=choices, card=model.card)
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


def _bootstrapped(methods: Sequence[ComparedMethod]) -> Array:
    """Compute (1 + replicas, methods, FIGURES): of the events, then of each Poisson bootstrap.

    All the methods share each replica, so the errors of their differences are paired.
    """
    weight = methods[0].choices.weight
    rng = np.random.default_rng(0)
    figures = [_figures(methods, weight)]
    for _ in range(_REPLICAS):
        figures.append(_figures(methods, weight * rng.poisson(size=len(weight))))
    return np.array(figures)


def _with_errors(bootstrapped: Array) -> dict[str, Any]:
    """Give each of one method's FIGURES the spread of its replicas as an error."""
    values = bootstrapped[0]
    errors = np.ma.masked_invalid(bootstrapped[1:]).std(axis=0).filled(np.nan)
    return {
        name: as_json(Measured(value, error))
        for name, value, error in zip(FIGURES, values, errors, strict=True)
    }


def _weighted_mean(values: Array, weight: Array) -> dict[str, float] | None:
    """Compute a weighted mean and its error, or None if the weights add up to nothing."""
    with np.errstate(all="ignore"):
        mean = weight @ values / weight.sum()
        error = np.linalg.norm(weight * (values - mean)) / abs(weight.sum())
        return as_json(Measured(mean, error))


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
    points = choices.working_points()
    cuts = {}
    for purity in PURITIES:
        is_reached = points[f"efficiency_at_{purity}"] > 0
        cuts[str(purity)] = points[f"cut_for_{purity}"] if is_reached else None
    return {
        "name": method.name,
        "size": method.size,
        "parameters": method.card.parameters if method.card else None,
        "trained_on": method.card.data if method.card else None,
        "resolved": _weighted_mean(resolved, choices.weight),
        "purity_of_resolved": _weighted_mean(choices.right, choices.weight * resolved),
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
    """

    name: str
    events: PairedEvents
    methods: Sequence[ComparedMethod]
    smeared: bool | None
    test_split: bool

    def _method_rows(self) -> list[dict[str, Any]]:
        """Compute the table, with a row for each method."""
        bootstrapped = _bootstrapped(self.methods)
        rows = []
        for number, method in enumerate(self.methods):
            figures = bootstrapped[:, number]
            row = _described(method) | _with_errors(figures)
            row["minus_first"] = _with_errors(figures - bootstrapped[:, 0]) if number else None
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
            "test_split": self.test_split,
            "leading_tags_are_true": _weighted_mean(
                is_true_pair[events.pairs.first], events.weight
            ),
            "true_jets_are_on_offer": _weighted_mean(has_true_pair, events.weight),
            "methods": self._method_rows(),
        }
