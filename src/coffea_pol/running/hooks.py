"""`--hook module:function`: sending its source to the workers, and noting the files it opens.

The source is sent, and imported there. cloudpickle's `register_pickle_by_value` cannot do this:
it sends a loader under `functools.cache` by its name, and fails on objects such as a table of
corrections that a module makes when it is imported.
"""

import contextlib
import contextvars
import functools
import hashlib
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import os
import site
import sys
import sysconfig
import threading
import traceback
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import awkward as ak

from coffea_pol.core.errors import ConfigError

_IN_USE = threading.RLock()
_KEPT_RUNS = 8
# The hook of each run that this process has worked on.
_loaded: dict[str, "_Loaded"] = {}
# The names of the files that are opened while a hook runs.
_opened = contextvars.ContextVar[set[str] | None]("opened", default=None)


@functools.cache
def _library_folders() -> set[Path]:
    """List the folders of the standard library and of the installed packages."""
    names = sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()
    return set(map(Path, names))


@functools.cache
def _folder_of(name: str, file: str | None) -> Path | None:
    """Find the folder from which a Python file is imported by this name, unless it is ours."""
    parts = name.split(".")
    if not file or not file.endswith(".py") or parts[0] == "coffea_pol":
        return None
    place = Path(file.removesuffix(".py").removesuffix(f"{os.sep}__init__")).absolute()
    if place.parts[-len(parts) :] != tuple(parts):
        return None
    return place.parents[len(parts) - 1]


class _OwnModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports the Python modules in the hook's folder, as they were when the run began."""

    def __init__(self, folder: Path, sources: Mapping[str, tuple[str, bytes]]) -> None:
        self._folder = folder
        self._imported: dict[str, ModuleType] = {}
        self.sources = dict(sources)

    def _own_file(self, name: str, usual_file: str | None) -> Path | None:
        """Find the hook's file for a module that Python has from `usual_file`.

        It beats a module of this name in any other folder, unless that is an installed library.
        """
        folder = _folder_of(name, usual_file)
        if folder is None or (folder != self._folder and folder in _library_folders()):
            return None
        place = self._folder.joinpath(*name.split("."))
        files = place / "__init__.py", place.with_suffix(".py")
        return next((file for file in files if file.is_file()), None)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        """Find a module among the sources, and add it to them if it is in the hook's folder."""
        if name not in self.sources:
            on_disk = importlib.machinery.PathFinder.find_spec(name, path)
            if on_disk and (own := self._own_file(name, on_disk.origin)):
                self.sources[name] = str(own), own.read_bytes()
            elif not on_disk and any(known.startswith(f"{name}.") for known in self.sources):
                # A folder without __init__.py, on a worker that does not have it.
                return importlib.machinery.ModuleSpec(name, None, is_package=True)
            else:
                return None
        file = Path(self.sources[name][0])
        within = [str(file.parent)] if file.name == "__init__.py" else None
        return importlib.util.spec_from_file_location(
            name, file, loader=self, submodule_search_locations=within
        )

    def exec_module(self, module: ModuleType) -> None:
        file, source = self.sources[module.__name__]
        exec(compile(source, file, "exec"), vars(module))

    def _own_names(self) -> set[str]:
        """List the imported modules that the hook's folder has, and the packages that hold them."""
        names = {
            name
            for name, module in list(sys.modules.items())
            if name in self.sources
            or self._own_file(name, getattr(module, "__dict__", {}).get("__file__"))
        }
        # A folder without __init__.py has no file to be known by.
        parents = {name.rsplit(".", up)[0] for name in names for up in range(name.count(".") + 1)}
        return parents & sys.modules.keys()

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Make imports give this hook's own modules, for as long as its code runs.

        The process may hold others of the same names: another hook's, or those from before an edit.
        """
        with _IN_USE:
            if str(self._folder) not in sys.path:
                sys.path.append(str(self._folder))
            earlier = {name: sys.modules.pop(name) for name in self._own_names()}
            sys.modules.update(self._imported)
            sys.meta_path.insert(0, self)
            try:
                yield
            finally:
                sys.meta_path.remove(self)
                self._imported = {name: sys.modules[name] for name in self._own_names()}
                sys.modules.update(earlier)


class _Loaded(NamedTuple):
    """A hook as one process has imported it, with the SHA-256 of each file that it has read."""

    function: Callable[..., Any]
    modules: _OwnModules
    files: dict[str, str]


class NamedHook:
    """A function named as `module:function` or `path/to/file.py:function`.

    Its source travels to the workers, with that of the modules beside it which it imports.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._run = uuid.uuid4().hex
        place, _, self.function = name.rpartition(":")
        if not place or not self.function:
            raise ConfigError(f"hook {name}: write it as module:function")
        file = Path(place).resolve() if place.endswith(".py") else None
        self._module = file.stem if file else place
        self._folder = file.parent if file else Path.cwd()
        self._sources: dict[str, tuple[str, bytes]] = {}
        self._sources.update(self._load().modules.sources)
        if file and self._file != file:
            raise ConfigError(f"hook {name}: another module has this name. Rename the file.")
        sources = [source for _, source in self._sources.values()]
        self.sha256 = hashlib.sha256(b"".join(sources or [self._file.read_bytes()])).hexdigest()

    def _load(self) -> _Loaded:
        """Import the function, once in each process."""
        if self._run not in _loaded:
            files: dict[str, str] = {}
            modules = _OwnModules(self._folder, self._sources)
            importlib.invalidate_caches()
            try:
                with modules.in_use(), _noting_files(files):
                    module = importlib.import_module(self._module)
                self._file = Path(module.__file__ or "").resolve()
                function = getattr(module, self.function)
            except Exception as error:  # whatever the user's module raises
                raise ConfigError(f"hook {self.name}: {type(error).__name__}: {error}") from error
            for file, _ in modules.sources.values():
                files.pop(file, None)
            for old in list(_loaded)[:-_KEPT_RUNS]:
                _loaded.pop(old, None)
            _loaded[self._run] = _Loaded(function, modules, files)
        return _loaded[self._run]

    def files_read(self) -> dict[str, str]:
        """Return the SHA-256 of each file, such as a table of scale factors, opened so far."""
        return dict(self._load().files)

    def __call__(self, events: ak.Array) -> Mapping[str, Any]:
        function, modules, files = self._load()
        try:
            with modules.in_use(), _noting_files(files):
                return function(events)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if Path(frame.filename) == self._file]
            where = f", line {lines[-1]}" if lines else ""
            raise ConfigError(
                f"hook {self.name}{where}: {type(error).__name__}: {error}"
            ) from error


