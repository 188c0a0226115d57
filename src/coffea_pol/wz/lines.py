"""The quark lines that make a W and a Z. The CKM matrix is taken as diagonal."""

import numpy as np

from coffea_pol.diboson.constants import W_TO_FERMIONS, Z_TO_DOWN, Z_TO_UP, W, Z
from coffea_pol.diboson.pair import QuarkLines
from coffea_pol.physics.pdf import GLUON

# The two kinds of line: from an up-type quark or antiquark to a down-type one, and the reverse.
FROM_UP, FROM_DOWN = range(2)
# PDG codes. The b quark's partner is the top, which is another process.
_DOUBLETS = ((2, 1), (4, 3))


def _lines(charge: int) -> QuarkLines:
    """Describe the lines of W⁺Z or of W⁻Z. The W sees only left-handed quarks."""
    left, right = np.zeros((2, 2, 2 * GLUON + 1))
    partner = np.full(2 * GLUON + 1, GLUON)
    for up, down in _DOUBLETS:
        # A W⁺ comes from u and d̄, and a W⁻ from ū and d.
        codes = {FROM_UP: charge * up, FROM_DOWN: -charge * down}
        for kind, code in codes.items():
            chirality = left if code > 0 else right
            chirality[kind, GLUON + code] = W_TO_FERMIONS**2
            partner[GLUON + code] = GLUON + codes[1 - kind]
    # If the W leaves first, the Z couples to the flavour at the end of the line.
    to_up, to_down = Z_TO_UP[0], Z_TO_DOWN[0]
    return QuarkLines(
        masses=(W.mass, Z.mass),
        couplings=np.array([[to_down, to_up], [to_up, to_down]]),
        left=left,
        right=right,
        partner=partner,
    )


LINES = {charge: _lines(charge) for charge in (1, -1)}
