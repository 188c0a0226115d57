"""Selecting and labelling WZ events, through `attach`, the processor and the command."""

import itertools

import awkward as ak
import numpy as np
import pytest
import uproot
import vector
import wz_closure
from coffea import processor
from coffea.nanoevents import NanoAODSchema
from helpers import (
    M_Z,
    STATES,
    as_data,
    branches,
    friend,
    nanoevents,
    summary_of,
    table,
    write_events,
)

from coffea_pol import friends, wz, zz
from coffea_pol.core.errors import ConfigError, InputError, ModelError
from coffea_pol.workflows.run import run
from coffea_pol.workflows.simulate import simulate_wz

pytestmark = pytest.mark.usefixtures("quick")
NO_CUTS = {"w_lepton_pt_min": 0, "z_lepton_pt_min": 0, "z_window": 1e4, "mt_w_min": 0}


@pytest.fixture(scope="module")
def events(wz_file):
    return wz.attach(nanoevents(wz_file, "eager"))


@pytest.fixture(scope="module")
def columns(wz_file):
    return branches(wz_file)


@pytest.fixture(scope="module")
def born_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("born") / "born.root"
    simulate_wz(path, 3000, seed=5)
    return path


def is_ok(records):
    return ak.to_numpy(records.status == wz.Status.OK)


def true_leptons(events):
    """Our record ends with the W's lepton, the neutrino, ℓ⁺ and ℓ⁻."""
    last = events.GenPart[:, -4:]
    four = ak.zip({name: last[name] for name in ("pt", "eta", "phi", "mass", "pdgId")})
    return four[:, [0, 2, 3]], four[:, 1]


def by_hand(leptons, met):
    """Apply ATLAS's selection to one event, and return the pT of the three leptons."""
    leptons = [each for each in leptons if each.pt > 5 and abs(each.eta) < 2.5]
    if len(leptons) != 3 or min(each.pt for each in leptons) <= 15:
        return None
    orders = [p for p in itertools.permutations(leptons) if p[1].pdgId == -p[2].pdgId < 0]
    if not orders:
        return None
    lw, plus, minus = min(orders, key=lambda p: abs((p[1] + p[2]).mass - M_Z))
    passes = (
        lw.pt > 20
        and abs((plus + minus).mass - M_Z) < 10
        and 2 * lw.pt * met.pt * (1 - np.cos(lw.phi - met.phi)) > 30**2
        and plus.deltaR(minus) > 0.2
        and min(lw.deltaR(plus), lw.deltaR(minus)) > 0.3
    )
    return [lw.pt, plus.pt, minus.pt] if passes else None


def test_the_selection_is_atlass(events):
    head = events[:1200]
    fields = ("pt", "eta", "phi", "mass", "pdgId")
    lists = ak.concatenate([head[name][list(fields)] for name in ("Electron", "Muon")], axis=1)
    ours = wz.select(head)
    for row, met, found in zip(lists.tolist(), head.MET.tolist(), ours.pt.tolist(), strict=True):
        leptons = []
        for each in row:
            lepton = type("Lepton", (vector.MomentumObject4D,), {"pdgId": each.pop("pdgId")})
            leptons.append(lepton(**each))
        expected = by_hand(leptons, vector.obj(pt=met["pt"], phi=met["phi"]))
        assert found == (pytest.approx(expected) if expected else None)
    assert set(ak.drop_none(head.WZPol.channel)) == {0, 1, 2, 3}


@pytest.mark.parametrize(
    "cut",
    [
        {"w_lepton_pt_min": 40},
        {"z_lepton_pt_min": 30},
        {"electron_eta_max": 1},
        {"muon_eta_max": 1},
        {"z_window": 2},
        {"z_delta_r_min": 2},
        {"w_delta_r_min": 1.5},
        {"mt_w_min": 70},
        {"met_min": 50},
    ],
    ids=lambda cut: next(iter(cut)),
)
def test_each_cut_can_be_tightened(events, cut):
    tight, usual = is_ok(wz.attach(events, cuts=cut).WZPol), is_ok(events.WZPol)
    assert 0 < tight.sum() < 0.9 * usual.sum()
    assert not (tight & ~usual).any()


