"""The top quarks that a classical solver finds."""

from typing import NamedTuple, Self

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar.generator_tops import system_values


class SolvedTops(NamedTuple):
    """A solver's answer for each event.

    Attributes:
        choice: 1 if the first jet goes with ℓ⁺, −1 if with ℓ⁻, and 0 if neither order is solved.
        weight: The chosen order's weight, or 0.
        share: That weight's share of the weights of all that was tried, or 0.
        tops: t and t̄ as (events, 2, 4), in GeV, or NaN.
    """

    choice: Array
    weight: Array
    share: Array
    tops: Array

    @classmethod
    def of_orders(cls, weights: Array, momenta: Array, m_top: float) -> Self:
        """Take each event's heavier order, and give its tops their mass.

        `weights`, (events, 2), and `momenta`, (events, 2, 2, 3), have the order as given first.
        """
        events = np.arange(len(weights))
        order = weights.argmax(axis=1)
        weight = weights[events, order]
        solved = weight > 0
        tops = kin.on_shell(momenta[events, order], m_top)
        return cls(
            choice=np.where(solved, 1 - 2 * order, 0).astype(np.int8),
            weight=weight,
            share=weight / np.where(solved, weights.sum(axis=1), 1),
            tops=np.where(solved[:, None, None], tops, np.nan),
        )

    @property
    def solved(self) -> Array:
        """Return a mask of the events that have tops."""
        return self.choice != 0

    def system(self, leptons: Array) -> dict[str, Array]:
        """Compute m(tt̄), each top's pT, η and φ, and the spin observables; NaN where unsolved.

        `leptons` are the measured ℓ⁺ and ℓ⁻, as (events, 2, 4). The names are TTSystem's.
        """
        values = system_values(self.tops, leptons)
        return {name: column for name, column in values.items() if not name.endswith("_mass")}
