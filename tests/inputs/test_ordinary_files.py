"""Delphes, open data, skims and ntuples give what the same events give as NanoAOD."""

from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from coffea.nanoevents import DelphesSchema, NanoEventsFactory
from helpers import add_runs, branches, friend, write_events

from coffea_pol import ttbar, zz
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.workflows.run import run

pytestmark = pytest.mark.usefixtures("quick", "command")
MAPS = Path(__file__).parents[2] / "datasets/column_maps"
# The networks work in float32, whose step near 1 is 1e-7, and this allows a hundred such steps.
# Rounding the momenta in another unit or other coordinates moves these scores by up to 4e-7.
SCORE_ROUNDING = 1e-5


@pytest.fixture(scope="module")
def pairs(zz_columns):
    """Simulated boson pairs, without the branches that mark this package's files."""
    return {k: v[:400] for k, v in zz_columns.items() if not k.startswith("CoffeaPol")}


@pytest.fixture(scope="module")
def tops(ttbar_file):
    """Simulated top pairs."""
    return {k: v[:600] for k, v in branches(ttbar_file).items()}


def assert_as_nanoaod(analysis, columns, names, **settings):
    """Require that the run in `out` gave what `attach` gives on these NanoAOD columns."""
    expected = analysis.attach(ak.Array(columns), **settings)
    found = friend(Path("out"))
    for name in names:
        values = ak.fill_none(expected[tuple(name.split("_", 1))], 0)
        assert np.count_nonzero(values) > 20
        np.testing.assert_allclose(found[name], values, atol=SCORE_ROUNDING, err_msg=name)


def as_atlas(columns, per_gev, energy):
    """Convert to ATLAS's open data, with `per_gev` units in a GeV and this name for energy."""

    def both(field):
        return ak.concatenate([columns[f"Electron_{field}"], columns[f"Muon_{field}"]], axis=1)

    count = len(columns["run"])
    table = {"channelNumber": np.full(count, 105_200), "mcWeight": np.ones(count)}
    table |= {"eventNumber": columns["event"], "lep_charge": both("charge")}
    table |= {"lep_type": abs(both("pdgId")), "lep_eta": both("eta"), "lep_phi": both("phi")}
    table["lep_pt"] = per_gev * both("pt")
    table[f"lep_{energy}"] = table["lep_pt"] * np.cosh(both("eta"))
    if "Jet_pt" in columns:
        pt, eta, mass = (columns[f"Jet_{field}"] for field in ("pt", "eta", "mass"))
        table |= {"jet_pt": per_gev * pt, "jet_eta": eta, "jet_phi": columns["Jet_phi"]}
        table[f"jet_{energy}"] = per_gev * np.hypot(pt * np.cosh(eta), mass)
    return table


@pytest.mark.parametrize(
    ("tree", "per_gev", "energy", "number", "sqrt_s"),
    [
        ("mini", 1000, "E", 195_847, 8000),
        ("mini", 1000, "E", 284_500, 13000),
        ("analysis", 1, "e", 284_500, 13000),
    ],
)
def test_each_release_of_atlas_open_data(pairs, tree, per_gev, energy, number, sqrt_s):
    table = as_atlas(pairs, per_gev, energy) | {"runNumber": np.full(400, number)}
    assert run("zz", [write_events("a.root", table, tree)], "out")["sqrt_s"] == [sqrt_s]
    assert_as_nanoaod(zz, pairs, ["ZZPol_LL"], sqrt_s=sqrt_s)


