"""A rough expectation of both tops, for one pairing, from a sum over both neutrinos' ellipses.

Each two points of the ellipses put both tops and both W bosons on shell. They are weighted by how
near their sum comes to MET, and by a parton luminosity that falls as m(tt̄)⁻⁶. Phase space is even
in each ellipse's angle. Unlike the equations' roots, the result exists for every event.
"""

import math
from typing import NamedTuple

import numpy as np

from coffea_pol.physics.kernels import inner_kernel, kernel
from coffea_pol.physics.kinematics import Vector, add, dot, scale
from coffea_pol.ttbar.constants import M_TOP
from coffea_pol.ttbar.model_inputs.mass_shell import Ellipse, point_on

_STEPS = 16
_COS = np.cos(np.linspace(0, 2 * np.pi, _STEPS, endpoint=False))
_SIN = np.sin(np.linspace(0, 2 * np.pi, _STEPS, endpoint=False))
# In GeV². A miss of MET has the weight (1 + miss²/this)⁻³: a core of 22 GeV, and long tails.
_MISS_SCALE2 = 6 * 22.0**2
# The rows of a side's points: the top's four-momentum, its pT, and its product with the other
# side's analyser.
_PX, _PY, _PZ, _ENERGY, _PT, _CROSSED = range(6)
# The rows of the sums. Each has a column for every point of the second side.
_WEIGHT, _COS_1, _SIN_1, _PT_1, _GAMMA, _INVERSE, _PHI, _KK, _NN = range(9)


class EllipseMeans(NamedTuple):
    """Weighted means over the two ellipses. Each pair has an entry for each side.

    Attributes:
        log_weight: ln of the summed weight.
        cos: The cosine of the angle on each ellipse.
        sin: Its sine.
        pt: Each top's pT, in GeV.
        m_tt: The root of the mean m²(tt̄), in GeV.
        m_tt_spread: A measure of its relative spread.
        cos_phi: The angle between the leptons, each in its top's rest frame.
        cos_kk: The product of the helicity angles along k.
        cos_nn: That along n, with the pair's recoil neglected.
    """

    log_weight: float
    cos: tuple[float, float]
    sin: tuple[float, float]
    pt: tuple[float, float]
    m_tt: float
    m_tt_spread: float
    cos_phi: float
    cos_kk: float
    cos_nn: float


@inner_kernel
def _clipped(cosine: float) -> float:
    """Keep a cosine in its range, which the tops of a stand-in ellipse can leave."""
    return min(max(cosine, -1.0), 1.0)


@kernel
def ellipse_means(
    ellipses: tuple[Ellipse, Ellipse],
    visible: tuple[Vector, Vector],
    leptons: tuple[Vector, Vector],
    met: Vector,
) -> EllipseMeans:
    """Average over the ellipses of both sides. `visible` is each side's b and lepton together.

    With the analysers u = ℓ⁺/(t·ℓ⁺) and v = ℓ⁻/(t̄·ℓ⁻), and A = u·t̄, B = v·t and γ = t·t̄/m²,
    cos φ = (1 + A)(1 + B)/(1 + γ) − 1 − m² u·v, and the product along k is
    (A − γ)(B − γ)/(γ² − 1). Neither needs a boost.
    """
    # A top's product with its own lepton is the same all round the ellipse.
    u = scale(leptons[0], 1 / dot(add(visible[0], ellipses[0][0]), leptons[0]))
    v = scale(leptons[1], 1 / dot(add(visible[1], ellipses[1][0]), leptons[1]))
    points = np.empty((2, _CROSSED + 1, _STEPS))
    for side in range(2):
        for step in range(_STEPS):
            top = add(visible[side], point_on(ellipses[side], _COS[step], _SIN[step]))
            for axis in range(4):
                points[side, axis, step] = top[axis]
            points[side, _PT, step] = math.sqrt(top[0] ** 2 + top[1] ** 2)
            points[side, _CROSSED, step] = dot(top, v if side == 0 else u)
    pair = add(add(visible[0], visible[1]), met)

    sums = np.zeros((_NN + 1, _STEPS))
    for i in range(_STEPS):
        top = points[0, _PX, i], points[0, _PY, i], points[0, _PZ, i], points[0, _ENERGY, i]
        pt, b = points[0, _PT, i], points[0, _CROSSED, i]
        # Without branches, and with a sum for each j, the compiler uses vector instructions.
        for j in range(_STEPS):
            other = points[1, _PX, j], points[1, _PY, j], points[1, _PZ, j], points[1, _ENERGY, j]
            a = points[1, _CROSSED, j]
            miss2 = (top[0] + other[0] - pair[0]) ** 2 + (top[1] + other[1] - pair[1]) ** 2
            gamma = max(dot(top, other) * (1 / M_TOP**2), 1.001)
            penalty = 1 + miss2 * (1 / _MISS_SCALE2)
            root = 1 / (penalty * (1 + gamma))
            weight = root * root * root
            inverse = root * penalty
            x, y = top[0] - other[0], top[1] - other[1]
            along_n = (u[1] * x - u[0] * y) * (v[1] * x - v[0] * y) / (x * x + y * y + 1)
            sums[_WEIGHT, j] += weight
            sums[_COS_1, j] += weight * _COS[i]
            sums[_SIN_1, j] += weight * _SIN[i]
            sums[_PT_1, j] += weight * pt
            sums[_GAMMA, j] += weight * gamma
            sums[_INVERSE, j] += weight * inverse
            sums[_PHI, j] += weight * (1 + a) * (1 + b) * inverse
            sums[_KK, j] += weight * (a - gamma) * (b - gamma) / (gamma * gamma - 0.99)
            sums[_NN, j] += weight * along_n

    total = sums[_WEIGHT].sum()
    cos_2 = sin_2 = pt_2 = 0.0
    for j in range(_STEPS):
        cos_2 += sums[_WEIGHT, j] * _COS[j]
        sin_2 += sums[_WEIGHT, j] * _SIN[j]
        pt_2 += sums[_WEIGHT, j] * points[1, _PT, j]
    mass2 = 1 + sums[_GAMMA].sum() / total  # in units of 2m²
    return EllipseMeans(
        log_weight=math.log(total + 1e-9),
        cos=(sums[_COS_1].sum() / total, cos_2 / total),
        sin=(sums[_SIN_1].sum() / total, sin_2 / total),
        pt=(sums[_PT_1].sum() / total, pt_2 / total),
        m_tt=M_TOP * math.sqrt(2 * mass2),
        m_tt_spread=math.sqrt(max(1 - total / (mass2 * sums[_INVERSE].sum()), 0.0)),
        cos_phi=_clipped(sums[_PHI].sum() / total - 1 - M_TOP**2 * dot(u, v)),
        cos_kk=_clipped(sums[_KK].sum() / total),
        cos_nn=_clipped(-(M_TOP**2) * sums[_NN].sum() / total),
    )
