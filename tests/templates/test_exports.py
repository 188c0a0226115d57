"""The workspace and the datacard of hand-made models, read by pyhf and by `hep-combine`.

`pytest tests/templates/test_exports.py --log-cli-level=INFO` shows both programs' results.
"""

import logging
import math
from dataclasses import replace
from typing import NamedTuple

import cabinetry
import hep_combine
import numpy as np
import pyhf
import pytest
import scipy.optimize
import uproot

from coffea_pol.fit.likelihood import Likelihood
from coffea_pol.fit.workspace_checks import check_workspace
from coffea_pol.templates import mc_errors
from coffea_pol.templates.datacard import SHAPES, datacard
from coffea_pol.templates.differences import differences
from coffea_pol.templates.model import StatisticalModel, Template
from coffea_pol.templates.workspace import workspace

logger = logging.getLogger(__name__)
REGIONS = {"2e2mu": slice(0, 6), "4l (2018)": slice(6, 12), "control": slice(12, 13)}
# The place of each bin along its region's axis. Only a background fills the control region.
PLACE = np.array([*np.linspace(0, 1, 6), *np.linspace(0.1, 0.9, 6), 0.5])
IS_SEARCHED = np.arange(13) < 12
FAKES = np.array([6, 3.5, -0.8, 2.5, 0.2, -1.2, 5, 0, 3, -0.1, 1.8, 1.1, 4])


def everywhere(factor):
    return dict.fromkeys(REGIONS, factor)


def signal(name="signal", scale=1.0):
    """Make three states and a signed interference, with a norm and an uneven shape."""
    yields = {
        "LL": 2 + 45 * PLACE**3,
        "LT+TL": 25 + 160 * PLACE * (1 - PLACE),
        "TT": 20 + 200 * (1 - PLACE) ** 2,
        "interference": 4 * np.cos(4 * PLACE),
    }
    templates = []
    for component, events in yields.items():
        nominal = scale * events * IS_SEARCHED
        template = Template(
            name=component if name == "signal" else f"{component} ({name})",
            sample=name,
            nominal=nominal,
            component=component,
            strength=None if component == "interference" else "mu_" + component.replace("+", "_"),
            is_signed=component == "interference",
            norms={"luminosity": everywhere(1.02)},
            shapes={"scale": (nominal * (1.02 + 0.06 * PLACE), nominal * (1 - 0.04 * PLACE))},
        )
        templates.append(template)
    return templates


def model_of(templates, weights, **variances):
    """Give each sample the variance of events of one weight, unless its variance is stated."""
    for sample, weight in weights.items():
        variances[sample] = weight * sum(t.nominal for t in templates if t.sample == sample)
    return StatisticalModel(REGIONS, templates, variances)


def top(events, **more):
    return Template(name="top", sample="top", nominal=events * (1.5 - PLACE), **more)


def ordinary():
    """Two signals, a free background with its control region, and one from data."""
    fakes = Template(
        name="fakes",
        sample="fakes",
        nominal=FAKES,
        norms={"norm_fakes": {"2e2mu": 1.3, "4l (2018)": 1.5}},
        shapes={"fake_factor": (FAKES * (1.1 + 0.3 * PLACE), FAKES * (0.8 - 0.1 * PLACE))},
    )
    free = top(10 + 200 * ~IS_SEARCHED, strength="mu_top")
    templates = [*signal(), *signal("second", 0.1), free, fakes]
    weights = {"signal": 0.01, "second": 0.002, "top": 0.05}
    return model_of(templates, weights, fakes=0.1 * np.abs(FAKES) + 0.2 * (FAKES != 0))


def poor_background():
    """A background as large as the signal, of which a bin has 4 to 11 simulated events."""
    background = top(150, norms={"norm_top": everywhere(1.5)})
    return model_of([*signal(), background], {"signal": 0.01, "top": 20})


def dominant_background():
    """A background of several times the signal, with 5 to 15 simulated events in a bin."""
    background = top(1000, norms={"norm_top": everywhere(2)})
    return model_of([*signal(), background], {"signal": 0.01, "top": 100})


