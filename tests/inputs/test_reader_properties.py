"""Our own readers give back what was written, or an error of ours: never something else."""

import contextlib
import gzip
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coffea_pol.core.errors import CoffeaPolError, InputError
from coffea_pol.inputs import event_text
from coffea_pol.inputs.column_map import ColumnMap
from coffea_pol.inputs.csv_table import read_csv
from coffea_pol.inputs.lhe import LHEFile
from coffea_pol.inputs.ml import ml_batches, ml_text
from coffea_pol.running.filesets import read_inputs
from coffea_pol.studies.zz_paper.reference import read_reference

NUMBER = st.floats(-1e6, 1e6)
MOMENTUM = st.tuples(NUMBER, NUMBER, NUMBER, NUMBER)
EVENTS = st.lists(st.tuples(NUMBER, st.lists(MOMENTUM, max_size=5)), max_size=8)
LAYOUT = ColumnMap.parse(
    {"event": "Id", "leptons": {"slots": ["1"], **{f"p{a}": f"p{a}{{}}" for a in "xyz"}}}
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("readers")


def lhe(events, exponent="E", newline="\n"):
    """Write events, each a weight and a list of momenta, as the bytes of an LHE file."""
    lines = [
        "<LesHouchesEvents>",
        "<init>",
        "2212 2212 7000 7000 0 0 0 0 3 1",
        "1 0.1 1 1",
        "</init>",
    ]
    for weight, particles in events:
        rows = [f"11 1 0 0 0 0 {' '.join(f'{x:.17E}' for x in p)} 0 0 9" for p in particles]
        body = (row.replace("E", exponent) for row in (f"{len(rows)} 1 {weight:.17E} 0 0 0", *rows))
        lines += ["<event>", *body, "</event>"]
    return newline.join([*lines, "</LesHouchesEvents>"]).encode()


def ml(events):
    """Write the events' weights as the bytes of a `.ml` file, with fixed leptons."""
    lines = ["<MLEvents>"]
    for weight, _ in events:
        weights = (f"<weight id='{state}'> {weight!r} </weight>" for state in ("UU", "LL"))
        lines += ["<event>", *["3 4 0 5"] * 4, "<rwgt>", *weights, "</rwgt>", "</event>"]
    return "\n".join([*lines, "</MLEvents>"]).encode()


def read(path, content, block=2**20):
    """Write a file, and read its events back in blocks of this many bytes."""
    path.write_bytes(content)
    with mock.patch.object(event_text, "_BLOCK_BYTES", block):
        batches = list(
            LHEFile(path).batches() if path.suffix == ".lhe" else ml_batches(ml_text(path))
        )
    weights = np.concatenate([batch.weights for batch in batches])
    counts = np.concatenate([batch.particles.counts for batch in batches])
    momenta = np.concatenate([batch.particles.momenta for batch in batches])
    rows = np.split(momenta, counts.cumsum()[:-1])
    return [(w, list(map(tuple, p))) for w, p in zip(weights, rows, strict=False)]


@given(
    EVENTS,
    st.sampled_from("EeDd"),
    st.sampled_from(["\n", "\r\n", " \n\n"]),
    st.integers(1, 400),
    st.booleans(),
)
def test_lhe_comes_back_in_any_spelling_and_block_size(
    folder, events, exponent, newline, block, packed
):
    content = lhe(events, exponent, newline)
    assert read(folder / "a.lhe", gzip.compress(content) if packed else content, block) == events


@given(EVENTS, st.sampled_from([lhe, ml]), st.floats(0, 1, exclude_max=True), st.booleans())
def test_a_file_cut_anywhere_is_refused(folder, events, form, share, packed):
    path = folder / f"a.{form.__name__}"
    content = form(events)
    assert [weight for weight, _ in read(path, content)] == [weight for weight, _ in events]
    content = gzip.compress(content) if packed else content
    with pytest.raises(InputError, match=r"a\.(lhe|ml): "):
        read(path, content[: int(share * len(content))], 97)


@settings(max_examples=150)
@given(EVENTS, st.sampled_from([lhe, ml]), st.data())
def test_damage_never_loses_an_event_silently(folder, events, form, data):
    content = bytearray(form(events))
    place = data.draw(st.integers(0, len(content) - 1))
    content[place : place + 1] = data.draw(
        st.sampled_from([b"", b"<", b"&", b"#", b" ", b"\0", b"9e9999", b"nan", b"-"])
    )
    with contextlib.suppress(InputError), np.errstate(all="ignore"):
        assert len(read(folder / f"a.{form.__name__}", bytes(content), 64)) == len(events)


@given(
    st.lists(st.tuples(st.integers(0, 2**64 - 1), NUMBER, NUMBER, NUMBER), max_size=6),
    st.permutations(range(4)),
    st.sampled_from([",", ";", "\t", "|", " ", ", "]),
    st.sampled_from([str, str.upper, str.lower]),
    st.lists(st.text("ab ,;#", max_size=9), max_size=3),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
)
def test_a_table_comes_back_however_it_was_saved(
    folder, rows, order, delimiter, case, titles, newline
):
    names = ["Id", "px1", "py1", "pz1"]
    lines = [delimiter.join(str(row[i]) for i in order) for row in ([*map(case, names)], *rows)]
    (folder / "a.csv").write_bytes(newline.join([*titles, *lines]).encode())
    found = read_csv(folder / "a.csv", [LAYOUT])
    assert list(zip(*(found[name].tolist() for name in names), strict=True)) == rows


@settings(max_examples=150)
@given(st.text('01.,;"\n\r\0e- ', max_size=40))
def test_any_rows_give_numbers_or_an_error_of_ours(folder, rows):
    (folder / "a.csv").write_bytes(f"Id,px1,py1,pz1\n{rows}".encode())
    with contextlib.suppress(InputError):
        assert len({len(column) for column in read_csv(folder / "a.csv", [LAYOUT]).values()}) == 1


@given(
    st.lists(st.tuples(st.floats(0, 1e3), st.floats(0, 1)), min_size=1, max_size=9),
    st.sampled_from(["top", "dat"]),
    st.data(),
)
def test_powheg_histograms_come_back_and_a_cut_one_is_refused(folder, bins, suffix, data):
    edges = np.linspace(-1, 1, len(bins) + 1)
    text = "# cthep index 4\n"
    for index, value_and_error in enumerate(bins):
        row = [edges[index], edges[index + 1], *value_and_error]
        if suffix == "dat":
            row.insert(0, index + 1)
        text += " ".join(f"{number:.17E}".replace("E", "D") for number in row) + "\n"
    path = folder / f"a.{suffix}"
    path.write_text(text)
    found = read_reference({"UU": path}, "")["UU"].histograms["cos_theta_star_1"]
    np.testing.assert_allclose(
        found, np.array(bins).T * np.diff(edges) * (1e3 if suffix == "top" else 1)
    )
    path.write_text(text[: data.draw(st.integers(0, len(text) - 2))])
    with pytest.raises(InputError):
        read_reference({"UU": path}, "")


KEYS = st.sampled_from(
    ["files", "metadata", "treename", "xsec", "lumi", "isMC", "steps", "settings", "a.root", "b"]
)
LEAVES = (
    st.none()
    | st.booleans()
    | st.integers(-2, 9999)
    | st.sampled_from(["a.root", "Events", "1.2.3", "3/pb"])
)


@settings(max_examples=200)
@given(
    st.recursive(
        LEAVES,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
        max_leaves=8,
    ),
    st.dictionaries(KEYS, LEAVES),
)
def test_any_fileset_gives_datasets_or_an_error_of_ours(entry, metadata):
    for fileset in (
        {"x": entry},
        {"x": {"files": entry}},
        {"x": {"files": ["a.root"], "metadata": metadata}},
    ):
        with contextlib.suppress(CoffeaPolError):
            assert all(dataset.files for dataset in read_inputs(fileset))
