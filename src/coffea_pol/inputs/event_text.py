"""Text files of <event> elements, plain or gzipped, read in blocks with every count checked."""

import gzip
import hashlib
import io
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
# An event's numbers end where its first tag begins, or at a comment before that.
_EVENT = re.compile(rb"<event(?:\s[^>]*)?>([^<]*)")
_END_OF_EVENT = b"</event>"
_FORTRAN_EXPONENTS = bytes.maketrans(b"Dd", b"Ee")


def unpacked(raw: io.BufferedReader) -> io.BufferedIOBase:
    """Return a file's text as a stream, whether it is gzipped or not."""
    return gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == GZIP_MAGIC else raw


def weight_branch(weight_id: bytes) -> str:
    """Name the branch that holds a named weight: `scale-12` becomes `LHEWeight_scale_12`."""
    return "LHEWeight_" + re.sub(rb"\W", b"_", weight_id).decode()


def parse_numbers(text: bytes, where: str) -> Array:
    """Parse the numbers of a text, also Fortran's `1.0D+3`. An error starts with `where`."""
    try:
        return np.array(text.translate(_FORTRAN_EXPONENTS).split(), float)
    except ValueError as error:
        raise InputError(f"{where}: {error!s:.120}") from None


@dataclass(frozen=True, kw_only=True)
class ParticleRows:
    """The particles of some events, with one row for each.

    Attributes:
        counts: The number of particles in each event.
        momenta: px, py, pz and E in GeV, as (rows, 4).
        fields: Their other values, under NanoAOD's names.
    """

    counts: Array
    momenta: Array
    fields: dict[str, Array]


@dataclass(frozen=True, kw_only=True)
class ParsedEvents:
    """The events of one block: their weights, their named weights by branch, and particles."""

    weights: Array
    named_weights: dict[str, Array]
    particles: ParticleRows


@dataclass(frozen=True, kw_only=True)
class TextBlock:
    """The text of some whole events.

    Attributes:
        path: Their file.
        text: All their text.
        bodies: For each event, the text before its first tag.
        events_before: How many events of the file came before them.
    """

    path: Path
    text: bytes
    bodies: list[bytes]
    events_before: int

    @property
    def where(self) -> str:
        """The file and the events, with which an error's message starts."""
        last = self.events_before + len(self.bodies)
        return f"{self.path}: events {self.events_before + 1} to {last}"

    def where_event(self, index: int) -> str:
        """Name the file and one of the block's events, which a user counts from 1 in the file."""
        return f"{self.path}: event {self.events_before + index + 1}"

    def numbers(self) -> tuple[Array, Array]:
        """Parse all bodies. Event i has `numbers[offsets[i]:offsets[i + 1]]` of those returned."""
        import pyarrow as pa
        import pyarrow.compute as pc

        bodies = pa.array(self.bodies, pa.binary()).view(pa.string())
        _, offsets, buffer = bodies.buffers()
        text = buffer.to_pybytes()
        if b"D" in text or b"d" in text:
            translated = pa.py_buffer(text.translate(_FORTRAN_EXPONENTS))
            bodies = pa.StringArray.from_buffers(len(bodies), offsets, translated)
        try:
            if b"#" in text:
                bodies = pc.list_element(pc.split_pattern(bodies, "#", max_splits=1), 0)
            words = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(bodies))
            numbers = words.flatten().cast(pa.float64()).to_numpy()
            return numbers, words.offsets.to_numpy().astype(int)
        except pa.ArrowInvalid:
            return self._numbers_by_event()

    def _numbers_by_event(self) -> tuple[Array, Array]:
        """Parse the bodies slowly, so that an error names the event at fault."""
        parsed = [
            parse_numbers(body.partition(b"#")[0], self.where_event(index))
            for index, body in enumerate(self.bodies)
        ]
        return np.concatenate(parsed), np.cumsum([0, *map(len, parsed)])

    def first_weight_ids(self) -> list[bytes]:
        """List the ids of the first event's named weights."""
        first_event = self.text.split(_END_OF_EVENT, 1)[0]
        return WEIGHT_ID.findall(first_event)

    def named_weight(self, weight_id: bytes) -> Array:
        """Read a named weight, which every event must have once."""
        pattern = rb"""<(?:wgt|weight)\s+id\s*=\s*['"]\s*%b\s*['"]\s*>([^<]*)"""
        texts = re.findall(pattern % re.escape(weight_id), self.text)
        values = parse_numbers(b" ".join(texts), self.where)
        if not len(values) == len(texts) == len(self.bodies):
            name = weight_id.decode(errors="replace")
            raise InputError(f"{self.where}: not every event has one weight {name!r}")
        return values


