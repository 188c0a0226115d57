"""The neutrino solutions, the likelihood fit and the matrix element, against plain definitions."""

from functools import partial

import numba
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import cauchy, norm, qmc

from coffea_pol.core.errors import ConfigError
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.pdf import pdf_grid
from coffea_pol.physics.resolution import relative_resolution, resolution_of
from coffea_pol.ttbar.candidates import Candidates, smear_candidates
from coffea_pol.ttbar.constants import M_BOTTOM, M_TOP, M_W, Masses
from coffea_pol.ttbar.kinematics.amplitude import luminosities, spin_densities
from coffea_pol.ttbar.kinematics.likelihood_fit import log_likelihood
from coffea_pol.ttbar.kinematics.matrix_element import WINDOW, log_weight_ratio
from coffea_pol.ttbar.kinematics.neutrinos import neutrino_solutions
from coffea_pol.ttbar.simulation.generator import FINAL_STATE, generate
from coffea_pol.ttbar.training.parton_table import candidates_of

SQRT_S = 14e3
levels = pytest.mark.parametrize("smeared", [False, True], ids=["exact", "smeared"])
weight_ratio = partial(log_weight_ratio, sqrt_s=SQRT_S)


def dot(a, b):
    return (a * b) @ np.array([-1, -1, -1, 1])


def flavours(c):
    return np.tile([-11, 13], (len(c), 1))


@pytest.fixture(scope="module")
def events():
    """True pairings inside the usual cuts, by whether they are smeared."""
    p = generate(3000, SQRT_S, np.random.default_rng(1))[:, FINAL_STATE]
    pt, eta = kin.transverse_momenta(p[:, :4]), kin.pseudorapidities(p[:, :4])
    c = candidates_of(p[((pt > [30, 30, 20, 20]) & (abs(eta) < 2.5)).all(axis=1)])
    return {False: c, True: smear_candidates(c, flavours(c), 2)}


def narrow_events(masses, b_mass, lepton_mass, planar=False):
    """On-shell tops with any recoil. A planar event's b's and leptons are across the beam."""
    rng, count = np.random.default_rng(3), 1000
    flat = np.array([1, 1, not planar])
    tops = kin.on_shell(rng.normal(0, 150, (2 * count, 3)) * flat, masses.top)
    axes = [kin.isotropic(rng, 2 * count) * flat for _ in range(2)]
    axes = [axis / np.linalg.norm(axis, axis=1, keepdims=True) for axis in axes]
    b, w = kin.decay(tops, axes[0], b_mass, masses.w)
    particles = b, *kin.decay(w, axes[1], lepton_mass, 0.0)
    return np.concatenate([p.reshape(count, 2, 4) for p in particles], axis=1)


def assert_solved(c, masses):
    counts, neutrinos = neutrino_solutions(c, masses)
    found = np.arange(4) < counts[:, None]
    assert np.isnan(neutrinos[~found]).all()
    w = neutrinos + c.leptons[:, None]
    np.testing.assert_allclose(kin.masses(w)[found], masses.w, atol=1e-5)
    np.testing.assert_allclose(kin.masses(w + c.jets[:, None])[found], masses.top, atol=1e-5)
    np.testing.assert_allclose(kin.on_shell(neutrinos[..., :3], 0), neutrinos, atol=1e-5)
    np.testing.assert_allclose(
        (neutrinos[..., :2].sum(axis=2) - c.met[:, None])[found], 0, atol=1e-6
    )
    return counts, neutrinos


@pytest.mark.parametrize(
    ("masses", "b_mass", "lepton_mass"),
    [(Masses(), M_BOTTOM, 0.0), (Masses(), 0.0, 0.0), (Masses(500, 120), 30.0, 1.777)],
)
def test_the_true_neutrinos_are_among_the_solutions(masses, b_mass, lepton_mass):
    p = narrow_events(masses, b_mass, lepton_mass)
    counts, neutrinos = assert_solved(candidates_of(p), masses)
    assert set(counts) == {2, 4}
    assert np.nanmin(abs(neutrinos - p[:, None, 4:]).max(axis=(2, 3)), axis=1).max() < 1e-4
    assert assert_solved(candidates_of(p).swapped(), masses)[0].any()


