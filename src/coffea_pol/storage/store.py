"""An output folder's files, on a local disk or behind an address.

A file is written under a temporary name and then moved, so none is ever seen half-written. The
process that owns the folder leaves a random token in it. A worker writes only while it reads that
token there, so it is not misled by a folder of the same name on its own disk, and it stops when a
later run has taken the folder over.
"""

import abc
import contextlib
import functools
import io
import os
import posixpath
import re
import shutil
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO

import locket

from coffea_pol.core.errors import CoffeaPolError, InputError, OutputError, reading
from coffea_pol.core.limits import DEFAULT_TIMEOUT
from coffea_pol.core.secrets import redact
from coffea_pol.storage import xrootd_listing
from coffea_pol.storage.addresses import WEB_SCHEMES, Address, wait_to_retry
from coffea_pol.storage.outputs import STATE
from coffea_pol.storage.staging import SCRATCH_PREFIX, looks_remote

_TOKEN = f"{STATE}/writer"
_STAGING = f"{STATE}/{SCRATCH_PREFIX}files"
_BLOCK_BYTES = 2**23
# A firewall drops packets in silence, and a worker behind one should not wait for long.
_PROBE_SECONDS = 20


@dataclass
class BufferStore:
    """Holds the files of a worker that cannot reach the output, for the client to write."""

    files: dict[str, bytes] = field(default_factory=dict)

    def put(self, source: BinaryIO, name: str) -> None:
        """Keep the content of `source` under this name."""
        source.seek(0)
        self.files[name] = source.read()


@dataclass(unsafe_hash=True)
class Store(abc.ABC):
    """A folder, whose files have names such as `friends/a.root`. It can be sent to a worker."""

    address: Address
    timeout: int = DEFAULT_TIMEOUT
    retries: int = 0
    # Set while this process, or the client of this worker, owns the folder.
    token: str | None = None

    @abc.abstractmethod
    def _read(self, name: str) -> bytes | None: ...

    @abc.abstractmethod
    def _exists(self, name: str) -> bool: ...

    @abc.abstractmethod
    def _sizes(self, folder: str) -> dict[str, int]: ...

    @abc.abstractmethod
    def _upload(self, source: BinaryIO, name: str) -> None: ...

    @abc.abstractmethod
    def _move(self, source: str, target: str) -> None: ...

    @abc.abstractmethod
    def _remove(self, name: str) -> None: ...

    @abc.abstractmethod
    def _make_folder(self, folder: str) -> None: ...

    @abc.abstractmethod
    def prune(self, folder: str) -> None:
        """Remove this folder and those below it, where they are empty."""

    @property
    def name(self) -> str:
        """The folder's name for messages."""
        return self.address.name

    def read(self, name: str) -> bytes | None:
        """Return a file's content, or None if there is no such file."""
        with reading(self.address.joined(name).name):
            return self._read(name)

    def exists(self, name: str) -> bool:
        """Tell whether a file or a folder has this name."""
        with reading(self.name):
            return self._exists(name)

    def sizes(self, folder: str) -> dict[str, int]:
        """Return the size of each file below a folder, by its name in the store."""
        with reading(self.name):
            return self._sizes(folder)

    def stage(self, source: BinaryIO) -> str:
        """Copy the content of `source` to a temporary file, and return that file's name."""
        staged = f"{_STAGING}/{uuid.uuid4().hex}"
        source.seek(0)
        with self._writing():
            self._upload(source, staged)
        return staged

    def move(self, source: str, target: str) -> None:
        """Rename a file, in place of any file of that name."""
        with self._writing():
            self._move(source, target)

    def put(self, source: BinaryIO, name: str) -> None:
        """Write a whole file or none. A server that fails is tried again."""
        for failures in range(self.retries if self.address.scheme else 0):
            try:
                return self._put_once(source, name)
            except _TakenOver:
                raise
            except OutputError:
                wait_to_retry(failures)
        return self._put_once(source, name)

    def _put_once(self, source: BinaryIO, name: str) -> None:
        try:
            staged = self.stage(source)
        finally:  # a takeover also explains a failure, since it clears the temporary files
            self.require_owner()
        self.move(staged, name)

    def remove(self, name: str) -> None:
        """Remove a file, if it is there."""
        with self._writing():
            self._remove(name)

    def remove_folder(self, folder: str) -> None:
        """Remove a folder with all its files, if it is there."""
        for name in self.sizes(folder):
            self.remove(name)
        self.prune(folder)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out where the storage has locks, and give up ownership at the end."""
        try:
            yield
        finally:
            # A failure here would hide the run's own, and the next run clears what is left.
            with contextlib.suppress(CoffeaPolError):
                if self.token:
                    self.require_owner()
                    self.remove(_TOKEN)
                    self.remove_folder(_STAGING)
            self.token = None

    def take_over(self) -> bool:
        """Become the folder's owner. Return whether another run was still its owner."""
        if self.token:
            return False
        had_owner = self.exists(_TOKEN)
        token = uuid.uuid4().hex
        self.remove_folder(_STAGING)
        with self._writing():
            self._make_folder(_STAGING)
        self.move(self.stage(io.BytesIO(token.encode())), _TOKEN)
        self.token = token
        return had_owner

    def require_owner(self) -> None:
        """Refuse to go on if the folder does not hold this run's token."""
        with self._writing():
            token = self._read(_TOKEN)
        if self.token is None or token != self.token.encode():
            raise _TakenOver(f"{self.name}: another run is writing there now")

    def for_worker(self) -> "Store | BufferStore":
        """Return this store if this process can write to it, and else one that buffers."""
        Address.of(self.address.full)  # a worker learns here which secrets to hide
        probe = replace(self, timeout=min(self.timeout, _PROBE_SECONDS))
        return self if _can_write(probe) else BufferStore()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        """Name the folder in any failure. Clients of servers raise errors of many types."""
        try:
            yield
        except (CoffeaPolError, MemoryError):
            raise
        except Exception as error:
            cause = None if self.address.scheme else error  # its text may hold a secret
            raise OutputError(f"{self.name}: cannot write there ({error})") from cause


