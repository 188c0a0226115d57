"""`fit` ends promptly, with the right result or with an error that names the cause."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pyhf
import pytest
import scipy.optimize
from helpers import as_data, summary_of, write_events

from coffea_pol.core.errors import FitError
from coffea_pol.fit.likelihood import Likelihood
from coffea_pol.fit.minimiser import NotConvergedError
from coffea_pol.workflows.fit import fit, load
from coffea_pol.workflows.templates import templates

BINS = 12
# An interval's end is sought to 0.001 in the root of −2 Δ ln L, and so to 0.002 in that itself.
# The last correction, which assumes a parabola, may add as much again.
END_TOLERANCE = 0.004


def configuration(signal, **more):
    """About 65 events in 12 bins."""
    return {
        "luminosity": 3,
        "signal": {"files": str(signal), "cross_section": 0.0478},
        "settings": {"model": "lo"},
        "observable": {"bins": [4, 3], "max_mc_error": 0.2, "min_events": 0.1},
    } | more


@pytest.fixture(scope="module")
def stored(tmp_path_factory, zz_file, zz_columns):
    folder = tmp_path_factory.mktemp("ends")
    data = write_events(folder / "data.root", as_data(zz_columns))
    summary = templates(configuration(zz_file, data={"files": data}), folder / "t")
    assert len(summary["regions"]["4l"]["bins"]) == BINS
    return folder / "t"


@pytest.fixture
def folder(stored, tmp_path):
    """A copy that a test may edit."""
    return shutil.copytree(stored, tmp_path / "t")


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("coffea_pol.report.fit_figures.fit_figures", lambda summary: iter(()))


def read_workspace(folder):
    return json.loads((folder / "workspace.json").read_text())


def edit(folder, change):
    workspace = read_workspace(folder)
    change(workspace)
    (folder / "workspace.json").write_text(json.dumps(workspace))


def observe(folder, counts):
    (folder / "observed.json").write_text(json.dumps({"regions": {"4l": counts}}))


def samples(workspace):
    return {sample["name"]: sample for sample in workspace["channels"][0]["samples"]}


def settings(workspace, name):
    parameters = workspace["measurements"][0]["config"]["parameters"]
    return next(parameter for parameter in parameters if parameter["name"] == name)


def add_shape(workspace, name, up, down):
    """Give a sample the variation `v`, from factors on its bins."""
    sample = samples(workspace)[name]
    nominal = np.array(sample["data"])
    data = {"hi_data": (up * nominal).tolist(), "lo_data": (down * nominal).tolist()}
    sample["modifiers"].append({"name": "v", "type": "histosys", "data": data})


def add_factor(workspace, name, modifier):
    samples(workspace)[name]["modifiers"].append(
        {"name": modifier, "type": "normfactor", "data": None}
    )


class Reference:
    """SciPy's SLSQP on pyhf's model, where no bin may be negative."""

    def __init__(self, folder, counts):
        self.model = pyhf.Workspace(read_workspace(folder)).model()
        self._counts = np.array(counts, float)
        self._fiducial = summary_of(folder)["fiducial_terms"]

    def strength(self, parameters):
        return parameters[self.model.config.poi_index]

    def fraction(self, parameters):
        values = dict(zip(self.model.config.par_names, parameters, strict=True))
        parts = {}
        for term in self._fiducial:
            factors = [kappa ** values.get(name, 0) for name, kappa in term["norms"].items()]
            strength = values.get(term["strength"], 1)
            parts[term["component"]] = term["events"] * strength * np.prod(factors)
        return parts["LL"] / sum(parts.values())

    def _twice_nll(self, parameters):
        # pyhf's own Poisson term is NaN where SLSQP tries a negative expectation.
        expected = self.model.expected_actualdata(parameters)
        poisson = self._counts @ np.log(expected.clip(min=1e-12)) - expected.sum()
        auxiliary = np.array(self.model.config.auxdata)
        return -2 * (poisson + self.model.constraint_logpdf(auxiliary, parameters))

    def minimum(self, quantity=None, value=None, **starts):
        config = self.model.config
        initial = dict(zip(config.par_names, config.suggested_init(), strict=True)) | starts
        constraints = [{"type": "ineq", "fun": self.model.expected_actualdata}]
        if quantity:
            constraints.append({"type": "eq", "fun": lambda p: quantity(p) - value})
        found = scipy.optimize.minimize(
            self._twice_nll,
            list(initial.values()),
            method="SLSQP",
            bounds=config.suggested_bounds(),
            constraints=constraints,
            options={"ftol": 1e-10, "maxiter": 500},
        )
        assert found.success
        return found


FULL = [9, 7, 8, 6, 5, 7, 4, 6, 3, 4, 3, 2]
# With the number of bins whose expectation is fitted to zero.
SPARSE = {
    "one empty": ([9, 7, 0, 6, 5, 7, 4, 6, 3, 4, 3, 2], 0),
    "no LL": ([9, 7, 8, 6, 5, 7, 4, 6, 3, 0, 0, 0], 1),
    "most empty": ([6, 0, 0, 5, 0, 0, 4, 0, 0, 3, 0, 0], 1),
    "five events": ([0, 0, 0, 0, 3, 0, 0, 1, 0, 0, 1, 0], 2),
}


@pytest.mark.parametrize("case", SPARSE)
def test_empty_bins_give_the_results_of_another_minimiser(folder, no_figures, case):
    counts, at_zero = SPARSE[case]
    observe(folder, counts)
    observed = fit(folder, unblind=True)["observed"]
    reference = Reference(folder, counts)
    best = reference.minimum()
    expected = reference.model.expected_actualdata(best.x)
    assert (expected < 1e-6).sum() == at_zero
    assert f"fitted to zero in {at_zero}." in observed["notes"][0]
    for quantity, ours in (
        (reference.strength, observed["strengths"]["LL"]),
        (reference.fraction, observed["fractions"]["LL"]),
    ):
        # Both minimisers stop within 1e-4 errors of the minimum, by their own estimates.
        assert ours["value"] == pytest.approx(quantity(best.x), abs=1e-3 * ours["error"])
        for end in ("low", "high"):
            rise = reference.minimum(quantity, ours[end]).fun - best.fun
            assert rise == pytest.approx(1, abs=END_TOLERANCE)
    without = reference.minimum(reference.strength, 0).fun - best.fun
    significance = math.sqrt(without) if reference.strength(best.x) > 0 else 0
    # Half of the last digit that is printed.
    assert observed["significance"] == pytest.approx(significance, abs=0.005)


@pytest.mark.parametrize("case", ["one empty", "no LL", "most empty"])
def test_empty_bins_take_at_most_twice_the_evaluations(stored, monkeypatch, case):
    measurement = load(stored)[0]
    calls = []
    original = Likelihood.expected

    def counted(self, parameters):
        calls.append(parameters)
        return original(self, parameters)

    def evaluations(counts):
        calls.clear()
        measurement.result(measurement.likelihood.with_auxiliary(counts))
        return len(calls)

    monkeypatch.setattr(Likelihood, "expected", counted)
    assert evaluations(SPARSE[case][0]) <= 2 * evaluations(FULL)


def test_the_report_shows_a_bin_that_is_fitted_to_zero(folder, command):
    observe(folder, SPARSE["no LL"][0])
    assert command("fit", folder, "--unblind") == 0
    assert "no event in 3 of 12 bins" in (folder / "fit/report.html").read_text()


def test_a_one_sided_variation_is_not_left_on_its_saddle(folder, no_figures):
    tilt = np.resize([1.6, 0.4], BINS)
    edit(folder, lambda workspace: add_shape(workspace, "TT", tilt, tilt))
    counts = [14, 3, 12, 3, 8, 4, 6, 3, 5, 2, 4, 1]
    observe(folder, counts)
    pull = fit(folder, unblind=True)["observed"]["pulls"]["v"]["value"]
    reference = Reference(folder, counts)
    theirs = reference.minimum(v=1).x[reference.model.config.par_names.index("v")]
    assert abs(theirs) > 0.5
    # Both minimisers stop within 1e-4 errors of the minimum, by their own estimates.
    assert abs(pull) == pytest.approx(abs(theirs), abs=1e-3)


UNUSABLE_COUNTS = {
    "every bin of the data is empty": [0] * BINS,
    "bin 2 of 4l holds -1": [9, -1, *FULL[2:]],
    "bin 1 of 4l holds nan": [math.nan, *FULL[1:]],
    "bin 1 of 4l holds inf": [math.inf, *FULL[1:]],
    "bin 1 of 4l holds None": [None, *FULL[1:]],
    "bin 1 of 4l holds '9'": ["9", *FULL[1:]],
    "does not have the workspace's regions and bins": 64,
    "the fitted signal is only 0.0": [1, *[0] * (BINS - 1)],
    "stops at its bound 20": [100 * count for count in FULL],
}


@pytest.mark.parametrize("expected", UNUSABLE_COUNTS)
def test_unusable_data_are_named(folder, command, expected):
    observe(folder, UNUSABLE_COUNTS[expected])
    assert expected in command("fit", folder, "--unblind")
    assert not (folder / "fit/summary.json").exists()


def test_data_below_the_background_have_no_fractions(folder, command):
    def add_background(workspace):
        total = np.sum([sample["data"] for sample in samples(workspace).values()], axis=0)
        background = {"name": "fakes", "data": (3 * total).tolist(), "modifiers": []}
        workspace["channels"][0]["samples"].append(background)

    edit(folder, add_background)
    observe(folder, FULL)
    assert "the fitted signal is only -" in command("fit", folder, "--unblind")


@pytest.mark.parametrize(
    ("bins", "states"),
    [(1, ["LL", "LT+TL+TT"]), (2, ["LL", "LT+TL", "TT"]), (3, ["LL", "LT", "TL", "TT"])],
)
def test_fewer_bins_than_states_are_named(zz_file, tmp_path, command, bins, states):
    observable = {"axes": "r_LL", "bins": bins, "max_mc_error": 0.2}
    templates(configuration(zz_file, states=states, observable=observable), tmp_path / "t")
    message = command("fit", "t")
    assert f"{len(states)} free parameters" in message
    assert f"need as many bins, not {bins}" in message


def test_two_bins_suffice_once_a_strength_is_fixed(zz_file, tmp_path, command, capsys):
    observable = {"axes": "r_LL", "bins": 2}
    templates(configuration(zz_file, luminosity=300, observable=observable), tmp_path / "t")
    edit(tmp_path / "t", lambda workspace: settings(workspace, "mu_LT_TL").update(fixed=True))
    assert command("fit", "t") == 0
    assert "1 (fixed)" in capsys.readouterr().out
    ours = summary_of(tmp_path / "t/fit")["expected"]["strengths"]["LL"]
    workspace = pyhf.Workspace(read_workspace(tmp_path / "t"))
    model = workspace.model()
    data = workspace.data(model)
    best = pyhf.infer.mle.twice_nll(model.config.suggested_init(), data, model)[0]
    _, at_end = pyhf.infer.mle.fixed_poi_fit(
        ours["high"], data, model, return_fitted_val=True, tolerance=1e-10
    )
    assert at_end - best == pytest.approx(1, abs=END_TOLERANCE)


def copy_ll_to_tt(workspace):
    samples(workspace)["TT"]["data"] = samples(workspace)["LL"]["data"]


def free_every_bin(workspace):
    modifier = {"name": "shape", "type": "shapefactor", "data": None}
    samples(workspace)["TT"]["modifiers"].append(modifier)


def set_first_bin(name, value):
    def change(workspace):
        samples(workspace)[name]["data"][0] = value

    return change


def set_modifier(kind, data):
    def change(workspace):
        modifiers = samples(workspace)["TT"]["modifiers"]
        next(modifier for modifier in modifiers if modifier["type"] == kind)["data"] = data

    return change


def set_parameter(name, **values):
    return lambda workspace: settings(workspace, name).update(values)


ONE_BIN_DOWN = np.array([-3, *np.ones(BINS - 1)])
BAD_EDITS = {
    "a change in one of mu_LL, mu_TT can be undone": copy_ll_to_tt,
    "a change in one of k, mu_TT can be undone": lambda w: add_factor(w, "TT", "k"),
    "15 free parameters": free_every_bin,
    "no bin depends on mu_LL": lambda w: samples(w)["LL"].update(data=[0] * BINS),
    "v (down) gives the signal's TT a negative sum": lambda w: add_shape(w, "TT", 1.2, -0.5),
    "v (up) makes the prediction of bin 1 of 4l negative": (
        lambda w: add_shape(w, "TT", ONE_BIN_DOWN, 1)
    ),
    "v of the sample TT in 4l is not finite": lambda w: add_shape(w, "TT", math.nan, 1),
    "TT in 4l is not finite in bin 1": set_first_bin("TT", math.inf),
    "bin 1 of 4l predicts -": set_first_bin("TT", -100),
    "luminosity of the sample TT in 4l has the factor -0.5": (
        set_modifier("normsys", {"hi": 1.2, "lo": -0.5})
    ),
    "has 2 bins. Give it the region's 12": set_modifier("staterror", [1, 1]),
    "TT in 4l appears twice": lambda w: samples(w)["LT+TL"].update(name="TT"),
    "has no strength for TT": lambda w: samples(w)["TT"].update(modifiers=[]),
    "the strength of LL is fixed": set_parameter("mu_LL", fixed=True),
    "mu_TT starts at 1, outside its bounds": set_parameter("mu_TT", bounds=[[2, 3]]),
    "`inits` of mu_TT are not finite": set_parameter("mu_TT", inits=[math.nan]),
    "Its `bounds` must include 0": set_parameter("mu_LL", bounds=[[0.5, 3]]),
    "not a workspace that pyhf accepts": set_parameter("mu_TT", inits=[1, 1]),
}


@pytest.mark.parametrize("expected", BAD_EDITS)
def test_a_bad_edit_of_the_workspace_is_named(folder, command, expected):
    edit(folder, BAD_EDITS[expected])
    assert expected in command("fit", folder)


def test_the_interference_may_change_its_sign(folder, no_figures):
    edit(folder, lambda workspace: add_shape(workspace, "interference", 3, -1))
    assert "v" in fit(folder)["expected"]["pulls"]


def test_a_strength_may_rest_on_a_bound_of_zero(folder, no_figures):
    edit(folder, set_parameter("mu_LL", bounds=[[0, 10]]))
    counts = SPARSE["no LL"][0]
    observe(folder, counts)
    observed = fit(folder, unblind=True)["observed"]
    ours = observed["strengths"]["LL"]
    assert ours["value"] == pytest.approx(0, abs=1e-9)
    assert ours["low"] is None
    assert "fitted to a bound: mu_LL" in observed["notes"][-1]
    reference = Reference(folder, counts)
    rise = reference.minimum(reference.strength, ours["high"]).fun - reference.minimum().fun
    assert rise == pytest.approx(1, abs=END_TOLERANCE)


def test_an_interval_that_a_default_bound_cuts_short_is_open(zz_file, tmp_path, no_figures):
    observable = {"axes": "cos_theta_star_1", "bins": 6, "max_mc_error": 0.2}
    templates(configuration(zz_file, observable=observable), tmp_path)
    expected = fit(tmp_path)["expected"]
    assert expected["strengths"]["LL"]["low"] is None
    assert expected["fractions"]["LL"]["low"] is None


def test_a_failed_profile_is_not_an_open_interval(folder, monkeypatch):
    original = Likelihood.fit

    def failing_when_held(self, data, start=None, hold=None):
        if hold:
            raise NotConvergedError("it was made to fail")
        return original(self, data, start)

    monkeypatch.setattr(Likelihood, "fit", failing_when_held)
    with pytest.raises(FitError, match="the interval of the strength of LL did not converge"):
        fit(folder)


BAD_VARIATIONS = {
    "v (down) gives the signal's LL a negative sum": (
        'up = "more"\ndown = "negative"\nsamples = ["signal"]'
    ),
    "v (up) gives the sample gg a negative sum": 'up = "negative"\nsamples = ["gg"]',
    "v (down) gives the sample gg a negative sum": 'up = "triple"\nsamples = ["gg"]',
    "v (up) makes the prediction of bin": 'up = "few_huge"\nsamples = ["gg"]',
    "v/up gives a state of the signal a fiducial cross section that is negative": (
        'up = "negative"\ntheory = true'
    ),
}


@pytest.mark.parametrize("expected", BAD_VARIATIONS)
def test_templates_names_an_impossible_variation(zz_columns, command, expected):
    events = len(zz_columns["genWeight"])
    # A few huge weights, each of which would empty a bin, and fewer negative than positive ones.
    huge = np.ones(events)
    huge[::100] = np.resize([-2000, 3000], len(huge[::100]))
    factors = {
        "more": np.full(events, 1.2),
        "negative": np.full(events, -0.5),
        "triple": np.full(events, 3.0),
        "few_huge": huge,
    }
    write_events(Path("signal.root"), zz_columns | factors)
    write_events(Path("gg.root"), zz_columns | factors)
    Path("analysis.toml").write_text(
        f"""
        luminosity = 138
        is_skim = false
        allow_copies = true
        signal = {{ files = "signal.root", cross_section = 0.0478 }}
        backgrounds.gg = {{ files = "gg.root", cross_section = 0.005, uncertainty = 0.3 }}
        observable = {{ bins = [4, 3], max_mc_error = 0.2 }}
        [variations.weights.v]
        {BAD_VARIATIONS[expected]}
        """
    )
    assert expected in command("templates", "analysis.toml", "-o", "t")
    assert not Path("t/workspace.json").exists()
