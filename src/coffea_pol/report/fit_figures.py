"""The figures of a fit."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.interpolate import PchipInterpolator

from coffea_pol.fit.results import (
    Breakdown,
    Correlations,
    FitResult,
    FitSummary,
    Measurand,
    Pull,
    RegionYields,
)
from coffea_pol.report import bin_figures
from coffea_pol.report.figures import LEGEND, Drawn, grid, literal
from coffea_pol.report.fit_tables import symbol_with_unit
from coffea_pol.report.stacks import (
    SampleGroups,
    Stacked,
    distribution_stack,
    region_stack,
    region_title,
)

# With more regions, each gets one figure, in which the pre-fit sum is a line.
_MOST_PREFIT_REGIONS = 4
_MOST_CORRELATIONS = 30
_MOST_RANKED = 20
_SCAN_STYLES: dict[str, dict[str, Any]] = {
    "expected": {"linestyle": "--", "color": "C0"},
    "observed": {"color": "#1b2f8a"},
}
_PULLS: dict[str, Any] = {"fmt": "D", "color": "#1b2f8a", "markersize": 3.5, "elinewidth": 1}
_NORMALISATIONS: dict[str, Any] = {**_PULLS, "fmt": "s", "color": "#bd1f01"}
_IMPACT_COLOURS = {1: "#6aa9e9", -1: "#f2b661"}


def fit_figures(summary: FitSummary) -> Iterator[Drawn]:
    """Draw the results, the nuisances, the distributions and the regions."""
    result = summary.observed or summary.expected
    if summary.generator_bins:
        yield bin_figures.against_bins(summary)
        yield from bin_figures.migration(summary.generator_bins)
    scans = {name: _scanned(each) for name, each in summary.results.items()}
    caption = f"The profile likelihood of {' and '.join(scans['expected'])}."
    yield Drawn("scan", caption, _scans(scans))
    yield from _nuisance_figures(result, "the data" if summary.observed else "the Asimov data")

    # pyhf sorts the samples by name, and the templates' own order is the user's.
    written = [name for region in summary.regions.values() for name in region["yields"]]
    samples = [name for yields in summary.prefit.values() for name in yields.samples]
    groups = SampleGroups(summary.fiducial, summary.signal_templates, [*written, *samples])
    yield from _distribution_figures(summary, result, groups)
    yield from _region_figures(summary, result, groups)


def _nuisance_figures(result: FitResult, fitted: str) -> Iterator[Drawn]:
    """Draw the ranking for the main result, the pulls and the correlations."""
    if result.uncertainties and result.uncertainties[0].impacts:
        breakdown = result.uncertainties[0]
        caption = (
            f"The largest impacts on {breakdown.measurand.symbol} in the fit to {fitted}, to first "
            "order, with the pulls. Any free normalisation is drawn at its value."
        )
        yield Drawn("ranking", caption, _ranking(breakdown))
    if result.pulls:
        yield Drawn("pulls", f"The nuisances in the fit to {fitted}.", _pulls(result.pulls))
    if len(result.correlations.names) > 1:
        caption = f"Correlations in the fit to {fitted}."
        if len(result.correlations.names) > _MOST_CORRELATIONS:
            caption += (
                f" These are the {_MOST_CORRELATIONS} parameters that are most correlated with "
                "the first. The summary has all."
            )
        yield Drawn("correlations", caption, _correlations(result.correlations))


def _stages(
    summary: FitSummary,
    title: str,
    prefit: RegionYields,
    postfit: RegionYields,
    counts: Sequence[float] | None,
) -> dict[str, Stacked]:
    """Say what is drawn before the fit and after it."""
    is_real = summary.has_real_data
    before = prefit.total if summary.observed else None
    return {
        "pre-fit": Stacked(f"{title}, pre-fit", prefit, counts, is_real),
        "post-fit": Stacked(f"{title}, post-fit", postfit, counts, is_real, before),
    }


def _distribution_figures(
    summary: FitSummary, result: FitResult, groups: SampleGroups
) -> Iterator[Drawn]:
    """Draw each distribution before and after the fit."""
    for number, (name, record) in enumerate(summary.distributions.items(), 1):
        label = record.label if record.is_mathtext else literal(record.label)
        postfit = result.distributions[name]
        stages = _stages(summary, "All signal regions", record.prefit, postfit, record.counts)
        for stage, stacked in stages.items():
            figure = distribution_stack(stacked, groups, record.edges, label)
            yield Drawn(f"distribution-{stage}-{number}", f"{name}, {stage}.", figure)


def _region_figures(
    summary: FitSummary, result: FitResult, groups: SampleGroups
) -> Iterator[Drawn]:
    """Draw each region after the fit, and before it too if there are few."""
    # pyhf sorts the regions by name too.
    names = [name for name in {**summary.regions, **summary.prefit} if name in summary.prefit]
    for number, name in enumerate(names, 1):
        region = summary.regions.get(name, {})
        title = region_title(name, region)
        counts = summary.counts[name] if summary.counts else None
        stages = _stages(summary, title, summary.prefit[name], result.postfit[name], counts)
        if len(summary.prefit) > _MOST_PREFIT_REGIONS:
            del stages["pre-fit"]
        axes = region.get("axes", summary.axes)
        for stage, stacked in stages.items():
            figure = region_stack(stacked, groups, region.get("bins", ()), axes)
            yield Drawn(f"{stage}-{number}", f"{title}, {stage}.", figure)


# The points of a scan, and its best value.
_Scan = tuple[Sequence[tuple[float, float]], float]


def _scanned(result: FitResult) -> dict[str, _Scan]:
    """Pick the first coefficient, or else the first strength and its fraction, by symbol."""
    state = result.first_state
    if result.coefficients:
        bin = next(iter(result.bins), None)
        best = (result.bins[bin] if bin else result).coefficients[state].value
        return {Measurand("coefficient", state, bin).symbol: (result.scan.coefficient, best)}
    strength, interval = next(iter(result.strengths.items()))
    symbol = Measurand("strength", strength).symbol if result.fractions else strength
    scans: dict[str, _Scan] = {symbol: (result.scan.strength, interval.value)}
    if result.scan.fraction:
        best = result.fractions[state].value
        scans[Measurand("fraction", state).symbol] = result.scan.fraction, best
    return scans


def _scans(scans: Mapping[str, Mapping[str, _Scan]]) -> Figure:
    """Draw the scans of the expected and the observed fit, with a panel for each quantity."""
    labels = list(scans["expected"])
    figure, (panels,) = grid(1, len(labels), 3.4, sharey=True)
    for name, by_label in scans.items():
        for panel, label in zip(panels, labels, strict=True):
            _draw_scan(panel, *by_label[label], name)
    for panel, label in zip(panels, labels, strict=True):
        for level in (1, 4):
            panel.axhline(level, color="0.6", linewidth=0.6)
        panel.set(xlabel=literal(label), ylim=(0, 9))
    panels[0].set_ylabel("−2 Δ ln L")
    entries = panels[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper center", ncols=2, **LEGEND)
    return figure


def _draw_scan(panel: Any, scan: Sequence[tuple[float, float]], best: float, name: str) -> None:
    """Draw a scan's points, and a curve through them in the signed root, which is nearly linear."""
    values, rises = np.reshape(scan, (-1, 2)).T
    values, distinct = np.unique(values, return_index=True)
    roots = np.sqrt(rises[distinct]) * np.sign(values - best)
    curve_values = values
    curve_roots = roots
    if len(values) > 1:
        curve_values = np.linspace(values[0], values[-1], 200)
        curve_roots = PchipInterpolator(values, roots)(curve_values)
    (curve,) = panel.plot(curve_values, curve_roots**2, label=name, **_SCAN_STYLES[name])
    panel.plot(values, roots**2, ".", color=curve.get_color())


