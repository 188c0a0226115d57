"""Handing hard processes to Pythia, through a Les Houches file."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import CoffeaPolError, missing_extra
from coffea_pol.physics import kinematics as kin

COLOUR = 501
_BATCH = 1000


class HardProcess(NamedTuple):
    """Arrays are (events, particles, ...). `status` and `mothers` are the same in every event.

    The first two particles are the incoming ones, and `mothers` count from 1.
    """

    momenta: Array
    pdg_id: Array
    colours: Array
    status: Sequence[int]
    mothers: Sequence[tuple[int, int]]
    scale: Array


def beam_partons(total: Array) -> Array:
    """(events, 2, 4): the massless partons, along +z and −z, that make this momentum."""
    beams = np.array([[0, 0, 1, 1], [0, 0, -1, 1]])
    return 0.5 * (total @ beams.T)[..., None] * beams


def _write_lhe(path: Path, hard: HardProcess, sqrt_s: float) -> None:
    mass = kin.masses(hard.momenta)
    lines = np.dstack([hard.pdg_id, hard.colours, hard.momenta, np.where(mass < 1, 0, mass)])
    particles = "".join(
        f"%d {status} {first} {last} %d %d{' %.12e' * 5} 0 9\n"
        for status, (first, last) in zip(hard.status, hard.mothers, strict=True)
    )
    beam = sqrt_s / 2
    np.savetxt(
        path,
        np.column_stack([hard.scale, lines.reshape(len(lines), -1)]),
        f"<event>\n{len(hard.status)} 1 1 %.8e -1 -1\n{particles}</event>",
        header=f'<LesHouchesEvents version="1.0">\n<init>\n2212 2212 {beam} {beam} 0 0 0 0 3 1\n'
        "1 0 1 1\n</init>",
        footer="</LesHouchesEvents>",
        comments="",
    )


def showered(
    hard: HardProcess, sqrt_s: float, settings: Sequence[str], rng: np.random.Generator
) -> Iterator[tuple[slice, ak.Array]]:
    """Pythia's records, a few events at a time. An event on which it gives up is None."""
    with missing_extra("sim", "a shower"):
        import pythia8mc

    seed, count, failed = int(rng.integers(1, 900_000_000)), len(hard.scale), 0
    always = "Print:quiet = on", "Beams:frameType = 4", "Random:setSeed = on"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "events.lhe"
        _write_lhe(path, hard, sqrt_s)
        pythia = pythia8mc.Pythia("", False)
        pythia.settings.word("Beams:LHEF", str(path))
        lines = *always, *settings, f"Random:seed = {seed}"
        if not all(map(pythia.readString, lines)) or not pythia.init():
            raise CoffeaPolError("Pythia could not be started")
        for start in range(0, count, _BATCH):
            rows = slice(start, min(start + _BATCH, count))
            batch = pythia.nextBatch(rows.stop - start, "none")
            done = ~ak.to_numpy(ak.is_none(batch))
            failed += (~done).sum()
            if failed > 2 + 1e-3 * count:
                raise CoffeaPolError("Pythia failed on more than one event in a thousand")
            mass = kin.masses(hard.momenta[rows, :2].sum(axis=1))[done]
            if not np.allclose(ak.to_numpy(ak.drop_none(batch.info.mHat)), mass, rtol=1e-4):
                raise CoffeaPolError("Pythia did not return the events that it was given")
            yield rows, batch.prt
