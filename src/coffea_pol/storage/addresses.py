"""Where a file is: a local path, or a root://, s3:// or https:// address."""

import contextlib
import hashlib
import os
import posixpath
import re
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, Self, TypeVar
from urllib.parse import unquote, urlsplit

import fsspec
import uproot

from coffea_pol.core.errors import InputError, ReadError, missing_extra, reading
from coffea_pol.core.limits import DEFAULT_TIMEOUT
from coffea_pol.core.secrets import public_address

HEAD_BYTES = 4096
WEB_SCHEMES = ("http", "https")
_SCHEMES = ("root", "s3", *WEB_SCHEMES)
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
_REMOTE_PARTS = re.compile(r"(?P<server>[^:]+://[^/?]*)/?(?P<path>[^?]*)(?P<query>.*)", re.DOTALL)
_LONGEST_WAIT = 60
Result = TypeVar("Result")


def wait_to_retry(failures: int) -> None:
    """Wait 1, 2, 4… seconds, by the number of failures before the last."""
    time.sleep(min(2**failures, _LONGEST_WAIT))


def is_root(head: bytes) -> bool:
    """Tell a ROOT file by its first bytes, from a table whose first column is `root…` too."""
    return head.startswith(b"root") and b"\0" in head[:16]


@dataclass(frozen=True)
class Address:
    """A file or a folder. `full` opens it, `name` is for messages, and `public` for outputs.

    Only `full` may show a password or a token. A local path has no `scheme`. An S3 address takes
    its `endpoint` along, so that a worker asks the server that the client was told of.
    """

    full: str
    name: str
    public: str
    scheme: str = ""
    endpoint: str | None = None

    @classmethod
    def of(cls, location: str | Path) -> Self:
        """Parse a path or an address. An unknown scheme is refused."""
        text = str(location)
        if isinstance(location, Path) and not location.exists():
            # A Path made of an address has lost its double slashes.
            text = re.sub(r"^(https?|s3):/", r"\1://", text)
            text = re.sub(r"^root:/([^/]+)/", r"root://\1//", text)
            text = re.sub(r"^file:/", "/", text)
        text = text.removeprefix("file://")
        scheme = _SCHEME.match(text)
        if not scheme:
            path = Path(text) if Path(text).exists() else Path(text).expanduser()
            resolved = str(path.resolve())
            return cls(full=resolved, name=text, public=resolved)
        public = public_address(text)
        if scheme[1] not in _SCHEMES:
            raise InputError(
                f"{public}: an address must start with root://, s3://, https:// or http://"
            )
        if scheme[1] == "s3" and public != text:
            raise InputError(
                f"{public}: an s3:// address has only a bucket and a key. Give the credentials "
                "in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and the server in "
                "AWS_ENDPOINT_URL."
            )
        endpoint = None
        if scheme[1] == "s3":
            endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        return cls(full=text, name=public, public=public, scheme=scheme[1], endpoint=endpoint)

    def joined(self, name: str) -> "Address":
        """Return a file in this folder, with the folder's token. An absolute name stands alone."""
        if name.startswith("/") or _SCHEME.match(name):
            return Address.of(name)
        if not self.scheme:
            resolved = str(Path(self.full, name).resolve())
            return Address(full=resolved, name=str(Path(self.name, name)), public=resolved)
        parts = self._parts()
        path = posixpath.normpath(posixpath.join(parts["path"], name))
        file = Address.of(f"{parts['server']}/{path}{parts['query']}")
        return replace(file, endpoint=self.endpoint)

    def relative_to(self, folder: "Address") -> str:
        """Return what `folder.joined` takes to give this file: a relative name if there is one."""
        if not self.scheme and not folder.scheme:
            return os.path.relpath(self.full, folder.full)
        public = Address.of(self.public.partition("?")[0] if self.scheme else self.public)
        if not (self.scheme and folder.scheme):
            return public.full
        parts = public._parts()
        folder_parts = Address.of(folder.public)._parts()
        if parts["server"] != folder_parts["server"]:
            return public.full
        return posixpath.relpath(f"/{parts['path']}", f"/{folder_parts['path']}")

    def is_same_folder(self, other: "Address") -> bool:
        """Tell whether two folders are one, with a final slash or without."""
        return self.joined(".").public == other.joined(".").public

    def _parts(self) -> re.Match[str]:
        parts = _REMOTE_PARTS.fullmatch(self.full)
        assert parts is not None
        return parts

    @property
    def base_name(self) -> str:
        """The file's name without its folder."""
        if not self.scheme:
            return PurePosixPath(self.name).name
        # Only a web address ends at a `#`.
        path = urlsplit(self.name, allow_fragments=self.scheme in WEB_SCHEMES).path
        return PurePosixPath(unquote(path)).name

    def _options(self, timeout: int) -> dict[str, Any]:
        """Return the options of this scheme's fsspec file system."""
        if self.scheme in WEB_SCHEMES:  # a limit on silence, not on a whole download
            import aiohttp  # only here, as it takes a tenth of a short run

            return {"timeout": aiohttp.ClientTimeout(sock_connect=timeout, sock_read=timeout)}
        if self.scheme == "s3":
            with missing_extra("s3", "An s3:// address"):
                import s3fs  # noqa: F401
            # Without credentials, botocore would ask the cloud's instance-metadata service.
            os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
            limits = {"connect_timeout": timeout, "read_timeout": timeout}
            server = {"endpoint_url": self.endpoint} if self.endpoint else {}
            return {"config_kwargs": limits, "use_listings_cache": False, **server}
        with missing_extra("cluster", "A root:// address"):
            import fsspec_xrootd  # noqa: F401
        return {"timeout": timeout}

    def filesystem(self, timeout: int) -> tuple[Any, str]:
        """Return a remote file's fsspec file system, and its path there."""
        system, path = fsspec.url_to_fs(self.full, **self._options(timeout))
        system.dircache.clear()  # or an old listing would answer for the server
        return system, path

    def retried(self, attempt: Callable[[], Result], retries: int) -> Result:
        """Repeat a failed read. Wait in between, unless a local file's own bytes were at fault."""
        for failures in range(retries):
            try:
                return attempt()
            except ReadError as error:
                if self.scheme or getattr(error.__cause__, "errno", None):
                    wait_to_retry(failures)
        return attempt()

    def open_seekable(self, timeout: int = DEFAULT_TIMEOUT) -> BinaryIO:
        """Open the file for reading in any order. A web server must serve ranges."""
        if not self.scheme:
            return Path(self.full).open("rb")
        system, path = self.filesystem(timeout)
        file: BinaryIO = system.open(path, "rb", cache_type="none")
        return file

    @contextlib.contextmanager
    def stream(self, timeout: int = DEFAULT_TIMEOUT, **options: Any) -> Iterator[BinaryIO]:
        """Open the file for reading from its start."""
        if not self.scheme:
            with Path(self.full).open("rb") as file:
                yield file
            return
        system, path = self.filesystem(timeout)
        whole = {"block_size": 0} if self.scheme in WEB_SCHEMES else {"cache_type": "none"}
        with system.open(path, "rb", **whole, **options) as file:
            yield file

    def head(self, timeout: int = DEFAULT_TIMEOUT, **options: Any) -> bytes:
        """Read the file's first bytes."""
        with self.stream(timeout, **options) as file:
            head = b""
            while len(head) < HEAD_BYTES and (more := file.read(HEAD_BYTES - len(head))):
                head += more
        return head

    def serves_ranges(self, head: bytes, timeout: int) -> bool:
        """Tell whether parts can be read. A plain web server answers with the whole file."""
        if self.scheme not in WEB_SCHEMES:
            return True
        return self.head(timeout, headers={"Range": "bytes=1-8"}) == head[1:9]

    def download(self, target: Path, timeout: int) -> None:
        """Copy the file to a local one."""
        with self.stream(timeout) as source, target.open("wb") as copy:
            shutil.copyfileobj(source, copy, 2**23)

    def open_root(self, timeout: int = DEFAULT_TIMEOUT) -> uproot.ReadOnlyDirectory:
        """Open the file with uproot."""
        if self.scheme:
            if self.scheme == "root":  # a cached handle may be broken, or of a replaced file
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
        """Return the size, and something else that changes when the file does."""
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
        """Refuse a local path that is not a file."""
        with reading(self.name):
            if not self.scheme and not Path(self.full).is_file():
                is_folder = Path(self.full).is_dir()
                cause = "is a folder; name the files in it" if is_folder else "no such file"
                raise InputError(f"{self.name}: {cause}")


def refuse_repeats(addresses: Sequence[Address]) -> None:
    """Refuse a list of inputs that is empty, or has a file twice."""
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
    """Return the files' addresses. Each must exist, and be named once."""
    addresses = [Address.of(path) for path in paths]
    refuse_repeats(addresses)
    for address in addresses:
        address.require_file()
    return addresses


def stamps(paths: Sequence[Path]) -> list[tuple[str, int | None, str]]:
    """Return what shows, without reading them, that these are the same files as before."""
    return [(address.public, *address.stamp()) for address in map(Address.of, paths)]
