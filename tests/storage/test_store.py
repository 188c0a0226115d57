"""Outputs as addresses, workers that cannot reach them, and runs that stop halfway."""

import dataclasses
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import assert_same_outputs, nanoevents, summary_of, write_slices
from servers import free_port

from coffea_pol import friends
from coffea_pol.core.errors import InputError, OutputError
from coffea_pol.running.processing import process_file
from coffea_pol.storage.addresses import Address
from coffea_pol.storage.store import BufferStore, LocalStore, open_store
from coffea_pol.workflows.run import run

pytestmark = pytest.mark.usefixtures("quick")
OUT = Path("out")


@pytest.fixture
def files(zz_columns, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_slices(zz_columns, Path("in"), [0, 200, 400, 600])


def names_in(folder):
    return sorted(path.name for path in Path(folder).glob("*"))


def test_a_file_address_is_a_folder(files, tmp_path, command):
    assert command("zz", *files, "-o", f"file://{tmp_path}/job") == 0
    assert command("merge", f"file://{tmp_path}/job", "-o", f"file://{tmp_path}/sum") == 0
    assert names_in(".") == ["in", "job", "sum"]
    assert summary_of(Path("sum"))["inputs"][0]["friend"] == "../job/friends/part000.root"
    assert len(friends.attach(nanoevents(files[0]), f"file://{tmp_path}/sum").ZZPol) == 200


@pytest.mark.parametrize(
    "output",
    [
        "gs://bucket/out",
        "davs://me:hunter2@127.0.0.1/out?authz=sesame",
        "http://127.0.0.1/out",
        "s3:/bucket/out",
        "s3:bucket/out",
        "s3://",
        "root//127.0.0.1//out",
        "s3://me:hunter2@bucket/out",
        "ROOT://127.0.0.1//out",
        "simplecache::s3://bucket/out",
        "file://host/out",
        Path("gs://bucket/out"),
    ],
)
def test_what_looks_like_an_address_never_becomes_a_folder(files, output):
    with pytest.raises(OutputError, match="s3://") as refusal:
        run("zz", files, output)
    assert "hunter2" not in str(refusal.value)
    assert "sesame" not in str(refusal.value)
    assert names_in(".") == ["in"]


@pytest.mark.parametrize("words", [["demo"], ["simulate", "zz", "-n", 10]])
def test_local_outputs_refuse_an_address(command, words):
    assert "must be a local path" in command(*words, "-o", "root://127.0.0.1//out.root")
    assert names_in(".") == []


def test_s3_asks_no_metadata_service_unless_told_to(monkeypatch):
    pytest.importorskip("s3fs")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "tester")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "only-for-this-test")
    # No file system is made, so nothing is contacted.
    monkeypatch.setattr("fsspec.url_to_fs", lambda *_, **__: 1 / 0)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "false")
    for expected in ("false", "true"):
        with pytest.raises(ZeroDivisionError):
            Address.of("s3://bucket/out").filesystem(1)
        assert os.environ.pop("AWS_EC2_METADATA_DISABLED") == expected


@pytest.mark.parametrize("workers_disk", ["has nothing", "has an older run"])
def test_a_worker_that_cannot_reach_the_output(files, monkeypatch, caplog, workers_disk):
    run("zz", files, "expected")
    if workers_disk == "has an older run":
        open_store("disk").take_over()
    before = sorted(Path("disk").rglob("*"))

    def on_another_machine(processor, work):
        """There the output's path leads to the folder `disk`."""
        store = dataclasses.replace(work.destination.store, address=Address.of("disk"))
        destination = dataclasses.replace(work.destination, store=store)
        return process_file(processor, dataclasses.replace(work, destination=destination))

    monkeypatch.setattr("coffea_pol.running.loop.process_file", on_another_machine)
    assert run("zz", files, OUT) == summary_of(Path("expected"))
    assert_same_outputs(OUT, Path("expected"))
    assert sorted(Path("disk").rglob("*")) == before
    assert caplog.text.count("passes through this process") == 1


