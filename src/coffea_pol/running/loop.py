"""The one loop that runs all the files of some samples, and adds up their results."""

import collections
import concurrent.futures
import logging
import re
from collections.abc import Callable, Iterable, Sequence

from coffea_pol.core.cutflow import describe_unscored
from coffea_pol.core.errors import CoffeaPolError, InputError
from coffea_pol.core.progress import counting_files
from coffea_pol.core.totals import add_up
from coffea_pol.running.executors import WorkerDied, Workers
from coffea_pol.running.options import FilesetOptions, ReadOptions
from coffea_pol.running.plan import SampleToRun
from coffea_pol.running.processing import FileWork, process_file
from coffea_pol.running.records import FileResult, InputEntry
from coffea_pol.running.resuming import Ledger
from coffea_pol.running.tally import Compatibility, Tally, require_scalable

logger = logging.getLogger(__name__)
_MOST_NAMED = 10
_CHECK_SECONDS = 2
_ALL_DIED = "every worker that took it died. If they ran out of memory, lower --chunk-size."


def run_files(
    samples: Sequence[SampleToRun],
    options: FilesetOptions,
    workers: Workers,
    ledger: Ledger | None = None,
) -> list[Tally]:
    """Process every file of the samples, and return each sample's tally.

    With a `ledger`, the files that it has are not read again, and workers write the others' records
    and friends. Without one, the results are kept in memory. A bad file does not stop the others,
    so that a repeat has only that one to do.
    """
    progress = _Progress(samples, options, ledger)
    queue = collections.deque[FileWork]()
    for sample in samples:
        queue.extend(progress.next_work(sample))
    if progress.entries:
        logger.info(
            f"{len(progress.entries):,} of {len(progress.samples):,} files are already done."
        )
    if queue:
        with counting_files(len(progress.samples) - len(progress.entries)) as count:
            _drain(queue, workers, progress, count)
    if progress.failures and not options.skip_bad_files:
        progress.raise_failures()
    return [progress.tally(sample) for sample in samples]


def _drain(
    queue: collections.deque[FileWork],
    workers: Workers,
    progress: "_Progress",
    count: Callable[[int], None],
) -> None:
    """Run the queue's files, a few at a time, so that their results cannot pile up."""
    running: dict[concurrent.futures.Future[FileResult], FileWork] = {}
    deaths = collections.Counter[str]()
    while queue or running:
        room = workers.capacity() - len(running) if queue else 0
        for _ in range(min(room, len(queue))):
            work = queue.popleft()
            processor = progress.samples[work.file.key].processor
            running[workers.submit(process_file, processor, work)] = work

        done, _ = concurrent.futures.wait(running, _CHECK_SECONDS, "FIRST_COMPLETED")
        if not done:
            workers.check()
        for future in [future for future in running if future in done]:  # in the files' order
            work = running.pop(future)
            path = work.file.key
            events = 0
            try:
                result = workers.result(future)
            except WorkerDied:
                deaths[path] += 1
                if deaths[path] < workers.attempts:
                    queue.appendleft(work)
                    continue
                progress.discard(path)  # one may have got as far as the friend
                progress.fail(path, InputError(f"{work.file.address.name}: {_ALL_DIED}"))
            except InputError as error:
                progress.fail(path, error)
            else:
                progress.accept(result)
                events = result.entry["events"]
            count(events)
            queue.extend(progress.next_work(progress.samples[path]))


