"""Simulated tt̄ events, under one or more selections, split for training."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.core.settings import Level
from coffea_pol.learning.checkpoints import digest
from coffea_pol.learning.splits import FEWEST_EVENTS, in_split
from coffea_pol.ttbar.folds import fold_of
from coffea_pol.ttbar.tagger import Tagger
from coffea_pol.ttbar.training.labelled import PairedEvents, PairedSample, ValidRange


@dataclass(frozen=True, kw_only=True)
class Fold:
    """The events from which the model of one fold is made. None but `judged` is of that fold.

    Attributes:
        train: The training events of all the selections.
        validation: Their validation events.
        calibration: Both kinds, of the first selection. They set the size of the quoted errors.
        judged: The events of the first selection that give the card's figures: those of the fold
            itself, or the validation events if there are no folds.
    """

    train: PairedEvents
    validation: PairedEvents
    calibration: PairedEvents
    judged: PairedEvents


@dataclass(frozen=True, kw_only=True)
class PairedSplits:
    """A sample that was read under several selections, and how to split it.

    Attributes:
        selections: The sample under each. A card's figures are the first one's.
        valid_range: The range within which the events were kept.
        keep_test_split: Whether to leave the test split unused.
        folds: The number of folds, or 1.

    Raises:
        InputError: The first selection has too few events.
    """

    selections: Sequence[PairedSample]
    valid_range: ValidRange
    keep_test_split: bool
    folds: int

    def __post_init__(self) -> None:
        first = self.selections[0]
        matched = np.count_nonzero(first.events.truth)
        masks = (mask for fold in range(self.folds) for mask in self._masks(first.events, fold))
        truth = first.events.truth
        if matched < FEWEST_EVENTS or not all(
            truth[first.events.pairs.spread(mask)].any() for mask in masks
        ):
            raise InputError(
                f"{first.origin}: only {matched} selected events have both true jets, and "
                f"training needs {FEWEST_EVENTS}, from files of at least five"
            )

    @property
    def level(self) -> Level:
        """The level of the objects."""
        return self.selections[0].level

    @property
    def tagger(self) -> Tagger:
        """The b tagger, or None unless all the events were tagged in one way."""
        taggers = {tagger for selection in self.selections for tagger in selection.taggers}
        return taggers.pop() if len(taggers) == 1 else None

    def _splits(self, events: PairedEvents) -> tuple[Array, Array]:
        """Mark the events for training, and those for validation."""
        validates = in_split(events.entry, "validation")
        trains = in_split(events.entry, "train") if self.keep_test_split else ~validates
        return trains, validates

    def _masks(self, events: PairedEvents, fold: int) -> tuple[Array, Array, Array]:
        """Mark the events that train, validate and judge the model of one fold."""
        trains, validates = self._splits(events)
        if self.folds == 1:
            return trains, validates, validates
        own = fold_of(events.pairs.candidates, self.folds)[events.pairs.first] == fold
        return trains & ~own, validates & ~own, (trains | validates) & own

    def fold(self, number: int) -> Fold:
        """Split the events for the model of one fold."""
        train, validation = [], []
        for selection in self.selections:
            trains, validates, _ = self._masks(selection.events, number)
            train.append(selection.events.where(trains))
            validation.append(selection.events.where(validates))
        first = self.selections[0].events
        return Fold(
            train=PairedEvents.joined(train),
            validation=PairedEvents.joined(validation),
            calibration=PairedEvents.joined([train[0], validation[0]]),
            judged=first.where(self._masks(first, number)[2]),
        )

    def describe(self) -> str:
        """Say what a model learned from, for its card."""
        splits = [self._splits(selection.events) for selection in self.selections]
        trains, validates = splits[0]
        origin = self.selections[0].origin
        description = f"{trains.sum()} events, and {validates.sum()} for validation, of {origin}"
        if len(splits) > 1:
            total = sum(trains.sum() for trains, _ in splits)
            description += f"; {total} under all {len(splits)} selections"
        if self.folds > 1:
            description += f"; in {self.folds} folds"
        return description

    def digest(self) -> str:
        """Hash the events, so that a training on others is never resumed."""
        columns = []
        for events in (selection.events for selection in self.selections):
            pairs = events.pairs
            columns += [pairs.candidates.jets, pairs.candidates.leptons, pairs.candidates.met]
            columns += [pairs.context, pairs.others, events.truth, events.weight, events.entry]
            columns += [events.tops, events.leptons]
        return digest(*columns)
