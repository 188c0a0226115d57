"""Simulated ZZ → 4ℓ events as NanoAOD's branches, with Pythia's shower or without."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.simulation import records
from coffea_pol.diboson.simulation.generator import Generator
from coffea_pol.diboson.simulation.settings import MET_RESOLUTION
from coffea_pol.diboson.simulation.shower import showered_leptons
from coffea_pol.physics.kinematics import transverse_momenta
from coffea_pol.physics.particles import ELECTRON, MUON
from coffea_pol.simulation import detector
from coffea_pol.storage import trees
from coffea_pol.zz.simulation.initial_states import initial_state
from coffea_pol.zz.simulation.settings import ZZSimulationSettings

_BOSONS = (23, 23)
# The shower does not depend on the leptons' flavours, and needs to tell them apart.
_IN_SHOWER = (*_BOSONS, -11, 11, -13, 13)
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
        initial = initial_state(settings.process)
        self._generator = Generator(initial, settings.sqrt_s, rng, settings.state)
        self._sqrt_s = settings.sqrt_s
        self._shower = settings.shower
        self._rng = rng
        (self._met_rng,) = rng.spawn(1)

    def cross_section(self) -> tuple[float, float]:
        """Return the cross section of the chosen channels and its error, in pb."""
        rate = float(self._rates.sum())
        return rate * self._generator.cross_section, rate * self._generator.cross_section_error

    def _met(self, leptons: Array, measured: Array, codes: Array) -> Array:
        """Measure MET, by which these events pass for WZ when one lepton is lost."""
        is_lost = (np.abs(codes) == MUON) & ~detector.is_seen_muon(measured, codes)
        missing = (leptons - measured * ~is_lost[..., None]).sum(axis=1)[:, :2]
        recoil = transverse_momenta(leptons.sum(axis=1))
        return missing + detector.met_noise(recoil, MET_RESOLUTION, self._met_rng)

    def batch(self, count: int) -> trees.Batch:
        """Generate this many events, and return their branches."""
        rng = self._rng
        flavours = rng.choice(self._flavours, count, p=self._rates / self._rates.sum())
        hard = self._generator.generate(count)
        leptons = hard.leptons
        if self._shower:
            codes = np.column_stack([hard.partons, np.tile(_IN_SHOWER, (count, 1))])
            momenta = records.with_partons(hard, leptons)
            leptons = showered_leptons(momenta, codes, self._sqrt_s, rng)
        lepton_ids = np.repeat(flavours, 2, axis=1) * [-1, 1, -1, 1]
        pdg_id = np.column_stack([np.tile(_BOSONS, (count, 1)), lepton_ids])
        measured = detector.measured(leptons, lepton_ids, rng)
        cross_section, _ = self.cross_section()
        return {
            "genWeight": (cross_section * hard.weight).astype(np.float32),
            **records.born_ratios(hard),
            **detector.isolated_leptons(measured, lepton_ids),
            **detector.missing_momentum("MET", self._met(leptons, measured, lepton_ids)),
            **records.born_records(hard, leptons, pdg_id),
        }
