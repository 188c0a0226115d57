"""Finding the files and the histograms that a configuration names."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from coffea_pol.core.errors import ConfigError
from coffea_pol.running.datasets import OF_ALL_DATASETS, Dataset
from coffea_pol.running.file_lists import IsOutput, find
from coffea_pol.running.filesets import is_fileset, read_inputs
from coffea_pol.running.hooks import NamedHook
from coffea_pol.running.scaling import Scaling
from coffea_pol.templates.config import TemplateConfig
from coffea_pol.templates.pieces import Piece
from coffea_pol.templates.ready import ReadyHistogram
from coffea_pol.templates.samples import FiducialSampleConfig
from coffea_pol.templates.values import Files

# The keys of a dataset's metadata that may name its era. Some filesets keep `era` for a run period.
_ERA_KEYS = ("era", "year")


def own_name(piece: Piece, dataset_name: str) -> str:
    """Return the name that one of a piece's datasets has in its fileset, which may be empty."""
    return dataset_name.removeprefix(piece.title).removeprefix(": ")


def _before_the_skim(piece: Piece) -> tuple[Files, tuple[str, ...]]:
    """Give a piece's `fiducial_files`, and the datasets to take of them."""
    entry = piece.entry
    assert isinstance(entry, FiducialSampleConfig)
    if entry.fiducial_datasets or not is_fileset(entry.fiducial_files):
        return entry.fiducial_files, entry.fiducial_datasets
    if entry.datasets and entry.fiducial_files == entry.files:
        raise ConfigError(
            f"{piece.title}: its fiducial_files are its fileset, so name the unskimmed datasets "
            "in fiducial_datasets; or the same ones, if the skim kept every fiducial event."
        )
    return entry.fiducial_files, entry.datasets


@dataclasses.dataclass(frozen=True)
class SampleFinder:
    """Finds a configuration's files: in the working folder, or else beside the configuration."""

    config: TemplateConfig
    origin: Path | None
    is_output: IsOutput

    def datasets(self, piece: Piece, *, unskimmed: bool = False) -> list[Dataset]:
        """Find a piece's datasets, or those of its `fiducial_files`."""
        entry = piece.entry
        files, chosen = _before_the_skim(piece) if unskimmed else (entry.files, entry.datasets)
        listed = read_inputs(files, self.is_output, self.origin, chosen)
        datasets = self._of_era(piece, listed)
        scaling = entry.model_dump(include=set(Scaling.model_fields), exclude_none=True)
        if len(datasets) > 1 and (of_one_dataset := set(scaling) - OF_ALL_DATASETS):
            raise ConfigError(
                f"{piece.title}: {min(of_one_dataset)} belongs in the metadata of each of its "
                "datasets"
            )
        if unskimmed:  # the sums that were given are those of the skim's files
            scaling = {key: scaling[key] for key in {"cross_section", "luminosity"} & set(scaling)}
        return [self._of_piece(piece, dataset, scaling) for dataset in datasets]

    def _of_era(self, piece: Piece, datasets: list[Dataset]) -> list[Dataset]:
        """Keep the datasets of the piece's era, if their metadata name eras."""
        eras = {dataset.name: self._era_named_by(dataset) for dataset in datasets}
        if not any(eras.values()):
            return datasets
        for name, era in eras.items():
            if era is None:
                raise ConfigError(
                    f"{piece.title}: the `era` or `year` of its dataset {name} is none of "
                    f"{', '.join(self.config.eras)}. Correct it, or choose with datasets."
                )
        if piece.era not in eras.values():
            raise ConfigError(f"{piece.title}: none of its datasets is of this era")
        return [dataset for dataset in datasets if eras[dataset.name] == piece.era]

    def _era_named_by(self, dataset: Dataset) -> str | None:
        stated = (str(dataset.metadata.get(key)) for key in _ERA_KEYS)
        return next((era for era in stated if era in self.config.eras), None)

    def _of_piece(self, piece: Piece, dataset: Dataset, scaling: Mapping[str, Any]) -> Dataset:
        """Give a dataset its piece's name, era and scaling. It must not contradict its role."""
        title = piece.title
        if not piece.is_data and dataset.settings.get("is_data"):
            raise ConfigError(f"{title}: its dataset {dataset.name} is data. Choose with datasets.")
        stated = dataset.scaling.model_dump(exclude_none=True)
        if piece.is_data and not piece.entry.datasets and "cross_section" in stated:
            raise ConfigError(
                f"{title}: its dataset {dataset.name} is simulation. Choose with datasets."
            )
        luminosities = {each["luminosity"] for each in (stated, scaling) if "luminosity" in each}
        if len(luminosities) > 1:
            raise ConfigError(
                f"{title}: it and its dataset {dataset.name} state different luminosities. "
                "Give it in one place only."
            )
        common = self.config.model_dump(include=set(OF_ALL_DATASETS), exclude_none=True)
        common["luminosity"] = self.config.luminosity_of(piece.era)
        of_role = ("process", "is_data")  # the piece's role decides these
        of_era = {"era": piece.era} if piece.era else {}
        purpose = self._purpose(piece)
        return dataclasses.replace(
            dataset,
            name=f"{title}: {dataset.name}" if dataset.name else title,
            files=tuple(dataclasses.replace(file, purpose=purpose) for file in dataset.files),
            scaling=Scaling.parse({**common, **stated, **scaling}),
            settings={key: value for key, value in dataset.settings.items() if key not in of_role},
            metadata={**of_era, **dataset.metadata},
        )

    def _purpose(self, piece: Piece) -> str:
        """Name the background for whose control sample a piece's files may be read once more."""
        background = self.config.backgrounds.get(piece.sample)
        return piece.sample if background and background.is_from_data else ""

    def hook(self, name: str) -> NamedHook:
        """Load a hook. Its file too may lie beside the configuration."""
        place, colon, function = name.rpartition(":")
        if place.endswith(".py") and not Path(place).exists():
            place = str(find(place, self.origin))
        return NamedHook(place + colon + function)

    def histograms(self, piece: Piece) -> list[ReadyHistogram]:
        """Read a piece's ready histogram for each region."""
        named = piece.entry.histogram
        histograms = []
        for name, region in self.config.all_regions.items():
            place = str(named[name] if isinstance(named, dict) else named)
            stem, _, key = place.partition(".root:")
            if not key:
                raise ConfigError(f"{piece.title}: write its histogram as FILE.root:NAME")
            path = find(f"{stem}.root", self.origin)
            histograms.append(ReadyHistogram.read(path, key, region.axes))
        return histograms
