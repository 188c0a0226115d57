"""The tops that a model gives: their symmetries, their rough start, and the sum over hypotheses."""

from dataclasses import replace
from importlib import resources

import numpy as np
import pytest

from coffea_pol.core.errors import ModelError
from coffea_pol.inference.model import PART_KEY, load_model
from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar.candidates import Candidates
from coffea_pol.ttbar.constants import M_TOP, Masses
from coffea_pol.ttbar.expected_tops import PRODUCTS, TOP_OUTPUTS
from coffea_pol.ttbar.folds import fold_of
from coffea_pol.ttbar.jet_pairs import JetPairs
from coffea_pol.ttbar.model_inputs.ellipse_means import ellipse_means
from coffea_pol.ttbar.model_inputs.mass_shell import neutrino_ellipse
from coffea_pol.ttbar.model_inputs.top_features import TOP_FEATURES
from coffea_pol.ttbar.scores import TASK, PairScores, assign, best_assignment, has_tops, system_of
from coffea_pol.ttbar.simulation.generator import FINAL_STATE, generate
from coffea_pol.ttbar.spin import spin_observables
from coffea_pol.ttbar.training.parton_table import candidates_of, in_acceptance
from coffea_pol.ttbar.training.reading import read_paired

MODEL = load_model("default", TASK)


@pytest.fixture(scope="module")
def partons():
    momenta = generate(8000, 13e3, np.random.default_rng(31), Masses(top=172.5))[:, FINAL_STATE]
    return momenta[in_acceptance(momenta)]


@pytest.fixture(scope="module")
def events(showered_file):
    return read_paired([showered_file], {"cuts": {"tags_min": 0}}).events


def mapped(pairs, matrix):
    """Apply a rotation or a mirror to every momentum of the pairs."""
    whole = np.eye(4)
    whole[:3, :3] = matrix
    given = pairs.candidates
    candidates = Candidates(
        given.jets @ whole.T, given.leptons @ whole.T, given.met @ matrix[:2, :2].T
    )
    others = np.hstack([pairs.others[:, :2] @ matrix[:2, :2].T, pairs.others[:, 2:] @ matrix.T])
    return replace(pairs, candidates=candidates, others=others.astype(np.float32))


def momentum(system, name):
    pt, eta, phi = (system[f"{name}_{part}"] for part in ("pt", "eta", "phi"))
    return np.column_stack([pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta)])


def assert_same(found, expected):
    """Single precision differs, and in a rare event takes a hypothesis across its threshold."""
    assert np.isclose(found, expected, rtol=1e-3, atol=1e-2).mean() > 0.995


@pytest.mark.parametrize(
    "matrix",
    [
        np.array([[0.6, -0.8, 0], [0.8, 0.6, 0], [0, 0, 1]]),
        np.diag([1, -1, 1]),
        np.diag([1, 1, -1]),
    ],
    ids=["rotation", "mirror in y", "mirror in z"],
)
def test_the_tops_turn_with_the_event(events, matrix):
    before = assign(MODEL, events.pairs).system
    after = assign(MODEL, mapped(events.pairs, matrix)).system
    for name in ("top", "antitop"):
        assert_same(momentum(after, name), momentum(before, name) @ matrix.T)
    for name in ("m_tt", "m_tt_error", "cos_phi", *PRODUCTS):
        assert_same(after[name], before[name])


def test_exchanging_the_charges_exchanges_the_tops(events):
    given = events.pairs.candidates
    exchanged = replace(
        events.pairs, candidates=replace(given, leptons=given.leptons[:, ::-1].copy())
    )
    before, after = (assign(MODEL, pairs).system for pairs in (events.pairs, exchanged))
    assert_same(momentum(after, "top"), momentum(before, "antitop"))
    assert_same(after["cos_kk"], before["cos_kk"])


def test_every_event_has_tops_whatever_its_tags_and_its_chunk(events):
    best = assign(MODEL, events.pairs)
    system = best.system
    assert not best.status.any()
    assert (np.abs(system["cos_phi"]) <= 1).all()
    np.testing.assert_allclose(
        system["cos_phi"], -sum(system[name] for name in PRODUCTS), atol=1e-12
    )
    for keep in (np.arange(len(events)) % 7 == 3, np.zeros(len(events), bool)):
        for name, values in assign(MODEL, events.pairs.of_events(keep)).system.items():
            np.testing.assert_array_equal(values, system[name][keep])


