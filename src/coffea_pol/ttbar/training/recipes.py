"""The recipes of the tt̄ models. The paper's are in `studies.ttbar_paper`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import PositiveFloat

from coffea_pol.core.config import Config, NotNegative, merged, setting
from coffea_pol.core.errors import ConfigError
from coffea_pol.inference.model import load_model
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
from coffea_pol.ttbar.folds import MOST_FOLDS
from coffea_pol.ttbar.scores import TASK
from coffea_pol.ttbar.training.data import PartonTable, Recoil
from coffea_pol.ttbar.training.jet_choice_data import PairedSplits
from coffea_pol.ttbar.training.labelled import ValidRange
from coffea_pol.ttbar.training.reading import read_paired


class PartonTableRecipe(Recipe):
    """A model that learns from a table of parton-level events: `data`, unless one is named."""

    task: Literal["ttbar"]
    data: str = setting(
        ...,
        "The parton table to learn from, unless the command names one. It is Parquet, with "
        "`{b,bbar,lplus,lminus,nu,nubar}_{px,py,pz}` in GeV, `lplus_pdgId` and `lminus_pdgId`; "
        "`b` belongs with `lplus`.",
    )
    smear: bool = setting(..., "Smear the partons, anew in each epoch.")

    def check_inputs(self, origin: str, files: Sequence[Path], options: Mapping[str, Any]) -> None:
        """Accept one table at most, and no options."""
        refuse_options(origin, options)
        if len(files) > 1:
            raise ConfigError(f"{origin}: this recipe takes one table, not {len(files)}")

    def load_data(self, files: Sequence[Path], options: Mapping[str, Any]) -> PartonTable:
        """Read the table."""
        return PartonTable(files[0] if files else Path(self.data))


class GeneratedEvents(Config):
    """Events from our own generator."""

    events: EventCount = setting(..., "Their number in each epoch, before the cuts.")
    sqrt_s: Annotated[float, pydantic.Field(ge=1000, le=100_000)] = setting(
        ..., "Their collision energy in GeV."
    )


class AntisymmetricRecipe(Recoil, PartonTableRecipe):
    """Our pairing network, which learns from a parton table."""

    trainer = "coffea_pol.ttbar.training.on_partons:train"

    network: NetworkShape = setting(..., "The shape of the network.")
    training: StepsWithValidation = setting(..., "The steps of its training.")
    generated: GeneratedEvents | None = setting(
        None, "New events for each epoch. Without them a long training overfits."
    )


class CoarseWeightsRecipe(AntisymmetricRecipe):
    """Our pairing network with a rough matrix element too, which takes several times as long."""

    trainer = "coffea_pol.ttbar.training.on_partons:train_with_coarse_weights"

    architecture: Literal["coarse_weights"]


class UnknownMassesRecipe(Recoil, Recipe):
    """Our pairing network, on decay chains A → b B, B → ℓ C of many masses. It needs no files."""

    trainer = "coffea_pol.ttbar.training.unknown_masses:train"
    recipe_for_files = "ttbar_finetune"

    task: Literal["ttbar"]
    architecture: Literal["unknown_masses"]
    network: NetworkShape = setting(..., "The shape of the network.")
    training: StepsWithValidation = setting(..., "The steps of its training.")
    events: EventCount = setting(..., "The new events of each epoch.")
    m_a: tuple[
        Annotated[float, pydantic.Field(ge=100)], Annotated[float, pydantic.Field(le=3000)]
    ] = setting(..., "The range of m_A, in GeV.")
    m_b_rates: Annotated[tuple[PositiveFloat, ...], pydantic.Field(min_length=1)] = setting(
        (1.0,), "The relative rates in equal steps of m_B / m_A."
    )
    held_out: tuple[tuple[PositiveFloat, PositiveFloat, NotNegative], ...] = setting(
        (), "Sets of three masses from which training stays 5% of m_A away."
    )

    @pydantic.model_validator(mode="after")
    def _rising(self) -> Self:
        if self.m_a[0] > self.m_a[1]:
            raise ValueError("m_a must be [lowest, highest]")
        return self


class RoughRecipe(Recipe):
    """The order and the tops, learned with a rough detector as a start for `jet_choice`."""

    trainer = "coffea_pol.ttbar.training.on_rough_events:train"
    recipe_for_files = "ttbar_finetune"

    task: Literal["ttbar"]
    architecture: Literal["rough"]
    start: str = setting(..., "The model whose order of the jets is trained further.")
    m_top: Annotated[float, pydantic.Field(ge=150, le=200)] = setting(
        ..., "The top quark's mass in GeV."
    )
    generated: GeneratedEvents = setting(..., "The events to learn from.")
    network: NetworkShape = setting(..., "The shape of the tops' networks.")
    training: TrainingSteps = setting(..., "The steps for the order.")
    tops: TrainingSteps = setting(..., "The steps for the tops of jets.")
    tops_of_quarks: TrainingSteps = setting(..., "The steps for the tops of a hard process.")


class JetChoiceRecipe(EventFileRecipe):
    """The model that also chooses the b jets and gives the tops, trained on event files."""

    trainer = "coffea_pol.ttbar.training.jet_choice:train"

    task: Literal["ttbar"]
    architecture: Literal["jet_choice"]
    start: str = setting(
        ..., "The model to go on from. If it has no tops, they start from `default`'s."
    )
    network: NetworkShape = setting(
        NetworkShape(width=64, depth=2),
        "The shape of the part that chooses the jets, unless `start` has one.",
    )
    training: TrainingSteps = setting(..., "The steps of its training.")
    tops: TrainingSteps | None = setting(None, "The steps for the tops, if they differ.")
    folds: Annotated[int, pydantic.Field(ge=1, le=MOST_FOLDS)] = setting(
        1,
        "The number of models, each trained without one part of the events, which it then "
        "scores. An event's part follows from the azimuth of its ℓ⁺, which no skim or shift "
        "changes.",
    )
    valid_range: ValidRange = setting(
        {}, "Limits of features that replace those of `start`. Events beyond them are left out."
    )
    selections: Annotated[tuple[dict[str, Any], ...], pydantic.Field(min_length=1)] = setting(
        ({},),
        "The files are read once with each of these settings. The card's figures are for the "
        "first.",
    )
    keep_test_split: bool = setting(True, "`false` trains on the test split too.")

    @pydantic.field_validator("valid_range")
    @classmethod
    def _limits_features(cls, valid_range: ValidRange) -> ValidRange:
        if unknown := valid_range.keys() - TASK.features:
            raise ValueError(f"{min(unknown)} is not a feature")
        return valid_range

    def load_data(self, files: Sequence[Path], options: Mapping[str, Any]) -> PairedSplits:
        """Read the files once with each of the `selections`' settings, and split the events."""
        valid_range = load_model(self.start, TASK).card.valid_range | self.valid_range
        samples = [
            read_paired(files, merged(settings, options), valid_range)
            for settings in self.selections
        ]
        return PairedSplits(
            selections=samples,
            valid_range=valid_range,
            keep_test_split=self.keep_test_split,
            folds=self.folds,
        )


ARCHITECTURES: Architectures = {
    None: AntisymmetricRecipe,
    "coarse_weights": CoarseWeightsRecipe,
    "jet_choice": JetChoiceRecipe,
    "rough": RoughRecipe,
    "unknown_masses": UnknownMassesRecipe,
}
