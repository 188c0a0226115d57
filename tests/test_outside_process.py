"""A process of another package gets runs, friends, templates and a fit, against sums by hand."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import awkward as ak
import hist
import numpy as np
import pytest
import uproot
from helpers import branches, nanoevents, summary_of, write_slices

from coffea_pol import friends
from coffea_pol.core.errors import ConfigError
from coffea_pol.templates.config import config_type
from coffea_pol.workflows.fit import fit
from coffea_pol.workflows.templates import templates

OUTSIDE = Path(__file__).with_name("outside")
EDGES = np.linspace(-np.pi, np.pi, 7)
# Each of the 4000 events of a half stands for one expected event.
SIGNAL = {"cross_section": 4, "is_skim": False}
# Yields that differ only in the order of their sums.
EXACT = {"rtol": 1e-9, "atol": 1e-9}

pytestmark = pytest.mark.usefixtures("quick", "command")


@pytest.fixture(autouse=True)
def _installed(monkeypatch):
    monkeypatch.syspath_prepend(OUTSIDE)
    monkeypatch.setenv("PYTHONPATH", str(OUTSIDE), prepend=":")


@pytest.fixture(scope="module")
def columns(ttbar_file):
    stored = branches(ttbar_file)
    shifted = {
        "Jet_pt_up": 1.05 * stored["Jet_pt"],
        "MET_pt_up": stored["MET_pt"] + 3,
        "MET_phi_up": 0.9 * stored["MET_phi"],
    }
    return stored | shifted


@pytest.fixture
def halves(columns, command):
    return write_slices(columns, Path("mc"), [0, 4000, 8000])


def by_hand(columns, *, jets=1.0, muons=1.0, met=1.0, whole_met="", met_min=40):
    """Return which events the toy selects, and their φ, with the momenta scaled."""
    events = {
        name: ak.values_astype(values, float)
        for name, values in columns.items()
        if name.startswith(("Jet", "MET", "Muon", "Electron"))
    }

    def as_complex(name, suffix=""):
        return events[f"{name}_pt{suffix}"] * np.exp(1j * events[f"{name}_phi{suffix}"])

    is_lepton = ak.zeros_like(events["Jet_pt"], dtype=bool)
    for lepton in ("Electron", "Muon"):
        d_eta = events["Jet_eta"][:, :, None] - events[f"{lepton}_eta"][:, None]
        d_phi = events["Jet_phi"][:, :, None] - events[f"{lepton}_phi"][:, None]
        d_phi = (d_phi + np.pi) % (2 * np.pi) - np.pi
        is_lepton = is_lepton | ak.any(np.hypot(d_eta, d_phi) < 0.4, axis=2)
    gain = (jets - 1) * ak.sum(as_complex("Jet")[~is_lepton], axis=1)
    gain = gain + (muons - 1) * ak.sum(as_complex("Muon"), axis=1)
    missing = as_complex("MET", whole_met) if whole_met else met * (as_complex("MET") - gain)
    missing = missing.to_numpy()
    has_jet = ak.any(jets * events["Jet_pt"] > 60, axis=1).to_numpy()
    return has_jet & (np.abs(missing) > met_min), np.angle(missing)


def yields_by_hand(columns, weights=None, **shift):
    selected, phi = by_hand(columns, **shift)
    return np.histogram(
        phi[selected], EDGES, weights=None if weights is None else weights[selected]
    )[0]


def cosine_of(columns):
    return 0.4 * np.cos(columns["GenMET_phi"].to_numpy().astype(float))


def configuration(halves, **more):
    return {
        "analysis": "toy",
        "luminosity": 1,
        "signal": {"files": halves[0], **SIGNAL},
        "signals": {"second": {"files": halves[1], "separate_processes": True, **SIGNAL}},
        "settings": {"btag": False},
        "observable": {"edges": EDGES.tolist()},
    } | more


def samples_of(folder):
    (channel,) = json.loads(Path(folder, "workspace.json").read_text())["channels"]
    return {sample["name"]: sample for sample in channel["samples"]}


def shifted_total(folder):
    """Add up all templates at +1σ of the one shape nuisance."""
    total = 0
    for sample in samples_of(folder).values():
        factors = {
            m["name"]: m["data"]["hi"] for m in sample["modifiers"] if m["type"] == "normsys"
        }
        for shape in (m for m in sample["modifiers"] if m["type"] == "histosys"):
            if not shape["name"].startswith("staterror_"):
                total += np.multiply(shape["data"]["hi_data"], factors.get(shape["name"], 1))
    return total


def test_its_command_writes_friends_and_a_report(command, halves, columns, capsys):
    options = "--met-min", 55, "--set", "btag=false", "--executor", "processes", "--workers", 2
    assert command("toy", *halves, *options, "-o", "run") == 0
    assert "Moments of the true azimuth" in capsys.readouterr().out
    selected, phi = by_hand(columns, met_min=55)
    summary = summary_of(Path("run"))
    assert summary["events_selected"] == selected.sum()
    moment = summary["results"]["moments"]["cosine"]["value"]
    assert moment == pytest.approx(cosine_of(columns)[selected].mean())
    stored = friends.attach(nanoevents(halves[0]), "run").Toy
    assert ak.is_none(stored.phi).tolist() == (~selected[:4000]).tolist()
    # The file's single precision.
    np.testing.assert_allclose(ak.drop_none(stored.phi), phi[:4000][selected[:4000]], atol=1e-6)
    assert "The azimuth of MET" in Path("run/report.html").read_text()


def test_its_settings_are_in_its_help(command, capsys):
    assert command("toy", "--help") == 0
    assert "The least MET, in GeV. Default: 40." in capsys.readouterr().out


def test_two_signals_share_the_strength_of_a_signed_template(halves, columns):
    cosine = cosine_of(columns)
    data = hist.Hist.new.Variable(EDGES).Weight()
    counts = yields_by_hand(columns, 1.1 * (1 - cosine) - 0.5 * cosine)
    data.view()[...] = np.column_stack([counts, counts])
    with uproot.recreate("data.root") as file:
        file["phi"] = data
    config = configuration(halves, data={"histogram": "data.root:phi"}, fiducial={"met_min": 50})
    summary = templates(config, "out")

    samples = samples_of("out")
    assert list(samples) == ["rest", "cosine", "rest (second)", "cosine (second)"]
    both = np.add(samples["cosine"]["data"], samples["cosine (second)"]["data"])
    np.testing.assert_allclose(both, yields_by_hand(columns, cosine), **EXACT)
    assert both.min() < 0 < both.max()
    is_fiducial = columns["GenMET_pt"].to_numpy() > 50
    assert summary["fiducial"]["cosine"]["fraction"] == pytest.approx(cosine[is_fiducial].mean())

    strengths = fit("out", unblind=True)["observed"]["strengths"]
    for name, injected in (("rest", 1.1), ("cosine", -0.5)):
        # The data have no noise, so only the minimiser's tolerance is left.
        assert strengths[name]["value"] == pytest.approx(
            injected, abs=0.01 * strengths[name]["error"]
        )


def test_the_datacard_gives_both_signals_one_parameter(halves):
    templates(configuration(halves), "out")
    lines = [line.split() for line in Path("out/datacard.txt").read_text().splitlines()]
    names, numbers = (words[1:] for words in lines if words[0] == "process")
    signals = [name for name, number in zip(names, numbers, strict=True) if int(number) <= 0]
    assert [name.split("_")[0] for name in signals] == ["rest", "rest"]
    scaled = {words[3] for words in lines if words[:2] == ["mu_cosine", "rateParam"]}
    assert scaled == {name for name in names if name.startswith("cosine")}


SHIFTS = [
    ({"jets": 1.05}, {"jets": 1.05}),
    ({"jets": "pt_up"}, {"jets": 1.05}),
    ({"muons": 1.1}, {"muons": 1.1}),
    ({"jets": 0.9, "met": 1.1}, {"jets": 0.9, "met": 1.1}),
    (
        {"jets": 1.05, "met": {"pt": "MET_pt_up", "phi": "MET_phi_up"}},
        {"jets": 1.05, "whole_met": "_up"},
    ),
]
MASKING_HOOK = """
def objects(events):
    return {"jets": events.Jet, "met": events.MET, "mask": events.MET.pt > 70}
