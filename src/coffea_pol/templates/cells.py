"""The choice of the cells in which events are summed, from the user's edges or from a pilot."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.templates.config import TemplateConfig
from coffea_pol.templates.filling_spec import Cells
from coffea_pol.templates.grid import Grid
from coffea_pol.templates.ready import ReadyHistogram, shared_cuts
from coffea_pol.templates.spec import Observable

_DRAWN_BINS = 20
# The share of the pilot's events that may lie beyond each end of a drawn axis, in its outer bin.
_DRAWN_TAIL = 0.005
_MOST_OUTSIDE = 0.9
_SINGLE_CELL = Grid(cuts=(), within=((),))


def choose_cells(
    config: TemplateConfig,
    read_pilot: Callable[[], Array],
    ready: Sequence[Sequence[ReadyHistogram]],
) -> Cells:
    """Choose each region's cells and each distribution's edges, which all eras share.

    The columns of a pilot are the region, the weight, the measured component's share, and the
    values along the axes. `ready` has the histogram of each region for each sample that is one.
    """
    observable = config.observable
    pilot = None if observable.edges else read_pilot()
    grids = []
    drawn = []
    for number, region in enumerate(config.all_regions.values()):
        histograms = [by_region[number] for by_region in ready]
        if not region.is_control:
            drawn += histograms
        if region.observable is None:
            grids.append(_SINGLE_CELL)
        elif region.observable.edges:
            grids.append(Grid.of_edges(region.observable.edges))
        else:
            assert pilot is not None
            _require_covered(pilot[pilot[:, 0] == number, 3:], observable, histograms)
            grids.append(
                _grid_of(pilot[pilot[:, 0] == number], observable, shared_cuts(histograms))
            )

    distributions = {}
    for axis, name in enumerate(observable.axes):
        if pilot is None:
            assert observable.edges is not None
            distributions[name] = observable.edges[axis]
        elif drawn:
            distributions[name] = _edges_of_histograms(drawn, axis)
        else:
            distributions[name] = _edges_around(pilot[:, 3 + axis])
    # A sample that is a histogram over the axes is not known in any other column.
    if not ready:
        distributions = {**config.templating.distributions, **distributions, **config.distributions}
    return Cells(grids=tuple(grids), distributions=distributions)


def _require_covered(
    values: Array, observable: Observable, histograms: Sequence[ReadyHistogram]
) -> None:
    """Refuse a histogram that most of the signal lies outside of, since it is of something else."""
    for histogram in histograms:
        for name, on_axis, edges in zip(observable.axes, values.T, histogram.edges, strict=True):
            is_outside = (on_axis < edges[0]) | (on_axis > edges[-1])
            if is_outside.sum() > _MOST_OUTSIDE * len(on_axis):
                raise ConfigError(
                    f"{histogram.origin}: runs from {edges[0]:g} to {edges[-1]:g}, and nearly all "
                    f"the signal has its {name} outside that. Is it a histogram of {name}?"
                )


def _grid_of(pilot: Array, observable: Observable, allowed: Sequence[Array] | None) -> Grid:
    """Cut a region into cells that are fine where the measured component is.

    They hold equal shares of an even mixture of the sample and that component.
    """
    weights = np.abs(pilot[:, 1])
    measured = np.abs(pilot[:, 1] * pilot[:, 2])
    mixture = weights / (weights.sum() or 1) + measured / (measured.sum() or 1)
    return Grid.of_quantiles(pilot[:, 3:], mixture, observable.shape, allowed)


def _edges_around(values: Array) -> tuple[float, ...]:
    """Make equal bins, at round numbers, over nearly all of these values."""
    if not values.size:
        return 0.0, 1.0
    low, high = np.quantile(values, [_DRAWN_TAIL, 1 - _DRAWN_TAIL])
    least_width = (high - low) / _DRAWN_BINS or 1
    decade = 10.0 ** math.floor(math.log10(least_width))
    width = next(step * decade for step in (1, 2, 2.5, 5, 10) if step * decade >= least_width)
    multiples = np.arange(math.floor(low / width), math.floor(high / width) + 2)
    return tuple((width * multiples).tolist())


def _edges_of_histograms(histograms: Sequence[ReadyHistogram], axis: int) -> tuple[float, ...]:
    """Choose, evenly among the edges that all histograms have, as many as can be drawn."""
    inner = (shared_cuts(histograms) or [])[axis]
    step = math.ceil((len(inner) + 1) / _DRAWN_BINS)
    outer = histograms[0].edges[axis]
    return float(outer[0]), *inner[step - 1 :: step].tolist(), float(outer[-1])
