"""Real worker processes and schedulers, some of which are killed."""

import concurrent.futures
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import dask
import distributed  # noqa: F401 (its settings must be there before one is changed)
import psutil
import pytest
from helpers import assert_same_outputs, summary_of
from servers import dask_scheduler, free_port, running, wait_until

import coffea_pol
from coffea_pol.core.errors import ClusterError, ConfigError, InputError
from coffea_pol.workflows.run import run

pytestmark = pytest.mark.usefixtures("quick")
PACKAGE, EXAMPLES = Path(coffea_pol.__file__).parent, Path(__file__).parents[2] / "processors"
COMMAND = sys.executable, "-m", "coffea_pol"


def count_records(folder):
    return len(list(folder.glob("state/files/*.json")))


def finished(folder):
    """The friends that a record has committed."""
    records = (json.loads(path.read_text()) for path in folder.glob("state/files/*.json"))
    return [folder / record["input"]["friend"] for record in records]


def test_a_worker_of_a_scheduler_is_killed(many, tmp_path):
    files, serial = many
    with (
        dask_scheduler(tmp_path) as (address, worker),
        concurrent.futures.ThreadPoolExecutor() as pool,
    ):
        victim, _ = worker("a"), worker("b")
        job = pool.submit(
            run, "zz", files, out := tmp_path / "out", scheduler=address, chunk_size=40
        )
        wait_until(lambda: count_records(out) > 60 or job.done())
        victim.kill()
        assert len(finished(out)) < 200
        job.result()
        assert_same_outputs(out, serial)

        # The worker has neither the model nor the hook, and must not keep the hook's first form.
        model = shutil.copy(PACKAGE / "zz/models/lo.onnx", tmp_path / "mine.onnx")
        (hooks := tmp_path / "hooks").mkdir()
        for factor in (2, 3):
            (hooks / "travelling.py").write_text(
                "from travelling_parts.table import FACTOR\n"
                "def objects(events):\n    return {'weights': FACTOR * events.run}\n"
            )
            (hooks / "travelling_parts").mkdir(exist_ok=True)
            (hooks / "travelling_parts/table.py").write_text(f"FACTOR = {factor}.0")
            options = {"hook": f"{hooks}/travelling.py:objects", "model": model, "overwrite": True}
            sums = run("zz", files[-2:], out, scheduler=address, **options)["sums_of_weights"]
            assert sums["read"] == pytest.approx(factor * sums["generator"])


def test_the_client_is_killed(many, tmp_path, opened):
    files, serial = many
    how = "--executor", "processes", "--workers", 2
    with running(*COMMAND, "zz", *files, "-o", out := tmp_path / "out", *how) as client:
        wait_until(lambda: count_records(out) > 60)
        workers = psutil.Process(client.pid).children(recursive=True)
    wait_until(lambda: not any(w.is_running() and w.status() != "zombie" for w in workers), 20)
    done = {path.name for path in finished(out)}
    assert len(done) < 200
    assert not (out / "summary.json").exists()
    run("zz", files, out)
    assert set(opened) == {path.name for path in files} - done
    assert_same_outputs(out, serial)
    assert summary_of(out) == summary_of(serial)
    assert {path.name for path in (out / "state").iterdir()} == {"files", "tallies.json"}


def test_a_process_that_dies_costs_no_events_or_names_its_file(many, tmp_path, monkeypatch):
    monkeypatch.setattr("coffea_pol.running.executors.MOST_DEATHS", 2)
    (tmp_path / "dying.py").write_text(
        "import os, pathlib\n"
        "def objects(events):\n"
        "    name, mark = events.metadata['filename'], pathlib.Path(__file__ + '.died')\n"
        "    if '199' in name or ('198' in name and not mark.exists()):\n"
        "        '198' in name and mark.touch()\n"
        "        os._exit(1)\n"
        "    return {}\n"
    )
    options = {"executor": "processes", "workers": 2, "hook": f"{tmp_path}/dying.py:objects"}
    with pytest.raises(InputError, match=r"part199\.root: every worker that took it died"):
        run("zz", many[0][-3:], tmp_path / "out", **options)
    assert {path.name for path in finished(tmp_path / "out")} == {"part197.root", "part198.root"}


