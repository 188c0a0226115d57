"""The q q̄ → ZZ weights and their corrections, against the predictions of arXiv:2505.09686."""

import numpy as np
import pytest
from helpers import four_leptons

from coffea_pol.core.errors import ConfigError
from coffea_pol.diboson.ratios import Amplitudes
from coffea_pol.inference.model import load_model
from coffea_pol.studies.zz_theory import comparisons, samples
from coffea_pol.studies.zz_theory.published import GROUPS, Predictions
from coffea_pol.zz import higher_orders, uncertainties
from coffea_pol.zz.observables import TASK, ZZFeatures
from coffea_pol.zz.pair import ZZ
from coffea_pol.zz.share_factors import share_factors, variable

RECOIL_EDGES = (20, 60, 200)


def within(ratio, bound):
    """Whether each bin of a ratio is 1 within the bound and two of its statistical errors."""
    return (np.abs(ratio.value - 1) < bound + 2 * ratio.error).all()


def all_rows(events):
    return np.arange(len(events.weight))


@pytest.fixture(scope="module")
def predictions(data):
    return Predictions(data)


@pytest.fixture(scope="module")
def model():
    return load_model("default", TASK)


@pytest.fixture(scope="module")
def showered(data, model):
    return samples.showered_events(data, model)


@pytest.fixture(scope="module")
def off_shell(data):
    return samples.off_shell_events(data, load_model("lo", TASK))


@pytest.fixture(scope="module")
def recoil(predictions, model):
    def moved_by_nonclosure(events):
        ratios = comparisons.with_one_loop(events)
        rows = all_rows(events)
        varied = uncertainties.varied(ratios, events.features, rows, has_higher_orders=False)
        return varied["nonclosure"]

    labellings = {
        "tree": lambda events: events.ratios,
        "nlo": comparisons.with_one_loop,
        "default": lambda events: samples.ratios_of(model, events.features),
        "nonclosure": moved_by_nonclosure,
    }
    rng = np.random.default_rng(5)
    return comparisons.recoil_closure(predictions, labellings, RECOIL_EDGES, 2**13, rng)


@pytest.fixture(scope="module")
def events():
    """Events from threshold to far beyond the table, in m4l and in pT."""
    points = ((200, 0), (450, 40), (900, 250), (3000, 600))
    leptons = np.concatenate([four_leptons(0, 50, m4l=m4l, pt=pt) for m4l, pt in points])
    features = ZZFeatures(leptons, 13000.0)
    ratios = samples.ratios_of(Amplitudes(ZZ, "nlo"), features)
    return samples.FiducialEvents(features, np.ones(len(leptons)), ratios)


def test_the_events_with_a_parton_have_the_published_cross_section(recoil):
    assert within(recoil["events", "UU"], 0.002)  # our table of PDFs is not LHAPDF's spline


@pytest.mark.parametrize(
    ("labelling", "bound"), [("tree", 0.007), ("nlo", 0.02), ("default", 0.02)]
)
def test_the_shares_with_recoil_are_those_of_fixed_order(recoil, labelling, bound):
    """The bounds are the method's stated accuracy below 200 GeV, with no error added."""
    for group in GROUPS:
        assert (recoil[labelling, group].error < 0.004).all()
        assert (np.abs(recoil[labelling, group].value - 1) < bound).all()


def test_the_nonclosure_variation_moves_the_shares_onto_fixed_order(recoil):
    assert not within(recoil["nlo", "LT+TL"], 0.003)
    for group in GROUPS:
        assert within(recoil["nonclosure", group], 0.003)  # twice the table's own error


def test_an_off_shell_sample_gives_the_double_pole_cross_sections(predictions, off_shell):
    for ratio in comparisons.double_pole_closure(predictions, off_shell).values():
        assert ratio.error < 0.006
        assert abs(ratio.value - 1) < 0.01  # the accuracy of the double-pole approximation


def test_the_states_keep_an_off_shell_samples_line_shape(predictions, off_shell):
    edges = (81, 85, 97, 101)
    full = predictions.binned("LO", "full", "m_z1", edges)
    assert not within(full.divided_by(predictions.binned("LO", "UU", "m_z1", edges)), 0.1)
    share = predictions.share("LO", "LL", "m_z1", edges)
    ours = off_shell.sums("m_z1", edges)["LL"]
    assert within(ours.divided_by(full.scaled(share.value)), 0.02)


