"""Outputs appear under their final names only once they are whole."""

import contextlib
import os
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

from coffea_pol.core.errors import OutputError, writing

SCRATCH_PREFIX = ".unfinished-"


@contextlib.contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder in `parent`, from which a finished file can be renamed into place."""
    with writing(parent):
        parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=parent) as name:
            yield Path(name).resolve()


def put_in_place(finished: Path, path: Path) -> None:
    """Flushed first: a network file system may report a full disk no sooner."""
    with writing(path):
        with finished.open("r+b") as file:
            os.fsync(file)
        path.parent.mkdir(parents=True, exist_ok=True)
        finished.replace(path)


def write_whole(path: Path, content: bytes, scratch: Path) -> None:
    with writing(path):
        (temporary := scratch / uuid.uuid4().hex).write_bytes(content)
    put_in_place(temporary, path)


@contextlib.contextmanager
def new_file(path: Path, *, overwrite: bool) -> Iterator[Path]:
    """Gives a temporary name to write to, and renames it to `path` on success."""
    if path.is_dir():
        raise OutputError(f"{path}: this is a folder, and a file name is needed")
    if path.exists() and not overwrite:
        raise OutputError(f"{path}: already exists. Choose another name, or pass --overwrite.")
    with scratch_folder(path.parent) as scratch:
        temporary = scratch / f"file{path.suffix[:8]}"  # NumPy adds a suffix that is not there
        yield temporary
        put_in_place(temporary, path)
