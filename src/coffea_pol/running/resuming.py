"""Going on with a run: which of a folder's records still serve, and where new ones go.

A record serves while these are unchanged: the input's size and time, or for a remote ROOT file its
size and header; the settings, the column map, the model and the package's source; and the hook's
source, that of the modules beside it, and the files that it opens through Python. With `overwrite`,
records are used again only if there is no hook and something else has changed.
"""

import concurrent.futures
import functools
import io
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from coffea_pol.core.build import build
from coffea_pol.core.errors import InputError, OutputError
from coffea_pol.core.fingerprint import fingerprint
from coffea_pol.running import friends, records
from coffea_pol.running.hooks import FileCheck
from coffea_pol.running.plan import RunPlan
from coffea_pol.running.provenance import provenance
from coffea_pol.running.records import Destination, FileResult, InputEntry, RecordHeader
from coffea_pol.storage.output_folder import OutputFolder, is_friend_name, listed_inputs
from coffea_pol.storage.outputs import FRIENDS, PLANNED, RECORDS, REPLACEMENT, SUMMARY
from coffea_pol.storage.store import Store

logger = logging.getLogger(__name__)
_PARALLEL_REQUESTS = 16
Item = TypeVar("Item")
Result = TypeVar("Result")


class Ledger:
    """A run's finished files, and the destination of each of its files, by their addresses."""

    def __init__(self, folder: OutputFolder, plan: RunPlan, prefix: str) -> None:
        self.finished: dict[str, InputEntry] = {}
        self.destinations: dict[str, Destination] = {}
        # Whether the records are those of a whole run, which a summary lists.
        self.is_published = not prefix and folder.store.exists(SUMMARY)
        self._folder = folder
        self._store = folder.store
        # The files whose records stay where the run that is being replaced has them.
        self._borrowed: set[str] = set()
        self._has_warned = False
        for sample in plan.samples:
            described = provenance(sample.processor)
            for file in sample.dataset.files:
                path = file.key
                self.destinations[path] = Destination(
                    store=folder.store,
                    key=plan.keys[path],
                    record=_record_name(path),
                    prefix=prefix,
                    friend=plan.friends.get(path),
                    friend_format=plan.friend_format,
                    provenance=described,
                )

    def add(self, result: FileResult) -> None:
        """Note a finished file, and write its files if its worker could not."""
        if result.unwritten and not self._has_warned:
            self._has_warned = True
            logger.warning(
                f"A worker cannot write to {self._store.name}, so its output passes through this "
                "process."
            )
        for name, content in result.unwritten.items():
            self._store.put(io.BytesIO(content), name)
        self.finished[result.entry["path"]] = result.entry

    def borrow(self, entry: InputEntry) -> None:
        """Use a record and a friend of the run that is being replaced, where they are."""
        path = entry["path"]
        self.finished[path] = entry
        self._borrowed.add(path)
        self._folder.reused |= set(self._names(path))

    def discard(self, path: str) -> None:
        """Remove a file's record and friend. Borrowed ones stay until their run is replaced."""
        names = self._names(path)
        self.finished.pop(path, None)
        if path in self._borrowed:
            self._borrowed.remove(path)
            self._folder.reused -= set(names)
            return
        self._store.require_owner()
        for name in names:
            self._store.remove(self.destinations[path].prefix + name)

    def load(self, paths: Sequence[str]) -> Iterator[FileResult]:
        """Read these files' records, in order. Only a few are in memory at once."""
        return (
            _in_threads(self._load, paths) if self._store.address.scheme else map(self._load, paths)
        )

    def _load(self, path: str) -> FileResult:
        destination = self.destinations[path]
        prefix = "" if path in self._borrowed else destination.prefix
        name = prefix + destination.record
        result = records.read_result(self._store, name, destination.key)
        if result is None:
            record = self._store.address.joined(name)
            raise InputError(f"{record.name}: was lost during the run. Repeat the command.")
        return result

    def _names(self, path: str) -> list[str]:
        """Name a file's friend, if it has one, and its record."""
        destination = self.destinations[path]
        entry = self.finished.get(path)
        friend = entry.get("friend") if entry else destination.friend
        return [friend, destination.record] if friend else [destination.record]


