"""A generator's event record, and the leptons, b quarks and MET in it."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.inputs.branches import flat_numbers, list_offsets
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
def _dress(bare: Particles, photons: Particles, cone: float) -> tuple[Array, Array, Array, Array]:
    """Add each photon to the nearest lepton, and return the leptons' pT, η, φ and mass.

    A photon that is within the cone of no lepton is dropped.
    """
    pt, eta, phi, mass = bare.pt.copy(), bare.eta.copy(), bare.phi.copy(), bare.mass.copy()
    for event in range(len(bare.offsets) - 1):
        for photon in range(photons.offsets[event], photons.offsets[event + 1]):
            photon_eta = photons.eta[photon]
            photon_phi = photons.phi[photon]
            nearest = -1
            nearest_distance2 = cone * cone
            for lepton in range(bare.offsets[event], bare.offsets[event + 1]):
                # From the bare lepton, so that the photons' order does not matter.
                distance2 = delta_r2(photon_eta, photon_phi, bare.eta[lepton], bare.phi[lepton])
                if distance2 < nearest_distance2:
                    nearest = lepton
                    nearest_distance2 = distance2
            if nearest < 0:
                continue
            dressed = add(
                from_pt_eta_phi(pt[nearest], eta[nearest], phi[nearest], mass[nearest]),
                from_pt_eta_phi(photons.pt[photon], photon_eta, photon_phi, 0.0),
            )
            pt[nearest] = pt_of(dressed)
            eta[nearest] = math.asinh(dressed[2] / pt[nearest])
            phi[nearest] = math.atan2(dressed[1], dressed[0])
            mass[nearest] = mass_of(dressed)
    return pt, eta, phi, mass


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

    @functools.cached_property
    def _prompt_particles(self) -> Particles:
        return self.particles.thinned(self.prompt)

    def leptons(self, cone: float, *, with_tau_decays: bool) -> Particles:
        """Return the prompt electrons and muons, dressed with the photons within ΔR < `cone`."""
        if with_tau_decays:
            final = self.particles.thinned(self.prompt | self.from_tau).in_double_precision()
        else:
            final = self._prompt_particles.in_double_precision()
        flavours = np.abs(final.pdg_id)
        bare = final.thinned((flavours == ELECTRON) | (flavours == MUON))
        pt, eta, phi, mass = _dress(bare, final.thinned(flavours == PHOTON), cone)
        return bare._replace(pt=pt, eta=eta, phi=phi, mass=mass)

    def bottom_quarks(self) -> Particles:
        """Return the particles with only the final b quarks usable, as an LHE record has them."""
        return self.particles.where(self.prompt & (np.abs(self.particles.pdg_id) == BOTTOM))

    def neutrinos(self) -> Particles:
        """Return the prompt neutrinos alone."""
        final = self._prompt_particles
        neutrinos = final.thinned(np.isin(np.abs(final.pdg_id), NEUTRINOS))
        return neutrinos._replace(mass=np.zeros_like(neutrinos.mass))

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


def two_partons(codes: ak.Array, status: ak.Array, incoming: Sequence[int]) -> Array:
    """Give the codes of the first two particles with an `incoming` status, as (events, 2).

    An event with fewer has 0 for the rest.
    """
    rows = np.flatnonzero(np.isin(flat_numbers(status, "a particle's status"), incoming))
    starts = np.searchsorted(rows, list_offsets(status))
    places = starts[:-1, None] + np.arange(2)
    padded = np.append(flat_numbers(codes, "a particle's code")[rows], 0)
    return padded[np.where(places < starts[1:, None], places, -1)]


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
