"""`coffea-pol merge`: the outputs of several jobs, as if one had read all their files."""

import collections
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coffea_pol.core.errors import InputError, OutputError
from coffea_pol.core.fingerprint import fingerprint
from coffea_pol.core.totals import add_up
from coffea_pol.running.datasets import STATED_SUMS
from coffea_pol.running.records import InputEntry
from coffea_pol.running.scaling import Scaling
from coffea_pol.running.tally import Compatibility, Tally, identity_of
from coffea_pol.storage.addresses import Address
from coffea_pol.storage.output_folder import OutputFolder
from coffea_pol.storage.store import open_store
from coffea_pol.workflows.publishing import RunResult

# People round the sum that they give to each job, and not all alike.
_SAME_SUM = 1e-3


@dataclass(frozen=True)
class _FinishedRun:
    """One of the finished jobs that are to be added."""

    folder: Address
    result: RunResult

    def __str__(self) -> str:
        return self.folder.name


def merge(
    folders: Sequence[str | Path],
    output: str | Path,
    *,
    allow_copies: bool = False,
    shared_sums: bool | None = None,
    is_skim: bool | None = None,
    report: bool = True,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Add up the outputs of several jobs, and normalise their sum.

    The friends stay where they are.

    Args:
        folders: The output folders or addresses of the jobs, or of earlier merges.
        output: The folder or the address for the summary, the histograms and the report.
        allow_copies: Count events that two jobs both hold twice.
        shared_sums: Whether equal sums of weights, in the jobs' settings or in their files' `Runs`
            trees, are one sum that is repeated (True), or sums of different events (False).
        is_skim: False if the files, though they have no `Runs` tree, hold every generated event.
        report: Whether to draw the report.
        overwrite: Replace another run's output.

    Returns:
        The summary.

    Example:
        >>> from coffea_pol.workflows.merge import merge
        >>> from coffea_pol.workflows.run import run
        >>> from coffea_pol.workflows.simulate import simulate_zz
        >>> for seed in (1, 2):
        ...     _ = simulate_zz(f"{seed}.root", 200, seed=seed)
        ...     _ = run("zz", f"{seed}.root", f"jobs/{seed}")
        >>> merge(["jobs/1", "jobs/2"], "merged")["events_read"]
        400
    """
    folder = OutputFolder(output)
    jobs = _load(folders, folder.store.address)
    _require_all_shards(jobs)
    _require_one_method(jobs)
    _require_distinct_files(jobs, allow_copies)

    results = [job.result for job in jobs]
    names = dict.fromkeys(tally.name for result in results for tally in result.tallies)
    if "" in names and len(names) > 1:
        raise InputError("a job on files without a dataset's name cannot be added to a fileset's")
    answers = {"shared_sums": shared_sums, "is_skim": is_skim}
    readings = {key: value for key, value in answers.items() if value is not None}
    fingerprints = sorted(result.provenance["fingerprint"] for result in results)
    identity = {"fingerprint": fingerprint(fingerprints, *readings.items())}
    merged = RunResult(
        tallies=[_add_dataset(name, jobs, folder.store.address, readings) for name in names],
        provenance={**results[0].provenance, **identity},
        provenances={k: v for result in results for k, v in result.provenances.items()},
        methods={k: v for result in results for k, v in result.methods.items()},
    )
    with folder.locked():
        folder.claim(identity, overwrite=overwrite)
        return merged.publish(folder, report=report)


def _load(folders: Sequence[str | Path], output: Address) -> list[_FinishedRun]:
    """Read the jobs. Each must be named once, and none may be the output."""
    if not folders:
        raise InputError("no folders were given")
    stores = [open_store(name) for name in folders]
    if any(store.address.is_same_folder(output) for store in stores):
        raise OutputError(f"{output.name}: is also one of the jobs. Choose another folder.")
    uses = collections.Counter(store.address.joined(".").public for store in stores)
    if twice := [path for path, count in uses.items() if count > 1]:
        raise InputError(f"{twice[0]}: is listed twice, so its events would count twice")
    return [_FinishedRun(store.address, RunResult.load(store)) for store in stores]


def _require_all_shards(jobs: Sequence[_FinishedRun]) -> None:
    """Refuse the shards of a run if one of them is missing."""
    runs: dict[tuple[str, int], dict[int, str]] = collections.defaultdict(dict)
    for job in jobs:
        if shard := job.result.shard:
            runs[shard["run"], shard["count"]][shard["index"]] = str(job)
    for (_, count), present in runs.items():
        if missing := [str(index) for index in range(count) if index not in present]:
            other = " Others are of other settings or another fileset." if len(runs) > 1 else ""
            raise InputError(
                f"{min(present.values())}: is one of {count} shards, and these are missing: "
                f"{', '.join(missing[:20])}.{other}"
            )


def _require_one_method(jobs: Sequence[_FinishedRun]) -> None:
    """Refuse jobs that differ. Datasets may have settings of their own, but not two jobs on one."""
    first: dict[str | None, tuple[_FinishedRun, Mapping[str, Any]]] = {}
    for job in jobs:
        for tally in job.result.tallies:
            facts = _facts_to_share(job.result.methods[tally.name], tally)
            _require_same(job, facts, *first.setdefault(tally.name, (job, facts)))
            of_all_datasets = {key: facts[key] for key in ("version", "analysis")}
            _require_same(job, of_all_datasets, *first.setdefault(None, (job, of_all_datasets)))


def _facts_to_share(method: Mapping[str, Any], tally: Tally) -> dict[str, Any]:
    """List what must be the same in all the jobs on one dataset."""
    hook_files = {
        f"the hook's file {Path(path).name}": digest for path, digest in tally.totals.hook_files
    }
    # How to read the sums can be said to `merge` itself.
    scaling = tally.scaling.model_dump(exclude={"is_skim", "shared_sums"})
    is_stated = {key: bool(scaling.pop(key)) for key in STATED_SUMS}
    # The version comes first, as an upgrade may be why the rest differs.
    return {"version": method["package"], **method, **scaling, **is_stated, **hook_files}


def _require_same(
    job: _FinishedRun, facts: Mapping[str, Any], other: _FinishedRun, expected: Mapping[str, Any]
) -> None:
    """Refuse two jobs whose facts differ. A hook may open a file in only one of them."""
    for key, value in facts.items():
        if key in expected and value != expected[key]:
            raise InputError(
                f"{job} and {other} differ in {key} ({value} against {expected[key]}), so they "
                "cannot be added"
            )
    for key in sorted({*facts} ^ {*expected}):
        if not key.startswith("the hook"):
            raise InputError(f"only one of {job} and {other} has {key}")


def _require_distinct_files(jobs: Sequence[_FinishedRun], allow_copies: bool) -> None:
    """Refuse jobs that share files or events, or whose sum would mean nothing."""
    owners: dict[tuple[str, str], _FinishedRun] = {}
    compatibility = Compatibility(allow_copies=allow_copies)
    for job in jobs:
        for tally in job.result.tallies:
            for entry in tally.inputs:
                # Jobs that stage their input can have one path for different files.
                other = owners.setdefault((entry["path"], identity_of(entry)), job)
                if other is not job:
                    raise InputError(f"{job} and {other} overlap: both read {entry['path']}")
                compatibility.require_new(entry)
            if tally.inputs:
                compatibility.require_alike(tally.name, str(job), tally.totals)
                compatibility.require_new_events(tally.name, str(job), tally.totals)


def _add_dataset(
    name: str, jobs: Sequence[_FinishedRun], output: Address, readings: Mapping[str, bool]
) -> Tally:
    """Add up the jobs' tallies of one dataset."""
    parts = []
    inputs: list[InputEntry] = []
    # The shards of one run each repeat its sums, so one of them stands for all.
    by_run = {}
    is_trial = False
    for job in jobs:
        shard = job.result.shard or {}
        for tally in job.result.tallies:
            if tally.name != name:
                continue
            parts.append(tally)
            by_run[shard.get("run", job.folder.public)] = tally
            is_trial = is_trial or tally.is_cut_short or bool(shard.get("trial"))
            for entry in tally.inputs:
                friend = job.folder.joined(entry["friend"])
                inputs.append({**entry, "friend": friend.relative_to(output)})

    runs = list(by_run.values())
    stated = [(key, value) for key in STATED_SUMS for value in _stated_sums(runs, key)]
    # A later job may have made up for a skipped file, unless both count it in their sums.
    made_up = set() if stated else {entry["path"] for entry in inputs}
    skipped = {entry["path"]: entry for tally in parts for entry in tally.skipped}
    added = Tally(
        name=name,
        scaling=_add_scalings(name, runs, readings),
        totals=add_up(tally.totals for tally in parts if tally.inputs),
        inputs=inputs,
        skipped=[entry for path, entry in skipped.items() if path not in made_up],
        partial="trial" if is_trial else None,
        stated=stated,
    )
    added.require_files()
    return added


def _add_scalings(name: str, runs: Sequence[Tally], readings: Mapping[str, bool]) -> Scaling:
    """Join what the runs say of a dataset. The `readings` given to `merge` override theirs."""
    scaling = runs[0].scaling.model_dump()
    for key in ("is_skim", "shared_sums"):
        answers = {getattr(tally.scaling, key) for tally in runs}
        agreed = answers.pop() if len(answers) == 1 else None
        scaling[key] = readings.get(key, agreed)
    for key in STATED_SUMS:
        sums = _stated_sums(runs, key)
        if readings.get("shared_sums") and len(_distinct(sums)) > 1:
            raise InputError(
                f"{name or 'this sample'}: --shared-sums says that the jobs repeat one {key}, but "
                f"they give {min(sums):.6g} and {max(sums):.6g}. If each is its job's own, leave "
                "the option out."
            )
        scaling[key] = _total(sums, key, name, scaling["shared_sums"])
    return Scaling.parse(scaling)


def _stated_sums(runs: Sequence[Tally], key: str) -> list[float]:
    """List the sums that the runs gave. An earlier merge gives those of its own jobs."""
    sums = []
    for tally in runs:
        stated = tally.stated or [(key, getattr(tally.scaling, key))]
        sums += [value for name, value in stated if name == key and value]
    return sums


def _distinct(values: Sequence[float]) -> list[float]:
    """Keep one of each group of sums that are equal but for their rounding."""
    kept: list[float] = []
    for value in sorted(values):
        if not kept or not math.isclose(value, kept[-1], rel_tol=_SAME_SUM):
            kept.append(value)
    return kept


def _total(values: Sequence[float], key: str, name: str, shared_sums: bool | None) -> float | None:
    """Add the jobs' sums. Each job may have been given the whole dataset's."""
    distinct = _distinct(values)
    once = sum(distinct)
    each = sum(values)
    if shared_sums is None and len(distinct) < len(values):
        raise InputError(
            f"{name or 'this sample'}: several jobs give the same {key}. If that is the whole "
            f"dataset's, the sum is {once:.6g}: pass --shared-sums. If it is each job's own, the "
            f"sum is {each:.6g}: pass --separate-sums."
        )
    return (once if shared_sums else each) or None
