"""How near each method's top quarks are to the generator's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.moments import Measured, as_json
from coffea_pol.studies.ttbar_paper.sampling_errors import (
    bootstrapped,
    can_judge,
    effective_events,
    weighted_mean,
    with_errors,
)
from coffea_pol.ttbar.kinematics.solver_tables import weighted_quantiles

# Fields of TTSystem, each with a value for every event, which is NaN if the event has no tops.
System = Mapping[str, Array]

# The method to which the others' resolutions are referred.
BASELINE = "smeared_solver"
# The outer bins take the overflow. Masses and momenta are in GeV.
RESPONSE_EDGES = {
    "m_tt": np.array([300, 400, 450, 500, 575, 700, 900, 1400.0]),
    "top_pt": np.array([0, 50, 90, 130, 180, 250, 350, 600.0]),
    "cos_phi": np.linspace(-1, 1, 7),
}
# In effective events. A true bin with fewer has no figures.
FEWEST_IN_A_BIN = 50
_SPREADS = ("bias", "rms", "half_width")
_RATIOS = ("m_tt_rms", "top_pt_rms", "cos_phi_r2")
_CENTRAL_68 = np.array([0.16, 0.84])


def has_tops_in(system: System) -> Array:
    """Mark the events that have tops."""
    return np.isfinite(system["m_tt"] + system["cos_phi"])


class TopErrors:
    """A method's values beside the true ones, in the events of a mask.

    Weights that its methods take are those of all the events.
    """

    def __init__(self, system: System, truth: System, kept: Array) -> None:
        self._system = system
        self._truth = truth
        self._events = np.flatnonzero(kept)

    def entries(self, quantity: str) -> tuple[Array, Array, Array]:
        """Return the found and true values, and their events. Both tops count in `top_pt`."""
        names = ("top_pt", "antitop_pt") if quantity == "top_pt" else (quantity,)
        found = np.concatenate([self._system[name][self._events] for name in names])
        true = np.concatenate([self._truth[name][self._events] for name in names])
        return found.astype(float), true.astype(float), np.tile(self._events, len(names))

    def errors(self, quantity: str) -> tuple[Array, Array]:
        """Return the errors in rising order, and their events. That of m(tt̄) is relative."""
        found, true, events = self.entries(quantity)
        errors = found / true - 1 if quantity == "m_tt" else found - true
        order = np.argsort(errors)
        return errors[order], events[order]

    def spreads(self, quantity: str, weight: Array) -> Array:
        """Bootstrap the mean error, its RMS about zero, and half its central 68% interval."""
        errors, events = self.errors(quantity)

        def figures_of(weight: Array) -> tuple[float, float, float]:
            share = weight[events] / weight[events].sum()
            low, high = weighted_quantiles(errors, share, _CENTRAL_68)
            return share @ errors, np.sqrt(share @ errors**2), (high - low) / 2

        return bootstrapped(figures_of, weight)

    def squared_correlation(self, weight: Array) -> Array:
        """Bootstrap the squared correlation of cos φ with the truth."""
        found, true, events = self.entries("cos_phi")

        def figure_of(weight: Array) -> float:
            share = weight[events] / weight[events].sum()
            x = found - share @ found
            y = true - share @ true
            return (share @ (x * y)) ** 2 / ((share @ x**2) * (share @ y**2))

        return bootstrapped(figure_of, weight)

    def headline(self, weight: Array) -> Array:
        """Bootstrap the figures that are referred to the baseline's, as (1 + replicas, _RATIOS)."""
        rms = _SPREADS.index("rms")
        columns = [self.spreads(quantity, weight)[:, rms] for quantity in ("m_tt", "top_pt")]
        return np.column_stack([*columns, self.squared_correlation(weight)])

    def response(self, quantity: str, weight: Array) -> Measured:
        """Compute the share of each true bin that is found in each bin, as (true, found).

        A true bin with too few events is NaN.
        """
        edges = RESPONSE_EDGES[quantity]
        found, true, events = self.entries(quantity)
        found_bin = np.digitize(found, edges[1:-1])
        true_bin = np.digitize(true, edges[1:-1])
        bins = len(edges) - 1
        response = Measured(*np.full((2, bins, bins), np.nan))
        for row in range(bins):
            inside = true_bin == row
            # An event's two tops are correlated, so the errors are from sums over events.
            counts = np.zeros((len(weight), bins))
            np.add.at(counts, (events[inside], found_bin[inside]), 1)
            in_row = weight * counts.sum(axis=1)
            if effective_events(in_row) < FEWEST_IN_A_BIN:
                continue
            shares = weight @ counts / in_row.sum()
            scatter = weight[:, None] * counts - in_row[:, None] * shares
            response.value[row] = shares
            response.error[row] = np.linalg.norm(scatter, axis=0) / in_row.sum()
        return response


def _responses(errors: TopErrors, weight: Array) -> dict[str, Any]:
    """Describe each response matrix as its edges, and a list of shares for each true bin."""
    described = {}
    for quantity, edges in RESPONSE_EDGES.items():
        rows = zip(*errors.response(quantity, weight), strict=True)
        shares = [as_json(Measured(*row)) for row in rows]
        described[quantity] = {"edges": edges.tolist(), "shares": shares}
    return described


def _over_baseline(
    system: System, baseline: System, truth: System, weight: Array
) -> dict[str, Any] | None:
    """Divide a method's figures by the baseline's, on the events that both solve."""
    common = has_tops_in(system) & has_tops_in(baseline) & has_tops_in(truth)
    if not can_judge(weight[common]):
        return None
    ours = TopErrors(system, truth, common).headline(weight)
    theirs = TopErrors(baseline, truth, common).headline(weight)
    return with_errors(_RATIOS, ours / theirs)


def _figures(system: System, truth: System, weight: Array) -> dict[str, Any] | None:
    """Compute a method's figures on the events that it solves, or None if those are too few."""
    kept = has_tops_in(system) & has_tops_in(truth)
    if not can_judge(weight[kept]):
        return None
    errors = TopErrors(system, truth, kept)
    coverage = None
    if "m_tt_error" in system:
        is_covered = np.abs(system["m_tt"] - truth["m_tt"]) <= system["m_tt_error"]
        coverage = weighted_mean(is_covered[kept], weight[kept])
    return {
        "m_tt": with_errors(_SPREADS, errors.spreads("m_tt", weight)),
        "top_pt": with_errors(_SPREADS, errors.spreads("top_pt", weight)),
        **with_errors(["cos_phi_r2"], errors.squared_correlation(weight)[:, None]),
        "m_tt_error_covers": coverage,
        "response": _responses(errors, weight),
    }


def tops_summary(systems: Mapping[str, System], truth: System, weight: Array) -> dict[str, Any]:
    """Judge each method's tops, on the events whose true tops are known."""
    is_known = has_tops_in(truth)
    is_too_small = not can_judge(weight[is_known])
    rows = []
    # Negative weights can leave a replica without a real RMS, and it is then left out.
    with np.errstate(invalid="ignore", divide="ignore"):
        for name, system in {} if is_too_small else systems.items():
            row = {
                "name": name,
                "solved": weighted_mean(has_tops_in(system)[is_known], weight[is_known]),
                "figures": _figures(system, truth, weight),
                "over_solver": None,
            }
            if BASELINE in systems and name != BASELINE:
                row["over_solver"] = _over_baseline(system, systems[BASELINE], truth, weight)
            rows.append(row)
    return {"events": int(is_known.sum()), "too_small": is_too_small, "methods": rows}
