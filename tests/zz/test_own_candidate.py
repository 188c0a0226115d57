"""A user's own four leptons, in `attach`, hooks and templates; and named sets of columns."""

import json
import runpy
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from helpers import four_leptons, friend, nanoevents, table, vectors, write_events

from coffea_pol import ttbar, zz
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.workflows.run import run
from coffea_pol.workflows.templates import templates

EXAMPLE = Path(__file__).parents[2] / "processors/zz_own_candidate.py"
LEPTONS = ("l1plus", "l1minus", "l2plus", "l2minus")
# The muons come first, and the first pair starts with its negative lepton.
CODES = [13, -13, -11, 11]


@pytest.fixture(autouse=True)
def _in_empty_folder(monkeypatch, tmp_path, quick):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(EXAMPLE))


def made_up(codes=CODES, **kinematics):
    momenta = four_leptons(3, count=4, **kinematics)
    return ak.from_regular(vectors(momenta, pdgId=np.tile(codes, (4, 1))))


def scored(candidate, **options):
    return zz.attach(ak.zip({"event": np.arange(4)}), candidate=candidate, **options).ZZPol


def test_the_pairs_stay_the_users():
    candidate = made_up(masses=(65, 91), m4l=170)  # fails our cuts, and is below the threshold
    found = scored(candidate)
    assert [found[name][0] for name in LEPTONS] == [1, 0, 2, 3]
    assert (found.channel[0], found.flavour_z1[0]) == (0, 13)
    assert found.m_z1.tolist() == pytest.approx([65] * 4)
    expected = zz.predict(candidate[:, [1, 0, 2, 3]], at_threshold=True)
    np.testing.assert_allclose(table(found), table(expected), atol=1e-4)
    ordered = zz.select(ak.zip({"event": np.arange(4)}), candidate=candidate)
    assert ordered.pdgId[0].tolist() == [-13, 13, -11, 11]
    for flavour, channel in ((11, "4e"), (13, "4mu")):
        found = scored(made_up([-flavour, flavour, flavour, -flavour], masses=(65, 91)))
        assert (zz.CHANNELS[found.channel[0]], round(found.m_z1[0])) == (channel, 65)
        assert [found[name][0] for name in LEPTONS] == [0, 1, 3, 2]


def test_the_ways_of_having_no_candidate():
    candidate = made_up()
    has_one = np.array([True, False, True, False])
    expected = ak.mask(scored(candidate).LL, has_one).tolist()
    emptied = candidate[ak.broadcast_arrays(has_one, candidate.pdgId)[0]]
    three = candidate[has_one | (ak.local_index(candidate) > 0)]
    for form in (
        ak.mask(candidate, has_one),
        emptied,
        ak.pad_none(emptied, 4),
        ak.pad_none(three, 4, clip=True),
        [ak.mask(candidate[:, 0], has_one), *(candidate[:, place] for place in (1, 2, 3))],
        (emptied[:, :2], emptied[:, 2:]),
    ):
        found = scored(form)
        assert (found.LL.tolist(), found.status.tolist()) == (expected, [0, 1, 0, 1])
    assert scored(three, mask=has_one).status.tolist() == [0, 5, 0, 5]
    assert scored([None, [], None, []]).status.tolist() == [1] * 4
    broken = ak.with_field(candidate, candidate.px * np.where(has_one, 1, np.nan), "px")
    assert scored(broken).status.tolist() == [0, 3, 0, 3]
    assert scored(made_up(masses=(40, 91))).status.tolist() == [2] * 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda four: four[:, :3], "entry 0 has 3 leptons"),
        (lambda four: four[:, [0, 1, 2, 3, 0]], "has 5 leptons"),
        (lambda four: four[:, [0, 2, 1, 3]], "two flavours"),
        (lambda four: made_up([13, 13, -13, -13]), "equal charges"),
        (lambda four: made_up([15, -15, 11, -11]), "the code 15"),
        (lambda four: four[:, [0, 1, 1, 0]], "same lepton in both bosons"),
        (lambda four: ak.without_field(four, "pdgId"), "no field pdgId"),
        (lambda four: four[:, 0], "one list of leptons for each event"),
        (lambda four: four[:3], "has 3 entries for 4 events"),
        (lambda four: made_up(m4l=260e3, masses=(91e3, 91e3)), "GeV"),
    ],
)
def test_a_wrong_candidate_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        scored(change(made_up()))


