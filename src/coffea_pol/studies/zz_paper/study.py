"""What a ZZ study file may say: samples, the recipes to train on each, and further models."""

from pathlib import Path
from typing import Annotated, Any

import pydantic

from coffea_pol.core.config import Config, Text
from coffea_pol.learning.recipe_parts import Size
from coffea_pol.studies.samples import DistinctNames, FilesOrSimulation


class Simulation(Config):
    events: pydantic.PositiveInt
    seed: pydantic.NonNegativeInt
    shower: bool = False


class Sample(FilesOrSimulation):
    """`settings` are those of a run. `order` is the sample's name in a JSON reference."""

    simulate: Simulation | None = None
    settings: dict[str, Any] = pydantic.Field(default_factory=dict)
    match: str | None = None
    reference: Text | dict[str, Text] | None = None
    order: str | None = None
    recipes: tuple[Text, ...] = ()

    def reference_in(self, folder: Path) -> Path | dict[str, Path] | None:
        if isinstance(self.reference, dict):
            return {state: folder / name for state, name in self.reference.items()}
        return folder / self.reference if self.reference else None


class Study(Config):
    samples: Annotated[dict[str, Sample], pydantic.Field(min_length=1), DistinctNames]
    models: tuple[Text, ...] = ("default", "lo")
    size: Size = "small"
