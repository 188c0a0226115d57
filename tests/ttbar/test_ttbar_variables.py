"""The kinematic variables of a pairing, against their definitions and their endpoints."""

import awkward as ak
import numpy as np
import pytest
from helpers import vectors
from scipy.optimize import least_squares, minimize

from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar import variables
from coffea_pol.ttbar.candidates import Candidates, smear_candidates
from coffea_pol.ttbar.constants import M_BOTTOM, Masses
from coffea_pol.ttbar.kinematics import pairing_variables as pv
from coffea_pol.ttbar.kinematics.neutrinos import neutrino_solutions
from coffea_pol.ttbar.masses import checked_masses

SM, HEAVY = Masses(), Masses(1500.0, 900.0)
METRIC = np.array([-1, -1, -1, 1])
NAMES = [name for name in variables.__all__ if name != "neutrino_solutions"]
both_spectra = pytest.mark.parametrize("masses", [SM, HEAVY], ids=["top", "heavy"])


def decays(count, masses=SM):
    """Narrow-width events with recoil, and their neutrinos."""
    rng = np.random.default_rng(1)

    def directions():
        return kin.isotropic(rng, 2 * count).reshape(count, 2, 3)

    pair = kin.on_shell(
        rng.normal(0, [30, 30, 300], (count, 3)), masses.top * (2 + rng.exponential(1, count))
    )
    tops = np.stack(kin.decay(pair, kin.isotropic(rng, count), masses.top, masses.top), axis=1)
    jets, bosons = kin.decay(tops, directions(), M_BOTTOM, masses.w)
    leptons, neutrinos = kin.decay(bosons, directions(), 0, 0)
    return Candidates(jets, leptons, neutrinos[..., :2].sum(axis=1)), neutrinos


def mixed(count, masses=SM):
    """`count` each of right and wrong pairings, exact and smeared."""
    exact = decays(2 * count, masses)[0]
    seen = smear_candidates(exact[count:], np.tile([-11, 13], (count, 1)), seed=0)
    parts = [exact[:count], exact[:count].swapped(), seen, seen.swapped()]
    return Candidates(*map(np.concatenate, zip(*map(arrays, parts), strict=True)))


def arrays(c):
    return c.jets, c.leptons, c.met


def each_event(c):
    return zip(*arrays(c), strict=True)


def user_arrays(c):
    return vectors(c.jets), vectors(c.leptons), ak.zip({"px": c.met[:, 0], "py": c.met[:, 1]})


def parent_masses2(event, x):
    """Of t, t̄, W⁺ and W⁻, and their Jacobian. `x` is ν's momentum and ν̄'s pz."""
    jets, leptons, met = event
    momenta = np.array([x[:3], [met[0] - x[0], met[1] - x[1], x[3]]] * 2)
    energies = np.sqrt((momenta**2).sum(axis=1, keepdims=True)) + 1e-12
    visible = np.concatenate([jets + leptons, leptons])
    parents = visible + np.hstack([momenta, energies])
    slopes = 2 * (visible[:, 3:] * momenta / energies - visible[:, :3])
    jacobian = np.zeros((4, 4))
    jacobian[::2, :3] = slopes[::2]
    jacobian[1::2, [0, 1, 3]] = slopes[1::2] * [-1, -1, 1]
    return parents**2 @ METRIC, jacobian


def starts(count):
    rng = np.random.default_rng(0)
    return rng.normal(0, 0.5, (count, 4)) * rng.lognormal(0, 1, (count, 1))


def slow_m2(event, minimised, other, unit, tries):
    """`minimised` is 0 for the tops and 2 for the W bosons; `other` fixes the others' mass."""
    event = [part / unit for part in event]
    rows, targets = [[1, -1, 0, 0], [0, 0, 1, -1]], [0, 0]
    if other:
        rows, targets = [*rows, np.eye(4)[2 - minimised]], [0, 0, (other / unit) ** 2]
    conditions = {
        "type": "eq",
        "fun": lambda x: rows @ parent_masses2(event, x)[0] - targets,
        "jac": lambda x: rows @ parent_masses2(event, x)[1],
    }

    def objective(x):
        return tuple(part[minimised] for part in parent_masses2(event, x))

    options = {"ftol": 1e-12, "maxiter": 60}
    fits = [
        minimize(objective, x, jac=True, method="SLSQP", constraints=conditions, options=options)
        for x in starts(tries)
    ]
    feasible = [fit.fun for fit in fits if abs(conditions["fun"](fit.x)).max() < 1e-9]
    return unit * np.sqrt(max(min(feasible, default=np.inf), 0))


