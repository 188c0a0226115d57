"""The probability of a pairing, and the best assignment of an event's jets, from a model."""

from typing import NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Columns, Status, statuses
from coffea_pol.inference.model import Model, Task
from coffea_pol.ttbar.candidates import Candidates
from coffea_pol.ttbar.jet_pairs import JetPairs
from coffea_pol.ttbar.model_inputs.features import FEATURE_NAMES, FRAME, Features

# The odds that two jets are the b jets, against the event's having no such two.
PAIR_LOGIT = "pair_logit"
# The paper's models give each pairing a probability of its own.
RAW = ("raw_a", "raw_b")
TASK = Task("ttbar", FRAME, FEATURE_NAMES, ("logit",), (PAIR_LOGIT, *RAW))


def chooses_jets(model: Model) -> bool:
    return PAIR_LOGIT in model.card.outputs


def probability(logit: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(logit.astype(np.float64) / 2)


def model_columns(model: Model, features: Features) -> Columns:
    """The model's own outputs."""
    status = statuses(
        len(features.candidates),
        (~features.candidates.finite(), Status.BAD_INPUT),
        (~model.covers(features), Status.OUT_OF_RANGE),
    )
    return Columns(status, model(features, status == Status.OK.value)).finite_only()


def score_columns(model: Model, candidates: Candidates) -> Columns:
    """`score` is the probability that the first jet goes with ℓ⁺."""
    found = model_columns(model, Features(candidates))
    return Columns(found.status, {"score": probability(found.values["logit"])})


class Assignment(NamedTuple):
    """For each event: the best row of its pairs, and the logit that this row's order is right.

    Only `status` has a meaning where it is not OK.
    """

    status: Array
    row: Array
    logit: Array
    order_score: Array
    score: Array


def best_assignment(pairs: JetPairs, status: Array, logit: Array, pair_logit: Array) -> Assignment:
    """From a value for each row. A pair with a status cannot be chosen."""
    good = status == Status.OK.value
    odds = np.where(good, np.exp(pair_logit.astype(np.float64).clip(-100, 100)), 0)
    order_score = probability(np.abs(logit))
    score = order_score * odds / pairs.spread(1 + np.add.reduceat(odds, pairs.first))
    best = np.flatnonzero(score == pairs.spread(np.maximum.reduceat(score, pairs.first)))
    row = best[np.searchsorted(best, pairs.first)]
    # If the likeliest two are beyond the model's range, a choice among the others would mislead.
    return Assignment(status[pairs.first], row, logit[row], order_score[row], score[row])


def assign(model: Model, pairs: JetPairs) -> Assignment:
    """Without a choice, the two leading tagged jets are taken to be the b jets."""
    if pairs.open_choice and chooses_jets(model):
        found = model_columns(model, Features(pairs.candidates, pairs.context))
        outputs = dict(found.filled())
        return best_assignment(pairs, found.status, outputs["logit"], outputs[PAIR_LOGIT])
    found = model_columns(model, Features(pairs.candidates[pairs.first]))
    logit = dict(found.filled())["logit"]
    order_score = probability(np.abs(logit))
    return Assignment(found.status, pairs.first, logit, order_score, order_score)
