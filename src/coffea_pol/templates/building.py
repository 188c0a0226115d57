"""From the samples' binned sums to the statistical model."""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.fit.variation_checks import NominalYields
from coffea_pol.templates.model import StatisticalModel, Template
from coffea_pol.templates.names import norm_name, strength_name, template_name
from coffea_pol.templates.nuisances import shape_nuisances
from coffea_pol.templates.spec import NOMINAL, Spec, Variations
from coffea_pol.templates.states import Grouping
from coffea_pol.templates.sums import SampleSums, prediction


class Background(NamedTuple):
    """A background's sums, and the relative uncertainty of its normalisation."""

    sums: SampleSums
    uncertainty: float
    simulated: bool


def varied_signal(signal: SampleSums, grouping: Grouping) -> dict[str, Array]:
    """Group a signal's sums into templates, as (bins, templates), under each variation.

    A theory variation keeps each state's fiducial cross section. The fixed and the signed
    components are too small for a ratio of their own, and follow the whole.
    """
    varied = {name: sums @ grouping.matrix for name, sums in signal.sums.items()}
    whole = np.eye(len(grouping.categories))[:, -1:]
    kept = np.where(grouping.is_positive_state, grouping.matrix, whole)
    nominal_cross_sections = signal.fiducial[NOMINAL] @ kept
    if not (nominal_cross_sections > 0).all():
        raise ConfigError("the signal has no cross section inside the fiducial cuts")
    for name, sums in signal.fiducial.items():
        cross_sections = sums @ kept
        # Dividing by a negative cross section would hide the mistake.
        if not (cross_sections > 0).all():
            raise ConfigError(
                f"the variation {name.removeprefix('weights/')} gives a state of the signal a "
                "fiducial cross section that is negative or zero. Correct its weights, which must "
                "be factors on the nominal weight, or leave it out."
            )
        varied[name] = varied[name] * nominal_cross_sections / cross_sections
    return varied


def _norms(uncertainties: Mapping[str, float]) -> dict[str, float]:
    """Turn relative uncertainties into factors at +1σ. One that is zero has no nuisance."""
    return {name: 1 + size for name, size in uncertainties.items() if size}


def _signal_templates(
    signal: str, nominal: Array, grouping: Grouping, variations: Variations
) -> list[Template]:
    templates = []
    for component, yields in zip(grouping.names, nominal.T, strict=True):
        floats = component in grouping.states
        uncertainty = 0 if floats else getattr(variations, component)
        template = Template(
            name=template_name(component, signal),
            sample=signal,
            nominal=yields,
            component=component,
            strength=strength_name(component) if floats else None,
            is_signed=component in grouping.signed,
            norms=_norms({norm_name(component): uncertainty, "luminosity": variations.luminosity}),
        )
        templates.append(template)
    return templates


def _background_template(name: str, background: Background, variations: Variations) -> Template:
    luminosity = variations.luminosity if background.simulated else 0
    norms = _norms({norm_name(name): background.uncertainty, "luminosity": luminosity})
    return Template(name=name, sample=name, nominal=background.sums.total, norms=norms)


def build_model(
    spec: Spec,
    grouping: Grouping,
    bins_by_region: Mapping[str, int],
    signals: Mapping[str, SampleSums],
    backgrounds: Mapping[str, Background],
) -> StatisticalModel:
    """Make the model from binned sums. All signals share the strengths."""
    varied: dict[str, Mapping[str, Array]] = {}
    templates = {}
    for name, sums in signals.items():
        varied[name] = varied_signal(sums, grouping)
        templates[name] = _signal_templates(name, varied[name][NOMINAL], grouping, spec.variations)
    for name, background in backgrounds.items():
        varied[name] = background.sums.sums
        templates[name] = [_background_template(name, background, spec.variations)]

    expected, _ = prediction([*signals.values(), *(b.sums for b in backgrounds.values())])
    changes = {sample: _changes(by_variation) for sample, by_variation in varied.items()}
    for nuisance, by_sample in shape_nuisances(changes, spec.variations.pdf, expected).items():
        for sample, (ups, downs) in by_sample.items():
            for template, up, down in zip(templates[sample], ups.T, downs.T, strict=True):
                if not np.allclose([up, down], 0, atol=1e-12 * expected.min()):
                    template.shapes[nuisance] = template.nominal + up, template.nominal + down

    borders = itertools.pairwise([0, *itertools.accumulate(bins_by_region.values())])
    regions = {name: slice(*ends) for name, ends in zip(bins_by_region, borders, strict=True)}
    variances = {name: sums.variance for name, sums in signals.items()}
    variances |= {name: each.sums.variance for name, each in backgrounds.items()}
    listed = list(itertools.chain(*templates.values()))
    for template in listed:
        template.norms = {name: dict.fromkeys(regions, f) for name, f in template.norms.items()}
    model = StatisticalModel(regions, listed, variances)
    _check_variations(model, bins_by_region)
    return model


def _changes(by_variation: Mapping[str, Array]) -> dict[str, Array]:
    return {name: yields - by_variation[NOMINAL] for name, yields in by_variation.items()}


def _check_variations(model: StatisticalModel, bins_by_region: Mapping[str, int]) -> None:
    """Raise ConfigError if a nuisance at ±1σ predicts an impossible number of events."""
    templates = model.templates
    nominal = NominalYields(
        {template.name: template.nominal for template in templates},
        bins_by_region,
        [template.name for template in templates if template.component],
        signed=[template.name for template in templates if template.is_signed],
    )
    for nuisance in dict.fromkeys(name for template in templates for name in template.shapes):
        shapes = {t.name: t.shapes[nuisance] for t in templates if nuisance in t.shapes}
        nominal.check(nuisance, "up", {name: up for name, (up, _) in shapes.items()})
        nominal.check(nuisance, "down", {name: down for name, (_, down) in shapes.items()})
