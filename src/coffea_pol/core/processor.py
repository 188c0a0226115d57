"""The one coffea processor, which runs any analysis."""

import abc
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import awkward as ak
import numpy as np
from coffea.processor import ProcessorABC

from coffea_pol.core.analysis import AnyAnalysis, Evaluation, Reconstruction
from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Columns, Status
from coffea_pol.core.errors import ConfigError, SettingsError
from coffea_pol.core.histograms import histogram
from coffea_pol.core.objects import (
    OBJECT_NAMES,
    SOURCE_INDEX,
    WHOLE_WEIGHTS,
    Events,
    Objects,
    as_arrays,
    metadata_of,
)
from coffea_pol.core.shifting import require_repeatable_hook, shifted_source
from coffea_pol.core.sums import category_sums
from coffea_pol.inputs.shifts import NamedShifts, Shift
from coffea_pol.inputs.source import Source
from coffea_pol.inputs.whole_weights import normalising_factors, require_generator_weight_once

Hook = Callable[[ak.Array], Mapping[str, Any]]
_NOT_SHIFTED = "The shifts were not applied: they are for simulation, and these events are data."


class ShiftedChunk(NamedTuple):
    """What is kept of a chunk under one shift: its sets of columns, and its totals."""

    columns: dict[str, Columns]
    totals: dict[str, Any]


@dataclass(frozen=True)
class ProcessedChunk(Evaluation[Any, Any]):
    """A chunk as it is, and under each of a processor's shifts, by their names."""

    shifted: dict[str, ShiftedChunk]


class Collector(abc.ABC):
    """Gathers templates, training events or the like from each chunk, in place of histograms."""

    @abc.abstractmethod
    def collect(
        self, processor: "AnalysisProcessor", evaluation: Evaluation[Any, Any]
    ) -> dict[str, Any]:
        """Return what is kept of a chunk, as values that coffea's `accumulate` can add."""

    def provenance(self) -> dict[str, Any]:
        """Describe what decides the collected values besides the analysis."""
        return {}