@pytest.mark.parametrize("release", [2016, 2025])
def test_the_jets_and_met_of_atlas_open_data(tops, command, release):
    tag = tops["Jet_btagDeepFlavB"]
    met = tops["MET_pt"]
    if release == 2016:
        table = as_atlas(tops, 1000, "E") | {"jet_MV1": tag, "met_et": 1000 * met}
    else:
        table = as_atlas(tops, 1, "e") | {"jet_btag_quantile": 1 + 4 * tag, "met": met}
    table |= {"runNumber": np.full(600, 195_847), "met_phi": tops["MET_phi"], "jet_other": 1 - tag}
    run("ttbar", [write_events("a.root", table, "mini")], "out")
    assert_as_nanoaod(ttbar, tops, ["TTPair_score"])
    options = ["--btag", "jet_other", 0.3, "--set", "cuts.tags_min=1"]
    assert command("ttbar", "a.root", *options, "-o", "out", "--overwrite") == 0
    flipped = tops | {"Jet_btagDeepFlavB": 1 - tag}
    assert_as_nanoaod(ttbar, flipped, ["TTPair_score"], cuts={"tags_min": 1})


def test_cms_outreach_simulation(pairs):
    lost = ("genWeight", "LHE", "Born", "cutBased", "looseId", "mediumId", "Flags", "IdxMother")
    file = write_events(
        "a.root", {k: v for k, v in pairs.items() if not any(part in k for part in lost)}
    )
    summary = run("zz", [file], "out", process="qqZZ", cross_section=1, luminosity=1)
    assert_as_nanoaod(zz, pairs, ["ZZPol_LL", "GenZZPol_LL"], process="qqZZ", sqrt_s=8000)
    # 1 pb times 1 fb⁻¹ is 1000 events, which 400 unweighted ones stand for.
    assert summary["results"]["yields"]["all"]["value"] == 2.5 * summary["events_selected"]
    with pytest.raises(InputError, match="no branch Muon_looseId"):
        run("zz", [file], "named", muon_id={"looseId": {"min": 1}})
    # Real NanoAOD that has lost its weights is not taken for it.
    bare = write_events("b.root", {k: v for k, v in pairs.items() if k != "genWeight"})
    with pytest.raises(InputError, match="no branch genWeight"):
        run("zz", [bare], "bare")


def test_a_skim_without_electrons(pairs):
    file = write_events("a.root", {k: v for k, v in pairs.items() if "Electron" not in k})
    run("zz", [file], "out")
    none = {k: v[:, :0] for k, v in pairs.items() if "Electron" in k}
    assert_as_nanoaod(zz, pairs | none, ["ZZPol_LL"])
    with pytest.raises(InputError, match="no branch Elektron_pt"):
        run("zz", [file], "typo", electron_collection="Elektron")
    partly = write_events("b.root", {k: v for k, v in pairs.items() if k != "Electron_pt"})
    with pytest.raises(InputError, match="no branch Electron_pt"):
        run("zz", [partly], "partly")


def write_delphes(path, columns):
    """Write NanoAOD columns as Delphes does, adding a hadron that decays to a muon pair."""
    count = len(columns["genWeight"])
    names = {"pt": "PT", "eta": "Eta", "phi": "Phi", "mass": "Mass", "charge": "Charge"}
    names |= {"pdgId": "PID", "status": "Status", "genPartIdxMother": "M1", "btagDeepFlavB": "BTag"}
    size = len(columns["GenPart_pt"][0])
    added = {
        "PID": [2212, 443, 13, -13],
        "Status": [4, 2, 1, 1],
        "M1": [-1, size, size + 1, size + 1],
    }
    added |= {
        "PT": [0, 1, 45.6, 45.6],
        "Eta": [9, 0, 0, 0],
        "Phi": [0, 0, 0, 3.14],
        "Mass": [1, 3, 0, 0],
    }
    groups = {"Event": ak.zip({"Weight": ak.singletons(ak.Array(columns["genWeight"]))})}
    for ours, theirs in (
        ("Electron", "Electron"),
        ("Muon", "Muon"),
        ("Jet", "Jet"),
        ("GenPart", "Particle"),
    ):
        fields = {
            name: columns[f"{ours}_{k}"] for k, name in names.items() if f"{ours}_{k}" in columns
        }
        if ours == "GenPart":
            fields = {k: ak.concatenate([v, [added[k]] * count], axis=1) for k, v in fields.items()}
        elif ours == "Jet" and fields:  # the second bit is another working point
            fields["BTag"] = ak.values_astype(fields["BTag"], np.uint32) + 2
        else:
            fields.pop("Mass", None)
        if fields:
            groups[theirs] = ak.zip(fields)
    if "MET_pt" in columns:
        met = {"MET": columns["MET_pt"], "Phi": columns["MET_phi"]}
        groups["MissingET"] = ak.zip({k: ak.singletons(v) for k, v in met.items()})
    with uproot.recreate(path) as file:
        file.mktree("Delphes", groups, field_name=lambda outer, inner: f"{outer}.{inner}")
    return path


