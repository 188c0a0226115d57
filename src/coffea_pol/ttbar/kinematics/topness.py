"""Topness: how nearly two neutrinos can give both top masses and both W masses.

Damped Newton descents, from several starts, over the first neutrino's momentum and the second's
pz. The problem becomes convex if the neutrinos may be massive, so a minimum from which more
energy would help neither of them is the global one, and ends the search.
"""

import math

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import inner_kernel, kernel
from coffea_pol.physics.kinematics import Vector, add, as_vector, dot

RESOLUTION = 5.0  # σ, in GeV

# A sum of squares below this, in GeV⁴, is a solution of the mass-shell equations.
_SOLVED = 1e-8 * RESOLUTION**4
# The minimum can be at zero momentum; this much mass, in GeV, rounds off the kink there.
_NEUTRINO_MASS = 1e-4
_MOST_STEPS = 150

# The first neutrino starts with a share of MET, plus an x and a y in units of m_W; then come the
# branches of the two pz. Those that most often end the search are first.
_OPPOSITE = ((1, -1), (-1, 1))
_ALIKE = ((1, 1), (-1, -1))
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


@inner_kernel
def _side(jet: Vector, lepton: Vector, m_top: float, m_w: float) -> Side:
    """Compute what is fixed on one side of the event, for these masses in GeV."""
    visible = add(jet, lepton)
    w_target = m_w * m_w - dot(lepton, lepton)
    top_target = m_top * m_top - dot(visible, visible)
    return lepton, visible, w_target, top_target


@inner_kernel
def _misses(side: Side, x: float, y: float, z: float) -> tuple[float, float, float]:
    """Compute m² − M² of the W and of the top for this neutrino, and the neutrino's energy."""
    lepton, visible, w_target, top_target = side
    energy = math.sqrt(x * x + y * y + z * z + _NEUTRINO_MASS**2)
    neutrino = x, y, z, energy
    w_miss = 2 * dot(lepton, neutrino) - w_target
    top_miss = 2 * dot(visible, neutrino) - top_target
    return w_miss, top_miss, energy


@inner_kernel
def _squares(side: Side, x: float, y: float, z: float) -> float:
    """Sum the squares of one side's two misses, in GeV⁴."""
    w_miss, top_miss, _ = _misses(side, x, y, z)
    return w_miss * w_miss + top_miss * top_miss


@inner_kernel
def _derivatives(side: Side, x: float, y: float, z: float) -> Derivatives:
    """Compute the `Derivatives` of `_squares` at this neutrino."""
    lepton, visible = side[0], side[1]
    w_miss, top_miss, energy = _misses(side, x, y, z)
    inverse = 1 / energy
    x, y, z = x * inverse, y * inverse, z * inverse
    # The gradients of the W's miss and of the top's.
    wx = 2 * (lepton[3] * x - lepton[0])
    tx = 2 * (visible[3] * x - visible[0])
    wy = 2 * (lepton[3] * y - lepton[1])
    ty = 2 * (visible[3] * y - visible[1])
    wz = 2 * (lepton[3] * z - lepton[2])
    tz = 2 * (visible[3] * z - visible[2])
    by_energy = 2 * (w_miss * lepton[3] + top_miss * visible[3])
    bend = by_energy * inverse
    second = (
        wx * wx + tx * tx + bend * (1 - x * x),
        wx * wy + tx * ty - bend * x * y,
        wy * wy + ty * ty + bend * (1 - y * y),
        wx * wz + tx * tz - bend * x * z,
        wy * wz + ty * tz - bend * y * z,
        wz * wz + tz * tz + bend * (1 - z * z),
    )
    first = w_miss * wx + top_miss * tx, w_miss * wy + top_miss * ty, w_miss * wz + top_miss * tz
    return first, second, by_energy


