"""Parquet files, read chunk by chunk, and only in the columns that are used.

coffea's reader is not used: it reads the whole of a column for every chunk.
"""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from coffea.nanoevents import NanoEventsFactory
from coffea.nanoevents.mapping import SimplePreloadedColumnSource

from coffea_pol.core.errors import InputError, reading
from coffea_pol.inputs.branches import HEAD_EVENTS, ArrayBranches, Branches, numbers

_BATCH_ROWS = 50_000
# For each column in use. Without it Arrow holds the column of a whole row group.
_BUFFER_BYTES = 2**20


class ParquetTable:
    """An open Parquet file, whose columns go by their flat names, such as `Muon_pt`."""

    def __init__(self, source: BinaryIO, name: str) -> None:
        self._file = pq.ParquetFile(source, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        self._name = name
        self._cursors: dict[str, _Cursor] = {}
        self._heads: dict[str, ak.Array] = {}
        self.entries: int = self._file.metadata.num_rows
        self.key_values: Mapping[bytes, bytes] = self._file.metadata.metadata or {}
        # The columns with no rows, which shows their names and types.
        self.layout = ArrayBranches(_to_awkward(self._file.schema_arrow.empty_table()))

    def column(self, name: str, rows: range) -> ak.Array:
        """Read these rows of a column. That is quickest if they follow the rows read last."""
        if name not in self._cursors:
            self._cursors[name] = _Cursor(self._file, self._stored_names(name))
        return self._read(self._cursors[name], name, rows)

    def head(self, name: str) -> ak.Array:
        """Read a column for the file's first events."""
        if name not in self._heads:
            cursor = _Cursor(self._file, self._stored_names(name))
            self._heads[name] = self._read(cursor, name, range(self.entries)[:HEAD_EVENTS])
        return self._heads[name]

    def nanoevents(self, rows: range, schema: type, metadata: Mapping[str, Any]) -> ak.Array:
        """Return these rows as NanoEvents, which read a column when it is first used."""
        source = SimplePreloadedColumnSource(self._lazy_columns, None, self.entries, "Events")
        factory = _VirtualFactory.from_preloaded(
            source,
            entry_start=rows.start,
            entry_stop=rows.stop,
            schemaclass=schema,
            metadata=dict(metadata),
        )
        return factory.events()

    @functools.cached_property
    def _lazy_columns(self) -> dict[str, "_LazyColumn"]:
        """The numeric columns, and the counter of each collection, which NanoAOD's schema needs."""
        columns = {}
        for name in self.layout.names():
            if _is_numeric(self.layout[name]):
                columns[name] = _LazyColumn(self, name)
        for name in list(columns):
            if "_" in name and self.layout[name].ndim == 2:
                counter = "n" + name.partition("_")[0]
                columns.setdefault(counter, _LazyColumn(self, name, counts=True))
        return columns

    def _read(self, cursor: "_Cursor", name: str, rows: range) -> ak.Array:
        with reading(self._name):
            if rows:
                values = _to_awkward(cursor.read(rows))[self.layout.path(name)]
            else:
                values = self.layout[name]
        return values if values.fields else _without_nulls(values, f"{self._name}: {name}")

    def _stored_names(self, name: str) -> list[str]:
        """Name what Arrow must read for a column, which may be one field of a collection."""
        group, *field = self.layout.path(name)
        # Arrow cannot read a part of an extension type.
        if not field or isinstance(self._file.schema_arrow.field(group).type, pa.BaseExtensionType):
            return [group]
        leaves = (leaf.path for leaf in self._file.schema)
        members = [path for path in leaves if path.startswith(f"{group}.")]
        return [path for path in members if field[0] in path.removeprefix(group).split(".")]


class ParquetBranches(Branches):
    """Some rows of a Parquet file."""

    def __init__(self, table: ParquetTable, rows: range, metadata: Mapping[str, Any]) -> None:
        super().__init__(len(rows), metadata)
        self._table = table
        self._rows = rows
        self._columns: dict[str, ak.Array] = {}

    def names(self) -> list[str]:
        return self._table.layout.names()

    def _has(self, name: str) -> bool:
        return name in self._table.layout

    def _head(self, name: str) -> ak.Array:
        return self._table.head(name)

    def _column(self, name: str) -> ak.Array:
        if name not in self._columns:
            self._columns[name] = self._table.column(name, self._rows)
        return self._columns[name]


class _Cursor:
    """Moves forward through one column, so that a long row group is decoded only once."""

    def __init__(self, file: pq.ParquetFile, stored_names: list[str]) -> None:
        self._file = file
        self._stored_names = stored_names
        self._batches: Iterator[pa.RecordBatch] | None = None
        # The batches that are held, and the rows that they cover.
        self._held: list[pa.RecordBatch] = []
        self._start = 0
        self._stop = 0

    def read(self, rows: range) -> pa.Table:
        """Return these rows, of which there must be at least one."""
        if self._batches is None or not self._start <= rows.start <= self._stop:
            self._batches = self._seek(rows.start)
        while True:
            while self._held and self._start + len(self._held[0]) <= rows.start:
                self._start += len(self._held.pop(0))
            if self._stop >= rows.stop:
                return pa.Table.from_batches(self._held).slice(rows.start - self._start, len(rows))
            batch = next(self._batches, None)
            if batch is None:
                raise ValueError(f"{self._stored_names[0]} ends after {self._stop} rows")
            self._held.append(batch)
            self._stop += len(batch)

    def _seek(self, row: int) -> Iterator[pa.RecordBatch]:
        """Start again, at the row group that has this row."""
        groups = range(self._file.num_row_groups)
        edges = np.cumsum([0, *(self._file.metadata.row_group(n).num_rows for n in groups)])
        first = int(np.searchsorted(edges, row, side="right")) - 1
        self._held = []
        self._start = self._stop = int(edges[first])
        return self._file.iter_batches(
            _BATCH_ROWS, list(groups[first:]), self._stored_names, use_threads=False
        )


class _LazyColumn:
    """What coffea needs of a preloaded column: its layout, and slices of it."""

    def __init__(self, table: ParquetTable, name: str, *, counts: bool = False) -> None:
        self._table = table
        self._name = name
        self._counts = counts
        self.layout = self[0:0].layout

    def __getitem__(self, rows: slice) -> ak.Array:
        values = self._table.column(self._name, range(rows.start, rows.stop))
        return ak.values_astype(ak.num(values), np.int32) if self._counts else values


class _VirtualFactory(NanoEventsFactory):
    """Reads on demand, where `from_preloaded` would read every column at once."""

    def __init__(self, schema: Any, mapping: Any, partition_key: str, **options: Any) -> None:
        mapping._virtual = True  # coffea has this switch for every source, but no argument for it
        super().__init__(schema, mapping, partition_key, **options | {"mode": "virtual"})


def _to_awkward(table: pa.Table) -> ak.Array:
    # The metadata describes all the columns, and would not fit a choice of them.
    return ak.from_arrow(table.replace_schema_metadata())


def _without_nulls(column: ak.Array, what: str) -> ak.Array:
    """Drop Arrow's option types, as in a TTree: a null is NaN, and a null list is empty."""
    flat = ak.flatten(column) if column.ndim == 2 else column
    values = numbers(flat, what)
    # Every chunk must keep the column's type.
    dtype = ak.to_numpy(flat).dtype
    if values.dtype != dtype and dtype.kind != "f":
        raise InputError(f"{what} is a column of whole numbers, and has nulls. Fill them.")
    plain = ak.Array(values.astype(dtype))
    return ak.unflatten(plain, ak.fill_none(ak.num(column), 0)) if column.ndim == 2 else plain


def _is_numeric(column: ak.Array) -> bool:
    """Tell whether a column holds a number, or a list of numbers, for each event."""
    if column.ndim > 2 or column.fields:
        return False
    flat = ak.flatten(column) if column.ndim == 2 else column
    return ak.to_numpy(flat).dtype.kind in "biuf"
