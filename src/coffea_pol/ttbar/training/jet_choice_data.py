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
from coffea_pol.ttbar.training.labelled import PairedEvents, PairedSample


@dataclass(frozen=True, kw_only=True)
class PairedSplits:
    """The training and validation events of a sample that was read under several selections.

    Attributes:
        train: The training events of all the selections.
        validation: Those of each selection apart, since a card's figures are the first one's.
        level: The level of the objects.
        description: What the card says of the events.
        tagger: The b tagger, or None unless all the events were tagged in one way.
    """

    train: PairedEvents
    validation: Sequence[PairedEvents]
    level: Level
    description: str
    tagger: Tagger

    @classmethod
    def of(cls, selections: Sequence[PairedSample], *, keep_test_split: bool) -> Self:
        """Split each selection's events, or raise an InputError if the first has too few."""
        train = []
        validation = []
        for selection in selections:
            events = selection.events
            validates = in_split(events.entry, "validation")
            trains = in_split(events.entry, "train") if keep_test_split else ~validates
            train.append(events.where(trains))
            validation.append(events.where(validates))
        first = selections[0]
        matched = np.count_nonzero(first.events.truth)
        if matched < FEWEST_EVENTS or not train[0].truth.any() or not validation[0].truth.any():
            raise InputError(
                f"{first.origin}: only {matched} selected events have both true jets, and "
                f"training needs {FEWEST_EVENTS}, from files of at least five"
            )
        description = (
            f"{len(train[0])} events, and {len(validation[0])} for validation, of {first.origin}"
        )
        if len(selections) > 1:
            description += f"; {sum(map(len, train))} under all {len(selections)} selections"
        taggers = {tagger for selection in selections for tagger in selection.taggers}
        return cls(
            train=PairedEvents.joined(train),
            validation=validation,
            level=first.level,
            description=description,
            tagger=taggers.pop() if len(taggers) == 1 else None,
        )

    def digest(self) -> str:
        """Hash the events, so that a training on others is never resumed."""
        columns = []
        for events in (self.train, *self.validation):
            candidates = events.pairs.candidates
            columns += [candidates.jets, candidates.leptons, candidates.met]
            columns += [events.pairs.context, events.truth, events.weight]
        return digest(*columns)