"""


@pytest.mark.parametrize("with_hook", [False, True])
@pytest.mark.parametrize(("shift", "scaled"), SHIFTS)
def test_jets_leptons_and_met_are_shifted(halves, columns, shift, scaled, with_hook):
    config = configuration(halves, variations={"momenta": {"energy": {"up": shift}}})
    met_min = 40
    if with_hook:
        Path("own.py").write_text(MASKING_HOOK)
        config["hook"] = "own.py:objects"
        met_min = 70
    templates(config, "out")
    expected = yields_by_hand(columns, met_min=met_min, **scaled)
    assert np.abs(expected - yields_by_hand(columns, met_min=met_min)).sum() > 20
    np.testing.assert_allclose(shifted_total("out"), expected, **EXACT)


def test_shares_that_do_not_add_up_are_refused(halves, monkeypatch):
    from toy_process import ToyAnalysis, Truth

    def halved(self, source, reconstruction):
        return Truth(shares=lambda: dict.fromkeys(("rest", "cosine"), np.full(source.count, 0.4)))

    monkeypatch.setattr(ToyAnalysis, "truth", halved)
    with pytest.raises(ConfigError, match="add up to 1 in every event"):
        templates(configuration(halves), "out")


def test_one_process_is_not_two_signals(halves):
    config = configuration(halves, signals={"second": {"files": halves[1], **SIGNAL}})
    with pytest.raises(ConfigError, match="signal and second look like one process"):
        templates(config, "out")


def test_a_variation_without_effect_is_named(halves):
    config = configuration(halves, variations={"momenta": {"nothing": {"up": {"met": 1.0}}}})
    notes = templates(config, "out")["notes"]
    assert "The variation nothing changes no bin, so it has no nuisance." in notes


def test_an_edit_of_its_source_is_another_run(halves, monkeypatch):
    source = shutil.copytree(OUTSIDE, Path("site").resolve()) / "toy_process.py"
    monkeypatch.setenv("PYTHONPATH", str(source.parent), prepend=":")
    words = sys.executable, "-m", "coffea_pol", "toy", halves[0], "--set", "btag=false", "-o", "run"
    subprocess.run(words, check=True, capture_output=True)
    source.write_text(source.read_text().replace("jets.pt > 60", "jets.pt > 100"))
    repeat = subprocess.run(words, capture_output=True, text=True, check=False)
    assert "another run's output" in repeat.stderr


def test_slips_of_its_author_are_named(halves, command, monkeypatch):
    from toy_process import Columns, Reconstruction, ToyAnalysis

    def for_all_events(self, source):
        met = source.column("MET_pt")
        cutflow = source.start_cutflow(met > 100)
        columns = {"Toy": Columns(cutflow.status, {"met": met})}
        return Reconstruction(cutflow=cutflow, columns=columns, observable={"met": met}.get)

    assert "uses none" in command("toy", halves[0], "--model", "best", "-o", "run")
    monkeypatch.setattr(ToyAnalysis, "reconstruct", for_all_events)
    assert "gives Toy.met 4000 values" in command("toy", halves[0], "-o", "run")
    monkeypatch.delattr(ToyAnalysis, "identifying")
    assert "must declare identifying" in command("toy", halves[0], "-o", "run")


def test_a_process_without_templates_says_so(halves, monkeypatch):
    from toy_process import ToyAnalysis

    monkeypatch.setattr(ToyAnalysis, "templating", None)
    config_type.cache_clear()
    with pytest.raises(ConfigError, match="the analysis toy has no templates"):
        templates(configuration(halves), "out")
