"""The tables of the configuration that describe a sample."""

from typing import Annotated, Any, Literal, Self

import pydantic

from coffea_pol.core.config import Config, Text, unknown_key
from coffea_pol.core.settings import Settings
from coffea_pol.running.scaling import Scaling
from coffea_pol.templates.values import Factor, Files, Name, Names, OneOrMoreTables, Uncertainty

# In the name of a file, a dataset or a histogram, this stands for the name of each era.
ERA_MARK = "{era}"
_MARKED_KEYS = ("files", "datasets", "fiducial_files", "fiducial_datasets", "histogram")
# What an era may say differently of a sample: where its events are, and how they are weighted.
_KEYS_OF_AN_ERA = (*_MARKED_KEYS, "settings", "hook", "k_factors", *Scaling.model_fields)
FREE = "free"


class KFactor(Config):
    """A correction of the theory. With `states`, it applies to these components alone."""

    factor: Factor
    states: Names = ()

    @pydantic.model_validator(mode="before")
    @classmethod
    def _short_form(cls, written: Any) -> Any:
        return {"factor": written} if isinstance(written, str | int | float) else written


class SampleConfig(Config):
    """Where a sample's events are.

    `datasets` chooses among those of a fileset. `settings` and `hook` override the common ones.
    `eras` has the keys that differ in each era, or false for an era that lacks the sample.
    """

    files: Files = ()
    datasets: Names = ()
    histogram: Text | dict[str, Text] | None = None
    settings: dict[str, Any] = pydantic.Field(default_factory=dict)
    hook: str | None = None
    eras: dict[Name, dict[str, Any] | Literal[False]] = pydantic.Field(default_factory=dict)

    @pydantic.model_validator(mode="after")
    def _is_described_once(self) -> Self:
        if self.files and self.histogram:
            raise ValueError("give either files or a histogram")
        allowed = [key for key in _KEYS_OF_AN_ERA if key in type(self).model_fields]
        for era, changes in self.eras.items():
            if problem := unknown_key(changes or (), allowed):
                raise ValueError(f"eras.{era}: {problem}")
        return self

    def _has(self, key: str) -> bool:
        """Tell whether a key is given, for all eras or for some."""
        by_era = [changes for changes in self.eras.values() if changes]
        return bool(getattr(self, key)) or any(key in changes for changes in by_era)

    def in_era(self, era: str | None, origin: str, settings_type: type[Settings]) -> Self | None:
        """Describe the sample in one era, or return None if that era lacks it."""
        changes = self.eras.get(era or "", {})
        if changes is False:
            return None
        values = {key: getattr(self, key) for key in self.model_fields_set - {"eras"}}
        settings = settings_type.overridden(self.settings, changes.get("settings", {}))
        values |= changes
        if settings:
            values["settings"] = settings
        if era is not None:
            values |= {key: _with_era(values[key], era) for key in _MARKED_KEYS if key in values}
        return self.parse(values, origin)


def _with_era(value: Any, era: str) -> Any:
    """Put an era's name in place of each mark, in a text or in the texts of a list or table."""
    if isinstance(value, list | tuple):
        return [_with_era(each, era) for each in value]
    if isinstance(value, dict):
        return {_with_era(key, era): _with_era(each, era) for key, each in value.items()}
    return str(value).replace(ERA_MARK, era) if ERA_MARK in str(value) else value


class SimulatedConfig(SampleConfig, Scaling):
    """A simulated sample. With `separate_processes`, datasets that look alike are added up.

    `process` says which weights split it. It has no effect on a sample that is not split.
    """

    process: str | None = None
    k_factors: Annotated[tuple[KFactor, ...], OneOrMoreTables] = ()
    separate_processes: bool = False


class FiducialSampleConfig(SimulatedConfig):
    """A sample that may stand for a signal. `fiducial_files` are the sample before its skim.

    `fiducial_datasets` chooses among those of a fileset, where `datasets` does not suit them.
    """

    fiducial_files: Files = ()
    fiducial_datasets: Names = ()


class SignalConfig(FiducialSampleConfig):
    """A signal.

    `direct` has a sample for each state that was simulated by itself. Beside `files` those are a
    cross-check, unless `templates` chooses them. `uncertainty` is that of the signal's rate against
    the other signals'.
    """

    histogram: None = None
    uncertainty: Uncertainty | None = None
    direct: dict[str, FiducialSampleConfig] = pydantic.Field(default_factory=dict)
    templates: Literal["reweighted", "direct"] | None = None

    @pydantic.field_validator("uncertainty", mode="before")
    @classmethod
    def _is_not_free(cls, written: Any) -> Any:
        if written == FREE:
            raise ValueError("the signals share the strengths, so only a background can be free")
        return written

    @pydantic.model_validator(mode="after")
    def _has_its_templates(self) -> Self:
        if self.templates == "direct" and not self.direct:
            raise ValueError('templates = "direct" needs the table `direct`')
        if self.templates == "reweighted" and not self.is_reweighted:
            raise ValueError('templates = "reweighted" needs files')
        return self

    @property
    def is_reweighted(self) -> bool:
        """Whether a sample of all states together is read, and split by its weights."""
        return self._has("files") or not self.direct

    @property
    def uses_direct(self) -> bool:
        """Whether the directly simulated samples are the templates."""
        return self.templates == "direct" or not self.is_reweighted


class BackgroundConfig(SimulatedConfig):
    """A background. With `theory` it has the scale and PDF variations too.

    With a `transfer_factor` it is made of data that this factor weights, less the simulated
    samples in `subtract`. Those are named, or described in place.
    """

    uncertainty: Uncertainty | Literal["free"]
    theory: bool = False
    transfer_factor: Factor | None = None
    subtract: Annotated[tuple[str | SimulatedConfig, ...], OneOrMoreTables] = ()

    @pydantic.model_validator(mode="after")
    def _has_keys_of_one_kind(self) -> Self:
        keys = self.model_fields_set - {"uncertainty", "eras"}
        if self.histogram and (more := keys - {"histogram"}):
            raise ValueError(f"a histogram holds expected events, and has no use for {min(more)}")
        if not self.is_from_data:
            if self.subtract:
                raise ValueError("only a background with a transfer_factor can subtract")
        elif more := keys - {*SampleConfig.model_fields, "transfer_factor", "subtract"}:
            raise ValueError(f"a background from data has no use for {min(more)}")
        return self

    @property
    def is_histogram(self) -> bool:
        """Whether it is given as a histogram."""
        return self._has("histogram")

    @property
    def is_from_data(self) -> bool:
        """Whether it is made of weighted data."""
        return self.transfer_factor is not None
