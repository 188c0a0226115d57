"""Topness: how nearly two neutrinos can give both top masses and both W masses.

Damped Newton descents, from several starts, over the first neutrino's momentum and the second's
pz. The problem becomes convex if the neutrinos may be massive, so a minimum from which more
energy would help neither of them is the global one, and ends the search.
"""

import math

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.kinematics import Vector, add, as_vector, dot

RESOLUTION = 5.0  # σ, in GeV

# A sum of squares below this, in GeV⁴, is a solution of the mass-shell equations.
_SOLVED = 1e-8 * RESOLUTION**4
# The minimum can be at zero momentum; this much mass, in GeV, rounds off the kink there.
_NEUTRINO_MASS = 1e-4
_MOST_STEPS = 150

# The first neutrino starts with a share of MET, plus an x and a y in units of m_W; then come the
# branches of the two pz. Those that most often end the search are first.
_OPPOSITE, _ALIKE = ((1, -1), (-1, 1)), ((1, 1), (-1, -1))
_STARTS = np.array(
    [(0.5, 0, 0, *branches) for branches in ((0, 0), *_OPPOSITE, *_ALIKE)]
    + [(share, 0, 0, *branches) for share in (0, 1) for branches in _OPPOSITE]
    + [(0.5, x, y, *branches) for x in (2, -2) for y in (2, -2) for branches in _OPPOSITE]
    + [(0.5, x, y, 0, 0) for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1))]
)

# The lepton, the jet plus lepton, and what twice their products with the neutrino should be.
Side = tuple[Vector, Vector, float, float]
# The first neutrino's px, py and pz, and the second's pz.
Point = tuple[float, float, float, float]
# Half the derivatives of a side's sum of squares: by x, y, z; by xx, xy, yy, xz, yz, zz; and by
# the energy alone.
Derivatives = tuple[
    tuple[float, float, float], tuple[float, float, float, float, float, float], float
]


@kernel
def _side(jet: Vector, lepton: Vector, m_top: float, m_w: float) -> Side:
    both = add(jet, lepton)
    return lepton, both, m_w * m_w - dot(lepton, lepton), m_top * m_top - dot(both, both)


@kernel
def _misses(side: Side, x: float, y: float, z: float) -> tuple[float, float, float]:
    """Of the W's and the top's squared masses. Also gives the neutrino's energy."""
    neutrino = x, y, z, math.sqrt(x * x + y * y + z * z + _NEUTRINO_MASS**2)
    return 2 * dot(side[0], neutrino) - side[2], 2 * dot(side[1], neutrino) - side[3], neutrino[3]


@kernel
def _squares(side: Side, x: float, y: float, z: float) -> float:
    w, top, _ = _misses(side, x, y, z)
    return w * w + top * top


@kernel
def _derivatives(side: Side, x: float, y: float, z: float) -> Derivatives:
    lepton, both = side[0], side[1]
    w, top, energy = _misses(side, x, y, z)
    inverse = 1 / energy
    x, y, z = x * inverse, y * inverse, z * inverse
    wx, tx = 2 * (lepton[3] * x - lepton[0]), 2 * (both[3] * x - both[0])
    wy, ty = 2 * (lepton[3] * y - lepton[1]), 2 * (both[3] * y - both[1])
    wz, tz = 2 * (lepton[3] * z - lepton[2]), 2 * (both[3] * z - both[2])
    by_energy = 2 * (w * lepton[3] + top * both[3])
    bend = by_energy * inverse
    second = (
        wx * wx + tx * tx + bend * (1 - x * x),
        wx * wy + tx * ty - bend * x * y,
        wy * wy + ty * ty + bend * (1 - y * y),
        wx * wz + tx * tz - bend * x * z,
        wy * wz + ty * tz - bend * y * z,
        wz * wz + tz * tz + bend * (1 - z * z),
    )
    return (w * wx + top * tx, w * wy + top * ty, w * wz + top * tz), second, by_energy


