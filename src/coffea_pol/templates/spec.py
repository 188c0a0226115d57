"""What is measured: the observable, the regions, the eras, the states and their bins."""

import itertools
import math
from typing import Annotated, Any, Literal, Self

import pydantic

from coffea_pol.core.config import Config, setting
from coffea_pol.core.limits import FIT_BINS
from coffea_pol.core.settings import Requirement, SqrtS
from coffea_pol.running.scaling import Luminosity
from coffea_pol.templates.values import Finite, Name, Names, OneOrMore
from coffea_pol.templates.variations import Variations

NOMINAL = "nominal"
_DEFAULT_BINS = {1: (20,), 2: (12, 6)}
_MOST_DIVISIONS = 20


def _rising(numbers: tuple[float, ...]) -> tuple[float, ...]:
    if any(a >= b for a, b in itertools.pairwise(numbers)):
        raise ValueError("must be rising numbers")
    return numbers


Rising = Annotated[tuple[Finite, ...], OneOrMore, pydantic.AfterValidator(_rising)]
Edges = Annotated[Rising, pydantic.Field(min_length=2, max_length=FIT_BINS + 1)]
Boundaries = Annotated[Rising, pydantic.Field(min_length=1, max_length=_MOST_DIVISIONS - 1)]
Cuts = dict[str, Requirement]
Axes = Annotated[tuple[str, ...], pydantic.Field(min_length=1, max_length=2)]
# The table of cuts is of the process's own class.
FiducialCuts = pydantic.SerializeAsAny[Config]


