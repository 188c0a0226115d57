"""The recipes of the ZZ paper's models."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from coffea_pol.core.config import Config, NotNegative, setting
from coffea_pol.learning.recipe_parts import TrainingSteps
from coffea_pol.learning.recipes import Architectures
from coffea_pol.zz.training.recipes import EventNetworkRecipe, LabelledEventsRecipe


class PlateauSteps(TrainingSteps):
    """The steps of the ZZ paper's networks."""

    optimiser: Literal["adamw", "rmsprop"] = setting("adamw", "`adamw` or `rmsprop`.")
    target: Literal["log1p", "plain"] = setting(
        ..., "`log1p` fits log(1 + r_LL), as the paper does, and `plain` fits r_LL."
    )
    weighted_loss: bool = setting(..., "Weight the loss by the size of each event's weight.")
    halving_patience: NonNegativeInt = setting(
        ..., "The epochs without a better validation loss before the rate halves."
    )
    patience: PositiveInt = setting(..., "The same, before the training stops.")
    cross_section_penalty: NotNegative = setting(
        0.0, "The factor on the amount by which a batch's σ_LL is more than 0.5% off."
    )


class RatioNetworkRecipe(EventNetworkRecipe):
    """One of the ZZ paper's networks, which predict r_LL alone."""

    trainer = "coffea_pol.studies.zz_paper.network_training:train"

    architecture: Literal["ffnn", "autoencoder", "particlenet"]
    training: PlateauSteps


class ForestShape(Config):
    """A forest. More than 80 million nodes would not fit a model file."""

    features: Literal["eq23", "eq24", "eq27"] = setting(..., "The set of features that it reads.")
    trees: PositiveInt = setting(..., "The number of trees.")
    min_leaf: PositiveInt = setting(..., "The fewest events in a leaf.")


class RatioForestRecipe(LabelledEventsRecipe):
    """The ZZ paper's random forest, which predicts r_LL and its scatter.

    It is fitted without weights, tries every feature at each split, and is clipped to 0–1. LightGBM
    fits its squared out-of-bag residuals, whose root is `LL_error`.
    """

    trainer = "coffea_pol.studies.zz_paper.forest_training:train"

    architecture: Literal["forest"]
    forest: ForestShape = setting(..., "The shape of the forest.")


ARCHITECTURES: Architectures = {
    "ffnn": RatioNetworkRecipe,
    "autoencoder": RatioNetworkRecipe,
    "particlenet": RatioNetworkRecipe,
    "forest": RatioForestRecipe,
}