def slow_topness(event, masses, tries):
    targets = np.repeat([masses.top, masses.w], 2) ** 2
    fits = [
        least_squares(
            lambda x: (parent_masses2(event, x)[0] - targets) / 25,
            x * masses.top,
            lambda x: parent_masses2(event, x)[1] / 25,
            x_scale="jac",
            method="lm",
            max_nfev=300,
        )
        for x in starts(tries)
    ]
    return min(2 * fit.cost for fit in fits)


def assert_global(found, slow):
    """The slow search can miss the minimum, but must never beat it."""
    assert (found <= slow * (1 + 1e-5) + 1e-3).all()
    assert np.isclose(found, slow, rtol=1e-3, atol=1e-3).mean() >= 0.8


@both_spectra
@pytest.mark.parametrize("name", ["m2cc_bl", "m2cc_l", "m2cw", "m2ct"])
def test_m2_agrees_with_a_general_optimiser(name, masses):
    minimised, other = {
        "m2cc_bl": (0, None),
        "m2cc_l": (2, None),
        "m2cw": (0, masses.w),
        "m2ct": (2, masses.top),
    }[name]
    c = mixed(3, masses)
    found = getattr(pv, name)(c, masses) if other else getattr(pv, name)(c)
    slow = [slow_m2(event, minimised, other, masses.top, 6) for event in each_event(c)]
    assert_global(found, np.array(slow))


@both_spectra
def test_topness_agrees_with_a_general_optimiser(masses):
    c = mixed(6, masses)
    slow = [slow_topness(event, masses, 10) for event in each_event(c)]
    assert_global(pv.topness(c, masses), np.array(slow))


def test_topness_finds_a_minimum_at_zero_momentum():
    """Each jet and lepton already outweigh the top, so any neutrino makes things worse."""
    c = decays(200, HEAVY)[0]
    c = c[(pv.m_bl(c) > 300).all(axis=1)]
    c = Candidates(c.jets, c.leptons, 0 * c.met)
    expected = ((pv.m_bl(c) ** 2 - SM.top**2) ** 2 + SM.w**4).sum(axis=1) / 5**4
    np.testing.assert_allclose(pv.topness(c), expected, rtol=1e-4)


def test_mt2_and_sqrt_s_min_agree_with_a_general_optimiser():
    def least(function, size):
        options = {"xatol": 1e-4, "fatol": 1e-6}
        fits = (
            minimize(function, x, method="Nelder-Mead", options=options)
            for x in 80 * starts(2)[:, :size]
        )
        return min(fit.fun for fit in fits)

    def slow_mt2(visible, met):
        def larger_transverse_mass(x):
            neutrinos = np.array([x, met - x])
            energies = np.sqrt(visible[:, 3] ** 2 - visible[:, 2] ** 2) + np.hypot(*neutrinos.T)
            return (energies**2 - ((visible[:, :2] + neutrinos) ** 2).sum(axis=1)).max()

        return np.sqrt(max(least(larger_transverse_mass, 2), 0))

    def slow_sqrt_s_min(jets, leptons, met):
        def mass(x):
            neutrinos = kin.on_shell(np.array([x[:3], [*(met - x[:2]), x[3]]]), 0)
            return kin.masses((jets + leptons + neutrinos).sum(axis=0))

        return least(mass, 4)

    c = mixed(2)
    assert_global(pv.mt2_bl(c), np.array([*map(slow_mt2, c.jets + c.leptons, c.met)]))
    assert_global(pv.mt2_l(c), np.array([*map(slow_mt2, c.leptons, c.met)]))
    assert_global(pv.sqrt_s_min(c), np.array([*map(slow_sqrt_s_min, *arrays(c))]))


