"""The files that match a pattern on XRootD, from every data server behind a redirector.

fsspec-xrootd lists one data server only. XRootD's own merged listing asks them all, but calls
its answer partial both when a server is down and when a server merely lacks the folder. So each
data server is asked here.
"""

import concurrent.futures
import dataclasses
import fnmatch
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any

from coffea_pol.core.errors import InputError, ReadError, missing_extra
from coffea_pol.storage.addresses import Address

_ADDRESS = re.compile(r"root://(?P<user>[^/]*@)?(?P<host>[^/?]*)/?(?P<path>[^?]*)(?P<query>.*)")
_PARALLEL_REQUESTS = 16
# From the XRootD protocol. The Python client has no names for these.
_IS_DATA_SERVER = 0x1  # kXR_isServer
_PREFER_NAMES = 0x100  # kXR_prefname: certificates are for host names, not for IP addresses
_NOT_FOUND = 3011  # kXR_NotFound


@dataclasses.dataclass
class _Listing:
    """One folder, over all data servers. A file has the sizes of its replicas."""

    folders: set[str] = dataclasses.field(default_factory=set)
    files: dict[str, set[int]] = dataclasses.field(default_factory=dict)


def matching_files(pattern: Address, timeout: int) -> list[Address]:
    """Return the files that match, sorted and each once.

    The rules are those of a local pattern: `**` is any depth, and `*` skips hidden names. A final
    slash stands for all files below the folder.
    """
    return _Storage(pattern, timeout).matching_files()


def contents(folder: Address, timeout: int) -> tuple[dict[str, int], list[str]]:
    """Return the size of each file below a folder, and the folders, by their relative names."""
    return _Storage(folder, timeout).contents()


def _matches(name: str, part: str) -> bool:
    """Match a name as a shell does, where a wildcard skips hidden names."""
    if name.startswith(".") and not part.startswith("."):
        return False
    return fnmatch.fnmatchcase(name, part)


class _Storage:
    """The redirector or the single server that a pattern names."""

    def __init__(self, pattern: Address, timeout: int) -> None:
        with missing_extra("cluster", "A root:// address"):
            from XRootD import client
        self._client = client
        self._pattern = pattern
        self._timeout = timeout
        pieces = _ADDRESS.match(pattern.full)
        assert pieces is not None
        self._user = pieces["user"] or ""
        self._host = pieces["host"]
        self._path = pieces["path"]
        self._query = pieces["query"]
        self._listings: dict[str, _Listing] = {}
        status, protocol = self._connect(self._host).protocol(timeout=timeout)
        self._require_complete(status, self._host)
        self._is_redirector = not protocol.hostinfo & _IS_DATA_SERVER

    def matching_files(self) -> list[Address]:
        """Return the addresses, each with the pattern's host and query."""
        parts = [part for part in self._path.split("/") if part]
        if not parts or self._path.endswith("/"):
            parts.append("**")
        if parts[-1] == "**":
            parts.append("*")
        top = "/" if self._path.startswith("/") else ""
        # Without a star the address is a plain folder, whose name may have brackets.
        wildcard = re.compile(r"[*[]" if "*" in self._path else r"\*")
        # The folders above the first wildcard are not listed: a token may not permit it.
        while len(parts) > 1 and not wildcard.search(parts[0]):
            top = posixpath.join(top, parts.pop(0))
        paths = sorted(set(self._walk(top, parts)))
        return [Address.of(f"root://{self._user}{self._host}/{p}{self._query}") for p in paths]

    def contents(self) -> tuple[dict[str, int], list[str]]:
        """Return all that lies below the path, hidden names included."""
        files = {}
        folders = [""]
        for folder in folders:  # it grows
            listing = self._listing(posixpath.join(self._path, folder).rstrip("/"))
            for name, sizes in listing.files.items():
                files[posixpath.join(folder, name)] = min(sizes)
            folders += [posixpath.join(folder, name) for name in listing.folders]
        return files, folders[1:]

    def _walk(self, folder: str, parts: Sequence[str]) -> Iterator[str]:
        """Yield the files below `folder` that match the remaining `parts` of the pattern."""
        part, *rest = parts
        if not rest:
            yield from self._files(folder, part)
        elif part == "**":
            yield from self._walk(folder, rest)
            for subfolder in self._subfolders(folder, "*"):
                yield from self._walk(subfolder, parts)
        else:
            for subfolder in self._subfolders(folder, part):
                yield from self._walk(subfolder, rest)

    def _subfolders(self, folder: str, part: str) -> list[str]:
        names = self._listing(folder).folders
        return [posixpath.join(folder, name) for name in names if _matches(name, part)]

    def _files(self, folder: str, part: str) -> Iterator[str]:
        for name, sizes in self._listing(folder).files.items():
            if not _matches(name, part):
                continue
            path = posixpath.join(folder, name)
            if len(sizes) > 1:
                raise InputError(
                    f"{self._pattern.name}: the servers hold different files as {path}, of "
                    f"{min(sizes)} and {max(sizes)} bytes. Have the site remove the wrong one."
                )
            yield path

    def _listing(self, folder: str) -> _Listing:
        """Merge what every data server has in the folder."""
        if folder in self._listings:
            return self._listings[folder]
        servers = self._data_servers(folder)
        with concurrent.futures.ThreadPoolExecutor(_PARALLEL_REQUESTS) as threads:
            answers = [threads.submit(self._entries, server, folder) for server in servers]
        listing = _Listing()
        for answer in answers:
            for entry in answer.result():
                if entry.statinfo.flags & self._client.flags.StatInfoFlags.IS_DIR:
                    listing.folders.add(entry.name)
                else:
                    listing.files.setdefault(entry.name, set()).add(entry.statinfo.size)
        self._listings[folder] = listing
        return listing

    def _data_servers(self, folder: str) -> list[str]:
        """Return the host and port of each server that may hold a part of the folder."""
        if not self._is_redirector:  # its own idea of its address may be out of our reach
            return [self._host]
        # The star asks for all servers that export the path, not those known to have it.
        status, locations = self._connect(self._host).deeplocate(
            f"*{folder}{self._query}", _PREFER_NAMES, timeout=self._timeout
        )
        self._require_complete(status, self._host)
        return sorted({location.address for location in locations})

    def _entries(self, server: str, folder: str) -> list[Any]:
        """Return what one server has in the folder, which is nothing if it lacks the folder."""
        status, entries = self._connect(server).dirlist(
            folder + self._query, self._client.flags.DirListFlags.STAT, timeout=self._timeout
        )
        if status.errno == _NOT_FOUND:
            return []
        self._require_complete(status, server)
        if any(entry.statinfo is None for entry in entries):
            raise self._incomplete(server, f"it does not tell files from folders in {folder}")
        return list(entries)

    def _connect(self, server: str) -> Any:
        return self._client.FileSystem(f"root://{self._user}{server}")

    def _require_complete(self, status: Any, server: str) -> None:
        if not status.ok:
            raise self._incomplete(server, status.message.strip())
        if status.code:  # XRootD reports a partial answer as a success with a code
            raise self._incomplete(server, "its answer is partial")

    def _incomplete(self, server: str, cause: str) -> ReadError:
        return ReadError(
            f"{self._pattern.name}: cannot be listed in full, because of the server {server} "
            f"({cause}). Try again when it answers and admits you, or name the files in a list."
        )
