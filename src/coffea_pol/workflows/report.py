"""`coffea-pol report`: the page of a run that has finished."""

import io
from pathlib import Path

from coffea_pol.core.errors import InputError
from coffea_pol.core.secrets import redact_all
from coffea_pol.storage.outputs import PLANNED, REPORT
from coffea_pol.storage.store import open_store
from coffea_pol.workflows.publishing import RunResult


def report(folder: str | Path, *, each_dataset: bool = False) -> None:
    """Draw a run's `report.html`, from what the run stored. No event is read again.

    Args:
        folder: The output of a process's command or of `merge`, as a path or an address.
        each_dataset: Give every dataset its own figures. By default more than four share theirs.

    Example:
        >>> from pathlib import Path
        >>> from coffea_pol.workflows.report import report
        >>> from coffea_pol.workflows.run import run
        >>> from coffea_pol.workflows.simulate import simulate_zz
        >>> _ = simulate_zz("zz.root", 200)
        >>> _ = run("zz", "zz.root", "out", report=False)
        >>> report("out")
        >>> Path("out/report.html").exists()
        True
    """
    store = open_store(folder)
    result = RunResult.load(store)
    page = result.page(redact_all(result.summary()), each_dataset=each_dataset)
    with store.locked():
        # Taking the folder over would stop that run.
        if store.exists(PLANNED):
            raise InputError(f"{store.name}: a new run there has not finished")
        store.take_over()
        store.put(io.BytesIO(page.encode("utf-8", "replace")), REPORT)
