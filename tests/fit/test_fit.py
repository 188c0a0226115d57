"""The fit against injected values, and against pyhf's own minimisers."""

import itertools
import json
import re
import runpy
import shutil
from pathlib import Path

import cabinetry
import numpy as np
import polarisation_fit
import pyhf
import pytest
from helpers import summary_of

from coffea_pol.core.errors import FitError, OutputError
from coffea_pol.fit.profile import Profile
from coffea_pol.workflows.fit import fit, load
from coffea_pol.workflows.run import run

EXAMPLES = Path(__file__).parents[2] / "processors"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fit")


@pytest.fixture(scope="module")
def signal(folder):
    return polarisation_fit.sample(folder, 300_000, 1, channel="all")


@pytest.fixture(scope="module")
def small(folder, signal):
    """Few bins, for the slower minimisers."""
    data = {"files": polarisation_fit.sample(folder, 47_830, 9, channel="all")}
    variations = {"momenta": {"muons": {"up": {"muons": 1.003}}}}
    polarisation_fit.built(
        folder / "small",
        signal,
        1000,
        observable={"bins": [4, 3]},
        data=data,
        variations=variations,
    )
    return folder / "small"


@pytest.fixture(scope="module")
def measurement(folder, signal):
    polarisation_fit.built(folder / "default", signal, settings={})
    return load(folder / "default")[0]


@pytest.mark.parametrize("strength", [0, 0.5, 1, 2])
def test_asimov_data_give_the_injected_strength(folder, measurement, strength):
    sums = np.array(polarisation_fit.raw(folder / "default")["signal"]["sums"]["nominal"])
    likelihood = measurement.likelihood
    best = likelihood.fit(likelihood.with_auxiliary(sums[:, -1] + (strength - 1) * sums[:, 0]))
    assert measurement.strength("LL")(best.parameters) == pytest.approx(strength, abs=1e-3)
    predicted = summary_of(folder / "default")["fiducial"]["LL"]["fraction"]
    injected = strength * predicted / (1 + (strength - 1) * predicted)
    assert measurement.fraction("LL")(best.parameters) == pytest.approx(injected, abs=1e-4)


def test_toys_have_unit_pulls(measurement):
    # About three standard errors of 100 toys, which are 0.1 for the mean and 0.07 for the width.
    for pulls in polarisation_fit.pulls(measurement, 100):
        assert abs(pulls.mean()) < 0.3
        assert 0.8 < pulls.std() < 1.2


