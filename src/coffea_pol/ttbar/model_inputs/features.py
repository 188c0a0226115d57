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
Group = Callable[[Candidates], Array]


def of_both(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(f"{pairing}_{name}" for pairing in "ab" for name in names)


def _twice(group: Group) -> Group:
    return lambda seen: np.hstack([group(seen), group(seen.swapped())])


def _extremes(seen: Candidates) -> Array:
    eta = kin.pseudorapidities(np.concatenate([seen.jets, seen.leptons], axis=1))
    softest = (np.minimum(*kin.transverse_momenta(p).T) for p in (seen.leptons, seen.jets))
    return np.column_stack([*softest, np.abs(eta).max(axis=1)])


_GROUPS: dict[tuple[str, ...], Group] = {
    of_both(PAIRING_FEATURES): lambda seen: describe_pairings(seen.jets, seen.leptons, seen.met),
    of_both(paper_inputs.MOMENTA): _twice(paper_inputs.momenta),
    of_both(paper_inputs.VARIABLES): _twice(paper_inputs.variables),
    of_both(COARSE_WEIGHTS): _twice(coarse_weights),
    of_both(MASS_BOUNDS): _twice(mass_bounds),
    ("min_pt_lepton", "min_pt_jet", "max_abs_eta"): _extremes,
    # Of two jets alone nothing more is known. The order of the two never depends on it.
    CONTEXT: lambda seen: np.zeros((len(seen), len(CONTEXT)), np.float32),
}
_GROUP_OF = {name: group for group in _GROUPS for name in group}
FEATURE_NAMES = tuple(_GROUP_OF)


class Features(LazyFeatures):
    names = FEATURE_NAMES

    def __init__(self, candidates: Candidates, context: Array | None = None) -> None:
        self.candidates = candidates
        super().__init__({} if context is None else dict(zip(CONTEXT, context.T, strict=True)))

    def _compute(self, name: str) -> dict[str, Array]:
        group = _GROUP_OF[name]
        return dict(zip(group, _GROUPS[group](self.candidates).T, strict=True))
