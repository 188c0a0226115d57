"""The walk through a generator's record that finds the leptonic decays of the two top quarks.

A side is 0 for t → b ℓ⁺ ν and 1 for t̄ → b̄ ℓ⁻ ν̄. In the kernels, rows first:last of the record are
one event, and `mothers` count from its start. Nothing relies on status codes or on the order of
mothers and daughters, which differ between generators. The scans join their
conditions with & and |, since each further branch would often be mispredicted.
"""

from typing import Any, NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.inputs.record import BOTTOM, NEUTRINOS, PHOTON, TOP, W_BOSON
from coffea_pol.inputs.source import Source
from coffea_pol.physics.kernels import inner_kernel, kernel, vector_kernel
from coffea_pol.physics.kinematics import Vector, add, from_pt_eta_phi, mass_of
from coffea_pol.physics.particles import ELECTRON, MUON, TAU, Particles
from coffea_pol.ttbar.constants import M_TOP

NO_ROW = -1
_SEVERAL_ROWS = -2
_CHARGED_LEPTONS = (ELECTRON, MUON, TAU)
# The photon, the Z and the Higgs boson.
_NEUTRAL_BOSONS = (PHOTON, 23, 25)


class _Record(NamedTuple):
    """A generator's record, as the search for the decays takes it.

    `outgoing` marks the final particles of a hard process that come from no τ. It marks none in a
    showered record.
    """

    particles: Particles
    mothers: Array
    outgoing: Array


class Partons(NamedTuple):
    """A generator's record, with the `Decay` of each event's two sides, as (events, 2, 4)."""

    particles: Particles
    mothers: Array
    decays: Array


class Decay(NamedTuple):
    """The rows of one top's last copy and of its products' first copies, or `NO_ROW`.

    There is no such decay if there is no `lepton`. A record may lack any of the others.
    """

    top: int
    bottom: int
    lepton: int
    neutrino: int


_LEPTON = Decay._fields.index("lepton")


def partons_of(source: Source) -> Partons | None:
    """Read the best record that a chunk has: the showered one, or else the hard process."""
    return source.derived(_read_partons)


def _read_partons(source: Source) -> Partons | None:
    if source.settings.is_data:
        return None
    # At LHE level the jets are the quarks themselves, and the shower has moved GenPart's.
    levels = ["lhe"] if source.level == "lhe" else ["gen", "lhe"]
    levels = [level for level in levels if source.has_partons(level)]
    if not levels:
        return None
    # A showered record that a skim has left without its links shows no decay.
    level = levels[0] if source.record(levels[0]).mothers else levels[-1]
    record = source.record(level)
    mothers = record.mothers() if record.mothers else np.full(len(record.prompt), NO_ROW)
    # A hard process may be written without its resonances. A whole record never is.
    outgoing = record.prompt if level == "lhe" else np.zeros(len(mothers), bool)
    mothers = mothers.astype(np.int32, copy=False)
    decays = _find_decays(_Record(record.particles, mothers, outgoing))
    return Partons(record.particles, mothers, decays)


@inner_kernel
def momentum_of(record: Particles, row: int) -> Vector:
    """Return a row's px, py, pz and E in double precision."""
    return from_pt_eta_phi(
        np.float64(record.pt[row]),
        np.float64(record.eta[row]),
        np.float64(record.phi[row]),
        np.float64(record.mass[row]),
    )


@inner_kernel
def mother_of(mothers: Array, first: int, last: int, row: int) -> int:
    """Return the row of a particle's mother, or `NO_ROW`."""
    return first + mothers[row] if 0 <= mothers[row] < last - first else NO_ROW


@inner_kernel
def _is_neutrino(code: Any) -> Any:
    """Tell whether a code, or each in an array, is a neutrino's and not an antineutrino's."""
    return (code == NEUTRINOS[0]) | (code == NEUTRINOS[1]) | (code == NEUTRINOS[2])


