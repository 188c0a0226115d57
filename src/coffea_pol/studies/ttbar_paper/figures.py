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
from coffea_pol.studies.ttbar_paper.comparison import Entry, SampleResult

_M_TT_EDGES = np.array([300, 380, 420, 460, 500, 550, 600, 700, 800, 1000, 1400])
_JET_EDGES = np.array([1.5, 2.5, 3.5, 4.5, 5.5, 6.5])
_CURVE_POINTS = 400
_COLUMNS = 4


def _styled(first: Entry, entries: Sequence[Entry]) -> Iterator[tuple[Entry, dict[str, Any]]]:
    """The first model is in every panel, in black."""
    colours = matplotlib.rcParams["axes.prop_cycle"].by_key()["color"]
    for number, entry in enumerate(entries):
        lap, place = divmod(number, len(colours))
        style = {"color": colours[place], "ls": ("-", "--", ":")[lap % 3], "lw": 1.1}
        yield entry, {**style, "label": literal(entry.name)}
    yield first, {"color": "black", "lw": 1.6, "label": literal(first.name)}


def _families(sample: SampleResult) -> dict[str, list[Entry]]:
    families: dict[str, list[Entry]] = {"Classical methods": [], "Trees": [], "Networks": []}
    for entry in sample.entries[1:]:
        trees = entry.card and "trees" in entry.card.recipe
        families["Trees" if trees else "Networks" if entry.card else "Classical methods"] += [entry]
    return {title: entries for title, entries in families.items() if entries} or {"": []}


def _panels(sample: SampleResult, **labels: str) -> tuple[Figure, list[tuple[Axes, Entry, Any]]]:
    families = _families(sample)
    figure, axes = grid(1, len(families), 5.2, sharey=True)
    drawn = []
    for panel, (title, entries) in zip(axes.flat, families.items(), strict=True):
        panel.set(title=title, **labels)
        panel.label_outer()
        drawn += [(panel, *styled) for styled in _styled(sample.entries[0], entries)]
    return figure, drawn


def _with_legends(figure: Figure) -> Figure:
    """Under the panels, since no corner is free for every sample."""
    style = {**LEGEND, "fontsize": 8, "ncols": 2, "bbox_to_anchor": (0.5, -0.15)}
    for panel in figure.axes:
        panel.legend(loc="upper center", **style)
    return figure


def _curves(sample: SampleResult) -> Figure:
    figure, drawn = _panels(sample, xlabel="Efficiency", ylabel="Purity")
    lowest = 1.0
    for panel, entry, style in drawn:
        efficiency, purity, _ = entry.choices.curve()
        shown = np.unique(np.linspace(0, len(purity) - 1, _CURVE_POINTS).astype(int))
        shown = shown[efficiency[shown] > 0.01]
        panel.plot(efficiency[shown], purity[shown], marker="o" if len(shown) < 9 else "", **style)
        panel.set_xlim(0, 1.01)
        lowest = min(lowest, purity[-1])
    figure.axes[0].set_ylim(lowest - 0.01, 1.005)
    return _with_legends(figure)


def _purity_against(sample: SampleResult, values: Array, edges: Array, label: str) -> Figure:
    figure, drawn = _panels(sample, xlabel=label, ylabel="Purity at full efficiency")
    inside = values.clip(edges[0], edges[-1] - 0.01)
    for panel, entry, style in drawn:
        purity = entry.choices.purity_in(inside, edges)
        panel.errorbar((edges[1:] + edges[:-1]) / 2, *purity, marker=".", elinewidth=0.7, **style)
        panel.locator_params(axis="x", integer=True)
    return _with_legends(figure)


def _small_panels(
    entries: Sequence[Entry], xlabel: str, ylabel: str
) -> tuple[Figure, list[tuple[Axes, Entry]]]:
    rows = math.ceil(len(entries) / _COLUMNS)
    figure, axes = grid(rows, min(len(entries), _COLUMNS), 0.4 + 2.2 * rows)
    figure.set_figwidth(0.78 * figure.get_figwidth())
    for spare in axes.flat[len(entries) :]:
        spare.remove()
    panels = list(zip(axes.flat, entries, strict=False))
    for panel, entry in panels:
        panel.set_title(literal(entry.name), fontsize=10)
    figure.supxlabel(xlabel, fontsize=10)
    figure.supylabel(ylabel, fontsize=10)
    return figure, panels