def poor_signal():
    """A signal whose simulated events count twice each."""
    return model_of([*signal(), top(5)], {"signal": 2, "top": 0.01})


def poor_fakes():
    """A background whose bins are often negative, with errors as large as the data's."""
    fakes = Template(
        name="fakes", sample="fakes", nominal=6 * FAKES, norms={"norm_fakes": everywhere(1.5)}
    )
    return model_of([*signal(), fakes], {"signal": 0.01}, fakes=np.full(13, 90.0))


def poor_background_with_shape():
    """The poor background, with a shape nuisance of 10 to 40% in place of its norm."""
    background = top(150)
    change = (0.1 + 0.3 * PLACE) * background.nominal
    background.shapes["generator"] = background.nominal + change, background.nominal - change
    return model_of([*signal(), background], {"signal": 0.01, "top": 20})


def poor_background_with_tilt():
    """The poor background, with a tilt from −40% to +40% that no norm can stand in for."""
    background = top(150)
    change = 0.8 * (PLACE - 0.5) * background.nominal
    background.shapes["tilt"] = background.nominal - change, background.nominal + change
    return model_of([*signal(), background], {"signal": 0.01, "top": 20})


def data_of(model, strength=1.8):
    """Draw counts far from the prediction, from samples that are each off by their MC error."""
    random = np.random.default_rng(1)
    factors = {"LL": strength, "LT+TL": 1.3, "TT": 1.2, "interference": 1, None: 0.6}
    expected = sum(factors[t.component] * t.nominal for t in model.templates)
    expected += 0.6 * np.sqrt(model.variance) * random.normal(size=len(expected))
    return random.poisson(np.maximum(expected, 5)).astype(float)


def card_of(model, counts, folder):
    text, histograms = datacard(model, counts, "Test")
    (folder / "datacard.txt").write_text(text)
    with uproot.recreate(folder / SHAPES) as file:
        file.update(histograms)
    return hep_combine.Model.load(str(folder / "datacard.txt"))


class Result(NamedTuple):
    best: float
    low: float
    high: float
    significance: float


def result_of(best, deviance_at):
    """Find the 68% interval and the significance of a profile of −2 ln L."""
    least = deviance_at(best)

    def excess(strength):
        return deviance_at(strength) - least - 1

    def end_of_interval(step):
        inside = best
        while excess(inside + step) < 0:
            inside += step
        return scipy.optimize.brentq(excess, inside, inside + step, xtol=1e-4)

    low, high = end_of_interval(-0.3), end_of_interval(0.3)
    return Result(best, low, high, math.sqrt(deviance_at(0.0) - least) if best > 0 else 0.0)


def pyhf_result(specification):
    """Fit with our minimiser, and evaluate −2 ln L with pyhf itself."""
    likelihood, read = Likelihood(specification), pyhf.Workspace(specification)
    model = read.model()
    data, index = np.array(read.data(model)), model.config.poi_index
    best = likelihood.fit(data).parameters

    fitted = [best]

    def deviance_at(strength):
        start = min(fitted, key=lambda parameters: abs(parameters[index] - strength)).copy()
        start[index] = strength
        fitted.append(likelihood.with_fixed(index).fit(data, start).parameters)
        return -2 * model.logpdf(fitted[-1], data)[0]

    return result_of(best[index], deviance_at)


def combine_result(card):
    bounds = {"r_min": -10, "r_max": 20}
    found = card.fit(**bounds)
    return result_of(
        found.values[found.names.index("r")],
        lambda strength: 2 * card.fit(fixed={"r": strength}, **bounds).nll,
    )


def gaps(title, ours, theirs):
    """Return the worst gap in best fit and interval, in errors, and the significance's gap."""
    for program, result in (("pyhf", ours), ("Combine", theirs)):
        logger.info("%s, %s: %.3f [%.3f, %.3f], %.3f sigma", title, program, *result)
    error = (ours.high - ours.low) / 2
    apart = np.abs(np.subtract(ours, theirs))
    return apart[:3].max() / error, apart[3]