@vector_kernel
def _parent_top(codes: Array, mothers: Array, first: int, last: int, row: int, sign: int) -> int:
    """Find the top that gave this particle, directly or through copies of a W."""
    for _ in range(last - first):  # bounded, since a damaged record may hold a loop
        row = mother_of(mothers, first, last, row)
        if row < 0:
            break
        if codes[row] == sign * TOP:
            return row
        if codes[row] != sign * W_BOSON:
            break
    return NO_ROW


@vector_kernel
def _daughters(codes: Array, mothers: Array, mother: int, code: int) -> tuple[int, int]:
    """Count one event's particles with this mother and code, and give the first one's index.

    With no branch and no index that could be negative, the compiler uses vector instructions.
    """
    count = 0
    earliest = len(codes)
    for i in range(len(codes)):
        descends = (codes[i] == code) & (mothers[i] == mother)
        count += descends
        earliest = min(earliest, i if descends else len(codes))
    return count, earliest


@vector_kernel
def _sister(codes: Array, mothers: Array, first: int, last: int, row: int, code: int) -> int:
    """Find a particle's first sister with this code. Any that radiation adds come later."""
    for i in range(first, last):
        if (codes[i] == code) & (mothers[i] == mothers[row]):
            return i
    return NO_ROW


@vector_kernel
def hardest_daughter(
    record: Particles, mothers: Array, first: int, last: int, row: int, code: int
) -> int:
    """Find a particle's hardest daughter with this code, or `NO_ROW`."""
    count, earliest = _daughters(record.pdg_id[first:last], mothers[first:last], row - first, code)
    daughter = first + earliest if count else NO_ROW
    if count > 1:
        for i in range(daughter + 1, last):
            descends = (record.pdg_id[i] == code) & (mothers[i] == row - first)
            if descends and record.pt[i] > record.pt[daughter]:
                daughter = i
    return daughter


@inner_kernel
def _no_decay() -> Decay:
    return Decay(NO_ROW, NO_ROW, NO_ROW, NO_ROW)


@vector_kernel
def _linked_decay(
    record: Particles, mothers: Array, first: int, last: int, neutrinos: Array, sign: int
) -> Decay:
    """Find the one leptonic decay of a top of this sign, by the links to the mothers.

    The search starts from the rows of the event's `neutrinos`, since a photon too can give a
    charged lepton.
    """
    codes = record.pdg_id
    top = lepton = neutrino = NO_ROW
    for row in neutrinos:
        code = sign * codes[row]
        if code < 0:
            continue
        parent = _parent_top(codes, mothers, first, last, row, sign)
        if parent < 0:
            continue
        sister = _sister(codes, mothers, first, last, row, -sign * (code - 1))
        if sister < 0:
            continue
        if top >= 0:  # as with four tops
            return _no_decay()
        top, lepton, neutrino = parent, sister, row
    if top < 0:
        return _no_decay()
    bottom = hardest_daughter(record, mothers, first, last, top, sign * BOTTOM)
    return Decay(top, bottom, lepton, neutrino)


@inner_kernel
def _only(found: int, row: int) -> int:
    """Add a row to a search that must find just one."""
    return row if found == NO_ROW else _SEVERAL_ROWS


@inner_kernel
def _best_bottom(
    partons: _Record, first: int, last: int, sign: int, lepton: int, neutrino: int
) -> int:
    """Find the outgoing b quark of this sign. Of several, it is the one with the best top mass.

    Without a neutrino nothing tells several apart, and there is `NO_ROW`.
    """
    record = partons.particles
    bottom = NO_ROW
    least_distance = np.inf
    for row in range(first, last):
        if not (partons.outgoing[row] and record.pdg_id[row] == sign * BOTTOM):
            continue
        if neutrino < 0:
            bottom = _only(bottom, row)
            continue
        top = top_momentum(record, Decay(NO_ROW, row, lepton, neutrino))
        distance = abs(mass_of(top) - M_TOP)
        if bottom < 0 or distance < least_distance:
            bottom, least_distance = row, distance
    return max(bottom, NO_ROW)


