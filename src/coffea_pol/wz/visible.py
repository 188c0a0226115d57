"""What the discriminant reads: functions of three leptons and the missing momentum.

Each event is first turned so that the Z's pT lies along x. It is then mirrored so that the W's
lepton has py ≥ 0, and the three leptons together have pz ≥ 0. The ratios do not change under
these steps, so the network has those symmetries by construction.
"""

import math

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.features import LazyFeatures
from coffea_pol.diboson.constants import M_W, M_Z, STATES
from coffea_pol.diboson.features import rest_frame_features
from coffea_pol.inference.model import Task
from coffea_pol.physics.kernels import inner_kernel, kernel
from coffea_pol.physics.kinematics import Vector, add, as_vector, mass_of, pt_of

_OF_EVENT = (
    "log_pt_lw",
    "log_met",
    "log_pt_lplus",
    "log_pt_lminus",
    "log_pt_w",
    "log_pt_z",
    "log_pt_wz",
    "log_m3l",
    "folded_eta_lw",
    "folded_eta_lplus",
    "folded_eta_lminus",
    "folded_eta_z",
    "lw_along_z",
    "lw_across_z",
    "met_along_z",
    "met_across_z",
    "lplus_along_z",
    "lplus_across_z",
    "lw_share_of_w",
    "mt_over_m_w",
    "neutrino_gap",
    "z_off_peak",
    "other_z_on_peak",
    "other_mt_over_m_w",
)
# Of each of the two neutrinos that give the W its mass.
_OF_SOLUTION = (
    "log_m_wz",
    "y_wz",
    "cos_theta",
    "toward_recoil",
    "decay_x_w",
    "decay_y_w",
    "cos_theta_star_w",
    "decay_x_z",
    "decay_y_z",
    "cos_theta_star_z",
)
_COMPILED = (
    *_OF_EVENT,
    *(f"{name}_{side}" for side in ("backward", "forward") for name in _OF_SOLUTION),
    "pz_scale",
)
# The last is the size of the neutrino's pz, with the sign that undoes the mirror.
INPUTS = ("charge", "sqrt_s", *_COMPILED)
TASK = Task(
    name="wz",
    frame="three leptons and the missing momentum",
    features=INPUTS,
    outputs=(*STATES, "nu_pz", "nu_pz_error"),
)

# In GeV. A smaller pT counts as this, so that every event has finite inputs.
_LEAST_PT = 1.0
# The Z's line shape is about this wide after the resolution, in GeV.
_Z_PEAK_WIDTH = 5.0
_LARGEST_MT_OVER_M_W = 2.5


@inner_kernel
def _folded(p: Vector, cos: float, sin: float, y_sign: float, z_sign: float) -> Vector:
    """Turn a momentum back by an azimuth, and mirror it."""
    return p[0] * cos + p[1] * sin, y_sign * (p[1] * cos - p[0] * sin), z_sign * p[2], p[3]


@inner_kernel
def _pt(p: Vector) -> float:
    return max(pt_of(p), _LEAST_PT)


@inner_kernel
def _log_pt(p: Vector) -> float:
    """Compute a logarithm of pT that flattens where the resolution takes over."""
    return math.log(pt_of(p) + 5)


@inner_kernel
def _eta(p: Vector) -> float:
    return math.asinh(p[2] / _pt(p))


@inner_kernel
def _transverse_mass(lepton: Vector, met: Vector) -> float:
    product = pt_of(lepton) * pt_of(met) - lepton[0] * met[0] - lepton[1] * met[1]
    return math.sqrt(max(2 * product, 0.0))


@inner_kernel
def _of_solution(lw: Vector, met: Vector, pz: float, lplus: Vector, z: Vector) -> tuple[float, ...]:
    """Compute `_OF_SOLUTION` for a neutrino with this pz."""
    neutrino = (met[0], met[1], pz, math.sqrt(_pt(met) ** 2 + pz * pz))
    row = rest_frame_features(lw, add(lw, neutrino), lplus, z)
    mass, _, rapidity, cos_theta, sin_theta, cos_phi = row[2:8]
    return (math.log(mass), rapidity, cos_theta, sin_theta * cos_phi) + row[9:]  # noqa: RUF005


@inner_kernel
def _other_assignment(
    lw: Vector, same_sign: Vector, opposite_sign: Vector, met: Vector
) -> tuple[float, float]:
    """Describe the bosons if, of three leptons of one flavour, `same_sign` is the W's instead."""
    off_peak = (mass_of(add(lw, opposite_sign)) - M_Z) / _Z_PEAK_WIDTH
    on_peak = 1 / (1 + off_peak * off_peak)
    return on_peak, on_peak * min(_transverse_mass(same_sign, met) / M_W, _LARGEST_MT_OVER_M_W)


