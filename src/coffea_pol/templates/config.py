"""The file that `coffea-pol templates` takes."""

import functools
import json
import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

import pydantic

from coffea_pol.core.analysis import AnyAnalysis
from coffea_pol.core.components import Templating
from coffea_pol.core.config import setting
from coffea_pol.core.errors import ConfigError
from coffea_pol.running.datasets import OF_ALL_DATASETS
from coffea_pol.running.options import FilesetOptions
from coffea_pol.running.scaling import Scaling
from coffea_pol.templates.names import DATA, SIGNAL
from coffea_pol.templates.samples import BackgroundConfig, SampleConfig, SignalConfig
from coffea_pol.templates.spec import (
    Axes,
    Cuts,
    GeneratorBins,
    Observable,
    OptionalGeneratorBins,
    Spec,
)
from coffea_pol.templates.states import Grouping, checked_states
from coffea_pol.templates.values import Uncertainty
from coffea_pol.templates.variations import Place, Variations

# The eras of Run 2 sum to 137.6 fb⁻¹, which is quoted as 138.
LUMINOSITY_ROUNDING = 0.005


class TemplateConfig(Spec, FilesetOptions):
    """A whole configuration. `config_type` gives the subclass that has a process's defaults.

    `consistency.check_config` checks that its tables agree with one another.
    """

    analysis_type: ClassVar[type[AnyAnalysis]]
    templating: ClassVar[Templating]

    signal: SignalConfig = setting(
        ..., "The first signal. Variations and subtractions call it `signal`."
    )
    signals: dict[str, SignalConfig] = setting(
        {},
        "By name, further signal processes. All signals share the strengths, and the results "
        "are those of their sum.",
    )
    backgrounds: dict[str, BackgroundConfig] = setting({}, "By name, the backgrounds.")
    data: SampleConfig | None = setting(
        None, "The data. Without them only the expected fit is possible."
    )
    settings: dict[str, Any] = setting(
        {}, "Settings of the analysis, as for its command. With `--set` each is `settings.KEY`."
    )
    max_unscored: Annotated[float, pydantic.Field(ge=0, le=1)] = setting(
        0.001,
        "The share of a dataset's selected events, by count or by weight, that may be lost for "
        "lack of a score or of a finite column. More is an error.",
    )
    remark: str = setting("", "A sentence to show with the results.")
    unblind: bool = setting(
        False, "Put the data into the workspace and the datacard, in place of Asimov data."
    )

    @pydantic.model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.luminosity is None and not self.eras:
            raise ValueError("give the luminosity, in fb⁻¹")
        total = self.total_luminosity
        if self.luminosity and not math.isclose(
            self.luminosity, total, rel_tol=LUMINOSITY_ROUNDING
        ):
            raise ValueError(
                f"the luminosity is {self.luminosity:g} fb⁻¹, and the eras add up to {total:g}. "
                "Give it for each era alone."
            )
        if of_one_sample := (self.model_fields_set & set(Scaling.model_fields)) - OF_ALL_DATASETS:
            raise ValueError(f"{min(of_one_sample)} belongs to a sample, as in [signal]")
        if self.unblind and not self.data:
            raise ValueError("there is no [data] to unblind")
        return self

    def luminosity_of(self, era: str | None) -> float:
        """Return the luminosity of one of `era_names`, in fb⁻¹."""
        luminosity = self.luminosity if era is None else self.eras[era].luminosity
        assert luminosity is not None
        return luminosity

    @property
    def total_luminosity(self) -> float:
        """The luminosity of all eras, in fb⁻¹."""
        return math.fsum(map(self.luminosity_of, self.era_names))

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

    @property
    def places(self) -> list[Place]:
        """Each sample in each era."""
        return [Place(sample, era) for sample in self.samples for era in self.era_names]

    def is_simulated(self, sample: str) -> bool:
        """Tell whether a sample is made from simulated files, and so scaled to the luminosity."""
        background = self.backgrounds.get(sample)
        if background is None:
            return sample in self.all_signals
        return not (background.is_histogram or background.is_from_data)

    def process_of(self, signal: str) -> Any:
        """Return the process by whose weights a signal is split, if the analysis has several."""
        sample = self.all_signals[signal]
        settings = {**self.templating.signal_settings, **self.settings, **sample.settings}
        return sample.process or settings.get("process")


def _with_defaults(defaults: Mapping[str, Any], observable: Any) -> Any:
    """Add the defaults that go with the usual axes, unless the user gives other axes or edges."""
    if isinstance(observable, Mapping) and not {"axes", "edges"} & observable.keys():
        return {**defaults, **observable}
    return observable


@functools.cache
def config_type(
    analysis_type: type[AnyAnalysis], measurement: str | None = None
) -> type[TemplateConfig]:
    """Make the class of a configuration that has one process's defaults, states and cuts."""
    templating = analysis_type.templating
    if templating is None:
        raise ConfigError(f"the analysis {analysis_type.name} has no templates")
    if measurement is not None:
        templating = templating.named(measurement)
    components = templating.components
    default_states = templating.groups or components.floating
    example = json.dumps(default_states)
    check_states = pydantic.AfterValidator(
        lambda groups: checked_states(groups, components, example)
    )
    observable: Any = pydantic.create_model(
        "Observable", __base__=Observable, axes=(Axes, templating.axes)
    )
    defaults = templating.defaults
    with_usual_bins = pydantic.BeforeValidator(
        functools.partial(_with_defaults, defaults.get("observable", {}))
    )
    usual_bins = defaults.get("generator_bins") and GeneratorBins.parse(defaults["generator_bins"])
    sizes: dict[str, Any] = {
        name: (Uncertainty, setting(size, "The relative uncertainty of that template's rate."))
        for name, size in components.fixed.items()
    }
    variations = pydantic.create_model("Variations", __base__=Variations, **sizes)
    kind = pydantic.create_model(
        "TemplateConfig",
        __base__=TemplateConfig,
        observable=(
            Annotated[observable, with_usual_bins],
            pydantic.Field({}, validate_default=True),
        ),
        generator_bins=(OptionalGeneratorBins, usual_bins),
        regions=(dict[str, Cuts], pydantic.Field({templating.region: {}}, min_length=1)),
        states=(Annotated[tuple[str, ...], check_states], default_states),
        variations=(variations, variations()),
        fiducial=(templating.fiducial_cuts, templating.fiducial_cuts()),
    )
    kind.analysis_type = analysis_type
    kind.templating = templating
    return kind
