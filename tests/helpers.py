"""Small events and files for the tests."""

import importlib.util
import itertools
import json

import awkward as ak
import numpy as np
import pytest
import uproot
import vector
from coffea.nanoevents import NanoEventsFactory

from coffea_pol.diboson import amplitudes, production
from coffea_pol.physics import kinematics as kin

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


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


def assert_same_histograms(folder, reference):
    found, expected = histograms(folder), histograms(reference)
    assert set(found) == set(expected)
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=1e-10, atol=1e-12, err_msg=name)


def assert_same_outputs(folder, reference):
    names = {p.name for p in (reference / "friends").iterdir()}
    assert {p.name for p in (folder / "friends").iterdir()} == names
    for name in names:
        assert_same_columns(friend(folder, name), friend(reference, name))
    assert_same_histograms(folder, reference)
    for key in ("events_read", "events_selected", "status"):
        assert summary_of(folder)[key] == summary_of(reference)[key]


def write_slices(columns, folder, edges, name="part{:03}.root"):
    """One file for the events between each two edges."""
    folder.mkdir(parents=True, exist_ok=True)
    return [
        write_events(folder / name.format(n), {k: v[start:stop] for k, v in columns.items()})
        for n, (start, stop) in enumerate(itertools.pairwise(edges))
    ]


def add_runs(path, **columns):
    with uproot.update(path) as file:
        file.mktree("Runs", {name: np.atleast_1d(values) for name, values in columns.items()})
    return path


def as_data(columns):
    return {
        k: v
        for k, v in columns.items()
        if not k.startswith(("gen", "Gen", "LHE", "Born", "Coffea"))
    }


def with_gluon(start, end, gluon, bosons, couplings, polarisations=None):
    """Compute the amplitudes of one quark line with a gluon, as (its polarisation, 9)."""
    batch = np.zeros(1, amplitudes.BATCH).view(np.recarray)[0]
    production.set_lane(batch, 0, start, end, gluon)
    if polarisations is not None:
        batch.gluon_polarisations[..., 0] = polarisations
    amplitudes.prepare_lines(batch, bosons, 1)
    amplitudes.real(batch, bosons, couplings, 1)
    return (batch.amplitudes[..., 0] @ [1, 1j]).reshape(2, 9)
