"""Your own tt̄ selection, with one b tag, as a hook. Every event that it keeps gets its tops.

    coffea-pol ttbar FILE.root -o out --hook processors/ttbar_own_selection.py:objects --no-cuts \\
        --set shifts.JesUp.jets=1.02 --set shifts.JesDown.jets=0.98

The hook is called again for each shift, so that events cross these cuts.
"""

import awkward as ak


def objects(events):
    electrons = events.Electron[events.Electron.cutBased >= 3]
    muons = events.Muon[events.Muon.mediumId & (events.Muon.pfRelIso04_all < 0.15)]
    leptons = ak.with_name(ak.concatenate([electrons, muons], axis=1), "PtEtaPhiMCandidate")
    leptons = leptons[(leptons.pt > 15) & (abs(leptons.eta) < 2.4)]

    jets = events.Jet[(events.Jet.pt > 30) & (abs(events.Jet.eta) < 2.4)]
    jets = jets[ak.all(jets.metric_table(leptons) > 0.4, axis=2)]

    is_dilepton = (ak.num(leptons) == 2) & (ak.sum(leptons.charge, axis=1) == 0)
    has_jets = (ak.num(jets) >= 2) & ak.any(jets.btagDeepFlavB > 0.3, axis=1)
    # All the jets are given, since the second b jet is often among the untagged ones.
    return {"leptons": leptons, "jets": jets, "mask": is_dilepton & has_jets}
