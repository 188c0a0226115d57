"""Training the tt̄ paper's networks."""

import numpy as np
import torch
from torch import Tensor

from coffea_pol.core.arrays import Array
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.export import Trained, in_blocks, network_graph
from coffea_pol.learning.schedules import FallingSoap, SteadyAdam
from coffea_pol.learning.trainer import Problem, device, fit, parameter_count, repeatable
from coffea_pol.studies.ttbar_paper.networks import paper_network
from coffea_pol.ttbar.scores import RAW, TASK, probability
from coffea_pol.ttbar.training.data import PartonEvents, observed, pairing_card
from coffea_pol.ttbar.training.performance import Choices
from coffea_pol.ttbar.training.recipes import PairingNetworkRecipe


def _turned(momenta: Array, rng: np.random.Generator) -> Array:
    """About the beam, which our own features cannot see and these networks have to learn."""
    transverse = momenta[..., 0] + 1j * momenta[..., 1]
    transverse *= np.exp(2j * np.pi * rng.random((len(momenta), 1)))
    return np.dstack([transverse.real, transverse.imag, momenta[..., 2:]])


def train(recipe: PairingNetworkRecipe, table: PartonEvents, checkpoints: Checkpoints) -> Trained:
    rows, held = table.paper_split(recipe)
    rng, training = np.random.default_rng(recipe.seed), recipe.training

    def epoch_data() -> list[Tensor]:
        momenta = _turned(table.momenta[rows], rng)
        features = observed(momenta, table.lepton_ids[rows], recipe.smear, None, rng)
        return [torch.from_numpy(features.matrix(network.inputs))]

    def validation_loss(inputs: Tensor) -> Tensor:
        return in_blocks(lambda block: network.loss(block).expand(len(block)), inputs).mean()

    with repeatable(recipe.seed, one_thread=False):
        network = paper_network(recipe).to(device())
        seen = observed(table.momenta[held], table.lepton_ids[held], recipe.smear, None, rng)
        validation = torch.from_numpy(seen.matrix(network.inputs))
        problem = Problem(network, network.loss, epoch_data, validation_loss, [validation], rng)
        schedule = (FallingSoap if training.optimiser == "soap" else SteadyAdam)(network, training)
        best, history = fit(problem, schedule, training, checkpoints)
        outputs = in_blocks(network, validation).numpy()
    card = pairing_card(
        recipe,
        network.inputs,
        (*TASK.outputs, *RAW)[: outputs.shape[1]],
        data=table.describe(rows, held),
        parameters=parameter_count(network),
        history=history,
        accuracy=Choices.of_scores(probability(outputs[:, 0])).card_figures(),
    )
    return Trained(card, best, lambda: network_graph(network, card), validation.numpy(), outputs)
