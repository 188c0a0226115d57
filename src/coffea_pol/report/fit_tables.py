"""The tables of a fit's results, for its page and for the terminal."""

import collections
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from coffea_pol.fit.results import (
    TOTAL,
    BinCovariance,
    BinResult,
    Breakdown,
    FitInterval,
    FitResult,
    FitSummary,
    GoodnessOfFit,
    Measurand,
    energy_text,
)
from coffea_pol.report.pages import decimals_of
from coffea_pol.report.tables import TextTable, beside, interval_text

_SOURCES_IN_A_TERMINAL = 8
_MOST_COLUMNS = 6
# Why a quantity of each kind may have no error.
_CONSTANT = {
    "strength": "fixed",
    "normalisation": "fixed",
    "fraction": "identically",
    "coefficient": "constant",
    "cross_section": "constant",
}


class _Entry(NamedTuple):
    """A fitted quantity with its prediction, if it has one."""

    measurand: Measurand
    interval: FitInterval
    predicted: float | None = None


def _overall(result: FitResult) -> str:
    """Say what the significance over several generator-level bins tests."""
    return "in the mean over all bins" if result.coefficients else "in all bins together"


def result_lines(result: FitResult, *, is_observed: bool) -> list[str]:
    """Return the lines that show one fit in a terminal."""
    lines = _states_table(result).lines()
    state = result.hypothesis
    if result.significance is not None:
        scope = f" {_overall(result)}" if result.bins else ""
        lines.append(f"Significance of {state}{scope}: {result.significance:.2f}σ")
    for name, in_bin in result.bins.items():
        lines.append(f"In {name}")
        lines += [f"  {line}" for line in _states_table(in_bin).lines()]
        if in_bin.significance is not None:
            lines.append(f"  Significance of {state}: {in_bin.significance:.2f}σ")
    for name, factor in result.normalisations.items():
        lines.append(f"Normalisation of {name}: {interval_text(factor)}")
    if breakdowns := _main_breakdowns(result):
        lines += sources_table(breakdowns, _SOURCES_IN_A_TERMINAL).lines(">")
    if is_observed:
        lines.append(goodness_text(result.goodness_of_fit))
    return [*lines, *result.notes]


def _states_table(result: FitResult | BinResult) -> TextTable:
    """Give each state a row with its strength, its fraction and its cross sections."""
    if result.coefficients:
        return _coefficients_table(result)
    if not result.fractions:
        rows = [(name, interval_text(each)) for name, each in result.strengths.items()]
        return TextTable(("name", "strength"), rows)
    columns: list[tuple[str, str, Mapping[str, FitInterval]]] = []
    # With generator-level bins, only each bin has strengths.
    if result.strengths.keys() == result.fractions.keys():
        columns.append(("strength", "strength", result.strengths))
    columns.append(("fraction", "fraction", result.fractions))
    for at_energy in result.cross_sections:
        energy = f" at {energy_text(at_energy.sqrt_s)}" if at_energy.sqrt_s else ""
        columns.append((f"σ{energy} [fb]", "cross_section", at_energy.fitted))

    def cells(name: str) -> Iterator[str]:
        for _, kind, intervals in columns:
            yield interval_text(intervals[name], _CONSTANT[kind]) if name in intervals else ""

    names = [*result.fractions, TOTAL] if result.cross_sections else result.fractions
    head = ["component", *(title for title, _, _ in columns)]
    return TextTable(head, [(name, *cells(name)) for name in names])


def _coefficients_table(result: FitResult | BinResult) -> TextTable:
    """Give each coefficient, and the cross section at each energy, a row beside its prediction."""
    entries = [
        _Entry(Measurand("coefficient", name), interval, result.predicted_coefficients[name])
        for name, interval in result.coefficients.items()
    ]
    for at_energy in result.cross_sections:
        measurand = Measurand("cross_section", TOTAL, sqrt_s=at_energy.sqrt_s)
        entries.append(_Entry(measurand, at_energy.fitted[TOTAL], at_energy.predicted[TOTAL]))
    rows = [
        (symbol_with_unit(measurand), interval_text(interval), beside(predicted or 0, interval))
        for measurand, interval, predicted in entries
    ]
    return TextTable(("", "fitted", "predicted"), rows)


