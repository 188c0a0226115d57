"""The three leptons that a user has selected and assigned to the bosons."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.diboson.candidates import ChosenLeptons
from coffea_pol.diboson.own_candidate import CandidateLayout, given_leptons
from coffea_pol.inputs.source import Source
from coffea_pol.physics.particles import MUON, PDG_ID, Accepted, Particles

_LAYOUT = CandidateLayout(
    size=3, z_pairs=((1, 2),), order="The first lepton is the W's, and the other two the Z's."
)


def select(
    source: Source, given: Particles, has_bad_met: Array
) -> tuple[Accepted, ChosenLeptons, Cutflow]:
    """Take each event's leptons as they were given: the first is the W's."""
    leptons, rows, cutflow = given_leptons(source, given, _LAYOUT, has_bad_met)
    codes = leptons.rows[rows[cutflow.alive], PDG_ID]
    channel = np.full(source.count, -1, np.int8)
    channel[cutflow.alive] = (np.abs(codes) == MUON).sum(axis=1)
    return leptons, ChosenLeptons(rows=rows, channel=channel), cutflow
