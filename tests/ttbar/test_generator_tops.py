"""The generator's tops, from records of every shape and from public files."""

import gzip

import awkward as ak
import numpy as np
import pytest
import uproot
import vector
from helpers import nanoevents
from true_top_helpers import as_vectors, assert_same_values, source_of, system_by_the_book, tops_of

from coffea_pol import ttbar
from coffea_pol.core.columns import Status
from coffea_pol.inputs.conversion import convert_text
from coffea_pol.inputs.nanoaod import VERSION_BRANCH
from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar.generator_tops import true_tops
from coffea_pol.ttbar.simulation.generator import generate

NAMES = ("t", "b", "W+", "l+", "nu", "t~", "b~", "W-", "l-", "nu~")
ANTITOP = [(-6, "t~", None), (-5, "b~", 0), (-24, "W-", 0), (13, "l-", 2), (-14, "nu~", 2)]
# Each row is a PDG code, the name of a momentum, and the mother's row. `x` is any other momentum.
TOP = [(6, "t", None), (5, "b", 0), (24, "W+", 0), (-11, "l+", 2), (12, "nu", 2)]
DILEPTON = {
    "plain": TOP,
    "a top that radiates": [
        (6, "x", None), (21, "x", 0), (6, "x", 0), (6, "t", 2), (5, "b", 3), (24, "x", 3),
        (24, "W+", 5), (-11, "l+", 6), (12, "nu", 6),
    ],
    "a lepton that radiates": [*TOP, (-11, "x", 3), (22, "x", 3), (12, "x", 4)],
    "a photon that converts": [*TOP, (-11, "x", 2), (11, "x", 2)],
    "no W": [(6, "t", None), (5, "b", 0), (-11, "l+", 0), (12, "nu", 0)],
    "no b": [(6, "t", None), (-3, "x", 0), (24, "W+", 0), (-11, "l+", 2), (12, "nu", 2)],
    "a leptonic tau": [
        *TOP[:3], (-15, "l+", 2), (16, "nu", 2), (-16, "x", 3), (-13, "x", 3), (14, "x", 3),
    ],
    "a hadronic tau": [*TOP[:3], (-15, "l+", 2), (16, "nu", 2), (-16, "x", 3), (211, "x", 3)],
    "a leptonic b": [*TOP, (-511, "x", 1), (-13, "x", 5), (14, "x", 5)],
    "daughters first": [(12, "nu", 2), (-11, "l+", 2), (24, "W+", 4), (5, "b", 4), (6, "t", None)],
}  # fmt: skip
OTHERS = {
    "hadronic": [*TOP[:3], (2, "l+", 2), (-1, "nu", 2)],
    "hadronic with a conversion": [
        *TOP[:3], (2, "l+", 2), (-1, "nu", 2), (-11, "x", 2), (11, "x", 2),
    ],
    "hadronic beside a W": [
        *TOP[:3], (2, "x", 2), (-1, "x", 2), (24, "W+", None), (-11, "l+", 5), (12, "nu", 5),
    ],
    "undecayed": TOP[:1],
    "two leptonic tops": [*TOP, (6, "x", None), (24, "x", 5), (-13, "x", 6), (14, "x", 6)],
}  # fmt: skip
DAMAGED = {
    "a loop": [(6, "t", None), (24, "W+", 2), (24, "W+", 1), (-11, "l+", 2), (12, "nu", 2)],
    "mothers beyond the event": [(6, "t", None), (-11, "l+", 900), (12, "nu", 900)],
}  # fmt: skip


@pytest.fixture(scope="module")
def momenta():
    events = generate(20, 13e3, np.random.default_rng(1))
    named = dict(zip(NAMES, events.swapaxes(0, 1), strict=True))
    return named | {"x": kin.on_shell(np.tile([11.0, -23.0, 70.0], (20, 1)), 1.0)}


@pytest.fixture(scope="module")
def expected(momenta):
    return system_by_the_book(*(as_vectors(momenta[name]) for name in ("t", "t~", "l+", "l-")))