def _main_breakdowns(result: FitResult) -> list[Breakdown]:
    """Pick the errors of a coefficient; of the fractions and a cross section; or of a strength."""
    by_kind: dict[str, list[Breakdown]] = collections.defaultdict(list)
    for breakdown in result.uncertainties:
        by_kind[breakdown.measurand.kind].append(breakdown)
    of_first = [
        each for each in by_kind["coefficient"] if each.measurand.name == result.first_state
    ]
    return of_first or by_kind["fraction"] + by_kind["cross_section"][:1] or by_kind["strength"]


def all_notes(summary: FitSummary) -> list[str]:
    """Gather the notes of the templates and of both fits."""
    only_expected = [note for note in summary.expected.notes if note not in summary.notes]
    notes = [*summary.notes, *(f"Expected fit: {note}" for note in only_expected)]
    if summary.observed and not summary.has_real_data:
        notes.append(
            "The observations are not whole numbers, or equal the prediction, so they are drawn as "
            "pseudo-data."
        )
    return notes


def goodness_text(quality: GoodnessOfFit) -> str:
    """Describe the test against the saturated model."""
    if quality.p_value is None:
        return "Goodness of fit: unknown, as the fit has no degree of freedom left"
    return (
        f"Goodness of fit: p = {quality.p_value:.2g} (−2 Δ ln L = {quality.deviance:.1f} against "
        f"the saturated model, for {quality.degrees_of_freedom} degrees of freedom)"
    )


def sources_tables(breakdowns: Sequence[Breakdown]) -> list[TextTable]:
    """List errors by source, with a table for each kind of quantity if one would be too wide."""
    if len(breakdowns) <= _MOST_COLUMNS:
        return [sources_table(breakdowns)]
    kinds = dict.fromkeys(each.measurand.kind for each in breakdowns)
    return [sources_table([b for b in breakdowns if b.measurand.kind == kind]) for kind in kinds]


def sources_table(breakdowns: Sequence[Breakdown], most: int | None = None) -> TextTable:
    """List errors by source, ranked for the first quantity. All but the `most` are joined."""
    ranked = list(breakdowns[0].sources)
    shown = ranked
    if most is not None and len(ranked) > most + 1:
        shares = {s: max(each.sources[s] / each.total for each in breakdowns) for s in ranked}
        largest = sorted(ranked, key=shares.__getitem__)[-most:]
        shown = [source for source in ranked if source in largest]
    groups = {f"  {source}": [source] for source in shown}
    if rest := [source for source in ranked if source not in shown]:
        groups[f"  {len(rest)} others"] = rest

    def column(breakdown: Breakdown) -> list[str]:
        parts = [math.hypot(*map(breakdown.sources.__getitem__, each)) for each in groups.values()]
        errors = [breakdown.total, breakdown.statistical, breakdown.systematic, *parts]
        return [f"{error:.{decimals_of(breakdown.total) + 1}f}" for error in errors]

    titles = ["total", "data statistics", "systematic", *groups]
    head = ["Uncertainty", *(symbol_with_unit(each.measurand) for each in breakdowns)]
    return TextTable(head, list(zip(titles, *map(column, breakdowns), strict=True)))


def symbol_with_unit(measurand: Measurand) -> str:
    """Name a quantity for a table's head or an axis."""
    return f"{measurand.symbol} [fb]" if measurand.kind == "cross_section" else measurand.symbol


