"""Training the ZZ paper's networks as the paper does."""

import functools

import torch
from torch import Tensor

from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.export import TrainedModel, in_blocks, network_graph
from coffea_pol.learning.trainer import (
    TrainingProblem,
    device,
    fit_network,
    on_device,
    parameter_count,
    repeatable,
)
from coffea_pol.studies.zz_paper.networks import RatioNetwork
from coffea_pol.studies.zz_paper.recipes import PlateauSteps, RatioNetworkRecipe
from coffea_pol.studies.zz_paper.schedule import HalvingOnPlateau
from coffea_pol.zz.training.data import LabelledSplits
from coffea_pol.zz.training.labelled import LabelledEvents

# A batch's σ_LL may be off by this share before the penalty begins.
_FREE_ERROR = 0.005


def _tensors(events: LabelledEvents, network: RatioNetwork) -> list[Tensor]:
    """Return the network's inputs, its target and the weights."""
    inputs, ratios, weight = map(torch.tensor, events.training_columns(network.inputs, ["LL"]))
    return [inputs, network.target(ratios[:, 0]), weight]


def _training_loss(
    network: RatioNetwork, steps: PlateauSteps, inputs: Tensor, target: Tensor, weight: Tensor
) -> Tensor:
    """Compute a batch's mean squared error, with the penalty on its σ_LL if there is one."""
    fitted = network.body(inputs)[:, 0]
    # Eq. 29, with |w| as in the authors' training.
    importance = weight.abs() + 1e-12 if steps.weighted_loss else torch.ones_like(weight)
    error = importance @ (fitted - target).square() / importance.sum()
    if not steps.cross_section_penalty:
        return error
    fitted_sum = weight @ network.ratio(fitted)
    true_sum = weight @ network.ratio(target)
    excess = (fitted_sum / true_sum - 1).abs() - _FREE_ERROR
    return error + steps.cross_section_penalty * excess.clamp(min=0)


def _validation_loss(network: RatioNetwork, inputs: Tensor, target: Tensor) -> Tensor:
    """Compute the mean squared error without weights, as in Table 2."""
    return (in_blocks(network.body, inputs)[:, 0] - target).square().mean()


def train(
    recipe: RatioNetworkRecipe, data: LabelledSplits, checkpoints: Checkpoints
) -> TrainedModel:
    """Fit one of the paper's networks to r_LL."""
    with repeatable(recipe.seed, one_thread=False):
        network = RatioNetwork(recipe).to(device())
        training = on_device(_tensors(data.train, network))
        inputs, target, _ = _tensors(data.validation, network)
        problem = TrainingProblem(
            network=network,
            loss=functools.partial(_training_loss, network, recipe.training),
            epoch_data=lambda: training,
            validation_loss=functools.partial(_validation_loss, network),
            validation=[inputs, target],
        )
        schedule = HalvingOnPlateau(network, recipe.training)
        best_loss, history = fit_network(problem, schedule, recipe.training, checkpoints)
        fitted = in_blocks(network, inputs).numpy()
    card = data.card(
        recipe,
        inputs=network.inputs,
        outputs=["LL"],
        fitted_ll=fitted[:, 0],
        parameters=parameter_count(network),
        history=history,
    )
    return TrainedModel(
        card=card,
        loss=best_loss,
        graph=lambda: network_graph(network, card),
        inputs=inputs.numpy(),
        outputs=fitted,
    )
