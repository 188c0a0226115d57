"""Whether a score that claims to be a probability is one, as simulation can tell."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.sums import fraction

# The bands are narrower near 1, where most events lie and where people cut.
_EDGES = (0.0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 0.95, 1.0)
# A score is called wrong if the purity differs from it by this much and two errors besides.
_TOLERANCE = 0.03
# Below this effective number of events, a band's binomial error means little.
_FEWEST_EVENTS = 30


@dataclass(frozen=True, kw_only=True)
class Forecasts:
    """The selected events' scores, and whether they came true. Each array is (selected,).

    Attributes:
        score: The claimed probability of being right.
        is_right: What the generator says.
        is_judged: Marks the events of the process for which the score makes its claim.
    """

    score: Array
    is_right: Array
    is_judged: Array

    def sums(self, weights: Array) -> dict[str, Array]:
        """Sum the selected events' weights in each band of the score, so that chunks can add."""
        bands = np.searchsorted(_EDGES[1:-1], self.score, side="right")
        weights = weights * self.is_judged
        terms = {
            "events": self.is_judged,
            "sumw": weights,
            "sumw2": weights**2,
            "score": weights * self.score,
            "right": weights * self.is_right,
            "right2": weights**2 * self.is_right,
        }
        size = len(_EDGES) - 1
        return {name: np.bincount(bands, term, size).astype(float) for name, term in terms.items()}


def calibration_rows(sums: Mapping[str, Array]) -> list[dict[str, Any]]:
    """Give the mean score and the purity of each band that has events, from `Forecasts.sums`."""
    rows = []
    for band in np.flatnonzero(sums["sumw"] > 0) if sums else ():
        of_band = {name: float(values[band]) for name, values in sums.items()}
        right2 = of_band["right2"]
        right = {"sumw": of_band["right"], "sumw2": right2, "overlap": right2}
        rows.append(
            {
                "low": _EDGES[band],
                "high": _EDGES[band + 1],
                "events": round(of_band["events"]),
                "effective_events": of_band["sumw"] ** 2 / of_band["sumw2"],
                "mean_score": of_band["score"] / of_band["sumw"],
                "purity": fraction(right, of_band),
            }
        )
    return rows


def _significant_gap(row: Mapping[str, Any]) -> float:
    """Compute by how much a band's purity and score differ beyond two errors."""
    score = row["mean_score"]
    # A purity near 0 or 1 has too small an error of its own, so the score's binomial one counts.
    expected_error = math.sqrt(max(score * (1 - score), 0) / row["effective_events"])
    error = max(row["purity"]["error"], expected_error)
    return float(abs(row["purity"]["value"] - score) - 2 * error)


def describe_miscalibration(rows: list[dict[str, Any]]) -> str | None:
    """Say in which band the score is furthest from the purity, if that is far enough to act on."""
    large_enough = [row for row in rows if row["effective_events"] >= _FEWEST_EVENTS]
    worst = max(large_enough, key=_significant_gap, default=None)
    if worst is None or _significant_gap(worst) <= _TOLERANCE:
        return None
    purity = worst["purity"]
    return (
        f"The score is not the purity in this sample: from {worst['low']:g} to {worst['high']:g} "
        f"its mean is {worst['mean_score']:.2f}, and the purity {purity['value']:.2f} ± "
        f"{purity['error']:.2f}. Take your cut from the table, or fine-tune the model on a large "
        "sample."
    )
