"""Every method behind `ttbar.choose`, the choice among jets, and how choices are judged."""

import awkward as ak
import numpy as np
import pairing
import pytest
from helpers import nanoevents, vectors

from coffea_pol import ttbar
from coffea_pol.core.errors import ConfigError, ModelError
from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar.methods import METHODS
from coffea_pol.ttbar.simulation.decay_chains import decay_chains
from coffea_pol.ttbar.training.parton_table import in_acceptance
from coffea_pol.ttbar.training.performance import Choices

NEED_MASSES = ("endpoint_2", "topness", "likelihood", "analytic", "matrix_element")
MASS_RULES = ("min_m_bl", "hemisphere")


def chains(masses, count=400):
    """Narrow decays. The first jet goes with ℓ⁺."""
    p = decay_chains(np.tile(masses, (count, 1)), np.random.default_rng(0))
    p = p[in_acceptance(p)]
    return vectors(p[:, :2]), vectors(p[:, 2:4]), vectors(p[:, 4] + p[:, 5])


@pytest.fixture(scope="module")
def tops():
    return chains([173, 80.419, 0])


@pytest.mark.parametrize("method", [*METHODS, "parton"])
def test_each_method_pairs_and_ignores_the_order_of_the_jets(tops, method):
    jets, leptons, met = tops
    exact = {"smeared": False} if method in METHODS else {}
    found = ttbar.choose(jets, leptons, met, method, **exact)
    reverse = ttbar.choose(jets[:, ::-1], leptons, met, method, **exact)
    assert found.choice.tolist() == (-reverse.choice).tolist()
    np.testing.assert_allclose(found.confidence, reverse.confidence, rtol=1e-6)
    right = ak.sum(found.choice == 1)
    wrong = ak.sum(found.choice == -1)
    if method in MASS_RULES:
        # On such decays these are right only 2.0 and 2.4 times as often as wrong (in 1926 events).
        # They must beat a coin, whose right − wrong has the error √n, by three errors.
        assert right - wrong > 3 * (right + wrong) ** 0.5
    else:
        assert right > 2.5 * wrong
    assert (found.confidence == 0).tolist() == (found.choice == 0).tolist()


@pytest.mark.parametrize("method", ["endpoint_2", "topness"])
def test_exact_narrow_decays_are_right_or_unresolved(tops, method):
    assert set(ttbar.choose(*tops, method).choice.tolist()) == {0, 1}


def test_the_mass_rules_agree_with_vector(tops):
    jets, leptons, _ = tops
    for method, power in (("min_m_bl", 1), ("hemisphere", 2)):
        given, other = (ak.sum((j + leptons).mass ** power, axis=1) for j in (jets, jets[:, ::-1]))
        assert ttbar.choose(*tops, method).choice.tolist() == np.sign(other - given).tolist()


@pytest.mark.parametrize("method", NEED_MASSES)
def test_masses_are_parameters(method):
    heavy = chains([500, 300, 0], 200)
    known = ttbar.choose(*heavy, method, m_top=500, m_w=300, smeared=False)
    mistaken = ttbar.choose(*heavy, method, smeared=False)
    assert ak.mean(known.choice) > max(ak.mean(mistaken.choice) + 0.1, 0.5)


@pytest.mark.parametrize("method", [*METHODS, "default"])
def test_missing_and_bad_events_get_a_status(tops, method):
    jets, leptons, _ = (v[:3] for v in tops)
    met = ak.zip({"pt": [30, np.inf, 30], "phi": [0, 0, 0]})
    found = ttbar.choose(ak.mask(jets, [False, True, True]), leptons, met, method)
    assert found.status.tolist() == [1, 3, 0]
    assert ak.is_none(found.choice).tolist() == [True, True, False]
    assert len(ttbar.choose(jets[:0], leptons[:0], met[:0], method)) == 0


def test_wrong_methods_and_assumptions_are_refused(tops):
    with pytest.raises(ModelError, match=r"topnes: not a shipped.*methods are min_m_bl"):
        ttbar.choose(*tops, "topnes")
    with pytest.raises(ConfigError, match="m_top > m_w"):
        ttbar.choose(*tops, "topness", m_top=50)
    with pytest.raises(ConfigError, match="trained with its own m_top"):
        ttbar.choose(*tops, "smeared", m_top=172.5)


def test_working_points_of_a_small_weighted_list():
    right, confidence = np.array([1, 1, 0, 1, 0.5]), np.array([0.99, 0.9, 0.9, 0.6, 0])
    found = Choices(right, confidence, np.array([10.0, 9, 1, 4, 6])).working_points()
    assert found == pytest.approx(
        {
            "purity": 26 / 30,
            **{"efficiency_at_99": 10 / 30, "cut_for_99": 0.99},  # no cut parts the two at 0.9
            **{"efficiency_at_95": 24 / 30, "cut_for_95": 0.6},
            **{"efficiency_at_90": 24 / 30, "cut_for_90": 0.6},
        }
    )


