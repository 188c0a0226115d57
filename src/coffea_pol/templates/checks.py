"""What the samples of one measurement must have in common, and what none of them may lose."""

import itertools
import math
from collections.abc import Mapping, Sequence

from coffea_pol.core.cutflow import describe_unscored, unscored_share
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.running.datasets import Dataset
from coffea_pol.running.tally import Tally
from coffea_pol.templates.names import DATA, SIGNAL
from coffea_pol.templates.spec import NOMINAL

# The eras of Run 2 sum to 137.6 fb⁻¹, which is quoted as 138.
_ROUNDING = 0.005
# Two runs of a generator give one process the same cross section within this.
_SAME_CROSS_SECTION = 0.02


def require_luminosity(name: str, datasets: Sequence[Dataset], luminosity: float) -> None:
    """Refuse a sample whose datasets do not cover the measurement's luminosity.

    A dataset with less is one era of a process or of a trigger's data. All of those together must
    cover the luminosity once for each process or trigger.
    """
    stated = [dataset.scaling.luminosity or luminosity for dataset in datasets]
    eras = [each for each in stated if not math.isclose(each, luminosity, rel_tol=_ROUNDING)]
    if not eras:
        return
    times = max(round(sum(eras) / luminosity), 1)
    if max(eras) < luminosity and math.isclose(sum(eras), times * luminosity, rel_tol=_ROUNDING):
        return
    raise ConfigError(
        f"{name}: its datasets have the luminosities {', '.join(f'{each:g}' for each in stated)} "
        f"fb⁻¹, which do not make up the measurement's {luminosity:g} fb⁻¹. Give every sample the "
        "same eras, and their sum as the luminosity. For a projection, scale all of them alike."
    )


def require_each_process_once(
    name: str, datasets: Sequence[Dataset], tallies: Sequence[Tally], luminosity: float
) -> None:
    """Refuse simulated datasets that look like one process, and together exceed the luminosity.

    Years without luminosities of their own do that, and so does a sample beside its extension.
    """
    covered = [tally.scaling.luminosity or luminosity for tally in tallies]
    for tally, dataset in zip(tallies, datasets, strict=True):
        alike = [
            n
            for n, (other_tally, other) in enumerate(zip(tallies, datasets, strict=True))
            if other is dataset
            or _same_cross_section(tally, other_tally)
            or _whole_in_other_eras(dataset, other, tally, other_tally, luminosity)
        ]
        if sum(covered[n] for n in alike) > luminosity * (1 + _ROUNDING):
            names = " and ".join(datasets[n].name.removeprefix(f"{name}: ") for n in alike[:4])
            raise ConfigError(
                f"{name}: its datasets {names} look like one process, by their cross section, year "
                f"or energy, and would each be scaled to their luminosity. If they are eras, give "
                "each its `lumi`. If one extends another, make them one dataset. If they are "
                "different processes, set separate_processes = true for this sample."
            )


def require_distinct_signals(tallies: Mapping[str, Sequence[Tally]]) -> None:
    """Refuse two signals that look like one process, since each covers the whole luminosity."""
    for first, second in itertools.combinations(tallies, 2):
        pairs = itertools.product(tallies[first], tallies[second])
        if any(itertools.starmap(_same_cross_section, pairs)):
            raise ConfigError(
                f"the signals {first} and {second} look like one process, by their cross section, "
                "which would then count twice. Give more files of one process to one signal. If "
                "they are different processes, set separate_processes = true for either."
            )


def _same_cross_section(first: Tally, second: Tally) -> bool:
    one, other = first.scale.normalisation, second.scale.normalisation
    if one is None or other is None:
        return False
    return math.isclose(one.cross_section, other.cross_section, rel_tol=_SAME_CROSS_SECTION)


def _whole_in_other_eras(
    first: Dataset, second: Dataset, first_tally: Tally, second_tally: Tally, luminosity: float
) -> bool:
    """Tell whether two datasets of different years or energies each claim the whole luminosity."""
    for tally in (first_tally, second_tally):
        is_whole = (tally.scaling.luminosity or luminosity) > luminosity * (1 - _ROUNDING)
        if not (is_whole and tally.totals.events_read):
            return False
    years = {dataset.metadata.get("year") for dataset in (first, second)} - {None}
    return len(years) > 1 or first_tally.totals.sqrt_s != second_tally.totals.sqrt_s


def require_placed(tally: Tally, most: float, margin: float = 1) -> None:
    """Refuse a dataset that loses more than `margin` times this share of its selected events."""
    unplaced = tally.totals.collected.get("templates", {}).get("unplaced", {})
    for variation, counts in unplaced.items():
        if unscored_share(counts) > margin * most:
            under = "" if variation == NOMINAL else f" under {variation}"
            raise InputError(
                f"{tally.name}{under}: {describe_unscored(counts)} They would be in no bin. Use a "
                "model that covers them, or cuts or a mask that leave them out. max_unscored is "
                f"the share that may be lost, and is now {most:g}."
            )


def require_same_collisions(tallies: Mapping[str, Sequence[Tally]]) -> None:
    """Refuse samples of other energies than the signal, and data that lack a lepton flavour."""

    def union(name: str, key: str) -> set[float | str]:
        return {value for tally in tallies[name] for value in getattr(tally.totals, key)}

    def energies(name: str) -> str:
        return " and ".join(f"{energy:g}" for energy in sorted(union(name, "sqrt_s")))

    for name in tallies:
        if union(name, "sqrt_s") != union(SIGNAL, "sqrt_s"):
            raise ConfigError(
                f"{name}: is at √s = {energies(name)} GeV, and the signal at {energies(SIGNAL)} "
                "GeV. Give every sample the same eras. If a file does not show its energy, or is "
                "to stand for another, set sqrt_s for it."
            )
    if DATA in tallies and (odd := union(DATA, "leptons") ^ union(SIGNAL, "leptons")):
        setting = f"{str(min(odd)).removesuffix('s')}_collection"
        raise ConfigError(
            f"only one of the signal and the data has {min(odd)}, so they would not match. To "
            f"measure without them, set {setting} = false in [settings]."
        )
