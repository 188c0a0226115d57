"""Les Houches event files. pylhe is not used: it loses events from a damaged file silently."""

import math
import re
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from coffea_pol.core.errors import InputError
from coffea_pol.core.kinematics import Array
from coffea_pol.inputs.event_text import (
    WEIGHT_ID,
    Batch,
    Block,
    EventText,
    ParticleRows,
    parse_numbers,
    weight_branch,
)

ROOT_TAG = b"LesHouchesEvents"
_INIT = re.compile(rb"<init(?:\s[^>]*)?>([^<#]*)")
# POWHEG's short form: the values alone, in the order of the header.
_WEIGHT_LIST = re.compile(rb"<weights>([^<]*)")
_HEADER_NUMBERS, _PARTICLE_NUMBERS = 6, 13


class LHEFile:
    """`sqrt_s` is in GeV; `cross_section` and its error, in pb, are those of the <init> block.

    Of the named weights, which may be a thousand, only those in `wanted_branches` are read.
    """

    def __init__(self, path: Path, wanted_branches: Collection[str] = ()) -> None:
        self._text, self._wanted = EventText(path, ROOT_TAG, b"</init>"), wanted_branches
        found = _INIT.findall(self._text.head)
        numbers = parse_numbers(found[-1] if found else b"", f"{path}: the <init> block")
        if len(numbers) < 10 or not 1 <= numbers[9] <= (len(numbers) - 10) // 4:
            raise InputError(f"{path}: its <init> block is missing or incomplete")
        processes = numbers[10 : 10 + 4 * int(numbers[9])].reshape(-1, 4)
        self.sqrt_s = 2 * math.sqrt(abs(numbers[2] * numbers[3]))
        self.cross_section = float(processes[:, 0].sum())
        self.cross_section_error = float(np.linalg.norm(processes[:, 1]))
        self._ids = WEIGHT_ID.findall(self._text.head)

    def batches(self) -> Iterator[Batch]:
        for block in self._text.blocks():
            if not block.done and (first := block.first_weight_ids()):
                self._ids = first
            weights, particles = _parse(block)
            yield Batch(weights, self._named_weights(block), particles)

    def _named_weights(self, block: Block) -> dict[str, Array]:
        wanted = [name for name in self._ids if weight_branch(name) in self._wanted]
        if not (wanted and (lists := _WEIGHT_LIST.findall(block.text))):
            return {weight_branch(name): block.named_weight(name) for name in wanted}
        values = parse_numbers(b" ".join(lists), block.where)
        if len(lists) != len(block.bodies) or len(values) != len(lists) * len(self._ids):
            raise InputError(f"{block.where}: not every event has the weights of the header")
        columns = values.reshape(len(lists), -1).T
        return {weight_branch(name): columns[self._ids.index(name)].copy() for name in wanted}


def _parse(block: Block) -> tuple[Array, ParticleRows]:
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
    fields = {
        "pdgId": rows[:, 0].astype(np.int32),
        "status": rows[:, 1].astype(np.int32),
        "firstMotherIdx": rows[:, 2].astype(np.int32) - 1,
        "mass": rows[:, 10],
        "spin": rows[:, 12].astype(np.int32),
    }
    return numbers[starts + 2], ParticleRows(counts.astype(int), rows[:, 6:10], fields)
