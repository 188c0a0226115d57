"""What a dataset's files add up to, and the checks that they may be added."""

import functools
import uuid
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.core.totals import Totals, UsedModel
from coffea_pol.running.generated import GeneratorSums, require_known_sum, runs_inconsistency
from coffea_pol.running.normalisation import Scale, scale_of
from coffea_pol.running.records import InputEntry
from coffea_pol.running.scaling import Scaling

# What ROOT writes for files that are to be reproducible.
_NIL_UUID = str(uuid.UUID(int=0))


@dataclass
class Tally:
    """One dataset's sum over its files. `partial` says why files or events were left out.

    After a merge, `stated` has the sums that the jobs gave, each with its key in `Scaling`.
    """

    name: str
    scaling: Scaling
    totals: Totals
    inputs: list[InputEntry]
    skipped: list[dict[str, str]] = field(default_factory=list)
    partial: str | None = None
    stated: list[tuple[str, float]] = field(default_factory=list)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Read a stored tally."""
        parsed: dict[str, Any] = {
            "scaling": Scaling.parse(stored["scaling"]),
            "totals": Totals.from_dict(stored["totals"]),
        }
        return cls(**stored | parsed)

    def to_dict(self) -> dict[str, Any]:
        """Return the form that `from_dict` reads."""
        return {
            "name": self.name,
            "scaling": self.scaling.model_dump(),
            "totals": self.totals.to_dict(),
            "inputs": self.inputs,
            "skipped": self.skipped,
            "partial": self.partial,
            "stated": self.stated,
        }

    @functools.cached_property
    def scale(self) -> Scale:
        """The dataset's normalisation. A shard has none."""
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
        """Refuse a dataset whose files were all bad."""
        if not self.inputs:
            what = f"no file of {self.name}" if self.name else "no file"
            raise InputError(f"{what} could be read. {self.skipped[0]['error']}")


def identity_of(entry: InputEntry) -> str:
    """Give what the copies of an input share. A ROOT file keeps it when it is updated."""
    if entry["uuid"] in (None, _NIL_UUID):
        return str(entry["content"])
    return f"{entry['uuid']}-{entry['entries']}"


class _FirstFile(NamedTuple):
    """What a dataset's first file with events gave, which the others must give too."""

    path: str
    products: str
    columns: set[str]
    models: set[UsedModel]


class Compatibility:
    """Refuses a file whose sum with those seen before would mean nothing."""

    def __init__(self, *, allow_copies: bool) -> None:
        self._allow_copies = allow_copies
        self._contents: dict[tuple[str, str], str] = {}
        self._marks: dict[tuple[str, int], str] = {}
        self._first: dict[str, _FirstFile] = {}

    def require_new(self, entry: InputEntry, purpose: str = "") -> None:
        """Refuse a copy of an earlier file that was read for the same purpose."""
        counts = entry["entries"] or (entry["generator"] or {}).get("sumw")
        first = self._contents.setdefault((purpose, identity_of(entry)), entry["path"])
        if counts and first != entry["path"] and not self._allow_copies:
            raise InputError(
                f"{entry['path']} and {first} are copies of one file, so its events would count "
                "twice. Leave one out, or pass --allow-copies."
            )

    def require_new_events(self, group: str, path: str, totals: Totals) -> None:
        """Refuse selected events that an earlier file of the group, which is summed, also has."""
        if self._allow_copies:
            return
        cure = "so they would count twice. Remove the overlap, or pass --allow-copies."
        for mark in (*totals.marks, *totals.numbered_marks):
            if (first := self._marks.setdefault((group, mark), path)) != path:
                raise InputError(f"{path} and {first} hold some of the same events, {cure}")
        repeats_numbers = _has_repeats(totals.numbered_marks)
        # In simulation a counter-event may rightly repeat the leptons of its event.
        if totals.simulated and repeats_numbers:
            raise InputError(f"{path}: holds some events more than once, {cure}")
        if not totals.simulated and (repeats_numbers or _has_repeats(totals.marks)):
            raise InputError(f"{path}: holds some collisions more than once, {cure}")

    def require_alike(self, dataset: str, path: str, totals: Totals) -> None:
        """Refuse a file of another kind, or with other columns or models, than the first."""
        if not totals.events_read:
            return
        kind = "simulation" if totals.simulated else "collision data"
        products = f"{kind} at the level {totals.level}, giving {' and '.join(totals.status)}"
        first = self._first.setdefault(
            dataset, _FirstFile(path, products, totals.columns, totals.models)
        )
        if products != first.products:
            raise InputError(
                f"{path} is {products}, but {first.path} is {first.products}. Their sum would mean "
                "nothing: run them separately, or as two datasets."
            )
        if odd_columns := totals.columns ^ first.columns:
            raise InputError(
                f"only one of {first.path} and {path} gives {min(odd_columns)}. "
                "Run them separately."
            )
        if odd_models := totals.models ^ first.models:
            names = " and ".join(sorted({model.name for model in odd_models}))
            raise InputError(
                f"{first.path} and {path} call for different models ({names}). Choose one with "
                "--model, or run them separately."
            )


def _has_repeats(marks: list[int]) -> bool:
    return len(set(marks)) < len(marks)


def require_scalable(scaling: Scaling, entry: InputEntry, is_data: bool | None) -> None:
    """Refuse a file that cannot be scaled, so that what is missing shows with the first file."""
    path = entry["path"]
    sums = GeneratorSums.parse(entry["generator"]) if entry["generator"] else None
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
            is_ml = entry["kind"] == "ml"
            wanted = (
                "--generated-events"
                if is_ml
                else "a cross section in pb (--cross-section, or its cross_section)"
            )
            raise ConfigError(f"{path}: needs {wanted}, to be scaled to a luminosity")
        if entry["kind"] == "ml" and not (scaling.generated_events or scaling.sum_of_weights):
            raise ConfigError(
                f"{path}: holds only the events that passed cuts, so a cross section cannot "
                "normalise it. Give --generated-events in its place."
            )
        is_stated = scaling.sum_of_weights or scaling.sum_genweights or scaling.is_skim is False
        if not is_stated and (cause := runs_inconsistency(sums, entry["entries"])):
            raise InputError(
                f"{path}: cannot be normalised: {cause}. Give the dataset's sum_of_weights; or, "
                "to sum its own events, is_skim = false (--unskimmed)."
            )
        if scaling.luminosity:
            require_known_sum(scaling, entry)
