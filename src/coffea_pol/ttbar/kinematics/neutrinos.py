"""The real solutions of the four mass-shell equations of one pairing.

A top's mass and its W's put the neutrino on an ellipse, centre + u₁ axis₁ + u₂ axis₂ with |u| = 1.
MET leaves a plane of the two neutrinos' four u's, in which the ellipses are two conics. Their sum
is a circle, and their difference along it a quartic. No ellipse is inverted, so one that is seen
edge-on from the beam does no harm.
"""

import math

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import inner_kernel, kernel
from coffea_pol.physics.kinematics import Vector, add, as_vector, dot, scale, subtract
from coffea_pol.ttbar.candidates import Candidates
from coffea_pol.ttbar.constants import Masses

MOST_SOLUTIONS = 4
# A solution is a row of ν's four components, ν̄'s four, and a Jacobian.
JACOBIAN = 8
SOLUTIONS_SHAPE = MOST_SOLUTIONS, JACOBIAN + 1

# The two jets, ℓ⁺, ℓ⁻, and MET's px and py.
Observed = tuple[Vector, Vector, Vector, Vector, float, float]
# The b, the lepton, and two space-like unit vectors orthogonal to both and to each other.
Decay = tuple[Vector, Vector, Vector, Vector]
Triple = tuple[float, float, float]

# A quartic cannot be small at five distinct points of the circle.
_PROBE_COS = np.cos(2 * np.pi * np.arange(5) / 5)
_PROBE_SIN = np.sin(2 * np.pi * np.arange(5) / 5)


@inner_kernel
def perpendiculars(x: float, y: float, z: float) -> tuple[Triple, Triple]:
    """Return two unit vectors that complete (x, y, z) to an orthogonal basis."""
    norm = math.copysign(1 / math.sqrt(x * x + y * y + z * z), z)
    x, y, z = x * norm, y * norm, z * norm
    tilt = 1 / (1 + z)
    return (1 - x * x * tilt, -x * y * tilt, -x), (-x * y * tilt, 1 - y * y * tilt, -y)


@inner_kernel
def decay_of(b: Vector, lepton: Vector) -> Decay:
    """Attach to a b and its lepton the two axes of their neutrino's ellipse, for any masses."""
    x, y, z, _ = scale(lepton, 1 / lepton[3])
    u, v = perpendiculars(b[0] - x * b[3], b[1] - y * b[3], b[2] - z * b[3])
    first = u[0], u[1], u[2], u[0] * x + u[1] * y + u[2] * z
    second = v[0], v[1], v[2], v[0] * x + v[1] * y + v[2] * z
    first = scale(first, 1 / math.sqrt(-dot(first, first)))
    second = add(second, scale(first, dot(first, second)))
    return b, lepton, first, scale(second, 1 / math.sqrt(-dot(second, second)))


@inner_kernel
def ellipse_of(decay: Decay, top2: float, w2: float) -> tuple[Vector, float, float]:
    """Compute the neutrino's ellipse for these squared masses of the top and the W, in GeV².

    Return its centre, its squared radius, which is not positive if there is no ellipse, and the
    Gram factor 1 / ((b·ℓ)² − b²ℓ²).
    """
    b, lepton = decay[0], decay[1]
    overlap = dot(b, lepton)
    b2 = dot(b, b)
    lepton2 = dot(lepton, lepton)
    # The neutrino's products with the lepton and with the b, which the two masses fix.
    with_lepton = (w2 - lepton2) / 2
    with_b = (top2 - w2 - b2) / 2 - overlap
    gram = 1 / (overlap * overlap - b2 * lepton2)
    alpha = (with_b * overlap - with_lepton * b2) * gram
    beta = (with_lepton * overlap - with_b * lepton2) * gram
    centre = add(scale(lepton, alpha), scale(b, beta))
    radius2 = alpha * with_lepton + beta * with_b if centre[3] > 0 else 0.0
    return centre, radius2, gram


@inner_kernel
def _largest_cubic_root(a: float, b: float, c: float) -> float:
    """Compute the largest real root of z³ + a z² + b z + c."""
    q = (a * a - 3 * b) / 9
    r = (2 * a * a * a - 9 * a * b + 27 * c) / 54
    excess = r * r - q * q * q
    if excess < 0:
        root = math.sqrt(q)
        return 2 * root * math.cos(math.acos(min(max(-r / (q * root), -1.0), 1.0)) / 3) - a / 3
    cube = -math.copysign((abs(r) + math.sqrt(excess)) ** (1 / 3), r)
    return (cube + q / cube if cube else 0.0) - a / 3


