"""The top quarks in `coffea-pol compare ttbar`: resolutions, the solver's tables, small samples."""

import json
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from helpers import nanoevents
from scipy.stats import norm

from coffea_pol import ttbar
from coffea_pol.cli.printing import print_pairing
from coffea_pol.studies.ttbar_paper import running
from coffea_pol.studies.ttbar_paper.baselines import TablePlan
from coffea_pol.studies.ttbar_paper.resolutions import tops_summary
from coffea_pol.ttbar.kinematics.smeared_solver import solve_pairs
from coffea_pol.ttbar.kinematics.solver_tables import shipped_tables
from coffea_pol.ttbar.methods import Assumptions
from coffea_pol.ttbar.training.true_decays import read_with_products
from coffea_pol.workflows.compare_ttbar import compare_ttbar

RELEASED_SUMMARY = Path(__file__).parents[1] / "released/compare_ttbar_0.3.0.json"


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(running, "render_pairing", lambda _, __, f: (f / "figures").mkdir() or "")


def true_system(rng, count):
    return {
        "m_tt": rng.uniform(350, 900, count),
        "top_pt": rng.uniform(0, 300, count),
        "antitop_pt": rng.uniform(0, 300, count),
        "cos_phi": rng.uniform(-1, 1, count),
    }


def blurred(truth, rng, width):
    """Errors of 10% in m(tt̄), 30 GeV in pT (one for both tops) and 1/√3 in cos φ, times `width`."""
    mass, pt, angle = width * rng.normal(size=(3, len(truth["m_tt"])))
    return {
        "m_tt": truth["m_tt"] * (1 + 0.1 * mass),
        "m_tt_error": truth["m_tt"] * 0.1 * width,
        "top_pt": truth["top_pt"] + 30 * pt + 40 * width,
        "antitop_pt": truth["antitop_pt"] + 30 * pt + 40 * width,
        "cos_phi": truth["cos_phi"] + angle / 3**0.5,
    }


def assert_near(result, expected):
    assert abs(result["value"] - expected) < 3.5 * result["error"], (result, expected)


def test_gaussian_errors_give_their_closed_forms():
    rng = np.random.default_rng(0)
    count = 20_000
    truth = true_system(rng, count)
    systems = {"ours": blurred(truth, rng, 1), "smeared_solver": blurred(truth, rng, 2)}
    systems["smeared_solver"]["m_tt"][::10] = np.nan
    truth["m_tt"][5::10] = np.nan
    weight = rng.choice([1.0, -1.0, 2.0], count, p=[0.8, 0.1, 0.1])
    summary = tops_summary(systems, truth, weight)
    ours, solver = summary["methods"]
    assert summary["events"] == 18_000
    assert ours["solved"]["value"] == pytest.approx(1)
    assert_near(solver["solved"], 8 / 9)
    figures = ours["figures"]
    for spread, of_mass, of_pt in (("bias", 0, 40), ("rms", 0.1, 50), ("half_width", 0.0994, 29.8)):
        assert_near(figures["m_tt"][spread], of_mass)
        assert_near(figures["top_pt"][spread], of_pt)
    assert_near(figures["cos_phi_r2"], 1 / 2)
    assert_near(figures["m_tt_error_covers"], 0.6827)
    for name, ratio in (("m_tt_rms", 0.5), ("top_pt_rms", 0.5), ("cos_phi_r2", 2.5)):
        assert_near(ours["over_solver"][name], ratio)

    # An event's two tops share their error, so they count once. 60 replicas give an error to 9%.
    effective = 18_000 * weight.mean() ** 2 / np.mean(weight**2)
    assert figures["top_pt"]["bias"]["error"] == pytest.approx(30 / effective**0.5, rel=0.3)
    assert figures["m_tt"]["rms"]["error"] == pytest.approx(0.1 / (2 * effective) ** 0.5, rel=0.3)

    response = figures["response"]["m_tt"]
    true_masses = np.linspace(450, 500, 500)[:, None]
    inner_edges = np.array(response["edges"][1:-1])
    below = norm.cdf(inner_edges, true_masses, 0.1 * true_masses).mean(axis=0)
    expected = np.diff(below, prepend=0, append=1)
    for cell, share in zip(response["shares"][2][:5], expected, strict=False):
        assert_near(cell, share)
        binomial = (share * (1 - share) / (effective * 50 / 550)) ** 0.5
        assert cell["error"] == pytest.approx(binomial, rel=0.3)
    assert response["shares"][-1] == [None] * 7  # no true mass is above 900 GeV


def test_too_few_effective_events_give_no_figures():
    rng = np.random.default_rng(1)
    truth = true_system(rng, 1000)
    systems = {"ours": blurred(truth, rng, 1), "smeared_solver": blurred(truth, rng, 1)}
    systems["smeared_solver"]["m_tt"][100:] = np.nan
    ours, solver = tops_summary(systems, truth, np.ones(1000))["methods"]
    assert ours["figures"]
    assert ours["over_solver"] is solver["figures"] is None
    one_heavy = np.append(200.0, np.ones(999))
    assert tops_summary(systems, truth, one_heavy) == {
        "events": 1000,
        "too_small": True,
        "methods": [],
    }


