"""Four-vector arithmetic. Components are (px, py, pz, E), in GeV.

Compiled functions take tuples; the others take arrays whose last axis holds the components.
"""

import math

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import inner_kernel

Vector = tuple[float, float, float, float]


@inner_kernel
def as_vector(row: Array) -> Vector:
    """Return the first four entries of an array as a tuple."""
    return row[0], row[1], row[2], row[3]


@inner_kernel
def from_direction(pt: float, exp_eta: float, cos: float, sin: float, mass: float) -> Vector:
    """Compute (px, py, pz, E) from pT, exp η, the cosine and sine of φ, and the mass."""
    pz = 0.5 * pt * (exp_eta - 1 / exp_eta)
    return pt * cos, pt * sin, pz, math.sqrt(pt * pt + pz * pz + mass * mass)


@inner_kernel
def from_pt_eta_phi(pt: float, eta: float, phi: float, mass: float) -> Vector:
    """Convert collider coordinates, with φ in radians, to (px, py, pz, E)."""
    return from_direction(pt, math.exp(eta), math.cos(phi), math.sin(phi), mass)


@inner_kernel
def add(a: Vector, b: Vector) -> Vector:
    """Return a + b, component by component."""
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]


@inner_kernel
def subtract(a: Vector, b: Vector) -> Vector:
    """Return a − b, component by component."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2], a[3] - b[3]


@inner_kernel
def scale(p: Vector, factor: float) -> Vector:
    """Multiply all four components by a factor."""
    return p[0] * factor, p[1] * factor, p[2] * factor, p[3] * factor


@inner_kernel
def dot(a: Vector, b: Vector) -> float:
    """Compute the Minkowski product, which is m² for a vector with itself."""
    return a[3] * b[3] - a[0] * b[0] - a[1] * b[1] - a[2] * b[2]


@inner_kernel
def mass_of(p: Vector) -> float:
    """Compute the invariant mass. An m² that rounding has made negative counts as 0."""
    return math.sqrt(max(dot(p, p), 0.0))


@inner_kernel
def at_rest_of(frame: Vector, mass: float, p: Vector) -> Vector:
    """Boost `p` into the rest frame of the momentum `frame`, which has this mass."""
    energy = dot(frame, p) / mass
    frame_share = (p[3] + energy) / (frame[3] + mass)
    return (
        p[0] - frame_share * frame[0],
        p[1] - frame_share * frame[1],
        p[2] - frame_share * frame[2],
        energy,
    )


@inner_kernel
def pt_of(p: Vector) -> float:
    """Compute the transverse momentum."""
    return math.sqrt(p[0] * p[0] + p[1] * p[1])


@inner_kernel
def delta_phi(a: float, b: float) -> float:
    """Compute the difference of two azimuths, a − b, within [−π, π]."""
    difference = a - b
    return difference - 2 * math.pi * np.rint(difference / (2 * math.pi))


@inner_kernel
def delta_r2(eta_a: float, phi_a: float, eta_b: float, phi_b: float) -> float:
    """Compute ΔR² = Δη² + Δφ²."""
    return (eta_a - eta_b) ** 2 + delta_phi(phi_a, phi_b) ** 2


def on_shell(momentum: Array, mass: Array | float) -> Array:
    """Append the energy to three-momenta (..., 3) of these masses, to give (..., 4)."""
    energy = np.sqrt(np.sum(momentum**2, axis=-1) + np.square(mass))
    return np.concatenate([momentum, energy[..., None]], axis=-1)


def squared_masses(p: Array) -> Array:
    """Compute m², which may be negative."""
    return p[..., 3] ** 2 - (p[..., 0] ** 2 + p[..., 1] ** 2 + p[..., 2] ** 2)


def masses(p: Array) -> Array:
    """Compute the invariant masses. An m² that rounding has made negative counts as 0."""
    return np.sqrt(np.maximum(squared_masses(p), 0))


def cos_and_sin(phi: Array) -> tuple[Array, Array]:
    """Compute both from tan(φ/2), for which alone NumPy has vector instructions in float64."""
    tan = np.tan(np.multiply(phi, 0.5, dtype=float))
    tan2 = tan * tan
    return (1 - tan2) / (1 + tan2), 2 * tan / (1 + tan2)


def transverse_momenta(p: Array) -> Array:
    """Compute pT. The last axis need hold only px and py."""
    return np.sqrt(p[..., 0] ** 2 + p[..., 1] ** 2)


def azimuths(p: Array) -> Array:
    """Compute φ within [−π, π]. The last axis need hold only px and py."""
    return np.arctan2(p[..., 1], p[..., 0])


def rapidities(p: Array) -> Array:
    """Compute the rapidities. They are not finite where E ≤ |pz|."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return 0.5 * np.log((p[..., 3] + p[..., 2]) / (p[..., 3] - p[..., 2]))


