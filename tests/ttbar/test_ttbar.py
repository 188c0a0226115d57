"""The tt̄ selection, truth, smearing and scores."""

import awkward as ak
import numpy as np
import pytest
from helpers import branches, nanoevents, vectors, write_events

from coffea_pol import ttbar
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar import constants as sm
from coffea_pol.ttbar.model_inputs.mass_shell import SCRATCH, neutrino_ellipse, scan
from coffea_pol.ttbar.simulation.generator import generate

models = pytest.mark.parametrize("model", ["default", "parton", "smeared"])


@pytest.fixture(scope="module")
def partons():
    """Jets, leptons and MET inside the usual cuts. The first jet goes with ℓ⁺."""
    p = generate(20_000, 14e3, np.random.default_rng(1))
    visible = p[:, [1, 6, 3, 8]]
    pt, eta = kin.transverse_momenta(visible), kin.pseudorapidities(visible)
    p = p[((pt > [30, 30, 20, 20]) & (abs(eta) < 2.5)).all(axis=1)]
    codes = np.tile([-11, 13], (len(p), 1))
    return vectors(p[:, [1, 6]]), vectors(p[:, [3, 8]], pdgId=codes), vectors(p[:, 4] + p[:, 9])


def score(*arguments, **options):
    return ak.to_numpy(ttbar.predict(*arguments, **options).score, allow_missing=False)


@models
def test_the_two_pairings_sum_to_one(partons, model):
    jets, leptons, met = partons
    total = score(jets, leptons, met, model=model) + score(jets[:, ::-1], leptons, met, model=model)
    np.testing.assert_allclose(total, 1, atol=1e-12)


@models
def test_scores_ignore_azimuth_and_jet_mass(partons, model):
    jets, leptons, met = partons
    expected = score(*partons, model=model)
    heavy = ak.with_field(jets, jets.E * 1.2, "E")
    np.testing.assert_array_equal(score(heavy, leptons, met, model=model), expected)
    turned = score(*(v.rotateZ(2.0) for v in partons), model=model)
    np.testing.assert_allclose(turned, expected, atol=1e-3)


@models
def test_scores_beat_the_mass_rule_and_are_calibrated_on_another_generator(partons, model):
    jets, leptons, met = partons if model == "parton" else ttbar.smear(*partons)
    found = ak.to_numpy(ak.drop_none(ttbar.predict(jets, leptons, met, model=model).score))
    smaller_mass = ak.sum((jets + leptons).mass2, axis=1) < ak.sum(
        (jets[:, ::-1] + leptons).mass2, axis=1
    )
    assert np.mean(found > 0.5) > max(ak.mean(smaller_mass) + 0.04, 0.87)
    assert np.mean(found > 0.5) == pytest.approx(np.maximum(found, 1 - found).mean(), abs=0.015)


@pytest.mark.parametrize("model", ["default", "smeared"])
def test_scores_stay_sound_when_met_is_mismeasured(partons, model):
    jets, leptons, met = ttbar.smear(*partons)
    noise = np.random.default_rng(2).normal(0, 20, (2, len(met)))
    met = ak.zip({"px": met.px + noise[0], "py": met.py + noise[1]})
    found = ak.to_numpy(ak.drop_none(ttbar.predict(jets, leptons, met, model=model).score))
    assert np.mean(found > 0.5) > 0.86
    assert np.mean(found > 0.5) == pytest.approx(np.maximum(found, 1 - found).mean(), abs=0.02)


def test_predict_gives_statuses_and_refuses_wrong_arguments(partons):
    jets, leptons, met = (v[:4] for v in partons)
    soft = leptons * np.array([[1], [1e-3], [1], [1]])
    bad_met = ak.zip({"pt": [30, 30, np.nan, 30], "phi": [0, 0, 0, 0]})
    found = ttbar.predict(ak.mask(jets, [False, True, True, True]), soft, bad_met)
    assert found.status.tolist() == [1, 2, 3, 0]
    assert ak.is_none(found.score).tolist() == [True, True, True, False]
    with pytest.raises(InputError, match="charges must be in the order"):
        ttbar.predict(jets, leptons[:, ::-1], met)
    with pytest.raises(InputError, match="4, 4 and 3"):
        ttbar.predict(jets, leptons, met[:3])


