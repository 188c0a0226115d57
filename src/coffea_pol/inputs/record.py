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

PHOTON, BOTTOM, TOP, W_BOSON = 22, 5, 6, 24
NEUTRINOS = (12, 14, 16)


@kernel
def _dress(p: Particles, wanted: Array, cone: float) -> Particles:
    """The wanted electrons and muons. Each wanted photon joins the nearest one within the cone."""
    is_lepton = wanted & ((np.abs(p.pdg_id) == ELECTRON) | (np.abs(p.pdg_id) == MUON))
    rows = np.flatnonzero(is_lepton)
    pt, eta = p.pt[rows].astype(np.float64), p.eta[rows].astype(np.float64)
    phi, mass = p.phi[rows].astype(np.float64), p.mass[rows].astype(np.float64)
    offsets = np.zeros_like(p.offsets)
    for event in range(len(offsets) - 1):
        first = last = offsets[event]
        while last < len(rows) and rows[last] < p.offsets[event + 1]:
            last += 1
        offsets[event + 1] = last
        for i in range(p.offsets[event], p.offsets[event + 1]):
            if p.pdg_id[i] != PHOTON or not wanted[i]:
                continue
            nearest, distance2 = -1, cone * cone
            for k in range(first, last):
                # From the bare lepton, so that the photons' order does not matter.
                separation2 = delta_r2(p.eta[i], p.phi[i], p.eta[rows[k]], p.phi[rows[k]])
                if separation2 < distance2:
                    nearest, distance2 = k, separation2
            if nearest >= 0:
                k = nearest
                total = add(
                    from_pt_eta_phi(pt[k], eta[k], phi[k], mass[k]),
                    from_pt_eta_phi(
                        np.float64(p.pt[i]), np.float64(p.eta[i]), np.float64(p.phi[i]), 0.0
                    ),
                )
                pt[k], phi[k] = pt_of(total), math.atan2(total[1], total[0])
                eta[k], mass[k] = math.asinh(total[2] / pt[k]), mass_of(total)
    usable = np.ones(len(rows), np.bool_)
    return Particles(offsets, pt, eta, phi, mass, p.pdg_id[rows], p.index_in_input[rows], usable)


@dataclass(frozen=True)
class Record:
    """`prompt` and `from_tau` mark final-state particles. `mothers` reads the mother links
    (an index within the event, negative for none), and is None where the file has none.
    """

    particles: Particles
    prompt: Array
    from_tau: Array
    mothers: Callable[[], Array] | None

    def leptons(self, cone: float, *, with_tau_decays: bool) -> Particles:
        wanted = self.prompt | self.from_tau if with_tau_decays else self.prompt
        return _dress(self.particles, wanted, cone)

    def bottom_quarks(self) -> Particles:
        return self.particles.where(self.prompt & (np.abs(self.particles.pdg_id) == BOTTOM))

    def neutrino_sum(self) -> Array:
        p = self.particles
        events = len(p.offsets) - 1
        rows = np.flatnonzero((self.prompt | self.from_tau) & np.isin(np.abs(p.pdg_id), NEUTRINOS))
        event = np.searchsorted(p.offsets, rows, side="right") - 1
        parts = (p.pt[rows] * trig(p.phi[rows]) for trig in (np.cos, np.sin))
        return np.column_stack([np.bincount(event, part, events) for part in parts]).astype(float)


def two_partons(codes: ak.Array, incoming: ak.Array) -> Array:
    """Give the codes of the first two incoming particles, as (events, 2), and 0 for none."""
    return ak.to_numpy(ak.fill_none(ak.pad_none(codes[incoming], 2, clip=True), 0))


def hard_process_record(
    particles: Particles, status: Array | None, mothers: Callable[[], Array] | None
) -> Record:
    """From LHE particles. Old NanoAOD has no status, and holds only the outgoing ones."""
    final = particles.usable if status is None else status == 1
    from_tau = np.zeros_like(final)
    if mothers is not None:
        links = mothers()
        counts = np.diff(particles.offsets)
        known = (links >= 0) & (links < np.repeat(counts, counts))
        rows = np.where(known, links + np.repeat(particles.offsets[:-1], counts), 0)
        from_tau = known & (np.abs(particles.pdg_id[rows]) == TAU)
        # A decay may be written τ → ν W*.
        from_tau |= known & from_tau[rows]
    return Record(particles, final & ~from_tau, final & from_tau, mothers)
