"""The helicity angles, against a second calculation, their symmetries and published values."""

import doctest

import numpy as np
import pytest
from helpers import nanoevents
from true_top_helpers import as_vectors, assert_same_values, spin_by_the_book, tops_of

from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar import spin
from coffea_pol.ttbar.spin import SPIN_NAMES, spin_observables
from coffea_pol.workflows.simulate import simulate_ttbar

# Leading order at 13.6 TeV with the fixed scale m_t, by the upper edge of m(tt̄): C_kk, C_rr, C_nn
# and D, from a third party's transcription of the tables of arXiv:2403.04371.
PUBLISHED = {np.inf: (0.300, -0.015, 0.328, -0.205), 450: (0.509, 0.175, 0.444, -0.376)}
FACTORS = {"cos_kk": -9, "cos_rr": -9, "cos_nn": -9, "cos_phi": -3}


def decays(tops, seed=2):
    directions = kin.isotropic(np.random.default_rng(seed), 2 * len(tops)).reshape(-1, 2, 3)
    return kin.decay(tops, directions, 0.0, 100.0)[0]


@pytest.fixture(scope="module")
def momenta():
    tops = kin.on_shell(np.random.default_rng(1).normal(0, [150, 150, 600], (500, 2, 3)), 172.5)
    return tops, decays(tops)


@pytest.fixture(scope="module")
def leading_order(tmp_path_factory):
    path = tmp_path_factory.mktemp("spin") / "lo.root"
    simulate_ttbar(path, 80_000, seed=5, sqrt_s=13600, m_top=172.5, shower=False)
    return tops_of(nanoevents(path)).values()


def test_the_example():
    failed, attempted = doctest.testmod(spin)
    assert attempted
    assert not failed


def test_the_angles_equal_a_second_calculation(momenta):
    tops, leptons = momenta
    expected = spin_by_the_book(*(as_vectors(p[:, side]) for p in momenta for side in (0, 1)))
    found = spin_observables(tops, leptons)
    assert tuple(found) == SPIN_NAMES
    assert_same_values(found, expected, 1e-9)


def test_the_angles_ignore_a_mirror_and_the_order_of_the_sides(momenta):
    expected = spin_observables(*momenta)
    for mirror in ([1, -1, 1, 1], [1, 1, -1, 1]):
        assert_same_values(spin_observables(*(p * mirror for p in momenta)), expected, 1e-12)
    assert_same_values(spin_observables(*(p[:, ::-1] for p in momenta)), expected, 1e-9)


@pytest.mark.parametrize("momentum", [(0, 0, 0), (0, 0, 90), (0, 0, -90), (90, 0, 0), (5, -7, 60)])
def test_d_is_minus_a_third_of_the_trace_even_where_an_axis_is_undefined(momentum):
    pair = np.array([momentum, np.negative(momentum)], float)
    tops = kin.on_shell(np.tile(pair, (50, 1, 1)), 172.5)
    found = spin_observables(tops, decays(tops))
    trace = -9 * (found["cos_kk"] + found["cos_rr"] + found["cos_nn"])
    assert np.isfinite(trace).all()
    np.testing.assert_allclose(-3 * found["cos_phi"], -trace / 3, atol=1e-12)


def test_unusable_momenta_give_nan(momenta):
    tops, leptons = (p[:60].copy() for p in momenta)
    tops[1, 0, 2] = np.nan
    tops[2, 1, 3] = np.inf
    leptons[3, 1] = 0
    tops[4] = 0
    tops[5, 0, 3] *= -1
    tops[6:, 0] = kin.on_shell(tops[6:, 0, :3], 0)  # rounding leaves some of these a tiny mass
    for values in spin_observables(tops, leptons).values():
        assert np.flatnonzero(np.isfinite(values)).tolist() == [0]
    assert spin_observables(tops[:0], leptons[:0])["cos_phi"].shape == (0,)
    with pytest.raises(ValueError, match=r"\(60, 2, 4\) and \(3, 2, 4\)"):
        spin_observables(tops, leptons[:3])


@pytest.mark.parametrize("edge", PUBLISHED)
def test_the_simulation_has_the_published_correlations_at_a_fixed_scale(leading_order, edge):
    below = leading_order["m_tt"] < edge
    # This undoes the factor by which the simulation imitates a running scale.
    weights = np.hypot(172.5, leading_order["top_pt"][below]) ** 0.55
    for (name, factor), published in zip(FACTORS.items(), PUBLISHED[edge], strict=True):
        values = factor * leading_order[name][below]
        mean = np.average(values, weights=weights)
        error = np.linalg.norm(weights * (values - mean)) / weights.sum()
        # Our fixed scale is M_Z, and halving theirs moves their values by up to 0.01.
        assert mean == pytest.approx(published, abs=3 * error + 0.01), name


def test_cos_phi_has_a_linear_density(leading_order):
    cos_phi = leading_order["cos_phi"]
    counts, edges = np.histogram(cos_phi, 20, (-1, 1))
    centres = (edges[1:] + edges[:-1]) / 2
    expected = len(cos_phi) * (1 + 3 * cos_phi.mean() * centres) / 20
    # χ² with 18 degrees of freedom exceeds this once in a thousand.
    assert np.sum((counts - expected) ** 2 / expected) < 42.3
