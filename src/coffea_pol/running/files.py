"""Opening an input file of any kind, to learn its facts and read it chunk by chunk."""

import abc
import contextlib
import hashlib
import io
import tempfile
import traceback
import zlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import awkward as ak
import uproot
from coffea.nanoevents import BaseSchema, DelphesSchema, NanoAODSchema, NanoEventsFactory

from coffea_pol.core.config import Config
from coffea_pol.core.errors import CoffeaPolError, InputError, ReadError, reading, unreadable
from coffea_pol.core.limits import DEFAULT_TIMEOUT
from coffea_pol.core.objects import Events
from coffea_pol.inputs import conversion, lhe, ml
from coffea_pol.inputs.branches import Branches
from coffea_pol.inputs.column_map import built_in_maps
from coffea_pol.inputs.delphes import Delphes
from coffea_pol.inputs.event_text import GZIP_MAGIC
from coffea_pol.inputs.reader import Reader
from coffea_pol.inputs.runs_tree import RunSums, read_runs
from coffea_pol.inputs.table import FlatTable
from coffea_pol.inputs.tree import TreeBranches, branches_of
from coffea_pol.storage.addresses import HEAD_BYTES, Address, is_root

_TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
# NanoAOD's other trees, which a skim copies even if no event passed.
_BOOKKEEPING = ("Runs", "LuminosityBlocks", "MetaData", "ParameterSets")
_FOOTER_BYTES = 2**20
_NANOEVENTS_READERS = {"coffea.nanoevents.mapping.uproot", "coffea.nanoevents.mapping.preloaded"}


class FileFacts(Config):
    """What is known of a file before its events are read.

    `stamp` changes when the file does, and `content` is the same for two copies of it. Only a ROOT
    file has a `uuid`. `notes` are for the user.
    """

    kind: str
    stamp: tuple[int | None, str]
    content: str
    entries: int
    uuid: str | None = None
    runs: RunSums | None = None
    notes: frozenset[str] = frozenset()


class _HookSchema(NanoAODSchema):
    """Also takes skims and converted LHE files, which lack cross references or event numbers."""

    warn_missing_crossrefs = False
    error_missing_event_ids = False


_SCHEMAS = {FlatTable: BaseSchema, Delphes: DelphesSchema}


class OpenFile(abc.ABC):
    """An input's facts, and its events."""

    def __init__(self, name: str, facts: FileFacts, reader: Reader, tree_name: str | None) -> None:
        self.facts = facts
        self._name = name
        self._reader = reader
        self._tree_name = tree_name

    @abc.abstractmethod
    def _branches(self, rows: range, metadata: Mapping[str, Any]) -> Branches: ...

    @abc.abstractmethod
    def _nanoevents(self, rows: range, metadata: Mapping[str, Any], schema: type) -> ak.Array: ...

    def _prefetch(self, branches: Branches) -> None:  # noqa: B027 (optional)
        """Read ahead the branches that this chunk will probably use."""

    @contextlib.contextmanager
    def chunk(
        self, rows: range, metadata: Mapping[str, Any], *, as_nanoevents: bool = False
    ) -> Iterator[Events]:
        """Give these entries as `Branches` or as NanoEvents. A branch is read when it is used."""
        if self._tree_name is None:
            raise InputError(f"{self._name}: has no tree of events")
        metadata = {
            **metadata,
            "filename": self._name,
            "treename": self._tree_name,
            "entrystart": rows.start,
            "entrystop": rows.stop,
            "fileuuid": self.facts.uuid or "",
        }
        branches = self._branches(rows, metadata)
        if not as_nanoevents:
            self._prefetch(branches)
            yield branches
            return
        schema = _SCHEMAS.get(self._reader.format_of(branches), _HookSchema)
        with reading(self._name):
            events = self._nanoevents(rows, metadata, schema)
        try:
            yield events
        except Exception as error:
            failure = _nanoevents_failure(error)
            if isinstance(failure, InputError):
                raise type(failure)(str(failure)) from failure.__cause__
            if failure:
                raise unreadable(self._name, failure) from failure
            raise


class _RootFile(OpenFile):
    """A TTree or an RNTuple. From a server, what one chunk used is fetched at once for the next."""

    def __init__(
        self,
        name: str,
        facts: FileFacts,
        reader: Reader,
        tree_name: str | None,
        directory: uproot.ReadOnlyDirectory,
        *,
        is_remote: bool = False,
    ) -> None:
        super().__init__(name, facts, reader, tree_name)
        self._directory = directory
        self._tree: Any = directory[tree_name] if tree_name else None
        self._all_branches = branches_of(self._tree) if tree_name else {}
        self._heads: dict[str, ak.Array] = {}
        self._fetches_ahead = is_remote and isinstance(self._tree, uproot.TTree)
        # The last chunk fills these as it is read.
        self._read_last: set[str] = set()
        self._access_log: list[Any] = []

    def _branches(self, rows: range, metadata: Mapping[str, Any]) -> Branches:
        return TreeBranches(self._all_branches, rows, metadata, self._heads)

    def _prefetch(self, branches: Branches) -> None:
        if self._fetches_ahead and self._read_last:
            assert isinstance(branches, TreeBranches)
            branches.fetch(self._tree, self._read_last)
        self._read_last = branches.read

    def _nanoevents(self, rows: range, metadata: Mapping[str, Any], schema: type) -> ak.Array:
        self._read_last |= {access.branch for access in self._access_log}
        self._access_log = []
        preload = frozenset(self._read_last) if self._fetches_ahead else None
        factory = NanoEventsFactory.from_root(
            self._directory,
            treepath=self._tree_name,
            schemaclass=schema,
            entry_start=rows.start,
            entry_stop=rows.stop,
            metadata=metadata,
            preload=preload or None,
            access_log=self._access_log,
        )
        return factory.events()


