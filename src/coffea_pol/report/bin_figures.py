"""The figures of generator-level bins: the results in each, and the migration between them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from coffea_pol.fit.results import BinResult, FitInterval, FitSummary, Measurand
from coffea_pol.report.figures import LEGEND, Drawn, grid, literal
from coffea_pol.report.fit_tables import symbol_with_unit
from coffea_pol.report.stacks import PSEUDO_DATA, REAL_DATA

# An open end is drawn so many errors away, with an arrow.
_OPEN_END = 2


def against_bins(summary: FitSummary) -> Drawn:
    """Draw the coefficients, or the first state's fraction and cross sections, in each bin."""
    expected = summary.expected
    measurands = [between.measurand for between in expected.bin_covariances]
    if expected.coefficients:
        measurands = [each for each in measurands if each.kind == "coefficient"]
    figure, (panels,) = grid(1, len(measurands), 3.8)
    places = np.arange(len(expected.bins))
    for panel, measurand in zip(panels, measurands, strict=True):
        intervals = [_fitted(in_bin, measurand) for in_bin in expected.bins.values()]
        predicted = [_predicted(in_bin, measurand) for in_bin in expected.bins.values()]
        panel.use_sticky_edges = False  # or the lowest bar would touch the axis
        panel.hlines(predicted, places - 0.5, places + 0.5, color="C0", label="predicted")
        low, high = np.transpose([_ends(interval) for interval in intervals])
        panel.bar(places, high - low, 1, low, color="C0", alpha=0.3, label="expected, 68%")
        if summary.observed:
            observed = [_fitted(in_bin, measurand) for in_bin in summary.observed.bins.values()]
            _draw_observed(panel, observed, is_real=summary.has_real_data)
        if measurand.name in summary.bounds:
            style = {"color": "0.3", "linestyle": "--", "linewidth": 1}
            panel.axhline(summary.bounds[measurand.name], label=expected.hypothesis, **style)
        _name_bins(panel, list(expected.bins))
        panel.set(xlim=(-0.5, len(places) - 0.5), ylabel=literal(symbol_with_unit(measurand)))
        panel.set_ylim(bottom=min(panel.get_ylim()[0], 0))
    entries = panels[-1].get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper center", ncols=2, **LEGEND)
    caption = (
        f"{', '.join(expected.coefficients) or expected.first_state} in each generator-level bin."
    )
    if summary.observed:
        caption += " The inner bars are the errors with the nuisances fixed."
    return Drawn("bins", caption, figure)


def _name_bins(panel: Any, bins: Sequence[str]) -> None:
    """Write the bins' names along the x axis, aslant if there are more than two."""
    crowded = {"rotation": 30, "ha": "right"} if len(bins) > 2 else {}
    panel.set_xticks(range(len(bins)), map(literal, bins), **crowded)


def _fitted(in_bin: BinResult, measurand: Measurand) -> FitInterval:
    if measurand.kind == "fraction":
        return in_bin.fractions[measurand.name]
    if measurand.kind == "coefficient":
        return in_bin.coefficients[measurand.name]
    by_energy = {each.sqrt_s: each.fitted for each in in_bin.cross_sections}
    return by_energy[measurand.sqrt_s][measurand.name]


def _predicted(in_bin: BinResult, measurand: Measurand) -> float:
    if measurand.kind == "fraction":
        return in_bin.predicted_fractions[measurand.name]
    if measurand.kind == "coefficient":
        return in_bin.predicted_coefficients[measurand.name]
    by_energy = {each.sqrt_s: each.predicted for each in in_bin.cross_sections}
    return by_energy[measurand.sqrt_s][measurand.name]


def _ends(interval: FitInterval) -> tuple[float, float]:
    """Give the places at which an interval's ends are drawn."""
    reach = _OPEN_END * interval.error
    low = interval.value - reach if interval.low is None else interval.low
    high = interval.value + reach if interval.high is None else interval.high
    return low, high


def _draw_observed(panel: Any, intervals: Sequence[FitInterval], *, is_real: bool) -> None:
    """Draw each bin's value with its interval, and the statistical error within that."""
    style = REAL_DATA if is_real else PSEUDO_DATA
    places = np.arange(len(intervals))
    values = np.array([interval.value for interval in intervals])
    ends = np.transpose([_ends(interval) for interval in intervals])
    label = "observed" if is_real else "fit to pseudo-data"
    panel.errorbar(places, values, np.abs(ends - values), markersize=5, label=label, **style)
    statistical = [interval.statistical_error for interval in intervals]
    panel.errorbar(places, values, statistical, capsize=3, fmt="none", color=style["color"])
    for place, interval, (low, high) in zip(places, intervals, ends.T, strict=True):
        for end, height, arrow in ((interval.low, low, "v"), (interval.high, high, "^")):
            if end is None:
                panel.plot(place, height, arrow, color=style["color"])


def migration(generator_bins: Mapping[str, Any] | None) -> Iterator[Drawn]:
    """Draw from which generator-level bins, if there are any, each region's events come."""
    if not generator_bins:
        return
    state = generator_bins["state"]
    bins = generator_bins["names"]
    by_bin = generator_bins["migration"]
    regions = list(dict.fromkeys(region for name in bins for region in by_bin[name]))
    events = np.array([[by_bin[name].get(region, 0) for name in bins] for region in regions])
    sums = events.sum(axis=1, keepdims=True)
    shares = np.divide(events, sums, out=np.zeros(events.shape), where=sums > 0)

    size = (4.6 + 1.3 * len(bins), 1.5 + 0.25 * len(regions))
    figure = Figure(figsize=size, layout="constrained")
    panel = figure.subplots()
    image = panel.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    figure.colorbar(image, label="Share of the region")
    _name_bins(panel, bins)
    panel.set_yticks(range(len(regions)), map(literal, regions))
    panel.tick_params(length=0)
    panel.set_xlabel("Generator-level bin")
    for (row, column), count in np.ndenumerate(events):
        colour = "white" if shares[row, column] > 0.6 else "black"
        text = f"{count:z.0f}" if count >= 100 else f"{count:z.2f}"
        label = panel.text(column, row, text, ha="center", va="center", color=colour, size=8)
        label.set_in_layout(False)
    caption = f"Migration: the predicted events of {state} in each region, by their true bin."
    yield Drawn("migration", caption, figure)
