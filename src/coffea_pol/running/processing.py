"""A worker's task: process one whole file, and write its friend and then its record."""

import contextlib
import ctypes
import functools
import gc
import io
import platform
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO, TypeVar, cast

import numpy as np

from coffea_pol.core.errors import CoffeaPolError, ConfigError, InputError, ReadError, writing
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.core.totals import Totals
from coffea_pol.running import friends, records
from coffea_pol.running.datasets import InputFile
from coffea_pol.running.files import FileFacts, OpenFile, open_file
from coffea_pol.running.generated import generator_sums
from coffea_pol.running.hooks import NamedHook
from coffea_pol.running.options import ReadOptions
from coffea_pol.running.records import Destination, FileResult, InputEntry
from coffea_pol.storage.addresses import Address
from coffea_pol.storage.store import BufferStore

# A friend is made in memory, and beyond this size in a temporary file. ROOT's format needs seeks.
_FRIEND_BYTES_IN_MEMORY = 2**24
# A shorter file leaves too little garbage to pay for collecting it.
_ENTRIES_WORTH_COLLECTING = 2_000_000
_HAS_GLIBC = platform.libc_ver()[0] == "glibc"
# M_TRIM_THRESHOLD and M_MMAP_THRESHOLD of malloc.h, at the most that glibc would come to by itself.
_MALLOC_THRESHOLDS = {-1: 64 << 20, -3: 32 << 20}
Result = TypeVar("Result")


@dataclass(frozen=True)
class FileWork:
    """What is wanted of a file: its first `limit` entries, and where to write, if anywhere."""

    file: InputFile
    metadata: Mapping[str, Any]
    reading: ReadOptions
    limit: int | None = None
    destination: Destination | None = None


def process_file(processor: AnalysisProcessor, work: FileWork) -> FileResult:
    """Process a file, and write its friend and its record. The record, written last, commits it."""
    _keep_freed_memory()
    address = work.file.address
    Address.of(address.full)  # a worker learns here which secrets to hide
    try:
        with tempfile.SpooledTemporaryFile(_FRIEND_BYTES_IN_MEMORY) as spool:
            friend = cast(BinaryIO, spool)
            facts, totals = _read_file(processor, work, friend)
            result = _commit(work, facts, totals, friend)
    except CoffeaPolError as error:
        message = str(error)
        if address.name not in message:
            message = f"{address.name}: {message}"
        raise type(error)(message) from error.__cause__
    if facts.entries >= _ENTRIES_WORTH_COLLECTING:
        _release_memory()
    return result


def _read_file(
    processor: AnalysisProcessor, work: FileWork, friend: BinaryIO
) -> tuple[FileFacts, Totals]:
    """Add up the file's chunks, and write their columns to `friend` if one is wanted."""
    destination = work.destination
    friend_format = destination.friend_format if destination else None
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(contextlib.closing(_RetriedFile(processor, work)))
        facts = file.attempt(lambda opened: opened.facts)
        _require_expected(work.file, facts)
        writer = None
        if friend_format:
            writer = stack.enter_context(contextlib.closing(friends.WRITERS[friend_format](friend)))

        rows = range(facts.entries)[: work.limit]
        size = work.reading.chunk_size
        totals = None
        for start in range(0, max(len(rows), 1), size):  # an empty file has one empty chunk
            step = functools.partial(_process_chunk, processor, work, rows[start : start + size])
            chunk_totals, columns = file.attempt(step)
            if totals is None:
                totals = chunk_totals
            else:
                totals += chunk_totals
            totals.thin_marks()
            if writer:
                with writing(tempfile.gettempdir()):
                    writer.add(columns)
        file.require_unchanged()

        assert totals is not None
        totals.notes |= facts.notes
        if isinstance(processor.hook, NamedHook):
            totals.hook_files = set(processor.hook.files_read().items())
        if writer and destination:
            with writing(tempfile.gettempdir()):
                writer.finish(_friend_provenance(destination, work.file.address, facts, totals))
    return facts, totals


def _process_chunk(
    processor: AnalysisProcessor, work: FileWork, rows: range, file: OpenFile
) -> tuple[Totals, friends.FlatColumns]:
    """Return the totals of these entries, and their columns if a friend is wanted."""
    try:
        with file.chunk(rows, work.metadata, as_nanoevents=bool(processor.hook)) as events:
            evaluation = processor.evaluate(events)
            sums = processor.totals(evaluation)
            totals = Totals.of_chunk(sums, evaluation, processor.analysis.identifying)
            if work.destination and work.destination.friend_format:
                return totals, friends.friend_columns(evaluation)
            return totals, {}
    except (InputError, ConfigError):
        if file.facts.entries:
            raise
    # A skim that no event passed may have lost its branches, or its tree.
    totals = Totals.of_no_events(simulated=file.facts.runs is not None)
    return totals, {"event": np.zeros(0, np.uint64)}


