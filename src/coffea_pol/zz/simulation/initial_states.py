"""The partons that make two Z bosons, with their luminosities and spin densities."""

from typing import Protocol

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.pdf import GLUON
from coffea_pol.zz.constants import QUARK_LEFT, QUARK_PAIR, QUARK_RIGHT
from coffea_pol.zz.gluon_fusion import GluonFusion
from coffea_pol.zz.spin_density import born_coefficients, of_state, trace

GLUON_CODE = 21

# The parton of beam 1, in the order of the PDF table; beam 2 gives its antiparticle.
_QUARKS = np.array([-5, -4, -3, -2, -1, 1, 2, 3, 4, 5])
# For each of them, the couplings of a left- and of a right-handed line from beam 1 to beam 2.
_LEFT = np.array([*QUARK_RIGHT[::-1], *QUARK_LEFT])
_RIGHT = _LEFT[::-1]


class InitialState(Protocol):
    """What the generator needs to know of a process.

    Attributes:
        partons: (pairs, 2), the PDG codes along +z and −z of each pair that can collide.
    """

    partons: Array

    def luminosities(self, pdf_1: Array, pdf_2: Array) -> Array:
        """Compute each pair's luminosity times its own couplings, as (points, pairs).

        The arguments are x f(x) of each beam, as (points, flavours).
        """

    def squared(self, m4l: Array, cos_theta: Array, state: str | None) -> Array:
        """Compute the rest of a state's |M|², averaged over spins and colours, as (points,)."""

    def coefficients(self, m4l: Array, cos_theta: Array, pair: Array) -> Array:
        """Compute the spin density, (events, 9, 9), up to a factor. `pair` indexes `partons`."""


class QuarkPairs:
    """The `InitialState` of q q̄ → ZZ, with five flavours and the quark from either beam."""

    partons = np.column_stack([_QUARKS, -_QUARKS])

    def luminosities(self, pdf_1: Array, pdf_2: Array) -> Array:
        """Multiply the PDFs of each pair, and the couplings of both its chiralities."""
        return pdf_1[:, GLUON + _QUARKS] * pdf_2[:, GLUON - _QUARKS] * (_LEFT + _RIGHT)

    def squared(self, m4l: Array, cos_theta: Array, state: str | None) -> Array:
        """Compute |M|² of a left-handed line with unit couplings. A right-handed one's is equal."""
        left_handed = born_coefficients(m4l, cos_theta, np.ones_like(m4l), np.zeros_like(m4l))
        return trace(of_state(left_handed, state)) / (4 * 3)  # spins, colours

    def coefficients(self, m4l: Array, cos_theta: Array, pair: Array) -> Array:
        """Compute the Born's spin density for each event's own quarks."""
        return born_coefficients(m4l, cos_theta, _LEFT[pair], _RIGHT[pair])


class GluonPair:
    """The `InitialState` of loop-induced gg → ZZ."""

    partons = np.array([[GLUON_CODE, GLUON_CODE]])

    def __init__(self, process: str) -> None:
        self._loop = GluonFusion(process)

    def luminosities(self, pdf_1: Array, pdf_2: Array) -> Array:
        """Multiply the gluon PDFs. All couplings are inside the loop."""
        return pdf_1[:, [GLUON]] * pdf_2[:, [GLUON]]

    def squared(self, m4l: Array, cos_theta: Array, state: str | None) -> Array:
        """Compute the mean |M|² of the loop."""
        return trace(of_state(self._loop.coefficients(m4l, cos_theta), state))

    def coefficients(self, m4l: Array, cos_theta: Array, pair: Array) -> Array:
        """Compute the loop's spin density."""
        return self._loop.coefficients(m4l, cos_theta)


def initial_state(process: str) -> InitialState:
    """Return the initial state of "qqZZ", "ggZZ" or "ggZZ_continuum"."""
    return QuarkPairs() if process == QUARK_PAIR else GluonPair(process)