def fisher_errors(model, parameters, step=1e-3):
    """Invert the Hessian of pyhf's −ln L on the data that `parameters` predict.

    That is the Fisher information. MINUIT's errors differ, as its Hessian is on the observed data.
    """
    asimov = model.expected_data(parameters)
    moves = step * np.eye(len(parameters))

    def curvature(first, second):
        corners = itertools.product((1, -1), repeat=2)
        signed = (
            a * b * model.logpdf(parameters + a * first + b * second, asimov)[0] for a, b in corners
        )
        return -sum(signed) / (2 * step) ** 2

    hessian = [[curvature(first, second) for second in moves] for first in moves]
    return np.sqrt(np.diag(np.linalg.inv(hessian)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::RuntimeWarning")
def test_the_fit_is_pyhfs_and_minuits(small, tmp_path):
    found = fit(small, tmp_path, unblind=True)
    observed = found["observed"]
    likelihood = load(small)[0].likelihood
    model = likelihood.model
    data = likelihood.with_auxiliary(found["counts"]["4l"])
    theirs = cabinetry.fit.fit(
        model, list(data), minos=["mu_LL"], goodness_of_fit=True, tolerance=1e-3
    )
    ours = observed["strengths"]["LL"]
    down, up = theirs.minos_uncertainty["mu_LL"]
    value = theirs.bestfit[theirs.labels.index("mu_LL")]
    assert (ours["value"], ours["low"], ours["high"]) == pytest.approx(
        (value, value + down, value + up), abs=0.003
    )
    assert observed["goodness_of_fit"]["p_value"] == pytest.approx(
        theirs.goodness_of_fit, abs=0.002
    )
    errors = fisher_errors(model, theirs.bestfit)
    for name, pull in observed["pulls"].items():
        index = theirs.labels.index(name)
        # MINUIT stops at an estimated 2e-6 above the minimum, or 0.0014σ from it. Allow twice that.
        assert pull["value"] == pytest.approx(theirs.bestfit[index], abs=0.003)
        # Differences with a step of 0.001 are good to about its square, which the inversion of
        # strongly correlated parameters magnifies.
        assert pull["error"] == pytest.approx(errors[index], rel=1e-3)
    significance = cabinetry.fit.significance(model, list(data))
    pyhf.set_backend("numpy", "scipy")
    assert observed["significance"] == pytest.approx(significance.observed_significance, abs=0.01)
    assert found["expected"]["significance"] == pytest.approx(
        significance.expected_significance, rel=0.03
    )
    for state, fraction in observed["fractions"].items():
        assert abs(fraction["value"] - found["fiducial"][state]["fraction"]) < 3 * fraction["error"]
        assert fraction["high"] - fraction["low"] == pytest.approx(2 * fraction["error"], rel=0.05)
    stems = {Path(name).stem for name in found["figures"]}
    distributions = {stem for stem in stems if stem.startswith("fit-distribution-")}
    assert len(distributions) == 2 * len(found["distributions"]) > 0
    assert stems - distributions == {
        f"fit-{n}" for n in ("scan", "pre-fit-1", "post-fit-1", "ranking", "pulls", "correlations")
    }


def test_empty_bins_in_the_data(small, tmp_path):
    workspace = json.loads((small / "workspace.json").read_text())
    likelihood = load(small)[0].likelihood
    counts = np.round(likelihood.expected(likelihood.initial)[: likelihood.bins] / 40)
    counts[[0, -1]] = 0
    data = likelihood.with_auxiliary(counts)
    best = likelihood.fit(data)
    model = pyhf.Workspace(workspace).model()
    profile = Profile(
        likelihood,
        data,
        best,
        likelihood.covariance(best.parameters),
        lambda p: p[model.config.poi_index],
    )
    assert profile.end(-1).value < profile.value < profile.end(1).value
    rng = np.random.default_rng(0)
    nearby = best.parameters + 1e-4 * rng.normal(size=(50, len(best.parameters)))
    assert (
        max(model.logpdf(p, data)[0] for p in nearby)
        < model.logpdf(best.parameters, data)[0] + 1e-3
    )


def test_a_fit_is_blind_unless_asked_and_keeps_an_unblinded_one(small, command, capsys):
    shutil.copytree(small, "t")
    observed = Path("t/observed.json").rename("observed.json")
    assert command("fit", "t") == 0
    assert "Observed" not in capsys.readouterr().out + Path("t/fit/report.html").read_text()
    observed.rename("t/observed.json")
    assert command("fit", "t", "--unblind") == 0
    assert re.search("Observed .* at 1000 fb⁻¹", capsys.readouterr().out)
    with pytest.raises(OutputError, match="holds a fit to data"):
        fit("t")
    assert "is not the output folder" in command("fit", ".")
    Path("t/workspace.json").write_text('{"channels": []}')
    assert "not a workspace that pyhf accepts" in command("fit", "t")


def test_one_bin_cannot_be_fitted(folder, zz_file):
    polarisation_fit.built(folder / "one", zz_file, observable={"axes": "m4l", "bins": 1})
    with pytest.raises(FitError, match="cannot tell the states apart"):
        fit(folder / "one")


def test_polarised_amplitudes_mixed_in_other_proportions(folder, quick):
    for _, states in polarisation_fit.polarised(folder, 300_000):
        for injected, found, error in states.values():
            assert abs(found - injected) < 3.5 * error < 0.02


def test_polarised_samples_have_the_papers_cross_sections(folder, quick):
    """Table 1 of the ZZ paper, in fb, where 4e and 4μ together have about the rate of 2e2μ."""
    for seed, (state, paper) in enumerate((("LL", 0.65751), ("TT", 7.7887))):
        sample = polarisation_fit.sample(folder, 30_000, seed, state=state)
        ours = run("zz", sample, folder / f"paper{state}", level="lhe")["results"][
            "cross_sections_fb"
        ]["all"]
        assert abs(ours["value"] - paper) < 3 * ours["error"] < 0.03 * paper


def test_the_authors_decay_angle_histograms(folder, data):
    for _, injected, found, error in polarisation_fit.authors(folder, data, 400_000):
        assert abs(found - injected) < 3 * error < 0.1 * injected


def test_the_default_observable_beats_the_decay_angles(folder, signal):
    angles = {"axes": ["cos_theta_star_1", "cos_theta_star_2"]}
    ours, theirs = (
        polarisation_fit.expected_error(folder / "o", signal, 450, o)[0] for o in ({}, angles)
    )
    assert ours < 0.8 * theirs


def test_the_share_of_ll_depends_less_on_the_interference(folder, signal):
    (total, statistical), (with_share, its_statistical) = (
        polarisation_fit.expected_error(folder / "o", signal, 3000, {"axes": [axis, "mixed_share"]})
        for axis in ("r_LL", "LL_share")
    )
    assert its_statistical == pytest.approx(statistical, rel=0.02)
    assert with_share < 0.99 * total


def test_the_open_data_illustration_says_what_it_is(public, tmp_path):
    illustrate = runpy.run_path(EXAMPLES / "open_data_fit.py")["illustrate"]
    found = illustrate("CMS", public / "flat", tmp_path, 20_000)
    assert sum(found["counts"]["4l"]) == 139
    assert "not a measurement" in (tmp_path / "CMS/fit/report.html").read_text()
