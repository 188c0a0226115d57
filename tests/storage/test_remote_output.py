"""Output on a real XRootD server and a real S3 server, written by the workers themselves."""

import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path

import pytest
from helpers import (
    assert_same_columns,
    assert_same_histograms,
    assert_same_outputs,
    friend,
    nanoevents,
    summary_of,
    write_slices,
)
from servers import (
    dask_scheduler,
    free_port,
    running,
    s3_server,
    wait_until,
    xrootd,
    xrootd_redirector,
)

from coffea_pol import friends
from coffea_pol.core.errors import OutputError
from coffea_pol.running.resuming import Ledger
from coffea_pol.storage.addresses import Address
from coffea_pol.storage.store import Store, open_store
from coffea_pol.workflows.run import run

pytestmark = [pytest.mark.facility, pytest.mark.usefixtures("quick")]
on_s3 = pytest.mark.parametrize("server", ["s3"], indirect=True)
on_xrootd = pytest.mark.parametrize("server", ["xrootd"], indirect=True)


@pytest.fixture(scope="module", params=["xrootd", "s3"])
def server(request):
    """The address of a folder on a running server. XRootD's refuses to run as root."""
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder = Path(name)
        if request.param == "xrootd":
            stack.enter_context(xrootd(folder, port := free_port()))
            yield f"root://127.0.0.1:{port}//results"
            return
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for variable, value in stack.enter_context(s3_server(folder)).items():
            patch.setenv(variable, value)
        yield "s3://results"


@pytest.fixture
def remote(server, tmp_path, monkeypatch):
    """An address of this test's own."""
    monkeypatch.chdir(tmp_path)
    return f"{server}/{tmp_path.name}"


@pytest.fixture
def files(zz_columns, tmp_path):
    return write_slices(zz_columns, tmp_path / "in", [0, 300, 600, 900])


def download(address, folder):
    """Copy all that lies at an address into a new local folder."""
    parent, _, last = address.rpartition("/")
    store = open_store(parent)
    for name in store.sizes(last):
        path = Path(folder, name.removeprefix(f"{last}/"))
        if (content := store.read(name)) is not None:  # a temporary file may have gone
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    return Path(folder)


def test_200_files_with_a_worker_and_then_the_client_killed(many, remote, tmp_path, monkeypatch):
    files, serial = many
    store = open_store(out := f"{remote}/out")
    with dask_scheduler(tmp_path) as (scheduler, worker), Path("client.log").open("w") as log:
        victim = worker("a")
        # The client's endpoint counts, and not the worker's.
        worker("b", env=os.environ | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}"})
        command = sys.executable, "-m", "coffea_pol", "zz", *files, "-o", out
        with running(*command, "--scheduler", scheduler, stderr=log) as client:

            def has_finished(count):
                assert client.poll() is None, Path("client.log").read_text()
                return len(store.sizes("state/files")) >= count

            wait_until(lambda: has_finished(40), pause=0.3)
            victim.kill()
            wait_until(lambda: has_finished(90), pause=0.3)
        assert "passes through" not in Path("client.log").read_text()

        # Whatever has its final name is whole, and every record has its friend.
        killed = download(out, "killed")
        records = [json.loads(path.read_text()) for path in killed.glob("state/files/*")]
        assert 90 <= len(records) < 200
        assert not (killed / "summary.json").exists()
        sizes = store.sizes("friends")
        assert all(sizes[record["input"]["friend"]] == record["friend_bytes"] for record in records)
        for path in killed.glob("friends/*"):
            assert_same_columns(friend(killed, path.name), friend(serial, path.name))

        written_here, results = [], []
        put, add = Store.put, Ledger.add
        monkeypatch.setattr(Store, "put", lambda *a: written_here.append(a[2]) or put(*a))
        monkeypatch.setattr(Ledger, "add", lambda *a: results.append(a[1]) or add(*a))
        run("zz", files, out, scheduler=scheduler)
    assert written_here == ["state/planned.json"]
    assert 0 < len(results) <= 200 - len(records)
    assert not any(result.unwritten for result in results)
    finished = download(out, "finished")
    assert_same_outputs(finished, serial)
    assert summary_of(finished) == summary_of(serial)
    assert {path.name for path in (finished / "state").iterdir()} == {"files", "tallies.json"}


def test_a_run_is_repeated_refused_and_replaced(files, remote, opened):
    first = run("zz", files, remote)
    assert run("zz", files, f"{remote}/") == first
    assert len(opened) == 3
    with pytest.raises(OutputError, match="another run's output"):
        run("zz", files, remote, model="lo")
    run("zz", files[:2], remote, overwrite=True)
    assert len(opened) == 3
    run("zz", files[1:], remote, model="lo", overwrite=True)
    run("zz", files[1:], "local", model="lo")
    assert_same_outputs(download(remote, "copy"), Path("local"))
    assert len(list(Path("copy/state").rglob("*.json"))) == 3


