"""How to run over files, as opposed to what to compute."""

from collections.abc import Mapping
from typing import Any

from pydantic import PositiveInt

from coffea_pol.core.config import Config
from coffea_pol.core.errors import ConfigError
from coffea_pol.running.executors import ExecutorName
from coffea_pol.running.hooks import NamedHook


class RunOptions(Config):
    executor: ExecutorName = "serial"
    workers: PositiveInt | None = None
    chunk_size: PositiveInt = 200_000
    tree: str | None = None
    hook: str | None = None
    generated_events: PositiveInt | None = None
    overwrite: bool = False


def processor_options(options: Mapping[str, Any]) -> tuple[RunOptions, dict[str, Any]]:
    """The run's own options, and the arguments of its processor, with the hook loaded."""
    how = RunOptions.parse({k: v for k, v in options.items() if k in RunOptions.model_fields})
    if how.workers and how.executor == "serial":
        raise ConfigError("workers needs the executor dask (--executor dask)")
    rest = {k: v for k, v in options.items() if k not in RunOptions.model_fields}
    return how, {**rest, "hook": NamedHook(how.hook) if how.hook else None}
