"""`--hook module:function`."""

import hashlib
import importlib
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import awkward as ak

from coffea_pol.core.errors import ConfigError


class NamedHook:
    """A function named as `module:function` or `path/to/file.py:function`.

    Only the name travels to a worker, which imports it for itself.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        place, _, self._function = name.rpartition(":")
        if not place or not self._function:
            raise ConfigError(f"hook {name}: write it as module:function")
        file = Path(place).resolve() if place.endswith(".py") else None
        self._folder, self._module = (file.parent, file.stem) if file else (Path.cwd(), place)
        self._file = self._load()[0]
        if file and self._file != file:
            raise ConfigError(f"hook {name}: another module has this name. Rename the file.")
        self.sha256 = hashlib.sha256(self._file.read_bytes()).hexdigest()

    def _load(self) -> tuple[Path, Any]:
        if str(self._folder) not in sys.path:
            sys.path.append(str(self._folder))
        try:
            module = importlib.import_module(self._module)
            return Path(module.__file__ or "").resolve(), getattr(module, self._function)
        except Exception as error:  # whatever the user's module raises
            raise ConfigError(f"hook {self.name}: {type(error).__name__}: {error}") from error

    def __call__(self, events: ak.Array) -> Mapping[str, Any]:
        function = self._load()[1]
        try:
            return function(events)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if Path(frame.filename) == self._file]
            where = f", line {lines[-1]}" if lines else ""
            raise ConfigError(
                f"hook {self.name}{where}: {type(error).__name__}: {error}"
            ) from error
