"""Outputs appear under their final names only once they are whole."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from coffea_pol.core.errors import OutputError


@contextlib.contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder in `parent`, from which a finished file can be renamed into place."""
    try:
        parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=parent) as name:
            yield Path(name).resolve()
    except OSError as error:
        raise OutputError(f"{parent}: cannot write there ({error})") from error


@contextlib.contextmanager
def new_file(path: Path, *, overwrite: bool) -> Iterator[Path]:
    """Gives a temporary name to write to, and renames it to `path` on success."""
    if path.is_dir():
        raise OutputError(f"{path}: this is a folder, and a file name is needed")
    if path.exists() and not overwrite:
        raise OutputError(f"{path}: already exists. Choose another name, or pass --overwrite.")
    with scratch_folder(path.parent) as scratch:
        temporary = scratch / "file"
        yield temporary
        temporary.replace(path)
