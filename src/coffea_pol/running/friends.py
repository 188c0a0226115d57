"""Naming and writing friend files: the new columns, one row for each row of an input."""

import abc
import collections
import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any, BinaryIO, Literal

import uproot

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.core.processor import ProcessedChunk
from coffea_pol.running.datasets import Dataset, folder_name
from coffea_pol.storage.outputs import FRIENDS
from coffea_pol.storage.trees import COMPRESSION

FORMAT_VERSION = 1
TREE = "Friends"
PROVENANCE = "provenance"
Format = Literal["root", "parquet"]
FlatColumns = Mapping[str, Array]
_OF_A_TRIAL = re.compile(r"\.first-\d+(?=\.\w+$)")


def friend_names(datasets: Sequence[Dataset], friend_format: Format) -> dict[str, str]:
    """Name each input's friend, by its address. Names that would be equal get a hash of that."""
    stems = {}
    for dataset in datasets:
        folder = PurePosixPath(FRIENDS, folder_name(dataset.name))
        for file in dataset.files:
            stem = PurePosixPath(file.address.base_name.removesuffix(".gz")).stem.lstrip(".")
            stems[file.address.public] = (folder / (stem or "events")).as_posix()
    uses = collections.Counter(stem.casefold() for stem in stems.values())
    for address, stem in stems.items():
        if uses[stem.casefold()] > 1:
            stems[address] += f"-{hashlib.sha256(os.fsencode(address)).hexdigest()[:8]}"
    return {address: f"{stem}.{friend_format}" for address, stem in stems.items()}


def name_for(whole_name: str, events: int, entries: int) -> str:
    """Name the friend of a file's first `events`, so that a part cannot pass for the whole."""
    if events == entries:
        return whole_name
    stem, _, suffix = whole_name.rpartition(".")
    return f"{stem}.first-{events}.{suffix}"


def whole_name_of(name: str) -> str:
    """Undo `name_for`."""
    return _OF_A_TRIAL.sub("", name)


def set_of(column: str, sets: Iterable[str]) -> str | None:
    """Find the set to which a friend's column belongs: the longest whose name it starts with."""
    return max((name for name in sets if column.startswith(f"{name}_")), key=len, default=None)


def friend_columns(chunk: ProcessedChunk) -> dict[str, Array]:
    """Return a chunk's event numbers and output columns, with fill values in place of None.

    Under a shift, each set of columns is called `SET_shift`.
    """
    sets = dict(chunk.columns)
    for shift, shifted in chunk.shifted.items():
        sets |= {f"{prefix}_{shift}": column_set for prefix, column_set in shifted.columns.items()}
    columns = chunk.source.identity()
    for prefix, column_set in sets.items():
        for name, values in column_set.filled():
            column = f"{prefix}_{name}"
            if chunk.shifted and (owner := set_of(column, sets)) != prefix:
                raise ConfigError(
                    f"shifts: {prefix}.{name} would pass for a column of {owner}. Rename the shift."
                )
            columns[column] = values
    return columns


class FriendWriter(abc.ABC):
    """Writes one friend. It needs a call of `add`, if only with no rows. The sink is left open."""

    def __init__(self, sink: BinaryIO) -> None:
        self._sink = sink
        self._table: Any = None

    @abc.abstractmethod
    def add(self, columns: FlatColumns) -> None:
        """Append a chunk's rows."""

    @abc.abstractmethod
    def _finish(self, provenance: str) -> None: ...

    def finish(self, provenance: Mapping[str, Any]) -> None:
        """Write the provenance, which completes the friend."""
        self._finish(json.dumps({"format_version": FORMAT_VERSION, **provenance}))

    def close(self) -> None:  # noqa: B027 (optional)
        """Let go of the sink, whether the friend is complete or not."""


class _TreeWriter(FriendWriter):
    """Writes a TTree, with one basket for each chunk."""

    def add(self, columns: FlatColumns) -> None:
        if self._table is None:
            self._file = uproot.recreate(self._sink, compression=COMPRESSION)
            types = {name: values.dtype for name, values in columns.items()}
            self._table = self._file.mktree(TREE, types)
        if len(next(iter(columns.values()))):
            self._table.extend(columns)

    def _finish(self, provenance: str) -> None:
        self._file[PROVENANCE] = provenance


class _ParquetWriter(FriendWriter):
    """Writes Parquet, with one row group for each chunk."""

    def add(self, columns: FlatColumns) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        table = pa.table(dict(columns))
        if self._table is None:
            self._table = pq.ParquetWriter(
                self._sink, table.schema, compression="zstd", use_dictionary=False
            )
        self._table.write_table(table)

    def _finish(self, provenance: str) -> None:
        self._table.add_key_value_metadata({PROVENANCE: provenance})
        self._table.close()

    def close(self) -> None:
        if self._table is not None:
            with contextlib.suppress(OSError):  # the friend is being given up
                self._table.close()


WRITERS: dict[str, type[FriendWriter]] = {"root": _TreeWriter, "parquet": _ParquetWriter}
