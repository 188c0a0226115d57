"""The minimum of a quadratic form under linear inequalities."""

from typing import Protocol

import numpy as np
import scipy.optimize

from coffea_pol.core.arrays import Array
from coffea_pol.fit.whitening import Whitening

# The squared residual of the dual problem vanishes if the inequalities contradict each other.
_CONTRADICTORY = 1e-14


class LinearForms(Protocol):
    """The rows of a matrix that is too large to write out."""

    def along(self, change: Array) -> Array:
        """Multiply each row by a vector."""

    def rows(self, wanted: Array) -> Array:
        """Write out the rows that are marked as `wanted`."""


def constrained_minimum(
    whitening: Whitening, gradient: Array, forms: LinearForms, limits: Array
) -> tuple[Array, Array]:
    """Minimise gradient·x + x·H·x / 2 where forms·x ≥ limits. Return x and the multipliers.

    `whitening` is that of H. Raises LinAlgError if there is no solution.
    """
    unconstrained = -whitening.restore(whitening.whiten(gradient[:, None]))[:, 0]
    shortfalls = limits - forms.along(unconstrained)
    solution = unconstrained
    multipliers = np.zeros(len(limits))
    # Few inequalities matter, so each is taken in only once a solution has broken it.
    taken = np.zeros(len(limits), bool)
    broken = shortfalls > 0
    while broken.any():
        taken |= broken
        normals = whitening.whiten(forms.rows(taken).T)
        shift, multipliers[taken] = _shortest_vector(normals, shortfalls[taken])
        solution = unconstrained + whitening.restore(shift[:, None])[:, 0]
        broken = ~taken & (forms.along(solution) < limits)
    return solution, multipliers


def _shortest_vector(normals: Array, limits: Array) -> tuple[Array, Array]:
    """Find the shortest z with z·normals ≥ limits, and its multipliers.

    This is least-distance programming, which is dual to non-negative least squares.
    """
    lengths = np.linalg.norm(normals, axis=0)
    if not lengths.all():
        raise np.linalg.LinAlgError("a broken inequality depends on no variable")
    distances = limits / lengths
    # The dual loses digits unless z is of the order of one.
    unit = distances.max()
    if unit <= 0:
        return np.zeros(len(normals)), np.zeros(len(limits))
    matrix = np.vstack([normals / lengths, distances / unit])
    wanted = np.append(np.zeros(len(normals)), 1)
    try:
        dual, residual = scipy.optimize.nnls(matrix, wanted, maxiter=30 * len(limits))
    except RuntimeError as error:
        raise np.linalg.LinAlgError(error) from None
    if residual**2 < _CONTRADICTORY:
        raise np.linalg.LinAlgError("the inequalities contradict each other")
    multipliers = unit * dual / (lengths * residual**2)
    return normals @ multipliers, multipliers
