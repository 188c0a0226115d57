"""Saved totals: JSON, with sets, arrays and histograms. Reading it runs no code."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import hist
import numpy as np
import uhi.io.json

from coffea_pol.core.errors import OutputError
from coffea_pol.storage.staging import write_whole

FORMAT_VERSION = 1
FOLDER, TALLIES = "state", "tallies.json"
_SET, _ARRAY = "__set__", "__array__"


def _encode(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {_ARRAY: value.tolist()}
    return {_SET: sorted(value)} if isinstance(value, set) else uhi.io.json.default(value)


def _decode(found: dict[str, Any]) -> Any:
    if _ARRAY in found:
        return np.array(found[_ARRAY], float)
    if _SET in found:
        return {tuple(item) if isinstance(item, list) else item for item in found[_SET]}
    found = uhi.io.json.object_hook(found)
    return hist.Hist(found) if "uhi_schema" in found else found


def save(path: Path, content: Mapping[str, Any], scratch: Path) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **content}, default=_encode)
    write_whole(path, text.encode(), scratch)


def load(path: Path, *, with_totals: bool = True) -> dict[str, Any] | None:
    """None if it is absent or damaged."""
    try:
        text = path.read_text("utf-8")
        content = json.loads(text)
        if (version := content["format_version"]) > FORMAT_VERSION:
            raise OutputError(f"{path}: has the format version {version}. Upgrade coffea-pol.")
        return dict(json.loads(text, object_hook=_decode) if with_totals else content)
    except (OSError, ValueError, KeyError, TypeError):
        return None