class _TakenOver(OutputError):
    """The folder belongs to another run, so trying again is of no use."""


@functools.lru_cache(maxsize=16)
def _can_write(store: Store) -> bool:
    """Find out, once for each run and worker, whether the client's folder can be written."""
    try:
        store.require_owner()
        store.remove(store.stage(io.BytesIO(b"probe")))
    except CoffeaPolError:
        return False
    return True


class LocalStore(Store):
    """A folder on a mounted file system."""

    def _path(self, name: str) -> Path:
        return Path(self.address.full, name)

    def _read(self, name: str) -> bytes | None:
        path = self._path(name)
        return path.read_bytes() if path.is_file() else None

    def _exists(self, name: str) -> bool:
        return self._path(name).exists()

    def _sizes(self, folder: str) -> dict[str, int]:
        sizes = {}
        for parent, _, names in os.walk(self._path(folder), followlinks=True):
            for name in names:
                path = Path(parent, name)
                with contextlib.suppress(FileNotFoundError):  # a worker has just moved it
                    sizes[path.relative_to(self.address.full).as_posix()] = path.stat().st_size
        return sizes

    def _upload(self, source: BinaryIO, name: str) -> None:
        with self._path(name).open("wb") as file:
            shutil.copyfileobj(source, file)
            file.flush()
            os.fsync(file)  # a network file system may report a full disk no sooner

    def _move(self, source: str, target: str) -> None:
        self._make_folder(posixpath.dirname(target))
        self._path(source).replace(self._path(target))

    def _remove(self, name: str) -> None:
        self._path(name).unlink(missing_ok=True)

    def _make_folder(self, folder: str) -> None:
        self._path(folder).mkdir(parents=True, exist_ok=True)

    def prune(self, folder: str) -> None:
        for parent, _, _ in os.walk(self._path(folder), topdown=False):
            with contextlib.suppress(OSError):
                Path(parent).rmdir()

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        lock = self._path(f"{STATE}/lock")
        with contextlib.ExitStack() as stack:
            with self._writing():
                self._make_folder(STATE)
                stack.callback(self.prune, STATE)
                lock.touch()
            try:
                with contextlib.suppress(OSError):  # some network file systems have no locks
                    stack.enter_context(locket.lock_file(str(lock.resolve()), timeout=0))
            except locket.LockError:
                stack.pop_all()  # the other run's empty folders are in use
                raise _TakenOver(f"{self.name}: another run is writing there now") from None
            stack.callback(lock.unlink, missing_ok=True)
            stack.enter_context(super().locked())
            yield


