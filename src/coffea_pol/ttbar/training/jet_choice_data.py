"""Simulated tt̄ events, under one or more selections, split for training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from coffea_pol.core.errors import InputError
from coffea_pol.core.settings import Level
from coffea_pol.learning.checkpoints import digest
from coffea_pol.learning.splits import FEWEST_EVENTS, in_split
from coffea_pol.ttbar.tagger import Tagger
from coffea_pol.ttbar.training.labelled import PairedEvents


@dataclass(frozen=True)
class Paired:
    events: PairedEvents
    level: Level
    origin: str
    taggers: frozenset[Tagger] = frozenset()


@dataclass(frozen=True)
class JetChoiceData:
    """`validation` keeps the selections apart, since a card's figures are those of the first."""

    train: PairedEvents
    validation: Sequence[PairedEvents]
    level: Level
    description: str
    # None unless all the events were tagged in one way.
    tagger: Tagger

    @classmethod
    def of(cls, selections: Sequence[Paired], *, keep_test_split: bool) -> Self:
        train, validation, first = [], [], selections[0]
        for events in (selection.events for selection in selections):
            held = in_split(events.entry, "validation")
            train.append(
                events.where(in_split(events.entry, "train") if keep_test_split else ~held)
            )
            validation.append(events.where(held))
        matched = [np.count_nonzero(part.truth) for part in (first.events, train[0], validation[0])]
        if matched[0] < FEWEST_EVENTS or not all(matched):
            raise InputError(
                f"{first.origin}: only {matched[0]} selected events have both true jets, and "
                f"training needs {FEWEST_EVENTS}, from files of at least five"
            )
        text = f"{len(train[0])} events, and {len(validation[0])} for validation, of {first.origin}"
        if len(selections) > 1:
            text += f"; {sum(map(len, train))} under all {len(selections)} selections"
        taggers = {tagger for selection in selections for tagger in selection.taggers}
        tagger = taggers.pop() if len(taggers) == 1 else None
        return cls(PairedEvents.joined(train), validation, first.level, text, tagger)

    def digest(self) -> str:
        columns = [
            (seen.jets, seen.leptons, seen.met, part.pairs.context, part.truth, part.weight)
            for part in (self.train, *self.validation)
            for seen in [part.pairs.candidates]
        ]
        return digest(*(column for part in columns for column in part))
