"""The file that `coffea-pol templates` takes."""

import functools
import json
import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import pydantic

from coffea_pol.core.analysis import AnyAnalysis
from coffea_pol.core.components import Templating
from coffea_pol.core.config import Config, Text, merged
from coffea_pol.core.errors import ConfigError
from coffea_pol.running.datasets import OF_ALL_DATASETS
from coffea_pol.running.options import FilesetOptions
from coffea_pol.running.scaling import Scaling
from coffea_pol.templates.datacard import PEDESTAL_SUFFIX, process_name
from coffea_pol.templates.names import (
    DATA,
    SIGNAL,
    identifier,
    norm_name,
    strength_name,
    template_name,
)
from coffea_pol.templates.spec import (
    Axes,
    Filling,
    Observable,
    Region,
    Spec,
    Uncertainty,
    Variations,
)
from coffea_pol.templates.states import Grouping, checked_states

# Names as the other commands take them, or a fileset's content.
Files = Annotated[
    tuple[Text, ...] | dict[str, Any],
    pydantic.BeforeValidator(lambda value: [value] if isinstance(value, str | Path) else value),
]
_OUR_NUISANCES = re.compile(r"r|luminosity|alpha_s|minus_one|pdf_\d|staterror_.*")


class SampleConfig(Config):
    """Where a sample's events are.

    `datasets` chooses among those of a fileset, and `settings` override the common ones.
    """

    files: Files = ()
    datasets: tuple[str, ...] = ()
    settings: dict[str, Any] = pydantic.Field(default_factory=dict)
    histogram: Text | dict[str, Text] | None = None

    @pydantic.model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.files) == bool(self.histogram):
            raise ValueError("give either files or a histogram")
        return self


class SimulatedConfig(SampleConfig, Scaling):
    """A simulated sample. With `separate_processes`, datasets that look alike are added up."""

    k_factors: tuple[str, ...] = ()
    separate_processes: bool = False


class SignalConfig(SimulatedConfig):
    """A signal. `fiducial_files` are the sample before its skim."""

    histogram: None = None
    fiducial_files: Files = ()


class BackgroundConfig(SimulatedConfig):
    """A background. With `theory` it has the scale and PDF variations too."""

    uncertainty: Uncertainty
    theory: bool = False

    @pydantic.model_validator(mode="after")
    def _a_histogram_is_in_events(self) -> Self:
        if self.histogram and (more := self.model_fields_set - {"histogram", "uncertainty"}):
            raise ValueError(f"a histogram holds expected events, and has no use for {min(more)}")
        return self