def test_a_fourth_lepton_rejects_zz_unless_it_is_allowed(zz_file):
    sample = nanoevents(zz_file)
    leptons = ak.concatenate([sample.Electron, sample.Muon], axis=1)
    has_four = ak.to_numpy(ak.sum((leptons.pt > 5) & (abs(leptons.eta) < 2.5), axis=1) == 4)
    met = ak.zip({"pt": np.full(len(sample), 60.0), "phi": np.zeros(len(sample))})
    vetoed = wz.attach(sample, met=met)
    allowed = wz.attach(sample, met=met, cuts={"fourth_lepton_pt_max": False})
    assert not is_ok(vetoed.WZPol)[has_four].any()
    assert is_ok(allowed.WZPol)[has_four].mean() > 0.3
    assert "GenWZPol" not in vetoed.fields


def test_every_selected_event_has_a_discriminant_however_strange(events):
    rng = np.random.default_rng(1)
    sizes = rng.choice([0, 1e-3, 1, 50, 3000], len(events))
    met = ak.zip({"pt": sizes, "phi": rng.uniform(-3, 3, len(events))})
    scored = wz.attach(events, met=met, cuts=NO_CUTS).WZPol
    assert set(scored.status.tolist()) == {wz.Status.OK, wz.Status.NO_CANDIDATE}
    good = scored[is_ok(scored)]
    assert all(np.isfinite(good[name].to_numpy()).all() for name in good.fields)
    assert ((table(good) >= 0) & (table(good) < 3)).all()


def test_missing_momentum_that_is_not_finite_is_bad_input(events):
    met = ak.zip(
        {"pt": np.where(np.arange(len(events)) % 2, np.nan, events.MET.pt), "phi": events.MET.phi}
    )
    status = wz.attach(events, met=met).WZPol.status
    assert ak.all(status[1::2] == wz.Status.BAD_INPUT)
    assert ak.all(status[::2] == events.WZPol.status[::2])


def test_attach_gives_what_predict_does_and_the_indices_find_the_leptons(events):
    selected = events[is_ok(events.WZPol)]
    leptons = wz.select(selected)
    direct = wz.predict(leptons, selected.MET)
    np.testing.assert_allclose(table(direct), table(selected.WZPol), atol=1e-5)
    np.testing.assert_allclose(direct.nu_pz.to_numpy(), selected.WZPol.nu_pz.to_numpy(), atol=0.01)
    assert ak.all(selected.WZPol.charge == -np.sign(leptons.pdgId[:, 0]))
    for channel, of_w, of_z in (
        (1, "Muon", "Electron"),
        (2, "Electron", "Muon"),
        (3, "Muon", "Muon"),
    ):
        rows = ak.to_numpy(selected.WZPol.channel == channel)
        for place, (name, collection) in enumerate(
            (("lw", of_w), ("lplus", of_z), ("lminus", of_z))
        ):
            index = ak.singletons(selected.WZPol[name][rows])
            pt = selected[collection].pt[rows][index][:, 0]
            np.testing.assert_allclose(
                pt.to_numpy(), leptons.pt[rows][:, place].to_numpy(), rtol=1e-6
            )


