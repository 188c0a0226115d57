"""Small events and files for the tests."""

import importlib.util

import awkward as ak
import numpy as np
import pytest
import uproot
import vector
from coffea.nanoevents import NanoEventsFactory

from coffea_pol.core import kinematics as kin

M_Z = 91.1535
STATES = ("LL", "LT", "TL", "TT")
needs_torch = pytest.mark.skipif(
    not all(
        map(importlib.util.find_spec, ("torch", "onnxscript", "lightgbm", "optuna", "xgboost"))
    ),
    reason="needs the train extra",
)


def nanoevents(path, mode="virtual", **options):
    return NanoEventsFactory.from_root({str(path): "Events"}, mode=mode, **options).events()


def vectors(p, **more):
    fields = dict(zip(("px", "py", "pz", "E"), np.moveaxis(p, -1, 0), strict=True))
    return ak.zip(fields | more, with_name="Momentum4D", behavior=vector.backends.awkward.behavior)


def four_leptons(seed, count=20, m4l=260.0, pt=40.0, rapidity=0.5, masses=(M_Z, M_Z)):
    """Isotropic decays, (count, 4, 4). One seed gives the same angles at any pT and rapidity."""
    rng = np.random.default_rng(seed)
    mass = np.full(count, float(m4l))
    bosons = kin.decay(kin.along_beam(mass, 0 * mass), kin.isotropic(rng, count), *masses)
    p = np.stack([x for z in bosons for x in kin.decay(z, kin.isotropic(rng, count), 0, 0)], axis=1)
    p = kin.boost(p, kin.on_shell(np.array([[[pt, 0.0, 0.0]]]), m4l))
    return kin.boost(p, kin.along_beam(np.ones((1, 1)), np.full((1, 1), rapidity)))


def table(ratios):
    return np.stack([ak.to_numpy(ratios[state], allow_missing=False) for state in STATES], axis=1)


def branches(path):
    """A file's events as a dict from which `write_events` can make another file."""
    with uproot.open(path) as file:
        arrays = file["Events"].arrays(how=dict)
    counters = {"n" + name.split("_")[0] for name in arrays}
    return {name: values for name, values in arrays.items() if name not in counters}


def write_events(path, columns, tree="Events"):
    """As NanoAOD's TTree: jagged `X_y` branches share the counter `nX`."""
    groups = {}
    for name, values in columns.items():
        values = ak.Array(values)
        if values.ndim == 2 and "_" in name:
            group, field = name.split("_", 1)
            groups.setdefault(group, {})[field] = values
        else:
            groups[name] = values
    with uproot.recreate(path) as file:
        file.mktree(tree, {k: ak.zip(v) if isinstance(v, dict) else v for k, v in groups.items()})
    return path


def friend(folder, name=None):
    (path,) = (folder / "friends").glob(name or "*")
    with uproot.open(path) as file:
        assert file.classname_of("Friends") == "TTree"
        return file["Friends"].arrays(library="np")


def histograms(folder):
    with uproot.open(folder / "histograms.root") as file:
        return {
            name: np.array([h.values(flow=True), h.variances(flow=True)])
            for name, h in file.items(filter_classname="TH1D", cycle=False)
        }


def assert_same_columns(found, expected):
    assert list(found) == list(expected)
    for name, values in expected.items():
        np.testing.assert_array_equal(found[name], values, err_msg=name, strict=True)