@pytest.mark.parametrize("kind", ["root", "parquet"])
def test_merge_and_attach(files, remote, command, kind):
    run("zz", files, "whole")
    for number, output in enumerate([f"{remote}/job0", f"{remote}/job1", "job2"]):
        shard = "--shard", f"{number}/3", "--friend-format", kind
        assert command("zz", *files, *shard, "-o", output) == 0
    jobs = f"{remote}/job0", f"{remote}/job1", "job2"
    assert "also one of the jobs" in command("merge", *jobs, "-o", f"{remote}/job0/")
    for output in (f"{remote}/sum", "sum"):
        assert command("merge", *jobs, "-o", output) == 0
        for file in files:
            attached = friends.attach(nanoevents(file), output).ZZPol
            assert attached.tolist() == friends.attach(nanoevents(file), "whole").ZZPol.tolist()
    assert_same_histograms(download(f"{remote}/sum", "copy"), Path("whole"))
    assert summary_of(Path("copy"))["inputs"][0]["friend"] == f"../job0/friends/part000.{kind}"


def test_templates_and_their_fit(zz_file, remote, command):
    Path("a.toml").write_text(
        'luminosity = 300\nobservable = { axes = "r_LL", edges = [0, 0.05, 0.1, 1] }\n'
        f'signal.files = "{zz_file}"\n'
    )
    for output in ("local", remote):
        assert command("templates", "a.toml", "-o", output) == 0
        assert command("fit", output) == 0
    assert summary_of(download(remote, "copy") / "fit") == summary_of(Path("local/fit"))
    assert command("fit", f"{remote}/workspace.json", "-o", "bare") == 0
    assert command("templates", "a.toml", "-o", remote, "--set=luminosity=9", "--overwrite") == 0
    assert not open_store(remote).sizes("fit")


def test_the_later_of_two_runs_takes_over(files, remote):
    Path("second.py").write_text(
        "from coffea_pol.storage.store import open_store\n"
        "def objects(events):\n"
        "    if 'part001' in events.metadata['filename']:\n"
        f"        open_store('{remote}').take_over()\n"
        "    return {}\n"
    )
    with pytest.raises(OutputError, match="another run is writing there now"):
        run("zz", files, remote, hook="second.py:objects")
    assert list(open_store(remote).sizes("friends")) == ["friends/part000.root"]
    assert open_store(remote).exists("state/writer")


@on_s3
def test_a_worker_without_the_credentials_and_inputs_on_s3(files, remote, tmp_path, caplog):
    with dask_scheduler(tmp_path) as (scheduler, worker):
        worker("a", env=os.environ | {"AWS_SECRET_ACCESS_KEY": "wrong"})
        run("zz", files, remote, scheduler=scheduler)
    assert "passes through this process" in caplog.text
    system, path = Address.of(f"{remote}/in/{files[0].name}").filesystem(60)
    system.put_file(str(files[0]), path)
    run("zz", [f"{remote}/in/{files[0].name}", *files[1:]], "local")
    assert_same_outputs(download(remote, "copy"), Path("local"))


@on_xrootd
def test_a_token_in_the_output_reaches_no_message_or_file(files, remote, command, capsys):
    token = "?authz=Bearer%20sesame"
    assert command("zz", *files, "-o", f"{remote}/job{token}") == 0
    assert command("merge", f"{remote}/job{token}", "-o", f"{remote}/sum{token}") == 0
    assert command("merge", f"{remote}/job{token}", "-o", "sum") == 0
    assert len(friends.attach(nanoevents(files[0]), f"{remote}/sum{token}").ZZPol) == 300
    read_only = remote.replace("/results/", "/store/")
    refusal = command("zz", *files, "-o", f"{read_only}{token}")
    assert "cannot write there" in refusal
    written = [*download(remote, "copy").rglob("*.*"), *Path("sum").rglob("*.*")]
    assert b"sesame" not in b"".join(path.read_bytes() for path in written)
    assert "sesame" not in f"{refusal} {capsys.readouterr()}"


def test_output_behind_a_redirector(files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("zz", files[:2], "local", model="lo")
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        top.chmod(0o755)
        folders = [top / "one", top / "two"]
        for folder in folders:
            folder.mkdir()
        with xrootd_redirector(top / "redirector", folders) as site:
            out = f"{site.url}/results/out"
            run("zz", files[:2], out)
            run("zz", files[:2], out, model="lo", overwrite=True)
            assert_same_outputs(download(out, "copy"), Path("local"))
        assert len(list(top.glob("*/results/out/friends/*"))) == 2