def test_delphes_with_weights_and_truth(pairs, tops):
    summary = run("zz", [write_delphes("zz.root", pairs)], "out", process="qqZZ")
    assert_as_nanoaod(zz, pairs, ["ZZPol_LL", "GenZZPol_LL"], process="qqZZ")
    assert summary["sums_of_weights"]["generator"] == pytest.approx(ak.sum(pairs["genWeight"]))
    found = run("ttbar", [write_delphes("tt.root", tops)], "out", overwrite=True)
    assert_as_nanoaod(ttbar, tops, ["TTPair_score"])
    expected = run("ttbar", [write_events("nano.root", tops)], "nano")
    assert found["results"]["purity"] == expected["results"]["purity"]


def test_files_that_delphes_wrote(data):
    file = data / "data/simulated/delphes_zz_30.root"
    Path("own.py").write_text(
        "def objects(events):\n    return {'muons': events.Muon[events.Muon.pt > 5]}\n"
    )
    assert run("zz", [file], "out", process="qqZZ")["sqrt_s"] == [13000]
    run("zz", [file], "hooked", process="qqZZ", hook="own.py:objects")
    events = NanoEventsFactory.from_root({str(file): "Delphes"}, schemaclass=DelphesSchema).events()
    events = zz.attach(events, process="qqZZ")
    found = friend(Path("out"))
    for other in (friend(Path("hooked"))["ZZPol_LL"], ak.fill_none(events.ZZPol.LL, 0)):
        np.testing.assert_array_equal(other, found["ZZPol_LL"])
    # The dressed leptons have the mass of the hard process, but for photons beyond the cone.
    incoming = abs(events.Particle.Pz[events.Particle.Status == 21])
    ratio = ak.drop_none(events.GenZZPol.m4l / (2 * np.sqrt(ak.prod(incoming, axis=1))))
    assert len(ratio) > 20
    assert np.median(ratio) == pytest.approx(1, abs=1e-3)
    assert ak.all(ratio < 1.01)

    for level in ("reco", "gen"):
        file = data / "data/simulated/delphes_ttbar_30.root"
        summary = run("ttbar", [file], level, level=level, cuts={"tags_min": 0})
        assert summary["sqrt_s"] == [14000]
        # The shipped models give 1 and 0.8 ± 0.1 on these few events. This is one error below.
        assert summary["results"]["purity"]["given_true_jets"]["value"] > 0.7


def test_the_other_public_files(public):
    other = public / "other"
    (muons,) = other.glob("Run2012*")
    assert run("zz", [muons], "muons")["sqrt_s"] == [8000]

    file = other / "PHYSLITE_example.root"
    summary = run("zz", [file], "physlite", column_map=MAPS / "physlite.toml")
    with uproot.open(file) as stored:
        nominal = stored["CollectionTree"]["EventInfoAuxDyn.mcEventWeights"].array()[:, 0]
    # The expected sum is made in float32, whose step is 1e-7 of the value.
    assert summary["sums_of_weights"]["generator"] == pytest.approx(ak.sum(nominal), rel=1e-6)

    # The 40 events with two pairs were counted for the files' own README.
    cuts = {"zz": {"electron_eta_max": 2.5, "muon_eta_max": 2.4}, "ttbar": {"tags_min": 0}}
    for analysis, column in (("zz", "ZZPol_LL"), ("ttbar", "TTPair_score")):
        for name, layout in (("HZZ", "cms_tutorial"), ("HZZ-objects", "cms_tutorial_objects")):
            options = {"column_map": MAPS / f"{layout}.toml", "cuts": cuts[analysis]}
            summary = run(
                analysis, [other / f"uproot-{name}.root"], name, overwrite=True, **options
            )
            pairs = summary["cutflow"].get("two same-flavour opposite-charge pairs", {"events": 40})
            assert pairs["events"] == 40
        flat, objects = (friend(Path(name))[column] for name in ("HZZ", "HZZ-objects"))
        assert flat.any()
        np.testing.assert_allclose(flat, objects, atol=SCORE_ROUNDING)


