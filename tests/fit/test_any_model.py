"""The fit of workspaces that are written here: bare ones, and any set of components."""

import json
import math
import shutil
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pyhf
import pytest

from coffea_pol.core.errors import FitError, InputError, OutputError
from coffea_pol.fit.folder import model_fingerprint
from coffea_pol.fit.results import FitSummary
from coffea_pol.report.fit_report import fit_lines, render_templates
from coffea_pol.workflows.fit import fit

# An interval's end is sought to 0.001 in the root of −2 Δ ln L, and so to 0.002 in that itself.
# The last correction, which assumes a parabola, may add as much again.
END_TOLERANCE = 0.004
FLAT = np.array([100.0, 100, 100, 100])
TILT = np.array([-30.0, -10, 10, 30])
BOWL = np.array([40.0, 5, 5, 40])


@pytest.fixture(autouse=True)
def in_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("coffea_pol.report.fit_figures.fit_figures", lambda summary: iter(()))


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def sample(name, data, *modifiers):
    return {"name": name, "data": list(data), "modifiers": list(modifiers)}


def save(path, content):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps(content))
    return path


def search():
    """A signal region and a control region, with every kind of constraint that pyhf has."""
    lumi = modifier("lumi", "lumi")
    scale = modifier("k_top", "normfactor")
    shape = modifier("jes", "histosys", {"hi_data": [55, 31, 9], "lo_data": [46, 29, 11]})
    acceptance = modifier("acceptance", "normsys", {"hi": 1.1, "lo": 0.9})
    signal_region = [
        sample("signal", [2, 9, 14], modifier("mu", "normfactor"), lumi, acceptance),
        sample("top", [50, 30, 10], scale, shape, modifier("mc", "staterror", [2, 1.5, 1])),
        sample("fakes", [12, 6, 3], modifier("fake_rate", "shapesys", [3, 2, 1])),
    ]
    control_region = [
        sample("top", [400, 200], scale),
        sample("diboson", [40, 30], lumi, modifier("k_diboson", "normfactor")),
    ]
    parameters = [
        {"name": "lumi", "auxdata": [1], "sigmas": [0.02], "inits": [1], "bounds": [[0.9, 1.1]]},
        {"name": "k_diboson", "fixed": True},
    ]
    return {
        "version": "1.0.0",
        "channels": [
            {"name": "SR", "samples": signal_region},
            {"name": "CR", "samples": control_region},
        ],
        "observations": [{"name": "SR", "data": [75, 52, 33]}, {"name": "CR", "data": [480, 240]}],
        "measurements": [{"name": "search", "config": {"poi": "mu", "parameters": parameters}}],
    }


def set_parameter(workspace, **settings):
    workspace["measurements"][0]["config"]["parameters"].append(settings)


def test_a_bare_workspace_gives_the_results_of_pyhfs_minimiser():
    observed = fit(save("search.json", search()), unblind=True)["observed"]
    workspace = pyhf.Workspace(search())
    model = workspace.model()
    data = workspace.data(model)
    options = {"return_fitted_val": True, "tolerance": 1e-10}
    parameters, best = pyhf.infer.mle.fit(data, model, **options)
    theirs = dict(zip(model.config.par_names, parameters, strict=True))

    def rise(strength):
        return pyhf.infer.mle.fixed_poi_fit(strength, data, model, **options)[1] - best

    assert list(observed["strengths"]) == ["mu", "k_top"]
    assert observed["fractions"] == {}
    # Both minimisers stop within 1e-4 errors of the minimum, by their own estimates.
    for name, ours in observed["strengths"].items():
        assert ours["value"] == pytest.approx(theirs[name], abs=1e-3 * ours["error"])
    pulls = observed["pulls"]
    assert pulls["jes"]["value"] == pytest.approx(theirs["jes"], abs=1e-3)
    assert pulls["lumi"]["value"] == pytest.approx((theirs["lumi"] - 1) / 0.02, abs=1e-3)
    # Only 70 events in 880 depend on the luminosity, so its constraint is nearly all there is.
    assert 0.99 < pulls["lumi"]["error"] <= 1
    for end in ("low", "high"):
        assert rise(observed["strengths"]["mu"][end]) == pytest.approx(1, abs=END_TOLERANCE)
    # Half of the last digit that is printed.
    assert observed["significance"] == pytest.approx(math.sqrt(rise(0)), abs=0.005)
    assert {path.stem for path in Path("fit/figures").glob("*.png")} == {
        *(f"fit-{stage}-fit-{number}" for stage in ("pre", "post") for number in (1, 2)),
        *(f"fit-{name}" for name in ("scan", "ranking", "pulls", "correlations")),
    }
    assert "fb⁻¹" not in Path("fit/report.html").read_text()


