"""A hash of the package's source. Two checkouts can differ and still have one version number."""

import functools
import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_HASHED_SUFFIXES = (".py", ".csv", ".toml")
# These folders decide no column and no sum, and a checkout lacks the last.
_LEFT_OUT = ("cli", "fit", "report", "learning", "studies", "recipes")


def _source_files(folder: Path) -> Iterator[Path]:
    """Yield the files that decide results, in an order that is the same on every machine."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith((".", "__pycache__")):
            continue
        if folder == _PACKAGE and entry.name in _LEFT_OUT:
            continue
        if entry.is_dir():
            yield from _source_files(folder / entry.name)
        elif entry.name.endswith(_HASHED_SUFFIXES):
            yield folder / entry.name


def _digest(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def digest_on_disk() -> str:
    """Hash the source as it is now."""
    return _digest(_source_files(_PACKAGE))


@functools.cache
def imported_digest() -> str:
    """Hash the source as it was at the first call, which comes with the first kernel's import."""
    return digest_on_disk()


@functools.cache
def outside_digest(module_name: str) -> str | None:
    """Hash the source of another package, or of a lone module. Ours is in `imported_digest`."""
    top_level = sys.modules[module_name.partition(".")[0]]
    if top_level.__name__ == _PACKAGE.name:
        return None
    if hasattr(top_level, "__path__"):
        paths = [path for folder in top_level.__path__ for path in _source_files(Path(folder))]
    else:
        paths = [Path(file) for file in [getattr(top_level, "__file__", None)] if file]
    return _digest(paths)
