"""The network that also chooses the two b jets, and its training on simulated events."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ModelError
from coffea_pol.inference.model import Model, load_model
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.export import Trained, in_blocks, network_graph
from coffea_pol.learning.perceptron import Perceptron, stored_perceptron
from coffea_pol.learning.recipe_parts import Network
from coffea_pol.learning.schedules import FallingSoap
from coffea_pol.learning.trainer import Problem, device, fit, parameter_count, repeatable
from coffea_pol.ttbar.jet_pairs import CONTEXT, MOST_PAIRS
from coffea_pol.ttbar.model_inputs.features import Features, of_both
from coffea_pol.ttbar.model_inputs.observables import PAIRING_FEATURES
from coffea_pol.ttbar.scores import PAIR_LOGIT, TASK, best_assignment, chooses_jets, probability
from coffea_pol.ttbar.training.data import pairing_card
from coffea_pol.ttbar.training.jet_choice_data import JetChoiceData
from coffea_pol.ttbar.training.labelled import PairedEvents
from coffea_pol.ttbar.training.performance import Choices
from coffea_pol.ttbar.training.recipes import JetChoiceRecipe

_PAIRINGS = of_both(PAIRING_FEATURES)
INPUTS = (*_PAIRINGS, *CONTEXT)
# An event of negative weight gains from a wrong answer. The gain stops at this probability.
_LOG_FLOOR = -7.0


class JetChoiceNetwork(nn.Module):
    """The order of two jets is the pairing network's, and depends on those two alone.

    A second perceptron says whether they are the b jets, from the first one's last layer and
    from the rest of the event.
    """

    def __init__(self, perceptron: Perceptron, chooser: Perceptron) -> None:
        super().__init__()
        self.perceptron, self.chooser = perceptron, chooser

    def describe(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The order's logit, and the chooser's inputs."""
        a, b, context = inputs.T.split([len(PAIRING_FEATURES)] * 2 + [len(CONTEXT)])
        a, b = self.perceptron.hidden(a), self.perceptron.hidden(b)
        logit = self.perceptron.output(a) - self.perceptron.output(b)
        return logit, torch.cat([b + logit.sigmoid() * (a - b), context])

    def forward(self, inputs: Tensor) -> Tensor:
        logit, described = self.describe(inputs)
        return torch.cat([logit, self.chooser(described)]).T


def _network(start: Model, shape: Network, sample: Tensor) -> JetChoiceNetwork:
    if start.card.inputs not in (_PAIRINGS, INPUTS):
        raise ModelError(
            f"{start.card.name}: start must be default, smeared, or a model made from them"
        )
    perceptron = stored_perceptron(start.content, "perceptron")
    if chooses_jets(start):
        return JetChoiceNetwork(perceptron, stored_perceptron(start.content, "chooser"))
    width = perceptron.layers[-1].in_features + len(CONTEXT)
    network = JetChoiceNetwork(perceptron, Perceptron(width, shape, 1))
    network.chooser.standardise(in_blocks(lambda rows: network.describe(rows)[1].T, sample).T)
    return network


@dataclass(frozen=True)
class _Table:
    """`inputs` and `truth` have a row for each pair. `events`: first rows, counts and weights."""

    inputs: Tensor
    truth: Tensor
    events: Sequence[Tensor]

    @classmethod
    def of(cls, events: PairedEvents) -> "_Table":
        pairs, weight = events.pairs, events.weight / np.abs(events.weight).mean()
        inputs = np.hstack([Features(pairs.candidates).matrix(_PAIRINGS), pairs.context])
        columns = inputs, events.truth, pairs.first, np.diff(pairs.offsets), weight.astype("f4")
        inputs, truth, *of_events = (torch.from_numpy(column).to(device()) for column in columns)
        return cls(inputs, truth, of_events)

    def losses(self, network: nn.Module, first: Tensor, count: Tensor, weight: Tensor) -> Tensor:
        """The cross-entropy of the true assignment, or of there being none."""
        slots = torch.arange(MOST_PAIRS, device=first.device)
        exists = slots < count[:, None]
        rows = (first[:, None] + slots)[exists]
        (logit, pair_logit), truth = network(self.inputs[rows]).T, self.truth[rows]
        of_truth = (truth != 0) * (pair_logit + nn.functional.logsigmoid(truth * logit))
        blank = torch.zeros(exists.shape, device=first.device)
        odds = nn.functional.pad((blank - torch.inf).masked_scatter(exists, pair_logit), (1, 0))
        log_p = blank.masked_scatter(exists, of_truth).sum(1) - odds.logsumexp(1)
        return -weight * torch.where(weight < 0, log_p.clamp(min=_LOG_FLOOR), log_p)

    def mean_loss(self, network: nn.Module) -> Tensor:
        blocks = zip(*(column.split(4096) for column in self.events), strict=True)
        return torch.cat([self.losses(network, *block) for block in blocks]).mean()


def _figures(outputs: Array, events: PairedEvents) -> dict[str, float]:
    """Of `score`; and of `order_score`, on the true jets. `events` own the first `outputs`."""
    logit, pair_logit = outputs[: len(events.truth)].T
    best = best_assignment(events.pairs, np.zeros(len(logit), np.int8), logit, pair_logit)
    right = events.truth[best.row] * best.logit > 0
    figures = Choices(right, best.score, events.weight).card_figures()
    true, weight = events.truth != 0, events.pairs.spread(events.weight)
    order = Choices((events.truth * logit)[true] > 0, probability(abs(logit[true])), weight[true])
    return figures | {f"order_{name}": value for name, value in order.card_figures().items()}


def train(recipe: JetChoiceRecipe, data: JetChoiceData, checkpoints: Checkpoints) -> Trained:
    start = load_model(recipe.start, TASK)
    training, validation = _Table.of(data.train), _Table.of(PairedEvents.joined(data.validation))
    with repeatable(recipe.seed, one_thread=True):
        sample = training.inputs[:: len(training.inputs) // 100_000 + 1].cpu()
        network = _network(start, recipe.network, sample).to(device())
        problem = Problem(
            network,
            lambda *batch: training.losses(network, *batch).mean(),
            lambda: training.events,
            lambda: validation.mean_loss(network),
            (),
        )
        schedule = FallingSoap(network, recipe.training)
        best, history = fit(problem, schedule, recipe.training, checkpoints.of(start.sha256))
        inputs = validation.inputs.cpu()
        outputs = in_blocks(network, inputs).numpy()
    card = pairing_card(
        recipe,
        INPUTS,
        (*TASK.outputs, PAIR_LOGIT),
        level=data.level,
        btag=data.tagger.model_dump() if data.tagger else data.tagger,
        data=data.description,
        parameters=parameter_count(network),
        history=history,
        accuracy=_figures(outputs, data.validation[0]),
    )
    return Trained(card, best, lambda: network_graph(network, card), inputs.numpy(), outputs)
