"""The amplitudes against symmetries, a closed form, and a calculation with Dirac matrices."""

import itertools
from importlib import resources

import numpy as np
import pytest
from helpers import M_Z, four_leptons, table, vectors, with_gluon
from hypothesis import given
from hypothesis import strategies as st

from coffea_pol import zz
from coffea_pol.diboson import amplitudes, production, spin_density
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.pdf import momentum_densities
from coffea_pol.zz import one_loop
from coffea_pol.zz.observables import ZZFeatures
from coffea_pol.zz.pair import ZZ

seeds = st.integers(0, 2**31)
masses = st.floats(183, 1500)
recoils = st.floats(0.1, 600)
orders = st.sampled_from(["lo", "nlo"])
events = st.builds(four_leptons, seeds, st.just(4), masses, recoils, st.floats(-1, 1))


def label(p, order="nlo"):
    return table(zz.label(vectors(p), order=order))


def partonic_point(seed, m4l):
    """q q̄ → Z Z g in the four-lepton rest frame, in no special orientation."""
    rng = np.random.default_rng(seed)
    gluon = kin.on_shell(kin.isotropic(rng, 1) * rng.uniform(5, 400), 0.0)
    beams = kin.decay(gluon + np.array([0, 0, 0, m4l]), kin.isotropic(rng, 1), 0, 0)
    cos, phi = rng.uniform(-1, 1), rng.uniform(0, 6)
    sin = np.sqrt(1 - cos**2)
    bosons = amplitudes.on_shell_bosons((M_Z, M_Z), m4l, (cos, sin, np.cos(phi), np.sin(phi)))
    return beams[0][0], beams[1][0], gluon[0], bosons


@given(seeds, masses, st.sampled_from(["q qbar", "q g", "g qbar"]))
def test_gauge_invariance(seed, m4l, channel):
    a, b, out, bosons = partonic_point(seed, m4l)
    line = {"q qbar": (a, -b, out), "q g": (a, out, -b), "g qbar": (-out, -b, -a)}[channel]
    start, end, gluon = map(tuple, line)
    across = np.cross(gluon[:3], [0.3, 0.4, 0.5])
    states = tuple(np.divide(gluon, gluon[3])), (*across / np.linalg.norm(across), 0.0)
    found = with_gluon(start, end, gluon, bosons, (1.0, 1.0), states)
    assert np.abs(found[0]).max() < 1e-8 * np.abs(found[1]).max()


@given(seeds, masses)
def test_the_quark_current_is_conserved_for_each_boson(seed, m4l):
    *_, (z1, z2) = partonic_point(seed, m4l)
    with_momentum = z1[0], (tuple(np.divide(z1[0], M_Z)), *z1[1][1:])
    found, energy = np.empty((2, 9), complex), m4l / 2
    start, end = (0.0, 0.0, energy, energy), (0.0, 0.0, energy, -energy)
    amplitudes.born(start, end, (with_momentum, z2), (1.0, 1.0), found)
    assert np.abs(found[0, :3]).max() < 1e-10 * np.abs(found[0, 3:]).max()


@given(masses, st.floats(-1, 1))
def test_born_sum_is_the_closed_form_of_brown_and_mikaelian(m4l, cos):
    s, m2 = m4l**2, M_Z**2
    t, u = (m2 - s / 2 * (1 + sign * np.sqrt(1 - 4 * m2 / s) * cos) for sign in (-1, 1))
    expected = 4 * (t / u + u / t + 4 * m2 * s / (t * u) - m2**2 * (1 / t**2 + 1 / u**2))
    found = production.born_of_kind(ZZ.lines[0], 0, np.array([m4l]), np.array([cos]))
    assert spin_density.trace(found)[0] == pytest.approx(expected, rel=1e-7)


@given(events, orders, st.floats(-np.pi, np.pi))
def test_rotation_about_the_beam(p, order, angle):
    turned = vectors(p).rotateZ(angle)
    np.testing.assert_allclose(table(zz.label(turned, order)), label(p, order), atol=1e-7)


@given(events, orders)
def test_exchanging_the_beams_and_the_mirror_image(p, order):
    for flip in ([1, -1, -1, 1], [1, -1, 1, 1]):
        np.testing.assert_allclose(label(p * flip, order), label(p, order), atol=1e-6)


@given(events, orders)
def test_exchanging_the_bosons_swaps_lt_and_tl(p, order):
    swapped = label(p[:, [2, 3, 0, 1]], order)[:, [0, 2, 1, 3]]
    np.testing.assert_allclose(swapped, label(p, order), atol=1e-7)


