"""The recipes of the WZ models."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveInt

from coffea_pol.core.config import NotNegative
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
    """The discriminant, fitted to our own events with recoil.

    Each of the production `points` is decayed and measured `decays` times. Each event's MET has a
    resolution drawn from the range `met_resolution`, in GeV.
    """

    trainer = "coffea_pol.wz.training.on_own_events:train"
    recipe_for_files = "wz_finetune"

    task: Literal["wz"]
    architecture: Literal["discriminant"]
    network: NetworkShape
    training: StepsWithValidation
    points: EventCount
    decays: PositiveInt
    met_resolution: tuple[NotNegative, NotNegative]


class TunedDiscriminantRecipe(EventFileRecipe):
    """The discriminant `start`, adjusted to the first `events` labelled events in files."""

    trainer = "coffea_pol.wz.training.fine_tuning:train"

    task: Literal["wz"]
    architecture: Literal["tuned_discriminant"]
    start: str
    training: TrainingSteps
    events: EventCount | None = None

    def load_data(self, files: Sequence[Path], options: Mapping[str, Any]) -> SeenSplits:
        """Select and label the files' events, and split them."""
        return SeenSplits.of(read_sample(WZAnalysis, seen_events, files, options), self.events)


ARCHITECTURES: Architectures = {
    None: WZAmplitudeRecipe,
    "discriminant": DiscriminantRecipe,
    "tuned_discriminant": TunedDiscriminantRecipe,
}
