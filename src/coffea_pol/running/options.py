"""How to run over files, as opposed to what to compute. It is quick to import, for `--help`."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar

import pydantic
from pydantic import NonNegativeInt, PositiveInt

from coffea_pol.core.config import Config, Option, setting, unknown_key
from coffea_pol.core.errors import SettingsError
from coffea_pol.core.limits import DEFAULT_TIMEOUT
from coffea_pol.running.scaling import Scaling

if TYPE_CHECKING:
    from coffea_pol.core.analysis import AnyAnalysis

BATCH_SYSTEMS = ("htcondor", "slurm")
Executor = Literal["serial", "processes", "dask", "htcondor", "slurm"]
ConfigT = TypeVar("ConfigT", bound=Config)


class ReadOptions(Config):
    """What a worker needs to know to read a file."""

    chunk_size: Annotated[PositiveInt, Option()] = setting(
        50_000, "The events in a chunk. No result depends on it."
    )
    retries: NonNegativeInt = setting(4, "The further attempts at a read that failed.")
    timeout: PositiveInt = setting(DEFAULT_TIMEOUT, "The seconds for which a server may be silent.")


class RunOptions(ReadOptions, Scaling):
    """What every command that reads events can be told."""

    executor: Annotated[Executor | None, Option()] = setting(
        None,
        "Where the work is done. By default `serial`; `processes` and `dask` use this machine.",
    )
    workers: Annotated[PositiveInt | None, Option()] = setting(
        None, "How many workers. By default one for each core; a batch system needs the number."
    )
    # From Python it may also be a Dask client.
    scheduler: Annotated[Any, Option(metavar="ADDRESS", typed_as=str)] = setting(
        None, "A Dask cluster that is already running."
    )
    cluster: dict[str, Any] = setting({}, "The arguments of an HTCondor or Slurm cluster.")
    tree: Annotated[str | None, Option()] = setting(
        None, "The name of the TTree or RNTuple. By default it is found."
    )
    hook: Annotated[str | None, Option(metavar="MODULE:FUNCTION")] = setting(
        None, "The function that gives your own objects, mask and weights, as in `hook.py:objects`."
    )
    allow_copies: Annotated[bool, Option()] = setting(
        False, "Count two copies of one file as two files."
    )
    overwrite: Annotated[bool, Option()] = setting(
        False, "Replace another run's output. Repeating the same run needs no permission."
    )

    @pydantic.model_validator(mode="after")
    def _fits_the_executor(self) -> Self:
        if self.scheduler is not None:
            if self.executor not in (None, "dask") or self.workers:
                raise ValueError("a scheduler has its own workers: leave out executor and workers")
        elif self.workers and self.executor in (None, "serial"):
            raise ValueError("workers needs an executor that has some (--executor processes)")
        if self.executor in BATCH_SYSTEMS and not self.workers:
            raise ValueError(
                f"the executor {self.executor} needs the number of workers (--workers)"
            )
        if self.cluster and self.executor not in BATCH_SYSTEMS:
            raise ValueError("cluster is for the executors htcondor and slurm")
        return self

    def part(self, kind: type[ConfigT]) -> ConfigT:
        """Return the options that one of the base classes has."""
        return kind.parse({name: getattr(self, name) for name in kind.model_fields})


class FilesetOptions(RunOptions):
    """What the commands that take filesets can be told."""

    limit_files: Annotated[PositiveInt | None, Option()] = setting(
        None, "Make a trial on this many files of each dataset."
    )
    limit_events: Annotated[PositiveInt | None, Option()] = setting(
        None, "Make a trial on this many events of each dataset."
    )
    skip_bad_files: Annotated[bool, Option()] = setting(
        False, "Leave out the files that cannot be used, from the normalisation too."
    )


def _parse_shard(value: Any) -> tuple[int, int]:
    numbers = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", str(value))
    if not numbers or int(numbers[1]) >= int(numbers[2]):
        raise ValueError("write it as K/N, where K runs from 0 to N − 1")
    return int(numbers[1]), int(numbers[2])


Shard = Annotated[tuple[int, int], pydantic.BeforeValidator(_parse_shard)]


class FriendOptions(FilesetOptions):
    """What the commands that write friend files can be told."""

    friend_format: Annotated[Literal["root", "parquet"], Option()] = setting(
        "root", "The format of the friend files."
    )
    report: Annotated[bool, Option(flag="--report/--no-report")] = setting(
        True, "Draw report.html. Without it a job is quicker, and `coffea-pol report` can follow."
    )
    shard: Annotated[Shard | None, Option(metavar="K/N", typed_as=str)] = setting(
        None, "Take only the share of the files of job K among N. K starts at 0."
    )
    # The processor checks them, since that needs imports which would slow `--help`.
    shifts: dict[str, Any] = setting(
        {},
        "By name, shifts of the leptons, jets or MET, as in `shifts.JesUp.jets = 1.02`. Simulation "
        "is scored again under each, and its friends get those columns too.",
    )


OptionsT = TypeVar("OptionsT", bound=RunOptions)


def split_options(
    kind: type[OptionsT], options: Mapping[str, Any], analysis: "type[AnyAnalysis]"
) -> tuple[OptionsT, dict[str, Any]]:
    """Split a call's keywords into the run's options and its processor's, with the hook loaded."""
    from coffea_pol.running.hooks import NamedHook  # which imports awkward

    known = *analysis.settings_type.model_fields, *kind.model_fields, *analysis.object_names
    if problem := unknown_key(options, known):
        raise SettingsError.of(problem)
    of_run = kind.parse({key: options[key] for key in options if key in kind.model_fields})
    of_processor = {key: options[key] for key in options if key not in kind.model_fields}
    of_processor["hook"] = NamedHook(of_run.hook) if of_run.hook else None
    if isinstance(of_run, FriendOptions):
        of_processor["shifts"] = of_run.shifts
    return of_run, of_processor
