"""The last steps of every training of the discriminant: the fit, and the model's card."""

from torch import Tensor

from coffea_pol.diboson.training.on_events import fit_to_events
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.export import TrainedModel, in_blocks
from coffea_pol.learning.trainer import parameter_count
from coffea_pol.wz.training.labelled import SeenSplits
from coffea_pol.wz.training.network import Discriminant, loss, tensors_of
from coffea_pol.wz.training.recipes import DiscriminantRecipe, TunedDiscriminantRecipe
from coffea_pol.wz.visible import INPUTS, TASK


def fitted_discriminant(
    recipe: DiscriminantRecipe | TunedDiscriminantRecipe,
    network: Discriminant,
    data: SeenSplits,
    training: list[Tensor],
    checkpoints: Checkpoints,
) -> TrainedModel:
    """Fit the network to `training`, the tensors of the data's training events."""
    validation = tensors_of(data.validation)
    best_loss, history = fit_to_events(
        network, loss, training, validation, recipe.training, checkpoints
    )
    fitted = in_blocks(network, validation[0]).numpy()
    card = data.card(
        recipe,
        inputs=INPUTS,
        outputs=TASK.outputs,
        fitted_ll=fitted[:, 0],
        parameters=parameter_count(network),
        history=history,
    )
    return TrainedModel.of_network(network, card, best_loss, validation[0].numpy(), fitted)
