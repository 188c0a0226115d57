"""What all figures share."""

import base64
import contextlib
import io
import itertools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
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


def colour_numbers(groups: Iterable[str]) -> dict[str, int]:
    """Number the colours of a signal's components, some of which may be joined by +.

    A group has its first component's place in the alphabet. So a state has one colour in every
    figure, however the others are grouped or ordered.
    """
    parts = {group: group.split("+") for group in groups}
    components = sorted(itertools.chain(*parts.values()))
    return {group: components.index(min(own)) for group, own in parts.items()}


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
