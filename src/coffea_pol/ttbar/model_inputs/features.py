"""Every feature that a tt̄ model may name. Each group is computed when it is first asked for.

Pairing `a` puts the first jet with ℓ⁺, and `b` puts it with ℓ⁻.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.features import LazyFeatures
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.kernels import inner_kernel, kernel
from coffea_pol.ttbar.candidates import Candidates
from coffea_pol.ttbar.jet_pairs import CONTEXT
from coffea_pol.ttbar.model_inputs import paper_inputs
from coffea_pol.ttbar.model_inputs.coarse_weights import COARSE_WEIGHTS, coarse_weights
from coffea_pol.ttbar.model_inputs.mass_bounds import MASS_BOUNDS, mass_bounds
from coffea_pol.ttbar.model_inputs.observables import PAIRING_FEATURES, describe_pairings

FRAME = "laboratory"
# Computes several features at once, as (events, features).
Group = Callable[[Candidates], Array]


def of_both(names: Sequence[str]) -> tuple[str, ...]:
    """Return the names with the prefix of pairing `a`, and then with that of `b`."""
    return tuple(f"{pairing}_{name}" for pairing in "ab" for name in names)


def _for_both_pairings(group: Group) -> Group:
    """Extend a group for the pairing as given to both pairings, in the order of `of_both`."""
    return lambda candidates: np.hstack([group(candidates), group(candidates.swapped())])


def _pairing_features(candidates: Candidates) -> Array:
    """Compute PAIRING_FEATURES for both pairings."""
    return describe_pairings(candidates.jets, candidates.leptons, candidates.met)


@kernel
def _of_extremes(jets: Array, leptons: Array) -> Array:
    """Compute the softer lepton's and jet's pT, and the largest |η| of all and of leptons."""
    out = np.empty((len(jets), 4))
    for i in range(len(jets)):
        lepton_pt, lepton_slope = _softest_and_steepest(leptons[i])
        jet_pt, jet_slope = _softest_and_steepest(jets[i])
        out[i, 0] = lepton_pt
        out[i, 1] = jet_pt
        out[i, 2] = math.asinh(np.maximum(lepton_slope, jet_slope))
        out[i, 3] = math.asinh(lepton_slope)
    return out


@inner_kernel
def _softest_and_steepest(momenta: Array) -> tuple[float, float]:
    """Compute the smaller pT of two momenta, and the larger |pz| / pT, which is 0 without pT."""
    pt_1 = kin.pt_of(kin.as_vector(momenta[0]))
    pt_2 = kin.pt_of(kin.as_vector(momenta[1]))
    slope_1 = abs(momenta[0, 2]) / pt_1 if pt_1 != 0 else 0.0
    slope_2 = abs(momenta[1, 2]) / pt_2 if pt_2 != 0 else 0.0
    return np.minimum(pt_1, pt_2), np.maximum(slope_1, slope_2)


def _extremes(candidates: Candidates) -> Array:
    return _of_extremes(candidates.jets, candidates.leptons)


def _no_context(candidates: Candidates) -> Array:
    """Return zeros: of two jets alone nothing more is known. Their order never depends on it."""
    return np.zeros((len(candidates), len(CONTEXT)), np.float32)


_GROUPS: dict[tuple[str, ...], Group] = {
    of_both(PAIRING_FEATURES): _pairing_features,
    of_both(paper_inputs.MOMENTA): _for_both_pairings(paper_inputs.momenta),
    of_both(paper_inputs.VARIABLES): _for_both_pairings(paper_inputs.variables),
    of_both(COARSE_WEIGHTS): _for_both_pairings(coarse_weights),
    of_both(MASS_BOUNDS): _for_both_pairings(mass_bounds),
    ("min_pt_lepton", "min_pt_jet", "max_abs_eta", "max_abs_eta_lepton"): _extremes,
    CONTEXT: _no_context,
}
_GROUP_OF = {name: group for group in _GROUPS for name in group}
FEATURE_NAMES = tuple(_GROUP_OF)


class PairingFeatures(LazyFeatures):
    """The features of candidates, by name. `context`, (events, CONTEXT), is that of `JetPairs`."""

    names = FEATURE_NAMES

    def __init__(self, candidates: Candidates, context: Array | None = None) -> None:
        self.candidates = candidates
        known = {} if context is None else dict(zip(CONTEXT, context.T, strict=True))
        super().__init__(known)

    def _compute(self, name: str) -> dict[str, Array]:
        group_names = _GROUP_OF[name]
        values = _GROUPS[group_names](self.candidates)
        return dict(zip(group_names, values.T, strict=True))
