"""Where tasks run: in this process, in local processes, or on a Dask cluster."""

import abc
import contextlib
import functools
import logging
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from typing import Any

import cloudpickle
import loky

from coffea_pol.core.build import build
from coffea_pol.core.errors import ClusterError
from coffea_pol.running.options import RunOptions

logger = logging.getLogger(__name__)
_REMINDER_SECONDS = 300
# As many as Dask allows by default.
MOST_DEATHS = 4
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class WorkerDied(ClusterError):
    """A task's worker ended before the task did."""


class Workers(abc.ABC):
    """Runs tasks, and gives a standard future for each. It keeps no queue of its own."""

    # How often a task is submitted before its workers' deaths are blamed on it.
    attempts = 1

    @abc.abstractmethod
    def capacity(self) -> int:
        """Return how many tasks may be under way at once."""

    @abc.abstractmethod
    def submit(self, function: Callable[[Any, Any], Any], shared: Any, item: Any) -> Future[Any]:
        """Start `function(shared, item)`. Many tasks have one `shared`, which may be large."""

    def result(self, future: Future[Any]) -> Any:
        """Return the result of a task that is done, or raise its error or `WorkerDied`."""
        return future.result()

    def check(self) -> None:  # noqa: B027 (optional)
        """Raise an error if no task can ever end. This is called while none does."""


class ThisProcess(Workers):
    """Runs each task as it is submitted."""

    def capacity(self) -> int:
        return 1

    def submit(self, function: Callable[[Any, Any], Any], shared: Any, item: Any) -> Future[Any]:
        future = Future[Any]()
        try:
            future.set_result(function(shared, item))
        except Exception as error:
            future.set_exception(error)
        return future


class LocalProcesses(Workers):
    """Makes each worker a loky executor of its own, so that a death costs only its own task."""

    def __init__(self, count: int | None) -> None:
        self.attempts = MOST_DEATHS
        self._count: int = count or loky.cpu_count()
        self._free: list[loky.ProcessPoolExecutor] = []
        self._busy: dict[Future[Any], loky.ProcessPoolExecutor] = {}

    def capacity(self) -> int:
        return self._count

    def submit(self, function: Callable[[Any, Any], Any], shared: Any, item: Any) -> Future[Any]:
        while True:
            worker = self._free.pop() if self._free else _start_process()
            with contextlib.suppress(loky.BrokenProcessPool):  # it died while it was free
                future: Future[Any] = worker.submit(function, shared, item)
                self._busy[future] = worker
                return future

    def result(self, future: Future[Any]) -> Any:
        worker = self._busy.pop(future)
        if isinstance(future.exception(), loky.BrokenProcessPool):
            worker.shutdown(kill_workers=True)
            raise WorkerDied
        self._free.append(worker)
        return future.result()

    def close(self) -> None:
        """End the processes, with any tasks that they have."""
        for worker in [*self._free, *self._busy.values()]:
            worker.shutdown(kill_workers=True)


