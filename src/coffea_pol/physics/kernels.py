"""The three kinds of compiled kernel, and their cache, which is keyed on the whole package.

numba's own cache does not do for three reasons. It is keyed on a kernel's own file, although
constants and callees from other files are compiled in. It numbers its files through an index that
has no lock, so on a shared disk one process can load what another compiled for other types or
another CPU. And a failed save or a damaged file stops the program.

Here a file's name follows from all that decides its content, so there is no index to lock.
"""

import contextlib
import functools
import hashlib
import logging
import pickle
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.extending import register_jitable

from coffea_pol.core.source_digest import digest_on_disk, imported_digest

logger = logging.getLogger(__name__)

# NumPy's error model gives inf or NaN where Python would raise; the event then gets a status.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_PREFIX = "kernel-"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# More than one, since jobs of an older installation may still be running.
_KEPT_GENERATIONS = 3


def _short_hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


@functools.cache
def _generation() -> str:
    """Return a hash of the source and the compiler. One generation's files are deleted together."""
    return _short_hash((imported_digest(), numba.__version__, llvmlite.__version__, np.__version__))


def _read_checked(path: Path) -> bytes | None:
    """Return a file's content, or None if it is absent or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum = stored[:_CHECKSUM_BYTES]
    content = stored[_CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None


def _write_checked(path: Path, content: bytes) -> None:
    """Write the content after its checksum, and rename the file into place."""
    temporary = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
    try:
        temporary.write_bytes(hashlib.sha256(content).digest() + content)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@functools.cache
def _delete_old_generations(folder: Path) -> None:
    """Delete all generations but this one and the latest others, once per folder and process."""
    last_written: dict[str, float] = {}
    for path in folder.glob(f"{_PREFIX}*-*"):
        generation = path.name.split("-")[1]
        with contextlib.suppress(OSError):  # another process may be deleting it too
            last_written[generation] = max(path.stat().st_mtime, last_written.get(generation, 0))
    last_written.pop(_generation(), None)
    newest_first = sorted(last_written, key=last_written.__getitem__, reverse=True)
    for generation in newest_first[_KEPT_GENERATIONS - 1 :]:
        for path in folder.glob(f"{_PREFIX}{generation}-*"):
            with contextlib.suppress(OSError):  # it may be another user's
                path.unlink()


@functools.cache
def _announce_compiling() -> None:
    """Say, once for each process, why it pauses."""
    logger.info(
        "Compiling for this machine. That takes some seconds, and later runs are spared it."
    )


class KernelCache(FunctionCache):
    """One kernel's cache. numba chooses the folder, and turns machine code into bytes and back."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._folder = Path(self.cache_path)
        self._stem = f"{_PREFIX}{_generation()}-{self._impl.filename_base}"
        # This is what tells that a kernel outside the package has changed.
        self._own_file_stamp = self._impl.locator.get_source_stamp()

    def _path_and_key(self, signature: Any, codegen: Any) -> tuple[Path, tuple[Any, Any]]:
        """Return the file for these types and this CPU, and the key that it must hold."""
        # The argument types, the CPU with its features, and the function's bytecode.
        variant = self._index_key(signature, codegen)
        path = self._folder / f"{self._stem}-{_short_hash(variant)}.bin"
        return path, (variant, self._own_file_stamp)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Return the compiled kernel, or None to have numba compile it."""
        # numba's own cache prepares the whole compiler here, which takes a second. Loading needs
        # only its memory manager.
        rtsys.initialize(target_context)
        path, key = self._path_and_key(signature, target_context.codegen())
        content = _read_checked(path)
        if content is None:
            _announce_compiling()
            return None
        stored_key, reduced = pickle.loads(content)
        if stored_key != key:
            return None
        return self._impl.rebuild(target_context, reduced)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Save the compiled kernel, where the disk allows it."""
        if not self._impl.check_cachable(compiled):
            return
        path, key = self._path_and_key(signature, compiled.codegen)
        with contextlib.suppress(OSError):  # a full or read-only disk costs only time
            # After an upgrade under a running process, its modules may be of either source.
            if digest_on_disk() != imported_digest():
                return
            self._folder.mkdir(parents=True, exist_ok=True)
            _delete_old_generations(self._folder)
            _write_checked(path, dumps((key, self._impl.reduce(compiled))))

    def flush(self) -> None:
        """Delete this kernel's files, as numba's `recompile` expects."""
        for path in self._folder.glob(f"{self._stem}-*.bin"):
            path.unlink(missing_ok=True)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function, and cache it beside the source or else in the user's cache folder."""
    compiled = numba.njit(function, nogil=True, **_OPTIONS)
    # numba has no public way to do either of these. Its hook imports other packages' extensions
    # before it looks in the cache, and the compiler imports them again if it does have to run.
    compiled._compilation_chain_init_hook = lambda: None
    with contextlib.suppress(RuntimeError):  # no cache folder can be written, as in some containers
        compiled._cache = KernelCache(function)
    return compiled


def inner_kernel(function: Callable[..., Any]) -> Any:
    """Let kernels call a function that makes no array. From Python it stays a plain function.

    It is compiled into its callers, and counts no references to its arrays. That counting would
    take most of the time of a walk through a generator's record.
    """
    return register_jitable(_nrt=False, **_OPTIONS)(function)


def vector_kernel(function: Callable[..., Any]) -> Any:
    """Make an `inner_kernel` whose loops LLVM can turn into vector instructions.

    For that it is always inlined, and its sums may be reordered. NaN keeps its meaning.
    """
    fast = {"contract", "reassoc", "nsz"}
    return register_jitable(_nrt=False, forceinline=True, fastmath=fast, **_OPTIONS)(function)