@inner_kernel
def _newton_step(side_1: Derivatives, side_2: Derivatives, damping: float) -> tuple[Point, float]:
    """Compute the damped Newton step, and the gain that it promises.

    The gain is negative if the damped Hessian is not positive.
    """
    gx_1, gy_1, gz_1 = side_1[0]
    gx_2, gy_2, gz_2 = side_2[0]
    xx_1, xy_1, yy_1, xz_1, yz_1, zz_1 = side_1[1]
    xx_2, xy_2, yy_2, xz_2, yz_2, zz_2 = side_2[1]
    zz_1 += damping
    zz_2 += damping
    inverse_1 = 1 / zz_1
    inverse_2 = 1 / zz_2
    # Each pz is eliminated. The second neutrino's transverse momentum moves against the first's.
    xx = xx_1 + xx_2 + damping - inverse_1 * xz_1 * xz_1 - inverse_2 * xz_2 * xz_2
    xy = xy_1 + xy_2 - inverse_1 * xz_1 * yz_1 - inverse_2 * xz_2 * yz_2
    yy = yy_1 + yy_2 + damping - inverse_1 * yz_1 * yz_1 - inverse_2 * yz_2 * yz_2
    determinant = xx * yy - xy * xy
    if not (zz_1 > 0 and zz_2 > 0 and xx > 0 and determinant > 0):
        return (0.0, 0.0, 0.0, 0.0), -1.0
    gx = gx_1 - gx_2 - inverse_1 * xz_1 * gz_1 + inverse_2 * xz_2 * gz_2
    gy = gy_1 - gy_2 - inverse_1 * yz_1 * gz_1 + inverse_2 * yz_2 * gz_2
    x = (xy * gy - yy * gx) / determinant
    y = (xy * gx - xx * gy) / determinant
    z_1 = -inverse_1 * (gz_1 + xz_1 * x + yz_1 * y)
    z_2 = -inverse_2 * (gz_2 - xz_2 * x - yz_2 * y)
    gain = inverse_1 * gz_1 * gz_1 + inverse_2 * gz_2 * gz_2 - gx * x - gy * y
    return (x, y, z_1, z_2), gain


@inner_kernel
def _descend(
    side_1: Side, side_2: Side, met_x: float, met_y: float, at: Point
) -> tuple[float, bool]:
    """Descend to a local minimum. Return its value, and whether it is certainly the global one."""
    value = _squares(side_1, at[0], at[1], at[2])
    value += _squares(side_2, met_x - at[0], met_y - at[1], at[3])
    damping = 1e-3 * value
    for _ in range(_MOST_STEPS):
        if value < _SOLVED:
            return 0.0, True
        first = _derivatives(side_1, at[0], at[1], at[2])
        second = _derivatives(side_2, met_x - at[0], met_y - at[1], at[3])
        for _ in range(40):
            step, gain = _newton_step(first, second, damping)
            if 0 <= gain < 1e-9 * value and 0 <= _newton_step(first, second, 0.0)[1] < 1e-8 * value:
                return value, first[2] > 0 and second[2] > 0
            if gain >= 0:
                x, y, z, other_z = add(at, step)
                trial = _squares(side_1, x, y, z) + _squares(side_2, met_x - x, met_y - y, other_z)
                if trial < value:
                    if value - trial > 0.5 * gain:
                        damping *= 0.2
                    at = (x, y, z, other_z)
                    value = trial
                    break
            damping = max(4 * damping, 1e-6 * value)
        else:
            break
    return value, False


@inner_kernel
def _starting_pz(side: Side, x: float, y: float, branch: float) -> float:
    """Choose a neutrino's starting pz for its px and py.

    Branches ±1 give the top mass, or come nearest to it; branch 0 lies between them.
    """
    visible = side[1]
    transverse2 = max(visible[3] ** 2 - visible[2] ** 2, 1e-6)
    reach = max(0.5 * side[3], 0.0) + visible[0] * x + visible[1] * y
    least = math.sqrt(transverse2 * (x * x + y * y))
    reach = max(reach, least)
    return (reach * visible[2] + branch * visible[3] * math.sqrt(reach**2 - least**2)) / transverse2


@kernel
def least_topness(jets: Array, leptons: Array, met: Array, m_top: float, m_w: float) -> Array:
    """Compute each event's least Σ (m² − M²)² / σ⁴, for the first jet with ℓ⁺.

    `jets` and `leptons` are (events, 2, 4), and `met` is (events, 2), in GeV.
    """
    topness = np.empty(len(met))
    for event in range(len(met)):
        side_1 = _side(as_vector(jets[event, 0]), as_vector(leptons[event, 0]), m_top, m_w)
        side_2 = _side(as_vector(jets[event, 1]), as_vector(leptons[event, 1]), m_top, m_w)
        met_x, met_y = met[event, 0], met[event, 1]
        best = math.inf
        for start in _STARTS:
            met_share = start[0]
            x = met_share * met_x + start[1] * m_w
            y = met_share * met_y + start[2] * m_w
            z = _starting_pz(side_1, x, y, branch=start[3])
            other_z = _starting_pz(side_2, met_x - x, met_y - y, branch=start[4])
            value, is_global = _descend(side_1, side_2, met_x, met_y, (x, y, z, other_z))
            best = min(best, value)
            if is_global:
                break
        topness[event] = best / RESOLUTION**4
    return topness
