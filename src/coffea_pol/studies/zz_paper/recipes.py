"""The recipes of the ZZ paper's models."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from coffea_pol.core.config import Config, NotNegative
from coffea_pol.learning.recipe_parts import TrainingSteps
from coffea_pol.learning.recipes import Architectures
from coffea_pol.zz.training.recipes import EventNetworkRecipe, LabelledEventsRecipe


class PlateauSteps(TrainingSteps):
    """The `[training]` table of the paper's networks."""

    optimiser: Literal["adamw", "rmsprop"] = "adamw"
    target: Literal["log1p", "plain"]
    weighted_loss: bool
    # Epochs without a better validation loss, before the rate halves and before training stops.
    halving_patience: NonNegativeInt
    patience: PositiveInt
    cross_section_penalty: NotNegative = 0.0


class RatioNetworkRecipe(EventNetworkRecipe):
    """One of the paper's networks, which predict r_LL alone."""

    trainer = "coffea_pol.studies.zz_paper.network_training:train"

    architecture: Literal["ffnn", "autoencoder", "particlenet"]
    training: PlateauSteps


class ForestShape(Config):
    """A `[forest]` table. `features` names the paper's equation that lists the inputs."""

    features: Literal["eq23", "eq24", "eq27"]
    trees: PositiveInt
    min_leaf: PositiveInt


class RatioForestRecipe(LabelledEventsRecipe):
    """The paper's random forest, which predicts r_LL and its scatter."""

    trainer = "coffea_pol.studies.zz_paper.forest_training:train"

    architecture: Literal["forest"]
    forest: ForestShape


ARCHITECTURES: Architectures = {
    "ffnn": RatioNetworkRecipe,
    "autoencoder": RatioNetworkRecipe,
    "particlenet": RatioNetworkRecipe,
    "forest": RatioForestRecipe,
}