@pytest.mark.parametrize("flip", [[1, -1, -1, 1], [1, -1, 1, 1], [-1, -1, 1, 1]])
def test_the_discriminant_has_the_symmetries_of_the_collision(events, flip):
    selected = events[is_ok(events.WZPol)]
    leptons = wz.select(selected)
    moved = {
        name: leptons[name] * sign for name, sign in zip(("px", "py", "pz", "E"), flip, strict=True)
    }
    met = ak.zip({"px": selected.MET.px * flip[0], "py": selected.MET.py * flip[1]})
    found = wz.predict(ak.zip(moved | {"pdgId": leptons.pdgId}, depth_limit=2), met)
    np.testing.assert_allclose(table(found), table(selected.WZPol), atol=1e-4)
    np.testing.assert_allclose(
        found.nu_pz.to_numpy(), flip[2] * selected.WZPol.nu_pz.to_numpy(), atol=0.1
    )


def test_the_weight_is_that_of_the_true_leptons_in_every_channel(events):
    expected = wz.predict_weights(*true_leptons(events))
    both = is_ok(expected) & is_ok(events.GenWZPol)
    agrees = np.isclose(table(events.GenWZPol[both]), table(expected[both]), atol=1e-3).all(axis=1)
    channel = events.GenWZPol.channel[both].to_numpy()
    assert both.mean() > 0.99
    assert agrees[np.isin(channel, (1, 2))].all()
    # With one flavour, the other assignment is now and then the more resonant one.
    assert 0.98 < agrees[np.isin(channel, (0, 3))].mean() < 1


def test_tau_decays_and_bosons_off_shell_get_a_status(columns, tmp_path):
    codes, flags = (np.array(columns[f"GenPart_{name}"]) for name in ("pdgId", "statusFlags"))
    pt = np.array(columns["GenPart_pt"])
    flags[0::4, 2] = 1 << 3  # the W's lepton comes from a τ
    codes[0::4, 3] = np.sign(codes[0::4, 3]) * 16
    flags[1::4, 4:] = 1 << 3  # both of the Z's do
    pt[2::4, 3] *= 4  # which doubles the W's mass
    changed = {"pdgId": codes, "statusFlags": flags, "pt": pt}
    changed = {f"GenPart_{name}": ak.from_regular(values) for name, values in changed.items()}
    found = wz.attach(nanoevents(write_events(tmp_path / "a.root", columns | changed))).GenWZPol
    assert ak.all(found.status[0::4] == wz.Status.NO_CANDIDATE)
    assert ak.all(found.status[1::4] == wz.Status.NO_CANDIDATE)
    assert ak.mean(found.status[2::4] == wz.Status.OUT_OF_RANGE) > 0.9
    assert ak.mean(found.status[3::4] == wz.Status.OK) > 0.99


def test_the_labels_of_our_own_born_events(born_file):
    sample = nanoevents(born_file)
    own = wz.attach(sample, labels="truth").GenWZPol
    distinct = ak.fill_none((own.channel == 1) | (own.channel == 2), False)
    np.testing.assert_allclose(table(own[distinct]), table(sample.BornPol[distinct]), atol=2e-3)
    by_default = wz.attach(sample).GenWZPol
    assert by_default.LL.tolist() == wz.attach(sample, weight_model="lo").GenWZPol.LL.tolist()
    exact = wz.attach(sample, labels="lo").GenWZPol
    assert ak.sum(by_default.LL) == pytest.approx(ak.sum(exact.LL), rel=0.003)
    named = {"UU": 1, **{state: f"BornPol_{state}" for state in STATES}}
    of_file = wz.attach(sample, labels="weights", label_weights=named).GenWZPol
    np.testing.assert_allclose(table(of_file[distinct]), table(sample.BornPol[distinct]))


def test_your_own_candidate_is_scored_as_given(events):
    leptons = wz.select(events)
    as_given = wz.attach(events, candidate=leptons[:, [0, 2, 1]]).WZPol
    assert as_given.status.tolist() == events.WZPol.status.tolist()
    good = is_ok(as_given)
    np.testing.assert_allclose(table(as_given[good]), table(events.WZPol[good]), atol=1e-5)
    assert as_given.channel.tolist() == events.WZPol.channel.tolist()
    uncut = wz.attach(events, candidate=true_leptons(events)[0]).WZPol
    assert is_ok(uncut).all()