@given(events, st.floats(-0.5, 0.5))
def test_a_boost_along_the_beam_acts_only_through_the_pdfs(p, beta):
    """With x f(x) constant, and the Born kinematics, nothing may depend on the rapidity."""
    boosted = vectors(p).boostZ(beta=beta)
    moved = np.stack([getattr(boosted, c).to_numpy() for c in ("px", "py", "pz", "E")], axis=-1)
    before, after = ZZFeatures(p, 13e3), ZZFeatures(np.ascontiguousarray(moved), 13e3)
    for name in {*ZZ.production, "decay_x_1", "decay_y_2", "cos_theta_star_1"} - {"y4l"}:
        np.testing.assert_allclose(after[name], before[name], atol=1e-7, err_msg=name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(production, "pdf_grid", lambda: np.ones((8192, 11)))
        np.testing.assert_allclose(label(moved, "lo"), label(p, "lo"), atol=1e-7)


@given(seeds, st.floats(183, 600))
def test_small_recoil_tends_to_the_born(seed, m4l):
    """At zero rapidity the two beams are alike, so no logarithm of the PDFs is left over."""
    born = label(four_leptons(seed, 4, m4l, pt=0.0, rapidity=0))
    distance = [
        np.abs(label(four_leptons(seed, 4, m4l, pt, rapidity=0)) / born - 1).mean()
        for pt in (20, 0.02)
    ]
    assert distance[1] < 0.01
    assert distance[1] < distance[0] / 10


def test_small_recoil_approaches_the_born_at_any_rapidity():
    born, *near = (label(four_leptons(1, 200, pt=pt, rapidity=2)) for pt in (0.0, 10, 1, 0.011))
    distances = [np.abs(r - born).mean() for r in near]
    assert distances == sorted(distances, reverse=True)
    assert distances[-1] < 0.003


def test_pair_masses_are_projected_out_and_lo_ignores_recoil():
    on_shell = four_leptons(2)
    np.testing.assert_allclose(label(four_leptons(2, masses=(70, 105))), label(on_shell), atol=1e-7)
    np.testing.assert_allclose(label(four_leptons(2, pt=0), "lo"), label(on_shell, "lo"), atol=1e-7)


def test_rapidity_integral_converges_also_for_a_boson_along_the_recoil():
    aligned = [[m, pt, 0.3, 13e3, 0.4, 0.84**0.5, -1, 0] for m, pt in ((250, 30), (1400, 460))]
    usual, fine = (production.hadronic_coefficients(ZZ, np.array(aligned), n) for n in (20, 300))
    # The largest difference is 3e-7.
    np.testing.assert_allclose(usual, fine, atol=1e-4)


def test_born_shares_agree_with_madloop():
    path = resources.files("coffea_pol.zz") / "data/one_loop.csv"
    rows = np.loadtxt(str(path), delimiter=",", comments=("#", "m4l"))[99::7]
    rows = rows[rows[:, 1] < 0.99]  # beyond, the table's six digits of cos Θ are too few
    found = production.born_of_kind(ZZ.lines[0], 0, rows[:, 0].copy(), rows[:, 1].copy())
    total = spin_density.trace(found)
    # The table has seven digits, and the largest relative difference is 5e-7.
    np.testing.assert_allclose(found[:, 0, 0] / total, rows[:, 2], rtol=2e-3)
    np.testing.assert_allclose(found[:, 0, 1:3].sum(axis=1) / total, rows[:, 3], rtol=2e-3)


def test_pdfs_obey_the_sum_rules():
    log_x = np.linspace(np.log(2e-7), 0, 4000)
    xf = momentum_densities(np.exp(log_x))
    # The table leaves out this PDF set's photon, so the momentum sum is a little below 1.
    assert np.trapezoid(xf.sum(axis=1) * np.exp(log_x), log_x) == pytest.approx(0.995, abs=0.005)
    valence = np.trapezoid(xf[:, [6, 7]] - xf[:, [4, 3]], log_x, axis=0)
    assert valence == pytest.approx([1, 2], abs=0.02)


PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
GAMMA = np.array([*(np.kron([[0, 1], [-1, 0]], s) for s in PAULI), np.kron(PAULI[2], np.eye(2))])
GAMMA_5 = 1j * GAMMA[3] @ GAMMA[0] @ GAMMA[1] @ GAMMA[2]
METRIC = np.array([-1, -1, -1, 1])
SIN2 = 1 - (80.3499 / M_Z) ** 2


def slash(v):
    return np.einsum("m,mab->ab", METRIC * v, GAMMA)


def bar(matrix):
    return GAMMA[3] @ matrix.conj().T @ GAMMA[3]


def coupling(isospin, charge):
    return isospin * (np.eye(4) - GAMMA_5) / 2 - charge * SIN2 * np.eye(4)


def dirac_squared(start, end, gluon, p, isospin, charge):
    """LL, LT, TL, TT and UU by traces, in the laboratory, with −g^μν for the gluon."""
    total, bosons = p.sum(axis=0), (p[0] + p[1], p[2] + p[3])
    quark, lepton = coupling(isospin, charge), coupling(-0.5, -1)

    def line(vertices):
        result = 0
        for ordering in itertools.permutations(vertices):
            flowing, chain = start, np.eye(4)
            for step, (k, vertex) in enumerate(ordering):
                propagator = slash(flowing) / (METRIC @ flowing**2) if step else np.eye(4)
                chain, flowing = vertex @ propagator @ chain, flowing - k
            result = result + chain
        return result

    basis = np.eye(4)
    gluons = [[(gluon, slash(e))] for e in basis] if gluon is not None else [[]]
    signs = -METRIC if gluon is not None else [1]
    lines = np.array(
        [
            [
                [
                    line([(bosons[0], slash(a) @ quark), (bosons[1], slash(b) @ quark), *g])
                    for b in basis
                ]
                for a in basis
            ]
            for g in gluons
        ]
    )
    barred = np.einsum("xy,gabzy,zw->gabxw", GAMMA[3], lines.conj(), GAMMA[3])
    production = np.einsum(
        "g,ij,gabjk,kl,gcdli->abcd", signs, slash(end), lines, slash(start), barred, optimize=True
    )
    decays = []
    for k, plus, minus in ((bosons[0], p[0], p[1]), (bosons[1], p[2], p[3])):
        current = [g @ lepton for g in GAMMA]
        tensor = np.array(
            [[np.trace(slash(minus) @ a @ slash(plus) @ bar(b)) for b in current] for a in current]
        )
        longitudinal = k * (METRIC @ (k * total)) / M_Z**2 - total
        along = np.outer(longitudinal, METRIC * longitudinal) / (METRIC @ longitudinal**2)
        parts = {"L": along, "T": np.eye(4) - along, "U": np.eye(4)}
        decays.append({name: part @ tensor @ part.T for name, part in parts.items()})
    states = ("LL", "LT", "TL", "TT", "UU")
    return np.abs(
        [np.einsum("abcd,ac,bd", production, decays[0][a], decays[1][b]) for a, b in states]
    )


def dirac_ratios(p, nodes):
    """Every partonic channel written out, with no use of charge conjugation."""
    total, root_s = p.sum(axis=0), 13e3
    pt, plus, minus = np.hypot(*total[:2]), total[3] + total[2], total[3] - total[2]
    points = [(None, 1.0)]
    if pt > 1e-6:
        low, high = -np.log((root_s - minus) / pt), np.log((root_s - plus) / pt)
        y, w = np.polynomial.legendre.leggauss(nodes)
        y = (high + low) / 2 + (high - low) / 2 * y
        points = [
            (np.array([*-total[:2], pt * np.sinh(a), pt * np.cosh(a)]), b)
            for a, b in zip(y, w, strict=True)
        ]
    summed = 0
    for k, weight in points:
        final = total if k is None else total + k
        x = np.array([final[3] + final[2], final[3] - final[2]]) / root_s
        beams = x[:, None] * root_s / 2 * np.array([[0, 0, 1, 1], [0, 0, -1, 1]])
        f = momentum_densities(x) / x[:, None]
        for (isospin, charge), codes in (((-0.5, -1 / 3), [1, 3, 5]), ((0.5, 2 / 3), [2, 4])):
            quark, antiquark, gluon = f[:, 5 + np.array(codes)], f[:, 5 - np.array(codes)], f[:, 5]
            for a, b in ((0, 1), (1, 0)):
                channels = [(beams[a], -beams[b], k, quark[a] @ antiquark[b] / 9)]
                if k is not None:
                    channels.append((beams[a], k, -beams[b], quark[a].sum() * gluon[b] / 24))
                    channels.append((-k, -beams[a], -beams[b], antiquark[a].sum() * gluon[b] / 24))
                for *line, luminosity in channels:
                    summed += (
                        weight * luminosity / x.prod() * dirac_squared(*line, p, isospin, charge)
                    )
    return summed[:4] / summed[4]


def test_born_labels_agree_with_dirac_traces():
    p = four_leptons(3, 4, pt=0, rapidity=2.0)
    np.testing.assert_allclose(label(p, "lo"), [dirac_ratios(event, 0) for event in p], rtol=1e-6)


def test_recoil_labels_agree_with_dirac_traces(monkeypatch):
    monkeypatch.setattr(one_loop, "one_loop_factors", lambda m, _: np.ones((4, len(m))))
    p = four_leptons(4, 2, pt=70, rapidity=1.5)
    # The two integrate over the recoil with different nodes, and differ by 2e-5.
    np.testing.assert_allclose(label(p), [dirac_ratios(event, 32) for event in p], rtol=1e-4)


def test_one_loop_factor_keeps_the_interference_and_follows_the_table():
    p = four_leptons(5, pt=0)
    lo, nlo = label(p, "lo"), label(p, "nlo")
    np.testing.assert_allclose(nlo.sum(axis=1), lo.sum(axis=1), rtol=1e-9)
    assert np.abs(nlo / lo - 1).max() > 1e-3
    factors = one_loop.one_loop_factors(np.array([182.389]), np.array([-0.199105]))[:, 0]
    # The table's row at this mass and angle.
    virtual = np.array([6.968998, 6.971723, 6.971723, 6.973555])
    np.testing.assert_allclose(factors, 1 + virtual * 0.118 / (2 * np.pi), rtol=1e-9)
