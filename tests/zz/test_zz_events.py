"""The ZZ selection, and `attach` on whole events."""

import awkward as ak
import numpy as np
import plain_coffea
import pytest
from helpers import STATES, branches, four_leptons, nanoevents, table, vectors, write_events

from coffea_pol import zz
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.physics import kinematics as kin

LEPTONS = ("l1plus", "l1minus", "l2plus", "l2minus")


def pair(mass, phi, eta=0.3):
    """(pt, eta, phi, charge) of two back-to-back leptons with this mass."""
    return [(mass / 2, eta, phi, 1), (mass / 2, eta, phi + np.pi, -1)]


def attached(electrons, muons, **settings):
    def collection(rows):
        pt, eta, phi, charge = np.array(rows, float).reshape(-1, 4).T
        fields = {"pt": pt, "eta": eta, "phi": phi, "mass": 0 * pt, "charge": charge}
        return ak.unflatten(ak.zip(fields), [len(rows)])

    events = ak.zip({"event": [1]})
    return zz.attach(events, electrons=collection(electrons), muons=collection(muons), **settings)


def indices(events):
    return [events.ZZPol[name][0] for name in LEPTONS]


def test_boson_one_is_the_electron_pair_or_else_the_nearer():
    mixed = attached(pair(99, 0), pair(91, 1, -0.4)[::-1])
    assert (mixed.ZZPol.channel[0], indices(mixed)) == (0, [0, 1, 1, 0])
    assert mixed.ZZPol.m_z1[0] == pytest.approx(99)
    same = attached([], pair(99, 0) + pair(91, 0.3, -0.4))
    assert (zz.CHANNELS[same.ZZPol.channel[0]], indices(same)) == ("4mu", [2, 3, 0, 1])


def test_the_best_two_of_three_pairs_are_taken():
    found = attached(pair(84, 0) + pair(92, 0.2, 1.5), pair(90, 1, -0.4))
    assert (found.ZZPol.channel[0], indices(found)) == (0, [2, 3, 0, 1])
    found = attached(pair(89, 0) + pair(92, 0.2, 1.5), pair(83, 1, -0.4))
    assert (found.ZZPol.channel[0], indices(found)) == (1, [2, 3, 0, 1])


@pytest.mark.parametrize(
    ("cut", "passing", "failing"),
    [
        ("electron_pt_min", 44.9, 45.1),
        ("electron_eta_max", 0.31, 0.29),
        ("muon_pt_min", 46.9, 47.1),
        ("muon_eta_max", 0.41, 0.39),
        ("leading_pt_min", 46.9, 47.1),
        ("subleading_pt_min", 46.9, 47.1),
        ("delta_r_min", 1.22, 1.23),
        ("pair_mass_min", 89.9, 90.1),
        ("pair_mass_max", 94.1, 93.9),
        ("m4l_min", 195.3, 195.5),
    ],
)
def test_every_cut_can_be_set(cut, passing, failing):
    leptons = pair(90, 0), pair(94, 1, -0.4)
    found = [attached(*leptons, cuts={cut: value}).ZZPol.status[0] for value in (passing, failing)]
    assert found == [0, 1]


def test_statuses():
    good = pair(90, 0), pair(94, 1, -0.4)
    like_sign = [(*lepton[:3], 1) for lepton in good[0]]
    assert attached(like_sign, good[1]).ZZPol.status[0] == zz.Status.NO_CANDIDATE
    assert attached(*good, mask=[False]).ZZPol.status[0] == zz.Status.MASKED
    assert attached(*good, mask=[None, True][:1]).ZZPol.status[0] == zz.Status.MASKED
    assert attached(*good, weights=[np.nan]).ZZPol.status[0] == zz.Status.BAD_INPUT
    for bad in ((np.nan, 0, 0, 1), (30, 0, 2, np.nan)):
        assert attached([*good[0], bad], good[1]).ZZPol.status[0] == zz.Status.BAD_INPUT
    light = attached(pair(50, 0), good[1], cuts={"pair_mass_min": 40, "m4l_min": 0}).ZZPol[0]
    assert (light.status, light.LL, light.l1plus) == (zz.Status.OUT_OF_RANGE, None, None)
    just_below = attached(pair(90, 0), pair(91, 1)).ZZPol[0]
    assert (just_below.status, round(just_below.m4l)) == (0, 181)


def test_columns_agree_with_a_plain_coffea_analysis(zz_file):
    events = nanoevents(zz_file)
    (expected,) = plain_coffea.PlainZZ().process(events)["columns"]
    found = zz.attach(events, model="default")
    for name in ("ZZPol", "GenZZPol"):
        assert (found[name].status == 0).tolist() == expected[f"{name}_good"].tolist()
        for field in (*STATES, *LEPTONS, "m4l", "cos_theta_star_2"):
            values = ak.fill_none(found[name][field], 0)
            np.testing.assert_allclose(values, expected[f"{name}_{field}"], atol=2e-4, rtol=1e-5)
    assert set(ak.drop_none(found.ZZPol.channel)) == {0, 1, 2}


def test_attach_keeps_the_events_and_reads_only_what_it_needs(zz_file):
    log = []
    events = nanoevents(zz_file, access_log=log, metadata={"dataset": "mine"})
    found = zz.attach(events)
    read = {entry.branch for entry in log}
    assert "Electron_pt" in read
    assert not {"LHEPart_pt", "BornPol_LL", "Muon_tightId", "GenPart_genPartIdxMother"} & read
    assert "ZZPol" not in events.fields
    assert found.metadata["dataset"] == "mine"
    assert found.event.tolist() == events.event.tolist()
    assert found.GenPart[:, 4].parent.pdgId.tolist() == [23] * len(events)


