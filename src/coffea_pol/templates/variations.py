"""The table `[variations]` of the configuration."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self

import pydantic

from coffea_pol.core.config import Config, setting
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
    """The columns of a scale variation whose layout is not NanoAOD's 8 or 9 entries."""

    members: Annotated[tuple[str, ...], pydantic.Field(min_length=1)] = setting(
        ..., "The columns whose envelope is taken."
    )
    nominal: str | None = setting(
        None, "The column by which they are divided, if they are not ratios."
    )


class Variation(Config):
    """A variation of the user's. Without a `down`, its change is mirrored.

    By default it applies to all simulation and is one nuisance. Nothing is smoothed.
    """

    samples: Names = setting((), "Only these samples have it.")
    eras: Names = setting((), "Only these eras have it.")
    datasets: Names = setting(
        (), "Only these datasets of a fileset have it. `*` stands for any text."
    )
    states: Names = setting((), "Only these states of the signals have it.")
    separate: Literal["eras", "samples", "datasets"] | None = setting(
        None, "Make one independent nuisance for each of the `eras`, `samples` or `datasets`."
    )
    source: str | None = setting(
        None, "Its row in the table of uncertainties. By default it has its own."
    )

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
    """A factor on the event weight.

    Without an `up` it describes the variation of this name in the hook's coffea `Weights`.
    """

    up: Factor | None = setting(
        None,
        "A column or a number. A value that is not finite counts as the nominal one, with a note.",
    )
    down: Factor | None = setting(None, "The same, for −1σ.")
    replaces: str | None = setting(
        None, "One of `weight_branches`, or a `transfer_factor`, whose place `up` and `down` take."
    )
    theory: bool = setting(
        False,
        "Keep each state's fiducial cross section, so that only shapes and acceptance change.",
    )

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

    up: Shift = setting(..., "The shift at +1σ.")
    down: Shift | None = setting(None, "The shift at −1σ.")


class AlternativeVariation(Variation):
    """Another simulation of one sample, such as another generator's.

    It takes the nominal sample's `process`, `hook`, `settings` and `k_factors`, unless it has its
    own.
    """

    samples: Annotated[Names, pydantic.Field(min_length=1, max_length=1)] = setting(
        (SIGNAL,), "The one sample that it stands for."
    )
    up: FiducialSampleConfig = setting(
        ...,
        "The sample at +1σ, with its own normalisation. For a background it may be a `histogram`.",
    )
    down: FiducialSampleConfig | None = setting(None, "The sample at −1σ.")
    theory: bool = setting(
        True,
        "For a signal, leave its change of the rate out. Set `false` for another detector "
        "geometry.",
    )

    @pydantic.model_validator(mode="after")
    def _replaces_a_whole_sample(self) -> Self:
        if self.datasets or self.separate == "datasets":
            raise ValueError("an alternative stands for a whole sample, and not for a dataset")
        return self


class LuminosityVariation(Variation):
    """A part of the luminosity's uncertainty."""

    size: Uncertainty | dict[Name, Uncertainty] = setting(
        ..., "The relative uncertainty, or a table of it by era."
    )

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
    """The systematic uncertainties. A process adds a key for each of its fixed components."""

    luminosity: Annotated[
        dict[str, LuminosityVariation], pydantic.BeforeValidator(_luminosity_parts)
    ] = setting(
        0.02,
        "The relative uncertainty of all simulation's luminosity, or a table of its parts.",
        validate_default=True,
    )
    method: bool = setting(
        True, "Include the uncertainties of the weights themselves, where they are known."
    )
    scale: bool | ScaleWeights | None = setting(
        None,
        "The seven-point envelope, by default wherever there is `LHEScaleWeight`. In each bin "
        "it has the sign of the largest member, so that a tilt stays a tilt.",
    )
    pdf: Literal["hessian", "replicas"] | None = setting(
        None,
        "The kind of the set in `LHEPdfWeight`: `hessian` (symmetric) or `replicas`. Files do "
        "not show it. The members are reduced to at most five principal components, and a set's "
        "last two give `alpha_s`.",
    )
    weights: dict[str, WeightVariation] = setting({}, "By name, factors on the event weight.")
    momenta: dict[str, MomentumVariation] = setting({}, "By name, shifts of the momenta.")
    alternatives: dict[str, AlternativeVariation] = setting({}, "By name, other samples.")
    ignore: Names = setting(
        (),
        "The variations of a hook's `Weights` that are not to be nuisances. `*` stands for any "
        "text.",
    )

    def named(self) -> Iterator[tuple[str, str, Variation]]:
        """Yield the table, the name and the description of each variation that has a name."""
        for table in ("luminosity", "weights", "momenta", "alternatives"):
            for name, variation in getattr(self, table).items():
                yield table, name, variation
