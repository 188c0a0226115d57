"""The progress bar of a long fit. It shows only on a terminal, and with the logging level INFO."""

import contextlib
import logging
from collections.abc import Callable, Iterator

from rich import progress
from rich.console import Console

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def counting_steps(total: int, title: str) -> Iterator[Callable[[str], None]]:
    """Give a function to call as each of `total` steps begins, with a few words on that step."""
    console = Console(stderr=True)
    if not (console.is_terminal and logger.isEnabledFor(logging.INFO)):
        yield lambda step: None
        return
    bar = progress.Progress(
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
    )
    task = bar.add_task(title, total=total)
    done = 0

    def begin(step: str) -> None:
        nonlocal done
        bar.update(task, completed=done, description=f"{title}: {step}")
        done += 1

    with bar:
        yield begin
