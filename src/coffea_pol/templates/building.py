"""From the eras' binned sums to the statistical model."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.fit.variation_checks import NominalYields
from coffea_pol.templates.assembling import EraSums
from coffea_pol.templates.bins import Bins
from coffea_pol.templates.config import TemplateConfig
from coffea_pol.templates.consistency import is_our_parameter
from coffea_pol.templates.model import StatisticalModel, Template
from coffea_pol.templates.names import identifier, norm_name, qualified
from coffea_pol.templates.nuisances import shape_nuisances
from coffea_pol.templates.parts import SignalPart, signal_parts
from coffea_pol.templates.samples import FREE
from coffea_pol.templates.spec import NOMINAL
from coffea_pol.templates.sums import under, variation_names
from coffea_pol.templates.variations import Place
from coffea_pol.templates.varying import yields_by_variation

# As a share of the smallest bin. A smaller change is the rounding of a renormalisation.
_NO_CHANGE = 1e-9


class BinnedEra(NamedTuple):
    """An era's bins, and its sums in them."""

    bins: Bins
    sums: EraSums


class Models(NamedTuple):
    """The model of the fit's regions, and that of the distributions, with the same parameters."""

    fitted: StatisticalModel
    drawn: StatisticalModel


def build_models(config: TemplateConfig, eras: Sequence[BinnedEra]) -> Models:
    """Make the models from binned sums. All signals and eras share the strengths."""
    _require_same_pdf_set(eras)
    parts = signal_parts(config)
    by_era = [yields_by_variation(config, parts, era.sums) for era in eras]
    nominal = np.concatenate([yields[NOMINAL] for yields in by_era])
    changes = {
        key: np.concatenate([under(yields, key) for yields in by_era]) - nominal
        for key in variation_names(by_era)
        if key != NOMINAL
    }
    _require_free_names(config, changes)
    is_fitted = np.concatenate([np.arange(len(bins.starts)) < bins.fitted for bins, _ in eras])
    expected = nominal.sum(axis=1)
    templates = _nominal_templates(config, parts, nominal.T)
    least_change = _NO_CHANGE * expected[is_fitted].min()
    nuisances = shape_nuisances(changes, config.variations.pdf, expected, is_fitted)
    for name, (ups, downs) in nuisances.items():
        for template, up, down in zip(templates, ups.T, downs.T, strict=True):
            if np.abs([up[is_fitted], down[is_fitted]]).max() > least_change:
                template.shapes[name] = template.nominal + up, template.nominal + down

    variances = {
        name: np.concatenate([(sums.signals | sums.backgrounds)[name].variance for _, sums in eras])
        for name in (*config.all_signals, *config.backgrounds)
    }
    regions = [
        _Channel(name, sums.name, len(ranges))
        for bins, sums in eras
        for name, ranges in bins.ranges.items()
    ]
    distributions = [
        _Channel(name, sums.name, size) for bins, sums in eras for name, size in bins.drawn.items()
    ]
    fitted = _model(config, templates, variances, regions, is_fitted)
    _check_variations(fitted)
    return Models(fitted, _model(config, templates, variances, distributions, ~is_fitted))


class _Channel(NamedTuple):
    """A region or a distribution in one era."""

    name: str
    era: str | None
    bins: int


def _require_same_pdf_set(eras: Sequence[BinnedEra]) -> None:
    """Refuse sets with different numbers of members, which are varied together."""
    samples_by_size: dict[int, str] = {}
    for _, era in eras:
        for name, sample in (era.signals | era.backgrounds).items():
            if members := sum(key.startswith("pdf/") for key in sample.sums):
                samples_by_size[members] = qualified(name, era.name)
    if len(samples_by_size) > 1:
        names = " and ".join(samples_by_size.values())
        raise ConfigError(f"the samples {names} have different PDF sets")


