"""Cached kernels, in new processes on a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import coffea_pol

# A kernel with a constant from another file. The package's own take seconds to compile.
KERNEL = """
from coffea_pol.core.factor import FACTOR
from coffea_pol.physics.kernels import kernel

@kernel
def scaled(x):
    return FACTOR * x
"""
PROGRAM = """
from coffea_pol.core.scaling import scaled
{before}
print(scaled({argument}), "loaded" if scaled.stats.cache_hits else "compiled")
"""
FIRST_IS_HEAVIER = """
import awkward as ak
from coffea_pol import zz
from coffea.nanoevents import NanoEventsFactory

events = NanoEventsFactory.from_root({{"{path}": "Events"}}).events()
leptons = ak.drop_none(zz.select(events))
leptons = leptons[leptons.pdgId[:, 0] == leptons.pdgId[:, 2]]
first, second = leptons[:, 0] + leptons[:, 1], leptons[:, 2] + leptons[:, 3]
print(ak.mean(first.mass > second.mass))
"""


class Installation:
    """A copy of the package, with one more constant and one more kernel."""

    def __init__(self, folder):
        self.package = folder / "coffea_pol"
        self.cache = self.package / "core/__pycache__"
        unwanted = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(coffea_pol.__file__).parent, self.package, ignore=unwanted)
        (self.package / "core/scaling.py").write_text(KERNEL)
        self.set_factor(2)

    def set_factor(self, factor):
        (self.package / "core/factor.py").write_text(f"FACTOR = {factor}\n")

    def python(self, program, **variables):
        environment = os.environ | {
            "PYTHONPATH": str(self.package.parent),
            "PYTHONDONTWRITEBYTECODE": "1",
            "NUMBA_CACHE_DIR": "",
            **variables,
        }
        command = sys.executable, "-c", program
        return subprocess.check_output(command, env=environment, text=True).strip()

    def scaled(self, argument=21, before="", **variables):
        return self.python(PROGRAM.format(argument=argument, before=before), **variables)

    def cached_files(self):
        return sorted(self.cache.iterdir())


@pytest.fixture
def installation(tmp_path):
    return Installation(tmp_path)


def test_an_upgrade_that_changes_only_a_constant_changes_the_result(installation, zz_file):
    """Of two bosons of one flavour, the first is the nearer to M_Z, which is in another file."""
    program = FIRST_IS_HEAVIER.format(path=zz_file)
    # Either boson is about as often the heavier, until M_Z lies above the window of both masses.
    assert 0.3 < float(installation.python(program)) < 0.7
    constants = installation.package / "diboson/constants.py"
    constants.write_text(constants.read_text().replace("M_Z = 91.1535", "M_Z = 125.0"))
    assert float(installation.python(program)) == 1


def test_only_the_latest_sources_keep_their_kernels(installation):
    assert installation.scaled() == "42 compiled"
    assert installation.scaled() == "42 loaded"
    for factor in (3, 4, 5):
        installation.set_factor(factor)
        assert installation.scaled() == f"{21 * factor} compiled"
    assert installation.scaled() == "105 loaded"
    assert len(installation.cached_files()) == 3  # of four sources


def test_an_upgrade_under_a_running_process_spoils_no_cache(installation):
    factor_file = installation.package / "core/factor.py"
    program = PROGRAM.format(argument=21, before="")
    upgrade = (
        "import coffea_pol.physics.kinematics, pathlib\n"
        f"pathlib.Path('{factor_file}').write_text('FACTOR = 3')\n"
    )
    assert installation.python(upgrade + program) == "63 compiled"
    installation.set_factor(2)
    assert installation.scaled() == "42 compiled"


def test_a_damaged_file_is_compiled_again(installation):
    installation.scaled()
    for damage in (lambda content: content[:100], lambda content: content.replace(b"ELF", b"elf")):
        for path in installation.cached_files():
            path.write_bytes(damage(path.read_bytes()))
        assert installation.scaled() == "42 compiled"
    assert installation.scaled() == "42 loaded"


def test_other_types_and_other_cpus_never_share_a_file(installation, tmp_path):
    """Processes that save at the same moment each find the folder empty, as these do."""
    variants = [
        ({"argument": 21}, "42"),
        ({"argument": 0.25}, "0.5"),
        ({"argument": 21, "NUMBA_CPU_NAME": "generic"}, "42"),
    ]
    for options, expected in variants:
        assert installation.scaled(**options) == f"{expected} compiled"
        shutil.copytree(installation.cache, tmp_path / "all", dirs_exist_ok=True)
        shutil.rmtree(installation.cache)
    (tmp_path / "all").rename(installation.cache)
    for options, expected in variants:
        assert installation.scaled(**options) == f"{expected} loaded"


def test_a_full_disk_costs_only_time(installation):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert installation.scaled(before=limit) == "42 compiled"
    assert installation.cached_files() == []


def test_kernels_work_where_no_cache_can_be_written(installation):
    """Files in the place of the folders stop even root."""
    installation.cache.touch()
    homeless = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(installation.cache))
    check = "assert scaled.stats.cache_path is None"
    assert installation.scaled(before=check, **homeless) == "42 compiled"


def test_a_disk_that_stops_taking_files_costs_only_time(installation):
    cache = f"pathlib.Path('{installation.cache}')"
    block = f"import pathlib; {cache}.rmdir(); {cache}.touch()"
    assert installation.scaled(before=block) == "42 compiled"