@pytest.mark.parametrize(
    ("order", "message"),
    [([1, 2, 0], "first lepton is the W's"), ([0, 1], "needs 3"), ([1, 1, 2], "same lepton")],
)
def test_a_candidate_that_cannot_be_one_is_refused(events, order, message):
    with pytest.raises(InputError, match=message):
        wz.attach(events, candidate=true_leptons(events)[0][:, order])


def test_the_functions_check_their_arrays(events):
    leptons, neutrino = true_leptons(events[:50])
    with pytest.raises(InputError, match="first lepton is the W's"):
        wz.label(leptons[:, [0, 2, 1]], neutrino)
    with pytest.raises(InputError, match="charge or pdgId"):
        wz.label(ak.without_field(leptons, "pdgId"), neutrino)
    with pytest.raises(InputError, match="of one length"):
        wz.predict(leptons, neutrino[1:])
    with pytest.raises(InputError, match="GeV"):
        wz.label(leptons, ak.with_field(neutrino, neutrino.pt * 1000, "pt"))
    with pytest.raises(InputError, match="no field eta"):
        wz.label(leptons, events.MET[:50][["pt", "phi"]])
    with pytest.raises(ConfigError, match="order must be"):
        wz.label(leptons, neutrino, "nnlo")
    odd = np.arange(50) % 2 == 1
    for arguments in ((ak.mask(leptons, odd), neutrino), (leptons, ak.mask(neutrino, odd))):
        assert ak.all(wz.label(*arguments).status[::2] == wz.Status.NO_CANDIDATE)
    assert len(wz.predict(leptons[:0], neutrino[:0])) == 0


def test_one_kind_of_model_is_not_taken_for_the_other(events):
    with pytest.raises(ModelError, match="Name it as `weight_model`"):
        wz.attach(events, model="lo")
    with pytest.raises(ModelError, match="gives no weights"):
        wz.attach(events, weight_model="default")


def test_a_sample_of_another_kind_gets_no_weights(zz_file, wz_file, tmp_path):
    simulate_wz(tmp_path / "ll.root", 100, state="LL", recoil=True)
    assert "GenWZPol" not in wz.attach(nanoevents(tmp_path / "ll.root")).fields
    with pytest.raises(ConfigError, match="already polarised"):
        wz.attach(nanoevents(tmp_path / "ll.root"), process="qqWZ")
    with pytest.raises(ConfigError, match="simulated as qqZZ"):
        wz.attach(nanoevents(zz_file), process="qqWZ")
    with pytest.raises(ConfigError, match="simulated as qqWZ"):
        zz.attach(nanoevents(wz_file), process="qqZZ")
    with pytest.raises(ConfigError, match="its process is ttZ"):
        wz.attach(nanoevents(wz_file, metadata={"process": "ttZ"}), process="qqWZ")
    assert "GenWZPol" in wz.attach(nanoevents(wz_file, metadata={"process": "WZTo3LNu"})).fields


def notes_of(path, tmp_path, **settings):
    return " ".join(run("wz", path, tmp_path / "out", overwrite=True, **settings)["notes"])


def without_marks(path, target):
    """Keep only the standard branches, as another generator's file has."""
    standard = {k: v for k, v in branches(path).items() if not k.startswith(("Coffea", "Born"))}
    write_events(target, standard)
    return target


def test_a_sample_or_weights_without_recoil_get_a_note(wz_file, born_file, tmp_path):
    assert "recoil" not in notes_of(wz_file, tmp_path)
    assert "have no recoil" in notes_of(born_file, tmp_path)
    assert "weights ignore" in notes_of(wz_file, tmp_path, weight_model="lo")


