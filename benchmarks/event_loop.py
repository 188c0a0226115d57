"""For `doors.py`: a command's event loop, and uproot reading and writing the same alone."""

import numpy as np
import uproot

from coffea_pol.inputs.tree import TreeBranches, branches_of
from coffea_pol.running.datasets import InputFile
from coffea_pol.running.friends import friend_columns
from coffea_pol.running.options import ReadOptions
from coffea_pol.running.processing import FileWork, process_file
from coffea_pol.running.records import Destination
from coffea_pol.storage.addresses import Address
from coffea_pol.storage.store import open_store

CHUNK = ReadOptions().chunk_size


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
    """Return the branches that are read, and the friend's columns for each chunk."""
    batches = []
    with uproot.open(sample) as file:
        branches = branches_of(file["Events"])
        rows = range(file["Events"].num_entries)
        for start in rows[::CHUNK]:
            chunk = TreeBranches(branches, rows[start : start + CHUNK], metadata={}, heads={})
            evaluation = processor.evaluate(chunk)
            batches.append(friend_columns(evaluation))
    return sorted(chunk.read), batches


def require_same_histograms(ours, theirs):
    """Check that two jobs' folders hold the same histograms, so that they did the same work."""
    with uproot.open(ours / "histograms.root") as a, uproot.open(theirs / "histograms.root") as b:
        for name in b.keys(filter_classname="TH1D"):
            # An event within rounding of a bin edge may fall on either side.
            difference = np.abs(a[name].values() - b[name].values()).sum()
            assert difference <= 1e-3 * np.abs(b[name].values()).sum(), name
