"""Errors that a user can mend. The command line prints them without a traceback."""

import contextlib
import errno
from collections.abc import Iterator

from coffea_pol.core.secrets import redact

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class CoffeaPolError(Exception):
    """Base of the errors below. Its message never holds a password or a token."""

    def __init__(self, message: str = "") -> None:
        super().__init__(redact(message))


class InputError(CoffeaPolError, ValueError):
    """A file or an array cannot be used."""


class ReadError(InputError):
    """A file's bytes did not arrive, or make no sense. Another attempt may succeed."""


class ConfigError(CoffeaPolError, ValueError):
    """A setting, recipe, column map or hook is wrong."""


class SettingsError(ConfigError):
    """A setting is wrong. Only the caller knows which file it came from, if any."""

    _ORIGIN = "settings: "

    @classmethod
    def of(cls, problem: str) -> "SettingsError":
        """Make the error for a problem such as `cuts.pt_min: must be a number`."""
        return cls(cls._ORIGIN + problem)

    @property
    def problem(self) -> str:
        """The message without its origin."""
        return str(self).removeprefix(self._ORIGIN)


class ModelError(CoffeaPolError, ValueError):
    """A model cannot be loaded, or does not fit its use."""


class OutputError(CoffeaPolError):
    """A result cannot be written where it was asked for."""


class FitError(CoffeaPolError):
    """A model cannot be fitted."""


class ClusterError(CoffeaPolError):
    """The workers cannot be started or reached, or are not fit for the job."""


@contextlib.contextmanager
def reading(name: object) -> Iterator[None]:
    """Turn any failure to read a file into an error that names it.

    uproot, Arrow and the network raise errors of many types, most without the file's name.
    """
    try:
        yield
    except (CoffeaPolError, MemoryError):
        raise
    except Exception as error:
        raise unreadable(name, error) from (None if _quotes_a_secret(error) else error)


def _quotes_a_secret(error: BaseException | None) -> bool:
    """Tell whether any error of the chain, all of which a traceback shows, holds a secret."""
    while error:
        if redact(str(error)) != str(error):
            return True
        error = error.__cause__ or error.__context__
    return False


def unreadable(name: object, error: BaseException) -> CoffeaPolError:
    """Make the error for a file that could not be read."""
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        return OutputError(f"{name}: no room for its temporary copy ({error}). Set TMPDIR.")
    if isinstance(error, FileNotFoundError) and error.__cause__:
        error = error.__cause__  # fsspec reports every HTTP failure as a missing file
    cause = f"{type(error).__name__}: {error}"
    return ReadError(f"{name}: cannot be read; is it damaged, cut short or out of reach? ({cause})")


@contextlib.contextmanager
def writing(name: object) -> Iterator[None]:
    """Turn a failure to write into an OutputError that names the place."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"{name}: cannot write there ({error})") from error


@contextlib.contextmanager
def missing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import of an optional package into an error that names the extra."""
    try:
        yield
    except ImportError as error:
        raise ConfigError(
            f"{purpose} needs {error.name}: install coffea-pol with its `{extra}` extra"
        ) from error
