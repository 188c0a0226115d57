"""Defaults that follow the file, and samples that contradict what is said of them."""

import json
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from helpers import (
    as_data,
    assert_same_columns,
    branches,
    friend,
    nanoevents,
    needs_torch,
    summary_of,
    write_events,
)
from lhe_files import lhe_text

from coffea_pol import ttbar, zz
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.workflows.run import run
from coffea_pol.workflows.simulate import simulate_zz
from coffea_pol.workflows.templates import templates
from coffea_pol.workflows.train import train

pytestmark = pytest.mark.usefixtures("quick", "command")


@pytest.fixture(scope="module")
def foreign(zz_columns):
    """Events without the branches that say what they are."""
    return {k: v[:400] for k, v in zz_columns.items() if not k.startswith("CoffeaPol")}


def chosen(summary, setting):
    """Return the reason for each value that the input gave to a setting."""
    return {c["value"]: c["reason"] for c in summary["choices"] if c["setting"] == setting}


@pytest.mark.parametrize("dropped", [(), ("LHEPart_incomingpz",), ("LHEPart",)])
@pytest.mark.parametrize("energy", [13600, 8000, 10000])
def test_the_energy_of_simulation_comes_from_the_beams(foreign, dropped, energy):
    pz = foreign["LHEPart_incomingpz"]
    shares = {f"Generator_x{n + 1}": 2 * abs(pz[:, n]) / energy for n in range(2)}
    kept = {k: v for k, v in foreign.items() if not k.startswith(dropped)}
    file = write_events("a.root", kept | shares)
    summary = run("zz", [file], "out", chunk_size=399)
    assert summary["sqrt_s"] == [energy]
    assert "share of the beams" in chosen(summary, "sqrt_s")[str(energy)]
    assert set(zz.attach(nanoevents(file)).ZZPol.sqrt_s) == {energy}
    assert set(zz.attach(nanoevents(file), sqrt_s=14000).ZZPol.sqrt_s) == {14000}


def test_the_energy_of_data_comes_from_the_run(foreign):
    periods = {1: 13000, 173692: 7000, 207490: 8000, 306631: 5020, 316187: 13000, 367000: 13600}
    runs = np.resize(list(periods), 400).astype(np.uint32)
    summary = run("zz", [write_events("a.root", as_data(foreign) | {"run": runs})], "out")
    assert friend(Path("out"))["ZZPol_sqrt_s"].tolist() == [periods[number] for number in runs]
    assert chosen(summary, "sqrt_s")["13600"] == "from CMS's run number"


@pytest.mark.parametrize(
    ("name", "energy", "met"),
    [
        ("nano_tt_v12", 13600, "PuppiMET"),
        ("nano_tt_v15", 13600, "PuppiMET"),
        ("NanoAODv5_sample", 13000, "MET"),
        ("nanoAOD_2015_CMS_Open_Data_ttbar", 13000, "MET"),
        ("nano_dy", 13000, "MET"),
        ("nano_dimuon", 13000, "MET"),
    ],
)
def test_real_files_show_their_energy_and_their_jets(public, name, energy, met):
    summary = run("ttbar", [public / f"nanoaod/{name}.root"], "out")
    ((value, reason),) = chosen(summary, "sqrt_s").items()
    assert value == str(energy)
    assert "assumed" not in reason
    assert list(chosen(summary, "met_collection")) == [met]


@pytest.mark.parametrize(
    ("sign", "energy", "expected"),
    [
        ("Rho_fixedGridRhoFastjetAll", 13000, "PuppiMET"),
        ("Jet_puId", 13600, "MET"),
        ("nothing", 13600, "PuppiMET"),
        ("nothing", 13000, "MET"),
    ],
)
def test_met_matches_the_jets(ttbar_file, sign, energy, expected):
    columns = {k: v[:500] for k, v in branches(ttbar_file).items()}
    columns |= {"PuppiMET_pt": 0.7 * columns["MET_pt"], "PuppiMET_phi": -columns["MET_phi"]}
    columns[sign] = columns["Jet_pt" if sign.startswith("Jet") else "MET_pt"]
    events = nanoevents(write_events("a.root", columns))
    found = ttbar.attach(events, sqrt_s=energy).TTPair.score.tolist()
    for name in ("MET", "PuppiMET"):
        named = ttbar.attach(events, met_collection=name).TTPair.score.tolist()
        assert (found == named) == (name == expected)


def test_the_model_follows_the_input(zz_file, ttbar_file, foreign):
    cases = [
        ("zz", zz_file, {}, "lo"),
        ("zz", write_events("foreign.root", foreign), {"process": "qqZZ"}, "default"),
        ("ttbar", ttbar_file, {}, "default"),
        ("ttbar", ttbar_file, {"level": "lhe"}, "parton"),
        ("ttbar", ttbar_file, {"level": "lhe", "smear": True}, "smeared"),
    ]
    for number, (analysis, file, settings, model) in enumerate(cases):
        summary = run(analysis, [file], f"auto{number}", **settings)
        named = run(analysis, [file], f"named{number}", model=model, **settings)
        assert summary["model"] == named["model"]
        assert list(chosen(summary, "model")) == [model]
        assert_same_columns(friend(Path(f"auto{number}")), friend(Path(f"named{number}")))
        with uproot.open(Path(f"auto{number}") / summary["inputs"][0]["friend"]) as stored:
            assert json.loads(stored["provenance"])["model"] == named["model"]
    with pytest.raises(InputError, match="different models"):
        run("zz", [zz_file, "foreign.root"], "mixed", process="qqZZ", allow_copies=True)


