"""Coordinates in which a Hessian is the unit matrix, in a time proportional to the bins.

For a Hessian H they are given by a matrix W with H⁻¹ = Wᵀ W. Gradients, which are columns here, are
whitened by W, and a step in those coordinates is taken back to the parameters by Wᵀ.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.fit.slopes import Slopes

# This share of each diagonal element is added to it, so that a singular matrix has a factor too.
_RIDGE = 1e-13
# So many times its diagonal element keeps a parameter where it is.
_PIN = 1e16
# A rank-one update is not trusted if its vector is this close to a right angle with the step.
_LEAST_OVERLAP = 1e-3


class Whitening(Protocol):
    """The matrix W, as two products."""

    def whiten(self, gradients: Array) -> Array:
        """Multiply (parameters, columns) by W."""

    def restore(self, steps: Array) -> Array:
        """Multiply (parameters, columns) by Wᵀ."""


class _Eliminated(NamedTuple):
    """A stack of blocks, with the inverse of each one's Cholesky factor.

    `coupling` is the whitened part of the matrix that joins them to the shared parameters, with a
    row for each of `parameters`.
    """

    parameters: Array
    inverse_root: Array
    coupling: Array


class GaussNewton:
    """The whitening of Σ weight × slopeᵀ slope over the terms, by its Cholesky factor.

    The blocks are eliminated first, which leaves their Schur complement in the shared parameters.
    No step moves the parameters that are marked as `pinned`.

    Attributes:
        diagonal: That of the matrix, with one in place of zero.
    """

    def __init__(self, slopes: Slopes, weights: Array, pinned: Array | None = None) -> None:
        layout = slopes.layout
        ridges = np.full(layout.size, _RIDGE)
        if pinned is not None:
            ridges[pinned] = _PIN
        self._shared = layout.shared
        self._stacks = []
        self.diagonal = np.empty(layout.size)
        roots = np.sqrt(weights)[:, None]
        shared = slopes.shared * roots
        complement = shared.T @ shared
        self.diagonal[self._shared] = _add_ridge(complement, ridges[self._shared])
        for (terms, parameters), block in zip(layout.stacks, slopes.blocks, strict=True):
            weighted = block * roots[terms]
            matrices = weighted.mT @ weighted
            self.diagonal[parameters] = _add_ridge(matrices, ridges[parameters])
            inverse_root = _inverse_root(matrices)
            by_block = inverse_root @ weighted.mT @ shared[terms]
            coupling = by_block.reshape(parameters.size, len(self._shared))
            complement -= coupling.T @ coupling
            self._stacks.append(_Eliminated(parameters, inverse_root, coupling))
        self._inverse_root = _inverse_root(complement)

    def whiten(self, gradients: Array) -> Array:
        """Multiply (parameters, columns) by W."""
        whitened = np.empty(gradients.shape)
        left = gradients[self._shared]
        for parameters, inverse_root, coupling in self._stacks:
            own = inverse_root @ gradients[parameters]
            whitened[parameters] = own
            left -= coupling.T @ own.reshape(parameters.size, gradients.shape[1])
        whitened[self._shared] = self._inverse_root @ left
        return whitened

    def restore(self, steps: Array) -> Array:
        """Multiply (parameters, columns) by Wᵀ."""
        restored = np.empty(steps.shape)
        shared = self._inverse_root.T @ steps[self._shared]
        restored[self._shared] = shared
        for parameters, inverse_root, coupling in self._stacks:
            own = steps[parameters]
            restored[parameters] = inverse_root.mT @ (own - (coupling @ shared).reshape(own.shape))
        return restored

    def inverse(self, free: Array) -> Array:
        """Invert the matrix of the `free` parameters. The others must have no slopes."""
        size = len(free)
        moved = self._shared[free[self._shared]]
        unit_steps = np.zeros((size, len(moved)))
        unit_steps[moved, np.arange(len(moved))] = 1
        root = self.restore(unit_steps)
        if 2 * free.sum() > size:
            inverse = root @ root.T.copy()
        else:
            inverse = np.zeros((size, size))
            inverse[np.ix_(free, free)] = root[free] @ root[free].T
        for parameters, inverse_root, _ in self._stacks:
            if free[parameters].any():
                own = inverse_root * free[parameters][:, None, :]
                inverse[parameters[:, :, None], parameters[:, None, :]] += own.mT @ own
        return inverse


def _add_ridge(matrices: Array, ridges: Array) -> Array:
    """Add these shares to the matrices' diagonals, in place. Return the diagonals as they were."""
    diagonals = np.einsum("...ii->...i", matrices)
    sizes = np.where(diagonals > 0, diagonals, 1)
    diagonals += ridges * sizes
    return sizes


def _inverse_root(matrices: Array) -> Array:
    """Invert the lower Cholesky factor of each matrix."""
    return np.linalg.inv(np.linalg.cholesky(matrices))


@dataclass(frozen=True)
class LearntCurvature:
    """A symmetric matrix of low rank: the sum of weight × vector vectorᵀ over its columns."""

    vectors: Array
    weights: Array

    @classmethod
    def none(cls, size: int) -> Self:
        """Return the matrix zero."""
        return cls(np.zeros((size, 0)), np.zeros(0))

    def updated(self, change: Array, gradient_change: Array) -> Self:
        """Make the symmetric rank-one update, unless its denominator is too small to trust."""
        missing = gradient_change - self.vectors @ (self.weights * (change @ self.vectors))
        overlap = missing @ change
        if abs(overlap) <= _LEAST_OVERLAP * np.linalg.norm(missing) * np.linalg.norm(change):
            return self
        vectors = np.column_stack([self.vectors, missing])
        return type(self)(vectors, np.append(self.weights, 1 / overlap))

    def added_to(self, gauss_newton: GaussNewton) -> Whitening:
        """Whiten the Gauss-Newton matrix with as much of this curvature as keeps it positive."""
        if not len(self.weights):
            return gauss_newton
        basis, triangle = np.linalg.qr(gauss_newton.whiten(self.vectors))
        sizes, rotation = np.linalg.eigh((triangle * self.weights) @ triangle.T)
        for share in (1, 0.5):
            if share * sizes[0] > -1:
                stretches = (1 + share * sizes) ** -0.5
                return _Stretched(gauss_newton, basis @ rotation, stretches)
        return gauss_newton


class _Stretched(NamedTuple):
    """A whitening, followed by a stretch along each of some orthonormal directions."""

    first: GaussNewton
    directions: Array
    stretches: Array

    def whiten(self, gradients: Array) -> Array:
        return self._stretched(self.first.whiten(gradients))

    def restore(self, steps: Array) -> Array:
        return self.first.restore(self._stretched(steps))

    def _stretched(self, columns: Array) -> Array:
        components = self.directions.T @ columns
        return columns + self.directions @ ((self.stretches - 1)[:, None] * components)
