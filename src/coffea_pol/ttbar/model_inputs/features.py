"""Every feature that a tt̄ model may name. Each group is computed when it is first asked for.

Pairing `a` puts the first jet with ℓ⁺, and `b` puts it with ℓ⁻.
"""

from collections.abc import Callable, Sequence

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.features import LazyFeatures
from coffea_pol.physics import kinematics as kin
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


def _extremes(candidates: Candidates) -> Array:
    """Compute the softer lepton's pT, the softer jet's pT, and the largest |η| of all four."""
    lepton_pt = kin.transverse_momenta(candidates.leptons)
    jet_pt = kin.transverse_momenta(candidates.jets)
    eta = kin.pseudorapidities(np.concatenate([candidates.jets, candidates.leptons], axis=1))
    return np.column_stack(
        [np.minimum(*lepton_pt.T), np.minimum(*jet_pt.T), np.abs(eta).max(axis=1)]
    )


def _lepton_eta(candidates: Candidates) -> Array:
    """Compute the larger |η| of the two leptons."""
    eta = np.abs(kin.pseudorapidities(candidates.leptons))
    return np.maximum(*eta.T)[:, None]


def _no_context(candidates: Candidates) -> Array:
    """Return zeros: of two jets alone nothing more is known. Their order never depends on it."""
    return np.zeros((len(candidates), len(CONTEXT)), np.float32)


_GROUPS: dict[tuple[str, ...], Group] = {
    of_both(PAIRING_FEATURES): _pairing_features,
    of_both(paper_inputs.MOMENTA): _for_both_pairings(paper_inputs.momenta),
    of_both(paper_inputs.VARIABLES): _for_both_pairings(paper_inputs.variables),
    of_both(COARSE_WEIGHTS): _for_both_pairings(coarse_weights),
    of_both(MASS_BOUNDS): _for_both_pairings(mass_bounds),
    ("min_pt_lepton", "min_pt_jet", "max_abs_eta"): _extremes,
    ("max_abs_eta_lepton",): _lepton_eta,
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
