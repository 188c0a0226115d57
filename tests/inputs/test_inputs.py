"""LHE files and flat tables, clean and damaged."""

import gzip
import itertools
import re

import awkward as ak
import numpy as np
import pytest
from helpers import assert_same_columns, branches, friend, vectors, write_events
from lhe_files import CODES, LEPTONS, lhe_text

from coffea_pol import zz
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.inputs import event_text
from coffea_pol.physics import kinematics as kin
from coffea_pol.workflows.run import run

pytestmark = pytest.mark.usefixtures("quick")


def csv_text():
    """Write the events as CMS's four-lepton CSV, with event numbers beyond a double's digits."""
    fields = ("PID", "E", "px", "py", "pz", "Q")
    lines = [",".join(["Run", "Event", *(f"{f}{n}" for n in "1234" for f in fields)])]
    for number, event in enumerate(LEPTONS):
        cells = []
        for code, (px, py, pz, energy) in zip(CODES, event, strict=True):
            cells += [code, energy, px, py, pz, -np.sign(code)]
        lines.append(",".join(map(str, [194479, 2**53 + number, *cells])))
    return "\n".join(lines) + "\n"


def columns_of(path, content=None, **options):
    """Run a file, after writing any content to it, and return its friend and the summary."""
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    summary = run("zz", [path], path.parent / "out", overwrite=True, **options)
    return friend(path.parent / "out"), summary


def assert_scored(columns, sqrt_s, prefix="ZZPol"):
    """Require the √s, and the ratios that `predict` gives for the same leptons."""
    good = columns[f"{prefix}_status"] == 0
    assert good.sum() > 20
    assert set(columns[f"{prefix}_sqrt_s"]) == {sqrt_s}
    expected = zz.predict(vectors(LEPTONS), sqrt_s=sqrt_s).LL[good]
    # The network works in float32, whose step near 1 is 1e-7. This allows a hundred such steps.
    np.testing.assert_allclose(columns[f"{prefix}_LL"][good], expected, atol=1e-5)


def test_lhe_gives_its_own_energy_weights_and_cross_section(tmp_path):
    columns, summary = columns_of(tmp_path / "a.lhe", lhe_text(), process="qqZZ")
    assert_scored(columns, 8000)
    assert_scored(columns, 8000, "GenZZPol")
    assert summary["level"] == "lhe"
    # The file has 29 events of weight 2 and one of −2, and states 0.02 pb, which is 20 fb.
    assert summary["sums_of_weights"]["generator"] == 56
    share = summary["sums_of_weights"]["selected"]["all"]["sumw"] / 56
    assert summary["results"]["cross_sections_fb"]["UU"]["value"] == pytest.approx(20 * share)
    with pytest.raises(InputError, match="only the level lhe"):
        columns_of(tmp_path / "a.lhe", level="reco")


LHE_FORMS = {
    "gzip": lambda t: gzip.compress(t.encode()),
    "CRLF": lambda t: t.replace("\n", "\r\n"),
    "Fortran exponents": lambda t: t.replace("E+", "D+").replace("E-", "D-"),
    "event attributes": lambda t: t.replace("<event>", '<event npLO="0">'),
    "trailing text": lambda t: t + "# random number state\n<event> & more",
    "version 1": lambda t: re.sub("<header>.*</header>|<rwgt>.*</rwgt>", "", t).replace(
        '"3.0"', '"1.0"'
    ),
    "misnested weight groups": lambda t: t.replace(
        "a < b",
        "<initrwgt><weightgroup><weight id='1'></weightgroup></weight><weightgroup></initrwgt>",
    ),
}


@pytest.mark.parametrize("form", LHE_FORMS)
def test_lhe_as_generators_write_it(tmp_path, form, monkeypatch):
    expected, _ = columns_of(tmp_path / "a.lhe", lhe_text())
    monkeypatch.setattr(event_text, "_BLOCK_BYTES", 1000)
    assert_same_columns(columns_of(tmp_path / "a.lhe", LHE_FORMS[form](lhe_text()))[0], expected)


def test_lhe_without_events(tmp_path):
    text = lhe_text().split("<event>")[0] + "</LesHouchesEvents>\n"
    assert columns_of(tmp_path / "a.lhe", text)[1]["events_read"] == 0


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda t: t[: len(t) // 2], "cut short after 14 events"),
        (lambda t: t.removesuffix("</LesHouchesEvents>\n"), "cut short after 30 events"),
        (lambda t: gzip.compress(t.encode())[:-200], "cannot be read to its end"),
        (lambda t: t + t, "several files"),
        (lambda t: t.replace("5 1 -2.0", "6 1 -2.0"), "event 4 does not have the particle lines"),
        (lambda t: t.replace("</event>", "", 1), "do not pair up"),
        (lambda t: t.replace("110.0", "*****", 1), r"event 1: .*\*\*\*\*\*"),
        (lambda t: t + lhe_text().split("<event>")[0], "several files"),
        (lambda t: t.replace("\n13 1 1", "\nnan 1 1", 1), "event 1 has a particle without a code"),
        (lambda t: t.replace("# a comment", "#" * 13 * 2**20, 1), "8 MiB after event 0"),
        (lambda t: t.replace("2.0E-02 1.0E-04 1.0 1", ""), "<init> block"),
    ],
)
def test_damaged_lhe_is_refused(tmp_path, damage, message):
    with pytest.raises(InputError, match=rf"a\.lhe: .*{message}"):
        columns_of(tmp_path / "a.lhe", damage(lhe_text()))


