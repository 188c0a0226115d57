"""Unfinished work, kept so that a killed training goes on where it stopped."""

import contextlib
import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from coffea_pol import __version__
from coffea_pol.storage.staging import new_file


def digest(*parts: str | bytes | np.ndarray) -> str:
    total = hashlib.sha256(__version__.encode())
    for part in parts:
        data = part.encode() if isinstance(part, str) else part
        total.update(np.ascontiguousarray(data).data if isinstance(data, np.ndarray) else data)
    return total.hexdigest()[:16]


@dataclass(frozen=True)
class Checkpoints:
    """Names carry a hash of what decides the work, so other work is never resumed by mistake."""

    folder: Path
    key: str = ""

    def of(self, *parts: str | bytes | np.ndarray) -> Self:
        return type(self)(self.folder, digest(self.key, *parts))

    def path(self, name: str) -> Path:
        return self.folder / f"{self.key}-{name}"

    def writing(self, name: str) -> contextlib.AbstractContextManager[Path]:
        """A kill leaves the earlier file or the new one, never a part."""
        return new_file(self.path(name), overwrite=True)
