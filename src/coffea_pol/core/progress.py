"""What a long command says while it runs. Users' text is never read as markup."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from rich import progress
from rich.console import Console
from rich.markup import escape

from coffea_pol.core.secrets import redact

_LOG_SECONDS = 60
Step = TypeVar("Step")


def say(text: str) -> None:
    Console(stderr=True, highlight=False).print(
        redact(text), markup=False, emoji=False, soft_wrap=True
    )


def tracked(steps: Sequence[Step], description: str) -> Iterable[Step]:
    return progress.track(steps, escape(description), console=Console(stderr=True))


@contextlib.contextmanager
def counting_files(total: int) -> Iterator[Callable[[int], None]]:
    """Call it with each file's events. A terminal gets a bar, and a log a line a minute."""
    console = Console(stderr=True)
    columns = progress.BarColumn(), progress.TextColumn("{task.description}")
    times = progress.TimeElapsedColumn(), progress.TimeRemainingColumn()
    bar = progress.Progress(
        *columns, *times, console=console, transient=True, disable=not console.is_terminal
    )
    task = bar.add_task(f"0 of {total:,} files", total=total)
    files, events, logged = 0, 0, time.monotonic()

    def count(more: int) -> None:
        nonlocal files, events, logged
        files, events = files + 1, events + more
        text = f"{files:,} of {total:,} files, {events:,} events"
        bar.update(task, completed=files, description=text)
        if not console.is_terminal and time.monotonic() > logged + _LOG_SECONDS:
            logged = time.monotonic()
            say(text)

    with contextlib.nullcontext() if bar.disable else bar:
        yield count
