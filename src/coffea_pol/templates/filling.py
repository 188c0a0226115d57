"""The collector that sums a sample's events in the cells, for every component and variation."""

import json
from collections.abc import Mapping
from typing import Any

import awkward as ak
import numpy as np

from coffea_pol.core.analysis import AnyAnalysis, Evaluation, Reconstruction
from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.core.objects import WHOLE_WEIGHTS
from coffea_pol.core.processor import AnalysisProcessor, Collector
from coffea_pol.core.shifting import require_repeatable_hook, shifted_source
from coffea_pol.inputs.shifts import Shift
from coffea_pol.inputs.source import Source
from coffea_pol.running.filesets import matches
from coffea_pol.templates import coefficients, event_weights
from coffea_pol.templates.filling_spec import Filling
from coffea_pol.templates.placing import Placed, place, summing_matrix
from coffea_pol.templates.spec import NOMINAL
from coffea_pol.templates.truth import ChunkTruth
from coffea_pol.templates.variations import SIDES, WeightVariation

# The energy that the partons of a file show is good to this, and those of the LHC differ by more.
_SAME_ENERGY = 0.01


class TemplateCollector(Collector):
    """Collects `templates`: a `pilot` if there are no cells yet, and otherwise these sums.

    - `sums`, by variation, of shape (generator-level bins × cells, categories); and `products`,
      the nominal Σ w_a w_b.
    - For a signal `fiducial`, by theory variation, of shape (generator-level bins, moments,
      categories); and `fiducial_products`.
    - `unplaced`, for the nominal and each shift: the events within the cuts that are in no bin.
    - `events`, by variation: the number of events in the chunks that had it.

    A signal's categories are its components and then the whole. Other samples have only the whole.
    """

    def __init__(self, filling: Filling) -> None:
        self.filling = filling

    def provenance(self) -> dict[str, Any]:
        return {"filling": json.loads(self.filling.model_dump_json())}

    def collect(
        self, processor: AnalysisProcessor, evaluation: Evaluation[Any, Any]
    ) -> dict[str, Any]:
        source = evaluation.source
        if source.settings.is_data:
            _require_counts(source)
        if source.settings.is_data and self.filling.transfer_factor is not None:
            _require_no_weights(source)
        if self.filling.states:
            processor.analysis.require_states(source, self.filling.states, self.filling.process)
        if self.filling.sqrt_s:
            _require_energy(source, self.filling.sqrt_s)
        if self.filling.finds_own_values:
            return {"own_sums": _own_sums(self.filling, processor.analysis, source)}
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
        if filling.transfer_factor is not None:
            if weights.replaces not in (None, filling.transfer_factor):
                raise ConfigError(f"{name}: replaces {weights.replaces}, not the transfer_factor")
        elif weights.replaces not in (None, *processor.analysis.settings.weight_branches):
            raise ConfigError(
                f"{name}: replaces {weights.replaces}, not in weight_branches. With coffea's "
                "Weights, add the variation to that object. For a transfer factor, name its "
                "background in `samples`."
            )
    for key, shift in filling.shifts.items():
        if unused := set(shift.names) - set(analysis_type.object_names):
            name = key.removeprefix("momenta/").rpartition("/")[0]
            raise ConfigError(f"{name}: the analysis {analysis_type.name} uses no {min(unused)}")
    return processor


def _own_sums(filling: Filling, analysis: AnyAnalysis, source: Source) -> Array:
    """Sum what shows a signal's own coefficients, over all events and with the theory's weights."""
    assert analysis.templating is not None
    templating = analysis.templating.named(filling.measurement)
    analysis.require_uncut(source)
    values = analysis.generator_observables(source, coefficients.variables_of(templating))
    weights = source.generator_weights * _k_factor_of_all_states(filling, source)
    assert templating.coefficients is not None
    return coefficients.own_sums(templating.coefficients, values, weights)


