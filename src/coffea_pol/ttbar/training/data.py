"""Parton-level events split for training, and the card of a model that learned the pairing."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pydantic

from coffea_pol.core.arrays import Array
from coffea_pol.core.config import Config, NotNegative, setting
from coffea_pol.core.errors import InputError
from coffea_pol.inference.card import Card
from coffea_pol.learning.checkpoints import digest
from coffea_pol.learning.recipe_parts import Recipe
from coffea_pol.learning.splits import FEWEST_EVENTS
from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar.candidates import Candidates, smear_candidates
from coffea_pol.ttbar.model_inputs.features import FRAME, PairingFeatures
from coffea_pol.ttbar.training.parton_table import candidates_of, read_parton_table

VALID_RANGE = {
    "min_pt_lepton": (10.0, 7000.0),
    "min_pt_jet": (1.0, 7000.0),
    "max_abs_eta": (0.0, 3.0),
}


class Recoil(Config):
    """The recoil and MET noise without which a network relies on exact pT balance."""

    recoil_share: Annotated[float, pydantic.Field(ge=0, le=1)] = setting(
        ..., "The share of the events that get a recoil and MET noise."
    )
    recoil: pydantic.PositiveFloat = setting(40.0, "The median pT of that recoil, in GeV.")
    met_resolution: tuple[NotNegative, NotNegative] = setting(
        (0.0, 35.0), "The range of that noise, in GeV."
    )


def observed(
    momenta: Array,
    lepton_ids: Array,
    rng: np.random.Generator,
    *,
    smear: bool,
    recoil: Recoil | None = None,
) -> PairingFeatures:
    """Draw new detector effects for partons, and return the features. Pairing `a` is true."""
    met_resolution = np.zeros(len(momenta))
    if recoil:
        recoiling = rng.random(len(momenta)) < recoil.recoil_share
        momenta = momenta.copy()
        momenta[recoiling] = kin.with_recoil(momenta[recoiling], recoil.recoil, rng)
        met_resolution = recoiling * rng.uniform(*recoil.met_resolution, len(momenta))
    candidates = candidates_of(momenta)
    if smear:
        candidates = smear_candidates(candidates, lepton_ids, int(rng.integers(2**32)))
    met = candidates.met + rng.normal(size=candidates.met.shape) * met_resolution[:, None]
    return PairingFeatures(Candidates(jets=candidates.jets, leptons=candidates.leptons, met=met))


class PartonTable:
    """A parton table to learn from, held in memory."""

    def __init__(self, path: Path) -> None:
        self.name = path.name
        self.momenta, self.lepton_ids = read_parton_table(path)
        if len(self.momenta) < FEWEST_EVENTS:
            raise InputError(
                f"{path}: has {len(self.momenta)} events; training needs {FEWEST_EVENTS}"
            )

    def digest(self) -> str:
        """Hash the events, so that a training on others is never resumed."""
        return digest(self.momenta, self.lepton_ids)

    def split(
        self, seed: int, validation_share: float, most_events: int | None = None
    ) -> tuple[Array, Array]:
        """Deal the first events at random into rows for training and rows for validation."""
        order = np.random.default_rng(seed).permutation(len(self.momenta[:most_events]))
        held = int(len(order) * validation_share)
        held = min(max(held, 1), len(order) - 2)
        return order[held:], order[:held]

    def describe(self, training_rows: Array, validation_rows: Array) -> str:
        """Say what a model learned from, for its card."""
        return (
            f"{len(training_rows)} events of {self.name}; "
            f"{len(validation_rows)} more for validation"
        )


def pairing_card(
    recipe: Recipe, *, inputs: Sequence[str], outputs: Sequence[str], **fields: Any
) -> Card:
    """Make the card of a pairing model. Its range is VALID_RANGE, unless `fields` has one."""
    fields = {"valid_range": VALID_RANGE, **fields}
    return recipe.card(inputs=tuple(inputs), outputs=tuple(outputs), frame=FRAME, **fields)