class _ParquetFile(OpenFile):
    """A Parquet file, whose footer stands for its content."""

    def __init__(
        self, name: str, stamp: tuple[int | None, str], reader: Reader, source: BinaryIO
    ) -> None:
        from coffea_pol.inputs.parquet import ParquetTable

        self._table = ParquetTable(source, name)
        source.seek(max(source.seek(0, io.SEEK_END) - _FOOTER_BYTES, 0))
        content = hashlib.sha256(source.read()).hexdigest()
        facts = FileFacts(kind="parquet", stamp=stamp, content=content, entries=self._table.entries)
        super().__init__(name, facts, reader, conversion.TREE)

    def _branches(self, rows: range, metadata: Mapping[str, Any]) -> Branches:
        from coffea_pol.inputs.parquet import ParquetBranches

        return ParquetBranches(self._table, rows, metadata)

    def _nanoevents(self, rows: range, metadata: Mapping[str, Any], schema: type) -> ak.Array:
        return self._table.nanoevents(rows, schema, metadata)


@contextlib.contextmanager
def open_file(
    address: Address,
    reader: Reader,
    *,
    tree: str | None = None,
    weights: Collection[str] = (),
    timeout: int = DEFAULT_TIMEOUT,
) -> Iterator[OpenFile]:
    """Open a ROOT, Parquet, LHE, .ml or CSV file. `weights` are the named ones to take from LHE."""
    name = address.name
    with contextlib.ExitStack() as stack:
        with reading(name):
            stamp = address.stamp(timeout)
            head = address.head(timeout)
            kind = _kind_of(head, address)
            is_text = kind not in ("root", "parquet")
            if address.scheme and (is_text or not address.serves_ranges(head, timeout)):
                address = _download(address, stamp[0], timeout, _temporary_folder(stack))
            opened: OpenFile
            if kind == "root":
                directory = stack.enter_context(address.open_root(timeout))
                opened = _open_root(name, stamp, reader, directory, tree, bool(address.scheme))
            elif kind == "parquet":
                source = stack.enter_context(address.open_seekable(timeout))
                opened = _ParquetFile(name, stamp, reader, source)
            else:
                opened = _open_text(name, stamp, reader, Path(address.full), kind, weights, stack)
        yield opened


def _kind_of(head: bytes, address: Address) -> str:
    """Tell a file's format from its first bytes."""
    if head.startswith(GZIP_MAGIC):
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


def _temporary_folder(stack: contextlib.ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="coffea-pol-"))).resolve()


def _download(address: Address, size: int | None, timeout: int, folder: Path) -> Address:
    """Copy a remote file into the folder, and return the copy's address."""
    copy = folder / f"download{Path(address.base_name).suffix[:8]}"
    address.download(copy, timeout)
    if size not in (None, copy.stat().st_size):
        raise ReadError(f"{address.name}: {copy.stat().st_size} of {size} bytes arrived")
    return Address.of(copy)


def _open_root(
    name: str,
    stamp: tuple[int | None, str],
    reader: Reader,
    directory: uproot.ReadOnlyDirectory,
    wanted_tree: str | None,
    is_remote: bool,
) -> OpenFile:
    """Check that a ROOT file is whole, and find its events."""
    size = stamp[0]
    stated_size = directory.file.fEND
    if size is not None and size < stated_size:
        raise InputError(f"{name}: is cut short, at {size} of {stated_size} bytes")
    if not wanted_tree and reader.column_map:
        wanted_tree = reader.column_map.tree
    tree = _find_tree(directory, name, wanted_tree)
    if not tree and size is not None and size > stated_size:
        raise InputError(f"{name}: has no events, and was not closed. Did its job fail?")
    uuid = str(directory.file.uuid)
    facts = FileFacts(
        kind="root",
        stamp=stamp,
        content=f"{uuid}-{size}",
        entries=int(directory[tree].num_entries) if tree else 0,
        uuid=uuid,
        runs=read_runs(directory),
    )
    return _RootFile(name, facts, reader, tree, directory, is_remote=is_remote)


def _open_text(
    name: str,
    stamp: tuple[int | None, str],
    reader: Reader,
    path: Path,
    kind: str,
    weights: Collection[str],
    stack: contextlib.ExitStack,
) -> OpenFile:
    """Convert a text file to a temporary ROOT file, since its totals stand at its end."""
    converted = _temporary_folder(stack) / "converted.root"
    try:
        text = conversion.convert_text(kind, path, converted, reader.column_map, weights)
    except CoffeaPolError as error:
        raise type(error)(str(error).replace(str(path), name)) from error.__cause__
    directory = stack.enter_context(Address.of(converted).open_root())
    facts = FileFacts(
        kind=kind,
        stamp=stamp,
        content=text.digest,
        entries=int(directory[conversion.TREE].num_entries),
        runs=read_runs(directory),
        notes=frozenset(text.notes),
    )
    return _RootFile(name, facts, reader, conversion.TREE, directory)


def _nanoevents_failure(error: BaseException | None) -> BaseException | None:
    """Find a failed read among an error's causes.

    NanoEvents read a branch when it is first used, so a bad read can pass for a hook's fault.
    """
    while error:
        frames = traceback.walk_tb(error.__traceback__)
        modules = {frame.f_globals.get("__name__") for frame, _ in frames}
        if modules & _NANOEVENTS_READERS and not isinstance(error, MemoryError):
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
