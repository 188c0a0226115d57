"""What a ZZ recipe may say."""

from typing import Annotated, Literal, Self

import pydantic
from pydantic import PositiveFloat, PositiveInt

from coffea_pol.core.config import Config, NotNegative
from coffea_pol.learning.recipe_parts import Network, Recipe, Size, Steps, Training
from coffea_pol.zz.ratios import Order


class ZZRecipe(Recipe):
    task: Literal["zz"]
    network: Network
    training: Training
    order: Order
    points: Annotated[int, pydantic.Field(ge=100)]


class EventRecipe(Recipe):
    """A ZZ model that learns from the labelled events in files: the first `events` of them."""

    task: Literal["zz"]
    architecture: str
    size: Size | Literal["custom"] | None = None
    events: Annotated[int, pydantic.Field(ge=100)] | None = None


class Search(Config):
    """The ranges that a search covers, each on a logarithmic scale."""

    learning_rate: tuple[PositiveFloat, PositiveFloat] | None = None
    batch_size: tuple[PositiveInt, PositiveInt] | None = None
    width: tuple[PositiveInt, PositiveInt] | None = None
    depth: tuple[PositiveInt, PositiveInt] | None = None

    @pydantic.model_validator(mode="after")
    def _rising(self) -> Self:
        for name, limits in self:
            if limits and limits[0] > limits[1]:
                raise ValueError(f"{name} must be [lowest, highest]")
        return self


class NetworkRecipe(EventRecipe):
    network: Network
    training: Steps
    search: Search = Search()


class PaperTraining(Steps):
    optimiser: Literal["adamw", "rmsprop"] = "adamw"
    target: Literal["log1p", "plain"]
    weighted_loss: bool
    # Epochs without a better validation loss, before the rate halves and before training stops.
    halving_patience: pydantic.NonNegativeInt
    patience: PositiveInt
    cross_section_penalty: NotNegative = 0.0


class PaperRecipe(NetworkRecipe):
    architecture: Literal["ffnn", "autoencoder", "particlenet"]
    training: PaperTraining


class OwnRecipe(NetworkRecipe):
    """With `start`, `network` shapes only the correction: the rest is that model's."""

    architecture: Literal["spin_density"]
    start: str | None = None


class Forest(Config):
    features: Literal["eq23", "eq24", "eq27"]
    trees: PositiveInt
    min_leaf: PositiveInt


class ForestRecipe(EventRecipe):
    architecture: Literal["forest"]
    forest: Forest


ARCHITECTURES: dict[str | None, type[Recipe]] = {
    None: ZZRecipe,
    **dict.fromkeys(("ffnn", "autoencoder", "particlenet"), PaperRecipe),
    "spin_density": OwnRecipe,
    "forest": ForestRecipe,
}
