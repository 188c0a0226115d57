"""The model as a Combine datacard and its histograms."""

import json
import math
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace

import hist
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.fit.bounds import STRENGTH_BOUNDS
from coffea_pol.templates.differences import differences
from coffea_pol.templates.mc_errors import combine_errors, exported_trials
from coffea_pol.templates.model import StatisticalModel, Template
from coffea_pol.templates.names import identifier
from coffea_pol.templates.nuisances import UpDown

SHAPES = "shapes.root"
PEDESTAL_SUFFIX = "__pedestal"
# In standard deviations of all shapes together: a template that could turn negative within the
# first gets a pedestal, which keeps it positive within the second.
_LIKELY_PULL = 3
_LARGEST_PULL = 7


@dataclass(frozen=True, kw_only=True)
class _Column:
    """One column of the datacard: what Combine calls a process, in one region."""

    region: str
    name: str
    template: Template
    nominal: Array
    variances: Array
    norms: dict[str, float]
    shapes: dict[str, UpDown]
    subtracted: bool = False


def process_name(template_name: str, *, is_state: bool) -> str:
    """Name a template's process in the datacard."""
    return identifier(template_name.replace("+", "_") if is_state else template_name)


def _name_of(template: Template) -> str:
    return process_name(template.name, is_state=template.component is not None)


def _columns(model: StatisticalModel) -> Iterator[_Column]:
    """Yield the columns of each template that is not empty in each region."""
    errors = combine_errors(exported_trials(model))
    for region, bins in model.regions.items():
        for template, variances in zip(errors.model.templates, errors.variances, strict=True):
            column = _Column(
                region=identifier(region),
                name=_name_of(template),
                template=template,
                nominal=template.nominal[bins],
                variances=variances[bins],
                norms=template.norms_in(region),
                shapes=template.shapes_in(bins),
            )
            if column.nominal.any() or column.variances.any() or column.shapes:
                yield from _without_negative_bins(column)


def _without_negative_bins(column: _Column) -> list[_Column]:
    """Raise a column by a pedestal if it needs one, and add a column that takes that away again.

    Combine sets a process's negative bins to zero, also those that a shape nuisance has made so.
    """
    changes = [
        np.abs(np.array(sides) - column.nominal).max(axis=0) for sides in column.shapes.values()
    ]
    spread = np.sqrt(np.sum(np.square(changes), axis=0))
    if column.nominal.any() and (column.nominal >= _LIKELY_PULL * spread).all():
        return [column]
    # The error keeps a rate for a process whose weights cancel, which Combine would leave out.
    margin = _LARGEST_PULL * spread + np.sqrt(column.variances)
    pedestal = 2 * np.maximum(margin - column.nominal, 0)
    shapes = {name: (up + pedestal, down + pedestal) for name, (up, down) in column.shapes.items()}
    raised = replace(column, nominal=column.nominal + pedestal, shapes=shapes)
    subtracted = replace(
        column,
        name=column.name + PEDESTAL_SUFFIX,
        nominal=pedestal,
        variances=np.zeros_like(column.variances),
        shapes={},
        subtracted=True,
    )
    return [raised, subtracted]


def _histogram(values: Array, variances: Array) -> hist.Hist:
    histogram = hist.Hist.new.Regular(len(values), 0, len(values), name="bin").Weight()
    histogram.view()[...] = np.column_stack([values, variances])
    return histogram


def _aligned(rows: list[list[str]]) -> list[str]:
    """Lay a table out as lines of text."""
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _rate_lines(columns: list[_Column], poi: str) -> list[str]:
    """Write the processes, their rates and their nuisances.

    The templates of the first strength are Combine's signals, so that its r is that strength.
    """
    is_signal = {column.name: column.template.strength == poi for column in columns}
    signals = [name for name in is_signal if is_signal[name]]
    others = [name for name in is_signal if not is_signal[name]]
    numbers = {name: n for n, name in enumerate([*signals, *others], 1 - len(signals))}
    rows = [
        ["bin", "", *(column.region for column in columns)],
        ["process", "", *(column.name for column in columns)],
        ["process", "", *(str(numbers[column.name]) for column in columns)],
        ["rate", "", *(f"{column.nominal.sum():.10g}" for column in columns)],
    ]
    shapes = _shape_names(columns)
    for name in dict.fromkeys(name for column in columns for name in column.norms):
        if name not in shapes:
            factors = (column.norms.get(name) for column in columns)
            rows.append([name, "lnN", *(f"{factor:.10g}" if factor else "-" for factor in factors)])
    for name in shapes:
        rows.append([name, "shape", *("1" if name in column.shapes else "-" for column in columns)])
    return _aligned(rows)


