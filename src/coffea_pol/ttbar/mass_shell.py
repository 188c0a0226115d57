"""What the top and W mass-shell equations say of one pairing.

For a b and a lepton, the neutrinos that give both masses lie on an ellipse. A pairing is
solved where the two neutrinos' transverse momenta sum to MET.
"""

import math

import numpy as np

from coffea_pol.core.kinematics import Vector, add, dot, kernel, scale, subtract
from coffea_pol.ttbar.constants import M_BOTTOM, M_TOP, M_W

# The centre and two semi-axes: ν(t) = centre + first cos t + second sin t.
Ellipse = tuple[Vector, Vector, Vector]

_STEPS = 48
_COS = np.cos(np.linspace(0, 2 * np.pi, _STEPS + 1))
_SIN = np.sin(np.linspace(0, 2 * np.pi, _STEPS + 1))
# Past the m_bℓ endpoint there is no ellipse; one of this radius in GeV stands in for it.
_SMALLEST_RADIUS = 5.0


@kernel
def neutrino_ellipse(b: Vector, lepton: Vector) -> Ellipse:
    """Write ν = α ℓ + β b̃ + ν⊥, with b̃ the massless part of b. Both masses then fix |ν⊥|."""
    overlap = max(dot(b, lepton), 1e-3)
    light = subtract(b, scale(lepton, M_BOTTOM**2 / (2 * overlap)))
    beta = M_W**2 / (2 * overlap)
    alpha = (M_TOP**2 - M_W**2 - M_BOTTOM**2 * (1 + beta)) / (2 * overlap) - 1
    radius = math.sqrt(max(2 * alpha * beta * overlap, _SMALLEST_RADIUS**2))
    centre = add(scale(lepton, radius**2 / M_W**2), scale(light, beta))
    normal = (
        b[1] * lepton[2] - b[2] * lepton[1],
        b[2] * lepton[0] - b[0] * lepton[2],
        b[0] * lepton[1] - b[1] * lepton[0],
        0.0,
    )
    in_plane = subtract(
        (0.0, 0.0, 0.0, overlap), add(scale(lepton, light[3]), scale(light, lepton[3]))
    )
    return (
        centre,
        scale(normal, radius / math.sqrt(max(-dot(normal, normal), 1e-9))),
        scale(in_plane, radius / math.sqrt(max(-dot(in_plane, in_plane), 1e-9))),
    )


@kernel
def _on(ellipse: Ellipse, cos: float, sin: float) -> Vector:
    return add(ellipse[0], add(scale(ellipse[1], cos), scale(ellipse[2], sin)))


@kernel
def scan(
    walked: Ellipse, other: Ellipse, visible: Vector, met_x: float, met_y: float
) -> tuple[float, float, float, float, float, float, float]:
    """Walk one neutrino round its ellipse; MET then gives the other's transverse momentum.

    ρ is where that lies on its own ellipse: 0 at the centre, 1 for a solution. Gives ln of the
    least and largest ρ, the number of solutions, ln of their summed weight and of the best one's
    m(tt̄), and, at the closest approach, ln of the miss in GeV and of m(tt̄).
    """
    centre, first, second = other
    area = first[0] * second[1] - first[1] * second[0]
    area = math.copysign(max(abs(area), 1.0), area)
    least, largest, solutions, total_weight = math.inf, 0.0, 0.0, 0.0
    best_weight, best_mass2, closest, closest_mass2 = 0.0, 0.0, math.inf, 0.0
    last_rho = last_mass2 = 0.0
    for step in range(_STEPS + 1):
        neutrino = _on(walked, _COS[step], _SIN[step])
        x, y = met_x - neutrino[0] - centre[0], met_y - neutrino[1] - centre[1]
        u, v = (x * second[1] - y * second[0]) / area, (y * first[0] - x * first[1]) / area
        rho = math.sqrt(u * u + v * v) + 1e-6
        system = add(add(visible, neutrino), _on(other, u / rho, v / rho))
        mass2 = max(dot(system, system), 4 * M_TOP**2)
        least, largest = min(least, rho), max(largest, rho)
        miss2 = (x * x + y * y) * (1 - 1 / rho) ** 2
        if miss2 < closest:
            closest, closest_mass2 = miss2, mass2
        if step > 0 and (rho < 1) != (last_rho < 1):
            crossing = last_mass2 + (mass2 - last_mass2) * (1 - last_rho) / (rho - last_rho)
            # The Jacobian of the MET constraint, times a parton luminosity that falls as m⁻⁶.
            weight = (4 * M_TOP**2 / crossing) ** 3 / (abs(area) * (abs(rho - last_rho) + 0.01))
            solutions += 1
            total_weight += weight
            if weight > best_weight:
                best_weight, best_mass2 = weight, crossing
        last_rho, last_mass2 = rho, mass2
    return (
        math.log(least + 0.02),
        math.log(largest + 0.02),
        solutions,
        math.log(total_weight + 1e-7),
        0.5 * math.log(best_mass2 if solutions else closest_mass2),
        0.5 * math.log(closest + 1),
        0.5 * math.log(closest_mass2),
    )
