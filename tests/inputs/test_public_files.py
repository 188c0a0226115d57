"""Real files from CMS, ATLAS and several generators. Needs the test data."""

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot
from helpers import assert_same_columns, friend, nanoevents

from coffea_pol import ttbar, zz
from coffea_pol.core.errors import InputError
from coffea_pol.diboson.constants import M_Z
from coffea_pol.workflows.run import run

NO_CUTS = dict.fromkeys(("leading_pt_min", "subleading_pt_min", "delta_r_min", "m4l_min"), 0)
NO_CUTS |= {"pair_mass_min": 0, "pair_mass_max": 1e4}
NO_ID = {"electron_id": {}, "muon_id": {}}
pytestmark = pytest.mark.usefixtures("quick")


def test_cms_masses_match_the_csvs_own(public):
    rows = pd.concat(map(pd.read_csv, sorted(public.glob("flat/*.csv"))))
    wide = {"electron_pt_min": 0, "muon_pt_min": 0, "electron_eta_max": 9, "muon_eta_max": 9}
    leptons = zz.select(ak.Array(rows.to_dict("list")), cuts=NO_CUTS | wide)
    found = zz.features(leptons, ["m_z1", "m_z2", "m4l"])
    assert len(found) == 278
    # The files round to six digits. The largest difference is 0.006 GeV, an eighth of this bound.
    np.testing.assert_allclose(found.m4l.to_numpy(False), rows.M, atol=0.05)
    ours = np.sort([found.m_z1.to_numpy(False), found.m_z2.to_numpy(False)], axis=0)
    theirs = np.sort([rows.mZ1, rows.mZ2], axis=0)
    same = (abs(ours - theirs) < 0.05).all(axis=0)
    # CMS takes the pair nearest M_Z first, so in 4e and 4μ it may choose the other pairing.
    assert same[abs(rows.PID1 * rows.PID2 * rows.PID3 * rows.PID4) == 11 * 11 * 13 * 13].all()
    our_distance = abs(ours - M_Z).sum(axis=0)
    their_distance = abs(theirs - M_Z).sum(axis=0)
    assert (our_distance < their_distance)[~same].all()
    assert same.sum() == 267


def test_cms_and_atlas_collisions(public, tmp_path):
    cms = run("zz", sorted(public.glob("flat/*.csv")), tmp_path / "cms")
    assert (cms["events_read"], cms["events_selected"], cms["sqrt_s"]) == (278, 139, [7000, 8000])
    assert cms["status"]["ZZPol"]["out_of_range"] == 0
    loose = NO_CUTS | {"electron_eta_max": 2.5, "muon_eta_max": 2.4}
    atlas = run("zz", sorted(public.glob("flat/data_*.root")), tmp_path / "atlas", cuts=loose)
    assert atlas["events_read"] == atlas["sums_of_weights"]["read"] == 832
    # Counted independently for the files' own README.
    assert (
        atlas["cutflow"]["two same-flavour opposite-charge pairs"]["events"] == 27 + 79 + 138 + 243
    )


@pytest.mark.parametrize(
    ("name", "four_leptons", "two_tags"),
    [("NanoAODv5_sample", 13, 14), ("nano_tt_v12", 8, 6), ("nano_tt_v15", 1, 0)],
)
def test_counts_agree_with_the_files_readme(public, tmp_path, name, four_leptons, two_tags):
    files = [public / f"nanoaod/{name}.root"]
    cuts = {"electron_eta_max": 2.5, "muon_eta_max": 2.4}
    found = run("zz", files, tmp_path / "zz", cuts=cuts, **NO_ID)["cutflow"]
    assert found["two same-flavour opposite-charge pairs"]["events"] == four_leptons
    cuts = dict.fromkeys(("m_ll_min", "z_veto", "met_min_emu", "met_min_same_flavour"), 0)
    found = run("ttbar", files, tmp_path / "tt", cuts=cuts, jet_id={}, **NO_ID)["cutflow"]
    assert found["two b tags"]["events"] == two_tags