def _k_factor_of_all_states(filling: Filling, source: Source) -> Array:
    product = np.ones(source.count)
    for k_factor in filling.k_factors:
        if not k_factor.states:
            product *= event_weights.k_factor_of(source, k_factor.factor)
    return product


def _require_counts(source: Source) -> None:
    """Refuse as data a simulation whose events cannot each count once."""
    weights = source.stored_weights()
    if weights is not None and (weights < 0).any():
        raise InputError(
            f"{source.origin}: is given as data, but is simulation with negative weights. "
            "Pseudo-data must be unweighted."
        )


def _require_no_weights(source: Source) -> None:
    """Refuse a hook's weights for a control sample's data, which only simulation takes."""
    for name in {"weights", WHOLE_WEIGHTS} & source.objects.keys():
        if ak.any(source.objects[name] != 1):
            raise ConfigError(
                f"{source.origin}: is data, which take no `weights` from the hook. Return the fake "
                "factor among the `columns`, and name it as the transfer_factor."
            )


def _require_energy(source: Source, sqrt_s: float) -> None:
    """Refuse a file that shows another energy than its era's, unless its dataset states one."""
    if "sqrt_s" in source.metadata:
        return
    shown = source.sqrt_s_in_file()
    shown = shown[np.isfinite(shown)]
    if shown.size and abs(np.median(shown) / sqrt_s - 1) > _SAME_ENERGY:
        raise InputError(
            f"{source.origin}: is at √s = {np.median(shown):g} GeV, and its era at {sqrt_s:g} GeV. "
            "If it is to stand for that energy, set sqrt_s in its sample's settings."
        )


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
        self._k_factor = _k_factor_of_all_states(filling, self._source)
        self._weights = self._source.weights * self._k_factor
        if filling.transfer_factor is not None:
            self._weights *= event_weights.column_or_number(self._source, filling.transfer_factor)
        self._truth = ChunkTruth(filling, self._analysis, evaluation)
        self._shares = self._truth.shares

    def totals(self) -> dict[str, Any]:
        """Return what `TemplateCollector` describes."""
        if self._filling.cells is None:
            return {"pilot": [self._pilot()], "unplaced": self._unplaced}
        theory_factors, varied_weights = self._weight_variations()
        shares = {NOMINAL: self._shares, **self._truth.method_variations()}
        totals: dict[str, Any] = {}
        if self._filling.cells.grids:
            totals |= self._selected_sums(shares, theory_factors, varied_weights)
            totals["sums"] |= self._shifted_sums()
            totals["events"] = dict.fromkeys(totals["sums"], self._source.count)
        if self._filling.fiducial is not None:
            totals |= self._fiducial_sums(shares, theory_factors)
        return totals | {"unplaced": self._unplaced, "unusable": self._unusable_variations}

    def _placed(self, variation: str, source: Source, reconstruction: Reconstruction) -> Placed:
        placed = place(self._filling, source, reconstruction, self._analysis.observable_names)
        self._unplaced[variation] = placed.unplaced
        return placed

    def _pilot(self) -> Array:
        """Tabulate the region, weight, first share and values of the signal regions' events."""
        placed = self._placed(NOMINAL, self._source, self._evaluation.reconstruction)
        regions = list(self._filling.regions.values())
        chosen = ~np.array([region.is_control for region in regions])[placed.regions]
        rows = placed.rows[chosen]
        values = placed.along(regions[0].axes, chosen)
        return np.column_stack(
            [placed.regions[chosen], self._weights[rows], self._shares[rows, 0], values]
        )

    def _weight_variations(self) -> tuple[dict[str, Array], dict[str, Array]]:
        """Return the theory variations as factors, and the others as whole event weights."""
        source = self._source
        filling = self._filling
        theory_factors = event_weights.scale_factors(source, filling.scale)
        if filling.pdf:
            theory_factors |= event_weights.pdf_factors(source)
        of_hook = event_weights.variations_of_hook(source)
        variations = dict(filling.weights)
        if filling.other_weights:
            others = [name for name in of_hook if not matches(name, filling.not_weights)]
            variations |= dict.fromkeys(others, WeightVariation())
        varied_weights = {}
        for name, variation in variations.items():
            for side in SIDES:
                key = f"weights/{name}/{side}"
                factor = getattr(variation, side)
                if variation.up is None and side in of_hook.get(name, ()):
                    whole = event_weights.varied_by_hook(source, of_hook[name][side])
                    if variation.theory:
                        theory_factors[key] = _ratio_or_one(whole, source.weights)
                    else:
                        varied_weights[key] = whole * self._k_factor
                elif factor is not None and variation.theory:
                    theory_factors[key] = event_weights.factor_of(source, factor)
                elif factor is not None:
                    varied_weights[key] = self._varied_weights(factor, variation.replaces)
        return theory_factors, varied_weights

    def _varied_weights(self, factor: str | float, replaces: str | None) -> Array:
        """Compute the event weights with one more factor, or with one in place of another."""
        source = self._source
        if self._filling.transfer_factor is not None:
            kept = source.weights * self._k_factor if replaces else self._weights
            return kept * event_weights.column_or_number(source, factor)
        kept = source.weights_without(replaces) * self._k_factor
        return kept * event_weights.factor_of(source, factor)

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
        summing = summing_matrix(self._filling, placed, self._truth.bin_indices)
        rows = placed.rows
        weights = self._weights[rows]
        if not np.isfinite(weights).all():
            raise InputError(
                f"{self._source.origin}: the transfer factor {self._filling.transfer_factor} is "
                "not finite in an event of the control sample"
            )
        nominal_shares = self._shares[rows]
        sums = {name: summing @ (weights[:, None] * each[rows]) for name, each in shares.items()}
        varied = {name: weights * factor[rows] for name, factor in theory_factors.items()}
        varied |= {name: whole[rows] for name, whole in varied_weights.items()}
        for name, values in varied.items():
            sums[name] = summing @ (self._or_nominal(values, weights)[:, None] * nominal_shares)
        return {"sums": sums, "products": _products(summing, weights[:, None] * nominal_shares)}

    def _shifted_sums(self) -> dict[str, Array]:
        """Sum the events under each shift of their momenta."""
        if self._filling.shifts and not self._source.metadata.get("entrystart"):
            require_repeatable_hook(self._processor, self._source)  # once for each file
        return {key: self._sums_under(key, shift) for key, shift in self._filling.shifts.items()}

    def _sums_under(self, variation: str, shift: Shift) -> Array:
        """Select and score again. The k-factors and the true shares stay as they are."""
        source = shifted_source(self._processor, self._source, shift)
        placed = self._placed(variation, source, self._analysis.reconstruct(source))
        weights = (source.weights * self._k_factor)[placed.rows]
        summing = summing_matrix(self._filling, placed, self._truth.bin_indices)
        return summing @ (weights[:, None] * self._shares[placed.rows])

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
        summing = np.eye(len(self._filling.boundaries) + 1)[:, self._truth.bin_indices[rows]]
        # As (generator-level bins, moments, events).
        with_moments = summing[:, None] * self._truth.moment_factors()[rows].T
        nominal_shares = self._shares[rows]
        sums = {
            name: with_moments @ (weights[:, None] * each[rows]) for name, each in shares.items()
        }
        for name, factor in theory_factors.items():
            varied = np.where(np.isfinite(factor[rows]), weights * factor[rows], weights)
            sums[name] = with_moments @ (varied[:, None] * nominal_shares)
        products = _products(summing, weights[:, None] * nominal_shares)
        return {"fiducial": sums, "fiducial_products": products}


def _ratio_or_one(varied: Array, nominal: Array) -> Array:
    return np.divide(varied, nominal, out=np.ones(len(varied)), where=nominal != 0)


def _products(summing: Any, weighted: Array) -> Array:
    """Sum w_a w_b of (events, categories) weights in each row of a summing matrix."""
    return np.stack([summing @ (weighted * category[:, None]) for category in weighted.T], axis=1)