@pytest.mark.parametrize(("state", "is_noted"), [("LL", True), ("TL", True), (None, False)])
def test_an_unmarked_longitudinal_sample_gets_a_note(state, is_noted, tmp_path):
    simulate_wz(tmp_path / "marked.root", 2000, state=state)
    sample = without_marks(tmp_path / "marked.root", tmp_path / "plain.root")
    assert ("longitudinal boson" in notes_of(sample, tmp_path, process="qqWZ")) == is_noted


def test_unmarked_zz_gets_a_note_and_serves_as_a_background(zz_file, tmp_path):
    sample = without_marks(zz_file, tmp_path / "plain.root")
    assert "No event has the generator's leptons" in notes_of(sample, tmp_path, process="qqWZ")
    assert summary_of(tmp_path / "out")["events_selected"] > 50


def test_missing_momentum_in_degrees_is_refused(events):
    in_degrees = ak.zip({"pt": events.MET.pt, "phi": np.degrees(events.MET.phi)})
    exchanged = ak.zip({"pt": events.MET.phi, "phi": events.MET.pt})
    for met in (in_degrees, exchanged):
        with pytest.raises(InputError, match="in radians"):
            wz.attach(events, met=met)


def test_data_get_the_same_discriminant_and_no_weights(events, columns, tmp_path):
    data = wz.attach(nanoevents(write_events(tmp_path / "data.root", as_data(columns))))
    assert "GenWZPol" not in data.fields
    assert data.WZPol.LL.tolist() == events.WZPol.LL.tolist()


def test_dask_and_the_runner_give_the_same(events, wz_file):
    lazy = wz.attach(nanoevents(wz_file, "dask"))
    assert lazy.WZPol.LL.compute(scheduler="sync").tolist() == events.WZPol.LL.tolist()
    assert lazy.GenWZPol.LT.compute(scheduler="sync").tolist() == events.GenWZPol.LT.tolist()
    runner = processor.Runner(
        processor.IterativeExecutor(status=False), schema=NanoAODSchema, chunksize=2500
    )
    totals = runner({"wz": [str(wz_file)]}, wz.Processor(), treename="Events")["wz"]
    assert totals["events_selected"] == is_ok(events.WZPol).sum()


@pytest.mark.parametrize("friend_format", ["root", "parquet"])
def test_the_command_stores_what_attach_gives(command, events, wz_file, friend_format):
    assert command("wz", wz_file, "-o", "out", "--friend-format", friend_format) == 0
    stored = friends.attach(nanoevents(wz_file), "out")
    for name in ("WZPol", "GenWZPol"):
        assert stored[name].tolist() == events[name].tolist()


def test_a_shift_of_the_jets_moves_the_missing_momentum(events, columns, tmp_path):
    """The jets have no b tagger, since none is needed."""
    one = ak.singletons(np.ones(len(events), np.float32))
    jets = {"Jet_pt": 100 * one, "Jet_eta": 4 * one, "Jet_phi": 0 * one, "Jet_mass": one}
    path = write_events(tmp_path / "jets.root", columns | jets)
    run("wz", path, tmp_path / "out", shifts={"JesUp": {"jets": 1.1}})
    met = ak.zip({"px": events.MET.px - 10, "py": events.MET.py})
    expected = ak.fill_none(wz.attach(events, met=met).WZPol.LL, 0)
    np.testing.assert_allclose(friend(tmp_path / "out")["WZPol_JesUp_LL"], expected, atol=1e-4)