def _ranking(breakdown: Breakdown) -> Figure:
    """Draw the largest impacts as bars on the upper axis, and the pulls on the lower one."""
    impacts = breakdown.impacts[:_MOST_RANKED]
    figure = Figure(figsize=(7.5, 2.4 + 0.28 * len(impacts)), layout="constrained")
    pulls = figure.subplots()
    bars = pulls.twiny()
    # The pulls lie over the bars.
    pulls.set_zorder(1)
    pulls.patch.set_visible(False)
    rows = np.arange(len(impacts))
    postfit = np.array([impact.postfit for impact in impacts])
    prefit = np.array([impact.prefit or 0 for impact in impacts])
    for sign, colour in _IMPACT_COLOURS.items():
        side = "+" if sign > 0 else "−"
        bars.barh(rows, sign * prefit, 0.7, fill=False, ec=colour, label=f"pre-fit, {side}1σ")
        bars.barh(rows, sign * postfit, 0.7, color=colour, label=f"post-fit, {side}1σ")
    reach = 1.1 * np.abs([prefit, postfit]).max() or breakdown.total
    bars.set(xlim=(-reach, reach), xlabel=literal(f"Δ{symbol_with_unit(breakdown.measurand)}"))
    bars.locator_params(axis="x", nbins=6)

    values, errors = np.transpose([(impact.value, impact.error) for impact in impacts])
    is_free = np.array([impact.prefit is None for impact in impacts])
    for drawn, label, style in (
        (~is_free, "pull", _PULLS),
        (is_free, "normalisation", _NORMALISATIONS),
    ):
        if drawn.any():
            pulls.errorbar(values[drawn], rows[drawn], xerr=errors[drawn], label=label, **style)
    for place in (-1, 0, 1):
        pulls.axvline(place, color="0.4", linewidth=0.6, linestyle="--")
    reach = max(2, 1.05 * (np.abs(values) + errors).max())
    pulls.set_yticks(rows, [literal(impact.name) for impact in impacts])
    pulls.set(xlim=(-reach, reach), ylim=(len(rows) - 0.4, -0.6))
    pulls.set_xlabel("Pull, in standard deviations")
    figure.legend(loc="outside lower center", ncols=3, **LEGEND)
    return figure


