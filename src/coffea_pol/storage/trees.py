"""Writing TTrees."""

import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import awkward as ak
import uproot

Batch = Mapping[str, Any]
# ZSTD needs ROOT 6.20 to read, and is several times faster to write than zlib.
COMPRESSION = uproot.ZSTD(1)


def create(target: Path | BinaryIO, *, compress: bool = True) -> uproot.WritableDirectory:
    """Create a ROOT file."""
    sink = target.open("w+b") if isinstance(target, Path) else target
    return uproot.recreate(sink, compression=COMPRESSION if compress else None)


def write_tree(file: uproot.WritableDirectory, name: str, batches: Iterable[Batch]) -> None:
    """Write a TTree with a basket for each batch. There must be one, though it may be empty."""
    batches = iter(batches)
    first = next(batches)
    types = {
        branch: values.type.content if isinstance(values, ak.Array) else values.dtype
        for branch, values in first.items()
    }
    tree = file.mktree(name, types)
    for batch in itertools.chain([first], batches):
        if len(next(iter(batch.values()))):
            tree.extend(batch)
