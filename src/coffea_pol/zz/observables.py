"""Named features of four leptons ℓ₁⁺, ℓ₁⁻, ℓ₂⁺, ℓ₂⁻. `docs/zz_method.md` has the angles."""

import math
from collections.abc import Callable

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.features import LazyFeatures
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.kinematics import Vector, add, as_vector, dot, mass_of, pt_of
from coffea_pol.zz.constants import THRESHOLD

FRAME = "four-lepton rest frame, Collins-Soper axes"
LEPTONS = ("l1plus", "l1minus", "l2plus", "l2minus")
COMPONENTS = ("px", "py", "pz", "E")

# Boson 1 against the Collins–Soper axes, and each ℓ⁺ as a unit vector in its boson's frame.
PRODUCTION_ANGLES = ("cos_theta", "sin_theta", "cos_phi", "sin_phi")
DECAY_1 = ("decay_x_1", "decay_y_1", "cos_theta_star_1")
DECAY_2 = ("decay_x_2", "decay_y_2", "cos_theta_star_2")
_COMPILED = ("m_z1", "m_z2", "m4l", "pt4l", "y4l", *PRODUCTION_ANGLES, *DECAY_1, *DECAY_2)

# The inputs of the ZZ paper's methods, by the number of their equation.
FEATURE_SETS = {
    "eq23": tuple(f"{component}_{lepton}" for lepton in LEPTONS for component in COMPONENTS),
    "eq24": (
        *(f"{quantity}_z{boson}" for boson in "12" for quantity in ("m", "pt", "y", "phi")),
        *(f"{angle}_star_{boson}" for boson in "12" for angle in ("cos_theta", "phi")),
    ),
    "eq27": ("pt_z1", "y_z1", "pt_z2", "y_z2", "cos_theta_star_1", "cos_theta_star_2"),
}


@kernel
def _in_frame(p: Vector, axes: tuple[Vector, Vector, Vector, Vector]) -> Vector:
    """Return the components of `p` along a frame's x, y, z and time axes."""
    return -dot(p, axes[0]), -dot(p, axes[1]), -dot(p, axes[2]), dot(p, axes[3])


@kernel
def _collins_soper_axes(total: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """Return the x, y, z and time axes of the rest frame of `total`, as four-vectors.

    The frame is reached by a boost along the beam to zero rapidity, then one across it. x is along
    the pT.
    """
    mass = mass_of(total)
    pt = pt_of(total)
    mt = math.sqrt(mass * mass + pt * pt)
    cos, sin = (total[0] / pt, total[1] / pt) if pt > 0 else (1.0, 0.0)
    across = mt / mass
    along = pt / (mass * mt)
    return (
        (across * cos, across * sin, along * total[2], along * total[3]),
        (-sin, cos, 0.0, 0.0),
        (0.0, 0.0, total[3] / mt, total[2] / mt),
        kin.scale(total, 1 / mass),
    )


@kernel
def _decay_direction(
    lepton: Vector, angles: Vector, momentum: float, mass: float
) -> tuple[float, float, float]:
    """Compute the lepton's unit vector in its boson's rest frame, on the axes θ̂, φ̂ and r̂.

    `lepton` is given in the four-lepton rest frame, where the boson has this `momentum` and the
    direction `angles`: cos Θ, sin Θ, cos Φ and sin Φ.
    """
    cos_theta, sin_theta, cos_phi, sin_phi = angles
    outward = lepton[0] * cos_phi + lepton[1] * sin_phi
    x = outward * cos_theta - lepton[2] * sin_theta
    y = lepton[1] * cos_phi - lepton[0] * sin_phi
    along = outward * sin_theta + lepton[2] * cos_theta
    z = (math.sqrt(mass * mass + momentum * momentum) * along - momentum * lepton[3]) / mass
    norm = 1 / math.sqrt(x * x + y * y + z * z)
    return x * norm, y * norm, z * norm


@kernel
def _rest_frame_features(leptons: Array) -> Array:
    """Compute the `_COMPILED` features, as (features, events), from (events, 4, 4) leptons."""
    out = np.empty((len(_COMPILED), len(leptons)))
    for i in range(len(leptons)):
        plus_1 = as_vector(leptons[i, 0])
        plus_2 = as_vector(leptons[i, 2])
        z1 = add(plus_1, as_vector(leptons[i, 1]))
        z2 = add(plus_2, as_vector(leptons[i, 3]))
        total = add(z1, z2)
        axes = _collins_soper_axes(total)
        boson = _in_frame(z1, axes)
        boson_pt = pt_of(boson)
        momentum = math.sqrt(boson_pt * boson_pt + boson[2] * boson[2])
        # A boson at rest counts as along z, and one along z as having Φ = 0.
        cos, sin = 1.0, 0.0
        if momentum > 0:
            cos, sin = boson[2] / momentum, boson_pt / momentum
        cos_phi, sin_phi = 1.0, 0.0
        if boson_pt > 0:
            cos_phi, sin_phi = boson[0] / boson_pt, boson[1] / boson_pt
        mass_1 = mass_of(z1)
        mass_2 = mass_of(z2)
        angles_1 = (cos, sin, cos_phi, sin_phi)
        angles_2 = (-cos, sin, -cos_phi, -sin_phi)
        rapidity = 0.5 * math.log((total[3] + total[2]) / (total[3] - total[2]))
        row = (
            (mass_1, mass_2, mass_of(total), pt_of(total), rapidity)  # noqa: RUF005 (numba)
            + angles_1
            + _decay_direction(_in_frame(plus_1, axes), angles_1, momentum, mass_1)
            + _decay_direction(_in_frame(plus_2, axes), angles_2, momentum, mass_2)
        )
        for column in range(len(row)):
            out[column, i] = row[column]
    return out


def largest_momentum_fraction(mass: Array, pt: Array, rapidity: Array, sqrt_s: Array) -> Array:
    """Compute the least that max(x₁, x₂) can be, with one parton taking the recoil.

    An event is possible only if this is below 1. Mass, pT and √s are in GeV.
    """
    mt2 = mass**2 + pt**2
    exp_y = np.exp(rapidity)
    cosh = (exp_y + 1 / exp_y) / 2
    sinh = (exp_y - 1 / exp_y) / 2
    return (np.sqrt(mt2) * cosh + np.sqrt(mt2 * sinh**2 + pt**2)) / sqrt_s


def _opening_azimuth(a: Array, b: Array) -> Array:
    """Compute |Δφ| between two arrays of momenta, in degrees."""
    cross = a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]
    inner = a[:, 0] * b[:, 0] + a[:, 1] * b[:, 1]
    return np.degrees(np.arctan2(np.abs(cross), inner))


