"""What to fill: the observable, the regions, the states and the variations."""

import itertools
import math
from typing import Annotated, Any, Literal, Self

import pydantic

from coffea_pol.core.config import Config
from coffea_pol.core.limits import FIT_BINS
from coffea_pol.core.settings import Requirement
from coffea_pol.inputs.shifts import Shift
from coffea_pol.templates.grid import Grid

NOMINAL = "nominal"
_DEFAULT_BINS = {1: (20,), 2: (12, 6)}
Uncertainty = Annotated[float, pydantic.Field(ge=0, le=10)]
Region = dict[str, Requirement]
Finite = Annotated[float, pydantic.Field(allow_inf_nan=False)]
Axes = Annotated[tuple[str, ...], pydantic.Field(min_length=1, max_length=2)]
# The table of cuts is of the process's own class.
FiducialCuts = pydantic.SerializeAsAny[Config]


class Observable(Config):
    """What the templates are binned in.

    `bins` is the most along each axis. Bins with given `edges` are merged only if they are empty.
    """

    axes: Axes
    bins: tuple[pydantic.PositiveInt, ...] | None = None
    edges: tuple[tuple[Finite, ...], ...] | None = None
    max_mc_error: Annotated[float, pydantic.Field(gt=0, le=1)] = 0.05
    min_events: Annotated[float, pydantic.Field(ge=0)] = 3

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
        for edges in self.edges or ():
            if len(edges) < 2 or any(a >= b for a, b in itertools.pairwise(edges)):
                raise ValueError("edges must be at least two rising numbers")
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        """The most bins along each axis."""
        if self.edges:
            return tuple(len(edges) - 1 for edges in self.edges)
        return self.bins or _DEFAULT_BINS[len(self.axes)]


class ScaleWeights(Config):
    """The columns of a scale variation whose layout is not NanoAOD's 8 or 9 entries.

    The members are ratios to the nominal weight, unless `nominal` names what they are divided by.
    """

    members: Annotated[tuple[str, ...], pydantic.Field(min_length=1)]
    nominal: str | None = None


class Variation(Config):
    """A variation of the user's. Without a `down`, its change is mirrored.

    `samples` are the simulated ones that it applies to, by default all.
    """

    samples: tuple[str, ...] | None = None


class WeightVariation(Variation):
    """A factor on the event weight, or one that takes the place of one of its `weight_branches`."""

    up: str
    down: str | None = None
    replaces: str | None = None
    theory: bool = False


class MomentumVariation(Variation):
    """A shift of leptons, jets or MET, after which the events are selected and scored again."""

    up: Shift
    down: Shift | None = None


class Variations(Config):
    """The systematic uncertainties. A process adds a key for each of its fixed components.

    The numbers are relative uncertainties. `scale` None takes the weights if they are there.
    """

    luminosity: Uncertainty = 0.02
    method: bool = True
    scale: bool | ScaleWeights | None = None
    pdf: Literal["hessian", "replicas"] | None = None
    weights: dict[str, WeightVariation] = pydantic.Field(default_factory=dict)
    momenta: dict[str, MomentumVariation] = pydantic.Field(default_factory=dict)

    def of_sample(self, sample: str, *, theory: bool) -> Self:
        """Keep the variations that apply to one sample."""

        def applying(variations: dict[str, Any]) -> dict[str, Any]:
            return {
                name: variation
                for name, variation in variations.items()
                if not variation.samples or sample in variation.samples
            }

        kept: dict[str, Any] = {
            "weights": applying(self.weights),
            "momenta": applying(self.momenta),
        }
        if not theory:
            kept |= {"scale": False, "pdf": None}
        return self.model_copy(update=kept)


class Spec(Config):
    """What is measured. The defaults come from the process, through `config.config_type`.

    Each of `states` is a group of components with one strength, and the first is the one measured.
    `fiducial` holds the generator-level cuts.
    """

    observable: Observable
    regions: dict[str, Region]
    states: tuple[str, ...]
    variations: Variations
    fiducial: FiducialCuts

    @pydantic.model_validator(mode="after")
    def _not_too_many_bins(self) -> Self:
        if (bins := len(self.regions) * math.prod(self.observable.shape)) > FIT_BINS:
            raise ValueError(f"the regions have {bins} bins, and at most {FIT_BINS} are supported")
        return self


class Filling(Config):
    """All that decides one sample's sums. Without `grids` they are a pilot, to choose those.

    Only a signal has `fiducial` cuts. `measured` is the component that gets the finest bins.
    """

    axes: tuple[str, ...]
    regions: dict[str, Region]
    grids: tuple[Grid, ...] | None = None
    fiducial: FiducialCuts | None = None
    measured: str | None = None
    k_factors: tuple[str, ...] = ()
    method: bool = False
    scale: bool | ScaleWeights | None = False
    pdf: bool = False
    weights: dict[str, WeightVariation] = pydantic.Field(default_factory=dict)
    momenta: dict[str, MomentumVariation] = pydantic.Field(default_factory=dict)