def test_the_summary_reads_back_and_is_printed(no_figures):
    save("search/workspace.json", search())
    summary = fit("search", unblind=True)
    stored = json.loads(Path("search/fit/summary.json").read_text())
    assert stored == summary
    assert FitSummary.from_dict(stored).to_dict().items() <= stored.items()
    first_words = [line.split()[0] for line in fit_lines(summary)]
    table = ["name", "mu", "k_top", "Significance", "Uncertainty", "total", "data", "systematic"]
    assert first_words[:9] == ["Expected", *table]
    # Between them stand the four sources.
    assert first_words[13:22] == ["Observed", *table]
    assert first_words[26:] == ["Goodness"]


def test_a_blind_fit_does_not_read_the_observations(no_figures):
    workspace = search()
    workspace["observations"][0]["data"] = [75, "secret"]
    summary = fit(save("search.json", workspace))
    assert summary["observed"] is None
    assert summary["counts"] is None
    with pytest.raises(InputError, match=r"search\.json: its `observations` must give each"):
        fit("search.json", unblind=True)


def test_observations_that_are_the_prediction_are_noted(no_figures):
    workspace = search()
    workspace["observations"][0]["data"] = [64, 45, 27]
    workspace["observations"][1]["data"] = [440, 230]
    assert "Asimov" in fit(save("search.json", workspace), unblind=True)["notes"][1]
    assert len(fit(save("other/search.json", search()), unblind=True)["notes"]) == 1


@pytest.mark.parametrize("poi", ["", "jes", "k_diboson"])
def test_the_poi_must_be_a_free_normfactor(poi):
    workspace = search()
    workspace["measurements"][0]["config"]["poi"] = poi
    with pytest.raises(InputError, match="must be a free normfactor"):
        fit(save("search.json", workspace))


@pytest.mark.parametrize("content", [[], 3, {"channels": []}, {"kind": "templates"}])
def test_other_json_is_refused(content):
    with pytest.raises(InputError, match=r"other\.json: is not a workspace that pyhf accepts"):
        fit(save("other.json", content))


def test_a_fit_does_not_replace_that_of_another_workspace(no_figures):
    fit(save("search.json", search()))
    other = search()
    other["channels"][0]["samples"][0]["data"][0] = 3
    with pytest.raises(OutputError, match="already holds another run's output"):
        fit(save("other.json", other))
    with pytest.raises(OutputError, match="needs a folder of its own"):
        fit("other.json", ".")


def test_a_poi_that_cannot_vanish_has_no_significance(no_figures):
    workspace = search()
    set_parameter(workspace, name="mu", bounds=[[0.2, 5]])
    expected = fit(save("search.json", workspace))["expected"]
    assert expected["significance"] is None
    assert "do not include 0" in expected["notes"][-1]


def test_pyhfs_own_upper_bound_is_not_part_of_the_model(no_figures):
    workspace = search()
    workspace["observations"][0]["data"] = [100, 200, 300]
    with pytest.raises(FitError, match="the strength of mu stops at its bound 10"):
        fit(save("search.json", workspace), unblind=True)
    set_parameter(workspace, name="mu", bounds=[[0, 10]])
    notes = fit(save("search.json", workspace), unblind=True)["notes"]
    assert "fitted to a bound: mu" in notes[-1]


def test_a_poi_may_start_on_its_bound_of_zero():
    workspace = search()
    set_parameter(workspace, name="mu", inits=[0])
    expected = fit(save("search.json", workspace))["expected"]
    assert expected["strengths"]["mu"]["value"] == 0
    assert expected["strengths"]["mu"]["low"] is None
    assert expected["significance"] == 0


