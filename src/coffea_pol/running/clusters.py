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
    """In a folder that only the user can read. dask-jobqueue's own files outlive a failed run."""
    made = distributed.Security.temporary()
    parent = Path(os.path.expandvars(folder)).expanduser()  # as dask-jobqueue reads it
    with writing(parent):
        private = tempfile.TemporaryDirectory(prefix=".coffea-pol-key-", dir=parent)
    with private as name:
        certificate, key = Path(name).resolve() / "certificate", Path(name).resolve() / "key"
        certificate.write_text(made.tls_ca_file)
        key.write_text(made.tls_worker_key)
        roles = ("client", "scheduler", "worker")
        files = {
            f"tls_{role}_{part}": str(file)
            for role in roles
            for part, file in (("cert", certificate), ("key", key))
        }
        yield distributed.Security(require_encryption=True, tls_ca_file=str(certificate), **files)


def _job_options(system: str, given: dict[str, Any]) -> dict[str, Any]:
    """The user's table, then their jobqueue.yaml, then our defaults."""
    stored = {k.replace("-", "_"): v for k, v in dask.config.get(f"jobqueue.{system}").items()}
    options = {key: stored[key] or value for key, value in _JOB.items() if key in stored} | given
    # One thread in each process: the kernels let go of Python's lock, but reading does not.
    options.setdefault("processes", stored["processes"] or options["cores"])
    scheduler = given.get("scheduler_options") or stored.get("scheduler_options") or {}
    return options | {"scheduler_options": _NO_DASHBOARD | scheduler}


@contextlib.contextmanager
def _batch(system: str, workers: int, given: dict[str, Any]) -> Iterator[Any]:
    with missing_extra("cluster", f"The executor {system}"):
        import dask_jobqueue
    kind = dask_jobqueue.HTCondorCluster if system == "htcondor" else dask_jobqueue.SLURMCluster
    if not shutil.which(submit := kind.job_cls.submit_command):
        raise ClusterError(f"the executor {system} needs the command {submit}, which is not here")
    if "n_workers" in given:
        raise ConfigError("cluster: leave out n_workers, and give the number as workers")
    options = _job_options(system, given)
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
def dask_client(how: RunOptions) -> Iterator[distributed.Client]:
    """A user's own client or cluster is left running."""
    if isinstance(how.scheduler, distributed.Client):
        yield how.scheduler
        return
    with contextlib.ExitStack() as stack:
        if how.executor in BATCH_SYSTEMS:
            cluster = stack.enter_context(_batch(how.executor, how.workers or 1, how.cluster))
        else:
            cluster = how.scheduler or stack.enter_context(_local(how.workers))
        try:
            client = distributed.Client(cluster, timeout=how.timeout, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise ClusterError(f"{cluster}: no Dask scheduler answers there ({error})") from error
        stack.callback(client.close)
        yield client
