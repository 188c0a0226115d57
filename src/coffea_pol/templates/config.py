"""The file that `coffea-pol templates` takes."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from coffea_pol.core.config import Config, Text, merged, read_toml
from coffea_pol.core.errors import ConfigError
from coffea_pol.running.datasets import OF_ALL_DATASETS, Dataset, Scaling
from coffea_pol.running.file_lists import IsOutput, find
from coffea_pol.running.filesets import read_inputs
from coffea_pol.running.options import FilesetOptions
from coffea_pol.templates.model import FIXED_PARTS, SIGNAL, norm_name, strength_name
from coffea_pol.templates.names import identifier
from coffea_pol.templates.ready import ReadyHistogram
from coffea_pol.templates.spec import Filling, Spec, Uncertainty

DATA = "data"
# Names as the other commands take them, or a fileset's content.
Files = Annotated[
    tuple[Text, ...] | dict[str, Any],
    pydantic.BeforeValidator(lambda v: [v] if isinstance(v, str | Path) else v),
]
_OUR_NUISANCES = re.compile(
    r"r|luminosity|one_loop|nonclosure|alpha_s|minus_one|pdf_\d|staterror_.*"
)


class Events(Config):
    """`datasets` chooses among those of a fileset. `settings` override the common ones."""

    files: Files = ()
    datasets: tuple[str, ...] = ()
    settings: dict[str, Any] = pydantic.Field(default_factory=dict)
    histogram: Text | dict[str, Text] | None = None

    @pydantic.model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.files) == bool(self.histogram):
            raise ValueError("give either files or a histogram")
        return self


class Simulated(Events, Scaling):
    k_factors: tuple[str, ...] = ()


class Signal(Simulated):
    """`fiducial_files` are the sample before its skim."""

    histogram: None = None
    fiducial_files: Files = ()


class Background(Simulated):
    """With `theory` it has the scale and PDF variations too."""

    uncertainty: Uncertainty
    theory: bool = False

    @pydantic.model_validator(mode="after")
    def _a_histogram_is_in_events(self) -> Self:
        if self.histogram and (more := self.model_fields_set - {"histogram", "uncertainty"}):
            raise ValueError(f"a histogram holds expected events, and has no use for {min(more)}")
        return self


class TemplateConfig(Spec, FilesetOptions):
    signal: Signal
    backgrounds: dict[str, Background] = pydantic.Field(default_factory=dict)
    data: Events | None = None
    settings: dict[str, Any] = pydantic.Field(default_factory=dict)
    max_unscored: Annotated[float, pydantic.Field(ge=0, le=1)] = 0.001
    remark: str = ""
    unblind: bool = False

    @pydantic.model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.luminosity is None:
            raise ValueError("give the luminosity, in fb⁻¹")
        if single := (self.model_fields_set & set(Scaling.model_fields)) - OF_ALL_DATASETS:
            raise ValueError(f"{min(single)} belongs to a sample, as in [signal]")
        if self.unblind and not self.data:
            raise ValueError("there is no [data] to unblind")
        ours = {
            SIGNAL,
            DATA,
            "",
            *FIXED_PARTS,
            *self.states,
            *(s.replace("+", "_") for s in self.states),
        }
        if taken := [
            name for name in self.backgrounds if name in ours or name.endswith("__pedestal")
        ]:
            raise ValueError(f"a background cannot be named {taken[0]!r}")
        for name, sample in self.samples.items():
            given = sample.histogram
            if given and (
                set(given) != set(self.regions)
                if isinstance(given, dict)
                else len(self.regions) > 1
            ):
                raise ValueError(
                    f"{name} needs one histogram for each of {', '.join(self.regions)}"
                )
        self._check_variations()
        return self

    def _check_variations(self) -> None:
        simulated = [name for name, sample in self.samples.items() if name != DATA and sample.files]
        taken = {norm_name(name) for name in (*FIXED_PARTS, *self.backgrounds)}
        taken |= {*map(strength_name, self.states), *(identifier(f"scale_{s}") for s in simulated)}
        for name, variation in (*self.variations.weights.items(), *self.variations.momenta.items()):
            if identifier(name) in taken or _OUR_NUISANCES.fullmatch(identifier(name)):
                raise ValueError(f"the name {name} of a variation is taken")
            taken.add(identifier(name))
            if unknown := set(variation.samples or ()) - set(simulated):
                raise ValueError(f"{name}: {min(unknown)} is none of {', '.join(simulated)}")
            if getattr(variation, "theory", False) and getattr(variation, "replaces", None):
                raise ValueError(f"{name}: a theory variation is a factor, and replaces nothing")

    @property
    def samples(self) -> dict[str, Events]:
        return {SIGNAL: self.signal, **self.backgrounds, **({DATA: self.data} if self.data else {})}

    def filling(self, name: str) -> Filling:
        """Without its grids."""
        sample = self.samples[name]
        common = {"axes": self.observable.axes, "regions": self.regions}
        if not isinstance(sample, Simulated):
            return Filling.parse(common)
        own = self.variations.of_sample(name, theory=getattr(sample, "theory", True))
        varied: dict[str, Any] = {
            "scale": own.scale,
            "pdf": bool(own.pdf),
            "weights": own.weights,
            "momenta": own.momenta,
        }
        if name == SIGNAL:
            varied |= {"signal": True, "method": own.method, "fiducial": self.fiducial}
        return Filling.parse({**common, **varied, "k_factors": sample.k_factors})

    def settings_of(self, name: str) -> dict[str, Any]:
        """Only the signal is q q̄ → ZZ, and has labels."""
        common = self.settings
        if name != SIGNAL:
            common = {k: v for k, v in common.items() if k not in ("labels", "label_weights")}
        kind = {"process": "qqZZ" if name == SIGNAL else None, "is_data": name == DATA}
        return merged(common, self.samples[name].settings) | kind


@dataclasses.dataclass(frozen=True)
class Sources:
    """Finds a configuration's files: in the working folder, or else beside the configuration."""

    config: TemplateConfig
    origin: Path | None
    is_output: IsOutput

    def datasets(self, name: str, files: Files | None = None) -> list[Dataset]:
        sample = self.config.samples[name]
        found = read_inputs(files or sample.files, self.is_output, self.origin, sample.datasets)
        own = sample.model_dump(include=set(Scaling.model_fields), exclude_none=True)
        if len(found) > 1 and (single := set(own) - OF_ALL_DATASETS):
            raise ConfigError(
                f"{name}: {min(single)} belongs in the metadata of each of its datasets"
            )
        if files:  # the sums given are those of the skim's files
            own = {k: v for k, v in own.items() if k in ("cross_section", "luminosity")}
        return [self._of_sample(name, dataset, own) for dataset in found]

    def _of_sample(self, name: str, dataset: Dataset, scaling: Mapping[str, Any]) -> Dataset:
        """Give a dataset its sample's name and scaling. It must not contradict its role."""
        settings = {k: v for k, v in dataset.settings.items() if k != "process"}
        if name != DATA and settings.get("is_data"):
            raise ConfigError(f"{name}: its dataset {dataset.name} is data. Choose with datasets.")
        stated = dataset.scaling.model_dump(exclude_none=True)
        if name == DATA and not self.config.samples[name].datasets and "cross_section" in stated:
            raise ConfigError(
                f"data: its dataset {dataset.name} is simulation. Choose with datasets."
            )
        luminosities = {own["luminosity"] for own in (stated, scaling) if "luminosity" in own}
        if len(luminosities) > 1:
            raise ConfigError(
                f"{name}: it and its dataset {dataset.name} state different luminosities. "
                "Give it in one place only."
            )
        common = self.config.model_dump(include=set(OF_ALL_DATASETS), exclude_none=True)
        return dataclasses.replace(
            dataset,
            name=f"{name}: {dataset.name}" if dataset.name else name,
            scaling=Scaling.parse({**common, **stated, **scaling}),
            settings={k: v for k, v in settings.items() if k != "is_data"},
        )

    def histograms(self, name: str) -> list[ReadyHistogram]:
        """One for each region."""
        given, found = self.config.samples[name].histogram, []
        for region in self.config.regions:
            file, _, key = str(given[region] if isinstance(given, dict) else given).partition(
                ".root:"
            )
            if not key:
                raise ConfigError(f"{name}: write its histogram as FILE.root:NAME")
            path = find(f"{file}.root", self.origin)
            found.append(ReadyHistogram.read(path, key, self.config.observable.axes))
        return found


def read_config(
    given: str | Path | Mapping[str, Any], options: Mapping[str, Any]
) -> TemplateConfig:
    if isinstance(given, Mapping):
        return TemplateConfig.parse(merged(given, options), "configuration")
    return TemplateConfig.parse(merged(read_toml(Path(given)), options), given)
