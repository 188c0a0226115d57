"""Where an input is: a local path, or a root:// or https:// address."""

import contextlib
import hashlib
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, Self
from urllib.parse import unquote, urlsplit

import aiohttp
import fsspec
import uproot

from coffea_pol.core.errors import InputError, missing_extra, reading
from coffea_pol.core.secrets import public_address

HEAD_BYTES = 4096
DEFAULT_TIMEOUT = 120
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
_HTTP, _XROOTD = ("http", "https"), ("root",)


def is_root(head: bytes) -> bool:
    """Tell a ROOT file by its first bytes, from a table whose first column is `root…` too."""
    return head.startswith(b"root") and b"\0" in head[:16]


@dataclass(frozen=True)
class Address:
    """`name` is for messages, and `public` for outputs. Neither shows a password or a token."""

    full: str
    name: str
    public: str
    scheme: str = ""

    @classmethod
    def of(cls, given: str | Path) -> Self:
        # A Path made of an address has lost its double slashes.
        text = str(given)
        if isinstance(given, Path) and not given.exists():
            text = re.sub(r"^(https?):/", r"\1://", text)
            text = re.sub(r"^root:/([^/]+)/", r"root://\1//", text)
        text = text.removeprefix("file://")
        if not (found := _SCHEME.match(text)):
            path = Path(text) if Path(text).exists() else Path(text).expanduser()
            return cls(str(path.resolve()), text, str(path.resolve()))
        public = public_address(text)
        if found[1] not in _HTTP + _XROOTD:
            raise InputError(f"{public}: an address must start with root://, https:// or http://")
        return cls(text, public, public, found[1])

    @property
    def base_name(self) -> str:
        if not self.scheme:
            return PurePosixPath(self.name).name
        # Only a web address ends at a `#`.
        path = urlsplit(self.name, allow_fragments=self.scheme in _HTTP).path
        return PurePosixPath(unquote(path)).name

    def _options(self, timeout: int) -> dict[str, Any]:
        if self.scheme in _HTTP:  # a limit on silence, not on a whole download
            return {"timeout": aiohttp.ClientTimeout(sock_connect=timeout, sock_read=timeout)}
        with missing_extra("cluster", "A root:// address"):
            import fsspec_xrootd  # noqa: F401
        return {"timeout": timeout}

    def filesystem(self, timeout: int) -> tuple[Any, str]:
        """Of a remote file."""
        system, path = fsspec.url_to_fs(self.full, **self._options(timeout))
        system.dircache.clear()  # or an old listing would answer for the server
        return system, path

    @contextlib.contextmanager
    def stream(self, timeout: int = DEFAULT_TIMEOUT, **options: Any) -> Iterator[BinaryIO]:
        if not self.scheme:
            with Path(self.full).open("rb") as file:
                yield file
            return
        system, path = self.filesystem(timeout)
        whole = {"block_size": 0} if self.scheme in _HTTP else {"cache_type": "none"}
        with system.open(path, "rb", **whole, **options) as file:
            yield file

    def head(self, timeout: int = DEFAULT_TIMEOUT, **options: Any) -> bytes:
        with self.stream(timeout, **options) as file:
            head = b""
            while len(head) < HEAD_BYTES and (more := file.read(HEAD_BYTES - len(head))):
                head += more
        return head

    def serves_ranges(self, head: bytes, timeout: int) -> bool:
        """A plain web server answers a request for a part with the whole file."""
        if self.scheme not in _HTTP:
            return True
        return self.head(timeout, headers={"Range": "bytes=1-8"}) == head[1:9]

    def download(self, target: Path, timeout: int) -> None:
        with self.stream(timeout) as source, target.open("wb") as copy:
            shutil.copyfileobj(source, copy, 2**23)

    def open_root(self, timeout: int = DEFAULT_TIMEOUT) -> uproot.ReadOnlyDirectory:
        if self.scheme:
            if self.scheme in _XROOTD:  # a cached handle may be broken, or of a replaced file
                system, path = self.filesystem(timeout)
                system.invalidate_cache(path)
            return uproot.open({self.full: None}, array_cache=None, **self._options(timeout))
        with contextlib.ExitStack() as unless_opened:
            # As an object, since uproot reads `:` and `::` in a name as syntax.
            file = unless_opened.enter_context(Path(self.full).open("rb"))
            opened = uproot.open(file, array_cache=None, use_threads=False)
            unless_opened.pop_all()
        return opened

    def stamp(self, timeout: int = DEFAULT_TIMEOUT) -> tuple[int | None, str]:
        """The size, and something else that changes when the file does."""
        if not self.scheme:
            self.require_file()
            with reading(self.name):
                status = Path(self.full).stat()
            return status.st_size, str(status.st_mtime_ns)
        with reading(self.name):
            system, path = self.filesystem(timeout)
            info, head = system.info(path), self.head(timeout)
        # A ROOT file's header has its UUID and its date, which replicas share, unlike their mtime.
        marks = [info.get(key) for key in ("ETag", "Last-Modified", "mtime")]
        extra = b"" if is_root(head) else repr(marks).encode()
        return info["size"], hashlib.sha256(head + extra).hexdigest()[:16]

    def require_file(self) -> None:
        with reading(self.name):
            if not self.scheme and not Path(self.full).is_file():
                is_folder = Path(self.full).is_dir()
                cause = "is a folder; name the files in it" if is_folder else "no such file"
                raise InputError(f"{self.name}: {cause}")


def refuse_repeats(addresses: Sequence[Address]) -> None:
    if not addresses:
        raise InputError("no input files were given")
    seen: dict[str, str] = {}
    for address in addresses:
        if address.public in seen:
            first = seen[address.public]
            also = "" if first == address.name else f" (also as {first})"
            raise InputError(
                f"{address.name}: is listed twice{also}, so its events would count twice"
            )
        seen[address.public] = address.name


def checked(paths: Sequence[str | Path]) -> list[Address]:
    """Each must exist, and be named once."""
    addresses = [Address.of(path) for path in paths]
    refuse_repeats(addresses)
    for address in addresses:
        address.require_file()
    return addresses


def stamps(paths: Sequence[Path]) -> list[tuple[str, int | None, str]]:
    """What shows, without reading them, that these are the same files as before."""
    return [(address.public, *address.stamp()) for address in map(Address.of, paths)]
