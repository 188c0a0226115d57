"""GenZZPol from the amplitudes, from an event's own partons, and from POWHEG's weights."""

import gzip

import awkward as ak
import numpy as np
import pytest
import uproot
from helpers import branches, four_leptons, friend, nanoevents, table, write_events

from coffea_pol import zz
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.inputs import event_text
from coffea_pol.workflows.run import run
from coffea_pol.workflows.simulate import simulate_zz
from coffea_pol.zz.training.labelled import read_labelled

LEPTONS = four_leptons(2, 40, m4l=220, rapidity=0.2)
IDS = ("UU", "LL", "LT", "TL", "TT", "LU", "UL", "LL-12", "UU-12")
# Negative weights, and ratios below 0 and above 1, as at NLO.
WEIGHTS = dict(zip(IDS, np.random.default_rng(0).normal(0.01, 0.02, (9, 40)).round(7), strict=True))
pytestmark = pytest.mark.usefixtures("quick")


def tags(name, number):
    return [f"<{name} id='{i}'> {w[number]:.9E} </{name}>" for i, w in WEIGHTS.items()]


def ml_text():
    lines = ["<MLEvents>"]
    for number, event in enumerate(LEPTONS):
        lines += ["<event>", *(" ".join(f"{x:.9E}" for x in p) for p in event)]
        lines += ["<rwgt>", *tags("weight", number), "</rwgt>", "</event>"]
    return "\n".join([*lines, "</MLEvents>", ""])


def lhe_text(short=False):
    lines = ['<LesHouchesEvents version="3.0">', "<header><initrwgt>"]
    lines += [*(f"<weight id='{i}'> about it </weight>" for i in IDS), "</initrwgt></header>"]
    lines += ["<init>", "2212 2212 6500 6500 0 0 1 1 -4 1", "2E-02 1E-04 1 1", "</init>"]
    for number, event in enumerate(LEPTONS):
        lines += ["<event>", f"4 1 {WEIGHTS['UU'][number]} 91.0 0.007 0.118"]
        for code, p in zip((-11, 11, -13, 13), event, strict=True):
            lines.append(f"{code} 1 0 0 0 0 {' '.join(map(str, p))} 0 0 9")
        listed = ["<weights>", *(str(w[number]) for w in WEIGHTS.values()), "</weights>"]
        lines += [*(listed if short else ["<rwgt>", *tags("wgt", number), "</rwgt>"]), "</event>"]
    return "\n".join([*lines, "</LesHouchesEvents>", ""])


def labelled(path, content=None, **options):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    options = {"labels": "weights", "overwrite": True, **options}
    summary = run("zz", [path], path.parent / "out", **options)
    return friend(path.parent / "out"), summary


FORMS = {
    "a.ml": ml_text(),
    "crlf.ml": "\ufeff" + ml_text().replace("\n", "\r\n").replace("'", '"').replace("E-0", "D-0"),
    "a.ml.gz": gzip.compress(ml_text().encode()),
    "a.lhe": lhe_text(),
    "short.lhe": lhe_text(short=True),
}


@pytest.mark.parametrize("name", FORMS)
def test_powheg_weights_become_unclipped_ratios(tmp_path, name, monkeypatch):
    monkeypatch.setattr(event_text, "_BLOCK_BYTES", 3000)
    columns, summary = labelled(tmp_path / name, FORMS[name])
    expected = {state: WEIGHTS[state] / WEIGHTS["UU"] for state in IDS[1:7]}
    expected["LL_12"] = WEIGHTS["LL-12"] / WEIGHTS["UU-12"]
    assert expected["LL"].min() < 0 < 1 < expected["LL"].max()
    for state, ratio in expected.items():
        np.testing.assert_allclose(columns[f"GenZZPol_{state}"], ratio, rtol=1e-6)
    selected, sums = columns["ZZPol_status"] == 0, summary["sums_of_weights"]["selected"]
    for state in IDS[1:]:
        total = WEIGHTS[state][selected].sum()
        assert sums[state.replace("-", "_")]["sumw"] == pytest.approx(total, abs=1e-6)


def test_an_ml_file_needs_the_number_generated_for_a_cross_section(tmp_path):
    summary = labelled(tmp_path / "a.ml", ml_text())[1]
    assert "cross_sections_fb" not in summary["results"]
    assert any("--generated-events" in note for note in summary["notes"])
    columns, summary = labelled(tmp_path / "a.ml", generated_events=100)
    weights = np.append(WEIGHTS["UU"] * (columns["ZZPol_status"] == 0), np.zeros(60))
    found = summary["results"]["cross_sections_fb"]["UU"]
    assert found == pytest.approx({"value": 1e3 * weights.mean(), "error": 1e2 * weights.std()})
    with pytest.raises(ConfigError, match="hold 40 events"):
        labelled(tmp_path / "a.ml", generated_events=10)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ml_text().replace("id='UU'", "id='XX'"), "no weight 'UU'"),
        (ml_text().replace(tags("weight", 7)[1], ""), "not every event has one weight 'LL'"),
        (ml_text().replace(f" {LEPTONS[4, 1, 3]:.9E}", ""), "event 5 has 15 numbers"),
        (ml_text().replace(f"{LEPTONS[2, 0, 3]:.9E}", "900"), "event 3 .* order must be"),
        (ml_text()[:-300], "cut short after 39"),
        (ml_text() * 2, "joined together"),
        (lhe_text().replace("id='LL'", "id='7'"), "no branch LHEWeight_LL"),
        (lhe_text().replace("id='UU-12'", "id='7'"), "LL_12 needs the weight UU_12"),
        (lhe_text(True).replace(f"\n{WEIGHTS['TT'][3]}\n", "\n"), "weights of the header"),
    ],
    ids=lambda value: value[:20],
)
def test_damaged_weights_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=f"events.txt: .*{message}"):
        labelled(tmp_path / "events.txt", text)


