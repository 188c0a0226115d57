"""What a process tells `templates`: how an event's weight splits, and the defaults of its fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from coffea_pol.core.config import Config


@dataclass(frozen=True, kw_only=True)
class Components:
    """The parts into which the weight of each simulated signal event is split.

    Attributes:
        floating: The components whose strengths the fit measures.
        fixed: Those that stay at their prediction, each with its default relative uncertainty.
        signed: Those, of either kind, whose templates may be negative or sum to zero.

    Example:
        >>> Components(floating=("flat", "slope"), signed=("slope",)).names
        ('flat', 'slope')
    """

    floating: tuple[str, ...]
    fixed: Mapping[str, float] = field(default_factory=dict)
    signed: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """The floating components, and then the fixed ones."""
        return *self.floating, *self.fixed


@dataclass(frozen=True, kw_only=True)
class Templating:
    """All that `templates` needs to know of a process besides the methods of its analysis.

    Attributes:
        components: How the weight of a signal event splits.
        axes: The default observable: one or two of the analysis's `observable_names`.
        fiducial_cuts: The class of the `[fiducial]` table, which `Analysis.fiducial` is given.
        distributions: The observables, each with its edges, in which a fit's report shows data
            against the prediction. The axes are shown too.
        groups: The default `states`: components joined by `+` share a strength. By default each
            floating component has its own.
        region: The name of the one region that there is by default.
        title: What the templates are called in reports and in the datacard.
        measurement: The name of the workspace's measurement.
        signal_settings: The settings that mark a sample as signal. Other samples get None.
        signal_only: The settings of `[settings]` that other samples do not get.
        method_variations: The names of the variations that `Truth.variations` can give.
        no_method_note: What to tell the user when the signal has none of those.
        note: What every result should say.
        note_without_backgrounds: What it should say instead if no background was given.
    """

    components: Components
    axes: tuple[str, ...]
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
