"""Templates for the coefficients of an angular density, from the one sample that has them.

The sample has the density ρ = 1 − Σ C₀ x, with its own C₀ in each cell of phase space. Two kinds of
change are linear in the events' weights, and bounded. They hold at any order.

- One coefficient changes by ΔC everywhere: the weight gains −ΔC x / ρ.
- All C₀ are scaled by 1 + α, as if uncorrelated events were taken out: it gains α (1 − 1/ρ).

The second is needed although it measures nothing new, since the acceptance depends on all the C.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from coffea_pol.core.analysis import Shares
from coffea_pol.core.arrays import Array
from coffea_pol.core.components import Coefficient, Coefficients, Templating
from coffea_pol.core.errors import InputError

# For each cell, the sample's own value of each term of the density.
OwnValues = tuple[tuple[float, ...], ...]
# A smaller sample gives its own coefficients an error of more than 0.1.
_FEWEST_EVENTS = 1000
# A cell's values lean on those of its wider surroundings, as if these were so many of its events.
_PRIOR_EVENTS = 300
# A fluctuation must not take the density near zero, which would give an event a huge weight.
_LEAST_DENSITY = 0.1
# The α of the pattern's strength 2. With a larger one the bins' own rates would change α, and with
# a smaller one the strength would reach its bounds in a small sample.
_PATTERN_UNIT = 0.3


def with_templates(templating: Templating) -> dict[str, Coefficient]:
    """Pick the coefficients that are components. The others follow from those."""
    measured = templating.coefficients.measured if templating.coefficients else {}
    return {name: measured[name] for name in templating.components.floating if name in measured}


def variables_of(templating: Templating) -> list[str]:
    """List the generator-level observables that the coefficients need."""
    if templating.coefficients is None:
        return []
    coefficients = templating.coefficients
    terms = (*coefficients.measured.values(), *coefficients.density)
    return list(dict.fromkeys([*coefficients.cells, *(term.variable for term in terms)]))


def _shape(coefficients: Coefficients) -> list[int]:
    return [len(boundaries) + 1 for boundaries in coefficients.cells.values()]


def _cell_indices(coefficients: Coefficients, values: Mapping[str, Array]) -> Array:
    along = [
        np.searchsorted(boundaries, values[name], side="right")
        for name, boundaries in coefficients.cells.items()
    ]
    return np.asarray(np.ravel_multi_index(along, _shape(coefficients)))


def _is_known(values: Mapping[str, Array]) -> Array:
    return np.asarray(np.isfinite(list(values.values())).all(axis=0))


def own_sums(coefficients: Coefficients, values: Mapping[str, Array], weights: Array) -> Array:
    """Sum w, w², and w times each term's estimator, as (cells, 2 + terms of the density)."""
    rows = np.flatnonzero(_is_known(values) & np.isfinite(weights))
    cells = _cell_indices(coefficients, values)[rows]
    estimators = [term.scale * values[term.variable] for term in coefficients.density]
    factors = [np.ones(len(weights)), weights, *estimators]
    count = math.prod(_shape(coefficients))
    return np.column_stack([np.bincount(cells, (weights * each)[rows], count) for each in factors])


def own_values(coefficients: Coefficients, by_dataset: Sequence[Array], title: str) -> OwnValues:
    """Find the sample's own coefficients from its datasets' `own_sums`."""
    sums = np.zeros_like(by_dataset[0])
    for each in by_dataset:
        sumw, sumw2 = each[:, :2].sum(axis=0)
        if sumw > 0:
            sums += each * sumw / sumw2  # in effective events
    # As (the first observable's bins, the cells in each, sums).
    sums = np.delete(sums, 1, axis=1).reshape(_shape(coefficients)[0], -1, sums.shape[1] - 1)
    whole = sums.sum(axis=(0, 1))
    if whole[0] < _FEWEST_EVENTS:
        raise InputError(
            f"{title}: has too few events to measure its own coefficients. That needs "
            f"{_FEWEST_EVENTS} effective events of the process, with the generator's particles"
        )
    along_first = _leaning(sums.sum(axis=1, keepdims=True), whole[1:] / whole[0])
    values = _leaning(sums, along_first).reshape(-1, len(coefficients.density))
    return tuple(map(tuple, values.tolist()))


def _leaning(sums: Array, prior: Array) -> Array:
    """Average the estimators, whose sums follow the number of events, together with a prior."""
    events = np.maximum(sums[..., :1], 0)
    return (sums[..., 1:] + _PRIOR_EVENTS * prior) / (events + _PRIOR_EVENTS)


def shares_of(templating: Templating, values: Mapping[str, Array], own: OwnValues) -> Shares:
    """Split each event's weight among the coefficients' templates, the pattern and the rest."""
    coefficients = templating.coefficients
    assert coefficients is not None
    is_known = _is_known(values)
    known = {name: np.where(is_known, column, 0) for name, column in values.items()}
    variables = np.column_stack([known[term.variable] for term in coefficients.density])
    correlation = (np.array(own)[_cell_indices(coefficients, known)] * variables).sum(axis=1)
    density = np.maximum(1 - correlation, _LEAST_DENSITY)
    shares = {name: np.zeros(len(density)) for name in templating.components.names}
    for name, coefficient in with_templates(templating).items():
        shares[name] = -coefficient.unit * known[coefficient.variable] / density
    shares[coefficients.pattern] = _PATTERN_UNIT * (1 - 1 / density)
    shares[coefficients.rest] = is_known - np.sum(list(shares.values()), axis=0)
    shares[next(iter(templating.components.fixed))] = ~is_known
    return shares


def moment_factors(templating: Templating, values: Mapping[str, Array], count: int) -> Array:
    """Give each event 1, and then each measured coefficient's estimator, as (events, moments)."""
    measured = templating.coefficients.measured if templating.coefficients else {}
    estimators = [each.scale * np.nan_to_num(values[each.variable]) for each in measured.values()]
    return np.column_stack([np.ones(count), *estimators])


def keeping_coefficients(templating: Templating, nominal: Array, varied: Array) -> Array:
    """Make the matrices that undo a theory variation's change of the coefficients.

    The arguments are fiducial sums, as (generator-level bins, moments, categories). Each bin's
    matrix acts on the categories, and moves some of each coefficient's template into the rest.
    """
    categories = nominal.shape[2]
    matrices = np.tile(np.eye(categories), (len(nominal), 1, 1))
    coefficients = with_templates(templating)
    if templating.coefficients is None or np.array_equal(varied, nominal):
        return matrices
    names = templating.components.names
    columns = [names.index(name) for name in coefficients]
    moments = [1 + list(templating.coefficients.measured).index(name) for name in coefficients]
    rest = names.index(templating.coefficients.rest)
    for matrix, before, after in zip(matrices, nominal, varied, strict=True):
        wanted = before[moments, -1] / before[0, -1]
        # Each category's moments, less what they would be at the wanted coefficients.
        excess = after[moments] - np.outer(wanted, after[0])
        amounts = np.linalg.solve(excess[:, columns], -excess[:, -1])
        matrix[columns, rest] = amounts
        matrix[columns, -1] = amounts
    return matrices
