"""A pair of weak bosons: all that the shared code needs to know of ZZ or WZ."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.constants import Boson

# Boson 1 against the Collins–Soper axes.
PRODUCTION_ANGLES = ("cos_theta", "sin_theta", "cos_phi", "sin_phi")
# A production point is a row with these columns. Only a charged pair's points have the last.
MASS, PT, RAPIDITY, SQRT_S, COS_THETA, SIN_THETA, COS_PHI, SIN_PHI, CHARGE = range(9)


class QuarkLines(NamedTuple):
    """The quark lines that make a pair of bosons of one total charge.

    A line starts at an incoming quark or antiquark. Lines of one kind have the same amplitude.
    An antiquark's line runs against the flow of fermion number, which swaps its chirality.

    Attributes:
        masses: Of both bosons, in GeV.
        couplings: (kinds, 2), the factors on the diagrams in which boson 1, or boson 2, leaves the
            line first. Their difference is the coupling of the triple-boson vertex.
        left: (kinds, partons), the other couplings, squared, of the left-handed line that starts
            at each parton. The partons are in the order of the PDF table.
        right: Likewise for a right-handed line.
        partner: (partons,), the column of the parton with which each one annihilates.
    """

    masses: tuple[float, float]
    couplings: Array
    left: Array
    right: Array
    partner: Array


class FeatureNames(NamedTuple):
    """What a process calls the features that fix an event in the double-pole approximation.

    `on_shell_mass` is the pair's mass, or the threshold if that is larger. Each decay is a charged
    lepton's unit vector in its boson's rest frame, whose last component is cos θ*.
    """

    mass_1: str
    mass_2: str
    mass: str
    pt: str
    rapidity: str
    on_shell_mass: str
    decay_1: tuple[str, str, str]
    decay_2: tuple[str, str, str]


@dataclass(frozen=True, kw_only=True, eq=False)
class BosonPair:
    """Two weak bosons from a quark line.

    Attributes:
        first: Boson 1. If the pair is charged, this boson has the charge.
        second: Boson 2.
        lines: By the pair's total charge.
        names: Its features' names.
        frame: The frame of those features, as a model's card names it.
        one_loop_factors: Gives each state's factor, (4, points), from production points.
        max_mass: In GeV, the pair's largest mass for which those factors are known.
        falloff: At high energy the Born shares of LL, LT and TL fall as these powers of 1/m².
    """

    first: Boson
    second: Boson
    lines: Mapping[int, QuarkLines]
    names: FeatureNames
    frame: str
    one_loop_factors: Callable[[Array], Array]
    max_mass: float
    falloff: tuple[int, int, int]

    @property
    def threshold(self) -> float:
        """The least mass of two bosons on their shells, in GeV."""
        return self.first.mass + self.second.mass

    @property
    def is_charged(self) -> bool:
        """Whether the pair has a charge, which is then a feature of its events."""
        return 0 not in self.lines

    @property
    def is_identical(self) -> bool:
        """Whether exchanging the two bosons is a symmetry."""
        return self.first == self.second

    @property
    def production(self) -> tuple[str, ...]:
        """The features that are the columns of a production point."""
        of_pair = self.names.on_shell_mass, self.names.pt, self.names.rapidity
        charge = ("charge",) if self.is_charged else ()
        return *of_pair, "sqrt_s", *PRODUCTION_ANGLES, *charge

    def charges(self, points: Array) -> Array:
        """Return the total charge of each production point."""
        return points[:, CHARGE] if self.is_charged else np.zeros(len(points))

    def asymmetries(self, charge: Array | int = 0) -> tuple[Array, float]:
        """Return both decays' asymmetries. A W⁻ is seen by its lepton, and not its antilepton."""
        return self.first.asymmetry * np.where(np.less(charge, 0), -1, 1), self.second.asymmetry
