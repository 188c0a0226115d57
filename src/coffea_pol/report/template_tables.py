"""The tables that describe the templates: their yields, nuisances and cross-checks."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from coffea_pol.fit.description import Summary
from coffea_pol.report.pages import with_error
from coffea_pol.report.stacks import SampleGroups, region_title
from coffea_pol.report.tables import TextTable


def groups_of(summary: Summary) -> SampleGroups:
    """Group the templates by the signal's components."""
    samples = [name for region in summary["regions"].values() for name in region["yields"]]
    return SampleGroups(summary["fiducial"], summary["signal_templates"], samples)


def yields_table(summary: Summary, groups: SampleGroups) -> TextTable:
    """List each region's bins, and its expected events by component and background."""
    rows = []
    for name, region in summary["regions"].items():
        yields = groups.summed(region["yields"])
        events = [f"{yields.get(group, 0):z.1f}" for group in groups.names]
        mc_error = f"{region['largest_mc_error']:.1%}"
        rows.append([region_title(name, region), str(len(region["bins"])), mc_error, *events])
    return TextTable(["Region", "Bins", "Largest MC error", *groups.names], rows)


def cross_check_table(summary: Summary) -> TextTable:
    """Compare each reweighted state with its directly simulated sample."""
    rows = []
    for signal, by_state in summary["cross_checks"].items():
        for state, check in by_state.items():
            ratios = [
                with_error(check[key]) if check[key] else "–"
                for key in ("fiducial_ratio", "selected_ratio")
            ]
            chi2 = f"{check['chi2']:.1f} / {check['degrees_of_freedom']}"
            p_value = "–" if check["p_value"] is None else f"{check['p_value']:.2g}"
            rows.append([f"{state} of {signal}", *ratios, chi2, p_value])
    return TextTable(["Reweighted / direct", "Fiducial", "Selected", "Shape χ² / ndf", "p"], rows)


def nuisance_table(summary: Summary, model: Any, groups: SampleGroups) -> TextTable:
    """Give, by nuisance and group, the change of the yield and that of all the bins."""
    members = collections.defaultdict(list)
    for template in model.templates:
        members[groups.of(template.name)].append(template)
    nuisances = dict.fromkeys(n for t in model.templates for n in (*t.norms, *t.shapes))
    rows = []
    for nuisance in nuisances:
        sizes = [_size(nuisance, members[group], model.regions) for group in groups.names]
        rows.append([nuisance, summary["sources"].get(nuisance, nuisance), *sizes])
    return TextTable(["Nuisance", "Source", *groups.names], rows)


def _size(nuisance: str, templates: Sequence[Any], regions: Mapping[str, slice]) -> str:
    """Describe what a nuisance does to the sum of some templates."""
    if any(nuisance in template.shapes for template in templates):
        changes = np.sum([_changes(nuisance, template, regions) for template in templates], axis=0)
        nominal = np.sum([template.nominal for template in templates], axis=0)
        # The sum of a signed template may vanish, and the sum of its bins' sizes does not.
        scale = (
            sum(np.abs(nominal[bins]).sum() for bins in regions.values() if changes[:, bins].any())
            or 1
        )
        return f"{changes[0].sum() / scale:+z.1%} ({np.abs(changes).sum(axis=1).max() / scale:.1%})"
    factors = {
        template.norms.get(nuisance, {}).get(region, 1)
        for template in templates
        for region, bins in regions.items()
        if template.nominal[bins].any()
    }
    if factors <= {1}:
        return ""
    ends = dict.fromkeys(f"{end - 1:+z.1%}" for end in (min(factors), max(factors)))
    return " to ".join(ends)


def _changes(nuisance: str, template: Any, regions: Mapping[str, slice]) -> np.ndarray:
    """Compute the changes of a template's bins at +1σ and −1σ."""
    varied = np.array(template.shapes.get(nuisance, [template.nominal] * 2), float)
    for region, factor in template.norms.get(nuisance, {}).items():
        varied[:, regions[region]] *= [[factor], [1 / factor]]
    return varied - template.nominal


def regional_norms_table(summary: Summary, model: Any, groups: SampleGroups) -> TextTable:
    """List the norms that are not the same in all the regions where their template has events."""
    samples: dict[tuple[str, float, tuple[str, ...]], list[str]] = collections.defaultdict(list)
    for template in model.templates:
        filled = [name for name, bins in model.regions.items() if template.nominal[bins].any()]
        for nuisance, by_region in template.norms.items():
            factors = dict.fromkeys(by_region.get(region, 1) for region in filled)
            if len(factors) < 2:
                continue
            for factor in factors.keys() - {1}:
                where = tuple(name for name in model.regions if by_region.get(name) == factor)
                samples[nuisance, factor, where].append(groups.of(template.name))
    rows = [
        [nuisance, f"{factor - 1:+.1%}", ", ".join(dict.fromkeys(names)), _places(summary, where)]
        for (nuisance, factor, where), names in sorted(samples.items())
    ]
    return TextTable(["Nuisance", "At +1σ", "Samples", "Regions"], rows)


def _places(summary: Summary, regions: Sequence[str]) -> str:
    """List regions. An era stands for its own, if all of them are there."""
    era_of = {name: region["era"] for name, region in summary["regions"].items()}
    incomplete = {era for name, era in era_of.items() if name not in regions}
    places = [name if era_of[name] in incomplete else f"all of {era_of[name]}" for name in regions]
    return "; ".join(dict.fromkeys(places))
