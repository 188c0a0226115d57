"""Cross sections, generator-level bins, the sources of uncertainty and the impacts."""

import json
import logging
import math
import shutil
from pathlib import Path

import binned_folder
import cabinetry
import numpy as np
import pyhf
import pytest
import scipy.optimize
import scipy.stats
from binned_folder import BINS, CROSS_SECTIONS, ERAS, BinnedModel, cross_section, produced

from coffea_pol.core.errors import FitError
from coffea_pol.fit.measurement import Measurement
from coffea_pol.fit.profile import Profile
from coffea_pol.fit.results import FitInterval, Measurand
from coffea_pol.fit.significance import chi_bar_significance
from coffea_pol.report.fit_report import fit_lines, render_fit
from coffea_pol.workflows.fit import fit

# An interval's end is sought to 0.001 in the root of −2 Δ ln L, and so to 0.002 in that itself.
# The last correction, which assumes a parabola, may add as much again.
END_TOLERANCE = 0.004
INJECTED = {"mu_A_1": 1.4, "mu_A_2": 0.6, "mu_B_1": 0.9, "mu_B_2": 1.1, "k_fakes": 1.3}
MODEL = BinnedModel()


def measured(workspace=None, **strengths):
    """Fit data without noise. Return the measurement, the data and the result."""
    measurement = Measurement(workspace or MODEL.workspace(), MODEL.summary())
    counts = MODEL.counts(**strengths)
    regions = measurement.likelihood.model.config.channels
    data = measurement.likelihood.with_auxiliary(
        np.concatenate([counts[MODEL.regions[region]] for region in regions])
    )
    return measurement, data, measurement.result(data)


@pytest.fixture(scope="module")
def injected():
    return measured(**INJECTED)


def scale(values, component, number):
    """The factor on a component in a bin, from the parameters by name."""
    if component == "X":
        return binned_folder.KAPPA ** values.get("norm_X", 0)
    return values[binned_folder.strength(component, number)]


def sigma(values, components, numbers, sqrt_s):
    return sum(
        scale(values, c, n) * cross_section(c, n, sqrt_s) for c in components for n in numbers
    )


def share(values, component, numbers):
    def events(c):
        return sum(scale(values, c, n) * produced(c, n, era) for n in numbers for era in ERAS)

    return events(component) / sum(map(events, CROSS_SECTIONS))


def assert_fitted(interval, truth):
    # The minimiser stops within 1e-4 errors of the minimum, by its own estimate.
    assert interval.value == pytest.approx(truth, abs=1e-3 * interval.error)
    assert interval.low < interval.value < interval.high
    assert interval.statistical_error < interval.error


def lowest_twice_nll(model, data, *conditions, bounds=None):
    """Minimise pyhf's likelihood with SLSQP, where each function of the parameters by name is 0."""
    config = model.config
    limits = dict(zip(config.par_names, config.suggested_bounds(), strict=True)) | (bounds or {})
    constraints = [
        {"type": "eq", "fun": lambda p, f=f: f(dict(zip(config.par_names, p, strict=True)))}
        for f in conditions
    ]
    found = scipy.optimize.minimize(
        lambda p: pyhf.infer.mle.twice_nll(p, data, model)[0],
        config.suggested_init(),
        method="SLSQP",
        bounds=list(limits.values()),
        constraints=constraints,
        options={"ftol": 1e-9, "maxiter": 300},
    )
    assert found.success
    return found.fun


def test_the_injected_values_come_back(injected):
    _, _, result = injected
    scopes = [(result, (0, 1)), (result.bins[BINS[0]], (0,)), (result.bins[BINS[1]], (1,))]
    nominal = dict.fromkeys(INJECTED, 1)
    for scope, numbers in scopes:
        for state in "AB":
            assert_fitted(scope.fractions[state], share(INJECTED, state, numbers))
        assert [each.sqrt_s for each in scope.cross_sections] == [13000, 13600]
        for at_energy in scope.cross_sections:
            for name, components in (("A", "A"), ("B", "B"), ("total", "ABX")):
                where = components, numbers, at_energy.sqrt_s
                assert_fitted(at_energy.fitted[name], sigma(INJECTED, *where))
                assert at_energy.predicted[name] == pytest.approx(sigma(nominal, *where))
    assert_fitted(result.normalisations["fakes"], 1.3)
    assert_fitted(result.bins[BINS[1]].strengths["A"], 0.6)
    assert "k_fakes" in result.correlations.names
    assert "k_fakes" not in result.pulls


