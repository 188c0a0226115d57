"""What the top and W mass-shell equations say of one pairing.

For a b and a lepton, the neutrinos that give both masses lie on an ellipse. A pairing is
solved where the two neutrinos' transverse momenta sum to MET.
"""

import math

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import inner_kernel
from coffea_pol.physics.kinematics import Vector, add, dot, scale, subtract
from coffea_pol.ttbar.constants import M_BOTTOM, M_TOP, M_W

# The centre and two semi-axes: ν(t) = centre + first cos t + second sin t.
Ellipse = tuple[Vector, Vector, Vector]

_STEPS = 48
_COS = np.cos(np.linspace(0, 2 * np.pi, _STEPS, endpoint=False))
_SIN = np.sin(np.linspace(0, 2 * np.pi, _STEPS, endpoint=False))
# The shape of the working space that `scan` needs.
SCRATCH = 2, _STEPS
# Past the m_bℓ endpoint there is no ellipse; one of this radius in GeV stands in for it.
_SMALLEST_RADIUS = 5.0


@inner_kernel
def neutrino_ellipse(b: Vector, lepton: Vector) -> Ellipse:
    """Compute the ellipse of neutrino momenta that put the top and the W on shell.

    Write ν = α ℓ + β b̃ + ν⊥, with b̃ the massless part of b. Both masses then fix |ν⊥|.
    """
    overlap = max(dot(b, lepton), 1e-3)
    massless_b = subtract(b, scale(lepton, M_BOTTOM**2 / (2 * overlap)))
    beta = M_W**2 / (2 * overlap)
    alpha = (M_TOP**2 - M_W**2 - M_BOTTOM**2 * (1 + beta)) / (2 * overlap) - 1
    radius = math.sqrt(max(2 * alpha * beta * overlap, _SMALLEST_RADIUS**2))
    centre = add(scale(lepton, radius**2 / M_W**2), scale(massless_b, beta))
    normal = (
        b[1] * lepton[2] - b[2] * lepton[1],
        b[2] * lepton[0] - b[0] * lepton[2],
        b[0] * lepton[1] - b[1] * lepton[0],
        0.0,
    )
    in_plane = subtract(
        (0.0, 0.0, 0.0, overlap), add(scale(lepton, massless_b[3]), scale(massless_b, lepton[3]))
    )
    return (
        centre,
        scale(normal, radius / math.sqrt(max(-dot(normal, normal), 1e-9))),
        scale(in_plane, radius / math.sqrt(max(-dot(in_plane, in_plane), 1e-9))),
    )


@inner_kernel
def point_on(ellipse: Ellipse, cos: float, sin: float) -> Vector:
    """Return the neutrino at the angle t that has this cosine and sine."""
    return add(ellipse[0], add(scale(ellipse[1], cos), scale(ellipse[2], sin)))


@inner_kernel
def _other_neutrino(
    walked: Ellipse, other: Ellipse, met_x: float, met_y: float, step: int
) -> Vector:
    """Compute where MET puts the second neutrino, with the first at this step of its ellipse.

    Return x and y from the other ellipse's centre, in GeV, and u and v along its semi-axes.
    """
    centre, first, second = other
    neutrino = point_on(walked, _COS[step], _SIN[step])
    inverse_area = 1 / _area(other)
    x = met_x - neutrino[0] - centre[0]
    y = met_y - neutrino[1] - centre[1]
    u = (x * second[1] - y * second[0]) * inverse_area
    v = (y * first[0] - x * first[1]) * inverse_area
    return x, y, u, v


@inner_kernel
def _area(ellipse: Ellipse) -> float:
    """Compute the signed transverse area that the semi-axes span, kept at least 1 GeV² from 0."""
    area = ellipse[1][0] * ellipse[2][1] - ellipse[1][1] * ellipse[2][0]
    return math.copysign(max(abs(area), 1.0), area)


@inner_kernel
def scan(
    walked: Ellipse, other: Ellipse, visible: Vector, met_x: float, met_y: float, scratch: Array
) -> tuple[float, float, float, float, float, float, float]:
    """Walk one neutrino round its ellipse; MET then gives the other's transverse momentum.

    ρ is where that lies on its own ellipse: 0 at the centre, 1 for a solution. Return the
    least and largest ρ, the number of solutions, their summed weight and the best one's m(tt̄),
    and, at the closest approach, the miss in GeV and m(tt̄). Floors keep their logarithms finite.
    """
    rho, miss2 = scratch[0], scratch[1]
    # A loop without branches, which the compiler turns into vector instructions.
    for step in range(_STEPS):
        x, y, u, v = _other_neutrino(walked, other, met_x, met_y, step)
        radius = math.sqrt(u * u + v * v) + 1e-6
        rho[step] = radius
        miss2[step] = (x * x + y * y) * (1 - 1 / radius) ** 2

    def mass2_at(step: int) -> float:
        """Compute m²(tt̄), with the other neutrino moved radially onto its ellipse."""
        _, _, u, v = _other_neutrino(walked, other, met_x, met_y, step)
        neutrinos = add(
            point_on(walked, _COS[step], _SIN[step]),
            point_on(other, u / rho[step], v / rho[step]),
        )
        top_pair = add(visible, neutrinos)
        return max(dot(top_pair, top_pair), 4 * M_TOP**2)

    least_rho = math.inf
    largest_rho = 0.0
    solutions = 0.0
    total_weight = 0.0
    best_weight = 0.0
    best_mass2 = 0.0
    least_miss2 = math.inf
    closest = 0
    previous = _STEPS - 1
    for step in range(_STEPS):
        least_rho = min(least_rho, rho[step])
        largest_rho = max(largest_rho, rho[step])
        if miss2[step] < least_miss2:
            closest = step
        least_miss2 = min(least_miss2, miss2[step])
        if (rho[step] < 1) != (rho[previous] < 1):
            before = mass2_at(previous)
            rise = rho[step] - rho[previous]
            crossing = before + (mass2_at(step) - before) * (1 - rho[previous]) / rise
            # The Jacobian of the MET constraint, times a parton luminosity that falls as m⁻⁶.
            weight = (4 * M_TOP**2 / crossing) ** 3 / (abs(_area(other)) * (abs(rise) + 0.01))
            solutions += 1
            total_weight += weight
            if weight > best_weight:
                best_weight = weight
                best_mass2 = crossing
        previous = step
    closest_mass2 = mass2_at(closest)
    return (
        least_rho + 0.02,
        largest_rho + 0.02,
        solutions,
        total_weight + 1e-7,
        math.sqrt(best_mass2 if solutions else closest_mass2),
        math.sqrt(least_miss2 + 1),
        math.sqrt(closest_mass2),
    )
