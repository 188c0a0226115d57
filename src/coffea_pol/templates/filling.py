"""The collector that sums a sample's events in the cells, for every component and variation."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from coffea_pol.core.analysis import AnyAnalysis, Evaluation, Reconstruction, Shares
from coffea_pol.core.arrays import Array
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.core.processor import AnalysisProcessor, Collector
from coffea_pol.inputs.shifts import Shift
from coffea_pol.inputs.source import Source
from coffea_pol.templates.event_weights import pdf_factors, scale_factors
from coffea_pol.templates.observables import values_of
from coffea_pol.templates.shifts import require_repeatable_hook, shifted_source
from coffea_pol.templates.spec import NOMINAL, Filling

# Shares may have been computed in single precision.
_ROUNDING_OF_SHARES = 1e-4


class TemplateCollector(Collector):
    """Collects `templates`: a `pilot` if there are no grids yet, and otherwise these sums.

    - `sums`, by variation, of shape (cells, categories); and `products`, the nominal Σ w_a w_b.
    - For a signal `fiducial`, by theory variation, of shape (categories,); and `fiducial_products`.
    - `unplaced`, for the nominal and each shift: the events within the cuts that are in no bin.

    A signal's categories are its components and then the whole. Other samples have only the whole.
    """

    def __init__(self, filling: Filling) -> None:
        self.filling = filling

    def provenance(self) -> dict[str, Any]:
        return {"filling": json.loads(self.filling.model_dump_json())}

    def collect(
        self, processor: AnalysisProcessor, evaluation: Evaluation[Any, Any]
    ) -> dict[str, Any]:
        if evaluation.source.settings.is_data:
            _require_counts(evaluation.source)
        sums = _ChunkSums(self.filling, processor, evaluation).totals()
        # The files of a dataset must agree in their `columns`, and so in their variations.
        variations = {f"the variation {name}" for name in sums.get("sums", ())}
        return {"templates": sums, "columns": variations}


def template_processor(
    analysis_type: type[AnyAnalysis], filling: Filling, /, **options: Any
) -> AnalysisProcessor:
    """Make the processor of one sample, and check that its variations suit its settings."""
    processor = AnalysisProcessor(analysis_type, collector=TemplateCollector(filling), **options)
    for name, weights in filling.weights.items():
        if weights.replaces not in (None, *processor.analysis.settings.weight_branches):
            raise ConfigError(
                f"{name}: replaces {weights.replaces}, not in weight_branches. With coffea's "
                "Weights, give the varied weight over the nominal one as a column."
            )
    for name, momenta in filling.momenta.items():
        shifted = {*momenta.up.names, *(momenta.down.names if momenta.down else ())}
        if unused := shifted - set(analysis_type.object_names):
            raise ConfigError(f"{name}: the analysis {analysis_type.name} uses no {min(unused)}")
    return processor


def _require_counts(source: Source) -> None:
    """Refuse as data a simulation whose events cannot each count once."""
    weights = source.stored_weights()
    if weights is not None and (weights < 0).any():
        raise InputError(
            f"{source.origin}: is given as data, but is simulation with negative weights. "
            "Pseudo-data must be unweighted."
        )


class _Placed(NamedTuple):
    """The events that lie in a region: their rows, their region's number, and (events, axes)."""

    rows: Array
    regions: Array
    values: Array


def _count_unplaced(cutflow: Cutflow, weights: Array, without_value: Array) -> dict[str, Any]:
    """Count the events without a score, and those with a column that is not finite."""
    counts = cutflow.unscored(weights)
    if without_value.size:
        counts["events"] += without_value.size
        counts["weight"] += float(np.abs(weights[without_value]).sum())
        counts["causes"].add("a column of the observable or of a region is not finite")
    return counts


