"""Progress bars. Like messages of the level INFO, they show only if the logger has that level."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from rich import progress
from rich.console import Console
from rich.markup import escape

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 60
Step = TypeVar("Step")


def tracked(steps: Sequence[Step], description: str) -> Iterable[Step]:
    """Yield the steps, with a bar that shows how many are done."""
    if not logger.isEnabledFor(logging.INFO):
        return steps
    return progress.track(steps, escape(description), console=Console(stderr=True))


@contextlib.contextmanager
def counting_files(total: int) -> Iterator[Callable[[int], None]]:
    """Give a function to call with each file's events. A terminal gets a bar, and a log a line."""
    console = Console(stderr=True)
    has_bar = console.is_terminal and logger.isEnabledFor(logging.INFO)
    bar = progress.Progress(
        progress.BarColumn(),
        progress.TextColumn("{task.description}"),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not has_bar,
    )
    task = bar.add_task(f"0 of {total:,} files", total=total)
    files = 0
    events = 0
    last_line = time.monotonic()

    def count(more_events: int) -> None:
        nonlocal files, events, last_line
        files += 1
        events += more_events
        text = f"{files:,} of {total:,} files, {events:,} events"
        bar.update(task, completed=files, description=text)
        if not has_bar and time.monotonic() > last_line + _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            logger.info("%s", text)

    with bar if has_bar else contextlib.nullcontext():
        yield count