def record(momenta, top_side, prefix="GenPart", antitop_side=ANTITOP, without=()):
    """Make events of NanoAOD that hold these rows, and nothing else."""
    shifted = [(c, name, m if m is None else m + len(top_side)) for c, name, m in antitop_side]
    codes, names, mothers = zip(*top_side, *shifted, strict=True)
    p = np.stack([momenta[name] for name in names], axis=1)
    mother_field = "genPartIdxMother" if prefix == "GenPart" else "firstMotherIdx"
    alike = {
        "pdgId": codes,
        mother_field: [-1 if mother is None else mother for mother in mothers],
        "status": [2 if i in mothers or abs(c) == 6 else 1 for i, c in enumerate(codes)],
        "statusFlags": [1] * len(codes),
    }
    fields = {name: np.tile(np.array(row, np.int32), (len(p), 1)) for name, row in alike.items()}
    fields |= {"pt": kin.transverse_momenta(p), "eta": kin.pseudorapidities(p)}
    fields |= {"phi": kin.azimuths(p), "mass": kin.masses(p)}
    columns = {f"{prefix}_{name}": v for name, v in fields.items() if name not in without}
    return ak.Array({**columns, "genWeight": np.ones(len(p))})


def unlinked(rows):
    return [(code, name, None) for code, name, _ in rows]


def products(side):
    return unlinked([side[1], *side[3:5]])


@pytest.mark.parametrize("shape", DILEPTON)
def test_the_last_top_and_the_first_lepton_are_found(momenta, expected, shape):
    assert_same_values(tops_of(record(momenta, DILEPTON[shape])).values(), expected, 1e-8)


@pytest.mark.parametrize("prefix", ["GenPart", "LHEPart"])
@pytest.mark.parametrize("shape", OTHERS)
def test_other_events_get_a_status(momenta, shape, prefix):
    tops = tops_of(record(momenta, OTHERS[shape], prefix))
    assert (tops.status == Status.NO_CANDIDATE).all()
    assert all(np.isnan(values).all() for values in tops.values().values())
    assert all(len(values) == 0 for values in tops.columns().values.values())


@pytest.mark.parametrize("shape", DAMAGED)
def test_damaged_links_give_a_status(momenta, shape):
    assert (tops_of(record(momenta, DAMAGED[shape])).status == Status.NO_CANDIDATE).all()


def test_lhepart_serves_where_a_skim_has_dropped_genparts_links(momenta, expected):
    skim = record(momenta, TOP, without=["genPartIdxMother"])
    assert not tops_of(skim).good.any()
    both = {f: each[f] for each in (skim, record(momenta, TOP, "LHEPart")) for f in each.fields}
    assert_same_values(tops_of(ak.Array(both)).values(), expected, 1e-8)


@pytest.mark.parametrize(
    ("top_side", "antitop_side", "without"),
    [
        pytest.param(TOP, ANTITOP, (), id="whole"),
        pytest.param(TOP, ANTITOP, ["firstMotherIdx"], id="no mothers"),
        pytest.param(products(TOP), ANTITOP, (), id="one top off its shell"),
        pytest.param(products(TOP), products(ANTITOP), ["firstMotherIdx", "status"], id="old"),
        pytest.param([(5, "x", None), *products(TOP)], products(ANTITOP), (), id="a third b"),
        pytest.param(
            [(5, "b", None), (-15, "l+", None), (16, "nu", None), (-16, "x", 1), (-11, "x", 1),
             (12, "x", 1)],
            products(ANTITOP), (), id="a decayed tau",
        ),
    ],
)  # fmt: skip
def test_a_hard_process_need_not_list_its_tops(momenta, expected, top_side, antitop_side, without):
    events = record(momenta, top_side, "LHEPart", antitop_side, without)
    assert_same_values(tops_of(events).values(), expected, 1e-7)


def test_z_bosons_beside_b_quarks_are_no_tops(momenta):
    leptons = [(5, "b", None), (23, "x", None), (-11, "l+", 1), (11, "l-", 1)]
    neutrinos = [(-5, "b~", None), (23, "x", None), (12, "nu", 1), (-12, "nu~", 1)]
    assert not tops_of(record(momenta, leptons, "LHEPart", neutrinos)).good.any()


