"""Flat ntuples whose column map names the generator's particles."""

from pathlib import Path
from types import SimpleNamespace

import awkward as ak
import numpy as np
import pytest
from helpers import friend, nanoevents
from true_top_helpers import as_vectors, assert_same_values, source_of, system_by_the_book, tops_of

from coffea_pol import ttbar
from coffea_pol.core.columns import Status
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar.tagger import require_maps_tagger
from coffea_pol.workflows.run import run

MAPS = Path(__file__).parents[2] / "datasets/column_maps"
EXAMPLE = MAPS / "ttbar_ntuple.toml"
# The rows of the simulation's GenPart.
ROWS = {"t": 0, "b": 1, "lplus": 3, "nu": 4, "tbar": 5, "bbar": 6, "lminus": 8, "nubar": 9}
POLAR = 'pt = "mc_{}_pt"\neta = "mc_{}_eta"\nphi = "mc_{}_phi"\n'
FOUR = 'slots = ["t", "tbar", "lplus", "lminus"]\n' + POLAR
WITH_MASSES = FOUR + 'mass = "mc_{}_m"\n'
WITH_CODES = WITH_MASSES + "pdgId = [6, -6, -11, 11]\n"


@pytest.fixture(scope="module")
def events(ttbar_file):
    return nanoevents(ttbar_file)[:1500]


@pytest.fixture(scope="module")
def ntuple(events):
    """The same events in the example's layout."""

    def mev(values):
        return ak.values_astype(values, float) * 1000

    both = {
        field: ak.concatenate([events.Electron[field], events.Muon[field]], axis=1)
        for field in ("pt", "eta", "phi", "pdgId")
    }
    jets = events.Jet
    columns = {f"lep_{field}": values for field, values in both.items()}
    columns |= {"lep_pt": mev(both["pt"]), "weight_mc": events.genWeight}
    columns |= {"jet_pt": mev(jets.pt), "jet_eta": jets.eta, "jet_phi": jets.phi}
    columns |= {"jet_m": mev(jets.mass), "jet_btag": jets.btagDeepFlavB}
    columns |= {"met_met": mev(events.MET.pt), "met_phi": events.MET.phi}
    for name, row in ROWS.items():
        particle = events.GenPart[:, row]
        columns |= {f"mc_{name}_{field}": particle[field] for field in ("eta", "phi", "pdgId")}
        columns |= {f"mc_{name}_pt": mev(particle.pt), f"mc_{name}_m": mev(particle.mass)}
    return {name: ak.without_parameters(values) for name, values in columns.items()}


@pytest.fixture
def with_truth(tmp_path):
    """Writes the example's map with another section [truth]."""

    def write(section, dropped=""):
        objects = EXAMPLE.read_text().partition("[truth]")[0].replace(dropped, "")
        path = tmp_path / "map.toml"
        path.write_text(f"{objects}[truth]\n{section}")
        return str(path)

    return write


def test_an_ntuple_has_the_truth_of_its_nanoaod(events, ntuple, tmp_path):
    table = ak.Array(ntuple)
    found = tops_of(table, column_map=str(EXAMPLE))
    assert_same_values(found.values(), tops_of(events).values(), 1e-5)

    ak.to_parquet(table, tmp_path / "ntuple.parquet")
    run("ttbar", [tmp_path / "ntuple.parquet"], tmp_path / "out", column_map=EXAMPLE)
    columns = friend(tmp_path / "out")
    expected = ttbar.attach(events).GenTTPair
    matched = ak.to_numpy(expected.status == 0)
    assert matched.sum() > 300
    assert columns["GenTTPair_status"].tolist() == expected.status.tolist()
    assert columns["GenTTPair_jet_plus"][matched].tolist() == expected.jet_plus[matched].tolist()