@kernel
def _newton_step(one: Derivatives, two: Derivatives, damping: float) -> tuple[Point, float]:
    """The step, and the gain it promises: negative if the damped Hessian is not positive."""
    (g, h, _), (f, k, _) = one, two
    zz_one, zz_two = h[5] + damping, k[5] + damping
    a, b = 1 / zz_one, 1 / zz_two
    # Each pz is eliminated. The second neutrino's transverse momentum moves against the first's.
    xx = h[0] + k[0] + damping - a * h[3] * h[3] - b * k[3] * k[3]
    xy = h[1] + k[1] - a * h[3] * h[4] - b * k[3] * k[4]
    yy = h[2] + k[2] + damping - a * h[4] * h[4] - b * k[4] * k[4]
    determinant = xx * yy - xy * xy
    if not (zz_one > 0 and zz_two > 0 and xx > 0 and determinant > 0):
        return (0.0, 0.0, 0.0, 0.0), -1.0
    gx = g[0] - f[0] - a * h[3] * g[2] + b * k[3] * f[2]
    gy = g[1] - f[1] - a * h[4] * g[2] + b * k[4] * f[2]
    x, y = (xy * gy - yy * gx) / determinant, (xy * gx - xx * gy) / determinant
    step = x, y, -a * (g[2] + h[3] * x + h[4] * y), -b * (f[2] - k[3] * x - k[4] * y)
    return step, a * g[2] * g[2] + b * f[2] * f[2] - gx * x - gy * y


@kernel
def _descend(one: Side, two: Side, met_x: float, met_y: float, at: Point) -> tuple[float, bool]:
    """A local minimum, and whether it is certainly the global one."""
    value = _squares(one, at[0], at[1], at[2]) + _squares(two, met_x - at[0], met_y - at[1], at[3])
    damping = 1e-3 * value
    for _ in range(_MOST_STEPS):
        if value < _SOLVED:
            return 0.0, True
        first = _derivatives(one, at[0], at[1], at[2])
        second = _derivatives(two, met_x - at[0], met_y - at[1], at[3])
        for _ in range(40):
            step, gain = _newton_step(first, second, damping)
            if 0 <= gain < 1e-9 * value and 0 <= _newton_step(first, second, 0.0)[1] < 1e-8 * value:
                return value, first[2] > 0 and second[2] > 0
            if gain >= 0:
                x, y, z, other_z = add(at, step)
                trial = _squares(one, x, y, z) + _squares(two, met_x - x, met_y - y, other_z)
                if trial < value:
                    damping *= 0.2 if value - trial > 0.5 * gain else 1.0
                    at, value = (x, y, z, other_z), trial
                    break
            damping = max(4 * damping, 1e-6 * value)
        else:
            break
    return value, False


@kernel
def _starting_pz(side: Side, x: float, y: float, branch: float) -> float:
    """Branches ±1 give the top mass, or come nearest to it; branch 0 lies between them."""
    both = side[1]
    transverse2 = max(both[3] ** 2 - both[2] ** 2, 1e-6)
    reach = max(0.5 * side[3], 0.0) + both[0] * x + both[1] * y
    least = math.sqrt(transverse2 * (x * x + y * y))
    reach = max(reach, least)
    return (reach * both[2] + branch * both[3] * math.sqrt(reach**2 - least**2)) / transverse2


@kernel
def least_topness(jets: Array, leptons: Array, met: Array, m_top: float, m_w: float) -> Array:
    found = np.empty(len(met))
    for event in range(len(met)):
        one = _side(as_vector(jets[event, 0]), as_vector(leptons[event, 0]), m_top, m_w)
        two = _side(as_vector(jets[event, 1]), as_vector(leptons[event, 1]), m_top, m_w)
        met_x, met_y = met[event, 0], met[event, 1]
        best = math.inf
        for start in _STARTS:
            x, y = start[0] * met_x + start[1] * m_w, start[0] * met_y + start[2] * m_w
            z = _starting_pz(one, x, y, start[3])
            other_z = _starting_pz(two, met_x - x, met_y - y, start[4])
            value, is_global = _descend(one, two, met_x, met_y, (x, y, z, other_z))
            best = min(best, value)
            if is_global:
                break
        found[event] = best / RESOLUTION**4
    return found
