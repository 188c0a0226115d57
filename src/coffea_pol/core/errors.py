"""Errors that a user can mend. The command line prints them without a traceback."""

import contextlib
from collections.abc import Iterator


class CoffeaPolError(Exception):
    """Base of the errors below."""


class InputError(CoffeaPolError, ValueError):
    """A file or an array cannot be used."""


class ConfigError(CoffeaPolError, ValueError):
    """A setting, recipe, column map or hook is wrong."""


class ModelError(CoffeaPolError, ValueError):
    """A model cannot be loaded, or does not fit its use."""


class OutputError(CoffeaPolError):
    """A result cannot be written where it was asked for."""


@contextlib.contextmanager
def missing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Around the imports of optional packages."""
    try:
        yield
    except ImportError as error:
        raise ConfigError(
            f"{purpose} needs {error.name}: install coffea-pol with its `{extra}` extra"
        ) from error
