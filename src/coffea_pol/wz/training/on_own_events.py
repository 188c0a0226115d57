"""Training the discriminant from scratch, on events that it simulates for itself."""

import numpy as np

from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.export import TrainedModel
from coffea_pol.learning.trainer import repeatable
from coffea_pol.wz.model_choice import load_weight_model
from coffea_pol.wz.training.fitting import fitted_discriminant
from coffea_pol.wz.training.labelled import SeenSplits
from coffea_pol.wz.training.network import Discriminant, tensors_of
from coffea_pol.wz.training.own_events import own_events
from coffea_pol.wz.training.recipes import DiscriminantRecipe


def train(recipe: DiscriminantRecipe, data: None, checkpoints: Checkpoints) -> TrainedModel:
    """Simulate events, label them with the weight model `nlo`, and fit the network to them."""
    rng = np.random.default_rng(recipe.seed)
    # The validation events share no production point with the others.
    held = max(round(recipe.points * recipe.training.validation_share), 50)
    training, validation = (
        own_events(points, recipe.decays, recipe.met_resolution, rng)
        for points in (recipe.points, held)
    )
    description = (
        f"{len(training)} events, and {len(validation)} for validation, of our own simulation with "
        "recoil, labelled by the weight model nlo"
    )
    splits = SeenSplits(
        train=training, validation=validation, level="reco", description=description
    )
    checkpoints = checkpoints.keyed_by(load_weight_model("nlo").sha256)
    with repeatable(recipe.seed, one_thread=True):
        tensors = tensors_of(training)
        network = Discriminant.fresh(recipe.network, tensors[0])
        return fitted_discriminant(recipe, network, splits, tensors, checkpoints)