class EventText:
    """One pass over a text file of events.

    Attributes:
        head: The text up to and including `end_of_head`, or empty if that never comes.
        digest: The SHA-256 of the text that has been read so far, after unpacking.

    Args:
        path: The file, plain or gzipped.
        root_tag: The name of the element that holds everything.
        end_of_head: The last tag before the events.
    """

    def __init__(self, path: Path, root_tag: bytes, end_of_head: bytes) -> None:
        self._path = path
        self._root_tag = root_tag
        self.digest = hashlib.sha256()
        self._pieces = self._read_pieces()
        self._events_read = 0
        # Read from the file, but not yet handed out.
        self._pending = b""
        self.head = b""
        if self._read_until(end_of_head, HEADER_TEXT_BYTES):
            self.head = self._take(self._pending.find(end_of_head) + len(end_of_head))

    def blocks(self) -> Iterator[TextBlock]:
        """Yield the events in blocks. A file without any gives one empty block."""
        while self._read_until(_END_OF_EVENT, EVENT_TEXT_BYTES):
            text = self._take(self._pending.rfind(_END_OF_EVENT) + len(_END_OF_EVENT))
            if self._root_tag in text or b"</init>" in text:
                raise self._joined_files_error()
            block = self._block(text)
            if len(block.bodies) != text.count(_END_OF_EVENT):
                raise InputError(f"{block.where}: <event> and </event> tags do not pair up")
            self._events_read += len(block.bodies)
            yield block
        self._require_proper_end()
        if not self._events_read:
            yield self._block(b"")

    def _block(self, text: bytes) -> TextBlock:
        """Make the block of the events that come next."""
        bodies = _EVENT.findall(text)
        return TextBlock(path=self._path, text=text, bodies=bodies, events_before=self._events_read)

    def _read_pieces(self) -> Iterator[bytes]:
        """Yield the file's text in pieces of a fixed size, unpacked if it is gzipped."""
        try:
            with self._path.open("rb") as raw:
                stream = unpacked(raw)
                while piece := stream.read(_BLOCK_BYTES):
                    self.digest.update(piece)
                    yield piece
        except (OSError, EOFError, zlib.error) as error:
            raise ReadError(f"{self._path}: cannot be read to its end ({error})") from None

    def _read_until(self, tag: bytes, most_bytes: int) -> bool:
        """Read on until the pending text holds a tag. Return False if the file ends first."""
        while tag not in self._pending:
            if len(self._pending) > most_bytes:
                raise InputError(
                    f"{self._path}: has no {tag.decode()} in the {most_bytes // MIB} MiB after "
                    f"event {self._events_read}, the most that is supported"
                )
            piece = next(self._pieces, None)
            if piece is None:
                return False
            self._pending += piece
        return True

    def _take(self, size: int) -> bytes:
        """Remove the first bytes from the pending text, and return them."""
        text = self._pending[:size]
        self._pending = self._pending[size:]
        return text

    def _require_proper_end(self) -> None:
        """Require that the root element closes after the last event, and that no other opens."""
        before, closing_tag, after = self._pending.partition(b"</%b>" % self._root_tag)
        if b"<" + self._root_tag in after:
            raise self._joined_files_error()
        if not closing_tag or b"<event" in before:
            raise InputError(f"{self._path}: is cut short after {self._events_read} events")

    def _joined_files_error(self) -> InputError:
        return InputError(f"{self._path}: holds several files joined together. Give each.")
