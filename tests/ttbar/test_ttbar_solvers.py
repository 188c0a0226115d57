"""CMS's smeared solver, its m_bℓ likelihood, neutrino weighting, and their tables."""

import zipfile
from dataclasses import replace
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import vector
from helpers import vectors

from coffea_pol import ttbar
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.inference.model import load_model
from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar.candidates import smear_candidates
from coffea_pol.ttbar.constants import Masses
from coffea_pol.ttbar.generator_tops import system_values
from coffea_pol.ttbar.kinematics.neutrino_weighting import weigh_neutrinos
from coffea_pol.ttbar.kinematics.neutrinos import neutrino_solutions
from coffea_pol.ttbar.kinematics.smeared_solver import solve, solve_pairs
from coffea_pol.ttbar.kinematics.smearings import smeared_event, smearings_of
from coffea_pol.ttbar.kinematics.solver_tables import (
    M_BL_CENTRES,
    ErrorTable,
    SolverTables,
    shipped_tables,
)
from coffea_pol.ttbar.scores import TASK, assign
from coffea_pol.ttbar.simulation.decay_chains import decay_chains
from coffea_pol.ttbar.solvers import measure_tables, solve_tops
from coffea_pol.ttbar.training.parton_table import candidates_of, in_acceptance
from coffea_pol.ttbar.training.true_decays import read_with_products, tables_of

NARROW = Masses(w_width=1e-10)
RELEASED_MODELS = Path(__file__).parents[1] / "released/models_0.3.0.zip"


@pytest.fixture(scope="module")
def partons():
    """b, b̄, ℓ⁺, ℓ⁻, ν and ν̄ of narrow tops and W bosons."""
    p = decay_chains(np.tile([173, 80.419, 0], (1200, 1)), np.random.default_rng(0))
    return p[in_acceptance(p)]


@pytest.fixture(scope="module")
def seen(partons):
    return smear_candidates(candidates_of(partons), np.tile([-11, 13], (len(partons), 1)), 0)


def user_arrays(candidates):
    met = np.pad(candidates.met, [(0, 0), (0, 2)])
    return vectors(candidates.jets), vectors(candidates.leptons), vectors(met)


def tops_of(partons):
    return partons[:, :2] + partons[:, 2:4] + partons[:, 4:]


def lightest_root(candidates, masses):
    """The tops of the least m(tt̄) among `neutrino_solutions`, or NaN."""
    _, neutrinos = neutrino_solutions(candidates, masses)
    tops = neutrinos + (candidates.jets + candidates.leptons)[:, None]
    lightest = np.nan_to_num(kin.masses(tops.sum(axis=2)), nan=np.inf).argmin(axis=1)
    return tops[np.arange(len(tops)), lightest]


def test_exact_momenta_give_the_lightest_root_which_is_often_the_truth(partons):
    exact = candidates_of(partons)
    found = solve(exact, shipped_tables().for_exact_momenta(), NARROW, keep_order=True)
    assert (found.choice == 1).all()
    np.testing.assert_allclose(found.tops, lightest_root(exact, NARROW), atol=1e-2)
    true = tops_of(partons)
    # The truth is one of two or four roots. So it is never lighter, and often the one that is kept.
    assert (kin.masses(found.tops.sum(axis=1)) < kin.masses(true.sum(axis=1)) + 1e-2).all()
    assert (np.abs(found.tops - true).max(axis=(1, 2)) < 1e-2).mean() > 1 / 3


def test_the_tops_are_the_weighted_mean_over_the_smearings(seen):
    """One jet scale in two is 1.2, so each trial is one of four events that NumPy can solve."""
    tables = SolverTables(
        jets=ErrorTable(energy=(1, 1.2)), leptons=ErrorTable(), m_bl=shipped_tables().m_bl
    )
    seen = seen[:60]
    trials = 2**15  # the whole pool
    weights, weighted = 0, 0
    for factors in ([1, 1], [1, 1.2], [1.2, 1], [1.2, 1.2]):
        energy = seen.jets[..., 3] * factors
        direction = seen.jets[..., :3] / np.linalg.norm(seen.jets[..., :3], axis=2, keepdims=True)
        momentum = np.sqrt(energy**2 - kin.masses(seen.jets) ** 2)
        jets = np.dstack([direction * momentum[..., None], energy])
        guess = replace(seen, jets=jets, met=seen.met - (jets - seen.jets).sum(axis=1)[:, :2])
        tops = lightest_root(guess, NARROW)
        density = tables.m_bl_density(kin.masses(jets + seen.leptons)).prod(axis=1)
        weight = np.isfinite(tops[:, 0, 0]) * density
        weights += weight
        weighted += weight[:, None, None] * np.nan_to_num(tops[..., :3])
    found = solve(seen, tables, NARROW, trials=trials, keep_order=True)
    solved = weights > 0
    assert found.solved.tolist() == solved.tolist()
    # Each of the four has a quarter of the trials to within 1%, and their tops differ by ~50 GeV.
    np.testing.assert_allclose(found.weight, weights * trials / 4, rtol=0.04)
    expected = weighted[solved] / weights[solved, None, None]
    np.testing.assert_allclose(found.tops[solved, :, :3], expected, atol=2)