def result_tables(summary: FitSummary) -> dict[str, TextTable]:
    """Make the page's tables, by their headings. Each has the expected and the observed fit."""

    def fractions(result: FitResult) -> Iterator[_Entry]:
        for state, interval in result.fractions.items():
            predicted = summary.fiducial[state]["fraction"]
            yield _Entry(Measurand("fraction", state), interval, predicted)
        for bin, in_bin in result.bins.items():
            for state, interval in in_bin.fractions.items():
                predicted = in_bin.predicted_fractions[state]
                yield _Entry(Measurand("fraction", state, bin), interval, predicted)

    kind = "Fiducial cross sections" if summary.fiducial_cuts else "Cross sections"
    tables = {
        "Coefficients": _side_by_side(summary, _coefficients),
        "Fiducial fractions": _side_by_side(summary, fractions),
        f"{kind} [fb]": _side_by_side(summary, _cross_sections),
        "Strengths μ of the templates": _side_by_side(
            summary, lambda fit: _factors("strength", fit.strengths)
        ),
        "Free normalisations": _side_by_side(
            summary, lambda fit: _factors("normalisation", fit.normalisations)
        ),
    }
    return {heading: table for heading, table in tables.items() if table.rows}


def _scopes(result: FitResult) -> dict[str | None, FitResult | BinResult]:
    """Give the results in all bins together under None, and then those of each bin."""
    scopes: dict[str | None, FitResult | BinResult] = {None: result}
    scopes.update(result.bins.items())
    return scopes


def _coefficients(result: FitResult) -> Iterator[_Entry]:
    for bin, scope in _scopes(result).items():
        for name, interval in scope.coefficients.items():
            predicted = scope.predicted_coefficients[name]
            yield _Entry(Measurand("coefficient", name, bin), interval, predicted)


def _cross_sections(result: FitResult) -> Iterator[_Entry]:
    for bin, scope in _scopes(result).items():
        for at_energy in scope.cross_sections:
            for name, interval in at_energy.fitted.items():
                measurand = Measurand("cross_section", name, bin, at_energy.sqrt_s)
                yield _Entry(measurand, interval, at_energy.predicted[name])


def _factors(kind: str, intervals: Mapping[str, FitInterval]) -> Iterator[_Entry]:
    for name, interval in intervals.items():
        yield _Entry(Measurand(kind, name), interval)


def _side_by_side(
    summary: FitSummary, entries_of: Callable[[FitResult], Iterator[_Entry]]
) -> TextTable:
    """Give each quantity a row with its prediction, and its interval in each fit."""
    rows = []
    has_prediction = False
    for entries in zip(*map(entries_of, summary.results.values()), strict=True):
        measurand, expected, predicted = entries[0]
        row = [measurand.subject]
        if predicted is not None:
            has_prediction = True
            row.append(beside(predicted, expected))
        for _, interval, _ in entries:
            row.append(interval_text(interval, _CONSTANT[measurand.kind]))
            row.append(beside(interval.statistical_error, interval) if interval.error else "")
        rows.append(row)
    head = ["", "Predicted"] if has_prediction else [""]
    for name in summary.results:
        head += [name.capitalize(), "Stat. only"]
    return TextTable(head, rows)


def significance_table(summary: FitSummary) -> TextTable:
    """List the first state's significance in each fit, overall and then in each bin."""

    def text(significance: float | None) -> str:
        return "none" if significance is None else f"{significance:.2f}σ"

    results = summary.results.values()
    bins = summary.expected.bins
    overall = _overall(summary.expected) if bins else summary.expected.hypothesis
    rows = [[overall, *(text(result.significance) for result in results)]]
    rows += [[bin, *(text(result.bins[bin].significance) for result in results)] for bin in bins]
    return TextTable(["", *map(str.capitalize, summary.results)], rows)


def covariance_table(between: BinCovariance, bins: Sequence[str]) -> TextTable:
    """Write a covariance between the generator-level bins, with the correlations in brackets."""
    rows = []
    for bin, *numbers in zip(bins, between.covariance, between.correlation, strict=True):
        cells = [f"{cov:.3g} ({rho:+z.2f})" for cov, rho in zip(*numbers, strict=True)]
        rows.append([bin, *cells])
    return TextTable([symbol_with_unit(between.measurand), *bins], rows)
