"""A sample's cross section, and the factor that scales it to a luminosity."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coffea_pol.core.errors import ConfigError
from coffea_pol.core.sums import Normalisation
from coffea_pol.core.totals import Totals
from coffea_pol.running.datasets import STATED_SUMS
from coffea_pol.running.generated import GeneratorSums, UnknownSum, generated_weight
from coffea_pol.running.records import InputEntry
from coffea_pol.running.scaling import Scaling

# Estimates that differ by more than this many errors, plus 0.1%, are of different processes.
_COMPATIBLE = 5


class Scale(NamedTuple):
    """How a sample is scaled: `factor` turns sums of weights into expected events."""

    normalisation: Normalisation | None = None
    factor: float | None = None
    notes: tuple[str, ...] = ()


def scale_of(
    scaling: Scaling,
    inputs: Sequence[InputEntry],
    totals: Totals,
    *,
    is_trial: bool,
    has_skipped: bool,
) -> Scale:
    """Normalise the files that were read, and no others.

    Where that would take a guess, there is no normalisation; with a luminosity that is an error.
    """
    if not totals.simulated:
        return Scale()
    needs_all_files = scaling.shared_sums or any(getattr(scaling, key) for key in STATED_SUMS)
    if needs_all_files and is_trial:
        return Scale(notes=("There is no normalisation: the sum given is that of all the files.",))
    try:
        if needs_all_files and has_skipped:
            raise UnknownSum(
                "its sum of weights is that of all its files, and some were left out. Mend those, "
                "or give the sum_of_weights of the others and name only them."
            )
        normalisation = _normalisation(scaling, inputs, totals)
    except UnknownSum as error:
        if scaling.luminosity:
            raise
        return Scale(notes=(f"There are no cross sections: {error}",))
    notes: tuple[str, ...] = ()
    has_ml_files = any(entry["kind"] == "ml" for entry in inputs)
    if not normalisation and not scaling.generated_events and has_ml_files:
        notes = (
            "There are no cross sections: .ml files do not say how many events were generated. "
            "Give that number, for all the files together, with --generated-events.",
        )
    if not scaling.luminosity:
        return Scale(normalisation=normalisation, notes=notes)
    if normalisation is None:
        raise ConfigError(
            "it cannot be scaled to a luminosity: it needs one cross section, and a positive sum "
            "of generator weights"
        )
    factor = 1e3 * normalisation.cross_section * scaling.luminosity / normalisation.sumw
    return Scale(normalisation=normalisation, factor=factor, notes=notes)


def _normalisation(
    scaling: Scaling, inputs: Sequence[InputEntry], totals: Totals
) -> Normalisation | None:
    """Find the sample's cross section and its sums before any skim, if it has a cross section."""
    sums = [GeneratorSums.parse(entry["generator"]) for entry in inputs if entry["generator"]]
    stated = (scaling.cross_section, 0.0) if scaling.cross_section else _stated_by(sums)
    if not (stated or scaling.generated_events):
        return None
    if factors := totals.normalised_by:
        raise UnknownSum(
            f"your Weights object holds {' and '.join(sorted(factors))}, so the events would be "
            "scaled twice. Leave the normalisation out of it."
        )
    if scaling.generated_events:
        return _per_generated_event(scaling.generated_events, totals)
    assert stated is not None
    sumw, sumw2 = generated_weight(scaling, inputs, totals)
    return Normalisation(*stated, sumw, sumw2) if 0 < sumw < math.inf else None


def _per_generated_event(count: int, totals: Totals) -> Normalisation | None:
    """Normalise events whose weights are in pb, so that σ is their sum over `count`."""
    if count < totals.events_read:
        raise ConfigError(
            f"generated_events is {count}, but the files hold {totals.events_read} "
            "events. Give the number for all the files together."
        )
    selected = totals.sums["all"]
    if selected["sumw"] <= 0:
        return None
    # As if every generated event had this weight, which gives the sum its binomial error.
    typical = selected["sumw2"] / selected["sumw"]
    return Normalisation(typical, 0, count * typical, count * typical**2)


def _stated_by(sums: Sequence[GeneratorSums]) -> tuple[float, float] | None:
    """Return the cross section and its error, if all files state them as parts of one sample."""
    if not sums or not all(file.cross_sections for file in sums):
        return None
    value, error, sumw = np.array([row for file in sums for row in file.cross_sections]).T
    if not (sumw.sum() > 0 and (value > 0).all()):
        return None
    share = sumw / sumw.sum()
    # Where each value is a mean weight, this is the mean over all the files' events.
    mean = 1 / float(share @ (1 / value))
    if (np.abs(value - mean) > _COMPATIBLE * error.max() + 1e-3 * mean).any():
        return None
    # Parts of one generator run repeat one estimate, so its error does not average down.
    return mean, float(share @ error)