def pseudorapidities(p: Array) -> Array:
    """Compute η. It is 0 along the beam, as NanoAOD stores it for incoming partons."""
    pt = transverse_momenta(p)
    return np.arcsinh(np.divide(p[..., 2], pt, out=np.zeros_like(pt), where=pt != 0))


def boost(p: Array, frame: Array) -> Array:
    """Boost `p` from the rest frame of `frame` to the frame in which `frame` is given."""
    mass = masses(frame)
    energy = (p[..., 3] * frame[..., 3] + np.sum(p[..., :3] * frame[..., :3], axis=-1)) / mass
    frame_share = (p[..., 3] + energy) / (frame[..., 3] + mass)
    momentum = p[..., :3] + frame_share[..., None] * frame[..., :3]
    return np.concatenate([momentum, energy[..., None]], axis=-1)


def directions(cos_theta: Array, phi: Array) -> Array:
    """Return the unit vectors, (..., 3), at these polar and azimuthal angles."""
    sin_theta = np.sqrt(1 - cos_theta**2)
    return np.stack([sin_theta * np.cos(phi), sin_theta * np.sin(phi), cos_theta], axis=-1)


def isotropic(rng: np.random.Generator, count: int) -> Array:
    """Draw unit vectors, (count, 3), uniformly on the sphere."""
    return directions(rng.uniform(-1, 1, count), rng.uniform(-np.pi, np.pi, count))


def breakup_momentum(parent_mass: Array, mass_1: Array | float, mass_2: Array | float) -> Array:
    """Compute either daughter's momentum in the parent's rest frame; 0 below threshold."""
    kallen = (parent_mass**2 - (mass_1 + mass_2) ** 2) * (parent_mass**2 - (mass_1 - mass_2) ** 2)
    return np.sqrt(np.where(parent_mass > mass_1 + mass_2, kallen, 0)) / (2 * parent_mass)


def decay(
    parent: Array, direction: Array, mass_1: Array | float, mass_2: Array | float
) -> tuple[Array, Array]:
    """Compute the momenta of two daughters of these masses, in the frame of the `parent` given.

    The first goes along the unit vector `direction`, (..., 3), in the parent's rest frame.
    """
    momentum = direction * breakup_momentum(masses(parent), mass_1, mass_2)[..., None]
    daughter_1 = boost(on_shell(momentum, mass_1), parent)
    daughter_2 = boost(on_shell(-momentum, mass_2), parent)
    return daughter_1, daughter_2


def along_beam(mass: Array, rapidity: Array) -> Array:
    """Return the momenta, (..., 4), that have these masses and rapidities, and no pT."""
    zero = np.zeros_like(mass)
    return np.stack([zero, zero, mass * np.sinh(rapidity), mass * np.cosh(rapidity)], axis=-1)


def breit_wigner(
    uniform: Array, mass: float, width: float, window: tuple[float, float]
) -> tuple[Array, float]:
    """Map numbers in [0, 1) to masses that follow a Breit–Wigner shape within a window.

    Return the masses, and the integral ∫ dm² / ((m² − M²)² + M²Γ²) over the window, in GeV⁻².
    """
    low, high = (math.atan((edge**2 - mass**2) / (mass * width)) for edge in window)
    sampled = np.sqrt(mass**2 + mass * width * np.tan(low + uniform * (high - low)))
    return sampled, (high - low) / (mass * width)


def with_recoil(momenta: Array, median: float, rng: np.random.Generator) -> Array:
    """Give each event a transverse momentum, as radiation would, keeping its rapidity.

    `momenta` is (events, particles, 4), with no total pT. The new pT is log-normal about `median`.
    """
    count = len(momenta)
    total = momenta.sum(axis=1)
    mass = masses(total)
    rapidity = rapidities(total)
    pt = rng.lognormal(np.log(median), 1.2, count).clip(max=20 * median)
    direction = directions(np.zeros(count), rng.uniform(-np.pi, np.pi, count))
    recoiling = on_shell(pt[:, None] * direction, mass)
    for frame in (along_beam(mass, -rapidity), recoiling, along_beam(mass, rapidity)):
        momenta = boost(momenta, frame[:, None])
    return momenta
