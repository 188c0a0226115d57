"""Pythia's QCD shower on leading-order events: no QED, underlying event or hadrons."""

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics import kinematics as kin
from coffea_pol.simulation.pythia import COLOUR, HardProcess, showered

# Two partons, two bosons, then ℓ₁⁺, ℓ₁⁻, ℓ₂⁺, ℓ₂⁻. The shower does not depend on the leptons'
# flavour, so all go in as e⁺e⁻μ⁺μ⁻, which tells them apart afterwards.
_LEPTONS = (-11, 11, -13, 13)
_STATUS = (-1, -1, 2, 2, 1, 1, 1, 1)
_MOTHERS = ((0, 0), (0, 0), (1, 2), (1, 2), (3, 3), (3, 3), (4, 4), (4, 4))
_SETTINGS = (
    "LesHouches:setLeptonMass = 0",
    "SpaceShower:pTmaxMatch = 1",  # start at the event's scale, m4l
    "SpaceShower:QEDshowerByQ = off",
    "TimeShower:QEDshowerByQ = off",
    "TimeShower:QEDshowerByL = off",
    "PartonLevel:MPI = off",
    "HadronLevel:all = off",
)


def showered_leptons(
    momenta: Array, parton: Array, sqrt_s: float, rng: np.random.Generator
) -> Array:
    """(events, 4, 4), from the (events, 8, 4) momenta of the hard process.

    An event on which Pythia gives up keeps its momenta.
    """
    codes = np.column_stack([parton, -parton, np.tile([23, 23, *_LEPTONS], (len(parton), 1))])
    colours = np.zeros((*codes.shape, 2))
    colours[:, :2] = COLOUR * np.dstack([codes[:, :2] > 0, codes[:, :2] < 0])
    scale = kin.masses(momenta[:, :2].sum(axis=1))
    hard = HardProcess(momenta, codes, colours, _STATUS, _MOTHERS, scale)
    leptons = momenta[:, 4:].copy()
    for rows, records in showered(hard, sqrt_s, _SETTINGS, rng):
        done = ~ak.to_numpy(ak.is_none(records))
        particles = ak.flatten(ak.drop_none(records, axis=0))
        for slot, code in enumerate(_LEPTONS):
            found = particles.p[(particles.status > 0) & (particles.id == code)]
            leptons[rows][done, slot] = np.column_stack([found[c] for c in ("px", "py", "pz", "e")])
    return leptons
