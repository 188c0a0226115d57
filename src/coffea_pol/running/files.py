"""An open input file, whose entries a processor can take chunk by chunk."""

import contextlib
import gzip
import hashlib
import io
import tempfile
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import awkward as ak
import uproot
from coffea.nanoevents import BaseSchema, DelphesSchema, NanoAODSchema, NanoEventsFactory

from coffea_pol.core.analysis import Evaluation
from coffea_pol.core.config import Config
from coffea_pol.core.errors import CoffeaPolError, InputError, ReadError, reading, unreadable
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.inputs.column_map import built_in_maps
from coffea_pol.inputs.delphes import Delphes
from coffea_pol.inputs.event_text import GZIP_MAGIC
from coffea_pol.inputs.reader import Reader
from coffea_pol.inputs.table import Table
from coffea_pol.inputs.tree import TreeBranches, branches_of
from coffea_pol.running import conversion
from coffea_pol.running.datasets import InputFile
from coffea_pol.running.generated import RunSums, read_runs
from coffea_pol.storage.addresses import Address

_TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
# NanoAOD's other trees, which a skim copies even if no event passed.
_BOOKKEEPING = ("Runs", "LuminosityBlocks", "MetaData", "ParameterSets")
_FOOTER_BYTES = 2**20


class FileFacts(Config):
    """`content` is the same for two copies of a file. Only a ROOT file has a `uuid`."""

    kind: str
    stamp: tuple[int | None, str]
    content: str
    uuid: str | None
    entries: int
    runs: RunSums | None


class _HookSchema(NanoAODSchema):
    """Also takes skims and converted LHE files, which lack cross references or event numbers."""

    warn_missing_crossrefs = False
    error_missing_event_ids = False


_SCHEMAS = {Table: BaseSchema, Delphes: DelphesSchema}


