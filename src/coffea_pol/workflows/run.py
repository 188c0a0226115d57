"""`coffea-pol zz` and `coffea-pol ttbar`: from files to friends, histograms and a report."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from coffea_pol import registry
from coffea_pol.core.errors import ConfigError
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.core.secrets import redact_all
from coffea_pol.running.campaign import Sample, process_samples, require_present, samples_of
from coffea_pol.running.executors import open_pool
from coffea_pol.running.filesets import Inputs, first_files, read_inputs
from coffea_pol.running.options import FriendOptions, split_options
from coffea_pol.running.output_folder import OutputFolder
from coffea_pol.running.provenance import fingerprint, method, provenance
from coffea_pol.running.records import Plan
from coffea_pol.workflows.publishing import RunResult


def run(analysis: str, files: Inputs, output: str | Path, **options: Any) -> dict[str, Any]:
    """Process one sample's files, or a fileset; write the outputs; and return the summary.

    `options` are those of `FriendOptions` and the analysis's settings.
    """
    analysis_type = registry.process_named(analysis).analysis_type()
    make = functools.partial(AnalysisProcessor, analysis_type)
    folder = OutputFolder(Path(output))
    how, settings = split_options(FriendOptions, options, analysis_type)
    make(**settings)  # a mistake in the settings shows before any file is looked for
    datasets = first_files(read_inputs(files, folder.is_output), how.limit_files)
    if len(datasets) > 1:
        settings = dict(analysis_type.for_several_samples(settings))
    common = provenance(make(**settings))
    samples = samples_of(datasets, how, settings, make)
    whole = Plan(samples, how, how.friend_format).fingerprint
    shard = None
    if how.shard:
        samples = _share(samples, *how.shard, how)
        shard = {"index": how.shard[0], "count": how.shard[1], "run": whole}
        shard["trial"] = bool(how.limit_files)
    require_present([sample.dataset for sample in samples], how)
    common["fingerprint"] = fingerprint(whole, how.shard)

    with folder.locked():
        plan = Plan(samples, how, how.friend_format)
        records = folder.resume(plan, common["fingerprint"], overwrite=how.overwrite)
        with open_pool(how) as pool:
            tallies = process_samples(samples, how, records, pool)
        for tally in tallies:
            if shard:  # another shard may have the dataset's good files
                tally.partial = "shard"
            else:
                tally.require_files()
        provenances = {s.dataset.name: provenance(s.processor) for s in samples}
        methods = {s.dataset.name: {**method(s.processor), **_seen_by_hook(s)} for s in samples}
        return RunResult(tallies, common, provenances, methods, shard).publish(folder)


def _seen_by_hook(sample: Sample) -> dict[str, Any]:
    if not sample.processor.hook:
        return {}
    return {"metadata": fingerprint(redact_all(sample.dataset.metadata))}


def _share(samples: Sequence[Sample], index: int, count: int, how: FriendOptions) -> list[Sample]:
    """Every `count`th file, so that each shard has some of each dataset."""
    if how.limit_events:
        raise ConfigError("limit_events is for a whole run, not for a shard")
    if count > (files := sum(len(sample.dataset.files) for sample in samples)):
        raise ConfigError(f"shard: {files} files cannot be shared among {count} jobs")
    numbers, shared = itertools.count(), []
    for sample in samples:
        if own := tuple(file for file in sample.dataset.files if next(numbers) % count == index):
            shared.append(Sample(dataclasses.replace(sample.dataset, files=own), sample.processor))
    return shared
