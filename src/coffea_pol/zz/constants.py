"""Electroweak inputs (Eqs. 19 and 20 of the ZZ paper), and the polarisation states."""

import math

# Masses and widths are in GeV, and the Fermi constant in GeV⁻².
M_Z = 91.1535
WIDTH_Z = 2.4943
M_W = 80.3499
G_FERMI = 1.16638e-5
ALPHA_S = 0.118

THRESHOLD = 2 * M_Z
# Outside it a lepton pair is not a resonant Z, and has no polarisation.
PAIR_MASS_WINDOW = (60.0, 120.0)
# In GeV. A smaller four-lepton pT counts as no recoil.
MIN_RECOIL = 0.01

QUARK_PAIR = "qqZZ"
# With the Higgs boson, and without it.
GLUON_FUSION = "ggZZ"
GLUON_CONTINUUM = "ggZZ_continuum"
GLUON_PROCESSES = (GLUON_FUSION, GLUON_CONTINUUM)
PROCESSES = (QUARK_PAIR, *GLUON_PROCESSES)

STATES = ("LL", "LT", "TL", "TT")
CHANNELS = ("2e2mu", "4e", "4mu")


def _couplings(isospin: float, charge: float) -> tuple[float, float]:
    """Compute the Z's couplings to a left- and a right-handed fermion, in the G_μ scheme."""
    strength = math.sqrt(4 * math.sqrt(2) * G_FERMI) * M_Z
    sin2_weak = 1 - (M_W / M_Z) ** 2
    left = strength * (isospin - charge * sin2_weak)
    right = -strength * charge * sin2_weak
    return left, right


LEPTON_LEFT, LEPTON_RIGHT = _couplings(isospin=-1 / 2, charge=-1)
LEPTON_ASYMMETRY = (LEPTON_LEFT**2 - LEPTON_RIGHT**2) / (LEPTON_LEFT**2 + LEPTON_RIGHT**2)

_DOWN = _couplings(isospin=-1 / 2, charge=-1 / 3)
_UP = _couplings(isospin=1 / 2, charge=2 / 3)
_QUARKS = (_DOWN, _UP, _DOWN, _UP, _DOWN)  # d, u, s, c, b
# Fourth powers, since both bosons attach to one quark line.
QUARK_LEFT = tuple(left**4 for left, _ in _QUARKS)
QUARK_RIGHT = tuple(right**4 for _, right in _QUARKS)
