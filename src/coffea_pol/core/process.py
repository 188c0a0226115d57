"""A process as the registry lists it. It is quick to import, so that `--help` is quick."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from coffea_pol.core.config import Config
from coffea_pol.core.errors import ConfigError
from coffea_pol.core.settings import Settings

if TYPE_CHECKING:
    from coffea_pol.core.analysis import Analysis

_REQUIRED = (
    "name",
    "title",
    "settings_type",
    "object_names",
    "observable_names",
    "binnings",
    "identifying",
)


@dataclass(frozen=True, kw_only=True)
class Simulator:
    """What `coffea-pol simulate NAME` runs.

    Attributes:
        description: The command's help.
        settings_type: Its fields become the command's options.
        function: The import path, `module:name`, of a function that takes the output's path,
            those settings and `overwrite`. It may return the cross section in fb, with its error.
    """

    description: str
    settings_type: type[Config]
    function: str

    def load(self) -> Callable[..., Mapping[str, float] | None]:
        """Import the function."""
        return pkgutil.resolve_name(self.function)


@dataclass(frozen=True, kw_only=True)
class Process:
    """A process, whose heavy parts are named by import paths, `module:name`, and loaded late.

    Attributes:
        name: The name of its command, which is also its analysis's `name`.
        description: The command's help.
        settings_type: Its fields become the command's options and the manual's table.
        analysis: The path of its `Analysis`.
        recipes: The paths of mappings from an `architecture` to its `Recipe` class.
        simulator: Its generator, if it has one.
        compiled_by: Settings of runs on its simulation that between them call its usual kernels.
    """

    name: str
    description: str
    settings_type: type[Settings]
    analysis: str
    recipes: tuple[str, ...] = ()
    simulator: Simulator | None = None
    compiled_by: tuple[Mapping[str, Any], ...] = ({},)

    def analysis_type(self) -> "type[Analysis[Any, Any, Any]]":
        """Import the analysis, and check that it declares what the commands need."""
        try:
            analysis = pkgutil.resolve_name(self.analysis)
        except (ImportError, AttributeError) as error:
            raise ConfigError(f"{self.analysis}: cannot be imported ({error})") from error
        if missing := [name for name in _REQUIRED if not hasattr(analysis, name)]:
            raise ConfigError(f"{self.analysis}: must declare {' and '.join(missing)}")
        if analysis.name != self.name:
            raise ConfigError(f"{self.analysis}: its name must be {self.name}, as its process's is")
        return analysis
