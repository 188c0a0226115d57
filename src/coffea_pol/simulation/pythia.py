"""Handing hard processes to Pythia, through a Les Houches file."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import CoffeaPolError, missing_extra
from coffea_pol.physics import kinematics as kin

# The first tag of a colour line, by the Les Houches custom.
COLOUR = 501
_EVENTS_PER_BATCH = 1000
_COMMON_SETTINGS = ("Print:quiet = on", "Random:setSeed = on")
# For events that go to a detector. A π⁰ is measured as its photons would be.
HADRON_SETTINGS = ("111:mayDecay = off", "ParticleDecays:limitTau0 = on", "Check:event = off")


class HardProcess(NamedTuple):
    """Events to shower. The first two particles of each are the incoming ones.

    Attributes:
        momenta: (events, particles, 4), in GeV.
        pdg_id: (events, particles).
        colours: (events, particles, 2), the tags of the colour and anticolour lines, or 0.
        status: Each particle's Les Houches status, alike in all events.
        mothers: Each particle's first and last mother, counted from 1, alike in all events.
        scale: (events,), the scale of the hard process in GeV.
    """

    momenta: Array
    pdg_id: Array
    colours: Array
    status: Sequence[int]
    mothers: Sequence[tuple[int, int]]
    scale: Array


class Shower(NamedTuple):
    """Pythia's records as flat buffers. Event i owns rows offsets[i]:offsets[i + 1].

    Final particles have a positive `status`, and `mother` counts from the start of the event.
    """

    offsets: Array
    momenta: Array
    pdg_id: Array
    status: Array
    mother: Array

    @classmethod
    def of_records(cls, records: ak.Array) -> "Shower":
        """Flatten a batch of Pythia's records. An event on which it gave up is empty."""
        counts = ak.to_numpy(ak.fill_none(ak.num(records), 0))
        flat = ak.flatten(records)
        components = [ak.to_numpy(flat.p[axis]) for axis in ("px", "py", "pz", "e")]
        return cls(
            offsets=np.concatenate([[0], np.cumsum(counts)]),
            momenta=np.column_stack(components),
            pdg_id=ak.to_numpy(flat["id"]),
            status=ak.to_numpy(flat["status"]),
            mother=ak.to_numpy(flat["mother1"]),
        )


def beam_partons(total: Array) -> Array:
    """Return the massless partons along +z and −z, (events, 2, 4), that sum to `total`."""
    beams = np.array([[0, 0, 1, 1], [0, 0, -1, 1]])
    return 0.5 * (total @ beams.T)[..., None] * beams


def _write_lhe(path: Path, hard: HardProcess, sqrt_s: float) -> None:
    """Write the events, with unit weights, as a Les Houches file of proton collisions."""
    mass = kin.masses(hard.momenta)
    particles = np.dstack([hard.pdg_id, hard.colours, hard.momenta, np.where(mass < 1, 0, mass)])
    # Each event is one row of numbers, which one format of many lines spreads out.
    numbers = np.column_stack([hard.scale, particles.reshape(len(particles), -1)])
    particle_formats = "".join(
        f"%d {status} {first} {last} %d %d{' %.12e' * 5} 0 9\n"
        for status, (first, last) in zip(hard.status, hard.mothers, strict=True)
    )
    event_format = f"<event>\n{len(hard.status)} 1 1 %.8e -1 -1\n{particle_formats}</event>"
    beam_energy = sqrt_s / 2
    header = (
        '<LesHouchesEvents version="1.0">\n<init>\n'
        f"2212 2212 {beam_energy} {beam_energy} 0 0 0 0 3 1\n"
        "1 0 1 1\n</init>"
    )
    np.savetxt(
        path, numbers, event_format, header=header, footer="</LesHouchesEvents>", comments=""
    )


def started(settings: Sequence[str], rng: np.random.Generator, lhe: Path | None = None) -> Any:
    """Start Pythia with these commands and a seed from `rng`, on a Les Houches file if given."""
    with missing_extra("sim", "a shower"):
        import pythia8mc

    pythia = pythia8mc.Pythia("", False)
    seed = int(rng.integers(1, 900_000_000))
    commands = [*_COMMON_SETTINGS, *settings, f"Random:seed = {seed}"]
    if lhe is not None:
        pythia.settings.word("Beams:LHEF", str(lhe))
        commands.append("Beams:frameType = 4")
    understood = all(pythia.readString(command) for command in commands)
    if not understood or not pythia.init():
        raise CoffeaPolError("Pythia could not be started")
    return pythia


def showered(
    hard: HardProcess, sqrt_s: float, settings: Sequence[str], rng: np.random.Generator
) -> Iterator[tuple[slice, ak.Array]]:
    """Shower the events in batches, and yield each batch's rows with Pythia's records.

    `settings` are Pythia's commands. The record of an event on which it gives up is None.
    """
    count = len(hard.scale)
    failed = 0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "events.lhe"
        _write_lhe(path, hard, sqrt_s)
        pythia = started(settings, rng, path)
        for start in range(0, count, _EVENTS_PER_BATCH):
            rows = slice(start, min(start + _EVENTS_PER_BATCH, count))
            batch = pythia.nextBatch(rows.stop - start, "none")
            succeeded = ~ak.to_numpy(ak.is_none(batch))
            failed += (~succeeded).sum()
            if failed > 2 + 1e-3 * count:
                raise CoffeaPolError("Pythia failed on more than one event in a thousand")
            sent_mass = kin.masses(hard.momenta[rows, :2].sum(axis=1))[succeeded]
            returned_mass = ak.to_numpy(ak.drop_none(batch.info.mHat))
            if not np.allclose(returned_mass, sent_mass, rtol=1e-4):
                raise CoffeaPolError("Pythia did not return the events that it was given")
            yield rows, batch.prt
