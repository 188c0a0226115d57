"""All that a measurement reads: each sample in each era, with the samples that serve it."""

import enum
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from coffea_pol.core.errors import ConfigError
from coffea_pol.templates.config import TemplateConfig
from coffea_pol.templates.consistency import require_components, require_known
from coffea_pol.templates.names import DATA, qualified
from coffea_pol.templates.samples import (
    BackgroundConfig,
    SampleConfig,
    SignalConfig,
    SimulatedConfig,
)
from coffea_pol.templates.variations import SIDES, Place


class Role(enum.Enum):
    """What a piece is to its sample."""

    MAIN = "the sample's own files or histogram"
    DIRECT = "one state of a signal, simulated by itself"
    SUBTRACTED = "simulation that is taken off a background from data"
    ALTERNATIVE = "another simulation of the sample, for one side of a variation"


@dataclass(frozen=True, eq=False)
class Piece:
    """Events, or a histogram, that are summed together.

    Attributes:
        sample: The signal, the background or the data that it serves.
        label: By its role: nothing, the state, what is subtracted, or the variation's name.
        side: `up` or `down`, for an alternative.
        title: Its name in messages and in the summary.
        entry: Its table of the configuration, as it is in this era.
    """

    sample: str
    era: str | None
    role: Role
    label: str
    side: str
    title: str
    entry: SampleConfig

    @property
    def is_data(self) -> bool:
        """Whether its events are collisions, in the measurement or in a control sample."""
        if isinstance(self.entry, BackgroundConfig):
            return self.entry.is_from_data
        return self.sample == DATA

    @property
    def identity(self) -> tuple[str, Role, str, str]:
        """What the pieces that differ only in their era have in common."""
        return self.sample, self.role, self.label, self.side

    def place(self, dataset: str | None = None) -> Place:
        """Say where its events, or one of its datasets, lie for the limits of a variation."""
        return Place(self.sample, self.era, dataset)


def pieces_of(config: TemplateConfig) -> list[Piece]:
    """List all that is to be read, era by era, or raise ConfigError if something is not named."""
    pieces = []
    for era in config.era_names:
        for name in config.samples:
            pieces += _SampleInEra(config, name, era).pieces()
    return pieces


class _SampleInEra:
    """Finds the pieces of one sample in one era."""

    def __init__(self, config: TemplateConfig, name: str, era: str | None) -> None:
        self._config = config
        self._name = name
        self._era = era
        self._settings_type = config.analysis_type.settings_type
        self._overridden = self._settings_type.overridden

    def pieces(self) -> list[Piece]:
        sample = self._config.samples[self._name]
        entry = self._in_era(sample, self._name)
        if entry is None:
            if self._name not in self._config.backgrounds:
                raise ConfigError(f"{self._name}: only a background may be absent from an era")
            return []
        if isinstance(sample, SignalConfig):
            own = self._of_signal(sample, entry)
        elif isinstance(entry, BackgroundConfig) and entry.is_from_data:
            own = self._of_control_sample(entry)
        else:
            own = iter([self._piece(Role.MAIN, self._name, entry)])
        return [*own, *self._alternatives(entry)]

    def _in_era(self, entry: SampleConfig, title: str) -> SampleConfig | None:
        require_known(title, "eras", entry.eras, self._config.eras)
        return entry.in_era(self._era, qualified(title, self._era), self._settings_type)

    def _piece(
        self, role: Role, title: str, entry: SampleConfig, label: str = "", side: str = ""
    ) -> Piece:
        piece = Piece(self._name, self._era, role, label, side, qualified(title, self._era), entry)
        _check_piece(self._config, piece)
        return piece

    def _of_signal(self, signal: SignalConfig, whole: SampleConfig) -> Iterator[Piece]:
        if signal.is_reweighted:
            yield self._piece(Role.MAIN, self._name, whole)
        for state, direct in signal.direct.items():
            title = f"{self._name}.direct.{state}"
            entry = self._in_era(direct, title)
            if entry is None:
                raise ConfigError(f"{title}: only a background may be absent from an era")
            settings = _without_signal_settings(self._config, whole.settings)
            entry = self._inheriting(entry, whole.model_copy(update={"settings": settings}))
            yield self._piece(Role.DIRECT, title, entry, state)

    def _inheriting(self, entry: SampleConfig, nominal: SampleConfig) -> SampleConfig:
        """Give a sample that stands for another that one's selection and corrections."""
        unset = {"hook", "k_factors"} - entry.model_fields_set
        changes = {key: getattr(nominal, key) for key in unset}
        changes["settings"] = self._overridden(nominal.settings, entry.settings)
        return entry.model_copy(update=changes)

    def _of_control_sample(self, control: BackgroundConfig) -> Iterator[Piece]:
        """Yield the data of a background's control sample, and the simulation to take off them."""
        own = control
        if not control.files:
            data = self._config.data and self._in_era(self._config.data, DATA)
            if not (data and data.files):
                raise ConfigError(f"{self._name}: give its files, or those of [data]")
            changes: dict[str, Any] = {"files": data.files, "datasets": data.datasets}
            changes["settings"] = self._overridden(data.settings, control.settings)
            own = control.model_copy(update=changes)
        yield self._piece(Role.MAIN, self._name, own)

        for number, written in enumerate(control.subtract, 1):
            label = written if isinstance(written, str) else f"sample {number}"
            title = f"{self._name}, less {label}"
            sample = self._config.samples[written] if isinstance(written, str) else written
            if simulated := self._in_era(sample, title):
                changes = {
                    "hook": control.hook or simulated.hook,
                    "settings": self._overridden(simulated.settings, control.settings),
                }
                entry = simulated.model_copy(update=changes)
                yield self._piece(Role.SUBTRACTED, title, entry, label)

    def _alternatives(self, nominal: SampleConfig) -> Iterator[Piece]:
        for name, variation in self._config.variations.alternatives.items():
            if not variation.applies_to(Place(self._name, self._era)):
                continue
            for side in SIDES:
                title = f"{name}.{side}"
                written = getattr(variation, side)
                if written and (entry := self._in_era(written, title)):
                    if self._config.is_simulated(self._name) and entry.files:
                        entry = self._inheriting(entry, nominal)
                    yield self._piece(Role.ALTERNATIVE, title, entry, name, side)


