"""Shifts of the momenta, run in one pass and written to one friend."""

import awkward as ak
import numpy as np
import pytest
from helpers import (
    as_data,
    assert_same_histograms,
    branches,
    friend,
    histograms,
    nanoevents,
    write_events,
    write_slices,
)

from coffea_pol import friends, ttbar, zz
from coffea_pol.core.errors import ConfigError, InputError, OutputError
from coffea_pol.ttbar.analysis import TTbarAnalysis
from coffea_pol.workflows.merge import merge
from coffea_pol.workflows.run import run

pytestmark = pytest.mark.usefixtures("quick")
SHIFTED_MET = {"pt": "MET_ptUp", "phi": "MET_phi"}
SHIFTS = {"Jes": {"jets": 1.05}, "Jes_stored": {"jets": "ptUp", "met": SHIFTED_MET}}


@pytest.fixture(scope="module")
def columns(ttbar_file):
    first = {name: values[:2000] for name, values in branches(ttbar_file).items()}
    return first | {"Jet_ptUp": first["Jet_pt"] + 4, "MET_ptUp": first["MET_pt"] + 3}


@pytest.fixture(scope="module")
def sample(columns, tmp_path_factory):
    return write_events(tmp_path_factory.mktemp("shifts") / "sample.root", columns)


def with_pt(jets, pt):
    jets = ak.values_astype(jets[["pt", "eta", "phi", "mass", "btagDeepFlavB"]], float)
    return ak.with_field(ak.with_field(jets, jets.mass * pt / jets.pt, "mass"), pt, "pt")


def assert_close(found, expected):
    """The tolerance allows for momenta that were rounded to single precision in another order."""
    assert found.fields == expected.fields
    assert found.status.tolist() == expected.status.tolist()
    for name in found.fields:
        values = [ak.to_numpy(ak.fill_none(each[name], 0)) for each in (found, expected)]
        assert np.isclose(*values, rtol=1e-3, atol=1e-3).mean() > 0.998, name


@pytest.mark.parametrize("friend_format", ["root", "parquet"])
def test_a_friend_holds_what_attach_gives_for_shifted_objects(
    sample, tmp_path, friend_format, monkeypatch
):
    calls = []
    truth = TTbarAnalysis.truth
    with monkeypatch.context() as patch:
        patch.setattr(TTbarAnalysis, "truth", lambda *args: calls.append(1) or truth(*args))
        options = {"shifts": SHIFTS, "friend_format": friend_format, "chunk_size": 1000}
        summary = run("ttbar", sample, tmp_path, **options)
    assert len(calls) == 2

    events = nanoevents(sample)
    stored = friends.attach(events, tmp_path)
    met = ak.zip({"pt": events.MET.ptUp, "phi": events.MET.phi})
    expected = ttbar.attach(events)
    jets = with_pt(events.Jet, events.Jet.ptUp)
    expected = ttbar.attach(expected, jets=jets, met=met, name="Jes_stored")
    for name in ("TTPair", "TTSystem", "GenTTSystem", "TTPair_Jes_stored", "TTSystem_Jes_stored"):
        assert_close(stored[name], expected[name])
    assert [name for name in stored.fields if name.startswith("GenTT")] == [
        "GenTTPair",
        "GenTTSystem",
    ]

    selected = ak.sum(stored.TTPair_Jes.status == 0)
    assert summary["shifted"]["Jes"]["events_selected"] == selected > summary["events_selected"]
    assert histograms(tmp_path)["m_tt/shift_Jes"][0].sum() == selected
    assert summary["shifts"] == SHIFTS
    assert ttbar.objects(stored, name="Jes").top.pt.tolist() == stored.TTSystem_Jes.top_pt.tolist()


