"""Starting a Dask cluster, on this machine or on a batch system, or joining one."""

import contextlib
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dask
import distributed

from coffea_pol.core.errors import ClusterError, ConfigError, missing_extra, writing
from coffea_pol.running.batch_jobs import kept_jobs
from coffea_pol.running.options import BATCH_SYSTEMS, RunOptions

# Whoever can reach a Dask port can run code as its user, so ours need a key made for the run.
_NO_DASHBOARD = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
_JOB = {"cores": 1, "memory": "2GB", "disk": "2GB", "shared_temp_directory": "."}


def _local(workers: int | None) -> distributed.LocalCluster:
    """Start a cluster on this machine's loopback."""
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        security=True,
        dashboard_address=_NO_DASHBOARD["dashboard_address"],
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )


@contextlib.contextmanager
def _shared_key(folder: str) -> Iterator[distributed.Security]:
    """Make a key in a folder that only the user can read. dask-jobqueue's outlives a failure."""
    made = distributed.Security.temporary()
    parent = Path(os.path.expandvars(folder)).expanduser()  # as dask-jobqueue reads it
    with writing(parent):
        private = tempfile.TemporaryDirectory(prefix=".coffea-pol-key-", dir=parent)
    with private as name:
        certificate = Path(name).resolve() / "certificate"
        key = Path(name).resolve() / "key"
        certificate.write_text(made.tls_ca_file)
        key.write_text(made.tls_worker_key)
        files = {}
        for role in ("client", "scheduler", "worker"):
            files[f"tls_{role}_cert"] = str(certificate)
            files[f"tls_{role}_key"] = str(key)
        yield distributed.Security(require_encryption=True, tls_ca_file=str(certificate), **files)


def _job_options(system: str, table: dict[str, Any]) -> dict[str, Any]:
    """Return a job's options: the user's table, then their jobqueue.yaml, then our defaults."""
    stored = {k.replace("-", "_"): v for k, v in dask.config.get(f"jobqueue.{system}").items()}
    options = {key: stored[key] or value for key, value in _JOB.items() if key in stored} | table
    # One thread in each process: the kernels let go of Python's lock, but reading does not.
    options.setdefault("processes", stored["processes"] or options["cores"])
    scheduler = table.get("scheduler_options") or stored.get("scheduler_options") or {}
    return options | {"scheduler_options": _NO_DASHBOARD | scheduler}


@contextlib.contextmanager
def _batch(system: str, workers: int, table: dict[str, Any]) -> Iterator[Any]:
    """Start a dask-jobqueue cluster, and keep its jobs going."""
    with missing_extra("cluster", f"The executor {system}"):
        import dask_jobqueue
    kind = dask_jobqueue.HTCondorCluster if system == "htcondor" else dask_jobqueue.SLURMCluster
    if not shutil.which(submit := kind.job_cls.submit_command):
        raise ClusterError(f"the executor {system} needs the command {submit}, which is not here")
    if "n_workers" in table:
        raise ConfigError("cluster: leave out n_workers, and give the number as workers")
    options = _job_options(system, table)
    with contextlib.ExitStack() as stack:
        if (security := options.pop("security", True)) is True:
            security = stack.enter_context(_shared_key(options.get("shared_temp_directory", ".")))
        try:
            cluster = stack.enter_context(kind(security=security or None, **options))
        except (ValueError, TypeError, OSError, RuntimeError) as error:
            raise ConfigError(f"cluster: {str(error).partition('Very likely')[0]}") from error
        stack.enter_context(kept_jobs(cluster, system, workers))
        yield cluster


@contextlib.contextmanager
def dask_client(options: RunOptions) -> Iterator[distributed.Client]:
    """Give a client of the cluster that the options ask for. The user's own is left running."""
    if isinstance(options.scheduler, distributed.Client):
        yield options.scheduler
        return
    with contextlib.ExitStack() as stack:
        if options.executor in BATCH_SYSTEMS:
            cluster = stack.enter_context(
                _batch(options.executor, options.workers or 1, options.cluster)
            )
        else:
            cluster = options.scheduler or stack.enter_context(_local(options.workers))
        try:
            client = distributed.Client(cluster, timeout=options.timeout, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise ClusterError(f"{cluster}: no Dask scheduler answers there ({error})") from error
        stack.callback(client.close)
        yield client