def test_the_intervals_and_significances_are_those_of_another_minimiser(injected):
    measurement, data, result = injected
    model = measurement.likelihood.model
    best = lowest_twice_nll(model, data)
    high_bin = result.bins[BINS[1]]
    for end, quantity in (
        (result.cross_sections[1].fitted["A"].low, lambda v: sigma(v, "A", (0, 1), 13600)),
        (result.cross_sections[0].fitted["total"].high, lambda v: sigma(v, "ABX", (0, 1), 13000)),
        (high_bin.cross_sections[1].fitted["A"].high, lambda v: sigma(v, "A", (1,), 13600)),
        (high_bin.fractions["A"].low, lambda v: share(v, "A", (1,))),
    ):
        held = lowest_twice_nll(model, data, lambda v, q=quantity, end=end: q(v) - end)
        assert held - best == pytest.approx(1, abs=END_TOLERANCE)
    without = lowest_twice_nll(model, data, lambda values: values["mu_A_2"])
    # Half of the last digit that is printed.
    assert high_bin.significance == pytest.approx(math.sqrt(without - best), abs=0.005)


def two_bin_significance(rise, correlation):
    """Both of two Gaussian estimates are positive with the chance 1/4 + arcsin(ρ) / 2π."""
    both = 0.25 + math.asin(correlation) / (2 * math.pi)
    return scipy.stats.norm.isf(scipy.stats.chi2.sf(rise, [1, 2]) @ [0.5, both])


@pytest.mark.parametrize("correlation", [-0.8, 0, 0.6])
def test_the_chi_bar_distribution_of_two_strengths(correlation):
    covariance = np.array([[4, 2 * correlation], [2 * correlation, 1]])
    # The weights are good to 1.5%, which is 0.005σ at 3σ. This is three times that.
    assert chi_bar_significance(12, covariance) == pytest.approx(
        two_bin_significance(12, correlation), abs=0.015
    )


@pytest.mark.parametrize("root", [3, 60])
def test_the_chi_bar_distribution_of_one_strength(root):
    assert chi_bar_significance(root**2, np.eye(1)) == pytest.approx(root, abs=0.01)


@pytest.mark.parametrize("second", [0.3, -0.3])
def test_a_negative_strength_is_no_evidence_in_all_bins_together(second):
    measurement, data, result = measured(mu_A_1=0.5, mu_A_2=second)
    model = measurement.likelihood.model
    positive = dict.fromkeys(("mu_A_1", "mu_A_2"), (0, 20))
    absent = [lambda values, name=name: values[name] for name in positive]
    rise = lowest_twice_nll(model, data, *absent) - lowest_twice_nll(model, data, bounds=positive)
    # This correlation is that at the best fit. A change of 0.1 in it would be one of 0.015σ.
    correlation = result.bin_covariances[1].correlation[0][1]
    assert result.significance == pytest.approx(two_bin_significance(rise, correlation), abs=0.02)
    assert (result.bins[BINS[1]].significance == 0) == (second < 0)


def test_a_multiple_of_a_quantity_is_not_profiled_again(monkeypatch):
    profiled = set()
    end = Profile.end

    def recorded_end(self, sigmas):
        profiled.add(self)
        return end(self, sigmas)

    monkeypatch.setattr(Profile, "end", recorded_end)
    measured()
    # Five factors, six fractions, three inclusive cross sections at each energy, and two bins'
    # totals. Within a bin, a state's is a multiple of its strength, and all rise alike with energy.
    assert len(profiled) == 5 + 6 + 2 * 3 + 2


def test_a_negative_factor_swaps_the_ends():
    assert FitInterval(1, None, 3, 2, 1).times(-2) == FitInterval(-2, -6, None, 4, 2)


def shifts_by_refitting(likelihood, data, quantities):
    """Move each measurement by one standard deviation, and refit: (measurements, quantities)."""
    widths = np.where(np.isnan(likelihood.widths), np.sqrt(np.abs(data)), likelihood.widths)
    best = likelihood.fit(data).parameters
    shifts = []
    for step in np.diag(0.1 * widths):
        up, down = (likelihood.fit(data + sign * step, best).parameters for sign in (1, -1))
        shifts.append([(quantity(up) - quantity(down)) / 0.2 for quantity in quantities])
    return np.array(shifts)


