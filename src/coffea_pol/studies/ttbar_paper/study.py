"""What a tt̄ study file may say: samples, and the methods, models and recipes for each."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from coffea_pol.core.config import Config, Text, setting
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
    """The arguments of `simulate ttbar`."""

    events: pydantic.PositiveInt = setting(..., "The number of events.")
    seed: pydantic.NonNegativeInt = setting(..., "The random seed.")
    m_top: float = setting(M_TOP, "The top quark's mass in GeV.")


class TTbarStudySample(FilesOrSimulation):
    """One sample of the study."""

    simulate: TTbarStudySimulation | None = None
    settings: dict[str, Any] = setting({}, "Those of a run, for files other than a parton table.")
    smear: bool = setting(False, "Whether to smear a parton table.")
    events: pydantic.PositiveInt | None = setting(None, "Compare on at most this many events.")
    models: Annotated[tuple[Text, ...], pydantic.Field(min_length=1)] = setting(
        ("default", "smeared"), "The ready models. The others are measured against the first."
    )
    methods: tuple[str, ...] = setting(tuple(METHODS), "The classical methods.")
    assume: dict[str, Any] = setting({}, "What they assume, such as the top quark's mass.")
    train: Text | None = setting(None, "A parton table on which to train `recipes`.")
    recipes: tuple[Text, ...] | None = setting(
        None, "The models to train. By default the paper's, and `ttbar_antisymmetric`."
    )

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
    """A study file of `compare ttbar`."""

    samples: Annotated[dict[str, TTbarStudySample], pydantic.Field(min_length=1), DistinctNames] = (
        setting(..., "The samples, by name.")
    )
    size: Size = setting("small", "The size of the models to train: `small` or `paper`.")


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
