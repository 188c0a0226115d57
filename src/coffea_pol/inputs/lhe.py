"""Les Houches event files. pylhe is not used: it loses events from a damaged file silently.

With IDWTUP ±3 and ±2 the cross section is the sum of XSECUP, with ±4 the mean weight, and with ±1
the sum of each process's mean weight. Under ±1 and ±2 several processes are reweighted to those.
XSECUP is preferred where it agrees with the mean weight or the weights' sum, where MadGraph's
`event_norm` is `sum` or `unity`, and, with a note, where the weights are near 1, as JHUGen's are.
"""

import math
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.inputs.event_text import (
    WEIGHT_ID,
    EventText,
    ParsedEvents,
    ParticleRows,
    TextBlock,
    parse_numbers,
    weight_branch,
)
from coffea_pol.inputs.lhe_weights import LPRUP, CrossSection, WeightConvention

ROOT_TAG = b"LesHouchesEvents"
_INIT = re.compile(rb"<init(?:\s[^>]*)?>([^<#]*)")
# POWHEG's short form: the values alone, in the order of the header.
_WEIGHT_LIST = re.compile(rb"<weights>([^<]*)")
# In MadGraph's run card.
_SUMMED = re.compile(rb"(?:sum|unity)'?\s*=\s*event_norm")
# A boson of one polarisation: in MadGraph's `generate p p > z{0} z{T}`, or in the input card of
# POWHEG's VV_pol, where only `pol1 4` and `pol2 4` are unpolarised.
_POLARISED = re.compile(
    rb"^[ \t]*(?:generate|add[ \t]+process|decay)\b[^#\n]*\b(?:z|w[+-])\{"
    rb"|^[ \t]*pol[12][ \t]+-?[013]\b",
    re.MULTILINE | re.IGNORECASE,
)

# Places within the lines, under the names of the Les Houches standard.
# The first line of <init>, which one line for each process follows:
_INIT_NUMBERS = 10
_EBMUP1 = 2
_EBMUP2 = 3
_IDWTUP = 8
_NPRUP = 9
_PROCESS_NUMBERS = 4
# The first line of an <event>:
_EVENT_NUMBERS = 6
_NUP = 0
_IDPRUP = 1
_XWGTUP = 2
# The line of a particle:
_PARTICLE_NUMBERS = 13
_IDUP = 0
_ISTUP = 1
_MOTHUP1 = 2
_MOMENTUM = slice(6, 10)
_MASS = 10
_SPINUP = 12


class _Events(NamedTuple):
    """A block's events as they are written: their weights, their processes and their particles."""

    weights: Array
    process_codes: Array
    particles: ParticleRows


