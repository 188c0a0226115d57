"""`coffea-pol zz` against a plain coffea processor, and against only reading its branches.

    python benchmarks/speed.py [--events 2000000] [--repeats 3]

Each is timed as a whole process, start-up included, on one core, in turn, after a warm-up.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import uproot
from coffea.nanoevents import BaseSchema, NanoEventsFactory

from coffea_pol import zz
from coffea_pol.workflows.simulate import simulate_zz

READ = """
import sys, uproot
for chunk in uproot.open(sys.argv[1])["Events"].iterate(sys.argv[2:], step_size=200_000, how=dict):
    pass
"""
# What both jobs must do whatever their selection costs: the model runs once for each event's
# generator leptons, and again for the 47% that are selected.
MODEL = """
import numpy as np
from coffea_pol.zz import Processor
model = Processor().analysis.model
point = dict(zip(model.card.inputs, [250, 30, .3, 13e3, .6, .8, .6, .8, 0, .6, .8, .6, 0, .8]))
features = {name: np.full(147_000, value, np.float32) for name, value in point.items()}
for _ in range(0, uproot.open(sys.argv[1])["Events"].num_entries, 100_000):
    model(features, np.ones(147_000, bool))
"""


def branches_read(sample):
    factory = NanoEventsFactory.from_root(
        {str(sample): "Events"}, schemaclass=BaseSchema, entry_stop=1
    )
    source = zz.Processor().evaluate(factory.events()).source
    source.identity()
    return sorted(source.branches.read)


def seconds(arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def check_same_histograms(ours, theirs):
    with uproot.open(ours / "histograms.root") as a, uproot.open(theirs / "histograms.root") as b:
        for name in b.keys(filter_classname="TH1D"):
            # An event within rounding of a bin edge may fall on either side.
            difference = np.abs(a[name].values() - b[name].values()).sum()
            assert difference <= 1e-3 * np.abs(b[name].values()).sum(), name


def main(events, repeats, folder):
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    sample, plain = folder / "zz.root", Path(__file__).with_name("plain_coffea.py")
    simulate_zz(sample, events, channel="all")
    jobs = {
        "coffea-pol zz": [
            "-m",
            "coffea_pol",
            "zz",
            sample,
            "--model",
            "default",
            "-o",
            folder / "ours",
        ],
        "plain coffea": [plain, sample, folder / "plain"],
        "uproot, reading only": ["-c", READ, sample, *branches_read(sample)],
        "imports, reading, model": ["-c", READ + MODEL, sample, *branches_read(sample)],
    }
    jobs["coffea-pol zz"].append("--overwrite")  # or a repeat would have nothing to do
    rounds = [[seconds(job) for job in jobs.values()] for _ in range(repeats + 1)][1:]
    check_same_histograms(folder / "ours", folder / "plain")
    print(f"{events:,} events; median [min, max] of {repeats} runs")
    for name, times in zip(jobs, zip(*rounds, strict=True), strict=True):
        ratio = statistics.median(t / own[0] for t, own in zip(times, rounds, strict=True))
        spread = f"[{min(times):.1f}, {max(times):.1f}]"
        print(f"{name:<24}{statistics.median(times):6.1f} s {spread:<14}{ratio:5.2f} × ours")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        main(options.events, options.repeats, Path(name))