def assert_sources(breakdown, likelihood, shifts, source_of):
    config = likelihood.model.config
    sources = ["data"] * likelihood.bins
    for name in config.auxdata_order:
        sources += [source_of(name)] * config.param_set(name).n_parameters
    refitted = {name: np.linalg.norm(shifts[np.array(sources) == name]) for name in set(sources)}
    # Each fit is placed to 1e-4 errors, and a shift is five times the difference of two.
    assert {"data": breakdown.statistical, **breakdown.sources} == pytest.approx(
        refitted, abs=2e-3 * breakdown.total
    )
    assert np.linalg.norm(shifts) == pytest.approx(breakdown.total, rel=2e-3)


def test_the_sources_and_the_covariance_are_the_shifts_of_refits(injected):
    measurement, data, result = injected
    quantities = {
        Measurand("fraction", "A"): measurement.fraction("A"),
        Measurand("strength", f"A, {BINS[1]}"): measurement.strength(f"A, {BINS[1]}"),
        **{Measurand("fraction", "A", b): measurement.fraction("A", b) for b in BINS},
        **{
            Measurand("cross_section", "A", b, 13600): measurement.cross_section("A", 13600, b)
            for b in BINS
        },
    }
    shifts = shifts_by_refitting(measurement.likelihood, data, quantities.values())
    breakdowns = {each.measurand: each for each in result.uncertainties}

    def source_of(name):
        return {"mc": "MC statistics", "lumi": "luminosity"}.get(name.split("_")[0], name)

    for measurand, of_quantity in zip(quantities, shifts.T, strict=True):
        assert_sources(breakdowns[measurand], measurement.likelihood, of_quantity, source_of)
    for between, columns in zip(result.bin_covariances[::2], ([2, 3], [4, 5]), strict=True):
        refitted = shifts[:, columns].T @ shifts[:, columns]
        np.testing.assert_allclose(between.covariance, refitted, atol=4e-3 * refitted.max())


def counting_workspace(*modifiers, parameters=()):
    """One bin with 100 events of signal, and 400 of a background that has these modifiers."""
    listed = [dict(zip(("name", "type", "data"), each, strict=True)) for each in modifiers]
    strength = {"name": "mu", "type": "normfactor", "data": None}
    samples = [
        {"name": "signal", "data": [100], "modifiers": [strength]},
        {"name": "background", "data": [400], "modifiers": listed},
    ]
    config = {"poi": "mu", "parameters": list(parameters)}
    return {
        "version": "1.0.0",
        "channels": [{"name": "all", "samples": samples}],
        "observations": [{"name": "all", "data": [500]}],
        "measurements": [{"name": "count", "config": config}],
    }


def test_the_sources_of_a_counting_experiment_with_each_kind_of_constraint():
    lumi = {"name": "lumi", "auxdata": [1], "sigmas": [0.02], "inits": [1], "bounds": [[0.5, 2]]}
    workspace = counting_workspace(
        ("lumi", "lumi", None),
        ("shape", "histosys", {"hi_data": [430], "lo_data": [370]}),
        ("gaussian", "staterror", [12]),
        ("poisson", "shapesys", [4]),
        ("staterror_all__bin1", "histosys", {"hi_data": [403], "lo_data": [397]}),
        parameters=[lumi],
    )
    measurement = Measurement(workspace, {})
    result = measurement.result(measurement.asimov())
    (breakdown,) = result.uncertainties
    # μ = (n − b) / s, so each error of b counts in units of s. 13² = 12² + 4² + 3².
    assert breakdown.statistical == pytest.approx(math.sqrt(500) / 100)
    assert list(breakdown.sources) == ["shape", "MC statistics", "lumi"]
    assert list(breakdown.sources.values()) == pytest.approx([0.30, 0.13, 0.08])
    assert [each.name for each in breakdown.impacts] == ["shape", "lumi"]
    assert [each.prefit for each in breakdown.impacts] == pytest.approx([-0.30, -0.08])
    assert set(result.pulls) == {"shape", "lumi"}


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::RuntimeWarning")
def test_the_impacts_are_those_of_cabinetrys_ranking():
    workspace = pyhf.Workspace(MODEL.workspace()).prune(modifier_types=["staterror"])
    measurement, data, result = measured(dict(workspace), **INJECTED)
    ours = next(each for each in result.uncertainties if each.measurand.kind == "strength")
    try:
        theirs = cabinetry.fit.ranking(measurement.likelihood.model, list(data), tolerance=1e-3)
    finally:
        pyhf.set_backend("numpy", "scipy")
    for impact in ours.impacts:
        index = theirs.labels.index("k_fakes" if impact.name == "fakes" else impact.name)
        sides = [(impact.postfit, theirs.postfit_up, theirs.postfit_down)]
        if impact.prefit is not None:
            sides.append((impact.prefit, theirs.prefit_up, theirs.prefit_down))
        for first_order, up, down in sides:
            # The mean of the two sides differs at third order, by about (15%)² for the largest
            # variation. MINUIT places each fit to 0.002 errors.
            refitted = (up[index] - down[index]) / 2
            assert first_order == pytest.approx(refitted, rel=0.03, abs=0.003 * ours.total)
    sizes = [abs(impact.postfit) for impact in ours.impacts]
    assert sizes == sorted(sizes, reverse=True)
    assert len(sizes) == 6


