"""The figures of templates and of their fit."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from coffea_pol.core.arrays import Array
from coffea_pol.report.figures import LEGEND, Drawn, grid, literal

Result = Mapping[str, Any]
_NO_EVENTS = 1e-6
_HATCHED: dict[str, Any] = {
    "fill": True,
    "facecolor": "none",
    "hatch": "//////",
    "edgecolor": "0.35",
    "linewidth": 0,
}


def _bin_axis(panels: Sequence[Any], bins: Sequence[Any], axes: Sequence[str]) -> Array:
    """Bins side by side, with the first axis's values at the borders of its slices."""
    edges = np.arange(len(bins) + 1)
    borders = [n for n in range(1, len(bins)) if bins[n][0] != bins[n - 1][0]]
    shown = borders[:: math.ceil(len(borders) / 14) or 1]
    for panel in panels:
        panel.set_xlim(0, len(bins))
        for border in borders if len(axes) > 1 else ():
            panel.axvline(border, color="0.5", linewidth=0.5, linestyle=":")
    within = f", in slices; within each, rising {axes[1]}" if len(axes) > 1 else ""
    panels[-1].set_xticks(shown, [f"{bins[n][0][0]:.3g}" for n in shown], fontsize=8)
    panels[-1].set_xlabel(literal(axes[0] + within))
    return edges


def shapes(
    summary: Result, region: str, yields: Mapping[str, Array], states: Sequence[str]
) -> Figure:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panel, total = figure.subplots(), np.sum(list(yields.values()), axis=0)
    edges = _bin_axis([panel], summary["regions"][region]["bins"], summary["axes"])
    for name in (*states, "interference"):
        panel.stairs(yields[name] / total, edges, baseline=None, label=name, linewidth=1.5)
    panel.axhline(0, color="black", linewidth=0.5)
    panel.set(ylabel="Share of the bin's prediction", title=literal(region))
    figure.legend(loc="outside right upper", **LEGEND)
    return figure


def _stack(
    summary: Result, region: str, found: Result, counts: Sequence[float] | None, title: str
) -> Figure:
    figure = Figure(figsize=(9, 4.6), layout="constrained")
    main, ratio = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    edges = _bin_axis([main, ratio], summary["regions"][region]["bins"], summary["axes"])
    names = [*summary["regions"][region]["yields"]]
    names = [
        name for name in dict.fromkeys([*names, *found["samples"]]) if name in found["samples"]
    ]
    above, below = np.zeros((2, len(edges) - 1))
    for colour, name in zip(itertools.cycle(range(10)), names):
        values = np.array(found["samples"][name])
        base = np.where(values >= 0, above, below)
        if values.any():
            main.stairs(
                base + values,
                edges,
                baseline=base,
                fill=True,
                color=f"C{colour}",
                label=literal(name),
            )
        above, below = above + np.maximum(values, 0), below + np.minimum(values, 0)
    total, errors = above + below, np.array(found["errors"])
    main.stairs(total, edges, baseline=None, color="black", linewidth=0.8, label="sum")
    main.stairs(total + errors, edges, baseline=total - errors, label="uncertainty", **_HATCHED)
    # An empty bin's expectation may be fitted to zero, and then it has no ratio.
    has_ratio = total > _NO_EVENTS
    inverse = np.divide(1, total, out=np.zeros(len(total)), where=has_ratio)
    ratio.stairs(1 + errors * inverse, edges, baseline=1 - errors * inverse, **_HATCHED)
    ratio.axhline(1, color="black", linewidth=0.8)
    points = np.array(total if counts is None else counts, float)
    style = {"fmt": "o", "color": "black", "markersize": 3, "elinewidth": 0.8}
    label = "Asimov data" if counts is None else "data"
    main.errorbar(edges[1:] - 0.5, points, np.sqrt(points), label=label, **style)
    ratios = np.where(has_ratio, points * inverse, np.nan)
    ratio.errorbar(edges[1:] - 0.5, ratios, np.sqrt(points) * inverse, **style)
    main.set(ylabel="Events", title=literal(f"{region}, {title}"))
    main.use_sticky_edges = ratio.use_sticky_edges = False
    ratio.set_ylabel("Data / sum")
    figure.legend(loc="outside right upper", **LEGEND)
    return figure


