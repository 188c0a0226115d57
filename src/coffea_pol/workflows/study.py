"""What a study file may say: samples, the recipes to train on each, and further models."""

from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from coffea_pol.core.config import Config, Text
from coffea_pol.learning.recipes import Size
from coffea_pol.plotting.study_report import file_stem


class Simulation(Config):
    events: pydantic.PositiveInt
    seed: pydantic.NonNegativeInt
    shower: bool = False


class Sample(Config):
    """`settings` are those of a run. `order` is the sample's name in a JSON reference."""

    files: tuple[Text, ...] = ()
    simulate: Simulation | None = None
    settings: dict[str, Any] = pydantic.Field(default_factory=dict)
    match: str | None = None
    reference: Text | dict[str, Text] | None = None
    order: str | None = None
    recipes: tuple[Text, ...] = ()

    @pydantic.model_validator(mode="after")
    def _has_events(self) -> Self:
        if bool(self.files) == bool(self.simulate):
            raise ValueError("give either files or simulate")
        return self

    def reference_in(self, folder: Path) -> Path | dict[str, Path] | None:
        if isinstance(self.reference, dict):
            return {state: folder / name for state, name in self.reference.items()}
        return folder / self.reference if self.reference else None


class Study(Config):
    samples: Annotated[dict[str, Sample], pydantic.Field(min_length=1)]
    models: tuple[Text, ...] = ("default", "lo")
    size: Size = "small"

    @pydantic.model_validator(mode="after")
    def _distinct(self) -> Self:
        if len({file_stem(name).casefold() for name in self.samples}) < len(self.samples):
            raise ValueError("the samples' names must differ in their first letters and digits")
        return self