def test_the_tops_of_a_hard_process_are_expectations(partons):
    """An expectation has no mean error, and the truth follows it with the slope 1."""
    system = assign(MODEL, JetPairs.of_two(candidates_of(partons), quarks=True)).system
    tops = partons[:, :2] + partons[:, 2:4] + partons[:, 4:]
    true = {"m_tt": kin.masses(tops.sum(axis=1)), "top_pt": kin.transverse_momenta(tops[:, 0])}
    true |= spin_observables(tops, partons[:, 2:4])
    for name, values in true.items():
        # With 3,500 events the slope has an error of 0.01. The rest allows for the network's own.
        assert np.polyfit(system[name], values, 1)[0] == pytest.approx(1, abs=0.06), name
        assert abs(np.mean(system[name] - values)) < 0.05 * values.std(), name


def test_the_means_over_the_ellipses_agree_with_explicit_boosts(partons):
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)[:, None]
    m_bl = kin.masses(partons[:, :2] + partons[:, 2:4])
    for event in partons[(m_bl < 140).all(axis=1)][:20]:
        visible = event[:2] + event[2:4]
        met = event[4] + event[5]
        ellipses = tuple(neutrino_ellipse(tuple(event[i]), tuple(event[2 + i])) for i in range(2))
        found = ellipse_means(
            ellipses, tuple(map(tuple, visible)), tuple(map(tuple, event[2:4])), tuple(met)
        )
        first, second = (
            c + a * np.cos(angles) + b * np.sin(angles) for c, a, b in np.array(ellipses)
        )
        neutrinos = np.stack([np.repeat(first, 16, axis=0), np.tile(second, (16, 1))], axis=1)
        tops = visible + neutrinos
        np.testing.assert_allclose(kin.masses(tops), M_TOP, rtol=1e-6)
        mass = kin.masses(tops.sum(axis=1))
        miss = kin.transverse_momenta(neutrinos.sum(axis=1) - met)
        weight = (mass**2 * (1 + miss**2 / (6 * 22**2))) ** -3
        spin = spin_observables(tops, np.broadcast_to(event[2:4], tops.shape))
        assert found.cos_phi == pytest.approx(np.average(spin["cos_phi"], weights=weight), abs=1e-3)
        assert found.m_tt**2 == pytest.approx(np.average(mass**2, weights=weight), rel=1e-4)


def test_hypotheses_are_averaged_with_their_probabilities(partons):
    """A stand-in network gives 400 ± 30 GeV if the jets are right, and 600 ± 30 if they are not."""

    def regress(features):
        outputs = np.ones((len(TOP_OUTPUTS), len(features)))
        outputs[TOP_OUTPUTS.index("m_tt")] = 400 + 200 * features[:, TOP_FEATURES.index("lost")]
        outputs[TOP_OUTPUTS.index("m_tt_deviation")] = 30
        return outputs

    pairs = JetPairs.of_two(candidates_of(partons[:3]))
    scores = PairScores(status=np.zeros(3, np.int8), logit=np.ones(3), share=np.array([1, 0.75, 1]))
    chosen = np.array([True, True, False])
    system = system_of(regress, pairs, scores, best_assignment(pairs, scores), chosen)
    np.testing.assert_allclose(system["m_tt"], [400, 450, np.nan])
    np.testing.assert_allclose(system["m_tt_error"] ** 2, [900, 900 + 0.75 * 0.25 * 200**2, np.nan])


def test_folds_are_even_and_outlast_shifts_and_rounding(partons):
    given = candidates_of(partons)
    shifted = Candidates(given.jets * 1.1, (given.leptons * 1.01).astype(np.float32), -given.met)
    fold = fold_of(given, 3)
    np.testing.assert_array_equal(fold_of(shifted, 3), fold)
    # Four binomial errors.
    assert np.bincount(fold) / len(fold) == pytest.approx(1 / 3, abs=4 * np.sqrt(2 / 9 / len(fold)))


def test_a_damaged_network_of_the_tops_is_refused(tmp_path):
    content = (resources.files("coffea_pol.ttbar") / "models/default.onnx").read_bytes()
    place = content.index(PART_KEY.format("tops").encode()) + 1000
    (tmp_path / "m.onnx").write_bytes(content[:place] + b"!" + content[place + 1 :])
    with pytest.raises(ModelError, match=r"m\.onnx: coffea_pol\.part\.tops: is damaged"):
        load_model(tmp_path / "m.onnx", TASK)
    assert has_tops(MODEL)
    assert not has_tops(load_model("smeared", TASK))
