"""Simulated ZZ → 4ℓ events as NanoAOD's branches, with Pythia's shower or without."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.particles import ELECTRON, MUON
from coffea_pol.simulation import detector
from coffea_pol.simulation.pythia import beam_partons
from coffea_pol.storage import trees
from coffea_pol.zz.constants import STATES
from coffea_pol.zz.simulation.generator import BornEvents, Generator
from coffea_pol.zz.simulation.settings import ZZSimulationSettings
from coffea_pol.zz.simulation.shower import showered_leptons

# The flavours of both pairs, and the rate against 2e2μ. Identical leptons do not interfere here.
_CHANNELS = {
    "2e2mu": ((ELECTRON, MUON), 1.0),
    "4e": ((ELECTRON, ELECTRON), 0.5),
    "4mu": ((MUON, MUON), 0.5),
}


class ZZEvents:
    """Makes batches of events of the settings' process, channel and state."""

    def __init__(self, settings: ZZSimulationSettings, rng: np.random.Generator) -> None:
        chosen = [value for name, value in _CHANNELS.items() if settings.channel in (name, "all")]
        self._flavours = np.array([flavours for flavours, _ in chosen])
        self._rates = np.array([rate for _, rate in chosen])
        self._generator = Generator(settings.sqrt_s, rng, settings.state, settings.process)
        self._sqrt_s = settings.sqrt_s
        self._shower = settings.shower
        self._rng = rng

    def cross_section(self) -> tuple[float, float]:
        """Return the cross section of the chosen channels and its error, in pb."""
        rate = float(self._rates.sum())
        return rate * self._generator.cross_section, rate * self._generator.cross_section_error

    def batch(self, count: int) -> trees.Batch:
        """Generate this many events, and return their branches."""
        rng = self._rng
        flavours = rng.choice(self._flavours, count, p=self._rates / self._rates.sum())
        hard = self._generator.generate(count)
        leptons = hard.leptons
        if self._shower:
            leptons = showered_leptons(_record(hard, leptons), hard.partons, self._sqrt_s, rng)
        cross_section, _ = self.cross_section()
        return _branches(hard, leptons, flavours, cross_section, rng)


def _record(hard: BornEvents, leptons: Array) -> Array:
    """Return (events, 8, 4) momenta: the incoming partons, the bosons, and these leptons."""
    partons = beam_partons(hard.leptons.sum(axis=1))
    bosons = leptons[:, 0::2] + leptons[:, 1::2]
    return np.concatenate([partons, bosons, leptons], axis=1)


def _branches(
    hard: BornEvents,
    leptons: Array,
    flavours: Array,
    cross_section: float,
    rng: np.random.Generator,
) -> trees.Batch:
    """Build the weights, the measured leptons and both generator records.

    `leptons` are those of `hard`, after any shower. `flavours`, (events, 2), are the pairs'.
    """
    lepton_ids = np.repeat(flavours, 2, axis=1) * [-1, 1, -1, 1]
    pdg_id = np.column_stack([hard.partons, np.full_like(flavours, 23), lepton_ids])
    ratios = zip(STATES, hard.born_ratios.astype(np.float32), strict=True)
    status = np.array([-1, -1, 2, 2, 1, 1, 1, 1])
    mother = np.array([-1, -1, 0, 0, 2, 2, 3, 3])
    measured = detector.measured(leptons, lepton_ids, rng)
    return {
        "genWeight": (cross_section * hard.weight).astype(np.float32),
        **{f"BornPol_{state}": ratio for state, ratio in ratios},
        **detector.isolated_leptons(measured, lepton_ids),
        "GenPart": detector.gen_record(_record(hard, leptons), pdg_id, status, mother),
        "LHEPart": detector.lhe_record(_record(hard, hard.leptons), pdg_id, status, mother),
    }
