"""Whole datasets through their processors: what is done, what is left, and what failed."""

import collections
import contextlib
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from coffea_pol.core.config import merged
from coffea_pol.core.cutflow import describe_unscored
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.core.progress import counting_files, say
from coffea_pol.running.datasets import OF_ALL_DATASETS, Dataset, InputFile, Scaling
from coffea_pol.running.job import Failed, Finished, Job
from coffea_pol.running.options import FilesetOptions, Reading, RunOptions
from coffea_pol.running.parts import Request
from coffea_pol.running.pool import Pool
from coffea_pol.running.tally import (
    Compatibility,
    Tally,
    Totals,
    add_up,
    input_entry,
    require_scalable,
)

_MOST_NAMED = 10
Entry = dict[str, Any]


@dataclass(frozen=True)
class Sample:
    """The datasets of one `group` are added up. By default each stands alone."""

    dataset: Dataset
    processor: AnalysisProcessor
    group: str | None = None


@dataclass
class Store:
    """Keeps each finished file's totals. This one does so in memory, and wants no friends."""

    scratch: Path | None = None
    _kept: dict[str, Totals] = field(default_factory=dict)

    def prepare(self, sample: Sample, request: Request) -> Request:
        return request

    def earlier(self, request: Request) -> tuple[Entry, Totals] | None:
        """What an earlier call left for this very request."""
        return None

    def keep(self, finished: Finished, entry: Entry) -> Entry:
        self._kept[entry["path"]] = finished.totals
        return entry

    def totals(self, entry: Entry) -> Totals:
        return self._kept[entry["path"]]


def samples_of(
    datasets: Sequence[Dataset],
    how: RunOptions,
    settings: Mapping[str, Any],
    make: Callable[..., AnalysisProcessor],
) -> list[Sample]:
    """Give each dataset its processor. Its own settings override those that are for all."""
    common = how.part(Scaling).model_dump(exclude_none=True)
    if len(datasets) > 1 and (single := set(common) - OF_ALL_DATASETS):
        raise ConfigError(f"{min(single)} belongs in the metadata of each dataset")
    shared = make(**settings)
    processors, samples = {"{}": shared}, []
    for dataset in datasets:
        own = shared.analysis.for_dataset(dataset.settings)
        if (key := json.dumps(own, sort_keys=True, default=str)) not in processors:
            try:
                processors[key] = make(**merged(settings, own))
            except ConfigError as error:
                raise ConfigError(f"{dataset.name}: {error}") from None
        scaling = _scaling_of(dataset, common)
        if scaling.generated_events and (scaling.cross_section or scaling.sum_of_weights):
            raise ConfigError("generated_events sets the cross section, so give nothing else")
        files = tuple(replace(file, tree=file.tree or how.tree) for file in dataset.files)
        samples.append(Sample(replace(dataset, files=files, scaling=scaling), processors[key]))
    return samples


def _scaling_of(dataset: Dataset, common: Mapping[str, Any]) -> Scaling:
    """Join what is said of a dataset and of all. A number has one source, so both must agree."""
    own = dataset.scaling.model_dump(exclude_none=True)
    if not dataset.settings.get("is_data"):
        for key in ("luminosity", "cross_section", "sum_of_weights", "generated_events"):
            if key in own and key in common and not math.isclose(own[key], common[key]):
                raise ConfigError(
                    f"{dataset.name or 'the fileset'}: states its {key} as {own[key]:g}, and the "
                    f"command or its configuration as {common[key]:g}. Give it in one place only."
                )
    return Scaling.parse({**common, **own})


def require_present(datasets: Sequence[Dataset], how: FilesetOptions) -> None:
    """A mistyped name should not have to wait for the other files."""
    for dataset in () if how.skip_bad_files else datasets:
        for file in dataset.files:
            file.address.require_file()


