"""The probability of a pairing, and the best assignment of an event's jets, from a model."""

from typing import NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Columns, Status, statuses
from coffea_pol.inference.model import Model, Task
from coffea_pol.ttbar.candidates import Candidates
from coffea_pol.ttbar.jet_pairs import JetPairs
from coffea_pol.ttbar.model_inputs.features import FEATURE_NAMES, FRAME, PairingFeatures

# The odds that two jets are the b jets, against the event's having no such two.
PAIR_LOGIT = "pair_logit"
# The paper's models give each pairing a probability of its own.
RAW = ("raw_a", "raw_b")
TASK = Task(
    name="ttbar",
    frame=FRAME,
    features=FEATURE_NAMES,
    outputs=("logit",),
    optional_outputs=(PAIR_LOGIT, *RAW),
)


def chooses_jets(model: Model) -> bool:
    """Tell whether a model says which two jets are the b jets, as well as their order."""
    return PAIR_LOGIT in model.card.outputs


def probability(logit: Array) -> Array:
    """Compute the logistic function in float64, in a form that cannot overflow."""
    return 0.5 + 0.5 * np.tanh(logit.astype(np.float64) / 2)


def model_columns(model: Model, features: PairingFeatures) -> Columns:
    """Run the model, and return its own outputs with each candidate's status."""
    status = statuses(
        len(features.candidates),
        (~features.candidates.finite(), Status.BAD_INPUT),
        (~model.covers(features), Status.OUT_OF_RANGE),
    )
    outputs = model(features, status == Status.OK.value)
    return Columns(status=status, values=outputs).finite_only()


def score_columns(model: Model, candidates: Candidates) -> Columns:
    """Compute the column `score`, the probability that the first jet goes with ℓ⁺."""
    columns = model_columns(model, PairingFeatures(candidates))
    return Columns(status=columns.status, values={"score": probability(columns.values["logit"])})


class Assignment(NamedTuple):
    """Each event's best assignment of jets to leptons.

    Attributes:
        status: Where it is not OK, the other fields have no meaning.
        row: The best row of the `JetPairs`.
        logit: Positive if that row's first jet goes with ℓ⁺, and negative if with ℓ⁻.
        order_score: The probability of that order, if these two are the b jets.
        score: The probability that both the jets and their order are right.
    """

    status: Array
    row: Array
    logit: Array
    order_score: Array
    score: Array


def best_assignment(pairs: JetPairs, status: Array, logit: Array, pair_logit: Array) -> Assignment:
    """Choose each event's likeliest pair and order, from a status and two logits for each pair.

    A pair whose status is not OK cannot be chosen.
    """
    good = status == Status.OK.value
    odds = np.where(good, np.exp(pair_logit.astype(np.float64).clip(-100, 100)), 0)
    # The 1 stands for the case in which no pair is the two b jets.
    total_odds = 1 + np.add.reduceat(odds, pairs.first)
    order_score = probability(np.abs(logit))
    score = order_score * odds / pairs.spread(total_odds)
    best_score = np.maximum.reduceat(score, pairs.first)
    best_rows = np.flatnonzero(score == pairs.spread(best_score))
    row = best_rows[np.searchsorted(best_rows, pairs.first)]  # the first, in a tie
    return Assignment(
        # If the likeliest two are beyond the model's range, a choice among others would mislead.
        status=status[pairs.first],
        row=row,
        logit=logit[row],
        order_score=order_score[row],
        score=score[row],
    )


def assign(model: Model, pairs: JetPairs) -> Assignment:
    """Assign each event's jets to its leptons with a model.

    If the pairs or the model allow no choice, the two leading tagged jets are taken as the b jets.
    """
    if pairs.open_choice and chooses_jets(model):
        columns = model_columns(model, PairingFeatures(pairs.candidates, pairs.context))
        outputs = dict(columns.filled())
        return best_assignment(pairs, columns.status, outputs["logit"], outputs[PAIR_LOGIT])
    columns = model_columns(model, PairingFeatures(pairs.candidates[pairs.first]))
    logit = dict(columns.filled())["logit"]
    order_score = probability(np.abs(logit))
    return Assignment(
        status=columns.status,
        row=pairs.first,
        logit=logit,
        order_score=order_score,
        score=order_score,
    )