def test_a_smearing_follows_the_tables_and_keeps_masses_and_balance(seen):
    errors = ErrorTable(energy=(1.25,), angle=(0.1,))
    tables = SolverTables(jets=errors, leptons=errors, m_bl=shipped_tables().m_bl)
    draws = smearings_of(seen, tables, Masses(), 0)
    before = np.concatenate([seen.jets[0], seen.leptons[0]])
    event = (*map(tuple, before), *seen.met[0])
    trials = [smeared_event(event, draws, 0, trial) for trial in range(2000)]
    after = np.array([guess[:4] for guess, _, _ in trials])
    met = np.array([guess[4:] for guess, _, _ in trials])
    old, new = (vectors(p) for p in (np.broadcast_to(before, after.shape).copy(), after))
    np.testing.assert_allclose(new.E / old.E, 1.25)
    np.testing.assert_allclose(new.deltaangle(old), 0.1)
    np.testing.assert_allclose(new.mass2, old.mass2, atol=1e-6)
    np.testing.assert_allclose(
        met + (after - before).sum(axis=1)[:, :2] - seen.met[0], 0, atol=1e-9
    )
    # The turn has no preferred side: the mean of 2000 is off by 0.1 / √2000 = 0.002.
    assert ak.all(vectors(after.mean(axis=0)).deltaangle(old[0]) < 0.008)
    # The quartiles of a Breit–Wigner are one width apart; here to 4%, and 5% less for its window.
    low, high = np.quantile(np.sqrt([w2 for _, w2, _ in trials]), [0.25, 0.75])
    assert high - low == pytest.approx(0.95 * 2.0476, rel=0.12)


def test_neutrino_weighting_finds_the_true_tops_at_the_true_etas(partons):
    tables = shipped_tables().for_exact_momenta()
    for event in partons[:50, None]:
        etas = np.append(kin.pseudorapidities(event[0, 4:]), [-1.0, 0.3])
        found = weigh_neutrinos(candidates_of(event), tables, NARROW, etas=etas)
        assert found.weight == pytest.approx(1)
        np.testing.assert_allclose(found.tops, tops_of(event), atol=1e-2)


@pytest.mark.parametrize("solver", [solve, weigh_neutrinos])
def test_neither_chunks_nor_orders_change_an_event(seen, solver):
    whole = solver(seen)
    rows = np.random.default_rng(1).permutation(len(seen))[:100]
    for part, column in zip(solver(seen[rows]), whole, strict=True):
        np.testing.assert_array_equal(part, column[rows])
    swapped = solver(seen.swapped())
    assert swapped.choice.tolist() == (-whole.choice).tolist()
    np.testing.assert_allclose(swapped.tops, whole.tops, atol=1e-3)
    assert not np.allclose(solver(seen, seed=1).weight, whole.weight)


def test_the_m_bl_likelihood_follows_its_density(seen):
    """With a density that is exp(−m_bℓ / 50 GeV), it is the smaller sum of the masses."""
    falling = shipped_tables().model_copy(update={"m_bl": tuple(np.exp(-M_BL_CENTRES / 50))})
    masses = np.hstack([kin.masses(each.jets + each.leptons) for each in (seen, seen.swapped())])
    lead = masses[:, 2:].sum(axis=1) - masses[:, :2].sum(axis=1)
    kept = (masses.max(axis=1) < 195) & (np.abs(lead) > 1)
    arrays = user_arrays(seen[kept])
    found = ttbar.choose(*arrays, "m_bl_likelihood", tables=falling)
    assert found.choice.tolist() == np.sign(lead[kept]).tolist()
    np.testing.assert_allclose(found.confidence, np.abs(lead[kept]) / 50, atol=0.003)


def test_tables_recover_known_errors_with_negative_weights(partons):
    rng = np.random.default_rng(2)
    true = np.tile(partons, (20, 1, 1))
    exact = candidates_of(true)
    seen = replace(exact, jets=exact.jets / rng.normal(1.1, 0.1, (len(true), 2, 1)))
    # Events far off, which as many of negative weight cancel.
    far = np.arange(len(true)) % 4 < 2
    seen.jets[far] = exact.jets[far] / 3
    weight = np.where(np.arange(len(true)) % 4 == 0, -1.0, 1.0)
    tables = SolverTables.measured(seen, true[:, :2], true[:, 2:4], weight)
    # From 10,000 jets the mean is known to 0.001, and 100 quantiles lose 1% of the width.
    assert np.mean(tables.jets.energy) == pytest.approx(1.1, abs=0.004)
    assert np.std(tables.jets.energy) == pytest.approx(0.1, abs=0.004)
    assert set(tables.leptons.energy) == {1}
    assert set(tables.jets.angle) == {0}
    beyond_endpoint = np.sqrt(173**2 - 80.419**2) + 2.5 < M_BL_CENTRES
    assert np.array(tables.m_bl)[beyond_endpoint].max() == 1e-4