@both_spectra
def test_right_pairings_reach_their_endpoints_and_never_pass_them(masses):
    c, neutrinos = decays(20_000, masses)
    pair_mass = kin.masses((c.jets + c.leptons + neutrinos).sum(axis=1))
    for ratio in (
        pv.m_bl(c) / np.sqrt(masses.top**2 - masses.w**2),
        pv.mt2_bl(c) / masses.top,
        pv.mt2_l(c) / masses.w,
        pv.m2cc_bl(c) / masses.top,
        pv.m2cc_l(c) / masses.w,
        pv.m2cw(c, masses) / masses.top,
        pv.m2ct(c, masses) / masses.w,
        pv.sqrt_s_min(c) / pair_mass,
    ):
        assert 0.98 < ratio.max() < 1 + 1e-6
    # In trials the search missed the minimum in under 0.05% of pairings.
    assert np.mean(pv.topness(c, masses) == 0) > 0.9995


@both_spectra
def test_each_constraint_raises_the_minimum(masses):
    c = mixed(2000, masses)
    for chain in (
        [pv.m_bl(c).max(axis=1), pv.mt2_bl(c), pv.m2cc_bl(c), pv.m2cw(c, masses)],
        [pv.mt2_l(c), pv.m2cc_l(c), pv.m2ct(c, masses)],
    ):
        assert (np.array(chain[:-1]) <= np.array(chain[1:]) + 1e-3).all()


def test_m2cw_and_m2ct_are_where_the_mass_shell_equations_first_have_solutions():
    c = mixed(100)
    for found, with_mass in (
        (pv.m2cw(c), lambda mass: Masses(top=mass)),
        (pv.m2ct(c), lambda mass: Masses(w=mass)),
    ):
        for mass in np.geomspace(5, 2000, 200):
            assert (found[neutrino_solutions(c, with_mass(mass))[0] > 0] <= mass).all()
        finite = np.flatnonzero(np.isfinite(found))
        assert 200 < len(finite) < len(c)
        assert all(neutrino_solutions(c[[i]], with_mass(found[i] + 1e-4))[0] for i in finite)


def test_topness_is_zero_where_the_mass_shell_equations_have_solutions():
    c = mixed(1000)
    solved = neutrino_solutions(c)[0] > 0
    assert np.mean((pv.topness(c) == 0) == solved) > 0.999


@pytest.mark.parametrize("name", NAMES)
def test_variables_ignore_the_frame_the_order_of_the_tops_and_single_precision(name):
    function, c = getattr(pv, name), mixed(500)
    expected = function(c)
    frame = kin.along_beam(np.ones((1, 1)), np.full((1, 1), 1.5))
    jets, leptons = (kin.boost(p[:, ::-1, [1, 0, 2, 3]], frame) for p in (c.jets, c.leptons))
    moved = function(Candidates(jets, leptons, c.met[:, ::-1]))
    rounded = function(Candidates(*(part.astype(np.float32) for part in arrays(c))))
    assert rounded.dtype == np.float64
    # Near zero, M_T2 grows as the square root of the mass that rounding gives a lepton.
    tolerance = 2 if name == "mt2_l" else 0.1
    for found in (moved[:, ::-1] if moved.ndim == 2 else moved, rounded):
        assert np.isclose(found, expected, rtol=1e-3, atol=tolerance).mean() > 0.998


@pytest.mark.parametrize("name", NAMES)
def test_empty_broken_and_degenerate_events(name):
    function, c = getattr(pv, name), decays(8)[0]
    c.jets[0, 0, 0], c.leptons[1, 1, 3], c.met[2, 0] = np.nan, np.inf, -np.inf
    c.leptons[3], c.jets[4], c.met[5] = 0, c.leptons[4], 0
    c.jets[6], c.leptons[6], c.met[6] = 0, 0, 0
    found = function(c)
    assert np.isnan(found[:3]).all()
    assert (found[3:] >= 0).all()
    np.testing.assert_array_equal(found[7:], function(c[7:]))
    assert function(c[:0]).shape == (0, *found.shape[1:])