def test_a_worker_with_another_version_and_a_missing_scheduler(many, tmp_path, monkeypatch):
    (other := tmp_path / "other/coffea_pol").mkdir(parents=True)
    (other / "__init__.py").write_text('__version__ = "0.0.7"')
    with dask_scheduler(tmp_path) as (address, worker):
        worker("a", env={**os.environ, "PYTHONPATH": str(other.parent)})
        with pytest.raises(ClusterError, match=r"has coffea-pol 0\.0\.7, and this is"):
            run("zz", many[0][-2:], tmp_path / "out", scheduler=address, skip_bad_files=True)
    with pytest.raises(ClusterError, match="no Dask scheduler answers"):
        run(
            "zz",
            many[0][-2:],
            tmp_path / "out",
            scheduler=f"tcp://127.0.0.1:{free_port()}",
            timeout=1,
        )


COMMANDS = {
    "slurm": ("sbatch", "scancel", "squeue"),
    "htcondor": ("condor_submit", "condor_rm", "condor_q"),
}
START = 'setsid sh "$0.$$" >"$0.log" 2>&1 &\necho $! >>"$0.ids"'
SUBMIT = {
    "slurm": f'cp "$1" "$0.$$"\n{START}\necho "Submitted batch job $!"',
    "htcondor": rf"""sed -n "s/^Arguments = \"-c '\(.*\)'\"$/\1/p" "$1" >"$0.$$"
{START}
echo "1 job(s) submitted to cluster $!." """,
}
WAITING = {"slurm": "& PENDING", "htcondor": "&.0 1 undefined"}
WORKER_ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
DYING = {"job_script_prologue": ["exit 1"], "log_directory": "logs"}
on_slurm = pytest.mark.parametrize("batch", ["slurm"], indirect=True)


class BatchSystem:
    """Stand-ins for a batch system's commands, which run the submitted job here."""

    def __init__(self, name, programs):
        self.name, self.programs = name, programs
        self.submit, self.cancel, self.queue = COMMANDS[name]
        programs.mkdir()
        self.install(self.submit, SUBMIT[name])
        self.install(self.cancel, 'echo "${1%.0}" >>"$0.ids"\nkill -9 "-${1%.0}"')
        self.list_jobs_as(WAITING[name])

    def install(self, command, script):
        (self.programs / command).write_text(f"#!/bin/sh\n{script}\n")
        (self.programs / command).chmod(0o755)

    def list_jobs_as(self, line):
        """Have the queue show every job with this line, in which & stands for its ID."""
        self.install(self.queue, f"sed 's/.*/{line}/' {self.programs / self.submit}.ids")

    def job_ids(self, command):
        """Return the jobs that were submitted, or those that were cancelled."""
        noted = self.programs / f"{command}.ids"
        return noted.read_text().split() if noted.exists() else []

    def run(self, files, workers, cluster, **options):
        cluster = {
            "scheduler_options": {"host": "127.0.0.1"},
            "worker_extra_args": WORKER_ON_LOOPBACK,
            **cluster,
        }
        return run(
            "zz", files, "out", executor=self.name, workers=workers, cluster=cluster, **options
        )


@pytest.fixture(params=COMMANDS)
def batch(request, tmp_path, monkeypatch):
    """A batch system on PATH, whose jobs are watched without the usual pauses."""
    system = BatchSystem(request.param, tmp_path / "bin")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{system.programs}:{os.environ['PATH']}")
    monkeypatch.setattr("coffea_pol.running.batch_jobs._TICK_SECONDS", 0.05)
    monkeypatch.setattr("coffea_pol.running.batch_jobs._QUEUE_SECONDS", 0.1)
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "0.5s"}):
        yield system


def test_the_batch_examples(many, tmp_path, batch):
    def attempt():
        settings = "scheduler_options.host=127.0.0.1", f"worker_extra_args={WORKER_ON_LOOPBACK}"
        config = "--config", EXAMPLES / f"{batch.name}.toml", "--workers", "1"
        options = (*config, *(f"--set=cluster.{setting}" for setting in settings))
        command = (*COMMAND, "zz", *many[0][-3:], "-o", "out", *options)
        return subprocess.run(command, text=True, capture_output=True, timeout=120)

    if batch.name == "slurm":
        batch.install("sbatch", "echo invalid partition >&2; exit 1")
        assert "Error: sbatch refused the job" in (refused := attempt()).stderr
        assert "invalid partition" in refused.stderr
        batch.install("sbatch", SUBMIT["slurm"])
    assert (done := attempt()).returncode == 0, done.stderr
    assert summary_of(tmp_path / "out")["inputs"] == summary_of(many[1])["inputs"][-3:]
    scripts = batch.programs.glob(f"{batch.submit}.[0-9]*")
    assert "tls://" in "".join(path.read_text() for path in scripts)
    assert len(batch.job_ids(batch.submit)) == 1
    assert batch.job_ids(batch.cancel) == batch.job_ids(batch.submit)
    assert not list(tmp_path.glob(".*"))


