"""The one coffea processor that runs any analysis."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import awkward as ak
import numpy as np
from coffea.processor import ProcessorABC

from coffea_pol.core.analysis import (
    OBJECT_NAMES,
    SOURCE_INDEX,
    Analysis,
    Evaluation,
    Events,
    Objects,
    as_arrays,
    metadata_of,
)
from coffea_pol.core.columns import Status
from coffea_pol.core.errors import ConfigError
from coffea_pol.core.histograms import histogram
from coffea_pol.core.sums import category_sums
from coffea_pol.inputs.whole_weights import normalising_factors, require_generator_weight_once

Hook = Callable[[ak.Array], Mapping[str, Any]]


class AnalysisProcessor(ProcessorABC):
    """Gives `{dataset: totals}`; `docs/python.md` lists the totals.

    `hook(events)` returns a dict of the user's objects. An option named for an object is a
    function that returns that one. Other options are the analysis's settings.
    """

    analysis_type: ClassVar[type[Analysis]]

    def __init__(self, *, hook: Hook | None = None, **options: Any) -> None:
        makers = {name: options.pop(name, None) for name in self.analysis_type.object_names}
        self.analysis, self.hook = self.analysis_type(options), hook
        self.makers = {name: maker for name, maker in makers.items() if maker is not None}
        for name, function in {**self.makers, "hook": hook or dict}.items():
            if not callable(function):
                raise ConfigError(f"{name}: a processor needs a function of the events here")

    def process(self, events: ak.Array) -> dict[str, Any]:
        return {metadata_of(events).get("dataset", "events"): self.totals(self.evaluate(events))}

    def provenance(self) -> dict[str, Any]:
        """Whatever decides the totals besides the settings and the hook."""
        return self.analysis.provenance()

    def postprocess(self, accumulator: Any) -> Any:
        return accumulator

    def evaluate(self, events: Events) -> Evaluation:
        given = self._given(events)
        objects = as_arrays(given)
        evaluation = self.analysis.evaluate(events, objects)
        chunk = evaluation.chunk
        chunk.require_factors()
        chunk.normalised_by = normalising_factors(given.get("weights"))
        if objects and not metadata_of(events).get("entrystart"):  # once for each file
            require_generator_weight_once(events, chunk, objects, self.objects)
        return evaluation

    def objects(self, events: ak.Array) -> Objects:
        """Call the hook and the other functions of the events, for the user's own objects."""
        return as_arrays(self._given(events))

    def _given(self, events: ak.Array) -> dict[str, Any]:
        if not (self.hook or self.makers):
            return {}
        for name in self.analysis.settings.collections():
            if name in events.fields and events[name].fields:
                index = ak.local_index(events[name], axis=1)
                events = ak.with_field(events, index, (name, SOURCE_INDEX))
        returned = self.hook(events) if self.hook else {}
        if not isinstance(returned, Mapping) or set(returned) - set(OBJECT_NAMES):
            found = list(returned) if isinstance(returned, Mapping) else type(returned).__name__
            raise ConfigError(
                f"the hook must return a dict with keys among {', '.join(OBJECT_NAMES)}; "
                f"it gave {found}"
            )
        wanted = *self.analysis.object_names, "columns"
        given = {name: value for name, value in returned.items() if name in wanted}
        return given | {name: make(events) for name, make in self.makers.items()}

    def totals(self, evaluation: Evaluation) -> dict[str, Any]:
        chunk, cutflow = evaluation.chunk, evaluation.cutflow
        # An event whose weight is not finite has a status, and must not spoil the sums.
        weights, generated = (
            np.where(np.isfinite(w), w, 0) for w in (chunk.weights, chunk.generator_weights)
        )
        selected = weights[cutflow.alive]
        names = ["all", *evaluation.categories]
        matrix = np.stack([selected, *(selected * f for f in evaluation.categories.values())], 1)
        return {
            "events_read": len(weights),
            "events_selected": len(selected),
            "generator_sumw": float(generated.sum()),
            "generator_sumw2": float(np.square(generated).sum()),
            "cutflow": cutflow.totals(weights),
            "status": {
                name: _status_counts(columns.status) for name, columns in evaluation.columns.items()
            },
            "unscored": cutflow.unscored(chunk.weights),
            "sums": category_sums(names, matrix),
            "histograms": {
                name: histogram(name, binning, values, names, matrix)
                for name, binning in self.analysis.binnings.items()
                if (values := evaluation.observable(name)) is not None
            },
            "sqrt_s": set(np.unique(chunk.sqrt_s).tolist()),
            "level": {chunk.level},
            "notes": {*evaluation.notes, *chunk.notes},
            "choices": set(map(tuple, chunk.choices)),
        }


def _status_counts(status: np.ndarray) -> dict[str, int]:
    counts = np.bincount(status, minlength=len(Status))
    return {cause.name.lower(): int(counts[cause]) for cause in Status}
