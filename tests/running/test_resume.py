"""Bad files, full disks, repeated commands, and merged jobs."""

import json
import resource
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import uproot
from helpers import (
    add_runs,
    assert_same_histograms,
    assert_same_outputs,
    friend,
    nanoevents,
    summary_of,
    write_events,
    write_slices,
)

import coffea_pol
from coffea_pol import friends
from coffea_pol.core.errors import CoffeaPolError, ConfigError, InputError, OutputError
from coffea_pol.storage.output_folder import OutputFolder
from coffea_pol.workflows.merge import merge
from coffea_pol.workflows.run import run

pytestmark = pytest.mark.usefixtures("quick")
SCALING = {"cross_section": 2.0, "luminosity": 100, "is_skim": False}
OUT = Path("out")


@pytest.fixture
def files(zz_columns, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_slices(zz_columns, Path("in"), [0, 200, 500, 500, 900])


def damaged_late(columns, path):
    """Its first basket is whole, so its first chunk is read."""
    write_events(path, {k: v[1000:1300] for k, v in columns.items()})
    add_runs(path, genEventSumw=1e6)
    with uproot.open(path) as file:
        position = file["Events"]["Muon_pt"].member("fBasketSeek")[0]
    with path.open("r+b") as file:
        file.seek(position + 200)
        file.write(bytes(500))


def cut_short(columns, path):
    write_events(path, {k: v[1000:1300] for k, v in columns.items()})
    path.write_bytes(path.read_bytes()[:-40])


BAD = {
    "cannot be read": damaged_late,
    "cut short": cut_short,
    "is not a ROOT": lambda _, path: path.write_text("<html>Not found</html>"),
    "no branch Muon_phi": lambda c, path: write_events(
        path, {k: v[-99:] for k, v in c.items() if k != "Muon_phi"}
    ),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_fails_the_run_or_is_dropped_whole(files, zz_columns, opened, cause):
    expected = run("zz", files, "good", **SCALING)
    BAD[cause](zz_columns, bad := Path("in/bad.root"))
    with pytest.raises(InputError, match=rf"(?s)in/bad\.root: .*{cause}.*4 other files is kept"):
        run("zz", [bad, *files], OUT, **SCALING)
    assert not (OUT / "summary.json").exists()
    opened.clear()
    found = run("zz", [bad, *files], OUT, skip_bad_files=True, **SCALING)
    assert set(opened) == {"bad.root"}
    assert_same_outputs(OUT, Path("good"))
    assert (found["normalisation"], found["results"]) == (
        expected["normalisation"],
        expected["results"],
    )
    assert [Path(entry["path"]).name for entry in found["skipped"]] == ["bad.root"]
    assert "bad.root" in (OUT / "report.html").read_text()

    write_events(bad, {k: v[-50:] for k, v in zz_columns.items()})
    opened.clear()
    assert run("zz", [bad, *files], OUT, **SCALING)["events_read"] == 950
    assert opened == ["bad.root"]


def test_skipping_forgives_only_the_files(files, zz_columns):
    Path("faulty.py").write_text("def objects(e):\n    assert len(e) != 300\n    return {}\n")
    with pytest.raises(ConfigError, match=r"part001\.root: hook .* line 2"):
        run("zz", files, "a", hook="faulty.py:objects", skip_bad_files=True)
    with pytest.raises(InputError, match=r"no file of b could be read.*absent\.root: no such"):
        run("zz", {"a": files, "b": ["absent.root"]}, "b", skip_bad_files=True)
    # Here NanoEvents meet the damage inside the hook.
    Path("reading.py").write_text("def objects(e):\n    return {'muons': e.Muon[e.Muon.pt > 5]}\n")
    damaged_late(zz_columns, Path("bad.root"))
    found = run("zz", [files[0], "bad.root"], "c", hook="reading.py:objects", skip_bad_files=True)
    assert "bad.root: cannot be read" in found["skipped"][0]["error"]


def test_a_fault_of_ours_is_not_blamed_on_the_file(files, monkeypatch):
    monkeypatch.setattr("coffea_pol.zz.selection.select", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run("zz", files, OUT, skip_bad_files=True)


def test_a_repeat_does_only_what_is_missing(files, opened):
    first = run("zz", files, OUT)
    shutil.copytree(OUT, "first")
    (OUT / "friends/part000.root").unlink()
    (OUT / "friends/part001.root").write_bytes(b"root")
    for record in (OUT / "state/files").iterdir():
        if "part003" in record.read_text():
            record.write_text('{"format_version": 1, "key"')
    opened.clear()
    assert run("zz", files, OUT) == first
    assert opened == ["part000.root", "part001.root", "part003.root"]
    assert_same_outputs(OUT, Path("first"))
    for path in filter(Path.is_file, (OUT / "state").rglob("*")):
        assert json.loads(path.read_text())["format_version"] == 1
    record.write_text('{"format_version": 2}')
    with pytest.raises(OutputError, match="format version 2"):
        run("zz", files, OUT)


def use_model(name):
    model = Path(coffea_pol.__file__).parent / f"zz/models/{name}.onnx"
    onnx.save(onnx.load(model), "mine.onnx")


CHANGES = {
    "model": lambda files, columns: use_model("lo"),
    "input": lambda files, columns: write_slices(columns, Path("in"), [2000, 2200]),
    "hook": lambda *_: Path("mine.py").write_text(Path("mine.py").read_text().replace("+", "*")),
    "the hook's import": lambda *_: Path("beside.py").write_text("FACTOR = 4.0"),
    "the hook's table": lambda *_: Path("table.txt").write_text("7"),
}


@pytest.mark.parametrize("finished", [True, False])
@pytest.mark.parametrize("what", CHANGES)
def test_a_change_is_never_answered_from_old_results(
    files, zz_columns, what, finished, monkeypatch
):
    monkeypatch.setattr(sys, "path", list(sys.path))
    use_model("default")
    Path("beside.py").write_text("FACTOR = 3.0")
    Path("table.txt").write_text("5")
    Path("mine.py").write_text(
        "import beside, numpy, pathlib\n"
        "def objects(e):\n"
        "    factor = beside.FACTOR + float(pathlib.Path('table.txt').read_text())\n"
        "    return {'weights': numpy.full(len(e), factor)}\n"
    )
    options = {"model": "mine.onnx", "hook": "mine.py:objects"}
    before = run("zz", files[:2], OUT, **options)
    if not finished:
        (OUT / "summary.json").unlink()
    CHANGES[what](files, zz_columns)
    if finished or what not in ("input", "the hook's table"):
        with pytest.raises(OutputError, match="another run's output"):
            run("zz", files[:2], OUT, **options)
        options["overwrite"] = True
    after = run("zz", files[:2], OUT, **options)
    assert after["sums_of_weights"] != before["sums_of_weights"]
    run("zz", files[:2], "fresh", **options)
    assert_same_outputs(OUT, Path("fresh"))
    for name in ("mine", "beside"):
        del sys.modules[name]


def test_a_failed_replacement_leaves_the_earlier_run_and_resumes(files, opened):
    earlier = run("zz", files, OUT)
    shutil.copytree(OUT, "earlier")
    Path("bad.root").write_text("no")
    with pytest.raises(InputError):
        run("zz", [files[0], "bad.root"], OUT, model="lo", overwrite=True)
    assert summary_of(OUT) == earlier
    assert_same_outputs(OUT, Path("earlier"))
    opened.clear()
    run("zz", [files[0], "bad.root"], OUT, model="lo", overwrite=True, skip_bad_files=True)
    run("zz", [files[0], "bad.root"], OUT, model="lo", skip_bad_files=True)
    assert opened == ["bad.root", "bad.root"]
    run("zz", files[:1], "fresh", model="lo")
    assert_same_outputs(OUT, Path("fresh"))


def test_files_in_the_way_and_a_run_under_way_are_left_alone(files):
    (OUT / "friends").mkdir(parents=True)
    (OUT / "friends/part001.root").write_text("mine")
    with pytest.raises(OutputError, match=r"another run's output \(part001\.root"):
        run("zz", files, OUT)
    assert (OUT / "friends/part001.root").read_text() == "mine"
    with OutputFolder(Path("busy")).locked(), pytest.raises(OutputError, match="writing there now"):
        run("zz", files, "busy", overwrite=True)


def test_an_output_folder_that_is_unwritable_or_fills_up(files, opened):
    with pytest.raises(OutputError, match=r"part000\.root/out: cannot write there"):
        run("zz", files, files[0] / "out")
    assert not opened
    run("zz", files, "roomy")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for largest in (30_000, Path("roomy/histograms.root").stat().st_size - 1):
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest, limits[1]))
        try:
            with pytest.raises(OutputError, match="cannot write there"):
                run("zz", files, OUT, skip_bad_files=True)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert not (OUT / "summary.json").exists()
    run("zz", files, OUT)
    assert_same_outputs(OUT, Path("roomy"))


def test_merged_jobs_equal_one_run(files, zz_columns, command):
    others = write_slices(zz_columns, Path("more"), [1000, 1100])
    fileset = {
        "a": {"files": files, "xsec": 2, "isSkim": False},
        "b": {"files": others, "xsec": 3, "sum_of_weights": 50},
    }
    whole = run("zz", fileset, "whole", luminosity=10)["datasets"]
    for index in range(3):
        run("zz", fileset, f"job{index}", luminosity=10, shard=f"{index}/3")
    assert "missing: 1" in command("merge", "job0", "job2", "-o", "sum")
    assert command("merge", "job2", "job0", "job1", "-o", "sum") == 0
    assert_same_histograms(Path("sum"), Path("whole"))
    for name, section in summary_of(Path("sum"))["datasets"].items():
        assert section["normalisation"] == pytest.approx(whole[name]["normalisation"])
        assert section["status"] == whole[name]["status"]
        assert section["notes"] == whole[name]["notes"]
    found = friends.attach(nanoevents(files[3]), "sum").ZZPol.status
    np.testing.assert_array_equal(found, friend(Path("whole"), "a/part003.root")["ZZPol_status"])

    # Jobs on lists of the user's own are each normalised, and a sum can be added to again.
    run("zz", files, "all", **SCALING)
    for name, own in (("x", files[:1]), ("y", files[1:3]), ("z", files[3:])):
        run("zz", own, name, **SCALING)
    merge(["x", "y"], "xy")
    merge(["xy", "z"], "xyz")
    assert_same_histograms(Path("xyz"), Path("all"))


@pytest.mark.parametrize(
    ("message", "inputs", "options"),
    [
        (r"overlap: both read .*part001", slice(1, 4), {}),
        ("differ in model", slice(2, 4), {"model": "lo"}),
        ("differ in cuts", slice(2, 4), {"cuts": {"m4l_min": 200}}),
        ("differ in cross_section", slice(2, 4), {"cross_section": 1}),
    ],
)
def test_jobs_that_do_not_belong_together(files, message, inputs, options):
    run("zz", files[:2], "a")
    run("zz", files[inputs], "b", **options)
    with pytest.raises(InputError, match=message):
        merge(["a", "b"], OUT)
    assert not OUT.exists()


def test_merging_refuses_copies_unfinished_jobs_and_taken_folders(files):
    run("zz", files[:1], "a")
    run("zz", [shutil.copy(files[0], "copy.root")], "b")
    run("zz", files[1:], "c")
    (Path(shutil.copytree("c", "d")) / "summary.json").unlink()
    for folders, output, message in (
        ("ab", OUT, "copies of one file"),
        ("aa", OUT, "listed twice"),
        ("ad", OUT, "d: its run has not finished"),
        ("ac", "a", "also one of the jobs"),
        ("ac", "b", "another run's output"),
    ):
        with pytest.raises(CoffeaPolError, match=message):
            merge(list(folders), output)