def _require_free_names(config: TemplateConfig, changes: Mapping[str, Array]) -> None:
    """Refuse a variation of a hook's `Weights` that has the name of another parameter."""
    of_luminosity = {name for name, part in config.variations.luminosity.items() if part.size}
    for key in changes:
        table, _, rest = key.partition("/")
        name = rest.rpartition("/")[0]
        is_norm = name in of_luminosity and not config.variations.luminosity[name].is_by_dataset
        if table == "weights" and (is_norm or is_our_parameter(config, identifier(name))):
            raise ConfigError(
                f"the name {name} of a variation of your Weights is taken. Rename it there, or "
                "list it in variations.ignore."
            )


def _nominal_templates(
    config: TemplateConfig, parts: Sequence[SignalPart], nominal: Array
) -> list[Template]:
    """Make the templates, without any nuisance yet, from events of shape (templates, bins)."""
    templates = [
        Template(
            name=part.name,
            sample=part.signal,
            nominal=events,
            component=part.component,
            strength=part.strength,
            is_signed=part.component in config.grouping.signed,
        )
        for part, events in zip(parts, nominal, strict=False)
    ]
    backgrounds = zip(config.backgrounds.items(), nominal[len(parts) :], strict=True)
    for (name, background), events in backgrounds:
        strength = norm_name(name) if background.uncertainty == FREE else None
        templates.append(Template(name=name, sample=name, nominal=events, strength=strength))
    return templates


def own_norm(config: TemplateConfig, name: str) -> dict[str, float]:
    """Give a state, a fixed component or a background its own nuisance's factor, if it has one."""
    if name in config.backgrounds:
        uncertainty = config.backgrounds[name].uncertainty
    else:
        uncertainty = 0 if name in config.states else getattr(config.variations, name)
    if isinstance(uncertainty, str) or not uncertainty:
        return {}
    return {norm_name(name): 1 + uncertainty}


def _norms(config: TemplateConfig, template: Template, era: str | None) -> dict[str, float]:
    """List the factors at +1σ of the nuisances that scale a template in one era."""
    norms = own_norm(config, template.component or template.name)
    if not config.is_simulated(template.sample):
        return norms
    place = Place(template.sample, era)
    for name, part in config.variations.luminosity.items():
        if not part.is_by_dataset and part.factor_at(place) != 1:
            norms[identifier(part.name_at(name, place))] = part.factor_at(place)
    return norms


def _model(
    config: TemplateConfig,
    templates: Sequence[Template],
    variances: Mapping[str, Array],
    channels: Sequence[_Channel],
    bins: Array,
) -> StatisticalModel:
    """Make the model of these channels, whose bins a mask picks from all."""
    borders = itertools.pairwise([0, *itertools.accumulate(each.bins for each in channels)])
    slices = {each.name: slice(*ends) for each, ends in zip(channels, borders, strict=True)}
    own_templates = []
    for template in templates:
        norms: dict[str, dict[str, float]] = {}
        for channel in channels:
            for name, factor in _norms(config, template, channel.era).items():
                norms.setdefault(name, {})[channel.name] = factor
        shapes = {name: (up[bins], down[bins]) for name, (up, down) in template.shapes.items()}
        own_templates.append(
            dataclasses.replace(
                template, nominal=template.nominal[bins], norms=norms, shapes=shapes
            )
        )
    own_variances = {name: variance[bins] for name, variance in variances.items()}
    return StatisticalModel(slices, own_templates, own_variances)


def _check_variations(model: StatisticalModel) -> None:
    """Raise ConfigError if a nuisance at ±1σ predicts an impossible number of events."""
    templates = model.templates
    nominal = NominalYields(
        {template.name: template.nominal for template in templates},
        {name: bins.stop - bins.start for name, bins in model.regions.items()},
        [template.name for template in templates if template.component],
        signed=[template.name for template in templates if template.is_signed],
    )
    for nuisance in dict.fromkeys(name for template in templates for name in template.shapes):
        shapes = {t.name: t.shapes[nuisance] for t in templates if nuisance in t.shapes}
        nominal.check(nuisance, "up", {name: up for name, (up, _) in shapes.items()})
        nominal.check(nuisance, "down", {name: down for name, (_, down) in shapes.items()})