def test_our_showered_simulation_keeps_the_model_default():
    pytest.importorskip("pythia8mc", reason="needs the sim extra")
    simulate_zz("showered.root", 50, shower=True)
    assert run("zz", "showered.root", "out")["model"]["name"] == "default"


@needs_torch
def test_a_fine_tuned_model_remembers_its_tagger(ttbar_file, command):
    columns = branches(ttbar_file)
    file = write_events(
        "a.root", columns | {"Jet_btagPNetB": columns["Jet_btagDeepFlavB"][:, ::-1] ** 0}
    )
    tagger = {"name": "btagPNetB", "threshold": 0.245}
    _, card = train(
        "ttbar_finetune", "mine.onnx", data=file, btag=tagger, changes={"training": {"epochs": 1}}
    )
    assert card.btag == tagger
    for name, options in (("named", {"btag": tagger}), ("remembered", {})):
        run("ttbar", [file], name, model="mine.onnx", **options)
    assert_same_columns(friend(Path("remembered")), friend(Path("named")))
    usual = run("ttbar", [file], "usual")
    assert summary_of(Path("named"))["events_selected"] > usual["events_selected"]
    for other in (("btagPNetB", 0.67), ("btagDeepFlavB", 0.245)):
        message = command("ttbar", file, "--model", "mine.onnx", "--btag", *other, "-o", "other")
        assert "fine-tuned with btagPNetB > 0.245" in message
    compare = "compare", "ttbar", file, "--model", "mine.onnx", "--method", "min_m_bl", "-o", "c"
    assert "fine-tuned with" in command(*compare)


@pytest.mark.parametrize("record", ["LHEPart", "GenPart", "Generator"])
def test_quark_weights_are_refused_for_gluons(foreign, command, record):
    def with_gluons(share):
        is_gluons = np.arange(400) % 10 < 10 * share
        columns = {k: v for k, v in foreign.items() if record == "LHEPart" or "LHEPart" not in k}
        if record == "Generator":
            return columns | dict.fromkeys(
                ("Generator_id1", "Generator_id2"), np.where(is_gluons, 21, 2)
            )
        codes = columns[f"{record}_pdgId"]
        return columns | {f"{record}_pdgId": ak.where((abs(codes) < 6) & is_gluons, 21, codes)}

    write_events("gg.root", with_gluons(1))
    write_events("nnlo.root", with_gluons(0.1))
    assert "come from two gluons" in command("zz", "gg.root", "--process", "qqZZ", "-o", "a")
    assert command("zz", "gg.root", "-o", "a") == 0
    assert command("zz", "nnlo.root", "--process", "qqZZ", "-o", "b") == 0


def test_quark_weights_are_refused_for_a_dataset_of_another_process(zz_file):
    with pytest.raises(ConfigError, match="its process is ggZZ"):
        zz.attach(nanoevents(zz_file, metadata={"process": "ggZZ"}), process="qqZZ")
    assert "GenZZPol" not in zz.attach(nanoevents(zz_file, metadata={"process": "ggZZ"})).fields

    def signal(process):
        return {
            "luminosity": 300,
            "signal": {"files": {"a": {"files": [zz_file], "Process": process}}},
        }

    with pytest.raises(ConfigError, match="its process is ggZZ"):
        templates(signal("ggZZ"), "a")
    assert templates(signal("ZZTo4L"), "b")["fiducial"]["LL"]["fraction"] > 0.05


@pytest.mark.parametrize(
    ("card", "polarised"),
    [
        ("generate p p > z{0} z{T}, z > e+ e-", True),
        ("generate p p > z z\nadd process p p > z{0} z j", True),
        ("dpa 1\npol1 0 ! longitudinal\npol2 4", True),
        ("dpa 1\npol1 4\npol2 4", False),
        ("generate p p > z z # not z{0}\n {} = pt_min_pdg", False),
    ],
)
def test_quark_weights_are_refused_for_a_polarised_lhe_file(command, card, polarised):
    Path("a.lhe").write_text(lhe_text().replace("<init>", f"<header>\n{card}\n</header>\n<init>"))
    outcome = command("zz", "a.lhe", "--process", "qqZZ", "-o", "out")
    if polarised:
        assert "already polarised" in outcome
    else:
        assert outcome == 0


def test_quark_weights_are_refused_for_our_polarised_simulation(command):
    simulate_zz("ll.root", 200, state="LL")
    assert "simulated with --state" in command("zz", "ll.root", "--process", "qqZZ", "-o", "a")
    with pytest.raises(ConfigError, match="already polarised"):
        templates({"luminosity": 300, "signal": {"files": "ll.root"}}, "t")


def test_leptons_keep_their_own_flavour(zz_file):
    events = nanoevents(zz_file)
    fields = ["pt", "eta", "phi", "mass", "pdgId"]
    electrons, muons = (ak.zip({f: events[c][f] for f in fields}) for c in ("Electron", "Muon"))
    mixed = ak.concatenate([muons, electrons], axis=1)
    columns = ["LL", "LT", "channel", "status"]
    expected = zz.attach(events, electrons=electrons, muons=muons).ZZPol[columns].tolist()
    for first, second in (
        (muons, electrons),
        (mixed, mixed[:, :0]),
        (mixed[:, :0], mixed),
        (mixed, mixed),
    ):
        assert zz.attach(events, electrons=first, muons=second).ZZPol[columns].tolist() == expected
    with pytest.raises(InputError, match="your electrons hold muons"):
        zz.attach(events, electrons=mixed)
    with pytest.raises(InputError, match="holds the code 15"):
        zz.attach(events, muons=ak.with_field(muons, 15, "pdgId"))
