"""What kind an input is, and a ROOT file made from one of any other kind."""

import contextlib
import zlib
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

from coffea_pol.core.errors import InputError
from coffea_pol.inputs import event_text, lhe, ml, nanoaod_writer
from coffea_pol.inputs.column_map import ColumnMap, built_in_maps
from coffea_pol.inputs.nanoaod import LHE_ONLY_BRANCH, POLARISED_BRANCH
from coffea_pol.storage import trees
from coffea_pol.storage.addresses import HEAD_BYTES, Address, is_root

TREE = "Events"


def kind_of(head: bytes, address: Address) -> str:
    if head.startswith(event_text.GZIP_MAGIC):
        with contextlib.suppress(zlib.error):
            head = zlib.decompressobj(wbits=31).decompress(head, HEAD_BYTES)
    elif is_root(head):
        return "root"
    elif head.startswith(b"PAR1"):
        return "parquet"
    if b"<" + lhe.ROOT_TAG in head:
        return "lhe"
    if b"<" + ml.ROOT_TAG in head:
        return "ml"
    if head and address.base_name.lower().removesuffix(".gz").endswith((".csv", ".tsv")):
        return "csv"
    cause = "is not a ROOT, Parquet, LHE, .ml or CSV file" if head else "is empty (0 bytes)"
    raise InputError(f"{address.name}: {cause}")


def convert_text(
    kind: str, path: Path, target: Path, layout: ColumnMap | None, weights: Collection[str]
) -> set[str]:
    """Gives notes for the user."""
    if kind == "lhe":
        file = lhe.LHEFile(path, weights)
        batches = map(_as_nanoaod, file.batches())
        marks = [LHE_ONLY_BRANCH, POLARISED_BRANCH] if file.polarised else [LHE_ONLY_BRANCH]
        nanoaod_writer.write_nanoaod(target, batches, file.sqrt_s, file.cross_section, marks)
        return file.notes
    if kind == "ml":
        batches = map(_as_nanoaod, ml.ml_batches(path))
        nanoaod_writer.write_nanoaod(target, batches, None, lambda: None, [LHE_ONLY_BRANCH])
    else:
        from coffea_pol.inputs.csv_table import read_csv

        write_events(target, [read_csv(path, [layout] if layout else built_in_maps())])
    return set()


def write_events(target: Path, batches: Iterable[trees.Batch]) -> None:
    with trees.create(target) as file:
        trees.write_tree(file, TREE, batches)


def _as_nanoaod(batch: event_text.Batch) -> trees.Batch:
    rows = batch.particles
    return {
        "genWeight": batch.weights,
        **batch.named_weights,
        "LHEPart": nanoaod_writer.lhe_particles(
            rows.counts, rows.momenta, np.float64, **rows.fields
        ),
    }
