"""Spin templates, against closed forms and against events with the correlation switched off."""

import json
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from helpers import branches, nanoevents, write_events
from true_top_helpers import tops_of

from coffea_pol import ttbar
from coffea_pol.core.errors import CoffeaPolError
from coffea_pol.physics import kinematics as kin
from coffea_pol.templates import coefficients
from coffea_pol.ttbar.generator_cuts import depleted_class
from coffea_pol.ttbar.spin_templates import TEMPLATING
from coffea_pol.workflows.fit import fit, load
from coffea_pol.workflows.simulate import simulate_ttbar
from coffea_pol.workflows.templates import templates

pytestmark = pytest.mark.usefixtures("quick", "command")
EVENTS = 60_000
CROSS_SECTION = 80


def drawn(correlations, count, rng):
    """Draw both leptons' directions from the density 1 − Σ C c⁺c⁻, by rejection."""
    plus, minus = rng.normal(size=(2, count, 3))
    products = plus * minus / np.prod(np.linalg.norm([plus, minus], axis=2), axis=0)[:, None]
    products = products[2 * rng.random(count) < 1 - products @ correlations]
    values = dict(zip(("cos_kk", "cos_rr", "cos_nn"), products.T, strict=True))
    constants = {"m_tt": 390.0, "abs_cos_theta": 0.5, "abs_y_tt": 0.1, "cos_rk": 0.0}
    values |= {name: np.full(len(products), constant) for name, constant in constants.items()}
    # The second lepton is measured on the opposite axes.
    return values | {"cos_phi": -products.sum(axis=1)}


@pytest.mark.parametrize("removed", ["each coefficient", "the pattern"])
def test_the_weights_turn_one_density_into_another(removed):
    """With the spins uncorrelated, x and x³ have the mean 0, and x² the mean 1/9."""
    templating = TEMPLATING.named("C")
    correlations = np.array([0.6, 0.4, 0.6])
    values = drawn(correlations, 1_000_000, np.random.default_rng(0))
    sums = coefficients.own_sums(templating.coefficients, values, np.ones(len(values["m_tt"])))
    own = coefficients.own_values(templating.coefficients, [sums], "sample")
    # Half a million events give C to 0.004. The empty cells take the same values.
    np.testing.assert_allclose(own, np.tile([*correlations, 0], (len(own), 1)), atol=0.012)

    shares = coefficients.shares_of(templating, values, own)
    measured = coefficients.with_templates(templating)
    if removed == "the pattern":
        weights = 1 - shares["pattern"] / 0.3
    else:
        pairs = zip(measured.items(), own[0], strict=False)
        weights = 1 - sum(value / each.unit * shares[name] for (name, each), value in pairs)
    for coefficient in measured.values():
        x = values[coefficient.variable]
        for power, flat in ((1, 0), (2, 1 / 9), (3, 0)):
            error = (weights * (x**power - flat)).std() / len(x) ** 0.5
            assert abs(np.average(x**power, weights=weights) - flat) < 3.5 * error


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spin")
    simulate_ttbar(folder / "on.root", EVENTS, seed=51, shower=False)
    simulate_ttbar(folder / "off.root", EVENTS, seed=52, shower=False, spin_correlation=False)
    return folder / "on.root", folder / "off.root"


def configuration(signal, **more):
    return {
        "analysis": "ttbar",
        "luminosity": EVENTS / CROSS_SECTION / 1e3,
        "signal": {"files": signal, "cross_section": CROSS_SECTION, "is_skim": False},
        "generator_bins": {"feature": "m_tt", "boundaries": 450},
    } | more


@pytest.mark.parametrize("measurement", ["D", "C"])
def test_uncorrelated_pseudo_data_are_fitted_to_zero(samples, measurement):
    on, off = samples
    summary = templates(configuration(on, data={"files": off}, measurement=measurement), "out")
    truth = ttbar.attach(nanoevents(on), tops=False).GenTTSystem
    assert summary["coefficients"]["D"]["value"] == pytest.approx(
        -3 * ak.mean(truth.cos_phi), abs=1e-5
    )
    fitted = fit("out", unblind=True)
    expected, observed = (fitted[name]["bins"]["m_tt < 450"] for name in ("expected", "observed"))
    at_threshold = -3 * ak.mean(truth.cos_phi[truth.m_tt < 450])
    assert expected["coefficients"]["D"]["value"] == pytest.approx(at_threshold, abs=1e-3)
    # The prediction is more than four errors from zero, so this tells the two samples apart.
    inclusive = fitted["observed"]["coefficients"]["D"]
    assert summary["coefficients"]["D"]["value"] < -4 * inclusive["error"]
    for result in (observed, fitted["observed"]):
        for coefficient in result["coefficients"].values():
            # One of these eight values passes 3.5 errors by chance once in 270 times.
            assert abs(coefficient["value"]) < 3.5 * coefficient["error"]
        assert result["significance"] == 0

    # D is so nearly Gaussian that its significance is its distance from −1/3 in errors.
    distance = (-1 / 3 - at_threshold) / expected["coefficients"]["D"]["error"]
    assert distance > 0.3
    assert expected["significance"] == pytest.approx(distance, rel=0.05)
    assert "entanglement" in Path("out/fit/report.html").read_text()