def test_a_hook_is_called_again_so_that_events_cross_its_cuts(sample):
    def hook(events):
        leptons = ak.concatenate([events.Electron, events.Muon], axis=1)
        leptons = leptons[(leptons.pt > 25) & (abs(leptons.eta) < 2.4)]
        jets = events.Jet[(events.Jet.pt > 40) & (abs(events.Jet.eta) < 2.4)]
        return {"leptons": leptons, "jets": jets}

    def selected(events, collection):
        scaled = ak.with_field(events, events[collection].pt * 1.1, (collection, "pt"))
        return ak.sum(ttbar.attach(scaled, **hook(scaled), cuts=False).TTPair.status == 0)

    events = nanoevents(sample)
    shifts = {"Jet": {"jets": 1.1}, "Muon": {"muons": 1.1}}
    totals = ttbar.Processor(hook=hook, cuts=False, shifts=shifts).process(events)["events"]
    for name, shifted in totals["shifted"].items():
        assert shifted["events_selected"] == selected(events, name) > totals["events_selected"]
    assert list(totals["shifted"]) == list(shifts)


def test_lepton_scales_of_another_process(zz_file, command, tmp_path):
    assert command("zz", zz_file, "-o", "out", "--set", "shifts.MuUp.muons=1.01") == 0
    events = nanoevents(zz_file)
    muons = events.Muon[events.Muon.looseId & (events.Muon.pfRelIso04_all <= 0.25)]
    expected = zz.attach(events, muons=ak.with_field(muons, muons.pt * 1.01, "pt")).ZZPol
    assert_close(friends.attach(events, tmp_path / "out").ZZPol_MuUp, expected)


def test_resuming_and_merging(columns, sample, tmp_path, opened):
    files = write_slices(columns, tmp_path / "in", [0, 700, 2000])
    whole = run("ttbar", sample, tmp_path / "whole", shifts=SHIFTS)
    jobs = [tmp_path / "0", tmp_path / "1"]
    for file, job in zip(files, jobs, strict=True):
        run("ttbar", file, job, shifts=SHIFTS)
    opened.clear()
    run("ttbar", files[0], jobs[0], shifts=SHIFTS)
    assert not opened
    merged = merge(jobs, tmp_path / "merged")
    assert merged["shifted"] == whole["shifted"]
    for found, expected in zip(merged["calibration"], whole["calibration"], strict=True):
        assert found["purity"] == pytest.approx(expected["purity"])
    assert_same_histograms(tmp_path / "merged", tmp_path / "whole")

    other = {"Jes": {"jets": 1.04}}
    with pytest.raises(OutputError, match="other settings"):
        run("ttbar", files[0], jobs[0], shifts=other)
    run("ttbar", files[0], jobs[0], shifts=other, overwrite=True)
    with pytest.raises(InputError, match="differ in shifts"):
        merge(jobs, tmp_path / "mixed")


def test_data_are_not_shifted(columns, tmp_path):
    data = {name: values for name, values in as_data(columns).items() if "ptUp" not in name}
    file = write_events(tmp_path / "data.root", data)
    summary = run("ttbar", file, tmp_path / "out", shifts=SHIFTS)
    assert not any("Jes" in name for name in friend(tmp_path / "out"))
    assert any("shifts were not applied" in note for note in summary["notes"])


def test_mistakes(sample, tmp_path):
    with pytest.raises(ConfigError, match=r"shifts\.Jes: the analysis zz uses no jets"):
        zz.Processor(shifts={"Jes": {"jets": 1.02}})
    with pytest.raises(ConfigError, match="letters, digits and _"):
        ttbar.Processor(shifts={"Jes up": {"jets": 1.02}})
    with pytest.raises(ConfigError, match="did you mean 'jets'"):
        ttbar.Processor(shifts={"Jes": {"jet": 1.02}})
    with pytest.raises(ConfigError, match="would pass for a column of TTPair_jet"):
        run("ttbar", sample, tmp_path / "a", shifts={"jet": {"jets": 1.02}})
    with pytest.raises(InputError, match="Jet_ptDown"):
        run("ttbar", sample, tmp_path / "b", shifts={"Down": {"jets": "ptDown"}})
