"""Comparing two independent simulations of one sample: direct states, and alternatives."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.stats

from coffea_pol.core.arrays import Array
from coffea_pol.templates.building import BinnedEra
from coffea_pol.templates.config import TemplateConfig
from coffea_pol.templates.pieces import Role
from coffea_pol.templates.sums import SampleSums

# A bin with fewer effective events in either sample has no Gaussian error.
_FEWEST_EVENTS = 5


class Counted(NamedTuple):
    """Expected events, in some bins or in all, with their MC variance."""

    events: Array
    variance: Array


class ShapeTest(NamedTuple):
    """The χ² test that two histograms have one shape. Without a degree of freedom p is None."""

    chi2: float
    degrees_of_freedom: int
    p_value: float | None


def shape_test(first: Counted, second: Counted) -> ShapeTest:
    """Compare two independent histograms, with the second scaled to the first."""
    usable = np.ones(len(first.events), bool)
    for each in (first, second):
        usable &= (each.events > 0) & (each.events**2 >= _FEWEST_EVENTS * each.variance)
    usable &= first.variance + second.variance > 0
    degrees = int(usable.sum()) - 1
    if degrees < 1:
        return ShapeTest(0.0, 0, None)
    scale = first.events[usable].sum() / second.events[usable].sum()
    differences = (first.events - scale * second.events)[usable]
    variances = (first.variance + scale**2 * second.variance)[usable]
    chi2 = float((differences**2 / variances).sum())
    return ShapeTest(chi2, degrees, float(scipy.stats.chi2.sf(chi2, degrees)))


def _ratio(first: Counted, second: Counted) -> dict[str, float] | None:
    """Divide one sum by another, independent one."""
    numerator = float(first.events.sum())
    denominator = float(second.events.sum())
    if not denominator:
        return None
    value = numerator / denominator
    error = math.sqrt(first.variance.sum() + value**2 * second.variance.sum()) / abs(denominator)
    return {"value": value, "error": error}


def _selected(by_era: Sequence[tuple[BinnedEra, SampleSums]], mask: Array | None) -> Counted:
    """Join the eras' regions, for some components or for the whole."""
    columns = []
    for era, sums in by_era:
        counted = (sums.total, sums.variance) if mask is None else sums.of_components(mask)
        columns.append(np.array(counted)[:, : era.bins.fitted])
    return Counted(*np.concatenate(columns, axis=1))


def _fiducial(by_era: Sequence[tuple[BinnedEra, SampleSums]], mask: Array) -> Counted:
    chosen = np.append(mask, False).astype(float)
    events = [sums.in_cuts @ chosen for _, sums in by_era]
    variances = [sums.fiducial_products.sum(axis=0) @ chosen @ chosen for _, sums in by_era]
    return Counted(np.array(events), np.array(variances))


def _by_identity(
    eras: Sequence[BinnedEra], role: Role
) -> dict[tuple[str, str, str], list[tuple[BinnedEra, SampleSums]]]:
    """Collect the eras' sums of the pieces with one role, by their sample, label and side."""
    collected: dict[tuple[str, str, str], list[tuple[BinnedEra, SampleSums]]] = {}
    for era in eras:
        for piece, sums in era.sums.pieces.items():
            if piece.role is role:
                collected.setdefault((piece.sample, piece.label, piece.side), []).append(
                    (era, sums)
                )
    return collected


def cross_checks(config: TemplateConfig, eras: Sequence[BinnedEra]) -> dict[str, dict[str, Any]]:
    """Compare each signal's reweighted states with those that were simulated directly."""
    mains = _by_identity(eras, Role.MAIN)
    checks: dict[str, dict[str, Any]] = {}
    for (signal, state, _), direct in _by_identity(eras, Role.DIRECT).items():
        reweighted = mains.get((signal, "", ""))
        if reweighted is None:
            continue
        mask = config.grouping.mask([state])
        ours = _selected(reweighted, mask)
        theirs = _selected(direct, mask)
        checks.setdefault(signal, {})[state] = {
            "fiducial_ratio": _ratio(_fiducial(reweighted, mask), _fiducial(direct, mask)),
            "selected_ratio": _ratio(ours, theirs),
            **shape_test(ours, theirs)._asdict(),
            "reweighted": ours.events.tolist(),
            "reweighted_errors": np.sqrt(ours.variance).tolist(),
            "direct": theirs.events.tolist(),
            "direct_errors": np.sqrt(theirs.variance).tolist(),
        }
    return checks


def alternatives_against_nominal(eras: Sequence[BinnedEra]) -> dict[str, ShapeTest]:
    """Test whether each alternative's shape differs from the nominal by more than MC noise."""
    tests = {}
    for (sample, name, side), varied in _by_identity(eras, Role.ALTERNATIVE).items():
        nominal = [(era, (era.sums.signals | era.sums.backgrounds)[sample]) for era, _ in varied]
        tests[f"{name}.{side}"] = shape_test(_selected(nominal, None), _selected(varied, None))
    return tests
