"""The four leptons that a user has selected and paired."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.diboson.candidates import ChosenLeptons
from coffea_pol.diboson.own_candidate import CandidateLayout, given_leptons
from coffea_pol.inputs.source import Source
from coffea_pol.physics.particles import ELECTRON, PDG_ID, Accepted, Particles
from coffea_pol.zz.constants import CHANNELS

_LAYOUT = CandidateLayout(
    size=4, z_pairs=((0, 1), (2, 3)), order="The first two leptons are Z₁, and the last two Z₂."
)


def select(source: Source, given: Particles) -> tuple[Accepted, ChosenLeptons, Cutflow]:
    """Take each event's leptons as they were given: the first two are boson 1."""
    leptons, rows, cutflow = given_leptons(source, given, _LAYOUT)
    channel = np.full(source.count, -1, np.int8)
    channel[cutflow.alive] = _channels(leptons.rows[rows[cutflow.alive], PDG_ID])
    return leptons, ChosenLeptons(rows=rows, channel=channel), cutflow


def flavour_of_boson_1(leptons: Accepted, candidates: ChosenLeptons, events: Array) -> Array:
    """Give 11 or 13 for the first pair of each of these events, which `channel` does not tell."""
    return leptons.rows[candidates.rows[events, 1], PDG_ID].astype(np.int8)


def _channels(codes: Array) -> Array:
    """Find the index into CHANNELS from the leptons' PDG codes, (events, 4)."""
    electrons = (np.abs(codes) == ELECTRON).sum(axis=1)
    by_electrons = {2: "2e2mu", 4: "4e", 0: "4mu"}
    conditions = [electrons == count for count in by_electrons]
    return np.select(conditions, [CHANNELS.index(name) for name in by_electrons.values()])
