"""Where chunks are processed."""

import contextlib
import logging
from collections.abc import Iterator
from typing import Literal

from coffea.processor import DaskExecutor, IterativeExecutor

ExecutorName = Literal["serial", "dask"]


@contextlib.contextmanager
def executor(name: ExecutorName, workers: int | None) -> Iterator[IterativeExecutor | DaskExecutor]:
    """A Dask cluster is local, on loopback, with one single-threaded process for each worker."""
    if name == "serial":
        yield IterativeExecutor(retries=0)
        return
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield DaskExecutor(client=client, retries=0)
