"""Input files: what kind each is, and a form of it that coffea's `Runner` can read in chunks."""

import contextlib
import gzip
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from coffea_pol.core.config import DEFAULT_SQRT_S
from coffea_pol.core.errors import CoffeaPolError, InputError
from coffea_pol.inputs import event_text, lhe, ml
from coffea_pol.inputs.column_map import ColumnMap, built_in_maps, recognise
from coffea_pol.inputs.nanoaod import LHE_ONLY_BRANCH
from coffea_pol.running import trees

_TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
_HEAD_BYTES = 4096


@dataclass(frozen=True)
class InputFile:
    """`readable` is `path` itself, or its conversion if it is not a ROOT file."""

    path: Path
    readable: Path
    tree: str
    entries: int
    is_ttree: bool


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """uproot and Arrow raise errors of many types on a damaged file, most without its name."""
    try:
        yield
    except CoffeaPolError:
        raise
    except Exception as error:
        raise unreadable(path, error) from error


def unreadable(path: Path, error: BaseException) -> InputError:
    return InputError(
        f"{path}: cannot be read; is it damaged or cut short? ({type(error).__name__}: {error})"
    )


def check_paths(paths: Sequence[Path]) -> None:
    if not paths:
        raise InputError("no input files were given")
    seen: dict[Path, Path] = {}
    for path in paths:
        if not path.exists() and path.parts[0] in ("root:", "http:", "https:"):
            raise InputError(f"{path}: is an address, and the commands read local files only")
        if not path.is_file():
            cause = "is a folder; name the files in it" if path.is_dir() else "no such file"
            raise InputError(f"{path}: {cause}")
        if path.resolve() in seen:
            raise InputError(f"{path}: is listed twice, so its events would count twice")
        seen[path.resolve()] = path


def stamps(paths: Sequence[Path]) -> list[tuple[str, int, int]]:
    """What shows, without reading them, that these are the same files as before."""
    return [(str(p.resolve()), p.stat().st_size, p.stat().st_mtime_ns) for p in paths]


def _kind(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if head.startswith(event_text.GZIP_MAGIC):
        with contextlib.suppress(OSError, EOFError, zlib.error), gzip.open(path) as unpacked:
            head = unpacked.read(_HEAD_BYTES)
    elif head.startswith(b"root\0"):
        return "root"
    elif head.startswith(b"PAR1"):
        return "parquet"
    if b"<" + lhe.ROOT_TAG in head:
        return "lhe"
    if b"<" + ml.ROOT_TAG in head:
        return "ml"
    if head and path.suffix.lower() in (".csv", ".tsv"):
        return "csv"
    cause = "is not a ROOT, Parquet, LHE, .ml or CSV file" if head else "is empty (0 bytes)"
    raise InputError(f"{path}: {cause}")


def _as_nanoaod(batch: event_text.Batch) -> trees.Batch:
    rows = batch.particles
    return {
        "genWeight": batch.weights,
        **batch.named_weights,
        "LHEPart": trees.lhe_particles(rows.counts, rows.momenta, np.float64, **rows.fields),
    }


def _convert_lhe(path: Path, target: Path, weights: Collection[str]) -> None:
    file = lhe.LHEFile(path, weights)
    # Generators that do not know the cross section write −1 or 0.
    total = (file.cross_section, file.cross_section_error) if file.cross_section > 0 else None
    batches = map(_as_nanoaod, file.batches())
    trees.write_nanoaod(target, batches, file.sqrt_s, total, [LHE_ONLY_BRANCH])


def _csv_columns(path: Path, layout: ColumnMap | None) -> trees.Batch:
    from coffea_pol.inputs.csv_table import read_csv

    columns, problems = read_csv(path)
    layout = layout or recognise(lambda name: name in columns or name in problems)
    if layout is None:
        raise InputError(
            f"{path}: its columns ({', '.join([*columns, *problems][:8])}…) are not a layout "
            "that is recognised. Describe them with --column-map."
        )
    for name in layout.column_names():
        if name in problems:
            raise InputError(f"{path}: {problems[name]}")
    if not columns:
        raise InputError(f"{path}: has no column of numbers")
    return columns


def _write_events(target: Path, batches: Iterable[trees.Batch]) -> None:
    with trees.create(target) as file:
        trees.write_tree(file, "Events", batches)


def _find_tree(file: uproot.ReadOnlyDirectory, path: Path, wanted: str | None) -> str:
    present = [k for k, kind in file.classnames(cycle=False).items() if kind in _TREE_CLASSES]
    usual = ["Events", *(layout.tree for layout in built_in_maps() if layout.tree)]
    for name in [wanted] if wanted else usual:
        if name in present:
            return name
    if not wanted and len(present) == 1:
        return present[0]
    listing = f"It has {', '.join(present)}; choose with --tree." if present else "It has none."
    raise InputError(f"{path}: no tree {wanted or 'Events'}. {listing}")


def open_input(
    path: Path,
    converted: Path,
    tree: str | None,
    layout: ColumnMap | None,
    choose_columns: Callable[[ak.Array], Collection[str] | None],
    named_weights: Collection[str],
) -> InputFile:
    """Any file but a ROOT file is first converted to one, named `converted`."""
    with reading(path):
        kind, readable = _kind(path), path.resolve()
        if kind == "lhe":
            _convert_lhe(path, converted, named_weights)
        elif kind == "ml":
            batches = map(_as_nanoaod, ml.ml_batches(path))
            trees.write_nanoaod(converted, batches, DEFAULT_SQRT_S, None, [LHE_ONLY_BRANCH])
        elif kind == "csv":
            _write_events(converted, [_csv_columns(path, layout)])
        elif kind == "parquet":
            from coffea_pol.inputs.parquet import parquet_batches

            _write_events(converted, parquet_batches(path, choose_columns))
        if kind != "root":
            readable, tree = converted, "Events"
        with uproot.open({readable: None}) as file:
            name = _find_tree(file, path, tree or (layout.tree if layout else None))
            is_ttree = isinstance(file[name], uproot.TTree)
            return InputFile(path, readable, name, int(file[name].num_entries), is_ttree)
