"""The worked measurement's corrections and its control sample. The sizes are invented."""

import awkward as ak
import numpy as np
from coffea.analysis_tools import Weights

ISOLATED = 0.25
# An isolated fake muon for every four that are not.
FAKE_FACTOR = 0.25


def corrections(events):
    """Make the event weight. Each variation in it becomes a nuisance of the same name."""
    muons = events.Muon
    electrons = events.Electron
    softest = ak.fill_none(ak.min(ak.concatenate([muons.pt, electrons.pt], axis=1), axis=1), 50)
    relative_errors = {
        "muon_id": ak.sum(0.002 + 0.05 / muons.pt, axis=1),
        "muon_isolation": ak.sum(0.08 / muons.pt, axis=1),
        "muon_statistics": 0.002 * ak.num(muons),
        "electron_id": ak.sum(0.005 + 0.15 / electrons.pt, axis=1),
        "electron_reconstruction": ak.sum(0.003 * (1 + abs(electrons.eta)), axis=1),
        "trigger": 0.2 / softest,
        "pileup": 0.002 * (ak.num(muons) + 2 * ak.num(electrons)),
    }
    if events.metadata["era"] == "2017":
        relative_errors["prefiring"] = 0.01 * ak.sum(abs(electrons.eta) > 2, axis=1)
    weights = Weights(len(events))
    weights.add("generator", events.genWeight)
    for name, error in relative_errors.items():
        # Our pseudo-data need no correction, so each scale factor is 1.
        weights.add(name, np.ones(len(events)), 1 + error.to_numpy(), 1 - error.to_numpy())
    return weights


def measured(events):
    """Give the simulation its weights, and a column for a variation of the theory."""
    if "genWeight" not in events.fields:
        return {}
    hardest = ak.max(events.LHEPart.pt, axis=1, mask_identity=False)
    return {"weights": corrections(events), "columns": {"tilt": 1 + 0.1 * np.log(hardest / 70)}}


def control(events):
    """Select events with one muon that is not isolated, and weight them by the fake factor."""
    not_isolated = events.Muon[events.Muon.pfRelIso04_all > ISOLATED]
    pt = ak.fill_none(ak.firsts(not_isolated.pt), np.nan)
    columns = {
        "fake_factor": np.full(len(events), FAKE_FACTOR),
        "fake_factor_up": FAKE_FACTOR * (pt / 50) ** 0.2,
    }
    return measured(events) | {"mask": ak.num(not_isolated) == 1, "columns": columns}