class LHEFile:
    """A Les Houches event file, whose events can be read once.

    Attributes:
        sqrt_s: The collision energy in GeV.
        polarised: Whether the generator's card in the header asks for a polarised boson.
        notes: Sentences for the user on how the cross section was found.

    Args:
        path: The file, plain or gzipped.
        wanted_branches: The branches of the named weights to read. A file may have a thousand.
    """

    def __init__(self, path: Path, wanted_branches: Collection[str] = ()) -> None:
        self._path = path
        self._wanted_branches = wanted_branches
        self._text = self._open()
        head = self._text.head
        run, processes = _parse_init(path, head)
        self.sqrt_s = 2 * math.sqrt(abs(run[_EBMUP1] * run[_EBMUP2]))
        self.polarised = bool(_POLARISED.search(head))
        self.notes: set[str] = set()
        self._convention = WeightConvention(
            idwtup=int(run[_IDWTUP]), processes=processes, summed=bool(_SUMMED.search(head))
        )
        self._weight_ids = WEIGHT_ID.findall(head)
        # N, Σw and Σw² of the events so far.
        self._sums = np.zeros(3)
        # With its error. It is set only if the convention mixes processes.
        self._mixed_cross_section = (0.0, 0.0)

    def batches(self) -> Iterator[ParsedEvents]:
        """Yield the events in batches. A file without any gives one empty batch."""
        factors = self._process_factors() if self._convention.mixes_processes else None
        for block in self._text.blocks():
            # The first event shows better than the header which weights the events have.
            if not block.events_before and (weight_ids := block.first_weight_ids()):
                self._weight_ids = weight_ids
            events = _parse_events(block)
            self._sums += _moments(events.weights).sum(axis=0)
            factor: Array | int = 1
            if factors is not None:
                factor = factors[self._process_rows(block, events.process_codes)]
            named_weights = self._named_weights(block)
            yield ParsedEvents(
                weights=factor * events.weights,
                named_weights={name: factor * values for name, values in named_weights.items()},
                particles=events.particles,
            )

    def digest(self) -> str:
        """Hash the file's text. Call it after the last batch."""
        return self._text.digest.hexdigest()

    def cross_section(self) -> tuple[float, float] | None:
        """Return the cross section in pb and its error, if known. Call it after the last batch."""
        if self._convention.mixes_processes:
            value, error = self._mixed_cross_section
        else:
            value, error, _ = self._cross_section_of(self._convention.processes, self._sums)
        return (value, error) if value > 0 else None

    def _open(self) -> EventText:
        return EventText(self._path, ROOT_TAG, end_of_head=b"</init>")

    def _cross_section_of(self, processes: Array, sums: Array) -> CrossSection:
        """Find the cross section of some of the processes, and keep any note on it."""
        cross_section = self._convention.cross_section(processes, sums)
        if cross_section.note:
            self.notes.add(cross_section.note)
        return cross_section

    def _process_rows(self, block: TextBlock, process_codes: Array) -> Array:
        """Find each event's row among the processes of the <init> block."""
        matches = process_codes[:, None] == self._convention.processes[:, LPRUP]
        unlisted = np.flatnonzero(~matches.any(axis=1))
        if unlisted.size:
            raise InputError(
                f"{block.where_event(unlisted[0])} is of the process "
                f"{process_codes[unlisted[0]]:.0f}, which its <init> block does not list"
            )
        return matches.argmax(axis=1)

    def _sums_by_process(self) -> Array:
        """Sum N, Σw and Σw², as (processes, 3), in a pass of its own over the file."""
        sums = np.zeros((len(self._convention.processes), 3))
        for block in self._open().blocks():
            events = _parse_events(block)
            rows = self._process_rows(block, events.process_codes)
            np.add.at(sums, rows, _moments(events.weights))
        return sums

    def _process_factors(self) -> Array:
        """Compute the factor on each process's weights, and set the cross section of the mixture.

        The factors give each process its share, and keep the mean weight at σ.
        """
        processes = self._convention.processes
        sums = self._sums_by_process()
        counts, sumw, _ = sums.T
        values = np.zeros(len(processes))
        errors = np.zeros(len(processes))
        for row in range(len(processes)):
            values[row], errors[row], _ = self._cross_section_of(processes[[row]], sums[row])
        has_events = counts > 0
        is_positive = (values > 0) & (sumw > 0)
        unusable = np.flatnonzero(has_events & ~is_positive)
        if unusable.size:
            raise InputError(
                f"{self._path}: IDWTUP {self._convention.idwtup} needs a positive cross section "
                f"for each process, and {processes[unusable[0], LPRUP]:.0f} has none"
            )
        total = float(values[has_events].sum())
        total_error = float(np.linalg.norm(errors[has_events]))
        self._mixed_cross_section = (total, total_error)
        return values * counts.sum() / np.where(has_events, sumw, 1)

    def _named_weights(self, block: TextBlock) -> dict[str, Array]:
        """Read the wanted named weights by branch, from their own tags or from POWHEG's lists."""
        all_ids = self._weight_ids
        wanted_ids = [name for name in all_ids if weight_branch(name) in self._wanted_branches]
        if not wanted_ids:
            return {}
        lists = _WEIGHT_LIST.findall(block.text)
        if not lists:
            return {weight_branch(name): block.named_weight(name) for name in wanted_ids}
        values = parse_numbers(b" ".join(lists), block.where)
        if len(lists) != len(block.bodies) or len(values) != len(lists) * len(all_ids):
            raise InputError(f"{block.where}: not every event has the weights of the header")
        columns = values.reshape(len(lists), -1).T
        # Copies, so that the unwanted weights do not stay in memory.
        return {weight_branch(name): columns[all_ids.index(name)].copy() for name in wanted_ids}


