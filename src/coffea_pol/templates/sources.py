"""Finding the files and the histograms that a configuration names."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from coffea_pol.core.errors import ConfigError
from coffea_pol.running.datasets import OF_ALL_DATASETS, Dataset
from coffea_pol.running.file_lists import IsOutput, find
from coffea_pol.running.filesets import read_inputs
from coffea_pol.running.scaling import Scaling
from coffea_pol.templates.config import Files, TemplateConfig
from coffea_pol.templates.names import DATA
from coffea_pol.templates.ready import ReadyHistogram


@dataclasses.dataclass(frozen=True)
class SampleFinder:
    """Finds a configuration's files: in the working folder, or else beside the configuration."""

    config: TemplateConfig
    origin: Path | None
    is_output: IsOutput

    def datasets(self, name: str, unskimmed: Files | None = None) -> list[Dataset]:
        """Find a sample's datasets, or those of the files from which it was skimmed."""
        sample = self.config.samples[name]
        files = unskimmed or sample.files
        datasets = read_inputs(files, self.is_output, self.origin, sample.datasets)
        scaling = sample.model_dump(include=set(Scaling.model_fields), exclude_none=True)
        if len(datasets) > 1 and (of_one_dataset := set(scaling) - OF_ALL_DATASETS):
            raise ConfigError(
                f"{name}: {min(of_one_dataset)} belongs in the metadata of each of its datasets"
            )
        if unskimmed:  # the sums that were given are those of the skim's files
            scaling = {key: scaling[key] for key in {"cross_section", "luminosity"} & set(scaling)}
        return [self._of_sample(name, dataset, scaling) for dataset in datasets]

    def _of_sample(self, name: str, dataset: Dataset, scaling: Mapping[str, Any]) -> Dataset:
        """Give a dataset its sample's name and scaling. It must not contradict its role."""
        if name != DATA and dataset.settings.get("is_data"):
            raise ConfigError(f"{name}: its dataset {dataset.name} is data. Choose with datasets.")
        stated = dataset.scaling.model_dump(exclude_none=True)
        if name == DATA and not self.config.samples[name].datasets and "cross_section" in stated:
            raise ConfigError(
                f"data: its dataset {dataset.name} is simulation. Choose with datasets."
            )
        luminosities = {each["luminosity"] for each in (stated, scaling) if "luminosity" in each}
        if len(luminosities) > 1:
            raise ConfigError(
                f"{name}: it and its dataset {dataset.name} state different luminosities. "
                "Give it in one place only."
            )
        common = self.config.model_dump(include=set(OF_ALL_DATASETS), exclude_none=True)
        of_role = ("process", "is_data")  # the sample's role decides these
        return dataclasses.replace(
            dataset,
            name=f"{name}: {dataset.name}" if dataset.name else name,
            scaling=Scaling.parse({**common, **stated, **scaling}),
            settings={key: value for key, value in dataset.settings.items() if key not in of_role},
        )

    def histograms(self, name: str) -> list[ReadyHistogram]:
        """Read a sample's ready histogram for each region."""
        named = self.config.samples[name].histogram
        histograms = []
        for region in self.config.regions:
            place = str(named[region] if isinstance(named, dict) else named)
            stem, _, key = place.partition(".root:")
            if not key:
                raise ConfigError(f"{name}: write its histogram as FILE.root:NAME")
            path = find(f"{stem}.root", self.origin)
            histograms.append(ReadyHistogram.read(path, key, self.config.observable.axes))
        return histograms
