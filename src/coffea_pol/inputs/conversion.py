"""Converting an LHE, .ml or CSV file to a ROOT file."""

import hashlib
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from coffea_pol.inputs import event_text, lhe, ml, nanoaod_writer
from coffea_pol.inputs.column_map import ColumnMap, built_in_maps
from coffea_pol.inputs.nanoaod import LHE_ONLY_BRANCH, POLARISED_BRANCH
from coffea_pol.storage import trees

TREE = "Events"


class ConvertedText(NamedTuple):
    """The hash of a file's text, which its gzipped twin shares, and notes for the user."""

    digest: str
    notes: set[str]


def convert_text(
    kind: str, path: Path, target: Path, layout: ColumnMap | None, weights: Collection[str]
) -> ConvertedText:
    """Write the events of a text file of this kind to `target`."""
    if kind == "lhe":
        file = lhe.LHEFile(path, weights)
        batches = map(_as_nanoaod, file.batches())
        marks = [LHE_ONLY_BRANCH, POLARISED_BRANCH] if file.polarised else [LHE_ONLY_BRANCH]
        nanoaod_writer.write_nanoaod(
            target, batches, file.sqrt_s, file.cross_section, marks, compress=False
        )
        return ConvertedText(file.digest(), file.notes)
    if kind == "ml":
        text = ml.ml_text(path)
        batches = map(_as_nanoaod, ml.ml_batches(text))
        nanoaod_writer.write_nanoaod(
            target, batches, None, lambda: None, [LHE_ONLY_BRANCH], compress=False
        )
        return ConvertedText(text.digest.hexdigest(), set())
    from coffea_pol.inputs.csv_table import read_csv

    table = read_csv(path, [layout] if layout else built_in_maps())
    with trees.create(target) as root_file:
        trees.write_tree(root_file, TREE, [table])
    with path.open("rb") as raw:
        digest = hashlib.file_digest(event_text.unpacked(raw), "sha256")
    return ConvertedText(digest.hexdigest(), set())


def _as_nanoaod(batch: event_text.ParsedEvents) -> trees.Batch:
    """Lay a batch of text events out as NanoAOD's branches."""
    rows = batch.particles
    return {
        "genWeight": batch.weights,
        **batch.named_weights,
        "LHEPart": nanoaod_writer.lhe_particles(
            rows.counts, rows.momenta, np.float64, **rows.fields
        ),
    }
