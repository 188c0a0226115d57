"""The sum of the generator's weights before any skim: of one file, and of a dataset.

It is never guessed. Where the files allow two readings, the error names both.
"""

import collections
import math
from collections.abc import Sequence
from typing import Literal

from coffea_pol.core.errors import ConfigError
from coffea_pol.core.totals import Totals
from coffea_pol.inputs.runs_tree import RunRow, RunSums
from coffea_pol.running.records import InputEntry
from coffea_pol.running.scaling import Scaling

# Runs is summed from doubles, and genWeight is their rounding to single precision, or to 14 bits.
_ROUNDING = 1e-3


class UnknownSum(ConfigError):
    """The files and the settings do not settle a dataset's normalisation."""


class GeneratorSums(RunSums):
    """The sums of all the generated events for which the entries that were read stand.

    `own_sumw` is of those entries alone. `unskimmed` says that the file holds every event.
    """

    sumw2: float
    source: Literal["Runs", "genWeight"]
    own_sumw: float | None = None
    own_sumw2: float | None = None
    unskimmed: bool = False


def generator_sums(runs: RunSums | None, entries: int, totals: Totals) -> GeneratorSums:
    """Find one file's sums. The part of a skim that was read stands for that share of its sum."""
    read = totals.events_read
    sumw = totals.generator_sumw
    sumw2 = totals.generator_sumw2
    if runs is None:
        return GeneratorSums(
            sumw=sumw,
            sumw2=sumw2,
            source="genWeight",
            own_sumw=sumw,
            own_sumw2=sumw2,
            unskimmed=totals.unskimmed,
        )
    unskimmed = runs.count == entries
    if runs.count is None and read == entries:
        unskimmed = math.isclose(runs.sumw, sumw, rel_tol=1e-6)
    # The rows of a file that holds all their events are its own, and nobody else's.
    values = runs.model_dump(exclude={"rows"} if unskimmed else None)
    values |= {"own_sumw": sumw, "own_sumw2": sumw2, "unskimmed": unskimmed}
    if unskimmed and read < entries:
        return GeneratorSums.parse(values | {"sumw": sumw, "sumw2": sumw2, "source": "genWeight"})
    share = read / entries if entries else 1
    # Σw² enters only the errors of cross sections.
    whole2 = runs.sumw2 if runs.sumw2 is not None else abs(sumw2 * runs.sumw / (sumw or 1))
    values |= {"sumw": share * runs.sumw, "sumw2": share * whole2, "source": "Runs"}
    return GeneratorSums.parse(values)


def runs_inconsistency(sums: GeneratorSums, entries: int) -> str | None:
    """Say why a file's `Runs` tree cannot be that of its events, if it cannot."""
    if not math.isfinite(sums.sumw):
        return "its Runs.genEventSumw is not a finite number"
    if sums.count is not None and sums.count < entries:
        return f"it has {entries} events, but its Runs tree covers only {sums.count:.0f}"
    if sums.unskimmed and sums.own_sumw is not None and sums.own_sumw2 is not None:
        largest = math.sqrt(entries * sums.own_sumw2)  # of the sum of the weights' sizes
        if abs(sums.own_sumw - sums.sumw) > _ROUNDING * largest:
            return (
                f"it holds all the events of its Runs tree, but their weights sum to "
                f"{sums.own_sumw:.6g}, and Runs.genEventSumw is {sums.sumw:.6g}"
            )
    return None


def require_known_sum(scaling: Scaling, entry: InputEntry) -> None:
    """Refuse a file that could be a skim or a whole sample, unless the settings say which."""
    if scaling.sum_of_weights or scaling.sum_genweights or scaling.generated_events:
        return
    sums = _sums_of(entry)
    if sums and (sums.source == "Runs" or sums.count is not None):
        return
    if scaling.is_skim is False or (sums and sums.unskimmed and not scaling.is_skim):
        return
    raise UnknownSum(
        f"{entry['path']} has no Runs tree with the sum of its weights before any skim. If it is "
        "a skim, give the whole dataset's sum_of_weights (--sum-of-weights). If it holds every "
        "event that was generated, say so with is_skim = false (--unskimmed)."
    )


