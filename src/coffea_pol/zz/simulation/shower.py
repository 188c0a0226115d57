"""Pythia's QCD shower on leading-order events: no QED, underlying event or hadrons."""

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics import kinematics as kin
from coffea_pol.simulation.pythia import COLOUR, HardProcess, showered
from coffea_pol.zz.simulation.initial_states import GLUON_CODE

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


def _colour_lines(partons: Array) -> Array:
    """Return the colour and anticolour tags, (events, 2, 2), of two partons in a singlet.

    One line joins a quark to its antiquark, and two join a pair of gluons.
    """
    of_quarks = np.stack([partons > 0, partons < 0], axis=-1) * COLOUR
    of_gluons = [[COLOUR, COLOUR + 1], [COLOUR + 1, COLOUR]]
    return np.where(partons[..., None] == GLUON_CODE, of_gluons, of_quarks)


def _hard_process(momenta: Array, partons: Array) -> HardProcess:
    """Add the codes, the colour lines, and m4l as the scale."""
    pdg_id = np.column_stack([partons, np.tile([23, 23, *_LEPTONS], (len(partons), 1))])
    colours = np.zeros((*pdg_id.shape, 2))
    colours[:, :2] = _colour_lines(partons)
    return HardProcess(
        momenta=momenta,
        pdg_id=pdg_id,
        colours=colours,
        status=_STATUS,
        mothers=_MOTHERS,
        scale=kin.masses(momenta[:, :2].sum(axis=1)),
    )


def showered_leptons(
    momenta: Array, partons: Array, sqrt_s: float, rng: np.random.Generator
) -> Array:
    """Shower the hard process, (events, 8, 4), and return its leptons, (events, 4, 4), in GeV.

    `partons` are the PDG codes along +z and −z. An event on which Pythia gives up keeps its
    momenta.
    """
    leptons = momenta[:, 4:].copy()
    for rows, records in showered(_hard_process(momenta, partons), sqrt_s, _SETTINGS, rng):
        succeeded = ~ak.to_numpy(ak.is_none(records))
        particles = ak.flatten(ak.drop_none(records, axis=0))
        for slot, code in enumerate(_LEPTONS):
            final = particles.p[(particles.status > 0) & (particles.id == code)]
            components = [final[name] for name in ("px", "py", "pz", "e")]
            leptons[rows][succeeded, slot] = np.column_stack(components)
    return leptons
