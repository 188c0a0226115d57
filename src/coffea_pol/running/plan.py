"""What a run is to do: each dataset with its processor, and each file with its key."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from coffea_pol.core.config import merged
from coffea_pol.core.errors import ConfigError
from coffea_pol.core.fingerprint import fingerprint
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.core.secrets import redact_all
from coffea_pol.running import friends
from coffea_pol.running.datasets import OF_ALL_DATASETS, Dataset
from coffea_pol.running.options import FilesetOptions, RunOptions
from coffea_pol.running.provenance import method
from coffea_pol.running.scaling import Scaling
from coffea_pol.storage.addresses import Address


@dataclass(frozen=True)
class SampleToRun:
    """A dataset and its processor. The datasets of one `group` must not share events."""

    dataset: Dataset
    processor: AnalysisProcessor
    group: str | None = None


class RunPlan:
    """Every input of a run, with the key of what its result depends on besides its content.

    `addresses`, `keys` and `friends` are by the input's `key`.
    """

    def __init__(
        self,
        samples: Sequence[SampleToRun],
        options: FilesetOptions,
        friend_format: friends.Format | None,
    ) -> None:
        self.samples = samples
        self.options = options
        self.friend_format = friend_format
        self.addresses: dict[str, Address] = {}
        self.keys: dict[str, str] = {}
        for sample in samples:
            dataset = sample.dataset
            seen_by_hook = bool(sample.processor.hook) and redact_all(dataset.metadata)
            dataset_key = fingerprint(
                method(sample.processor),
                dataset.name,
                seen_by_hook,
                options.limit_events,
                friend_format,
            )
            for file in dataset.files:
                path = file.key
                self.addresses[path] = file.address
                self.keys[path] = fingerprint(dataset_key, file.tree, file.entries, file.uuid)
        datasets = [sample.dataset for sample in samples]
        self.friends = friends.friend_names(datasets, friend_format) if friend_format else {}
        scalings = [(dataset.name, dataset.scaling.model_dump()) for dataset in datasets]
        self.fingerprint = fingerprint(list(self.keys.items()), scalings, options.limit_files)


def samples_of(
    datasets: Sequence[Dataset],
    options: RunOptions,
    settings: Mapping[str, Any],
    make_processor: Callable[..., AnalysisProcessor],
) -> list[SampleToRun]:
    """Give each dataset its processor. Its own settings override those that are for all."""
    common_scaling = options.part(Scaling).model_dump(exclude_none=True)
    of_one_dataset = set(common_scaling) - OF_ALL_DATASETS
    if len(datasets) > 1 and of_one_dataset:
        raise ConfigError(f"{min(of_one_dataset)} belongs in the metadata of each dataset")
    common_processor = make_processor(**settings)
    processors = {"{}": common_processor}
    samples = []
    for dataset in datasets:
        overrides = common_processor.analysis.for_dataset(dataset.settings)
        key = json.dumps(overrides, sort_keys=True, default=str)
        if key not in processors:
            try:
                processors[key] = make_processor(**merged(settings, overrides))
            except ConfigError as error:
                raise ConfigError(f"{dataset.name}: {error}") from None
        scaling = _scaling_of(dataset, common_scaling)
        if scaling.generated_events and (scaling.cross_section or scaling.sum_of_weights):
            raise ConfigError("generated_events sets the cross section, so give nothing else")
        files = tuple(replace(file, tree=file.tree or options.tree) for file in dataset.files)
        samples.append(SampleToRun(replace(dataset, files=files, scaling=scaling), processors[key]))
    return samples


def _scaling_of(dataset: Dataset, common: Mapping[str, Any]) -> Scaling:
    """Join what is said of a dataset and of all. A number has one source, so both must agree."""
    stated = dataset.scaling.model_dump(exclude_none=True)
    if not dataset.settings.get("is_data"):
        for key in ("luminosity", "cross_section", "sum_of_weights", "generated_events"):
            if key in stated and key in common and not math.isclose(stated[key], common[key]):
                raise ConfigError(
                    f"{dataset.name or 'the fileset'}: states its {key} as {stated[key]:g}, and "
                    f"the command or its configuration as {common[key]:g}. Give it in one place "
                    "only."
                )
    return Scaling.parse({**common, **stated})


def require_present(datasets: Sequence[Dataset], options: FilesetOptions) -> None:
    """Refuse a local file that is not there, so that a mistyped name shows at once."""
    if options.skip_bad_files:
        return
    for dataset in datasets:
        for file in dataset.files:
            file.address.require_file()
