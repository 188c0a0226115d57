"""What a tt̄ study file may say: samples, and the methods, models and recipes for each."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from coffea_pol.core.config import Config, Text
from coffea_pol.core.errors import ConfigError
from coffea_pol.learning.recipe_parts import Size
from coffea_pol.learning.recipes import built_in_recipes, read_recipe
from coffea_pol.studies.samples import DistinctNames, FilesOrSimulation
from coffea_pol.ttbar.constants import M_TOP
from coffea_pol.ttbar.methods import METHODS
from coffea_pol.ttbar.training.parton_table import is_parton_table
from coffea_pol.ttbar.training.recipes import TableRecipe


class Simulation(Config):
    events: pydantic.PositiveInt
    seed: pydantic.NonNegativeInt
    m_top: float = M_TOP


class Sample(FilesOrSimulation):
    """`smear` is for a parton table, and `settings`, those of a run, are for other files."""

    simulate: Simulation | None = None
    settings: dict[str, Any] = pydantic.Field(default_factory=dict)
    smear: bool = False
    events: pydantic.PositiveInt | None = None
    models: Annotated[tuple[Text, ...], pydantic.Field(min_length=1)] = ("default", "smeared")
    methods: tuple[str, ...] = tuple(METHODS)
    assume: dict[str, Any] = pydantic.Field(default_factory=dict)
    train: Text | None = None
    recipes: tuple[Text, ...] | None = None

    @pydantic.model_validator(mode="after")
    def _possible(self) -> Self:
        if unknown := [name for name in self.methods if name not in METHODS]:
            raise ValueError(f"no method {unknown[0]!r} (known: {', '.join(METHODS)})")
        if self.recipes and not self.train:
            raise ValueError("recipes need `train`, a parton table to learn from")
        return self

    def recipe_names(self) -> Sequence[str]:
        """With `train`, every built-in recipe that needs no more, unless some are named."""
        if self.recipes is not None or not self.train:
            return self.recipes or ()
        recipes = {name: read_recipe(name) for name in built_in_recipes()}
        return [
            name
            for name, recipe in recipes.items()
            if isinstance(recipe, TableRecipe) and not getattr(recipe, "generated", None)
        ]


class Study(Config):
    samples: Annotated[dict[str, Sample], pydantic.Field(min_length=1), DistinctNames]
    size: Size = "small"


def study_of(
    files: Sequence[Path], data: Path, sample: Mapping[str, Any], settings: Mapping[str, Any]
) -> dict[str, Any]:
    """For files without a study. A parton table is compared at both of the paper's levels."""
    more, rest = sample.get("models", ()), {**sample, "files": files, "settings": dict(settings)}
    if not any(is_parton_table(data / file) for file in files):
        exact = settings.get("level") == "lhe" and not settings.get("smear")
        ours = ["parton"] if exact else ["default", "smeared"]
        return {"samples": {"sample": {**rest, "models": [*ours, *more]}}}
    if "sqrt_s" in settings:
        rest["assume"] = {"sqrt_s": rest["settings"].pop("sqrt_s"), **rest.get("assume", {})}
    if rest["settings"]:
        raise ConfigError(f"{files[0]}: {min(rest['settings'])} has no use for a parton table")
    levels = {"parton": False, "smeared": True}
    return {"samples": {k: {**rest, "smear": v, "models": [k, *more]} for k, v in levels.items()}}
