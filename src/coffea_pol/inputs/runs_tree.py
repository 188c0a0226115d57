"""Reading the generator's sums from NanoAOD's tree `Runs`."""

import hashlib
import math
from typing import Any

import awkward as ak
import numpy as np
import uproot

from coffea_pol.core.config import Config
from coffea_pol.inputs.nanoaod import CROSS_SECTION, CROSS_SECTION_ERROR

# These branches of `Runs` differ between jobs even where every weight is 1.
_TELLING_ROWS_APART = ("run", "LHEScaleSumw", "LHEPdfSumw", "PSSumw")


class RunRow(Config):
    """A row of `Runs`, which is one job's. Rows with one `digest` are equal in all their values."""

    digest: str
    sumw: float
    count: float | None = None


class RunSums(Config):
    """The sums of a `Runs` tree. Each row of `cross_sections` is a value, its error and its Σw."""

    sumw: float
    sumw2: float | None = None
    count: float | None = None
    cross_sections: tuple[tuple[float, float, float], ...] = ()
    rows: tuple[RunRow, ...] = ()


def read_runs(file: uproot.ReadOnlyDirectory) -> RunSums | None:
    """Read the sums in a file's `Runs` tree, if it has one with weights."""
    if "Runs" not in file:
        return None
    runs = file["Runs"]
    if not hasattr(runs, "arrays") or not runs.num_entries:
        return None
    sumw = _runs_column(runs, "genEventSumw")
    if sumw is None:
        return None
    # NaN is not equal to itself, and the parts of a file must agree on these values.
    sumw = np.where(np.isfinite(sumw), sumw, math.inf)
    sumw2 = _runs_column(runs, "genEventSumw2")
    count = _runs_column(runs, "genEventCount")
    cross_section = _runs_column(runs, CROSS_SECTION)
    error = _runs_column(runs, CROSS_SECTION_ERROR)
    stated: Any = []
    if cross_section is not None and error is not None:
        stated = np.column_stack([cross_section, error, sumw]).tolist()

    columns = [c.tolist() for c in (sumw, sumw2, count, cross_section) if c is not None]
    for name in _TELLING_ROWS_APART:
        columns += [ak.to_list(runs[spelling].array()) for spelling in _spellings(runs, name)]
    rows = [
        RunRow(
            digest=hashlib.sha256(repr(values).encode()).hexdigest()[:12],
            sumw=sumw[number],
            count=None if count is None else count[number],
        )
        for number, values in enumerate(zip(*columns, strict=True))
    ]
    return RunSums(
        sumw=sumw.sum(),
        sumw2=None if sumw2 is None else sumw2.sum(),
        count=None if count is None else count.sum(),
        cross_sections=stated,
        rows=tuple(rows),
    )


def _spellings(runs: Any, name: str) -> list[str]:
    """List the branches of `Runs` with this name. NanoAOD v6 ends it in an underscore."""
    return [spelling for spelling in (name, f"{name}_") if spelling in runs]


def _runs_column(runs: Any, name: str) -> Any:
    """Read a branch of `Runs`, if it is there. A merged file has both spellings, with zeros."""
    columns = [runs[n].array().to_numpy().astype(float) for n in _spellings(runs, name)]
    return np.where(columns[0] != 0, columns[0], columns[-1]) if columns else None
