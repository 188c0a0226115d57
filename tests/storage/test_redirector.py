"""Folders and patterns behind a real XRootD redirector with two data servers."""

import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from helpers import assert_same_outputs, write_slices
from servers import free_port, xrootd_redirector

from coffea_pol.core.errors import InputError
from coffea_pol.running.filesets import read_inputs
from coffea_pol.workflows.run import run

pytestmark = [pytest.mark.facility, pytest.mark.usefixtures("quick")]
# Each file below /store/zz, and the servers that hold it.
HOLDERS = {
    "a.root": ["one"],
    "b.root": ["two"],
    "both/c.root": ["one"],
    "both/deep/d.root": ["two"],
    "only/e.root": ["two"],
    "replica.root": ["one", "two"],
}


@pytest.fixture
def site(zz_columns, tmp_path, monkeypatch):
    """The running site. The folder `local` has a copy of each of its files."""
    monkeypatch.chdir(tmp_path)
    with tempfile.TemporaryDirectory() as name:
        (top := Path(name)).chmod(0o755)
        for number, (file, holders) in enumerate(HOLDERS.items()):
            local = Path("local", file)
            write_slices(zz_columns, local.parent, [100 * number, 100 * number + 100], local.name)
            for holder in holders:
                stored = top / holder / "store/zz" / file
                stored.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(local, stored)
        with xrootd_redirector(top / "redirector", [top / "one", top / "two"]) as site:
            site.top, site.folder = top, f"{site.url}/store/zz/"
            yield site


def listed(site, pattern):
    (dataset,) = read_inputs(site.folder + pattern)
    return [file.address.full.removeprefix(site.folder) for file in dataset.files]


def test_a_folder_has_the_files_of_every_server_once(site):
    run("zz", "local", "expected")
    summary = run("zz", site.folder, "out")
    assert [entry["path"] for entry in summary["inputs"]] == [site.folder + f for f in HOLDERS]
    assert summary["events_read"] == 600
    assert_same_outputs(Path("out"), Path("expected"))


def test_patterns_match_as_local_ones_do(site):
    shutil.copy("local/a.root", site.top / "one/store/zz/.hidden.root")
    expected = {
        "*.root": ["a.root", "b.root", "replica.root"],
        "[ab]*": ["a.root", "b.root"],
        "*/*.root": ["both/c.root", "only/e.root"],
        "*/deep/d.root": ["both/deep/d.root"],
        "**/*.root": list(HOLDERS),
        "both/**": ["both/c.root", "both/deep/d.root"],
        "only/": ["only/e.root"],
    }
    for pattern, files in expected.items():
        assert listed(site, pattern) == files
    with pytest.raises(InputError, match="no file matches"):
        listed(site, "absent/*.root")
    with pytest.raises(InputError, match="this folder has no ROOT"):
        listed(site, "absent/")


def test_a_data_server_can_be_listed_by_itself(site):
    site.folder = f"root://127.0.0.1:{site.servers[0].port}//store/zz/"
    assert listed(site, "") == ["a.root", "both/c.root", "replica.root"]


def test_a_token_goes_with_every_request_and_into_no_output(site, monkeypatch, capsys):
    from XRootD.client import FileSystem

    requests = []

    def noting(method):
        def request(self, path, *arguments, **options):
            requests.append(path)
            return method(self, path, *arguments, **options)

        return request

    for name in ("dirlist", "deeplocate"):
        monkeypatch.setattr(FileSystem, name, noting(getattr(FileSystem, name)))
    token = "?authz=se/cr*et"
    assert listed(site, f"only/*.root{token}") == [f"only/e.root{token}"]
    assert run("zz", site.folder + token, "out")["events_read"] == 600
    assert {path[-len(token) :] for path in requests} == {token}
    assert "authz" not in Path("out/summary.json").read_text() + capsys.readouterr().err


def test_earlier_output_is_left_out(site):
    run("zz", "local", "as_root")
    run("zz", "local", "as_parquet", friend_format="parquet")
    shutil.copytree("as_root", site.top / "one/store/zz", dirs_exist_ok=True)
    shutil.copytree("as_parquet", site.top / "two/store/zz/out")
    shutil.copy("local/a.root", site.top / "one/store/zz/friends/mine.root")
    for pattern in ("", "**/*.root", "**"):
        assert listed(site, pattern) == sorted([*HOLDERS, "friends/mine.root"])


def test_replicas_that_differ_are_refused(site):
    (site.top / "two/store/zz/replica.root").write_bytes(b"root\0")
    with pytest.raises(InputError, match=r"different files as /store/zz/replica\.root, of 5 and"):
        run("zz", site.folder, "out")


def test_a_folder_that_one_server_cannot_read_is_refused(site):
    (unreadable := site.top / "two/store/zz/both").chmod(0)
    with pytest.raises(InputError, match=rf"in full.*:{site.servers[1].port} .*permission denied"):
        run("zz", site.folder, "out", skip_bad_files=True)
    unreadable.chmod(0o755)


def test_a_partial_list_of_servers_is_refused(site, monkeypatch):
    """A redirector gives one when a redirector below it fails."""
    from XRootD.client import FileSystem

    deeplocate = FileSystem.deeplocate

    def partial(self, *arguments, **options):
        status, locations = deeplocate(self, *arguments, **options)
        status.code = 3  # suPartial
        return status, list(locations)[:1]

    monkeypatch.setattr(FileSystem, "deeplocate", partial)
    with pytest.raises(InputError, match="its answer is partial"):
        run("zz", site.folder, "out")


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "silent"])
def test_a_server_that_does_not_answer_is_refused(site, monkeypatch, fault):
    monkeypatch.setattr("coffea_pol.running.file_lists.DEFAULT_TIMEOUT", 3)
    server = site.servers[1]
    server.xrootd.send_signal(fault)
    server.cmsd.send_signal(fault)
    with pytest.raises(InputError, match=rf"listed in full.*:{server.port} ") as refusal:
        run("zz", f"{site.folder}*.root?authz=secret", "out", skip_bad_files=True)
    assert "secret" not in str(refusal.value)


def test_a_redirector_that_does_not_answer_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("coffea_pol.running.file_lists.DEFAULT_TIMEOUT", 3)
    with pytest.raises(InputError, match="cannot be listed in full"):
        run("zz", f"root://127.0.0.1:{free_port()}//store/", tmp_path / "out")
