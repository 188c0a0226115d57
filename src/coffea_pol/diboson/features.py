"""The features of two bosons' four leptons in their rest frame, on Collins–Soper axes."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.features import LazyFeatures
from coffea_pol.diboson.pair import PRODUCTION_ANGLES, BosonPair, FeatureNames
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.kernels import inner_kernel, kernel
from coffea_pol.physics.kinematics import Vector, add, as_vector, dot, mass_of, pt_of

COMPONENTS = ("px", "py", "pz", "E")
# By name, the functions for the features that are computed only on demand.
DerivedFeatures = Mapping[str, Callable[[Any], Array]]


@inner_kernel
def _in_frame(p: Vector, axes: tuple[Vector, Vector, Vector, Vector]) -> Vector:
    """Return the components of `p` along a frame's x, y, z and time axes."""
    return -dot(p, axes[0]), -dot(p, axes[1]), -dot(p, axes[2]), dot(p, axes[3])


@inner_kernel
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


@inner_kernel
def _decay_direction(
    lepton: Vector, angles: Vector, momentum: float, mass: float
) -> tuple[float, float, float]:
    """Compute the lepton's unit vector in its boson's rest frame, on the axes θ̂, φ̂ and r̂.

    `lepton` is given in the pair's rest frame, where the boson has this `momentum` and the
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


@inner_kernel
def rest_frame_features(
    lepton_1: Vector, boson_1: Vector, lepton_2: Vector, boson_2: Vector
) -> tuple[float, ...]:
    """Compute what `rest_frame_names` lists, from both bosons and a charged lepton of each."""
    total = add(boson_1, boson_2)
    axes = _collins_soper_axes(total)
    boson = _in_frame(boson_1, axes)
    boson_pt = pt_of(boson)
    momentum = math.sqrt(boson_pt * boson_pt + boson[2] * boson[2])
    # A boson at rest counts as along z, and one along z as having Φ = 0.
    cos, sin = 1.0, 0.0
    if momentum > 0:
        cos, sin = boson[2] / momentum, boson_pt / momentum
    cos_phi, sin_phi = 1.0, 0.0
    if boson_pt > 0:
        cos_phi, sin_phi = boson[0] / boson_pt, boson[1] / boson_pt
    mass_1 = mass_of(boson_1)
    mass_2 = mass_of(boson_2)
    angles_1 = (cos, sin, cos_phi, sin_phi)
    angles_2 = (-cos, sin, -cos_phi, -sin_phi)
    rapidity = 0.5 * math.log((total[3] + total[2]) / (total[3] - total[2]))
    return (
        (mass_1, mass_2, mass_of(total), pt_of(total), rapidity)  # noqa: RUF005 (numba)
        + angles_1
        + _decay_direction(_in_frame(lepton_1, axes), angles_1, momentum, mass_1)
        + _decay_direction(_in_frame(lepton_2, axes), angles_2, momentum, mass_2)
    )


def rest_frame_names(names: FeatureNames) -> tuple[str, ...]:
    """List the features that are computed together, in the pair's rest frame."""
    masses = names.mass_1, names.mass_2, names.mass
    return *masses, names.pt, names.rapidity, *PRODUCTION_ANGLES, *names.decay_1, *names.decay_2


@kernel
def _of_all_events(leptons: Array, count: int) -> Array:
    """Compute the `count` rest-frame features, as (features, events), of (events, 4, 4) leptons."""
    out = np.empty((count, len(leptons)))
    for i in range(len(leptons)):
        lepton_1 = as_vector(leptons[i, 0])
        lepton_2 = as_vector(leptons[i, 2])
        boson_1 = add(lepton_1, as_vector(leptons[i, 1]))
        boson_2 = add(lepton_2, as_vector(leptons[i, 3]))
        row = rest_frame_features(lepton_1, boson_1, lepton_2, boson_2)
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


def range_features(pair: BosonPair) -> DerivedFeatures:
    """Give the features that say whether the amplitudes and their models cover an event."""
    names = pair.names
    return {
        names.on_shell_mass: lambda f: np.maximum(f[names.mass], pair.threshold),
        "x_max": lambda f: largest_momentum_fraction(
            f[names.on_shell_mass], f[names.pt], f[names.rapidity], f["sqrt_s"]
        ),
    }


def of_boson(quantity: Callable[[Array], Array], boson: int) -> Callable[[Any], Array]:
    """Make the feature that is a quantity of the momentum of boson 1 or 2."""
    first = 2 * (boson - 1)
    return lambda f: quantity(f.leptons[:, first] + f.leptons[:, first + 1])


class PairFeatures(LazyFeatures):
    """The features of (events, 4, 4) leptons in GeV, by name. Each is (events,).

    The first two leptons are boson 1's, and each boson's decay angles are those of its first.

    Attributes:
        pair: The bosons, which name the features.
        derived: The features that are computed only on demand.

    Args:
        leptons: Their momenta.
        sqrt_s: The collision energy.
        **known: Further features, such as the `charge`.
    """

    pair: ClassVar[BosonPair]
    derived: ClassVar[DerivedFeatures]

    def __init__(self, leptons: Array, sqrt_s: Array | float, **known: Array) -> None:
        self.leptons = leptons
        compiled = rest_frame_names(self.pair.names)
        known |= dict(zip(compiled, _of_all_events(leptons, len(compiled)), strict=True))
        known["sqrt_s"] = np.broadcast_to(np.asarray(sqrt_s, float), len(leptons))
        super().__init__(known)

    def _compute(self, name: str) -> dict[str, Array]:
        return {name: self.derived[name](self)}


def of_every_event(
    features: Mapping[str, Array], names: Sequence[str], has_features: Array
) -> dict[str, Array]:
    """Spread the named features of the events in a mask over all events, with NaN for the rest."""
    values = {name: np.full(len(has_features), np.nan) for name in names}
    for name in names:
        values[name][has_features] = features[name]
    return values


def stack_features(features: Mapping[str, Array], names: Sequence[str], rows: Array) -> Array:
    """Return the named features of some events, as (names, events)."""
    return np.array([features[name][rows] for name in names])
