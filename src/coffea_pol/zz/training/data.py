"""Labelled ZZ events split for training, and the card of a model that learned from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.core.settings import Level
from coffea_pol.inference.card import Card
from coffea_pol.learning.checkpoints import digest
from coffea_pol.learning.recipe_parts import Recipe
from coffea_pol.learning.splits import FEWEST_EVENTS
from coffea_pol.zz.observables import FRAME
from coffea_pol.zz.training.labelled import LabelledEvents, LabelledSample
from coffea_pol.zz.training.scores import log_squared_error

_RANGE_FEATURES = ("sqrt_s", "m_z1", "m_z2", "m4l", "min_pt_lepton", "max_pt_lepton", "max_abs_eta")
# Events just inside a cut lie a little beyond the last training event.
_MARGIN = 0.02


def training_columns(
    events: LabelledEvents, inputs: Sequence[str], states: Sequence[str]
) -> list[Array]:
    """Return in float32 the inputs, the labels (events, states), and weights of mean size 1."""
    labels = np.column_stack([events.ratios[state] for state in states])
    weight = events.weight / np.abs(events.weight).mean()
    return [events.features().matrix(inputs), labels.astype(np.float32), weight.astype(np.float32)]


@dataclass(frozen=True, kw_only=True)
class LabelledSplits:
    """A sample's training and validation events, and their description for a card.

    The test split is not here, so nothing can be trained or tuned on it.
    """

    train: LabelledEvents
    validation: LabelledEvents
    level: Level
    description: str

    @classmethod
    def of(cls, sample: LabelledSample, most_events: int | None) -> Self:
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

    def digest(self) -> str:
        """Hash the events, so that a training on others is never resumed."""
        columns = []
        for events in (self.train, self.validation):
            columns += [events.leptons, events.sqrt_s, events.weight, *events.ratios.values()]
        return digest(*columns)

    def _valid_range(self) -> dict[str, tuple[float, float]]:
        """Return the range of the training events, a little widened."""
        features = self.train.features()
        limits = {}
        for name in _RANGE_FEATURES:
            values = features[name]
            limits[name] = values.min() * (1 - _MARGIN), values.max() * (1 + _MARGIN)
        # Soft extremes are rare, so their edge moves with the sample's size; no cut lies there.
        limits["max_pt_lepton"] = 0, limits["max_pt_lepton"][1]
        limits["min_pt_lepton"] = limits["min_pt_lepton"][0], limits["max_pt_lepton"][1]
        limits["max_abs_eta"] = 0, limits["max_abs_eta"][1]
        # Below 2 M_Z there are no labels, but a selected event still needs its discriminant.
        limits["m4l_on_shell"] = limits.pop("m4l")
        return limits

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
            frame=FRAME,
            valid_range=self._valid_range(),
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
