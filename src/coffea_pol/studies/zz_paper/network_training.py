"""Training the ZZ paper's networks as the paper does."""

import torch
from torch import Tensor

from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.export import Trained, in_blocks, network_graph
from coffea_pol.learning.schedules import HalvingOnPlateau
from coffea_pol.learning.trainer import Problem, device, fit, parameter_count, repeatable
from coffea_pol.studies.zz_paper.networks import PaperNetwork
from coffea_pol.zz.training.data import TrainingData, training_columns
from coffea_pol.zz.training.labelled import LabelledEvents
from coffea_pol.zz.training.recipes import PaperRecipe

# A batch's σ_LL may be off by this share before the penalty begins.
_FREE_ERROR = 0.005


def train(recipe: PaperRecipe, data: TrainingData, checkpoints: Checkpoints) -> Trained:
    training = recipe.training

    def tensors(events: LabelledEvents) -> list[Tensor]:
        inputs, ratio, weight = map(torch.tensor, training_columns(events, network.inputs, ["LL"]))
        return [inputs, network.target(ratio[:, 0]), weight]

    def loss(inputs: Tensor, target: Tensor, weight: Tensor) -> Tensor:
        fitted = network.body(inputs)[:, 0]
        # Eq. 29, with |w| as in the authors' training.
        importance = weight.abs() + 1e-12 if training.weighted_loss else torch.ones_like(weight)
        error = importance @ (fitted - target).square() / importance.sum()
        if not training.cross_section_penalty:
            return error
        off = (weight @ network.ratio(fitted) / (weight @ network.ratio(target)) - 1).abs()
        return error + training.cross_section_penalty * (off - _FREE_ERROR).clamp(min=0)

    def validation_loss(inputs: Tensor, target: Tensor, _: Tensor) -> Tensor:
        return (in_blocks(network.body, inputs)[:, 0] - target).square().mean()

    with repeatable(recipe.seed, one_thread=False):
        network = PaperNetwork(recipe).to(device())
        on_device, validation = (
            [t.to(device()) for t in tensors(data.train)],
            tensors(data.validation),
        )
        problem = Problem(network, loss, lambda: on_device, validation_loss, validation)
        best, history = fit(problem, HalvingOnPlateau(network, training), training, checkpoints)
        fitted = in_blocks(network, validation[0]).numpy()
    card = data.card(
        recipe, network.inputs, ["LL"], fitted[:, 0], parameter_count(network), history
    )
    return Trained(card, best, lambda: network_graph(network, card), validation[0].numpy(), fitted)
