"""What the templates' summary says of the model, and its notes for the user."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.cutflow import describe_unscored
from coffea_pol.core.sums import Sums, fraction
from coffea_pol.running.results import notes_on_files
from coffea_pol.running.tally import Tally
from coffea_pol.templates.bins import Bins
from coffea_pol.templates.config import TemplateConfig
from coffea_pol.templates.model import StatisticalModel
from coffea_pol.templates.names import DATA, SIGNAL, identifier, norm_name, strength_name
from coffea_pol.templates.reading import WHY_NO_CUT_DATA
from coffea_pol.templates.spec import NOMINAL
from coffea_pol.templates.sums import SampleSums


def describe_model(
    config: TemplateConfig, model: StatisticalModel, bins: Bins, signals: Sequence[SampleSums]
) -> dict[str, Any]:
    """Describe the predicted fractions of all signals together, and each region's yields."""
    sums = np.sum([signal.fiducial[NOMINAL] for signal in signals], axis=0)
    products = np.sum([signal.fiducial_products for signal in signals], axis=0)
    mc_errors = np.sqrt(model.variance) / model.expected
    templates = model.templates
    regions = {}
    for region, in_region in model.regions.items():
        regions[region] = {
            "bins": bins.ranges[region],
            "yields": {each.name: float(each.nominal[in_region].sum()) for each in templates},
            "largest_mc_error": float(mc_errors[in_region].max()),
        }
    return {
        "analysis": config.analysis_type.name,
        "title": config.templating.title,
        "luminosity": config.luminosity,
        "axes": config.observable.axes,
        "fiducial": _fiducial_fractions(config, sums, products),
        "fiducial_events": float(sums[-1]),
        "signal_templates": {each.name: each.component for each in templates if each.component},
        "signed": [each.name for each in templates if each.is_signed],
        "regions": regions,
    }


def _fiducial_fractions(
    config: TemplateConfig, sums: Array, products: Array
) -> dict[str, dict[str, Any]]:
    """Give each state and fixed component its fraction, and the parameter that scales it."""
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
        if name in grouping.states:
            fractions[name]["strength"] = strength_name(name)
        else:
            fractions[name]["nuisance"] = norm_name(name)
            fractions[name]["kappa"] = 1 + getattr(config.variations, name)
    return fractions


def notes(
    config: TemplateConfig,
    model: StatisticalModel,
    tallies: Mapping[str, Sequence[Tally]],
    signal: SampleSums,
    joined_cells: int,
) -> list[str]:
    """List what a reader of the results should know. The first note says what they cover."""
    templating = config.templating
    scope = templating.note
    if not config.backgrounds:
        scope = templating.note_without_backgrounds or scope
    listed = [f"{config.remark} {scope}".strip()]
    of_signals = [tally for name in config.all_signals for tally in tallies[name]]
    listed += sorted({note for tally in of_signals for note in tally.totals.notes})
    for name, of_sample in tallies.items():
        for tally in of_sample:
            listed += _notes_on_dataset(name, tally, blind=not config.unblind)
    listed += _notes_on_absent_variations(config, signal)
    nuisances = {name for template in model.templates for name in template.shapes}
    for name in (*config.variations.weights, *config.variations.momenta):
        if identifier(name) not in nuisances:
            listed.append(f"The variation {name} changes no bin, so it has no nuisance.")
    if config.observable.edges and joined_cells:
        listed.append(
            "Bins with no prediction, or a negative one, were joined to a neighbour: "
            f"{joined_cells}."
        )
    return list(filter(None, listed))


def _notes_on_dataset(sample: str, tally: Tally, *, blind: bool) -> list[str]:
    listed = [f"{tally.name}: {note}" for note in notes_on_files(tally)]
    if sample == DATA and tally.is_cut_short:
        listed.append(f"The data are left out of this trial, since {WHY_NO_CUT_DATA}")
    collected = tally.totals.collected.get("templates")
    if not collected:
        return listed
    counts = collected["unplaced"][NOMINAL]
    if sample == DATA and blind:  # their number is not to be shown
        if lost := counts["events"] + counts["undecided"]:
            listed.append(f"{tally.name}: {lost} events have no score, and are in no bin.")
    elif described := describe_unscored(counts):
        listed.append(f"{tally.name}: {described} These events are in no bin.")
    if count := collected["unusable"]:
        listed.append(
            f"{sample}: {count} varied weights are not finite, and were taken as nominal."
        )
    return listed


def _notes_on_absent_variations(config: TemplateConfig, signal: SampleSums) -> list[str]:
    variations = config.variations
    listed = []
    if variations.scale is None and "scale/0" not in signal.sums:
        listed.append(f"There is no scale variation: the {SIGNAL} has no LHEScaleWeight.")
    if variations.pdf is None:
        listed.append(
            "There is no PDF variation: variations.pdf does not say which kind the set is."
        )
    of_method = {f"{name}/up" for name in config.templating.method_variations}
    if variations.method and not of_method <= set(signal.sums):
        listed.append(config.templating.no_method_note)
    return listed
