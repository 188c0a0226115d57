"""The recipes of the ZZ models. The paper's are in `studies.zz_paper`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from coffea_pol.core.config import setting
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
    """A model that learns from the labelled events in files."""

    task: Literal["zz"]
    architecture: str
    size: Size | Literal["custom"] | None = setting(
        None, "The size for which the recipe was read. It is `custom` after a change of its shape."
    )
    events: EventCount | None = setting(None, "Use at most this many events, the first ones.")

    def load_data(self, files: Sequence[Path], options: Mapping[str, Any]) -> LabelledSplits:
        """Select and label the files' events, and split them."""
        return LabelledSplits.of(read_labelled(files, options), self.events)


class EventNetworkRecipe(LabelledEventsRecipe):
    """A network that learns from labelled events."""

    network: NetworkShape = setting(..., "The shape of the network.")
    training: TrainingSteps = setting(..., "The steps of its training.")
    search: SearchRanges = setting(SearchRanges(), "What `--search` may vary.")

    def search_ranges(self) -> SearchRanges:
        """Return the `[search]` table."""
        return self.search


class CorrectedNetworkRecipe(EventNetworkRecipe):
    """The spin-density network, with a small one that corrects its four ratios.

    The correction sees the pair masses, the lepton momenta and the polar decay angles. The loss is
    a Poisson deviance with signed event weights. Its minimum is the weighted mean of the labels, so
    sums of weights stay unbiased even with negative weights.
    """

    trainer = "coffea_pol.zz.training.on_events:train"

    architecture: Literal["spin_density"]
    start: str | None = setting(
        None, "The model to go on from. `network` then shapes only the correction."
    )


ARCHITECTURES: Architectures = {None: ZZAmplitudeRecipe, "spin_density": CorrectedNetworkRecipe}
