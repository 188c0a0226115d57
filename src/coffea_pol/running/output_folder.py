"""A run's output folder: whose it is, and putting a whole run in place."""

import contextlib
import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import locket

from coffea_pol import __version__
from coffea_pol.core.build import build
from coffea_pol.core.errors import OutputError, writing
from coffea_pol.core.secrets import redact_all
from coffea_pol.running import friends, state
from coffea_pol.running.campaign import Store
from coffea_pol.running.records import Plan, Records, inside
from coffea_pol.storage.outputs import FIGURES, HISTOGRAMS, REPORT, SUMMARY
from coffea_pol.storage.staging import SCRATCH_PREFIX, put_in_place, scratch_folder

# Gives the report's text, and may leave other files in the folder.
Render = Callable[[Mapping[str, Any], Path], str]
# Where a run is made that is to replace a finished one, which stays whole until the end.
_REPLACEMENT = f"{state.FOLDER}/replacement"


def earlier_summary(folder: Path) -> dict[str, Any]:
    """Empty unless the folder holds a summary that can be read."""
    try:
        summary = json.loads((folder / SUMMARY).read_text("utf-8"))
    except (OSError, ValueError):
        return {}
    return summary if isinstance(summary, dict) else {}


def listed_inputs(summary: Mapping[str, Any]) -> list[dict[str, Any]]:
    try:
        sections = summary.get("datasets", {"": summary}).values()
        return [dict(entry) for section in sections for entry in section["inputs"]]
    except (AttributeError, KeyError, TypeError, ValueError):  # another program's summary
        return []