def test_calibration_finds_overconfidence():
    rng = np.random.default_rng(1)
    score = rng.uniform(0.5, 1, 50_000)
    mean, purity = Choices(rng.random(50_000) < score - 0.05, score, np.ones(50_000)).calibration()
    # A decile's mean score has an error of at most 0.25 / √50,000 = 0.0011.
    np.testing.assert_allclose(mean, np.arange(0.525, 1, 0.05), atol=0.005)
    # Chance would put one of ten deciles beyond 3.5 errors in 0.5% of samples.
    assert (abs(purity.value - mean + 0.05) < 3.5 * purity.error).all()


@pytest.mark.parametrize("name", ["default", "parton", "smeared", "unknown_masses"])
def test_each_card_has_its_cuts(name):
    figures = ttbar.card(name).accuracy
    assert 0 < figures["cut_for_90"] < figures["cut_for_95"] < figures["cut_for_99"] <= 1
    # On the many detectors of `default`, only the order reaches 99%.
    assert figures["order_cut_for_99" if name == "default" else "cut_for_99"] < 1


def test_the_unknown_masses_model_beats_the_rules_at_points_it_never_saw():
    for point in ttbar.card("unknown_masses").recipe["held_out"]:
        right = pairing.unknown_masses(point, 10_000)
        assert right["ours"].mean() > max(right[name].mean() for name in pairing.MASS_FREE), point


@pytest.mark.parametrize("tags", [2, 1, 0])
def test_default_is_calibrated_on_showered_events(showered_file, tags):
    events = ttbar.attach(nanoevents(showered_file), cuts={"tags_min": tags})
    pair, truth = (events[name][events.TTPair.status == 0] for name in ("TTPair", "GenTTPair"))
    right = ak.fill_none((pair.jet_plus == truth.jet_plus) & (pair.jet_minus == truth.jet_minus), 0)
    # The score is a mean over detectors, so on one it may be off by the 3 points and two errors
    # that a run accepts. right − score has a standard deviation of 0.34–0.38 here.
    allowed = 0.03 + 2 * 0.4 / len(pair) ** 0.5
    assert ak.mean(right) == pytest.approx(ak.mean(pair.score), abs=allowed)
    assert ak.all(pair.score < pair.order_score)
    absent = truth.status != 0
    assert ak.mean(pair.score[absent]) < ak.mean(pair.score[~absent]) - 0.1


def test_default_beats_the_two_best_tagged_jets(showered_file):
    right = pairing.best_tagged(showered_file, cuts={"tags_min": 1})
    assert right["default"].mean() > right["smeared"].mean() + 0.02
    # `compare ttbar` gives this lead as 5.7 − 2.5 points, from far more events. Here its
    # error is 1.1 points, so three errors allow anything from about zero to twice that.
    lead = right["smeared"] - right["min_m_bl"]
    error = lead.std() / len(lead) ** 0.5
    assert lead.mean() == pytest.approx(0.032, abs=3 * error)
    assert lead.mean() > 0


def test_the_choice_of_jets_depends_on_neither_their_order_nor_the_chunk(showered_file):
    events, cuts = nanoevents(showered_file), {"tags_min": 1}
    usual = ttbar.attach(events, cuts=cuts).TTPair
    reverse = ttbar.attach(events, jets=events.Jet[:, ::-1], cuts=cuts).TTPair
    assert (ak.num(events.Jet) - 1 - reverse.jet_plus).tolist() == usual.jet_plus.tolist()
    assert reverse.score.tolist() == usual.score.tolist()
    assert ttbar.attach(events[700:900], cuts=cuts).TTPair.tolist() == usual[700:900].tolist()


def test_order_score_is_predicts_whatever_the_other_jets(showered_file):
    events = ttbar.attach(nanoevents(showered_file), cuts={"tags_min": 0})
    muons = events.TTPair.lepton_minus_pdgId - events.TTPair.lepton_plus_pdgId == 26
    events = events[ak.fill_none(muons, False)]
    pair = events.TTPair

    def both(objects, name):
        index = np.column_stack([pair[f"{name}_plus"], pair[f"{name}_minus"]]).to_numpy().data
        return objects[ak.from_regular(index)]

    found = ttbar.predict(both(events.Jet, "jet"), both(events.Muon, "lepton"), events.MET)
    np.testing.assert_allclose(found.score, pair.order_score, atol=1e-3)
    assert ak.any(both(events.Jet, "jet").btagDeepFlavB < 0.3)


def test_a_two_jet_model_takes_the_leading_tags(showered_file):
    events = ttbar.attach(nanoevents(showered_file), model="smeared")
    events = events[events.TTPair.status == 0]
    assert ak.all(events.Jet.btagDeepFlavB[ak.singletons(events.TTPair.jet_minus)] > 0.3)
    assert events.TTPair.score.tolist() == events.TTPair.order_score.tolist()


def test_a_jet_scale_moves_met_with_it():
    p = decay_chains(np.tile([173, 80.419, 0], (50, 1)), np.random.default_rng(3))
    seen = pairing.smeared_electron_muon(p)
    scaled = pairing.with_jet_scale(seen, 1.03)
    np.testing.assert_allclose((scaled.jets + scaled.leptons).sum(axis=1)[:, :2], -scaled.met)
    ratio = kin.transverse_momenta(scaled.jets) / kin.transverse_momenta(seen.jets)
    np.testing.assert_allclose(ratio, 1.03)
