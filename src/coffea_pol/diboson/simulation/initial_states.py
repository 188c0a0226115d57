"""The partons that make two bosons, with their luminosities and spin densities."""

from typing import Protocol

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.pair import BosonPair
from coffea_pol.diboson.production import born_of_kind, born_of_partons
from coffea_pol.diboson.spin_density import of_state, trace
from coffea_pol.physics.pdf import GLUON

GLUON_CODE = 21


class InitialState(Protocol):
    """What the leading-order generator needs to know of a process.

    Attributes:
        pair: The bosons.
        partons: (collisions, 2), the PDG codes along +z and −z of each possible collision.
        charges: (collisions,), the total charge of each.
    """

    pair: BosonPair
    partons: Array
    charges: Array

    def rates(self, pdfs: Array, mass: Array, cos_theta: Array, state: str | None) -> Array:
        """Compute each collision's luminosity times a state's mean |M|², as (points, collisions).

        `pdfs` are x f(x) of both beams, as (2, points, flavours).
        """

    def coefficients(self, mass: Array, cos_theta: Array, collision: Array) -> Array:
        """Compute the spin density, (events, 9, 9), up to a factor. `collision` is an index."""


class QuarkPairs:
    """The `InitialState` of a quark and an antiquark, with the quark from either beam."""

    def __init__(self, pair: BosonPair) -> None:
        self.pair = pair
        columns, charges, couplings = [], [], []
        for charge, lines in pair.lines.items():
            of_both_chiralities = lines.left + lines.right
            for column in np.flatnonzero(of_both_chiralities.any(axis=0)):
                columns.append((column, lines.partner[column]))
                charges.append(charge)
                couplings.append(of_both_chiralities[:, column])
        self.partons = np.array(columns) - GLUON
        self.charges = np.array(charges)
        self._couplings = np.transpose(couplings)  # (kinds, collisions)

    def rates(self, pdfs: Array, mass: Array, cos_theta: Array, state: str | None) -> Array:
        """Multiply the PDFs and |M|², which is the same for both chiralities and charges."""
        lines = next(iter(self.pair.lines.values()))
        by_kind = [
            trace(of_state(born_of_kind(lines, kind, mass, cos_theta), state))
            for kind in range(len(lines.couplings))
        ]
        squared = np.transpose(by_kind) @ self._couplings / (4 * 3)  # spins, colours
        first, second = GLUON + self.partons.T
        return pdfs[0][:, first] * pdfs[1][:, second] * squared

    def coefficients(self, mass: Array, cos_theta: Array, collision: Array) -> Array:
        """Compute the Born's spin density for each event's own quarks."""
        parton = self.partons[collision, 0]
        return born_of_partons(self.pair, mass, cos_theta, self.charges[collision], parton)