def _commit(work: FileWork, facts: FileFacts, totals: Totals, friend: BinaryIO) -> FileResult:
    """Write the friend and then the record, if the file has a destination."""
    destination = work.destination
    if destination is None:
        return FileResult(_input_entry(work.file, facts, totals), totals)
    store = destination.store.for_worker()
    friend_name = None
    friend_bytes = None
    if destination.friend:
        friend_name = friends.name_for(destination.friend, totals.events_read, facts.entries)
        friend_bytes = friend.seek(0, io.SEEK_END)
        store.put(friend, destination.prefix + friend_name)

    entry = _input_entry(work.file, facts, totals)
    if friend_name:
        entry["friend"] = friend_name
    record = records.encode_record(destination.key, entry, totals, friend_bytes)
    store.put(io.BytesIO(record), destination.prefix + destination.record)
    return FileResult(entry, totals, store.files if isinstance(store, BufferStore) else {})


def _input_entry(file: InputFile, facts: FileFacts, totals: Totals) -> InputEntry:
    """Describe a processed file, as a summary does."""
    generator = None
    # An empty file may not show that it is simulation, yet as a skim it counts in the denominator.
    if totals.simulated or (facts.runs and not facts.entries):
        sums = generator_sums(facts.runs, facts.entries, totals)
        generator = sums.model_dump(mode="json", exclude_defaults=True)
    return InputEntry(
        path=file.key,
        kind=facts.kind,
        events=totals.events_read,
        entries=facts.entries,
        generator=generator,
        uuid=facts.uuid,
        content=facts.content,
        stamp=list(facts.stamp),
    )


def _friend_provenance(
    destination: Destination, address: Address, facts: FileFacts, totals: Totals
) -> dict[str, Any]:
    """Describe how a friend was made, and of which file."""
    return {
        **destination.provenance,
        **totals.describe_models(),
        "sqrt_s": sorted(totals.sqrt_s),
        "level": totals.level,
        "input": address.public,
        "input_uuid": facts.uuid,
        "input_entries": facts.entries,
    }


def _require_expected(file: InputFile, facts: FileFacts) -> None:
    """Refuse a file that is not the one that a preprocessed fileset describes."""
    for name in ("entries", "uuid"):
        expected = getattr(file, name)
        actual = getattr(facts, name)
        if None not in (expected, actual) and expected != actual:
            raise InputError(
                f"{file.address.name}: the fileset gives its {name} as {expected}, but the file "
                f"has {actual}. It has changed since it was preprocessed."
            )


class _RetriedFile:
    """Opens its file again after a read error, so that only the failed step is repeated."""

    def __init__(self, processor: AnalysisProcessor, work: FileWork) -> None:
        self._analysis = processor.analysis
        self._file = work.file
        self._reading = work.reading
        self._stack = contextlib.ExitStack()
        self._opened: OpenFile | None = None
        self._first_stamp: Any = None

    def attempt(self, step: Callable[[OpenFile], Result]) -> Result:
        """Return `step(open file)`, with retries."""

        def once() -> Result:
            try:
                return step(self._opened or self._open())
            except ReadError:
                self.close()
                raise

        return self._file.address.retried(once, self._reading.retries)

    def require_unchanged(self) -> None:
        """Refuse a file that has changed since it was first opened."""
        self.attempt(lambda _: self._require_stamp(self._file.address.stamp(self._reading.timeout)))

    def close(self) -> None:
        """Close the file, if it is open."""
        self._opened = None
        with contextlib.suppress(OSError):  # its connection may be gone
            self._stack.close()

    def _open(self) -> OpenFile:
        opening = open_file(
            self._file.address,
            self._analysis.reader,
            tree=self._file.tree,
            weights=self._analysis.settings.named_weights(),
            timeout=self._reading.timeout,
        )
        self._opened = self._stack.enter_context(opening)
        self._require_stamp(self._opened.facts.stamp)
        return self._opened

    def _require_stamp(self, stamp: Any) -> None:
        self._first_stamp = self._first_stamp or stamp
        if stamp != self._first_stamp:
            raise InputError(f"{self._file.address.name}: changed while it was being read")


@functools.cache
def _keep_freed_memory() -> None:
    """Keep freed arrays for the next chunk. Under Dask, page faults would take most of the time."""
    if _HAS_GLIBC:
        for parameter, value in _MALLOC_THRESHOLDS.items():
            ctypes.CDLL(None).mallopt(parameter, value)


def _release_memory() -> None:
    """Free a closed file's tree: a reference cycle, of hundreds of megabytes in a long file."""
    gc.collect()
    if _HAS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
