"""Passwords and tokens reach no message and no file."""

import base64
import traceback
from pathlib import Path

import pytest
from helpers import add_runs, write_events
from servers import web_server

from coffea_pol.core.errors import InputError
from coffea_pol.core.secrets import public_address, redact
from coffea_pol.workflows.run import run

pytestmark = pytest.mark.usefixtures("quick")
SECRETS = ("hunter2", "sesame", base64.b64encode(b"me:hunter2").decode().rstrip("="))


@pytest.fixture
def private(zz_columns, command):
    """Gives the address of a served file, with a password and a token."""
    Path("www").mkdir()
    sumw = zz_columns["genWeight"].to_numpy().sum(dtype=float)
    add_runs(write_events("www/zz.root", zz_columns), genEventSumw=sumw)
    with web_server("www") as server:
        base = server.url.replace("://", "://me:hunter2@")
        yield lambda name, token="sesame": f"{base}/{name}?authz=Bearer%20{token}"


def assert_clean(*texts):
    stored = [path.read_bytes() for path in Path("out").rglob("*") if path.is_file()]
    everything = b"".join([*stored, *(str(text).encode() for text in texts)])
    assert [secret for secret in SECRETS if secret.encode() in everything] == []


def test_templates_and_fits_hold_none_and_a_renewed_token_resumes(private, command, capsys, opened):
    for token in ("sesame", "sesame2"):
        Path("a.toml").write_text(
            f'luminosity = 300\nobservable = {{ axes = "r_LL", edges = [0, 0.02, 0.05, 0.1, 1] }}\n'
            f'[signal]\ncross_section = 0.05\nfiles = {{ zz = ["{private("zz.root", token)}"] }}\n'
        )
        assert command("templates", "a.toml", "-o", "out") == 0
    assert opened == ["zz.root"]
    assert command("fit", "out") == 0
    assert_clean(capsys.readouterr())


def test_a_skipped_file_and_a_traceback_hold_none(private, command, capsys, opened):
    with pytest.raises(InputError, match="404") as raised:
        run("zz", [private("zz.root"), private("absent.root")], "out")
    assert_clean(*traceback.format_exception(raised.value))
    opened.clear()
    renewed = private("zz.root", "sesame2"), private("absent.root", "sesame2")
    assert command("zz", *renewed, "-o", "out", "--skip-bad-files") == 0
    assert "zz.root" not in opened
    assert_clean(capsys.readouterr())


def test_messages_hold_none(private, command, capsys):
    address = private("zz.root")
    Path("broken.yaml").write_text(f"a: [{address}, {{")
    Path("steps.json").write_text(f'{{"a": {{"files": {{"{address}": {{"steps": [[5, 9]]}}}}}}}}')
    for arguments in (
        ("zz", "broken.yaml"),
        ("zz", "steps.json"),
        ("zz", address, address),
        ("zz", address, "--column-map", address),
        ("zz", address, "--model", address),
        ("zz", address, "--level", address),
        ("zz", address.replace("http", "ftp")),
        ("merge", address),
        ("templates", address),
        ("compare", "zz", private("absent.root")),
    ):
        outcome = command(*arguments, "-o", "out")
        assert outcome != 0
        assert_clean(outcome, capsys.readouterr())


@pytest.mark.parametrize(
    ("address", "public"),
    [
        (
            "root://me@host:1094//store/a.root?xrd.wantprot=ztn&authz=x",
            "root://host:1094//store/a.root",
        ),
        ("https://me:pa/ss@host/a.root", "https://host/a.root"),
        (
            "https://host:8443/v@1/a.root?X-Amz-Signature=x&X-Amz-Date=1",
            "https://host:8443/v@1/a.root",
        ),
    ],
)
def test_public_addresses(address, public):
    assert public_address(address) == public
    assert redact(f"'{address}' and {public}: fine") == f"'{public}' and {public}: fine"


def test_a_query_still_tells_files_apart():
    first, second, renewed = (
        public_address(f"https://host/get?id={number}&token={token}")
        for number, token in ((1, "a"), (2, "a"), (1, "b"))
    )
    assert first == renewed != second
    assert redact(first) == first
