"""The antisymmetric pairing network, and its training on parton-level events."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from coffea_pol.core import kinematics as kin
from coffea_pol.core.kinematics import Array
from coffea_pol.inference.card import Card
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.export import Trained, in_blocks, network_graph
from coffea_pol.learning.perceptron import Perceptron
from coffea_pol.learning.recipes import Network, TTbarRecipe
from coffea_pol.learning.schedules import FallingSoap
from coffea_pol.learning.trainer import Problem, device, fit, parameter_count, repeatable
from coffea_pol.ttbar.candidates import smear_candidates
from coffea_pol.ttbar.observables import FRAME, INPUTS, PAIRING_FEATURES, describe_pairings
from coffea_pol.ttbar.parton_table import candidates_of, read_parton_table
from coffea_pol.ttbar.scores import TASK, performance

VALID_RANGE = {
    "min_pt_lepton": (10.0, 7000.0),
    "min_pt_jet": (1.0, 7000.0),
    "max_abs_eta": (0.0, 3.0),
}


class PairingNetwork(nn.Module):
    """One perceptron scores each pairing, and the logit is the difference: P(a) + P(b) = 1."""

    def __init__(self, shape: Network) -> None:
        super().__init__()
        self.perceptron = Perceptron(len(PAIRING_FEATURES), shape, 1)

    def forward(self, inputs: Tensor) -> Tensor:
        a, b = inputs.T.split(len(PAIRING_FEATURES))
        return (self.perceptron(a) - self.perceptron(b)).T


def train(recipe: TTbarRecipe, data: Path, checkpoints: Checkpoints) -> Trained:
    all_momenta, lepton_ids = read_parton_table(data)
    rng = np.random.default_rng(recipe.seed)
    order = rng.permutation(len(lepton_ids))
    held = max(int(len(order) * recipe.training.validation_share), 1)

    def observed(rows: Array) -> list[Tensor]:
        """Detector effects are drawn anew at each call. Pairing `a` is the true one."""
        momenta = all_momenta[rows]
        disturbed = rng.random(len(rows)) < recipe.recoil_share
        momenta[disturbed] = kin.with_recoil(momenta[disturbed], recipe.recoil, rng)
        seen = candidates_of(momenta)
        if recipe.smear:
            seen = smear_candidates(seen, lepton_ids[rows], int(rng.integers(2**32)))
        resolution = disturbed * rng.uniform(*recipe.met_resolution, len(rows))
        noise = rng.normal(size=(len(rows), 2)) * resolution[:, None]
        return [torch.from_numpy(describe_pairings(seen.jets, seen.leptons, seen.met + noise))]

    # The network is antisymmetric, so it cannot learn that the true pairing always comes first.
    def loss(features: Tensor) -> Tensor:
        return nn.functional.softplus(-network(features)).mean()

    with repeatable(recipe.seed, one_thread=True):
        network = PairingNetwork(recipe.network)
        validation = observed(order[:held])
        network.perceptron.standardise(observed(order[held:])[0].view(-1, len(PAIRING_FEATURES)).T)
        network.to(device())
        problem = Problem(network, loss, lambda: observed(order[held:]), loss, validation, rng)
        schedule = FallingSoap(network, recipe.training)
        own = checkpoints.of(all_momenta, lepton_ids)
        best, history = fit(problem, schedule, recipe.training, own)
        logits = in_blocks(network, validation[0])
    figures = performance(logits.sigmoid()[:, 0].numpy())
    card = Card(
        task=TASK.name,
        name=recipe.name,
        inputs=INPUTS,
        outputs=TASK.outputs,
        frame=FRAME,
        valid_range=VALID_RANGE,
        recipe=recipe.model_dump(mode="json"),
        seed=recipe.seed,
        data=f"{len(order) - held} events of {data.name}; {held} more for validation",
        parameters=parameter_count(network),
        history=history,
        accuracy={f"validation_{name}": value for name, value in figures.items()},
    )
    inputs = validation[0].numpy()
    return Trained(card, best, lambda: network_graph(network, card), inputs, logits.numpy())
