"""The tables of the configuration that describe a sample."""

from typing import Annotated, Any, Literal, Self

import pydantic

from coffea_pol.core.config import Config, Text, setting, unknown_key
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
    """A correction of the theory. A column or a number alone stands for `factor`."""

    factor: Factor = setting(..., "A column or a number that multiplies the weight.")
    states: Names = setting((), "The states that it corrects. By default all.")

    @pydantic.model_validator(mode="before")
    @classmethod
    def _short_form(cls, written: Any) -> Any:
        return {"factor": written} if isinstance(written, str | int | float) else written


class SampleConfig(Config):
    """Where a sample's events are.

    `{era}` in the name of a file, a dataset or a histogram stands for each era's name. A dataset of
    a fileset goes to the era that its metadata name as `era` or `year`.
    """

    files: Files = setting((), "Files, folders, patterns, lists or a fileset, as for a run.")
    datasets: Names = setting((), "The datasets to take from a fileset. `*` stands for any text.")
    histogram: Text | dict[str, Text] | None = setting(
        None,
        'In place of `files`: `"file.root:name"`, or a table of those by region. It is a TH1 or '
        "TH2 over the observable's axes, in events.",
    )
    settings: dict[str, Any] = setting(
        {}, "Settings that replace the common ones. An identification is replaced whole."
    )
    hook: str | None = setting(
        None, "A hook that replaces the common one. It finds the era's name in `events.metadata`."
    )
    eras: dict[Name, dict[str, Any] | Literal[False]] = setting(
        {},
        "By era, its own files, datasets, histogram, normalisation, settings, hook or "
        "k_factors. `false` says that an era lacks a background.",
    )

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
    """A simulated sample.

    Each of its datasets is a separate process, scaled to the whole luminosity. Datasets that state
    a smaller `lumi` are periods instead, and must add up to the whole within 0.5%.
    """

    process: str | None = setting(
        None, "The process whose weights split a signal. By default it is that of quarks."
    )
    k_factors: Annotated[tuple[KFactor, ...], OneOrMoreTables] = setting(
        (), "Corrections of the theory, which enter the fiducial cross sections too."
    )
    separate_processes: bool = setting(
        False,
        "Add up datasets that look like one process: those whose cross sections agree within "
        "2%, or that are of different years or energies. Without it they are refused.",
    )


class FiducialSampleConfig(SimulatedConfig):
    """A simulated sample that may stand for a signal."""

    fiducial_files: Files = setting(
        (),
        "The sample before its skim, or a part of that. It gets the skim's cross section and no "
        "hook, so its `k_factors` and theory variations must be branches.",
    )
    fiducial_datasets: Names = setting(
        (), "The datasets to take from those files. By default they are `datasets`."
    )


class SignalConfig(FiducialSampleConfig):
    """A signal, which its weights split into one template for each state."""

    histogram: None = None
    uncertainty: Uncertainty | None = setting(
        None,
        "For a signal of another process than the first, the relative uncertainty of its rate. "
        "It changes the mixture, and keeps each state's fiducial cross section.",
    )
    direct: dict[str, FiducialSampleConfig] = setting(
        {},
        "By state, samples that a generator made polarised. Beside `files` they are a "
        "cross-check, and without `files` they are the whole signal.",
    )
    templates: Literal["reweighted", "direct"] | None = setting(
        None,
        "`direct` takes the states from those samples, and only `interference` and `other` from "
        "`files`.",
    )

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
    """A background: simulated, given as a histogram, or made of weighted data."""

    uncertainty: Uncertainty | Literal["free"] = setting(
        ..., 'The relative uncertainty of its normalisation, or `"free"`.'
    )
    theory: bool = setting(False, "Give it the scale and PDF variations too.")
    transfer_factor: Factor | None = setting(
        None,
        "The column that weights a control sample of data, which its own `hook` or `settings` "
        "select. The events are those of `[data]`, unless it has `files`.",
    )
    subtract: Annotated[tuple[str | SimulatedConfig, ...], OneOrMoreTables] = setting(
        (),
        "The simulation of that control sample's real leptons: names of samples, or tables with "
        "`files` and `cross_section`. It gets the same hook and factor.",
    )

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
