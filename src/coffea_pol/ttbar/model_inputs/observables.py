"""Our networks' features. Pairing `a` puts the first jet with ℓ⁺; `b` puts it with ℓ⁻.

Side 1 holds the lepton with the larger pT, so no feature knows the charges. None changes under
a rotation about the beam or a reflection. A jet's mass is replaced by that of the b quark.
"""

import math

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import inner_kernel, kernel
from coffea_pol.physics.kinematics import Vector, add, dot, mass_of, pt_of
from coffea_pol.ttbar.constants import M_BOTTOM
from coffea_pol.ttbar.model_inputs.mass_shell import SCRATCH, neutrino_ellipse, scan

_SIDE = (
    "log_pt_jet",
    "log_pt_lepton",
    "eta_jet",
    "eta_lepton",
    "m_bl",
    "log_m_bl",
    "delta_r_bl",
    "cos_dphi_bl",
    "log_pt_bl",
    "cos_dphi_jet_met",
    "cos_dphi_lepton_met",
    "m_bl_crossed",
    "log_rho_min",
    "log_rho_max",
    "solutions",
    "log_solution_weight",
    "log_m_tt_solved",
    "log_miss",
    "log_m_tt_closest",
)
_SHARED = ("log_met", "log_m_ll", "log_m_bb", "log_m_visible", "cos_dphi_sides", "log_recoil")
PAIRING_FEATURES = (*(f"{name}_{side}" for side in "12" for name in _SIDE), *_SHARED)
# How the names start of those that assume m_t or m_W. m_bl and m_bl_crossed do so by their cap,
# which is a little above m_t.
_MASS_DEPENDENT = ("m_bl", "log_rho", "solutions", "log_solution", "log_m_tt", "log_miss")
MASS_FREE_FEATURES = tuple(
    name for name in PAIRING_FEATURES if not name.startswith(_MASS_DEPENDENT)
)
_WIDTH = len(PAIRING_FEATURES)
_SIDE_WIDTH = len(_SIDE)


@inner_kernel
def with_mass(row: Array, mass: float) -> Vector:
    """Return the row's three-momentum, with the energy that gives it this mass."""
    return row[0], row[1], row[2], math.sqrt(row[0] ** 2 + row[1] ** 2 + row[2] ** 2 + mass**2)


@inner_kernel
def _cos_azimuth(a: Vector, b: Vector) -> float:
    """Compute cos Δφ between two momenta. It is 0 if either has no pT."""
    return min(max((a[0] * b[0] + a[1] * b[1]) / (pt_of(a) * pt_of(b) + 1e-9), -1.0), 1.0)


@inner_kernel
def padded_mass(p: Vector) -> float:
    """Compute √(m² + (5 GeV)²), whose logarithm stays finite for a massless system."""
    return math.sqrt(max(dot(p, p), 0.0) + 25)


@inner_kernel
def _describe_pairing(
    jets: tuple[Vector, Vector],
    leptons: tuple[Vector, Vector],
    met: Vector,
    scratch: Array,
    out: Array,
) -> None:
    """Write what `_finish` makes PAIRING_FEATURES of. Each jet has the lepton in its own place."""
    sides = add(jets[0], leptons[0]), add(jets[1], leptons[1])
    visible = add(sides[0], sides[1])
    # Signing η by the event's direction along the beam makes it the same in a mirror.
    forward = math.copysign(1.0, leptons[0][2] + leptons[1][2] + (jets[0][2] + jets[1][2]))
    ellipses = neutrino_ellipse(jets[0], leptons[0]), neutrino_ellipse(jets[1], leptons[1])
    for side in range(2):
        jet = jets[side]
        lepton = leptons[side]
        cos_opening = _cos_azimuth(jet, lepton)
        values = (  # noqa: RUF005 (numba joins tuples only with +)
            pt_of(jet),
            pt_of(lepton),
            forward * jet[2] / pt_of(jet),
            forward * lepton[2] / pt_of(lepton),
            min(mass_of(sides[side]), 220.0),
            padded_mass(sides[side]),
            math.sqrt((1 - cos_opening) / (1 + cos_opening)),
            cos_opening,
            pt_of(sides[side]) + 10,
            _cos_azimuth(jet, met),
            _cos_azimuth(lepton, met),
            min(mass_of(add(jet, leptons[1 - side])), 220.0),
        ) + scan(ellipses[side], ellipses[1 - side], visible, met[0], met[1], scratch)
        for column in range(_SIDE_WIDTH):
            out[side * _SIDE_WIDTH + column] = values[column]
    shared = (
        pt_of(met) + 10,
        padded_mass(add(leptons[0], leptons[1])),
        padded_mass(add(jets[0], jets[1])),
        padded_mass(visible),
        _cos_azimuth(sides[0], sides[1]),
        pt_of(add(visible, met)) + 10,
    )
    for column in range(len(shared)):
        out[2 * _SIDE_WIDTH + column] = shared[column]


@kernel
def _describe_all(jets: Array, leptons: Array, met: Array, scratch: Array, out: Array) -> None:
    """Describe both pairings of each event, into (pairings, PAIRING_FEATURES, events)."""
    for i in range(len(jets)):
        quarks = with_mass(jets[i, 0], M_BOTTOM), with_mass(jets[i, 1], M_BOTTOM)
        massless = with_mass(leptons[i, 0], 0.0), with_mass(leptons[i, 1], 0.0)
        leading = 0 if pt_of(massless[0]) >= pt_of(massless[1]) else 1
        for pairing in range(2):
            # The jet of the leading lepton.
            partner = leading if pairing == 0 else 1 - leading
            _describe_pairing(
                (quarks[partner], quarks[1 - partner]),
                (massless[leading], massless[1 - leading]),
                (met[i, 0], met[i, 1], 0.0, 0.0),
                scratch,
                out[pairing, :, i],
            )


def _finish(features: dict[str, Array]) -> None:
    """Apply the costly functions in place, since NumPy has vector instructions for them.

    The kernel has left x for ln x, sinh η for η, and tan(Δφ/2) for ΔR.
    """
    for name, values in features.items():
        if name.startswith("log_"):
            np.log(values, out=values)
        elif name.startswith("eta_"):
            np.arcsinh(values, out=values)
    for side in "12":
        delta_r = features[f"delta_r_bl_{side}"]
        delta_eta = features[f"eta_jet_{side}"] - features[f"eta_lepton_{side}"]
        delta_phi = 2 * np.arctan(delta_r)
        np.sqrt(delta_eta**2 + delta_phi**2, out=delta_r)


def describe_pairings(jets: Array, leptons: Array, met: Array) -> Array:
    """Compute PAIRING_FEATURES of `a` and then of `b`, as (events, 2 × PAIRING_FEATURES).

    `jets` and `leptons` are (events, 2, 4), and `met` is (events, 2), in GeV.
    """
    out = np.empty((2, _WIDTH, len(jets)), np.float32)
    _describe_all(jets, leptons, met, np.empty(SCRATCH), out)
    for pairing in out:
        _finish(dict(zip(PAIRING_FEATURES, pairing, strict=True)))
    return out.reshape(2 * _WIDTH, len(jets)).T
