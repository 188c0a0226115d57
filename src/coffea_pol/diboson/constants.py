"""Electroweak inputs (Eqs. 19 and 20 of COMETA-2026-20), the two bosons, and their states."""

import math
from dataclasses import dataclass

# Masses and widths are in GeV, and the Fermi constant in GeV⁻².
M_Z = 91.1535
WIDTH_Z = 2.4943
M_W = 80.3499
WIDTH_W = 2.0843
G_FERMI = 1.16638e-5
ALPHA_S = 0.118

# In GeV. A smaller pT of the two bosons together counts as no recoil.
MIN_RECOIL = 0.01

# The first letter is boson 1.
STATES = ("LL", "LT", "TL", "TT")


def z_couplings(isospin: float, charge: float) -> tuple[float, float]:
    """Compute the Z's couplings to a left- and a right-handed fermion, in the G_μ scheme."""
    strength = math.sqrt(4 * math.sqrt(2) * G_FERMI) * M_Z
    sin2_weak = 1 - (M_W / M_Z) ** 2
    left = strength * (isospin - charge * sin2_weak)
    right = -strength * charge * sin2_weak
    return left, right


Z_TO_DOWN = z_couplings(isospin=-1 / 2, charge=-1 / 3)
Z_TO_UP = z_couplings(isospin=1 / 2, charge=2 / 3)
# g / √2, to any left-handed doublet.
W_TO_FERMIONS = math.sqrt(2 * math.sqrt(2) * G_FERMI) * M_W


@dataclass(frozen=True, kw_only=True)
class Boson:
    """A weak boson that decays to leptons.

    Attributes:
        mass: In GeV.
        width: In GeV.
        window: The masses outside which a lepton pair is not resonant, and has no polarisation.
        to_leptons: Its couplings to a left- and a right-handed lepton.
    """

    mass: float
    width: float
    window: tuple[float, float]
    to_leptons: tuple[float, float]

    @property
    def squared_coupling(self) -> float:
        """The sum over both chiralities of the squared coupling to leptons."""
        left, right = self.to_leptons
        return left**2 + right**2

    @property
    def asymmetry(self) -> float:
        """The decay's asymmetry A, for the direction of the antilepton."""
        left, right = self.to_leptons
        return (left**2 - right**2) / self.squared_coupling


Z = Boson(
    mass=M_Z,
    width=WIDTH_Z,
    window=(60.0, 120.0),
    to_leptons=z_couplings(isospin=-1 / 2, charge=-1),
)
W = Boson(mass=M_W, width=WIDTH_W, window=(50.0, 110.0), to_leptons=(W_TO_FERMIONS, 0.0))
