"""What a training recipe may say. Imports no torch, so that mistakes are reported at once."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import PositiveFloat, PositiveInt

from coffea_pol.core.config import Config, NotNegative, merged, read_toml
from coffea_pol.core.errors import ConfigError
from coffea_pol.zz.ratios import Order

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


class ZZRecipe(Recipe):
    task: Literal["zz"]
    network: Network
    training: Training
    order: Order
    points: Annotated[int, pydantic.Field(ge=100)]


class TTbarRecipe(Recipe):
    """A share of the events gets a recoil of this median pT, and a MET resolution in this range."""

    task: Literal["ttbar"]
    network: Network
    training: Training
    data: str
    smear: bool
    recoil_share: Annotated[float, pydantic.Field(ge=0, le=1)]
    recoil: PositiveFloat = 40.0
    met_resolution: tuple[NotNegative, NotNegative] = (0.0, 35.0)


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


_ARCHITECTURES: dict[str, type[EventRecipe]] = {
    **dict.fromkeys(("ffnn", "autoencoder", "particlenet"), PaperRecipe),
    "spin_density": OwnRecipe,
    "forest": ForestRecipe,
}


def _find(recipe: str | Path) -> Path:
    """A wheel carries a copy of the checkout's `training` folder."""
    package = Path(__file__).parents[1]
    folder = next(f for f in (package / "recipes", package.parents[1] / "training") if f.is_dir())
    built_in = {path.stem: path for path in folder.glob("*.toml")}
    path = built_in.get(str(recipe), Path(recipe))
    if not path.exists():
        known = ", ".join(sorted(built_in))
        raise ConfigError(f"{recipe}: no such file, and not a built-in recipe ({known})")
    return path


def changed(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A model of another shape must not pass for one of the paper's size."""
    reshaped = values.get("size") and {"network", "forest"} & set(changes)
    return merged(values, changes) | ({"size": "custom"} if reshaped else {})


def read_recipe(
    recipe: str | Path, size: Size | None = None, changes: Mapping[str, Any] | None = None
) -> Recipe:
    """`size` chooses between the recipe as written and its `[small]` table, if it has one."""
    values = read_toml(_find(recipe))
    if isinstance(values.get("small"), dict):
        small = values.pop("small")
        values = merged(values, small if size == "small" else {}) | {"size": size or "paper"}
    values = changed(values, changes or {})
    match values.get("task"), values.get("architecture"):
        case "zz", None:
            return ZZRecipe.parse(values, recipe)
        case "zz", str(architecture) if architecture in _ARCHITECTURES:
            return _ARCHITECTURES[architecture].parse(values, recipe)
        case "zz", _:
            raise ConfigError(f"{recipe}: architecture must be one of {', '.join(_ARCHITECTURES)}")
        case "ttbar", _:
            return TTbarRecipe.parse(values, recipe)
    raise ConfigError(f'{recipe}: a recipe needs task = "zz" or task = "ttbar"')
