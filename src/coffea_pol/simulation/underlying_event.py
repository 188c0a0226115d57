"""Underlying events from a pool, at a small part of the cost of making one for each event."""

from typing import NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics import kinematics as kin
from coffea_pol.simulation.particle_level import RADIUS, ParticleLevel, final_state, sum_around
from coffea_pol.simulation.pythia import HADRON_SETTINGS, Shower, started
from coffea_pol.simulation.rows import Rows

# Cones fall anywhere in an event, so each event of the pool offers about a hundred distinct ones.
_POOL_SIZE = 300
# A hard collision that leaves nothing to see: Z → ν ν̄, with no radiation from the beams.
_SETTINGS = (
    "WeakSingleBoson:ffbar2gmZ = on",
    "PhaseSpace:mHatMin = 80",
    "23:onMode = off",
    "23:onIfAny = 12",
    "PartonLevel:ISR = off",
    *HADRON_SETTINGS,
)


class UnderlyingEvents(NamedTuple):
    """The visible particles of Pythia's multiple interactions and beam remnants, in some events."""

    particles: Rows
    events: int

    @classmethod
    def generate(cls, sqrt_s: float, rng: np.random.Generator) -> "UnderlyingEvents":
        """Make a pool with Pythia's default tune, at this collision energy in GeV."""
        pythia = started((*_SETTINGS, f"Beams:eCM = {sqrt_s}"), rng)
        records = pythia.nextBatch(_POOL_SIZE, "none").prt
        visible, _ = final_state(Shower.of_records(records))
        return cls(particles=visible, events=_POOL_SIZE)

    def _in_cones(self, centres: Rows, chosen: Array, values: Array) -> Array:
        """Sum the particles' `values` around each centre, in the event `chosen` for its own."""
        in_pool = centres._replace(event=chosen[centres.event])
        return sum_around(in_pool, self.particles, values, RADIUS, self.events)

    def added_to(
        self, true: ParticleLevel, strength: Array, rng: np.random.Generator
    ) -> ParticleLevel:
        """Lay an event of the pool, times its `strength`, under each event's jets and leptons.

        Soft particles hardly move the edge of an anti-kT jet (arXiv:0802.1189). So each jet takes
        what lies in its cone in η and φ, and nothing is clustered again.
        """
        chosen = rng.integers(self.events, size=true.events)
        momenta = self.particles.momenta
        in_jets = self._in_cones(true.jets, chosen, momenta) * strength[true.jets.event, None]
        pt = kin.transverse_momenta(momenta)
        near_leptons = self._in_cones(true.leptons, chosen, pt[:, None])[:, 0]
        near_leptons *= strength[true.leptons.event]
        return true._replace(
            jets=true.jets._replace(momenta=true.jets.momenta + in_jets),
            isolation=true.isolation + near_leptons / kin.transverse_momenta(true.leptons.momenta),
        )
