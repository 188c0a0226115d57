"""tt̄ events without spin correlations, and the lepton filter."""

import awkward as ak
import numpy as np
import pytest
from helpers import nanoevents
from scipy.stats import ks_2samp, kstest

from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar.constants import M_BOTTOM
from coffea_pol.ttbar.simulation.generator import LEPTONS, TOPS, generate
from coffea_pol.ttbar.simulation.sample import simulate_ttbar

AT_REST = np.array([-1, -1, -1, 1])
# A right sample fails one of this file's dozen Kolmogorov tests for about one seed in a thousand.
LEAST_P = 1e-4


def unit(vectors):
    return vectors[..., :3] / np.linalg.norm(vectors[..., :3], axis=-1, keepdims=True)


def analysers(tops, leptons):
    """Both leptons' directions in their tops' frames, and the top's in the pair's."""
    to_pair = tops.sum(axis=1, keepdims=True) * AT_REST
    tops = kin.boost(tops, to_pair)
    directions = unit(kin.boost(kin.boost(leptons, to_pair), tops * AT_REST))
    return directions[:, 0], directions[:, 1], unit(tops[:, 0])


@pytest.fixture(scope="module")
def uncorrelated():
    return generate(40_000, 13e3, np.random.default_rng(3), spin_correlation=False)


def test_the_whole_correlation_matrix_vanishes(uncorrelated):
    plus, minus, k = analysers(uncorrelated[:, TOPS], uncorrelated[:, LEPTONS])
    n = unit(np.cross([0, 0, 1], k))
    axes = np.stack([k, np.cross(k, n), n], axis=1)
    products = np.vecdot(axes, plus[:, None])[:, :, None] * np.vecdot(axes, minus[:, None])[:, None]
    # A product of two even cosines has the spread 1/3. This is four errors, or 0.06 in C.
    assert (abs(products.mean(axis=0)) < 4 / 3 / np.sqrt(len(k))).all()
    cos_phi = np.vecdot(plus, minus)
    near_threshold = kin.masses(uncorrelated[:, TOPS].sum(axis=1)) < 400
    for values in (cos_phi, cos_phi[near_threshold], np.vecdot(plus, k), np.vecdot(minus, k)):
        assert kstest(values, "uniform", args=(-1, 2)).pvalue > LEAST_P


def test_the_w_keeps_its_helicity_fractions(uncorrelated):
    top, b, w, lepton = uncorrelated[:, :4].swapaxes(0, 1)
    to_w = w * AT_REST
    cos = -np.vecdot(unit(kin.boost(lepton, to_w)), unit(kin.boost(b, to_w)))
    # With F_R = 0, ⟨cos θ*⟩ = −F_L/2, and F_L = 2 m_W² / (m_t² + 2 m_W²). The b's mass changes
    # that by less than (m_b / m_t)², and the statistical error is 0.0024.
    w2 = kin.masses(w) ** 2
    left_handed = np.mean(2 * w2 / (kin.masses(top) ** 2 + 2 * w2))
    assert cos.mean() == pytest.approx(-left_handed / 2, abs=0.01 + (M_BOTTOM / 172) ** 2)


def test_only_what_joins_the_two_decays_changes(uncorrelated):
    def spectra(events):
        return {
            "m_tt": kin.masses(events[:, TOPS].sum(axis=1)),
            "top_pt": kin.transverse_momenta(events[:, 0]),
            "lepton_pt": kin.transverse_momenta(events[:, 3]),
            "lepton_eta": kin.pseudorapidities(events[:, 8]),
            "m_bl": kin.masses(events[:, 1] + events[:, 3]),
            "opening": np.cos(kin.azimuths(events[:, 3]) - kin.azimuths(events[:, 8])),
        }

    on = spectra(generate(40_000, 13e3, np.random.default_rng(4)))
    off = spectra(uncorrelated)
    changed = [name for name in on if ks_2samp(on[name], off[name]).pvalue < LEAST_P]
    assert changed == ["opening"]


def momenta_of(particles):
    return np.stack([ak.to_numpy(getattr(particles, axis)) for axis in "xyzt"], axis=-1).astype(
        float
    )


def d_of(path):
    """D from the last copies of the tops, and of the leptons from their W."""
    record = nanoevents(path).GenPart
    mother = ak.fill_none(record.parent.pdgId, 0)
    is_charged_lepton = (
        (abs(record.pdgId) >= 11) & (abs(record.pdgId) <= 15) & (record.pdgId % 2 == 1)
    )
    tops = [record[record.pdgId == code][:, 0] for code in (6, -6)]
    leptons = [record[is_charged_lepton & (mother == code)][:, 0] for code in (24, -24)]
    tops, leptons = (np.stack([momenta_of(p) for p in both], axis=1) for both in (tops, leptons))
    plus, minus, _ = analysers(tops, leptons)
    return -3 * np.vecdot(plus, minus).mean()


@pytest.mark.parametrize("shower", ["--shower", "--no-shower"])
def test_the_command_switches_the_correlation_off(command, shower):
    if shower == "--shower":
        pytest.importorskip("pythia8mc", reason="needs the sim extra")
    options = ("-o", "off.root", "-n", "4000", shower, "--no-spin-correlation")
    assert command("simulate", "ttbar", *options) == 0
    # D's error is √(3/4000) = 0.027. This is three of them, and the Standard Model lies at seven.
    assert abs(d_of("off.root")) < 0.082


def test_the_shower_keeps_the_correlation(showered_file):
    # At leading order (arXiv:2403.04371), within three errors of √(3/6000).
    assert d_of(showered_file) == pytest.approx(-0.205, abs=0.067)


def hard_leptons(events):
    codes = abs(events.LHEPart.pdgId)
    return events.LHEPart[(codes == 11) | (codes == 13) | (codes == 15)]


def test_the_filter_gives_the_events_asked_for_and_cuts_where_it_says(tmp_path):
    simulate_ttbar(tmp_path / "filtered.root", 3000, shower=False, lepton_filter=True)
    leptons = hard_leptons(nanoevents(tmp_path / "filtered.root"))
    assert len(leptons) == 3000
    assert 10 < ak.min(leptons.pt) < 10.5
    assert 2.7 < ak.max(abs(leptons.eta)) < 2.8


def test_the_filter_would_keep_nearly_all_events_with_two_good_leptons(showered_file):
    events = nanoevents(showered_file)
    good = [
        ak.sum((found.pt > 15) & (abs(found.eta) < 2.5) & (isolation < 0.15), axis=1)
        for found, isolation in (
            (events.Electron, events.Electron.pfRelIso03_all),
            (events.Muon, events.Muon.pfRelIso04_all),
        )
    ]
    leptons = hard_leptons(events[good[0] + good[1] == 2])
    passes = ak.all((leptons.pt > 10) & (abs(leptons.eta) < 2.8), axis=1)
    # The manual has the share that is lost. A filter at the cuts themselves would lose far more.
    assert ak.mean(passes) > 0.98