@inner_kernel
def _of_event(
    lw: Vector, lplus: Vector, lminus: Vector, met: Vector, charge: float, is_one_flavour: bool
) -> tuple[float, ...]:
    """Compute all but the last of `_COMPILED`, from folded momenta."""
    z = add(lplus, lminus)
    w = add(lw, met)
    mt = _transverse_mass(lw, met)
    # The W's mass fixes the neutrino's distance in η from the lepton, which is 0 beyond m_T = M_W.
    gap = math.acosh(1 + max(M_W * M_W - mt * mt, 0.0) / (2 * _pt(lw) * _pt(met)))
    eta_lw = _eta(lw)
    off_peak = (mass_of(z) - M_Z) / _Z_PEAK_WIDTH
    other = (0.0, 0.0)
    if is_one_flavour:
        same_sign, opposite_sign = (lplus, lminus) if charge > 0 else (lminus, lplus)
        other = _other_assignment(lw, same_sign, opposite_sign, met)
    lw_share = (lw[0] * w[0] + lw[1] * w[1]) / (_pt(w) * _pt(w))
    return (
        (_log_pt(lw), _log_pt(met), _log_pt(lplus), _log_pt(lminus))  # noqa: RUF005 (numba)
        + (_log_pt(w), _log_pt(z), _log_pt(add(w, z)), math.log(mass_of(add(lw, z)) + 5))
        + (eta_lw, _eta(lplus), _eta(lminus), _eta(z))
        + (lw[0] / _pt(lw), lw[1] / _pt(lw), met[0] / _pt(met), met[1] / _pt(met))
        + (lplus[0] / _pt(lplus), lplus[1] / _pt(lplus), lw_share / (1 + abs(lw_share)))
        + (min(mt / M_W, _LARGEST_MT_OVER_M_W), gap, off_peak / (1 + abs(off_peak)))
        + other
        + _of_solution(lw, met, _pt(met) * math.sinh(eta_lw - gap), lplus, z)
        + _of_solution(lw, met, _pt(met) * math.sinh(eta_lw + gap), lplus, z)
    )


@kernel
def _of_all_events(leptons: Array, met: Array, charge: Array, is_one_flavour: Array) -> Array:
    """Compute `_COMPILED`, as (features, events)."""
    out = np.empty((len(_COMPILED), len(leptons)), np.float32)
    for i in range(len(leptons)):
        lw = as_vector(leptons[i, 0])
        lplus = as_vector(leptons[i, 1])
        lminus = as_vector(leptons[i, 2])
        missing = (met[i, 0], met[i, 1], 0.0, 0.0)
        z = add(lplus, lminus)
        cos, sin = (z[0] / pt_of(z), z[1] / pt_of(z)) if pt_of(z) > 0 else (1.0, 0.0)
        y_sign = 1.0 if lw[1] * cos >= lw[0] * sin else -1.0
        z_sign = 1.0 if lw[2] + z[2] >= 0 else -1.0
        row = _of_event(
            _folded(lw, cos, sin, y_sign, z_sign),
            _folded(lplus, cos, sin, y_sign, z_sign),
            _folded(lminus, cos, sin, y_sign, z_sign),
            _folded(missing, cos, sin, y_sign, z_sign),
            charge[i],
            is_one_flavour[i],
        )
        for column in range(len(row)):
            out[column, i] = row[column]
        # A neutrino tends to have the lepton's η, and MET is uncertain by some 30 GeV.
        out[-1, i] = z_sign * math.hypot(pt_of(missing), 30) * lw[3] / _pt(lw)
    return out


class VisibleFeatures(LazyFeatures):
    """The discriminant's INPUTS.

    Args:
        leptons: (events, 3, 4): the W's lepton, ℓ⁺ and ℓ⁻, in GeV.
        met: (events, 2).
        charge: That of the W's lepton.
        is_one_flavour: Marks the eee and μμμ events, in which another lepton may be the W's.
        sqrt_s: The collision energy.
    """

    names = INPUTS

    def __init__(
        self,
        leptons: Array,
        met: Array,
        charge: Array,
        is_one_flavour: Array,
        sqrt_s: Array | float,
    ) -> None:
        charge = charge.astype(float)
        compiled = _of_all_events(leptons, met.astype(float), charge, is_one_flavour)
        energy = np.broadcast_to(np.asarray(sqrt_s, float), len(leptons))
        super().__init__(dict(zip(INPUTS, [charge, energy, *compiled], strict=True)))

    def _compute(self, name: str) -> dict[str, Array]:
        raise KeyError(name)
