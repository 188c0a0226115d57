"""Les Houches event files. pylhe is not used: it loses events from a damaged file silently."""

import math
import re
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.inputs.event_text import (
    WEIGHT_ID,
    Batch,
    Block,
    EventText,
    ParticleRows,
    parse_numbers,
    weight_branch,
)
from coffea_pol.inputs.lhe_weights import Convention

ROOT_TAG = b"LesHouchesEvents"
_INIT = re.compile(rb"<init(?:\s[^>]*)?>([^<#]*)")
# POWHEG's short form: the values alone, in the order of the header.
_WEIGHT_LIST = re.compile(rb"<weights>([^<]*)")
_SUMMED = re.compile(rb"(?:sum|unity)'?\s*=\s*event_norm")
# A boson of one polarisation: in MadGraph's `generate p p > z{0} z{T}`, or in the input card of
# POWHEG's VV_pol, where only `pol1 4` and `pol2 4` are unpolarised.
_POLARISED = re.compile(
    rb"^[ \t]*(?:generate|add[ \t]+process|decay)\b[^#\n]*\b(?:z|w[+-])\{"
    rb"|^[ \t]*pol[12][ \t]+-?[013]\b",
    re.MULTILINE | re.IGNORECASE,
)
_HEADER_NUMBERS, _PARTICLE_NUMBERS = 6, 13


class LHEFile:
    """`sqrt_s` is in GeV. Of the named weights, which may be a thousand, only those in
    `wanted_branches` are read.
    """

    def __init__(self, path: Path, wanted_branches: Collection[str] = ()) -> None:
        self._path, self._wanted = path, wanted_branches
        self._text = self._open()
        found = _INIT.findall(self._text.head)
        numbers = parse_numbers(found[-1] if found else b"", f"{path}: the <init> block")
        whole = len(numbers) >= 10 and 1 <= numbers[9] <= (len(numbers) - 10) // 4
        if not (whole and np.isfinite(numbers[[2, 3, 8]]).all()):
            raise InputError(f"{path}: its <init> block is missing or incomplete")
        processes = numbers[10 : 10 + 4 * int(numbers[9])].reshape(-1, 4)
        self.sqrt_s = 2 * math.sqrt(abs(numbers[2] * numbers[3]))
        self._convention = Convention(
            int(numbers[8]), processes, bool(_SUMMED.search(self._text.head))
        )
        self.polarised = bool(_POLARISED.search(self._text.head))
        self._ids = WEIGHT_ID.findall(self._text.head)
        self._sums, self._mixed = np.zeros(3), (0.0, 0.0)
        self.notes: set[str] = set()

    def _open(self) -> EventText:
        return EventText(self._path, ROOT_TAG, b"</init>")

    def _cross_section(self, rows: Array, sums: Array) -> tuple[float, float]:
        value, error, note = self._convention.cross_section(rows, sums)
        self.notes |= {note} if note else set()
        return value, error

    def cross_section(self) -> tuple[float, float] | None:
        """In pb, with its error, once the batches are read."""
        convention = self._convention
        found = (
            self._mixed
            if convention.mixes_processes
            else self._cross_section(convention.processes, self._sums)
        )
        return found if found[0] > 0 else None

    def _process_of(self, block: Block, codes: Array) -> Array:
        matches = codes[:, None] == self._convention.processes[:, 3]
        if (wrong := np.flatnonzero(~matches.any(axis=1))).size:
            raise InputError(
                f"{self._path}: event {block.done + wrong[0] + 1} is of the process "
                f"{codes[wrong[0]]:.0f}, which its <init> block does not list"
            )
        return matches.argmax(axis=1)

    def _process_factors(self) -> Array:
        """From a first pass. They give each process its share, and keep the mean weight at σ."""
        processes = self._convention.processes
        sums = np.zeros((len(processes), 3))
        for block in self._open().blocks():
            weights, codes, _ = _parse(block)
            np.add.at(sums, self._process_of(block, codes), _moments(weights))
        values, errors = np.array(
            [self._cross_section(row[None], own) for row, own in zip(processes, sums, strict=True)]
        ).T
        present = sums[:, 0] > 0
        if (wrong := np.flatnonzero(present & ~((values > 0) & (sums[:, 1] > 0)))).size:
            raise InputError(
                f"{self._path}: IDWTUP {self._convention.idwtup} needs a positive cross section "
                f"for each process, and {processes[wrong[0], 3]:.0f} has none"
            )
        self._mixed = float(values[present].sum()), float(np.linalg.norm(errors[present]))
        return values * sums[:, 0].sum() / np.where(present, sums[:, 1], 1)

    def batches(self) -> Iterator[Batch]:
        factors = self._process_factors() if self._convention.mixes_processes else None
        for block in self._text.blocks():
            if not block.done and (first := block.first_weight_ids()):
                self._ids = first
            weights, codes, particles = _parse(block)
            self._sums += _moments(weights).sum(axis=0)
            factor = 1 if factors is None else factors[self._process_of(block, codes)]
            named = {name: factor * w for name, w in self._named_weights(block).items()}
            yield Batch(factor * weights, named, particles)

    def _named_weights(self, block: Block) -> dict[str, Array]:
        wanted = [name for name in self._ids if weight_branch(name) in self._wanted]
        if not (wanted and (lists := _WEIGHT_LIST.findall(block.text))):
            return {weight_branch(name): block.named_weight(name) for name in wanted}
        values = parse_numbers(b" ".join(lists), block.where)
        if len(lists) != len(block.bodies) or len(values) != len(lists) * len(self._ids):
            raise InputError(f"{block.where}: not every event has the weights of the header")
        columns = values.reshape(len(lists), -1).T
        return {weight_branch(name): columns[self._ids.index(name)].copy() for name in wanted}


def _moments(weights: Array) -> Array:
    """(events, 3): 1, w and w². A weight that is not finite counts as 0."""
    return np.where(np.isfinite(weights), weights, 0)[:, None] ** np.arange(3)


def _parse(block: Block) -> tuple[Array, Array, ParticleRows]:
    """The events' weights, their processes and their particles."""
    numbers, starts, ends = block.numbers()
    counts = numbers[starts]
    expected = _HEADER_NUMBERS + _PARTICLE_NUMBERS * counts
    if (wrong := np.flatnonzero(ends - starts != expected)).size:
        raise InputError(
            f"{block.path}: event {block.done + wrong[0] + 1} does not have the particle lines "
            "that it declares"
        )
    is_particle = np.ones(len(numbers), bool)
    is_particle[ends] = is_particle[starts[:, None] + np.arange(_HEADER_NUMBERS)] = False
    rows = numbers[is_particle].reshape(-1, _PARTICLE_NUMBERS)
    if (wrong := np.flatnonzero(~(np.abs(rows[:, :3]) < 2**31).all(axis=1))).size:
        event = block.done + np.searchsorted(counts.cumsum(), wrong[0], side="right") + 1
        raise InputError(f"{block.path}: event {event} has a particle without a code or a status")
    fields = {
        "pdgId": rows[:, 0].astype(np.int32),
        "status": rows[:, 1].astype(np.int32),
        "firstMotherIdx": rows[:, 2].astype(np.int32) - 1,
        "mass": rows[:, 10],
        "spin": np.nan_to_num(rows[:, 12]).clip(-9, 9).astype(np.int32),
    }
    return (
        numbers[starts + 2],
        numbers[starts + 1],
        ParticleRows(counts.astype(int), rows[:, 6:10], fields),
    )
