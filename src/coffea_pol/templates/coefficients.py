"""Templates for the coefficients of an angular density, from the one sample that has them.

The sample has the density 1 − Σ C₀ x. Changing each C by ΔC multiplies an event's weight by

    1 − Σ ΔC x / (1 − Σ C₀ x),

which is linear in ΔC, and bounded. It holds at any order, as it takes the sample's own C₀.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from coffea_pol.core.analysis import Shares
from coffea_pol.core.arrays import Array
from coffea_pol.core.components import Coefficient, Templating
from coffea_pol.core.errors import InputError

# For each bin along the dependence, the sample's own value of each coefficient with a template.
OwnValues = tuple[tuple[float, ...], ...]
# A smaller sample gives its own coefficients an error of more than 0.1.
_FEWEST_EVENTS = 1000
# A fluctuation must not take the density near zero, which would give an event a huge weight.
_LARGEST_VALUE = 0.8


def with_templates(templating: Templating) -> dict[str, Coefficient]:
    """Pick the coefficients that are components. The others follow from those."""
    measured = templating.coefficients.measured if templating.coefficients else {}
    return {name: measured[name] for name in templating.components.floating if name in measured}


def variables_of(templating: Templating) -> list[str]:
    """List the generator-level observables that the coefficients need."""
    if templating.coefficients is None:
        return []
    of_each = [each.variable for each in templating.coefficients.measured.values()]
    return [templating.coefficients.along, *of_each]


def _bin_indices(templating: Templating, values: Mapping[str, Array]) -> Array:
    assert templating.coefficients is not None
    along = values[templating.coefficients.along]
    return np.searchsorted(templating.coefficients.boundaries, along, side="right")


def _is_known(values: Mapping[str, Array]) -> Array:
    return np.isfinite(list(values.values())).all(axis=0)


def own_sums(templating: Templating, values: Mapping[str, Array], weights: Array) -> Array:
    """Sum w, w², and w times each coefficient's estimator, as (bins, 2 + coefficients)."""
    assert templating.coefficients is not None
    rows = np.flatnonzero(_is_known(values) & np.isfinite(weights))
    estimators = [
        each.scale * values[each.variable] for each in with_templates(templating).values()
    ]
    columns = np.column_stack([np.ones(len(weights)), weights, *estimators])
    sums = np.zeros((len(templating.coefficients.boundaries) + 1, columns.shape[1]))
    np.add.at(sums, _bin_indices(templating, values)[rows], (weights[:, None] * columns)[rows])
    return sums


def own_values(by_dataset: Sequence[Array], title: str) -> OwnValues:
    """Find the sample's own coefficients from its datasets' `own_sums`, which count alike.

    A bin with few events takes in the bins below it, or else those above.
    """
    sums = np.zeros_like(by_dataset[0])
    for each in by_dataset:
        if (total := each[:, 0].sum()) > 0:
            scales = np.full(each.shape[1], 1 / total)
            scales[1] **= 2
            sums += each * scales

    def has_enough(bins: slice) -> bool:
        sumw, sumw2 = sums[bins, :2].sum(axis=0)
        return bool(sumw > 0 and sumw**2 >= _FEWEST_EVENTS * sumw2)

    count = len(sums)
    if not has_enough(slice(None)):
        raise InputError(
            f"{title}: has fewer than {_FEWEST_EVENTS} effective events with the generator's "
            "particles that the coefficients need, and so does not show its own"
        )
    rows = []
    for index in range(count):
        downwards = [slice(low, index + 1) for low in range(index, -1, -1)]
        upwards = [slice(0, high) for high in range(index + 2, count + 1)]
        joined = sums[next(filter(has_enough, downwards + upwards))].sum(axis=0)
        values = np.clip(joined[2:] / joined[0], -_LARGEST_VALUE, _LARGEST_VALUE)
        rows.append(tuple(values.tolist()))
    return tuple(rows)


def shares_of(templating: Templating, values: Mapping[str, Array], own: OwnValues) -> Shares:
    """Split each event's weight among the coefficients' templates and the rest."""
    coefficients = with_templates(templating)
    is_known = _is_known(values)
    variables = np.column_stack([values[each.variable] for each in coefficients.values()])
    variables[~is_known] = 0
    density = 1 - (np.array(own)[_bin_indices(templating, values)] * variables).sum(axis=1)
    shares = {name: np.zeros(len(density)) for name in templating.components.names}
    for (name, coefficient), variable in zip(coefficients.items(), variables.T, strict=True):
        shares[name] = -coefficient.unit * variable / density
    (rest,) = (name for name in templating.components.floating if name not in coefficients)
    shares[rest] = is_known - np.sum(list(shares.values()), axis=0)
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
    (rest,) = (
        names.index(name) for name in templating.components.floating if name not in coefficients
    )
    for matrix, before, after in zip(matrices, nominal, varied, strict=True):
        wanted = before[moments, -1] / before[0, -1]
        # Each category's moments, less what they would be at the wanted coefficients.
        excess = after[moments] - np.outer(wanted, after[0])
        amounts = np.linalg.solve(excess[:, columns], -excess[:, -1])
        matrix[columns, rest] = amounts
        matrix[columns, -1] = amounts
    return matrices
