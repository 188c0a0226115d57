"""Hooks that give rivals of `WZPol`: boosted trees on its own inputs, and the true neutrino."""

import functools
import os
from pathlib import Path

import awkward as ak
import lightgbm
import numpy as np
from coffea.nanoevents import NanoEventsFactory

from coffea_pol import wz
from coffea_pol.diboson.constants import STATES
from coffea_pol.diboson.features import COMPONENTS
from coffea_pol.wz.visible import INPUTS, VisibleFeatures

FOLDER = "WZ_TREES_FOLDER"
# Each classifier's signal and background.
TASKS = {
    "LL": (["LL"], ["LT", "TL", "TT"]),
    "mixed": (["LT", "TL"], ["TT"]),
    "of_mixed": (["LT"], ["TL"]),
}


def _inputs(events):
    """Return the discriminant's inputs of the selected events, and a mask of those."""
    leptons = wz.select(events)
    selected = ~ak.to_numpy(ak.is_none(leptons))
    leptons = ak.drop_none(leptons, axis=0)
    momenta = np.stack([leptons[name].to_numpy() for name in COMPONENTS], axis=-1)
    codes = leptons.pdgId.to_numpy()
    met = np.column_stack([events.MET.px.to_numpy(), events.MET.py.to_numpy()])[selected]
    is_one_flavour = np.abs(codes[:, 0]) == np.abs(codes[:, 1])
    features = VisibleFeatures(momenta, met, -np.sign(codes[:, 0]), is_one_flavour, 13e3)
    return features.matrix(INPUTS), selected


def _path(name):
    return Path(os.environ[FOLDER]) / f"wz_{name}.txt"


def train(sample):
    """Each event is in both classes, by its weights. That has less noise than polarised samples."""
    events = NanoEventsFactory.from_root({str(sample): "Events"}).events()
    table, selected = _inputs(events)
    truth = wz.attach(events).GenWZPol[selected]
    for name, classes in TASKS.items():
        signal, background = (sum(ak.fill_none(truth[s], 0).to_numpy() for s in c) for c in classes)
        both = signal + background
        rows = np.flatnonzero(both > 0)
        fitting, stopping = (
            lightgbm.Dataset(table[part], signal[part] / both[part], weight=both[part])
            for part in np.split(rows, [len(rows) * 9 // 10])
        )
        settings = {"objective": "cross_entropy", "num_leaves": 127, "seed": 1, "verbosity": -1}
        stop = lightgbm.early_stopping(20, verbose=False)
        trained = lightgbm.train(
            settings | {"num_threads": 1}, fitting, 1000, [stopping], callbacks=[stop]
        )
        trained.save_model(_path(name))


@functools.cache
def _trees(name):
    return lightgbm.Booster(model_str=_path(name).read_text())


def trees(events):
    table, selected = _inputs(events)
    columns = {name: np.full(len(selected), np.nan) for name in TASKS}
    for name, values in columns.items():
        values[selected] = _trees(name).predict(table, num_threads=1)
    return {"columns": columns}


def true_neutrino(events):
    """Give the measured leptons the generator's neutrino. An event with no ratio keeps `WZPol`."""
    leptons = wz.select(events)
    neutrino = events.GenPart[:, -3][["pt", "eta", "phi"]]
    exact = wz.predict_weights(leptons, neutrino, at_threshold=True)
    expected = wz.predict(leptons, events.MET)
    ll, lt, tl, tt = (
        ak.fill_none(ak.where(exact.status == 0, exact[state], expected[state]), np.nan).to_numpy()
        for state in STATES
    )
    return {"columns": {"LL": ll, "mixed": (lt + tl) / (lt + tl + tt), "of_mixed": lt / (lt + tl)}}
