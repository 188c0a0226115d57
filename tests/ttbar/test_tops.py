"""`TTSystem` and `GenTTSystem` in the analysis, the tops as vectors, and purity against score."""

import re

import awkward as ak
import numpy as np
import pytest
from helpers import as_data, branches, histograms, nanoevents, write_events

from coffea_pol import ttbar
from coffea_pol.core.calibration import Forecasts, calibration_rows, describe_miscalibration
from coffea_pol.core.errors import InputError, ModelError
from coffea_pol.ttbar.expected_tops import SYSTEM_FIELDS
from coffea_pol.workflows.run import run

pytestmark = pytest.mark.usefixtures("quick")


@pytest.fixture(scope="module")
def attached(ttbar_file):
    return ttbar.attach(nanoevents(ttbar_file))


def test_every_selected_event_has_tops_that_follow_the_generators(attached):
    assert attached.TTSystem.status.tolist() == attached.TTPair.status.tolist()
    assert ak.all(attached.GenTTSystem.status == 0)
    events = attached[attached.TTPair.status == 0]
    # A mix-up of events or of the two tops would leave no correlation, or a negative one.
    for name in ("m_tt", "top_pt", "antitop_pt", "top_eta", "antitop_eta", "cos_phi", "cos_nn"):
        assert ak.corr(events.TTSystem[name], events.GenTTSystem[name]) > 0.5, name
    for name in ("top_phi", "antitop_phi"):
        assert ak.mean(np.cos(events.TTSystem[name] - events.GenTTSystem[name])) > 0.5


def test_the_generators_tops_are_not_repeated_under_a_name(attached):
    named = ttbar.attach(attached, name="Up")
    assert set(named.fields) - set(attached.fields) == {"TTPair_Up", "TTSystem_Up", "GenTTPair_Up"}


def test_a_model_without_tops_borrows_them_unless_the_masses_are_unknown(
    ttbar_file, attached, tmp_path
):
    events = nanoevents(ttbar_file)
    assert ttbar.attach(events, model="smeared").TTSystem.tolist() == attached.TTSystem.tolist()
    assert "TTSystem" not in ttbar.attach(events[:50], model="unknown_masses").fields
    assert "TTSystem" not in ttbar.attach(events[:50], tops=False).fields
    summary = run("ttbar", ttbar_file, tmp_path, level="lhe")
    assert (summary["model"]["name"], summary["tops_model"]["name"]) == ("parton", "default")
    assert summary["status"]["TTSystem"] == summary["status"]["TTPair"]
    assert any("TTSystem is from the model default" in note for note in summary["notes"])


def test_tops_from_four_vectors_are_those_of_attach(ttbar_file):
    events = ttbar.attach(nanoevents(ttbar_file), level="lhe", model="default", btag=False)
    events = events[events.TTPair.status == 0]
    chosen = ttbar.objects(events, leptons=events.LHEPart, jets=events.LHEPart)
    neutrinos = events.LHEPart[(abs(events.LHEPart.pdgId) > 10) & (events.LHEPart.pdgId % 2 == 0)]
    neutrinos = neutrinos[abs(neutrinos.pdgId) < 20]
    met = ak.zip({"px": ak.sum(neutrinos.px, axis=1), "py": ak.sum(neutrinos.py, axis=1)})
    leptons = ak.concatenate([chosen.lepton_plus[:, None], chosen.lepton_minus[:, None]], axis=1)
    jets = ak.concatenate([chosen.jet_minus[:, None], chosen.jet_plus[:, None]], axis=1)
    jets = ak.mask(jets, np.arange(len(events)) > 0)
    found = ttbar.predict_tops(jets, leptons, met, quarks=True)
    assert found.status[:2].tolist() == [ttbar.Status.NO_CANDIDATE, ttbar.Status.OK]
    assert found.score.tolist() == ttbar.predict(jets, leptons, met).score.tolist()
    with pytest.raises(ModelError, match="gives no tops"):
        ttbar.predict_tops(jets, leptons, met, "smeared")
    expected = events.TTSystem
    for name in SYSTEM_FIELDS:
        values = [ak.to_numpy(each[name][1:], allow_missing=False) for each in (found, expected)]
        # coffea sums MET in single precision, which now and then moves a solution.
        assert np.isclose(*values, rtol=1e-3, atol=1e-3).mean() > 0.99, name


