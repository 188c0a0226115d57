"""Labelled events split for training, and the card of a model that learned from them."""

import abc
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, Self

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.core.settings import Level
from coffea_pol.diboson.training.labelled import LabelledSample, RowsT
from coffea_pol.diboson.training.scores import log_squared_error
from coffea_pol.inference.card import Card
from coffea_pol.learning.checkpoints import digest
from coffea_pol.learning.recipe_parts import Recipe
from coffea_pol.learning.splits import FEWEST_EVENTS

# Events just inside a cut lie a little beyond the last training event.
_MARGIN = 0.02


def widened_range(values: Array) -> tuple[float, float]:
    """Return the range of some positive values, with a margin."""
    return values.min() * (1 - _MARGIN), values.max() * (1 + _MARGIN)


@dataclass(frozen=True, kw_only=True)
class Splits(abc.ABC, Generic[RowsT]):
    """A sample's training and validation events, and their description for a card.

    The test split is not here, so nothing can be trained or tuned on it.
    """

    frame: ClassVar[str]

    train: RowsT
    validation: RowsT
    level: Level
    description: str

    @classmethod
    def of(cls, sample: LabelledSample[RowsT], most_events: int | None) -> Self:
        """Split a sample's first events, or raise an InputError if they are too few."""
        events = sample.events[:most_events]
        train = events[events.in_split("train")]
        validation = events[events.in_split("validation")]
        if len(events) < FEWEST_EVENTS or not len(train) or not len(validation):
            raise InputError(
                f"{sample.origin}: only {len(events)} selected events have a label, and training "
                f"needs {FEWEST_EVENTS}, from files of at least five"
            )
        description = (
            f"{len(train)} events, and {len(validation)} for validation, of {sample.origin}"
        )
        return cls(train=train, validation=validation, level=sample.level, description=description)

    @abc.abstractmethod
    def valid_range(self) -> dict[str, tuple[float, float]]:
        """Give the limits of a model that learned from these events."""

    def digest(self) -> str:
        """Hash the events, so that a training on others is never resumed."""
        return digest(*self.train.arrays(), *self.validation.arrays())

    def require_labels(self, states: Sequence[str]) -> None:
        """Refuse a sample whose own weights lack some states."""
        if missing := [state for state in states if state not in self.train.ratios]:
            raise InputError(f"{self.description}: no labels for {', '.join(missing)}")

    def card(
        self,
        recipe: Recipe,
        *,
        inputs: Sequence[str],
        outputs: Sequence[str],
        fitted_ll: Array,
        parameters: int,
        history: dict[str, list[float]] | None = None,
    ) -> Card:
        """Make a model's card. `fitted_ll` is its r_LL for the validation events."""
        true = self.validation.ratios["LL"]
        weight = self.validation.weight
        return recipe.card(
            inputs=tuple(inputs),
            outputs=tuple(outputs),
            frame=self.frame,
            valid_range=self.valid_range(),
            level=self.level,
            parameters=parameters,
            history=history or {},
            data=self.description,
            accuracy={
                "validation_loss": float(log_squared_error(fitted_ll, true).mean()),
                "validation_rms_LL": float(np.sqrt(np.mean((fitted_ll - true) ** 2))),
                "validation_sum_LL_over_true": float(weight @ fitted_ll / (weight @ true)),
            },
        )
