"""The pairing network on decay chains of many masses, which it is not told."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.export import Trained
from coffea_pol.physics.particles import ELECTRON, MUON
from coffea_pol.ttbar.model_inputs.features import Features
from coffea_pol.ttbar.model_inputs.mass_bounds import MASS_BOUNDS
from coffea_pol.ttbar.model_inputs.observables import MASS_FREE_FEATURES
from coffea_pol.ttbar.simulation.decay_chains import decay_chains, random_masses
from coffea_pol.ttbar.training.data import observed
from coffea_pol.ttbar.training.on_partons import fit_pairing
from coffea_pol.ttbar.training.parton_table import in_acceptance
from coffea_pol.ttbar.training.recipes import UnknownMassesRecipe

# A held-out point keeps away the events whose three masses are all within this share of its m_A.
_HOLE = 0.05
_BATCH = 20_000
# Masses whose event fails the cuts are tried again, or soft spectra would hardly be seen.
_TRIES = 12


def _events(count: int, recipe: UnknownMassesRecipe, rng: np.random.Generator) -> Array:
    batches: list[Array] = []
    while sum(map(len, batches)) < count:
        masses = random_masses(_BATCH, recipe.m_a, rng, recipe.m_b_rates)
        for point in recipe.held_out:
            masses = masses[(np.abs(masses - point) > _HOLE * point[0]).any(axis=1)]
        waiting = len(masses)
        for _ in range(_TRIES):
            momenta = decay_chains(masses, rng)
            passed = in_acceptance(momenta)
            batches.append(momenta[passed])
            masses = masses[~passed]
        if len(masses) == waiting:
            raise ConfigError(f"{recipe.name}: no events pass the cuts at these masses")
    return np.concatenate(batches)[:count]


def train(recipe: UnknownMassesRecipe, checkpoints: Checkpoints) -> Trained:
    held = max(int(recipe.events * recipe.training.validation_share), 1)

    def draw(for_validation: bool, rng: np.random.Generator) -> Features:
        momenta = _events(held if for_validation else recipe.events, recipe, rng)
        return observed(momenta, rng.choice([ELECTRON, MUON], (len(momenta), 2)), True, recipe, rng)

    description = f"{recipe.events} new phase-space events in each epoch; {held} for validation"
    return fit_pairing(recipe, MASS_FREE_FEATURES + MASS_BOUNDS, draw, description, checkpoints)
