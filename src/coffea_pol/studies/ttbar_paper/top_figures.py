"""The figures that show how near each method's top quarks are to the generator's."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from coffea_pol.core.arrays import Array
from coffea_pol.physics.moments import Moments
from coffea_pol.report.figures import LEGEND, Drawn, grid, literal
from coffea_pol.studies.ttbar_paper.comparison import TTbarSampleResult
from coffea_pol.studies.ttbar_paper.figures import line_styles
from coffea_pol.studies.ttbar_paper.resolutions import (
    FEWEST_IN_A_BIN,
    RESPONSE_EDGES,
    TopErrors,
    has_tops_in,
)
from coffea_pol.studies.ttbar_paper.sampling_errors import can_judge

_LABELS = {
    "m_tt": r"$m(t\bar{t})$ [GeV]",
    "top_pt": r"top $p_\mathrm{T}$ [GeV]",
    "cos_phi": "cos φ",
}
_Styles = Mapping[str, Mapping[str, Any]]
_ERROR_AXES = {
    "m_tt": (r"$m(t\bar{t})$, found / true − 1", np.linspace(-0.6, 0.6, 41)),
    "top_pt": (r"Top $p_\mathrm{T}$, found − true [GeV]", np.linspace(-180, 180, 41)),
    "cos_phi": ("cos φ, found − true", np.linspace(-1.5, 1.5, 41)),
}


def _error_distributions(
    methods: Mapping[str, TopErrors], weight: Array, styles: _Styles
) -> Figure:
    """Draw each method's errors, as shares of the events that it solves."""
    figure, (panels,) = grid(1, len(_ERROR_AXES), 3.8)
    for panel, (quantity, (label, edges)) in zip(panels, _ERROR_AXES.items(), strict=True):
        for name, method in methods.items():
            errors, events = method.errors(quantity)
            shares, _ = np.histogram(errors, edges, weights=weight[events] / weight[events].sum())
            panel.stairs(100 * shares, edges, **styles[name])
        panel.axvline(0, color="0.7", lw=0.7, zorder=0)
        panel.set(xlabel=label, ylabel="Entries in a bin [%]", xlim=(edges[0], edges[-1]))
    _legend_above(figure)
    return figure


def _legend_above(figure: Figure) -> None:
    """Give the figure one legend, of its first panel's curves."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=4, **LEGEND)


def _errors_against_mass(
    methods: Mapping[str, TopErrors], weight: Array, styles: _Styles
) -> Figure:
    """Draw the mean and the RMS of the relative error of m(tt̄), in bins of the true one."""
    figure, ((of_bias, of_rms),) = grid(1, 2, 3.8)
    edges = RESPONSE_EDGES["m_tt"]
    centres = (edges[1:] + edges[:-1]) / 2
    for name, method in methods.items():
        found, true, events = method.entries("m_tt")
        error = 100 * (found / true - 1)
        w = weight[events]
        powers = {"all": w, "error": w * error, "square": w * error**2}
        sums = Moments.of(powers, true.clip(edges[0], edges[-1] - 1), edges)
        total = sums["all"]
        shown = (total.value > 0) & (total.value**2 >= FEWEST_IN_A_BIN * total.error**2)
        bias = sums.ratio("error", "all")
        square = sums.ratio("square", "all")
        rms = np.sqrt(square.value[shown].clip(min=1e-12))
        style = {"marker": ".", "elinewidth": 0.7, **styles[name]}
        of_bias.errorbar(centres[shown], bias.value[shown], bias.error[shown], **style)
        of_rms.errorbar(centres[shown], rms, square.error[shown] / (2 * rms), **style)
    of_bias.axhline(0, color="0.7", lw=0.7, zorder=0)
    of_bias.set(xlabel=f"True {_LABELS['m_tt']}", ylabel="Mean error [%]")
    of_rms.set(xlabel=f"True {_LABELS['m_tt']}", ylabel="RMS error [%]", ylim=(0, None))
    _legend_above(figure)
    return figure


def _draw_matrix(panel: Axes, shares: Array, edges: Array) -> None:
    """Draw a response matrix, (true, found), in percent. Every bin is drawn at one size."""
    panel.pcolormesh(shares.T, cmap="Blues", vmin=0, vmax=1)
    for (true, found), share in np.ndenumerate(shares):
        if abs(share) >= 0.005:
            colour = "white" if share > 0.55 else "black"
            text = f"{100 * share:.0f}"
            panel.text(true + 0.5, found + 0.5, text, ha="center", va="center", c=colour, size=8)
    ticks = [f"{round(edge, 2):g}".replace("-", "−") for edge in edges]
    if edges[-1] > 1:
        ticks[-1] = "∞"
    panel.set_xticks(range(len(edges)), ticks, fontsize=8)
    panel.set_yticks(range(len(edges)), ticks, fontsize=8)


def _response_matrices(methods: Mapping[str, TopErrors], weight: Array) -> Figure:
    """Draw a row of response matrices for each method."""
    figure, panels = grid(len(methods), len(RESPONSE_EDGES), 3.3 * len(methods))
    for row, (name, method) in zip(panels, methods.items(), strict=True):
        for panel, (quantity, edges) in zip(row, RESPONSE_EDGES.items(), strict=True):
            _draw_matrix(panel, method.response(quantity, weight).value, edges)
            panel.set(xlabel=f"True {_LABELS[quantity]}", ylabel=f"Found {_LABELS[quantity]}")
            panel.set_title(literal(name), fontsize=10)
    return figure


def top_figures(sample: TTbarSampleResult) -> Iterator[Drawn]:
    """Draw the figures of the methods that find tops in enough events."""
    weight = sample.events.weight
    methods = {}
    for name, system in sample.systems.items():
        kept = has_tops_in(system) & has_tops_in(sample.truth)
        if can_judge(weight[kept]):
            methods[name] = TopErrors(system, sample.truth, kept)
    if not methods:
        return
    styles = line_styles(sample)
    caption = "Each method's errors, in the events that it solves."
    yield Drawn("top_errors", caption, _error_distributions(methods, weight, styles))
    caption = (
        "The error of m(tt̄) against its true value. The outer bins take the overflow, and a bin "
        f"with under {FEWEST_IN_A_BIN} effective events is left out."
    )
    yield Drawn("m_tt_errors", caption, _errors_against_mass(methods, weight, styles))
    caption = (
        "Response matrices: where the solved events of each true bin are found, in percent. "
        f"A true bin with under {FEWEST_IN_A_BIN} effective events is blank. "
        "The summary has each cell's error."
    )
    yield Drawn("response", caption, _response_matrices(methods, weight))