def test_ellipses_seen_edge_on_give_mirrored_solutions():
    c = candidates_of(narrow_events(Masses(), M_BOTTOM, 0.0, planar=True)).swapped()
    counts, neutrinos = assert_solved(c, Masses())
    assert set(counts) == {0, 4}
    np.testing.assert_allclose(neutrinos[counts > 0, :, :, 2].sum(axis=1), 0, atol=1e-5)


def scanned_count(jets, leptons, met):
    """Turn ν about the b's line in the rest frame of b ℓ⁺, and count where ν̄ is massless."""
    frame = jets[0] + leptons[0]
    b, lepton = kin.boost(np.array([jets[0], leptons[0]]), frame * [-1, -1, -1, 1])
    energy = (M_TOP**2 - dot(frame, frame)) / (2 * kin.masses(frame))
    cos = 1 - M_W**2 / (2 * lepton[3] * energy)
    if energy < 0 or abs(cos) > 1:
        return 0
    along, *across = np.linalg.svd(b[None, :3])[2]
    along *= np.sign(along @ lepton[:3])
    turn = np.linspace(0, 2 * np.pi, 5001)[:, None]
    direction = cos * along + np.sqrt(1 - cos**2) * (
        np.cos(turn) * across[0] + np.sin(turn) * across[1]
    )
    rest = met - kin.boost(kin.on_shell(energy * direction, 0), frame)[:, :2]
    visible = np.array([leptons[1], jets[1] + leptons[1]])
    products = (np.array([M_W, M_TOP]) ** 2 - dot(visible, visible)) / 2 + rest @ visible[:, :2].T
    pz, energy = np.linalg.solve(visible[:, 2:] * [-1, 1], products.T)
    return np.count_nonzero(np.diff(energy > np.sqrt(pz**2 + (rest**2).sum(axis=1))))


def test_the_number_of_solutions_agrees_with_a_scan(events):
    for c in (events[True][:200], events[False][:200].swapped()):
        scanned = list(map(scanned_count, c.jets, c.leptons, c.met))
        assert neutrino_solutions(c)[0].tolist() == scanned
        assert set(scanned) == {0, 2, 4}


def unseen(c, free, factors):
    """One event's true visible momenta and neutrinos, and the smearing's pulls and resolutions.

    `free` is (points, 4): ν's px, py, pz and ν̄'s pz. `factors` scales the jets and the leptons.
    """
    seen = np.concatenate([c.jets[0], c.leptons[0]])
    true = kin.on_shell(seen[:, :3] * factors[..., None], kin.masses(seen))
    met = c.met + (seen - true).sum(axis=1)[:, :2]
    momenta = np.stack([free[:, :3], np.column_stack([met - free[:, :2], free[:, 3]])], axis=1)
    resolution = relative_resolution(true[..., 3], np.array([5, 5, -11, 13]))
    return true, kin.on_shell(momenta, 0), (1 / factors - 1) / resolution, resolution


def breit_wigners(true, neutrinos, masses):
    """Their product, 1 at the peak, and whether all four masses are inside the window."""
    w = true[:, 2:] + neutrinos
    mass = kin.masses(np.concatenate([w + true[:, :2], w], axis=1))
    pole, width = np.repeat(masses[:2], 2), np.repeat(masses[2:], 2)
    shapes = 1 / (1 + ((mass**2 - pole**2) / (pole * width)) ** 2)
    return shapes.prod(axis=1), (abs(mass - pole) < WINDOW * width).all(axis=1)


