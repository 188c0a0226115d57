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
    whitening: Whitening, gradient: Array, forms: LinearForms, limits: Array, likely: Array
) -> tuple[Array, Array]:
    """Minimise gradient·x + x·H·x / 2 where forms·x ≥ limits. Return x and the multipliers.

    `whitening` is that of H. `likely` marks the inequalities that are expected to matter, which
    saves time if it is right. Raises LinAlgError if there is no solution.
    """
    unconstrained = -whitening.whiten(gradient[:, None])[:, 0]
    multipliers = np.zeros(len(limits))
    # Few inequalities matter, so each of the others is taken in only once a solution has broken it.
    taken = likely.copy()
    while True:
        whitened = unconstrained
        if taken.any():
            normals = whitening.whiten(forms.rows(taken).T)
            shortfalls = limits[taken] - unconstrained @ normals
            shift, multipliers[taken] = _shortest_vector(normals, shortfalls)
            whitened = unconstrained + shift
        solution = whitening.restore(whitened[:, None])[:, 0]
        broken = ~taken & (forms.along(solution) < limits)
        if not broken.any():
            return solution, multipliers
        taken |= broken


def _shortest_vector(normals: Array, limits: Array) -> tuple[Array, Array]:
    """Find the shortest z with z·normals ≥ limits, and its multipliers.

    This is least-distance programming, which is dual to non-negative least squares.
    """
    lengths = np.linalg.norm(normals, axis=0)
    if not lengths.all():
        if (limits[lengths == 0] > 0).any():
            raise np.linalg.LinAlgError("a broken inequality depends on no variable")
        lengths[lengths == 0] = 1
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
