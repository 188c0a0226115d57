"""What the templates' summary says of the model."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.components import Coefficient
from coffea_pol.core.sums import Sums, fraction
from coffea_pol.templates.building import BinnedEra, own_norm
from coffea_pol.templates.comparisons import cross_checks
from coffea_pol.templates.config import TemplateConfig
from coffea_pol.templates.filling_spec import Cells
from coffea_pol.templates.model import StatisticalModel
from coffea_pol.templates.names import (
    LUMINOSITY,
    PDF_NUISANCE,
    SIGNAL,
    identifier,
    norm_name,
    qualified,
)
from coffea_pol.templates.parts import signal_parts
from coffea_pol.templates.spec import NOMINAL
from coffea_pol.templates.sums import SampleSums


def describe_model(
    config: TemplateConfig, model: StatisticalModel, cells: Cells, eras: Sequence[BinnedEra]
) -> dict[str, Any]:
    """Describe the prediction for all signals together, the parameters, and each region."""
    signals = [signal for era in eras for signal in era.sums.signals.values()]
    sums = np.sum([signal.in_cuts for signal in signals], axis=0)
    products = np.sum([signal.fiducial_products.sum(axis=0) for signal in signals], axis=0)
    templates = model.templates
    return {
        "analysis": config.analysis_type.name,
        "title": config.templating.title,
        "luminosity": config.total_luminosity,
        "eras": {name: era.model_dump(exclude={"settings"}) for name, era in config.eras.items()},
        "axes": config.observable.axes,
        "states": config.states,
        "strengths": _strengths(config),
        "normalisations": {t.name: t.strength for t in templates if t.strength and not t.component},
        "fiducial_cuts": _fiducial_cuts(config),
        "fiducial": _fiducial_fractions(config, sums, products),
        "fiducial_events": float(sums[-1]),
        "fiducial_terms": _fiducial_terms(config, eras),
        "coefficients": _coefficients(config, signals),
        "generator_bins": _generator_bins(config, model),
        "signal_templates": {each.name: each.component for each in templates if each.component},
        "signed": [each.name for each in templates if each.is_signed],
        "regions": _regions(config, model, eras),
        "distributions": _distributions(config, cells),
        "cross_checks": cross_checks(config, eras),
    }


def _strengths(config: TemplateConfig) -> dict[str, str | None]:
    """Give each state's parameter in each generator-level bin a title."""
    strengths = {}
    for part in signal_parts(config):
        if part.component in config.states:
            is_shared = part.component in config.templating.components.shared
            bin_name = None if is_shared else config.bin_names[part.bin_index]
            title = ", ".join(filter(None, [part.component, bin_name]))
            strengths[title] = part.strength
    return strengths


def _fiducial_cuts(config: TemplateConfig) -> dict[str, dict[str, Any]]:
    fields = type(config.fiducial).model_fields
    return {
        name: {"value": value, "description": fields[name].description or ""}
        for name, value in config.fiducial.model_dump(mode="json").items()
    }


def _fiducial_fractions(
    config: TemplateConfig, sums: Array, products: Array
) -> dict[str, dict[str, Any]]:
    """Give each state and fixed component its predicted fraction."""
    grouping = config.grouping
    whole = np.eye(len(grouping.categories))[-1]

    def sums_of(group: Array) -> Sums:
        return {
            "sumw": group @ sums,
            "sumw2": group @ products @ group,
            "overlap": group @ products @ whole,
        }

    fractions: dict[str, dict[str, Any]] = {}
    for name, group in zip(grouping.names, grouping.matrix.T, strict=True):
        share = fraction(sums_of(group), sums_of(whole))
        assert share is not None
        fractions[name] = {"fraction": share["value"], "mc_error": share["error"]}
    return fractions


def _measured(config: TemplateConfig) -> Mapping[str, Coefficient]:
    coefficients = config.templating.coefficients
    return coefficients.measured if coefficients else {}


def _coefficients(config: TemplateConfig, signals: Sequence[SampleSums]) -> dict[str, Any]:
    """Give each measured coefficient the simulation's own value, and the bound to be tested."""
    by_signal = [signal.fiducial[NOMINAL][:, :, -1].sum(axis=0) for signal in signals]
    events, *moments = np.sum(by_signal, axis=0).tolist()
    variance = sum(signal.fiducial_products[:, -1, -1].sum() for signal in signals)
    described = {}
    for (name, coefficient), moment in zip(_measured(config).items(), moments, strict=True):
        value = moment / events
        # The mean square of the estimator is the size of its scale.
        mc_error = math.sqrt((abs(coefficient.scale) - value**2) * variance) / events
        described[name] = {
            "value": value,
            "mc_error": mc_error,
            "bound": coefficient.bound,
            "bound_text": coefficient.bound_text,
        }
    return described


