"""The leading-order squared amplitude of p p → tt̄ → b ℓ⁺ ν b̄ ℓ⁻ ν̄, with spin correlations.

A top's spin lies wholly along its lepton in its rest frame. So the amplitude is the product of
two unpolarised decays and of the production's spin density, taken along the two leptons.
Constant factors are left out.
"""

import math

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import inner_kernel, kernel
from coffea_pol.physics.kinematics import Vector, add, at_rest_of, dot, mass_of
from coffea_pol.physics.pdf import GLUON, interpolate_pdf


@inner_kernel
def decay_weight(b: Vector, lepton: Vector, neutrino: Vector) -> float:
    """Compute |M|² of t → b ℓ ν, in GeV⁴, without the two propagators."""
    return dot(add(b, neutrino), lepton) * dot(b, neutrino)


@inner_kernel
def _analyser(top: Vector, lepton: Vector) -> tuple[float, float, float]:
    """Compute the lepton's unit vector in its top's rest frame, which analyses the top's spin."""
    x, y, z, energy = at_rest_of(top, mass_of(top), lepton)
    return x / energy, y / energy, z / energy


@inner_kernel
def spin_densities(
    top: Vector, antitop: Vector, plus: Vector, minus: Vector
) -> tuple[float, float]:
    """Compute |M|² of g g → tt̄ and of q q̄ → tt̄, with the spins along the leptons ℓ⁺ and ℓ⁻.

    Both are averaged over colours, and evaluated in the pair's rest frame. The coefficients are
    those of the helicity basis (k, r, n): Afik and de Nova, arXiv:2003.02280.
    """
    pair = add(top, antitop)
    mass = mass_of(pair)
    top_in_pair = at_rest_of(pair, mass, top)
    antitop_in_pair = at_rest_of(pair, mass, antitop)
    a = _analyser(top_in_pair, at_rest_of(pair, mass, plus))
    b = _analyser(antitop_in_pair, at_rest_of(pair, mass, minus))
    px, py, pz, _ = top_in_pair
    momentum = math.sqrt(px**2 + py**2 + pz**2) + 1e-12
    beta2 = (2 * momentum / mass) ** 2
    cos = pz / momentum
    sin2 = max(1 - cos * cos, 1e-12)
    a_k = (a[0] * px + a[1] * py + a[2] * pz) / momentum
    b_k = (b[0] * px + b[1] * py + b[2] * pz) / momentum
    # r points to the beam, across k. These two lack a factor 1/sin Θ.
    a_r = a[2] - cos * a_k
    b_r = b[2] - cos * b_k
    kk = a_k * b_k
    rr = a_r * b_r / sin2
    nn = a[0] * b[0] + a[1] * b[1] + a[2] * b[2] - kk - rr
    rk = 2 * cos * math.sqrt(max(1 - beta2, 0.0)) * (a_r * b_k + a_k * b_r)
    quartic = 1 + sin2 * sin2
    # The antitop's spin lies against its lepton, hence the sign of each correlation.
    gluons = 1 + 2 * beta2 * sin2 - beta2**2 * quartic
    gluons += kk * (1 - 2 * beta2 * sin2 * cos * cos - beta2**2 * quartic)
    gluons += rr * (1 - beta2 * (2 - beta2) * quartic) + nn * (1 - 2 * beta2 + beta2**2 * quartic)
    gluons -= rk * beta2 * sin2
    quarks = 2 - beta2 * sin2 - kk * (2 * cos * cos + beta2 * sin2)
    quarks -= rr * (2 - beta2) * sin2 - nn * beta2 * sin2 + rk
    forward = beta2 * cos * cos
    gluons = max(gluons, 0.0) * (7 + 9 * forward) / (192 * (1 - forward) ** 2)
    quarks = max(quarks, 0.0) / 18
    return gluons, quarks


@kernel
def luminosities(pair: Vector, sqrt_s: float, grid: Array, scratch: Array) -> tuple[float, float]:
    """Compute x₁f(x₁) x₂f(x₂) for g g and for q q̄; both are 0 if the beams cannot make the pair.

    `grid` is the PDF grid. `scratch`, (2, flavours), is left holding each beam's x f(x).
    """
    x1 = (pair[3] + pair[2]) / sqrt_s
    x2 = (pair[3] - pair[2]) / sqrt_s
    if not (0 < x1 < 1 and 0 < x2 < 1):
        return 0.0, 0.0
    interpolate_pdf(grid, x1, scratch[0])
    interpolate_pdf(grid, x2, scratch[1])
    quarks = 0.0
    for code in range(1, GLUON + 1):
        quarks += scratch[0, GLUON + code] * scratch[1, GLUON - code]
        quarks += scratch[0, GLUON - code] * scratch[1, GLUON + code]
    return scratch[0, GLUON] * scratch[1, GLUON], quarks
