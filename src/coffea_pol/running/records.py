"""A file's result, and the record that stores it. Records are JSON, so reading one runs no code."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

import hist
import numpy as np
import uhi.io.json

from coffea_pol.core.build import build
from coffea_pol.core.errors import OutputError
from coffea_pol.core.totals import Totals
from coffea_pol.running.friends import Format
from coffea_pol.storage.store import Store

FORMAT_VERSION = 1
_SET = "__set__"
_ARRAY = "__array__"


class InputEntry(TypedDict):
    """What a summary says of one input: `events` of its `entries` were read.

    `generator` holds the fields of `GeneratorSums`, and the rest is as in `FileFacts`.
    """

    path: str
    kind: str
    events: int
    entries: int
    generator: dict[str, Any] | None
    uuid: str | None
    content: str
    stamp: list[Any]
    friend: NotRequired[str]


@dataclass(frozen=True)
class FileResult:
    """What one file gave. `unwritten` has its files, if its worker could not reach the output."""

    entry: InputEntry
    totals: Totals
    unwritten: Mapping[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class Destination:
    """Where one file's outputs go: to `prefix` + `record` and `prefix` + `friend` in the store.

    `key` stands for all that the result depends on, besides the file's content.
    """

    store: Store
    key: str
    record: str
    prefix: str = ""
    friend: str | None = None
    friend_format: Format | None = None
    provenance: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class RecordHeader:
    """A stored record without its totals. Those of 0.3.0 do not name their `build`."""

    key: str
    build: str | None
    entry: InputEntry
    friend_bytes: int | None
    hook_files: Mapping[str, str]


def encode_record(key: str, entry: InputEntry, totals: Totals, friend_bytes: int | None) -> bytes:
    """Return the content of a finished file's record."""
    record = {
        "key": key,
        "build": build(),
        "input": entry,
        "friend_bytes": friend_bytes,
        "hook_files": dict(totals.hook_files),
        "totals": totals.to_dict(),
    }
    return encode_state(record)


def read_header(store: Store, name: str) -> RecordHeader | None:
    """Read all of a record but its totals. Return None if it is absent or damaged."""
    record = read_state(store, name, decode=False)
    if record is None:
        return None
    try:
        return RecordHeader(
            key=record["key"],
            build=record.get("build"),
            entry=record["input"],
            friend_bytes=record["friend_bytes"],
            hook_files=record["hook_files"],
        )
    except KeyError:
        return None


def read_result(store: Store, name: str, key: str) -> FileResult | None:
    """Read a whole record. Return None if it is absent, damaged, or of another key."""
    record = read_state(store, name)
    if record is None or record["key"] != key:
        return None
    return FileResult(record["input"], Totals.from_dict(record["totals"]))


def encode_state(content: Mapping[str, Any]) -> bytes:
    """Return versioned JSON of content that may hold sets, arrays and histograms."""
    return json.dumps({"format_version": FORMAT_VERSION, **content}, default=_encode).encode()


def read_state(store: Store, name: str, *, decode: bool = True) -> dict[str, Any] | None:
    """Read what `encode_state` made. Return None if the file is absent or damaged."""
    text = store.read(name)
    if text is None:
        return None
    try:
        content = json.loads(text)
        version = content["format_version"]
        if version > FORMAT_VERSION:
            path = store.address.joined(name).name
            raise OutputError(f"{path}: has the format version {version}. Upgrade coffea-pol.")
        return dict(json.loads(text, object_hook=_decode) if decode else content)
    except (ValueError, KeyError, TypeError):
        return None


def _encode(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {_ARRAY: value.tolist()}
    if isinstance(value, set):
        return {_SET: sorted(value)}
    return uhi.io.json.default(value)


def _decode(table: dict[str, Any]) -> Any:
    if _ARRAY in table:
        return np.array(table[_ARRAY], float)
    if _SET in table:
        return {tuple(item) if isinstance(item, list) else item for item in table[_SET]}
    table = uhi.io.json.object_hook(table)
    return hist.Hist(table) if "uhi_schema" in table else table
