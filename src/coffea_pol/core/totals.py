"""What chunks, files and datasets add up to."""

import copy
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import hist
import numpy as np
from coffea.processor import accumulate

from coffea_pol.core.analysis import Evaluation
from coffea_pol.core.arrays import Array
from coffea_pol.inputs.source import Choice

# Two files that share a fraction f of the larger one's events then share a mark, but for a chance
# of about (1 − f)^32. A copy, a conversion, or a merged file beside all its parts is always found.
_MARKS_KEPT = 32
# An odd number with well-mixed bits, from the golden ratio.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class UsedModel(NamedTuple):
    """A model that scored events, with the key under which a summary gives it."""

    key: str
    name: str
    sha256: str


@dataclass
class Totals:
    """The sums over some events, and what is known of them. `+` gives those of both sets.

    Attributes:
        events_read: The number of events.
        events_selected: The number of those with the status 0.
        generator_sumw: The sum of the generator's weights.
        generator_sumw2: The sum of their squares.
        cutflow: For each cut, the `events` that pass it and their `sumw`.
        status: For each set of columns, the number of events with each status.
        unscored: What `Cutflow.unscored` counted. It is empty in the outputs of 0.3.0.
        sums: For each category, `sumw`, `sumw2` and `overlap` of the selected events.
        histograms: The selected events' histograms, by observable.
        calibration: What `Forecasts.sums` gave, if the scores could be judged.
        shifted: For each shift, its `events_selected`, `unscored`, `sums` and `histograms`.
        level: The level of the particles that the selection saw.
        simulated: Whether the events have generator weights.
        unskimmed: Whether their format holds every generated event.
        sqrt_s: The collision energies, in GeV.
        notes: What the user should know.
        choices: The settings that were left to the input.
        columns: The output columns, as `Set.column`.
        models: The models that scored the events.
        leptons: The lepton collections that the input has.
        normalised_by: The parts of the user's weights that already scale to a luminosity.
        hook_files: The path and the SHA-256 of each file that the hook opened.
        marks: The smallest hashes of each file's selected events, to find them in another file.
        numbered_marks: The same from the events' numbers, with all else too in simulation.
        collected: Whatever else the processor returned, by its keys.
    """

    events_read: int = 0
    events_selected: int = 0
    generator_sumw: float = 0.0
    generator_sumw2: float = 0.0
    cutflow: dict[str, dict[str, float]] = field(default_factory=dict)
    status: dict[str, dict[str, int]] = field(default_factory=dict)
    unscored: dict[str, Any] = field(default_factory=dict)
    sums: dict[str, dict[str, float]] = field(default_factory=dict)
    histograms: dict[str, hist.Hist] = field(default_factory=dict)
    calibration: dict[str, Array] = field(default_factory=dict)
    shifted: dict[str, dict[str, Any]] = field(default_factory=dict)
    level: str = "reco"
    simulated: bool = False
    unskimmed: bool = False
    sqrt_s: set[float] = field(default_factory=set)
    notes: set[str] = field(default_factory=set)
    choices: set[Choice] = field(default_factory=set)
    columns: set[str] = field(default_factory=set)
    models: set[UsedModel] = field(default_factory=set)
    leptons: set[str] = field(default_factory=set)
    normalised_by: set[str] = field(default_factory=set)
    hook_files: set[tuple[str, str]] = field(default_factory=set)
    marks: list[int] = field(default_factory=list)
    numbered_marks: list[int] = field(default_factory=list)
    collected: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Read a processor's totals, or stored ones. There a single value is a set, so it adds."""
        names = {entry.name for entry in dataclasses.fields(cls)} - {"collected"}
        values = {key: value for key, value in stored.items() if key in names}
        values["level"] = min(stored.get("level", {"reco"}))
        values["simulated"] = any(stored.get("simulated", {False}))
        values["unskimmed"] = all(stored.get("unskimmed", {False}))
        values["choices"] = {Choice(*choice) for choice in stored.get("choices", ())}
        values["models"] = {UsedModel(*model) for model in stored.get("models", ())}
        collected = {key: value for key, value in stored.items() if key not in names}
        return cls(**values, collected=collected)

    @classmethod
    def of_chunk(
        cls, sums: Mapping[str, Any], evaluation: Evaluation[Any, Any], identifying: Sequence[str]
    ) -> Self:
        """Join a processor's `sums` with what a run needs to compare and normalise its files."""
        source = evaluation.source
        totals = cls.from_dict(sums)
        totals.simulated = source.simulated
        totals.unskimmed = source.unskimmed
        totals.leptons = {"electrons", "muons"} - source.absent_leptons
        totals.normalised_by = set(source.normalised_by)
        totals.marks, totals.numbered_marks = _marks_of(evaluation, identifying)
        for prefix, column_set in evaluation.columns.items():
            totals.columns |= {f"{prefix}.{name}" for name in column_set.values}
        for key, model in evaluation.models.items():
            totals.models.add(UsedModel(key=key, name=model["name"], sha256=model["sha256"]))
        return totals

    @classmethod
    def of_no_events(cls, *, simulated: bool) -> Self:
        """Make the totals of an empty file that does not show what its events would have been."""
        return cls(
            cutflow={"read": {"events": 0, "sumw": 0.0}},
            sums={"all": {"sumw": 0.0, "sumw2": 0.0, "overlap": 0.0}},
            simulated=simulated,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the form that `from_dict` reads."""
        stored = dict(vars(self))
        collected = stored.pop("collected")
        for name in _SINGLE_VALUES:
            stored[name] = {stored[name]}
        return stored | collected

    def describe_models(self) -> dict[str, dict[str, str]]:
        """Return the models that scored these events, as an output records them."""
        return {m.key: {"name": m.name, "sha256": m.sha256} for m in sorted(self.models)}

    def thin_marks(self) -> None:
        """Reduce the marks of several chunks to those of all their events together."""
        self.marks = sorted(self.marks)[:_MARKS_KEPT]
        self.numbered_marks = sorted(self.numbered_marks)[:_MARKS_KEPT]

    def __iadd__(self, other: Self) -> Self:
        for name, value in vars(other).items():
            if name not in _SINGLE_VALUES:
                setattr(self, name, accumulate([value], getattr(self, name)))
        self.level = min(self.level, other.level)
        self.simulated = self.simulated or other.simulated
        self.unskimmed = self.unskimmed and other.unskimmed
        return self

    def __add__(self, other: Self) -> Self:
        total = copy.deepcopy(self)
        total += other
        return total


_SINGLE_VALUES = ("level", "simulated", "unskimmed")


def add_up(parts: Iterable[Totals]) -> Totals:
    """Add the totals of files or of jobs, in their order.

    An empty file may be of another kind than the rest, so it counts only if all are empty.
    """
    total = None
    for part in parts:
        if total is None or (part.events_read and not total.events_read):
            total = copy.deepcopy(part)
        elif part.events_read:
            total += part
    return total or Totals()


def _marks_of(
    evaluation: Evaluation[Any, Any], observables: Sequence[str]
) -> tuple[list[int], list[int]]:
    """Return the selected events' marks: from these observables, and from their numbers."""
    source = evaluation.source
    selected = np.flatnonzero(evaluation.cutflow.alive)
    kinematics = [_bits(evaluation.reconstruction.observable(name)) for name in observables]
    marks = _smallest_hashes(kinematics, len(selected))
    identity = source.identity()
    if not {"run", "luminosityBlock", "event"} <= set(identity):
        return marks, []
    numbers = [identity[name][selected].astype(np.uint64) for name in sorted(identity)]
    # A collision keeps its numbers when it is reconstructed again. Simulated samples reuse theirs,
    # and a counter-event may repeat all of its event but the weight.
    if source.stored_weights() is not None:
        numbers += [*kinematics, _bits(source.generator_weights[selected])]
    return marks, _smallest_hashes(numbers, len(selected))


def _bits(values: Any) -> Array:
    """Return the bits of numbers in single precision, in which all formats agree."""
    return np.asarray(values, np.float32).view(np.uint32)


def _smallest_hashes(columns: Sequence[Array], count: int) -> list[int]:
    """Hash each event's values in these columns of unsigned integers, and return the smallest."""
    hashes = np.zeros(count, np.uint64)
    for column in columns:
        hashes ^= column
        hashes *= _MIXER
        hashes ^= hashes >> np.uint64(29)
    hashes *= _MIXER
    if count > _MARKS_KEPT:
        hashes = np.partition(hashes, _MARKS_KEPT)[:_MARKS_KEPT]
    return sorted(hashes.tolist())