def test_nnlo_raises_the_longitudinal_fraction_as_published(predictions, showered):
    """The inclusive fraction was not fitted. It needs the change of the m4l spectrum as well."""
    edges = comparisons.MASS_EDGES
    before = showered.matched(predictions, "NLO QCD", {"m4l": edges})
    after = comparisons.with_correction(
        "nnlo_qcd", showered.matched(predictions, "NNLO QCD", {"m4l": edges})
    )
    old, new = (np.average(each.ratios[0], weights=each.weight) for each in (before, after))
    assert new / old == pytest.approx((0.976 / 16.06) / (0.8898 / 15.158), abs=0.004)


def test_the_electroweak_correction_lowers_ll_at_high_mass_as_published(predictions, off_shell):
    edges = (400, 600)
    after = comparisons.with_correction("electroweak", off_shell)
    change = after.sums("m4l", edges)["LL"].value / off_shell.sums("m4l", edges)["LL"].value
    published = predictions.share_factor("electroweak", "LL", "m4l", edges).value
    assert published < 0.91
    assert change == pytest.approx(published, abs=0.01)


@pytest.mark.parametrize(
    ("feature", "edges"), [("pt_z1", (90, 150, 210)), ("pt_l1plus", (100, 140, 200))]
)
def test_nnlo_is_reproduced_in_spectra_that_were_not_fitted(predictions, showered, feature, edges):
    before = comparisons.as_at_higher_order(predictions, "nnlo_qcd", showered)
    after = comparisons.with_correction("nnlo_qcd", before)
    without, corrected = (
        comparisons.share_closure(predictions, "NNLO QCD", each, feature, edges)["LL"]
        for each in (before, after)
    )
    assert (without.value < 0.9).all()
    assert within(corrected, 0.02)  # the closure's bound at NLO


@pytest.mark.parametrize("correction", higher_orders.CORRECTIONS)
def test_a_correction_keeps_the_mass_spectrum(showered, correction):
    edges = (180, 240, 400, 800)
    after = comparisons.with_correction(correction, showered)
    change = after.sums("m4l", edges)["UU"].value / showered.sums("m4l", edges)["UU"].value
    assert change == pytest.approx(1, abs=0.005)  # a third of the interference


def test_bins_that_the_predictions_lack_are_refused(predictions):
    with pytest.raises(ConfigError, match=r"zz_higher_orders\.json: its bins of m4l"):
        predictions.binned("LO", "LL", "m4l", (180, 250))


def test_the_variations_lead_to_the_corrected_ratios_and_back(events):
    given = events.features, all_rows(events)
    corrected = higher_orders.corrected(events.ratios, *given)
    applied = uncertainties.varied(events.ratios, *given, has_higher_orders=False)
    assert tuple(applied) == uncertainties.OF_QUARKS
    both = uncertainties.varied(applied["nnlo_qcd"], *given, has_higher_orders=False)
    np.testing.assert_allclose(both["electroweak"], corrected)
    removed = uncertainties.varied(corrected, *given, has_higher_orders=True)
    np.testing.assert_allclose(removed["nnlo_qcd"], applied["electroweak"])


def test_the_weight_factor_keeps_each_events_interference(events):
    corrected = higher_orders.corrected(events.ratios, events.features, all_rows(events))
    weight = higher_orders.weight_factor(events.ratios, corrected)
    np.testing.assert_allclose(weight - corrected.sum(axis=0), 1 - events.ratios.sum(axis=0))


@pytest.mark.parametrize("factor", uncertainties.OF_QUARKS[1:])
def test_the_factors_are_bounded_and_blind_to_the_bosons_order(events, factor):
    factors = share_factors(factor, events.features, all_rows(events))
    assert 0.1 < factors.min() < factors.max() < 5
    swapped = ZZFeatures(events.features.leptons[:, [2, 3, 0, 1]], 13000.0)
    rows = np.array([170, 3, 60])
    np.testing.assert_allclose(share_factors(factor, swapped, rows)[[0, 2, 1, 3]], factors[:, rows])
    assert share_factors(factor, swapped, rows[:0]).shape == (4, 0)


def test_pt_born_is_the_bosons_pt_without_recoil():
    recoiling = ZZFeatures(four_leptons(1, m4l=400, pt=90), 13000.0)
    expected = ZZFeatures(four_leptons(1, m4l=400, pt=0), 13000.0)["pt_z1"]
    np.testing.assert_allclose(variable("pt_born", recoiling), expected, rtol=1e-6)
