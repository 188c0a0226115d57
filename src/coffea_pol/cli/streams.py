"""The terminal's streams, through which libraries' warnings and tracebacks also pass."""

import contextlib
import logging
import sys
import traceback
from collections.abc import Iterator
from types import TracebackType
from typing import Any, TextIO

from coffea_pol.core.logs import PACKAGE_LOGGER
from coffea_pol.core.secrets import redact


class _Redacting:
    """A text stream that hides passwords and tokens, and is otherwise the one that it wraps."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(redact(text) if isinstance(text, str) else text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _print_traceback(kind: type, error: BaseException, frames: TracebackType | None) -> None:
    sys.stderr.write(redact("".join(traceback.format_exception(kind, error, frames))))


@contextlib.contextmanager
def without_secrets() -> Iterator[None]:
    """Hide passwords and tokens in all that is printed, and in the traceback of a fault."""
    streams: Any = _Redacting(sys.stdout), _Redacting(sys.stderr)
    with contextlib.redirect_stdout(streams[0]), contextlib.redirect_stderr(streams[1]):
        try:
            yield
        except Exception:
            sys.excepthook = _print_traceback
            raise


class _ToStandardError(logging.Handler):
    """Prints to the standard error of the moment, which a progress bar replaces while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr, flush=True)


@contextlib.contextmanager
def showing_messages() -> Iterator[None]:
    """Print the package's messages and progress bars."""
    handler = _ToStandardError()
    earlier_level = PACKAGE_LOGGER.level
    PACKAGE_LOGGER.addHandler(handler)
    PACKAGE_LOGGER.setLevel(logging.INFO)
    try:
        yield
    finally:
        PACKAGE_LOGGER.removeHandler(handler)
        PACKAGE_LOGGER.setLevel(earlier_level)