class TemplateConfig(Spec, FilesetOptions):
    """A whole configuration. `config_type` gives the subclass that has a process's defaults."""

    analysis_type: ClassVar[type[AnyAnalysis]]
    templating: ClassVar[Templating]

    signal: SignalConfig
    signals: dict[str, SignalConfig] = pydantic.Field(default_factory=dict)
    backgrounds: dict[str, BackgroundConfig] = pydantic.Field(default_factory=dict)
    data: SampleConfig | None = None
    settings: dict[str, Any] = pydantic.Field(default_factory=dict)
    max_unscored: Annotated[float, pydantic.Field(ge=0, le=1)] = 0.001
    remark: str = ""
    unblind: bool = False

    @pydantic.model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.luminosity is None:
            raise ValueError("give the luminosity, in fb⁻¹")
        if of_one_sample := (self.model_fields_set & set(Scaling.model_fields)) - OF_ALL_DATASETS:
            raise ValueError(f"{min(of_one_sample)} belongs to a sample, as in [signal]")
        if self.unblind and not self.data:
            raise ValueError("there is no [data] to unblind")
        self._check_sample_names()
        self._check_histograms()
        self._check_variations()
        return self

    def _check_sample_names(self) -> None:
        """Refuse a name that two templates would share, in the workspace or in the datacard."""
        if clashes := set(self.signals) & {SIGNAL, DATA, ""}:
            raise ValueError(f"a further signal cannot be named {min(clashes)!r}")
        taken = {DATA, "", *self.all_signals}
        for signal in self.all_signals:
            for component in self.grouping.names:
                name = template_name(component, signal)
                taken |= {name, process_name(name, is_state=component in self.states)}
        for name in self.backgrounds:
            if name in taken or name.endswith(PEDESTAL_SUFFIX):
                raise ValueError(f"a background cannot be named {name!r}")

    def _check_histograms(self) -> None:
        for name, sample in self.samples.items():
            if isinstance(sample.histogram, dict):
                is_complete = set(sample.histogram) == set(self.regions)
            else:
                is_complete = len(self.regions) == 1
            if sample.histogram and not is_complete:
                regions = ", ".join(self.regions)
                raise ValueError(f"{name} needs one histogram for each of {regions}")

    def _check_variations(self) -> None:
        simulated = [name for name, sample in self.samples.items() if name != DATA and sample.files]
        taken = {
            *map(norm_name, (*self.templating.components.fixed, *self.backgrounds)),
            *map(strength_name, self.states),
            *self.templating.method_variations,
            *(identifier(f"scale_{name}") for name in simulated),
        }
        for name, variation in (*self.variations.weights.items(), *self.variations.momenta.items()):
            if identifier(name) in taken or _OUR_NUISANCES.fullmatch(identifier(name)):
                raise ValueError(f"the name {name} of a variation is taken")
            taken.add(identifier(name))
            if unknown := set(variation.samples or ()) - set(simulated):
                raise ValueError(
                    f"{name}: its samples have {min(unknown)}, none of {', '.join(simulated)}"
                )
        for name, weights in self.variations.weights.items():
            if weights.theory and weights.replaces:
                raise ValueError(f"{name}: a theory variation is a factor, and replaces nothing")

    @property
    def grouping(self) -> Grouping:
        """How the process's components make up the templates of a signal."""
        return Grouping(self.templating.components, self.states)

    @property
    def all_signals(self) -> dict[str, SignalConfig]:
        """`[signal]`, and then the further signals."""
        return {SIGNAL: self.signal, **self.signals}

    @property
    def samples(self) -> dict[str, SampleConfig]:
        """The signals, the backgrounds and the data."""
        data = {DATA: self.data} if self.data else {}
        return {**self.all_signals, **self.backgrounds, **data}

    def filling(self, name: str) -> Filling:
        """Say what is to be summed for a sample, before its grids are known."""
        sample = self.samples[name]
        if not isinstance(sample, SimulatedConfig):
            return Filling(axes=self.observable.axes, regions=self.regions)
        is_signal = isinstance(sample, SignalConfig)
        variations = self.variations.of_sample(name, theory=getattr(sample, "theory", True))
        return Filling(
            axes=self.observable.axes,
            regions=self.regions,
            fiducial=self.fiducial if is_signal else None,
            measured=self.templating.components.floating[0] if is_signal else None,
            k_factors=sample.k_factors,
            method=is_signal and variations.method,
            scale=variations.scale,
            pdf=bool(variations.pdf),
            weights=variations.weights,
            momenta=variations.momenta,
        )

    def settings_of(self, name: str) -> dict[str, Any]:
        """Return the analysis's settings for a sample. Only a signal is marked as the process."""
        common = self.settings
        role = dict(self.templating.signal_settings)
        if name not in self.all_signals:
            common = {key: common[key] for key in common if key not in self.templating.signal_only}
            role = dict.fromkeys(role)
        return merged(common, self.samples[name].settings) | role | {"is_data": name == DATA}


@functools.cache
def config_type(analysis_type: type[AnyAnalysis]) -> type[TemplateConfig]:
    """Make the class of a configuration that has one process's defaults, states and cuts."""
    templating = analysis_type.templating
    if templating is None:
        raise ConfigError(f"the analysis {analysis_type.name} has no templates")
    components = templating.components
    default_states = templating.groups or components.floating
    example = json.dumps(default_states)
    check_states = pydantic.AfterValidator(
        lambda groups: checked_states(groups, components, example)
    )
    observable: Any = pydantic.create_model(
        "Observable", __base__=Observable, axes=(Axes, templating.axes)
    )
    sizes: dict[str, Any] = {name: (Uncertainty, size) for name, size in components.fixed.items()}
    variations = pydantic.create_model("Variations", __base__=Variations, **sizes)
    kind = pydantic.create_model(
        "TemplateConfig",
        __base__=TemplateConfig,
        observable=(observable, observable()),
        regions=(dict[str, Region], pydantic.Field({templating.region: {}}, min_length=1)),
        states=(Annotated[tuple[str, ...], check_states], default_states),
        variations=(variations, variations()),
        fiducial=(templating.fiducial_cuts, templating.fiducial_cuts()),
    )
    kind.analysis_type = analysis_type
    kind.templating = templating
    return kind
