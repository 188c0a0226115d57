"""One processor over many files, through coffea's `Runner`."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import awkward as ak
from coffea.nanoevents import BaseSchema, NanoAODSchema, NanoEventsFactory
from coffea.processor import Runner, accumulate
from coffea.processor.executor import ExecutorBase, WorkItem

from coffea_pol.core.analysis import metadata_of
from coffea_pol.core.errors import CoffeaPolError, InputError, OutputError
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.inputs.nanoaod import NanoAOD
from coffea_pol.inputs.reader import ORIGINAL_FILENAME, Reader
from coffea_pol.running import friends
from coffea_pol.running.files import InputFile, open_input, reading, unreadable

_PART = "friend_part"


class _HookSchema(NanoAODSchema):
    """Also takes skims and converted LHE files, which lack cross references or event numbers."""

    warn_missing_crossrefs = False
    error_missing_event_ids = False


@dataclass(frozen=True)
class _Trial:
    """What the processor did with a file's first event."""

    file: InputFile
    schema: type[BaseSchema]
    read: frozenset[str]
    needed: frozenset[str]
    products: str
    columns: frozenset[str]


@dataclass(frozen=True)
class _ChunkTask:
    processor: AnalysisProcessor
    # An empty file may be of another kind than the rest, so it adds nothing but its friend.
    ignore_empty: bool

    def __call__(self, events: ak.Array) -> dict[str, Any]:
        evaluation = self.processor.evaluate(events)
        if part := metadata_of(events)[_PART]:
            columns = friends.friend_columns(evaluation)
            try:
                friends.save_part(Path(part), columns)
            except OSError as error:
                raise OutputError(f"{part}: cannot write there ({error})") from None
        return {} if self.ignore_empty and not len(events) else self.processor.totals(evaluation)


def _needed_columns(processor: AnalysisProcessor, events: ak.Array) -> frozenset[str] | None:
    """None, for all, if there is a hook: nobody knows what it reads."""
    if processor.hook:
        return None
    chunk = processor.evaluate(events).chunk
    chunk.identity()
    return chunk.branches_used()[1]


def open_inputs(
    processor: AnalysisProcessor, paths: Sequence[Path], tree: str | None, scratch: Path
) -> list[InputFile]:
    """Files that need converting are written to `scratch`."""
    settings = processor.analysis.settings
    layout, columns = Reader(settings).column_map, functools.partial(_needed_columns, processor)
    weights = settings.named_weights()
    return [
        open_input(path, scratch / f"converted-{number}.root", tree, layout, columns, weights)
        for number, path in enumerate(paths)
    ]


class Job:
    """Tries every file on its first event, so that a missing branch is reported at once."""

    def __init__(self, processor: AnalysisProcessor, files: Sequence[InputFile]) -> None:
        self._processor = processor
        self._trials = [self._try(file) for file in files]
        filled = [trial for trial in self._trials if trial.file.entries]
        for trial in filled[1:]:
            if trial.products != filled[0].products:
                raise InputError(
                    f"{trial.file.path} is {trial.products}, but {filled[0].file.path} is "
                    f"{filled[0].products}. Their sum would mean nothing: run them separately."
                )
            if odd := trial.columns ^ filled[0].columns:
                raise InputError(
                    f"only one of {filled[0].file.path} and {trial.file.path} gives {min(odd)}. "
                    "Run them separately."
                )

    def _try(self, file: InputFile) -> _Trial:
        schema: type[BaseSchema] = BaseSchema
        with reading(file.path):
            events = _first_event(file, schema)
            # The analysis needs no schema, which saves its cost on every chunk. A hook may.
            if self._processor.hook and self._is_nanoaod(events):
                events = _first_event(file, schema := _HookSchema)
            try:
                evaluation = self._processor.evaluate(events)
                friends.friend_columns(evaluation)
            except CoffeaPolError as error:
                raise _naming(file, error) from error.__cause__
        chunk = evaluation.chunk
        kind = "simulation" if chunk.simulated else "collision data"
        products = f"{kind} at the level {chunk.level}, giving {' and '.join(evaluation.columns)}"
        columns = (f"{name}.{k}" for name, s in evaluation.columns.items() for k in s.values)
        return _Trial(file, schema, *chunk.branches_used(), products, frozenset(columns))

    def _is_nanoaod(self, events: ak.Array) -> bool:
        return isinstance(Reader(self._processor.analysis.settings).open(events, {}), NanoAOD)

    def run(
        self, executor: ExecutorBase, chunk_size: int, scratch: Path | None
    ) -> tuple[dict[str, Any], list[list[Path]]]:
        """The summed totals, and each file's friend parts in order, if `scratch` takes any."""
        items = [
            list(self._items(trial, chunk_size, scratch and scratch / f"part-{number}"))
            for number, trial in enumerate(self._trials)
        ]
        expected = sum(trial.file.entries for trial in self._trials)
        outputs = []
        needed = frozenset().union(*(trial.needed for trial in self._trials))
        options = {} if self._processor.hook else {"filter_name": needed.__contains__}
        for schema in dict.fromkeys(trial.schema for trial in self._trials):
            group = itertools.compress(items, (trial.schema is schema for trial in self._trials))
            chunks, task = list(itertools.chain(*group)), _ChunkTask(self._processor, expected > 0)
            runner = Runner(executor, schema=schema)
            try:
                outputs.append(runner.run(chunks, task, iteritems_options=options)["out"])
            except Exception as error:
                self._explain(error)
                raise
        totals = accumulate(outputs)
        if totals["events_read"] != expected:
            raise InputError(
                f"{totals['events_read']} events were read from files that held {expected}. "
                "Did one change during the run?"
            )
        return totals, [[Path(item.usermeta[_PART]) for item in own] for own in items]

    def _items(self, trial: _Trial, chunk_size: int, prefix: Path | None) -> Iterator[WorkItem]:
        file = trial.file
        for start in range(0, max(file.entries, 1), chunk_size):
            yield WorkItem(
                dataset="events",
                filename=str(file.readable),
                treename=file.tree,
                entrystart=start,
                entrystop=min(start + chunk_size, file.entries),
                fileuuid=b"",
                usermeta={
                    ORIGINAL_FILENAME: str(file.path),
                    _PART: f"{prefix}-{start}" if prefix else "",
                },
                preload=trial.read if file.is_ttree else None,
            )

    def _explain(self, error: BaseException) -> None:
        """coffea wraps every failure in a bare Exception that quotes the work item."""
        chain = [error]
        while chain[-1].__cause__ and not isinstance(chain[-1], CoffeaPolError):
            chain.append(chain[-1].__cause__)
        cause = chain[-1]
        for trial in self._trials:
            if repr(str(trial.file.readable)) in str(error):
                if isinstance(cause, CoffeaPolError):
                    raise _naming(trial.file, cause) from error
                raise unreadable(trial.file.path, cause) from error


def _naming(file: InputFile, error: CoffeaPolError) -> CoffeaPolError:
    return error if str(file.path) in str(error) else type(error)(f"{file.path}: {error}")


def _first_event(file: InputFile, schema: type[BaseSchema]) -> ak.Array:
    options = {
        "schemaclass": schema,
        "entry_stop": min(file.entries, 1),
        "metadata": {"dataset": "events", "filename": str(file.path)},
    }
    return NanoEventsFactory.from_root({str(file.readable): file.tree}, **options).events()
