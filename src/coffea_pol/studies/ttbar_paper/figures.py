"""The figures of `coffea-pol compare ttbar`."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from coffea_pol.core.arrays import Array
from coffea_pol.report.figures import LEGEND, Drawn, grid, literal
from coffea_pol.studies.ttbar_paper.comparison import ComparedMethod, TTbarSampleResult

_M_TT_EDGES = np.array([300, 380, 420, 460, 500, 550, 600, 700, 800, 1000, 1400])
_JET_EDGES = np.array([1.5, 2.5, 3.5, 4.5, 5.5, 6.5])
_CURVE_POINTS = 400
_COLUMNS = 4


def line_styles(sample: TTbarSampleResult) -> dict[str, dict[str, Any]]:
    """Give each method the line that it has in every figure. The first model's is black."""
    first, *others = sample.methods
    colours = matplotlib.rcParams["axes.prop_cycle"].by_key()["color"]
    styles = {first.name: {"color": "black", "lw": 1.6}}
    for number, method in enumerate(others):
        lap, place = divmod(number, len(colours))
        styles[method.name] = {"color": colours[place], "ls": ("-", "--", ":")[lap % 3], "lw": 1.1}
    return {name: {**style, "label": literal(name)} for name, style in styles.items()}


def _styled(
    sample: TTbarSampleResult, methods: Sequence[ComparedMethod]
) -> Iterator[tuple[ComparedMethod, dict[str, Any]]]:
    """Yield each method with its line's style, and then the first model, which every panel has."""
    styles = line_styles(sample)
    for method in (*methods, sample.methods[0]):
        yield method, styles[method.name]


def _families(sample: TTbarSampleResult) -> dict[str, list[ComparedMethod]]:
    """Sort all the methods but the first into the panels of a figure."""
    families: dict[str, list[ComparedMethod]] = {
        "Classical methods": [],
        "Trees": [],
        "Networks": [],
    }
    for method in sample.methods[1:]:
        if method.card is None:
            families["Classical methods"].append(method)
        elif "trees" in method.card.recipe:
            families["Trees"].append(method)
        else:
            families["Networks"].append(method)
    filled = {title: methods for title, methods in families.items() if methods}
    return filled or {"": []}


def _family_panels(
    sample: TTbarSampleResult, **labels: str
) -> tuple[Figure, list[tuple[Axes, ComparedMethod, Any]]]:
    """Make a panel for each family, and list each curve to draw: its panel, method and style."""
    families = _families(sample)
    figure, axes = grid(1, len(families), 5.2, sharey=True)
    curves = []
    for panel, (title, methods) in zip(axes.flat, families.items(), strict=True):
        panel.set(title=title, **labels)
        panel.label_outer()
        for method, style in _styled(sample, methods):
            curves.append((panel, method, style))
    return figure, curves


def _with_legends(figure: Figure) -> Figure:
    """Put the legends under the panels, since no corner is free for every sample."""
    style = {**LEGEND, "fontsize": 8, "ncols": 2, "bbox_to_anchor": (0.5, -0.15)}
    for panel in figure.axes:
        panel.legend(loc="upper center", **style)
    return figure


def _purity_curves(sample: TTbarSampleResult) -> Figure:
    """Draw purity against efficiency."""
    figure, curves = _family_panels(sample, xlabel="Efficiency", ylabel="Purity")
    lowest = 1.0
    for panel, method, style in curves:
        efficiency, purity, _ = method.choices.curve()
        shown = np.unique(np.linspace(0, len(purity) - 1, _CURVE_POINTS).astype(int))
        shown = shown[efficiency[shown] > 0.01]
        panel.plot(efficiency[shown], purity[shown], marker="o" if len(shown) < 9 else "", **style)
        panel.set_xlim(0, 1.01)
        lowest = min(lowest, purity[-1])
    figure.axes[0].set_ylim(lowest - 0.01, 1.005)
    return _with_legends(figure)


def _purity_against(sample: TTbarSampleResult, values: Array, edges: Array, label: str) -> Figure:
    """Draw the purity in bins of an observable."""
    figure, curves = _family_panels(sample, xlabel=label, ylabel="Purity at full efficiency")
    clipped = values.clip(edges[0], edges[-1] - 0.01)
    for panel, method, style in curves:
        purity = method.choices.purity_in(clipped, edges)
        panel.errorbar((edges[1:] + edges[:-1]) / 2, *purity, marker=".", elinewidth=0.7, **style)
        panel.locator_params(axis="x", integer=True)
    return _with_legends(figure)


