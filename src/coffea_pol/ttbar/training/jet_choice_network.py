"""The network that also chooses the two b jets, and its loss."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ModelError
from coffea_pol.inference.model import Model
from coffea_pol.learning.export import in_blocks
from coffea_pol.learning.perceptron import Perceptron, stored_perceptron
from coffea_pol.learning.recipe_parts import NetworkShape
from coffea_pol.learning.trainer import device
from coffea_pol.ttbar.jet_pairs import CONTEXT, MOST_PAIRS
from coffea_pol.ttbar.model_inputs.features import PairingFeatures, of_both
from coffea_pol.ttbar.model_inputs.observables import PAIRING_FEATURES
from coffea_pol.ttbar.scores import chooses_jets
from coffea_pol.ttbar.training.labelled import PairedEvents

_PAIRINGS = of_both(PAIRING_FEATURES)
INPUTS = (*_PAIRINGS, *CONTEXT)
# An event of negative weight gains from a wrong answer. The gain stops at this probability.
_LOG_FLOOR = -7.0
_BLOCK_EVENTS = 4096


def order_perceptron(start: Model) -> Perceptron:
    """Rebuild the perceptron that scores a pairing, from the model that a training starts with."""
    if start.card.inputs not in (_PAIRINGS, INPUTS):
        raise ModelError(
            f"{start.card.name}: start must be default, smeared, or a model made from them"
        )
    return stored_perceptron(start.content, "perceptron")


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


def starting_network(start: Model, shape: NetworkShape, sample: Tensor) -> JetChoiceNetwork:
    """Rebuild the network of `start`. If it has no chooser, add one standardised on `sample`."""
    perceptron = order_perceptron(start)
    if chooses_jets(start):
        return JetChoiceNetwork(perceptron, stored_perceptron(start.content, "chooser"))
    width = perceptron.layers[-1].in_features + len(CONTEXT)
    network = JetChoiceNetwork(perceptron, Perceptron(width, shape, 1))
    chooser_inputs = in_blocks(lambda rows: network.order_and_chooser_inputs(rows)[1].T, sample)
    network.chooser.standardise(chooser_inputs.T)
    return network


def _tensor(column: Array) -> Tensor:
    return torch.from_numpy(column).to(device())


class PairTensors:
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

    def losses(
        self, logits_of: Callable[[Tensor], Tensor], first: Tensor, count: Tensor, weight: Tensor
    ) -> Tensor:
        """Compute each event's cross-entropy of the true assignment, or of there being none.

        `logits_of` gives the two logits of the pairs in some rows.
        """
        slots = torch.arange(MOST_PAIRS, device=first.device)
        exists = slots < count[:, None]
        rows = (first[:, None] + slots)[exists]
        logit, pair_logit = logits_of(rows).T
        truth = self.truth[rows]
        true_log_odds = (truth != 0) * (pair_logit + nn.functional.logsigmoid(truth * logit))
        blank = torch.zeros(exists.shape, device=first.device)
        log_odds = (blank - torch.inf).masked_scatter(exists, pair_logit)
        # The choice that no pair is the true one has the odds 1.
        log_odds = nn.functional.pad(log_odds, (1, 0))
        log_p = blank.masked_scatter(exists, true_log_odds).sum(1) - log_odds.logsumexp(1)
        return -weight * torch.where(weight < 0, log_p.clamp(min=_LOG_FLOOR), log_p)

    def through(self, network: nn.Module) -> Callable[[Tensor], Tensor]:
        """Return the function that runs a network on some rows."""
        return lambda rows: network(self.inputs[rows])

    def mean_loss(self, network: nn.Module) -> Tensor:
        """Compute the mean loss of all the events, a block at a time."""
        blocks = zip(*(column.split(_BLOCK_EVENTS) for column in self.events), strict=True)
        return torch.cat([self.losses(self.through(network), *block) for block in blocks]).mean()


@torch.no_grad()
def _rescale(perceptron: Perceptron, factor: Tensor, shift: Tensor | float) -> None:
    """Multiply a perceptron's output by a factor, and add a shift."""
    perceptron.layers[-1].weight.mul_(factor)
    perceptron.layers[-1].bias.mul_(factor).add_(shift)


def recalibrated(network: JetChoiceNetwork, training: PairTensors) -> JetChoiceNetwork:
    """Return a copy whose two logits are scaled, and that of the pair shifted, to suit the events.

    A thousand events fix these three numbers, which take up most of a change of detector. They
    would hardly move all the weights.
    """
    logits = in_blocks(network, training.inputs)
    log_factors = torch.zeros(2, device=logits.device, requires_grad=True)
    shift = torch.zeros(1, device=logits.device, requires_grad=True)
    optimiser = torch.optim.LBFGS([log_factors, shift], line_search_fn="strong_wolfe")

    def scaled(rows: Tensor) -> Tensor:
        return logits[rows] * log_factors.exp() + nn.functional.pad(shift, (1, 0))

    def loss() -> Tensor:
        optimiser.zero_grad()
        # A unit Gaussian prior keeps the three finite, even if no event is wrong.
        prior = (log_factors.square().sum() + shift.square().sum()) / 2
        losses = training.losses(scaled, *training.events)
        mean = (losses.sum() + prior) / len(losses)
        mean.backward()
        return mean

    optimiser.step(loss)
    changed = copy.deepcopy(network)
    _rescale(changed.perceptron, log_factors[0].exp(), 0.0)
    _rescale(changed.chooser, log_factors[1].exp(), shift)
    return changed
