"""Values that are not finite, in the wrong unit, or beyond the limits; and faulty models."""

import json

import awkward as ak
import numpy as np
import onnx
import pytest
from helpers import branches, four_leptons, friend, histograms, nanoevents, vectors, write_events
from onnx import TensorProto, helper

from coffea_pol import ttbar, zz
from coffea_pol.core.errors import InputError, ModelError
from coffea_pol.workflows.run import run
from coffea_pol.zz.pair import ZZ

pytestmark = pytest.mark.usefixtures("quick")


@pytest.mark.parametrize(
    ("analysis", "prefix", "names"),
    [
        ("zz", "ZZPol", ["Muon_pt", "Muon_eta", "Muon_mass", "genWeight"]),
        ("ttbar", "TTPair", ["Jet_pt", "Jet_phi", "MET_pt", "MET_phi", "genWeight"]),
    ],
)
def test_values_not_finite_are_counted_and_reach_no_bin(analysis, prefix, names, request, tmp_path):
    columns = branches(sample := request.getfixturevalue(f"{analysis}_file"))
    run(analysis, sample, tmp_path / "clean")
    status = friend(tmp_path / "clean")[f"{prefix}_status"]
    rows = iter(np.flatnonzero((status == 0) & (ak.num(columns["Muon_pt"]) > 0).to_numpy()))
    spoilt = np.zeros(len(status), bool)
    for name in names:
        for value in (np.nan, np.inf, -np.inf):
            is_this_event = np.arange(len(status)) == next(rows)
            columns[name] = columns[name] + np.where(is_this_event, value, 0).astype(np.float32)
            spoilt |= is_this_event
    summary = run(analysis, write_events(tmp_path / "a.root", columns), tmp_path / "a")
    assert summary["status"][prefix]["bad_input"] == spoilt.sum() == 3 * len(names)
    assert all(np.isfinite(values).all() for values in friend(tmp_path / "a").values())
    run(
        analysis,
        write_events(tmp_path / "b.root", {k: v[~spoilt] for k, v in columns.items()}),
        tmp_path / "b",
    )
    # Both files sum the same numbers, so only the rounding of doubles may differ.
    for name, expected in histograms(tmp_path / "b").items():
        np.testing.assert_allclose(
            histograms(tmp_path / "a")[name], expected, rtol=1e-12, atol=1e-15
        )


def test_negative_masses_and_leptons_without_pt_change_nothing(zz_file):
    events = nanoevents(zz_file, entry_stop=300)
    muons = ak.zip({k: events.Muon[k] for k in ("pt", "eta", "phi", "mass", "charge")})
    expected = zz.attach(events, muons=muons).ZZPol.LL.to_numpy()
    padding = ak.zip({k: np.full((300, 1), k == "charge", float) for k in muons.fields})
    odd = ak.concatenate([ak.with_field(muons, muons.mass - 1e-3, "mass"), padding], axis=1)
    found = zz.attach(events, muons=odd).ZZPol.LL.to_numpy()
    np.testing.assert_array_equal(found.mask, expected.mask)
    # The network works in float32, whose step near 1 is 1e-7. This allows a hundred such steps.
    np.testing.assert_allclose(found.compressed(), expected.compressed(), atol=1e-5)


def test_mev_and_a_pair_of_two_flavours_are_refused(ttbar_file):
    with pytest.raises(InputError, match="Are they in MeV"):
        zz.predict(vectors(1e3 * four_leptons(1, 1)))
    with pytest.raises(InputError, match="a pair has two flavours"):
        zz.predict(vectors(four_leptons(1, 1), pdgId=np.array([[-11, 13, -13, 11]])))
    events = nanoevents(ttbar_file, entry_stop=50)
    met = ak.zip({"pt": 1e3 * events.MET.pt, "phi": events.MET.phi})
    with pytest.raises(InputError, match=r"missing momenta .* MeV"):
        ttbar.attach(events, met=met)
    with pytest.raises(InputError, match=r"missing momenta .* MeV"):
        ttbar.predict(events.LHEPart[:, [1, 6]], events.LHEPart[:, [3, 8]], met)


@pytest.mark.parametrize(
    ("count", "message"),
    [(65, "65 leptons in the acceptance"), (20_001, "20,001 entries")],
)
def test_too_many_objects(zz_columns, tmp_path, count, message):
    row = np.flatnonzero(ak.num(zz_columns["Muon_pt"]) == 4)[:1]
    columns = {k: v[row] for k, v in zz_columns.items()}
    columns |= {
        k: ak.from_regular(v[:, np.zeros(count, int)])
        for k, v in columns.items()
        if k.startswith("Muon")
    }
    with pytest.raises(InputError, match=rf"a\.root.*{message}"):
        run("zz", write_events(tmp_path / "a.root", columns), tmp_path / "out")


def logarithm_model(path, kind=TensorProto.FLOAT, events="events"):
    """Write a model that gives log(cos θ), and so NaN for half of the events."""
    ports = [[helper.make_tensor_value_info(name, kind, [events, 1])] for name in "xy"]
    graph = helper.make_graph([helper.make_node("Log", ["x"], ["y"])], "log", *ports)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    card = {"format_version": 1, "task": "zz", "name": "log", "frame": ZZ.frame, "valid_range": {}}
    card |= {"inputs": ["cos_theta"], "outputs": ["LL"]}
    helper.set_model_props(model, {"coffea_pol.card": json.dumps(card)})
    onnx.save(model, path)
    return path


def test_a_models_nan_is_a_status_and_its_types_are_checked(tmp_path):
    leptons = vectors(four_leptons(2))
    found = zz.predict(leptons, logarithm_model(tmp_path / "a.onnx"))
    backward = zz.features(leptons, ["cos_theta"]).cos_theta < 0
    assert found.status.tolist() == ak.where(backward, zz.Status.OUT_OF_RANGE.value, 0).tolist()
    assert ak.any(backward)
    for odd in ({"kind": TensorProto.DOUBLE}, {"events": 1}):
        with pytest.raises(ModelError, match=r"b\.onnx: its graph must map float32"):
            zz.predict(leptons, logarithm_model(tmp_path / "b.onnx", **odd))
