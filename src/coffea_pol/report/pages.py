"""What HTML pages and printed results share. It imports no plotting library."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jinja2

if TYPE_CHECKING:
    from coffea_pol.core.analysis import AnyAnalysis

# A variance that cancels leaves a relative error of about this size, from rounding alone.
_ROUNDING = 1e-7


def result_titles(analysis: "type[AnyAnalysis]") -> dict[str, str]:
    """Return the heading of each table that a run of this analysis can give."""
    return {**analysis.table_titles, "yields": "Expected events"}


def decimals_of(error: float) -> int:
    """Count the decimals that give a positive error two significant digits."""
    return max(1 - math.floor(math.log10(error)), 0)


def with_error(result: Mapping[str, float] | None) -> str:
    """Write a value and its error, to two significant digits of the error."""
    if result is None:
        return "no events"
    value, error = result["value"], result["error"]
    if error < _ROUNDING * abs(value):
        error = 0
    if not 0 < error < 1e4:
        return f"{value:.4g} ± {error:.2g}"
    decimals = decimals_of(float(f"{error:.2g}"))
    return f"{value:.{decimals}f} ± {error:.{decimals}f}"


def render(template: str, **values: Any) -> str:
    """Fill a template, which is named by its path within the package."""
    loader = jinja2.PackageLoader("coffea_pol", ".")
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return pages.get_template(template).render(**values)