def test_tables_are_measured_stored_and_used(ttbar_file, seen, tmp_path):
    tables = measure_tables(ttbar_file)
    # The jets are b quarks smeared by 8–20%, and not turned; a lepton is smeared by 1–3%.
    assert 0.08 < np.std(tables.jets.energy) < 0.2
    assert 0.01 < np.std(tables.leptons.energy) < 0.03
    assert np.median(tables.jets.angle) < 0.01
    tables.write(tmp_path / "tables.toml")
    arrays = user_arrays(seen)
    stored = solve_tops(*arrays, tables=str(tmp_path / "tables.toml"))
    assert stored.tolist() == solve_tops(*arrays, tables=tables).tolist()
    assert stored.m_tt.tolist() != solve_tops(*arrays).m_tt.tolist()

    (tmp_path / "tables.toml").write_text("jets.energy = [-1.0]")
    with pytest.raises(ConfigError, match=r"tables.toml: jets.energy.0: .*greater than 0"):
        solve_tops(*arrays, tables=tmp_path / "tables.toml")
    with pytest.raises(InputError, match=r"ttbar\.root: the tables need 300"):
        measure_tables(ttbar_file, cuts={"jet_pt_min": 200})


@pytest.mark.parametrize("method", ["smeared_solver", "neutrino_weighting"])
def test_solve_tops_gives_each_event_its_tops_or_a_status(seen, method):
    seen = seen[np.arange(50)]
    seen.met[1] = np.nan
    seen.jets[2] *= 30  # far beyond the endpoint of m_bℓ
    seen.leptons[2] *= 5
    jets, leptons, met = user_arrays(seen)
    found = solve_tops(ak.mask(jets, np.arange(50) > 0), leptons, met, method)
    assert found.status[:3].tolist() == [1, 3, 1]
    good = found.status == 0
    assert ak.is_none(found.cos_phi).tolist() == (~good).tolist()
    found = ak.Array({name: ak.drop_none(found[name][good]) for name in found.fields})
    assert len(found) > 40
    assert found.choice.tolist() == ttbar.choose(jets, leptons, met, method).choice[good].tolist()
    top, antitop = (
        ak.zip(
            {axis: found[f"{name}_{axis}"] for axis in ("pt", "eta", "phi")} | {"mass": 173.0},
            with_name="Momentum4D",
            behavior=vector.backends.awkward.behavior,
        )
        for name in ("top", "antitop")
    )
    np.testing.assert_allclose((top + antitop).mass, found.m_tt)
    assert len(solve_tops(jets[:0], leptons[:0], met[:0], method)) == 0
    with pytest.raises(ConfigError, match="no solver 'topness'"):
        solve_tops(jets, leptons, met, "topness")


def test_the_solver_takes_the_heaviest_of_the_pairs_with_most_tags(showered_file):
    sample, _ = read_with_products([showered_file], {"cuts": {"tags_min": 1}})
    pairs = sample.events.pairs
    rows, found = solve_pairs(pairs)
    weights = solve(pairs.candidates).weight
    tags = pairs.context[:, 0] + pairs.context[:, 4]
    for row, first, last in zip(rows, pairs.offsets, pairs.offsets[1:], strict=False):
        assert row == max(range(first, last), key=lambda i: (tags[i], weights[i], -i))
    assert (rows != pairs.first).sum() > 20
    assert found.weight.tolist() == weights[rows].tolist()


def test_the_solver_matches_pepper_on_delphes(data, tmp_path):
    """pepper's figures are with the jets that 0.3.0's `default` chooses, and this sample's draws.

    The stored fine-tuned model stands in for that one: its tuning left every weight as it was.
    """
    with zipfile.ZipFile(RELEASED_MODELS) as archive:
        released = load_model(archive.extract("ttbar_tuned.onnx", tmp_path), TASK)
    sample, bottoms = read_with_products([data / "data/simulated/ttbar_delphes.root"], {})
    events = sample.events
    chosen = events.pairs.candidates[assign(released, events.pairs).row]
    found = solve(chosen, tables_of(events, bottoms))
    truth = system_values(events.tops, events.leptons)
    solved = found.solved & np.isfinite(truth["m_tt"])
    ours, true = (
        {name: column[solved] for name, column in system.items()}
        for system in (found.system(chosen.leptons), truth)
    )
    m_tt = ours["m_tt"] / true["m_tt"] - 1
    pt = np.concatenate([ours[name] - true[name] for name in ("top_pt", "antitop_pt")])
    figures = [found.solved.mean()]
    for errors in (m_tt, pt):
        figures += [np.sqrt(np.mean(errors**2)), np.ptp(np.quantile(errors, [0.16, 0.84])) / 2]
    figures.append(np.corrcoef(ours["cos_phi"], true["cos_phi"])[0, 1] ** 2)
    # Two implementations of one recipe, whose tables differ in their bins, should agree to 5%.
    np.testing.assert_allclose(figures, [0.94, 0.173, 0.123, 52, 39, 0.66], rtol=0.05)
