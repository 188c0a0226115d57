"""Text files of <event> elements, plain or gzipped, read in blocks with every count checked."""

import gzip
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError, ReadError
from coffea_pol.core.limits import EVENT_TEXT_BYTES, HEADER_TEXT_BYTES, MIB

GZIP_MAGIC = b"\x1f\x8b"
# The id of a named weight, in a header or in an event.
WEIGHT_ID = re.compile(rb"""<(?:wgt|weight)\s[^>]*?\bid\s*=\s*['"]\s*([^'"]*?)\s*['"]""")
_BLOCK_BYTES = 4 * MIB
# An event's numbers end where its first tag or comment begins.
_EVENT = re.compile(rb"<event(?:\s[^>]*)?>([^<#]*)")
_END_OF_EVENT = b"</event>"
_FORTRAN_EXPONENTS = bytes.maketrans(b"Dd", b"Ee")


def weight_branch(weight_id: bytes) -> str:
    """The branch that holds a named weight: `LL-12` becomes `LHEWeight_LL_12`."""
    return "LHEWeight_" + re.sub(rb"\W", b"_", weight_id).decode()


@dataclass(frozen=True)
class ParticleRows:
    """`momenta` and `fields` have one row for each particle; `fields` has NanoAOD's names."""

    counts: Array
    momenta: Array
    fields: dict[str, Array]


@dataclass(frozen=True)
class Batch:
    weights: Array
    named_weights: dict[str, Array]
    particles: ParticleRows


@dataclass(frozen=True)
class Block:
    """Whole events. `done` events came before them."""

    path: Path
    text: bytes
    bodies: list[bytes]
    done: int

    @property
    def where(self) -> str:
        return f"{self.path}: events {self.done + 1} to {self.done + len(self.bodies)}"

    def numbers(self) -> tuple[Array, Array, Array]:
        """Every event's leading numbers, and where each event starts and ends among them."""
        # No event holds this number, so it marks where each ends.
        try:
            values = parse_numbers(b" -1.5e300 ".join([*self.bodies, b""]), self.where)
        except InputError:
            for number, body in enumerate(self.bodies, self.done + 1):
                parse_numbers(body, f"{self.path}: event {number}")
            raise
        ends = np.flatnonzero(values == -1.5e300)
        return values, np.concatenate([[0], ends + 1])[:-1].astype(int), ends

    def first_weight_ids(self) -> list[bytes]:
        """Those of its first event."""
        return WEIGHT_ID.findall(self.text.split(_END_OF_EVENT, 1)[0])

    def named_weight(self, weight_id: bytes) -> Array:
        pattern = rb"""<(?:wgt|weight)\s+id\s*=\s*['"]\s*%b\s*['"]\s*>([^<]*)"""
        found = re.findall(pattern % re.escape(weight_id), self.text)
        values = parse_numbers(b" ".join(found), self.where)
        if not len(values) == len(found) == len(self.bodies):
            name = weight_id.decode(errors="replace")
            raise InputError(f"{self.where}: not every event has one weight {name!r}")
        return values


def parse_numbers(text: bytes, where: str) -> Array:
    try:
        return np.array(text.translate(_FORTRAN_EXPONENTS).split(), float)
    except ValueError as error:
        raise InputError(f"{where}: {error!s:.120}") from None


class EventText:
    """`head` is the text up to `end_of_head`, or empty if that never comes."""

    def __init__(self, path: Path, root_tag: bytes, end_of_head: bytes) -> None:
        self._path, self._root_tag = path, root_tag
        self._reads, self._done = self._read(), 0
        self.head, self._pending = self._read_through(b"", end_of_head, first=True)

    def _read(self) -> Iterator[bytes]:
        try:
            with self._path.open("rb") as raw:
                stream = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == GZIP_MAGIC else raw
                while block := stream.read(_BLOCK_BYTES):
                    yield block
        except (OSError, EOFError, zlib.error) as error:
            raise ReadError(f"{self._path}: cannot be read to its end ({error})") from None

    def _read_through(self, text: bytes, tag: bytes, *, first: bool) -> tuple[bytes, bytes]:
        """Read until `tag` is seen, and split after its first or last copy. (b"", rest) if none."""
        most = HEADER_TEXT_BYTES if first else EVENT_TEXT_BYTES
        while tag not in text:
            if len(text) > most:
                raise InputError(
                    f"{self._path}: has no {tag.decode()} in the {most // MIB} MiB after event "
                    f"{self._done}, the most that is supported"
                )
            block = next(self._reads, None)
            if block is None:
                return b"", text
            text += block
        end = (text.find(tag) if first else text.rfind(tag)) + len(tag)
        return text[:end], text[end:]

    def blocks(self) -> Iterator[Block]:
        """One pass over the events. A file without any gives one empty block."""
        closing = b"</%b>" % self._root_tag
        while True:
            text, self._pending = self._read_through(self._pending, _END_OF_EVENT, first=False)
            if not text:
                break
            if self._root_tag in text or b"</init>" in text:
                raise self._joined()
            block = Block(self._path, text, _EVENT.findall(text), self._done)
            if len(block.bodies) != text.count(_END_OF_EVENT):
                raise InputError(f"{block.where}: <event> and </event> tags do not pair up")
            self._done += len(block.bodies)
            yield block
        unread, closed, after = self._pending.partition(closing)
        if b"<" + self._root_tag in after:
            raise self._joined()
        if not closed or b"<event" in unread:
            raise InputError(f"{self._path}: is cut short after {self._done} events")
        if not self._done:
            yield Block(self._path, b"", [], 0)

    def _joined(self) -> InputError:
        return InputError(f"{self._path}: holds several files joined together. Give each.")
