"""Tabulate the factors on each state's share of q q̄ → ZZ, as the package carries them.

    python datasets/make_zz_theory_tables.py DATA/reference/zz_higher_orders.json \
        src/coffea_pol/zz/data

The file holds the histograms of arXiv:2505.09686, from multibosons/pol-ZZ-raw-data on GitHub.
"""

import sys
from pathlib import Path

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.moments import Measured
from coffea_pol.studies.zz_theory.published import GROUPS, ORDERS, Predictions
from coffea_pol.zz.constants import THRESHOLD

SOURCE = "Derived from arXiv:2505.09686 by datasets/make_zz_theory_tables.py."
# In GeV. Above them LL is too small for a factor: its NLO EW prediction is negative from 1 TeV.
MASS_EDGES = np.arange(180.0, 801.0, 20.0)
MASSES = (np.maximum(MASS_EDGES[:-1], THRESHOLD) + MASS_EDGES[1:]) / 2
# Of the polynomial in ln m4l. The electroweak factors are precise enough to need none.
NNLO_DEGREE = 3


def smoothed(factor: Measured) -> Array:
    """Fit a polynomial in ln m4l to the logarithm of a factor, and return the fit in each bin."""
    polynomial = np.polynomial.Polynomial.fit(
        np.log(MASSES), np.log(factor.value), NNLO_DEGREE, w=factor.value / factor.error
    )
    return np.exp(polynomial(np.log(MASSES)))


def higher_order_factors(predictions: Predictions, correction: str) -> Array:
    """Return the factors of GROUPS, (3, masses), and print their χ² against the published ones."""
    published = [predictions.share_factor(correction, g, "m4l", MASS_EDGES) for g in GROUPS]
    if correction == "electroweak":
        return np.array([factor.value for factor in published])
    longitudinal, mixed = map(smoothed, published[:2])
    # TT has the noisiest run. It loses what the others gain, which keeps the interference.
    shares = [predictions.share(ORDERS[correction][1], g, "m4l", MASS_EDGES).value for g in GROUPS]
    gain = shares[0] * (longitudinal - 1) + shares[1] * (mixed - 1)
    factors = np.array([longitudinal, mixed, 1 - gain / shares[2]])
    for group, ours, theirs in zip(GROUPS, factors, published, strict=True):
        pulls = (ours - theirs.value) / theirs.error
        print(f"{correction}, {group}: χ² = {pulls @ pulls:.1f} in {len(pulls)} bins")
    return factors


def write(path: Path, title: str, axis_name: str, axis: Array, factors: Array) -> None:
    """Write a table with one row for each point of the axis."""
    header = f"{title}\n{SOURCE}\n{axis_name},{','.join(GROUPS)}"
    rows = np.column_stack([axis, *factors])
    np.savetxt(path, rows, fmt=["%.1f", *["%.4f"] * len(GROUPS)], delimiter=",", header=header)


def main(reference: Path, folder: Path) -> None:
    """Write the tables into the folder."""
    predictions = Predictions(reference)
    for correction, (higher, lower) in ORDERS.items():
        title = f"q qbar -> ZZ: each state's share at {higher} over that at {lower}."
        factors = higher_order_factors(predictions, correction)
        write(folder / f"{correction}.csv", title, "m4l", MASSES, factors)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