def test_unusable_momenta_are_bad_input(momenta):
    damaged = {name: p.copy() for name, p in momenta.items()}
    damaged["t"][0, 0] = np.nan
    damaged["l-"][1] = 0
    damaged["t~"][2] = kin.on_shell(damaged["t~"][2, :3], 0)
    columns = tops_of(record(damaged, TOP)).columns()
    assert columns.status.tolist() == [Status.BAD_INPUT] * 3 + [Status.OK] * 17
    assert all(np.isfinite(values).all() for values in columns.values.values())


def test_empty_chunks_and_data(momenta):
    events = record(momenta, TOP)
    assert tops_of(events[:0]).columns().values["cos_phi"].shape == (0,)
    emptied = {name: events[name][:, :0] for name in events.fields if name != "genWeight"}
    assert tops_of(ak.Array(emptied)).status.tolist() == [Status.NO_CANDIDATE] * 20
    assert tops_of(events, is_data=True) is None
    assert tops_of(events[["genWeight"]]) is None


def test_every_level_gives_the_same_tops_from_the_record_alone(ttbar_file):
    events = nanoevents(ttbar_file)
    source = source_of(events)
    tops = true_tops(source)
    assert tops.good.all()
    fields = ("pt", "eta", "phi", "mass", "pdgId", "status", "statusFlags", "genPartIdxMother")
    assert source.branches.read - {VERSION_BRANCH} == {f"GenPart_{field}" for field in fields}
    for level in ("gen", "lhe"):
        assert_same_values(tops_of(events, level=level).values(), tops.values(), 1e-4)


def test_a_shower_keeps_d_and_tau_decays_are_covered(showered_file):
    events = nanoevents(showered_file)
    after, before = tops_of(events), tops_of(events, level="lhe")
    has_tau = ak.to_numpy(ak.any(abs(events.LHEPart.pdgId) == 15, axis=1))
    assert after.good.mean() > 0.999  # Pythia may give up on an event
    for chosen in (has_tau, ~has_tau):
        change = (after.values()["cos_phi"] - before.values()["cos_phi"])[chosen & after.good]
        # Unrelated leptons would give 0.8. In 150,000 events it is 0.087, and the mean is −0.001.
        assert change.std() < 0.12
        assert abs(change.mean()) < 0.001 + 3 * change.std() / np.sqrt(len(change))
    matched = ak.to_numpy(ttbar.attach(events).GenTTPair.status == 0)
    assert after.good[matched].all()
    assert (matched & has_tau).sum() > 10


def polar(particles):
    fields = {f: ak.to_numpy(particles[f]).astype(float) for f in ("pt", "eta", "phi", "mass")}
    return vector.array(fields).to_pxpypzenergy()


@pytest.mark.filterwarnings("ignore:Branch Photon_.* already exists")
def test_real_nanoaod_agrees_with_its_status_flags_and_with_lhepart(public):
    events = nanoevents(public / "nanoaod/NanoAODv5_sample.root")
    particles = events.GenPart
    last = particles[particles.hasFlags("isLastCopy")]
    hard = particles[particles.hasFlags("isHardProcess")]
    chosen = [last[last.pdgId == 6], last[last.pdgId == -6]]
    chosen += [hard[(hard.pdgId == s * 11) | (hard.pdgId == s * 13) | (hard.pdgId == s * 15)]
               for s in (-1, 1)]  # fmt: skip
    is_dilepton = ak.to_numpy((ak.num(chosen[2]) == 1) & (ak.num(chosen[3]) == 1))
    tops = tops_of(events)
    assert tops.good.tolist() == is_dilepton.tolist()
    assert is_dilepton.sum() == 102
    expected = system_by_the_book(*(polar(each[is_dilepton][:, 0]) for each in chosen))
    assert_same_values(tops.values(), expected, 1e-8, is_dilepton)

    # This LHEPart has no tops, no status and no mothers.
    rebuilt = tops_of(events, level="lhe")
    assert rebuilt.good.tolist() == is_dilepton.tolist()
    change = {name: (v - expected[name]) for name, v in rebuilt.columns().values.items()}
    # Pythia keeps a top's mass, and at worst NanoAOD's eight bits round it to 0.5 GeV.
    assert abs(change["top_mass"]).max() < 0.25
    assert abs(change["antitop_mass"]).max() < 0.25
    assert change["cos_phi"].std() < 0.12  # as for our own shower