def test_a_theory_variation_leaves_the_coefficient_as_it_is(samples):
    """Weights that only change D are no uncertainty on a measurement of D."""
    cos_phi = ttbar.attach(nanoevents(samples[0]), tops=False).GenTTSystem.cos_phi.to_numpy(False)
    signal = write_events("a.root", branches(samples[0]) | {"tilt": 1 + 0.1 * cos_phi})
    impacts = {}
    for theory in (False, True):
        variations = {"weights": {"tilt": {"up": "tilt", "theory": theory}}}
        config = configuration(signal, variations=variations, generator_bins=False)
        templates(config, "out", overwrite=True)
        breakdown = fit("out", overwrite=True)["expected"]["uncertainties"][0]
        impacts[theory] = next(
            abs(i["prefit"]) for i in breakdown["impacts"] if i["name"] == "tilt"
        )
    # The factor 1 + 0.1 cos φ changes D by 0.1, and differs from our own weights at the order D/10.
    assert impacts[False] == pytest.approx(0.1, rel=0.15)
    assert impacts[True] < 0.015


def test_a_sample_with_cuts_needs_its_fiducial_files(samples):
    columns = branches(samples[0])
    is_lepton = np.isin(np.abs(ak.flatten(columns["GenPart_pdgId"])), [11, 13])
    is_soft = ak.unflatten(is_lepton & (ak.flatten(columns["GenPart_pt"]) < 10), 10)
    kept = ~ak.any(is_soft, axis=1)
    config = configuration(write_events("cut.root", {k: v[kept] for k, v in columns.items()}))
    with pytest.raises(CoffeaPolError, match=r"cut\.root: its generator's leptons are cut"):
        templates(config, "out")
    alternative = {"alternatives": {"mass": {"up": config["signal"]}}}
    with pytest.raises(CoffeaPolError, match=r"cut\.root: its generator's leptons are cut"):
        templates(configuration(samples[0], variations=alternative), "varied")
    config["signal"] |= {"fiducial_files": samples[0], "sum_of_weights": EVENTS, "is_skim": True}
    whole = templates(configuration(samples[0]), "whole")
    assert templates(config, "out")["coefficients"] == whole["coefficients"]
    regions = (
        json.loads(Path(name, "summary.json").read_text())["regions"] for name in ("out", "whole")
    )
    for of_skim, of_whole in zip(*(each.values() for each in regions), strict=True):
        assert of_skim["yields"] == pytest.approx(of_whole["yields"])


def test_cuts_are_found_through_a_blurred_edge(samples):
    for path in samples:
        tops = tops_of(nanoevents(path))
        assert depleted_class(tops.tops, tops.leptons, np.ones(EVENTS)) is None
    # A boost across the beam blurs the edge, as the recoil of a shower does.
    frames = kin.on_shell(np.random.default_rng(0).normal(size=(EVENTS, 1, 3)) * [60, 60, 0], 450)
    showered = kin.boost(tops.tops, frames), kin.boost(tops.leptons, frames)
    pt = kin.transverse_momenta(tops.leptons)
    cuts = {
        "a lepton below": pt.min(axis=1) > 10,
        "both leptons below": pt.max(axis=1) > 30,
        "a lepton beyond": np.abs(kin.pseudorapidities(tops.leptons)).max(axis=1) < 2.6,
        "m(ℓℓ) below": kin.masses(tops.leptons.sum(axis=1)) > 20,
    }
    for lacking, kept in cuts.items():
        assert lacking in depleted_class(*(p[kept] for p in showered), np.ones(kept.sum()))
    # A slice of m(tt̄) has fewer soft leptons, but no cut on them.
    heavy = tops.values()["m_tt"] > 700
    assert depleted_class(*(p[heavy] for p in showered), np.ones(heavy.sum())) is None


def test_slices_as_signals_and_regions_by_flavour(samples):
    columns = branches(samples[0])
    is_light = (
        ttbar.attach(nanoevents(samples[0]), tops=False).GenTTSystem.m_tt.to_numpy(False) < 450
    )
    slices = {}
    for name, kept in (("light", is_light), ("heavy", ~is_light)):
        files = write_events(f"{name}.root", {k: v[kept] for k, v in columns.items()})
        share = kept.mean()
        slices[name] = {"files": files, "cross_section": CROSS_SECTION * share, "is_skim": False}
    whole = configuration(samples[0], regions={"emu": {"muons": {"min": 1, "max": 1}}})
    sliced = whole | {"signal": slices["light"], "signals": {"heavy": slices["heavy"]}}
    errors = []
    for config in (whole, sliced):
        templates(config, "out", overwrite=True)
        measurement = load("out")[0]
        likelihood = measurement.likelihood
        errors.append(
            measurement.statistical_error(measurement.coefficient("D"), likelihood.initial)
        )
    # The same events, in bins that differ a little.
    assert errors[1] == pytest.approx(errors[0], rel=0.15)
    pair = ttbar.attach(nanoevents(samples[0]), tops=False).TTPair
    mixed = ak.sum(pair.lepton_plus_pdgId != -pair.lepton_minus_pdgId)
    assert measurement.asimov()[: likelihood.bins].sum() == pytest.approx(mixed, rel=1e-3)


def test_a_note_names_the_regions_that_are_left_with_one_bin(samples):
    config = configuration(
        samples[0],
        eras={"early": {"luminosity": 0.75, "sqrt_s": 13000}},
        luminosity=None,
        regions={"emu": {"muons": {"min": 1, "max": 1}}},
        control_regions={"ee": {"cuts": {"muons": {"max": 0}}}},
        observable={"min_events": 700},
    )
    notes = templates(config, "out")["notes"]
    (note,) = (note for note in notes if "have a single bin" in note)
    assert "emu, 420 <= m_tt < 450" in note
    assert "m_tt >= 450" not in note
    assert "ee " not in note


def test_no_bins_in_a_spin_observable(samples):
    config = configuration(samples[0], generator_bins={"feature": "cos_phi", "boundaries": 0})
    with pytest.raises(CoffeaPolError, match="no meaning in a bin of it"):
        templates(config, "out")


def test_an_unknown_measurement(samples):
    with pytest.raises(CoffeaPolError, match="'B' is none of D, C"):
        templates(configuration(samples[0], measurement="B"), "out")
