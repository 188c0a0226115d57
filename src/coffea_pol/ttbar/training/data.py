"""Parton-level events split for training, and the card of a model that learned the pairing."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.inference.card import Card
from coffea_pol.learning.checkpoints import digest
from coffea_pol.learning.recipe_parts import Recipe
from coffea_pol.learning.splits import FEWEST_EVENTS
from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar.candidates import Candidates, smear_candidates
from coffea_pol.ttbar.model_inputs import paper_inputs
from coffea_pol.ttbar.model_inputs.features import FRAME, Features
from coffea_pol.ttbar.training.parton_table import candidates_of, read_parton_table
from coffea_pol.ttbar.training.recipes import PaperPairingRecipe, Recoil

VALID_RANGE = {
    "min_pt_lepton": (10.0, 7000.0),
    "min_pt_jet": (1.0, 7000.0),
    "max_abs_eta": (0.0, 3.0),
}
PAPER_INPUTS = {
    "momenta": paper_inputs.MOMENTA,
    "visible": paper_inputs.VISIBLE,
    "variables": paper_inputs.VARIABLES,
    "both": paper_inputs.MOMENTA + paper_inputs.VARIABLES,
}
_PAPER_VALIDATION_SHARE = 0.1


def observed(
    momenta: Array, lepton_ids: Array, smear: bool, recoil: Recoil | None, rng: np.random.Generator
) -> Features:
    """With detector effects drawn anew. Pairing `a` is the true one."""
    resolution = np.zeros(len(momenta))
    if recoil:
        momenta, disturbed = momenta.copy(), rng.random(len(momenta)) < recoil.recoil_share
        momenta[disturbed] = kin.with_recoil(momenta[disturbed], recoil.recoil, rng)
        resolution = disturbed * rng.uniform(*recoil.met_resolution, len(momenta))
    seen = candidates_of(momenta)
    if smear:
        seen = smear_candidates(seen, lepton_ids, int(rng.integers(2**32)))
    noise = rng.normal(size=seen.met.shape) * resolution[:, None]
    return Features(Candidates(seen.jets, seen.leptons, seen.met + noise))


class PartonEvents:
    """A parton table, held in memory."""

    def __init__(self, path: Path) -> None:
        self.name, (self.momenta, self.lepton_ids) = path.name, read_parton_table(path)
        if len(self.momenta) < FEWEST_EVENTS:
            raise InputError(
                f"{path}: has {len(self.momenta)} events; training needs {FEWEST_EVENTS}"
            )

    def digest(self) -> str:
        return digest(self.momenta, self.lepton_ids)

    def split(self, seed: int, share: float, most: int | None = None) -> tuple[Array, Array]:
        """The rows for training, and for validation."""
        order = np.random.default_rng(seed).permutation(len(self.momenta[:most]))
        held = min(max(int(len(order) * share), 1), len(order) - 2)
        return order[held:], order[:held]

    def describe(self, training: Array, validation: Array) -> str:
        return f"{len(training)} events of {self.name}; {len(validation)} more for validation"

    def paper_split(self, recipe: PaperPairingRecipe) -> tuple[Array, Array]:
        return self.split(recipe.seed, _PAPER_VALIDATION_SHARE, recipe.events)


def pairing_card(
    recipe: Recipe, inputs: Sequence[str], outputs: Sequence[str], **more: Any
) -> Card:
    return recipe.card(
        inputs=tuple(inputs),
        outputs=tuple(outputs),
        frame=FRAME,
        valid_range=VALID_RANGE,
        **more,
    )