def test_an_ntuple_with_truth_columns(events, tmp_path):
    selected = events[is_ok(events.WZPol)]
    leptons = wz.select(selected)
    ntuple = {"met": selected.MET.pt, "met_phi": selected.MET.phi}
    for field in ("pt", "eta", "phi", "pdgId"):
        ntuple[f"lep_{field}"] = ak.from_regular(ak.drop_none(getattr(leptons, field)))
        ntuple[f"true_{field}"] = selected.GenPart[field][:, -4:]
    path = write_events(tmp_path / "ntuple.root", ntuple)
    fields = "".join(f'{field} = "{{0}}_{field}"\n' for field in ("pt", "eta", "phi", "pdgId"))
    without_truth = f'[leptons]\n{fields.format("lep")}[met]\npt = "met"\nphi = "met_phi"\n'
    (tmp_path / "map.toml").write_text(f"{without_truth}[truth]\n{fields.format('true')}")
    run("wz", path, tmp_path / "out", column_map=tmp_path / "map.toml", process="qqWZ")
    stored = friend(tmp_path / "out")
    for name in ("WZPol", "GenWZPol"):
        np.testing.assert_allclose(
            stored[f"{name}_LL"], ak.fill_none(selected[name].LL, 0), atol=1e-4
        )
    (tmp_path / "bare.toml").write_text(f'level = "gen"\n{without_truth}')
    with pytest.raises(InputError, match="needs the generator's leptons and its neutrino"):
        run("wz", path, tmp_path / "bare", column_map=tmp_path / "bare.toml", process="qqWZ")


def test_a_generators_table_and_its_lhe_file(data, tmp_path, request):
    path = data / "data/simulated/wz_nlo_ps.parquet"
    column_map = request.config.rootpath / "datasets/column_maps/wz_generator_table.toml"
    summary = run("wz", path, tmp_path / "table", column_map=column_map, process="qqWZ")
    sample = wz_closure.showered(data).fiducial()
    assert summary["events_selected"] == pytest.approx(len(sample.weight), abs=2)
    expected = wz_closure.fractions(sample.ratios(wz.predict_weights, "nlo"), sample.weight)
    found = [summary["results"]["fractions"][state]["value"] for state in STATES]
    np.testing.assert_allclose(found, expected.value, rtol=1e-3)

    run("wz", data / "data/simulated/wz_nlo_2k.lhe.gz", tmp_path / "lhe", process="qqWZ")
    assert summary_of(tmp_path / "lhe")["status"]["GenWZPol"]["ok"] > 0.94 * 2000


@pytest.mark.parametrize("state", STATES)
def test_a_simulated_state_has_its_decay_angles(state, tmp_path):
    simulate_wz(tmp_path / "state.root", 4000, state=state, recoil=state in ("LT", "TT"))
    sample = nanoevents(tmp_path / "state.root")
    angles = wz.features(*true_leptons(sample), ["cos_theta_star_w", "cos_theta_star_z"])
    for letter, cosine in zip(state, ak.unzip(angles), strict=True):
        # ⟨cos² θ*⟩ has an error of 0.005 here.
        assert ak.mean(cosine**2) == pytest.approx({"L": 0.2, "T": 0.4}[letter], abs=0.02)


def test_the_shower_gives_recoil_and_keeps_the_hard_process(tmp_path):
    pytest.importorskip("pythia8mc", reason="needs the sim extra")
    simulate_wz(tmp_path / "showered.root", 3000, shower=True)
    sample = nanoevents(tmp_path / "showered.root")
    after = wz.features(*true_leptons(sample), ["pt_wz", "m_wz", "m_w"])
    hard = sample.LHEPart[:, -4:]
    before = wz.features(hard[:, [0, 2, 3]], hard[:, 1], ["pt_wz", "m_wz", "m_w"])
    assert ak.max(before.pt_wz) < 0.01
    assert 10 < np.median(np.array(after.pt_wz)) < 40
    for name in ("m_wz", "m_w"):
        np.testing.assert_allclose(after[name].to_numpy(), before[name].to_numpy(), rtol=1e-3)
    with pytest.raises(ConfigError, match="not both"):
        simulate_wz(tmp_path / "both.root", 10, shower=True, recoil=True)


def test_the_recoil_gives_the_rate_of_nlo(wz_file, born_file):
    rates = []
    for path in (wz_file, born_file):
        with uproot.open(path) as file:
            rates.append(file["Runs/crossSection"].array()[0])
    assert rates[0] / rates[1] == pytest.approx(1.7, abs=0.05)
