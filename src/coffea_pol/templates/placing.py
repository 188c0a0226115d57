"""Finding the region and the cells of each selected event."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from coffea_pol.core.analysis import Reconstruction
from coffea_pol.core.arrays import Array
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.core.errors import ConfigError
from coffea_pol.inputs.source import Source
from coffea_pol.templates.filling_spec import Filling
from coffea_pol.templates.observables import values_of


class Placed(NamedTuple):
    """The events that lie in a region.

    Attributes:
        rows: Their rows in the chunk.
        regions: The number of each one's region.
        values: Their values of each column that a region or a distribution needs.
        unplaced: The counts of the events within the cuts that can have no cell.
    """

    rows: Array
    regions: Array
    values: Mapping[str, Array]
    unplaced: dict[str, Any]

    def along(self, axes: Sequence[str], chosen: Array) -> Array:
        """Return the chosen events' values as (events, axes). Without axes they are all zero."""
        columns = [self.values[name][chosen] for name in axes]
        return np.column_stack(columns or [np.zeros(chosen.sum())])


def place(
    filling: Filling,
    source: Source,
    reconstruction: Reconstruction,
    observable_names: Sequence[str],
) -> Placed:
    """Find the selected events that lie in a region, and count those that have no place."""
    regions = filling.regions
    rows = np.flatnonzero(reconstruction.cutflow.alive)
    cut_on = {name for region in regions.values() for name in region.cuts}
    axes = {name for region in regions.values() for name in region.axes}
    drawn = filling.cells.distributions if filling.cells else ()
    values = {
        name: values_of(name, source, reconstruction, observable_names).astype(float)
        for name in sorted({*cut_on, *axes, *drawn})
    }
    is_finite = {name: np.isfinite(column) for name, column in values.items()}
    has_values = np.ones(len(rows), bool)
    for name in cut_on:
        has_values &= is_finite[name]
    in_region = np.tile(has_values, (len(regions), 1))
    for passes, region in zip(in_region, regions.values(), strict=True):
        for name, limits in region.cuts.items():
            passes &= (values[name] >= limits.min) & (values[name] <= limits.max)
        for name in region.axes:
            has_values &= is_finite[name] | ~passes
    _require_no_overlap(filling, in_region)
    kept = has_values & in_region.any(axis=0)
    return Placed(
        rows=rows[kept],
        regions=in_region.argmax(axis=0)[kept],
        values={name: column[kept] for name, column in values.items()},
        unplaced=_count_unplaced(reconstruction.cutflow, source.weights, rows[~has_values]),
    )


def _require_no_overlap(filling: Filling, in_region: Array) -> None:
    twice = np.flatnonzero(in_region.sum(axis=0) > 1)
    if twice.size:
        first, second = np.array(list(filling.regions))[in_region[:, twice[0]]][:2]
        raise ConfigError(
            f"the regions {first} and {second} overlap, so events would count twice. Give them "
            "cuts that exclude each other."
        )


def _count_unplaced(cutflow: Cutflow, weights: Array, without_value: Array) -> dict[str, Any]:
    """Count the events without a score, and those with a column that is not finite."""
    counts = cutflow.unscored(weights)
    if without_value.size:
        counts["events"] += without_value.size
        counts["weight"] += float(np.abs(weights[without_value]).sum())
        counts["causes"].add("a column of the observable or of a region is not finite")
    return counts


def summing_matrix(filling: Filling, placed: Placed, bin_indices: Array) -> scipy.sparse.csr_array:
    """Make the matrix, of shape (generator-level bins × cells, placed events), that sums values.

    An event is in one cell of its region and, outside control regions, of each distribution.
    """
    assert filling.cells is not None
    events = []
    cells = []
    is_drawn = np.zeros(len(placed.rows), bool)
    first_cell = 0
    regions_with_grids = zip(filling.regions.values(), filling.cells.grids, strict=True)
    for number, (region, grid) in enumerate(regions_with_grids):
        in_region = placed.regions == number
        events.append(np.flatnonzero(in_region))
        cells.append(first_cell + grid.cells(placed.along(region.axes, in_region)))
        first_cell += grid.size
        if not region.is_control:
            is_drawn |= in_region
    for name, edges in filling.cells.distributions.items():
        with_value = np.flatnonzero(is_drawn & np.isfinite(placed.values[name]))
        events.append(with_value)
        values = placed.values[name][with_value]
        cells.append(first_cell + np.searchsorted(edges[1:-1], values, side="right"))
        first_cell += len(edges) - 1
    columns = np.concatenate(events)
    rows = np.concatenate(cells) + first_cell * bin_indices[placed.rows[columns]]
    shape = first_cell * (len(filling.boundaries) + 1), len(placed.rows)
    return scipy.sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=shape)
