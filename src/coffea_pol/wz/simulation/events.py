"""Simulated W±Z → 3ℓν events as NanoAOD's branches."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.simulation import records
from coffea_pol.diboson.simulation.generator import BornEvents, Generator
from coffea_pol.diboson.simulation.initial_states import QuarkPairs
from coffea_pol.diboson.simulation.recoil import RecoilGenerator
from coffea_pol.diboson.simulation.shower import showered_leptons
from coffea_pol.inputs.record import W_BOSON
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.particles import ELECTRON, MUON
from coffea_pol.simulation import detector
from coffea_pol.storage import trees
from coffea_pol.wz.observables import LMINUS, LPLUS, LW, NEUTRINO
from coffea_pol.wz.pair import WZ
from coffea_pol.wz.simulation.settings import WZSimulationSettings

# The flavours of the W and of the Z, which all have one rate. Identical leptons do not interfere.
FLAVOURS = {
    "eee": (ELECTRON, ELECTRON),
    "eemu": (MUON, ELECTRON),
    "emumu": (ELECTRON, MUON),
    "mumumu": (MUON, MUON),
}
CHARGED = [LW, LPLUS, LMINUS]


def pdg_ids(charge: Array, flavours: Array) -> Array:
    """Return the codes of the bosons and their leptons, (events, 6), from (events, 2) flavours."""
    of_w, of_z = flavours.T
    columns = charge * W_BOSON, 23, -charge * of_w, charge * (of_w + 1), -of_z, of_z
    return np.column_stack(np.broadcast_arrays(*columns))


def measured(
    leptons: Array, codes: Array, met_resolution: Array | float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the measured charged leptons, (events, 3, 4), and MET, (events, 2).

    `leptons` are the true four, and `codes` those of the three charged ones.
    """
    charged = detector.measured(leptons[:, CHARGED], codes, rng)
    lost_to_leptons = (charged - leptons[:, CHARGED]).sum(axis=1)[:, :2]
    recoil = kin.transverse_momenta(leptons.sum(axis=1))
    noise = detector.met_noise(recoil, met_resolution, rng)
    return charged, leptons[:, NEUTRINO, :2] - lost_to_leptons + noise


class WZEvents:
    """Makes batches of events of the settings' channel and state."""

    def __init__(self, settings: WZSimulationSettings, rng: np.random.Generator) -> None:
        chosen = [value for name, value in FLAVOURS.items() if settings.channel in (name, "all")]
        self._flavours = np.array(chosen)
        self._generator: RecoilGenerator | Generator
        if settings.recoil:
            self._generator = RecoilGenerator(WZ, settings.sqrt_s, rng, settings.state)
        else:
            self._generator = Generator(QuarkPairs(WZ), settings.sqrt_s, rng, settings.state)
        self._settings = settings
        self._rng = rng

    def cross_section(self) -> tuple[float, float]:
        """Return the cross section of the chosen channels and its error, in pb."""
        count = len(self._flavours)
        return count * self._generator.cross_section, count * self._generator.cross_section_error

    def batch(self, count: int) -> trees.Batch:
        """Generate this many events, and return their branches."""
        rng = self._rng
        hard = self._generator.generate(count)
        pdg_id = pdg_ids(hard.charge, rng.choice(self._flavours, count))
        leptons = hard.leptons
        truth: trees.Batch
        if isinstance(hard, BornEvents):
            leptons = self._showered(hard) if self._settings.shower else leptons
            truth = {**records.born_ratios(hard), **records.born_records(hard, leptons, pdg_id)}
        else:
            truth = records.boson_record(leptons, pdg_id)
        codes = pdg_id[:, 2:][:, CHARGED]
        charged, met = measured(leptons, codes, self._settings.met_resolution, rng)
        cross_section, _ = self.cross_section()
        return {
            "genWeight": (cross_section * hard.weight).astype(np.float32),
            **detector.isolated_leptons(charged, codes),
            **detector.missing_momentum("MET", met),
            **detector.missing_momentum("GenMET", leptons[:, NEUTRINO]),
            **truth,
        }

    def _showered(self, hard: BornEvents) -> Array:
        """Shower the events as e ν μ⁺μ⁻, since the flavours do not matter and must differ."""
        flavours = np.tile(FLAVOURS["emumu"], (len(hard), 1))
        codes = np.column_stack([hard.partons, pdg_ids(hard.charge, flavours)])
        momenta = records.with_partons(hard, hard.leptons)
        return showered_leptons(momenta, codes, self._settings.sqrt_s, self._rng)
