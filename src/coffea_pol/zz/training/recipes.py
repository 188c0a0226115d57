"""The recipes of the ZZ models. The paper's are in `studies.zz_paper`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from coffea_pol.diboson.training.recipes import AmplitudeRecipe
from coffea_pol.learning.recipe_parts import (
    EventCount,
    EventFileRecipe,
    NetworkShape,
    SearchRanges,
    Size,
    TrainingSteps,
)
from coffea_pol.learning.recipes import Architectures
from coffea_pol.zz.pair import ZZ
from coffea_pol.zz.training.data import LabelledSplits
from coffea_pol.zz.training.labelled import read_labelled


class ZZAmplitudeRecipe(AmplitudeRecipe):
    """The spin-density network of q q̄ → ZZ."""

    pair = ZZ
    recipe_for_files = "zz_finetune"

    task: Literal["zz"]


class LabelledEventsRecipe(EventFileRecipe):
    """A model that learns from the labelled events in files: the first `events` of them."""

    task: Literal["zz"]
    architecture: str
    size: Size | Literal["custom"] | None = None
    events: EventCount | None = None

    def load_data(self, files: Sequence[Path], options: Mapping[str, Any]) -> LabelledSplits:
        """Select and label the files' events, and split them."""
        return LabelledSplits.of(read_labelled(files, options), self.events)


class EventNetworkRecipe(LabelledEventsRecipe):
    """A network that learns from labelled events."""

    network: NetworkShape
    training: TrainingSteps
    search: SearchRanges = SearchRanges()

    def search_ranges(self) -> SearchRanges:
        """Return the `[search]` table."""
        return self.search


class CorrectedNetworkRecipe(EventNetworkRecipe):
    """The spin-density network with a correction, from scratch or from the model `start`.

    With `start`, `network` shapes only the correction: the rest is that model's.
    """

    trainer = "coffea_pol.zz.training.on_events:train"

    architecture: Literal["spin_density"]
    start: str | None = None


ARCHITECTURES: Architectures = {None: ZZAmplitudeRecipe, "spin_density": CorrectedNetworkRecipe}
