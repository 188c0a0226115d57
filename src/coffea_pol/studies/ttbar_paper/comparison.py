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
from coffea_pol.ttbar.methods import CEILING, Verdict
from coffea_pol.ttbar.model_inputs.features import Features
from coffea_pol.ttbar.scores import RAW, assign, chooses_jets, model_columns
from coffea_pol.ttbar.training.labelled import PairedEvents
from coffea_pol.ttbar.training.performance import PURITIES, Choices

FIGURES = ("purity", *(f"efficiency_at_{purity}" for purity in PURITIES))
_REPLICAS = 60


def _choices(events: PairedEvents, rows: Array, verdict: Verdict) -> Choices:
    truth = events.truth[rows]
    return Choices((np.abs(truth) + truth * verdict.choice) / 2, verdict.confidence, events.weight)


@dataclass(frozen=True)
class Entry:
    """One method's answers. `raw_sum` is that of the two outputs of one of the paper's models."""

    name: str
    choices: Choices
    card: Card | None = None
    raw_sum: Array | None = None

    @classmethod
    def of_method(cls, name: str, verdict: Verdict, events: PairedEvents) -> Self:
        return cls(name, _choices(events, events.pairs.first, verdict))

    @classmethod
    def of_model(cls, name: str, model: Model, events: PairedEvents, leading: Features) -> Self:
        """`leading` describes the leading tagged jets. An event out of range is unresolved."""
        if chooses_jets(model) and events.pairs.open_choice:
            best = assign(model, events.pairs)
            verdict = Verdict.of_lead(best.logit * (best.status == Status.OK.value), best.score)
            return cls(name, _choices(events, best.row, verdict), model.card)
        outputs = dict(model_columns(model, leading).filled())
        choices = _choices(events, events.pairs.first, Verdict.of_logit(outputs["logit"]))
        raw_sum = outputs[RAW[0]] + outputs[RAW[1]] if set(RAW) <= set(outputs) else None
        return cls(name, choices, model.card, raw_sum)

    @property
    def gives_probabilities(self) -> bool:
        return self.card is not None or self.name == CEILING

    @property
    def size(self) -> str | None:
        return self.card.recipe.get("size") if self.card else None


def _resampled(entries: Sequence[Entry]) -> Array:
    """(1 + replicas, entries, FIGURES). All share each Poisson bootstrap, so errors are paired."""
    weight, rng = entries[0].choices.weight, np.random.default_rng(0)
    found = []
    for replica in range(1 + _REPLICAS):
        drawn = weight * rng.poisson(size=len(weight)) if replica else weight
        points = [entry.choices.working_points(drawn) for entry in entries]
        found.append([[point[name] for name in FIGURES] for point in points])
    return np.array(found)


def _with_errors(replicas: Array) -> dict[str, Any]:
    errors = np.ma.masked_invalid(replicas[1:]).std(axis=0).filled(np.nan)
    return {name: as_json(Measured(replicas[0, i], errors[i])) for i, name in enumerate(FIGURES)}


def _share(values: Array, weight: Array) -> dict[str, float] | None:
    with np.errstate(all="ignore"):
        mean = weight @ values / weight.sum()
        return as_json(Measured(mean, np.linalg.norm(weight * (values - mean)) / abs(weight.sum())))


def _calibration(choices: Choices) -> dict[str, Any]:
    score, purity = choices.calibration()
    tenths = [
        {"score": float(mean), "purity": as_json(Measured(*found))}
        for mean, *found in zip(score, *purity, strict=True)
        if math.isfinite(mean)
    ]
    worst = np.nanargmax(np.abs(purity.value - score))
    gap = as_json(Measured(purity.value[worst] - score[worst], purity.error[worst]))
    return {"deciles": tenths, "largest_gap": gap}


def _described(entry: Entry) -> dict[str, Any]:
    choices, card = entry.choices, entry.card
    resolved, points = choices.confidence > 0, choices.working_points()
    return {
        "name": entry.name,
        "size": entry.size,
        "parameters": card and card.parameters,
        "trained_on": card and card.data,
        "resolved": _share(resolved, choices.weight),
        "purity_of_resolved": _share(choices.right, choices.weight * resolved),
        "cuts": {
            str(purity): points[f"cut_for_{purity}"] if points[f"efficiency_at_{purity}"] else None
            for purity in PURITIES
        },
        "calibration": _calibration(choices) if entry.gives_probabilities else None,
    }


@dataclass(frozen=True)
class SampleResult:
    """The first entry is the one that the others are measured against.

    `smeared` is known for a parton table alone, which is what the paper's figures describe.
    """

    name: str
    events: PairedEvents
    entries: Sequence[Entry]
    smeared: bool | None
    test_split: bool

    def summary(self) -> dict[str, Any]:
        events, replicas, methods = self.events, _resampled(self.entries), []
        for number, entry in enumerate(self.entries):
            own = replicas[:, number]
            quoted = {} if self.smeared is None else published(entry.name, smeared=self.smeared)
            behind = _with_errors(own - replicas[:, 0]) if number else None
            methods.append(
                _described(entry) | _with_errors(own) | {"minus_first": behind, "published": quoted}
            )
        true, first = events.truth != 0, events.pairs.first
        return {
            "events": len(events),
            "test_split": self.test_split,
            "leading_tags_are_true": _share(true[first], events.weight),
            "true_jets_are_on_offer": _share(np.logical_or.reduceat(true, first), events.weight),
            "methods": methods,
        }
