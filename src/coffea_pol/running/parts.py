"""A worker's task: consecutive entries of one file, read chunk by chunk, with retries."""

import contextlib
import functools
import io
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
from coffea.processor import accumulate

from coffea_pol.core.analysis import Evaluation
from coffea_pol.core.errors import CoffeaPolError, ConfigError, InputError, ReadError, writing
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.running import event_marks, friends
from coffea_pol.running.allocator import keep_freed_memory, release_memory
from coffea_pol.running.datasets import InputFile
from coffea_pol.running.files import FileFacts, OpenFile
from coffea_pol.running.hooks import NamedHook
from coffea_pol.running.options import Reading
from coffea_pol.storage.addresses import Address

_LONGEST_WAIT = 60
# A shorter file leaves too little garbage to pay for collecting it.
_ENTRIES_WORTH_COLLECTING = 2_000_000
Result = TypeVar("Result")


def models_used(totals: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    """Give the models that scored these events, as an output records them."""
    used = sorted(totals.get("models", ()))
    return {key: {"name": name, "sha256": sha256} for key, name, sha256 in used}


@dataclass(frozen=True)
class Request:
    """What is wanted of a file: its first `limit` entries, and a friend if that has a format."""

    file: InputFile
    metadata: Mapping[str, Any]
    limit: int | None = None
    friend_format: friends.Format | None = None
    provenance: Mapping[str, Any] = field(default_factory=dict)

    def rows(self, facts: FileFacts) -> range:
        return range(facts.entries)[: self.limit]

    def friend_provenance(self, facts: FileFacts, totals: Mapping[str, Any]) -> dict[str, Any]:
        return {
            **self.provenance,
            **models_used(totals),
            "sqrt_s": sorted(totals["sqrt_s"]),
            "level": min(totals["level"]),
            "input": self.file.address.public,
            "input_uuid": facts.uuid,
            "input_entries": facts.entries,
        }


@dataclass(frozen=True)
class Task:
    """Without `rows` it takes the whole request, unless that is longer than `longest`."""

    request: Request
    reading: Reading
    longest: int
    rows: range | None = None
    # Where a worker on this machine may write the friend of a file that cannot be divided.
    spool: Path | None = None


@dataclass(frozen=True)
class Part:
    """`totals` is None if the file was only opened, and is to be divided.

    `friend` is None if none was wanted, or if it is in the task's `spool`.
    """

    facts: FileFacts
    totals: dict[str, Any] | None = None
    friend: bytes | None = None


def retried(attempt: Callable[[], Result], address: Address, retries: int) -> Result:
    """Waits 1, 2, 4… seconds in between, unless a local file's own bytes were at fault."""
    for failures in range(retries):
        try:
            return attempt()
        except ReadError as error:
            if address.scheme or getattr(error.__cause__, "errno", None):
                time.sleep(min(2**failures, _LONGEST_WAIT))
    return attempt()


class _Reopening(contextlib.AbstractContextManager["_Reopening"]):
    """After a read error the file is opened again, and only the failed step is repeated."""

    def __init__(self, processor: AnalysisProcessor, task: Task) -> None:
        self._task, self._address = task, task.request.file.address
        self._open = functools.partial(OpenFile, task.request.file, processor, task.reading.timeout)
        self._opened: OpenFile | None = None
        self._stamp: Any = None

    def do(self, step: Callable[[OpenFile], Result]) -> Result:
        def attempt() -> Result:
            try:
                if self._opened is None:
                    self._opened = self._open()
                    self._require_same(self._opened.facts.stamp)
                return step(self._opened)
            except ReadError:
                self.__exit__()
                raise

        return retried(attempt, self._address, self._task.reading.retries)

    def require_unchanged(self) -> None:
        self.do(lambda _: self._require_same(self._address.stamp(self._task.reading.timeout)))

    def _require_same(self, stamp: Any) -> None:
        self._stamp = self._stamp or stamp
        if stamp != self._stamp:
            raise changed_meanwhile(self._address)

    def __exit__(self, *_: object) -> None:
        opened, self._opened = self._opened, None
        if opened:
            with contextlib.suppress(OSError):  # its connection may be gone
                opened.close()


def changed_meanwhile(address: Address) -> InputError:
    return InputError(f"{address.name}: changed while it was being read")


def process_part(processor: AnalysisProcessor, task: Task) -> Part:
    keep_freed_memory()
    address = task.request.file.address
    Address.of(address.full)  # a worker learns here which secrets to hide
    try:
        with _Reopening(processor, task) as file:
            part = _process(processor, task, file)
    except CoffeaPolError as error:
        message = str(error)
        named = message if address.name in message else f"{address.name}: {message}"
        raise type(error)(named) from error.__cause__
    if part.facts.entries >= _ENTRIES_WORTH_COLLECTING:
        release_memory()
    return part


def _process(processor: AnalysisProcessor, task: Task, file: _Reopening) -> Part:
    facts, divisible = file.do(lambda opened: (opened.facts, opened.divisible))
    rows = task.request.rows(facts) if task.rows is None else task.rows
    if task.rows is None and divisible and len(rows) > task.longest:
        return Part(facts)
    if task.spool and not divisible:
        with writing(task.spool.parent), task.spool.open("w+b") as sink:
            return Part(facts, _read(processor, task, file, facts, rows, sink))
    totals = _read(processor, task, file, facts, rows, memory := io.BytesIO())
    return Part(facts, totals, memory.getvalue() or None)


def _read(
    processor: AnalysisProcessor,
    task: Task,
    file: _Reopening,
    facts: FileFacts,
    rows: range,
    sink: BinaryIO,
) -> dict[str, Any]:
    request, size = task.request, task.reading.chunk_size

    def evaluate(chunk: range, opened: OpenFile) -> tuple[dict[str, Any], friends.Columns]:
        try:
            with opened.evaluated(chunk, rows.stop, request.metadata) as evaluation:
                more = {**_products(evaluation), "notes": opened.notes}
                more["marks"] = event_marks.marks_of(evaluation, processor.analysis.identifying)
                totals = accumulate([more], processor.totals(evaluation))
                return totals, friends.friend_columns(evaluation) if request.friend_format else {}
        except (InputError, ConfigError):
            if facts.entries:
                raise
        # A skim that no event passed may have lost its branches, or its tree.
        return _of_no_events(facts), {"event": np.zeros(0, np.uint64)}

    totals: dict[str, Any] = {}
    writer = friends.WRITERS[request.friend_format](sink) if request.friend_format else None
    for start in range(0, max(len(rows), 1), size):
        own, columns = file.do(functools.partial(evaluate, rows[start : start + size]))
        totals = accumulate([own], totals) if totals else own
        totals["marks"] = event_marks.smallest(totals["marks"])
        if writer:
            writer.add(columns)
    file.require_unchanged()
    hook = processor.hook
    totals["hook_files"] = set(hook.files_read().items() if isinstance(hook, NamedHook) else ())
    if writer:
        writer.finish(request.friend_provenance(facts, totals))
    return totals


def _products(evaluation: Evaluation) -> dict[str, Any]:
    """List what must be the same in the files of a dataset, and what its normalisation needs."""
    chunk, sets = evaluation.chunk, evaluation.columns.items()
    return {
        "simulated": {chunk.simulated},
        "columns": {f"{name}.{column}" for name, found in sets for column in found.values},
        "models": {(key, m["name"], m["sha256"]) for key, m in evaluation.models.items()},
        "leptons": {"electrons", "muons"} - chunk.absent,
        "unskimmed": {chunk.unskimmed},
        "normalised_by": chunk.normalised_by,
    }


def _of_no_events(facts: FileFacts) -> dict[str, Any]:
    """Make the totals of an empty file that does not show what its events would have been."""
    return {
        "events_read": 0,
        "events_selected": 0,
        "generator_sumw": 0.0,
        "generator_sumw2": 0.0,
        "cutflow": {"read": {"events": 0, "sumw": 0.0}},
        "status": {},
        "sums": {"all": {"sumw": 0.0, "sumw2": 0.0, "overlap": 0.0}},
        "histograms": {},
        "sqrt_s": set(),
        "level": {"reco"},
        "notes": set(),
        "simulated": {facts.runs is not None},
        "unskimmed": {False},
        "marks": [],
    }
