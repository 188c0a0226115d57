"""What a ZZ study file may say: samples, the recipes to train on each, and further models."""

from pathlib import Path
from typing import Annotated, Any

import pydantic

from coffea_pol.core.config import Config, Text
from coffea_pol.learning.recipe_parts import Size
from coffea_pol.studies.samples import DistinctNames, FilesOrSimulation


class ZZStudySimulation(Config):
    """A sample's `simulate` table: the arguments of `simulate_zz`."""

    events: pydantic.PositiveInt
    seed: pydantic.NonNegativeInt
    shower: bool = False


class ZZStudySample(FilesOrSimulation):
    """One sample of the study.

    Attributes:
        settings: Those of a run.
        match: A branch with a further weight. The closure is made with it and without.
        reference: The direct simulations: a JSON file, or a histogram file for each state.
        order: The sample's name in a JSON reference.
        recipes: The models to train on it.
    """

    simulate: ZZStudySimulation | None = None
    settings: dict[str, Any] = pydantic.Field(default_factory=dict)
    match: str | None = None
    reference: Text | dict[str, Text] | None = None
    order: str | None = None
    recipes: tuple[Text, ...] = ()

    def reference_in(self, folder: Path) -> Path | dict[str, Path] | None:
        """Return the reference's file or files, which are named relative to `folder`."""
        if isinstance(self.reference, dict):
            return {state: folder / name for state, name in self.reference.items()}
        return folder / self.reference if self.reference else None


class ZZStudy(Config):
    """A study file: its samples, the ready models to compare, and the size of those to train."""

    samples: Annotated[dict[str, ZZStudySample], pydantic.Field(min_length=1), DistinctNames]
    models: tuple[Text, ...] = ("default", "lo")
    size: Size = "small"
