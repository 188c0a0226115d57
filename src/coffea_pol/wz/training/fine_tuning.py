"""Adjusting a trained discriminant to a user's simulation."""

from coffea_pol.diboson.constants import STATES
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.export import TrainedModel
from coffea_pol.learning.perceptron import stored_perceptron
from coffea_pol.learning.trainer import repeatable
from coffea_pol.wz.model_choice import load_discriminant
from coffea_pol.wz.training.fitting import fitted_discriminant
from coffea_pol.wz.training.labelled import SeenSplits
from coffea_pol.wz.training.network import Discriminant, tensors_of
from coffea_pol.wz.training.recipes import TunedDiscriminantRecipe


def train(
    recipe: TunedDiscriminantRecipe, data: SeenSplits, checkpoints: Checkpoints
) -> TrainedModel:
    """Go on training the model `start` on labelled events. It stays as it was if that is best."""
    data.require_labels(STATES)
    start = load_discriminant(recipe.start)
    with repeatable(recipe.seed, one_thread=True):
        network = Discriminant(stored_perceptron(start.content, "perceptron"))
        training = tensors_of(data.train)
        checkpoints = checkpoints.keyed_by(start.sha256)
        return fitted_discriminant(recipe, network, data, training, checkpoints)
