"""Pythia's QCD shower on leading-order events: no QED, underlying event or hadrons."""

import tempfile
from pathlib import Path

import awkward as ak
import numpy as np

from coffea_pol.core import kinematics as kin
from coffea_pol.core.errors import CoffeaPolError, missing_extra
from coffea_pol.core.kinematics import Array

# Two partons, two bosons, then ℓ₁⁺, ℓ₁⁻, ℓ₂⁺, ℓ₂⁻. The shower does not depend on the leptons'
# flavour, so all go in as e⁺e⁻μ⁺μ⁻, which tells them apart afterwards.
_LEPTONS = (-11, 11, -13, 13)
_STATUS = (-1, -1, 2, 2, 1, 1, 1, 1)
_MOTHERS = ((0, 0), (0, 0), (1, 2), (1, 2), (3, 3), (3, 3), (4, 4), (4, 4))
_COLOUR = 501
_BATCH = 2000
_SETTINGS = (
    "Print:quiet = on",
    "Beams:frameType = 4",
    "LesHouches:setLeptonMass = 0",
    "SpaceShower:pTmaxMatch = 1",  # start at the event's scale, m4l
    "SpaceShower:QEDshowerByQ = off",
    "TimeShower:QEDshowerByQ = off",
    "TimeShower:QEDshowerByL = off",
    "PartonLevel:MPI = off",
    "HadronLevel:all = off",
    "Random:setSeed = on",
)


def _write_lhe(path: Path, momenta: Array, parton: Array, sqrt_s: float) -> None:
    partons = np.column_stack([parton, -parton])
    codes = np.column_stack([partons, np.tile([23, 23, *_LEPTONS], (len(parton), 1))])
    lines = np.zeros((*codes.shape, 8))
    lines[..., 0], lines[..., 3:7] = codes, momenta
    lines[:, :2, 1], lines[:, :2, 2] = _COLOUR * (partons > 0), _COLOUR * (partons < 0)
    lines[:, 2:4, 7] = kin.masses(momenta[:, 2:4])
    particles = "".join(
        f"%d {status} {first} {last} %d %d{' %.12e' * 5} 0 9\n"
        for status, (first, last) in zip(_STATUS, _MOTHERS, strict=True)
    )
    beam = sqrt_s / 2
    np.savetxt(
        path,
        np.column_stack([kin.masses(momenta[:, :2].sum(axis=1)), lines.reshape(len(lines), -1)]),
        f"<event>\n8 1 1 %.8e -1 -1\n{particles}</event>",
        header=f'<LesHouchesEvents version="1.0">\n<init>\n2212 2212 {beam} {beam} 0 0 0 0 3 1\n'
        "1 0 1 1\n</init>",
        footer="</LesHouchesEvents>",
        comments="",
    )


def _final_leptons(batch: ak.Array, unshowered: Array) -> Array:
    """An event on which Pythia gives up keeps its momenta."""
    done, leptons = ~ak.to_numpy(ak.is_none(batch)), unshowered.copy()
    particles = ak.flatten(ak.drop_none(batch, axis=0).prt)
    for slot, code in enumerate(_LEPTONS):
        found = particles.p[(particles.status > 0) & (particles.id == code)]
        leptons[done, slot] = np.column_stack([found[axis] for axis in ("px", "py", "pz", "e")])
    return leptons


def showered_leptons(momenta: Array, parton: Array, sqrt_s: float, seed: int) -> Array:
    """(events, 4, 4), from the (events, 8, 4) momenta of the hard process. 0 < seed ≤ 9e8."""
    with missing_extra("sim", "a shower"):
        import pythia8mc

    before = momenta[:, 4:]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "events.lhe"
        _write_lhe(path, momenta, parton, sqrt_s)
        pythia = pythia8mc.Pythia("", False)
        pythia.settings.word("Beams:LHEF", str(path))
        if (
            not all(map(pythia.readString, (*_SETTINGS, f"Random:seed = {seed}")))
            or not pythia.init()
        ):
            raise CoffeaPolError("Pythia could not be started")
        parts = np.split(before, range(_BATCH, len(before), _BATCH))
        after = np.concatenate([_final_leptons(pythia.nextBatch(len(p), "none"), p) for p in parts])
    # The shower only boosts the four leptons. A changed mass would mean that events had slipped.
    if not np.allclose(kin.masses(before.sum(axis=1)), kin.masses(after.sum(axis=1)), rtol=1e-4):
        raise CoffeaPolError("Pythia did not return the events that it was given")
    if (before == after).all(axis=(1, 2)).sum() > 2 + 1e-3 * len(before):
        raise CoffeaPolError("Pythia failed on more than one event in a thousand")
    return after
