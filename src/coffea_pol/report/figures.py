"""The figures of a run's histograms, and what the comparisons' figures share."""

import base64
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import hist
import matplotlib.style
import mplhep
from matplotlib.figure import Figure

from coffea_pol.storage.outputs import FIGURES

STYLE = {"font.size": 10, "xtick.direction": "in", "ytick.direction": "in", "svg.hashsalt": "0"}
LEGEND: dict[str, Any] = {"frameon": False, "fontsize": 9}


class Drawn(NamedTuple):
    name: str
    caption: str
    figure: Figure


def literal(text: str) -> str:
    """Matplotlib reads $…$ as mathematics, and hides a label that starts with an underscore."""
    return (" " + text if text.startswith("_") else text).replace("$", r"\$")


def file_stem(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9+-]+", "_", name)[:40].strip("_-") or "sample"


def grid(rows: int, columns: int, height: float, **options: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(max(4 * columns, 6), height), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **options)
    for panel in axes.flat:
        panel.locator_params(axis="x", nbins=6)
    return figure, axes


def save_figures(sample: str, figures: Iterable[Drawn], folder: Path) -> list[dict[str, str]]:
    """As PNG and PDF. A generator of `figures` draws them in our style."""
    (folder / FIGURES).mkdir(exist_ok=True)
    saved = []
    with matplotlib.style.context(["petroff10", STYLE]):
        for name, caption, figure in figures:
            stem = f"{FIGURES}/{file_stem(sample)}-{name}"
            figure.savefig(folder / f"{stem}.png", dpi=110)
            figure.set_layout_engine("none")  # laid out already, which is most of the cost
            figure.savefig(folder / f"{stem}.pdf", metadata={"CreationDate": None})
            image = base64.b64encode((folder / f"{stem}.png").read_bytes()).decode()
            saved.append({"stem": stem, "name": name, "caption": caption, "image": image})
    return saved


def distribution_svg(
    histogram: hist.Hist, parts: Sequence[str], unit: str, *, log_scale: bool
) -> bytes:
    """The whole sample with its errors, and those of `parts` that the histogram has."""
    with matplotlib.style.context(["petroff10", STYLE]):
        figure = Figure(figsize=(5.2, 3.7))
        axes = figure.add_axes((0.16, 0.14, 0.8, 0.8))
        whole = histogram["all", :]
        errors = whole.variances() ** 0.5
        points = {"histtype": "errorbar", "color": "black", "markersize": 5, "elinewidth": 0.8}
        mplhep.histplot(whole, yerr=errors, ax=axes, label="all", flow="none", **points)
        drawn = [name for name in parts if name in histogram.axes["category"]]
        for name in drawn:
            mplhep.histplot(histogram[name, :], yerr=False, ax=axes, label=name, flow="none")
        edges = whole.axes[0].edges
        axes.set(xlabel=whole.axes[0].label, ylabel=unit, xlim=(edges[0], edges[-1]))
        low, high = min(histogram.values().min(), 0), max((whole.values() + errors).max(), 0)
        # Headroom for the legend.
        if log_scale and (positive := whole.values()[whole.values() > 0]).size:
            axes.set_ylim(positive.min() / 20, high * (10 if drawn else 2))
            axes.set_yscale("log")
        else:
            axes.set_ylim(1.2 * low, (1.35 if drawn else 1.1) * high or 1)
        if drawn:
            axes.legend(loc="upper center", ncols=4, frameon=False, fontsize=8.5, columnspacing=1)
        buffer = io.BytesIO()
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()
