"""From what a user names, a file, a pattern, a folder or a text list, to the files themselves."""

import concurrent.futures
import functools
import glob
import logging
import os
import re
from pathlib import Path

from coffea_pol.core.errors import InputError, reading
from coffea_pol.core.limits import DEFAULT_TIMEOUT, LIST_BYTES
from coffea_pol.running.earlier_output import IsOutput, is_earlier_output
from coffea_pol.storage import xrootd_listing
from coffea_pol.storage.addresses import Address
from coffea_pol.storage.text import read_text

logger = logging.getLogger(__name__)
_LISTS = (".txt", ".list", ".lst")
_EVENT_FILE = re.compile(r"\.(root|parquet|lhe|ml|csv|tsv)(\.gz)?$", re.IGNORECASE)
_PATTERN = re.compile(r"[*?[]")
_QUOTED_LINE = re.compile(r"""(?P<quote>["'])(?P<name>.*?)(?P=quote)\s*(#.*)?""")
_COMMENT_MARK = re.compile(r"\s+#")
_END_OF_A_NAME = re.compile(r"/|\s+#|$")
_PARALLEL_CHECKS = 16


def find(name: str | Path, named_in: Path | None) -> Path:
    """Look for a file in the working folder, and else beside the file that names it."""
    path = Path(name)
    beside = named_in.parent / path if named_in else path
    return beside if not path.exists() and beside.exists() else path


def expand(named: str | Path, is_output: IsOutput, named_in: Path | None = None) -> list[Address]:
    """Return the files in a fixed order. A pattern or a folder never takes any run's output."""
    address = Address.of(named)
    if address.scheme:
        return _expand_remote(address, is_output)
    in_list = named_in is not None and named_in.suffix.lower() in _LISTS
    files = _expand_local(address, is_output, in_list=in_list)
    if files is None and named_in:  # coffea looks only in the working folder, so that comes first
        files = _expand_local(Address.of(named_in.parent / named), is_output, in_list=in_list)
    if files is None and _PATTERN.search(address.name):
        raise InputError(f"{address.name}: no file matches this, other than earlier runs' output")
    return files or [address]


def _expand_local(address: Address, is_output: IsOutput, *, in_list: bool) -> list[Address] | None:
    """Expand a local name. Return None if nothing has this name or matches it."""
    path = Path(address.full)
    with reading(address.name):
        if path.is_dir():
            pattern = f"{glob.escape(str(Path(address.name).expanduser()))}/**"
            return _inputs_in_folder(_local_matches(pattern), address, is_output)
        if path.exists():
            if not in_list and _is_list(address):
                return _listed(Path(address.name), is_output)
            return [address]
        if not _PATTERN.search(address.name):
            return None
        matches = _local_matches(str(Path(address.name).expanduser()))
    return _without_output(matches, address, is_output) or None


def _expand_remote(address: Address, is_output: IsOutput) -> list[Address]:
    """List through XRootD. A folder is told by its final slash, which saves asking the server."""
    base = address.full.partition("?")[0]
    has_star = "*" in base
    if not (has_star or base.endswith("/")):
        return [address]
    if address.scheme != "root":
        server = "an S3 server" if address.scheme == "s3" else "a web server"
        raise InputError(f"{address.name}: {server}'s folders cannot be listed. Name the files.")
    with reading(address.name):
        matches = xrootd_listing.matching_files(address, DEFAULT_TIMEOUT)
    if base.endswith("/"):
        return _inputs_in_folder(matches, address, is_output)
    inputs = _without_output(matches, address, is_output)
    if not inputs:
        raise InputError(f"{address.name}: no file matches this, other than earlier runs' output")
    return inputs


def _local_matches(pattern: str) -> list[Address]:
    names = sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207 (Path.glob skips links)
    return [Address.of(name) for name in names if not Path(name).is_dir()]


def _without_output(files: list[Address], named: Address, is_output: IsOutput) -> list[Address]:
    """Leave out what earlier runs wrote, and say so."""
    check = functools.partial(is_earlier_output, is_output=is_output)
    with concurrent.futures.ThreadPoolExecutor(_PARALLEL_CHECKS) as threads:
        verdicts = list(threads.map(check, files))
    inputs = []
    outputs = []
    for file, is_earlier in zip(files, verdicts, strict=True):
        if is_earlier:
            outputs.append(file)
        else:
            inputs.append(file)
    if outputs:
        logger.info(
            f"{named.name}: left out as earlier runs' output: {len(outputs):,} of "
            f"{len(files):,} files, such as {outputs[0].name}"
        )
    return inputs


def _kind(file: Address) -> str | None:
    """Return the format that the name of an event file shows, or None for any other file."""
    path = file.name.partition("?")[0] if file.scheme else file.name
    suffix = _EVENT_FILE.search(path)
    return suffix[1].lower() if suffix else None


def _inputs_in_folder(files: list[Address], folder: Address, is_output: IsOutput) -> list[Address]:
    """Choose a folder's event files, which must be of one kind."""
    event_files = [file for file in files if _kind(file)]
    inputs = _without_output(event_files, folder, is_output)
    kinds = sorted({kind for file in inputs if (kind := _kind(file))})
    if not kinds:
        besides = ", other than earlier runs' output" if event_files else ""
        raise InputError(
            f"{folder.name}: this folder has no ROOT, Parquet, LHE, .ml or CSV file{besides}"
        )
    if len(kinds) > 1:
        path = folder.name.partition("?")[0] if folder.scheme else folder.name
        raise InputError(
            f"{folder.name}: has {' and '.join(kinds)} files, which may hold the same events. "
            f"Choose with a pattern, such as '{path.rstrip('/')}/*.{kinds[-1]}'."
        )
    return inputs


def _is_list(file: Address) -> bool:
    """Tell a list of files from a generator's XML, which is sometimes saved as .txt."""
    if Path(file.full).suffix.lower() not in _LISTS:
        return False
    without_comments = re.sub(rb"#.*", b"", file.head()[:64])
    return b"<" not in without_comments


def _listed(text_list: Path, is_output: IsOutput) -> list[Address]:
    """Expand each line of a text list."""
    lines = read_text(text_list.expanduser(), LIST_BYTES).splitlines()
    names = [name for line in lines if (name := _name_on(line.strip(), text_list))]
    if not names:
        raise InputError(f"{text_list}: lists no files")
    return [address for name in names for address in expand(name, is_output, text_list)]


def _name_on(line: str, text_list: Path) -> str:
    """Return a line without its quotes and its comment, which begins at a `#` after a space."""
    if line.startswith("#"):
        return ""
    if quoted := _QUOTED_LINE.fullmatch(line):
        return quoted["name"]
    for mark in _COMMENT_MARK.finditer(line):
        # In `run #2/a.root` it is part of a name, and the folder `run` may exist as well.
        ends = [end.start() for end in _END_OF_A_NAME.finditer(line, mark.end())]
        if not any(_names_something(line[:end], text_list) for end in ends):
            return line[: mark.start()]
    return line


def _names_something(name: str, text_list: Path) -> bool:
    """Tell whether a local file or folder has this name, or matches it."""
    path = os.path.expanduser(name)  # noqa: PTH111 (Path refuses an unknown user)
    for folder in (".", text_list.expanduser().parent):
        for pattern in (glob.escape(path), path):
            if glob.glob(pattern, root_dir=folder, recursive=True):  # noqa: PTH207
                return True
    return False