@inner_kernel
def _quartic_roots(a: float, b: float, c: float, d: float) -> Vector:
    """Solve t⁴ + a t³ + b t² + c t + d by Ferrari's two quadratics. Complex roots are NaN."""
    shift = a / 4
    p = b - 6 * shift * shift
    q = c - 2 * shift * (b - 4 * shift * shift)
    r = d - shift * (c - shift * (b - 3 * shift * shift))
    slope2 = max(_largest_cubic_root(2 * p, p * p - 4 * r, -q * q), 0.0)
    gap2 = max((p + slope2) ** 2 - 4 * r, 0.0)
    # Their product is q²; the smaller has lost its digits.
    if slope2 > gap2:
        slope = math.sqrt(slope2)
        gap = q / slope
    else:
        gap = math.copysign(math.sqrt(gap2), q)
        slope = q / gap if gap else 0.0
    common = -slope2 - 2 * p
    first = math.sqrt(common + 2 * gap) if common + 2 * gap >= 0 else math.nan
    second = math.sqrt(common - 2 * gap) if common - 2 * gap >= 0 else math.nan
    low = -slope / 2 - shift
    high = slope / 2 - shift
    return low - first / 2, low + first / 2, high - second / 2, high + second / 2


@inner_kernel
def _polished(t: float, a: float, b: float, c: float, d: float) -> tuple[float, float]:
    """Improve a root of the quartic by a Newton step, unless it is nearly double.

    Also return the quartic's slope at the root given.
    """
    slope = ((4 * t + 3 * a) * t + 2 * b) * t + c
    step = ((((t + a) * t + b) * t + c) * t + d) / slope
    curvature = (12 * t + 6 * a) * t + 2 * b
    root = t - step if abs(step * curvature) < abs(slope) / 2 else t
    return root, slope


@inner_kernel
def _euclidean(a: Vector, b: Vector) -> float:
    """Compute the Euclidean product of two vectors of four u's."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@inner_kernel
def _split(a: Vector, b: Vector) -> float:
    """Compute the first neutrino's part of a scalar product of u's, less the second's."""
    return a[0] * b[0] + a[1] * b[1] - a[2] * b[2] - a[3] * b[3]


@inner_kernel
def _turned(q: Vector, by: Triple) -> Vector:
    """Multiply two quaternions. For unit q, this maps three dimensions rigidly onto those ⊥ q."""
    x, y, z = by
    return (
        -x * q[1] - y * q[2] - z * q[3],
        x * q[0] + y * q[3] - z * q[2],
        -x * q[3] + y * q[0] + z * q[1],
        x * q[2] - y * q[1] + z * q[0],
    )


@inner_kernel
def _circle(
    row_x: Vector, row_y: Vector, x: float, y: float
) -> tuple[Vector, Vector, Vector, float]:
    """Find the circle of u's with row·u = (x, y) and |u|² = 2.

    Return its centre, two orthogonal radii, and the area that the rows span, which is 0 if there
    is no such u.
    """
    length = math.sqrt(_euclidean(row_x, row_x))
    unit = scale(row_x, 1 / length)
    across = (
        _euclidean(row_y, _turned(unit, (1.0, 0.0, 0.0))),
        _euclidean(row_y, _turned(unit, (0.0, 1.0, 0.0))),
        _euclidean(row_y, _turned(unit, (0.0, 0.0, 1.0))),
    )
    height2 = across[0] ** 2 + across[1] ** 2 + across[2] ** 2
    rest = (y - _euclidean(row_y, unit) * x / length) / height2
    centre = add(scale(unit, x / length), scale(_turned(unit, across), rest))
    radius2 = 2 - _euclidean(centre, centre)
    if not radius2 > 0:
        return centre, centre, centre, 0.0
    first, second = perpendiculars(*across)
    radius = scale(unit, math.sqrt(radius2))
    return centre, _turned(radius, first), _turned(radius, second), length * math.sqrt(height2)