def test_the_ellipse_holds_the_neutrinos_that_give_both_masses():
    rng = np.random.default_rng(3)
    tops = kin.on_shell(rng.normal(0, 100, (50, 2, 3)), sm.M_TOP)
    b, w = kin.decay(tops, kin.isotropic(rng, 100).reshape(50, 2, 3), sm.M_BOTTOM, sm.M_W)
    lepton, neutrino = kin.decay(w, kin.isotropic(rng, 100).reshape(50, 2, 3), 0, 0)
    solved = 0
    # Within 2 GeV of the m_bℓ endpoint the ellipse is kept from shrinking to a point.
    events = np.flatnonzero((kin.masses(b + lepton) < 151).all(axis=1))
    for i in events:
        ellipses = [neutrino_ellipse(tuple(b[i, k]), tuple(lepton[i, k])) for k in (0, 1)]
        nu = np.array([1, np.cos(i), np.sin(i)]) @ np.array(ellipses[0])
        found = kin.masses(np.array([nu, nu + lepton[i, 0], nu + lepton[i, 0] + b[i, 0]]))
        np.testing.assert_allclose(found, [0, sm.M_W, sm.M_TOP], atol=1e-2)
        visible, met = (b + lepton)[i].sum(axis=0), neutrino[i].sum(axis=0)
        solved += scan(*ellipses, tuple(visible), met[0], met[1], np.empty(SCRATCH))[2] >= 2
    assert (
        solved >= 0.9 * len(events) > 35
    )  # a scan can step over two solutions that nearly coincide


@pytest.mark.parametrize(("code", "expected"), [(5, 0.10387), (11, 0.014457), (13, 0.02709)])
def test_smearing_has_the_papers_resolution_at_100_gev(code, expected):
    count, mass = 20_000, 4.7 * (code == 5)
    directions = kin.isotropic(np.random.default_rng(4), 2 * count).reshape(count, 2, 3)
    p = kin.on_shell(directions * np.sqrt(100**2 - mass**2), mass)
    before = vectors(p, pdgId=np.tile([-code, code], (count, 1)))
    met = ak.zip({"px": np.zeros(count), "py": np.zeros(count)})
    jets, leptons, moved = ttbar.smear(before, before, met)
    after = jets if code == 5 else leptons
    assert ak.std(after.p / before.p) == pytest.approx(expected, rel=0.015)
    assert ak.mean(after.p / before.p) == pytest.approx(1, abs=0.02 * expected)
    np.testing.assert_allclose(after.mass2.to_numpy(), mass**2, atol=1e-6)
    np.testing.assert_allclose(after.phi.to_numpy(), before.phi.to_numpy(), atol=1e-9)
    np.testing.assert_allclose(
        moved.px, ak.sum(2 * before.px - jets.px - leptons.px, axis=1), atol=1e-9
    )
    assert ttbar.smear(before[5:9], before[5:9], met[5:9])[0].px.tolist() == jets.px[5:9].tolist()


def test_selection_and_indices_agree_with_plain_awkward(ttbar_file):
    events = ttbar.attach(nanoevents(ttbar_file))
    fields = ["pt", "eta", "phi", "mass", "pdgId"]
    both = {f: ak.concatenate([events.Electron[f], events.Muon[f]], axis=1) for f in fields}
    leptons = ak.zip(both, with_name="PtEtaPhiMLorentzVector", behavior=events.behavior)
    leptons = leptons[(leptons.pt > 20) & (abs(leptons.eta) < 2.4)]
    jets = events.Jet
    tagged = (jets.pt > 30) & (abs(jets.eta) < 2.4) & (jets.btagDeepFlavB > 0.3)
    tagged = tagged & ak.all(jets.metric_table(leptons) >= 0.4, axis=2)
    enough = (ak.num(leptons) == 2) & (ak.sum(tagged, axis=1) >= 2)
    events, leptons = events[enough], leptons[enough]
    mass, same = (leptons[:, 0] + leptons[:, 1]).mass, ak.sum(leptons.pdgId, axis=1) == 0
    on_z = same & (abs(mass - 91.1876) < 15)
    passes = (mass > 12) & ~on_z & (events.MET.pt > ak.where(same, 30, 20))
    assert (events.TTPair.status == 0).tolist() == passes.tolist()
    assert ak.sum(ttbar.attach(nanoevents(ttbar_file)).TTPair.status == 0) == ak.sum(passes) > 1000

    events, leptons = events[passes], leptons[passes][ak.argsort(leptons.pdgId[passes])]
    pair = events.TTPair
    jets = events.Jet[
        ak.from_regular(np.column_stack([pair.jet_plus, pair.jet_minus]).to_numpy().data)
    ]
    np.testing.assert_allclose(score(jets, leptons, events.MET), pair.order_score, atol=1e-3)
    jet, lepton = jets[:, 0], leptons[:, 0]
    product = jet.E * lepton.E - jet.px * lepton.px - jet.py * lepton.py - jet.pz * lepton.pz
    np.testing.assert_allclose(np.sqrt(jet.mass**2 + 2 * product), pair.m_bl_plus, rtol=1e-3)
    assert pair.lepton_plus_pdgId.tolist() == leptons.pdgId[:, 0].tolist()
    assert ak.all(pair.order_score >= 0.5)