def slow_log_likelihood(c, smeared, rng):
    def cost(x, masses):
        factors = np.ones((len(x), 4))
        factors[:, :2] = np.exp(smeared * x[:, 4:] / 100)
        true, neutrinos, pulls, _ = unseen(c, x[:, :4], factors)
        return (pulls**2).sum(axis=1) / 2 - np.log(breit_wigners(true, neutrinos, masses)[0])

    def with_gradient(x, masses):
        costs = cost(x + 1e-6 * np.eye(7, 6, -1), masses)
        return costs[0], (costs[1:] - costs[0]) / 1e-6

    wide = Masses(top_width=10.0, w_width=10.0)
    starts = rng.normal([*c.met[0] / 2, 0, 0, 0, 0], [60, 60, 120, 120, 10, 10], (5000, 6))
    least = np.inf
    for x in starts[np.argsort(cost(starts, wide))[:4]]:
        for masses in (wide, Masses()):
            found = minimize(with_gradient, x, (masses,), "BFGS", jac=True, tol=1e-4)
            x = found.x
        least = min(least, found.fun)
    return -least


@levels
def test_the_fit_finds_what_a_general_optimiser_finds(events, smeared):
    rng, gains = np.random.default_rng(4), []
    for c in (events[smeared], events[smeared].swapped()):
        fitted = log_likelihood(c, smeared=smeared)
        assert np.isfinite(fitted).all()
        np.testing.assert_array_equal(fitted == 0, neutrino_solutions(c)[0] > 0)
        for i in np.flatnonzero(fitted < 0)[:5]:
            gains.append(fitted[i] - slow_log_likelihood(c[i : i + 1], smeared, rng))
    assert min(gains) > -1e-3
    # The optimiser, with its few starts, sometimes stops at a lower maximum.
    assert np.mean(np.abs(gains) < 1e-3) >= 0.7


@numba.njit
def production(tops, leptons, grid):
    weights, scratch = np.empty(len(tops)), np.empty((2, grid.shape[1]))
    for i in range(len(tops)):
        top, antitop = kin.as_vector(tops[i, 0]), kin.as_vector(tops[i, 1])
        plus, minus = kin.as_vector(leptons[i, 0]), kin.as_vector(leptons[i, 1])
        squared = spin_densities(top, antitop, plus, minus)
        partons = luminosities(kin.add(top, antitop), SQRT_S, grid, scratch)
        weights[i] = squared[0] * partons[0] + squared[1] * partons[1]
    return weights


def brute_force_weight(c, masses, smeared, jet_pt_min, met_min):
    """The integral over the neutrinos' components, with no change to the masses as variables."""
    uniform = qmc.Sobol(8, seed=5).random_base2(16)
    neutrino_law = cauchy([*c.met[0] / 2, 0, 0], [50, 50, 90, 90])
    free = neutrino_law.ppf(uniform[:, :4])
    energies = np.concatenate([c.jets[0, :, 3], c.leptons[0, :, 3]])
    log_factor_law = norm(0, 1.2 * relative_resolution(energies, np.array([5, 5, -11, 13])))
    factors = np.exp(smeared * log_factor_law.ppf(uniform[:, 4:]))
    true, neutrinos, pulls, resolution = unseen(c, free, factors)
    weight, inside = breit_wigners(true, neutrinos, masses)
    if smeared:
        momentum = np.linalg.norm(true[..., :3], axis=-1)
        phase_space = momentum**3 / true[..., 3] / log_factor_law.pdf(np.log(factors))
        weight *= (phase_space * norm.pdf(pulls) / (momentum * resolution)).prod(axis=1)
        inside &= (kin.transverse_momenta(true[:, :2]) > jet_pt_min).all(axis=1)
        inside &= kin.transverse_momenta(neutrinos.sum(axis=1)) > met_min
    b, leptons = true[:, :2], true[:, 2:].copy()
    tops = b + leptons + neutrinos
    weight *= (dot(tops, leptons) * dot(b, neutrinos) / neutrinos[..., 3]).prod(axis=1)
    weight *= production(tops, leptons, pdf_grid()) / kin.masses(tops.sum(axis=1)) ** 4
    scale = np.sqrt(np.hypot(kin.masses(tops), kin.transverse_momenta(tops)).prod(axis=1))
    return np.sum(weight * inside / np.sqrt(scale) / neutrino_law.pdf(free).prod(axis=1))