class _Progress:
    """Which files are done, which have failed and which are left. Files go by their keys."""

    def __init__(
        self, samples: Sequence[SampleToRun], options: FilesetOptions, ledger: Ledger | None
    ) -> None:
        self.samples: dict[str, SampleToRun] = {}
        for sample in samples:
            self.samples |= {file.key: sample for file in sample.dataset.files}
        self.entries: dict[str, InputEntry] = {}
        self.failures: dict[str, InputError] = {}
        self._ledger = ledger
        self._in_memory: dict[str, FileResult] = {}
        self._reading = ReadOptions(
            chunk_size=options.chunk_size, retries=options.retries, timeout=options.timeout
        )
        self._compatibility = Compatibility(allow_copies=options.allow_copies)
        # These are by dataset.
        self._files_left = {s.dataset.name: iter(s.dataset.files) for s in samples}
        self._events_left = {s.dataset.name: options.limit_events for s in samples}
        self._warned_of_unscored: set[str] = set()

    def next_work(self, sample: SampleToRun) -> list[FileWork]:
        """Return the sample's files that can start now, and take over those done earlier.

        With a limit on the events, a file must end before the next one's share is known.
        """
        name = sample.dataset.name
        metadata = {**sample.dataset.metadata, "dataset": name or "events"}
        ready = []
        reused = []
        while self._events_left[name] != 0 and (file := next(self._files_left[name], None)):
            path = file.key
            limit = self._events_left[name]
            if self._reuse(path, limit):
                reused.append(path)
                continue
            work = FileWork(
                file=file,
                metadata=metadata,
                reading=self._reading,
                limit=limit,
                destination=self._ledger.destinations[path] if self._ledger else None,
            )
            ready.append(work)
            if limit:
                break
        if reused:
            self._check_reused(reused)
        return ready

    def accept(self, result: FileResult) -> None:
        """Check a worker's result against the other files', and count it."""
        path = result.entry["path"]
        if self._ledger:
            self._ledger.add(result)
        else:
            self._in_memory[path] = result
        try:
            self._require_compatible(result)
            self._require_scalable(result)
        except CoffeaPolError:
            self.discard(path)
            raise
        self._count(result.entry)
        self._warn_of_unscored(result)

    def fail(self, path: str, error: InputError) -> None:
        """Note a bad file."""
        self.failures[path] = error
        if len(self.samples) > 1:
            logger.warning(f"Bad file: {error}")

    def discard(self, path: str) -> None:
        """Remove what was written for a file, so that it does not look finished."""
        if self._ledger:
            self._ledger.discard(path)

    def raise_failures(self) -> None:
        """Raise one error that names the bad files."""
        errors = [self.failures[path] for path in sorted(self.failures)]
        lines = [re.sub(r"(?<![.?])$", ".", str(error)) for error in errors[:_MOST_NAMED]]
        if len(errors) > _MOST_NAMED:
            lines.append(f"And {len(errors) - _MOST_NAMED} more bad files.")
        if self.entries and self._ledger:
            lines.append(
                f"The work on {len(self.entries):,} other files is kept. Repeat the command "
                "when this is mended, or with --skip-bad-files."
            )
        raise type(errors[0])("\n".join(lines)) from errors[0].__cause__

    def tally(self, sample: SampleToRun) -> Tally:
        """Add up a sample in the order of its files, whichever of them finished first."""
        dataset = sample.dataset
        paths = [file.key for file in dataset.files]
        done = [path for path in paths if path in self.entries]
        failed = [path for path in paths if path in self.failures]
        inputs = [self.entries[path] for path in done]
        has_unread_files = len(done) + len(failed) < len(paths) or dataset.is_shortened
        has_unread_events = any(entry["events"] < entry["entries"] for entry in inputs)
        return Tally(
            name=dataset.name,
            scaling=dataset.scaling,
            totals=add_up(result.totals for result in self._results(done)),
            inputs=inputs,
            skipped=[{"path": path, "error": str(self.failures[path])} for path in failed],
            partial="trial" if has_unread_files or has_unread_events else None,
        )

    def _results(self, paths: Sequence[str]) -> Iterable[FileResult]:
        return self._ledger.load(paths) if self._ledger else map(self._in_memory.__getitem__, paths)

    def _reuse(self, path: str, limit: int | None) -> bool:
        """Count a file as done, if its record covers just the wanted events."""
        entry = self._ledger.finished.get(path) if self._ledger else None
        if entry is None:
            return False
        if entry["events"] != min(entry["entries"], limit or entry["entries"]):
            self.discard(path)
            return False
        self._count(entry)
        return True

    def _check_reused(self, paths: Sequence[str]) -> None:
        """Check earlier results too: their client may have died before it could."""
        assert self._ledger is not None
        for result in self._ledger.load(paths):
            try:
                self._require_compatible(result)
            except CoffeaPolError:
                if not self._ledger.is_published:
                    self.discard(result.entry["path"])
                raise
            self._require_scalable(result)

    def _require_compatible(self, result: FileResult) -> None:
        path = result.entry["path"]
        sample = self.samples[path]
        name = sample.dataset.name
        self._compatibility.require_new(result.entry, sample.dataset.files[0].purpose)
        self._compatibility.require_alike(name, path, result.totals)
        self._compatibility.require_new_events(sample.group or name, path, result.totals)

    def _require_scalable(self, result: FileResult) -> None:
        sample = self.samples[result.entry["path"]]
        is_data = sample.processor.analysis.settings.is_data
        require_scalable(sample.dataset.scaling, result.entry, is_data)

    def _count(self, entry: InputEntry) -> None:
        self.entries[entry["path"]] = entry
        name = self.samples[entry["path"]].dataset.name
        if left := self._events_left[name]:
            self._events_left[name] = left - entry["events"]

    def _warn_of_unscored(self, result: FileResult) -> None:
        """Say with a dataset's first such file that events are lost, and not after its last."""
        path = result.entry["path"]
        name = self.samples[path].dataset.name
        lost = result.totals.unscored and describe_unscored(result.totals.unscored)
        if lost and name not in self._warned_of_unscored and len(self.samples) > 1:
            self._warned_of_unscored.add(name)
            logger.warning(f"{path}: {lost}")
