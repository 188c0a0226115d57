"""The figures of a run's report, as SVG."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import hist
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from coffea_pol.core.arrays import Array
from coffea_pol.report.figures import LEGEND, colour_numbers, house_style, literal

# One figure tells this many datasets apart, as there are ten colours.
_MOST_CURVES = 9
_LONGEST_LABEL = 26


def _panel(width: float = 5.2) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, 3.7))
    return figure, figure.add_axes((0.17, 0.14, 0.79, 0.8))


def _set_axes(
    panel: Axes,
    axis: Any,
    unit: str,
    values: Array,
    span: tuple[float, float],
    rows: int,
    log: bool,
) -> None:
    """Label the axes, and leave room above the `span` of what is drawn for a legend's `rows`."""
    panel.set(xlabel=axis.label, ylabel=unit, xlim=(axis.edges[0], axis.edges[-1]))
    panel.locator_params(axis="x", nbins=6)
    positive = values[values > 0]
    lowest, highest = min(span[0], 0), max(span[1], 0)
    if log and positive.size:
        panel.set_ylim(positive.min() / 20, 2.0 * 2.3**rows * highest)
        panel.set_yscale("log")
        panel.minorticks_off()  # they would take most of the time
    else:
        panel.set_ylim(1.2 * lowest, (1.1 + 0.125 * rows) * highest or 1)


def distribution_svg(
    histogram: hist.Hist, parts: Sequence[str], unit: str, *, log_scale: bool
) -> bytes:
    """Draw the whole sample with its errors, and those of `parts` that the histogram has."""
    with house_style():
        figure, panel = _panel()
        whole = histogram["all", :]
        axis = whole.axes[0]
        values = whole.values()
        errors = whole.variances() ** 0.5
        # Not as black points, since the sample may be simulated.
        panel.stairs(values, axis.edges, label="all", color="0.25", linewidth=1.5)
        panel.vlines(axis.centers, values - errors, values + errors, color="0.25", linewidth=1)
        present = [name for name in parts if name in histogram.axes["category"]]
        drawn = [name for name in present if histogram[name, :].values().any()]
        colours = colour_numbers(parts)
        for name in drawn:
            part = histogram[name, :].values()
            panel.stairs(part, axis.edges, label=name, color=f"C{colours[name]}", linewidth=1.5)
        span = histogram.values().min(), (values + errors).max()
        _set_axes(panel, axis, unit, values, span, 2 if drawn else 0, log_scale)
        if drawn:
            panel.legend(loc="upper center", ncols=4, frameon=False, fontsize=8.5, columnspacing=1)
        return _as_svg(figure)


def overview_svg(
    by_dataset: Mapping[str, hist.Hist], unit: str | None, *, log_scale: bool
) -> bytes:
    """Draw several datasets: stacked if they share a `unit`, or else each with unit area.

    The first few have a curve each. A stack adds the rest together, and shapes leave them out.
    """
    axis = next(iter(by_dataset.values())).axes[1]
    values = np.array([histogram["all", :].values() for histogram in by_dataset.values()])
    labels = [literal(_shortened(name)) for name in list(by_dataset)[:_MOST_CURVES]]
    with house_style():
        figure, panel = _panel()
        if unit:
            layers = [*values[:_MOST_CURVES]]
            if (rest := len(values) - _MOST_CURVES) > 0:
                layers.append(values[_MOST_CURVES:].sum(axis=0))
                labels.append(f"{rest} more")
            curves = np.cumsum(layers, axis=0)
            for top, layer, label in zip(curves, layers, labels, strict=True):
                panel.stairs(top, axis.edges, baseline=top - layer, fill=True, label=label)
        else:
            areas = np.abs(values[:_MOST_CURVES].sum(axis=1, keepdims=True))
            curves = values[:_MOST_CURVES] / np.where(areas, areas, 1)
            for curve, label in zip(curves, labels, strict=True):
                panel.stairs(curve, axis.edges, label=label)
        rows = -(-len(labels) // 2)
        span = curves.min(), curves.max()
        _set_axes(panel, axis, unit or "Share of the events", curves, span, rows, log_scale)
        panel.legend(loc="upper center", ncols=2, frameon=False, fontsize=7, columnspacing=1)
        return _as_svg(figure)


def _shortened(name: str) -> str:
    """Drop the middle of a long name. Datasets tend to differ at their start or at their end."""
    half = _LONGEST_LABEL // 2
    return name if len(name) <= _LONGEST_LABEL else f"{name[:half]}…{name[1 - half :]}"


def calibration_svg(bands: Sequence[Mapping[str, Any]]) -> bytes:
    """Draw the purity of each band against its mean score, from `calibration_rows`."""
    with house_style():
        figure, panel = _panel(width=3.9)
        panel.plot((0, 1), (0, 1), color="0.6", linestyle="--", label="purity = score")
        scores = [band["mean_score"] for band in bands]
        purities = [band["purity"]["value"] for band in bands]
        errors = [band["purity"]["error"] for band in bands]
        panel.errorbar(scores, purities, errors, fmt="o", markersize=4, label="this sample")
        panel.set(xlabel="Mean score", ylabel="Purity", xlim=(0, 1.02), ylim=(0, 1.02))
        panel.legend(loc="upper left", **LEGEND)
        return _as_svg(figure)


def _as_svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()