def test_no_event_is_judged_with_tables_that_it_filled(ttbar_file):
    sample, bottoms = read_with_products([ttbar_file], {})
    events = sample.events
    is_training = events.entry % 5 < 3
    everything = np.ones(len(events), bool)
    usual = TablePlan.of(events, bottoms, everything, Assumptions())
    bottoms[is_training] *= 2
    plan = TablePlan.of(events, bottoms, everything, Assumptions())
    assert plan.origin == "measured"
    (others, of_others), (training, of_training) = plan.parts
    assert training.tolist() == is_training.tolist() == (~others).tolist()
    assert of_training == usual.parts[1][1]
    doubled = 2 * np.array(usual.parts[0][1].tables.jets.energy)
    np.testing.assert_allclose(of_others.tables.jets.energy, doubled, rtol=2e-3)  # four digits

    is_test = events.entry % 5 == 4
    ((served, of_test),) = TablePlan.of(events, bottoms, is_test, Assumptions()).parts
    assert served.tolist() == [True] * is_test.sum()
    assert of_test == of_others
    given = Assumptions(tables=shipped_tables())
    assert TablePlan.of(events, bottoms, everything, given).origin == "given"
    few = np.arange(len(events)) < 300
    assert (
        TablePlan.of(events.where(few), bottoms[few], few[few], Assumptions()).origin == "shipped"
    )


def test_two_sets_of_tables_put_each_answer_with_its_event(showered_file):
    sample, _ = read_with_products([showered_file], {"cuts": {"tags_min": 1}})
    events = sample.events
    assumed = Assumptions()
    is_odd = events.entry % 2 == 1
    plan = TablePlan("measured", [(is_odd, assumed), (~is_odd, assumed)])
    method = plan.run("smeared_solver", events)
    rows, tops = solve_pairs(events.pairs, None, assumed.masses)
    right = events.truth[rows] == tops.choice
    assert method.choices.right[tops.solved].tolist() == right[tops.solved].tolist()
    np.testing.assert_allclose(method.system["top_pt"], np.hypot(*tops.tops[:, 0, :2].T))


def test_the_report_agrees_with_attach(ttbar_file, tmp_path):
    sample = {"files": [ttbar_file], "models": ["default"], "methods": ["smeared_solver"]}
    summary = compare_ttbar({"samples": {"LO": sample}}, tmp_path, chunk_size=3001)["samples"]["LO"]
    events = ttbar.attach(nanoevents(ttbar_file))
    events = events[events.TTPair.status == 0]
    found, true = events.TTSystem, events.GenTTSystem
    ours, solver = summary["tops"]["methods"]
    error = ak.drop_none(found.m_tt / true.m_tt - 1)
    assert ours["figures"]["m_tt"]["rms"]["value"] == pytest.approx(ak.mean(error**2) ** 0.5, 1e-4)
    correlation = ak.corr(found.cos_phi, true.cos_phi)
    assert ours["figures"]["cos_phi_r2"]["value"] == pytest.approx(correlation**2, 1e-3)
    assert solver["solved"]["value"] > 0.94  # pepper's share, on harder events
    assert summary["solver_tables"] == "measured"

    near = events[ak.fill_none(true.m_tt < 400, False)]
    pair, truth = near.TTPair, near.GenTTPair
    right = (pair.jet_plus == truth.jet_plus) & (pair.jet_minus == truth.jet_minus)
    assert summary["near_threshold"]["events"] == len(near)
    purity = summary["methods"][0]["purity_near_threshold"]["value"]
    assert purity == pytest.approx(ak.mean(ak.fill_none(right, False)))
    page = (tmp_path / "report.html").read_text()
    for figure in ("top_errors", "m_tt_errors", "response"):
        assert f'alt="{figure}"' in page
    assert "too small" not in page


def test_a_small_sample_is_called_so_and_shows_no_figures(command, ttbar_file, capsys):
    few = "--events", "30", "--method", "smeared_solver", "--method", "m_bl_likelihood"
    assert command("compare", "ttbar", ttbar_file, "-o", "out", *few) == 0
    page = Path("out/report.html").read_text()
    assert "too small to judge the methods. It has 30 selected events" in page
    assert "±" not in page
    assert "<img" not in page
    assert "too small to judge" in "".join(capsys.readouterr())
    (summary,) = json.loads(Path("out/summary.json").read_text())["samples"].values()
    assert summary["too_small"]
    assert summary["tops"]["methods"] == []
    assert summary["methods"][0]["purity_near_threshold"] is None


@pytest.mark.usefixtures("no_figures")
def test_a_summary_keeps_all_that_0_3_0_stored(ttbar_file, tmp_path, capsys):
    def keys(tree):
        if isinstance(tree, list):
            return {key for item in tree for key in keys(item)}
        if not isinstance(tree, dict):
            return set()
        return {(key, *below) for key, value in tree.items() for below in {(), *keys(value)}}

    stored = json.loads(RELEASED_SUMMARY.read_text())
    print_pairing(stored, "out")
    assert "min_m_bl" in capsys.readouterr().out
    study = stored["study"]
    del study["data"]
    study["samples"]["sample"]["files"] = [ttbar_file]
    today = compare_ttbar(study, tmp_path)
    assert today["format_version"] == stored["format_version"]
    assert keys(stored["samples"]) <= keys(today["samples"])
