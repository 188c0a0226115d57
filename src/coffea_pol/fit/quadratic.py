"""The minimum of a quadratic form under linear inequalities."""

import numpy as np
import scipy.linalg
import scipy.optimize

from coffea_pol.core.arrays import Array

# The squared residual of the dual problem vanishes if the inequalities contradict each other.
_CONTRADICTORY = 1e-14


def constrained_minimum(
    cholesky: Array, gradient: Array, rows: Array, limits: Array
) -> tuple[Array, Array]:
    """Minimise gradient·x + x·H·x / 2 where rows·x ≥ limits. Return x and the multipliers.

    `cholesky` is the lower factor of H. Raises LinAlgError if there is no solution.
    """
    unconstrained = -scipy.linalg.cho_solve((cholesky, True), gradient)
    shortfalls = limits - rows @ unconstrained
    solution = unconstrained
    multipliers = np.zeros(len(limits))
    # Few inequalities matter, so each is taken in only once a solution has broken it.
    taken = np.zeros(len(limits), bool)
    while (broken := ~taken & (rows @ solution < limits)).any():
        taken |= broken
        whitened = scipy.linalg.solve_triangular(cholesky, rows[taken].T, lower=True)
        shift, multipliers[taken] = _shortest_vector(whitened, shortfalls[taken])
        solution = unconstrained + scipy.linalg.solve_triangular(cholesky.T, shift)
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
