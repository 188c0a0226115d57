"""Writing TTrees."""

import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import awkward as ak
import uproot

Batch = Mapping[str, Any]


def create(target: Path | BinaryIO) -> uproot.WritableDirectory:
    """ZSTD needs ROOT 6.20 to read, and is several times faster to write than zlib."""
    sink = target.open("w+b") if isinstance(target, Path) else target
    return uproot.recreate(sink, compression=uproot.ZSTD(1))


def new_tree(file: uproot.WritableDirectory, name: str, like: Batch) -> uproot.WritableTree:
    types = {k: v.type.content if isinstance(v, ak.Array) else v.dtype for k, v in like.items()}
    return file.mktree(name, types)


def extend(tree: uproot.WritableTree, batch: Batch) -> None:
    if len(next(iter(batch.values()))):
        tree.extend(batch)


def write_tree(file: uproot.WritableDirectory, name: str, batches: Iterable[Batch]) -> None:
    """A TTree with one basket for each batch. There must be a batch, though it may be empty."""
    batches = iter(batches)
    first = next(batches)
    tree = new_tree(file, name, first)
    for batch in itertools.chain([first], batches):
        extend(tree, batch)
