"""The WZ amplitudes against MadGraph, gauge invariance, the amplitude zero and high energies."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import M_Z, STATES, four_leptons, with_gluon
from hypothesis import given
from hypothesis import strategies as st
from wz_closure import Sample

from coffea_pol import wz
from coffea_pol.diboson import amplitudes, production, spin_density
from coffea_pol.diboson.constants import M_W, W, Z
from coffea_pol.diboson.one_loop import read_one_loop
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.pdf import GLUON, momentum_densities
from coffea_pol.wz import one_loop
from coffea_pol.wz.lines import FROM_UP, LINES
from coffea_pol.wz.observables import WZFeatures
from coffea_pol.wz.pair import WZ

POINTS = pd.read_csv(Path(__file__).with_name("data") / "madgraph_points.csv", comment="#")
UP_FIRST = tuple(LINES[1].couplings[FROM_UP])
SIN2 = 1 - (M_W / M_Z) ** 2
seeds = st.integers(0, 2**31)
masses = st.floats(172, 1500)
charges = st.sampled_from([1, -1])


def label(momenta, charge, order="nlo"):
    sample = Sample(momenta, np.full(len(momenta), charge), None)
    return sample.ratios(wz.label, order)


def decays(seed, count=4, mass=260.0, pt=40.0, rapidity=0.5):
    return four_leptons(seed, count, mass, pt, rapidity, masses=(M_W, M_Z))


def our_squared_amplitudes(row):
    """Compute UU and the states of one of MadGraph's points, in its normalisation."""
    p = {
        name: row[[f"{name}_{axis}" for axis in ("px", "py", "pz", "E")]].to_numpy(float)
        for name in ("p1", "p2", "p3", "lw", "nu", "lplus", "lminus")
    }
    codes = row[["id_1", "id_2", "id_3"]].to_numpy(int)
    charge = {(2, -1): 1, (1, -2): -1, (2, 21): 1, (-1, 21): 1, (1, 21): -1, (-2, 21): -1}[
        tuple(codes[:2])
    ]
    leptons = np.array([[p["lw"], p["nu"], p["lplus"], p["lminus"]]])
    # The total pT must be exactly zero, or its rounding error would turn the axes.
    leptons[..., :2] = np.round(leptons[..., :2] * 2**30) / 2**30
    leptons[0, 1, :2] -= leptons[0, :, :2].sum(axis=0)
    features = WZFeatures(leptons, 13e3)
    angles = tuple(features[name][0] for name in ("cos_theta", "sin_theta", "cos_phi", "sin_phi"))
    lines = LINES[charge]
    bosons = amplitudes.on_shell_bosons(lines.masses, features["m_wz"][0], angles)
    column = GLUON + codes[0]
    (kind,) = np.flatnonzero((lines.left + lines.right)[:, column])
    couplings = tuple(lines.couplings[kind])

    found = np.zeros((2, 9), complex)
    start = tuple(p["p1"])
    if not codes[2]:
        amplitudes.born(start, tuple(-p["p2"]), bosons, couplings, found)
        average = 1 / 4 / 3
    else:
        is_annihilation = codes[2] == 21
        end, gluon = (-p["p2"], p["p3"]) if is_annihilation else (p["p3"], -p["p2"])
        found = with_gluon(start, end, gluon, bosons, couplings)
        average = 4 * np.pi * 0.118 * 4 / 4 / (9 if is_annihilation else 24)
    if codes[0] < 0:
        found = found.conj()
    coefficients = spin_density.coefficients_of_amplitudes(found[None])
    directions = [np.array([features[name] for name in names]) for names in WZ.names[-2:]]
    states, whole = spin_density.squared_amplitudes(
        coefficients, *directions, WZ.asymmetries(charge)
    )
    of_decays = W.squared_coupling * M_W**2 * Z.squared_coupling * M_Z**2
    of_line = (lines.left + lines.right)[kind, column]
    return np.append(whole, states) * average * of_line * of_decays


