"""Training the tt̄ paper's networks."""

import numpy as np
import torch
from torch import Tensor

from coffea_pol.core.arrays import Array
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.export import TrainedModel, in_blocks, network_graph
from coffea_pol.learning.schedules import FallingSoap
from coffea_pol.learning.trainer import (
    TrainingProblem,
    device,
    fit_network,
    parameter_count,
    repeatable,
)
from coffea_pol.studies.ttbar_paper.networks import paper_network
from coffea_pol.studies.ttbar_paper.recipes import PairingNetworkRecipe
from coffea_pol.studies.ttbar_paper.schedule import SteadyAdam
from coffea_pol.ttbar.scores import RAW, TASK, probability
from coffea_pol.ttbar.training.data import PartonTable, observed, pairing_card
from coffea_pol.ttbar.training.performance import Choices


def _turned(momenta: Array, rng: np.random.Generator) -> Array:
    """Turn each event at random about the beam: a symmetry that these networks have to learn."""
    transverse = momenta[..., 0] + 1j * momenta[..., 1]
    transverse *= np.exp(2j * np.pi * rng.random((len(momenta), 1)))
    return np.dstack([transverse.real, transverse.imag, momenta[..., 2:]])


def train(
    recipe: PairingNetworkRecipe, table: PartonTable, checkpoints: Checkpoints
) -> TrainedModel:
    """Fit one of the paper's networks to a parton table, turned and smeared anew in each epoch."""
    training_rows, validation_rows = recipe.split(table)
    rng = np.random.default_rng(recipe.seed)

    def inputs_of(momenta: Array, rows: Array) -> Tensor:
        features = observed(momenta, table.lepton_ids[rows], rng, smear=recipe.smear)
        return torch.from_numpy(features.matrix(network.inputs))

    def epoch_data() -> list[Tensor]:
        return [inputs_of(_turned(table.momenta[training_rows], rng), training_rows)]

    def validation_loss(inputs: Tensor) -> Tensor:
        # Each block's mean counts once for each of its events.
        return in_blocks(lambda block: network.loss(block).expand(len(block)), inputs).mean()

    with repeatable(recipe.seed, one_thread=False):
        network = paper_network(recipe).to(device())
        validation = inputs_of(table.momenta[validation_rows], validation_rows)
        problem = TrainingProblem(
            network=network,
            loss=network.loss,
            epoch_data=epoch_data,
            validation_loss=validation_loss,
            validation=[validation],
            rng=rng,
        )
        schedule_type = FallingSoap if recipe.training.optimiser == "soap" else SteadyAdam
        schedule = schedule_type(network, recipe.training)
        best_loss, history = fit_network(problem, schedule, recipe.training, checkpoints)
        outputs = in_blocks(network, validation).numpy()
    card = pairing_card(
        recipe,
        inputs=network.inputs,
        outputs=TASK.outputs if recipe.scores == 1 else (*TASK.outputs, *RAW),
        data=table.describe(training_rows, validation_rows),
        parameters=parameter_count(network),
        history=history,
        accuracy=Choices.of_scores(probability(outputs[:, 0])).card_figures(),
    )
    return TrainedModel(
        card=card,
        loss=best_loss,
        graph=lambda: network_graph(network, card),
        inputs=validation.numpy(),
        outputs=outputs,
    )
