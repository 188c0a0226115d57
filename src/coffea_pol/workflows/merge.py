"""`coffea-pol merge`: the outputs of several jobs, as if one had read all their files."""

import collections
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from coffea_pol.core.errors import InputError, OutputError
from coffea_pol.running.datasets import STATED_SUMS, Scaling
from coffea_pol.running.output_folder import OutputFolder
from coffea_pol.running.provenance import fingerprint
from coffea_pol.running.tally import Compatibility, Tally, add_up, identity_of
from coffea_pol.workflows.publishing import RunResult

Jobs = Mapping[Path, RunResult]


def merge(
    folders: Sequence[str | Path],
    output: str | Path,
    *,
    allow_copies: bool = False,
    shared_sums: bool | None = None,
    is_skim: bool | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Add up the outputs of several jobs, and normalise their sum.

    The friends stay where they are.

    Args:
        folders: The output folders of `zz` or `ttbar` jobs, or of earlier merges.
        output: The folder for the summary, the histograms and the report.
        allow_copies: Count events that two jobs both hold twice.
        shared_sums: Whether equal sums of weights, in the jobs' settings or in their files' `Runs`
            trees, are one sum that is repeated (True), or sums of different events (False).
        is_skim: False if the files, though they have no `Runs` tree, hold every generated event.
        overwrite: Replace another run's output.

    Returns:
        The summary.

    Example:
        ``merge(["jobs/0", "jobs/1"], "merged")``
    """
    paths, folder = [Path(name) for name in folders], OutputFolder(Path(output))
    resolved = [path.resolve() for path in paths]
    if not paths:
        raise InputError("no folders were given")
    if folder.path.resolve() in resolved:
        raise OutputError(f"{output}: is also one of the jobs. Choose another folder.")
    if twice := [path for path, n in collections.Counter(resolved).items() if n > 1]:
        raise InputError(f"{twice[0]}: is listed twice, so its events would count twice")
    jobs = {path: RunResult.load(path) for path in paths}
    _require_all_shards(jobs)
    _require_one_method(jobs)
    _require_distinct_files(jobs, allow_copies)

    names = dict.fromkeys(tally.name for job in jobs.values() for tally in job.tallies)
    if "" in names and len(names) > 1:
        raise InputError("a job on files without a dataset's name cannot be added to a fileset's")
    given = {"shared_sums": shared_sums, "is_skim": is_skim}
    readings = {key: value for key, value in given.items() if value is not None}
    tallies = [_added(name, jobs, folder.path, readings) for name in names]
    fingerprints = sorted(job.provenance["fingerprint"] for job in jobs.values())
    own = fingerprint(fingerprints, *readings.items())
    merged = RunResult(
        tallies,
        {**jobs[paths[0]].provenance, "fingerprint": own},
        {name: known for job in jobs.values() for name, known in job.provenances.items()},
        {name: known for job in jobs.values() for name, known in job.methods.items()},
    )
    with folder.locked():
        folder.claim({"fingerprint": own}, overwrite=overwrite)
        return merged.publish(folder)


def _require_all_shards(jobs: Jobs) -> None:
    runs: dict[tuple[str, int], dict[int, Path]] = collections.defaultdict(dict)
    for path, job in jobs.items():
        if job.shard:
            runs[job.shard["run"], job.shard["count"]][job.shard["index"]] = path
    for (_, count), present in runs.items():
        if missing := [str(index) for index in range(count) if index not in present]:
            other = " Others are of other settings or another fileset." if len(runs) > 1 else ""
            raise InputError(
                f"{min(present.values())}: is one of {count} shards, and these are missing: "
                f"{', '.join(missing[:20])}.{other}"
            )


def _require_one_method(jobs: Jobs) -> None:
    """Datasets may have settings of their own, but not two jobs on one dataset."""
    first: dict[str | None, tuple[Path, Mapping[str, Any]]] = {}
    for path, job in jobs.items():
        for tally in job.tallies:
            read = {
                f"the hook's file {Path(k).name}": v for k, v in tally.totals.get("hook_files", ())
            }
            # How to read the sums can be said to `merge` itself.
            scaling = tally.scaling.model_dump(exclude={"is_skim", "shared_sums"})
            stated = {key: bool(scaling.pop(key)) for key in STATED_SUMS}
            method = job.methods[tally.name]
            # The version comes first, as an upgrade may be why the rest differs.
            own = {"version": method["package"], **method, **scaling, **stated, **read}
            for scope, facts in (
                (tally.name, own),
                (None, {k: own[k] for k in ("version", "analysis")}),
            ):
                other, expected = first.setdefault(scope, (path, facts))
                if odd := [k for k in facts if k in expected and facts[k] != expected[k]]:
                    raise InputError(
                        f"{path} and {other} differ in {odd[0]} ({facts[odd[0]]} against "
                        f"{expected[odd[0]]}), so they cannot be added"
                    )
                if odd := [k for k in {*facts} ^ {*expected} if not k.startswith("the hook")]:
                    raise InputError(f"only one of {path} and {other} has {odd[0]}")


def _require_distinct_files(jobs: Jobs, allow_copies: bool) -> None:
    owners: dict[tuple[str, str], Path] = {}
    compatibility = Compatibility(allow_copies=allow_copies)
    for path, job in jobs.items():
        for tally in job.tallies:
            for entry in tally.inputs:
                # Jobs that stage their input can have one path for different files.
                other = owners.setdefault((entry["path"], identity_of(entry)), path)
                if other != path:
                    raise InputError(f"{path} and {other} overlap: both read {entry['path']}")
                compatibility.require_new(entry)
            if tally.inputs:
                compatibility.require_alike(tally.name, str(path), tally.totals)
                compatibility.require_new_events(tally.name, str(path), tally.totals)


def _stated_sums(runs: Mapping[Any, Tally], key: str) -> list[float]:
    """List the sums that the runs gave. An earlier merge gives those of its own jobs."""
    sums = []
    for tally in runs.values():
        stated = tally.stated or [(key, getattr(tally.scaling, key))]
        sums += [value for name, value in stated if name == key and value]
    return sums


def _total(values: Sequence[float], key: str, name: str, shared_sums: bool | None) -> float | None:
    """Add the jobs' sums. Each job may have been given the whole dataset's."""
    once, each = sum(set(values)), sum(values)
    if shared_sums is None and once != each:
        raise InputError(
            f"{name or 'this sample'}: several jobs give the same {key}. If that is the whole "
            f"dataset's, the sum is {once:.6g}: pass --shared-sums. If it is each job's own, the "
            f"sum is {each:.6g}: pass --separate-sums."
        )
    return (once if shared_sums else each) or None


def _added(name: str, jobs: Jobs, output: Path, readings: Mapping[str, bool]) -> Tally:
    parts = {path: t for path, job in jobs.items() for t in job.tallies if t.name == name}
    inputs = [
        {**entry, "friend": os.path.relpath((path / entry["friend"]).resolve(), output.resolve())}
        for path, tally in parts.items()
        for entry in tally.inputs
    ]
    # The shards of one run each repeat its sums.
    runs = {(jobs[path].shard or {}).get("run", path): tally for path, tally in parts.items()}
    common = next(iter(runs.values())).scaling.model_dump()
    for key in ("is_skim", "shared_sums"):
        said = {getattr(tally.scaling, key) for tally in runs.values()}
        common[key] = readings.get(key, said.pop() if len(said) == 1 else None)
    stated = {key: _stated_sums(runs, key) for key in STATED_SUMS}
    sums = {key: _total(stated[key], key, name, common["shared_sums"]) for key in STATED_SUMS}
    scaling = Scaling.parse(common | sums)
    # A later job may have made up for a skipped file, unless both count it in their sums.
    done = set() if any(sums.values()) else {entry["path"] for entry in inputs}
    skipped = {e["path"]: e for t in parts.values() for e in t.skipped if e["path"] not in done}
    trial = any(
        t.partial == "trial" or (jobs[p].shard or {}).get("trial") for p, t in parts.items()
    )
    totals = add_up(tally.totals for tally in parts.values() if tally.inputs)
    partial = "trial" if trial else None
    pairs = [(key, value) for key, values in stated.items() for value in values]
    tally = Tally(name, scaling, totals, inputs, [*skipped.values()], partial, pairs)
    tally.require_files()
    return tally
