"""`coffea-pol compile` leaves nothing for a first run to compile."""

import os
import subprocess
import sys

ANNOUNCEMENT = "Compiling for this machine"


def test_no_run_compiles_after_it(zz_file, wz_file, ttbar_file, tmp_path):
    def stderr_of(*words):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = sys.executable, "-m", "coffea_pol", *map(str, words)
        return subprocess.run(
            command, env=environment, text=True, capture_output=True, check=True
        ).stderr

    assert stderr_of("compile").count(ANNOUNCEMENT) == 1
    for name, sample in {"zz": zz_file, "wz": wz_file, "ttbar": ttbar_file}.items():
        assert ANNOUNCEMENT not in stderr_of(name, sample, "-o", tmp_path / name, "--no-report")