def test_neutrinos_may_stand_for_the_tops_and_have_another_unit(events, ntuple, with_truth):
    in_gev = {k: v / 1000 for k, v in ntuple.items() if k[:3] == "mc_" and k.endswith("_pt")}
    section = 'unit = "GeV"\nslots = ["b", "bbar", "lplus", "lminus", "nu", "nubar"]\n' + POLAR
    section += "mass = [4.7, 4.7, 0, 0, 0, 0]\npdgId = [5, -5, -11, 11, 12, -12]"
    found = tops_of(ak.Array(ntuple | in_gev), column_map=with_truth(section))
    # The sum of three momenta in single precision.
    assert_same_values(found.values(), tops_of(events).values(), 1e-3)
    with pytest.raises(InputError, match=r"truth particles .* MeV"):
        tops_of(ak.Array(ntuple), column_map=with_truth(section))


def test_the_truth_may_be_a_list_of_particles(events, ntuple, with_truth):
    fields = {"pt": "pt", "eta": "eta", "phi": "phi", "mass": "mass", "pdgId": "pdgId"}
    fields["mother"] = "genPartIdxMother"
    lists = {f"mc_{field}": events.GenPart[stored] for field, stored in fields.items()}
    section = 'unit = "GeV"\n' + "".join(f'{field} = "mc_{field}"\n' for field in fields)
    found = tops_of(ak.Array(ntuple | lists), column_map=with_truth(section))
    assert_same_values(found.values(), tops_of(events).values(), 1e-9)


@pytest.mark.parametrize("filler", [np.nan, 0, -1, -999, 9999])
def test_placeholders_mark_the_events_that_are_not_dileptonic(ntuple, with_truth, filler):
    is_filled = np.arange(1500) % 10 > 0
    filled = {
        name: np.where(is_filled, filler, values)
        for name, values in ntuple.items()
        if name.startswith("mc_lminus")
    }
    for column_map in (str(EXAMPLE), with_truth(WITH_CODES)):
        status = tops_of(ak.Array(ntuple | filled), column_map=column_map).status
        assert status.tolist() == np.where(is_filled, Status.NO_CANDIDATE, Status.OK).tolist()


def test_a_flag_or_a_quarks_code_marks_them_too(ntuple, with_truth):
    is_dilepton = np.arange(1500) % 3 == 0
    flagged = with_truth(WITH_CODES + "require = { is_dilepton = { min = 1 } }")
    table = ak.Array(ntuple | {"is_dilepton": is_dilepton})
    assert tops_of(table, column_map=flagged).good.tolist() == is_dilepton.tolist()
    table = ak.Array(ntuple | {"mc_lplus_pdgId": np.where(is_dilepton, -15, -1)})
    assert tops_of(table, column_map=str(EXAMPLE)).good.tolist() == is_dilepton.tolist()


def test_one_map_serves_files_without_the_truth(ntuple, with_truth):
    unweighted = with_truth(WITH_CODES, dropped='weight = "weight_mc"')
    assert source_of(ak.Array(ntuple), column_map=unweighted).simulated
    plain = ak.Array({name: v for name, v in ntuple.items() if not name.startswith("mc_")})
    assert not source_of(plain, column_map=unweighted).simulated
    assert tops_of(plain, column_map=unweighted) is None
    assert "GenTTPair" not in ttbar.attach(plain, column_map=str(EXAMPLE)).fields


def test_mistakes_in_the_map_are_refused(ntuple, with_truth):
    table = ak.Array(ntuple)
    with pytest.raises(ConfigError, match=r"(?s)map\.toml.*give pdgId"):
        tops_of(table, column_map=with_truth(WITH_MASSES))
    with pytest.raises(ConfigError, match="give mass or energy"):
        tops_of(table, column_map=with_truth(FOUR + "pdgId = [6, -6, -11, 11]"))
    with pytest.raises(ConfigError, match="3 columns for 4 slots"):
        tops_of(table, column_map=with_truth(WITH_MASSES + "pdgId = [6, -6, -11]"))
    with pytest.raises(InputError, match="no branch mc_t_Eta"):
        tops_of(table, column_map=with_truth(WITH_CODES.replace("_eta", "_Eta")))
    with pytest.raises(InputError, match="Are the two exchanged"):
        tops_of(table, column_map=with_truth(WITH_MASSES + "pdgId = [6, -6, 11, -11]"))


