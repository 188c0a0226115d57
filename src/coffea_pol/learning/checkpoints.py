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
    """Hash the parts, together with the package's version."""
    total = hashlib.sha256(__version__.encode())
    for part in parts:
        if isinstance(part, np.ndarray):
            total.update(np.ascontiguousarray(part).data)
        else:
            total.update(part.encode() if isinstance(part, str) else part)
    return total.hexdigest()[:16]


@dataclass(frozen=True)
class Checkpoints:
    """A folder of unfinished work.

    Its files' names carry a hash of what decides the work, so other work is never resumed.
    """

    folder: Path
    key: str = ""

    def keyed_by(self, *parts: str | bytes | np.ndarray) -> Self:
        """Return the checkpoints of work that also depends on these parts."""
        return type(self)(self.folder, digest(self.key, *parts))

    def path(self, name: str) -> Path:
        """Return where a checkpoint lies, if it exists."""
        return self.folder / f"{self.key}-{name}"

    def writing(self, name: str) -> contextlib.AbstractContextManager[Path]:
        """Give a path to write a checkpoint to. A kill leaves the old file or the new one."""
        return new_file(self.path(name), overwrite=True)
