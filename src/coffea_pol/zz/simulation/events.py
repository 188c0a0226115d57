"""Simulated q q̄ → ZZ → 4ℓ events as NanoAOD's branches, with Pythia's shower or without."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.particles import ELECTRON, MUON
from coffea_pol.simulation import detector
from coffea_pol.simulation.pythia import beam_partons
from coffea_pol.storage import trees
from coffea_pol.zz.constants import STATES
from coffea_pol.zz.simulation.generator import Events, Generator
from coffea_pol.zz.simulation.shower import showered_leptons

# The flavours of both pairs, and the rate against 2e2μ. Identical leptons do not interfere here.
_CHANNELS = {
    "2e2mu": ((ELECTRON, MUON), 1.0),
    "4e": ((ELECTRON, ELECTRON), 0.5),
    "4mu": ((MUON, MUON), 0.5),
}


class ZZEvents:
    def __init__(
        self, sqrt_s: float, channel: str, state: str | None, shower: bool, rng: np.random.Generator
    ) -> None:
        chosen = [value for name, value in _CHANNELS.items() if channel in (name, "all")]
        self._flavours, self._rates = (np.array(column) for column in zip(*chosen, strict=True))
        self._generator = Generator(sqrt_s, rng, state)
        self._sqrt_s, self._shower, self._rng = sqrt_s, shower, rng

    def cross_section(self) -> tuple[float, float]:
        """In pb, with its error."""
        rate = float(self._rates.sum())
        return rate * self._generator.cross_section, rate * self._generator.cross_section_error

    def batch(self, count: int) -> trees.Batch:
        rng = self._rng
        pairs = rng.choice(self._flavours, count, p=self._rates / self._rates.sum())
        hard = self._generator.generate(count)
        leptons = hard.leptons
        if self._shower:
            leptons = showered_leptons(_record(hard, leptons), hard.parton, self._sqrt_s, rng)
        return _branches(hard, leptons, pairs, self.cross_section()[0], rng)


def _record(hard: Events, leptons: Array) -> Array:
    """The incoming partons of the hard process, then the bosons and these leptons."""
    partons = beam_partons(hard.leptons.sum(axis=1))
    return np.concatenate([partons, leptons[:, 0::2] + leptons[:, 1::2], leptons], axis=1)


def _branches(
    hard: Events,
    leptons: Array,
    pairs: Array,
    cross_section: float,
    rng: np.random.Generator,
) -> trees.Batch:
    """`leptons` are those of `hard`, after any shower."""
    codes = np.repeat(pairs, 2, axis=1) * [-1, 1, -1, 1]
    pdg_id = np.column_stack([hard.parton, -hard.parton, np.full_like(pairs, 23), codes])
    ratios = zip(STATES, hard.born_ratios.astype(np.float32), strict=True)
    status, mother = np.array([[-1, -1, 2, 2, 1, 1, 1, 1], [-1, -1, 0, 0, 2, 2, 3, 3]])
    return {
        "genWeight": (cross_section * hard.weight).astype(np.float32),
        **{f"BornPol_{state}": ratio for state, ratio in ratios},
        **detector.isolated_leptons(detector.measured(leptons, codes, rng), codes),
        "GenPart": detector.gen_record(_record(hard, leptons), pdg_id, status, mother),
        "LHEPart": detector.lhe_record(_record(hard, hard.leptons), pdg_id, status, mother),
    }