def generated_weight(
    scaling: Scaling, inputs: Sequence[InputEntry], totals: Totals
) -> tuple[float, float]:
    """Find a dataset's Σw and Σw² before any skim.

    Raises:
        UnknownSum: if the files allow two readings, or contradict the settings.
    """
    read_sumw = totals.generator_sumw
    read_sumw2 = totals.generator_sumw2
    files = [sums for sums in map(_sums_of, inputs) if sums]
    sumw = math.fsum(sums.sumw for sums in files)
    sumw2 = math.fsum(sums.sumw2 for sums in files)
    if stated := scaling.sum_of_weights or scaling.sum_genweights:
        _require_plausible(stated, read_sumw, read_sumw2)
        if not scaling.sum_of_weights:
            _require_agreement(stated, inputs)
        return stated, sumw2 * abs(stated / (sumw or 1))
    for entry in inputs:
        require_known_sum(scaling, entry)
    rows = [row for entry in inputs for row in _skim_rows(entry)]
    distinct = {row.digest: row for row in rows}
    of_skims = [entry for entry in inputs if _skim_rows(entry)]
    held = sum(entry["entries"] for entry in of_skims)
    counted = all(row.count is not None for row in rows)
    covered = sum(row.count or 0 for row in distinct.values())
    if scaling.is_skim is False:
        if counted and held < covered:
            raise UnknownSum(
                f"it is given as unskimmed, but its Runs trees cover {covered:.0f} events where "
                f"the files hold {held}. Leave out is_skim = false (--unskimmed)."
            )
        return read_sumw, read_sumw2
    once = sumw - _repeated_weight(inputs)
    if len(distinct) == len(rows) or scaling.shared_sums is False:
        return sumw, sumw2
    if scaling.shared_sums is None:
        raise UnknownSum(_two_readings(of_skims, once, sumw))
    if counted and held > covered:
        raise UnknownSum(
            f"its files hold {held} events, and their Runs rows, each taken once, cover only "
            f"{covered:.0f}. So not all equal rows are shared. Give the dataset's sum_of_weights."
        )
    return once, sumw2 * abs(once / (sumw or 1))


def _sums_of(entry: InputEntry) -> GeneratorSums | None:
    """Return an input's generator sums. Collision data has none."""
    if not entry["generator"]:
        return None
    sums = GeneratorSums.parse(entry["generator"])
    # What 0.3.0 stored does not say this.
    if sums.count == entry["entries"]:
        return sums.model_copy(update={"unskimmed": True})
    return sums


def _skim_rows(entry: InputEntry) -> tuple[RunRow, ...]:
    """List the rows of `Runs` that cover more events than the file has, which others may share."""
    sums = _sums_of(entry)
    if not sums or sums.source != "Runs" or sums.unskimmed:
        return ()
    # 0.3.0 stored only their sum.
    rows = sums.rows or (RunRow(digest=repr(sums.sumw), sumw=sums.sumw, count=sums.count),)
    return tuple(row for row in rows if row.sumw)


def _repeated_weight(inputs: Sequence[InputEntry]) -> float:
    """Sum the rows of `Runs` that are equal to an earlier one."""
    rows = [row for entry in inputs for row in _skim_rows(entry)]
    distinct = {row.digest: row.sumw for row in rows}
    return math.fsum(row.sumw for row in rows) - math.fsum(distinct.values())


def _two_readings(skims: Sequence[InputEntry], once: float, each: float) -> str:
    """Describe both readings of equal rows of `Runs`, and how to choose one."""
    owners = collections.defaultdict(list)
    for entry in skims:
        for row in _skim_rows(entry):
            owners[row.digest].append(entry["path"])
    first, second = next(paths for paths in owners.values() if len(paths) > 1)[:2]
    repetition = f"{first} and {second} have the same row of Runs"
    if first == second:
        repetition = f"{first} has the same row of Runs twice"
    return (
        f"{repetition}. If one file was split, and each part kept all of its Runs, Σw is "
        f"{once:.6g}: set shared_sums = true (--shared-sums). If the rows are of different jobs "
        f"with equal sums, Σw is {each:.6g}: set shared_sums = false (--separate-sums)."
    )


def _require_plausible(stated: float, read_sumw: float, read_sumw2: float) -> None:
    """Refuse a stated sum below the files' own. Dropping negative weights adds only a little."""
    if read_sumw > (1 + _ROUNDING) * stated + 5 * math.sqrt(read_sumw2):
        raise UnknownSum(
            f"its sum of weights is given as {stated:.6g}, but the events in its files alone sum "
            f"to {read_sumw:.6g}. Give the sum of all the files together, before any skim."
        )


def _require_agreement(stated: float, inputs: Sequence[InputEntry]) -> None:
    """Refuse a fileset's sum that is not that of `Runs`, as when files were dropped or changed."""
    files = [sums for sums in map(_sums_of, inputs) if sums and sums.source == "Runs"]
    if len(files) < len(inputs):
        return
    each = math.fsum(sums.sumw for sums in files)
    once = each - _repeated_weight(inputs)
    if not any(math.isclose(stated, total, rel_tol=_ROUNDING) for total in (each, once)):
        raise UnknownSum(
            f"its fileset gives Σw as {stated:.6g}, and its files' Runs trees as {each:.6g}. "
            "Give the right one as sum_of_weights."
        )