def with_convention(idwtup, processes, weights, codes=(1,), header=""):
    """Write an LHE text with this IDWTUP, and XSECUP and XERRUP for each of the `processes`.

    The events take turns at the weights and at the process codes.
    """
    rows = "\n".join(f"{value} {error} 1.0 {n}" for n, (value, error) in enumerate(processes, 1))
    text = lhe_text().replace("3 1\n2.0E-02 1.0E-04 1.0 1", f"{idwtup} {len(processes)}\n{rows}")
    turns = zip(itertools.cycle(codes), itertools.cycle(weights))
    return re.sub(
        r"5 1 -?2\.0", lambda _: "5 {} {}".format(*next(turns)), text.replace("a < b", header)
    )


@pytest.mark.parametrize(
    ("convention", "picobarns"),
    [
        ((3, [(0.02, 1e-4), (0.01, 1e-4)], [1], [1, 2]), 0.03),
        ((-3, [(0.02, 1e-4)], [1, 1, -1]), 0.02),
        ((3, [(1, 1e14)], [1]), None),
        ((4, [(0.0201, 1e-4)], [0.02]), 0.0201),
        ((-4, [(-1, -1)], [0.06, 0.06, -0.06]), 0.02),
        ((-4, [(1, 0)], [0.03]), 0.03),
        ((4, [(5, 0.01)], [0.01, 0.03]), 0.02),
        ((4, [(0.02, 1e-4)], [1, 1.03]), 0.02),
        ((-4, [(0.3, 1e-3)], [0.01]), 0.3),
        ((-4, [(0.3, 1e-3)], [1e-5], [1], "sum = event_norm"), 0.3),
        ((1, [(0, 0)], [0.01, 0.03]), 0.02),
        ((1, [(0, 0), (0, 0)], [0.01, 0.01, 0.04], [1, 1, 2]), 0.05),
        ((2, [(0.01, 0), (0.04, 0)], [7], [1, 1, 2]), 0.05),
    ],
)
def test_each_weight_convention(tmp_path, convention, picobarns):
    columns, summary = columns_of(tmp_path / "a.lhe", with_convention(*convention))
    assert (summary["normalisation"] or {}).get("cross_section") == pytest.approx(picobarns)
    if abs(convention[0]) < 3 and len(convention[1]) == 2:
        selected = (columns["ZZPol_status"] == 0).reshape(-1, 3)
        # Of each three events, two are of the process of 10 fb and one is of that of 40 fb.
        expected = 10 * selected[:, :2].mean() + 40 * selected[:, 2].mean()
        assert summary["results"]["cross_sections_fb"]["all"]["value"] == pytest.approx(expected)


def test_the_tt_truth_needs_no_resonances_or_mothers(ttbar_file, tmp_path):
    expected = run("ttbar", ttbar_file, tmp_path / "whole", level="lhe")["results"]["purity"]
    columns = branches(ttbar_file)
    outgoing = columns["LHEPart_status"] == 1
    columns |= {k: v[outgoing] for k, v in columns.items() if k.startswith("LHEPart")}
    columns["LHEPart_firstMotherIdx"] = 0 * columns["LHEPart_firstMotherIdx"] - 1
    oldest = {
        k: v for k, v in columns.items() if not k.endswith(("_status", "MotherIdx", "incomingpz"))
    }
    for number, form in enumerate((columns, oldest)):
        found = run(
            "ttbar",
            write_events(tmp_path / f"{number}.root", form),
            tmp_path / str(number),
            level="lhe",
        )
        assert found["results"]["purity"] == expected


CSV_FORMS = {
    "clean": lambda t: t,
    "byte-order mark and CRLF": lambda t: "\ufeff" + t.replace("\n", "\r\n"),
    "semicolons": lambda t: t.replace(",", ";"),
    "spaces": lambda t: t.replace(",", ", "),
    "empty rows": lambda t: t.replace("\n", "\n\n", 3) + "\n" + "," * 25 + "\n",
    "tabs": lambda t: t.replace(",", "\t"),
    "bars": lambda t: t.replace(",", "|"),
    "aligned": lambda t: "# " + t.replace(",", "   "),
    "letter case": str.upper,
    "column order": lambda t: "\n".join(",".join(row.split(",")[::-1]) for row in t.splitlines()),
    "title rows": lambda t: "sep=,\nFour leptons; 2012,,\n\n" + t,
    "quotes": lambda t: re.sub(r"[^,\n]+", r'"\g<0>"', t),
    "decimal commas": lambda t: t.replace(",", ";").replace(".", ","),
    "a header repeated by cat": lambda t: t + t.splitlines()[0],
}


