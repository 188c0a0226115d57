"""`cuts=False`: the leptons and jets of events that the user has already selected.

Any event with two leptons and two jets is kept. Objects that the model has not learned from are
hidden from it, but only for as long as two others remain.
"""

import math

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.inputs.source import Source
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.particles import (
    ETA,
    FLAVOURS,
    PDG_ID,
    PT,
    Accepted,
    Particles,
    accept,
)
from coffea_pol.ttbar.jet_pairs import PT_CUTS
from coffea_pol.ttbar.selection import (
    SelectedObjects,
    Selection,
    hardest_leptons,
    start_cutflow,
    with_clean_jets,
)
from coffea_pol.ttbar.settings import TTbarSettings

_EVERYTHING = [(0.0, math.inf)]
# The jets that `default` usually sees: the least pT in GeV, largest |η|, and least ΔR to a lepton.
_USUAL_PT = PT_CUTS[0]
_USUAL_ETA = 2.5
_USUAL_SEPARATION = 0.4
# In GeV: the cut that most analyses make on their jets.
_COMMON_PT_CUT = 30.0
# A jet this near to a lepton is that lepton, which NanoAOD lists among the jets too.
_SAME_OBJECT = 0.2
_ID_SETTINGS = {"electrons": "electron_id", "muons": "muon_id", "jets": "jet_id"}


def select(source: Source, settings: TTbarSettings) -> tuple[Selection, Cutflow]:
    """Choose each event's leptons and the jets that the model sees, and make no cut on them."""
    leptons = accept(_leptons(source, settings), _EVERYTHING)
    all_jets = source.jets(settings)
    if _has_our_identification(source, settings, "jets"):
        all_jets = all_jets._replace(usable=np.ones_like(all_jets.usable))
    jets = accept([all_jets], _EVERYTHING, "jets")
    met = source.met(settings)

    lepton_rows = hardest_leptons(leptons)
    chosen = with_clean_jets(leptons, lepton_rows, jets, _USUAL_SEPARATION)
    same_object = 0.0 if source.level == "lhe" else _SAME_OBJECT  # a quark is never a lepton
    is_no_lepton = with_clean_jets(leptons, lepton_rows, jets, same_object).clean
    softest_pt = _keep_usual_jets(jets, is_no_lepton, chosen)

    cutflow = start_cutflow(source, leptons, jets, met)
    cutflow.require("two leptons", lepton_rows[:, 0] >= 0)
    cutflow.require("two jets besides the leptons", chosen.clean_count >= 2)
    # A softer jet shows that the cut was lower. Only the event's own count, so no chunk matters.
    pt_cuts = np.minimum(_jet_pt_cut(source, settings), softest_pt[cutflow.alive])
    return Selection.of(source, settings, leptons, jets, met, chosen, cutflow, pt_cuts), cutflow


def _jet_pt_cut(source: Source, settings: TTbarSettings) -> float:
    """Return the pT cut that the jets passed, as the user states it or as is likeliest."""
    if settings.own_jet_pt_min is not None:
        return settings.own_jet_pt_min
    if source.own_objects("jets") is None and source.stored_collection("jets"):
        source.choose("own_jet_pt_min", f"{_USUAL_PT:g}", "the jets are the file's collection")
        return _USUAL_PT
    source.choose("own_jet_pt_min", f"{_COMMON_PT_CUT:g}", "assumed, as the usual cut")
    return _COMMON_PT_CUT


def _has_our_identification(source: Source, settings: TTbarSettings, name: str) -> bool:
    """Tell whether some objects are the file's, under requirements that the user did not choose."""
    setting = _ID_SETTINGS[name]
    is_default = getattr(settings, setting) == type(settings).model_fields[setting].default
    return is_default and source.own_objects(name) is None and bool(source.stored_collection(name))


def _leptons(source: Source, settings: TTbarSettings) -> list[Particles]:
    """Return the electrons and the muons. Our identification lapses where it leaves fewer than two.

    It cannot simply be dropped, since a file also lists jets that look a little like leptons.
    """
    lists = source.leptons(with_tau_decays=True)
    events = np.concatenate([leptons.event_of_rows()[leptons.usable] for leptons in lists])
    has_too_few = np.bincount(events, minlength=source.count) < 2
    return [
        leptons._replace(usable=leptons.usable | has_too_few[leptons.event_of_rows()])
        if _has_our_identification(source, settings, name)
        else leptons
        for name, leptons in zip(FLAVOURS, lists, strict=True)
    ]


@kernel
def _keep_usual_jets(jets: Accepted, is_no_lepton: Array, chosen: SelectedObjects) -> Array:
    """Leave as `chosen.clean` the usual jets, and as many others as it takes to make two.

    Of those others the central ones come first, then the tagged, and then the harder. Return the
    pT of each event's softest jet that is kept.
    """
    table = jets.rows
    softest_pt = np.full(len(chosen.leptons), math.inf)
    for event in range(len(softest_pt)):
        rows = range(jets.offsets[event], jets.offsets[event + 1])
        count = 0
        for row in rows:
            chosen.clean[row] &= table[row, PT] > _USUAL_PT and abs(table[row, ETA]) < _USUAL_ETA
            count += chosen.clean[row]
        while count < 2:
            best_row = -1
            best = (False, False, -math.inf)
            for row in rows:
                rank = (abs(table[row, ETA]) < _USUAL_ETA, table[row, PDG_ID] != 0, table[row, PT])
                if is_no_lepton[row] and not chosen.clean[row] and rank > best:
                    best_row = row
                    best = rank
            if best_row < 0:
                break
            chosen.clean[best_row] = True
            count += 1
        chosen.clean_count[event] = count
        chosen.tag_count[event] = 0
        for row in rows:
            if chosen.clean[row]:
                chosen.tag_count[event] += table[row, PDG_ID] != 0
                softest_pt[event] = min(softest_pt[event], table[row, PT])
    return softest_pt
