"""Masses and widths in GeV, as in the tt̄ paper's simulation."""

from typing import NamedTuple

M_TOP = 173.0
WIDTH_TOP = 1.4915
M_W = 80.419
WIDTH_W = 2.0476
M_BOTTOM = 4.7


class Masses(NamedTuple):
    """What a method or the generator assumes. Compiled kernels can take it as it is."""

    top: float = M_TOP
    w: float = M_W
    top_width: float = WIDTH_TOP
    w_width: float = WIDTH_W
