"""What an analysis must provide, and `attach` for any of them."""

import abc
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import awkward as ak

from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Columns
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.core.histograms import Binning
from coffea_pol.core.lazy import on_partitions
from coffea_pol.core.settings import Settings
from coffea_pol.core.sums import Normalisation, Sums

# An awkward array of records, or the `Branches` of an open tree.
Events = Any
# The user's own objects, by these names. One hook serves every analysis, which takes what it needs.
Objects = Mapping[str, ak.Array]
OBJECT_NAMES = ("electrons", "muons", "jets", "met", "mask", "weights", "columns")
# What `weights` is among the objects if it came as coffea's `Weights`.
WHOLE_WEIGHTS = "whole_weights"
# Processors add this field to the file's collections, so that a hook may filter or sort them.
SOURCE_INDEX = "source_index"


class Choice(NamedTuple):
    """A setting that was left to the input, the value that it got, and why."""

    setting: str
    value: str
    reason: str


class Chunk(Protocol):
    """What the core needs to know of the events, whatever their format."""

    origin: str
    level: str
    notes: list[str]
    choices: set[Choice]
    # The lepton collections that the file lacks.
    absent: set[str]
    # The branch of the generator's weight, and whether the format holds every generated event.
    weight_branch: str | None
    unskimmed: bool
    # The parts of the user's weights that already scale the events to a luminosity.
    normalised_by: set[str]

    @property
    def simulated(self) -> bool: ...
    @property
    def generator_weights(self) -> Array: ...
    @property
    def weights(self) -> Array: ...
    @property
    def sqrt_s(self) -> Array: ...
    def identity(self) -> dict[str, Array]: ...
    def branches_used(self) -> frozenset[str]: ...
    def require_factors(self) -> None: ...


@dataclass(frozen=True)
class Evaluation:
    """One chunk's results.

    `observable` and `categories` cover the selected events only. An observable that the model
    does not give is None. A category is a factor on the event weight.
    `notes` tell the user what was not made, and why. `models` are those that were used, by the
    keys under which a summary gives them.
    """

    chunk: Chunk
    cutflow: Cutflow
    columns: dict[str, Columns]
    observable: Callable[[str], Array | None]
    categories: dict[str, Array]
    notes: tuple[str, ...]
    models: dict[str, Mapping[str, str]]


class Analysis(abc.ABC):
    """Holds its settings and model, and must be picklable."""

    name: ClassVar[str]
    title: ClassVar[str]
    settings_type: ClassVar[type[Settings]]
    object_names: ClassVar[tuple[str, ...]]
    binnings: ClassVar[Mapping[str, Binning]]
    # The categories that add up to the whole sample, as the report draws them.
    parts: ClassVar[tuple[str, ...]]
    # The observables whose values together tell one selected event from any other.
    identifying: ClassVar[tuple[str, ...]]

    settings: Settings
    # Its `inputs.reader.Reader`, which holds the column map.
    reader: Any

    @abc.abstractmethod
    def __init__(self, settings: Mapping[str, Any]) -> None:
        """Check the settings and load the model, before any event is read."""

    @abc.abstractmethod
    def evaluate(self, events: Events, objects: Objects) -> Evaluation:
        """Which branches this reads must not depend on their values."""

    @staticmethod
    def for_several_samples(settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """Fix whatever must not follow each file, when samples are to be compared."""
        return settings

    @staticmethod
    @abc.abstractmethod
    def results(
        sums: Mapping[str, Sums], normalisation: Normalisation | None
    ) -> dict[str, dict[str, Any]]:
        """Tables of values with errors, from the sums of each category."""

    @abc.abstractmethod
    def provenance(self) -> dict[str, Any]:
        """Whatever decides the results besides the settings: the model, a column map."""

    def attach(self, events: Any, objects: Mapping[str, Any]) -> Any:
        def columns_of(chunk: ak.Array, given: Objects) -> ak.Array:
            sets = self.evaluate(chunk, given).columns
            return ak.zip({name: s.to_awkward() for name, s in sets.items()}, depth_limit=1)

        columns = with_objects(columns_of, events, as_arrays(objects))
        for name in columns.fields:
            events = ak.with_field(events, columns[name], name)
        return events


def as_arrays(objects: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the objects that are None, and unpack a coffea `Weights` as the whole event weight."""
    arrays = {name: value for name, value in objects.items() if value is not None}
    if hasattr(arrays.get("weights"), "weightStatistics"):
        arrays[WHOLE_WEIGHTS] = arrays.pop("weights").weight()
    return arrays


def with_objects(
    function: Callable[[ak.Array, Objects], ak.Array], events: Any, objects: Mapping[str, Any]
) -> Any:
    """Call it on any kind of array, with those of the objects that were given."""
    names = [name for name, value in objects.items() if value is not None]
    return on_partitions(
        lambda chunk, *given: function(chunk, dict(zip(names, given, strict=True))),
        events,
        *(objects[name] for name in names),
    )


def metadata_of(events: ak.Array) -> Mapping[str, Any]:
    """What coffea knows of the file and its dataset."""
    return events.layout.purelist_parameter("metadata") or {}