@pytest.mark.parametrize("mode", ["virtual", "dask"])
def test_the_objects_add_to_coffeas_own(ttbar_file, attached, mode):
    if mode == "dask":
        pytest.importorskip("dask_awkward")
    events = ttbar.attach(nanoevents(ttbar_file, mode))
    chosen = ttbar.objects(events)
    first_jet = ak.firsts(events.Jet)
    found = {
        "m_bl": (chosen.jet_minus + chosen.lepton_minus).mass,
        "sum_pz": (chosen.top + first_jet).pz,
        "reverse_pz": (first_jet + chosen.top).pz,
        "delta_r": chosen.antitop.delta_r(first_jet),
        "tag": chosen.jet_plus.btagDeepFlavB,
        "charge": chosen.lepton_plus.charge,
    }
    if mode == "dask":
        found = {name: values.compute(scheduler="sync") for name, values in found.items()}

    is_selected = ak.to_numpy(attached.TTPair.status == 0)
    pair, system, jets = (attached[name][is_selected] for name in ("TTPair", "TTSystem", "Jet"))
    jet = jets[:, 0]
    pz = system.top_pt * np.sinh(system.top_eta) + jet.pt * np.sinh(jet.eta)
    delta_phi = np.arccos(np.cos(system.antitop_phi - jet.phi))
    expected = {
        "m_bl": pair.m_bl_minus,
        "sum_pz": pz,
        "reverse_pz": pz,
        "delta_r": np.hypot(system.antitop_eta - jet.eta, delta_phi),
        "tag": jets.btagDeepFlavB[ak.singletons(pair.jet_plus)][:, 0],
        "charge": np.ones(len(pair)),
    }
    for name, values in found.items():
        assert ak.is_none(values).tolist() == (~is_selected).tolist()
        # coffea adds in single precision.
        assert values[is_selected].tolist() == pytest.approx(expected[name].tolist(), 5e-3, 0.01)


def test_objects_refuses_other_jets(attached):
    with pytest.raises(InputError, match="does not point into these jets and leptons"):
        ttbar.objects(attached, jets=attached.Jet[:, ::-1])
    with pytest.raises(InputError, match="does not point into these jets"):
        ttbar.objects(attached, jets=attached.Jet[:, :1])
    with pytest.raises(InputError, match="no TTPair_Up"):
        ttbar.objects(attached, name="Up")


def test_a_run_reports_the_tops_and_purity_against_score(ttbar_file, attached, tmp_path):
    summary = run("ttbar", ttbar_file, tmp_path / "out", chunk_size=3000)
    events = attached[attached.TTPair.status == 0]
    counts, _ = np.histogram(ak.to_numpy(events.TTSystem.m_tt), 36, (300, 1200))
    np.testing.assert_array_equal(histograms(tmp_path / "out")["m_tt/all"][0, 1:-1], counts)

    score = ak.to_numpy(events.TTPair.score).astype(float)
    is_same = [events.TTPair[jet] == events.GenTTPair[jet] for jet in ("jet_plus", "jet_minus")]
    is_right = ak.to_numpy(ak.fill_none(is_same[0] & is_same[1], False))
    assert sum(band["events"] for band in summary["calibration"]) == len(events)
    for band in summary["calibration"]:
        inside = (score >= band["low"]) & ((score < band["high"]) | (band["high"] == 1))
        purity = is_right[inside].mean()
        binomial_error = np.sqrt(purity * (1 - purity) / inside.sum())
        assert band["mean_score"] == pytest.approx(score[inside].mean())
        assert band["purity"] == pytest.approx({"value": purity, "error": binomial_error}, abs=1e-6)
    assert "Purity against score" in (tmp_path / "out/report.html").read_text()


def test_data_and_other_processes_have_no_purity_against_score(ttbar_file, tmp_path):
    columns = {name: values[:500] for name, values in branches(ttbar_file).items()}
    no_tops = columns | {"GenPart_pdgId": ak.ones_like(columns["GenPart_pdgId"])}
    for name, sample in {"data": as_data(columns), "background": no_tops}.items():
        summary = run("ttbar", write_events(tmp_path / f"{name}.root", sample), tmp_path / name)
        assert summary["events_selected"] > 0
        assert summary["calibration"] == []


@pytest.mark.parametrize(
    ("count", "deficit", "warns"), [(20_000, 0, False), (20_000, 0.1, True), (100, 0.1, False)]
)
def test_only_a_significant_gap_advises_fine_tuning(count, deficit, warns):
    rng = np.random.default_rng(5)
    score = rng.uniform(0.3, 1, count)
    is_right = rng.random(count) < score - deficit
    forecasts = Forecasts(score=score, is_right=is_right, is_judged=np.ones(count, bool))
    note = describe_miscalibration(calibration_rows(forecasts.sums(rng.uniform(0.5, 2, count))))
    assert bool(re.search("fine-tune", note or "")) == warns