def test_eager_virtual_sliced_and_dask_arrays_agree(zz_file):
    dask_awkward = pytest.importorskip("dask_awkward")

    def columns(events):
        muons = events.Muon[events.Muon.pt > 12]
        return zz.attach(events, muons=muons, mask=events.event % 7 > 0)[["ZZPol", "GenZZPol"]]

    expected = columns(nanoevents(zz_file))
    assert columns(nanoevents(zz_file, "eager")).tolist() == expected.tolist()
    odd = np.arange(4000) % 2 == 1
    assert columns(nanoevents(zz_file)[odd]).tolist() == expected[odd].tolist()
    with pytest.warns(RuntimeWarning, match="steps_per_file"):
        lazy = columns(nanoevents(zz_file, "dask", steps_per_file=3))
    assert lazy.compute(scheduler="sync").tolist() == expected.tolist()
    (needed,) = dask_awkward.report_necessary_columns(lazy).values()
    assert not {"LHEPart_pt", "Muon_tightId", "Muon_looseId"} & needed


def test_select_and_predict_give_what_attach_does(zz_file):
    expected = zz.attach(nanoevents(zz_file), model="default").ZZPol.LL.tolist()
    assert zz.predict(zz.select(nanoevents(zz_file)), at_threshold=True).LL.tolist() == expected
    pytest.importorskip("dask_awkward")
    lazy = zz.predict(zz.select(nanoevents(zz_file, "dask")), at_threshold=True)
    assert lazy.LL.compute(scheduler="sync").tolist() == expected


def test_scores_and_indices_describe_the_users_objects(zz_file):
    events = nanoevents(zz_file)
    electrons = ak.with_field(events.Electron, events.Electron.pt * 1.02, "pt")[:, ::-1]
    muons = ak.pad_none(events.Muon, 5)
    found = zz.attach(events, electrons=electrons, muons=muons).ZZPol
    mixed = ak.fill_none(found.channel == 0, False)
    own = (electrons, electrons, events.Muon, events.Muon)
    picked = [c[mixed][ak.singletons(found[n][mixed])] for c, n in zip(own, LEPTONS, strict=True)]
    fields = ["pt", "eta", "phi", "mass", "charge"]
    leptons = ak.zip({f: ak.concatenate([p[f] for p in picked], axis=1) for f in fields})
    expected = table(zz.predict(leptons, "lo", at_threshold=True))
    np.testing.assert_allclose(table(found[mixed]), expected, atol=1e-4)
    assert found.LL.tolist() != zz.attach(events).ZZPol.LL.tolist()
    with pytest.raises(InputError, match="electrons has 10 entries for 4000 events"):
        zz.attach(events, electrons=electrons[:10])


@pytest.fixture
def foreign(zz_file):
    """Our sample without the branches that say what it is."""
    return {k: v for k, v in branches(zz_file).items() if not k.startswith("CoffeaPol")}


def test_weights_are_made_only_on_request(foreign, tmp_path):
    path = write_events(tmp_path / "mc.root", foreign)
    assert "GenZZPol" not in zz.attach(nanoevents(path)).fields
    assert "GenZZPol" in zz.attach(nanoevents(path), process="qqZZ").fields
    stated = zz.attach(nanoevents(path, metadata={"process": "qqZZ", "sqrt_s": 13600}))
    assert set(stated.GenZZPol.sqrt_s) == {13600}
    data = {k: v for k, v in foreign.items() if not k.startswith(("Gen", "LHE", "gen"))}
    events = nanoevents(write_events(tmp_path / "data.root", data))
    assert "GenZZPol" not in zz.attach(events, process="qqZZ").fields
    with pytest.raises(ConfigError, match="process"):
        zz.attach(events, process="ttbar")


def test_generator_weights_ignore_cuts_mask_and_user_objects(zz_file):
    events = nanoevents(zz_file)
    expected = zz.attach(events).GenZZPol
    assert ak.mean(expected.status == 0) > 0.999
    found = zz.attach(events, mask=events.event < 0, muons=events.Muon[:, :0]).GenZZPol
    assert found.tolist() == expected.tolist()
    from_lhe = zz.attach(events, truth_level="lhe").GenZZPol
    assert from_lhe.LL.tolist() == expected.LL.tolist()


def test_generator_leptons_are_prompt_and_dressed():
    p = four_leptons(1, 3)
    photon = 0.2 * p[:, :1]
    bare = np.concatenate([0.8 * p[:, :1], p[:, 1:], photon], axis=1)
    bare[1, 4] = bare[1, 4, [1, 0, 2, 3]] * [-1, 1, 1, 1]  # the photon, turned out of the cone
    flags = np.ones((3, 5), int)
    flags[2, 2:4] = 1 << 3  # from τ decays
    fields = {
        "pt": kin.transverse_momenta(bare),
        "eta": kin.pseudorapidities(bare),
        "phi": kin.azimuths(bare),
        "mass": 0.0 * flags,
        "pdgId": np.tile([-11, 11, -13, 13, 22], (3, 1)),
        "status": np.ones_like(flags),
        "statusFlags": flags,
    }
    events = ak.Array({"genWeight": np.ones(3), "GenPart": ak.from_regular(ak.zip(fields))})
    found = zz.attach(events, level="gen", process="qqZZ").GenZZPol
    assert found.status.tolist() == [0, 0, zz.Status.NO_CANDIDATE]
    assert found.m_z1[:2].tolist() == pytest.approx([91.1535, 91.1535 * 0.8**0.5])
    assert found.LL[0] == pytest.approx(zz.predict(vectors(p)).LL[0], rel=1e-4)