def _parse_init(path: Path, head: bytes) -> tuple[Array, Array]:
    """Parse the <init> block into its first line, and its processes as (processes, 4)."""
    texts = _INIT.findall(head)
    numbers = parse_numbers(texts[-1] if texts else b"", f"{path}: the <init> block")
    run = numbers[:_INIT_NUMBERS]
    rest = numbers[_INIT_NUMBERS:]
    is_complete = (
        len(run) == _INIT_NUMBERS
        and 1 <= run[_NPRUP] <= len(rest) // _PROCESS_NUMBERS
        and np.isfinite(run[[_EBMUP1, _EBMUP2, _IDWTUP]]).all()
    )
    if not is_complete:
        raise InputError(f"{path}: its <init> block is missing or incomplete")
    processes = rest[: _PROCESS_NUMBERS * int(run[_NPRUP])]
    return run, processes.reshape(-1, _PROCESS_NUMBERS)


def _moments(weights: Array) -> Array:
    """Return 1, w and w², as (events, 3). A weight that is not finite counts as 0."""
    finite_weights = np.where(np.isfinite(weights), weights, 0)
    return finite_weights[:, None] ** np.arange(3)


def _parse_events(block: TextBlock) -> _Events:
    """Parse a block, and check that each event has the particles that it declares."""
    numbers, offsets = block.numbers()
    starts = offsets[:-1]
    counts = np.append(numbers, np.nan)[starts + _NUP]  # the last event may have no number
    miscounted = np.flatnonzero(np.diff(offsets) != _EVENT_NUMBERS + _PARTICLE_NUMBERS * counts)
    if miscounted.size:
        raise InputError(
            f"{block.where_event(miscounted[0])} does not have the particle lines that it declares"
        )
    is_of_particle = np.ones(len(numbers), bool)
    is_of_particle[starts[:, None] + np.arange(_EVENT_NUMBERS)] = False
    rows = numbers[is_of_particle].reshape(-1, _PARTICLE_NUMBERS)
    return _Events(
        weights=numbers[starts + _XWGTUP],
        process_codes=numbers[starts + _IDPRUP],
        particles=_particles(block, counts, rows),
    )


def _particles(block: TextBlock, counts: Array, rows: Array) -> ParticleRows:
    """Convert the numbers of the particle lines, as (rows, 13), to NanoAOD's fields."""
    fits_int32 = np.abs(rows[:, _IDUP : _MOTHUP1 + 1]) < 2**31  # NaN does not
    damaged = np.flatnonzero(~fits_int32.all(axis=1))
    if damaged.size:
        event = int(np.searchsorted(counts.cumsum(), damaged[0], side="right"))
        raise InputError(f"{block.where_event(event)} has a particle without a code or a status")
    fields = {
        "pdgId": rows[:, _IDUP].astype(np.int32),
        "status": rows[:, _ISTUP].astype(np.int32),
        "firstMotherIdx": rows[:, _MOTHUP1].astype(np.int32) - 1,  # the file counts from 1
        "mass": rows[:, _MASS],
        "spin": np.nan_to_num(rows[:, _SPINUP]).clip(-9, 9).astype(np.int32),
    }
    return ParticleRows(counts=counts.astype(int), momenta=rows[:, _MOMENTUM], fields=fields)