@kernel
def solve(
    plus: Decay, minus: Decay, met_x: float, met_y: float, masses2: Vector, out: Array
) -> int:
    """Count the solutions for `masses2`, the squared masses of t, W⁺, t̄ and W⁻.

    Each fills a row of `out`, of SOLUTIONS_SHAPE: ν, ν̄, and the Jacobian from
    d³ν/2E d³ν̄/2Ē δ²(νT + ν̄T − MET) to the four squared masses.
    """
    centre_1, radius2_1, gram_1 = ellipse_of(plus, masses2[0], masses2[1])
    centre_2, radius2_2, gram_2 = ellipse_of(minus, masses2[2], masses2[3])
    if not (radius2_1 > 0 and radius2_2 > 0):
        return 0
    radius_1 = math.sqrt(radius2_1)
    radius_2 = math.sqrt(radius2_2)
    axis_0 = scale(plus[2], radius_1)
    axis_1 = scale(plus[3], radius_1)
    axis_2 = scale(minus[2], radius_2)
    axis_3 = scale(minus[3], radius_2)
    centre, first, second, area = _circle(
        (axis_0[0], axis_1[0], axis_2[0], axis_3[0]),
        (axis_0[1], axis_1[1], axis_2[1], axis_3[1]),
        met_x - centre_1[0] - centre_2[0],
        met_y - centre_1[1] - centre_2[1],
    )
    if not area > 0:
        return 0

    # t = tan(angle/2) is infinite where the quartic is largest, which keeps every root small.
    leading = 0.0
    far_cos = 1.0
    far_sin = 0.0
    for probe in range(len(_PROBE_COS)):
        cos, sin = _PROBE_COS[probe], _PROBE_SIN[probe]
        u = add(centre, add(scale(first, cos), scale(second, sin)))
        if abs(_split(u, u)) > abs(leading):
            leading = _split(u, u)
            far_cos = cos
            far_sin = sin
    outward = add(scale(first, far_cos), scale(second, far_sin))
    # u (1 + t²) = near + side t + far t².
    near = subtract(centre, outward)
    far = add(centre, outward)
    side = subtract(scale(second, 2 * far_cos), scale(first, 2 * far_sin))
    # The conics meet where _split(u, u) = 0, which is t⁴ + a t³ + b t² + c t + d = 0.
    inverse = 1 / leading
    a = 2 * _split(far, side) * inverse
    b = (_split(side, side) + 2 * _split(far, near)) * inverse
    c = 2 * _split(near, side) * inverse
    d = _split(near, near) * inverse
    jacobian = math.sqrt(gram_1 * gram_2) * abs(inverse) / (8 * area)

    count = 0
    for root in _quartic_roots(a, b, c, d):
        if not math.isfinite(root):
            continue
        t, slope = _polished(root, a, b, c, d)
        u = scale(add(near, scale(add(side, scale(far, t)), t)), 1 / (1 + t * t))
        neutrino = add(centre_1, add(scale(axis_0, u[0]), scale(axis_1, u[1])))
        antineutrino = add(centre_2, add(scale(axis_2, u[2]), scale(axis_3, u[3])))
        out[count, 0], out[count, 1], out[count, 2], out[count, 3] = neutrino
        out[count, 4], out[count, 5], out[count, 6], out[count, 7] = antineutrino
        out[count, JACOBIAN] = jacobian * (1 + t * t) / abs(slope)
        count += 1
    return count


@inner_kernel
def event_at(jets: Array, leptons: Array, met: Array, i: int) -> Observed:
    """Return event i as tuples, from the arrays that `kernel_arrays` gives."""
    b_1 = as_vector(jets[i, 0])
    b_2 = as_vector(jets[i, 1])
    return b_1, b_2, as_vector(leptons[i, 0]), as_vector(leptons[i, 1]), met[i, 0], met[i, 1]


@kernel
def _solve_all(jets: Array, leptons: Array, met: Array, masses2: Vector, out: Array) -> None:
    """Write each event's solutions into its part of `out`."""
    for i in range(len(met)):
        b_1, b_2, plus, minus, met_x, met_y = event_at(jets, leptons, met, i)
        solve(decay_of(b_1, plus), decay_of(b_2, minus), met_x, met_y, masses2, out[i])


def kernel_arrays(candidates: Candidates) -> tuple[Array, Array, Array]:
    """Copy jets, leptons and MET into one memory layout, so that each kernel is compiled once."""
    jets = np.array(candidates.jets, np.float64, order="C")
    leptons = np.array(candidates.leptons, np.float64, order="C")
    met = np.array(candidates.met, np.float64, order="C")
    return jets, leptons, met


def neutrino_solutions(candidates: Candidates, masses: Masses = Masses()) -> tuple[Array, Array]:
    """Solve the mass-shell equations for the first jet with ℓ⁺.

    Return each event's number of solutions, and their ν and ν̄ in GeV, as (events, solutions, 2, 4),
    padded with NaN to four solutions.
    """
    out = np.full((len(candidates), *SOLUTIONS_SHAPE), np.nan)
    top2 = float(masses.top) ** 2
    w2 = float(masses.w) ** 2
    _solve_all(*kernel_arrays(candidates), (top2, w2, top2, w2), out)
    momenta = out[..., :JACOBIAN].reshape(len(candidates), MOST_SOLUTIONS, 2, 4).copy()
    counts = np.isfinite(momenta[:, :, 0, 0]).sum(axis=1)
    return counts, momenta
