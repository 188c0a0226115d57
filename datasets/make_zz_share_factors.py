"""Tabulate the factors on each state's share of q q̄ → ZZ, as the package carries them.

    python datasets/make_zz_share_factors.py DATA src/coffea_pol/zz/data/share_factors.csv

DATA is the folder of test data; docs/development.md lists its files. This takes two minutes.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.ratios import Amplitudes
from coffea_pol.physics.moments import Measured
from coffea_pol.studies.zz_theory import comparisons, samples
from coffea_pol.studies.zz_theory.comparisons import FITTED_SPECTRA, MASS_EDGES
from coffea_pol.studies.zz_theory.published import GROUPS, ORDERS, Predictions
from coffea_pol.zz.pair import ZZ
from coffea_pol.zz.share_factors import between_knots, variable

HEADER = """\
# q qbar -> ZZ: factors on each state's share, at knots in GeV. The terms of a factor's variables
# multiply. Derived by datasets/make_zz_share_factors.py from the histograms of arXiv:2505.09686
# (multibosons/pol-ZZ-raw-data on GitHub, commit 3ad6976).
factor,variable,knot,LL,LT+TL,TT"""

# There are fewer knots than bins, which smooths the published MC errors. Beyond the last, LL is too
# small for a factor: its NLO EW prediction turns negative.
MASS_KNOTS = np.array([182.0, 230, 280, 350, 450, 600, 800])
SECOND_KNOTS = {
    "nnlo_qcd": ("pt4l", np.array([0.0, 70, 150, 300])),
    "electroweak": ("pt_born", np.array([0.0, 70, 120, 180, 260])),
}
# Added in quadrature to every bin's error, since the knots cannot follow finer detail.
ERROR_FLOOR = 0.002
RECOIL_EDGES = (5, 20, 40, 60, 100, 200, 300)

# A variable's name, its knots, and the factors of GROUPS there.
Term = tuple[str, Array, list[Array]]


def mass_factor(predictions: Predictions, correction: str, group: str) -> Measured:
    """Return a group's published K-factor over the unpolarised one, in MASS_EDGES.

    TT, whose run is the noisiest, loses what the others gain. That keeps the interference.
    """
    if group != "TT":
        return predictions.share_factor(correction, group, "m4l", MASS_EDGES)
    _, lower = ORDERS[correction]
    shares = {name: predictions.share(lower, name, "m4l", MASS_EDGES).value for name in GROUPS}
    factor = Measured(np.ones(len(MASS_EDGES) - 1), np.zeros(len(MASS_EDGES) - 1))
    for other in GROUPS[:2]:
        value, error = mass_factor(predictions, correction, other)
        factor = factor.plus(Measured(1 - value, error).scaled(shares[other] / shares["TT"]))
    return factor


def fit_group(
    predictions: Predictions, correction: str, group: str, events: samples.FiducialEvents
) -> tuple[Array, Array]:
    """Fit one group's factors at MASS_KNOTS and at SECOND_KNOTS.

    In each bin of m4l, the events' mean factor is fitted to the published one. The second variable
    only says where in that bin the change lies: it is fitted to the shape of the higher order's
    share, with a free normalisation. TT hardly changes, and has no second variable.
    """
    higher, lower = ORDERS[correction]
    name, knots = SECOND_KNOTS[correction]
    _, (feature, edges) = FITTED_SPECTRA[correction].items()
    fluctuation = np.ones(len(edges) - 1)
    if lower == "LO":
        # Our events are that very prediction, so their own fluctuation can be divided out.
        own_closure = comparisons.share_closure(predictions, lower, events, feature, edges)
        fluctuation = own_closure[group].value
    events = comparisons.as_at_higher_order(predictions, correction, events)
    second = variable(name, events.features)
    published = mass_factor(predictions, correction, group)
    uncorrected = events.sums("m4l", MASS_EDGES)[group].value
    has_second = group != "TT"

    def unpacked(logarithms: Array) -> tuple[Array, Array, float]:
        in_mass, in_second = np.split(np.exp(logarithms), [len(MASS_KNOTS)])
        if not has_second:
            return in_mass, np.ones(len(knots)), 1.0
        # The factor at the first knot is 1, and its parameter serves as the normalisation.
        return in_mass, np.append(1, in_second[1:]), in_second[0]

    def pulls(logarithms: Array) -> Array:
        in_mass, in_second, normalisation = unpacked(logarithms)
        factor = between_knots(events.features["m4l"], MASS_KNOTS, in_mass)
        factor *= between_knots(second, knots, in_second)
        changed = replace(events, ratios=events.ratios * factor)
        mean_factor = changed.sums("m4l", MASS_EDGES)[group].value / uncorrected
        of_mass = (mean_factor - published.value) / np.hypot(published.error, ERROR_FLOOR)
        if not has_second:
            return of_mass
        shape = comparisons.share_closure(predictions, higher, changed, feature, edges)[group]
        relative_error = np.hypot(shape.error / shape.value, ERROR_FLOOR)
        of_shape = np.log(shape.value / (normalisation * fluctuation)) / relative_error
        return np.append(of_mass, of_shape)

    start = np.zeros(len(MASS_KNOTS) + has_second * len(knots))
    result = least_squares(pulls, start)
    print(f"{correction}, {group}: χ²/ndf = {2 * result.cost:.1f}/{len(result.fun) - len(start)}")
    return unpacked(result.x)[:2]


def correction_terms(
    predictions: Predictions, correction: str, events: samples.FiducialEvents
) -> list[Term]:
    """Derive a correction, on events of the order that it corrects."""
    fits = [fit_group(predictions, correction, group, events) for group in GROUPS]
    return [
        ("m4l", MASS_KNOTS, [in_mass for in_mass, _ in fits]),
        (*SECOND_KNOTS[correction], [in_second for _, in_second in fits]),
    ]


def nonclosure_terms(predictions: Predictions, rng: np.random.Generator) -> list[Term]:
    """Measure the fixed-order NLO shares over those of the labels `nlo`, in pT(4ℓ)."""
    labellings = {"nlo": comparisons.with_one_loop}
    closure = comparisons.recoil_closure(predictions, labellings, RECOIL_EDGES, 2**14, rng)
    centres = np.sqrt(np.multiply(RECOIL_EDGES[:-1], RECOIL_EDGES[1:]))
    return [("pt4l", centres, [1 / closure["nlo", group].value for group in GROUPS])]


def main(data: Path, table: Path) -> None:
    """Write the table."""
    predictions = Predictions(data)
    rng = np.random.default_rng(1)
    showered = samples.showered_events(data, Amplitudes(ZZ, "nlo"))
    born = samples.born_events(1_500_000, rng)
    factors = {
        "nnlo_qcd": correction_terms(predictions, "nnlo_qcd", showered),
        "electroweak": correction_terms(predictions, "electroweak", born),
        "nonclosure": nonclosure_terms(predictions, rng),
    }
    lines = [HEADER]
    for factor, terms in factors.items():
        for name, knots, of_groups in terms:
            for knot, *values in zip(knots, *of_groups, strict=True):
                lines.append(f"{factor},{name},{knot:.0f}," + ",".join(f"{v:.4f}" for v in values))
    table.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
