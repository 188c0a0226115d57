"""What a dataset's files add up to, and the checks that they may be added."""

import functools
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from coffea.processor import accumulate

from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.running.datasets import Scaling
from coffea_pol.running.generated import GeneratorSums, flaw, generator_sums, require_known_sum
from coffea_pol.running.job import Finished
from coffea_pol.running.normalisation import Scale, scale_of

Totals = dict[str, Any]
# What ROOT writes for files that are to be reproducible.
_NIL_UUID = str(uuid.UUID(int=0))


def input_entry(finished: Finished) -> dict[str, Any]:
    """What a summary says of one input."""
    facts, totals = finished.facts, finished.totals
    # An empty file may not show that it is simulation, yet as a skim it counts in the denominator.
    simulated = any(totals["simulated"]) or (facts.runs and not facts.entries)
    sums = generator_sums(facts.runs, facts.entries, totals) if simulated else None
    return {
        "path": finished.request.file.address.public,
        "kind": facts.kind,
        "events": totals["events_read"],
        "entries": facts.entries,
        "generator": sums and sums.model_dump(mode="json", exclude_defaults=True),
        "uuid": facts.uuid,
        "content": facts.content,
        "stamp": list(facts.stamp),
    }


def add_up(parts: Iterable[Totals]) -> Totals:
    """An empty file may be of another kind than the rest, so it counts only if all are empty."""
    total: Totals = {}
    for part in parts:
        if not total or (part["events_read"] and not total["events_read"]):
            total = accumulate([part], {})
        elif part["events_read"]:
            total = accumulate([part], total)
    return total


@dataclass
class Tally:
    """`totals` is empty if no file was read. `partial` says why files or events were left out.

    After a merge, `stated` has the sums that the jobs gave, each with its key in `Scaling`.
    """

    name: str
    scaling: Scaling
    totals: Totals
    inputs: list[dict[str, Any]]
    skipped: list[dict[str, str]] = field(default_factory=list)
    partial: str | None = None
    stated: list[tuple[str, float]] = field(default_factory=list)

    @functools.cached_property
    def scale(self) -> Scale:
        if self.partial == "shard":
            return Scale()
        try:
            return scale_of(
                self.scaling,
                self.inputs,
                self.totals,
                is_trial=self.is_cut_short,
                has_skipped=bool(self.skipped),
            )
        except ConfigError as error:
            raise ConfigError(f"{self.name or 'this sample'}: {error}") from None

    @property
    def is_cut_short(self) -> bool:
        """Tell whether a trial left out events."""
        return self.partial == "trial"

    def require_files(self) -> None:
        if not self.inputs:
            what = f"no file of {self.name}" if self.name else "no file"
            raise InputError(f"{what} could be read. {self.skipped[0]['error']}")


def identity_of(entry: Mapping[str, Any]) -> str:
    """Give what the copies of an input share. A ROOT file keeps it when it is updated."""
    if entry["uuid"] in (None, _NIL_UUID):
        return str(entry["content"])
    return f"{entry['uuid']}-{entry['entries']}"


class Compatibility:
    """Refuses a file whose sum with those seen before would mean nothing."""

    def __init__(self, *, allow_copies: bool) -> None:
        self._allow_copies = allow_copies
        self._contents: dict[str, str] = {}
        self._marks: dict[tuple[str, int], str] = {}
        self._first: dict[str, tuple[str, str, set[str]]] = {}
        self._models: dict[str, tuple[str, set[Any]]] = {}

    def require_new(self, entry: Mapping[str, Any]) -> None:
        """Refuse a copy of an earlier file."""
        counts = entry["entries"] or (entry["generator"] or {}).get("sumw")
        first = self._contents.setdefault(identity_of(entry), entry["path"])
        if counts and first != entry["path"] and not self._allow_copies:
            raise InputError(
                f"{entry['path']} and {first} are copies of one file, so its events would count "
                "twice. Leave one out, or pass --allow-copies."
            )

    def require_new_events(self, group: str, path: str, totals: Mapping[str, Any]) -> None:
        """Refuse selected events that an earlier file of the group, which is summed, also has."""
        if self._allow_copies:
            return
        marks = totals.get("marks", ())  # 0.3.0 stored none
        cure = "so they would count twice. Remove the overlap, or pass --allow-copies."
        for mark in marks:
            if (first := self._marks.setdefault((group, mark), path)) != path:
                raise InputError(f"{path} and {first} hold some of the same events, {cure}")
        # In simulation a counter-event may rightly repeat the leptons of its event.
        if len(set(marks)) < len(marks) and not any(totals["simulated"]):
            raise InputError(f"{path}: holds some collisions more than once, {cure}")

    def require_alike(self, dataset: str, path: str, totals: Mapping[str, Any]) -> None:
        if not totals["events_read"]:
            return
        kind = "simulation" if any(totals["simulated"]) else "collision data"
        products = (
            f"{kind} at the level {min(totals['level'])}, giving {' and '.join(totals['status'])}"
        )
        first, expected, columns = self._first.setdefault(
            dataset, (path, products, totals["columns"])
        )
        if products != expected:
            raise InputError(
                f"{path} is {products}, but {first} is {expected}. Their sum would mean nothing: "
                "run them separately, or as two datasets."
            )
        if odd := totals["columns"] ^ columns:
            raise InputError(
                f"only one of {first} and {path} gives {min(odd)}. Run them separately."
            )
        first, models = self._models.setdefault(dataset, (path, totals.get("models", set())))
        if odd := models ^ totals.get("models", set()):
            names = " and ".join(sorted({name for _, name, _ in odd}))
            raise InputError(
                f"{first} and {path} call for different models ({names}). Choose one with --model, "
                "or run them separately."
            )


def require_scalable(scaling: Scaling, entry: Mapping[str, Any], is_data: bool | None) -> None:
    """So that what is missing shows with the first file, and not after the last."""
    path, sums = entry["path"], entry["generator"] and GeneratorSums.parse(entry["generator"])
    if is_data or not entry["events"]:
        return
    if not sums:
        if scaling.cross_section:
            raise ConfigError(
                f"{path}: is given a cross section, but has no generator weights. "
                "If it is collision data, say so with is_data = true; if it is unweighted outreach "
                "simulation, with is_data = false."
            )
    elif scaling.luminosity or scaling.cross_section:
        if not (scaling.cross_section or scaling.generated_events or sums.cross_sections):
            wanted = "--generated-events" if entry["kind"] == "ml" else "a cross section"
            raise ConfigError(f"{path}: needs {wanted}, to be scaled to a luminosity")
        if entry["kind"] == "ml" and not (scaling.generated_events or scaling.sum_of_weights):
            raise ConfigError(
                f"{path}: holds only the events that passed cuts, so a cross section cannot "
                "normalise it. Give --generated-events in its place."
            )
        is_stated = scaling.sum_of_weights or scaling.sum_genweights or scaling.is_skim is False
        if not is_stated and (cause := flaw(sums, entry["entries"])):
            raise InputError(
                f"{path}: cannot be normalised: {cause}. Give the dataset's sum_of_weights; or, "
                "to sum its own events, is_skim = false (--unskimmed)."
            )
        if scaling.luminosity:
            require_known_sum(scaling, entry)
