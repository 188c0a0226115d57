"""The tt̄ generator, Pythia's events and the simple detector, and decay chains of other masses."""

import awkward as ak
import numpy as np
import pytest
from helpers import nanoevents

from coffea_pol import ttbar
from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar.simulation.decay_chains import decay_chains, random_masses
from coffea_pol.ttbar.simulation.generator import FINAL_STATE, generate, incoming_partons
from coffea_pol.ttbar.training.parton_table import in_acceptance, read_parton_table

AT_REST = np.array([-1, -1, -1, 1])


def spin_correlations(p):
    """Each event's estimates of C_kk, C_rr, C_nn and D, from the rows of a parton table."""

    def unit(v):
        return v[:, :3] / np.linalg.norm(v[:, :3], axis=1, keepdims=True)

    p = kin.boost(p, p.sum(axis=1, keepdims=True) * AT_REST)
    tops = p[:, 0::2].sum(axis=1), p[:, 1::2].sum(axis=1)
    a, b = (unit(kin.boost(p[:, 2 + side], tops[side] * AT_REST)) for side in (0, 1))
    k = unit(tops[0])
    n = unit(np.cross([0, 0, 1], k))
    along = [9 * np.vecdot(a, axis) * np.vecdot(b, axis) for axis in (k, np.cross(k, n), n)]
    return np.array([*along, -3 * np.vecdot(a, b)])


def test_spin_correlations_are_the_standard_models():
    rng = np.random.default_rng(0)
    events = generate(30_000, 13e3, rng)
    # At NLO (Bernreuther, Heisler and Si, arXiv:1508.05271). C_rr is lower at leading order.
    # The statistical errors are 0.017 for each C and 0.010 for D, so C_kk and C_nn are allowed
    # three errors, and D four.
    expected, allowed = [0.331, 0.071, 0.326, -0.243], [0.05, 0.1, 0.05, 0.04]
    assert (abs(spin_correlations(events[:, FINAL_STATE]).mean(axis=1) - expected) < allowed).all()
    parton, pz = incoming_partons(events, 13e3, rng), events[:, [0, 5], 2].sum(axis=1)
    # This sample's share of q q̄ is 0.135 ± 0.002.
    assert 0.08 < np.mean(parton != 0) < 0.18
    assert np.mean(np.sign(parton * pz)[parton != 0]) > 0.3  # the quark is the faster parton


def test_the_generator_agrees_with_madgraph(data):
    def described(p):
        p = p[in_acceptance(p) & (kin.masses(p[:, 2] + p[:, 3]) > 12)]
        p = p[kin.transverse_momenta(p[:, 4] + p[:, 5]) > 20]
        opening = np.cos(kin.azimuths(p[:, 2]) - kin.azimuths(p[:, 3]))
        masses = kin.masses(p.sum(axis=1)), kin.masses(p[:, 0] + p[:, 2])
        return np.vstack([*masses, opening, spin_correlations(p)[3]]).mean(axis=1)

    theirs, codes = read_parton_table(data / "data/simulated/ttbar_lo_test.parquet")
    ours = generate(40_000, 14e3, np.random.default_rng(1))[:, FINAL_STATE]
    difference = described(ours) - described(theirs[codes.sum(axis=1) != 0])
    # The differences have statistical errors of 1.6, 0.27, 0.006 and 0.015: this is 3–5 errors.
    assert (abs(difference) < [8, 1.2, 0.02, 0.05]).all()


def test_showered_events_have_radiation_jets_and_tags(showered_file):
    events = nanoevents(showered_file)
    tops = events.GenPart[abs(events.GenPart.pdgId) == 6]
    assert ak.all(ak.num(tops) == 2)
    # Without radiation it would be 0. This sample has 46 GeV.
    assert 35 < np.median((tops[:, 0] + tops[:, 1]).pt) < 60
    # The sample's m_top. The mean's error is 0.03 GeV; this sample has 171.11.
    assert ak.mean(tops.mass) == pytest.approx(171, abs=0.2)
    taus = ak.sum(abs(events.GenPart.pdgId) == 15) / (2 * len(events))
    # The generator's rates of e, μ and τ are 1 : 1 : 0.352. The binomial error is 0.0033.
    assert taus == pytest.approx(0.352 / 2.352, abs=0.015)

    jets = ak.flatten(events.Jet)
    # The detector's rates at this threshold, each within five binomial errors.
    for flavour, rate, allowed in ((5, 0.78, 0.02), (4, 0.15, 0.07), (0, 0.012, 0.004)):
        tagged = jets.btagDeepFlavB[jets.hadronFlavour == flavour] > 0.3
        assert ak.mean(tagged) == pytest.approx(rate, abs=allowed)
    # Anti-kT leaves no two jets much nearer than its radius.
    first, second = ak.unzip(ak.combinations(events.GenJet, 2))
    assert ak.mean(first.delta_r(second) < 0.38) < 1e-3 < ak.mean(first.delta_r(second) < 0.5)
    # Noise whose width is uniform in 10–30 GeV gives 20.8 GeV; the objects' resolutions add some.
    assert 19 < ak.std(events.MET.px - events.GenMET.px) < 27


def test_truth_in_showered_events_is_a_b_jet_below_the_endpoint(showered_file):
    events = ttbar.attach(nanoevents(showered_file))
    events = events[(events.TTPair.status == 0) & (events.GenTTPair.status == 0)]
    jets = ak.firsts(events.Jet[ak.singletons(events.GenTTPair.jet_plus)])
    assert ak.mean(jets.hadronFlavour == 5) > 0.98
    right = events.TTPair.jet_plus == events.GenTTPair.jet_plus
    # The endpoint √(m_t² − m_W²) is 151 GeV, before the widths and the resolution.
    assert ak.mean(events.TTPair.m_bl_plus[right] < 165) > 0.98
    from_tau = ak.any(abs(events.GenPart.pdgId) == 15, axis=1)
    assert 0.05 < ak.mean(from_tau) < 0.25


def test_an_impossible_top_mass_is_refused(command):
    assert "m_top" in command("simulate", "ttbar", "-o", "f.root", "--m-top", "17.3")


def test_decay_chains_have_their_masses():
    rng = np.random.default_rng(2)
    masses = random_masses(500, (200, 1500), rng)
    p = decay_chains(masses, rng)
    for b, lepton, unseen in (p[:, side::2].swapaxes(0, 1) for side in (0, 1)):
        found = kin.masses(np.stack([b + lepton + unseen, lepton + unseen, unseen], axis=1))
        np.testing.assert_allclose(found, masses, atol=0.02)
    np.testing.assert_allclose(p[..., :2].sum(axis=1), 0, atol=1e-3)