@levels
def test_the_matrix_element_agrees_with_brute_force_for_wide_resonances(events, smeared):
    wide, c = Masses(top_width=25.0, w_width=20.0), events[smeared]
    central = (abs(c.jets[..., 2]) + abs(c.leptons[..., 2]) < 200).all(axis=1)
    c = c[np.flatnonzero(central & (np.hypot(*c.met.T) > 40))[:6]]
    cuts = {"jet_pt_min": 30.0, "met_min": 40.0}
    weights = [
        [brute_force_weight(pairing[i : i + 1], wide, smeared, **cuts) for i in range(len(c))]
        for pairing in (c, c.swapped())
    ]
    found = weight_ratio(c, wide, smeared=smeared, lepton_ids=flavours(c), points=2048, **cuts)
    assert np.std(found) > 0.3
    # Both integrals have heavy tails, so the typical difference is the sharper test.
    differences = abs(found - np.log(np.divide(*weights)))
    assert np.median(differences) < 0.07
    assert differences.max() < 0.25


@levels
def test_the_matrix_element_is_antisymmetric_and_ignores_chunking(events, smeared):
    c = events[smeared][:100]
    ratio = partial(weight_ratio, smeared=smeared, points=8)
    expected = ratio(c)
    np.testing.assert_array_equal(ratio(c.swapped()), -expected)
    np.testing.assert_array_equal(np.concatenate([ratio(c[:37]), ratio(c[37:])]), expected)
    assert not ratio(Candidates(c.jets[:5, [0, 0]], c.leptons[:5], c.met[:5])).any()


@levels
def test_the_matrix_element_is_calibrated(events, smeared):
    c = events[smeared]
    ratio = weight_ratio(c, smeared=smeared, lepton_ids=flavours(c), jet_pt_min=30, points=32)
    confidence = 1 / (1 + np.exp(-abs(ratio)))
    error = np.sqrt(np.mean(confidence * (1 - confidence)) / len(c))
    # docs/validation/ttbar.md gives purities of 0.905 and 0.928. Here the error is 0.008.
    assert np.mean(ratio > 0) > (0.88 if smeared else 0.9)
    assert np.mean(ratio > 0) == pytest.approx(confidence.mean(), abs=3 * error)


@levels
def test_empty_bad_and_impossible_events(events, smeared):
    fit, ratio = partial(log_likelihood, smeared=smeared), partial(weight_ratio, smeared=smeared)
    c = events[smeared][np.arange(6)]
    assert neutrino_solutions(c[:0])[1].shape == (0, 4, 2, 4)
    assert fit(c[:0]).shape == ratio(c[:0]).shape == (0,)
    c.jets[0, 0, 1], c.leptons[1, 1, 3], c.met[2, 0] = np.nan, np.inf, -np.inf
    c.leptons[3] *= 200
    c.jets[4] = 0
    assert not neutrino_solutions(c)[0][:5].any()
    assert np.isnan(fit(c)).tolist() == [True, True, True, False, True, False]
    np.testing.assert_array_equal(ratio(c), [np.nan, np.nan, np.nan, 0, 0, *ratio(c[5:])])
    for method in (fit, ratio):
        with pytest.raises(ConfigError, match="positive"):
            method(c, Masses(top_width=0.0))


@pytest.mark.parametrize("code", [5, -11, 13])
def test_kernels_see_the_smearings_resolution(code):
    expected = relative_resolution(np.array(70.0), np.array(code))
    assert resolution_of(70.0, code) == pytest.approx(expected)