def test_a_fit_imports_nothing_heavy():
    script = "import sys; from coffea_pol.workflows.fit import fit; fit(sys.argv[1], unblind=True)"
    folder = templates_folder({"A": FLAT, "C": TILT}, {"A": 1, "C": 0}, FLAT + TILT)
    output = subprocess.check_output(
        [sys.executable, "-c", f"{script}; print(*sys.modules)", folder], text=True
    )
    modules = set(output.split())
    assert "pyhf" in modules
    processes = {f"coffea_pol.{name}" for name in ("templates", "zz", "ttbar")}
    assert not modules & {"numba", "onnxruntime", "coffea", *processes}


def test_the_fingerprint_is_that_of_earlier_releases(tmp_path):
    archive = Path(__file__).parents[1] / "released/outputs_0.3.0.zip"
    shutil.unpack_archive(archive, tmp_path)
    workspace = json.loads(Path("templates/workspace.json").read_text())
    stored = json.loads(Path("templates/fit/summary.json").read_text())
    assert model_fingerprint(workspace, stored) == stored["fingerprint"]


def templates_folder(templates, fractions, counts, backgrounds=(), modifiers=None):
    """Write what `templates` would, for floating components alone.

    A template "A (gg)" belongs to the component A, and C is signed.
    """
    components = {name: name.split()[0] for name in templates}
    samples = []
    for name, yields in templates.items():
        strength = modifier(f"mu_{components[name]}", "normfactor")
        samples.append(sample(name, yields, strength, *(modifiers or {}).get(name, ())))
    parameters = [{"name": f"mu_{name}", "bounds": [[-10, 20]]} for name in fractions]
    config = {"poi": parameters[0]["name"], "parameters": parameters}
    workspace = {
        "version": "1.0.0",
        "channels": [{"name": "all", "samples": [*samples, *backgrounds]}],
        "observations": [{"name": "all", "data": [0] * 4}],
        "measurements": [{"name": "spin", "config": config}],
    }
    region = {
        "bins": [[[low, low + 0.5]] for low in (-1, -0.5, 0, 0.5)],
        "yields": {name: yields.sum() for name, yields in templates.items()},
        "largest_mc_error": 0,
    }
    summary = {
        "format_version": 1,
        "kind": "templates",
        "title": "Spin correlation",
        "luminosity": 10,
        "axes": ["cos_phi"],
        "fiducial": {
            name: {"fraction": fraction, "mc_error": 0, "strength": f"mu_{name}"}
            for name, fraction in fractions.items()
        },
        "fiducial_events": 500,
        "signed": ["C"],
        "signal_templates": components,
        "regions": {"all": region},
        "notes": [],
    }
    save("t/workspace.json", workspace)
    save("t/observed.json", {"regions": {"all": counts.tolist()}})
    save("t/summary.json", summary)
    return "t"


def assert_fitted(interval, injected):
    # The minimiser stops within 1e-4 errors of the minimum, by its own estimate.
    assert interval["value"] == pytest.approx(injected, abs=1e-3 * interval["error"])
    assert interval["low"] < interval["value"] < interval["high"]


@pytest.mark.parametrize("first", ["A", "C"])
@pytest.mark.parametrize("rounding", [0, -3e-17])
def test_a_signed_component_without_a_cross_section(first, rounding):
    fractions = {"A": 1, "C": rounding}
    fractions = {first: fractions[first]} | fractions
    folder = templates_folder({"A": FLAT, "C": TILT}, fractions, 1.2 * FLAT - 0.7 * TILT)
    summary = fit(folder, unblind=True)
    observed = summary["observed"]
    assert_fitted(observed["strengths"]["A"], 1.2)
    assert_fitted(observed["strengths"]["C"], -0.7)
    for name, constant in (("A", 1), ("C", 0)):
        fraction = observed["fractions"][name]
        assert fraction["value"] == fraction["low"] == fraction["high"] == constant
    lines = fit_lines(summary)
    assert lines[0] == "Expected Spin correlation at 10 fb⁻¹"
    assert any(line.startswith("  C") and "0 (identically)" in line for line in lines)
    assert "0 (identically)" in Path("t/fit/report.html").read_text()