class _Campaign:
    def __init__(self, samples: Sequence[Sample], how: FilesetOptions, store: Store) -> None:
        self._samples, self._how, self._store = samples, how, store
        self._compatibility = Compatibility(allow_copies=how.allow_copies)
        self._waiting = {s.dataset.name: collections.deque(s.dataset.files) for s in samples}
        self._events_left = {s.dataset.name: how.limit_events for s in samples}
        self._sample_of = {f.address.public: s for s in samples for f in s.dataset.files}
        self._told: set[str] = set()
        self.entries: dict[str, Entry] = {}
        self.failures: dict[str, InputError] = {}

    def _request(self, sample: Sample, file: InputFile) -> Request:
        name = sample.dataset.name
        metadata = {**sample.dataset.metadata, "dataset": name or "events"}
        return self._store.prepare(sample, Request(file, metadata, self._events_left[name]))

    def _next_requests(self, sample: Sample) -> Iterator[Request]:
        """With a limit on the events, a file must end before the next one's share is known."""
        name = sample.dataset.name
        while self._waiting[name] and self._events_left[name] != 0:
            request = self._request(sample, self._waiting[name].popleft())
            if earlier := self._store.earlier(request):
                self._check(sample, *earlier)
                self._count(sample, earlier[0])
                continue
            yield request
            if request.limit:
                return

    def _check(self, sample: Sample, entry: Entry, totals: Totals) -> None:
        self._compatibility.require_new(entry)
        self._compatibility.require_alike(sample.dataset.name, entry["path"], totals)
        group = sample.group or sample.dataset.name
        self._compatibility.require_new_events(group, entry["path"], totals)
        require_scalable(sample.dataset.scaling, entry, sample.processor.analysis.settings.is_data)

    def _count(self, sample: Sample, entry: Entry) -> None:
        self.entries[entry["path"]] = entry
        if left := self._events_left[sample.dataset.name]:
            self._events_left[sample.dataset.name] = left - entry["events"]

    def _take(self, sample: Sample, result: Finished | Failed) -> int:
        if isinstance(result, Failed):
            self.failures[result.request.file.address.public] = result.error
            if len(self._sample_of) > 1:
                say(f"Bad file: {result.error}")
            return 0
        entry = input_entry(result)
        self._check(sample, entry, result.totals)
        self._count(sample, self._store.keep(result, entry))
        self._tell_of_unscored(sample, entry, result.totals)
        return int(entry["events"])

    def _tell_of_unscored(self, sample: Sample, entry: Entry, totals: Totals) -> None:
        """Say with a dataset's first such file that events are lost, and not after its last."""
        lost = "unscored" in totals and describe_unscored(totals["unscored"])
        if lost and sample.dataset.name not in self._told and len(self._sample_of) > 1:
            self._told.add(sample.dataset.name)
            say(f"{entry['path']}: {lost}")

    def run(self, pool: Pool) -> None:
        first = [(s.processor, r) for s in self._samples for r in self._next_requests(s)]
        if self.entries:
            say(f"{len(self.entries):,} of {len(self._sample_of):,} files are already done.")
        if not first:
            return
        left = len(self._sample_of) - len(self.entries)
        with counting_files(left) as count:
            job = Job(pool, self._how.part(Reading), self._store.scratch)
            for processor, request in first:
                job.add(processor, request)
            with contextlib.closing(job.results()) as results:
                for result in results:
                    sample = self._sample_of[result.request.file.address.public]
                    count(self._take(sample, result))
                    for request in self._next_requests(sample):
                        job.add(sample.processor, request)

    def tally(self, sample: Sample) -> Tally:
        """In the order of the files, so that the sums do not depend on which finished first."""
        paths = [file.address.public for file in sample.dataset.files]
        inputs = [self.entries[path] for path in paths if path in self.entries]
        skipped = [{"path": p, "error": str(self.failures[p])} for p in paths if p in self.failures]
        totals = add_up(map(self._store.totals, inputs))
        unread = len(inputs) + len(skipped) < len(paths) or sample.dataset.is_shortened
        is_trial = unread or any(entry["events"] < entry["entries"] for entry in inputs)
        partial = "trial" if is_trial else None
        return Tally(sample.dataset.name, sample.dataset.scaling, totals, inputs, skipped, partial)


def process_samples(
    samples: Sequence[Sample], how: FilesetOptions, store: Store, pool: Pool
) -> list[Tally]:
    """A bad file does not stop the others, so that a repeat has only that one to do."""
    campaign = _Campaign(samples, how, store)
    campaign.run(pool)
    errors = [error for _, error in sorted(campaign.failures.items())]
    if errors and not how.skip_bad_files:
        text = "\n".join(re.sub(r"(?<![.?])$", ".", str(error)) for error in errors[:_MOST_NAMED])
        if len(errors) > _MOST_NAMED:
            text += f"\nAnd {len(errors) - _MOST_NAMED} more bad files."
        if campaign.entries and store.scratch:
            text += (
                f"\nThe work on {len(campaign.entries):,} other files is kept. Repeat the command "
                "when this is mended, or with --skip-bad-files."
            )
        raise type(errors[0])(text) from errors[0].__cause__
    return [campaign.tally(sample) for sample in samples]