@pytest.mark.parametrize("form", CSV_FORMS)
def test_cms_csv_is_recognised(tmp_path, form):
    columns, summary = columns_of(tmp_path / "a.csv", CSV_FORMS[form](csv_text()))
    assert_scored(columns, 8000)
    assert columns["event"].tolist() == [2**53 + n for n in range(30)]
    assert summary["sums_of_weights"]["read"] == 30


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda t: t[:-200], "line 31 has 1. cells, and the header 26"),
        (lambda t: t.replace(",-11,", ",e+,", 1), r"line 2: PID1 is 'e\+', not a number"),
        (lambda t: t.replace(str(2**53 + 7), "9.0072E+15"), "line 9: Event is '9.0072E"),
        (
            lambda t: re.sub(r"\.(\d{3})\d*", r",\1", t.replace(",", ";")).replace("0,", "1,"),
            "not a number",
        ),
        (lambda t: t.encode("utf-16"), "not UTF-8"),
        (lambda t: t.replace("py3", "pq3"), "no branch py3"),
        (lambda t: t.replace("py3", "px3"), "px3 appears twice"),
        (lambda t: "a,b\n1,2\n", "--column-map"),
    ],
)
def test_damaged_csv_is_refused(tmp_path, damage, message):
    with pytest.raises(InputError, match=rf"a\.csv: .*{message}"):
        columns_of(tmp_path / "a.csv", damage(csv_text()))


def mev_columns(prefix, leptons):
    """Make jagged columns in MeV from momenta in GeV, with alternating charges."""
    values = {
        "pt": 1e3 * kin.transverse_momenta(leptons),
        "eta": kin.pseudorapidities(leptons),
        "phi": kin.azimuths(leptons),
        "E": 1e3 * leptons[..., 3],
        "charge": np.resize([1, -1], leptons.shape[:2]),
    }
    return {f"{prefix}_{name}": ak.from_regular(v) for name, v in values.items()}


@pytest.mark.parametrize(("channel", "weight", "total"), [(300, 0.0, 30), (363490, 0.5, 15)])
def test_atlas_data_and_simulation_are_recognised(tmp_path, channel, weight, total):
    columns = mev_columns("lep", LEPTONS)
    columns["lep_type"] = ak.from_regular(np.tile(np.abs(CODES), (30, 1)).astype(np.uint32))
    columns |= {"runNumber": np.full(30, 300), "channelNumber": np.full(30, channel)}
    columns |= {"eventNumber": np.full(30, -5, np.int32), "mcWeight": np.full(30, weight)}
    found, summary = columns_of(write_events(tmp_path / "a.root", columns, "mini"))
    assert_scored(found, 13000)
    assert summary["sums_of_weights"]["read"] == total
    assert found["event"][0] == 2**32 - 5


def test_a_column_map_describes_any_table(tmp_path):
    columns = mev_columns("el", LEPTONS[:, :2]) | mev_columns("mu", LEPTONS[:, 2:])
    columns["el_id"] = ak.from_regular(np.arange(60).reshape(30, 2))
    sample = write_events(tmp_path / "a.root", columns, "ntuple")
    text = 'unit = "MeV"\nsqrt_s = 13600\n'
    for section, prefix in (("muons", "mu"), ("electrons", "el")):
        text += f"[{section}]\nenergy = '{prefix}_E'\n"
        text += "".join(f"{f} = '{prefix}_{f}'\n" for f in ("pt", "eta", "phi", "charge"))
    layout = tmp_path / "map.toml"
    layout.write_text(text + "require = { el_id = { min = 3 } }\n")
    found, _ = columns_of(sample, column_map=layout)
    assert_scored(found, 13600)
    assert found["ZZPol_status"][:3].tolist() == [1, 1, 0]
    for unit, message in (("GeV", "Are they in MeV"), ("MeV", "under a column map that says MeV")):
        layout.write_text(text.replace("MeV", unit))
        scaled = {
            k: v / 1e3 if unit == "MeV" and k.endswith(("pt", "E")) else v
            for k, v in columns.items()
        }
        with pytest.raises(InputError, match=rf"b\.root: its electrons .*{message}"):
            columns_of(write_events(tmp_path / "b.root", scaled, "ntuple"), column_map=layout)
    with pytest.raises(InputError, match=r"Electron_pt.*--column-map"):
        columns_of(sample)
    layout.write_text(text.replace("energy", "enrgy"))
    with pytest.raises(ConfigError, match=r"map\.toml.*did you mean 'energy'"):
        columns_of(sample, column_map=layout)
