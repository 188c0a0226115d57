"""What all figures share, and the figures of a run."""

import base64
import contextlib
import io
import re
from collections.abc import Iterable, Mapping, Sequence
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
    """A figure, with its caption and the last part of its files' names."""

    name: str
    caption: str
    figure: Figure


def house_style() -> contextlib.AbstractContextManager[None]:
    """Return the context within which figures are drawn and saved in our style."""
    return matplotlib.style.context(["petroff10", STYLE])


def literal(text: str) -> str:
    """Protect a user's text, so that Matplotlib shows it as it is.

    Matplotlib reads $…$ as mathematics, and hides a label that starts with an underscore.
    """
    if text.startswith("_"):
        text = " " + text
    return text.replace("$", r"\$")


def file_stem(name: str) -> str:
    """Make a sample's name short and safe enough for the name of a file."""
    return re.sub(r"[^A-Za-z0-9+-]+", "_", name)[:40].strip("_-") or "sample"


def grid(rows: int, columns: int, height: float, **options: Any) -> tuple[Figure, Any]:
    """Make a figure with a two-dimensional array of panels. `options` go to `subplots`."""
    figure = Figure(figsize=(max(4 * columns, 6), height), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False, **options)
    for panel in panels.flat:
        panel.locator_params(axis="x", nbins=6)
    return figure, panels


def save_figures(sample: str, figures: Iterable[Drawn], folder: Path) -> list[dict[str, str]]:
    """Write each figure as PNG and PDF, and return what a page needs to show it.

    If `figures` is a generator, it draws them in our style.
    """
    (folder / FIGURES).mkdir(exist_ok=True)
    saved = []
    with house_style():
        for name, caption, figure in figures:
            stem = f"{FIGURES}/{file_stem(sample)}-{name}"
            figure.savefig(folder / f"{stem}.png", dpi=110)
            figure.set_layout_engine("none")  # laid out already, which is most of the cost
            figure.savefig(folder / f"{stem}.pdf", metadata={"CreationDate": None})
            image = base64.b64encode((folder / f"{stem}.png").read_bytes()).decode()
            saved.append({"stem": stem, "name": name, "caption": caption, "image": image})
    return saved


def embedded(figures: Iterable[Drawn]) -> list[dict[str, str]]:
    """Return what a page needs to show figures that have no files, as `save_figures` does."""
    shown = []
    with house_style():
        for name, caption, figure in figures:
            png = io.BytesIO()
            figure.savefig(png, dpi=110)
            image = base64.b64encode(png.getvalue()).decode()
            shown.append({"stem": "", "name": name, "caption": caption, "image": image})
    return shown


def distribution_svg(
    histogram: hist.Hist, parts: Sequence[str], unit: str, *, log_scale: bool
) -> bytes:
    """Draw the whole sample with its errors, and those of `parts` that the histogram has."""
    with house_style():
        figure = Figure(figsize=(5.2, 3.7))
        panel = figure.add_axes((0.16, 0.14, 0.8, 0.8))
        whole = histogram["all", :]
        values = whole.values()
        errors = whole.variances() ** 0.5
        # Not as black points, since the sample may be simulated.
        mplhep.histplot(whole, yerr=errors, ax=panel, label="all", flow="none", color="0.25")
        drawn = [name for name in parts if name in histogram.axes["category"]]
        for name in drawn:
            mplhep.histplot(histogram[name, :], yerr=False, ax=panel, label=name, flow="none")
        edges = whole.axes[0].edges
        panel.set(xlabel=whole.axes[0].label, ylabel=unit, xlim=(edges[0], edges[-1]))

        lowest = min(histogram.values().min(), 0)
        highest = max((values + errors).max(), 0)
        positive = values[values > 0]
        # The headroom is for the legend.
        if log_scale and positive.size:
            headroom = 10.0 if drawn else 2.0
            panel.set_ylim(positive.min() / 20, headroom * highest)
            panel.set_yscale("log")
        else:
            headroom = 1.35 if drawn else 1.1
            panel.set_ylim(1.2 * lowest, headroom * highest or 1)
        if drawn:
            panel.legend(loc="upper center", ncols=4, frameon=False, fontsize=8.5, columnspacing=1)
        return _as_svg(figure)


def calibration_svg(bands: Sequence[Mapping[str, Any]]) -> bytes:
    """Draw the purity of each band against its mean score, from `calibration_rows`."""
    with house_style():
        figure = Figure(figsize=(3.9, 3.7))
        panel = figure.add_axes((0.16, 0.14, 0.8, 0.8))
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
