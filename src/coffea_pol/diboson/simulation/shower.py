"""Pythia's QCD shower on leading-order events: no QED, underlying event or hadrons."""

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.simulation.initial_states import GLUON_CODE
from coffea_pol.physics import kinematics as kin
from coffea_pol.simulation.pythia import COLOUR, HardProcess, showered

# Two partons, two bosons, and then each boson's two leptons.
_STATUS = (-1, -1, 2, 2, 1, 1, 1, 1)
_MOTHERS = ((0, 0), (0, 0), (1, 2), (1, 2), (3, 3), (3, 3), (4, 4), (4, 4))
_SETTINGS = (
    "LesHouches:setLeptonMass = 0",
    "SpaceShower:pTmaxMatch = 1",  # start at the event's scale, the pair's mass
    "SpaceShower:QEDshowerByQ = off",
    "TimeShower:QEDshowerByQ = off",
    "TimeShower:QEDshowerByL = off",
    "TimeShower:QEDshowerByOther = off",  # which is the W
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


def _hard_process(momenta: Array, pdg_id: Array) -> HardProcess:
    """Add the colour lines, and the pair's mass as the scale."""
    colours = np.zeros((*pdg_id.shape, 2))
    colours[:, :2] = _colour_lines(pdg_id[:, :2])
    return HardProcess(
        momenta=momenta,
        pdg_id=pdg_id,
        colours=colours,
        status=_STATUS,
        mothers=_MOTHERS,
        scale=kin.masses(momenta[:, :2].sum(axis=1)),
    )


def showered_leptons(
    momenta: Array, pdg_id: Array, sqrt_s: float, rng: np.random.Generator
) -> Array:
    """Shower the hard process, (events, 8, 4), and return its leptons, (events, 4, 4), in GeV.

    An event's four leptons need four different codes in `pdg_id`, (events, 8), which tell them
    apart afterwards. An event on which Pythia gives up keeps its momenta.
    """
    leptons = momenta[:, 4:].copy()
    for rows, records in showered(_hard_process(momenta, pdg_id), sqrt_s, _SETTINGS, rng):
        succeeded = ~ak.to_numpy(ak.is_none(records))
        particles = ak.drop_none(records, axis=0)
        for slot, codes in enumerate(pdg_id[rows][succeeded, 4:].T):
            final = ak.flatten(particles.p[(particles.status > 0) & (particles.id == codes)])
            components = [final[name] for name in ("px", "py", "pz", "e")]
            leptons[rows][succeeded, slot] = np.column_stack(components)
    return leptons
