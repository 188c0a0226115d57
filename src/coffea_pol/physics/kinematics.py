"""Four-vector arithmetic. Components are (px, py, pz, E), in GeV.

Compiled functions take tuples; the others take arrays whose last axis holds the components.
"""

import math

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import kernel

Vector = tuple[float, float, float, float]


@kernel
def as_vector(row: Array) -> Vector:
    return row[0], row[1], row[2], row[3]


@kernel
def from_pt_eta_phi(pt: float, eta: float, phi: float, mass: float) -> Vector:
    growth = math.exp(eta)
    pz = 0.5 * pt * (growth - 1 / growth)
    return pt * math.cos(phi), pt * math.sin(phi), pz, math.sqrt(pt * pt + pz * pz + mass * mass)


@kernel
def add(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]


@kernel
def subtract(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2], a[3] - b[3]


@kernel
def scale(p: Vector, factor: float) -> Vector:
    return p[0] * factor, p[1] * factor, p[2] * factor, p[3] * factor


@kernel
def dot(a: Vector, b: Vector) -> float:
    return a[3] * b[3] - a[0] * b[0] - a[1] * b[1] - a[2] * b[2]


@kernel
def mass_of(p: Vector) -> float:
    """Rounding can make m² slightly negative; that counts as massless."""
    return math.sqrt(max(dot(p, p), 0.0))


@kernel
def pt_of(p: Vector) -> float:
    return math.sqrt(p[0] * p[0] + p[1] * p[1])


@kernel
def delta_phi(a: float, b: float) -> float:
    difference = a - b
    return difference - 2 * math.pi * np.rint(difference / (2 * math.pi))


@kernel
def delta_r2(eta_a: float, phi_a: float, eta_b: float, phi_b: float) -> float:
    return (eta_a - eta_b) ** 2 + delta_phi(phi_a, phi_b) ** 2


def on_shell(momentum: Array, mass: Array | float) -> Array:
    """Append the energy to three-momenta."""
    energy = np.sqrt(np.sum(momentum**2, axis=-1) + np.square(mass))
    return np.concatenate([momentum, energy[..., None]], axis=-1)


def masses(p: Array) -> Array:
    return np.sqrt(np.maximum(p[..., 3] ** 2 - np.sum(p[..., :3] ** 2, axis=-1), 0))


def transverse_momenta(p: Array) -> Array:
    return np.sqrt(p[..., 0] ** 2 + p[..., 1] ** 2)


def azimuths(p: Array) -> Array:
    return np.arctan2(p[..., 1], p[..., 0])


def rapidities(p: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return 0.5 * np.log((p[..., 3] + p[..., 2]) / (p[..., 3] - p[..., 2]))


def pseudorapidities(p: Array) -> Array:
    """Zero along the beam, as NanoAOD stores it for incoming partons."""
    pt = transverse_momenta(p)
    return np.arcsinh(np.divide(p[..., 2], pt, out=np.zeros_like(pt), where=pt != 0))


def boost(p: Array, frame: Array) -> Array:
    """Take `p` from the rest frame of `frame` to the frame in which `frame` is given."""
    mass = masses(frame)
    energy = (p[..., 3] * frame[..., 3] + np.sum(p[..., :3] * frame[..., :3], axis=-1)) / mass
    along = (p[..., 3] + energy) / (frame[..., 3] + mass)
    momentum = p[..., :3] + along[..., None] * frame[..., :3]
    return np.concatenate([momentum, energy[..., None]], axis=-1)


def directions(cos_theta: Array, phi: Array) -> Array:
    sin_theta = np.sqrt(1 - cos_theta**2)
    return np.stack([sin_theta * np.cos(phi), sin_theta * np.sin(phi), cos_theta], axis=-1)


def isotropic(rng: np.random.Generator, count: int) -> Array:
    return directions(rng.uniform(-1, 1, count), rng.uniform(-np.pi, np.pi, count))


def breakup_momentum(parent: Array, first: Array | float, second: Array | float) -> Array:
    """Momentum of either daughter in the parent's rest frame, from the masses; 0 if forbidden."""
    kallen = (parent**2 - (first + second) ** 2) * (parent**2 - (first - second) ** 2)
    return np.sqrt(np.where(parent > first + second, kallen, 0)) / (2 * parent)


def decay(
    parent: Array, direction: Array, first: Array | float, second: Array | float
) -> tuple[Array, Array]:
    """Daughters of these masses, the first along `direction` in the parent's rest frame."""
    momentum = direction * breakup_momentum(masses(parent), first, second)[..., None]
    return boost(on_shell(momentum, first), parent), boost(on_shell(-momentum, second), parent)


def along_beam(mass: Array, rapidity: Array) -> Array:
    zero = np.zeros_like(mass)
    return np.stack([zero, zero, mass * np.sinh(rapidity), mass * np.cosh(rapidity)], axis=-1)


def breit_wigner(
    uniform: Array, mass: float, width: float, window: tuple[float, float]
) -> tuple[Array, float]:
    """Map [0, 1) to masses in a window. Also gives ∫ dm² / ((m² − M²)² + M²Γ²) over it."""
    low, high = (math.atan((edge**2 - mass**2) / (mass * width)) for edge in window)
    sampled = np.sqrt(mass**2 + mass * width * np.tan(low + uniform * (high - low)))
    return sampled, (high - low) / (mass * width)


def with_recoil(momenta: Array, median: float, rng: np.random.Generator) -> Array:
    """Give each event a transverse momentum, as radiation would, keeping its rapidity."""
    count, total = len(momenta), momenta.sum(axis=1)
    mass, rapidity = masses(total), rapidities(total)
    kick = rng.lognormal(np.log(median), 1.2, count).clip(max=20 * median)
    direction = directions(np.zeros(count), rng.uniform(-np.pi, np.pi, count))
    across = on_shell(kick[:, None] * direction, mass)
    for frame in (along_beam(mass, -rapidity), across, along_beam(mass, rapidity)):
        momenta = boost(momenta, frame[:, None])
    return momenta