@pytest.mark.parametrize("fraction", [-0.2, -1e-3, 2e-7])
def test_a_signed_component_with_a_small_or_negative_cross_section(no_figures, fraction):
    signed = TILT + fraction * FLAT
    fractions = {"C": fraction, "A": 1 - fraction}
    folder = templates_folder({"A": FLAT, "C": signed}, fractions, FLAT + 1.5 * signed)
    observed = fit(folder, unblind=True)["observed"]
    assert_fitted(observed["strengths"]["C"], 1.5)
    share = 1.5 * fraction / (1 + 0.5 * fraction)
    assert_fitted(observed["fractions"]["C"], share)
    assert_fitted(observed["fractions"]["A"], 1 - share)


def test_only_a_signed_template_may_change_its_sign(no_figures):
    def folder_with_flip_of(name):
        templates = {"A": FLAT, "B": BOWL, "C": TILT + 2}
        nominal = templates[name]
        sides = {"hi_data": list(2 * nominal), "lo_data": list(-0.5 * nominal)}
        flip = {name: [modifier("v", "histosys", sides)]}
        return templates_folder(templates, {"A": 0.8, "B": 0.18, "C": 0.02}, FLAT, modifiers=flip)

    assert "v" in fit(folder_with_flip_of("C"))["expected"]["pulls"]
    with pytest.raises(InputError, match="gives the signal's B a negative sum"):
        fit(folder_with_flip_of("B"))


def test_two_signals_share_their_strengths(no_figures):
    templates = {"A": FLAT, "B": BOWL, "A (gg)": 0.1 * (FLAT + TILT), "B (gg)": 0.3 * BOWL}
    counts = 0.8 * (templates["A"] + templates["A (gg)"]) + 2 * 1.3 * BOWL
    observed = fit(templates_folder(templates, {"A": 0.75, "B": 0.25}, counts), unblind=True)[
        "observed"
    ]
    assert_fitted(observed["strengths"]["A"], 0.8)
    assert_fitted(observed["strengths"]["B"], 2)
    assert_fitted(observed["fractions"]["B"], 0.5 / (0.6 + 0.5))


def test_a_lone_component_is_a_counting_experiment():
    observed = fit(templates_folder({"A": FLAT}, {"A": 1}, 0.01 * FLAT), unblind=True)["observed"]
    strength = observed["strengths"]["A"]
    assert_fitted(strength, 0.01)
    for end in ("low", "high"):
        mean = 400 * strength[end]
        assert 2 * (mean - 4 - 4 * math.log(mean / 4)) == pytest.approx(1, abs=END_TOLERANCE)
    assert observed["significance"] is None
    assert "cannot fill every bin" in observed["notes"][-1]


@pytest.mark.parametrize("ratio", [1e-6, 1e-2, 10])
def test_the_significance_over_a_known_background(no_figures, ratio):
    background = sample("background", ratio * FLAT)
    expected = fit(templates_folder({"A": FLAT}, {"A": 1}, FLAT, [background]))["expected"]
    # The Poisson likelihood ratio for s + b events, with s = 400 and b = ratio × s.
    exact = math.sqrt(2 * 400 * ((1 + ratio) * math.log(1 + 1 / ratio) - 1))
    # Half of the last digit that is printed.
    assert expected["significance"] == pytest.approx(exact, abs=0.005)


def test_the_templates_page_draws_the_floating_and_the_signed(monkeypatch):
    folder = templates_folder({"A": FLAT, "C": TILT}, {"A": 1, "C": 0}, FLAT)
    summary = json.loads(Path(folder, "summary.json").read_text())
    summary |= dict.fromkeys(("configuration", "hook", "model", "versions"))
    summary |= {"blind": True, "datasets": {}}
    summary["regions"]["all"]["yields"]["background"] = BOWL.sum()
    templates = [
        types.SimpleNamespace(name=name, nominal=nominal, strength=strength, norms={}, shapes={})
        for name, nominal, strength in (
            ("A", FLAT, "mu_A"),
            ("C", TILT, None),
            ("background", BOWL, None),
        )
    ]
    model = types.SimpleNamespace(regions={"all": slice(4)}, templates=templates)
    labels = []

    def note_labels(figure, *arguments, **options):
        labels.extend(figure.axes[0].get_legend_handles_labels()[1])

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", note_labels)
    assert "<h1>Spin correlation: templates</h1>" in render_templates(summary, model)
    assert labels == ["A", "C"]
