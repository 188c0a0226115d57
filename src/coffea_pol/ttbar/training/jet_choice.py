"""Training the choice of the jets, their order and the tops on simulated events, fold by fold."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ModelError
from coffea_pol.inference.card import Card
from coffea_pol.inference.model import Model, load_model
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.export import TrainedModel, in_blocks, network_graph
from coffea_pol.learning.schedules import FallingSoap
from coffea_pol.learning.splits import FEWEST_EVENTS
from coffea_pol.learning.trainer import (
    History,
    TrainingProblem,
    device,
    fit_network,
    parameter_count,
    repeatable,
)
from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar.expected_tops import part_for
from coffea_pol.ttbar.model_inputs.top_features import Hypotheses
from coffea_pol.ttbar.scores import (
    PAIR_LOGIT,
    TASK,
    PairScores,
    best_assignment,
    chooses_jets,
    has_tops,
    system_of,
)
from coffea_pol.ttbar.training.data import pairing_card
from coffea_pol.ttbar.training.jet_choice_data import Fold, PairedSplits
from coffea_pol.ttbar.training.jet_choice_network import (
    INPUTS,
    JetChoiceNetwork,
    PairTensors,
    recalibrated,
    starting_network,
)
from coffea_pol.ttbar.training.labelled import PairedEvents
from coffea_pol.ttbar.training.performance import PURITIES, assignment_figures
from coffea_pol.ttbar.training.recipes import JetChoiceRecipe
from coffea_pol.ttbar.training.top_network import Examples, TopNetwork, fit_tops, top_examples

logger = logging.getLogger(__name__)

_PAIRS_TO_STANDARDISE = 100_000


@dataclass(frozen=True, kw_only=True)
class _FoldModel:
    """One fold's trained networks.

    Attributes:
        network: The pairing network.
        loss: Its validation loss.
        history: That of its training.
        parts: The files of the networks of the tops.
        judged: Events that it has not learned from, for the card's figures.
    """

    network: JetChoiceNetwork
    loss: float
    history: History
    parts: dict[str, bytes]
    judged: PairedEvents

    def trained(self, card: Card, later_folds: Sequence[bytes] = ()) -> TrainedModel:
        """Make it ready for export."""
        inputs = PairTensors(self.judged).inputs.cpu()
        return TrainedModel(
            card=card.model_copy(update={"history": self.history}),
            loss=self.loss,
            graph=lambda: network_graph(self.network, card),
            inputs=inputs.numpy(),
            outputs=in_blocks(self.network, inputs).numpy(),
            parts=self.parts,
            later_folds=later_folds,
        )


def _logits(network: JetChoiceNetwork, events: PairedEvents) -> Array:
    """Run a trained network on every pair of the events, and return (pairs, 2)."""
    return in_blocks(network, PairTensors(events).inputs.cpu()).numpy()


def _scores(logits: Array, events: PairedEvents) -> PairScores:
    """Turn the logits of all the pairs into their probabilities, as scoring will."""
    pairs = events.pairs
    scores = PairScores.of_logits(pairs, np.zeros(len(logits), np.int8), *logits.T)
    return scores if pairs.open_choice else scores._replace(share=np.ones(len(logits)))


def _fit_pairing(
    recipe: JetChoiceRecipe, start: Model, fold: Fold, checkpoints: Checkpoints
) -> tuple[JetChoiceNetwork, float, History]:
    """Fit the order and the choice of the jets together. Return the validation loss too."""
    training = PairTensors(fold.train)
    validation = PairTensors(fold.validation)
    stride = len(training.inputs) // _PAIRS_TO_STANDARDISE + 1
    network = starting_network(start, recipe.network, training.inputs[::stride].cpu()).to(device())
    if chooses_jets(start):
        rivals = network, recalibrated(network, training)
        with torch.no_grad():
            network = min(rivals, key=lambda rival: float(validation.mean_loss(rival)))
    problem = TrainingProblem(
        network=network,
        loss=lambda *batch: training.losses(training.through(network), *batch).mean(),
        epoch_data=lambda: training.events,
        validation_loss=lambda: validation.mean_loss(network),
        validation=(),
    )
    schedule = FallingSoap(network, recipe.training)
    logger.info("The pairing:")
    return network, *fit_network(problem, schedule, recipe.training, checkpoints)


def _true_hypotheses(network: JetChoiceNetwork, events: PairedEvents) -> Examples:
    """Describe each event under the hypothesis that is true of it, for learning the tops.

    If no pair is the true one, that is the hypothesis `lost`, with the network's best guess.
    """
    pairs = events.pairs
    true_rows = np.flatnonzero(events.truth)
    lost = np.add.reduceat(np.abs(events.truth), pairs.first) == 0
    row = np.empty(len(events), np.int64)
    reverse = np.empty(len(events), bool)
    row[~lost] = true_rows
    reverse[~lost] = events.truth[true_rows] < 0
    if lost.any():
        of_lost = events.where(lost)
        best = best_assignment(of_lost.pairs, _scores(_logits(network, of_lost), of_lost))
        row[lost] = pairs.first[lost] + best.row - of_lost.pairs.first
        reverse[lost] = best.logit < 0
    hypotheses = Hypotheses(row=row, reverse=reverse, lost=lost)
    return top_examples(pairs, hypotheses, events.tops, events.leptons, events.weight)


def _top_files(
    recipe: JetChoiceRecipe,
    start: Model,
    pairing: JetChoiceNetwork,
    fold: Fold,
    checkpoints: Checkpoints,
) -> dict[str, bytes]:
    """Fit the network of the tops that suits the events, and return the files of all of them.

    A `start` without tops takes those of `default`.
    """
    parts = start.parts if has_tops(start) else load_model("default", TASK).parts
    files = {name: part.content for name, part in parts.items()}
    training = _true_hypotheses(pairing, fold.train)
    validation = _true_hypotheses(pairing, fold.validation)
    counts = len(training[0]), len(validation[0])
    if sum(counts) < FEWEST_EVENTS or not all(counts):
        logger.warning("Too few events have generator-level tops, so the tops stay as they were.")
        return files
    name = part_for(fold.train.pairs)
    stored = TopNetwork.stored(parts[name])
    rivals = stored, stored.centred(training)
    network = min(rivals, key=lambda rival: float(rival.mean_loss(*validation)))
    steps = recipe.tops or recipe.training
    logger.info("The tops:")
    history = fit_tops(
        network, lambda: training, validation, steps, checkpoints.keyed_by(files[name])
    )

    events = fold.calibration
    scores = _scores(_logits(pairing, events), events)
    best = best_assignment(events.pairs, scores)
    system = system_of(network.regress, events.pairs, scores, best, np.ones(len(events), bool))
    network.calibrate(system, kin.masses(events.tops.sum(axis=1)), events.weight)
    return files | {name: network.file(name, validation[0], history)}


def _train_fold(
    recipe: JetChoiceRecipe, start: Model, fold: Fold, checkpoints: Checkpoints
) -> _FoldModel:
    """Fit the pairing, and then the tops, which depend on its guesses."""
    with repeatable(recipe.seed, one_thread=True):
        network, loss, history = _fit_pairing(recipe, start, fold, checkpoints)
    with repeatable(recipe.seed, one_thread=True):
        parts = _top_files(recipe, start, network, fold, checkpoints)
    return _FoldModel(network=network, loss=loss, history=history, parts=parts, judged=fold.judged)


def _accuracy(models: Sequence[_FoldModel]) -> dict[str, float]:
    """Compute the card's figures on the judged events of all folds, and say which cuts it lacks."""
    events = PairedEvents.joined([model.judged for model in models])
    logits = np.vstack([_logits(model.network, model.judged) for model in models])
    figures = assignment_figures(events.pairs, _scores(logits, events), events.truth, events.weight)
    for purity in PURITIES:
        if figures[f"cut_for_{purity}"] == 1:
            logger.warning(
                "cut_for_%d is 1, which keeps nothing: the events are too few to show that purity, "
                "or do not reach it.",
                purity,
            )
    return figures


