"""Stacked predictions with the data and their ratio, in a region's bins or along an observable."""

import itertools
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from hist.intervals import poisson_interval
from matplotlib.figure import Figure

from coffea_pol.core.arrays import Array
from coffea_pol.fit.results import NO_EVENTS, RegionYields
from coffea_pol.report.figures import LEGEND, colour_numbers, literal

# For each bin, its range along each axis of the observable.
BinRanges = Sequence[Sequence[Sequence[float]]]
_COLOURS = 10
_MOST_GROUPS = 16
_MOST_TICKS = 10
_LABEL_WIDTH = 16
# A distribution that falls by more than this factor gets a logarithmic axis.
_STEEP = 100
# The panels' sides, as shares of the figure. A fixed layout is drawn in a third of the time.
LEFT = 0.1
RIGHT = 0.77
REAL_DATA: dict[str, Any] = {"fmt": "o", "color": "black"}
PSEUDO_DATA: dict[str, Any] = {"fmt": "s", "color": "#1b2f8a", "markerfacecolor": "white"}
_POINTS: dict[str, Any] = {"markersize": 3, "elinewidth": 0.8}
_HATCHED: dict[str, Any] = {
    "facecolor": "none",
    "hatch": "//////",
    "edgecolor": "0.35",
    "linewidth": 0,
}
_BEFORE: dict[str, Any] = {"color": "0.2", "linewidth": 1, "linestyle": "--"}


class SampleGroups:
    """The entries of a legend: the signal's components, and then the other samples.

    Each has the same colour in every figure.
    """

    def __init__(
        self, components: Iterable[str], signal_templates: Mapping[str, str], samples: Iterable[str]
    ) -> None:
        self._group_of = {sample: signal_templates.get(sample, sample) for sample in samples}
        present = self._group_of.values()
        self._colours = colour_numbers(components)
        self.names = list(dict.fromkeys([*(c for c in self._colours if c in present), *present]))
        others = [name for name in self.names if name not in self._colours]
        taken = sum(name.count("+") + 1 for name in self._colours)
        self._colours |= {name: number for number, name in enumerate(others, taken)}

    def of(self, sample: str) -> str:
        """Name the group to which a sample belongs."""
        return self._group_of.get(sample, sample)

    def summed(self, samples: Mapping[str, Any]) -> dict[str, Array]:
        """Add up the yields of each group that has a sample among these."""
        sums: dict[str, Array] = {}
        for sample, yields in samples.items():
            sums[self.of(sample)] = sums.get(self.of(sample), 0) + np.asarray(yields, float)
        return {name: sums[name] for name in self.names if name in sums}

    def style(self, name: str) -> dict[str, Any]:
        """Give a group its colour and label. When the colours run out, they come again paler."""
        repeat, colour = divmod(self._colours[name], _COLOURS)
        return {"color": f"C{colour}", "alpha": 1 / (1 + repeat), "label": legend_label(name)}


@dataclass(frozen=True)
class Stacked:
    """What one figure shows.

    Attributes:
        title: Its title, as plain text.
        yields: The prediction.
        counts: The data, or None if they are blind.
        is_real: Whether those are collisions, which alone are drawn as black points.
        before: The sum before the fit, if it is to be drawn beside the fitted one.
    """

    title: str
    yields: RegionYields
    counts: Sequence[float] | None
    is_real: bool
    before: Array | None = None


def legend_label(name: str) -> str:
    """Break a user's name into at most two lines that fit beside a panel."""
    return literal(textwrap.fill(name, _LABEL_WIDTH, max_lines=2, placeholder="…"))


def region_title(name: str, region: Mapping[str, Any]) -> str:
    """Name a region, and say if it is a control region."""
    return f"{name} (control region)" if region.get("control") else name


def region_stack(
    stacked: Stacked, groups: SampleGroups, ranges: BinRanges, axes: Sequence[str]
) -> Figure:
    """Draw a region's bins side by side."""
    figure, main, ratio = ratio_panels()
    edges = bin_axis([main, ratio], len(stacked.yields.errors), ranges, axes)
    _draw(main, ratio, stacked, groups, edges)
    main.set_ylabel("Events")
    return figure


def distribution_stack(
    stacked: Stacked, groups: SampleGroups, edges: Sequence[float], label: str
) -> Figure:
    """Draw a distribution as a density, in events for the width of its narrowest bin."""
    figure, main, ratio = ratio_panels()
    _draw(main, ratio, stacked, groups, np.array(edges, float))
    widths = np.diff(edges)
    main.set(ylabel=f"Events / {widths.min():.3g}", xlim=(edges[0], edges[-1]))
    ratio.set_xlabel(label)
    heights = stacked.yields.total * widths.min() / widths
    filled = heights[heights > NO_EVENTS]
    if filled.size and filled.max() > _STEEP * filled.min():
        # Low enough to show a component of a few per cent in the last bin.
        lowest = max(filled.min() / 50, 1e-6 * filled.max())
        main.set_ylim(lowest, 2 * main.get_ylim()[1])
        main.set_yscale("log")
    return figure


def ratio_panels() -> tuple[Figure, Any, Any]:
    """Make a figure with a main panel, a low one beneath it, and room for a legend."""
    figure = Figure(figsize=(7.6, 4.6))
    layout = {"left": LEFT, "right": RIGHT, "bottom": 0.12, "top": 0.93, "hspace": 0.07}
    main, ratio = figure.subplots(2, sharex=True, height_ratios=[3, 1], gridspec_kw=layout)
    return figure, main, ratio


