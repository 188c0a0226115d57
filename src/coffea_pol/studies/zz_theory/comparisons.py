"""Our shares and cross sections over the published ones. Errors are statistical, of both sides."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.constants import STATES
from coffea_pol.diboson.one_loop import apply_factors
from coffea_pol.physics.moments import Measured, Moments
from coffea_pol.studies.zz_theory.published import GROUPS, ORDERS, Predictions
from coffea_pol.studies.zz_theory.recoil_events import recoil_events
from coffea_pol.studies.zz_theory.samples import FiducialEvents, grouped
from coffea_pol.zz.higher_orders import weight_factor
from coffea_pol.zz.one_loop import one_loop_factors
from coffea_pol.zz.share_factors import share_factors

Labelling = Callable[[FiducialEvents], Array]

# The bins, in GeV, of the spectra from which each correction is derived.
MASS_EDGES = (180, 200, 220, 240, 260, 280, 300, 340, 400, 500, 600, 800)
FITTED_SPECTRA = {
    "nnlo_qcd": {"m4l": MASS_EDGES, "pt4l": (0, 20, 40, 60, 80, 100, 150, 200, 300)},
    "electroweak": {"m4l": MASS_EDGES, "pt_z1": (0, 30, 60, 90, 120, 150, 210, 300)},
}
_REPLICAS = 8


def with_one_loop(events: FiducialEvents) -> Array:
    """Turn tree-level ratios into those of the labels `nlo`."""
    factors = one_loop_factors(events.features["m4l"], events.features["cos_theta"])
    return apply_factors(events.ratios, factors)


def recoil_closure(
    predictions: Predictions,
    labellings: Mapping[str, Labelling],
    edges: Sequence[float],
    points: int,
    rng: np.random.Generator,
) -> dict[tuple[str, str], Measured]:
    """Divide our shares of ZZ + parton by those of fixed-order NLO, in bins of pT(4ℓ).

    Each labelling gives ratios, (4, events), for events that come with their tree-level ones.
    `points` is the size of each bin's Sobol sequences. The keys of the result are a labelling and
    one of GROUPS; ("events", "UU") compares the sample's cross section itself.
    """
    sums = defaultdict(list)
    for low, high in pairwise(edges):
        for _ in range(_REPLICAS):
            events = recoil_events(low, high, points, rng)
            sums["events", "UU"].append(events.weight.sum())
            for name, labelling in labellings.items():
                for group, ratio in grouped(labelling(events)).items():
                    sums[name, group].append(np.average(ratio, weights=events.weight))

    closure = {}
    for (name, group), values in sums.items():
        replicas = np.reshape(values, (-1, _REPLICAS))
        ours = Measured(replicas.mean(axis=1), replicas.std(axis=1, ddof=1) / np.sqrt(_REPLICAS))
        published = predictions.binned if group == "UU" else predictions.share
        closure[name, group] = ours.divided_by(published("NLO QCD", group, "pt4l", edges))
    return closure


def share_closure(
    predictions: Predictions,
    order: str,
    events: FiducialEvents,
    feature: str,
    edges: Sequence[float],
) -> dict[str, Measured]:
    """Divide the events' share of each of GROUPS by that of an order, in bins of a feature."""
    sums = events.sums(feature, edges)
    return {
        group: sums.ratio(group, "UU").divided_by(predictions.share(order, group, feature, edges))
        for group in GROUPS
    }


def as_at_higher_order(
    predictions: Predictions, correction: str, events: FiducialEvents
) -> FiducialEvents:
    """Give the events the unpolarised spectra of a correction, as a sample's own K-factors do."""
    higher, _ = ORDERS[correction]
    return events.matched(predictions, higher, FITTED_SPECTRA[correction])


def with_correction(correction: str, events: FiducialEvents) -> FiducialEvents:
    """Apply one correction to each state's weight, and keep the interference."""
    rows = np.arange(len(events.weight))
    ratios = events.ratios * share_factors(correction, events.features, rows)
    factor = weight_factor(events.ratios, ratios)
    return replace(events, weight=events.weight * factor, ratios=ratios / factor)


def double_pole_closure(predictions: Predictions, events: FiducialEvents) -> dict[str, Measured]:
    """Divide each state's cross section in off-shell events by the double-pole one, at LO.

    The events are normalised to the published cross section with all diagrams, so that their
    generator's own normalisation does not enter.
    """
    weights = dict(zip(STATES, events.weight * events.ratios, strict=True))
    sums = Moments.total(weights | {"full": events.weight})
    full = predictions.total("LO", "full").value
    return {
        state: sums.ratio(state, "full").scaled(full).divided_by(predictions.total("LO", state))
        for state in STATES
    }
