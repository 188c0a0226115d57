"""How templates split each event's weight: by `GenZZPol`, and under the method's uncertainties."""

import functools
from typing import Literal, NamedTuple

import numpy as np

from coffea_pol.core.analysis import Shares
from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.zz import gluon_recoil, higher_orders, uncertainties
from coffea_pol.zz.constants import STATES
from coffea_pol.zz.scoring import Scored

# The column of `GenZZPol` that holds the sum of its ratios, once the higher orders have changed it.
WEIGHT_FACTOR = "weight_factor"
_GLUON_RECOIL = "gluon_recoil"
METHOD_VARIATIONS = (*uncertainties.METHOD_VARIATIONS, _GLUON_RECOIL)
# The labels whose uncertainties are known: those of q q̄ → ZZ with the one-loop factor, and the
# loop amplitudes of gg → ZZ.
Method = Literal["nlo", "gluon fusion"]


class _Ratios(NamedTuple):
    """The labelled events' ratios, (states, events), and their sum with the interference."""

    states: Array
    total: Array


class WeightSplitter:
    """Gives `Truth` its shares, variations and weight factors. Nothing is computed until asked.

    Args:
        scored: The generator's candidates with their ratios.
        file_name: For an error's message.
        method: How the ratios were made, or None if that has no known variations.
    """

    def __init__(self, scored: Scored, file_name: str, method: Method | None) -> None:
        self._scored = scored
        self._file_name = file_name
        self._method = method
        self._has_higher_orders = WEIGHT_FACTOR in scored.columns.values

    def shares(self) -> Shares:
        """Split the weight of every event among the states, the interference and `other`."""
        return self._shares_of(self._nominal)

    def variations(self) -> dict[str, Shares]:
        """Return the shares under each of the method's variations."""
        return {name: self._shares_of(ratios) for name, ratios in self._varied.items()}

    def weight_factors(self) -> dict[str, Array]:
        """Return the factor on every event's weight, for the nominal shares and each variation."""
        factors = {}
        for name, ratios in {"nominal": self._nominal, **self._varied}.items():
            factors[name] = np.ones(len(self._scored.columns.status))
            factors[name][self._scored.columns.good] = ratios.total
        return factors

    @functools.cached_property
    def _nominal(self) -> _Ratios:
        values = self._scored.columns.values
        if missing := [state for state in STATES if state not in values]:
            raise ConfigError(f"{self._file_name}: its weights lack the state {missing[0]}")
        states = np.array([values[state] for state in STATES], float)
        total = values.get(WEIGHT_FACTOR, np.ones(states.shape[1]))
        return _Ratios(states, total.astype(float))

    @functools.cached_property
    def _varied(self) -> dict[str, _Ratios]:
        """A higher order leaves the interference as it is, and any other variation the total."""
        if self._method is None:
            return {}
        nominal = self._nominal
        if self._method == "gluon fusion":
            pt4l = self._scored.features["pt4l"][self._scored.rows]
            states = gluon_recoil.as_in_hard_process(nominal.states, pt4l)
            return {_GLUON_RECOIL: _Ratios(states, nominal.total)}
        by_name = uncertainties.varied(
            nominal.states,
            self._scored.features,
            self._scored.rows,
            has_higher_orders=self._has_higher_orders,
        )
        varied = {}
        for name, states in by_name.items():
            total = nominal.total
            if name in higher_orders.CORRECTIONS:
                total = total + higher_orders.weight_factor(nominal.states, states) - 1
            varied[name] = _Ratios(states, total)
        return varied

    def _shares_of(self, ratios: _Ratios) -> Shares:
        """Spread the labelled events' ratios over all events, with the interference and `other`."""
        labelled = self._scored.columns.good
        of_states = ratios.states / ratios.total
        shares = np.zeros((len(STATES) + 1, len(labelled)))
        shares[:-1, labelled] = of_states
        shares[-1, labelled] = 1 - of_states.sum(axis=0)
        by_name = dict(zip((*STATES, "interference"), shares, strict=True))
        return by_name | {"other": ~labelled}