def finish(panel: Any, title: str) -> None:
    """Give a panel of the fixed layout its title, from plain text, and its legend."""
    # A stated height spares Matplotlib from measuring every tick to place the title.
    panel.set_title(literal(title), y=1.0, fontsize=11)
    entries = len(panel.get_legend_handles_labels()[1])
    options = LEGEND if entries <= _MOST_GROUPS else {**LEGEND, "fontsize": 7}
    if entries:
        panel.legend(loc="upper left", bbox_to_anchor=(1.01, 1.03), **options)


def bin_axis(panels: Sequence[Any], count: int, ranges: BinRanges, axes: Sequence[str]) -> Array:
    """Lay `count` bins side by side, and return their edges on the panels.

    The first axis's values stand at the borders of its slices. The bins are numbered instead if
    `ranges` do not describe them, as for a bare workspace.
    """
    edges = np.arange(count + 1)
    bottom = panels[-1]
    for panel in panels:
        panel.set_xlim(0, count)
    if len(ranges) != count or not axes:
        numbers = edges[1 :: math.ceil(count / _MOST_TICKS)]
        bottom.set_xticks(numbers - 0.5, map(str, numbers))
        bottom.set_xlabel("Bin")
        return edges

    borders = [index for index in range(1, count) if ranges[index][0] != ranges[index - 1][0]]
    label = axes[0]
    if len(axes) > 1:
        label += f", in slices; within each, rising {axes[1]}"
        for panel in panels:
            rules(panel, borders)
    ticks: list[int] = []
    for border in borders:
        if not ticks or border - ticks[-1] >= count / _MOST_TICKS:
            ticks.append(border)
    bottom.set_xticks(ticks, [f"{ranges[index][0][0]:.3g}" for index in ticks], fontsize=8)
    bottom.set_xlabel(literal(label))
    return edges


def rules(panel: Any, places: Sequence[float]) -> None:
    """Draw dotted lines over a panel's whole height."""
    heights = np.tile([0, 1, np.nan], len(places))
    style = {"color": "0.5", "linewidth": 0.5, "linestyle": ":"}
    across = panel.get_xaxis_transform()
    panel.plot(np.repeat(places, 3), heights, transform=across, scalex=False, scaley=False, **style)


def steps(panel: Any, edges: Array, values: Array, **style: Any) -> None:
    """Draw a histogram's outline. This is several times as fast as `stairs`."""
    panel.plot(edges, np.append(values, values[-1]), drawstyle="steps-post", **style)


def band(panel: Any, edges: Array, low: Array, high: Array, **style: Any) -> None:
    """Fill the space between two histograms."""
    lower, upper = (np.append(side, side[-1]) for side in (low, high))
    panel.fill_between(edges, lower, upper, step="post", **{"linewidth": 0, **style})


def _draw(main: Any, ratio: Any, stacked: Stacked, groups: SampleGroups, edges: Array) -> None:
    """Draw the stack, per width of the narrowest bin, and everything over its sum below."""
    widths = np.diff(edges)
    density = widths.min() / widths
    total = stacked.yields.total
    errors = np.array(stacked.yields.errors)
    # An empty bin's expectation may be fitted to zero, and then it has no ratio.
    inverse = np.divide(1, total, out=np.full(len(total), np.nan), where=total > NO_EVENTS)

    summed = groups.summed(stacked.yields.samples)
    _pile_up(main, {name: yields * density for name, yields in summed.items()}, groups, edges)
    for panel, scale in ((main, density), (ratio, inverse)):
        steps(panel, edges, total * scale, color="black", linewidth=0.8, label="sum")
        low, high = (total - errors) * scale, (total + errors) * scale
        # A ratio's gaps are closed, since a gap would hide the bin before it too.
        low, high = np.nan_to_num(low, nan=1), np.nan_to_num(high, nan=1)
        band(panel, edges, low, high, label="uncertainty", **_HATCHED)
        if stacked.before is not None:
            steps(panel, edges, stacked.before * scale, label="pre-fit sum", **_BEFORE)
        if stacked.counts is not None:
            _draw_counts(panel, edges, np.array(stacked.counts, float), scale, stacked.is_real)
    ratio.set_ylabel("Ratio to sum" if stacked.counts is None else "Data / sum")
    ratio.locator_params(axis="y", nbins=4)
    ratio.ticklabel_format(axis="y", useOffset=False)
    if all((yields >= 0).all() for yields in summed.values()):
        main.set_ylim(bottom=0)
    finish(main, stacked.title)


def _draw_counts(panel: Any, edges: Array, counts: Array, scale: Array, is_real: bool) -> None:
    """Draw the counts with their 68% Poisson intervals."""
    centres = [(low + high) / 2 for low, high in itertools.pairwise(edges)]
    distances = np.abs(poisson_interval(counts) - counts)
    style = {"label": "data", **REAL_DATA} if is_real else {"label": "pseudo-data", **PSEUDO_DATA}
    panel.errorbar(centres, counts * scale, distances * scale, **_POINTS, **style)


def _pile_up(panel: Any, yields: Mapping[str, Array], groups: SampleGroups, edges: Array) -> None:
    """Stack positive yields upwards and negative ones downwards. Too many samples are joined."""
    layers = [(values, groups.style(name)) for name, values in yields.items() if values.any()]
    if len(layers) > _MOST_GROUPS:
        rest = [values for values, _ in layers[_MOST_GROUPS - 1 :]]
        style = {"color": "0.85", "label": f"{len(rest)} more samples"}
        layers[_MOST_GROUPS - 1 :] = [(np.sum(rest, axis=0), style)]
    above = np.zeros(len(edges) - 1)
    below = np.zeros(len(edges) - 1)
    for values, style in layers:
        base = np.where(values >= 0, above, below)
        band(panel, edges, base, base + values, **style)
        above = above + np.maximum(values, 0)
        below = below + np.minimum(values, 0)