def muons_first(events):
    leptons = ak.concatenate([events.Muon, events.Electron], axis=1)
    is_2e2mu = (ak.num(events.Muon) == 2) & (ak.num(events.Electron) == 2)
    return ak.mask(leptons, is_2e2mu)


@pytest.mark.parametrize("mode", ["virtual", "dask"])
def test_a_concatenation_of_nanoevents(zz_file, mode):
    if mode == "dask":
        pytest.importorskip("dask_awkward")
    events = nanoevents(zz_file, mode)
    candidate = muons_first(events)
    events = zz.attach(events, candidate=candidate, name="Mine")
    events = zz.attach(events, candidate=[candidate[:, n] for n in range(4)], name="Members")
    found = zz.attach(events)[["ZZPol", "ZZPol_Mine", "ZZPol_Members"]]
    ours, mine, members = ak.unzip(found.compute() if mode == "dask" else found)
    assert mine.tolist() == members.tolist()
    both = ak.fill_none(ours.channel == 0, False)
    assert 500 < ak.sum(both) < ak.sum(mine.status == 0)
    assert mine.m_z1[both].tolist() == ours.m_z2[both].tolist()
    # Exchanging the bosons exchanges LT and TL, within the model's accuracy of about 0.01.
    assert np.abs(table(mine[both]) - table(ours[both])[:, [0, 2, 1, 3]]).mean() < 0.01


def test_named_sets_lie_side_by_side(zz_file):
    events = zz.attach(nanoevents(zz_file, metadata={"sqrt_s": 13600}))
    muons = ak.with_field(events.Muon, 1.02 * events.Muon.pt, "pt")
    named = zz.attach(zz.attach(events, muons=muons, name="Up"), labels="nlo", name="exact")
    assert set(named.fields) - set(events.fields) == {"ZZPol_Up", "ZZPol_exact", "GenZZPol_exact"}
    assert named.ZZPol_Up.tolist() == zz.attach(events, muons=muons).ZZPol.tolist()
    assert set(named.ZZPol_exact.sqrt_s) == {13600}
    for field, other in (("ZZPol", "ZZPol_Up"), ("GenZZPol", "GenZZPol_exact")):
        assert named[field].tolist() == events[field].tolist() != named[other].tolist()
    for name in ("", "a.b", "up\n", 1):
        with pytest.raises(ConfigError, match="name must be"):
            zz.attach(events, name=name)
    with pytest.raises(ConfigError, match="already have a column ZZPol_LL"):
        zz.attach(ak.with_field(events, 0.0, "ZZPol_LL"), name="LL")


def test_a_named_pairing_has_its_own_truth(ttbar_file):
    events = nanoevents(ttbar_file)[:500]
    jets = events.Jet[:, ::-1]
    named = ttbar.attach(ttbar.attach(events), jets=jets, name="Reversed")
    alone = ttbar.attach(events, jets=jets)
    for field in ("TTPair", "GenTTPair"):
        assert named[f"{field}_Reversed"].tolist() == alone[field].tolist() != named[field].tolist()


@pytest.fixture(scope="module")
def radiating(zz_columns):
    """Our sample, in which the first muon of each event gave a tenth of its pT to a photon."""
    pt = zz_columns["Muon_pt"]
    photons = {
        "pt": 0.1 * pt[:, :1],
        "eta": zz_columns["Muon_eta"][:, :1],
        "phi": zz_columns["Muon_phi"][:, :1],
        "dROverEt2": 0 * pt[:, :1],
        "relIso03": 0 * pt[:, :1],
        "muonIdx": ak.local_index(pt[:, :1]),
    }
    changed = {f"FsrPhoton_{name}": values for name, values in photons.items()}
    changed["Muon_pt"] = ak.where(ak.local_index(pt) == 0, 0.9 * pt, pt)
    return zz_columns | changed


