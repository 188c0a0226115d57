"""The angles that show the spin correlation of two top quarks, in the basis of arXiv:1508.05271."""

import math

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import inner_kernel, kernel
from coffea_pol.physics.kinematics import Vector, add, as_vector, at_rest_of, mass_of, rapidities

SPIN_NAMES = ("cos_phi", "cos_kk", "cos_rr", "cos_nn")

_OF_DENSITY = ("cos_rk", "abs_cos_theta")
_ALL_NAMES = (*SPIN_NAMES, *_OF_DENSITY)
DENSITY_NAMES = (*_OF_DENSITY, "abs_y_tt")

# Below this m²/E² a mass is only rounding, as that of a vector that was meant to be massless.
_LEAST_MASS_SHARE = 1e-12

Direction = tuple[float, float, float]


@inner_kernel
def _in_rest_frame(p: Vector, frame: Vector) -> Vector:
    """Boost `p` to the rest frame of `frame`, without a rotation. It is NaN if there is none."""
    mass = mass_of(frame)
    if not (frame[3] > 0 and mass * mass > _LEAST_MASS_SHARE * frame[3] * frame[3]):
        return math.nan, math.nan, math.nan, math.nan
    return at_rest_of(frame, mass, p)


@inner_kernel
def _direction(p: Vector) -> Direction:
    """Return the unit vector along a momentum, which is NaN for a particle at rest."""
    size = math.sqrt(p[0] * p[0] + p[1] * p[1] + p[2] * p[2])
    return p[0] / size, p[1] / size, p[2] / size


@inner_kernel
def _cosine(a: Direction, b: Direction) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inner_kernel
def _helicity_axes(top: Vector) -> tuple[Direction, Direction, Direction]:
    """Return k, r and n for a top in the tt̄ rest frame.

    The convention's factor sign(k·z) on r and n is left out, as it cancels on the diagonal.
    """
    is_at_rest = top[0] == 0 and top[1] == 0 and top[2] == 0
    k = (0.0, 0.0, 1.0) if is_at_rest else _direction(top)
    sin_theta = math.sqrt(k[0] * k[0] + k[1] * k[1])
    # A top along the beam defines no plane, and any will do.
    cos_azimuth = k[0] / sin_theta if sin_theta > 0 else 1.0
    sin_azimuth = k[1] / sin_theta if sin_theta > 0 else 0.0
    r = (-k[2] * cos_azimuth, -k[2] * sin_azimuth, sin_theta)
    n = (-sin_azimuth, cos_azimuth, 0.0)
    return k, r, n


@kernel
def _spin_table(tops: Array, leptons: Array) -> Array:
    """Compute the observables as (names, events), in the order of `_ALL_NAMES`."""
    table = np.empty((len(_ALL_NAMES), len(tops)))
    for event in range(len(tops)):
        pair = add(as_vector(tops[event, 0]), as_vector(tops[event, 1]))
        top = _in_rest_frame(as_vector(tops[event, 0]), pair)
        antitop = _in_rest_frame(as_vector(tops[event, 1]), pair)
        plus_in_pair = _in_rest_frame(as_vector(leptons[event, 0]), pair)
        minus_in_pair = _in_rest_frame(as_vector(leptons[event, 1]), pair)
        plus = _direction(_in_rest_frame(plus_in_pair, top))
        minus = _direction(_in_rest_frame(minus_in_pair, antitop))
        table[0, event] = _cosine(plus, minus)
        axes = _helicity_axes(top)
        for number, axis in enumerate(axes):
            # ℓ⁻ is measured on the opposite axis.
            table[1 + number, event] = -_cosine(plus, axis) * _cosine(minus, axis)
        k, r, _ = axes
        mixed = _cosine(plus, k) * _cosine(minus, r) + _cosine(plus, r) * _cosine(minus, k)
        table[4, event] = -math.copysign(1, k[2]) * mixed
        table[5, event] = abs(k[2])
    return table


def density_observables(tops: Array, leptons: Array) -> dict[str, Array]:
    """Compute what the whole spin density needs beside `spin_observables`, from the same arrays.

    `cos_rk` is the sum of both mixed products of the axes r and k. `abs_cos_theta` is that of the
    top against the beam, in the tt̄ frame, and `abs_y_tt` that of the pair's rapidity.
    """
    table = _spin_table(tops, leptons)
    values = dict(zip(_ALL_NAMES, table, strict=True))
    rapidity = rapidities(tops.sum(axis=1))
    return {name: values[name] for name in _OF_DENSITY} | {"abs_y_tt": np.abs(rapidity)}


def spin_observables(tops: Array, leptons: Array) -> dict[str, Array]:
    """Compute the angles between the two leptons, each in the rest frame of its own top.

    Their means give D = −3⟨cos_phi⟩ and C_kk = −9⟨cos_kk⟩, and likewise C_rr and C_nn. In every
    event cos_phi = −(cos_kk + cos_rr + cos_nn). `docs/validation/ttbar.md` defines the axes.

    Args:
        tops: px, py, pz and E of t and t̄ in the laboratory, as (events, 2, 4).
        leptons: The same of ℓ⁺ and ℓ⁻.

    Returns:
        `cos_phi`, the cosine of the angle between the leptons, and `cos_kk`, `cos_rr` and
        `cos_nn`, the products cos θ⁺ cos θ⁻ on each axis. Each is (events,). All are NaN for an
        event in which a momentum is not finite, a top has no mass, or a lepton is zero.

    Raises:
        ValueError: The arrays do not both have the shape (events, 2, 4).

    Example:
        >>> import numpy as np
        >>> from coffea_pol.ttbar.spin import spin_observables
        >>> tops = np.array([[[100.0, 0, 0, 200], [-100, 0, 0, 200]]])
        >>> leptons = np.array([[[50.0, 0, 0, 50], [-50, 0, 0, 50]]])
        >>> spin = spin_observables(tops, leptons)
        >>> spin["cos_phi"].tolist(), spin["cos_kk"].tolist()
        ([-1.0], [1.0])
    """
    tops = np.ascontiguousarray(tops, float)
    leptons = np.ascontiguousarray(leptons, float)
    if tops.shape[1:] != (2, 4) or leptons.shape != tops.shape:
        raise ValueError(
            f"tops and leptons must both be (events, 2, 4), not {tops.shape} and {leptons.shape}"
        )
    table = _spin_table(tops, leptons)
    # Rounding can take a cosine just beyond 1, and so out of a histogram.
    return dict(zip(SPIN_NAMES, table.clip(-1, 1), strict=False))
