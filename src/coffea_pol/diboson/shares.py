"""How templates split each event's weight: by its labels, and under the method's uncertainties."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from coffea_pol.core.analysis import Shares
from coffea_pol.core.arrays import Array
from coffea_pol.core.components import Components
from coffea_pol.core.errors import ConfigError
from coffea_pol.diboson.constants import STATES
from coffea_pol.diboson.scoring import Scored

# `other` is the events without a label.
COMPONENTS = Components(
    floating=STATES,
    fixed={"interference": 0.2, "other": 0.2},
    signed=("interference", "other"),
)
# The column that holds the sum of the ratios, once higher orders have changed it.
WEIGHT_FACTOR = "weight_factor"


class Ratios(NamedTuple):
    """The labelled events' ratios, (states, events), and their sum with the interference."""

    states: Array
    total: Array


# Gives the ratios at +1σ of each of a method's uncertainties, from the nominal ones.
MethodVariations = Callable[[Scored, Ratios], dict[str, Ratios]]


class WeightSplitter:
    """Gives `Truth` its shares, variations and weight factors. Nothing is computed until asked.

    Args:
        scored: The generator's candidates with their ratios.
        file_name: For an error's message.
        vary: The variations of the method by which those were made, or None if none is known.
    """

    def __init__(self, scored: Scored, file_name: str, vary: MethodVariations | None) -> None:
        self._scored = scored
        self._file_name = file_name
        self._vary = vary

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
    def _nominal(self) -> Ratios:
        values = self._scored.columns.values
        if missing := [state for state in STATES if state not in values]:
            raise ConfigError(f"{self._file_name}: its weights lack the state {missing[0]}")
        states = np.array([values[state] for state in STATES], float)
        total = values.get(WEIGHT_FACTOR, np.ones(states.shape[1]))
        return Ratios(states, total.astype(float))

    @functools.cached_property
    def _varied(self) -> dict[str, Ratios]:
        return self._vary(self._scored, self._nominal) if self._vary else {}

    def _shares_of(self, ratios: Ratios) -> Shares:
        """Spread the labelled events' ratios over all events, with the interference and `other`."""
        labelled = self._scored.columns.good
        of_states = ratios.states / ratios.total
        shares = np.zeros((len(STATES) + 1, len(labelled)))
        shares[:-1, labelled] = of_states
        shares[-1, labelled] = 1 - of_states.sum(axis=0)
        by_name = dict(zip((*STATES, "interference"), shares, strict=True))
        return by_name | {"other": ~labelled}
