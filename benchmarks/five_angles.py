"""Boosted trees for LL on the five angles that ATLAS uses, and a hook that gives their score."""

import itertools
import os
from pathlib import Path

import awkward as ak
import lightgbm
import numpy as np
import vector
from coffea.nanoevents import NanoEventsFactory

from coffea_pol import zz

FOLDER = "FIVE_ANGLES_FOLDER"
COLUMN = "five_angles"
# The settings that are tried: the leaves of a tree, and the least events in a leaf.
_LEAVES = (31, 127)
_LEAF_SIZES = (50, 500)


def angles(leptons):
    """Compute the five angles of arXiv:2310.04350, as (events, 5), from ℓ₁⁺, ℓ₁⁻, ℓ₂⁺ and ℓ₂⁻.

    They are each ℓ⁻'s cos θ in its boson's frame, the first boson's cos θ* and each pair's Δφ. The
    last three are in the four-lepton frame, and the first boson has the larger |y|.
    """
    components = {name: ak.to_numpy(getattr(leptons, name)) for name in ("px", "py", "pz")}
    components["E"] = np.sqrt(sum(each**2 for each in components.values()))
    in_lab = [vector.array({name: c[:, n] for name, c in components.items()}) for n in range(4)]
    pairs = [in_lab[:2], in_lab[2:]]
    total = in_lab[0] + in_lab[1] + in_lab[2] + in_lab[3]
    by_boson = []
    for pair in pairs:
        plus, minus = (lepton.boostCM_of_p4(total) for lepton in pair)
        boson = plus + minus
        decay = np.cos(minus.boostCM_of_p4(boson).deltaangle(boson))
        by_boson.append([decay, np.abs(plus.deltaphi(minus)), boson.costheta])
    rapidities = [np.abs((plus + minus).rapidity) for plus, minus in pairs]
    first, second = np.where(rapidities[0] > rapidities[1], by_boson, by_boson[::-1])
    return np.column_stack([*first, *second[:2]])


def _selected(path):
    """Return a file's events, a mask of the selected ones, and their angles."""
    events = NanoEventsFactory.from_root({str(path): "Events"}).events()
    leptons = zz.select(events)
    is_selected = ~ak.to_numpy(ak.is_none(leptons))
    return events, is_selected, angles(ak.drop_none(leptons, axis=0))


def _labelled(path, process, k_factor, settings):
    """Tabulate the selected events' angles, their weight as LL and that as the other states."""
    events, is_selected, table = _selected(path)
    ratios = zz.attach(events, process=process, **settings).GenZZPol
    weights = k_factor * ak.to_numpy(events.genWeight) / len(events)
    as_ll, as_rest = (
        weights * sum(ak.fill_none(ratios[state], 0).to_numpy() for state in states)
        for states in (["LL"], ["LT", "TL", "TT"])
    )
    return np.column_stack([table, as_ll[is_selected], as_rest[is_selected]])


def train(samples, k_factors, settings):
    """Train on a sample of each process, and keep the trees that do best on a fifth of the events.

    Each event is in both classes, by its weights. That has less noise than polarised samples.
    """
    parts = [_labelled(path, name, k_factors[name], settings) for name, path in samples.items()]
    table = np.random.default_rng(0).permutation(np.concatenate(parts))
    table = table[table[:, -2:].sum(axis=1) > 0]
    signal, background = (table[:, -2:] / table[:, -2:].mean(axis=0)).T
    weights = signal + background
    trials = []
    for leaves, leaf_size in itertools.product(_LEAVES, _LEAF_SIZES):
        fitting, judging = (
            lightgbm.Dataset(table[rows, :-2], (signal / weights)[rows], weight=weights[rows])
            for rows in np.split(np.arange(len(table)), [len(table) * 4 // 5])
        )
        options = {"objective": "cross_entropy", "seed": 1, "verbosity": -1}
        options |= {"num_leaves": leaves, "min_data_in_leaf": leaf_size}
        stop = lightgbm.early_stopping(20, verbose=False)
        trees = lightgbm.train(options, fitting, 1000, [judging], callbacks=[stop])
        loss = trees.best_score["valid_0"]["cross_entropy"]
        print(f"{leaves} leaves of {leaf_size} events: {trees.best_iteration} trees, {loss=:.5f}")
        trials.append((loss, trees))
    _, best = min(trials, key=lambda trial: trial[0])
    best.save_model(trees_path())


def trees_path():
    """Return the file of the trained trees."""
    return Path(os.environ[FOLDER]) / "five_angles.txt"


def _scores_path(events):
    """Name the file of a sample's scores by its luminosity block, which follows from its seed."""
    return Path(os.environ[FOLDER]) / f"five_angles_{events.luminosityBlock[0]}.npy"


def store_scores(path):
    """Score a sample once, for all the templates that will read it."""
    events, is_selected, table = _selected(path)
    values = np.full(len(events), np.nan)
    values[is_selected] = lightgbm.Booster(model_file=trees_path()).predict(table)
    np.save(_scores_path(events), values)


def scores(events):
    """Give each event its stored score."""
    return {"columns": {COLUMN: np.load(_scores_path(events))[ak.to_numpy(events.event) - 1]}}