class OpenFile(contextlib.ExitStack):
    """`divisible` says whether a part of it can be read without fetching or parsing the rest."""

    facts: FileFacts

    def __init__(self, file: InputFile, processor: AnalysisProcessor, timeout: int) -> None:
        super().__init__()
        self._file, self._processor, self._timeout = file, processor, timeout
        self._reader: Reader = processor.analysis.reader
        self._name, self._readable = file.address.name, file.address
        self._folder: Path | None = None
        self._parquet: Any = None
        self.notes: set[str] = set()
        self._tree: Any = None
        self._rows, self._used = range(0), frozenset[str]()
        try:
            with reading(self._name):
                self._open()
        except BaseException:
            self.close()
            raise

    def _temporary(self, name: str) -> Path:
        if self._folder is None:
            folder = self.enter_context(tempfile.TemporaryDirectory(prefix="coffea-pol-"))
            self._folder = Path(folder).resolve()
        return self._folder / name

    def _open(self) -> None:
        address, timeout = self._file.address, self._timeout
        stamp, head = address.stamp(timeout), address.head(timeout)
        kind = conversion.kind_of(head, address)
        fetch = address.scheme and not (kind == "root" and address.serves_ranges(head, timeout))
        if fetch:
            address.download(
                copy := self._temporary(f"download{Path(address.base_name).suffix[:8]}"), timeout
            )
            if stamp[0] not in (None, copy.stat().st_size):
                raise ReadError(f"{self._name}: {copy.stat().st_size} of {stamp[0]} bytes arrived")
            self._readable = Address.of(copy)
        self.divisible = kind in ("root", "parquet") and not fetch
        if kind == "parquet":
            import pyarrow.parquet as pq

            self._parquet = pq.ParquetFile(self.enter_context(self._readable.stream()))
            found = {"entries": self._parquet.metadata.num_rows, "runs": None, "uuid": None}
            content = self._footer_digest()
        else:
            if kind == "root":
                self._open_root(stamp[0])
                uuid = str(self._root.file.uuid)
                content = f"{uuid}-{stamp[0]}"
            else:
                source = Path(self._readable.full)
                self._convert_text(kind)
                uuid, content = None, _text_digest(source, head)
            found = {"entries": len(self._rows), "runs": read_runs(self._root), "uuid": uuid}
        self.facts = FileFacts.parse(
            {"kind": kind, "stamp": stamp, "content": content, **found}, self._name
        )
        self._check_expectations()

    def _footer_digest(self) -> str:
        with Path(self._readable.full).open("rb") as file:
            file.seek(max(file.seek(0, io.SEEK_END) - _FOOTER_BYTES, 0))
            return hashlib.file_digest(file, "sha256").hexdigest()

    def _check_expectations(self) -> None:
        for name in ("entries", "uuid"):
            expected, found = getattr(self._file, name), getattr(self.facts, name)
            if None not in (expected, found) and expected != found:
                raise InputError(
                    f"{self._name}: the fileset gives its {name} as {expected}, but the file has "
                    f"{found}. It has changed since it was preprocessed."
                )

    def _open_root(self, size: int | None) -> None:
        self._root = self.enter_context(self._readable.open_root(self._timeout))
        if size is not None and size < self._root.file.fEND:
            raise InputError(
                f"{self._name}: is cut short, at {size} of {self._root.file.fEND} bytes"
            )
        layout = self._reader.column_map
        wanted = self._file.tree or (layout.tree if layout else None)
        if tree := _find_tree(self._root, self._name, wanted):
            self._use(tree)
        elif size is not None and size > self._root.file.fEND:
            raise InputError(f"{self._name}: has no events, and was not closed. Did its job fail?")

    def _convert_text(self, kind: str) -> None:
        target, source = self._temporary("converted.root"), Path(self._readable.full)
        weights = self._processor.analysis.settings.named_weights()
        try:
            self.notes = conversion.convert_text(
                kind, source, target, self._reader.column_map, weights
            )
        except CoffeaPolError as error:
            raise type(error)(str(error).replace(str(source), self._name)) from error.__cause__
        self._use_converted(target, 0)

    def _convert_parquet(self, rows: range) -> None:
        from coffea_pol.inputs.parquet import parquet_batches

        target = self._temporary("converted.root")
        with reading(self._name):
            batches = parquet_batches(self._parquet, self._name, rows, self._needed_columns)
            conversion.write_events(target, batches)
            self._use_converted(target, rows.start)
        self._parquet = None

    def _needed_columns(self, events: ak.Array) -> frozenset[str] | None:
        """None, for all, if there is a hook: nobody knows what it reads."""
        if self._processor.hook:
            return None
        evaluation = self._processor.evaluate(events)
        evaluation.chunk.identity()
        self._processor.totals(evaluation)
        return evaluation.chunk.branches_used()

    def _use_converted(self, path: Path, first_entry: int) -> None:
        self._readable = Address.of(path)
        self._root = self.enter_context(self._readable.open_root())
        self._use(conversion.TREE, first_entry)

    def _use(self, tree: str, first_entry: int = 0) -> None:
        self._tree_name, self._tree = tree, self._root[tree]
        self._branches = branches_of(self._tree)
        self._heads: dict[str, ak.Array] = {}
        self._rows = range(first_entry, first_entry + int(self._tree.num_entries))

    @contextlib.contextmanager
    def evaluated(
        self, rows: range, until: int, metadata: Mapping[str, Any]
    ) -> Iterator[Evaluation]:
        """Of these entries; later calls go on to `until`. Branches are read as they are used."""
        if self._parquet:
            self._convert_parquet(range(rows.start, until))
        if self._tree is None:
            raise InputError(f"{self._name}: has no tree of events")
        metadata = {
            **metadata,
            "filename": self._name,
            "treename": self._tree_name,
            "entrystart": rows.start,
            "entrystop": rows.stop,
            "fileuuid": self.facts.uuid or "",
        }
        own = range(rows.start - self._rows.start, rows.stop - self._rows.start)
        branches = TreeBranches(self._branches, own, metadata, self._heads)
        # What one chunk used is fetched together for the next.
        fetch = self._used if self._readable.scheme and isinstance(self._tree, uproot.TTree) else ()
        if not self._processor.hook:
            if fetch:
                branches.fetch(self._tree, fetch)
            yield self._processor.evaluate(branches)
            self._used = frozenset(branches.read)
            return
        accessed: list[Any] = []
        with reading(self._name):
            events = NanoEventsFactory.from_root(
                self._root,
                treepath=self._tree_name,
                schemaclass=_SCHEMAS.get(self._reader.format_of(branches), _HookSchema),
                entry_start=own.start,
                entry_stop=own.stop,
                metadata=metadata,
                preload=fetch or None,
                access_log=accessed,
            ).events()
        try:
            yield self._processor.evaluate(events)
        except Exception as error:
            if cause := _nanoevents_failure(error):
                raise unreadable(self._name, cause) from cause
            raise
        self._used = self._used.union(access.branch for access in accessed)


def _text_digest(path: Path, head: bytes) -> str:
    """Hash the text itself, so that a file and its gzipped twin are copies."""
    opener: Any = gzip.open if head.startswith(GZIP_MAGIC) else open
    with opener(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _nanoevents_failure(error: BaseException | None) -> BaseException | None:
    """NanoEvents read a branch when it is first used, so a bad read can pass for a hook's fault."""
    while error:
        modules = (
            frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)
        )
        if "coffea.nanoevents.mapping.uproot" in modules and not isinstance(error, MemoryError):
            return error
        error = error.__cause__
    return None


def _find_tree(file: uproot.ReadOnlyDirectory, path: str, wanted: str | None) -> str | None:
    """Name the tree of events. There is none in a skim that no event passed."""
    classes = file.classnames(cycle=False)
    present = [name for name, kind in classes.items() if kind in _TREE_CLASSES]
    usual = ["Events", "Delphes", *(layout.tree for layout in built_in_maps() if layout.tree)]
    for name in [wanted.strip("/")] if wanted else usual:
        if name in present:
            return name
    candidates = [name for name in present if name not in _BOOKKEEPING]
    if not candidates and ("Runs" in present or not classes):
        return None
    if not wanted and len(candidates) == 1:
        return candidates[0]
    listing = f"It has {', '.join(present)}; choose with --tree." if present else "It has none."
    raise InputError(f"{path}: no tree {wanted or 'Events'}. {listing}")