@pytest.mark.parametrize("level", ["reco", "gen", "lhe"])
def test_truth_points_at_the_top_quarks_jet(ttbar_file, level):
    events = ttbar.attach(nanoevents(ttbar_file), level=level)
    events = events[(events.GenTTPair.status == 0) & (events.TTPair.status == 0)]
    jets = events[{"reco": "Jet", "gen": "GenJet", "lhe": "LHEPart"}[level]]
    matched = ak.firsts(jets.phi[ak.singletons(events.GenTTPair.jet_plus)])
    np.testing.assert_allclose(matched, events.GenPart.phi[:, 1], atol=1e-5)
    assert ak.mean(events.TTPair.jet_plus == events.GenTTPair.jet_plus) > 0.86


@pytest.mark.parametrize("name", ["PFMET", "PuppiMET"])
def test_met_under_its_other_names(ttbar_file, tmp_path, name):
    renamed = {
        k.replace("MET", name) if k[:3] == "MET" else k: v for k, v in branches(ttbar_file).items()
    }
    found = ttbar.attach(nanoevents(write_events(tmp_path / "f.root", renamed)))
    assert found.TTPair.tolist() == ttbar.attach(nanoevents(ttbar_file)).TTPair.tolist()


def test_own_jets_met_and_tagger(ttbar_file):
    events = nanoevents(ttbar_file)
    usual = ttbar.attach(events).TTPair
    reverse = ttbar.attach(events, jets=events.Jet[:, ::-1]).TTPair
    assert reverse.jet_plus.tolist() == usual.jet_minus.tolist()
    assert ttbar.attach(events, met=events.GenMET).TTPair.score.tolist() != usual.score.tolist()
    jets = ak.with_field(events.Jet, 1 - events.Jet.btagDeepFlavB, "mine")
    inverted = ttbar.attach(events, jets=jets, btag={"name": "mine", "threshold": 0.5}).TTPair
    untagged = ttbar.attach(events, btag=False).TTPair
    assert (
        0 < ak.sum(inverted.status == 0) < ak.sum(usual.status == 0) < ak.sum(untagged.status == 0)
    )
    assert not ak.any((inverted.status == 0) & (usual.status == 0))
    with pytest.raises(InputError, match=r"Jet_btagPNetB.*taggers: Jet_btagDeepFlavB"):
        ttbar.attach(events, btag={"name": "btagPNetB", "threshold": 0.2})
    with pytest.raises(ConfigError, match="threshold"):
        ttbar.attach(events, btag={"name": "btagPNetB"})
    with pytest.raises(ConfigError, match="smear"):
        ttbar.attach(events, smear=True)


def test_eager_and_dask_arrays_agree(ttbar_file):
    pytest.importorskip("dask_awkward")

    def columns(mode):
        events = nanoevents(ttbar_file, mode)
        jets = events.Jet[events.Jet.pt > 35]
        return ttbar.attach(events, jets=jets, met=events.MET)[["TTPair", "GenTTPair"]]

    assert columns("dask").compute(scheduler="sync").tolist() == columns("eager").tolist()