def test_events_in_the_transverse_plane_are_the_limit_of_their_neighbours():
    c = mixed(50)

    def flattened(factor):
        jets, leptons = (p[..., :3] * [1, 1, factor] for p in (c.jets, c.leptons))
        return Candidates(kin.on_shell(jets, M_BOTTOM), kin.on_shell(leptons, 0), c.met)

    for function in (pv.m2cc_bl, pv.m2cc_l, pv.m2cw, pv.m2ct, pv.topness):
        flat, near = function(flattened(0)), function(flattened(1e-6))
        np.testing.assert_allclose(flat, near, rtol=1e-3, atol=0.1)


@pytest.mark.parametrize("name", NAMES)
def test_public_functions_give_none_for_masked_and_broken_events(name):
    c = mixed(2)
    c.leptons[1, 0, 2] = np.nan
    jets, leptons, met = user_arrays(c)
    rows = np.arange(len(c))
    found = getattr(variables, name)(ak.mask(jets, rows != 0), ak.mask(leptons, rows != 2), met)
    assert found.tolist() == [None] * 3 + getattr(pv, name)(c[3:]).tolist()
    assert len(getattr(variables, name)(jets[:0], leptons[:0], met[:0])) == 0


def test_m_bl_and_delta_r_need_no_met():
    jets, leptons, met = user_arrays(mixed(20))
    np.testing.assert_allclose(variables.m_bl(jets, leptons), (jets + leptons).mass)
    np.testing.assert_allclose(variables.delta_r_bl(jets, leptons), jets.deltaR(leptons))
    no_met = ak.mask(met, np.zeros(len(met), bool))
    assert not ak.any(ak.is_none(variables.m_bl(jets, leptons, no_met)))
    assert ak.all(ak.is_none(variables.mt2_bl(jets, leptons, no_met)))
    with pytest.raises(InputError, match="of one length"):
        variables.m_bl(jets[:3], leptons)


@pytest.mark.parametrize("name", ["m2cw", "m2ct", "topness"])
def test_public_functions_use_the_masses_given(name):
    c = mixed(2, HEAVY)
    found = getattr(variables, name)(*user_arrays(c), m_top=1500, m_w=900)
    assert found.tolist() == getattr(pv, name)(c, HEAVY).tolist()


def test_impossible_masses_are_refused():
    arguments = user_arrays(mixed(1))
    for function in (
        variables.m2cw,
        variables.m2ct,
        variables.topness,
        variables.neutrino_solutions,
    ):
        for masses in (
            {"m_top": 80},
            {"m_w": 0},
            {"m_top": np.inf},
            {"m_w": np.nan},
            {"m_w": None},
        ):
            with pytest.raises(ConfigError, match="masses"):
                function(*arguments, **masses)
    with pytest.raises(ConfigError, match="widths"):
        checked_masses(173, 80, top_width=0)


def test_neutrino_solutions_are_vectors_on_both_mass_shells():
    c = mixed(10, HEAVY)
    jets, leptons, met = user_arrays(c)
    masked = ak.mask(jets, np.arange(len(c)) > 0)
    found = variables.neutrino_solutions(masked, leptons, met, m_top=1500, m_w=900)
    assert ak.num(found).tolist() == [None, *neutrino_solutions(c[1:], HEAVY)[0]]
    assert ak.min(ak.num(found)) == 0
    for side, neutrino in enumerate([found.nu, found.nubar]):
        boson = neutrino + leptons[:, side]
        np.testing.assert_allclose(ak.flatten(boson.mass), 900, rtol=1e-6)
        np.testing.assert_allclose(ak.flatten((boson + jets[:, side]).mass), 1500, rtol=1e-6)
    assert len(variables.neutrino_solutions(jets[:0], leptons[:0], met[:0])) == 0


@pytest.mark.parametrize("name", variables.__all__)
def test_public_functions_stay_lazy_on_dask_arrays(name):
    dak = pytest.importorskip("dask_awkward")
    jets, leptons, met = user_arrays(mixed(3))
    eager = ak.mask(jets, np.arange(len(jets)) != 4), leptons, met
    lazy = getattr(variables, name)(*(dak.from_awkward(part, 2) for part in eager))
    assert isinstance(lazy, dak.Array)
    assert lazy.compute(scheduler="sync").tolist() == getattr(variables, name)(*eager).tolist()