def test_a_column_map_with_lists_members_and_slots(tops):
    two = (ak.num(tops["Muon_pt"]) == 2) & (ak.num(tops["Jet_pt"]) == 2)
    columns = {k: v[two] for k, v in tops.items()}
    table = {
        "met": ak.singletons(columns["MET_pt"]),
        "phis": ak.concatenate(
            [ak.singletons(v) for v in (0 * columns["MET_phi"], columns["MET_phi"])], 1
        ),
        "weights": ak.Array([[7.0, 2.0]] * len(columns["run"])),
        "jets": ak.zip(
            {"p": ak.zip({k: columns[f"Jet_{k}"] for k in ("pt", "eta", "phi", "mass")})}
        ),
        "tags": columns["Jet_btagDeepFlavB"],
        "firstId": columns["Muon_pdgId"][:, 0],
        "secondId": columns["Muon_pdgId"][:, 1],
        **{f"l{n}{k}": columns[f"Muon_{k}"][:, n] for n in (0, 1) for k in ("pt", "eta", "phi")},
    }
    with uproot.recreate("a.root") as file:
        file.mkrntuple("t", ak.Array(table))
    text = """
        weight = "weights[1]"
        btag_threshold = 0.3
        met = { pt = "met", phi = "phis[1]" }
        [jets]
        pt = "jets.p.pt"
        eta = "jets.p.eta"
        phi = "jets.p.phi"
        mass = "jets.p.mass"
        btag = "tags"
        [leptons]
        slots = ["0", "1"]
        pt = "l{}pt"
        eta = "l{}eta"
        phi = "l{}phi"
        pdgId = ["firstId", "secondId"]
    """
    Path("map.toml").write_text(text)
    summary = run("ttbar", ["a.root"], "out", column_map="map.toml", cuts={"tags_min": 0})
    assert_as_nanoaod(ttbar, columns, ["TTPair_score"], cuts={"tags_min": 0})
    assert summary["sums_of_weights"]["generator"] == 2 * summary["events_read"]
    for old, new, kind, message in (
        ("phis[1]", "phis", InputError, r"Name an element, as in phis\[0\]"),
        ("p.mass", "p.fM", InputError, "fM is not among the members"),
        ('"secondId"', '"secondId", "x"', ConfigError, "3 columns for 2 slots"),
    ):
        Path("map.toml").write_text(text.replace(old, new))
        with pytest.raises(kind, match=message):
            run("ttbar", ["a.root"], "wrong", column_map="map.toml")


def test_a_near_miss_points_to_the_column_map(pairs, command):
    table = as_atlas(pairs, 1, "energy") | {"runNumber": pairs["run"]}
    renamed = {k.replace("_eta", "_Eta"): v for k, v in pairs.items()}
    for name, columns in (("atlas", table), ("nano", renamed)):
        write_events(f"{name}.root", columns)
        assert "--column-map" in command("zz", f"{name}.root", "-o", name)


def test_any_version_in_the_header_and_a_tree_of_any_name(pairs):
    file = add_runs(write_events(Path("a.root"), pairs, "selected"), genEventSumw=1.0)
    content = bytearray(file.read_bytes())
    # The sign bit: uproot takes any version below a million for a small file's.
    content[4] = 0x80
    file.write_bytes(content)
    run("zz", [file], "out")
    assert_as_nanoaod(zz, pairs, ["ZZPol_LL"])
