"""What a process tells `templates`: how an event's weight splits, and the defaults of its fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from coffea_pol.core.config import Config
from coffea_pol.core.errors import ConfigError


@dataclass(frozen=True, kw_only=True)
class Components:
    """The parts into which the weight of each simulated signal event is split.

    Attributes:
        floating: The components whose strengths the fit measures.
        fixed: Those that stay at their prediction, each with its default relative uncertainty.
        signed: Those, of either kind, whose templates may be negative or sum to zero.
        shared: The floating ones that have one strength for all generator-level bins.

    Example:
        >>> Components(floating=("flat", "slope"), signed=("slope",)).names
        ('flat', 'slope')
    """

    floating: tuple[str, ...]
    fixed: Mapping[str, float] = field(default_factory=dict)
    signed: tuple[str, ...] = ()
    shared: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """The floating components, and then the fixed ones."""
        return *self.floating, *self.fixed


@dataclass(frozen=True, kw_only=True)
class Coefficient:
    """A number C with which the density of a generator-level `variable` x is 1 − C x.

    Over the whole phase space C is then `scale` times the mean of x.

    Attributes:
        variable: One of the analysis's `generator_observable_names`.
        scale: Minus the inverse of the mean of x², where the density is flat.
        unit: The change of C that its component makes, when its strength is doubled.
        bound: The fit gives the significance with which C lies below this.
        bound_text: That hypothesis in words.
    """

    variable: str
    scale: float
    unit: float = 0.2
    bound: float | None = None
    bound_text: str = ""


@dataclass(frozen=True, kw_only=True)
class Coefficients:
    """The coefficients that a fit measures in place of fractions, and the density behind them.

    Attributes:
        measured: By name. Those that are floating components have a signed template each, which
            changes them by the same amount everywhere.
        density: All the terms of the density 1 − Σ C x. Their variables must be uncorrelated.
        cells: The generator-level observables on which those C depend, each with the boundaries
            of the cells in which the sample's own are found. The first matters most.
        pattern: The floating component that scales all of the sample's own C together.
        rest: The floating component that takes the rest of the weight. The first fixed one takes
            the events that lack the variables.
    """

    measured: Mapping[str, Coefficient]
    density: tuple[Coefficient, ...]
    cells: Mapping[str, tuple[float, ...]]
    pattern: str
    rest: str


@dataclass(frozen=True, kw_only=True)
class Templating:
    """All that `templates` needs to know of a process besides the methods of its analysis.

    Attributes:
        components: How the weight of a signal event splits.
        axes: The default observable: one or two of the analysis's `observable_names`.
        coefficients: What is measured, if not fractions. The shares then follow from these.
        defaults: The tables `observable` and `generator_bins`, as they are by default.
        variants: Other measurements of the same process, which the key `measurement` chooses.
        fiducial_cuts: The class of the `[fiducial]` table, which `Analysis.fiducial` is given.
        distributions: The observables, each with its edges, in which a fit's report shows data
            against the prediction. The axes are shown too.
        groups: The default `states`: components joined by `+` share a strength. By default each
            floating component has its own.
        region: The name of the one region that there is by default.
        title: What the templates are called in reports and in the datacard.
        measurement: Its name in the configuration and in the workspace.
        signal_settings: The settings that mark a sample as signal. Other samples get None.
        signal_only: The settings of `[settings]` that other samples do not get.
        method_variations: The names of the variations that `Truth.variations` can give.
        no_method_note: What to tell the user when the signal has none of those.
        note: What every result should say.
        note_without_backgrounds: What it should say instead if no background was given.
    """

    components: Components
    axes: tuple[str, ...]
    coefficients: Coefficients | None = None
    defaults: Mapping[str, Any] = field(default_factory=dict)
    variants: tuple["Templating", ...] = ()
    fiducial_cuts: type[Config] = Config
    distributions: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    groups: tuple[str, ...] = ()
    region: str = "all"
    title: str = "Signal"
    measurement: str = "measurement"
    signal_settings: Mapping[str, Any] = field(default_factory=dict)
    signal_only: tuple[str, ...] = ()
    method_variations: tuple[str, ...] = ()
    no_method_note: str = "There is no variation of the method."
    note: str = ""
    note_without_backgrounds: str = ""

    def named(self, measurement: str) -> "Templating":
        """Return this measurement, or the variant that has that name."""
        by_name = {each.measurement: each for each in (self, *self.variants)}
        if measurement not in by_name:
            raise ConfigError(f"measurement: {measurement!r} is none of {', '.join(by_name)}")
        return by_name[measurement]