@inner_kernel
def _decay_by_charge(partons: _Record, first: int, last: int, sign: int) -> Decay:
    """Find a top's decay in a hard process whose links do not show it.

    The process must have one lepton of this charge, and either the top or else one neutrino and a
    b quark. What is known to come from a neutral boson does not count.
    """
    codes = partons.particles.pdg_id
    mothers = partons.mothers
    top = lepton = neutrino = NO_ROW
    for row in range(first, last):
        code = sign * codes[row]
        mother = mother_of(mothers, first, last, row)
        if mother >= 0 and codes[mother] in _NEUTRAL_BOSONS:
            continue
        if code == TOP:
            top = _only(top, row)
        elif code == -TAU or (partons.outgoing[row] and -code in _CHARGED_LEPTONS):
            lepton = _only(lepton, row)
        elif partons.outgoing[row] and _is_neutrino(code):
            neutrino = _only(neutrino, row)
    if lepton < 0 or top == _SEVERAL_ROWS or neutrino == _SEVERAL_ROWS:
        return _no_decay()
    if top >= 0 and top - first in mothers[first:last]:
        # The top's decay is linked, so it gave quarks unless only the neutrino was left out.
        is_its_own = _parent_top(codes, mothers, first, last, lepton, sign) == top
        is_of_a_pair = _sister(codes, mothers, first, last, lepton, -codes[lepton]) >= 0
        if is_of_a_pair or not is_its_own:
            return _no_decay()
    bottom = _best_bottom(partons, first, last, sign, lepton, neutrino)
    if top < 0 and (bottom < 0 or neutrino < 0):
        return _no_decay()
    return Decay(top, bottom, lepton, neutrino)


@kernel
def _link_decays(record: Particles, mothers: Array, neutrinos: Array, decays: Array) -> None:
    """Write the decays that the links show. `neutrinos` has their rows, and a last one beyond."""
    start = 0
    for event in range(len(decays)):
        first, last = record.offsets[event], record.offsets[event + 1]
        stop = start
        while neutrinos[stop] < last:
            stop += 1
        for side in range(2):
            decay = _linked_decay(record, mothers, first, last, neutrinos[start:stop], 1 - 2 * side)
            for field in range(4):
                decays[event, side, field] = decay[field]
        start = stop


@kernel
def _complete_decays(partons: _Record, decays: Array) -> None:
    """Add the decays of a hard process that its links do not show."""
    offsets = partons.particles.offsets
    for event in range(len(decays)):
        first, last = offsets[event], offsets[event + 1]
        for side in range(2):
            if decays[event, side, _LEPTON] < 0 and partons.outgoing[first:last].any():
                decay = _decay_by_charge(partons, first, last, 1 - 2 * side)
                for field in range(4):
                    decays[event, side, field] = decay[field]


def _find_decays(partons: _Record) -> Array:
    """Find the leptonic decays of each event's top and antitop, as `Partons` holds them."""
    record = partons.particles
    is_neutrino = _is_neutrino(np.abs(record.pdg_id))
    neutrinos = np.append(np.flatnonzero(is_neutrino), len(is_neutrino))
    decays = np.empty((len(record.offsets) - 1, 2, 4), np.int64)
    _link_decays(record, partons.mothers, neutrinos, decays)
    if partons.outgoing.any():
        _complete_decays(partons, decays)
    return decays


@inner_kernel
def true_decay(partons: Partons, event: int, side: int) -> Decay:
    """Return the leptonic decay of an event's top (side 0) or antitop (side 1)."""
    rows = partons.decays[event, side]
    return Decay(rows[0], rows[1], rows[2], rows[3])


@inner_kernel
def top_momentum(record: Particles, decay: Decay) -> Vector:
    """Return the top's momentum, from its own row or else as the sum of its products."""
    if decay.top >= 0:
        return momentum_of(record, decay.top)
    w_boson = add(momentum_of(record, decay.lepton), momentum_of(record, decay.neutrino))
    return add(w_boson, momentum_of(record, decay.bottom))
