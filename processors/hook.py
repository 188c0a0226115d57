"""Your own objects, event mask and weights, for the commands.

    coffea-pol zz FILE.root -o out --hook processors/hook.py:objects

Triggers, luminosity masks and scale factors go here. Return only what you want to replace.
The same hook serves `ttbar`, `templates`, `train` and `compare`.
"""

import awkward as ak


def objects(events):
    electrons = events.Electron[events.Electron.cutBased >= 2]
    muons = events.Muon[events.Muon.mediumId & (events.Muon.pfRelIso04_all < 0.15)]
    found = {
        "electrons": electrons,
        "muons": ak.with_field(muons, muons.pt * 1.001, "pt"),  # your momentum correction
        "mask": ak.any(electrons.pt > 25, axis=1) | ak.any(muons.pt > 22, axis=1),  # your trigger
    }
    if "genWeight" in events.fields:
        found["weights"] = 0.98 ** ak.num(electrons)  # your scale factors; they multiply genWeight
    return found
