"""Tables of text, for a page or a terminal, and the numbers in them."""

from collections.abc import Sequence
from typing import NamedTuple

from coffea_pol.fit.results import FitInterval
from coffea_pol.report.pages import decimals_of


class TextTable(NamedTuple):
    """A head and rows of the same length."""

    head: Sequence[str]
    rows: Sequence[Sequence[str]]

    def lines(self, align: str = "<") -> list[str]:
        """Lay the table out for a terminal. `align` is that of all columns but the first."""
        rows = [self.head, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        formats = [f"<{widths[0]}", *(f"{align}{width}" for width in widths[1:])]
        return ["   ".join(map(format, row, formats)).rstrip() for row in rows]


def interval_text(interval: FitInterval, constant: str = "fixed") -> str:
    """Write a value and the distances to its ends, or call it `constant` if it has no error."""
    if not interval.error:
        return f"{interval.value:z.4g} ({constant})"
    decimals = decimals_of(interval.error)

    def distance(end: float | None) -> str:
        return "open" if end is None else f"{abs(end - interval.value):.{decimals}f}"

    return f"{interval.value:z.{decimals}f} +{distance(interval.high)} −{distance(interval.low)}"


def beside(number: float, interval: FitInterval) -> str:
    """Write a number with one more decimal than the interval beside which it stands."""
    return f"{number:z.{decimals_of(interval.error) + 1}f}" if interval.error else f"{number:z.4g}"
