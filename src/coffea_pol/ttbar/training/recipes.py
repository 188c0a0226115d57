"""The recipes of the tt̄ models. The paper's are in `studies.ttbar_paper`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import PositiveFloat

from coffea_pol.core.config import Config, NotNegative, merged
from coffea_pol.core.errors import ConfigError
from coffea_pol.learning.recipe_parts import (
    EventCount,
    EventFileRecipe,
    NetworkShape,
    Recipe,
    StepsWithValidation,
    TrainingSteps,
    refuse_options,
)
from coffea_pol.learning.recipes import Architectures
from coffea_pol.ttbar.training.data import PartonTable, Recoil
from coffea_pol.ttbar.training.jet_choice_data import PairedSplits
from coffea_pol.ttbar.training.reading import read_paired


class PartonTableRecipe(Recipe):
    """A model that learns from a table of parton-level events: `data`, unless one is named."""

    task: Literal["ttbar"]
    data: str
    smear: bool

    def check_inputs(self, origin: str, files: Sequence[Path], options: Mapping[str, Any]) -> None:
        """Accept one table at most, and no options."""
        refuse_options(origin, options)
        if len(files) > 1:
            raise ConfigError(f"{origin}: this recipe takes one table, not {len(files)}")

    def load_data(self, files: Sequence[Path], options: Mapping[str, Any]) -> PartonTable:
        """Read the table."""
        return PartonTable(files[0] if files else Path(self.data))


class GeneratedEvents(Config):
    """A `[generated]` table: events from our own generator, before the cuts."""

    events: EventCount
    sqrt_s: Annotated[float, pydantic.Field(ge=1000, le=100_000)]


class AntisymmetricRecipe(Recoil, PartonTableRecipe):
    """Our pairing network.

    `generated` adds new events to each epoch. Without them a long training overfits.
    """

    trainer = "coffea_pol.ttbar.training.on_partons:train"

    network: NetworkShape
    training: StepsWithValidation
    generated: GeneratedEvents | None = None


class CoarseWeightsRecipe(AntisymmetricRecipe):
    """Our pairing network with a rough matrix element too, which takes several times as long."""

    trainer = "coffea_pol.ttbar.training.on_partons:train_with_coarse_weights"

    architecture: Literal["coarse_weights"]


class UnknownMassesRecipe(Recoil, Recipe):
    """Our pairing network on decay chains of many masses.

    Its `events` are drawn anew for each epoch, none with masses near a `held_out` point.
    """

    trainer = "coffea_pol.ttbar.training.unknown_masses:train"
    recipe_for_files = "ttbar_finetune"

    task: Literal["ttbar"]
    architecture: Literal["unknown_masses"]
    network: NetworkShape
    training: StepsWithValidation
    events: EventCount
    m_a: tuple[Annotated[float, pydantic.Field(ge=100)], Annotated[float, pydantic.Field(le=3000)]]
    m_b_rates: Annotated[tuple[PositiveFloat, ...], pydantic.Field(min_length=1)] = (1.0,)
    held_out: tuple[tuple[PositiveFloat, PositiveFloat, NotNegative], ...] = ()

    @pydantic.model_validator(mode="after")
    def _rising(self) -> Self:
        if self.m_a[0] > self.m_a[1]:
            raise ValueError("m_a must be [lowest, highest]")
        return self


class RoughRecipe(Recipe):
    """The order and the tops, learned from generated events as a start for `jet_choice`.

    `training` takes the order on from the model `start`. `network` shapes the networks of the tops,
    of which `tops` trains that for jets, and `tops_of_quarks` then that for a hard process.
    """

    trainer = "coffea_pol.ttbar.training.on_rough_events:train"
    recipe_for_files = "ttbar_finetune"

    task: Literal["ttbar"]
    architecture: Literal["rough"]
    start: str
    m_top: Annotated[float, pydantic.Field(ge=150, le=200)]
    generated: GeneratedEvents
    network: NetworkShape
    training: TrainingSteps
    tops: TrainingSteps
    tops_of_quarks: TrainingSteps


class JetChoiceRecipe(EventFileRecipe):
    """The network that also chooses the b jets, trained on event files from the model `start`.

    `network` shapes the part that chooses the jets, unless `start` has one already.
    """

    trainer = "coffea_pol.ttbar.training.jet_choice:train"

    task: Literal["ttbar"]
    architecture: Literal["jet_choice"]
    start: str
    network: NetworkShape = NetworkShape(width=64, depth=2)
    training: TrainingSteps
    selections: Annotated[tuple[dict[str, Any], ...], pydantic.Field(min_length=1)] = ({},)
    keep_test_split: bool = True

    def load_data(self, files: Sequence[Path], options: Mapping[str, Any]) -> PairedSplits:
        """Read the files once with each of the `selections`' settings, and split the events."""
        samples = [read_paired(files, merged(settings, options)) for settings in self.selections]
        return PairedSplits.of(samples, keep_test_split=self.keep_test_split)


ARCHITECTURES: Architectures = {
    None: AntisymmetricRecipe,
    "coarse_weights": CoarseWeightsRecipe,
    "jet_choice": JetChoiceRecipe,
    "rough": RoughRecipe,
    "unknown_masses": UnknownMassesRecipe,
}