def test_the_example_scores_all_its_candidates(example, radiating, zz_file):
    events = nanoevents(write_events("fsr.root", radiating))
    candidate = example["objects"](events)["candidate"]
    found = zz.attach(events, candidate=candidate).ZZPol
    has_one = ak.to_numpy(~ak.is_none(candidate))
    assert ak.to_numpy(found.status == 0).tolist() == has_one.tolist()
    four = candidate[has_one]
    np.testing.assert_allclose(found.m_z1[has_one], (four[:, 0] + four[:, 1]).mass, rtol=1e-3)
    # The photons are recovered, so m4l is that of the sample before it radiated.
    before = zz.attach(nanoevents(zz_file)).ZZPol
    both = has_one & (before.status == 0)
    np.testing.assert_allclose(found.m4l[both], before.m4l[both], rtol=1e-3)
    assert ak.sum(both) < 0.9 * has_one.sum()

    summary = run("zz", "fsr.root", "out", hook=f"{EXAMPLE}:objects")
    assert summary["events_selected"] == has_one.sum()
    assert friend(Path("out"))["ZZPol_LL"].tolist() == ak.fill_none(found.LL, 0).tolist()


def test_the_example_fills_its_variations(example, radiating):
    events = nanoevents(write_events("fsr.root", radiating))
    shapes = example["LongitudinalTemplates"]().process(events)["shapes"]
    totals = {name: shapes[name, sum].value for name in shapes.axes["variation"]}
    assert len(totals) == 9
    for flavour in ("electron", "muon"):
        assert totals[f"{flavour}_idDown"] < totals["Nominal"] < totals[f"{flavour}_idUp"]
    for name in example["SCALES"]:
        assert totals[name] == pytest.approx(totals["Nominal"], rel=0.01)
    assert shapes["ElectronScaleUp", :] != shapes["Nominal", :]


def signal_sums(file, hook, shift=None):
    config = {
        "luminosity": 300,
        "signal": {"files": file, "cross_section": 0.05, "is_skim": False},
        "observable": {"axes": "m_z1", "edges": [60, 89, 92, 120]},
        "variations": {"momenta": {"scale": {"up": {"muons": shift}}} if shift else {}},
    }
    templates(config, "out", hook=hook, overwrite=True)
    return json.loads(Path("out/templates.json").read_text())["samples"]["signal"]["sums"]


def test_a_candidate_follows_a_shift(radiating):
    shifted_pt = 1.02 * ak.values_astype(radiating["Muon_pt"], float)
    file = write_events("a.root", radiating | {"Muon_ptUp": shifted_pt})
    hook = f"{EXAMPLE}:objects"
    expected = signal_sums(write_events("b.root", radiating | {"Muon_pt": shifted_pt}), hook)
    for shift in (1.02, "ptUp"):
        sums = signal_sums(file, hook, shift)
        np.testing.assert_allclose(sums["momenta/scale/up"], expected["nominal"], rtol=1e-6)
        assert not np.allclose(sums["momenta/scale/up"], sums["nominal"], rtol=0.1)


HOOKS = """
import awkward as ak
import numpy as np

def of(events, pt):
    muons = ak.with_field(events.Muon, pt, "pt")
    four = ak.concatenate([muons, events.Electron], axis=1)
    return muons, ak.mask(four, (ak.num(muons) == 2) & (ak.num(four) == 4))

def unreachable(events):
    return {"candidate": of(events, events.Muon.corrected_pt)[1]}

def with_muons(events):
    return dict(zip(("muons", "candidate"), of(events, events.Muon.corrected_pt)))

def noisy(events):
    return {"candidate": of(events, events.Muon.pt * np.random.normal(1, 1e-4, len(events)))[1]}
"""


def test_a_candidate_that_cannot_follow_a_shift_is_refused(zz_columns):
    pt = zz_columns["Muon_pt"]
    more = {"Muon_corrected_pt": pt, "Muon_ptUp": 1.02 * pt}
    file = write_events("a.root", {k: v[:400] for k, v in (zz_columns | more).items()})
    Path("own.py").write_text(HOOKS)
    for shift in (1.02, "ptUp"):
        with pytest.raises(ConfigError, match=r"its candidate, .* would miss the variation"):
            signal_sums(file, "own.py:unreachable", shift)
    with pytest.raises(ConfigError, match="another candidate each time"):
        signal_sums(file, "own.py:noisy", 1.02)
    sums = signal_sums(file, "own.py:with_muons", 1.02)
    assert sums["momenta/scale/up"] != sums["nominal"]
