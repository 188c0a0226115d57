"""Inputs on a web server, which may be plain, unreliable or private."""

import datetime
import ipaddress
import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from helpers import assert_same_outputs, friend, nanoevents, summary_of, write_slices
from servers import web_server

from coffea_pol import friends
from coffea_pol.core.errors import InputError, OutputError
from coffea_pol.workflows.run import run

pytestmark = pytest.mark.usefixtures("quick")
HOOK = f"{Path(__file__).parents[2] / 'processors/hook.py'}:objects"


@pytest.fixture
def served(zz_columns, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    unused = np.random.default_rng(0).random((4000, 200))
    files = write_slices({**zz_columns, "unused": unused}, Path("www"), [0, 900, 2000])
    ak.to_parquet(ak.Array(zz_columns)[2000:2300], "www/more.parquet")
    return [*(path.name for path in files), "more.parquet"]


@pytest.mark.parametrize("options", [{}, {"hook": HOOK}])
@pytest.mark.parametrize("ranges", [True, False])
def test_an_address_gives_the_local_files_result(served, ranges, options):
    run("zz", [f"www/{name}" for name in served], "local", **options)
    with web_server("www", ranges=ranges) as server:
        addresses = [f"{server.url}/{name}" for name in served]
        run("zz", addresses, "remote", chunk_size=600, **options)
    assert_same_outputs(Path("remote"), Path("local"))
    assert server.sent[served[0]] < 0.5 * Path("www", served[0]).stat().st_size


@pytest.mark.parametrize(("ranges", "options"), [(True, {}), (True, {"hook": HOOK}), (False, {})])
def test_dropped_connections_are_retried(served, quick, ranges, options):
    run("zz", [f"www/{name}" for name in served], "local", **options)
    large = itertools.count()

    def drops(name, size):
        return size > 4500 and next(large) in (0, 3, 30, 31, 60)

    with web_server("www", ranges=ranges, drops=drops) as server:
        run("zz", [f"{server.url}/{name}" for name in served], "remote", chunk_size=600, **options)
    assert len(quick) >= 1 + ranges
    assert_same_outputs(Path("remote"), Path("local"))


def test_a_server_that_stays_broken_and_then_recovers(served, quick, zz_columns):
    broken = {served[1]}
    with web_server("www", drops=lambda name, size: name in broken and size > 4500) as server:
        addresses = [f"{server.url}/{name}" for name in served]
        with pytest.raises(InputError, match=rf"{addresses[1]}: cannot be read"):
            run("zz", addresses, "out")
        assert quick == [1, 2, 4, 8]
        assert run("zz", addresses, "out", skip_bad_files=True)["events_read"] == 1200
        broken.clear()
        server.sent.clear()
        assert run("zz", addresses, "out")["events_read"] == 2300
        assert set(+server.sent) == {served[1]}
        with pytest.raises(InputError, match=r"absent\.root: cannot be read.*404"):
            run("zz", [f"{server.url}/absent.root"], "absent")
        with pytest.raises(InputError, match="copies of one file"):
            run("zz", [addresses[0], f"www/{served[0]}"], "twice")
        write_slices(zz_columns, Path("www"), [3000, 3900])
        with pytest.raises(OutputError, match=r"part000\.root has changed"):
            run("zz", addresses, "out")
    with pytest.raises(InputError, match="whether it has changed cannot be told"):
        run("zz", addresses, "out", skip_bad_files=True)
    assert summary_of(Path("out"))["events_read"] == 2300


def test_tokens_and_passwords_reach_no_output(served, capsys):
    with web_server("www") as server:
        private = server.url.replace("://", "://me:hunter2@")
        addresses = [f"{private}/{name}?authz=Bearer%20sesame" for name in (*served, "absent.root")]
        summary = run("zz", addresses, "out", skip_bad_files=True)
    assert (summary["events_read"], len(summary["skipped"])) == (2300, 1)
    written = b"".join(path.read_bytes() for path in Path("out").rglob("*") if path.is_file())
    written += capsys.readouterr().err.encode() + str(friend(Path("out"), served[0])).encode()
    assert b"hunter2" not in written
    assert b"sesame" not in written


@pytest.mark.parametrize("kind", ["root", "parquet"])
def test_friends_are_read_from_an_address(served, kind):
    run("zz", [f"www/{served[0]}"], "out", friend_format=kind)
    shutil.copytree("out", "www/out")
    events = nanoevents(f"www/{served[0]}", entry_start=100)
    with web_server("www") as server:
        found = friends.attach(events, f"{server.url}/out")
    assert found.ZZPol.tolist() == friends.attach(events, "out").ZZPol.tolist()


def self_signed(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(1)
    host = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    certificate = builder.add_extension(host, False).sign(key, hashes.SHA256())
    path.write_bytes(secret + certificate.public_bytes(pem))
    return path


def test_https_needs_a_certificate_that_is_trusted(served, tmp_path):
    with web_server("www", certificate=(certificate := self_signed(tmp_path / "pem"))) as server:
        address = f"{server.url}/{served[0]}"
        with pytest.raises(InputError, match="CERTIFICATE_VERIFY_FAILED"):
            run("zz", [address], "out")
        command = sys.executable, "-m", "coffea_pol", "zz", address, "-o", "out"
        subprocess.run(command, env={**os.environ, "SSL_CERT_FILE": str(certificate)}, check=True)
    assert summary_of(Path("out"))["events_read"] == 900
