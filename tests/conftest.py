import os
import sys
import types
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import hypothesis
import numpy as np
import pytest
from helpers import branches, write_slices

from coffea_pol.cli.app import main
from coffea_pol.running.files import open_file
from coffea_pol.workflows.run import run
from coffea_pol.workflows.simulate import simulate_ttbar, simulate_wz, simulate_zz

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The reference numbers and public files, which are not part of the project."""
    if not os.environ.get("COFFEA_POL_TEST_DATA"):
        pytest.skip("COFFEA_POL_TEST_DATA is not set")
    return Path(os.environ["COFFEA_POL_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def public(data):
    return data / "data/public"


@pytest.fixture(scope="session")
def zz_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("samples") / "zz.root"
    simulate_zz(path, 4000, seed=11, channel="all")
    return path


@pytest.fixture(scope="session")
def wz_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("samples") / "wz.root"
    simulate_wz(path, 6000, seed=14, recoil=True)
    return path


@pytest.fixture(scope="session")
def ttbar_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("samples") / "ttbar.root"
    simulate_ttbar(path, 8000, seed=12, shower=False)
    return path


@pytest.fixture(scope="session")
def showered_file(tmp_path_factory):
    for package in ("pythia8mc", "fastjet"):
        pytest.importorskip(package, reason="needs the sim extra")
    path = tmp_path_factory.mktemp("samples") / "showered.root"
    simulate_ttbar(path, 6000, seed=13, m_top=171)
    return path


@pytest.fixture
def command(monkeypatch, tmp_path):
    """Runs it in an empty folder, and gives its exit status or its error message."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["coffea-pol", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code

    return call


@pytest.fixture(scope="session")
def zz_columns(zz_file):
    return branches(zz_file)


@pytest.fixture(scope="session")
def many(zz_columns, tmp_path_factory):
    """200 files of uneven size, and their serial run."""
    folder = tmp_path_factory.mktemp("many")
    edges = [0, *np.sort(4000 * np.random.default_rng(2).random(199) ** 3).astype(int), 4000]
    assert (np.diff(edges) == 0).sum() > 5
    files = write_slices(zz_columns, folder / "in", edges)
    run("zz", files, folder / "serial")
    return files, folder / "serial"


@pytest.fixture
def quick(monkeypatch):
    """For tests of many runs, where figures and waiting to retry would take most of the time."""
    for name in ("distribution_svg", "overview_svg"):
        monkeypatch.setattr(f"coffea_pol.report.run_report.{name}", lambda *_, **__: b"")
    waits = []
    clock = types.SimpleNamespace(sleep=waits.append)
    monkeypatch.setattr("coffea_pol.storage.addresses.time", clock)
    return waits


@pytest.fixture
def opened(monkeypatch):
    """The names of the inputs that a serial run opens."""
    names = []

    def noting(address, *arguments, **options):
        names.append(address.base_name)
        return open_file(address, *arguments, **options)

    monkeypatch.setattr("coffea_pol.running.processing.open_file", noting)
    return names
