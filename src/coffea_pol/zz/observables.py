"""Named features of four leptons ℓ₁⁺, ℓ₁⁻, ℓ₂⁺, ℓ₂⁻. `docs/validation/zz.md` has the angles."""

from collections.abc import Callable

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.features import (
    COMPONENTS,
    DerivedFeatures,
    PairFeatures,
    of_boson,
    range_features,
    rest_frame_names,
)
from coffea_pol.inference.model import Task
from coffea_pol.physics import kinematics as kin
from coffea_pol.zz.pair import ZZ

LEPTONS = ("l1plus", "l1minus", "l2plus", "l2minus")

# The inputs of the ZZ paper's methods, by the number of their equation.
FEATURE_SETS = {
    "eq23": tuple(f"{component}_{lepton}" for lepton in LEPTONS for component in COMPONENTS),
    "eq24": (
        *(f"{quantity}_z{boson}" for boson in "12" for quantity in ("m", "pt", "y", "phi")),
        *(f"{angle}_star_{boson}" for boson in "12" for angle in ("cos_theta", "phi")),
    ),
    "eq27": ("pt_z1", "y_z1", "pt_z2", "y_z2", "cos_theta_star_1", "cos_theta_star_2"),
}


def _opening_azimuth(a: Array, b: Array) -> Array:
    """Compute |Δφ| between two arrays of momenta, in degrees."""
    cross = a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]
    inner = a[:, 0] * b[:, 0] + a[:, 1] * b[:, 1]
    return np.degrees(np.arctan2(np.abs(cross), inner))


def _derived_features() -> DerivedFeatures:
    """Return, by name, the functions for the features that are computed only on demand."""

    def component(lepton: int, axis: int) -> Callable[["ZZFeatures"], Array]:
        return lambda f: f.leptons[:, lepton, axis]

    quantities = {"pt": kin.transverse_momenta, "y": kin.rapidities, "phi": kin.azimuths}
    return {
        **{
            f"{axis_name}_{lepton_name}": component(lepton, axis)
            for lepton, lepton_name in enumerate(LEPTONS)
            for axis, axis_name in enumerate(COMPONENTS)
        },
        **{f"{name}_z1": of_boson(quantity, 1) for name, quantity in quantities.items()},
        **{f"{name}_z2": of_boson(quantity, 2) for name, quantity in quantities.items()},
        "phi_star_1": lambda f: np.arctan2(f["decay_y_1"], f["decay_x_1"]),
        "phi_star_2": lambda f: np.arctan2(f["decay_y_2"], f["decay_x_2"]),
        "pt_l1plus": lambda f: kin.transverse_momenta(f.leptons[:, 0]),
        "y_l1plus": lambda f: kin.rapidities(f.leptons[:, 0]),
        "dphi_pair_1": lambda f: _opening_azimuth(f.leptons[:, 0], f.leptons[:, 1]),
        "min_pt_lepton": lambda f: kin.transverse_momenta(f.leptons).min(axis=1),
        "max_pt_lepton": lambda f: kin.transverse_momenta(f.leptons).max(axis=1),
        "max_abs_eta": lambda f: np.abs(kin.pseudorapidities(f.leptons)).max(axis=1),
        **range_features(ZZ),
    }


class ZZFeatures(PairFeatures):
    """The features of ℓ₁⁺, ℓ₁⁻, ℓ₂⁺ and ℓ₂⁻."""

    pair = ZZ
    derived = _derived_features()
    names = (*rest_frame_names(ZZ.names), "sqrt_s", *derived)


FEATURE_NAMES = ZZFeatures.names
TASK = Task(
    name="zz",
    frame=ZZ.frame,
    features=FEATURE_NAMES,
    outputs=("LL",),
    optional_outputs=("LT", "TL", "TT", "LL_error"),
)