class _ChunkSums:
    """The sums of one chunk."""

    def __init__(
        self, filling: Filling, processor: AnalysisProcessor, evaluation: Evaluation[Any, Any]
    ) -> None:
        self._filling = filling
        self._processor = processor
        self._analysis = processor.analysis
        self._evaluation = evaluation
        self._source = evaluation.source
        self._unusable_variations = 0
        self._unplaced: dict[str, dict[str, Any]] = {}
        self._k_factor = self._product_of_k_factors()
        self._weights = self._source.weights * self._k_factor
        self._shares = self._nominal_shares()

    def totals(self) -> dict[str, Any]:
        """Return what `TemplateCollector` describes."""
        if self._filling.grids is None:
            return {"pilot": [self._pilot()], "unplaced": self._unplaced}
        theory_factors, varied_weights = self._weight_variations()
        shares = {NOMINAL: self._shares, **self._method_variations()}
        totals: dict[str, Any] = {}
        if self._filling.grids:
            totals |= self._selected_sums(shares, theory_factors, varied_weights)
            totals["sums"] |= self._shifted_sums()
        if self._filling.fiducial is not None:
            totals |= self._fiducial_sums(shares, theory_factors)
        return totals | {"unplaced": self._unplaced, "unusable": self._unusable_variations}

    def _factor(self, column: str) -> Array:
        """Read a column that multiplies the event weight."""
        values = self._source.column(column)
        self._source.require_factor(column, values, "Give it as a ratio to the nominal weight.")
        return values

    def _product_of_k_factors(self) -> Array:
        product = np.ones(self._source.count)
        for name in self._filling.k_factors:
            product *= self._factor(name)
        if not np.isfinite(product).all():
            raise InputError(f"{self._source.origin}: a k-factor is not finite")
        return product

    @property
    def _component_names(self) -> tuple[str, ...]:
        assert self._analysis.templating is not None
        return self._analysis.templating.components.names

    def _nominal_shares(self) -> Array:
        """Return each event's share in each category, as (events, categories)."""
        if self._filling.fiducial is None:
            return np.ones((self._source.count, 1))
        if self._evaluation.truth is None:
            raise InputError(f"{self._source.origin}: is the signal, and must be simulation")
        return self._as_categories(self._evaluation.truth.shares())

    def _as_categories(self, shares: Shares) -> Array:
        """Stack the components' shares and the whole. No event's weight may be lost or doubled."""
        names = self._component_names
        matrix = np.ones((self._source.count, len(names) + 1))
        if set(shares) == set(names) and all(len(each) == len(matrix) for each in shares.values()):
            for column, name in enumerate(names):
                matrix[:, column] = shares[name]
            if np.allclose(matrix[:, :-1].sum(axis=1), 1, atol=_ROUNDING_OF_SHARES):
                return matrix
        raise ConfigError(
            f"{self._source.origin}: the analysis {self._analysis.name} must give the shares of "
            f"{', '.join(names)}, which add up to 1 in every event, selected or not"
        )

    def _method_variations(self) -> dict[str, Array]:
        truth = self._evaluation.truth
        if not (self._filling.method and truth):
            return {}
        varied = truth.variations()
        return {f"{name}/up": self._as_categories(shares) for name, shares in varied.items()}

    def _placed(self, variation: str, source: Source, reconstruction: Reconstruction) -> _Placed:
        """Find the selected events that lie in a region, and count those that have no place."""
        regions = self._filling.regions
        rows = np.flatnonzero(reconstruction.cutflow.alive)
        names = set(self._filling.axes).union(*regions.values())
        values = {
            name: values_of(name, source, reconstruction, self._analysis.observable_names)
            for name in sorted(names)
        }
        finite = np.isfinite(list(values.values())).all(axis=0)
        in_region = np.tile(finite, (len(regions), 1))
        for passes, region in zip(in_region, regions.values(), strict=True):
            for name, limits in region.items():
                passes &= (values[name] >= limits.min) & (values[name] <= limits.max)
        if (twice := np.flatnonzero(in_region.sum(axis=0) > 1)).size:
            first, second = np.array(list(regions))[in_region[:, twice[0]]][:2]
            raise ConfigError(
                f"the regions {first} and {second} overlap, so events would count twice"
            )
        self._unplaced[variation] = _count_unplaced(
            reconstruction.cutflow, source.weights, rows[~finite]
        )
        kept = in_region.any(axis=0)
        along_axes = np.column_stack([values[name][kept] for name in self._filling.axes])
        return _Placed(rows[kept], in_region.argmax(axis=0)[kept], along_axes)

    def _summing_matrix(self, placed: _Placed) -> scipy.sparse.csr_array:
        """Make the matrix, of shape (cells, placed events), that sums values in each cell."""
        count = len(placed.rows)
        cells = np.empty(count, int)
        first_cell = 0
        for number, grid in enumerate(self._filling.grids or ()):
            in_region = placed.regions == number
            cells[in_region] = first_cell + grid.cells(placed.values[in_region])
            first_cell += grid.size
        entries = np.ones(count), (cells, np.arange(count))
        return scipy.sparse.csr_array(entries, shape=(first_cell, count))

    def _pilot(self) -> Array:
        """Tabulate each placed event's region, weight, measured share and values."""
        placed = self._placed(NOMINAL, self._source, self._evaluation.reconstruction)
        measured = self._filling.measured
        column = self._component_names.index(measured) if measured else -1
        shares = self._shares[placed.rows, column]
        return np.column_stack([placed.regions, self._weights[placed.rows], shares, placed.values])

    def _weight_variations(self) -> tuple[dict[str, Array], dict[str, Array]]:
        """Return the theory variations as factors, and the others as whole event weights."""
        source = self._source
        theory_factors = scale_factors(source, self._filling.scale)
        if self._filling.pdf:
            theory_factors |= pdf_factors(source)
        varied_weights = {}
        for name, variation in self._filling.weights.items():
            for side, column in (("up", variation.up), ("down", variation.down)):
                key = f"weights/{name}/{side}"
                if column and variation.theory:
                    theory_factors[key] = self._factor(column)
                elif column:
                    others = source.weights_without(variation.replaces) * self._k_factor
                    varied_weights[key] = others * self._factor(column)
        return theory_factors, varied_weights

    def _or_nominal(self, varied: Array, nominal: Array) -> Array:
        """Put the nominal weight in place of each varied one that is not finite, and count."""
        unusable = ~np.isfinite(varied)
        self._unusable_variations += int(unusable.sum())
        return np.where(unusable, nominal, varied)

    def _selected_sums(
        self,
        shares: Mapping[str, Array],
        theory_factors: Mapping[str, Array],
        varied_weights: Mapping[str, Array],
    ) -> dict[str, Any]:
        """Sum the nominal selection under every variation that leaves each event in its cell."""
        placed = self._placed(NOMINAL, self._source, self._evaluation.reconstruction)
        summing = self._summing_matrix(placed)
        rows = placed.rows
        weights = self._weights[rows]
        nominal_shares = self._shares[rows]
        sums = {name: summing @ (weights[:, None] * each[rows]) for name, each in shares.items()}
        varied = {name: weights * factor[rows] for name, factor in theory_factors.items()}
        varied |= {name: whole[rows] for name, whole in varied_weights.items()}
        for name, values in varied.items():
            sums[name] = summing @ (self._or_nominal(values, weights)[:, None] * nominal_shares)
        weighted = weights[:, None] * nominal_shares
        products = [summing @ (weighted * category[:, None]) for category in weighted.T]
        return {"sums": sums, "products": np.stack(products, axis=1)}

    def _shifted_sums(self) -> dict[str, Array]:
        """Sum the events under each shift of their momenta."""
        if self._filling.momenta and not self._source.metadata.get("entrystart"):
            require_repeatable_hook(self._processor, self._source)  # once for each file
        sums = {}
        for name, variation in self._filling.momenta.items():
            for side, shift in (("up", variation.up), ("down", variation.down)):
                if shift:
                    key = f"momenta/{name}/{side}"
                    sums[key] = self._sums_under(key, shift)
        return sums

    def _sums_under(self, variation: str, shift: Shift) -> Array:
        """Select and score again. The k-factors and the true shares stay as they are."""
        source = shifted_source(self._processor, self._source, shift)
        placed = self._placed(variation, source, self._analysis.reconstruct(source))
        weights = (source.weights * self._k_factor)[placed.rows]
        return self._summing_matrix(placed) @ (weights[:, None] * self._shares[placed.rows])

    def _fiducial_sums(
        self, shares: Mapping[str, Array], theory_factors: Mapping[str, Array]
    ) -> dict[str, Any]:
        """Sum the events inside the generator-level cuts.

        Only the generator's weight counts here, as masks and scale factors describe the detector.
        """
        weights = self._source.generator_weights * self._k_factor
        passes = self._analysis.fiducial(self._source, self._filling.fiducial)
        rows = np.flatnonzero(passes & np.isfinite(weights))
        weights = weights[rows]
        nominal_shares = self._shares[rows]
        sums = {name: weights @ each[rows] for name, each in shares.items()}
        for name, factor in theory_factors.items():
            varied = np.where(np.isfinite(factor[rows]), weights * factor[rows], weights)
            sums[name] = varied @ nominal_shares
        weighted = weights[:, None] * nominal_shares
        return {"fiducial": sums, "fiducial_products": weighted.T @ weighted}
