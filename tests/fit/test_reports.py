"""The distributions, and what the pages and the terminal show."""

import json
from pathlib import Path

import numpy as np
import pyhf
import pytest
from binned_folder import BINS, ERAS, MASS_EDGES, BinnedModel
from matplotlib.colors import to_hex

from coffea_pol.core.errors import InputError
from coffea_pol.fit.results import FitSummary
from coffea_pol.report.figures import house_style
from coffea_pol.report.fit_figures import fit_figures
from coffea_pol.report.fit_report import fit_lines, render_templates, templates_lines
from coffea_pol.workflows.fit import fit

MODEL = BinnedModel()
PSEUDO_DATA = MODEL.counts(mu_A_1=1.4, mu_B_2=1.1, k_fakes=1.3)


@pytest.fixture(autouse=True)
def in_empty_folder(monkeypatch, tmp_path):
    """The pages have no figures here. The tests draw those themselves, and save none."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("coffea_pol.report.fit_figures.fit_figures", lambda summary: iter(()))


def in_all_eras(values):
    return np.sum([MODEL.in_mass(values, era) for era in ERAS], axis=0)


def total_of(yields):
    return np.sum(list(yields["samples"].values()), axis=0)


def figures_of(summary):
    with house_style():
        return {each.name: each.figure for each in fit_figures(FitSummary.from_dict(summary))}


def has_black_points(figure):
    lines = [line for panel in figure.axes for line in panel.lines if line.get_marker() != "None"]
    return any(to_hex(line.get_color()) == "#000000" for line in lines)


def test_a_distribution_follows_the_fit():
    summary = fit(MODEL.write("t", PSEUDO_DATA), unblind=True)
    record = summary["distributions"]["m"]
    assert record["counts"] == pytest.approx(in_all_eras(PSEUDO_DATA))
    assert total_of(record["prefit"]) == pytest.approx(in_all_eras(MODEL.counts()))
    postfit = summary["observed"]["distributions"]["m"]
    # The data have no noise, and the fit is placed to 1e-4 errors.
    assert total_of(postfit) == pytest.approx(record["counts"], rel=1e-4)
    assert (np.array(postfit["errors"]) ** 2 > [2, 4, 6, 8]).all()

    # Before the fit the nuisances are independent, and the eras' MC variances add.
    variance = np.array([2.0, 4, 6, 8])
    for nuisance in ("lumi_early", "lumi_late", "norm_X", "transfer", "tilt"):
        change = np.zeros(len(PSEUDO_DATA))
        for template in MODEL.templates:
            if nuisance in template.shapes:
                change += template.shapes[nuisance][0] - template.nominal
            for region, factor in template.norms.get(nuisance, {}).items():
                bins = MODEL.regions[region]
                change[bins] += np.log(factor) * template.nominal[bins]
        variance += in_all_eras(change) ** 2
    # Within ±1σ pyhf's polynomial has the slope of the exponential, to better than this.
    assert record["prefit"]["errors"] == pytest.approx(np.sqrt(variance), rel=1e-4)


def test_the_distributions_follow_a_removed_nuisance_and_a_fixed_strength():
    workspace = dict(pyhf.Workspace(MODEL.workspace()).prune(modifiers=["tilt", "norm_X"]))
    settings = workspace["measurements"][0]["config"]["parameters"]
    next(each for each in settings if each["name"] == "mu_B_2").update(fixed=True, inits=[1.1])
    summary = fit(MODEL.write("t", PSEUDO_DATA, workspace))
    assert not summary["notes"]
    prefit = summary["distributions"]["m"]["prefit"]
    assert total_of(prefit) == pytest.approx(in_all_eras(MODEL.counts(mu_B_2=1.1)))
    whole = fit(MODEL.write("whole", PSEUDO_DATA))["distributions"]["m"]["prefit"]
    assert prefit["errors"][0] < 0.5 * whole["errors"][0]
    assert not {"tilt", "norm_X"} & set(summary["expected"]["uncertainties"][0]["sources"])


def sample_of(workspace, name):
    return next(each for each in workspace["channels"][0]["samples"] if each["name"] == name)


def change_modifier(sample, name, **data):
    def change(workspace):
        modifiers = sample_of(workspace, sample)["modifiers"]
        next(each for each in modifiers if each["name"] == name)["data"].update(data)

    return change


def add_normfactor(workspace):
    modifier = {"name": "k", "type": "normfactor", "data": None}
    sample_of(workspace, "fakes")["modifiers"].append(modifier)


EDITS = {
    "its regions are not those of the templates": lambda w: w["channels"].pop(0),
    "the events of fakes in m < 240 (early)": lambda w: sample_of(w, "fakes").update(data=[9] * 4),
    "the effect of transfer on fakes": change_modifier("fakes", "transfer", hi=1.3),
    "the effect of tilt on B, m < 240": change_modifier("B, m < 240", "tilt", hi_data=[80] * 4),
    "the effect of k on fakes": add_normfactor,
}


@pytest.mark.parametrize("cause", EDITS)
def test_distributions_that_an_edit_makes_wrong_are_left_out(cause):
    workspace = MODEL.workspace()
    EDITS[cause](workspace)
    summary = fit(MODEL.write("t", PSEUDO_DATA, workspace))
    assert summary["distributions"] == summary["expected"]["distributions"] == {}
    assert cause in summary["notes"][-1]
    assert any(cause in line for line in fit_lines(summary))


def test_a_shape_that_is_split_into_a_factor_and_a_rest_is_no_edit():
    workspace = MODEL.workspace()
    modifiers = sample_of(workspace, "B, m < 240")["modifiers"]
    sides = next(each for each in modifiers if each["name"] == "tilt")["data"]
    factors = {"hi": 0.9, "lo": 1.2}
    for side, factor in factors.items():
        sides[f"{side}_data"] = [events / factor for events in sides[f"{side}_data"]]
    modifiers.append({"name": "tilt", "type": "normsys", "data": factors})
    assert "m" in fit(MODEL.write("t", PSEUDO_DATA, workspace))["distributions"]


def test_edited_data_are_not_drawn_beside_the_old_distribution():
    observed = json.loads(Path(MODEL.write("t", PSEUDO_DATA), "observed.json").read_text())
    observed["regions"]["m < 240 (early)"][0] += 1
    Path("t/observed.json").write_text(json.dumps(observed))
    summary = fit("t", unblind=True)
    assert summary["distributions"]["m"]["counts"] is None
    assert "show no data" in summary["notes"][-1]


def test_a_broken_file_of_distributions_is_named():
    Path(MODEL.write("t", PSEUDO_DATA), "distributions.json").write_text("{}")
    with pytest.raises(InputError, match=r"distributions\.json: does not hold"):
        fit("t")


def test_a_blind_fit_reads_and_draws_no_data():
    Path(MODEL.write("t", PSEUDO_DATA), "observed.json").unlink()
    summary = fit("t")
    assert summary["distributions"]["m"]["counts"] is None
    for name, figure in figures_of(summary).items():
        assert not has_black_points(figure), name
        if "-fit-" in name:
            assert not figure.axes[0].containers


def test_pseudo_data_are_not_black_points():
    figures = figures_of(fit(MODEL.write("t", PSEUDO_DATA), unblind=True))
    assert not any(map(has_black_points, figures.values()))
    assert "pseudo-data" in figures["post-fit-1"].axes[0].get_legend_handles_labels()[1]


def test_the_figures_the_page_and_the_lines_of_a_fit_to_data():
    counts = PSEUDO_DATA.round()
    summary = fit(MODEL.write("t", counts), unblind=True)
    assert json.loads(json.dumps(FitSummary.from_dict(summary).to_dict())).items() <= (
        json.loads(Path("t/fit/summary.json").read_text()).items()
    )
    figures = figures_of(summary)
    with_data = {"bins", "distribution-pre-fit-1", "distribution-post-fit-1"}
    with_data |= {f"post-fit-{number}" for number in range(1, 6)}
    assert {name for name, figure in figures.items() if has_black_points(figure)} == with_data
    assert set(figures) - with_data == {"migration", "scan", "ranking", "pulls", "correlations"}
    assert figures["post-fit-5"].axes[0].get_title() == "control (control region), post-fit"

    panel = figures["distribution-post-fit-1"].axes[0]
    assert panel.get_legend_handles_labels()[1][:4] == ["A", "B", "X", "fakes"]
    assert panel.get_ylabel() == "Events / 20"
    drawn = panel.containers[0].lines[0].get_ydata().astype(float)
    assert drawn == pytest.approx(in_all_eras(counts) * 20 / np.diff(MASS_EDGES))
    colours = {
        to_hex(layer.get_facecolor()[0])
        for name in ("distribution-pre-fit-1", "post-fit-1", "post-fit-5")
        for layer in figures[name].axes[0].collections
        if layer.get_label() == "fakes"
    }
    assert len(colours) == 1

    page = Path("t/fit/report.html").read_text()
    for text in ("<td>late</td><td>40</td><td>13.6</td>", "The least mass &lt;GeV&gt;", "χ̄²"):
        assert text in page
    lines = "\n".join(fit_lines(summary))
    for text in (
        "σ at 13.6 TeV [fb]",
        f"In {BINS[1]}",
        "Normalisation of fakes: 1.3",
        "luminosity",
    ):
        assert text in lines
    assert lines.count("Goodness of fit") == 1


def test_the_page_and_the_lines_of_the_templates(monkeypatch):
    events = MODEL.templates[0].nominal
    check = {
        "fiducial_ratio": {"value": 1.013, "error": 0.012},
        "selected_ratio": None,
        "chi2": 12.0,
        "degrees_of_freedom": 15,
        "p_value": 0.68,
        **dict.fromkeys(("reweighted", "direct"), events.tolist()),
        **dict.fromkeys(("reweighted_errors", "direct_errors"), (0.1 * events).tolist()),
    }
    summary = MODEL.summary() | {"cross_checks": {"signal": {"A": check}}}
    figures = []
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda f, *_, **__: figures.append(f))
    page = render_templates(summary, MODEL)
    # One for each region, the migration and the cross-check.
    assert len(figures) == len(MODEL.regions) + 2
    assert not any(map(has_black_points, figures))
    for text in (
        "<td>A of signal</td><td>1.013 ± 0.012</td><td>–</td><td>12.0 / 15</td><td>0.68</td>",
        "<td>lumi_late</td><td>+3.0%</td><td>A, B, X</td><td>all of late</td>",
        "<td>early</td><td>60</td><td>13</td>",
        "m_min",
    ):
        assert text in page
    # A has 0.6 × 60 fb⁻¹ × (0.9 × 2 + 0.1 × 1) fb there.
    assert templates_lines(summary)[1].split()[3:7] == ["(early)", "4", "4.0%", "68.4"]
