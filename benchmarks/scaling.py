"""Whole `coffea-pol zz` commands: time and peak memory against events and workers.

    python benchmarks/scaling.py FOLDER [--rounds 3]

FOLDER keeps the samples, which take 3 GB. Longer runs repeat one file of a million events.
"""

import argparse
import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from wide_files import wide_sample

COMMAND = sys.executable, "-m", "coffea_pol"
MILLION = 1_000_000


def peak_bytes(process):
    """Linux's own high-water mark, so that sampling misses nothing but the last instant."""
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return max((1024 * int(line.split()[1]) for line in lines if "VmHWM" in line), default=0)


def measure(*arguments):
    """Seconds, and the peak memory in MB of the client and of its largest child."""
    start, peaks = time.perf_counter(), {}
    command, quiet = [*COMMAND, *map(str, arguments)], subprocess.DEVNULL
    with psutil.Popen(command, stdout=quiet) as client:
        while client.poll() is None:
            with contextlib.suppress(psutil.Error, OSError):
                peaks |= {
                    p.pid: max(peak_bytes(p), peaks.get(p.pid, 0))
                    for p in (client, *client.children(recursive=True))
                }
            with contextlib.suppress(psutil.TimeoutExpired):
                client.wait(0.25)
    assert client.returncode == 0
    return (
        time.perf_counter() - start,
        peaks.pop(client.pid) / 1e6,
        max(peaks.values(), default=0) / 1e6,
    )


def run(analysis, files, folder, *options):
    with tempfile.TemporaryDirectory(dir=folder) as output:
        return measure(analysis, *files, "-o", output, "--allow-copies", *options)


def copies(sample, count):
    (folder := sample.with_suffix("")).mkdir(exist_ok=True)
    links = [folder / f"{number}.root" for number in range(count)]
    for link in links:
        if not link.exists():
            link.hardlink_to(sample)
    return links


def main(folder, rounds):
    short, usual, long = (
        wide_sample(folder, "zz", n, "zstd") for n in (200_000, MILLION, 2 * MILLION)
    )
    jobs = {"one file of 200k, serial": ([short], ()), "one file of 2M, serial": ([long], ())}
    jobs |= {f"{n}M, serial": (copies(usual, n), ()) for n in (2, 20)}
    for executor in ("processes", "dask"):
        jobs[f"20M, {executor} 2"] = copies(usual, 20), ("--executor", executor, "--workers", 2)
    found = [
        {name: run("zz", files, folder, *how) for name, (files, how) in jobs.items()}
        for _ in range(rounds)
    ]
    for name in jobs:
        times, clients, workers = zip(*(own[name] for own in found), strict=True)
        print(
            f"{name:<26}{statistics.median(times):6.1f} s [{min(times):.1f}, {max(times):.1f}]"
            f"   client {max(clients):4.0f} MB   worker {max(workers):4.0f} MB"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    main(**vars(parser.parse_args()))