def _histogram(panel: Axes, values: Array, weight: Array, edges: Array, **style: Any) -> None:
    sums = np.histogram(values, edges, weights=weight)[0]
    if (sums > 0).any():
        panel.stairs(sums, edges, **style)
        panel.set_yscale("log")
    panel.set_xlim(edges[0], edges[-1])


def _scores(entries: Sequence[Entry], *, two_jets: bool) -> Figure:
    figure, panels = _small_panels(entries, "Score", "Weighted pairings")
    for panel, entry in panels:
        choices = entry.choices
        score, right, weight = choices.confidence, choices.right, choices.weight
        if two_jets:  # as in the paper: the score of each of an event's two pairings
            score = np.append(choices.score, 1 - choices.score)
            right, weight = np.append(right, 1 - right), np.tile(weight, 2)
        for label, share in (("right", right), ("wrong", 1 - right)):
            _histogram(panel, score, weight * share, np.linspace(0, 1, 41), label=label)
    panels[0][0].legend(loc="upper center", **LEGEND)
    return figure


def _raw_sums(entries: Sequence[Entry]) -> Figure:
    figure, panels = _small_panels(entries, "f(pairing) + f(other pairing)", "Weighted events")
    for panel, entry in panels:
        assert entry.raw_sum is not None
        _histogram(panel, entry.raw_sum, entry.choices.weight, np.linspace(0, 2, 82))
    return figure


def _training(entries: Sequence[Entry]) -> Figure:
    figure, panels = _small_panels(entries, "Epoch, or boosting round", "Cross-entropy")
    for panel, entry in panels:
        assert entry.card is not None
        for label, colour in (("training", "C0"), ("validation", "C1")):
            if losses := entry.card.history.get(label):
                panel.plot(np.arange(len(losses)) + 1, losses, color=colour, label=label)
        panel.locator_params(axis="x", integer=True)
    panels[0][0].legend(**LEGEND)
    return figure


def _calibration(sample: SampleResult) -> Figure:
    figure, drawn = _panels(
        sample, xlabel="Mean score in a decile", ylabel="Purity − score [points]"
    )
    for panel in figure.axes:
        panel.axhspan(-2, 2, color="0.93", lw=0)
    for panel, entry, style in drawn:
        if entry.gives_probabilities:
            score, purity = entry.choices.calibration()
            gap = 100 * (purity.value - score)
            panel.errorbar(score, gap, 100 * purity.error, marker=".", elinewidth=0.7, **style)
    return _with_legends(figure)


def pairing_figures(sample: SampleResult) -> Iterator[Drawn]:
    events, entries = sample.events, sample.entries
    caption = "Purity against efficiency, as the cut on each method's confidence is loosened."
    yield Drawn("purity_efficiency", caption, _curves(sample))
    two_jets = sample.smeared is not None
    caption = f"The scores of {'both pairings' if two_jets else 'the chosen assignment'}."
    scored = [entry for entry in entries if entry.gives_probabilities]
    yield Drawn("scores", caption, _scores(scored, two_jets=two_jets))
    if raw := [entry for entry in entries if entry.raw_sum is not None]:
        caption = "The sum of the two raw outputs. For our networks it is 1 by construction."
        yield Drawn("raw_sums", caption, _raw_sums(raw))
    if trained := [entry for entry in entries if entry.card and entry.card.history]:
        caption = "Training, from each model's card. Only losses of one kind can be compared."
        yield Drawn("training", caption, _training(trained))
    yield Drawn("calibration", "Calibration. The band is ±2 points.", _calibration(sample))
    if np.isfinite(events.m_tt).any():
        caption = "Purity against the true m(tt̄). The outer bins take the overflow."
        label = r"True $m(t\bar{t})$ [GeV]"
        yield Drawn("m_tt", caption, _purity_against(sample, events.m_tt, _M_TT_EDGES, label))
    if np.ptp(events.jet_count):
        caption = "Purity against the number of selected jets. The last bin takes the overflow."
        yield Drawn("jets", caption, _purity_against(sample, events.jet_count, _JET_EDGES, "Jets"))
