"""Two Z bosons from a quark line, as the shared amplitudes, generator and network see them."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.constants import Z_TO_DOWN, Z_TO_UP, Z
from coffea_pol.diboson.pair import COS_THETA, MASS, BosonPair, FeatureNames, QuarkLines
from coffea_pol.zz import one_loop


def _lines() -> QuarkLines:
    """Describe the lines of five flavours. There is one kind, since a Z keeps the flavour."""
    # Fourth powers, since both bosons attach to one line. The order is d, u, s, c, b.
    left, right = np.transpose([Z_TO_DOWN, Z_TO_UP, Z_TO_DOWN, Z_TO_UP, Z_TO_DOWN]) ** 4
    gluon = [0.0]
    return QuarkLines(
        masses=(Z.mass, Z.mass),
        couplings=np.ones((1, 2)),
        left=np.concatenate([right[::-1], gluon, left])[None],
        right=np.concatenate([left[::-1], gluon, right])[None],
        partner=np.arange(11)[::-1].copy(),
    )


def _one_loop_factors(points: Array) -> Array:
    return one_loop.one_loop_factors(points[:, MASS], points[:, COS_THETA])


ZZ = BosonPair(
    first=Z,
    second=Z,
    lines={0: _lines()},
    names=FeatureNames(
        mass_1="m_z1",
        mass_2="m_z2",
        mass="m4l",
        pt="pt4l",
        rapidity="y4l",
        on_shell_mass="m4l_on_shell",
        decay_1=("decay_x_1", "decay_y_1", "cos_theta_star_1"),
        decay_2=("decay_x_2", "decay_y_2", "cos_theta_star_2"),
    ),
    frame="four-lepton rest frame, Collins-Soper axes",
    one_loop_factors=_one_loop_factors,
    max_mass=one_loop.MAX_M4L,
    falloff=(2, 1, 1),
)