def test_weights_may_have_any_name_or_place(tmp_path, zz_file):
    renamed = lhe_text().replace("id='LL'", "id='1001'")
    sources = {"UU": "genWeight", "LL": "LHEWeight_1001"}
    columns, _ = labelled(tmp_path / "a.lhe", renamed, label_weights=sources)
    np.testing.assert_allclose(columns["GenZZPol_LL"], WEIGHTS["LL"] / WEIGHTS["UU"], rtol=1e-6)
    assert "GenZZPol_interference" not in columns

    events = branches(zz_file)
    listed = np.column_stack([events[f"BornPol_{state}"].to_numpy() for state in ("TT", "LL")])
    listed[5, 1] = np.nan
    path = write_events(
        tmp_path / "b.root", {**events, "Reweight": ak.from_regular(ak.Array(listed))}
    )
    columns, _ = labelled(path, label_weights={"UU": 1, "LL": "Reweight[1]"})
    np.testing.assert_array_equal(columns["GenZZPol_LL"], np.nan_to_num(listed[:, 1]))
    assert columns["GenZZPol_status"][5] == zz.Status.BAD_INPUT
    with pytest.raises(InputError, match=r"element Reweight\[2\]"):
        labelled(path, label_weights={"UU": 1, "LL": "Reweight[2]"})


def test_own_partons_give_the_ratios_that_the_generator_stored(zz_file, tmp_path):
    events = zz.attach(nanoevents(zz_file), labels="born")
    events = events[events.GenZZPol.channel == 0]
    assert np.abs(table(events.GenZZPol) - table(events.BornPol)).max() < 2e-3

    # Old NanoAOD has only the outgoing particles, and the partons' codes elsewhere.
    old = branches(zz_file)
    partons = ak.to_numpy(old["LHEPart_pdgId"][:, :2]).copy()
    partons[0] = 21, 2
    del old["LHEPart_incomingpz"]
    with pytest.raises(InputError, match="incoming partons"):
        labelled(write_events(tmp_path / "a.root", old), labels="born")
    old |= {"Generator_id1": partons[:, 0], "Generator_id2": partons[:, 1]}
    columns, _ = labelled(write_events(tmp_path / "a.root", old), labels="born")
    assert columns["GenZZPol_status"][0] == zz.Status.NO_CANDIDATE
    assert np.median(np.abs(columns["GenZZPol_LL"] - old["BornPol_LL"])) < 1e-6


@pytest.mark.parametrize("order", ["lo", "nlo"])
def test_amplitude_labels_are_those_of_zz_label(zz_file, order):
    events = nanoevents(zz_file)
    leptons = zz.select(events, level="gen")
    chosen = ~ak.is_none(leptons) & (zz.label(leptons).status == 0)
    found = zz.attach(events, labels=order).GenZZPol[chosen]
    difference = table(found) - table(zz.label(leptons[chosen], order))
    assert np.quantile(np.abs(difference), 0.99) < 1e-6


def test_labels_asked_for_are_never_left_out(tmp_path):
    with pytest.raises(InputError, match="--process qqZZ"):
        labelled(tmp_path / "a.lhe", lhe_text(), labels="nlo")


def test_training_labels_follow_the_bosons_as_reconstructed(zz_file, tmp_path):
    """r_LT ∝ sin²θ₁*, so it is small where the first boson's lepton is along the axis."""
    events = read_labelled([zz_file], {"chunk_size": 900}).events
    assert (np.diff(events.entry) > 0).all()
    cos = events.features()["cos_theta_star_1"]
    assert events.ratios["LT"][np.abs(cos) > 0.98].max() < 0.25 * events.ratios["TL"].max()
    assert events.ratios["LT"][np.abs(cos) > 0.98].mean() < 0.012


def test_the_shower_boosts_the_leptons_and_keeps_the_hard_process(tmp_path):
    pytest.importorskip("pythia8mc")
    for name in ("a", "b"):
        simulate_zz(tmp_path / f"{name}.root", 1500, seed=3, channel="all", shower=True)
    events = nanoevents(tmp_path / "a.root")
    with uproot.open(tmp_path / "b.root") as again:
        assert ak.all(again["Events/GenPart_pt"].array() == events.GenPart.pt)
    after, before = (
        zz.features(record[:, 4:], ["pt4l", "m4l", "m_z1"])
        for record in (events.GenPart, events.LHEPart)
    )
    for mass in ("m4l", "m_z1"):
        np.testing.assert_allclose(after[mass], before[mass], rtol=1e-4)
    assert ak.max(before.pt4l) < 0.01
    # The Sudakov peak of a 200–300 GeV quark pair.
    assert 10 < np.median(ak.to_numpy(after.pt4l, allow_missing=False)) < 25
    labels = zz.attach(events, labels="truth").GenZZPol
    mixed = labels.channel == 0
    assert np.abs(table(labels[mixed]) - table(events.BornPol[mixed])).max() < 2e-3
