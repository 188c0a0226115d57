"""A finished file's totals and friend, kept on disk so that a repeat need not read it again."""

import concurrent.futures
import contextlib
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from coffea_pol.core.build import build
from coffea_pol.core.errors import InputError, writing
from coffea_pol.core.secrets import redact_all
from coffea_pol.running import friends, state
from coffea_pol.running.campaign import Entry, Sample, Store
from coffea_pol.running.job import Finished
from coffea_pol.running.opened_files import FileCheck
from coffea_pol.running.options import FilesetOptions
from coffea_pol.running.parts import Request, retried
from coffea_pol.running.provenance import fingerprint, method, provenance
from coffea_pol.running.tally import Totals
from coffea_pol.storage.addresses import Address
from coffea_pol.storage.staging import put_in_place

_RECORDS = f"{state.FOLDER}/files"
_PARALLEL_STAMPS = 16


class Plan:
    """Every input of a run, with the key of what its result depends on besides its content."""

    def __init__(
        self, samples: Sequence[Sample], how: FilesetOptions, friend_format: friends.Format | None
    ) -> None:
        self.how, self.friend_format, self.has_hook = how, friend_format, bool(how.hook)
        self.addresses: dict[str, Address] = {}
        self.keys: dict[str, str] = {}
        for sample in samples:
            dataset, hooked = sample.dataset, bool(sample.processor.hook)
            common = method(sample.processor), dataset.name, hooked and redact_all(dataset.metadata)
            shared = fingerprint(*common, how.limit_events, friend_format)
            for file in dataset.files:
                self.addresses[file.address.public] = file.address
                self.keys[file.address.public] = fingerprint(
                    shared, file.tree, file.entries, file.uuid
                )
        datasets = [sample.dataset for sample in samples]
        self.friends = friends.friend_names(datasets, friend_format) if friend_format else {}
        scalings = [(dataset.name, dataset.scaling.model_dump()) for dataset in datasets]
        self.fingerprint = fingerprint(list(self.keys.items()), scalings, how.limit_files)
        self._stamps: dict[str, Any] = {}
        self.hook_files = FileCheck()

    def _stamp(self, path: str) -> list[Any]:
        address = self.addresses[path]
        try:
            stamp = functools.partial(address.stamp, self.how.timeout)
            return list(retried(stamp, address, self.how.retries))
        except InputError as error:
            raise InputError(
                f"{error}. It was read before, and whether it has changed cannot be told."
            ) from error.__cause__

    def changed(self, entries: Sequence[Mapping[str, Any]]) -> list[str]:
        """Those of these inputs that are not as they were."""
        paths = [entry["path"] for entry in entries if entry["path"] not in self._stamps]
        with concurrent.futures.ThreadPoolExecutor(_PARALLEL_STAMPS) as threads:
            self._stamps |= zip(paths, threads.map(self._stamp, paths), strict=True)
        return [entry["path"] for entry in entries if entry["stamp"] != self._stamps[entry["path"]]]


def inside(folder: Path, friend: str | None) -> Path | None:
    """A friend's place, unless it is elsewhere, as those of a merged run are."""
    parts = PurePosixPath(friend or "").parts
    return folder.joinpath(*parts) if parts[:1] == (friends.FOLDER,) and ".." not in parts else None


class Records(Store):
    def __init__(self, folder: Path, plan: Plan, scratch: Path) -> None:
        super().__init__(scratch)
        self._folder, self._plan, self._scratch = folder, plan, scratch
        self._provenance = functools.cache(provenance)
        self.found: dict[Path, dict[str, Any]] = {}
        for path in sorted((folder / _RECORDS).glob("*.json")):
            if record := state.load(path, with_totals=False):
                self.found[path] = {key: value for key, value in record.items() if key != "totals"}

    def _path(self, address: str) -> Path:
        return self._folder / _RECORDS / f"{fingerprint(address)[:24]}.json"

    def foreign(self) -> list[Path]:
        """The records of another run."""
        keys = self._plan.keys
        return [
            p
            for p, record in self.found.items()
            if keys.get(record["input"]["path"]) != record["key"]
        ]

    def builds(self) -> set[str | None]:
        """Name the code that made the records. Those of 0.3.0 do not say."""
        return {record.get("build") for record in self.found.values()}

    def friends(self) -> set[Path]:
        named = (inside(self._folder, r["input"].get("friend")) for r in self.found.values())
        return set(filter(None, named))

    def remove(self, path: Path) -> None:
        if record := self.found.pop(path, None):
            with writing(self._folder):
                if friend := inside(self._folder, record["input"].get("friend")):
                    friend.unlink(missing_ok=True)
                path.unlink(missing_ok=True)

    def link_into(self, other: Path) -> None:
        """Those that are of this run, where the file system has hard links."""
        for path in set(self.found) - set(self.foreign()):
            friend = inside(self._folder, self.found[path]["input"].get("friend"))
            with contextlib.suppress(OSError):
                for source in filter(None, (path, friend)):
                    target = other / source.relative_to(self._folder)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    target.hardlink_to(source)

    def drop_outdated(self) -> None:
        for path in self.foreign():
            self.remove(path)
        changed = set(self._plan.changed([record["input"] for record in self.found.values()]))
        for path, record in list(self.found.items()):
            entry = record["input"]
            usable = entry["path"] not in changed and self._has_friend(record)
            if not usable or self._plan.hook_files.changed(record["hook_files"]):
                self.remove(path)

    def _friend_name(self, entry: Entry) -> str | None:
        name = self._plan.friends.get(entry["path"])
        if name and entry["events"] < entry["entries"]:  # it must not pass for a whole one
            stem, _, suffix = name.rpartition(".")
            return f"{stem}.first-{entry['events']}.{suffix}"
        return name

    def _has_friend(self, record: Mapping[str, Any]) -> bool:
        name = self._friend_name(record["input"])
        if name is None or name != record["input"].get("friend"):
            return name is None
        path = self._folder / name
        return path.is_file() and path.stat().st_size == record["friend_bytes"]

    def prepare(self, sample: Sample, request: Request) -> Request:
        known = self._provenance(sample.processor)
        return dataclasses.replace(
            request, friend_format=self._plan.friend_format, provenance=known
        )

    def earlier(self, request: Request) -> tuple[Entry, Totals] | None:
        path = self._path(request.file.address.public)
        record = state.load(path) if path in self.found else None
        if record and record["input"]["events"] == len(
            range(record["input"]["entries"])[: request.limit]
        ):
            return record["input"], record["totals"]
        self.remove(path)
        return None

    def keep(self, finished: Finished, entry: Entry) -> Entry:
        """The record comes first, so that no friend is ever there without an owner."""
        name = self._friend_name(entry)
        record: dict[str, Any] = {
            "key": self._plan.keys[entry["path"]],
            "build": build(),
            "input": {**entry, "friend": name} if name else entry,
            "friend_bytes": finished.friend and finished.friend.stat().st_size,
            "hook_files": dict(finished.totals["hook_files"]),
        }
        if name:
            with writing(self._folder):
                (self._folder / name).unlink(missing_ok=True)
        state.save(self._path(entry["path"]), {**record, "totals": finished.totals}, self._scratch)
        if name and finished.friend:
            put_in_place(finished.friend, self._folder / name)
        return dict(record["input"])

    def totals(self, entry: Entry) -> Totals:
        if record := state.load(path := self._path(entry["path"])):
            return dict(record["totals"])
        raise InputError(f"{path}: was lost during the run. Repeat the command.")