def _shape_names(columns: list[_Column]) -> list[str]:
    return list(dict.fromkeys(name for column in columns for name in column.shapes))


def _formula_lines(columns: list[_Column]) -> list[str]:
    """Write the norms of the nuisances that have shapes too, as a nuisance has only one row."""
    shapes = set(_shape_names(columns))
    return [
        f"{name}__{column.region}__{column.name} rateParam {column.region} {column.name} "
        f"exp({math.log(factor):.12f}*@0) {name}"
        for column in columns
        for name, factor in column.norms.items()
        if name in shapes
    ]


def _parameter_lines(columns: list[_Column], poi: str) -> list[str]:
    """Write the other strengths, the pedestals' factor −1, and the MC errors."""
    bounds = "[{:g},{:g}]".format(*STRENGTH_BOUNDS)
    lines = [
        f"{column.template.strength} rateParam {column.region} {column.name} 1 {bounds}"
        for column in columns
        if column.template.strength not in (None, poi)
    ]
    pedestals = [column for column in columns if column.subtracted]
    lines += [f"minus_one rateParam {each.region} {each.name} -1 [-2,0]" for each in pedestals]
    if pedestals:
        lines.append("nuisance edit freeze minus_one")
    # One Gaussian parameter for each bin, signal included. The mode 2 morphs the histograms with
    # their normalisations, by the polynomial that pyhf's histosys uses too.
    return [*lines, "* autoMCStats 0 1 2"]


def _shapes_file(columns: list[_Column], counts: dict[str, Array]) -> dict[str, hist.Hist]:
    histograms = {f"{region}/data_obs/nominal": _histogram(n, n) for region, n in counts.items()}
    for column in columns:
        folder = f"{column.region}/{column.name}"
        variances = column.variances
        histograms[f"{folder}/nominal"] = _histogram(column.nominal, variances)
        for name, (up, down) in column.shapes.items():
            histograms[f"{folder}/{name}Up"] = _histogram(up, variances)
            histograms[f"{folder}/{name}Down"] = _histogram(down, variances)
    return histograms


def datacard(
    model: StatisticalModel, observed: Array, title: str
) -> tuple[str, dict[str, hist.Hist]]:
    """Return the datacard's text, and the content of the file SHAPES."""
    columns = list(_columns(model))
    poi = model.strengths[0]
    counts = {identifier(region): observed[bins] for region, bins in model.regions.items()}
    renamed = {identifier(region): region for region in model.regions}
    renamed |= {_name_of(template): template.name for template in model.templates}
    totals = (f"{in_bins.sum():.10g}" for in_bins in counts.values())
    lines = [
        f"# {title} templates. r is the strength {poi}.",
        "# Give combine --rMin {:g} --rMax {:g}, or it stops r at 0.".format(*STRENGTH_BOUNDS),
        # Filled anew, so that a line break in a name does not end the comment.
        *(f"# {line}" for difference in differences(model) for line in textwrap.wrap(difference)),
        *(f"# {safe} is {json.dumps(name)}" for safe, name in renamed.items() if safe != name),
        "imax *",
        "jmax *",
        "kmax *",
        f"shapes * * {SHAPES} $CHANNEL/$PROCESS/nominal $CHANNEL/$PROCESS/$SYSTEMATIC",
        *_aligned([["bin", *counts], ["observation", *totals]]),
        *_rate_lines(columns, poi),
        *_formula_lines(columns),
        *_parameter_lines(columns, poi),
    ]
    return "\n".join(lines) + "\n", _shapes_file(columns, counts)