def test_wrong_b_quarks_are_refused(ntuple, with_truth):
    def with_b(change):
        return ak.Array(ntuple | {name: change(name) for name in ("mc_b_pt", "mc_bbar_pt")})

    six = 'slots = ["t", "tbar", "bbar", "b", "lplus", "lminus"]\n' + POLAR + 'mass = "mc_{}_m"\n'
    with pytest.raises(InputError, match="Are b and b̄ exchanged"):
        tops_of(ak.Array(ntuple), column_map=with_truth(six + "pdgId = [6, -6, 5, -5, -11, 11]"))
    sometimes = with_b(lambda name: np.where(np.arange(1500) % 5, ntuple[name], -999))
    with pytest.raises(InputError, match="300 of 1500 dilepton events lack a true b"):
        tops_of(sometimes, column_map=str(EXAMPLE))
    kept_share = np.random.default_rng(0).uniform(0.5, 1, 1500)
    radiated = with_b(lambda name: ntuple[name] * kept_share)
    products = 'slots = ["b", "bbar", "lplus", "lminus", "nu", "nubar"]\n' + POLAR
    with pytest.raises(InputError, match="from before any radiation"):
        tops_of(radiated, column_map=with_truth(products + "pdgId = [5, -5, -11, 11, 12, -12]"))


def test_no_purity_without_b_quarks_and_no_top_of_negative_mass(ntuple, with_truth, tmp_path):
    is_filled = np.arange(1500) % 10 == 0
    table = ak.Array(ntuple | {"mc_t_m": np.where(is_filled, -999, ntuple["mc_t_m"])})
    ak.to_parquet(table, tmp_path / "a.parquet")
    column_map = with_truth(WITH_CODES)
    summary = run("ttbar", [tmp_path / "a.parquet"], tmp_path / "out", column_map=column_map)
    assert "purity" not in summary["results"]
    assert not any("purity" in note for note in summary["notes"])
    assert (friend(tmp_path / "out")["GenTTSystem_status"] != 0).tolist() == is_filled.tolist()


def test_a_tuned_model_does_not_override_the_maps_tagger(ntuple):
    source = source_of(ak.Array(ntuple), column_map=str(EXAMPLE))
    stated = source.default_btag.model_dump()

    def tuned_with(btag):
        return SimpleNamespace(card=SimpleNamespace(name="mine", btag=btag))

    require_maps_tagger(tuned_with(stated), source)
    with pytest.raises(ConfigError, match="its column map has the tagger"):
        require_maps_tagger(tuned_with(stated | {"threshold": 0.01}), source)


def test_madgraphs_table_equals_a_second_calculation(data, tmp_path):
    table = ak.from_parquet(data / "data/simulated/ttbar_lo_test.parquet")

    def momentum(name, mass=0.0):
        p = np.column_stack([table[f"{name}_p{axis}"].to_numpy() for axis in "xyz"])
        return as_vectors(kin.on_shell(p.astype(float), mass))

    plus, minus = momentum("lplus"), momentum("lminus")
    top = momentum("b", 4.7) + plus + momentum("nu")
    antitop = momentum("bbar", 4.7) + minus + momentum("nubar")
    expected = system_by_the_book(top, antitop, plus, minus)

    as_particles = MAPS / "ttbar_generator_table.toml"
    leptons = '[leptons]\nslots = ["lplus", "lminus"]\npdgId = "{}_pdgId"\n'
    leptons += 'px = "{}_px"\npy = "{}_py"\npz = "{}_pz"\n[truth]'
    as_truth = tmp_path / "map.toml"
    text = as_particles.read_text().replace('level = "lhe"', "")
    as_truth.write_text(text.replace("[particles]", leptons))
    for column_map in (as_particles, as_truth):
        assert_same_values(tops_of(table, column_map=str(column_map)).values(), expected, 1e-8)
    paired = ttbar.attach(table[:500], column_map=str(as_particles)).GenTTPair
    assert set(ak.drop_none(paired.jet_plus).tolist()) == {0}