@functools.cache
def _start_listening() -> tuple[str, ...]:
    """Start to note opened files. Return the folders of the system and of installed code."""

    def listen(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (names := _opened.get()) is not None:
            name, _, flags = arguments
            if not isinstance(name, int) and not flags & (os.O_WRONLY | os.O_RDWR):
                names.add(os.fsdecode(name))

    sys.addaudithook(listen)
    installed = sys.prefix, sys.base_prefix, site.getusersitepackages(), Path(__file__).parents[1]
    return tuple(f"{folder}/" for folder in (*installed, "/proc", "/sys", "/dev", "/etc"))


def _sha256(name: str) -> str | None:
    try:
        with Path(name).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


@contextlib.contextmanager
def _noting_files(files: dict[str, str]) -> Iterator[None]:
    """Add the SHA-256 of each file that Python opens meanwhile. Compiled code is not seen."""
    left_out = _start_listening()
    names = set[str]()
    token = _opened.set(names)
    try:
        yield
    finally:
        _opened.reset(token)
    for name in names:
        with contextlib.suppress(ValueError):
            name = importlib.util.source_from_cache(name)
        path = Path(name).absolute()
        is_cache = {"__pycache__", ".cache"} & set(path.parts) or path.suffix in (".nbi", ".nbc")
        if str(path) in files or is_cache or str(path).startswith(left_out):
            continue
        if path.is_file() and (digest := _sha256(str(path))):
            files[str(path)] = digest


class FileCheck:
    """Finds a hook's files that have changed. It reads each once, however many results name it."""

    def __init__(self) -> None:
        self._digest = functools.cache(_sha256)

    def changed(self, files: Mapping[str, str]) -> str | None:
        """Name one of these files whose SHA-256 is no longer the one given."""
        return next((name for name, was in files.items() if self._digest(name) != was), None)
