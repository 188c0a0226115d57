"""Each signal event's shares of the components, and its generator-level bin."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from coffea_pol.core.analysis import AnyAnalysis, Evaluation, Shares
from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.templates import coefficients
from coffea_pol.templates.event_weights import k_factor_of
from coffea_pol.templates.filling_spec import Filling
from coffea_pol.templates.observables import generator_values_of, unsigned
from coffea_pol.templates.spec import NOMINAL
from coffea_pol.templates.states import components_of

# Shares may have been computed in single precision.
_ROUNDING_OF_SHARES = 1e-4


class ChunkTruth:
    """How the events of a chunk are divided. Those of a sample that is no signal are not.

    Attributes:
        shares: Each event's share in each category, as (events, categories). The last is the whole,
            which is 1 unless some states are corrected.
        bin_indices: Each event's generator-level bin.
    """

    def __init__(
        self, filling: Filling, analysis: AnyAnalysis, evaluation: Evaluation[Any, Any]
    ) -> None:
        assert analysis.templating is not None
        self._filling = filling
        self._analysis = analysis
        self._templating = analysis.templating.named(filling.measurement)
        self._components = self._templating.components
        self._source = evaluation.source
        self._truth = evaluation.truth
        self._values: Mapping[str, Array] = {}
        if filling.own_values:
            names = coefficients.variables_of(self._templating)
            self._values = analysis.generator_observables(self._source, names)
        self.shares = self._nominal_shares()
        self.bin_indices = self._bin_indices()

    def moment_factors(self) -> Array:
        """Return the factors, (events, moments), with which the fiducial events are summed."""
        return coefficients.moment_factors(self._templating, self._values, self._source.count)

    def method_variations(self) -> dict[str, Array]:
        """Return the shares under each of the method's own variations, by the key of its sums."""
        if not (self._filling.method and self._truth):
            return {}
        factors = self._truth.weight_factors()
        return {
            f"{name}/up": self._as_categories(shares, factors.get(name))
            for name, shares in self._truth.variations().items()
        }

    def _nominal_shares(self) -> Array:
        count = self._source.count
        if self._filling.fiducial is None:
            return np.ones((count, 1))
        if self._filling.states:
            # The components of one direct sample are never told apart, so the first holds them all.
            state = self._filling.states[0]
            names = self._components.names
            return self._as_categories({name: np.full(count, name == state) for name in names})
        if own := self._filling.own_values:
            return self._as_categories(coefficients.shares_of(self._templating, self._values, own))
        if self._truth is None:
            raise InputError(f"{self._source.origin}: is the signal, and must be simulation")
        return self._as_categories(self._truth.shares(), self._truth.weight_factors().get(NOMINAL))

    def _as_categories(self, shares: Shares, weight_factor: Array | None = None) -> Array:
        """Stack the components' shares and the whole, with the k-factors that name states."""
        names = self._components.names
        matrix = self._stacked(shares)
        if weight_factor is not None:
            matrix *= weight_factor[:, None]
        for k_factor in self._filling.k_factors:
            if not k_factor.states:
                continue
            named = {name for state in k_factor.states for name in components_of(state)}
            columns = [names.index(name) for name in sorted(named)]
            change = matrix[:, columns] * (k_factor_of(self._source, k_factor.factor) - 1)[:, None]
            matrix[:, columns] += change
            matrix[:, -1] += change.sum(axis=1)
        return matrix

    def _stacked(self, shares: Shares) -> Array:
        """Stack the shares and a column of ones. No event's weight may be lost or doubled."""
        names = self._components.names
        matrix = np.ones((self._source.count, len(names) + 1))
        if set(shares) == set(names) and all(len(each) == len(matrix) for each in shares.values()):
            for column, name in enumerate(names):
                matrix[:, column] = shares[name]
            if np.allclose(matrix[:, :-1].sum(axis=1), 1, atol=_ROUNDING_OF_SHARES):
                return matrix
        raise ConfigError(
            f"{self._source.origin}: the analysis {self._analysis.name} must give the shares of "
            f"{', '.join(names)}, which add up to 1 in every event, selected or not"
        )

    def _bin_indices(self) -> Array:
        """Bin every event, so that those which migrate in from outside the cuts have a strength."""
        feature = self._filling.feature
        if feature is None:
            return np.zeros(self._source.count, int)
        values = generator_values_of(feature, self._source, self._analysis)
        has_no_value = np.isnan(values)
        # A direct sample also has events, such as τ decays, in which the analysis finds nothing.
        is_own = unsigned(feature) in self._analysis.generator_observable_names
        if not is_own and self.shares[has_no_value, : len(self._components.floating)].any():
            raise InputError(
                f"{self._source.origin}: some signal events have no {feature}, and so no bin. "
                "Give it a value in every event, selected or not."
            )
        indices = np.searchsorted(self._filling.boundaries, values, side="right")
        return np.where(has_no_value, 0, indices)