@pytest.mark.parametrize(
    "process", sorted(set(zip(POINTS.id_1, POINTS.id_2, POINTS.id_3, strict=True))), ids=str
)
def test_squared_amplitudes_agree_with_madgraph(process):
    rows = POINTS[(POINTS[["id_1", "id_2", "id_3"]] == list(process)).all(axis=1)]
    ours = np.array([our_squared_amplitudes(row) for _, row in rows.iterrows()])
    # The accuracy that was asked of the amplitudes. No normalisation is fitted.
    np.testing.assert_allclose(ours, rows[["UU", *STATES]], rtol=1e-4)


def test_the_points_cover_both_charges_with_and_without_a_parton():
    assert len(POINTS.groupby(["id_1", "id_2", "id_3"])) == 8


@pytest.mark.parametrize("charge", [1, -1])
def test_the_label_is_madgraphs_ratio_when_one_beam_gives_the_quark(charge):
    rows = POINTS[(POINTS.id_3 == 0) & (POINTS.id_1 == (2 if charge > 0 else 1))]
    names = [
        f"{p}_{axis}" for p in ("lw", "nu", "lplus", "lminus") for axis in ("px", "py", "pz", "E")
    ]
    momenta = rows[names].to_numpy().reshape(-1, 4, 4).copy()
    # After this boost, the PDFs below have quarks only along +z, and antiquarks only along −z.
    boosted = kin.boost(momenta, kin.along_beam(np.ones((1, 1)), np.full((1, 1), 0.5)))
    mass = kin.masses(momenta.sum(axis=1))
    for event, row, fraction in zip(boosted, rows.itertuples(), mass / 13e3, strict=True):
        is_forward = np.linspace(np.log(2e-7), 0, 8192)[:, None] > np.log(fraction)
        grid = np.where(is_forward == (np.arange(-5, 6) > 0), 1.0, 1e-12)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(production, "pdf_grid", lambda grid=grid: grid)
            ours = label(event[None], charge, "lo")[:, 0]
        expected = [getattr(row, state) / row.UU for state in STATES]
        np.testing.assert_allclose(ours, expected, rtol=1e-4)


@given(seeds, masses, st.sampled_from(["q qbar", "q g", "g qbar"]))
def test_the_gluon_current_is_conserved(seed, mass, channel):
    rng = np.random.default_rng(seed)
    out = kin.on_shell(kin.isotropic(rng, 1) * rng.uniform(5, 400), 0.0)
    (a,), (b,) = kin.decay(out + np.array([0, 0, 0, mass]), kin.isotropic(rng, 1), 0, 0)
    out = out[0]
    line = {"q qbar": (a, -b, out), "q g": (a, out, -b), "g qbar": (-out, -b, -a)}[channel]
    start, end, gluon = map(tuple, line)
    bosons = amplitudes.on_shell_bosons((M_W, M_Z), mass, (0.6, 0.8, 0.28, 0.96))
    across = np.cross(gluon[:3], [0.3, 0.4, 0.5])
    states = tuple(np.divide(gluon, gluon[3])), (*across / np.linalg.norm(across), 0.0)
    found = with_gluon(start, end, gluon, bosons, UP_FIRST, states)
    assert np.abs(found[0]).max() < 1e-8 * np.abs(found[1]).max()


def born_by_state(mass, cos_theta):
    """Compute |M|² of u d̄ → W⁺Z for each state, without the W's coupling."""
    mass, cos_theta = (np.array(each, float) for each in np.broadcast_arrays(mass, cos_theta))
    coefficients = production.born_of_kind(LINES[1], FROM_UP, mass, cos_theta)
    return np.array([spin_density.trace(spin_density.of_state(coefficients, s)) for s in STATES])


def test_the_amplitude_zero_lies_where_baur_han_and_ohnemus_found_it():
    """At high energy TT vanishes at cos Θ = −tan²θ_W / 3, with Θ the W⁺'s angle to the u quark."""
    cosines = np.linspace(-0.5, 0.5, 2001)
    tt = born_by_state(5000, cosines)[3]
    assert cosines[tt.argmin()] == pytest.approx(-SIN2 / (3 * (1 - SIN2)), abs=1e-3)
    assert tt.min() < 1e-4 * tt[0]


