"""A generator's event record, and the leptons, b quarks and MET in it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.kinematics import add, delta_r2, from_pt_eta_phi, mass_of, pt_of
from coffea_pol.physics.particles import ELECTRON, MUON, TAU, Particles

# PDG codes.
BOTTOM = 5
TOP = 6
PHOTON = 22
W_BOSON = 24
NEUTRINOS = (12, 14, 16)


@kernel
def _dress(particles: Particles, wanted: Array, cone: float) -> Particles:
    """Return the wanted electrons and muons, with each wanted photon added to the nearest one.

    A photon that is within the cone of no lepton is dropped.
    """
    flavours = np.abs(particles.pdg_id)
    rows = np.flatnonzero(wanted & ((flavours == ELECTRON) | (flavours == MUON)))
    pt = particles.pt[rows].astype(np.float64)
    eta = particles.eta[rows].astype(np.float64)
    phi = particles.phi[rows].astype(np.float64)
    mass = particles.mass[rows].astype(np.float64)
    offsets = np.zeros_like(particles.offsets)
    for event in range(len(offsets) - 1):
        # The event's leptons are rows[start:stop].
        start = offsets[event]
        stop = start
        while stop < len(rows) and rows[stop] < particles.offsets[event + 1]:
            stop += 1
        offsets[event + 1] = stop
        for photon in range(particles.offsets[event], particles.offsets[event + 1]):
            if particles.pdg_id[photon] != PHOTON or not wanted[photon]:
                continue
            photon_eta = particles.eta[photon]
            photon_phi = particles.phi[photon]
            nearest = -1
            nearest_distance2 = cone * cone
            for lepton in range(start, stop):
                # From the bare lepton, so that the photons' order does not matter.
                bare_eta = particles.eta[rows[lepton]]
                bare_phi = particles.phi[rows[lepton]]
                distance2 = delta_r2(photon_eta, photon_phi, bare_eta, bare_phi)
                if distance2 < nearest_distance2:
                    nearest = lepton
                    nearest_distance2 = distance2
            if nearest < 0:
                continue
            lepton_momentum = from_pt_eta_phi(
                pt[nearest], eta[nearest], phi[nearest], mass[nearest]
            )
            photon_momentum = from_pt_eta_phi(
                np.float64(particles.pt[photon]),
                np.float64(photon_eta),
                np.float64(photon_phi),
                0.0,
            )
            dressed = add(lepton_momentum, photon_momentum)
            pt[nearest] = pt_of(dressed)
            eta[nearest] = math.asinh(dressed[2] / pt[nearest])
            phi[nearest] = math.atan2(dressed[1], dressed[0])
            mass[nearest] = mass_of(dressed)
    return Particles(
        offsets=offsets,
        pt=pt,
        eta=eta,
        phi=phi,
        mass=mass,
        pdg_id=particles.pdg_id[rows],
        index_in_input=particles.index_in_input[rows],
        usable=np.ones(len(rows), np.bool_),
    )


@kernel
def _prompt_neutrinos(particles: Particles, prompt: Array) -> Particles:
    """Thin a record to its prompt neutrinos."""
    offsets = np.zeros_like(particles.offsets)
    rows = np.empty(len(prompt), np.int64)
    found = 0
    for event in range(len(offsets) - 1):
        for i in range(particles.offsets[event], particles.offsets[event + 1]):
            if prompt[i] and particles.usable[i] and abs(particles.pdg_id[i]) in NEUTRINOS:
                rows[found] = i
                found += 1
        offsets[event + 1] = found
    rows = rows[:found]
    return Particles(
        offsets=offsets,
        pt=particles.pt[rows].astype(np.float64),
        eta=particles.eta[rows].astype(np.float64),
        phi=particles.phi[rows].astype(np.float64),
        mass=np.zeros(found),
        pdg_id=particles.pdg_id[rows],
        index_in_input=particles.index_in_input[rows],
        usable=np.ones(found, np.bool_),
    )


@dataclass(frozen=True, kw_only=True)
class GeneratorRecord:
    """The generator's particles in a chunk of events.

    Attributes:
        particles: All of them.
        prompt: Marks the rows of the final particles that come from no hadron and no τ.
        from_tau: Marks the rows of the final particles that come from a prompt τ.
        mothers: Reads each row's mother, as an index within the event that is negative for none.
            It is None where the file has no such links.
    """

    particles: Particles
    prompt: Array
    from_tau: Array
    mothers: Callable[[], Array] | None

    def leptons(self, cone: float, *, with_tau_decays: bool) -> Particles:
        """Return the prompt electrons and muons, dressed with the photons within ΔR < `cone`."""
        wanted = (self.prompt | self.from_tau) if with_tau_decays else self.prompt
        return _dress(self.particles, wanted, cone)

    def bottom_quarks(self) -> Particles:
        """Return the particles with only the final b quarks usable, as an LHE record has them."""
        return self.particles.where(self.prompt & (np.abs(self.particles.pdg_id) == BOTTOM))

    def neutrinos(self) -> Particles:
        """Return the prompt neutrinos alone."""
        return _prompt_neutrinos(self.particles, self.prompt)

    def neutrino_sum(self) -> Array:
        """Sum px and py of the neutrinos that are prompt or from a prompt τ, as (events, 2)."""
        particles = self.particles
        is_neutrino = np.isin(np.abs(particles.pdg_id), NEUTRINOS)
        rows = np.flatnonzero((self.prompt | self.from_tau) & is_neutrino)
        event_of_rows = np.searchsorted(particles.offsets, rows, side="right") - 1
        events = len(particles.offsets) - 1
        pt = particles.pt[rows]
        phi = particles.phi[rows]
        px = np.bincount(event_of_rows, pt * np.cos(phi), events)
        py = np.bincount(event_of_rows, pt * np.sin(phi), events)
        return np.column_stack([px, py]).astype(float)


def two_partons(codes: ak.Array, incoming: ak.Array) -> Array:
    """Give the codes of the first two incoming particles, as (events, 2), and 0 for none."""
    first_two = ak.pad_none(codes[incoming], 2, clip=True)
    return ak.to_numpy(ak.fill_none(first_two, 0))


def hard_process_record(
    particles: Particles, status: Array | None, mothers: Callable[[], Array] | None
) -> GeneratorRecord:
    """Make the record of LHE particles. Old NanoAOD has no status, and only the outgoing ones."""
    is_final = particles.usable if status is None else status == 1
    from_tau = np.zeros_like(is_final) if mothers is None else _from_tau(particles, mothers())
    return GeneratorRecord(
        particles=particles,
        prompt=is_final & ~from_tau,
        from_tau=is_final & from_tau,
        mothers=mothers,
    )


def _from_tau(particles: Particles, mothers: Array) -> Array:
    """Mark the daughters of a τ, and their daughters, as a decay may be written τ → ν W*."""
    counts = np.diff(particles.offsets)
    has_mother = (mothers >= 0) & (mothers < np.repeat(counts, counts))
    first_rows = np.repeat(particles.offsets[:-1], counts)
    mother_rows = np.where(has_mother, first_rows + mothers, 0)
    is_daughter = has_mother & (np.abs(particles.pdg_id[mother_rows]) == TAU)
    is_granddaughter = has_mother & is_daughter[mother_rows]
    return is_daughter | is_granddaughter
