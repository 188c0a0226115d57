"""The network that also chooses the two b jets, and its training on simulated events."""

import numpy as np
import torch
from torch import Tensor, nn

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ModelError
from coffea_pol.inference.model import Model, load_model
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.export import TrainedModel, in_blocks, network_graph
from coffea_pol.learning.perceptron import Perceptron, stored_perceptron
from coffea_pol.learning.recipe_parts import NetworkShape
from coffea_pol.learning.schedules import FallingSoap
from coffea_pol.learning.trainer import (
    TrainingProblem,
    device,
    fit_network,
    parameter_count,
    repeatable,
)
from coffea_pol.ttbar.jet_pairs import CONTEXT, MOST_PAIRS
from coffea_pol.ttbar.model_inputs.features import PairingFeatures, of_both
from coffea_pol.ttbar.model_inputs.observables import PAIRING_FEATURES
from coffea_pol.ttbar.scores import (
    PAIR_LOGIT,
    TASK,
    PairScores,
    best_assignment,
    chooses_jets,
    probability,
)
from coffea_pol.ttbar.training.data import pairing_card
from coffea_pol.ttbar.training.jet_choice_data import PairedSplits
from coffea_pol.ttbar.training.labelled import PairedEvents
from coffea_pol.ttbar.training.performance import Choices
from coffea_pol.ttbar.training.recipes import JetChoiceRecipe

_PAIRINGS = of_both(PAIRING_FEATURES)
INPUTS = (*_PAIRINGS, *CONTEXT)
# An event of negative weight gains from a wrong answer. The gain stops at this probability.
_LOG_FLOOR = -7.0
_BLOCK_EVENTS = 4096
_PAIRS_TO_STANDARDISE = 100_000


