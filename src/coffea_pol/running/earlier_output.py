"""Telling the output of any earlier run from the inputs that lie beside it.

A folder's name proves nothing: `-o .` puts output among the inputs, and a user may have a folder
named `friends`. A summary proves too little, since an unfinished run has none. So a file that has
the name of an output, and could hold events, is opened.
"""

import re
from collections.abc import Callable
from pathlib import Path

from coffea_pol.core.errors import ReadError, reading
from coffea_pol.inputs import nanoaod
from coffea_pol.running import friends
from coffea_pol.storage.addresses import Address

# Whether a path is one that this run writes to.
IsOutput = Callable[[Path], bool]

# No input has such a name, whoever wrote the file.
_NEVER_EVENTS = re.compile(
    r"""/(
        (summary|workspace|templates|distributions|observed)\.json | report\.html | datacard\.txt
        | figures/[^/]+\.(png|pdf)
        | state/(lock | writer | tallies\.json)
        | state/(replacement/state/)?(planned | files/[0-9a-f]+)\.json
        | models/[^/]+\.onnx(\.resume/[^/]+)?
        | methods/[^/]+\.npy
        | \.unfinished-[^/]+/.+
    )$""",
    re.VERBOSE,
)
_FRIEND = re.compile(r"/friends/([^/]+/)?[^/]+\.(root|parquet)$")
_HISTOGRAMS = re.compile(r"/(histograms|shapes)\.root$")
_SAMPLE_OF_A_STUDY = re.compile(r"/samples/[^/]+-[0-9a-f]{8}\.root$")


def is_earlier_output(file: Address, is_output: IsOutput) -> bool:
    """Tell whether one of our commands wrote this file."""
    if _is_named_like(_NEVER_EVENTS, file):
        return True
    if _is_named_like(_SAMPLE_OF_A_STUDY, file):
        with reading(file.name):  # it would pass for an input, so a doubt must stop the run
            return _is_our_simulation(file)
    try:
        with reading(file.name):
            if _is_named_like(_HISTOGRAMS, file) and _has_only_histograms(file):
                return True
            return _is_named_like(_FRIEND, file) and _is_friend(file)
    except ReadError:
        # The run replaces its own damaged output. Any other file is reported as a bad input.
        return not file.scheme and is_output(Path(file.full))


def _is_named_like(pattern: re.Pattern[str], file: Address) -> bool:
    """Search the file's path, both as it was found and with its links followed."""
    if file.scheme:
        return bool(pattern.search(file.full.partition("?")[0]))
    as_found = Path(file.name).absolute().as_posix()
    return bool(pattern.search(as_found) or pattern.search(Path(file.full).as_posix()))


def _is_friend(file: Address) -> bool:
    """Tell a friend file by its provenance."""
    if file.full.partition("?")[0].endswith(".parquet"):
        import pyarrow.parquet as pq

        with file.open_seekable() as stream:
            metadata = pq.read_metadata(stream).metadata or {}
        return b'"format_version"' in metadata.get(friends.PROVENANCE.encode(), b"")
    with file.open_root() as root_file:
        return set(root_file.keys(cycle=False)) == {friends.TREE, friends.PROVENANCE}


def _has_only_histograms(file: Address) -> bool:
    with file.open_root() as root_file:
        classes = set(root_file.classnames().values())
    return classes - {"TDirectory", "TObjString"} == {"TH1D"}


def _is_our_simulation(file: Address) -> bool:
    with file.open_root() as root_file:
        return "Events" in root_file and nanoaod.VERSION_BRANCH in root_file["Events"]
