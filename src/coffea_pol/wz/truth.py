"""`GenWZPol`: the ratios of the generator's three leptons and its neutrino."""

import math
from typing import NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Status
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.core.errors import InputError
from coffea_pol.diboson.candidates import ChosenLeptons, index_columns, momenta_of
from coffea_pol.diboson.constants import M_W, M_Z, WIDTH_W, WIDTH_Z
from coffea_pol.diboson.ratios import ratio_columns
from coffea_pol.diboson.scoring import Scored, scored_candidates
from coffea_pol.diboson.truth import label_origin, ratio_source, truth_level
from coffea_pol.inference.model import Model
from coffea_pol.inputs.source import Source
from coffea_pol.physics.kernels import inner_kernel, kernel
from coffea_pol.physics.kinematics import Vector, add, as_vector, dot
from coffea_pol.physics.particles import PDG_ID, Accepted, accept
from coffea_pol.wz import selection
from coffea_pol.wz.constants import LEPTONS
from coffea_pol.wz.observables import WZFeatures, with_neutrino
from coffea_pol.wz.pair import WZ
from coffea_pol.wz.settings import WZRegion, WZSettings

_STORED_FEATURES = ("m_w", "m_z", "m_wz", "cos_theta_star_w", "cos_theta_star_z", "nu_pz")
_NO_CUT = [(0.0, math.inf)]


class TrueDecays(NamedTuple):
    """The generator's leptons of each event, assigned to the bosons.

    Attributes:
        leptons: The prompt electrons and muons.
        chosen: Among those, the W's lepton, ℓ⁺ and ℓ⁻.
        neutrino: (events, 4), the W's. It is 0 where there is no candidate.
        charge: The W's, or 0 where there is no candidate.
        bad: Marks the events with a momentum that is not finite.
    """

    leptons: Accepted
    chosen: ChosenLeptons
    neutrino: Array
    charge: Array
    bad: Array

    def features(self, source: Source, events: Array) -> WZFeatures:
        """Compute the features of some events, which all have a candidate."""
        momenta = momenta_of(self.leptons.rows, self.chosen.rows[events])
        leptons = with_neutrino(momenta, self.neutrino[events])
        return WZFeatures(leptons, source.sqrt_s[events], charge=self.charge[events].astype(float))


@inner_kernel
def _line_shape(boson: Vector, mass: float, width: float) -> float:
    """Compute the squared propagator of a resonance."""
    return 1 / ((dot(boson, boson) - mass * mass) ** 2 + (mass * width) ** 2)


@kernel
def _assign(leptons: Accepted, neutrinos: Accepted) -> tuple[ChosenLeptons, Array, Array]:
    """Choose the W and the Z with the largest product of their line shapes.

    That is ATLAS's method of resonant shapes, which needs no bosons in the generator's record.
    Also returns the neutrinos and the charges of `TrueDecays`.
    """
    table = leptons.rows
    events = len(leptons.offsets) - 1
    rows = np.zeros((events, 3), np.int64)
    channel = np.full(events, -1, np.int8)
    momenta = np.zeros((events, 4))
    charge = np.zeros(events, np.int8)
    for event in range(events):
        first, last = leptons.offsets[event], leptons.offsets[event + 1]
        best = 0.0
        for n in range(neutrinos.offsets[event], neutrinos.offsets[event + 1]):
            neutrino = as_vector(neutrinos.rows[n])
            code = neutrinos.rows[n, PDG_ID]
            for lw in range(first, last):
                # A neutrino, 12 or 14, comes with an antilepton, −11 or −13.
                if table[lw, PDG_ID] != np.sign(code) - code:
                    continue
                of_w = _line_shape(add(as_vector(table[lw]), neutrino), M_W, WIDTH_W)
                for i in range(first, last):
                    for k in range(first, last):
                        is_pair = table[i, PDG_ID] < 0 and table[k, PDG_ID] == -table[i, PDG_ID]
                        if not is_pair or i == lw or k == lw:
                            continue
                        z = add(as_vector(table[i]), as_vector(table[k]))
                        of_both = of_w * _line_shape(z, M_Z, WIDTH_Z)
                        if of_both > best:
                            best = of_both
                            rows[event, 0], rows[event, 1], rows[event, 2] = lw, i, k
                            channel[event] = selection.channel_of(table, rows[event])
                            charge[event] = np.sign(code)
                            for component in range(4):
                                momenta[event, component] = neutrino[component]
    return ChosenLeptons(rows=rows, channel=channel), momenta, charge


def _true_decays(source: Source) -> TrueDecays:
    settings = source.settings
    assert isinstance(settings, WZSettings)
    level = truth_level(source, settings)
    if not source.has_partons(level):
        raise InputError(
            f"{source.origin}: GenWZPol needs the generator's leptons and its neutrino, and the "
            f"file has no such record at the level {level}. In a column map, name them under "
            "[particles] or [truth]. For the discriminant alone, give the sample no process."
        )
    record = source.record(level)
    leptons = accept([record.leptons(settings.dressing_cone, with_tau_decays=False)], _NO_CUT)
    neutrinos = accept([record.neutrinos()], _NO_CUT)
    chosen, neutrino, charge = _assign(leptons, neutrinos)
    return TrueDecays(leptons, chosen, neutrino, charge, bad=leptons.bad | neutrinos.bad)


def true_decays(source: Source) -> TrueDecays:
    """Find the generator's W and Z, once for each chunk. An event with a τ has no candidate."""
    return source.derived(_true_decays)


def label_events(source: Source, settings: WZSettings, model: Model) -> Scored:
    """Give each event's true decays their ratios."""
    decays = true_decays(source)
    cutflow = Cutflow(source.count)
    cutflow.require("finite input", ~decays.bad, Status.BAD_INPUT)
    cutflow.require("a W and a Z", decays.chosen.channel >= 0)
    ratios = ratio_source(WZ, source, settings, model, cutflow, decays.charge)
    passed = np.flatnonzero(cutflow.alive)
    features = decays.features(source, passed)
    at_threshold = label_origin(source, settings) == "weights"
    columns = ratio_columns(ratios, features, at_threshold=at_threshold)
    further = {
        "charge": decays.charge[passed],
        "channel": decays.chosen.channel[passed],
        **index_columns(decays.leptons, decays.chosen.rows[passed], LEPTONS),
    }
    return scored_candidates(source, cutflow, columns, features, _STORED_FEATURES, further)


def inside_region(source: Source, region: WZRegion) -> Array:
    """Mark the events whose true decays pass the cuts, with the neutrino in place of MET."""
    decays = true_decays(source)
    cutflow = Cutflow(source.count)
    selection.apply_region(decays.leptons, decays.chosen, decays.neutrino[:, :2], region, cutflow)
    return cutflow.alive