class DaskWorkers(Workers):
    """Runs tasks on a Dask cluster, which itself gives a dead worker's tasks to another."""

    def __init__(self, connect: Callable[[], Any], expected: int | None) -> None:
        """`connect` gives the client. The `expected` workers may come later."""
        self._connect = connect
        self._expected = expected or 1
        self._guarded = _guarded_call()
        # By the object's id. The object is held too, so that its id is not used again.
        self._shared: dict[int, tuple[Any, Any]] = {}
        self._dask_futures: dict[Future[Any], Any] = {}
        self._next_reminder = time.monotonic()

    def capacity(self) -> int:
        # Twice, so that a worker has its next task while its last result travels.
        return 2 * max(self._threads(), self._expected)

    def submit(self, function: Callable[[Any, Any], Any], shared: Any, item: Any) -> Future[Any]:
        client = self._connect()
        with _talking_to_scheduler(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            if id(shared) not in self._shared:
                # Computed rather than scattered, so that Dask can make it again if it is lost.
                sent = client.submit(bytes, cloudpickle.dumps(shared), pure=False)
                self._shared[id(shared)] = shared, sent
            _, sent = self._shared[id(shared)]
            call = cloudpickle.dumps((function, item))
            dask_future = client.submit(self._guarded, build(), sent, call, pure=False)
        future = Future[Any]()
        self._dask_futures[future] = dask_future
        dask_future.add_done_callback(lambda _: future.set_result(None))
        return future

    def result(self, future: Future[Any]) -> Any:
        from distributed import KilledWorker

        dask_future = self._dask_futures.pop(future)
        has_failed = dask_future.status == "error"  # the task's own error is raised as it is
        try:
            with contextlib.nullcontext() if has_failed else _talking_to_scheduler():
                workers_build, result = dask_future.result()
        except KilledWorker:
            raise WorkerDied from None
        finally:
            dask_future.release()
        if workers_build != build():
            raise ClusterError(
                f"a worker on {result} has {workers_build}, and this is {build()}. "
                "Install the same on the workers, and restart them."
            )
        return result

    def check(self) -> None:
        from coffea_pol.running.batch_jobs import GAVE_UP

        if self._threads():
            return
        with _talking_to_scheduler():
            failures = self._connect().get_events(GAVE_UP)
        if failures:
            _, cause = failures[0]
            raise ClusterError(cause)
        if time.monotonic() > self._next_reminder:
            self._next_reminder = time.monotonic() + _REMINDER_SECONDS
            logger.info("Waiting for workers.")

    def close(self) -> None:
        """Withdraw our tasks. The cluster may be the user's, and must not go on with them."""
        for dask_future in self._dask_futures.values():
            dask_future.release()
        for _, sent in self._shared.values():
            sent.release()

    def _threads(self) -> int:
        client = self._connect()
        with _talking_to_scheduler():
            return sum(client.nthreads().values())


def _guarded_call() -> Callable[..., tuple[str, Any]]:
    """Make the function that a Dask worker runs. It gives the worker's build, and the result.

    A worker of another build gives its host's name in place of a result. A nested function is sent
    as code, so it runs even where the package is absent or different.
    """

    def coffea_pol_file(expected: str, shared: bytes, call: bytes) -> tuple[str, Any]:
        import pickle
        import socket

        installed = None
        try:
            import coffea_pol

            installed = f"coffea-pol {coffea_pol.__version__}"
            from coffea_pol.core.build import build

            installed = build()
        except ImportError as error:
            installed = installed or f"no working coffea-pol ({error})"
        if installed != expected:
            return installed, socket.gethostname()
        function, item = pickle.loads(call)
        return installed, function(pickle.loads(shared), item)

    return coffea_pol_file


@contextlib.contextmanager
def _talking_to_scheduler() -> Iterator[None]:
    try:
        yield
    except (CancelledError, OSError, RuntimeError) as error:
        raise ClusterError(f"the Dask scheduler was lost ({error})") from error


def _start_process() -> loky.ProcessPoolExecutor:
    return loky.ProcessPoolExecutor(
        1, initializer=_exit_with, initargs=(os.getpid(),), env=_ONE_THREAD
    )


def _exit_with(parent: int) -> None:
    """End this process when its parent ends, or a killed client's workers would stay for ever."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextlib.contextmanager
def open_workers(options: RunOptions) -> Iterator[Workers]:
    """Give the workers that the options ask for. None starts before there is something to do."""
    if options.executor == "processes":
        with contextlib.closing(LocalProcesses(options.workers)) as processes:
            yield processes
    elif options.executor in (None, "serial") and options.scheduler is None:
        yield ThisProcess()
    else:
        from coffea_pol.running.clusters import dask_client

        with contextlib.ExitStack() as stack:
            connect = functools.cache(lambda: stack.enter_context(dask_client(options)))
            with contextlib.closing(DaskWorkers(connect, options.workers)) as workers:
                yield workers
