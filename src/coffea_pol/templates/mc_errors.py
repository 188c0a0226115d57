"""The MC errors in the terms of pyhf and of Combine, with as few parameters as keep them right.

pyhf's `staterror` is a factor on the sum of some samples. Combine's `autoMCStats` adds its
processes' errors in quadrature, each times that process's normalisation. Where one of these is too
far from what `Trials.variance` asks for, a sample's error in one bin is a shape nuisance.

Each parameter is moved in turn, and a simplification is taken if it never changes a bin's error,
that of the data included, by more than 1%.

- Samples that can share their parameters get one `staterror_REGION`, or `autoMCStats`.
- A poorly simulated sample gets its own `staterror_REGION__SAMPLE`, to which `autoMCStats` is
  equivalent.
- Combine would take a signal's states as independent, so there a poorly simulated signal gets a
  shape nuisance for each such bin, at most 200.
- A factor cannot carry a bin that is negative or below its error, so in pyhf that is a `histosys`.
- The mean effect of a shape nuisance that moves a large MC error is a `normsys` of the same name,
  or a `rateParam` with a formula.

The error that is stored with a template is its share of such a parameter's, and not its own.
"""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.fit.roles import MC_ERROR_PREFIX
from coffea_pol.templates.model import StatisticalModel, Template
from coffea_pol.templates.names import identifier
from coffea_pol.templates.trials import Trials, shares_by_size

# A simplification may misstate a bin's variance by this share, and so its error by 1%.
_TOLERANCE = 0.02
# Combine minimises its own parameters in closed form, but these only with MINUIT.
_MOST_SHAPES_IN_COMBINE = 200
# Of ln(factor) per σ. With a steeper norm, the rest of the shape would bend the yield back.
_STEEPEST_NORM = 0.5


class ErrorGroup(NamedTuple):
    """Samples that one parameter scales in each bin of a region, with the variance it carries."""

    name: str
    samples: list[str]
    variance: Array


class PyhfErrors(NamedTuple):
    """The MC errors as pyhf is given them.

    Attributes:
        model: The model, with the shape nuisances of single bins.
        groups: Each region's `staterror` modifiers.
        trial_variances: The MC variance that all these amount to, as (trials, bins).
    """

    model: StatisticalModel
    groups: dict[str, list[ErrorGroup]]
    trial_variances: Array


class CombineErrors(NamedTuple):
    """The MC errors as Combine is given them.

    Attributes:
        model: The model, with the shape nuisances of single bins.
        variances: What `autoMCStats` is to add up, as (templates, bins).
        trial_variances: The MC variance that all these amount to, as (trials, bins).
    """

    model: StatisticalModel
    variances: Array
    trial_variances: Array


def exported_trials(model: StatisticalModel) -> Trials:
    """Return the trials of the model that both exports write.

    Combine's errors follow a norm, but not a shape. So where a shape moves a large MC error, its
    mean effect becomes a norm of the same name. The events at ±1σ stay as they are.
    """
    trials = Trials(model)
    templates = copy.deepcopy(model.templates)
    for sample, variance in model.variances.items():
        of_sample = [templates[row] for row in model.rows_of([sample])]
        importance = trials.is_scalable([sample]) * variance / trials.bin_variance
        growth = trials.growth([sample])
        for name in dict.fromkeys(name for template in of_sample for name in template.shapes):
            up, down = growth[np.array(trials.parameters) == name]
            for region, bins in model.regions.items():
                if not importance[bins].any():
                    continue
                slope = np.average((up - down)[bins] / 2, weights=importance[bins])
                # A variance changes by twice the share that its yield does.
                if 2 * abs(slope) * importance[bins].max() > _TOLERANCE:
                    factor = math.exp(np.clip(slope, -_STEEPEST_NORM, _STEEPEST_NORM))
                    for template in of_sample:
                        _split_off_norm(template, name, factor, region, bins)
    return Trials(replace(model, templates=templates))


def _split_off_norm(template: Template, name: str, factor: float, region: str, bins: slice) -> None:
    """Move a factor from a template's shape nuisance into a norm, in one region."""
    # New arrays, as the two sides may be one array, or the nominal.
    up, down = np.array(template.shapes.get(name, (template.nominal, template.nominal)), float)
    up[bins] /= factor
    down[bins] *= factor
    template.shapes[name] = up, down
    by_region = template.norms.get(name, {})
    template.norms[name] = by_region | {region: factor * by_region.get(region, 1)}


def pyhf_errors(trials: Trials) -> PyhfErrors:
    """Let the samples of a region share their parameters as far as that changes nothing."""
    model = trials.model
    targets = {sample: trials.variance(sample) for sample in model.variances}
    as_shapes = {sample: np.zeros(len(trials.bin_variance), bool) for sample in model.variances}
    trial_variances = np.zeros_like(trials.yields[:, 0])
    groups = {}
    for region, bins in model.regions.items():
        grouped = _grouped_samples(trials, targets, bins)
        groups[region], is_left_over = _region_groups(trials, region, grouped)
        for group, is_left in zip(groups[region], is_left_over, strict=True):
            trial_variances[:, bins] += group.variance * trials.growth(group.samples, bins) ** 2
            for sample in group.samples:
                as_shapes[sample][bins] = is_left
    for sample, is_shape in as_shapes.items():
        trial_variances += is_shape * trials.additive_variance(sample)
    return PyhfErrors(_with_shapes_of_bins(trials, as_shapes), groups, trial_variances)


