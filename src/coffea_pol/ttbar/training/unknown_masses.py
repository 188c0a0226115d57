"""The pairing network on decay chains of many masses, which it is not told."""

import functools

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.export import TrainedModel
from coffea_pol.physics.particles import ELECTRON, MUON
from coffea_pol.ttbar.model_inputs.features import PairingFeatures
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


def _accepted_chains(count: int, recipe: UnknownMassesRecipe, rng: np.random.Generator) -> Array:
    """Generate the momenta of decay chains that pass the cuts, each with masses of its own."""
    batches: list[Array] = []
    while sum(map(len, batches)) < count:
        masses = random_masses(_BATCH, recipe.m_a, rng, recipe.m_b_rates)
        for point in recipe.held_out:
            is_far = np.abs(masses - point) > _HOLE * point[0]
            masses = masses[is_far.any(axis=1)]
        drawn = len(masses)
        for _ in range(_TRIES):
            momenta = decay_chains(masses, rng)
            passed = in_acceptance(momenta)
            batches.append(momenta[passed])
            masses = masses[~passed]
        if len(masses) == drawn:
            raise ConfigError(f"{recipe.name}: no events pass the cuts at these masses")
    return np.concatenate(batches)[:count]


def _draw_events(
    count: int, recipe: UnknownMassesRecipe, rng: np.random.Generator
) -> PairingFeatures:
    """Generate decay chains, and return their features after the detector."""
    momenta = _accepted_chains(count, recipe, rng)
    lepton_ids = rng.choice([ELECTRON, MUON], (len(momenta), 2))
    return observed(momenta, lepton_ids, rng, smear=True, recoil=recipe)


def train(recipe: UnknownMassesRecipe, data: None, checkpoints: Checkpoints) -> TrainedModel:
    """Fit the pairing network to new decay chains in each epoch."""
    held = max(int(recipe.events * recipe.training.validation_share), 1)
    return fit_pairing(
        recipe,
        checkpoints,
        features=MASS_FREE_FEATURES + MASS_BOUNDS,
        crossed=True,
        draw_epoch=functools.partial(_draw_events, recipe.events, recipe),
        draw_validation=functools.partial(_draw_events, held, recipe),
        description=f"{recipe.events} new phase-space events in each epoch; {held} for validation",
    )
