"""Friend files: the new columns, one row for each row of an input."""

import abc
import collections
import hashlib
import io
import itertools
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any, BinaryIO, Literal

import uproot

from coffea_pol.core.analysis import Evaluation
from coffea_pol.core.arrays import Array
from coffea_pol.running.datasets import Dataset, folder_name
from coffea_pol.storage import trees

FORMAT_VERSION = 1
FOLDER, TREE, PROVENANCE = "friends", "Friends", "provenance"
Format = Literal["root", "parquet"]
Columns = Mapping[str, Array]


def friend_names(datasets: Sequence[Dataset], kind: Format) -> dict[str, str]:
    """By the input's address: its name, with a hash of the address if two would share one."""
    stems = {
        file.address.public: PurePosixPath(
            FOLDER,
            folder_name(dataset.name),
            PurePosixPath(file.address.base_name.removesuffix(".gz")).stem.lstrip(".") or "events",
        ).as_posix()
        for dataset in datasets
        for file in dataset.files
    }
    uses = collections.Counter(stem.casefold() for stem in stems.values())
    for address, stem in stems.items():
        if uses[stem.casefold()] > 1:
            stems[address] += f"-{hashlib.sha256(os.fsencode(address)).hexdigest()[:8]}"
    return {address: f"{stem}.{kind}" for address, stem in stems.items()}


def friend_columns(evaluation: Evaluation) -> dict[str, Array]:
    columns = evaluation.chunk.identity()
    for prefix, column_set in evaluation.columns.items():
        columns |= {f"{prefix}_{name}": values for name, values in column_set.filled()}
    return columns


class FriendWriter(abc.ABC):
    """Needs one call of `add`, if only with no rows. The sink is left open."""

    def __init__(self, sink: BinaryIO) -> None:
        self._sink = sink
        self._table: Any = None

    @abc.abstractmethod
    def add(self, columns: Columns) -> None: ...

    @abc.abstractmethod
    def _finish(self, provenance: str) -> None: ...

    @staticmethod
    @abc.abstractmethod
    def _batches(source: BinaryIO) -> Iterator[Columns]: ...

    def add_part(self, content: bytes) -> None:
        """The rows of another friend of this format."""
        for columns in self._batches(io.BytesIO(content)):
            self.add(columns)

    def finish(self, provenance: Mapping[str, Any]) -> None:
        self._finish(json.dumps({"format_version": FORMAT_VERSION, **provenance}))


class _TreeWriter(FriendWriter):
    def add(self, columns: Columns) -> None:
        if self._table is None:
            self._file = trees.create(self._sink)
            self._table = trees.new_tree(self._file, TREE, columns)
        trees.extend(self._table, columns)

    def _finish(self, provenance: str) -> None:
        self._file[PROVENANCE] = provenance

    @staticmethod
    def _batches(source: BinaryIO) -> Iterator[Columns]:
        with uproot.open(source, use_threads=False, array_cache=None) as file:
            tree = file[TREE]
            edges = tree.common_entry_offsets()
            for start, stop in itertools.pairwise(edges):
                yield tree.arrays(entry_start=start, entry_stop=stop, library="np")


class _ParquetWriter(FriendWriter):
    def add(self, columns: Columns) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        table = pa.table(dict(columns))
        if self._table is None:
            options = {"compression": "zstd", "use_dictionary": False}
            self._table = pq.ParquetWriter(self._sink, table.schema, **options)
        self._table.write_table(table)

    def _finish(self, provenance: str) -> None:
        self._table.add_key_value_metadata({PROVENANCE: provenance})
        self._table.close()

    @staticmethod
    def _batches(source: BinaryIO) -> Iterator[Columns]:
        import pyarrow.parquet as pq

        file = pq.ParquetFile(source)
        for group in range(file.num_row_groups):
            table = file.read_row_group(group, use_threads=False)
            yield {name: table[name].to_numpy() for name in table.column_names}


WRITERS: dict[str, type[FriendWriter]] = {"root": _TreeWriter, "parquet": _ParquetWriter}