def _pulls(pulls: Mapping[str, Pull]) -> Figure:
    """Draw each nuisance with its error, over bands of one and two standard deviations."""
    figure, ((panel,),) = grid(1, 1, 1.2 + 0.25 * len(pulls))
    panel.axvspan(-2, 2, color="#fff2b3")
    panel.axvspan(-1, 1, color="#b9e3b0")
    values = np.array([pull.value for pull in pulls.values()])
    errors = np.array([pull.error for pull in pulls.values()])
    rows = range(len(pulls))
    panel.errorbar(values, rows, xerr=errors, **_PULLS)
    panel.set_yticks(rows, map(literal, pulls))
    reach = max(3, (np.abs(values) + errors).max())
    panel.set_xlim(-reach, reach)
    panel.set_ylim(len(pulls) - 0.5, -0.5)
    panel.set_xlabel("Pull, in standard deviations")
    return figure


def _correlations(correlations: Correlations) -> Figure:
    """Draw the correlation matrix, with the coefficients that are not small written in."""
    matrix = np.array(correlations.matrix)
    by_size = np.argsort(-np.abs(matrix[0]))
    shown = np.sort(by_size[:_MOST_CORRELATIONS])
    matrix = matrix[np.ix_(shown, shown)]
    names = [literal(correlations.names[index]) for index in shown]
    side = 2.8 + 0.33 * len(names)
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    panel = figure.subplots()
    image = panel.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1)
    figure.colorbar(image, shrink=0.8)
    panel.set_xticks(range(len(names)), names, rotation=45, ha="right")
    panel.set_yticks(range(len(names)), names)
    for (row, column), value in np.ndenumerate(matrix):
        if row != column and abs(value) >= 0.05:
            colour = "white" if abs(value) > 0.6 else "black"
            label = panel.text(column, row, f"{value:.2f}", ha="center", va="center", size=7)
            label.set(color=colour, in_layout=False)
    return figure
