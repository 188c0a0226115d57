"""The antisymmetric pairing network, and its training on parton-level events."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from coffea_pol.core.arrays import Array
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.export import TrainedModel, in_blocks, network_graph
from coffea_pol.learning.perceptron import Perceptron
from coffea_pol.learning.recipe_parts import NetworkShape
from coffea_pol.learning.schedules import FallingSoap
from coffea_pol.learning.trainer import (
    TrainingProblem,
    device,
    fit_network,
    parameter_count,
    repeatable,
)
from coffea_pol.ttbar.model_inputs.coarse_weights import COARSE_WEIGHTS
from coffea_pol.ttbar.model_inputs.features import PairingFeatures, of_both
from coffea_pol.ttbar.model_inputs.observables import PAIRING_FEATURES
from coffea_pol.ttbar.scores import TASK, probability
from coffea_pol.ttbar.simulation.generator import FINAL_STATE, generate
from coffea_pol.ttbar.training.data import PartonTable, observed, pairing_card
from coffea_pol.ttbar.training.parton_table import in_acceptance
from coffea_pol.ttbar.training.performance import Choices
from coffea_pol.ttbar.training.recipes import (
    AntisymmetricRecipe,
    CoarseWeightsRecipe,
    GeneratedEvents,
    RoughRecipe,
    UnknownMassesRecipe,
)

# A top pair then gives about one event.
REUSE = 16


# Gives the features of events whose true pairing is `a`.
EventDrawer = Callable[[np.random.Generator], PairingFeatures]


class AntisymmetricNetwork(nn.Module):
    """One perceptron scores each pairing, and the logit is the difference: P(a) + P(b) = 1.

    With `crossed` it also sees the other pairing, which says something of unknown masses.
    """

    def __init__(self, features: tuple[str, ...], shape: NetworkShape, *, crossed: bool) -> None:
        super().__init__()
        self.inputs = of_both(features)
        self._crossed = crossed
        self.perceptron = Perceptron(len(self.inputs if crossed else features), shape, 1)

    def views(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return what the perceptron sees of pairing `a`, and of pairing `b`."""
        pairing_a, pairing_b = inputs.T.chunk(2)
        if self._crossed:
            return inputs.T, torch.cat([pairing_b, pairing_a])
        return pairing_a, pairing_b

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (events, inputs) to the logit of pairing `a`, (events, 1)."""
        view_a, view_b = self.views(inputs)
        return (self.perceptron(view_a) - self.perceptron(view_b)).T


def _cross_entropy(logits: Tensor) -> Tensor:
    """Compute the loss of events whose true pairing is `a`.

    The network is antisymmetric, so it cannot learn that the true pairing always comes first.
    """
    return nn.functional.softplus(-logits).mean()


def fit_pairing(
    recipe: AntisymmetricRecipe | RoughRecipe | UnknownMassesRecipe,
    checkpoints: Checkpoints,
    *,
    features: tuple[str, ...],
    crossed: bool,
    draw_epoch: EventDrawer,
    draw_validation: EventDrawer,
    description: str,
    start: Perceptron | None = None,
) -> TrainedModel:
    """Fit the antisymmetric network to events that are drawn anew for each epoch.

    A perceptron `start` takes the place of a new one.
    """
    rng = np.random.default_rng(recipe.seed)
    with repeatable(recipe.seed, one_thread=True):
        network = AntisymmetricNetwork(features, recipe.network, crossed=crossed)
        validation = torch.from_numpy(draw_validation(rng).matrix(network.inputs))
        network.perceptron.standardise(torch.cat(network.views(validation), dim=1))
        if start is not None:
            network.perceptron = start
        problem = TrainingProblem(
            network=network.to(device()),
            loss=lambda inputs: _cross_entropy(network(inputs)),
            epoch_data=lambda: [torch.from_numpy(draw_epoch(rng).matrix(network.inputs))],
            validation_loss=lambda inputs: _cross_entropy(in_blocks(network, inputs)),
            validation=[validation],
            rng=rng,
        )
        schedule = FallingSoap(network, recipe.training)
        best_loss, history = fit_network(problem, schedule, recipe.training, checkpoints)
        logits = in_blocks(network, validation).numpy()
    card = pairing_card(
        recipe,
        inputs=network.inputs,
        outputs=TASK.outputs,
        data=description,
        parameters=parameter_count(network),
        history=history,
        accuracy=Choices.of_scores(probability(logits[:, 0])).card_figures(),
    )
    return TrainedModel(
        card=card,
        loss=best_loss,
        graph=lambda: network_graph(network, card),
        inputs=validation.numpy(),
        outputs=logits,
    )


def _generated_partons(generated: GeneratedEvents, rng: np.random.Generator) -> Array:
    """Generate events, and return those that pass the table's cuts."""
    momenta = generate(generated.events, generated.sqrt_s, rng, reuse=REUSE)[:, FINAL_STATE]
    return momenta[in_acceptance(momenta)]


def train(
    recipe: AntisymmetricRecipe,
    table: PartonTable,
    checkpoints: Checkpoints,
    features: tuple[str, ...] = PAIRING_FEATURES,
) -> TrainedModel:
    """Fit the pairing network to a parton table, and to generated events if the recipe asks."""
    training_rows, validation_rows = table.split(recipe.seed, recipe.training.validation_share)

    def draw_epoch(rng: np.random.Generator) -> PairingFeatures:
        momenta = table.momenta[training_rows]
        lepton_ids = table.lepton_ids[training_rows]
        if recipe.generated:
            generated = _generated_partons(recipe.generated, rng)
            momenta = np.vstack([momenta, generated])
            lepton_ids = np.vstack([lepton_ids, rng.choice(lepton_ids, len(generated))])
        return observed(momenta, lepton_ids, rng, smear=recipe.smear, recoil=recipe)

    def draw_validation(rng: np.random.Generator) -> PairingFeatures:
        momenta = table.momenta[validation_rows]
        lepton_ids = table.lepton_ids[validation_rows]
        return observed(momenta, lepton_ids, rng, smear=recipe.smear, recoil=recipe)

    description = table.describe(training_rows, validation_rows)
    if recipe.generated:
        description += "; new ones in each epoch"
    return fit_pairing(
        recipe,
        checkpoints,
        features=features,
        crossed=False,
        draw_epoch=draw_epoch,
        draw_validation=draw_validation,
        description=description,
    )


def train_with_coarse_weights(
    recipe: CoarseWeightsRecipe, table: PartonTable, checkpoints: Checkpoints
) -> TrainedModel:
    """Fit the pairing network with a rough matrix element among its inputs."""
    return train(recipe, table, checkpoints, PAIRING_FEATURES + COARSE_WEIGHTS)