def _check_piece(config: TemplateConfig, piece: Piece) -> None:
    """Refuse a table that lacks its events, or has a key that its role cannot use."""
    entry = piece.entry
    is_of_signal = piece.sample in config.all_signals
    if is_of_signal and not entry.files:
        raise ConfigError(f"{piece.title}: give its files")
    if not (entry.files or entry.histogram):
        raise ConfigError(f"{piece.title}: give either files or a histogram")
    if entry.histogram:
        regions = config.all_regions
        named = entry.histogram if isinstance(entry.histogram, dict) else list(regions)[:1]
        if set(named) != set(regions):
            listed = ", ".join(map(repr, regions))
            raise ConfigError(f"{piece.title} needs one histogram for each of {listed}")
    for k_factor in entry.k_factors if isinstance(entry, SimulatedConfig) else ():
        require_components(config, f"{piece.title}: k_factors", k_factor.states)
        if k_factor.states and piece.role is Role.SUBTRACTED:
            raise ConfigError(
                f"{piece.title}: is not split into states in a control sample, so its k_factors "
                "cannot name any. In `subtract`, describe it by a table with its files, "
                "cross_section and k_factors for all states."
            )
        if k_factor.states and not is_of_signal:
            raise ConfigError(f"{piece.title}: has no states, so its k_factors cannot name any")


def _without_signal_settings(config: TemplateConfig, settings: dict[str, Any]) -> dict[str, Any]:
    return {key: settings[key] for key in settings if key not in config.templating.signal_only}


def is_split(config: TemplateConfig, piece: Piece) -> bool:
    """Tell whether a piece's events are split into components by their weights."""
    return piece.sample in config.all_signals and piece.role is not Role.DIRECT


def settings_of(config: TemplateConfig, piece: Piece) -> dict[str, Any]:
    """Return the analysis's settings for a piece. Only one that is split is marked as a process."""
    overridden = config.analysis_type.settings_type.overridden
    common = config.settings
    if piece.era is not None:
        era = config.eras[piece.era]
        common = overridden({**common, "sqrt_s": era.sqrt_s}, era.settings)
    role = dict(config.templating.signal_settings)
    own = piece.entry.settings
    if is_split(config, piece):
        assert isinstance(piece.entry, SimulatedConfig)
        process = piece.entry.process or own.get("process") or config.process_of(piece.sample)
        if process:
            role["process"] = process
    else:
        common = _without_signal_settings(config, common)
        role = dict.fromkeys(role)
        if piece.role is Role.SUBTRACTED:
            own = _without_signal_settings(config, own)
    return overridden(common, own) | role | {"is_data": piece.is_data}