class RemoteStore(Store):
    """A folder on S3, or one on a web server, which can only be read."""

    def _locate(self, name: str) -> tuple[Any, str]:
        """Return the fsspec file system, and a file's path in it."""
        return self.address.joined(name).filesystem(self.timeout)

    def _read(self, name: str) -> bytes | None:
        system, path = self._locate(name)
        try:
            return bytes(system.cat_file(path))
        except FileNotFoundError:
            return None

    def _exists(self, name: str) -> bool:
        system, path = self._locate(name)
        return bool(system.exists(path))

    def _sizes(self, folder: str) -> dict[str, int]:
        system, path = self._locate(folder)
        sizes = {}
        with contextlib.suppress(FileNotFoundError):
            for key, details in system.find(path, detail=True).items():
                if details["type"] == "file" and not key.endswith("/"):
                    sizes[folder + key.removeprefix(path)] = details["size"]
        return sizes

    def _upload(self, source: BinaryIO, name: str) -> None:
        system, path = self._locate(name)
        with system.open(path, "wb", block_size=_BLOCK_BYTES) as file:
            shutil.copyfileobj(source, file, _BLOCK_BYTES)

    def _move(self, source: str, target: str) -> None:
        system, source_path = self._locate(source)
        _, target_path = self._locate(target)
        system.cp_file(source_path, target_path)  # within the server
        system.rm_file(source_path)

    def _remove(self, name: str) -> None:
        system, path = self._locate(name)
        with contextlib.suppress(FileNotFoundError):
            system.rm_file(path)

    def _make_folder(self, folder: str) -> None:
        """Make nothing: S3 has no folders, and a bucket is for its owner to make.

        Some servers let a folder take the place of a file of its name, so that is refused.
        """
        system, path = self.address.filesystem(self.timeout)
        if "/" in path.strip("/") and system.isfile(path):
            raise OutputError(f"{self.name}: this is a file, and a folder is needed")

    def prune(self, folder: str) -> None:
        """Do nothing, since S3 has no folders."""


class XRootDStore(RemoteStore):
    """A folder on an XRootD server, or on the servers behind a redirector."""

    def _locate(self, name: str) -> tuple[Any, str]:
        if "?" in name:
            raise OutputError(f"{self.name}: XRootD cannot hold the name {name}. Rename its input.")
        return super()._locate(name)

    def _read(self, name: str) -> bytes | None:
        if not self._exists(name):
            return None
        system, path = self._locate(name)
        with system.open(path, "rb", cache_type="none") as file:  # `cat_file` keeps old handles
            return bytes(file.read())

    def _sizes(self, folder: str) -> dict[str, int]:
        files, _ = xrootd_listing.contents(self.address.joined(folder), self.timeout)
        return {f"{folder}/{name}": size for name, size in files.items()}

    def _move(self, source: str, target: str) -> None:
        # Behind a redirector the old file may be on another server, and would stay as a replica.
        self._remove(target)
        self._make_folder(posixpath.dirname(target))
        system, source_path = self._locate(source)
        _, target_path = self._locate(target)
        system.mv(source_path, target_path)

    def _remove(self, name: str) -> None:
        if self._exists(name):
            super()._remove(name)

    def _make_folder(self, folder: str) -> None:
        system, path = self._locate(folder)
        system.makedirs(path, exist_ok=True)

    def prune(self, folder: str) -> None:
        with contextlib.suppress(InputError):
            _, folders = xrootd_listing.contents(self.address.joined(folder), self.timeout)
            for name in [*sorted(folders, reverse=True), ""]:
                system, path = self._locate(f"{folder}/{name}")
                with contextlib.suppress(OSError):
                    system.rmdir(path)


def open_store(folder: str | Path, timeout: int = DEFAULT_TIMEOUT, retries: int = 0) -> Store:
    """Return the store of a folder or an address. Nothing is read or written yet."""
    address = Address.of(folder)
    kind = {"": LocalStore, "root": XRootDStore}.get(address.scheme, RemoteStore)
    return kind(address, timeout=timeout, retries=retries)


def open_output(folder: str | Path, timeout: int = DEFAULT_TIMEOUT, retries: int = 0) -> Store:
    """Return the store of a place to write to. What looks like an address is never a folder."""
    text = str(folder)
    if not text.strip():  # as from a shell variable that is not set
        raise OutputError("the output's name is empty. For the working folder, write a dot.")
    refusal = OutputError(
        f"{redact(text)}: an output is a folder, or an address that starts with root://, s3:// "
        "or file:///"
    )
    try:
        store = open_store(folder, timeout, retries)
    except InputError as error:
        raise (OutputError(str(error)) if text.startswith("s3:") else refusal) from None
    names_a_host = re.match(r"file://[^/]", text)
    is_misspelt = not store.address.scheme and looks_remote(store.name)
    lacks_bucket = re.match(r"s3://(/|$)", text)
    if store.address.scheme in WEB_SCHEMES or names_a_host or is_misspelt or lacks_bucket:
        raise refusal
    if store.address.scheme == "root" and not re.match(r"root://[^/]+//", store.address.full):
        raise OutputError(
            f"{store.name}: write it as root://SERVER//PATH, with both double slashes"
        )
    return store
