"""`cuts=False` and `leptons=`: every event that the user selected is scored."""

import json
import runpy
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from helpers import branches, friend, nanoevents, summary_of, write_events

from coffea_pol import friends, ttbar
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.ttbar.training.reading import read_paired

EXAMPLE = Path(__file__).parents[2] / "processors/ttbar_own_selection.py"


@pytest.fixture(scope="module")
def one_tag():
    """A user's selection, which is looser than ours."""
    return runpy.run_path(str(EXAMPLE))["objects"]


def event(leptons, jets, **settings):
    """Score one event. A lepton is (pt, eta, phi, pdgId), and a jet (pt, eta, phi, tag)."""

    def collection(rows, last):
        fields = dict(zip(("pt", "eta", "phi", last), zip(*rows, strict=True), strict=True))
        return ak.zip({name: [list(values)] for name, values in fields.items()} | {"mass": 0.0})

    attached = ttbar.attach(
        ak.Array({"run": [1], "MET_pt": [5.0], "MET_phi": [-2.0], "nJet": [0]}),
        leptons=collection(leptons, "pdgId"),
        jets=collection(jets, "btagDeepFlavB"),
        level="reco",
        cuts=False,
        **settings,
    )
    return attached.TTPair[0].tolist()


LEPTONS = [(50.0, 0.9, 1.5, -11), (40.0, -0.2, -1.8, 13)]
JETS = [(80.0, 0.5, 0.3, 1.0), (60.0, -0.8, 3.0, 0.0)]


def test_every_selected_event_is_scored_and_the_usual_ones_alike(ttbar_file, one_tag):
    events = nanoevents(ttbar_file)
    own = one_tag(events)
    without_cuts = ttbar.attach(events, **own, cuts=False)
    assert (without_cuts.TTPair.status == 0).tolist() == own["mask"].tolist()
    assert (without_cuts.TTSystem.status == 0).tolist() == own["mask"].tolist()

    usual = ttbar.attach(events, **own)
    both = usual.TTPair.status == 0
    assert 1000 < ak.sum(both) < 0.6 * ak.sum(own["mask"])
    assert ak.sum(both) == ak.sum(ttbar.attach(events, mask=own["mask"]).TTPair.status == 0)
    assert without_cuts.TTPair[both].tolist() == usual.TTPair[both].tolist()
    assert without_cuts.TTSystem[both].tolist() == usual.TTSystem[both].tolist()


def test_no_score_depends_on_the_chunk(ttbar_file):
    events = nanoevents(ttbar_file, "eager")[:600]
    whole = ttbar.attach(events, cuts=False).TTPair
    parts = [ttbar.attach(events[i : i + 60], cuts=False).TTPair for i in range(0, 600, 60)]
    assert ak.concatenate(parts).tolist() == whole.tolist()


def test_the_model_is_told_the_cut_on_the_jets():
    def score(jets, cut):
        return event(LEPTONS, jets, own_jet_pt_min=cut)["score"]

    assert score(JETS, None) == score(JETS, 30) != score(JETS, 40)
    with_soft_jet = [*JETS, (24.0, 1.0, -2.8, 0.0)]
    assert score(with_soft_jet, 40) == score(with_soft_jet, 24) != score(with_soft_jet, 20)


def test_the_hardest_of_each_charge_are_taken():
    usual = event(LEPTONS, JETS)
    crowded = event([(20.0, 0.0, 2.2, 11), LEPTONS[1], (45.0, 2.0, -0.5, -13), LEPTONS[0]], JETS)
    assert (crowded["lepton_plus"], crowded["lepton_minus"]) == (3, 1)
    assert crowded["score"] == usual["score"]
    assert event(LEPTONS[:1], JETS)["status"] == ttbar.Status.NO_CANDIDATE


def test_in_a_same_sign_pair_the_softer_stands_for_the_other_charge():
    same_sign = event([LEPTONS[0], (40.0, -0.2, -1.8, -13)], JETS)
    assert same_sign == event(LEPTONS, JETS) | {"lepton_minus_pdgId": -13}