def modifiers_of(specification, kind):
    return {
        (channel["name"], sample["name"], modifier["name"])
        for channel in specification["channels"]
        for sample in channel["samples"]
        for modifier in sample["modifiers"]
        if modifier["type"] == kind
    }


def rows_of(text):
    return {words[0]: words[1:] for words in map(str.split, text.splitlines())}


MODELS = [
    ordinary,
    poor_background,
    dominant_background,
    poor_signal,
    poor_fakes,
    poor_background_with_shape,
]


@pytest.mark.parametrize("strength", [1.8, -0.3])
@pytest.mark.parametrize("make", MODELS)
def test_both_programs_give_one_result(make, strength, tmp_path):
    model = make()
    counts = data_of(model, strength)
    specification = workspace(model, counts, "test")
    states = [template.name for template in model.templates if template.component]
    check_workspace(specification, states, [t.name for t in model.templates if t.is_signed])
    theirs = combine_result(card_of(model, counts, tmp_path))
    of_strength, of_significance = gaps(make.__name__, pyhf_result(specification), theirs)
    # Each export may misstate a bin's error by 1%, and the data lie a few errors away.
    assert of_strength < 0.05
    assert of_significance < 0.05


def test_one_factor_on_all_samples_would_not_do(tmp_path):
    model = dominant_background()
    counts = data_of(model)
    specification = workspace(model, counts, "test")
    for channel in specification["channels"]:
        for sample in channel["samples"]:
            sample["modifiers"][-1]["name"] = "staterror_" + channel["name"]
    settings = specification["measurements"][0]["config"]
    settings["parameters"] = [each for each in settings["parameters"] if "inits" in each]
    theirs = combine_result(card_of(model, counts, tmp_path))
    assert gaps("one factor", pyhf_result(specification), theirs)[0] > 0.5


@pytest.mark.parametrize("background", [40.0, 8.0, -3.0])
def test_a_backgrounds_error_does_not_follow_the_signal(background, tmp_path):
    """A count with a Gaussian error on its background has a closed formula."""
    variance, count = 36.0, 130.0
    templates = [
        Template(name="s", sample="s", nominal=np.array([25.0]), component="s", strength="mu"),
        Template(name="known", sample="known", nominal=np.array([50.0])),
        Template(name="b", sample="b", nominal=np.array([background])),
    ]
    variances = {"s": np.zeros(1), "known": np.zeros(1), "b": np.array([variance])}
    model = StatisticalModel({"all": slice(0, 1)}, templates, variances)
    rest = 50 + background
    fitted = (rest - variance + math.sqrt((rest - variance) ** 2 + 4 * count * variance)) / 2
    deviance = 2 * (count * math.log(count / fitted) + fitted - count)
    significance = math.sqrt(deviance + (fitted - rest) ** 2 / variance)
    ours = pyhf_result(workspace(model, np.array([count]), "test"))
    theirs = combine_result(card_of(model, np.array([count]), tmp_path))
    for result in (ours, theirs):
        # The minimisers' tolerances.
        assert result.best == pytest.approx((count - rest) / 25, abs=2e-3)
        assert result.significance == pytest.approx(significance, abs=2e-3)


def test_the_reimplementation_follows_combines_source(tmp_path, monkeypatch):
    """CMSHistErrorPropagator adds x √Σ(c e)² to a bin, and a morph leaves e as it is."""
    # So that the card holds this model as it stands.
    monkeypatch.setattr(mc_errors, "_TOLERANCE", math.inf)
    templates = [
        Template(name="s", sample="s", nominal=np.array([20.0, 5]), component="s", strength="mu"),
        Template(
            name="b",
            sample="b",
            nominal=np.array([50.0, 50]),
            norms={"norm": {"all": 1.5}},
            shapes={"tilt": (np.array([60.0, 40]), np.array([40.0, 60]))},
        ),
    ]
    variances = {"s": np.array([9.0, 4]), "b": np.array([64.0, 100])}
    counts = np.array([120.0, 70])
    card = card_of(StatisticalModel({"all": slice(0, 2)}, templates, variances), counts, tmp_path)

    def by_hand(r, norm, tilt):
        events = r * templates[0].nominal + 1.5**norm * (50 + tilt * np.array([10, -10]))
        errors = np.sqrt(r**2 * variances["s"] + 1.5 ** (2 * norm) * variances["b"])

        def of_pulls(pulls):
            expected = events + pulls * errors
            return np.sum(expected - counts * np.log(expected) + pulls**2 / 2)

        least = scipy.optimize.minimize(of_pulls, np.zeros(2), bounds=[(-3, 7)] * 2).fun
        return least + (norm**2 + tilt**2) / 2

    points = [{"r": 1, "norm": 0, "tilt": 0}, {"r": 3, "norm": -1.2, "tilt": 1.5}]
    first, second = (card.fit(fixed=point).nll - by_hand(**point) for point in points)
    # The two differ by a constant, up to SciPy's tolerance.
    assert second == pytest.approx(first, abs=1e-4)


