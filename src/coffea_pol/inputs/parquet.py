"""Parquet files, read batch by batch.

coffea's reader is not used: it reads the whole of a column for every chunk.
"""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from coffea_pol.core.errors import InputError
from coffea_pol.core.kinematics import Array
from coffea_pol.inputs.branches import Branches, numbers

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


def parquet_batches(
    path: Path, choose: Callable[[ak.Array], Collection[str] | None]
) -> Iterator[dict[str, ak.Array | Array]]:
    """Columns by their flat names. `choose` sees the first row, and names them; None for all."""
    file = pq.ParquetFile(path)

    def tables(rows: int, columns: list[str] | None) -> Iterator[ak.Array]:
        empty = [file.schema_arrow.empty_table()] if file.metadata.num_rows == 0 else []
        for batch in empty or file.iter_batches(rows, columns=columns, use_threads=False):
            events = ak.from_arrow(pa.table(batch).replace_schema_metadata())
            yield ak.with_parameter(events, "metadata", {"filename": str(path)})

    first = next(tables(1, None))
    sample, chosen = Branches(first, str(path)), choose(first)
    names = sorted(chosen) if chosen else [n for n in sample.names() if _is_numeric(sample[n])]
    stored = [n for n in first.fields if any(k == n or k.partition("_")[0] == n for k in names)]
    for events in tables(_ROWS, stored):
        branches = Branches(events, str(path))
        batch = {n: _plain(branches[n], f"{path}: {n}") for n in names}
        # NanoAOD's schema needs each collection's counter.
        for name in names:
            if batch[name].ndim == 2 and "_" in name:
                counts = ak.to_numpy(ak.num(batch[name])).astype(np.int32)
                batch.setdefault("n" + name.partition("_")[0], counts)
        yield batch
