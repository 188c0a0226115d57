"""What to fill: the observable, the regions, the states and the variations."""

import itertools
import math
from typing import Annotated, Any, Literal, Self

import pydantic

from coffea_pol.core.config import Config
from coffea_pol.core.limits import FIT_BINS
from coffea_pol.core.settings import Requirement
from coffea_pol.templates.grid import Grid
from coffea_pol.zz.constants import STATES
from coffea_pol.zz.settings import Cuts

_DEFAULT_BINS = {1: (20,), 2: (12, 6)}
Uncertainty = Annotated[float, pydantic.Field(ge=0, le=10)]
Region = dict[str, Requirement]
Finite = Annotated[float, pydantic.Field(allow_inf_nan=False)]


class Observable(Config):
    """`bins` is the most along each axis. Bins with given `edges` are merged only if empty."""

    axes: Annotated[tuple[str, ...], pydantic.Field(min_length=1, max_length=2)] = (
        "r_LL",
        "mixed_share",
    )
    bins: tuple[pydantic.PositiveInt, ...] | None = None
    edges: tuple[tuple[Finite, ...], ...] | None = None
    max_mc_error: Annotated[float, pydantic.Field(gt=0, le=1)] = 0.05
    min_events: Annotated[float, pydantic.Field(ge=0)] = 3

    @pydantic.model_validator(mode="before")
    @classmethod
    def _short_forms(cls, given: Any) -> Any:
        values = dict(given) if isinstance(given, dict) else {"axes": given}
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
        for edges in self.edges or ():
            if len(edges) < 2 or any(a >= b for a, b in itertools.pairwise(edges)):
                raise ValueError("edges must be at least two rising numbers")
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        if self.edges:
            return tuple(len(edges) - 1 for edges in self.edges)
        return self.bins or _DEFAULT_BINS[len(self.axes)]


class ScaleWeights(Config):
    """For other layouts than NanoAOD's 8 or 9. The members are ratios unless there is a nominal."""

    members: Annotated[tuple[str, ...], pydantic.Field(min_length=1)]
    nominal: str | None = None


class Variation(Config):
    """`samples` are the simulated ones that it applies to; by default all. With no `down`, the
    change is mirrored.
    """

    samples: tuple[str, ...] | None = None


class WeightVariation(Variation):
    """A factor on the event weight, or one that takes the place of one of its `weight_branches`."""

    up: str
    down: str | None = None
    replaces: str | None = None
    theory: bool = False


# A factor on each lepton's pT, or the field of its collection that holds the shifted pT.
Shift = Annotated[
    dict[Literal["electrons", "muons"], Annotated[float, pydantic.Field(gt=0.5, lt=2)] | str],
    pydantic.Field(min_length=1),
]


class MomentumVariation(Variation):
    up: Shift
    down: Shift | None = None


class Variations(Config):
    """The numbers are relative uncertainties. `scale` None takes the weights if they are there."""

    luminosity: Uncertainty = 0.02
    interference: Uncertainty = 0.2
    other: Uncertainty = 0.2
    method: bool = True
    scale: bool | ScaleWeights | None = None
    pdf: Literal["hessian", "replicas"] | None = None
    weights: dict[str, WeightVariation] = pydantic.Field(default_factory=dict)
    momenta: dict[str, MomentumVariation] = pydantic.Field(default_factory=dict)

    def of_sample(self, name: str, *, theory: bool) -> Self:
        own: dict[str, Any] = {
            kind: {k: v for k, v in getattr(self, kind).items() if name in (v.samples or [name])}
            for kind in ("weights", "momenta")
        }
        return self.model_copy(update=own | ({} if theory else {"scale": False, "pdf": None}))


def _partition(groups: tuple[str, ...]) -> tuple[str, ...]:
    tidy = tuple(group.replace(" ", "") for group in groups)
    if sorted(state for group in tidy for state in group.split("+")) != sorted(STATES):
        raise ValueError('must name LL, LT, TL and TT once each, as in ["LL", "LT+TL", "TT"]')
    if len(tidy) < 2:
        raise ValueError("needs at least two entries")
    return tidy


Groups = Annotated[tuple[str, ...], pydantic.AfterValidator(_partition)]


class Spec(Config):
    """The first of `states` is the one measured. `fiducial` are the generator-level cuts."""

    observable: Observable = Observable()
    regions: dict[str, Region] = pydantic.Field(default={"4l": {}}, min_length=1)
    states: Groups = ("LL", "LT+TL", "TT")
    variations: Variations = Variations()
    fiducial: Cuts = Cuts()

    @pydantic.model_validator(mode="after")
    def _not_too_many_bins(self) -> Self:
        if (bins := len(self.regions) * math.prod(self.observable.shape)) > FIT_BINS:
            raise ValueError(f"the regions have {bins} bins, and at most {FIT_BINS} are supported")
        return self


class Filling(Config):
    """All that decides one sample's sums. Without `grids` they are a pilot, to choose those."""

    axes: tuple[str, ...]
    regions: dict[str, Region]
    grids: tuple[Grid, ...] | None = None
    signal: bool = False
    fiducial: Cuts = Cuts()
    k_factors: tuple[str, ...] = ()
    method: bool = False
    scale: bool | ScaleWeights | None = False
    pdf: bool = False
    weights: dict[str, WeightVariation] = pydantic.Field(default_factory=dict)
    momenta: dict[str, MomentumVariation] = pydantic.Field(default_factory=dict)