class Observable(Config):
    """What the templates are binned in.

    The first 200,000 events of each signal dataset set slices along the first axis, and cells
    within each slice. These hold equal shares of an even mixture of the sample and its first state.
    Once all samples are read, neighbours are joined until each bin meets both bounds and no state
    is negative in it. The data play no part. The outer bins have no end, so no event is lost.
    """

    axes: Axes = setting(..., "One or two columns. Each process has a default.")
    bins: tuple[pydantic.PositiveInt, ...] | None = setting(
        None, "The most bins along each axis. By default 20 for one axis, and 12 and 6 for two."
    )
    edges: tuple[Edges, ...] | None = setting(
        None,
        "Your own edges for each axis, in place of `bins`. Bins are then joined only where the "
        "prediction is not positive or a state is negative.",
    )
    divide: dict[str, Boundaries] = setting(
        {}, "Further columns at whose boundaries each region is divided, as in `{ mass = [240] }`."
    )
    max_mc_error: Annotated[float, pydantic.Field(gt=0, le=1)] = setting(
        0.05, "The largest relative MC error of a bin's prediction. A process may differ."
    )
    min_events: Annotated[float, pydantic.Field(ge=0)] = setting(
        3, "The fewest predicted events in a bin."
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _short_forms(cls, written: Any) -> Any:
        """Accept one name for the whole table, and one axis's values without a list around them."""
        values = dict(written) if isinstance(written, dict) else {"axes": written}
        for key in ("axes", "bins"):
            if isinstance(values.get(key), str | int):
                values[key] = [values[key]]
        edges = values.get("edges")
        if isinstance(edges, list | tuple) and edges and isinstance(edges[0], int | float):
            values["edges"] = [edges]
        return values

    @pydantic.model_validator(mode="after")
    def _one_for_each_axis(self) -> Self:
        if self.bins and self.edges:
            raise ValueError("give bins or edges, not both")
        if len(self.shape) != len(self.axes):
            raise ValueError(f"bins or edges are needed for each of {', '.join(self.axes)}")
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        """The most bins along each axis."""
        if self.edges:
            return tuple(len(edges) - 1 for edges in self.edges)
        return self.bins or _DEFAULT_BINS[len(self.axes)]


class Era(Config):
    """A period of data taking, with its own data and simulation. All eras share the strengths."""

    luminosity: Luminosity = setting(..., "Its luminosity in fb⁻¹.")
    sqrt_s: SqrtS = setting(..., "Its collision energy in GeV.")
    settings: dict[str, Any] = setting({}, "Settings of the analysis that replace the common ones.")


class ControlRegion(Config):
    """A region that measures a background. Its events pass the same selection as all others."""

    cuts: Annotated[Cuts, pydantic.Field(min_length=1)] = setting(
        ..., "Requirements on columns, as for a region."
    )
    observable: Observable | None = setting(
        None, "Its `axes` and `edges`. Without them it is a single bin."
    )

    @pydantic.model_validator(mode="after")
    def _has_edges(self) -> Self:
        if self.observable and (self.observable.divide or not self.observable.edges):
            raise ValueError("the observable of a control region needs its edges, and no `divide`")
        return self


class GeneratorBins(Config):
    """Bins of a generator-level feature, in each of which the states have their own strengths.

    An event belongs to the bin of its true value wherever it is reconstructed, so the results need
    no unfolding. The strengths are called `mu_STATE_1`, `mu_STATE_2` and so on.
    """

    feature: str = setting(
        ..., "A generator-level feature, or a column of your own that every signal event has."
    )
    boundaries: Boundaries = setting(
        ...,
        "The values between the bins. A bin includes its lower one, and the outer bins have no "
        "end.",
    )
    reconstructed: str | Literal[False] | None = setting(
        None,
        "The column in which the regions are divided at the same boundaries, so that the fit "
        "can tell the bins apart. By default it is the reconstructed feature; `false` divides "
        "nothing.",
    )

    def names(self) -> list[str]:
        """Name the bins."""
        return list(_ranges(self.feature, self.boundaries))


def _ranges(column: str, boundaries: tuple[float, ...]) -> dict[str, tuple[float, float]]:
    """Name the ranges of a column between boundaries. Each includes its lower end."""
    ends = list(itertools.pairwise((-math.inf, *boundaries, math.inf)))
    inner = [f"{low:.12g} <= {column} < {high:.12g}" for low, high in ends[1:-1]]
    first = f"{column} < {boundaries[0]:.12g}"
    last = f"{column} >= {boundaries[-1]:.12g}"
    return dict(zip([first, *inner, last], ends, strict=True))


def _divided(
    regions: dict[str, Cuts], column: str, boundaries: tuple[float, ...]
) -> dict[str, Cuts]:
    """Divide each region along a column, and leave out the parts that its own cuts exclude."""
    divided = {}
    for region, cuts in regions.items():
        own = cuts.get(column, Requirement())
        for name, (low, high) in _ranges(column, boundaries).items():
            least = max(own.min, low)
            most = min(own.max, math.nextafter(high, -math.inf))
            if least < most or own.min == own.max == least == most:
                divided[f"{region}, {name}"] = cuts | {column: Requirement(min=least, max=most)}
    return divided


# `false` switches off the bins that a process has by default.
OptionalGeneratorBins = Annotated[
    GeneratorBins | None, pydantic.BeforeValidator(lambda value: None if value is False else value)
]


class Region(Config):
    """A region as it is filled. Without an `observable` it is a single bin."""

    cuts: Cuts
    observable: Observable | None
    is_control: bool = False

    @property
    def axes(self) -> tuple[str, ...]:
        """The columns in which it is binned."""
        return self.observable.axes if self.observable else ()


class Spec(Config):
    """What is measured. The defaults come from the process, through `config.config_type`."""

    observable: Observable = setting(..., "What the templates are binned in.")
    regions: dict[str, Cuts] = setting(
        ...,
        "By name, requirements `{ min = …, max = … }` on columns. Regions may not overlap. By "
        "default one takes every selected event.",
    )
    control_regions: dict[str, ControlRegion] = setting(
        {}, "By name, the regions that measure a background."
    )
    eras: dict[Name, Era] = setting(
        {}, "By name, the periods of data taking. They take the place of `luminosity`."
    )
    states: tuple[str, ...] = setting(
        ...,
        "The groups that each have a free strength, such as `LT+TL`. The first is the one that "
        "is measured.",
    )
    scales_with: dict[str, Names] = setting(
        {},
        "A table that lists, for `interference` or `other`, the states whose mean strength it "
        "follows. By default both stay at their prediction.",
    )
    generator_bins: OptionalGeneratorBins = setting(
        None, "Generator-level bins in which to measure, or `false` for none."
    )
    variations: Variations = setting(..., "The systematic uncertainties.")
    fiducial: FiducialCuts = setting(
        ...,
        "The generator-level cuts within which results are defined, with the keys of the "
        "process's `cuts`. They do not follow the selection.",
    )
    distributions: dict[str, Edges] = setting(
        {},
        "Edges for columns that the fit's report draws without fitting them, as in `pt = [0, "
        "20, 50, 300]`.",
    )

    @pydantic.model_validator(mode="after")
    def _regions_are_usable(self) -> Self:
        regions = self._signal_regions()
        if twice := set(regions) & set(self.control_regions):
            raise ValueError(f"{min(twice)} is the name of both a region and a control region")
        observables = [region.observable for region in self.all_regions.values()]
        in_one_era = sum(math.prod(each.shape) if each else 1 for each in observables)
        if (bins := in_one_era * len(self.era_names)) > FIT_BINS:
            raise ValueError(f"the regions have {bins} bins, and at most {FIT_BINS} are supported")
        return self

    @property
    def era_names(self) -> list[str | None]:
        """The eras. A measurement that names none is a single one, which is None."""
        return [*self.eras] or [None]

    @property
    def bin_names(self) -> list[str | None]:
        """The generator-level bins. A measurement without any has a single one, which is None."""
        return [*self.generator_bins.names()] if self.generator_bins else [None]

    @property
    def all_regions(self) -> dict[str, Region]:
        """The regions of each era: those of the signal, and then the control regions."""
        regions = {
            name: Region(cuts=cuts, observable=self.observable)
            for name, cuts in self._signal_regions().items()
        }
        for name, control in self.control_regions.items():
            regions[name] = Region(
                cuts=control.cuts, observable=control.observable, is_control=True
            )
        return regions

    def _signal_regions(self) -> dict[str, Cuts]:
        """Divide the regions as the generator-level bins are, and then as the observable asks."""
        divisions = dict(self.observable.divide)
        bins = self.generator_bins
        if bins and bins.reconstructed is not False:
            column = bins.reconstructed or bins.feature
            united = sorted({*bins.boundaries, *divisions.pop(column, ())})
            divisions = {column: tuple(united), **divisions}
        regions = self.regions
        for column, boundaries in divisions.items():
            regions = _divided(regions, column, boundaries)
        return regions
