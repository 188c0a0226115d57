"""The processor that sums a sample's events in the cells, for every state and variation."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from coffea_pol.core.analysis import Evaluation
from coffea_pol.core.arrays import Array
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.inputs.source import Source
from coffea_pol.templates.event_weights import pdf_factors, scale_factors
from coffea_pol.templates.observables import values_of
from coffea_pol.templates.shifts import shifted
from coffea_pol.templates.spec import Filling, Shift
from coffea_pol.zz import uncertainties
from coffea_pol.zz.analysis import Scored, ZZAnalysis, ZZEvaluation
from coffea_pol.zz.constants import STATES

NOMINAL = "nominal"
# The columns of the signal's sums. Any other sample has only the last.
CATEGORIES = (*STATES, "interference", "other", "all")


class TemplateProcessor(AnalysisProcessor):
    """Adds `pilot` to the totals, or else these:

    - `sums`, by variation: (cells, categories); and `products`, the nominal Σ w_a w_b in each cell;
    - for the signal `fiducial`, by theory variation: (categories,); and `fiducial_products`;
    - `unplaced`, for the nominal and each shift: the events within the cuts that are in no bin.
    """

    analysis_type = ZZAnalysis
    analysis: ZZAnalysis

    def __init__(self, filling: Filling, **options: Any) -> None:
        super().__init__(**options)
        self.filling = filling
        for name, variation in filling.weights.items():
            if variation.replaces not in (None, *self.analysis.settings.weight_branches):
                raise ConfigError(f"{name}: replaces {variation.replaces}, not in weight_branches")

    def provenance(self) -> dict[str, Any]:
        return {**super().provenance(), "filling": json.loads(self.filling.model_dump_json())}

    def totals(self, evaluation: Evaluation) -> dict[str, Any]:
        assert isinstance(evaluation, ZZEvaluation)
        own = _Chunk(self, evaluation).totals()
        variations = {f"the variation {name}" for name in own.get("sums", ())}
        return {
            **super().totals(evaluation),
            "histograms": {},
            "templates": own,
            "columns": variations,
        }


class _Selection(NamedTuple):
    source: Source
    selected: Scored
    cutflow: Cutflow


def _unplaced(cutflow: Cutflow, weights: Array, without_value: Array) -> dict[str, Any]:
    """Count the events without a score, and these with a column that is not finite."""
    counts = cutflow.unscored(weights)
    if without_value.size:
        counts["events"] += without_value.size
        counts["weight"] += float(np.abs(weights[without_value]).sum())
        counts["causes"].add("a column of the observable or of a region is not finite")
    return counts


class _Chunk:
    def __init__(self, processor: TemplateProcessor, evaluation: ZZEvaluation) -> None:
        self._processor, self._evaluation = processor, evaluation
        self._analysis = processor.analysis
        self._filling = filling = processor.filling
        self._source = source = evaluation.chunk
        self._nominal = _Selection(source, evaluation.selected, evaluation.cutflow)
        self._unusable_variations = 0
        self._unplaced: dict[str, dict[str, Any]] = {}
        self._k = np.ones(source.count)
        for name in filling.k_factors:
            self._k *= self._factor(name)
        if not np.isfinite(self._k).all():
            raise InputError(f"{source.origin}: a k-factor is not finite")
        self._weights = source.weights * self._k
        self._shares = np.ones((source.count, 1))
        if filling.signal:
            self._ratios = self._true_ratios()
            self._shares = self._shares_of(self._ratios)

    def _factor(self, column: str) -> Array:
        """Read a column that multiplies the event weight."""
        values = self._source.column(column)
        self._source.require_factor(column, values, "Give it as a ratio to the nominal weight.")
        return values

    def _true_ratios(self) -> Array:
        truth = self._evaluation.truth
        if truth is None:
            raise InputError(f"{self._source.origin}: is the signal, and must be simulation")
        if missing := [state for state in STATES if state not in truth.columns.values]:
            raise ConfigError(f"{self._source.origin}: its weights lack the state {missing[0]}")
        return np.array([truth.columns.values[state] for state in STATES], float)

    def _shares_of(self, ratios: Array) -> Array:
        """(events, categories), from the ratios of the labelled events."""
        assert self._evaluation.truth is not None
        labelled = self._evaluation.truth.columns.good
        shares = np.zeros((len(labelled), len(CATEGORIES)))
        shares[labelled, : len(STATES) + 1] = np.column_stack([*ratios, 1 - ratios.sum(axis=0)])
        shares[:, -2], shares[:, -1] = ~labelled, 1
        return shares

    def _placed(self, variation: str, selection: _Selection) -> tuple[Array, Array, Array]:
        """Find the events that lie in a region, which one, and their values along the axes."""
        source, selected, cutflow = selection
        filling = self._filling
        rows = np.flatnonzero(selected.columns.good)
        names = {*filling.axes, *(name for region in filling.regions.values() for name in region)}
        values = {name: values_of(name, source, selected) for name in sorted(names)}
        finite = np.isfinite(list(values.values())).all(axis=0)
        inside = np.tile(finite, (len(filling.regions), 1))
        for passes, region in zip(inside, filling.regions.values(), strict=True):
            for name, wanted in region.items():
                passes &= (values[name] >= wanted.min) & (values[name] <= wanted.max)
        if (twice := np.flatnonzero(inside.sum(axis=0) > 1)).size:
            both = np.array(list(filling.regions))[inside[:, twice[0]]]
            raise ConfigError(
                f"the regions {both[0]} and {both[1]} overlap, so events would count twice"
            )
        self._unplaced[variation] = _unplaced(cutflow, source.weights, rows[~finite])
        kept = inside.any(axis=0)
        axes = np.column_stack([values[name][kept] for name in filling.axes])
        return rows[kept], inside.argmax(axis=0)[kept], axes

    def _in_cells(
        self, variation: str, selection: _Selection
    ) -> tuple[Array, scipy.sparse.csr_array]:
        """Those events, and the matrix that sums their values in each cell."""
        rows, regions, axes = self._placed(variation, selection)
        cells, first = np.empty(len(rows), int), 0
        for number, grid in enumerate(self._filling.grids or ()):
            cells[regions == number] = first + grid.cells(axes[regions == number])
            first += grid.size
        entries = np.ones(len(rows)), (cells, np.arange(len(rows)))
        return rows, scipy.sparse.csr_array(entries, shape=(first, len(rows)))

    def totals(self) -> dict[str, Any]:
        if self._filling.grids is None:
            rows, regions, axes = self._placed(NOMINAL, self._nominal)
            weights = self._weights[rows]
            pilot = np.column_stack([regions, weights, self._shares[rows, 0], axes])
            return {"pilot": [pilot], "unplaced": self._unplaced}
        theory, others = self._factors()
        shares = {NOMINAL: self._shares, **self._method_variations()}
        totals = self._sums(shares, theory, others) if self._filling.grids else {}
        if self._filling.signal:
            totals |= self._fiducial_sums(shares, theory)
        return totals | {"unplaced": self._unplaced, "unusable": self._unusable_variations}

    def _factors(self) -> tuple[dict[str, Array], dict[str, Array]]:
        """The theory variations as factors, and the others as whole event weights."""
        source, filling = self._source, self._filling
        theory = scale_factors(source, filling.scale) | (pdf_factors(source) if filling.pdf else {})
        others = {}
        for name, variation in filling.weights.items():
            for side, column in (("up", variation.up), ("down", variation.down)):
                if column and variation.theory:
                    theory[f"weights/{name}/{side}"] = self._factor(column)
                elif column:
                    base = source.weights_without(variation.replaces) * self._k
                    others[f"weights/{name}/{side}"] = base * self._factor(column)
        return theory, others

    def _or_nominal(self, varied: Array, nominal: Array) -> Array:
        unusable = ~np.isfinite(varied)
        self._unusable_variations += int(unusable.sum())
        return np.where(unusable, nominal, varied)

    def _method_variations(self) -> dict[str, Array]:
        truth = self._evaluation.truth
        if not (self._filling.method and truth and self._evaluation.has_one_loop):
            return {}
        m4l, cos_theta, pt4l = (truth.features[k][truth.rows] for k in ("m4l", "cos_theta", "pt4l"))
        return {
            "one_loop/up": self._shares_of(
                uncertainties.without_one_loop(self._ratios, m4l, cos_theta)
            ),
            "nonclosure/up": self._shares_of(
                uncertainties.as_directly_simulated(self._ratios, pt4l)
            ),
        }

    def _sums(
        self, shares: Mapping[str, Array], theory: Mapping[str, Array], others: Mapping[str, Array]
    ) -> dict[str, Any]:
        rows, summing = self._in_cells(NOMINAL, self._nominal)
        weights, own = self._weights[rows], self._shares[rows]
        sums = {name: summing @ (weights[:, None] * s[rows]) for name, s in shares.items()}
        varied = {name: weights * factor[rows] for name, factor in theory.items()}
        for name, found in (varied | {name: w[rows] for name, w in others.items()}).items():
            sums[name] = summing @ (self._or_nominal(found, weights)[:, None] * own)
        weighted = weights[:, None] * own
        products = np.stack([summing @ (weighted * w[:, None]) for w in weighted.T], axis=1)
        for name, variation in self._filling.momenta.items():
            for side, shift in (("up", variation.up), ("down", variation.down)):
                if shift:
                    key = f"momenta/{name}/{side}"
                    sums[key] = self._shifted_sums(key, shift)
        return {"sums": sums, "products": products}

    def _shifted_sums(self, variation: str, shift: Shift) -> Array:
        """Select and score again. The theory's factors and the true ratios stay as they are."""
        source, leptons = shifted(self._processor, self._source, shift)
        # A shift of the leptons changes neither the beams nor the kind of sample.
        source.sqrt_s = self._source.sqrt_s
        selected, cutflow = self._analysis.scored(source, leptons, self._evaluation.model)
        rows, summing = self._in_cells(variation, _Selection(source, selected, cutflow))
        weights = (source.weights * self._k)[rows]
        return summing @ (weights[:, None] * self._shares[rows])

    def _fiducial_sums(
        self, shares: Mapping[str, Array], theory: Mapping[str, Array]
    ) -> dict[str, Any]:
        """With the generator's weight alone: masks and scale factors describe the detector."""
        source, origin = self._source, self._evaluation.label_origin
        weights = source.generator_weights * self._k
        passes = self._analysis.fiducial(source, origin, self._filling.fiducial)
        rows = np.flatnonzero(passes & np.isfinite(weights))
        weights, own = weights[rows], self._shares[rows]
        sums = {name: weights @ s[rows] for name, s in shares.items()}
        for name, factor in theory.items():
            sums[name] = np.where(np.isfinite(factor[rows]), weights * factor[rows], weights) @ own
        weighted = weights[:, None] * own
        return {"fiducial": sums, "fiducial_products": weighted.T @ weighted}
