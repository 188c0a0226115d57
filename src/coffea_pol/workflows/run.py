"""A process's own command: from files to friends, histograms and a report."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from coffea_pol import registry
from coffea_pol.core.errors import ConfigError
from coffea_pol.core.fingerprint import fingerprint
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.core.secrets import redact_all
from coffea_pol.running.executors import open_workers
from coffea_pol.running.filesets import Inputs, first_files, read_inputs
from coffea_pol.running.loop import run_files
from coffea_pol.running.options import FriendOptions, split_options
from coffea_pol.running.plan import RunPlan, SampleToRun, require_present, samples_of
from coffea_pol.running.provenance import method, provenance
from coffea_pol.running.resuming import resume
from coffea_pol.storage.output_folder import OutputFolder
from coffea_pol.workflows.publishing import RunResult


def run(analysis: str, files: Inputs, output: str | Path, **options: Any) -> dict[str, Any]:
    """Process one sample's files, or a fileset, and write friends, histograms and a report.

    A repeated call goes on where the last one stopped.

    Args:
        analysis: The name of the process, as on the command line.
        files: Files, folders, patterns, lists or addresses of one sample; or a fileset, as a dict
            or as a JSON or YAML file.
        output: A folder, or a root://, s3:// or file:// address.
        **options: The command's options and the analysis's settings.

    Returns:
        The content of `summary.json`: `events_read`, `events_selected`, `cutflow`, `status`,
        `sums_of_weights`, `normalisation`, `results`, `calibration`, `shifted` and `notes`; the
        `inputs` and those that were `skipped`; and the `configuration`, `model`, `sqrt_s`, `level`
        and `versions`. `choices` has each setting that followed the input, with the reason. For a
        fileset, each dataset has its own under `datasets`, and its `folder` names its outputs.

    Example:
        >>> from coffea_pol.workflows.run import run
        >>> from coffea_pol.workflows.simulate import simulate_zz
        >>> _ = simulate_zz("zz.root", 200)
        >>> run("zz", "zz.root", "out")["events_read"]
        200
    """
    analysis_type = registry.process_named(analysis).analysis_type()
    make_processor = functools.partial(AnalysisProcessor, analysis_type)
    run_options, settings = split_options(FriendOptions, options, analysis_type)
    folder = OutputFolder(output, timeout=run_options.timeout, retries=run_options.retries)
    make_processor(**settings)  # a mistake in the settings shows before any file is looked for
    datasets = first_files(read_inputs(files, folder.is_output), run_options.limit_files)
    if len(datasets) > 1:
        settings = dict(analysis_type.for_several_samples(settings))
    samples = samples_of(datasets, run_options, settings, make_processor)
    plan = RunPlan(samples, run_options, run_options.friend_format)
    common = provenance(make_processor(**settings))
    common["fingerprint"] = fingerprint(plan.fingerprint, run_options.shard)
    shard = None
    if run_options.shard:
        index, count = run_options.shard
        is_trial = bool(run_options.limit_files)
        shard = {"index": index, "count": count, "run": plan.fingerprint, "trial": is_trial}
        samples = _shard_of(samples, index, count, run_options)
        plan = RunPlan(samples, run_options, run_options.friend_format)
    require_present([sample.dataset for sample in samples], run_options)

    with folder.locked():
        ledger = resume(folder, plan, common["fingerprint"], overwrite=run_options.overwrite)
        with open_workers(run_options) as workers:
            tallies = run_files(samples, run_options, workers, ledger)
        for tally in tallies:
            if shard:  # another shard may have the dataset's good files
                tally.partial = "shard"
            else:
                tally.require_files()
        result = RunResult(
            tallies=tallies,
            provenance=common,
            provenances={sample.dataset.name: provenance(sample.processor) for sample in samples},
            methods={sample.dataset.name: _method_of(sample) for sample in samples},
            shard=shard,
        )
        return result.publish(folder, report=run_options.report)


def _method_of(sample: SampleToRun) -> dict[str, Any]:
    """Describe what another job must share to be added to this one. A hook sees the metadata."""
    described = method(sample.processor)
    if sample.processor.hook:
        described["metadata"] = fingerprint(redact_all(sample.dataset.metadata))
    return described


def _shard_of(
    samples: Sequence[SampleToRun], index: int, count: int, options: FriendOptions
) -> list[SampleToRun]:
    """Take every `count`th file, so that each shard has some of each dataset."""
    if options.limit_events:
        raise ConfigError("limit_events is for a whole run, not for a shard")
    total = sum(len(sample.dataset.files) for sample in samples)
    if count > total:
        raise ConfigError(f"shard: {total} files cannot be shared among {count} jobs")
    numbers = itertools.count()
    shard = []
    for sample in samples:
        files = tuple(file for file in sample.dataset.files if next(numbers) % count == index)
        if files:
            shard.append(
                SampleToRun(dataclasses.replace(sample.dataset, files=files), sample.processor)
            )
    return shard
