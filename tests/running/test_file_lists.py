"""Folders and patterns that hold earlier output, and comments in text lists."""

import shutil
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import summary_of, write_slices

from coffea_pol.core.errors import InputError
from coffea_pol.running.filesets import read_inputs
from coffea_pol.workflows.compare import compare_zz
from coffea_pol.workflows.fit import fit
from coffea_pol.workflows.merge import merge
from coffea_pol.workflows.run import run
from coffea_pol.workflows.templates import templates

pytestmark = pytest.mark.usefixtures("quick")
RELEASED = Path(__file__).parents[1] / "released"


@pytest.fixture
def files(zz_columns, tmp_path, monkeypatch):
    """Two files in the folder `in`, with 100 and 300 events."""
    monkeypatch.chdir(tmp_path)
    return [str(path) for path in write_slices(zz_columns, Path("in"), [0, 100, 400])]


def listed(given):
    (dataset,) = read_inputs(given)
    return [file.address.name for file in dataset.files]


def assert_only_inputs_are_taken(files):
    for given in ("in", "in/**/*.root", "in/**"):
        assert listed(given) == files


def test_the_output_of_runs_and_merges_is_left_out(files, ttbar_file, command, capsys):
    run("zz", files[0], "in/first")
    run("zz", files[1], "in/second", friend_format="parquet")
    run("zz", {"ZZ": files}, "in/of/fileset")
    run("ttbar", ttbar_file, "in/ttbar", limit_events=100)
    run("zz", files, "in")
    merge(["in/first"], "in/merged")
    with zipfile.ZipFile(RELEASED / "zz_run_0.2.0.zip") as archive:
        archive.extractall("in", ["run/summary.json", "run/friends/zz.root"])
    assert_only_inputs_are_taken(files)
    assert command("zz", "in", "-o", "out") == 0
    assert summary_of(Path("out"))["events_read"] == 400
    assert "in: left out as earlier runs' output" in capsys.readouterr().err


def test_the_output_of_templates_and_fits_is_left_out(files, zz_file):
    templates({"luminosity": 450, "signal": {"files": zz_file}}, "in/templates")
    fit("in/templates")
    assert_only_inputs_are_taken(files)


def test_the_simulated_sample_of_a_comparison_is_left_out(files, monkeypatch):
    monkeypatch.setattr("coffea_pol.studies.zz_paper.running.render_study", lambda *_: "")
    sample = {"simulate": {"events": 3000, "seed": 1}}
    compare_zz({"samples": {"LO": sample}, "models": ["lo"]}, "in/study")
    (simulated,) = map(str, Path("in/study/samples").iterdir())
    assert_only_inputs_are_taken(files)
    assert listed(simulated) == [simulated]


def test_the_output_of_an_unfinished_run_is_left_out(files):
    Path("bad.root").write_bytes(b"root\0")
    with pytest.raises(InputError, match=r"bad\.root"):
        run("zz", [*files, "bad.root"], "in/unfinished")
    assert len(list(Path("in/unfinished/friends").iterdir())) == 2
    assert_only_inputs_are_taken(files)
    with pytest.raises(InputError, match="other than earlier runs' output"):
        listed("in/unfinished")


def test_inputs_with_the_names_of_output_are_read(files, zz_columns):
    names = ["friends/mine.root", "state/mine.root", "old/histograms.root", "old/shapes.root"]
    for number, name in enumerate(names):
        path = Path("in", name)
        write_slices(zz_columns, path.parent, [400 + 10 * number, 410 + 10 * number], path.name)
    # Twice beside the inputs, where friends/ and state/ are the run's own as well.
    for output in ("in", "in", "elsewhere"):
        assert run("zz", "in", output)["events_read"] == 440

    Path("tables/friends").mkdir(parents=True)
    pq.write_table(pa.table({"pt": [1.0]}), "tables/friends/mine.parquet")
    assert listed("tables") == ["tables/friends/mine.parquet"]


def test_a_damaged_file_in_friends_is_a_bad_input_unless_the_run_replaces_it(files):
    run("zz", "in", "in/out")
    Path("in/out/friends/part000.root").write_bytes(b"root\0")
    with pytest.raises(InputError, match=r"friends/part000\.root"):
        run("zz", "in", "elsewhere")
    assert run("zz", "in", "in/out")["events_read"] == 400


def test_a_text_list_takes_comments(files, command):
    Path("list.txt").write_text(f"{files[0]}  # pT < 20, see notes/*\n'{files[1]}'\t#it's good\n")
    assert command("zz", "list.txt", "-o", "out") == 0
    assert summary_of(Path("out"))["events_read"] == 400


def test_a_hash_sign_in_a_name_begins_no_comment(files):
    Path("in #2").mkdir()
    for name in ("a#1.root", "a #1 #2.root", "#3.root", "in #2/b.root"):
        shutil.copy(files[0], name)
    lines = {
        "a#1.root": "a#1.root",
        "a #1 #2.root": "a #1 #2.root",
        '"#3.root"': "#3.root",
        "in #2": "in #2/b.root",
        "in #2/*.root": "in #2/b.root",
        "in #2/absent.root": "in #2/absent.root",
        "root://127.0.0.1//a#1.root": "root://127.0.0.1//a#1.root",
        '"root://127.0.0.1//a #1.root"': "root://127.0.0.1//a #1.root",
    }
    for line, expected in lines.items():
        for comment in ("", " # a comment"):
            Path("list.txt").write_text(line + comment)
            assert listed("list.txt") == [expected]
