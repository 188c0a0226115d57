"""Calls on a Dask cluster, whose workers must have this very package."""

import concurrent.futures
import contextlib
import functools
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle
import distributed

from coffea_pol.core.build import build
from coffea_pol.core.errors import ClusterError
from coffea_pol.core.progress import say
from coffea_pol.running.batch_jobs import GAVE_UP
from coffea_pol.running.pool import Call, Pool, WorkerDied

_REMINDER_SECONDS = 300


def _guard() -> Callable[..., tuple[str, Any]]:
    """A nested function is sent as code, so it runs where the package is absent or different."""

    def coffea_pol_part(expected: str, shared: bytes, call: bytes) -> tuple[str, Any]:
        import pickle
        import socket

        try:
            import coffea_pol

            found = f"coffea-pol {coffea_pol.__version__}"
            from coffea_pol.core.build import build

            found = build()
        except ImportError as error:
            found = locals().get("found") or f"no working coffea-pol ({error})"
        if found != expected:
            return found, socket.gethostname()
        function, item = pickle.loads(call)
        return found, function(pickle.loads(shared), item)

    return coffea_pol_part


@contextlib.contextmanager
def _connected() -> Iterator[None]:
    try:
        yield
    except (concurrent.futures.CancelledError, OSError, RuntimeError) as error:
        raise ClusterError(f"the Dask scheduler was lost ({error})") from error


class DaskPool(Pool):
    """Dask gives a dead worker's calls to another. The `expected` workers may come later."""

    is_local = False

    def __init__(self, connect: Callable[[], distributed.Client], expected: int | None) -> None:
        super().__init__()
        self._connect, self._expected, self._guard = connect, expected or 1, _guard()
        self._shared: dict[int, tuple[Any, distributed.Future]] = {}
        self._futures: set[distributed.Future] = set()
        self._reminded = time.monotonic() - _REMINDER_SECONDS

    def _threads(self) -> int:
        client = self._connect()
        with _connected():
            return sum(client.nthreads().values())

    def size(self) -> int:
        return max(self._threads(), self._expected)

    def _room(self) -> int:
        """Twice, so that a worker has its next call while its last result travels."""
        return 2 * self.size() - self._running

    def _idle(self) -> None:
        if self._threads():
            return
        with _connected():
            failures = self._connect().get_events(GAVE_UP)
        if failures:
            _, cause = failures[0]
            raise ClusterError(cause)
        if time.monotonic() > self._reminded + _REMINDER_SECONDS:
            self._reminded = time.monotonic()
            say("Waiting for workers.")

    def _start(self, call: Call) -> None:
        client = self._connect()
        with _connected(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            if id(call.shared) not in self._shared:
                # Computed rather than scattered, so that Dask can make it again if it is lost.
                sent = client.submit(bytes, cloudpickle.dumps(call.shared), pure=False)
                self._shared[id(call.shared)] = call.shared, sent
            arguments = (
                self._shared[id(call.shared)][1],
                cloudpickle.dumps((call.function, call.item)),
            )
            future = client.submit(self._guard, build(), *arguments, pure=False)
        self._futures.add(future)
        future.add_done_callback(
            lambda done: self._done.put((call, functools.partial(self._result, done)))
        )

    def _result(self, future: distributed.Future) -> Any:
        self._futures.discard(future)
        try:
            # An error of the call itself is raised as it is.
            with contextlib.nullcontext() if future.status == "error" else _connected():
                found, result = future.result()
        except distributed.KilledWorker:
            raise WorkerDied from None
        finally:
            future.release()
        if found != build():
            raise ClusterError(
                f"a worker on {result} has {found}, and this is {build()}. "
                "Install the same on the workers, and restart them."
            )
        return result

    def close(self) -> None:
        """The cluster may be the user's, and must not go on with our calls."""
        for future in [*self._futures, *(sent for _, sent in self._shared.values())]:
            future.release()
