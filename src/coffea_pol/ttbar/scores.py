"""The probability of a pairing, and an event's best assignment of jets and its tops, from a model."""

from typing import NamedTuple, Self

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Columns, Status, statuses
from coffea_pol.inference.model import Model, Task
from coffea_pol.ttbar.candidates import Candidates
from coffea_pol.ttbar.expected_tops import (
    OF_JETS,
    OF_QUARKS,
    SYSTEM_FIELDS,
    TOPS_TASK,
    Regression,
    expected_system,
    part_for,
    regression_of,
)
from coffea_pol.ttbar.folds import fold_of
from coffea_pol.ttbar.jet_pairs import JetPairs
from coffea_pol.ttbar.model_inputs.features import FEATURE_NAMES, FRAME, PairingFeatures
from coffea_pol.ttbar.model_inputs.top_features import Hypotheses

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
    parts={OF_JETS: TOPS_TASK, OF_QUARKS: TOPS_TASK},
)
# A hypothesis below this probability is left out of the tops, which saves most of the work.
_NEGLIGIBLE = 0.01


def chooses_jets(model: Model) -> bool:
    """Tell whether a model says which two jets are the b jets, as well as their order."""
    return PAIR_LOGIT in model.card.outputs


def has_tops(model: Model) -> bool:
    """Tell whether a model gives the tops, as well as the pairing."""
    return model.parts.keys() == TASK.parts.keys()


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
    good = status == Status.OK.value
    if not model.later_folds:
        return Columns(status=status, values=model(features, good)).finite_only()
    fold = fold_of(features.candidates, len(model.folds))
    outputs = {name: np.empty(good.sum(), np.float32) for name in model.card.outputs}
    for number, of_fold in enumerate(model.folds):
        for name, values in of_fold(features, good & (fold == number)).items():
            outputs[name][fold[good] == number] = values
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
        system: The expectation of each of SYSTEM_FIELDS, or None if the model has no tops.
    """

    status: Array
    row: Array
    logit: Array
    order_score: Array
    score: Array
    system: dict[str, Array] | None = None


class PairScores(NamedTuple):
    """What a pairing model says of each row of `JetPairs`.

    Attributes:
        status: A pair whose status is not OK cannot be chosen.
        logit: That of the first jet's going with ℓ⁺, if these two are the b jets.
        share: The probability that they are. What an event's pairs leave is that of no pair.
    """

    status: Array
    logit: Array
    share: Array

    @classmethod
    def of_logits(cls, pairs: JetPairs, status: Array, logit: Array, pair_logit: Array) -> Self:
        """Share each event among its pairs, by their odds."""
        good = status == Status.OK.value
        odds = np.where(good, np.exp(pair_logit.astype(np.float64).clip(-100, 100)), 0)
        # The 1 stands for the case in which no pair is the two b jets.
        total_odds = 1 + np.add.reduceat(odds, pairs.first)
        return cls(status=status, logit=logit, share=odds / pairs.spread(total_odds))

    @classmethod
    def of_model(cls, model: Model, pairs: JetPairs) -> Self:
        """Run a model. If it or the pairs allow no choice, each event's first pair is certain."""
        if pairs.open_choice and chooses_jets(model):
            columns = model_columns(model, PairingFeatures(pairs.candidates, pairs.context))
            outputs = dict(columns.filled())
            return cls.of_logits(pairs, columns.status, outputs["logit"], outputs[PAIR_LOGIT])
        columns = model_columns(model, PairingFeatures(pairs.candidates[pairs.first]))
        share = np.zeros(len(pairs.candidates))
        share[pairs.first] = 1
        logit = dict(columns.filled())["logit"]
        return cls(status=pairs.spread(columns.status), logit=pairs.spread(logit), share=share)


def best_assignment(pairs: JetPairs, scores: PairScores) -> Assignment:
    """Choose each event's likeliest pair and order."""
    order_score = probability(np.abs(scores.logit))
    score = np.where(scores.status == Status.OK.value, order_score * scores.share, 0)
    best_score = np.maximum.reduceat(score, pairs.first)
    best_rows = np.flatnonzero(score == pairs.spread(best_score))
    row = best_rows[np.searchsorted(best_rows, pairs.first)]  # the first, in a tie
    return Assignment(
        # If the likeliest two are beyond the model's range, a choice among others would mislead.
        status=scores.status[pairs.first],
        row=row,
        logit=scores.logit[row],
        order_score=order_score[row],
        score=score[row],
    )


def system_of(
    regress: Regression, pairs: JetPairs, scores: PairScores, best: Assignment, chosen: Array
) -> dict[str, Array]:
    """Compute the tops of the events in the mask `chosen`; those of the others are NaN.

    The hypotheses are each pair in each order, and that no pair is right.
    """
    as_given = probability(scores.logit)
    of_no_pair = 1 - np.add.reduceat(scores.share, pairs.first)
    chances = np.concatenate([scores.share * as_given, scores.share * (1 - as_given), of_no_pair])
    count = len(as_given)
    rows = np.concatenate([np.arange(count), np.arange(count), best.row])
    reverse = np.concatenate([np.zeros(count, bool), np.ones(count, bool), best.logit < 0])
    kept = np.flatnonzero((chances > _NEGLIGIBLE) & pairs.spread(chosen)[rows])
    hypotheses = Hypotheses(row=rows[kept], reverse=reverse[kept], lost=kept >= 2 * count)
    return expected_system(regress, pairs, hypotheses, chances[kept])


def assign(model: Model, pairs: JetPairs) -> Assignment:
    """Assign each event's jets to its leptons with a model, and find its tops if the model can.

    If the pairs or the model allow no choice, the two leading tagged jets are taken as the b jets.
    """
    scores = PairScores.of_model(model, pairs)
    best = best_assignment(pairs, scores)
    if not has_tops(model):
        return best
    scored = best.status == Status.OK.value
    fold = fold_of(pairs.candidates, len(model.folds))[pairs.first] if model.later_folds else 0
    system = {name: np.full(len(scored), np.nan) for name in SYSTEM_FIELDS}
    for number, of_fold in enumerate(model.folds):
        chosen = scored & (fold == number)
        regress = regression_of(of_fold.parts[part_for(pairs)])
        for name, values in system_of(regress, pairs, scores, best, chosen).items():
            np.copyto(system[name], values, where=chosen)
    # As for the pairing, an event without a finite result is beyond the model's range.
    failed = scored & ~np.isfinite(sum(system.values()))
    status = best.status.copy()
    status[failed] = Status.OUT_OF_RANGE
    return best._replace(status=status, system=system)
