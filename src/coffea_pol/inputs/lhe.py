"""Les Houches event files, plain or gzipped, read in blocks with every count checked.

pylhe is not used: it loses events from a damaged file without an error.
"""

import gzip
import math
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from coffea_pol.core.errors import InputError
from coffea_pol.core.kinematics import Array

GZIP_MAGIC = b"\x1f\x8b"
_BLOCK_BYTES = 16 * 2**20
_LONGEST_ELEMENT = 128 * 2**20
_INIT = re.compile(rb"<init(?:\s[^>]*)?>([^<#]*)")
# An event's numbers end where its first tag or comment begins.
_EVENT = re.compile(rb"<event(?:\s[^>]*)?>([^<#]*)")
_END_OF_EVENT, _END_OF_FILE = b"</event>", b"</LesHouchesEvents>"
_FORTRAN_EXPONENTS = bytes.maketrans(b"Dd", b"Ee")
_HEADER_NUMBERS, _PARTICLE_NUMBERS = 6, 13


@dataclass(frozen=True)
class Batch:
    """`momenta` and `fields` have one row for each particle; `fields` has NanoAOD's names."""

    weights: Array
    counts: Array
    momenta: Array
    fields: dict[str, Array]


class LHEFile:
    """`sqrt_s` is in GeV; `cross_section` and its error, in pb, are those of the <init> block."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._blocks = self._read_blocks()
        head, self._pending = self._read_through(b"", b"</init>", first=True)
        found = _INIT.findall(head)
        numbers = self._numbers(found[-1], "the <init> block") if found else np.empty(0)
        if len(numbers) < 10 or not 1 <= numbers[9] <= (len(numbers) - 10) // 4:
            raise InputError(f"{path}: its <init> block is missing or incomplete")
        processes = numbers[10 : 10 + 4 * int(numbers[9])].reshape(-1, 4)
        self.sqrt_s = 2 * math.sqrt(abs(numbers[2] * numbers[3]))
        self.cross_section = float(processes[:, 0].sum())
        self.cross_section_error = float(np.linalg.norm(processes[:, 1]))

    def _read_blocks(self) -> Iterator[bytes]:
        try:
            with self._path.open("rb") as raw:
                stream = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == GZIP_MAGIC else raw
                while block := stream.read(_BLOCK_BYTES):
                    yield block
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{self._path}: cannot be read to its end ({error})") from None

    def _read_through(self, text: bytes, tag: bytes, *, first: bool) -> tuple[bytes, bytes]:
        """Read until `tag` is seen, and split after its first or last copy. (b"", rest) if none."""
        while tag not in text:
            if len(text) > _LONGEST_ELEMENT:
                raise InputError(f"{self._path}: no {tag.decode()} in {_LONGEST_ELEMENT >> 20} MiB")
            block = next(self._blocks, None)
            if block is None:
                return b"", text
            text += block
        end = (text.find(tag) if first else text.rfind(tag)) + len(tag)
        return text[:end], text[end:]

    def _numbers(self, text: bytes, where: str) -> Array:
        try:
            return np.array(text.translate(_FORTRAN_EXPONENTS).split(), float)
        except ValueError as error:
            raise InputError(f"{self._path}: {where}: {error}") from None

    def batches(self) -> Iterator[Batch]:
        """One pass over the events. A file without any gives one empty batch."""
        done = 0
        while True:
            text, self._pending = self._read_through(self._pending, _END_OF_EVENT, first=False)
            if not text:
                break
            batch = self._parse(text, done)
            done += len(batch.weights)
            yield batch
        if _END_OF_FILE not in self._pending or _EVENT.search(self._pending):
            raise InputError(f"{self._path}: is cut short after {done} events")
        if not done:
            yield self._parse(b"", 0)

    def _parse(self, text: bytes, done: int) -> Batch:
        if _END_OF_FILE in text or _INIT.search(text):
            raise InputError(f"{self._path}: holds several LHE files joined together. Give each.")
        events = _EVENT.findall(text)
        where = f"events {done + 1} to {done + len(events)}"
        if len(events) != text.count(_END_OF_EVENT):
            raise InputError(f"{self._path}: {where}: <event> and </event> tags do not pair up")
        # No event holds this number, so it marks where each ends.
        numbers = self._numbers(b" -1.5e300 ".join([*events, b""]), where)
        ends = np.flatnonzero(numbers == -1.5e300)
        starts = np.concatenate([[0], ends + 1])[:-1].astype(int)
        counts = numbers[starts]
        expected = _HEADER_NUMBERS + _PARTICLE_NUMBERS * counts
        if (wrong := np.flatnonzero(ends - starts != expected)).size:
            raise InputError(
                f"{self._path}: event {done + wrong[0] + 1} does not have the particle lines "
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
        return Batch(numbers[starts + 2], counts.astype(int), rows[:, 6:10], fields)
