"""Keeping a fixed number of batch jobs, and replacing those that end.

Dask's `adapt` cannot: it counts workers, and loses track of jobs that have several.
"""

import asyncio
import contextlib
import dataclasses
import itertools
import logging
import math
import threading
import time
from collections.abc import Iterator
from typing import Any

import dask
from dask.utils import parse_timedelta

from coffea_pol.core.errors import ClusterError
from coffea_pol.running.batch_queues import ask_queue

logger = logging.getLogger(__name__)
# The topic of the scheduler's event that says why no worker will come.
GAVE_UP = "coffea-pol-gave-up"

_TICK_SECONDS = 1.0
# Between questions to the queue, and after a refusal. Sites ask that these be rare.
_QUEUE_SECONDS = 30.0
# A job whose workers stayed this long has started well, however it ends.
_GOOD_START_SECONDS = 60.0
# More than the four workers that a bad file may kill before Dask gives that file up.
_MOST_FAILED_STARTS = 5
_MOST_REFUSALS = 10


@dataclasses.dataclass
class _Slot:
    """The place of one job, and of its replacements. The times are when it had a worker."""

    job: Any = None
    first_seen: float | None = None
    last_seen: float | None = None
    failed_starts: int = 0


@contextlib.contextmanager
def kept_jobs(cluster: Any, system: str, workers: int) -> Iterator[None]:
    """Keep enough jobs for `workers` on a dask-jobqueue cluster, and cancel them at the end."""
    keeper = _Keeper(cluster, system, workers)
    with contextlib.ExitStack() as stack:
        stack.callback(keeper.cancel_all)
        keeper.submit_first()
        thread = threading.Thread(target=keeper.run, name="batch jobs", daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(keeper.stopped.set)
        yield


class _Keeper:
    """Submits the jobs itself, so that Dask neither cancels nor resubmits any."""

    def __init__(self, cluster: Any, system: str, workers: int) -> None:
        self.stopped = threading.Event()
        self._cluster = cluster
        self._system = system
        self._job_options = cluster.new_spec["options"]
        job_count = math.ceil(workers / self._job_options["processes"])
        self._slots = [_Slot() for _ in range(job_count)]
        self._job_numbers = itertools.count()
        # Time for a job to restart a worker that died.
        self._grace = parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))
        self._next_question = -math.inf
        self._next_submission = -math.inf
        self._refusals = 0
        self._queue_lists_our_jobs = False
        self._said: set[str] = set()

    def submit_first(self) -> None:
        """Submit one job, so that a mistake in the options stops the run at once."""
        self._submit(self._slots[0])
        self._drop_jobs_that_never_connected()

    def run(self) -> None:
        """Replace jobs until stopped. The run learns of a failure through the scheduler."""
        try:
            while not self.stopped.is_set():
                self._drop_jobs_that_lost_their_workers()
                self._drop_jobs_that_never_connected()
                self._fill_slots()
                self.stopped.wait(_TICK_SECONDS)
        except Exception as error:  # or the run would wait for ever
            self._cluster.loop.add_callback(self._cluster.scheduler.log_event, GAVE_UP, str(error))

    def cancel_all(self) -> None:
        """Cancel the jobs that wait or run."""

        async def cancel() -> None:
            await asyncio.gather(*(slot.job.close() for slot in self._slots if slot.job))

        self._cluster.sync(cancel)

    def _submit(self, slot: _Slot) -> None:
        """Submit a job for this slot."""
        scheduler = self._cluster.scheduler
        name = f"coffea-pol-job{next(self._job_numbers)}"
        job = self._cluster.job_cls(
            scheduler.contact_address or scheduler.address, name=name, **self._job_options
        )
        slot.job = job
        slot.first_seen = slot.last_seen = None
        try:
            self._cluster.sync(job.start)
        except (RuntimeError, ValueError, OSError) as error:
            slot.job = None
            raise ClusterError(f"{job.submit_command.strip()} refused the job: {error}") from error

    def _fill_slots(self) -> None:
        """Submit a job for each empty slot, and pause if the batch system refuses one."""
        for slot in self._slots:
            if self.stopped.is_set() or time.monotonic() < self._next_submission:
                return
            if slot.job:
                continue
            try:
                self._submit(slot)
            except ClusterError as refusal:
                self._note_refusal(refusal)
            else:
                self._refusals = 0

    def _note_refusal(self, refusal: ClusterError) -> None:
        """Wait, as the site may limit a user's jobs. Give up only while there is no job at all."""
        self._next_submission = time.monotonic() + _QUEUE_SECONDS
        if not any(slot.job for slot in self._slots):
            self._refusals += 1
        if self._refusals >= _MOST_REFUSALS:
            raise refusal
        self._say_once("refusal", f"{refusal}\nIt will be submitted again.")

    async def _connected_jobs(self) -> set[str]:
        """Return the names of the jobs that have a worker."""
        names = {str(worker.name) for worker in self._cluster.scheduler.workers.values()}
        # The workers of a job that has several are NAME-0, NAME-1 and so on.
        return names | {name.rpartition("-")[0] for name in names}

    def _drop_jobs_that_lost_their_workers(self) -> None:
        """Note which jobs have workers, and drop those whose workers have gone for good."""
        connected = self._cluster.sync(self._connected_jobs)
        now = time.monotonic()
        for slot in list(self._slots):
            if slot.job is None:
                continue
            if slot.job.name in connected:
                slot.first_seen = slot.first_seen or now
                slot.last_seen = now
            elif slot.last_seen and now - slot.last_seen > self._grace:
                self._drop(slot, "its workers left soon after they came")

    def _drop_jobs_that_never_connected(self) -> None:
        """Ask the queue, since Dask cannot tell a job that waits from one that died at start."""
        waiting = [slot for slot in self._slots if slot.job and slot.last_seen is None]
        if not waiting or time.monotonic() < self._next_question:
            return
        self._next_question = time.monotonic() + _QUEUE_SECONDS
        endings = ask_queue(self._system, [slot.job for slot in waiting])
        if endings and any(slot.job.job_id in endings for slot in waiting):
            self._queue_lists_our_jobs = True
        # Until then, an absent job may be in a queue that we do not see.
        if endings is None or not self._queue_lists_our_jobs:
            self._say_once(
                "queue",
                f"The {self._system} queue does not show the jobs, so one that dies at start is "
                "not noticed. If no worker comes, look at the jobs' logs.",
            )
            return
        for slot in waiting:
            if ending := endings.get(slot.job.job_id, "it left the queue"):
                self._drop(slot, ending)

    def _drop(self, slot: _Slot, ending: str) -> None:
        """Cancel what is left of a job. Give its slot up if jobs keep failing there."""
        job = slot.job
        self._cluster.sync(job.close)
        slot.job = None
        if (slot.last_seen or 0) - (slot.first_seen or 0) >= _GOOD_START_SECONDS:
            slot.failed_starts = 0
            return
        slot.failed_starts += 1
        if slot.failed_starts < _MOST_FAILED_STARTS:
            return
        self._slots = [other for other in self._slots if other is not slot]
        logs = f"in {job.log_directory}" if job.log_directory else "(set cluster.log_directory)"
        message = (
            f"{_MOST_FAILED_STARTS} {self._system} jobs in a row died at start. The last was "
            f"{job.job_id} ({ending}). See their logs {logs}. A job needs this Python environment, "
            "the key in cluster.shared_temp_directory, and a route to this machine."
        )
        if not self._slots:
            raise ClusterError(message)
        self._say_once("failed starts", f"{message} The run goes on with fewer jobs.")

    def _say_once(self, topic: str, text: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            logger.warning(text)