@pytest.mark.parametrize("analysis", ["zz", "ttbar"])
def test_every_nanoaod_and_lhe_file_runs(public, tmp_path, analysis):
    simulated = [p for p in sorted(public.glob("nanoaod/*")) if "dimuon" not in p.name]
    groups = {
        1720: simulated,
        40: [public / "nanoaod/nano_dimuon.root"],
        620: sorted(public.glob("lhe/*")),
    }
    for events, files in groups.items():
        assert run(analysis, files, tmp_path / str(events))["events_read"] == events
    copies = [p for p in (tmp_path / "1720/friends").glob("nano_dy*") if "empty" not in p.name]
    assert len(copies) == 3  # TTree, RNTuple and Parquet
    for copy in copies[1:]:
        assert_same_columns(*(friend(tmp_path / "1720", p.name) for p in (copy, copies[0])))


@pytest.mark.parametrize(("version", "noted"), [("v12", False), ("v15", True)])
def test_an_absent_jet_identification_is_noted(public, tmp_path, version, noted):
    notes = run("ttbar", [public / f"nanoaod/nano_tt_{version}.root"], tmp_path)["notes"]
    assert any("jetId" in note for note in notes) == noted


def test_a_table_without_jets_is_refused_for_ttbar(public, tmp_path):
    with pytest.raises(InputError, match=r"4e_2011\.csv.*has no jets"):
        run("ttbar", [public / "flat/4e_2011.csv"], tmp_path)


@pytest.mark.filterwarnings("ignore:Branch Photon_.* already exists")
def test_truth_in_nanoaod_agrees_with_the_status_flags(public):
    events = nanoevents(public / "nanoaod/NanoAODv5_sample.root")
    events = ttbar.attach(events, btag=False)
    events = events[events.GenTTPair.status == 0]
    assert len(events) >= 5
    quarks = events.GenPart[events.GenPart.hasFlags(["fromHardProcess", "isLastCopy"])]
    for side, code in (("jet_plus", 5), ("jet_minus", -5)):
        jet = ak.firsts(events.Jet[ak.singletons(events.GenTTPair[side])])
        # Within the radius of NanoAOD's jets.
        assert ak.all(ak.any(quarks[quarks.pdgId == code].delta_r(jet) < 0.4, axis=1))


@pytest.mark.filterwarnings("ignore:Branch Photon_.* already exists")
def test_a_hook_may_filter_and_sort_the_jets_of_real_nanoaod(public):
    events = nanoevents(public / "nanoaod/NanoAODv5_sample.root")
    processor = ttbar.Processor(
        jets=lambda e: e.Jet[e.Jet.jetId >= 2][:, ::-1], cuts={"tags_min": 0}
    )
    found = processor.evaluate(events).columns["TTPair"].to_awkward()
    assert found.tolist() == ttbar.attach(events, cuts={"tags_min": 0}).TTPair.tolist()
    assert ak.sum(found.status == 0) > 5


def test_truth_from_lhe_mothers(data, public, tmp_path):
    sample = public / "flat/ttbar_1K_14TeV.root"
    summary = run("ttbar", [sample], tmp_path / "a", model="parton")
    columns = friend(tmp_path / "a")
    good = columns["TTPair_status"] == 0
    assert not columns["GenTTPair_status"][good].any()
    with uproot.open(sample) as file:
        codes = file["LHEF"]["Particle.PID"].array()[good]
    assert set(codes[np.arange(good.sum()), columns["GenTTPair_jet_plus"][good]]) == {5}
    # The shipped model gives 0.951 ± 0.013 here, so the bound is six errors below.
    assert summary["results"]["purity"]["all_selected"]["value"] > 0.87
    summary = run(
        "ttbar", [data / "data/simulated/ttbar_lo_2k.lhe.gz"], tmp_path / "b", model="parton"
    )
    purity = summary["results"]["purity"]
    assert purity["all_selected"] == purity["given_true_jets"]
    # It gives 0.934 ± 0.007 here, so the bound is five errors below.
    assert purity["all_selected"]["value"] > 0.9
