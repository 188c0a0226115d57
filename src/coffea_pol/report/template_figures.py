"""The figures of the templates' page.

A `model` has `regions`, each a slice of the bins, and `templates`, each with its `name`, `nominal`,
`strength`, `norms` and `shapes`.
"""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from coffea_pol.fit.description import Summary
from coffea_pol.report import stacks
from coffea_pol.report.figures import Drawn
from coffea_pol.report.stacks import SampleGroups

# Beyond so many bins, a cross-check is drawn in groups of neighbours.
_MOST_POINTS = 120


def share_figures(summary: Summary, model: Any, groups: SampleGroups) -> Iterator[Drawn]:
    """Draw the share of each bin's prediction that each floating or signed part has."""
    shown = {
        groups.of(template.name)
        for template in model.templates
        if template.strength or template.name in summary["signed"]
    }
    summed = groups.summed({template.name: template.nominal for template in model.templates})
    total = np.sum(list(summed.values()), axis=0)
    for name, bins in model.regions.items():
        region = summary["regions"][name]
        figure = Figure(figsize=(7.6, 3.4))
        panel = figure.add_axes((stacks.LEFT, 0.16, stacks.RIGHT - stacks.LEFT, 0.74))
        edges = stacks.bin_axis([panel], len(total[bins]), region["bins"], region["axes"])
        for group, yields in summed.items():
            if group in shown and yields[bins].any():
                stacks.steps(panel, edges, yields[bins] / total[bins], **groups.style(group))
        panel.axhline(0, color="black", linewidth=0.5)
        panel.set_ylabel("Share of the bin's prediction")
        title = stacks.region_title(name, region)
        stacks.finish(panel, title)
        yield Drawn(f"The templates in {title}", "", figure)


def cross_check_figures(summary: Summary, model: Any, groups: SampleGroups) -> Iterator[Drawn]:
    """Draw each reweighted state against its directly simulated sample, in all regions' bins."""
    for signal, by_state in summary["cross_checks"].items():
        for state, check in by_state.items():
            colour = groups.style(state)["color"] if state in groups.names else "0.4"
            title = f"{state} of {signal}"
            figure = _cross_check(check, model.regions, title, colour)
            yield Drawn(title, f"{title}, with MC errors. Dotted lines part the regions.", figure)


def _cross_check(
    check: Mapping[str, Any], regions: Mapping[str, slice], title: str, colour: str
) -> Figure:
    """Draw one state both ways, and both over the reweighted one below."""
    count = len(check["direct"])
    joined = -(-count // _MOST_POINTS)
    starts = [range(count)[bins][::joined] for bins in regions.values()]
    edges = np.array([*itertools.chain(*starts), count])
    widths = np.diff(edges)

    def per_bin(key: str) -> tuple[np.ndarray, np.ndarray]:
        variances = np.add.reduceat(np.square(check[f"{key}_errors"]), edges[:-1])
        return np.add.reduceat(check[key], edges[:-1]) / widths, np.sqrt(variances) / widths

    ours, our_errors = per_bin("reweighted")
    direct, direct_errors = per_bin("direct")
    figure, main, ratio = stacks.ratio_panels()
    inverse = np.divide(1, ours, out=np.full(len(ours), np.nan), where=ours > 0)
    centres = edges[:-1] + widths / 2
    for panel, scale in ((main, 1), (ratio, inverse)):
        stacks.steps(panel, edges, ours * scale, color=colour, label="reweighted")
        low, high = np.nan_to_num([(ours - our_errors) * scale, (ours + our_errors) * scale], nan=1)
        stacks.band(panel, edges, low, high, color=colour, alpha=0.3)
        points = {"markersize": 3, "elinewidth": 0.8, **stacks.PSEUDO_DATA}
        panel.errorbar(centres, direct * scale, direct_errors * scale, label="direct", **points)
        stacks.rules(panel, [of_region[0] for of_region in starts[1:]])
    main.set(ylabel="Events in a bin", xlim=(0, count))
    grouped = f", averaged in groups of {joined}" if joined > 1 else ""
    ratio.set(xlabel=f"Bins of all regions{grouped}", ylabel="Direct /\nreweighted")
    stacks.finish(main, title)
    return figure