def _fiducial_terms(config: TemplateConfig, eras: Sequence[BinnedEra]) -> list[dict[str, Any]]:
    """List the parts of the fiducial signal at each energy, with the parameters that scale them."""
    grouping = config.grouping
    # The first signal's parts have every component, bin and strength.
    parts = [part for part in signal_parts(config) if part.signal == SIGNAL]
    terms = []
    for sqrt_s in dict.fromkeys(era.sums.sqrt_s for era in eras):
        at_energy = [era.sums for era in eras if era.sums.sqrt_s == sqrt_s]
        luminosity = sum(config.luminosity_of(era.name) for era in at_energy)
        fiducial = [
            signal.fiducial[NOMINAL] for era in at_energy for signal in era.signals.values()
        ]
        grouped = np.sum(fiducial, axis=0) @ grouping.matrix
        for part in parts:
            column = grouping.names.index(part.component)
            events, *moments = (part.share * grouped[part.bin_index, :, column]).tolist()
            term = {
                "component": part.component,
                "bin": config.bin_names[part.bin_index],
                "sqrt_s": sqrt_s,
                "events": events,
                "cross_section": events / luminosity,
                "moments": dict(zip(_measured(config), moments, strict=True)),
                "strength": part.strength,
                "norms": own_norm(config, part.component),
            }
            terms.append(term)
    return terms


def _generator_bins(config: TemplateConfig, model: StatisticalModel) -> dict[str, Any] | None:
    """Describe the bins, with the first positive state's selected events from each, by region."""
    bins = config.generator_bins
    if bins is None:
        return None
    positive = [name for name in config.states if name not in config.grouping.signed]
    state = (positive or config.states)[0]
    migration = {name: dict.fromkeys(model.regions, 0.0) for name in bins.names()}
    for part, template in zip(signal_parts(config), model.templates, strict=False):
        if part.component == state:
            by_region = migration[bins.names()[part.bin_index]]
            for region, in_region in model.regions.items():
                by_region[region] += float(template.nominal[in_region].sum())
    return {
        "feature": bins.feature,
        "boundaries": bins.boundaries,
        "names": bins.names(),
        "state": state,
        "migration": migration,
    }


def _regions(
    config: TemplateConfig, model: StatisticalModel, eras: Sequence[BinnedEra]
) -> dict[str, dict[str, Any]]:
    mc_errors = np.sqrt(model.variance) / model.expected
    regions = {}
    for era in eras:
        for name, region in config.all_regions.items():
            title = qualified(name, era.sums.name)
            bins = model.regions[title]
            regions[title] = {
                "era": era.sums.name,
                "control": region.is_control,
                "axes": region.axes,
                "bins": era.bins.ranges[title],
                "yields": {each.name: float(each.nominal[bins].sum()) for each in model.templates},
                "largest_mc_error": float(mc_errors[bins].max()),
            }
    return regions


def _distributions(config: TemplateConfig, cells: Cells) -> dict[str, dict[str, Any]]:
    binnings = config.analysis_type.binnings
    return {
        name: {
            "label": binnings[name].label if name in binnings else name,
            "is_mathtext": name in binnings,
            "edges": edges,
            "channels": [qualified(name, era) for era in config.era_names],
        }
        for name, edges in cells.distributions.items()
    }


def sources_of(
    config: TemplateConfig, model: StatisticalModel, nuisances_of: Mapping[str, set[str]]
) -> dict[str, str]:
    """Give each nuisance its row in the table of uncertainties.

    `nuisances_of` has the shape nuisances that each of the user's variations became.
    """
    sources = dict.fromkeys(config.templating.method_variations, "method")
    sources |= {norm_name(name): name for name in config.templating.components.fixed}
    sources |= {norm_name(name): "backgrounds" for name in config.backgrounds}
    sources |= {norm_name(name): "theory" for name in config.all_signals}
    sources |= {identifier(f"scale_{name}"): "theory" for name in config.samples}
    for table, name, variation in config.variations.named():
        nuisances = set(nuisances_of.get(name, ()))
        if table == LUMINOSITY:
            nuisances |= {identifier(variation.name_at(name, place)) for place in config.places}
        usual = LUMINOSITY if table == LUMINOSITY else name
        sources |= dict.fromkeys(nuisances, variation.source or usual)
    in_model = (name for each in model.templates for name in (*each.norms, *each.shapes))
    return {
        name: "theory" if PDF_NUISANCE.fullmatch(name) else sources.get(name, name)
        for name in dict.fromkeys(in_model)
    }