class AnalysisProcessor(ProcessorABC):
    """Runs an analysis over chunks of events, and gives their totals.

    Args:
        analysis_type: The analysis.
        hook: A function of the events that returns a dict of the user's own objects.
        collector: What else to gather from each chunk.
        shifts: By name, shifts of the momenta under which to select and score again.
        **options: The analysis's settings. An option that is named for an object, such as
            `muons`, is a function of the events that returns that object.
    """

    def __init__(
        self,
        analysis_type: type[AnyAnalysis],
        /,
        *,
        hook: Hook | None = None,
        collector: Collector | None = None,
        shifts: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        makers = {name: options.pop(name, None) for name in analysis_type.object_names}
        self.analysis = analysis_type(options)
        self.hook = hook
        self.collector = collector
        self.makers = {name: maker for name, maker in makers.items() if maker is not None}
        for name, function in {**self.makers, "hook": hook}.items():
            if function is not None and not callable(function):
                raise ConfigError(f"{name}: a processor needs a function of the events here")
        if shifts and collector:
            raise SettingsError.of("shifts is for the commands that write friend files")
        self.shifts = NamedShifts.parse({"shifts": shifts}).shifts if shifts else {}
        for name, shift in self.shifts.items():
            if unused := set(shift.names) - set(analysis_type.object_names):
                raise SettingsError.of(
                    f"shifts.{name}: the analysis {analysis_type.name} uses no {min(unused)}"
                )

    def process(self, events: ak.Array) -> dict[str, Any]:
        """Select and score a chunk. A dataset's metadata may give its `process` and `sqrt_s`.

        Args:
            events: The chunk.

        Returns:
            Under the name of its dataset, a dict that coffea can add up.

            - `events_read` and `events_selected` are counts.
            - `generator_sumw` and `generator_sumw2` sum `genWeight` and its square over those read.
            - `cutflow` has each cut's `events` and `sumw`, and `status` the events by status.
            - `unscored` counts the events that pass the cuts and have no score, with the causes.
            - `sums` has each category's `sumw`, `sumw2` and `overlap`, for the errors of fractions.
            - `histograms` has a `hist.Hist` for each observable, with an axis `category`.
            - `shifted` has those four again for each of the `shifts`.
            - `calibration` has the sums behind a pairing's purity against its score.
            - `sqrt_s`, `level`, `notes` and `choices` are sets of what was used and noticed.
        """
        dataset = metadata_of(events).get("dataset", "events")
        return {dataset: self.totals(self.evaluate(events))}

    def postprocess(self, accumulator: Any) -> Any:
        """Return the totals as they are."""
        return accumulator

    def provenance(self) -> dict[str, Any]:
        """Describe what decides the totals besides the settings and the hook."""
        of_collector = self.collector.provenance() if self.collector else {}
        shifts = {name: shift.model_dump() for name, shift in self.shifts.items()}
        return self.analysis.provenance() | of_collector | ({"shifts": shifts} if shifts else {})

    def evaluate(self, events: Events) -> ProcessedChunk:
        """Run the user's functions and then the analysis on a chunk, and check its weights."""
        returned = self._call_user_functions(events)
        objects = as_arrays(returned)
        evaluation = self.analysis.evaluate(events, objects)
        source = evaluation.source
        source.require_factors()
        if WHOLE_WEIGHTS in objects:
            source.user_weights = returned["weights"]
        source.normalised_by = normalising_factors(returned.get("weights"), source)
        if objects and not metadata_of(events).get("entrystart"):  # once for each file
            require_generator_weight_once(events, source, objects, self.objects)
        shifted = self._under_shifts(source)
        return ProcessedChunk(source, evaluation.reconstruction, evaluation.truth, shifted)

    def _under_shifts(self, source: Source) -> dict[str, ShiftedChunk]:
        """Select and score simulated events under each shift. The truth is not made again."""
        if not self.shifts:
            return {}
        if not source.simulated:
            source.notes.append(_NOT_SHIFTED)
            return {}
        if not source.metadata.get("entrystart"):  # once for each file
            require_repeatable_hook(self, source)
        return {name: self._under_shift(source, shift) for name, shift in self.shifts.items()}

    def _under_shift(self, nominal: Source, shift: Shift) -> ShiftedChunk:
        source = shifted_source(self, nominal, shift)
        reconstruction = self.analysis.reconstruct(source)
        cutflow = reconstruction.cutflow
        weights = _finite_or_zero(source.weights)[cutflow.alive, None]
        totals = {
            "events_selected": len(weights),
            "unscored": cutflow.unscored(source.weights),
            "sums": category_sums(["all"], weights),
            "histograms": self._histograms(reconstruction, ["all"], weights),
        }
        return ShiftedChunk(reconstruction.columns, totals)

    def objects(self, events: ak.Array) -> Objects:
        """Call the hook and the other functions of the events, for the user's own objects."""
        return as_arrays(self._call_user_functions(events))

    def _call_user_functions(self, events: ak.Array) -> dict[str, Any]:
        """Return the objects that this analysis takes, as the user's functions made them."""
        if not (self.hook or self.makers):
            return {}
        for name in self.analysis.settings.collections():
            if name in events.fields and events[name].fields:
                index = ak.local_index(events[name], axis=1)
                events = ak.with_field(events, index, (name, SOURCE_INDEX))
        returned = self.hook(events) if self.hook else {}
        if not isinstance(returned, Mapping) or set(returned) - set(OBJECT_NAMES):
            shown = list(returned) if isinstance(returned, Mapping) else type(returned).__name__
            raise ConfigError(
                f"the hook must return a dict with keys among {', '.join(OBJECT_NAMES)}; "
                f"it gave {shown}"
            )
        wanted = *self.analysis.object_names, "columns"
        from_hook = {name: value for name, value in returned.items() if name in wanted}
        return from_hook | {name: make(events) for name, make in self.makers.items()}

    def totals(self, evaluation: ProcessedChunk) -> dict[str, Any]:
        """Sum a chunk: its counts, its cutflow, and each category's weights and histograms."""
        source = evaluation.source
        cutflow = evaluation.cutflow
        weights = _finite_or_zero(source.weights)
        generator_weights = _finite_or_zero(source.generator_weights)
        selected = weights[cutflow.alive]
        categories = ["all", *evaluation.categories]
        of_categories = (selected * factor for factor in evaluation.categories.values())
        matrix = np.stack([selected, *of_categories], axis=1)
        collected = self.collector.collect(self, evaluation) if self.collector else {}
        forecasts = evaluation.truth.forecasts if evaluation.truth else None
        return {
            "events_read": len(weights),
            "events_selected": len(selected),
            "generator_sumw": float(generator_weights.sum()),
            "generator_sumw2": float(np.square(generator_weights).sum()),
            "cutflow": cutflow.totals(weights),
            "status": {
                name: _status_counts(columns.status) for name, columns in evaluation.columns.items()
            },
            "unscored": cutflow.unscored(source.weights),
            "sums": category_sums(categories, matrix),
            "histograms": self._histograms(evaluation.reconstruction, categories, matrix),
            "calibration": forecasts.sums(selected) if forecasts else {},
            "shifted": {name: chunk.totals for name, chunk in evaluation.shifted.items()},
            "sqrt_s": set(np.unique(source.sqrt_s).tolist()),
            "level": {source.level},
            "notes": set(source.notes),
            "choices": set(map(tuple, source.choices)),
            **collected,
        }

    def _histograms(
        self, reconstruction: Reconstruction, categories: list[str], weights: Array
    ) -> dict[str, Any]:
        """Fill each observable that the model gives, with weights of shape (events, categories)."""
        if self.collector:
            return {}
        histograms = {}
        for name, binning in self.analysis.binnings.items():
            values = reconstruction.observable(name)
            if values is not None:
                histograms[name] = histogram(name, binning, values, categories, weights)
        return histograms


def _finite_or_zero(weights: Array) -> Array:
    """Keep an event whose weight is not finite, and which so has a status, out of the sums."""
    return np.where(np.isfinite(weights), weights, 0)


def _status_counts(status: Array) -> dict[str, int]:
    counts = np.bincount(status, minlength=len(Status))
    return {cause.name.lower(): int(counts[cause]) for cause in Status}