class JetChoiceNetwork(nn.Module):
    """Says of a pair of jets in which order they go with the leptons, and if they are the b jets.

    The order is the pairing network's, and depends on those two alone. A second perceptron
    chooses the jets, from the first one's last layer and from the rest of the event.
    """

    def __init__(self, perceptron: Perceptron, chooser: Perceptron) -> None:
        super().__init__()
        # These names are the prefixes by which fine-tuning finds the layers in a model's file.
        self.perceptron = perceptron
        self.chooser = chooser

    def order_and_chooser_inputs(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Compute the order's logit, and the chooser's inputs."""
        width = len(PAIRING_FEATURES)
        pairing_a, pairing_b, context = inputs.T.split([width, width, len(CONTEXT)])
        hidden_a = self.perceptron.hidden(pairing_a)
        hidden_b = self.perceptron.hidden(pairing_b)
        logit = self.perceptron.output(hidden_a) - self.perceptron.output(hidden_b)
        expected_hidden = hidden_b + logit.sigmoid() * (hidden_a - hidden_b)
        return logit, torch.cat([expected_hidden, context])

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (pairs, INPUTS) to the logits of the order and of the pair, (pairs, 2)."""
        logit, chooser_inputs = self.order_and_chooser_inputs(inputs)
        return torch.cat([logit, self.chooser(chooser_inputs)]).T


def _starting_network(start: Model, shape: NetworkShape, sample: Tensor) -> JetChoiceNetwork:
    """Rebuild the network of `start`. If it has no chooser, add one standardised on `sample`."""
    if start.card.inputs not in (_PAIRINGS, INPUTS):
        raise ModelError(
            f"{start.card.name}: start must be default, smeared, or a model made from them"
        )
    perceptron = stored_perceptron(start.content, "perceptron")
    if chooses_jets(start):
        return JetChoiceNetwork(perceptron, stored_perceptron(start.content, "chooser"))
    width = perceptron.layers[-1].in_features + len(CONTEXT)
    network = JetChoiceNetwork(perceptron, Perceptron(width, shape, 1))
    chooser_inputs = in_blocks(lambda rows: network.order_and_chooser_inputs(rows)[1].T, sample)
    network.chooser.standardise(chooser_inputs.T)
    return network


def _tensor(column: Array) -> Tensor:
    return torch.from_numpy(column).to(device())


class _PairTensors:
    """Events as the loss reads them.

    Attributes:
        inputs: The network's inputs, with a row for each pair of jets.
        truth: Each pair's `PairedEvents.truth`.
        events: Each event's first row, its number of rows, and its weight.
    """

    def __init__(self, events: PairedEvents) -> None:
        pairs = events.pairs
        pairings = PairingFeatures(pairs.candidates).matrix(_PAIRINGS)
        weight = (events.weight / np.abs(events.weight).mean()).astype(np.float32)
        self.inputs = _tensor(np.hstack([pairings, pairs.context]))
        self.truth = _tensor(events.truth)
        self.events = [_tensor(pairs.first), _tensor(np.diff(pairs.offsets)), _tensor(weight)]

    def losses(self, network: nn.Module, first: Tensor, count: Tensor, weight: Tensor) -> Tensor:
        """Compute each event's cross-entropy of the true assignment, or of there being none."""
        slots = torch.arange(MOST_PAIRS, device=first.device)
        exists = slots < count[:, None]
        rows = (first[:, None] + slots)[exists]
        logit, pair_logit = network(self.inputs[rows]).T
        truth = self.truth[rows]
        true_log_odds = (truth != 0) * (pair_logit + nn.functional.logsigmoid(truth * logit))
        blank = torch.zeros(exists.shape, device=first.device)
        log_odds = (blank - torch.inf).masked_scatter(exists, pair_logit)
        # The choice that no pair is the true one has the odds 1.
        log_odds = nn.functional.pad(log_odds, (1, 0))
        log_p = blank.masked_scatter(exists, true_log_odds).sum(1) - log_odds.logsumexp(1)
        return -weight * torch.where(weight < 0, log_p.clamp(min=_LOG_FLOOR), log_p)

    def mean_loss(self, network: nn.Module) -> Tensor:
        """Compute the mean loss of all the events, a block at a time."""
        blocks = zip(*(column.split(_BLOCK_EVENTS) for column in self.events), strict=True)
        return torch.cat([self.losses(network, *block) for block in blocks]).mean()


def _accuracy(outputs: Array, events: PairedEvents) -> dict[str, float]:
    """Compute a card's figures: of `score`, and of `order_score` on the true jets.

    The first rows of `outputs` are those of `events`.
    """
    logit, pair_logit = outputs[: len(events.truth)].T
    scores = PairScores.of_logits(events.pairs, np.zeros(len(logit), np.int8), logit, pair_logit)
    best = best_assignment(events.pairs, scores)
    assignments = Choices(
        right=events.truth[best.row] * best.logit > 0, confidence=best.score, weight=events.weight
    )
    true_jets = events.truth != 0
    orders = Choices(
        right=(events.truth * logit)[true_jets] > 0,
        confidence=probability(abs(logit[true_jets])),
        weight=events.pairs.spread(events.weight)[true_jets],
    )
    of_orders = {f"order_{name}": value for name, value in orders.card_figures().items()}
    return assignments.card_figures() | of_orders


def train(recipe: JetChoiceRecipe, data: PairedSplits, checkpoints: Checkpoints) -> TrainedModel:
    """Fit the order and the choice of the jets together, starting from a trained model."""
    start = load_model(recipe.start, TASK)
    checkpoints = checkpoints.keyed_by(start.sha256)
    training = _PairTensors(data.train)
    validation = _PairTensors(PairedEvents.joined(data.validation))
    with repeatable(recipe.seed, one_thread=True):
        stride = len(training.inputs) // _PAIRS_TO_STANDARDISE + 1
        sample = training.inputs[::stride].cpu()
        network = _starting_network(start, recipe.network, sample).to(device())
        problem = TrainingProblem(
            network=network,
            loss=lambda *batch: training.losses(network, *batch).mean(),
            epoch_data=lambda: training.events,
            validation_loss=lambda: validation.mean_loss(network),
            validation=(),
        )
        schedule = FallingSoap(network, recipe.training)
        best_loss, history = fit_network(problem, schedule, recipe.training, checkpoints)
        inputs = validation.inputs.cpu()
        outputs = in_blocks(network, inputs).numpy()
    card = pairing_card(
        recipe,
        inputs=INPUTS,
        outputs=(*TASK.outputs, PAIR_LOGIT),
        level=data.level,
        btag=data.tagger.model_dump() if data.tagger else data.tagger,
        data=data.description,
        parameters=parameter_count(network),
        history=history,
        accuracy=_accuracy(outputs, data.validation[0]),
    )
    return TrainedModel(
        card=card,
        loss=best_loss,
        graph=lambda: network_graph(network, card),
        inputs=inputs.numpy(),
        outputs=outputs,
    )
