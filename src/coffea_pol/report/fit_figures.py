"""The figures of templates and of their fit."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.interpolate import PchipInterpolator

from coffea_pol.core.arrays import Array
from coffea_pol.fit.results import (
    NO_EVENTS,
    Correlations,
    FitResult,
    FitSummary,
    Pull,
    RegionYields,
)
from coffea_pol.report.figures import LEGEND, Drawn, grid, literal

# For each bin, its range along each axis of the observable.
BinRanges = Sequence[Sequence[Sequence[float]]]
_COLOURS = 10
_MOST_TICKS = 14
_MOST_LEGEND_ROWS = 18
_MOST_CORRELATIONS = 30
_LINE_STYLES = {"expected": "--", "observed": "-"}
_POINTS: dict[str, Any] = {"fmt": "o", "color": "black", "markersize": 3, "elinewidth": 0.8}
_HATCHED: dict[str, Any] = {
    "fill": True,
    "facecolor": "none",
    "hatch": "//////",
    "edgecolor": "0.35",
    "linewidth": 0,
}


def fit_figures(summary: FitSummary) -> Iterator[Drawn]:
    """Draw the scans, each region before and after the fit, the pulls and the correlations."""
    result = summary.observed or summary.expected
    scanned = "strength and fraction" if result.scan.fraction else "strength"
    caption = f"The profile likelihood of {result.first_state}'s {scanned}."
    yield Drawn("scan", caption, _scans(summary.results))

    stages = (
        ("pre-fit", summary.prefit, "the nuisances' constraints"),
        ("post-fit", result.postfit, "the fit's covariance"),
    )
    for number, region in enumerate(summary.prefit, 1):
        for stage, yields, band in stages:
            caption = f"{region}, {stage}. Negative parts hang below zero. The band is from {band}."
            figure = _stack(summary, region, yields[region], stage)
            yield Drawn(f"{stage}-{number}", caption, figure)

    fitted = "the data" if summary.observed else "the Asimov data"
    if result.pulls:
        yield Drawn("pulls", f"The nuisances in the fit to {fitted}.", _pulls(result.pulls))
    if len(result.correlations.names) > 1:
        caption = f"Correlations in the fit to {fitted}."
        if len(result.correlations.names) > _MOST_CORRELATIONS:
            caption += (
                f" These are the {_MOST_CORRELATIONS} parameters that are most correlated with "
                "the first. The summary has all."
            )
        yield Drawn("correlations", caption, _correlations(result.correlations))


def template_shares(
    region: str,
    yields: Mapping[str, Array],
    shown: Sequence[str],
    ranges: BinRanges,
    axes: Sequence[str],
) -> Figure:
    """Draw the share of each bin's prediction that each template of `shown` has."""
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panel = figure.subplots()
    total = np.sum(list(yields.values()), axis=0)
    edges = _bin_axis([panel], len(total), ranges, axes)
    for number, name in enumerate(shown):
        panel.stairs(
            yields[name] / total,
            edges,
            baseline=None,
            label=literal(name),
            linewidth=1.5,
            linestyle="-" if number < _COLOURS else "--",
        )
    panel.axhline(0, color="black", linewidth=0.5)
    panel.set(ylabel="Share of the bin's prediction", title=literal(region))
    figure.legend(loc="outside right upper", **LEGEND)
    return figure


def _bin_axis(panels: Sequence[Any], count: int, ranges: BinRanges, axes: Sequence[str]) -> Array:
    """Lay `count` bins side by side, and return their edges on the panels.

    The first axis's values stand at the borders of its slices. The bins are numbered instead if
    `ranges` do not describe them, as for a bare workspace.
    """
    edges = np.arange(count + 1)
    bottom = panels[-1]
    for panel in panels:
        panel.set_xlim(0, count)
    if len(ranges) != count:
        numbers = edges[1 :: math.ceil(count / _MOST_TICKS)]
        bottom.set_xticks(numbers - 0.5, map(str, numbers))
        bottom.set_xlabel("Bin")
        return edges

    borders = [index for index in range(1, count) if ranges[index][0] != ranges[index - 1][0]]
    label = axes[0]
    if len(axes) > 1:
        label += f", in slices; within each, rising {axes[1]}"
        for panel in panels:
            for border in borders:
                panel.axvline(border, color="0.5", linewidth=0.5, linestyle=":")
    ticks = borders[:: math.ceil(len(borders) / _MOST_TICKS) or 1]
    bottom.set_xticks(ticks, [f"{ranges[index][0][0]:.3g}" for index in ticks], fontsize=8)
    bottom.set_xlabel(literal(label))
    return edges