def test_a_killed_clients_worker_cannot_write_into_the_next_run(tmp_path):
    killed = open_store(tmp_path)
    killed.take_over()
    worker = dataclasses.replace(killed).for_worker()
    assert not isinstance(worker, BufferStore)
    worker.put(io.BytesIO(b"early"), "friends/a.root")
    assert open_store(tmp_path).take_over()
    with pytest.raises(OutputError, match="another run is writing there now"):
        worker.put(io.BytesIO(b"late"), "friends/a.root")
    assert (tmp_path / "friends/a.root").read_bytes() == b"early"


@pytest.mark.parametrize(("dies_in", "friends_left"), [("friend", 1), ("record", 2)])
def test_a_death_in_the_middle_of_a_write(files, opened, dies_in, friends_left):
    start = {"friend": b"root", "record": b'{"format_version": 1, "key"'}[dies_in]
    script = f"""
import io, os, sys
from coffea_pol.storage.store import LocalStore
from coffea_pol.workflows.run import run
upload, seen = LocalStore._upload, []
def dying(self, source, name):
    content = source.read()
    if content.startswith({start!r}):
        seen.append(name)
    dies = len(seen) == 2
    upload(self, io.BytesIO(content[: len(content) // 2] if dies else content), name)
    if dies:
        os._exit(9)
LocalStore._upload = dying
run("zz", sys.argv[1:], "out")
"""
    assert subprocess.run([sys.executable, "-c", script, *files]).returncode == 9
    assert len(names_in(OUT / "friends")) == friends_left
    assert len(names_in(OUT / "state/files")) == 1
    shutil.copytree(OUT, "fewer")
    run("zz", files, OUT)
    assert opened == ["part001.root", "part002.root"]
    run("zz", files, "expected")
    assert_same_outputs(OUT, Path("expected"))
    assert names_in(OUT / "state") == ["files", "tallies.json"]
    # A friend without a record does not outlive its run.
    run("zz", files[:1], "fewer")
    assert names_in("fewer/friends") == ["part000.root"]


def test_a_file_that_is_refused_beside_the_others_does_not_look_finished(files, opened):
    copy = shutil.copy(files[0], "in/copy.root")
    with pytest.raises(InputError, match="copies of one file"):
        run("zz", [*files, copy], OUT)
    assert names_in(OUT / "friends") == [path.name for path in files]
    assert len(names_in(OUT / "state/files")) == 3

    # The same holds if the client died before it could check the file.
    run("zz", [*files, copy], "died", allow_copies=True)
    with pytest.raises(InputError, match="copies of one file"):
        run("zz", [*files, copy], "died")
    assert "copy.root" in names_in("died/friends")  # a whole run loses nothing
    Path("died/summary.json").unlink()
    with pytest.raises(InputError, match="copies of one file"):
        run("zz", [*files, copy], "died")
    opened.clear()
    for folder in (OUT, "died"):
        assert run("zz", files, folder)["events_read"] == 600
        assert "copy.root" not in names_in(Path(folder, "friends"))
    assert not opened


def test_a_disk_that_fills_with_the_last_product_keeps_the_earlier_run(files, monkeypatch):
    earlier = run("zz", files, OUT)
    shutil.copytree(OUT, "earlier")
    upload = LocalStore._upload

    def without_room_for_the_report(self, source, name):
        if b"<html" in source.read():
            raise OSError("No space left on device")
        source.seek(0)
        upload(self, source, name)

    monkeypatch.setattr(LocalStore, "_upload", without_room_for_the_report)
    with pytest.raises(OutputError, match="out: cannot write there"):
        run("zz", files, OUT, model="lo", overwrite=True)
    assert summary_of(OUT) == earlier
    assert_same_outputs(OUT, Path("earlier"))


@pytest.mark.parametrize(
    ("output", "cause"), [("", "name is empty"), ("root://127.0.0.1:1/out", "both double slashes")]
)
def test_a_slip_in_the_output_is_named(files, output, cause):
    with pytest.raises(OutputError, match=cause):
        run("zz", files, output)
    assert names_in(".") == ["in"]
