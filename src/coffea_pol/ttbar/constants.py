"""Masses and widths in GeV, as in the tt̄ paper's simulation."""

M_TOP = 173.0
WIDTH_TOP = 1.4915
M_W = 80.419
WIDTH_W = 2.0476
M_BOTTOM = 4.7
