"""Named features of the W's lepton, a neutrino, ℓ⁺ and ℓ⁻."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.features import (
    DerivedFeatures,
    PairFeatures,
    of_boson,
    range_features,
    rest_frame_names,
)
from coffea_pol.inference.model import Task
from coffea_pol.physics import kinematics as kin
from coffea_pol.wz.pair import WZ

# The places of the four leptons.
LW, NEUTRINO, LPLUS, LMINUS = range(4)


def transverse_mass(particles: Array) -> Array:
    """Compute m_T of massless particles, (events, particles, 2 or more), from their px and py."""
    scalar_sum = kin.transverse_momenta(particles).sum(axis=1)
    vector_sum = kin.transverse_momenta(particles.sum(axis=1))
    return np.sqrt(np.maximum(scalar_sum**2 - vector_sum**2, 0))


def _derived_features() -> DerivedFeatures:
    """Return, by name, the functions for the features that are computed only on demand."""
    return {
        "pt_w": of_boson(kin.transverse_momenta, 1),
        "y_w": of_boson(kin.rapidities, 1),
        "pt_z": of_boson(kin.transverse_momenta, 2),
        "y_z": of_boson(kin.rapidities, 2),
        "phi_star_w": lambda f: np.arctan2(f["decay_y_w"], f["decay_x_w"]),
        "phi_star_z": lambda f: np.arctan2(f["decay_y_z"], f["decay_x_z"]),
        "pt_lw": lambda f: kin.transverse_momenta(f.leptons[:, LW]),
        "y_lw": lambda f: kin.rapidities(f.leptons[:, LW]),
        "dy_lw_z": lambda f: np.abs(f["y_lw"] - f["y_z"]),
        "met": lambda f: kin.transverse_momenta(f.leptons[:, NEUTRINO]),
        "nu_pz": lambda f: f.leptons[:, NEUTRINO, 2],
        "mt_w": lambda f: transverse_mass(f.leptons[:, :LPLUS]),
        "mt_wz": lambda f: transverse_mass(f.leptons),
        "m3l": lambda f: kin.masses(f.leptons[:, [LW, LPLUS, LMINUS]].sum(axis=1)),
        **range_features(WZ),
    }


class WZFeatures(PairFeatures):
    """The features of the W's lepton, a neutrino, ℓ⁺ and ℓ⁻, given the W's `charge`."""

    pair = WZ
    derived = _derived_features()
    names = (*rest_frame_names(WZ.names), "sqrt_s", "charge", *derived)


def with_neutrino(leptons: Array, neutrino: Array) -> Array:
    """Put neutrinos, (events, 4), in their place among three charged leptons, (events, 3, 4)."""
    return np.concatenate([leptons[:, :NEUTRINO], neutrino[:, None], leptons[:, NEUTRINO:]], axis=1)


FEATURE_NAMES = WZFeatures.names
WEIGHT_TASK = Task(
    name="wz", frame=WZ.frame, features=FEATURE_NAMES, outputs=("LL", "LT", "TL", "TT")
)
