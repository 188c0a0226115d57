"""The recipes of the WZ models."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveInt

from coffea_pol.core.config import NotNegative, setting
from coffea_pol.diboson.training.reading import read_sample
from coffea_pol.diboson.training.recipes import AmplitudeRecipe
from coffea_pol.learning.recipe_parts import (
    EventCount,
    EventFileRecipe,
    NetworkShape,
    Recipe,
    StepsWithValidation,
    TrainingSteps,
)
from coffea_pol.learning.recipes import Architectures
from coffea_pol.wz.analysis import WZAnalysis
from coffea_pol.wz.pair import WZ
from coffea_pol.wz.training.labelled import SeenSplits, seen_events


class WZAmplitudeRecipe(AmplitudeRecipe):
    """The spin-density network of WZ, which gives the weights."""

    pair = WZ
    recipe_for_files = "wz_finetune"

    task: Literal["wz"]


class DiscriminantRecipe(Recipe):
    """The discriminant, fitted to our own events with recoil. It needs no files."""

    trainer = "coffea_pol.wz.training.on_own_events:train"
    recipe_for_files = "wz_finetune"

    task: Literal["wz"]
    architecture: Literal["discriminant"]
    network: NetworkShape = setting(..., "The shape of the network.")
    training: StepsWithValidation = setting(..., "The steps of its training.")
    points: EventCount = setting(..., "How many production points to simulate.")
    decays: PositiveInt = setting(..., "How many times each is decayed and measured.")
    met_resolution: tuple[NotNegative, NotNegative] = setting(
        ..., "The range, in GeV, from which each event's resolution is drawn."
    )


class TunedDiscriminantRecipe(EventFileRecipe):
    """A discriminant, adjusted to the labelled events in files."""

    trainer = "coffea_pol.wz.training.fine_tuning:train"

    task: Literal["wz"]
    architecture: Literal["tuned_discriminant"]
    start: str = setting(..., "The model to go on from.")
    training: TrainingSteps = setting(..., "The steps of its training.")
    events: EventCount | None = setting(None, "Use at most this many events, the first ones.")

    def load_data(self, files: Sequence[Path], options: Mapping[str, Any]) -> SeenSplits:
        """Select and label the files' events, and split them."""
        return SeenSplits.of(read_sample(WZAnalysis, seen_events, files, options), self.events)


ARCHITECTURES: Architectures = {
    None: WZAmplitudeRecipe,
    "discriminant": DiscriminantRecipe,
    "tuned_discriminant": TunedDiscriminantRecipe,
}
