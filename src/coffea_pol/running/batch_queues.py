"""Asking Slurm or HTCondor which jobs have ended. Dask hears only of those that connect."""

import os
import shlex
import subprocess
from collections.abc import Sequence
from typing import Any

# By job ID: why the job will run no worker, or None while it waits or runs.
Endings = dict[str, str | None]

_TIMEOUT_SECONDS = 60
_SLURM_ENDED = (
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
)
_HTCONDOR_ENDED = {"3": "removed", "4": "completed"}
_HTCONDOR_HELD = "5"


def ask_queue(system: str, jobs: Sequence[Any]) -> Endings | None:
    """Return what the queue lists of these dask-jobqueue jobs, or None if it does not answer."""
    try:
        return _ask_slurm() if system == "slurm" else _ask_htcondor(jobs)
    except (OSError, ValueError, subprocess.SubprocessError):
        return None


def _output_lines(*command: str) -> list[str]:
    """Run a command, and return the lines of its output that are not blank."""
    # These variables filter what squeue shows.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    done = subprocess.run(
        command,
        env=environment,
        text=True,
        capture_output=True,
        timeout=_TIMEOUT_SECONDS,
        check=True,
    )
    return [line for line in done.stdout.splitlines() if line.strip()]


def _ask_slurm() -> Endings:
    # By user, since squeue fails on the ID of a job that it has forgotten.
    options = "--noheader", "--all", "--states=all", f"--user={os.getuid()}", "--format=%i %T"
    endings: Endings = {}
    for line in _output_lines("squeue", *options):
        job_id, _, state = line.strip().partition(" ")
        endings[job_id] = state if state in _SLURM_ENDED else None
    return endings


def _ask_htcondor(jobs: Sequence[Any]) -> Endings:
    # condor_q needs the same -name or -pool as condor_rm.
    schedd = shlex.split(jobs[0].cancel_command)[1:]
    job_ids = [job.job_id for job in jobs]
    endings: Endings = {}
    for line in _output_lines("condor_q", *schedd, *job_ids, "-af:j", "JobStatus", "HoldReason"):
        job_id, status, *reason = line.split()
        if status == _HTCONDOR_HELD:
            endings[job_id] = f"held: {' '.join(reason)}"
        else:
            endings[job_id] = _HTCONDOR_ENDED.get(status)
    return endings
