"""What a tt̄ study file may say: samples, and the methods, models and recipes for each."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from coffea_pol.core.config import Config, Text
from coffea_pol.core.errors import ConfigError
from coffea_pol.learning.recipe_parts import Size
from coffea_pol.learning.recipes import built_in_recipes, recipe_for_task
from coffea_pol.studies.samples import DistinctNames, FilesOrSimulation
from coffea_pol.studies.ttbar_paper.recipes import ARCHITECTURES as PAPER_ARCHITECTURES
from coffea_pol.ttbar.constants import M_TOP
from coffea_pol.ttbar.methods import METHODS
from coffea_pol.ttbar.scores import TASK
from coffea_pol.ttbar.training.parton_table import is_parton_table
from coffea_pol.ttbar.training.recipes import ARCHITECTURES, AntisymmetricRecipe, PartonTableRecipe


def table_recipe(name: str, size: Size | None = None) -> PartonTableRecipe | None:
    """Read a recipe, or return None if it does not learn from a parton table."""
    recipe = recipe_for_task(name, TASK.name, {**ARCHITECTURES, **PAPER_ARCHITECTURES}, size)
    return recipe if isinstance(recipe, PartonTableRecipe) else None


def _needs_only_a_table(name: str) -> bool:
    """Tell whether a recipe learns from a parton table, and generates no further events."""
    recipe = table_recipe(name)
    if isinstance(recipe, AntisymmetricRecipe) and recipe.generated:
        return False
    return recipe is not None


class TTbarStudySimulation(Config):
    """A sample's `simulate` table: the arguments of `simulate_ttbar`."""

    events: pydantic.PositiveInt
    seed: pydantic.NonNegativeInt
    m_top: float = M_TOP


class TTbarStudySample(FilesOrSimulation):
    """One sample of the study.

    Attributes:
        settings: Those of a run, for files other than a parton table.
        smear: Whether to smear a parton table.
        events: Compare on at most this many.
        models: The ready models. The others are measured against the first.
        methods: The classical methods.
        assume: What they assume, such as the top quark's mass.
        train: A parton table on which to train `recipes`.
        recipes: The models to train.
    """

    simulate: TTbarStudySimulation | None = None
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
        """Return the named recipes, or by default every built-in one that needs only `train`."""
        if self.recipes is not None:
            return self.recipes
        if not self.train:
            return ()
        return [name for name in built_in_recipes() if _needs_only_a_table(name)]


class TTbarStudy(Config):
    """A study file: its samples, and the size of the models to train."""

    samples: Annotated[dict[str, TTbarStudySample], pydantic.Field(min_length=1), DistinctNames]
    size: Size = "small"


def study_of(
    files: Sequence[Path], data: Path, sample: Mapping[str, Any], settings: Mapping[str, Any]
) -> dict[str, Any]:
    """Write the study of files that come without one, from a sample's keys and a run's settings.

    A parton table is compared at both of the paper's levels.
    """
    further_models = sample.get("models", ())
    settings = dict(settings)
    sample = {**sample, "files": files, "settings": settings}
    if not any(is_parton_table(data / file) for file in files):
        is_exact = settings.get("level") == "lhe" and not settings.get("smear")
        shipped = ["parton"] if is_exact else ["default", "smeared"]
        return {"samples": {"sample": {**sample, "models": [*shipped, *further_models]}}}
    if "sqrt_s" in settings:
        sample["assume"] = {"sqrt_s": settings.pop("sqrt_s"), **sample.get("assume", {})}
    if settings:
        raise ConfigError(f"{files[0]}: {min(settings)} has no use for a parton table")
    parton = {**sample, "smear": False, "models": ["parton", *further_models]}
    smeared = {**sample, "smear": True, "models": ["smeared", *further_models]}
    return {"samples": {"parton": parton, "smeared": smeared}}
