"""The generator's records of simulated events, as NanoAOD's branches."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.constants import STATES
from coffea_pol.diboson.simulation.generator import BornEvents
from coffea_pol.simulation import detector
from coffea_pol.simulation.pythia import beam_partons
from coffea_pol.storage.trees import Batch

# Of two partons, two bosons and four leptons.
_STATUS = np.array([-1, -1, 2, 2, 1, 1, 1, 1])
_MOTHER = np.array([-1, -1, 0, 0, 2, 2, 3, 3])


def _with_bosons(leptons: Array) -> Array:
    """Return (events, 6, 4) momenta: the bosons, and their leptons."""
    return np.concatenate([leptons[:, 0::2] + leptons[:, 1::2], leptons], axis=1)


def with_partons(hard: BornEvents, leptons: Array) -> Array:
    """Return (events, 8, 4) momenta: the incoming partons, the bosons, and these leptons."""
    partons = beam_partons(hard.leptons.sum(axis=1))
    return np.concatenate([partons, _with_bosons(leptons)], axis=1)


def born_ratios(hard: BornEvents) -> Batch:
    """Build the branches of the ratios for each event's own partons."""
    ratios = zip(STATES, hard.born_ratios.T.astype(np.float32, order="C"), strict=True)
    return {f"BornPol_{state}": ratio for state, ratio in ratios}


def born_records(hard: BornEvents, leptons: Array, pdg_id: Array) -> Batch:
    """Build `GenPart` from the leptons after any shower, and `LHEPart` from those of `hard`.

    `pdg_id`, (events, 6), has the codes of the bosons and of their leptons.
    """
    codes = np.column_stack([hard.partons, pdg_id])
    return {
        "GenPart": detector.gen_record(with_partons(hard, leptons), codes, _STATUS, _MOTHER),
        "LHEPart": detector.lhe_record(with_partons(hard, hard.leptons), codes, _STATUS, _MOTHER),
    }


def boson_record(leptons: Array, pdg_id: Array) -> Batch:
    """Build `GenPart` for events whose partons were summed over, and so are not in it."""
    mother = np.array([-1, -1, 0, 0, 1, 1])
    return {"GenPart": detector.gen_record(_with_bosons(leptons), pdg_id, _STATUS[2:], mother)}