def _stack(summary: FitSummary, region: str, yields: RegionYields, stage: str) -> Figure:
    """Draw one region's stacked samples with the data, and their ratio below."""
    figure = Figure(figsize=(9, 4.6), layout="constrained")
    main, ratio = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    described = summary.regions.get(region, {})
    errors = np.array(yields.errors)
    edges = _bin_axis([main, ratio], len(errors), described.get("bins", ()), summary.axes)

    # pyhf sorts the samples by name, and the templates' own order has the signal first.
    order = dict.fromkeys([*described.get("yields", ()), *yields.samples])
    samples = {name: np.array(yields.samples[name]) for name in order if name in yields.samples}
    total = _pile_up(main, samples, edges)
    main.stairs(total, edges, baseline=None, color="black", linewidth=0.8, label="sum")
    main.stairs(total + errors, edges, baseline=total - errors, label="uncertainty", **_HATCHED)

    centres = edges[1:] - 0.5
    counts = np.array(summary.counts[region], float) if summary.counts else total
    label = "data" if summary.counts else "Asimov data"
    main.errorbar(centres, counts, np.sqrt(counts), label=label, **_POINTS)
    main.set(ylabel="Events", title=literal(f"{region}, {stage}"))
    main.use_sticky_edges = False

    # An empty bin's expectation may be fitted to zero, and then it has no ratio.
    has_ratio = total > NO_EVENTS
    inverse = np.divide(1, total, out=np.zeros(len(total)), where=has_ratio)
    ratio.stairs(1 + errors * inverse, edges, baseline=1 - errors * inverse, **_HATCHED)
    ratio.axhline(1, color="black", linewidth=0.8)
    ratios = np.where(has_ratio, counts * inverse, np.nan)
    ratio.errorbar(centres, ratios, np.sqrt(counts) * inverse, **_POINTS)
    ratio.set_ylabel("Data / sum")
    ratio.use_sticky_edges = False

    entries = len(main.get_legend_handles_labels()[1])
    figure.legend(loc="outside right upper", ncols=math.ceil(entries / _MOST_LEGEND_ROWS), **LEGEND)
    return figure


def _pile_up(panel: Any, samples: Mapping[str, Array], edges: Array) -> Array:
    """Stack positive yields upwards and negative ones downwards, and return the sum of all."""
    above = np.zeros(len(edges) - 1)
    below = np.zeros(len(edges) - 1)
    for number, (name, values) in enumerate(samples.items()):
        base = np.where(values >= 0, above, below)
        # When the colours run out, they come again paler.
        repeat, colour = divmod(number, _COLOURS)
        if values.any():
            panel.stairs(
                base + values,
                edges,
                baseline=base,
                fill=True,
                color=f"C{colour}",
                alpha=1 / (1 + repeat),
                label=literal(name),
            )
        above = above + np.maximum(values, 0)
        below = below + np.minimum(values, 0)
    return above + below


def _scans(results: Mapping[str, FitResult]) -> Figure:
    """Draw the profile of the first component's strength, and of its fraction if that varies."""
    expected = results["expected"]
    component = expected.first_state
    labels = [f"μ({component})" if expected.fractions else component]
    if expected.scan.fraction:
        labels.append(f"f({component})")
    figure, (panels,) = grid(1, len(labels), 3.4, sharey=True)
    for name, result in results.items():
        _draw_scan(
            panels[0], result.scan.strength, next(iter(result.strengths.values())).value, name
        )
        if expected.scan.fraction:
            _draw_scan(panels[1], result.scan.fraction, result.fractions[component].value, name)
    for panel, label in zip(panels, labels, strict=True):
        for level in (1, 4):
            panel.axhline(level, color="0.6", linewidth=0.6)
        panel.set(xlabel=literal(label), ylim=(0, 9))
    panels[0].set_ylabel("−2 Δ ln L")
    panels[0].legend(loc="upper center", **LEGEND)
    return figure


def _draw_scan(panel: Any, scan: Sequence[tuple[float, float]], best: float, name: str) -> None:
    """Draw a scan's points, and a curve through them in the signed root, which is nearly linear."""
    values, rises = np.reshape(scan, (-1, 2)).T
    values, distinct = np.unique(values, return_index=True)
    roots = np.sqrt(rises[distinct]) * np.sign(values - best)
    curve_values = values
    curve_roots = roots
    if len(values) > 1:
        curve_values = np.linspace(values[0], values[-1], 200)
        curve_roots = PchipInterpolator(values, roots)(curve_values)
    (curve,) = panel.plot(curve_values, curve_roots**2, _LINE_STYLES[name], label=name)
    panel.plot(values, roots**2, ".", color=curve.get_color())


def _pulls(pulls: Mapping[str, Pull]) -> Figure:
    """Draw each nuisance with its error, over bands of one and two standard deviations."""
    figure, ((panel,),) = grid(1, 1, 1.2 + 0.25 * len(pulls))
    panel.axvspan(-2, 2, color="#fff2b3")
    panel.axvspan(-1, 1, color="#b9e3b0")
    values = np.array([pull.value for pull in pulls.values()])
    errors = np.array([pull.error for pull in pulls.values()])
    rows = range(len(pulls))
    panel.errorbar(values, rows, xerr=errors, fmt="o", color="black", markersize=4)
    panel.set_yticks(rows, map(literal, pulls))
    reach = max(3, (np.abs(values) + errors).max())
    panel.set_xlim(-reach, reach)
    panel.set_ylim(len(pulls) - 0.5, -0.5)
    panel.set_xlabel("Pull, in standard deviations")
    return figure


def _correlations(correlations: Correlations) -> Figure:
    """Draw the correlation matrix, with the coefficients that are not small written in."""
    matrix = np.array(correlations.matrix)
    by_size = np.argsort(-np.abs(matrix[0]))
    shown = np.sort(by_size[:_MOST_CORRELATIONS])
    matrix = matrix[np.ix_(shown, shown)]
    names = [literal(correlations.names[index]) for index in shown]
    side = 2.6 + 0.42 * len(names)
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    panel = figure.subplots()
    image = panel.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1)
    figure.colorbar(image, shrink=0.8)
    panel.set_xticks(range(len(names)), names, rotation=45, ha="right")
    panel.set_yticks(range(len(names)), names)
    for (row, column), value in np.ndenumerate(matrix):
        if row != column and abs(value) >= 0.05:
            colour = "white" if abs(value) > 0.6 else "black"
            panel.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour, size=8)
    return figure