@dataclass(frozen=True)
class _Contents:
    """What lies under `prefix` in a store: its records, its friends' sizes, its planned friends."""

    prefix: str
    headers: dict[str, RecordHeader]
    friend_sizes: dict[str, int]
    planned: frozenset[str]

    def own_friends(self) -> set[str]:
        """Name the friends that a run wrote here, with a record or not yet."""
        names = {header.entry.get("friend", "") for header in self.headers.values()}
        for name in self.friend_sizes:
            if name in self.planned or friends.whole_name_of(name) in self.planned:
                names.add(name)
        return set(filter(is_friend_name, names))


class _Validity:
    """Tells whether earlier results still hold. It asks about each input and hook's file once."""

    def __init__(self, plan: RunPlan) -> None:
        self._plan = plan
        self._stamps: dict[str, list[Any]] = {}
        self.hook_files = FileCheck()

    def is_foreign(self, header: RecordHeader) -> bool:
        """Tell whether a record is of other settings, or of a file that this run does not have."""
        return self._plan.keys.get(header.entry["path"]) != header.key

    def changed_inputs(self, entries: Sequence[Mapping[str, Any]]) -> list[str]:
        """Return the addresses of those inputs that are not as they were."""
        unknown = [entry["path"] for entry in entries if entry["path"] not in self._stamps]
        self._stamps |= zip(unknown, _in_threads(self._stamp, unknown), strict=True)
        return [entry["path"] for entry in entries if entry["stamp"] != self._stamps[entry["path"]]]

    def serving(self, contents: _Contents) -> list[InputEntry]:
        """Return the entries of those records that this run can use."""
        headers = [
            header
            for name, header in contents.headers.items()
            if not self.is_foreign(header) and name == _record_name(header.entry["path"])
        ]
        changed = set(self.changed_inputs([header.entry for header in headers]))
        return [
            header.entry
            for header in headers
            if header.entry["path"] not in changed
            and self._has_friend(header, contents)
            and not self.hook_files.changed(header.hook_files)
        ]

    def _has_friend(self, header: RecordHeader, contents: _Contents) -> bool:
        entry = header.entry
        whole_name = self._plan.friends.get(entry["path"])
        if whole_name is None:
            return True
        name = friends.name_for(whole_name, entry["events"], entry["entries"])
        return (
            name == entry.get("friend") and contents.friend_sizes.get(name) == header.friend_bytes
        )

    def _stamp(self, path: str) -> list[Any]:
        address = self._plan.addresses[path]
        options = self._plan.options
        try:
            stamp = functools.partial(address.stamp, options.timeout)
            return list(address.retried(stamp, options.retries))
        except InputError as error:
            raise InputError(
                f"{error}. It was read before, and whether it has changed cannot be told."
            ) from error.__cause__


def resume(folder: OutputFolder, plan: RunPlan, run_fingerprint: str, *, overwrite: bool) -> Ledger:
    """Take a locked folder over for this run, and return the ledger of what is already done.

    Only a repeat of the same run goes on unasked. An input is never replaced.
    """
    store = folder.store
    validity = _Validity(plan)
    contents = _scan(store)
    is_finished = store.exists(SUMMARY)
    _require_inputs_safe(folder, plan, contents)
    if not overwrite:
        if is_finished:
            _require_same_run(folder, run_fingerprint, validity)
        _require_nothing_foreign(folder, plan, contents, validity, is_finished)
    if store.take_over():  # the earlier owner's workers may have gone on until now
        contents = _scan(store)

    if not (overwrite and is_finished):
        return _continue_in(folder, plan, contents, validity)
    folder.is_replacing = True
    ledger = _continue_in(folder, plan, _scan(store, f"{REPLACEMENT}/"), validity)
    # A hook may depend on what cannot be seen, and a plain repeat asks for a new start.
    if not plan.options.hook and folder.summary().get("fingerprint") != run_fingerprint:
        for entry in validity.serving(contents):
            if entry["path"] not in ledger.finished:
                ledger.borrow(entry)
    return ledger


