"""The interface of a process: what the commands, the processor and the templates ask of it."""

import abc
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

import awkward as ak

from coffea_pol.core.arrays import Array
from coffea_pol.core.calibration import Forecasts
from coffea_pol.core.columns import Columns
from coffea_pol.core.components import Templating
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.core.errors import ConfigError, SettingsError
from coffea_pol.core.histograms import Binning
from coffea_pol.core.objects import Events, Objects, as_arrays, with_objects
from coffea_pol.core.settings import AUTO, Settings
from coffea_pol.core.sums import Normalisation, Sums
from coffea_pol.inference.model import Task, load_model
from coffea_pol.inputs.reader import Reader
from coffea_pol.inputs.source import Source

# For each component, its share of the weight of every event. An event's shares add up to 1.
Shares = Mapping[str, Array]
# For each row of a table, its `value` and `error`, or None if there are no events.
ResultRows = dict[str, dict[str, float] | None]


@dataclass(frozen=True, kw_only=True)
class Reconstruction:
    """What an analysis makes of a chunk without the generator's help, and so also of data.

    Attributes:
        cutflow: Its `alive` marks the selected events: those that pass the cuts and have a score.
        columns: The sets of output columns, by the names under which the events get them.
        observable: Gives one of the analysis's `observable_names` for the selected events, or
            None if this model does not give it.
        models: The provenance of each model that was used, by its key in a summary.
    """

    cutflow: Cutflow
    columns: dict[str, Columns]
    observable: Callable[[str], Array | None]
    models: dict[str, Mapping[str, str]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Truth:
    """What an analysis makes of a chunk's generator information.

    Attributes:
        columns: The sets of output columns, by the names under which the events get them.
        categories: Factors on the weight of the selected events. Each gets sums and histograms.
        shares: Gives the components' shares in every event. Only templates call it.
        variations: Gives the shares under each uncertainty of the method, at +1σ, by its name.
        weight_factors: Gives the factor on every event's weight that goes with the shares, where a
            correction changes their sum: under "nominal", or a variation's name. Otherwise it is 1.
        forecasts: The scores beside their outcomes, if a run is to report purity against score.
        models: The provenance of each further model that was used, by its key in a summary.
    """

    columns: dict[str, Columns] = field(default_factory=dict)
    categories: dict[str, Array] = field(default_factory=dict)
    shares: Callable[[], Shares] = dict
    variations: Callable[[], Mapping[str, Shares]] = dict
    weight_factors: Callable[[], Mapping[str, Array]] = dict
    forecasts: Forecasts | None = None
    models: dict[str, Mapping[str, str]] = field(default_factory=dict)


SettingsT = TypeVar("SettingsT", bound=Settings)
ReconstructionT = TypeVar("ReconstructionT", bound=Reconstruction)
TruthT = TypeVar("TruthT", bound=Truth)


@dataclass(frozen=True)
class Evaluation(Generic[ReconstructionT, TruthT]):
    """A chunk, with all that an analysis made of it."""

    source: Source
    reconstruction: ReconstructionT
    truth: TruthT | None

    @property
    def cutflow(self) -> Cutflow:
        """The cutflow of the selection."""
        return self.reconstruction.cutflow

    @property
    def columns(self) -> dict[str, Columns]:
        """Every set of output columns."""
        return self.reconstruction.columns | (self.truth.columns if self.truth else {})

    @property
    def categories(self) -> dict[str, Array]:
        """The factors on the weight of the selected events. Data have none."""
        return self.truth.categories if self.truth else {}

    @property
    def models(self) -> dict[str, Mapping[str, str]]:
        """The provenance of every model that was used."""
        return self.reconstruction.models | (self.truth.models if self.truth else {})


class Analysis(abc.ABC, Generic[SettingsT, ReconstructionT, TruthT]):
    """One process. The base class parses the settings, opens the input and loads the model.

    An analysis travels to the workers, so it must be picklable. Which branches it reads must not
    depend on their values, since dask-awkward learns them from a trial without events.

    Attributes:
        name: The name of its `Process`.
        title: The heading of its reports.
        settings_type: The class of its settings.
        task: What it asks of a model, or None if it needs none.
        object_names: The user's own objects that it takes, and so also those that may be shifted.
        observable_names: What `Reconstruction.observable` knows.
        generator_observable_names: What `generator_observables` knows.
        column_meanings: For the manual, by set of columns, what each column holds.
        feature_meanings: For the manual, what each observable is.
        binnings: The histograms of a run, by observable.
        identifying: The observables whose values together tell one selected event from any other.
        parts: The categories that add up to the whole sample, as the report draws them.
        table_titles: The heading of each table that `tables` can give.
        independent_sets: The generator's sets of columns that no object of the user's changes, and
            that `attach` with a name therefore leaves out.
        templating: What `templates` needs, or None if the process has no templates.

    Args:
        settings: The values of `settings_type`. They are checked before any event is read.

    Example:
        >>> import awkward as ak
        >>> class Counting(Analysis):
        ...     name = title = "counting"
        ...     settings_type = Settings
        ...
        ...     def reconstruct(self, source):
        ...         energy = source.column("energy")
        ...         cutflow = source.start_cutflow(bad=energy < 0)
        ...         cutflow.require("energy", energy > 50)
        ...         values = {"energy": energy[cutflow.alive]}
        ...         columns = {"Count": Columns(cutflow.status, values)}
        ...         return Reconstruction(cutflow=cutflow, columns=columns, observable=values.get)
        ...
        ...     def truth(self, source, reconstruction):
        ...         low = source.column("true_energy") < 70
        ...         return Truth(shares=lambda: {"low": low, "high": ~low})
        ...
        ...     def fiducial(self, source, cuts):
        ...         return source.column("true_energy") > 45
        ...
        ...     @classmethod
        ...     def tables(cls, sums, normalisation):
        ...         return {"sums": {"all": {"value": sums["all"]["sumw"], "error": 0.0}}}
        >>> analysis = Counting({})
        >>> events = ak.Array({"energy": [40.0, 80.0], "true_energy": [42.0, 77.0]})
        >>> analysis.attach(events, {}).Count.energy.tolist()
        [None, 80.0]
        >>> evaluation = analysis.evaluate(events, {})
        >>> evaluation.truth.shares()["high"].tolist()
        [False, True]
        >>> analysis.fiducial(evaluation.source, None).tolist()
        [False, True]
        >>> analysis.tables({"all": {"sumw": 1.0}}, None)["sums"]["all"]["value"]
        1.0
    """

    name: ClassVar[str]
    title: ClassVar[str]
    settings_type: ClassVar[type[Settings]]
    task: ClassVar[Task | None] = None
    object_names: ClassVar[tuple[str, ...]]
    observable_names: ClassVar[tuple[str, ...]]
    generator_observable_names: ClassVar[tuple[str, ...]] = ()
    column_meanings: ClassVar[Mapping[str, Mapping[str, str]]] = {}
    feature_meanings: ClassVar[Mapping[str, str]] = {}
    binnings: ClassVar[Mapping[str, Binning]]
    identifying: ClassVar[tuple[str, ...]]
    parts: ClassVar[tuple[str, ...]] = ()
    table_titles: ClassVar[Mapping[str, str]] = {}
    independent_sets: ClassVar[tuple[str, ...]] = ()
    templating: ClassVar[Templating | None] = None

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.configure(settings)
        name = self.settings.model
        if self.task:
            self.model = load_model("default" if name == AUTO else name, self.task)
        elif name != AUTO:
            raise SettingsError.of(f"model: the analysis {self.name} uses none")

    def configure(self, settings: Mapping[str, Any]) -> None:
        """Check the settings, and make the reader that follows them."""
        parsed: Any = self.settings_type.parse(settings)
        self.settings: SettingsT = parsed
        self.reader = Reader(self.settings)

    @abc.abstractmethod
    def reconstruct(self, source: Source) -> ReconstructionT:
        """Select and score the events.

        Templates call it again with shifted objects, so it takes all momenta from
        `source.leptons`, `source.jets` and `source.met`.

        Args:
            source: A chunk of data or of simulation. Notes for the user go in its `notes`.

        Returns:
            The cutflow, the output columns and the observables.
        """

    def truth(self, source: Source, reconstruction: ReconstructionT) -> TruthT | None:
        """Label the events from the generator's information.

        Args:
            source: The same chunk.
            reconstruction: What `reconstruct` made of it.

        Returns:
            The generator's columns, the categories and the components' shares; or None for data,
            and for a sample that the labels do not suit.
        """
        return None

    def fiducial(self, source: Source, cuts: Any) -> Array:
        """Apply the generator-level cuts within which the fractions are defined.

        Args:
            source: A chunk of the signal.
            cuts: An instance of `templating.fiducial_cuts`.

        Returns:
            A mask of the events that pass. By default all do.
        """
        return Cutflow(source.count).alive

    def require_states(self, source: Source, states: Sequence[str], process: str | None) -> None:
        """Refuse a directly simulated sample which shows that it is not what it is said to be.

        Args:
            source: A chunk of that sample.
            states: The components that it is said to hold.
            process: The process that its signal states, if it states one.
        """

    def generator_observables(self, source: Source, names: Sequence[str]) -> Mapping[str, Array]:
        """Compute quantities from the generator's particles, in which a signal can be binned.

        Args:
            source: A chunk of a signal. It may be of one state alone, and so have no `Truth`.
            names: Some of `generator_observable_names`.

        Returns:
            Each one's value in every event, inside the cuts or not. It is NaN where there is none.
        """
        raise ConfigError(f"the analysis {self.name} has no generator-level {names[0]}")

    def require_uncut(self, source: Source) -> None:
        """Refuse a sample whose generator has cut the phase space over which coefficients hold.

        Args:
            source: A chunk of a signal before any skim.
        """

    @classmethod
    def tables(
        cls, sums: Mapping[str, Sums], normalisation: Normalisation | None
    ) -> dict[str, ResultRows]:
        """Compute the results of a run.

        Args:
            sums: The sums of weights of each category, and of `all` selected events.
            normalisation: The sample's cross section and generated weight, if they are known.

        Returns:
            The rows of each table, by its key in `table_titles`.
        """
        return {}

    @classmethod
    def for_several_samples(cls, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """Fix the settings that must not follow each file when samples are to be compared."""
        return settings

    def for_dataset(self, stated: Mapping[str, Any]) -> dict[str, Any]:
        """Turn the settings in a dataset's metadata into this analysis's.

        Filesets also use the key `process` for plain names, so by default it is dropped.
        """
        return {key: value for key, value in stated.items() if key != "process"}

    def needs_own_truth(self) -> bool:
        """Tell whether a named set of columns gets generator columns of its own.

        An analysis whose truth does not depend on the user's objects can spare computing it again.
        """
        return True

    def provenance(self) -> dict[str, Any]:
        """Describe what decides the results besides the settings: the model and a column map."""
        model = self.model.provenance() if self.task else None
        return {"model": model, **self.reader.provenance()}

    def evaluate(
        self, events: Events, objects: Objects, *, with_truth: bool = True
    ) -> Evaluation[ReconstructionT, TruthT]:
        """Open a chunk with the user's own objects, and reconstruct and label it."""
        source = self.reader.open(events, objects)
        reconstruction = self.reconstruct(source)
        self._require_rows(reconstruction.columns)
        truth = self.truth(source, reconstruction) if with_truth else None
        if truth:
            self._require_rows(truth.columns)
        return Evaluation(source, reconstruction, truth)

    def _require_rows(self, sets: Mapping[str, Columns]) -> None:
        """Refuse columns whose values would land on the wrong events."""
        for prefix, columns in sets.items():
            wanted = columns.good.sum()
            for name, values in columns.values.items():
                if len(values) != wanted:
                    raise ConfigError(
                        f"the analysis {self.name} gives {prefix}.{name} {len(values)} values. It "
                        f"needs one for each of the {wanted} events with the status OK."
                    )

    def attach(self, events: Any, objects: Mapping[str, Any], name: str | None = None) -> Any:
        """Return the same events with the output columns, lazily if they are dask-awkward's.

        With a `name`, each set of columns is called `SET_name`, and the other sets stay.
        """
        suffix = _suffix(name)
        with_truth = name is None or self.needs_own_truth()

        def columns_of(chunk: ak.Array, chunk_objects: Objects) -> ak.Array:
            sets = self.evaluate(chunk, chunk_objects, with_truth=with_truth).columns
            if suffix:
                sets = {key: sets[key] for key in sets if key not in self.independent_sets}
            records = {prefix + suffix: columns.to_awkward() for prefix, columns in sets.items()}
            return ak.zip(records, depth_limit=1)

        columns = with_objects(columns_of, events, as_arrays(objects))
        for field_name in columns.fields:
            # A flat table may hold the stored column `SET_name` of the set without a name.
            if suffix and field_name in events.fields and not events[field_name].fields:
                raise ConfigError(f"name: the events already have a column {field_name}")
            events = ak.with_field(events, columns[field_name], field_name)
        return events


def _suffix(name: str | None) -> str:
    """Check the name of a set of columns, and return what it adds to their fields' names."""
    if name is None:
        return ""
    if not isinstance(name, str) or not re.fullmatch(r"\w+", name, re.ASCII):
        raise ConfigError(f"name must be letters, digits and _, such as JesUp; not {name!r:.80}")
    return f"_{name}"


AnyAnalysis = Analysis[Any, Any, Any]