def test_both_programs_predict_the_same_events_at_any_parameters(tmp_path):
    model = ordinary()
    # A nuisance that is a shape of one template, a norm of another, and both of a third.
    model.templates[-1].norms["scale"] = everywhere(1.2)
    model.templates[0].norms["scale"] = {"2e2mu": 0.9}
    model = replace(model, variances={sample: np.zeros(13) for sample in model.variances})
    counts = data_of(model)
    card = card_of(model, counts, tmp_path)
    read = pyhf.Workspace(workspace(model, counts, "test"))
    ours = read.model()
    offsets = []
    for pulls in np.random.default_rng(2).uniform(-1.5, 1.5, (5, ours.config.npars)):
        values = np.where(ours.config.suggested_init(), 1 + pulls / 4, pulls)
        fixed = dict(zip(ours.config.par_names, values, strict=True))
        fixed["r"] = fixed.pop("mu_LL")
        offsets.append(card.fit(fixed=fixed).nll + ours.logpdf(values, read.data(ours))[0])
    # Of changes in ln L of tens. Within ±1σ pyhf's norms are a polynomial close to κ**θ.
    assert np.ptp(offsets) < 1e-3
    with uproot.open(tmp_path / SHAPES) as file:
        assert min(each.values().min() for each in file.values(filter_classname="TH1D")) >= 0


@pytest.mark.parametrize("make", MODELS)
def test_the_workspace_has_the_models_events_and_errors(make):
    model = make()
    read = pyhf.Workspace(workspace(model, model.expected, "test")).model()
    assert read.config.channels == list(REGIONS)
    initial = np.array(read.config.suggested_init())
    variance = np.zeros(13)
    for name in read.config.auxdata_order:
        places = np.arange(len(initial))[read.config.par_slice(name)]
        for place, width in zip(places, read.config.param_set(name).width(), strict=True):
            events = read.expected_actualdata(initial + width * (np.arange(len(initial)) == place))
            if name.startswith(mc_errors.MC_ERROR_PREFIX):
                variance += (events - model.expected) ** 2 * (
                    not read.config.suggested_fixed()[place]
                )
                continue
            expected = np.zeros(13)
            for template in model.templates:
                varied = template.shapes.get(name, [template.nominal])[0]
                for region, bins in REGIONS.items():
                    expected[bins] += varied[bins] * template.norms_in(region).get(name, 1)
            np.testing.assert_allclose(events, expected)
    np.testing.assert_allclose(variance, model.variance)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_minuit_finds_the_same_minimum():
    model = poor_fakes()
    specification = workspace(model, data_of(model), "test")
    cabinetry.workspace.validate(specification)
    found = cabinetry.fit.fit(*cabinetry.model_utils.model_and_data(specification))
    pyhf.set_backend("numpy", "scipy")
    # MINUIT stops within a few hundredths of the error, which is 0.3.
    best = found.bestfit[found.labels.index("mu_LL")]
    assert best == pytest.approx(pyhf_result(specification).best, abs=0.01)


