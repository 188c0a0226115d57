"""Friend files: the new columns, one row for each row of an input."""

import collections
import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from coffea_pol.core.analysis import Evaluation
from coffea_pol.core.kinematics import Array
from coffea_pol.running import trees

FORMAT_VERSION = 1
TREE = "Friends"
PROVENANCE = "provenance"


def friend_names(paths: Sequence[Path]) -> list[str]:
    """The input's name, ending in .root. Inputs that would share one get a hash of their path."""
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    uses = collections.Counter(stem.casefold() for stem in stems)
    return [
        f"{stem}.root"
        if uses[stem.casefold()] == 1
        else f"{stem}-{hashlib.sha256(bytes(path.resolve())).hexdigest()[:8]}.root"
        for stem, path in zip(stems, paths, strict=True)
    ]


def friend_columns(evaluation: Evaluation) -> dict[str, Array]:
    columns = evaluation.chunk.identity()
    for prefix, column_set in evaluation.columns.items():
        columns |= {f"{prefix}_{name}": values for name, values in column_set.filled()}
    return columns


def save_part(path: Path, columns: Mapping[str, Array]) -> None:
    """One chunk's columns, to be joined in order by `join_parts`."""
    with path.open("wb") as file:
        np.save(file, list(columns))
        for values in columns.values():
            np.save(file, values)


def _take_part(path: Path) -> dict[str, Array]:
    with path.open("rb") as file:
        columns = {str(name): np.load(file) for name in np.load(file)}
    path.unlink()
    return columns


def join_parts(parts: Sequence[Path], target: Path, provenance: Mapping[str, Any]) -> None:
    with trees.create(target) as file:
        trees.write_tree(file, TREE, map(_take_part, parts))
        file[PROVENANCE] = json.dumps({"format_version": FORMAT_VERSION, **provenance})
