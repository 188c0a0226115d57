"""With the real programs of a facility: an XRootD server, and ROOT."""

import contextlib
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest
from helpers import assert_same_outputs, nanoevents, summary_of, write_slices
from servers import free_port, xrootd

from coffea_pol import friends
from coffea_pol.core.errors import InputError
from coffea_pol.running.files import OpenFile
from coffea_pol.workflows.run import run

pytestmark = [pytest.mark.facility, pytest.mark.usefixtures("quick")]
EXAMPLES = Path(__file__).parents[2] / "processors"


@pytest.fixture
def store(zz_columns, tmp_path, monkeypatch):
    """A folder that the server can read: it refuses to run as root."""
    monkeypatch.chdir(tmp_path)
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o777)
        write_slices(zz_columns, folder / "store/zz", [0, 1500, 1500, 4000])
        yield folder


def test_files_patterns_and_folders_on_xrootd(store):
    run("zz", store / "store/zz", "local")
    with xrootd(store, port := free_port()):
        base = f"root://127.0.0.1:{port}//store"
        addresses = [f"{base}/zz/part00{n}.root" for n in range(3)]
        run("zz", addresses, "named", chunk_size=700, executor="dask", workers=2)
        run("zz", f"{base}/zz/part*.root", "pattern", chunk_size=700)
        run("zz", f"{base}/", "folder")
        for name in ("named", "pattern", "folder"):
            assert_same_outputs(Path(name), Path("local"))
            assert [entry["path"] for entry in summary_of(Path(name))["inputs"]] == addresses

        shutil.copytree("named", store / "store/out")
        found = friends.attach(nanoevents(addresses[2]), f"{base}/out")
        assert (
            found.ZZPol.tolist() == friends.attach(nanoevents(addresses[2]), "local").ZZPol.tolist()
        )

        (store / "store/half.root").write_bytes(
            (store / "store/zz/part000.root").read_bytes()[:9000]
        )
        bad = [f"{base}/absent.root", f"{base}/half.root"]
        with pytest.raises(InputError, match=r"(?s)absent\.root: cannot be read.*half\.root"):
            run("zz", [*bad, *addresses], "out")
        assert len(run("zz", [*bad, *addresses], "out", skip_bad_files=True)["skipped"]) == 2
        assert_same_outputs(Path("out"), Path("local"))


def test_an_xrootd_server_that_is_killed_within_a_file(store, monkeypatch):
    run("zz", store / "store/zz", "local")
    port = free_port()
    chunk = OpenFile.chunk
    killed = threading.Event()
    with contextlib.ExitStack() as servers:
        first = servers.enter_context(xrootd(store, port))

        def interrupted(self, rows, *arguments, **options):
            if rows.start == 700 and not killed.is_set():
                killed.set()
                first.kill()
                first.wait()
                servers.enter_context(xrootd(store, port))
            return chunk(self, rows, *arguments, **options)

        monkeypatch.setattr(OpenFile, "chunk", interrupted)
        run("zz", f"root://127.0.0.1:{port}//store/zz/", "out", chunk_size=700, timeout=10)
    assert killed.is_set()
    assert_same_outputs(Path("out"), Path("local"))


def test_add_friend_and_rdataframe_in_root(zz_file, zz_columns, tmp_path):
    sums = run("zz", [zz_file], tmp_path, chunk_size=700)["sums_of_weights"]["selected"]

    def root(events):
        call = f'{EXAMPLES}/read_friends.C("{events}", "{tmp_path}/friends/zz.root")'
        return subprocess.run(["root", "-l", "-b", "-q", call], text=True, capture_output=True)

    done = root(zz_file)
    assert (done.returncode, done.stderr) == (0, "")
    found = dict(line.split() for line in done.stdout.splitlines()[-2:])
    for way in ("TTree::Draw", "RDataFrame"):
        assert float(found[way]) == pytest.approx(sums["LL"]["sumw"], rel=1e-7)
    (other,) = write_slices({k: v[::-1] for k, v in zz_columns.items()}, tmp_path, [0, 4000])
    assert "friend of another file" in root(other).stderr