@pytest.mark.parametrize(
    "name", ["nano_tt_v12", "nano_tt_v15", "nano_dy", "nanoAOD_2015_CMS_Open_Data_ttbar"]
)
def test_real_nanoaod_of_other_decays_has_no_tops(public, name):
    with uproot.open(public / f"nanoaod/{name}.root") as file:
        events = file["Events"].arrays(filter_name=["GenPart_*", "LHEPart_*"])
    for level in ("reco", "lhe") if "LHEPart_pt" in events.fields else ("reco",):
        assert (tops_of(events, level=level).status == Status.NO_CANDIDATE).all()


def lhe_tables(path):
    """Yield each event's codes, mothers and momenta, read from the text."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        for text in file.read().split("<event>")[1:]:
            header, *lines = text.strip().splitlines()
            table = np.loadtxt(lines[: int(header.split()[0])])
            yield table[:, 0], table[:, 2].astype(int) - 1, table[:, 6:10]


def converted(path, folder):
    convert_text("lhe", path, folder / "lhe.root", None, ())
    with uproot.open(folder / "lhe.root") as file:
        return file["Events"].arrays()


def test_an_lhe_file(data, tmp_path):
    path = data / "data/simulated/ttbar_lo_2k.lhe.gz"
    groups = ((5, -11, -13, 12, 14), (-5, 11, 13, -12, -14), (-11, -13), (11, 13))
    sums = np.array(
        [[p[np.isin(codes, group)].sum(axis=0) for group in groups]
         for codes, _, p in lhe_tables(path)]
    )  # fmt: skip
    expected = system_by_the_book(*(as_vectors(sums[:, i]) for i in range(4)))
    # The text has eleven digits.
    assert_same_values(tops_of(converted(path, tmp_path)).values(), expected, 1e-5)


def test_tops_beside_a_higgs_boson_that_gives_leptons_too(public, tmp_path):
    path = public / "lhe/ttH_tautau.lhe"
    is_dilepton = []
    for codes, mothers, _ in lhe_tables(path):
        # Its τ leptons decay through a W too.
        from_top = (abs(codes[mothers]) == 24) & (abs(codes[mothers[mothers]]) == 6)
        is_dilepton.append((np.isin(abs(codes), (11, 13, 15)) & from_top).sum() == 2)
    assert sum(is_dilepton) >= 5
    assert tops_of(converted(path, tmp_path)).good.tolist() == is_dilepton


def test_delphes_in_its_own_format(data):
    with uproot.open(data / "data/simulated/delphes_ttbar_30.root") as file:
        fields = ("PID", "Status", "M1", "PT", "Eta", "Phi", "Mass", "Px", "Py", "Pz", "E")
        names = [*(f"Particle.{field}" for field in fields), "Jet.PT"]
        events = file["Delphes"].arrays(filter_name=names)
    codes, status = events["Particle.PID"], events["Particle.Status"]
    p = np.stack([ak.flatten(events[f"Particle.{f}"]) for f in ("Px", "Py", "Pz", "E")], axis=1)
    p, codes, status = ak.to_numpy(p).astype(float), ak.flatten(codes), ak.flatten(status)
    # Pythia's status 62 is a top's last copy. Its first lepton of each charge is that of the W.
    tops = [p[ak.to_numpy((codes == code) & (status == 62))] for code in (6, -6)]
    leptons = []
    for sign in (-1, 1):
        signed = sign * events["Particle.PID"]
        within = ak.argmax((signed == 11) | (signed == 13), axis=1)
        starts = np.cumsum(ak.num(signed)) - ak.num(signed)
        leptons.append(p[ak.to_numpy(starts + within)])
    expected = system_by_the_book(*map(as_vectors, (*tops, *leptons)))
    # Single precision, of which a boost loses some.
    assert_same_values(tops_of(events).values(), expected, 1e-3)


def test_delphes_laid_out_as_nanoaod(data):
    events = nanoevents(data / "data/simulated/ttbar_delphes.root")
    # Its record is t, b, W, ℓ, ν and then their antiparticles.
    expected = system_by_the_book(*(polar(events.GenPart[:, row]) for row in (0, 5, 3, 8)))
    assert_same_values(tops_of(events).values(), expected, 1e-6)
