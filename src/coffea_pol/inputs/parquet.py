"""Parquet files, read batch by batch.

coffea's reader is not used: it reads the whole of a column for every chunk.
"""

from collections.abc import Callable, Collection, Iterator

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.inputs.branches import ArrayBranches, numbers

_ROWS = 100_000


def _plain(column: ak.Array, what: str) -> ak.Array | Array:
    """Without option types, which a TTree cannot hold: a null is NaN, a null list is empty."""
    flat = ak.flatten(column) if column.ndim == 2 else column
    values = numbers(flat, what)
    # Every batch must keep the column's type.
    dtype = ak.to_numpy(flat).dtype
    if values.dtype != dtype and dtype.kind != "f":
        raise InputError(f"{what} is a column of whole numbers, and has nulls. Fill them.")
    values = values.astype(dtype)
    return ak.unflatten(values, ak.fill_none(ak.num(column), 0)) if column.ndim == 2 else values


def _is_numeric(column: ak.Array) -> bool:
    if column.ndim > 2 or column.fields:
        return False
    return ak.to_numpy(ak.flatten(column) if column.ndim == 2 else column).dtype.kind in "biuf"


def tables(
    file: pq.ParquetFile, rows: range, columns: list[str] | None, name: str
) -> Iterator[ak.Array]:
    """At least one, even of no rows."""

    def events(table: pa.Table) -> ak.Array:
        array = ak.from_arrow(table.replace_schema_metadata())
        return ak.with_parameter(array, "metadata", {"filename": name})

    if not rows:
        yield events(file.schema_arrow.empty_table())
        return
    ends = np.cumsum(
        [0, *(file.metadata.row_group(i).num_rows for i in range(file.num_row_groups))]
    )
    groups = np.flatnonzero((ends[1:] > rows.start) & (ends[:-1] < rows.stop)).tolist()
    position = int(ends[groups[0]])
    for batch in file.iter_batches(min(len(rows), _ROWS), groups, columns, use_threads=False):
        wanted = pa.table(batch)[max(rows.start - position, 0) : rows.stop - position]
        if len(wanted):
            yield events(wanted)
        position += len(batch)
        if position >= rows.stop:
            return


def parquet_batches(
    file: pq.ParquetFile,
    path: str,
    rows: range,
    choose: Callable[[ak.Array], Collection[str] | None],
) -> Iterator[dict[str, ak.Array | Array]]:
    """Columns by their flat names. `choose` sees the first row, and names them; None for all."""
    first = next(tables(file, rows[:1], None, path))
    sample, chosen = ArrayBranches(first), choose(first)
    names = sorted(chosen) if chosen else [n for n in sample.names() if _is_numeric(sample[n])]
    stored = [n for n in first.fields if any(k == n or k.partition("_")[0] == n for k in names)]
    for events in tables(file, rows, stored, path):
        branches = ArrayBranches(events)
        batch = {n: _plain(branches[n], f"{path}: {n}") for n in names}
        # NanoAOD's schema needs each collection's counter.
        for name in names:
            if batch[name].ndim == 2 and "_" in name:
                counts = ak.to_numpy(ak.num(batch[name])).astype(np.int32)
                batch.setdefault("n" + name.partition("_")[0], counts)
        yield batch
