"""The antisymmetric pairing network, and its training on parton-level events."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.export import Trained, in_blocks, network_graph
from coffea_pol.learning.perceptron import Perceptron
from coffea_pol.learning.recipe_parts import Network
from coffea_pol.learning.schedules import FallingSoap
from coffea_pol.learning.trainer import Problem, device, fit, parameter_count, repeatable
from coffea_pol.ttbar.model_inputs.coarse_weights import COARSE_WEIGHTS
from coffea_pol.ttbar.model_inputs.features import Features, of_both
from coffea_pol.ttbar.model_inputs.observables import PAIRING_FEATURES
from coffea_pol.ttbar.scores import TASK, probability
from coffea_pol.ttbar.simulation.generator import FINAL_STATE, generate
from coffea_pol.ttbar.training.data import PartonEvents, observed, pairing_card
from coffea_pol.ttbar.training.parton_table import in_acceptance
from coffea_pol.ttbar.training.performance import Choices
from coffea_pol.ttbar.training.recipes import CoarseWeightsRecipe, TTbarRecipe, UnknownMassesRecipe

# A top pair then gives about one event.
_REUSE = 16


class PairingNetwork(nn.Module):
    """One perceptron scores each pairing, and the logit is the difference: P(a) + P(b) = 1.

    With `crossed` it also sees the other pairing, which says something of unknown masses.
    """

    def __init__(self, features: tuple[str, ...], shape: Network, *, crossed: bool) -> None:
        super().__init__()
        self.inputs, self._crossed = of_both(features), crossed
        self.perceptron = Perceptron(len(features) * (1 + crossed), shape, 1)

    def views(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        a, b = inputs.T.chunk(2)
        return (inputs.T, torch.cat([b, a])) if self._crossed else (a, b)

    def forward(self, inputs: Tensor) -> Tensor:
        a, b = self.views(inputs)
        return (self.perceptron(a) - self.perceptron(b)).T


def fit_pairing(
    recipe: TTbarRecipe | UnknownMassesRecipe,
    features: tuple[str, ...],
    draw: Callable[[bool, np.random.Generator], Features],
    description: str,
    checkpoints: Checkpoints,
) -> Trained:
    """`draw(for_validation, rng)` gives events whose true pairing is `a`."""
    rng = np.random.default_rng(recipe.seed)

    def drawn(for_validation: bool = False) -> list[Tensor]:
        return [torch.from_numpy(draw(for_validation, rng).matrix(network.inputs))]

    # The network is antisymmetric, so it cannot learn that the true pairing always comes first.
    def loss(inputs: Tensor) -> Tensor:
        return nn.functional.softplus(-network(inputs)).mean()

    def validation_loss(inputs: Tensor) -> Tensor:
        return nn.functional.softplus(-in_blocks(network, inputs)).mean()

    with repeatable(recipe.seed, one_thread=True):
        crossed = isinstance(recipe, UnknownMassesRecipe)
        network = PairingNetwork(features, recipe.network, crossed=crossed)
        validation = drawn(for_validation=True)
        network.perceptron.standardise(torch.cat(network.views(validation[0]), dim=1))
        problem = Problem(network.to(device()), loss, drawn, validation_loss, validation, rng)
        schedule = FallingSoap(network, recipe.training)
        best, history = fit(problem, schedule, recipe.training, checkpoints)
        logits = in_blocks(network, validation[0]).numpy()
    card = pairing_card(
        recipe,
        network.inputs,
        TASK.outputs,
        data=description,
        parameters=parameter_count(network),
        history=history,
        accuracy=Choices.of_scores(probability(logits[:, 0])).card_figures(),
    )
    return Trained(card, best, lambda: network_graph(network, card), validation[0].numpy(), logits)


def train(recipe: TTbarRecipe, table: PartonEvents, checkpoints: Checkpoints) -> Trained:
    splits = table.split(recipe.seed, recipe.training.validation_share)

    def draw(for_validation: bool, rng: np.random.Generator) -> Features:
        rows = splits[for_validation]
        momenta, codes = table.momenta[rows], table.lepton_ids[rows]
        if recipe.generated and not for_validation:
            more = generate(recipe.generated.events, recipe.generated.sqrt_s, rng, reuse=_REUSE)
            more = more[:, FINAL_STATE]
            more = more[in_acceptance(more)]
            momenta, codes = (
                np.vstack([momenta, more]),
                np.vstack([codes, rng.choice(codes, len(more))]),
            )
        return observed(momenta, codes, recipe.smear, recipe, rng)

    description = table.describe(*splits) + ("; new ones in each epoch" if recipe.generated else "")
    more = COARSE_WEIGHTS if isinstance(recipe, CoarseWeightsRecipe) else ()
    return fit_pairing(recipe, PAIRING_FEATURES + more, draw, description, checkpoints)
