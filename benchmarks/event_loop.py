"""The commands' event loop against uproot reading the same branches and writing the same friend.

    python benchmarks/event_loop.py FOLDER [--rounds 5]

Both run in this process, on one core, in turn, after a warm-up. FOLDER keeps the samples.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import uproot
from wide_files import wide_sample

from coffea_pol import registry
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.inputs.tree import TreeBranches, branches_of
from coffea_pol.running.datasets import InputFile
from coffea_pol.running.friends import friend_columns
from coffea_pol.running.options import ReadOptions
from coffea_pol.running.processing import FileWork, process_file
from coffea_pol.running.records import Destination
from coffea_pol.storage.addresses import Address
from coffea_pol.storage.store import open_store

CHUNK = ReadOptions().chunk_size
# ZSTD is the quickest to read, and so the hardest test. CMS's own NanoAOD has LZMA.
SAMPLES = {"zstd": 1_000_000, "lzma": 200_000}


def ours(processor, sample, folder):
    """Go from opening the file to its stored friend and record, with cutflow and histograms."""
    store = open_store(folder)
    with store.locked():
        store.take_over()
        destination = Destination(
            store=store, key="", record="record.json", friend="friend.root", friend_format="root"
        )
        file = InputFile(Address.of(sample))
        process_file(processor, FileWork(file, {}, ReadOptions(), destination=destination))


def only_uproot(sample, names, batches, folder):
    """Read and write branch by branch on plain file objects, which is uproot's quickest way."""
    with (
        uproot.open(sample.open("rb"), array_cache=None, use_threads=False) as source,
        uproot.recreate((folder / "plain.root").open("w+b"), compression=uproot.ZSTD(1)) as target,
    ):
        branches = [source["Events"][name] for name in names]
        tree = target.mktree("Friends", {name: v.dtype for name, v in batches[0].items()})
        for number, columns in enumerate(batches):
            for branch in branches:
                branch.array(entry_start=number * CHUNK, entry_stop=(number + 1) * CHUNK)
            tree.extend(columns)


def products(processor, sample):
    """Return the branches that are read, the friend's columns, and the share that is selected."""
    batches = []
    selected = 0
    with uproot.open(sample) as file:
        branches = branches_of(file["Events"])
        rows = range(file["Events"].num_entries)
        for start in rows[::CHUNK]:
            chunk = TreeBranches(branches, rows[start : start + CHUNK], metadata={}, heads={})
            evaluation = processor.evaluate(chunk)
            batches.append(friend_columns(evaluation))
            selected += evaluation.cutflow.alive.sum()
    return sorted(chunk.read), batches, selected / len(rows)


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def compare(analysis, sample, events, rounds):
    """Print both times for an event, and their ratio."""
    processor = AnalysisProcessor(registry.process_named(analysis).analysis_type())
    names, batches, share = products(processor, sample)
    with tempfile.TemporaryDirectory() as name:
        jobs = (ours, processor, sample), (only_uproot, sample, names, batches)
        times = [[seconds(*job, Path(name)) for job in jobs] for _ in range(rounds + 1)][1:]
    ratios = sorted(a / b for a, b in times)
    own, plain = (1e6 * statistics.median(column) / events for column in zip(*times, strict=True))
    print(
        f"{sample.stem:<22}{len(names)} branches, {share:.0%} selected: "
        f"{own:5.2f} against {plain:5.2f} µs/event, "
        f"{statistics.median(ratios):.2f} [{ratios[0]:.2f}, {ratios[-1]:.2f}]"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for analysis in ("zz", "ttbar"):
        for compression, events in SAMPLES.items():
            sample = wide_sample(options.folder, analysis, events, compression)
            compare(analysis, sample, events, options.rounds)
