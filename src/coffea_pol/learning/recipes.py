"""What a training recipe may say. Imports no torch, so that mistakes are reported at once."""

from pathlib import Path
from typing import Annotated, Literal

import pydantic
from pydantic import PositiveFloat, PositiveInt

from coffea_pol.core.config import Config, NotNegative, read_toml
from coffea_pol.core.errors import ConfigError
from coffea_pol.zz.ratios import Order


class Network(Config):
    width: PositiveInt
    depth: PositiveInt


class Training(Config):
    epochs: PositiveInt
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    weight_decay: NotNegative = 0.0
    validation_share: Annotated[float, pydantic.Field(gt=0, lt=1)] = 0.1


class Recipe(Config):
    task: str
    name: Annotated[str, pydantic.Field(pattern=r"^\w[\w.-]*$")]
    seed: pydantic.NonNegativeInt
    network: Network
    training: Training


class ZZRecipe(Recipe):
    task: Literal["zz"]
    order: Order
    points: Annotated[int, pydantic.Field(ge=100)]


class TTbarRecipe(Recipe):
    """A share of the events gets a recoil of this median pT, and a MET resolution in this range."""

    task: Literal["ttbar"]
    data: str
    smear: bool
    recoil_share: Annotated[float, pydantic.Field(ge=0, le=1)]
    recoil: PositiveFloat = 40.0
    met_resolution: tuple[NotNegative, NotNegative] = (0.0, 35.0)


def read_recipe(path: Path) -> ZZRecipe | TTbarRecipe:
    values = read_toml(path)
    match values.get("task"):
        case "zz":
            return ZZRecipe.parse(values, path)
        case "ttbar":
            return TTbarRecipe.parse(values, path)
    raise ConfigError(f'{path}: a recipe needs task = "zz" or task = "ttbar"')
