"""Writing a single local file, which appears under its name only once it is whole."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from coffea_pol.core.errors import OutputError, writing

SCRATCH_PREFIX = ".unfinished-"
# Also as a Path leaves it, with one slash. One letter before the colon is a drive.
_LIKE_AN_ADDRESS = re.compile(r"[A-Za-z][\w+.-]+:(:|/)|.*://|(?i:s3|root|https?|file)(:|//)")


def looks_remote(name: str | Path) -> bool:
    """Tell whether a name was meant as an address, however it is spelt."""
    return bool(_LIKE_AN_ADDRESS.match(str(name)))


def local_output(name: str | Path) -> Path:
    """Return the path of an output that only a local disk can hold. An address is refused."""
    if looks_remote(name):
        raise OutputError(f"{name}: this output must be a local path, and not an address")
    return Path(name)


@contextlib.contextmanager
def new_file(path: Path, *, overwrite: bool) -> Iterator[Path]:
    """Give a temporary name to write to, and rename it to `path` on success."""
    local_output(path)
    if path.is_dir():
        raise OutputError(f"{path}: this is a folder, and a file name is needed")
    if path.exists() and not overwrite:
        raise OutputError(f"{path}: already exists. Choose another name, or pass --overwrite.")
    with writing(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=path.parent) as scratch:
            # NumPy adds a suffix that is not there.
            temporary = Path(scratch).resolve() / f"file{path.suffix[:8]}"
            yield temporary
            with writing(path):
                with temporary.open("r+b") as file:
                    os.fsync(file)  # a network file system may report a full disk no sooner
                temporary.replace(path)
