"""How to run over files, as opposed to what to compute."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

import pydantic
from pydantic import NonNegativeInt, PositiveInt

from coffea_pol.core.analysis import Analysis
from coffea_pol.core.config import Config, unknown_key
from coffea_pol.core.errors import ConfigError
from coffea_pol.running.datasets import Scaling
from coffea_pol.running.friends import Format
from coffea_pol.running.hooks import NamedHook
from coffea_pol.storage.addresses import DEFAULT_TIMEOUT

BATCH_SYSTEMS = ("htcondor", "slurm")


class Reading(Config):
    """What a worker needs to know."""

    chunk_size: PositiveInt = 50_000
    retries: NonNegativeInt = 4
    timeout: PositiveInt = DEFAULT_TIMEOUT


class RunOptions(Reading, Scaling):
    """For every command that reads events. `scheduler` is an address, or a Dask client."""

    executor: Literal["serial", "processes", "dask", "htcondor", "slurm"] | None = None
    workers: PositiveInt | None = None
    scheduler: Any = None
    cluster: dict[str, Any] = pydantic.Field(default_factory=dict)
    tree: str | None = None
    hook: str | None = None
    allow_copies: bool = False
    overwrite: bool = False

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

    def part(self, kind: type["Part"]) -> "Part":
        return kind.parse({name: getattr(self, name) for name in kind.model_fields})


def _shard(value: Any) -> Any:
    found = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", str(value))
    if not found or int(found[1]) >= int(found[2]):
        raise ValueError("write it as K/N, where K runs from 0 to N − 1")
    return int(found[1]), int(found[2])


class FilesetOptions(RunOptions):
    """For the commands that take filesets."""

    limit_files: PositiveInt | None = None
    limit_events: PositiveInt | None = None
    skip_bad_files: bool = False


class FriendOptions(FilesetOptions):
    """For the commands that write friend files."""

    friend_format: Format = "root"
    shard: Annotated[tuple[int, int], pydantic.BeforeValidator(_shard)] | None = None


Part = TypeVar("Part", bound=Config)
Options = TypeVar("Options", bound=RunOptions)


def split_options(
    kind: type[Options], options: Mapping[str, Any], analysis: type[Analysis]
) -> tuple[Options, dict[str, Any]]:
    """The run's own options, and the arguments of its processor, with the hook loaded."""
    known = *analysis.settings_type.model_fields, *kind.model_fields, *analysis.object_names
    if problem := unknown_key(options, known):
        raise ConfigError(f"settings: {problem}")
    how = kind.parse({k: v for k, v in options.items() if k in kind.model_fields})
    rest = {k: v for k, v in options.items() if k not in kind.model_fields}
    return how, {**rest, "hook": NamedHook(how.hook) if how.hook else None}