def _derived_features() -> dict[str, Callable[["ZZFeatures"], Array]]:
    """Return, by name, the functions for the features that are computed only on demand."""

    def of_boson(quantity: Callable[[Array], Array], plus: int) -> Callable[["ZZFeatures"], Array]:
        return lambda f: quantity(f.leptons[:, plus] + f.leptons[:, plus + 1])

    def component(lepton: int, axis: int) -> Callable[["ZZFeatures"], Array]:
        return lambda f: f.leptons[:, lepton, axis]

    quantities = {"pt": kin.transverse_momenta, "y": kin.rapidities, "phi": kin.azimuths}
    return {
        **{
            f"{axis_name}_{lepton_name}": component(lepton, axis)
            for lepton, lepton_name in enumerate(LEPTONS)
            for axis, axis_name in enumerate(COMPONENTS)
        },
        **{f"{name}_z1": of_boson(quantity, plus=0) for name, quantity in quantities.items()},
        **{f"{name}_z2": of_boson(quantity, plus=2) for name, quantity in quantities.items()},
        "phi_star_1": lambda f: np.arctan2(f["decay_y_1"], f["decay_x_1"]),
        "phi_star_2": lambda f: np.arctan2(f["decay_y_2"], f["decay_x_2"]),
        "pt_l1plus": lambda f: kin.transverse_momenta(f.leptons[:, 0]),
        "y_l1plus": lambda f: kin.rapidities(f.leptons[:, 0]),
        "dphi_pair_1": lambda f: _opening_azimuth(f.leptons[:, 0], f.leptons[:, 1]),
        "min_pt_lepton": lambda f: kin.transverse_momenta(f.leptons).min(axis=1),
        "max_pt_lepton": lambda f: kin.transverse_momenta(f.leptons).max(axis=1),
        "max_abs_eta": lambda f: np.abs(kin.pseudorapidities(f.leptons)).max(axis=1),
        "m4l_on_shell": lambda f: np.maximum(f["m4l"], THRESHOLD),
        "x_max": lambda f: largest_momentum_fraction(
            f["m4l_on_shell"], f["pt4l"], f["y4l"], f["sqrt_s"]
        ),
    }


_DERIVED = _derived_features()
FEATURE_NAMES = (*_COMPILED, "sqrt_s", *_DERIVED)


class ZZFeatures(LazyFeatures):
    """The features of an (events, 4, 4) array of leptons in GeV, by name. Each is (events,)."""

    names = FEATURE_NAMES

    def __init__(self, leptons: Array, sqrt_s: Array | float) -> None:
        self.leptons = leptons
        known = dict(zip(_COMPILED, _rest_frame_features(leptons), strict=True))
        known["sqrt_s"] = np.broadcast_to(np.asarray(sqrt_s, float), len(leptons))
        super().__init__(known)

    def _compute(self, name: str) -> dict[str, Array]:
        return {name: _DERIVED[name](self)}