def test_a_well_simulated_model_has_one_parameter_in_each_bin():
    model = ordinary()
    specification = workspace(model, model.expected, "test")
    config = pyhf.Workspace(specification).model().config
    assert sum(name.startswith(mc_errors.MC_ERROR_PREFIX) for name in config.par_names) == 13
    assert not any(config.suggested_fixed())
    assert mc_errors.MC_ERROR_PREFIX not in datacard(model, model.expected, "Test")[0]


def test_what_changes_nothing_in_a_region_is_left_out():
    model = ordinary()
    fakes = model.templates[-1]
    fakes.shapes["local"] = FAKES + (PLACE == 0), FAKES - (PLACE == 0)
    model.templates.append(Template(name="none", sample="top", nominal=np.zeros(13), strength="k"))
    specification = workspace(model, model.expected, "test")
    control = specification["channels"][-1]
    assert [sample["name"] for sample in control["samples"]] == ["top", "fakes", "none"]
    local = {each for each in modifiers_of(specification, "histosys") if each[2] == "local"}
    assert local == {("2e2mu", "fakes", "local")}
    assert ("control", "fakes", "norm_fakes") not in modifiers_of(specification, "normsys")
    assert "none" not in datacard(model, model.expected, "Test")[0]


def test_without_mc_errors_a_region_may_be_empty_or_negative():
    model = model_of(signal(), {"signal": 1})
    model.templates[2].nominal[0] = -500
    specification = workspace(model, np.zeros(13), "test", mc_errors=False)
    read = pyhf.Workspace(specification).model()
    assert read.config.par_names == ["scale", "mu_LL", "mu_LT_TL", "mu_TT", "luminosity"]
    np.testing.assert_allclose(read.expected_actualdata([0, 1, 1, 1, 0]), model.expected)


def test_the_card_says_where_the_programs_differ(tmp_path):
    assert differences(ordinary()) == differences(poor_background()) == []
    model = poor_background_with_tilt()
    background = model.templates[-1]
    apart = []
    for random in map(np.random.default_rng, range(6)):
        true = background.nominal + np.sqrt(model.variances["top"]) * random.normal(size=13)
        tilted = true * background.shapes["tilt"][0] / background.nominal
        counts = random.poisson(np.maximum(model.expected - background.nominal + tilted, 3)) * 1.0
        ours = pyhf_result(workspace(model, counts, "test"))
        apart.append(gaps("tilt", ours, combine_result(card_of(model, counts, tmp_path)))[0])
    logger.info("tilt: apart by %s errors", np.round(sorted(apart), 2))
    # Twice what the models without such a note are allowed.
    assert np.median(apart) > 0.1
    (difference,) = differences(model)
    assert "the fit moves tilt." in difference
    assert "2e2mu" in difference
    head = datacard(model, model.expected, "Test")[0].partition("imax")[0]
    assert difference in head.replace("\n# ", " ")
    assert "--rMin -10" in head


def test_beyond_its_most_shapes_the_card_says_so(monkeypatch):
    model = poor_signal()
    assert differences(model) == []
    monkeypatch.setattr(mc_errors, "_MOST_SHAPES_IN_COMBINE", 3)
    rows = rows_of(datacard(model, model.expected, "Test")[0])
    assert sum(name.startswith(mc_errors.MC_ERROR_PREFIX) for name in rows) == 3
    assert "mu_LL" in differences(model)[0]


def test_the_first_strength_is_r_and_the_others_are_rate_parameters(tmp_path):
    model = ordinary()
    # As with bins at generator level, a second strength of the first state.
    model.templates[4].strength = "mu_LL_2"
    model.templates[4].nominal[:6] *= 20
    model.templates[4].shapes.clear()
    model.templates[3].strength = "mu_LL"
    found = card_of(model, model.expected, tmp_path).fit(r_min=-10, r_max=20)
    errors = dict(zip(found.names, found.errors, strict=True))
    ours = Likelihood(workspace(model, model.expected, "test"))
    variances = dict(zip(ours.names, np.diag(ours.covariance(ours.initial)), strict=True))
    for name in model.strengths:
        # On Asimov data the Hessian is the Fisher information, up to its numerical steps.
        error = errors["r" if name == "mu_LL" else name]
        assert error == pytest.approx(math.sqrt(variances[name]), rel=0.01)
