"""A W and a Z from a quark line, as the shared amplitudes, generator and network see them."""

from coffea_pol.diboson.constants import W, Z
from coffea_pol.diboson.pair import BosonPair, FeatureNames
from coffea_pol.wz import one_loop
from coffea_pol.wz.lines import LINES

WZ = BosonPair(
    first=W,
    second=Z,
    lines=LINES,
    names=FeatureNames(
        mass_1="m_w",
        mass_2="m_z",
        mass="m_wz",
        pt="pt_wz",
        rapidity="y_wz",
        on_shell_mass="m_wz_on_shell",
        decay_1=("decay_x_w", "decay_y_w", "cos_theta_star_w"),
        decay_2=("decay_x_z", "decay_y_z", "cos_theta_star_z"),
    ),
    frame="WZ rest frame, Collins-Soper axes",
    one_loop_factors=one_loop.one_loop_factors,
    max_mass=one_loop.MAX_MASS,
    falloff=(0, 1, 1),
)