def test_unusual_jets_are_seen_only_if_they_are_needed():
    usual = event(LEPTONS, JETS)
    lepton_as_jet = (52.0, 0.9, 1.5, 1.0)
    forward = (200.0, 4.0, -1.0, 0.0)
    soft = (16.0, 1.0, -2.8, 0.0)
    near_lepton = (45.0, 0.9, 1.2, 0.0)
    assert event(LEPTONS, [*JETS, lepton_as_jet, forward, soft, near_lepton]) == usual
    for needed in (soft, near_lepton):
        found = event(LEPTONS, [JETS[0], lepton_as_jet, forward, needed])
        assert {found["jet_plus"], found["jet_minus"]} == {0, 3}
    assert event(LEPTONS, [JETS[0], lepton_as_jet])["status"] == ttbar.Status.NO_CANDIDATE
    assert event(LEPTONS, [JETS[0], forward])["status"] == ttbar.Status.OK
    beyond_the_model = (30.0, 5.5, -1.0, 0.0)
    assert event(LEPTONS, [JETS[0], beyond_the_model])["status"] == ttbar.Status.OUT_OF_RANGE


def test_only_an_identification_that_the_user_chose_loses_events(ttbar_file, tmp_path):
    columns = {name: values[:1000] for name, values in branches(ttbar_file).items()}
    usual = ttbar.attach(nanoevents(write_events(tmp_path / "a.root", columns)), cuts=False)
    columns["Muon_mediumId"] = ak.zeros_like(columns["Muon_mediumId"])
    columns["Jet_jetId"] = ak.values_astype(ak.zeros_like(columns["Jet_pt"]), np.int32)
    events = nanoevents(write_events(tmp_path / "b.root", columns))
    assert ttbar.attach(events, cuts=False).TTPair.tolist() == usual.TTPair.tolist()
    chosen = ttbar.attach(events, cuts=False, muon_id={"mediumId": {"min": 1}}).TTPair
    assert set(ak.drop_none(chosen.lepton_minus_pdgId).tolist()) == {11}


def test_mistakes(ttbar_file):
    events = nanoevents(ttbar_file)
    with pytest.raises(InputError, match="leptons: no field pdgId"):
        ttbar.attach(events, leptons=events.Muon[["pt", "eta", "phi", "mass", "charge"]])
    with pytest.raises(ConfigError, match=r"cuts: unknown key 'tag_min' .*'tags_min'\?\)$"):
        ttbar.attach(events, cuts={"tag_min": 1})


@pytest.mark.usefixtures("quick")
def test_a_hook_in_the_command_the_processor_and_training(ttbar_file, one_tag, command, tmp_path):
    hook = f"{EXAMPLE}:objects"
    assert command("ttbar", ttbar_file, "-o", "out", "--hook", hook, "--no-cuts") == 0
    events = nanoevents(ttbar_file)
    own = one_tag(events)
    selected = ak.sum(own["mask"])
    assert summary_of(tmp_path / "out")["events_selected"] == selected
    totals = ttbar.Processor(hook=one_tag, cuts=False).process(events)["events"]
    assert totals["events_selected"] == selected
    assert len(read_paired([ttbar_file], {"hook": hook, "cuts": False}).events) == selected

    # A friend points into the file's collections, and `attach` into the user's lists.
    attached = ttbar.attach(events, **own, cuts=False)
    scores = ak.fill_none(attached.TTPair.score, 0)
    np.testing.assert_array_equal(friend(tmp_path / "out")["TTPair_score"], scores)
    from_lists = ttbar.objects(attached, leptons=own["leptons"], jets=own["jets"])
    from_file = ttbar.objects(friends.attach(events, tmp_path / "out"))
    for name in from_lists.fields:
        assert from_file[name].pt.tolist() == from_lists[name].pt.tolist()
    with pytest.raises(InputError, match="does not point into these"):
        ttbar.objects(attached)


@pytest.mark.usefixtures("quick")
def test_templates_hold_all_that_the_hook_selected(ttbar_file, one_tag, command, tmp_path):
    config = f"""
        analysis = "ttbar"
        luminosity = 1
        observable.max_mc_error = 0.2
        settings = {{ cuts = false }}
        hook = "{EXAMPLE}:objects"
        signal = {{ files = "{ttbar_file}", cross_section = 8, is_skim = false }}
        variations.momenta.jet_scale = {{ up = {{ jets = 1.02 }} }}
    """
    (tmp_path / "fit.toml").write_text(config)
    assert command("templates", "fit.toml", "-o", "out") == 0
    workspace = json.loads((tmp_path / "out/workspace.json").read_text())
    print(
        [
            (c["name"], [(s["name"], sum(s["data"])) for s in c["samples"]])
            for c in workspace["channels"]
        ]
    )
    observed = sum(sum(channel["data"]) for channel in workspace["observations"])
    # 8 pb and 1/fb make 8000 events, as many as the file has.
    assert observed == pytest.approx(ak.sum(one_tag(nanoevents(ttbar_file))["mask"]))