class OutputFolder:
    """`summary.json` appears last, so a folder that has one holds a whole run."""

    scratch: Path

    def __init__(self, path: Path, products: Sequence[str] = (HISTOGRAMS, REPORT)) -> None:
        self.path, self._products = path, (*products, SUMMARY)
        self._replacing = False

    def is_output(self, file: Path) -> bool:
        root, file = self.path.resolve(), file.resolve()
        owned = (root / name for name in (friends.FOLDER, state.FOLDER, *self._products))
        return any(map(file.is_relative_to, owned))

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        kept = self.path / state.FOLDER
        with contextlib.ExitStack() as stack:
            with writing(self.path):
                kept.mkdir(parents=True, exist_ok=True)
                stack.callback(_remove_empty_folders, kept)
                (kept / "lock").touch()
            try:
                with contextlib.suppress(OSError):  # some network file systems have no locks
                    stack.enter_context(locket.lock_file(str(kept.resolve() / "lock"), timeout=0))
            except locket.LockError:
                raise OutputError(f"{self.path}: another run is writing there now") from None
            stack.callback((kept / "lock").unlink, missing_ok=True)
            for abandoned in kept.glob(f"{SCRATCH_PREFIX}*"):
                shutil.rmtree(abandoned, ignore_errors=True)
            self.scratch = stack.enter_context(scratch_folder(kept))
            yield

    def _taken(self, what: str) -> OutputError:
        return OutputError(
            f"{self.path}: already holds another run's output ({what}). "
            "Choose another folder, or pass --overwrite."
        )

    def _of_other_code(self, earlier: str) -> OutputError:
        return OutputError(
            f"{self.path}: holds another run's output, which {earlier} made, and this is "
            f"{build()}. Another version may give other results, so it cannot go on with that run. "
            "Choose another folder, or pass --overwrite."
        )

    def _require_same_code(self, summary: Mapping[str, Any]) -> None:
        """Name an upgrade as the cause, before the settings are blamed."""
        versions = summary.get("versions")
        version = versions.get("coffea-pol") if isinstance(versions, dict) else None
        if version not in (None, __version__):
            raise self._of_other_code(f"coffea-pol {version}")
        if summary.get("build", build()) != build():
            raise self._of_other_code(summary["build"])

    def _listed_friends(self) -> set[Path]:
        named = (
            inside(self.path, e.get("friend")) for e in listed_inputs(earlier_summary(self.path))
        )
        return set(filter(None, named))

    def _listed_figures(self) -> set[Path]:
        names = earlier_summary(self.path).get("figures", [])
        return {self.path / FIGURES / Path(name).name for name in names if isinstance(name, str)}

    def claim(self, identity: Mapping[str, Any], *, overwrite: bool) -> None:
        """For a run that keeps no records. A repeat has the same `identity` in its summary."""
        taken = [name for name in self._products if (self.path / name).exists()]
        taken += [path.name for path in (self.path / state.FOLDER).glob("files/*.json")]
        earlier = earlier_summary(self.path)
        if taken and not overwrite and any(earlier.get(k) != v for k, v in identity.items()):
            self._require_same_code(earlier)
            raise self._taken(taken[0])
        self._replacing = True

    def resume(self, plan: Plan, fingerprint: str, *, overwrite: bool) -> Store:
        """Only a repeat of the same run goes on unasked. An input is never replaced."""
        planned = {self.path / name for name in (*plan.friends.values(), *self._products)}
        records = Records(self.path, plan, self.scratch)
        ours = records.friends() | self._listed_friends()
        for path in planned | ours:
            if str(path.resolve()) in plan.addresses:
                raise OutputError(f"{path}: this input would be overwritten. Use another folder.")
        finished = (self.path / SUMMARY).exists()
        if not overwrite:
            if finished:
                self._require_same(plan, fingerprint)
            if others := records.builds() - {build()}:
                raise self._of_other_code(others.pop() or "coffea-pol 0.3.0")
            if records.foreign():
                raise self._taken("unfinished, with other settings or files")
            if finished or records.found:
                ours |= {self.path / name for name in self._products}
            if strange := sorted(path for path in planned - ours if path.exists()):
                raise self._taken(strange[0].name)
        elif finished:
            self._replacing = True
            # A hook may depend on what cannot be seen, and a plain repeat asks for a new start.
            if not plan.has_hook and earlier_summary(self.path).get("fingerprint") != fingerprint:
                records.link_into(self.path / _REPLACEMENT)
            records = Records(self.path / _REPLACEMENT, plan, self.scratch)
        records.drop_outdated()
        return records

    def _require_same(self, plan: Plan, fingerprint: str) -> None:
        summary = earlier_summary(self.path)
        if summary.get("fingerprint") != fingerprint:
            self._require_same_code(summary)
            raise self._taken("of other settings, files or model")
        hook_files = (summary["hook"] or {}).get("files", {})
        changed = [*plan.changed(listed_inputs(summary)), plan.hook_files.changed(hook_files)]
        if changed[0]:
            raise self._taken(f"{changed[0]} has changed since")

    def publish(self, summary: dict[str, Any], render: Render) -> dict[str, Any]:
        """Everything is made aside, and then moved here. The summary gains the figures' names."""
        summary = redact_all({**summary, "build": build()})
        (finished := self.scratch / "finished").mkdir()
        (finished / REPORT).write_text(render(summary, finished), "utf-8", "replace")
        if figures := sorted(f"{FIGURES}/{path.name}" for path in finished.glob(f"{FIGURES}/*")):
            summary["figures"] = figures
        (finished / SUMMARY).write_text(json.dumps(summary, indent=2) + "\n", "utf-8")
        replacement = self.path / _REPLACEMENT
        with writing(self.path):
            stale = self._listed_friends() | self._listed_figures() if self._replacing else set()
            (self.path / SUMMARY).unlink(missing_ok=True)
            if self._replacing:
                for path in (*stale, *(self.path / state.FOLDER).glob("files/*.json")):
                    path.unlink(missing_ok=True)
                self._move_in(replacement)
                _remove_empty_folders(self.path / friends.FOLDER)
            shutil.rmtree(replacement, ignore_errors=True)
            self._move_in(finished)
        return summary

    def discard(self) -> None:
        """Remove a finished result that keeps no records, and nothing else in its folder."""
        listed = self._listed_figures()
        with writing(self.path):
            for path in (self.path / SUMMARY, self.path / REPORT, *listed):
                path.unlink(missing_ok=True)
        _remove_empty_folders(self.path)

    def _move_in(self, source: Path) -> None:
        names = [path.relative_to(source) for path in source.rglob("*") if path.is_file()]
        for name in sorted(
            names, key=lambda name: (name == Path(SUMMARY), name.parts[0] != state.FOLDER)
        ):
            put_in_place(source / name, self.path / name)


def _remove_empty_folders(top: Path) -> None:
    for folder in (*sorted(top.rglob("*/"), reverse=True), top):
        with contextlib.suppress(OSError):
            folder.rmdir()
