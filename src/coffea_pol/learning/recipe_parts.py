"""What the recipes of both analyses share."""

from typing import Annotated, Any, Literal

import pydantic
from pydantic import PositiveFloat, PositiveInt

from coffea_pol.core.config import Config, NotNegative
from coffea_pol.inference.card import Card

Size = Literal["paper", "small"]
Name = Annotated[str, pydantic.Field(pattern=r"^\w[\w.+-]*$")]


class Network(Config):
    width: PositiveInt
    depth: PositiveInt


class Steps(Config):
    epochs: PositiveInt
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    weight_decay: NotNegative = 0.0


class Training(Steps):
    validation_share: Annotated[float, pydantic.Field(gt=0, lt=1)] = 0.1


class Recipe(Config):
    task: str
    name: Name
    seed: Annotated[int, pydantic.Field(ge=0, lt=2**31)]

    def card(self, **fields: Any) -> Card:
        """The card of a model made from this recipe."""
        recipe = self.model_dump(mode="json")
        return Card(task=self.task, name=self.name, recipe=recipe, seed=self.seed, **fields)