@on_slurm
def test_an_evicted_job_of_several_workers_is_replaced_once(many, tmp_path, batch):
    (tmp_path / "evicting.py").write_text(
        "import os, pathlib, signal\n"
        "def objects(events):\n"
        "    mark = pathlib.Path(__file__ + '.evicted')\n"
        "    if '199' in events.metadata['filename'] and not mark.exists():\n"
        "        mark.touch()\n"
        "        os.killpg(0, signal.SIGKILL)\n"
        "    return {}\n"
    )
    # One worker is not a whole number of these jobs.
    summary = batch.run(many[0][-3:], 1, {"cores": 2}, hook=f"{tmp_path}/evicting.py:objects")
    expected = summary_of(many[1])["inputs"][-3:]
    assert summary["events_read"] == sum(entry["events"] for entry in expected)
    assert len(batch.job_ids("sbatch")) == 2
    assert batch.job_ids("scancel") == batch.job_ids("sbatch")


@pytest.mark.parametrize(
    ("batch", "listed_as", "cause"),
    [
        ("slurm", "& FAILED", "FAILED"),
        ("htcondor", "&.0 5 No such file", "held: No such file"),
    ],
    indirect=["batch"],
)
def test_jobs_that_die_at_start_end_the_run(many, batch, listed_as, cause):
    batch.list_jobs_as(listed_as)
    with pytest.raises(ClusterError, match=rf"jobs in a row died at start.*\({cause}\).* in logs"):
        batch.run(many[0][-1:], 3, {"cores": 2, **DYING})
    # Three workers need two jobs, and each is tried five times.
    assert len(batch.job_ids(batch.submit)) == 10
    assert sorted(batch.job_ids(batch.cancel)) == sorted(batch.job_ids(batch.submit))


@pytest.mark.parametrize("batch", ["htcondor"], indirect=True)
def test_jobs_that_vanish_from_the_queue_end_the_run(many, batch):
    batch.install("condor_q", '[ -e "$0.asked" ] || echo "$1 1 undefined"\ntouch "$0.asked"')
    with pytest.raises(ClusterError, match=r"died at start.*it left the queue"):
        batch.run(many[0][-1:], 1, DYING)
    assert len(batch.job_ids("condor_submit")) == 5


@on_slurm
def test_replacements_that_are_refused_end_the_run(many, batch):
    closed = 'if [ -e "$0.ids" ]; then echo account closed >&2; exit 1; fi'
    batch.install("sbatch", f"{closed}\n{SUBMIT['slurm']}")
    batch.list_jobs_as("& FAILED")
    with pytest.raises(ClusterError, match=r"(?s)sbatch refused the job.*account closed"):
        batch.run(many[0][-1:], 1, DYING)


@on_slurm
def test_a_job_that_the_queue_does_not_show_is_left_to_wait(many, batch, caplog):
    batch.install("squeue", "exit 0")
    batch.run(many[0][-1:], 1, {})
    assert len(batch.job_ids("sbatch")) == 1
    assert "queue does not show the jobs" in caplog.text


@on_slurm
def test_the_key_folder_may_be_named_by_a_variable(many, tmp_path, batch, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("SHARED", str(tmp_path))
    batch.install("sbatch", 'cat "$1" >&2; exit 1')
    with pytest.raises(ClusterError, match=rf"--tls-key {tmp_path}/scratch/\.coffea-pol-key-"):
        batch.run(many[0][-1:], 1, {"shared_temp_directory": "$SHARED/scratch"})


@on_slurm
def test_jobs_cannot_be_asked_for_twice(many, batch):
    with pytest.raises(ConfigError, match="leave out n_workers"):
        batch.run(many[0][-1:], 1, {"n_workers": 2})