def test_a_strength_that_is_fixed_in_one_bin():
    workspace = MODEL.workspace()
    settings = workspace["measurements"][0]["config"]["parameters"]
    next(each for each in settings if each["name"] == "mu_A_2")["fixed"] = True
    _, _, result = measured(workspace)
    high_bin = result.bins[BINS[1]]
    assert high_bin.cross_sections[0].fitted["A"] == FitInterval(1, 1, 1, 0, 0)
    assert high_bin.significance is result.significance is None
    assert result.bins[BINS[0]].significance > 5
    assert result.bin_covariances[1].correlation == [[1, 0], [0, 1]]
    assert "its strength is fixed" in result.notes[-1]


def test_a_bin_without_signal_is_refused():
    with pytest.raises(FitError, match=r"the fitted signal in m > 240 is only 0\.02"):
        measured(mu_A_2=0.01, mu_B_2=0.01)


def test_an_unknown_energy_or_bin_is_named(injected):
    with pytest.raises(FitError, match=r"no energy 13\. Choose among 13000\.0, 13600\.0"):
        injected[0].cross_section("A", 13)
    with pytest.raises(FitError, match="no bin 'low'"):
        injected[0].fraction("A", "low")


def test_a_folder_of_the_first_version(tmp_path, monkeypatch):
    monkeypatch.setattr("coffea_pol.report.fit_figures.fit_figures", lambda summary: iter(()))
    shutil.unpack_archive(Path(__file__).parents[1] / "released/outputs_0.3.0.zip", tmp_path)
    templates = json.loads((tmp_path / "templates/summary.json").read_text())
    then = json.loads((tmp_path / "templates/fit/summary.json").read_text())
    now = fit(tmp_path / "templates", tmp_path / "again", unblind=True)
    assert set(then) - {"figures"} <= set(now)
    assert set(then["observed"]) <= set(now["observed"])
    (at_energy,) = now["observed"]["cross_sections"]
    total = templates["fiducial_events"] / templates["luminosity"]
    assert at_energy["predicted"]["total"] == pytest.approx(total)
    predicted = total * templates["fiducial"]["LL"]["fraction"]
    strength = then["observed"]["strengths"]["LL"]
    # 0.3.0 found an interval's end to 0.5% of the error.
    assert at_energy["fitted"]["LL"] == pytest.approx(
        {key: predicted * number for key, number in strength.items()},
        abs=0.005 * predicted * strength["error"],
    )
    assert "m4l_min" in (tmp_path / "again/report.html").read_text()

    monkeypatch.undo()
    assert "Goodness of fit: p = " in fit_lines(then)[-1]
    assert "Fiducial fractions" in render_fit(then, tmp_path)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_gets_a_progress_bar(monkeypatch, caplog, capsys, is_terminal):
    monkeypatch.setattr("rich.console.Console.is_terminal", is_terminal)
    monkeypatch.setenv("TERM", "xterm")
    measurement = Measurement(counting_workspace(), {})
    with caplog.at_level(logging.INFO, "coffea_pol"):
        measurement.result(measurement.asimov(), title="Expected")
    printed = capsys.readouterr().err
    assert "Expected: the sources of uncertainty" in printed if is_terminal else not printed
