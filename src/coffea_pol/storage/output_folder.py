"""A command's output folder or address: whose it is, and putting a whole result in place."""

import contextlib
import json
import posixpath
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from coffea_pol import __version__
from coffea_pol.core.build import build
from coffea_pol.core.errors import CoffeaPolError, OutputError, writing
from coffea_pol.core.limits import DEFAULT_TIMEOUT
from coffea_pol.core.secrets import redact_all
from coffea_pol.storage.outputs import (
    FIGURES,
    FRIENDS,
    HISTOGRAMS,
    PLANNED,
    RECORDS,
    REPLACEMENT,
    REPORT,
    STATE,
    SUMMARY,
)
from coffea_pol.storage.store import Store, open_output

# Gives the report's text, if there is to be one, from the summary. It may leave other files in the
# local folder.
Render = Callable[[Mapping[str, Any], Path], str | None]


def read_summary(store: Store) -> dict[str, Any]:
    """Return a folder's summary, which is empty unless there is one that can be understood."""
    try:
        summary = json.loads(store.read(SUMMARY) or b"{}")
    except ValueError:
        return {}
    return summary if isinstance(summary, dict) else {}


def listed_inputs(summary: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return a summary's entries for the inputs of all its datasets."""
    try:
        sections = summary.get("datasets", {"": summary}).values()
        return [dict(entry) for section in sections for entry in section["inputs"]]
    except (AttributeError, KeyError, TypeError, ValueError):  # another program's summary
        return []


def is_friend_name(name: str) -> bool:
    """Tell whether a friend lies in its run's own folder. Those of a merged run do not."""
    parts = PurePosixPath(name).parts
    return parts[:1] == (FRIENDS,) and ".." not in parts


class OutputFolder:
    """Where a command writes its `products`. The summary comes last, and marks a whole result."""

    def __init__(
        self,
        output: str | Path,
        products: Sequence[str] = (HISTOGRAMS, REPORT),
        *,
        timeout: int = DEFAULT_TIMEOUT,
        retries: int = 0,
    ) -> None:
        self.store = open_output(output, timeout, retries)
        self.products = (*products, SUMMARY)
        # Whether publishing removes an earlier run, and those of its files that are to stay.
        self.is_replacing = False
        self.reused: set[str] = set()

    def summary(self) -> dict[str, Any]:
        """Return the summary that is there now, which may be empty."""
        return read_summary(self.store)

    def is_output(self, file: Path) -> bool:
        """Tell whether a local file is one that this command writes."""
        if self.store.address.scheme:
            return False
        owned = [Path(self.store.address.full, name) for name in (FRIENDS, STATE, *self.products)]
        return any(map(file.resolve().is_relative_to, owned))

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out. A run that fails before it has a friend leaves nothing."""
        with self.store.locked():
            try:
                yield
            except Exception:
                with contextlib.suppress(CoffeaPolError):
                    if self.store.token and not self.store.sizes(FRIENDS):
                        self.store.require_owner()
                        self.store.remove(PLANNED)
                raise

    def taken(self, what: str) -> OutputError:
        """Make the error for a folder that holds another run's output."""
        return OutputError(
            f"{self.store.name}: already holds another run's output ({what}). "
            "Choose another folder, or pass --overwrite."
        )

    def of_other_code(self, earlier_build: str) -> OutputError:
        """Make the error for a folder that holds the output of another version."""
        return OutputError(
            f"{self.store.name}: holds another run's output, which {earlier_build} made, and this "
            f"is {build()}. Another version may give other results, so it cannot go on with that "
            "run. Choose another folder, or pass --overwrite."
        )

    def require_same_code(self, summary: Mapping[str, Any]) -> None:
        """Name an upgrade as the cause of a refusal, before the settings are blamed."""
        versions = summary.get("versions")
        version = versions.get("coffea-pol") if isinstance(versions, dict) else None
        if version not in (None, __version__):
            raise self.of_other_code(f"coffea-pol {version}")
        if summary.get("build", build()) != build():
            raise self.of_other_code(summary["build"])

    def listed_friends(self) -> set[str]:
        """Name the friends in this folder that its summary lists."""
        names = (entry.get("friend") or "" for entry in listed_inputs(self.summary()))
        return set(filter(is_friend_name, names))

    def claim(self, identity: Mapping[str, Any], *, overwrite: bool) -> None:
        """Claim the folder for a command without records. A repeat's summary has its `identity`."""
        in_the_way = [*filter(self.store.exists, self.products), *self.store.sizes(RECORDS)]
        earlier = self.summary()
        is_repeat = all(earlier.get(key) == value for key, value in identity.items())
        if in_the_way and not overwrite and not is_repeat:
            self.require_same_code(earlier)
            raise self.taken(posixpath.basename(in_the_way[0]))
        self.is_replacing = True

    def publish(self, summary: dict[str, Any], render: Render) -> dict[str, Any]:
        """Write a result, and return its summary, which gains the figures' names.

        Every file is in the store under a temporary name before an earlier one is touched.
        """
        store = self.store
        summary = redact_all({**summary, "build": build()})
        # Only a run that keeps records has taken the folder over by now.
        has_records = store.token is not None
        store.take_over()
        staged = self._stage(summary, render)
        store.require_owner()
        stale = self._stale_files() if self.is_replacing else []
        for name in (SUMMARY, REPORT, *stale):
            store.remove(name)
        if self.is_replacing:
            if has_records:
                self._move_in_replacement()
            store.prune(FRIENDS)
        store.remove_folder(REPLACEMENT)
        for name in sorted(staged, key=lambda name: name == SUMMARY):
            store.move(staged[name], name)
        store.remove(PLANNED)
        return summary

    def discard(self) -> None:
        """Remove a finished result that keeps no records, and nothing else in its folder."""
        for name in (SUMMARY, REPORT, *self._listed_figures()):
            self.store.remove(name)
        self.store.prune("")

    def _stage(self, summary: dict[str, Any], render: Render) -> dict[str, str]:
        """Make the result's files, and return the temporary name of each in the store."""
        staged = {}
        with writing(tempfile.gettempdir()), tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            if (report := render(summary, folder)) is not None:
                (folder / REPORT).write_text(report, "utf-8", "replace")
            if figures := sorted(f"{FIGURES}/{path.name}" for path in folder.glob(f"{FIGURES}/*")):
                summary["figures"] = figures
            (folder / SUMMARY).write_text(json.dumps(summary, indent=2) + "\n", "utf-8")
            for path in filter(Path.is_file, folder.rglob("*")):
                with path.open("rb") as file:
                    staged[path.relative_to(folder).as_posix()] = self.store.stage(file)
        return staged

    def _listed_figures(self) -> list[str]:
        names = self.summary().get("figures", [])
        return [f"{FIGURES}/{Path(name).name}" for name in names if isinstance(name, str)]

    def _stale_files(self) -> list[str]:
        """Name the earlier run's files that the new one does not use."""
        names = [*self.listed_friends(), *self._listed_figures(), *self.store.sizes(RECORDS)]
        return [name for name in names if name not in self.reused]

    def _move_in_replacement(self) -> None:
        """Move the new run's friends into place, and then the records that commit them."""
        for folder in (FRIENDS, RECORDS):
            for name in self.store.sizes(f"{REPLACEMENT}/{folder}"):
                self.store.move(name, name.removeprefix(f"{REPLACEMENT}/"))
