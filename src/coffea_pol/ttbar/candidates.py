"""Two jets, two leptons and MET for each event, and the paper's smearing of them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kinematics import on_shell
from coffea_pol.physics.resolution import smeared
from coffea_pol.ttbar.constants import M_BOTTOM


@dataclass(frozen=True)
class Candidates:
    """Two jets, two leptons and MET for each event, in GeV.

    `jets` and `leptons` (ℓ⁺, then ℓ⁻) are (events, 2, 4); `met` is (events, 2): px, py.
    """

    jets: Array
    leptons: Array
    met: Array

    def __len__(self) -> int:
        return len(self.met)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(jets=self.jets[rows], leptons=self.leptons[rows], met=self.met[rows])

    def swapped(self) -> Self:
        """Return the other pairing. Variables of a pairing put the first jet with ℓ⁺."""
        return replace(self, jets=self.jets[:, ::-1].copy())

    def as_partons(self) -> Self:
        """Give the jets the b quark's mass and the leptons none. No model may see a jet's mass."""
        jets = on_shell(self.jets[..., :3], M_BOTTOM)
        leptons = on_shell(self.leptons[..., :3], 0.0)
        return replace(self, jets=jets, leptons=leptons)

    def finite(self) -> Array:
        """Return a mask of the events in which every component is finite."""
        with np.errstate(invalid="ignore"):
            # `sum` is slow along short axes.
            sums = np.einsum("ijk->i", self.jets + self.leptons) + np.einsum("ij->i", self.met)
        return np.isfinite(sums)


def _mix(bits: Array) -> Array:
    """Scramble 64-bit integers with the finaliser of SplitMix64."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def normal_from(p: Array, seed: int) -> Array:
    """Derive a standard normal number for each particle from its own momentum and the seed.

    Chunking and the order of the events therefore cannot matter.
    """
    from scipy.special import ndtri

    bits = _mix(np.full(p.shape[:-1], seed + 1, np.uint64))
    for axis in range(3):
        bits = _mix(bits + p[..., axis].astype(np.float32).view(np.uint32))
    uniform = ((bits >> np.uint64(12)) + 0.5) / 2**52
    return ndtri(uniform)


def smear_candidates(candidates: Candidates, lepton_ids: Array, seed: int) -> Candidates:
    """Smear the jets and leptons with the paper's resolutions. `lepton_ids` is (events, 2).

    MET takes up the change. With no recoil it is then minus the smeared visible pT.
    """
    jets = smeared(candidates.jets, np.array(5), normal_from(candidates.jets, seed))
    leptons = smeared(candidates.leptons, lepton_ids, normal_from(candidates.leptons, seed))
    gained = (jets - candidates.jets + leptons - candidates.leptons).sum(axis=1)[:, :2]
    return Candidates(jets=jets, leptons=leptons, met=candidates.met - gained)