def train(recipe: JetChoiceRecipe, data: PairedSplits, checkpoints: Checkpoints) -> TrainedModel:
    """Go on from a trained model, and return one that holds a model for each fold."""
    start = load_model(recipe.start, TASK)
    if start.later_folds and len(start.folds) != recipe.folds:
        raise ModelError(
            f"{recipe.start}: was trained on {len(start.folds)} folds. Set folds to that, or "
            "events would be scored by a model that has learned from them."
        )
    starts = start.folds if start.later_folds else (start,) * recipe.folds
    models = []
    for number, of_fold in enumerate(starts):
        if recipe.folds > 1:
            logger.info("fold %d of %d", number + 1, recipe.folds)
        of_training = checkpoints.keyed_by(start.sha256, str(number))
        models.append(_train_fold(recipe, of_fold, data.fold(number), of_training))
    card = pairing_card(
        recipe,
        inputs=INPUTS,
        outputs=(*TASK.outputs, PAIR_LOGIT),
        valid_range=data.valid_range,
        level=data.level,
        btag=data.tagger.model_dump() if data.tagger else data.tagger,
        data=data.describe(),
        parameters=parameter_count(models[0].network),
        accuracy=_accuracy(models),
    )
    return models[0].trained(card, [model.trained(card).to_onnx()[1] for model in models[1:]])