def _method_panels(
    methods: Sequence[ComparedMethod], xlabel: str, ylabel: str
) -> tuple[Figure, list[tuple[Axes, ComparedMethod]]]:
    """Make a small panel for each method."""
    rows = math.ceil(len(methods) / _COLUMNS)
    figure, axes = grid(rows, min(len(methods), _COLUMNS), 0.4 + 2.2 * rows)
    figure.set_figwidth(0.78 * figure.get_figwidth())
    for spare in axes.flat[len(methods) :]:
        spare.remove()
    panels = list(zip(axes.flat, methods, strict=False))
    for panel, method in panels:
        panel.set_title(literal(method.name), fontsize=10)
    figure.supxlabel(xlabel, fontsize=10)
    figure.supylabel(ylabel, fontsize=10)
    return figure, panels


def _draw_histogram(panel: Axes, values: Array, weight: Array, edges: Array, **style: Any) -> None:
    """Draw a weighted histogram on a logarithmic axis, unless it is empty."""
    sums = np.histogram(values, edges, weights=weight)[0]
    if (sums > 0).any():
        panel.stairs(sums, edges, **style)
        panel.set_yscale("log")
    panel.set_xlim(edges[0], edges[-1])


def _scores(methods: Sequence[ComparedMethod], *, two_jets: bool) -> Figure:
    """Draw each method's scores, of right and of wrong pairings."""
    figure, panels = _method_panels(methods, "Score", "Weighted pairings")
    for panel, method in panels:
        choices = method.choices
        score = choices.confidence
        right = choices.right
        weight = choices.weight
        if two_jets:  # as in the paper: the score of each of an event's two pairings
            score = np.append(choices.score, 1 - choices.score)
            right = np.append(right, 1 - right)
            weight = np.tile(weight, 2)
        for label, share in (("right", right), ("wrong", 1 - right)):
            _draw_histogram(panel, score, weight * share, np.linspace(0, 1, 41), label=label)
    figure.axes[0].legend(loc="upper center", **LEGEND)
    return figure


def _raw_sums(methods: Sequence[ComparedMethod]) -> Figure:
    """Draw the sum of each model's two raw outputs."""
    figure, panels = _method_panels(methods, "f(pairing) + f(other pairing)", "Weighted events")
    for panel, method in panels:
        assert method.raw_sum is not None
        _draw_histogram(panel, method.raw_sum, method.choices.weight, np.linspace(0, 2, 82))
    return figure


def _loss_curves(methods: Sequence[ComparedMethod]) -> Figure:
    """Draw each model's losses by epoch."""
    figure, panels = _method_panels(methods, "Epoch, or boosting round", "Cross-entropy")
    for panel, method in panels:
        assert method.card is not None
        for label, colour in (("training", "C0"), ("validation", "C1")):
            if losses := method.card.history.get(label):
                panel.plot(np.arange(len(losses)) + 1, losses, color=colour, label=label)
        panel.locator_params(axis="x", integer=True)
    figure.axes[0].legend(**LEGEND)
    return figure


def _calibration(sample: TTbarSampleResult) -> Figure:
    """Draw how far the purity is from the score, in each decile."""
    figure, curves = _family_panels(
        sample, xlabel="Mean score in a decile", ylabel="Purity − score [points]"
    )
    for panel in figure.axes:
        panel.axhspan(-2, 2, color="0.93", lw=0)
    for panel, method, style in curves:
        if method.gives_probabilities:
            score, purity = method.choices.calibration()
            gap = 100 * (purity.value - score)
            panel.errorbar(score, gap, 100 * purity.error, marker=".", elinewidth=0.7, **style)
    return _with_legends(figure)


def pairing_figures(sample: TTbarSampleResult) -> Iterator[Drawn]:
    """Draw the figures for which the sample has the means."""
    events = sample.events
    methods = sample.methods
    caption = "Purity against efficiency, as the cut on each method's confidence is loosened."
    yield Drawn("purity_efficiency", caption, _purity_curves(sample))
    two_jets = sample.smeared is not None
    caption = f"The scores of {'both pairings' if two_jets else 'the chosen assignment'}."
    scored = [method for method in methods if method.gives_probabilities]
    yield Drawn("scores", caption, _scores(scored, two_jets=two_jets))
    if raw := [method for method in methods if method.raw_sum is not None]:
        caption = "The sum of the two raw outputs. For our networks it is 1 by construction."
        yield Drawn("raw_sums", caption, _raw_sums(raw))
    if trained := [method for method in methods if method.card and method.card.history]:
        caption = "Training, from each model's card. Only losses of one kind can be compared."
        yield Drawn("training", caption, _loss_curves(trained))
    yield Drawn("calibration", "Calibration. The band is ±2 points.", _calibration(sample))
    if np.isfinite(events.m_tt).any():
        caption = "Purity against the true m(tt̄). The outer bins take the overflow."
        label = r"True $m(t\bar{t})$ [GeV]"
        yield Drawn("m_tt", caption, _purity_against(sample, events.m_tt, _M_TT_EDGES, label))
    if np.ptp(events.jet_count):
        caption = "Purity against the number of selected jets. The last bin takes the overflow."
        yield Drawn("jets", caption, _purity_against(sample, events.jet_count, _JET_EDGES, "Jets"))
