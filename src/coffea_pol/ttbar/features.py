"""Every feature that a tt̄ model may name. Each group is computed when it is first asked for.

Pairing `a` puts the first jet with ℓ⁺, and `b` puts it with ℓ⁻.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from coffea_pol.core import kinematics as kin
from coffea_pol.core.kinematics import Array
from coffea_pol.ttbar import paper_inputs
from coffea_pol.ttbar.candidates import Candidates
from coffea_pol.ttbar.coarse_weights import COARSE_WEIGHTS, coarse_weights
from coffea_pol.ttbar.jet_pairs import CONTEXT
from coffea_pol.ttbar.mass_bounds import MASS_BOUNDS, mass_bounds
from coffea_pol.ttbar.observables import PAIRING_FEATURES, describe_pairings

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
_PLACES = {name: (group, column) for group in _GROUPS for column, name in enumerate(group)}
FEATURE_NAMES = tuple(_PLACES)


class Features(Mapping[str, Array]):
    def __init__(self, candidates: Candidates, context: Array | None = None) -> None:
        self.candidates = candidates
        self._tables = {} if context is None else {CONTEXT: context}

    def _table(self, group: tuple[str, ...]) -> Array:
        if group not in self._tables:
            with np.errstate(all="ignore"):
                self._tables[group] = _GROUPS[group](self.candidates)
        return self._tables[group]

    def __getitem__(self, name: str) -> Array:
        group, column = _PLACES[name]
        return self._table(group)[:, column]

    def __iter__(self) -> Iterator[str]:
        return iter(_PLACES)

    def __len__(self) -> int:
        return len(_PLACES)

    def matrix(self, names: tuple[str, ...]) -> Array:
        """(events, names), in float32."""
        if names in _GROUPS:
            return self._table(names)
        return np.ascontiguousarray(np.array([self[name] for name in names], np.float32).T)