def _scans(results: Mapping[str, Result], state: str) -> Figure:
    from scipy.interpolate import PchipInterpolator

    figure, panels = grid(1, 2, 3.4, sharey=True)
    for panel, key, label in zip(panels[0], ("strength", "fraction"), ("μ", "f"), strict=True):
        for (name, result), style in zip(results.items(), ("--", "-"), strict=False):
            values, rises = np.array(result["scan"][key]).T
            values, distinct = np.unique(values, return_index=True)
            roots = np.sqrt(rises[distinct]) * np.sign(values - result[f"{key}s"][state]["value"])
            fine = np.linspace(values[0], values[-1], 200)
            (line,) = panel.plot(
                fine, PchipInterpolator(values, roots)(fine) ** 2, style, label=name
            )
            panel.plot(values, roots**2, ".", color=line.get_color())
        for level in (1, 4):
            panel.axhline(level, color="0.6", linewidth=0.6)
        panel.set(xlabel=f"{label}({state})", ylim=(0, 9))
    panels[0, 0].set_ylabel("−2 Δ ln L")
    panels[0, 0].legend(loc="upper center", **LEGEND)
    return figure


def _pulls(result: Result) -> Figure:
    pulls = result["pulls"]
    figure, ((panel,),) = grid(1, 1, 1.2 + 0.25 * len(pulls))
    for width, colour in ((2, "#fff2b3"), (1, "#b9e3b0")):
        panel.axvspan(-width, width, color=colour)
    values, errors = ([pull[key] for pull in pulls.values()] for key in ("value", "error"))
    panel.errorbar(values, range(len(pulls)), xerr=errors, fmt="o", color="black", markersize=4)
    panel.set_yticks(range(len(pulls)), map(literal, pulls))
    reach = max(3, *np.abs(values) + errors)
    panel.set(
        xlim=(-reach, reach), ylim=(len(pulls) - 0.5, -0.5), xlabel="Pull, in standard deviations"
    )
    return figure


def _correlations(result: Result) -> Figure:
    names, matrix = (
        [*map(literal, result["correlations"]["names"])],
        np.array(result["correlations"]["matrix"]),
    )
    side = min(2.6 + 0.42 * len(names), 16)
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    panel = figure.subplots()
    figure.colorbar(panel.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1), shrink=0.8)
    panel.set_xticks(range(len(names)), names, rotation=45, ha="right")
    panel.set_yticks(range(len(names)), names)
    for (row, column), value in np.ndenumerate(matrix):
        if row != column and abs(value) >= 0.05:
            colour = "white" if abs(value) > 0.6 else "black"
            panel.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour, size=8)
    return figure


def fit_figures(summary: Result) -> Iterator[Drawn]:
    results = {name: summary[name] for name in ("expected", "observed") if summary[name]}
    last, state = summary["observed"] or summary["expected"], next(iter(summary["fiducial"]))
    yield Drawn(
        "scan",
        f"The profile likelihood of {state}'s strength and fraction.",
        _scans(results, state),
    )
    for number, region in enumerate(summary["prefit"], 1):
        counts = summary["counts"] and summary["counts"][region]
        for stage, found, band in (
            ("pre-fit", summary["prefit"], "the nuisances' constraints"),
            ("post-fit", last["postfit"], "the fit's covariance"),
        ):
            caption = f"{region}, {stage}. Negative parts hang below zero. The band is from {band}."
            yield Drawn(
                f"{stage}-{number}", caption, _stack(summary, region, found[region], counts, stage)
            )
    which = "the data" if summary["observed"] else "the Asimov data"
    if last["pulls"]:
        yield Drawn("pulls", f"The nuisances in the fit to {which}.", _pulls(last))
    yield Drawn("correlations", f"Correlations in the fit to {which}.", _correlations(last))
