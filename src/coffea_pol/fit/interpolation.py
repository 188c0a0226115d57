"""How a variation acts between and beyond its two sides: pyhf's default codes, with derivatives."""

import numpy as np

from coffea_pol.core.arrays import Array

_POWERS = np.arange(1, 7)
# The value, slope and curvature of each power of the pull: three rows at +1, then three at −1.
_AT_THE_SIDES = np.array(
    [
        factor * side ** (_POWERS - order)
        for side in (1.0, -1.0)
        for order, factor in enumerate([_POWERS**0, _POWERS, _POWERS * (_POWERS - 1)])
    ]
)


def even_weights(pulls: Array) -> tuple[Array, Array]:
    """Give the weight of the shift that a histosys's two sides share, and its derivative.

    This is `code4p`: |pull| beyond ±1, and within that a polynomial that joins it smoothly. Half
    the difference of the sides has the pull itself as its weight.
    """
    squares = pulls**2
    within = squares < 1
    weights = squares * (15 + squares * (3 * squares - 10)) / 8
    derivatives = pulls * (30 + squares * (18 * squares - 40)) / 8
    return np.where(within, weights, np.abs(pulls)), np.where(within, derivatives, np.sign(pulls))


class NormsysFactors:
    """The factors of normsys modifiers, from those at ±1σ, which are given as (pulls, samples).

    This is `code4`: exponential beyond ±1, and within that a polynomial of sixth order with the
    same value, slope and curvature at both joints.
    """

    def __init__(self, up: Array, down: Array) -> None:
        self._log_up = np.log(up)
        self._log_down = np.log(down)
        at_up = [up - 1, up * self._log_up, up * self._log_up**2]
        at_down = [down - 1, -down * self._log_down, down * self._log_down**2]
        self._coefficients = np.linalg.inv(_AT_THE_SIDES) @ np.stack(at_up + at_down, axis=1)

    def at(self, pulls: Array) -> tuple[Array, Array]:
        """Compute the factors and their derivatives, each as (pulls, samples)."""
        column = pulls[:, None]
        lower_powers = column ** (_POWERS - 1)
        monomials = np.stack([column * lower_powers, _POWERS * lower_powers], axis=1)
        polynomials = monomials @ self._coefficients
        factors = 1 + polynomials[:, 0]
        derivatives = polynomials[:, 1]
        beyond = np.abs(pulls) >= 1
        if beyond.any():
            rates = np.where(column[beyond] > 0, self._log_up[beyond], -self._log_down[beyond])
            factors[beyond] = np.exp(rates * column[beyond])
            derivatives[beyond] = rates * factors[beyond]
        return factors, derivatives
