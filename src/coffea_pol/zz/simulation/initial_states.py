"""The partons that make two Z bosons: a quark pair, or two gluons through a loop."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.simulation.initial_states import GLUON_CODE, InitialState, QuarkPairs
from coffea_pol.diboson.spin_density import of_state, trace
from coffea_pol.physics.pdf import GLUON
from coffea_pol.zz.constants import QUARK_PAIR
from coffea_pol.zz.gluon_fusion import GluonFusion
from coffea_pol.zz.pair import ZZ


class GluonPair:
    """The `InitialState` of loop-induced gg → ZZ."""

    pair = ZZ
    partons = np.array([[GLUON_CODE, GLUON_CODE]])
    charges = np.zeros(1, int)

    def __init__(self, process: str) -> None:
        self._loop = GluonFusion(process)

    def rates(self, pdfs: Array, mass: Array, cos_theta: Array, state: str | None) -> Array:
        """Multiply the gluon PDFs and the mean |M|² of the loop, which has all the couplings."""
        squared = trace(of_state(self._loop.coefficients(mass, cos_theta), state))
        return (pdfs[0][:, GLUON] * pdfs[1][:, GLUON] * squared)[:, None]

    def coefficients(self, mass: Array, cos_theta: Array, collision: Array) -> Array:
        """Compute the loop's spin density."""
        return self._loop.coefficients(mass, cos_theta)


def initial_state(process: str = QUARK_PAIR) -> InitialState:
    """Return the initial state of "qqZZ", "ggZZ" or "ggZZ_continuum"."""
    return QuarkPairs(ZZ) if process == QUARK_PAIR else GluonPair(process)