def _record_name(path: str) -> str:
    return f"{RECORDS}/{fingerprint(path)[:24]}.json"


def _in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Map in batches, so that a server's delays overlap and few results are held."""
    with concurrent.futures.ThreadPoolExecutor(_PARALLEL_REQUESTS) as threads:
        for start in range(0, len(items), _PARALLEL_REQUESTS):
            yield from threads.map(function, items[start : start + _PARALLEL_REQUESTS])


def _scan(store: Store, prefix: str = "") -> _Contents:
    """List what earlier commands left under this prefix. Damaged records count as absent."""
    names = sorted(name for name in store.sizes(prefix + RECORDS) if name.endswith(".json"))
    headers = _in_threads(functools.partial(records.read_header, store), names)
    readable = {n.removeprefix(prefix): h for n, h in zip(names, headers, strict=True) if h}
    sizes = store.sizes(prefix + FRIENDS)
    planned = records.read_state(store, prefix + PLANNED) or {}
    return _Contents(
        prefix=prefix,
        headers=readable,
        friend_sizes={name.removeprefix(prefix): size for name, size in sizes.items()},
        planned=frozenset(planned.get("friends", ())),
    )


def _continue_in(
    folder: OutputFolder, plan: RunPlan, contents: _Contents, validity: _Validity
) -> Ledger:
    """Keep the records that serve, remove the rest, and announce the friends that are to come."""
    store = folder.store
    ledger = Ledger(folder, plan, contents.prefix)
    ledger.finished = {entry["path"]: entry for entry in validity.serving(contents)}
    kept = {entry.get("friend") for entry in ledger.finished.values()}
    kept |= {_record_name(path) for path in ledger.finished}
    for name in (*contents.own_friends(), *contents.headers):
        if name not in kept:
            store.remove(contents.prefix + name)
    if plan.friends:
        planned = records.encode_state({"friends": list(plan.friends.values())})
        store.put(io.BytesIO(planned), contents.prefix + PLANNED)
    return ledger


def _require_inputs_safe(folder: OutputFolder, plan: RunPlan, contents: _Contents) -> None:
    """Refuse a run that would write over, or remove, one of its own inputs."""
    names = {*plan.friends.values(), *folder.products}
    names |= contents.own_friends() | folder.listed_friends()
    inputs = {address.public for address in plan.addresses.values()}
    for name in sorted(names):
        address = folder.store.address.joined(name)
        if address.public in inputs:
            raise OutputError(
                f"{address.name}: this input would be overwritten. Use another folder."
            )


def _require_same_run(folder: OutputFolder, run_fingerprint: str, validity: _Validity) -> None:
    """Refuse a finished run of other settings, or of files that have changed since."""
    summary = folder.summary()
    if summary.get("fingerprint") != run_fingerprint:
        folder.require_same_code(summary)
        raise folder.taken("of other settings, files or model")
    changed = validity.changed_inputs(listed_inputs(summary))
    hook_files = (summary["hook"] or {}).get("files", {})
    culprit = changed[0] if changed else validity.hook_files.changed(hook_files)
    if culprit:
        raise folder.taken(f"{culprit} has changed since")


def _require_nothing_foreign(
    folder: OutputFolder, plan: RunPlan, contents: _Contents, validity: _Validity, is_finished: bool
) -> None:
    """Refuse another run's records, and strangers' files that have the names of our outputs."""
    headers = contents.headers.values()
    if other_builds := {header.build for header in headers} - {build()}:
        raise folder.of_other_code(other_builds.pop() or "coffea-pol 0.3.0")
    if any(map(validity.is_foreign, headers)):
        raise folder.taken("unfinished, with other settings or files")
    in_the_way = set(plan.friends.values()) & set(contents.friend_sizes)
    in_the_way -= contents.own_friends() | folder.listed_friends()
    if not (is_finished or headers):
        in_the_way |= set(filter(folder.store.exists, folder.products))
    if in_the_way:
        raise folder.taken(min(in_the_way).rpartition("/")[2])
