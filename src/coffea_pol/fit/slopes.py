"""The derivatives of a likelihood's terms by its parameters, stored without most of their zeros.

A few parameters, the shared ones, may move any term. The many others fall into small blocks, such
as the MC errors of one bin, and no term depends on two blocks. Blocks of one size form a stack,
which NumPy treats in one call.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph

from coffea_pol.core.arrays import Array


class SlopePattern(NamedTuple):
    """Where a matrix of slopes, whose `shape` is (terms, parameters), may differ from zero.

    That is in the columns of the `wide` parameters, and at single entries, which `terms` and
    `parameters` list. Entries at the same place add up.
    """

    shape: tuple[int, int]
    wide: Array
    terms: Array
    parameters: Array


class BlockStack(NamedTuple):
    """Blocks of one size: their `terms` as (blocks, terms), and their `parameters` likewise."""

    terms: Array
    parameters: Array


class SlopeLayout:
    """The division of the parameters into shared ones and blocks.

    Attributes:
        size: The number of parameters.
        shared: The shared parameters: the pattern's wide ones, and then any `also_shared`.
        stacks: The blocks of all others.
    """

    def __init__(self, pattern: SlopePattern, also_shared: Array | None = None) -> None:
        self._pattern = pattern
        self.size = pattern.shape[1]
        self.shared = pattern.wide
        if also_shared is not None:
            self.shared = np.concatenate([pattern.wide, np.setdiff1d(also_shared, pattern.wide)])
        self._is_shared = np.isin(np.arange(self.size), self.shared)
        self.stacks = _stacks(pattern, self._is_shared)
        self._places, self._ends = self._storage()

    def sharing(self, parameters: Array) -> "SlopeLayout":
        """Return a layout in which these parameters are shared."""
        if self._is_shared[parameters].all():
            return self
        return SlopeLayout(self._pattern, parameters)

    def _storage(self) -> tuple[Array, list[int]]:
        """Place the entries in one array, and say where its shared part and each stack end."""
        pattern = self._pattern
        columns = np.zeros(self.size, int)
        columns[self.shared] = np.arange(len(self.shared))
        row_starts = np.zeros(pattern.shape[0], int)
        ends = [pattern.shape[0] * len(self.shared)]
        for terms, parameters in self.stacks:
            width = parameters.shape[1]
            columns[parameters] = np.arange(width)
            row_starts[terms.ravel()] = ends[-1] + width * np.arange(terms.size)
            ends.append(ends[-1] + width * terms.size)
        is_shared = self._is_shared[pattern.parameters]
        starts = np.where(is_shared, pattern.terms * len(self.shared), row_starts[pattern.terms])
        return starts + columns[pattern.parameters], ends

    def filled(self, wide: Array, entries: Array, free: Array) -> "Slopes":
        """Store the first rows of the wide columns, and the entries. Only `free` columns count."""
        pattern = self._pattern
        stored = np.zeros(self._ends[-1])
        np.add.at(stored, self._places, entries * free[pattern.parameters])
        shared = stored[: self._ends[0]].reshape(pattern.shape[0], len(self.shared))
        shared[: len(wide), : len(pattern.wide)] += wide * free[pattern.wide]
        blocks = [
            stored[start:end].reshape(*stack.terms.shape, stack.parameters.shape[1])
            for stack, start, end in zip(self.stacks, self._ends, self._ends[1:], strict=False)
        ]
        return Slopes(self, shared, blocks)


def _stacks(pattern: SlopePattern, is_shared: Array) -> list[BlockStack]:
    """Find the blocks, which are the sets of terms and unshared parameters that entries connect."""
    term_count = pattern.shape[0]
    nodes = sum(pattern.shape)
    is_link = ~is_shared[pattern.parameters]
    links = pattern.terms[is_link], term_count + pattern.parameters[is_link]
    graph = scipy.sparse.coo_array((np.ones(is_link.sum()), links), shape=(nodes, nodes))
    count, labels = scipy.sparse.csgraph.connected_components(graph, directed=False)
    heights = np.bincount(labels[:term_count], minlength=count)
    widths = np.bincount(labels[term_count:][~is_shared], minlength=count)
    in_order = np.argsort(labels, kind="stable")
    stacks = []
    for height, width in np.unique(np.column_stack([heights, widths])[widths > 0], axis=0):
        has_size = (heights == height) & (widths == width)
        members = in_order[has_size[labels[in_order]]].reshape(-1, height + width)
        stacks.append(BlockStack(members[:, :height], members[:, height:] - term_count))
    return stacks


@dataclass(frozen=True)
class Slopes:
    """A matrix of slopes, as (terms, parameters).

    Attributes:
        layout: Where its parts belong.
        shared: The columns of the shared parameters.
        blocks: For each stack, its slopes as (blocks, terms, parameters).
    """

    layout: SlopeLayout
    shared: Array
    blocks: list[Array]

    def with_row(self, row: Array) -> Self:
        """Append a term, which must depend on shared parameters only."""
        return replace(self, shared=np.vstack([self.shared, row[self.layout.shared]]))

    def is_finite(self) -> bool:
        """Say whether every slope is finite."""
        return all(np.isfinite(part).all() for part in (self.shared, *self.blocks))

    def along(self, change: Array) -> Array:
        """Forecast how each term moves with this change of the parameters."""
        moves = self.shared @ change[self.layout.shared]
        for (terms, parameters), block in zip(self.layout.stacks, self.blocks, strict=True):
            moves[terms] += np.einsum("btp,bp->bt", block, change[parameters])
        return moves

    def summed(self, weights: Array) -> Array:
        """Give the gradient of the sum of the terms with these weights."""
        total = np.empty(self.layout.size)
        total[self.layout.shared] = weights @ self.shared
        for (terms, parameters), block in zip(self.layout.stacks, self.blocks, strict=True):
            total[parameters] = np.einsum("btp,bt->bp", block, weights[terms])
        return total

    def rows(self, wanted: Array) -> Array:
        """Write out the rows of the terms that are marked as `wanted`."""
        row_of_term = np.cumsum(wanted) - 1
        rows = np.zeros((row_of_term[-1] + 1, self.layout.size))
        rows[:, self.layout.shared] = self.shared[wanted]
        for (terms, parameters), block in zip(self.layout.stacks, self.blocks, strict=True):
            numbers, places = np.nonzero(wanted[terms])
            own_rows = row_of_term[terms[numbers, places]]
            rows[own_rows[:, None], parameters[numbers]] = block[numbers, places]
        return rows