def test_at_high_energy_ll_is_the_goldstone_bosons_amplitude():
    """u d̄ → G⁺G⁰ goes through the W alone, and |M|² is (g/2)² sin²Θ times the quarks' coupling."""
    cosines = np.array([-0.7, 0.0, 0.4])
    goldstones = 2 * W.squared_coupling / 4 * (1 - cosines**2)
    ll, lt, tl, _ = born_by_state(20_000, cosines)
    # The corrections are of the order M²/m², here 2e-5, over (1 ∓ cos Θ).
    np.testing.assert_allclose(ll, goldstones, rtol=1e-3)
    np.testing.assert_allclose(born_by_state(10_000, cosines)[1:3], [4 * lt, 4 * tl], rtol=1e-2)


def test_born_shares_agree_with_madloop():
    table = read_one_loop("coffea_pol.wz")
    mass, cos_theta = np.meshgrid(table.masses, table.cosines, indexing="ij")
    ours = born_by_state(mass.ravel(), cos_theta.ravel())
    # The table has seven digits, and its shares go down to 1e-9 where an amplitude changes sign.
    np.testing.assert_allclose(
        (ours / ours.sum(axis=0)).T, table.born.reshape(-1, 4), rtol=1e-4, atol=1e-7
    )
    assert table.masses[-1] == one_loop.MAX_MASS


@pytest.mark.parametrize("charge", [1, -1])
def test_the_one_loop_factor_follows_the_table_and_the_quarks_direction(charge):
    """Far forward, a valence quark comes along +z: the u of W⁺Z, or the d of W⁻Z."""
    table = read_one_loop("coffea_pol.wz")
    row, column = np.searchsorted(table.masses, 400), 20
    mass, cos_theta = table.masses[row], table.cosines[column]
    rapidity = np.log(0.5 * 13e3 / mass)
    quark, antiquark = momentum_densities(np.array([0.5]))[0, GLUON + np.array([1, -2])]
    assert antiquark < 0.02 * quark
    point = [mass, 0, rapidity, 13e3, charge * cos_theta, 0, 1, 0, charge]
    factors = one_loop.one_loop_factors(np.array([point]))[:, 0]
    virtual = (factors - 1) * 2 * np.pi / 0.118
    assert np.abs(table.virtual[row, column] - table.virtual[row, -1 - column]).max() > 1
    # The other direction has at most 2% of the luminosity.
    np.testing.assert_allclose(virtual, table.virtual[row, column], atol=0.1)


def test_the_one_loop_factor_keeps_the_interference_and_fades_with_the_recoil(monkeypatch):
    events = [decays(5, 20, pt=pt) for pt in (0, 400)]
    with_loop = [label(each, 1) for each in events]
    monkeypatch.setattr(one_loop, "factors_of", np.ones_like)
    at_rest, recoiling = (a / label(p, 1) - 1 for a, p in zip(with_loop, events, strict=True))
    np.testing.assert_allclose(with_loop[0].sum(axis=0), label(events[0], 1).sum(axis=0))
    assert np.abs(at_rest).max() > 0.02
    assert np.abs(recoiling).max() < 0.02 * np.abs(at_rest).max()


@given(seeds, masses, st.floats(0.1, 600), charges, st.sampled_from(["lo", "nlo"]))
def test_exchanging_the_beams_and_the_mirror_image(seed, mass, pt, charge, order):
    p = decays(seed, mass=mass, pt=pt)
    for flip in ([1, -1, -1, 1], [1, -1, 1, 1], [-1, -1, 1, 1]):
        np.testing.assert_allclose(
            label(p * flip, charge, order), label(p, charge, order), atol=1e-6
        )


@given(seeds, masses, st.floats(0, 300))
def test_cp_relates_the_charges_if_quarks_and_antiquarks_have_one_pdf(seed, mass, pt):
    p = decays(seed, mass=mass, pt=pt)
    conjugate = p[:, [0, 1, 3, 2]] * [-1, -1, -1, 1]
    grid = production.pdf_grid()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(production, "pdf_grid", lambda: grid + grid[:, ::-1])
        patch.setattr(one_loop, "factors_of", np.ones_like)
        np.testing.assert_allclose(label(conjugate, -1), label(p, 1), atol=1e-6)


@given(seeds, st.floats(175, 600), charges)
def test_small_recoil_tends_to_the_born(seed, mass, charge):
    born, far, near = (label(decays(seed, 4, mass, pt, 0), charge) for pt in (0.0, 20, 0.02))
    assert np.abs(near - born).mean() < np.abs(far - born).mean() / 10
