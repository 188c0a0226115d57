"""The table `[variations]` of the configuration."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self

import pydantic

from coffea_pol.core.config import Config
from coffea_pol.inputs.shifts import Shift
from coffea_pol.running.filesets import matches
from coffea_pol.templates.names import LUMINOSITY, SIGNAL
from coffea_pol.templates.samples import FiducialSampleConfig
from coffea_pol.templates.values import Factor, Name, Names, Uncertainty

SIDES = ("up", "down")
# A smaller number is a relative uncertainty that was taken for a factor.
_LEAST_FACTOR = 0.5


class Place(NamedTuple):
    """Some events of a measurement. A `dataset` of None stands for all those of the sample."""

    sample: str
    era: str | None
    dataset: str | None = None


class ScaleWeights(Config):
    """The columns of a scale variation whose layout is not NanoAOD's 8 or 9 entries.

    The members are ratios to the nominal weight, unless `nominal` names what they are divided by.
    """

    members: Annotated[tuple[str, ...], pydantic.Field(min_length=1)]
    nominal: str | None = None


class Variation(Config):
    """A variation of the user's. Without a `down`, its change is mirrored.

    `samples`, `eras`, `datasets` and `states` each limit where it applies. It is one nuisance,
    unless `separate` asks for one for each era, sample or dataset. `source` is its row in the
    table of uncertainties.
    """

    samples: Names = ()
    eras: Names = ()
    datasets: Names = ()
    states: Names = ()
    separate: Literal["eras", "samples", "datasets"] | None = None
    source: str | None = None

    def applies_to(self, place: Place) -> bool:
        """Tell whether the limits include these events."""
        if self.samples and place.sample not in self.samples:
            return False
        if self.eras and place.era not in self.eras:
            return False
        if self.datasets and place.dataset is not None:
            return matches(place.dataset, self.datasets)
        return True

    def name_at(self, name: str, place: Place) -> str:
        """Name the nuisance that it is for these events."""
        suffixes: dict[str | None, str | None] = {
            "eras": place.era,
            "samples": place.sample,
            "datasets": place.dataset or "_".join(filter(None, (place.sample, place.era))),
        }
        suffix = suffixes.get(self.separate)
        return f"{name}_{suffix}" if suffix else name


class WeightVariation(Variation):
    """A factor on the event weight, or one that takes the place of another.

    Without an `up` it is the variation of this name in the hook's coffea `Weights`.
    """

    up: Factor | None = None
    down: Factor | None = None
    replaces: str | None = None
    theory: bool = False

    @pydantic.model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.up is None and (self.down is not None or self.replaces):
            raise ValueError("give its `up`")
        if isinstance(self.up, float) and not self.replaces and 0 < self.up < _LEAST_FACTOR:
            raise ValueError(f"`up` is a factor, so for {self.up:+.1%} write {1 + self.up:g}")
        if self.theory and self.replaces:
            raise ValueError("a theory variation is a factor, and replaces nothing")
        return self


class MomentumVariation(Variation):
    """A shift of leptons, jets or MET, after which the events are selected and scored again."""

    up: Shift
    down: Shift | None = None


class AlternativeVariation(Variation):
    """Another simulation of one sample. For a signal it is by default a theory variation."""

    samples: Annotated[Names, pydantic.Field(min_length=1, max_length=1)] = (SIGNAL,)
    up: FiducialSampleConfig
    down: FiducialSampleConfig | None = None
    theory: bool = True

    @pydantic.model_validator(mode="after")
    def _replaces_a_whole_sample(self) -> Self:
        if self.datasets or self.separate == "datasets":
            raise ValueError("an alternative stands for a whole sample, and not for a dataset")
        return self


class LuminosityVariation(Variation):
    """A part of the luminosity's relative uncertainty. Its `size` may be given by era."""

    size: Uncertainty | dict[Name, Uncertainty]

    @pydantic.model_validator(mode="before")
    @classmethod
    def _short_form(cls, written: Any) -> Any:
        return {"size": written} if isinstance(written, int | float) else written

    @pydantic.model_validator(mode="after")
    def _is_of_all_states(self) -> Self:
        if self.states:
            raise ValueError("the luminosity is the same for all states")
        return self

    @property
    def is_by_dataset(self) -> bool:
        """Whether it may differ between the datasets of one sample and era."""
        return bool(self.datasets) or self.separate == "datasets"

    def factor_at(self, place: Place) -> float:
        """Return the factor at +1σ on these events, which is 1 where it does not apply."""
        if not self.applies_to(place):
            return 1
        return 1 + (self.size.get(place.era or "", 0) if isinstance(self.size, dict) else self.size)


def _luminosity_parts(written: Any) -> Any:
    """Give each part its nuisance's name. A single number is the only part."""
    if isinstance(written, Mapping):
        return {f"{LUMINOSITY}_{name}": part for name, part in written.items()}
    return {LUMINOSITY: written}


class Variations(Config):
    """The systematic uncertainties. A process adds a key for each of its fixed components.

    The numbers are relative uncertainties. `scale` None takes the weights if they are there.
    `ignore` names variations of a hook's `Weights` that are not to become nuisances.
    """

    luminosity: Annotated[
        dict[str, LuminosityVariation], pydantic.BeforeValidator(_luminosity_parts)
    ] = pydantic.Field(default=0.02, validate_default=True)
    method: bool = True
    scale: bool | ScaleWeights | None = None
    pdf: Literal["hessian", "replicas"] | None = None
    weights: dict[str, WeightVariation] = pydantic.Field(default_factory=dict)
    momenta: dict[str, MomentumVariation] = pydantic.Field(default_factory=dict)
    alternatives: dict[str, AlternativeVariation] = pydantic.Field(default_factory=dict)
    ignore: Names = ()

    def named(self) -> Iterator[tuple[str, str, Variation]]:
        """Yield the table, the name and the description of each variation that has a name."""
        for table in ("luminosity", "weights", "momenta", "alternatives"):
            for name, variation in getattr(self, table).items():
                yield table, name, variation