def _grouped_samples(trials: Trials, targets: Mapping[str, Array], bins: slice) -> list[list[str]]:
    """Put each sample, the largest first, into the first group whose errors stay right with it."""
    events = {
        sample: trials.nominal[trials.model.rows_of([sample]), bins].sum() for sample in targets
    }
    groups: list[list[str]] = []
    for sample in sorted(events, key=lambda name: -events[name]):
        for group in groups:
            if _can_share(trials, targets, [*group, sample], bins):
                group.append(sample)
                break
        else:
            groups.append([sample])
    return groups


def _can_share(
    trials: Trials, targets: Mapping[str, Array], samples: Sequence[str], bins: slice
) -> bool:
    """Tell whether one factor on these samples gives their variance in every trial and bin."""
    variance = sum(trials.model.variances[sample][bins] for sample in samples)
    shared = variance * trials.is_scalable(samples, bins) * trials.growth(samples, bins) ** 2
    target = sum(targets[sample][:, bins] for sample in samples)
    return bool((np.abs(shared - target) <= _TOLERANCE * trials.bin_variance[bins]).all())


def _region_groups(
    trials: Trials, region: str, grouped: Sequence[list[str]]
) -> tuple[list[ErrorGroup], list[Array]]:
    """Give each group its variance, and mark for each the bins whose error no factor carries.

    pyhf would drop the error of a negative bin. If it is slight, the largest group takes it over.
    """
    bins = trials.model.regions[region]
    can_take_over = trials.is_scalable(grouped[0], bins)
    groups: list[ErrorGroup] = []
    is_left_over = []
    for samples in grouped:
        variance = np.sum([trials.model.variances[sample][bins] for sample in samples], axis=0)
        is_scalable = trials.is_scalable(samples, bins)
        is_slight = variance <= _TOLERANCE * trials.bin_variance[bins]
        is_taken_over = ~is_scalable & is_slight & can_take_over
        name = _parameter_name(region, samples[0]) if groups else _parameter_name(region)
        groups.append(ErrorGroup(name, samples, np.where(is_scalable, variance, 0.0)))
        groups[0].variance[is_taken_over] += variance[is_taken_over]
        is_left_over.append(~is_scalable & ~is_taken_over)
    return groups, is_left_over


def combine_errors(trials: Trials) -> CombineErrors:
    """Share each sample's variance among its templates, but for the bins where that is too wrong.

    Combine takes the templates as independent. With variances in proportion to their yields, the
    error still follows the strengths to first order.
    """
    model = trials.model
    variances = np.zeros_like(trials.nominal)
    misstated = {}
    for sample, variance in model.variances.items():
        rows = model.rows_of([sample])
        variances[rows] = variance * shares_by_size(trials.nominal[rows])
        in_quadrature = (trials.factors[:, rows] ** 2 * variances[rows]).sum(axis=1)
        difference = np.abs(in_quadrature - trials.additive_variance(sample))
        misstated[sample] = difference.max(axis=0) / trials.bin_variance

    worst_first = np.sort(list(misstated.values()), axis=None)[::-1]
    tolerated = worst_first[_MOST_SHAPES_IN_COMBINE:].max(initial=_TOLERANCE)
    as_shapes = {sample: shares > tolerated for sample, shares in misstated.items()}
    trial_variances = np.zeros_like(trials.yields[:, 0])
    for sample, is_shape in as_shapes.items():
        variances[model.rows_of([sample])] *= ~is_shape
        trial_variances += is_shape * trials.additive_variance(sample)
    trial_variances += (trials.factors**2 * variances).sum(axis=1)
    return CombineErrors(_with_shapes_of_bins(trials, as_shapes), variances, trial_variances)


def _with_shapes_of_bins(trials: Trials, as_shapes: Mapping[str, Array]) -> StatisticalModel:
    """Copy the model, with a shape nuisance for the MC error in each marked bin of each sample."""
    model = trials.model
    templates = [replace(template, shapes=dict(template.shapes)) for template in model.templates]
    for sample, is_shape in as_shapes.items():
        of_sample = [templates[row] for row in model.rows_of([sample])]
        parts = trials.error_parts(sample)
        for region, bins in model.regions.items():
            for number in np.flatnonzero(is_shape[bins]):
                name = f"{_parameter_name(region, sample)}__bin{number + 1}"
                is_this_bin = np.arange(len(is_shape)) == bins.start + number
                for template, shift in zip(of_sample, parts * is_this_bin, strict=True):
                    if shift.any():
                        template.shapes[name] = template.nominal + shift, template.nominal - shift
    return replace(model, templates=templates)


def _parameter_name(*owners: str) -> str:
    """Name the MC error of a region, or of a region's sample."""
    return MC_ERROR_PREFIX + "__".join(map(identifier, owners))
