"""From the content of a fit's input files to a checked measurement and checked counts."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyhf

from coffea_pol.core.errors import ConfigError, FitError, InputError
from coffea_pol.fit.description import Summary, upgraded
from coffea_pol.fit.distributions import DistributionModel
from coffea_pol.fit.edits import unshared_edit
from coffea_pol.fit.folder import OBSERVED
from coffea_pol.fit.measurement import Measurement
from coffea_pol.fit.schema import check_schema
from coffea_pol.fit.workspace_checks import check_workspace

# By region, the events in each bin.
Counts = dict[str, list[float]]
# Begins each note on why they lack something.
ON_DISTRIBUTIONS = "The distributions"
# pyhf's own errors have no common base, and what passes its schema may still break it in any way.
_REFUSALS_OF_PYHF = (
    *(getattr(pyhf.exceptions, name) for name in pyhf.exceptions.__all__),
    pyhf.exceptions.InvalidNameReuse,
    AssertionError,
    ArithmeticError,
    AttributeError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)
# Stands in for a workspace's observations, so that no message of pyhf's can quote the data.
_NO_OBSERVATIONS = [{"name": "blind", "data": [0]}]


def checked_measurement(
    workspace: Any, templates: Mapping[str, Any], file_name: str
) -> Measurement:
    """Build a workspace's measurement, or raise InputError. Its observations play no part.

    `templates` is the templates' summary, which is empty for a bare workspace.
    """
    try:
        model = {**workspace, "observations": _NO_OBSERVATIONS}
        samples = check_schema(model)
        if templates:
            described = upgraded(templates)
            check_workspace(model, described["signal_templates"], described["signed"])
        else:
            # Nothing says which samples of a bare workspace must stay positive.
            check_workspace(model, signal=(), signed=samples)
        return Measurement(model, templates)
    except (ConfigError, FitError) as error:
        raise InputError(f"{file_name}: {error}") from None
    except _REFUSALS_OF_PYHF as error:
        cure = " Undo the edit, or run `coffea-pol templates` again." if templates else ""
        raise InputError(
            f"{file_name}: is not a workspace that pyhf accepts ({error!s:.300}).{cure}"
        ) from None


def counts_of_templates(observed: Any, measurement: Measurement, file_name: str) -> Counts | None:
    """Return the counts in the content of `observed.json`, or None if it holds no data."""
    if not isinstance(observed, dict) or "regions" not in observed:
        raise InputError(f"{file_name}: has no `regions`. Run `coffea-pol templates` again.")
    regions = observed["regions"]
    if regions is None:
        return None
    bins = measurement.likelihood.model.config.channel_nbins
    if not isinstance(regions, dict) or _lengths(regions) != bins:
        raise InputError(
            f"{file_name}: does not have the workspace's regions and bins, which are {bins}. "
            "Edit both files alike."
        )
    return _checked_counts({region: regions[region] for region in bins}, file_name)


def checked_distributions(
    stored: Any, workspace: Any, measurement: Measurement, templates: Summary, file_name: str
) -> tuple[DistributionModel | None, list[str]]:
    """Build the model of `distributions.json`, or give a note on why it would be wrong."""
    likelihood = measurement.likelihood
    try:
        if edit := unshared_edit(workspace, stored, templates, likelihood.model.config.par_order):
            return None, [f"{ON_DISTRIBUTIONS} are left out: the workspace was edited, and {edit}."]
        return DistributionModel(stored, templates, likelihood), []
    except _REFUSALS_OF_PYHF as error:
        raise InputError(
            f"{file_name}: does not hold the summary's distributions ({error!s:.300}). Run "
            "`coffea-pol templates` again."
        ) from None


def counts_of_distributions(
    observed: Mapping[str, Any], counts: Counts, templates: Summary, file_name: str
) -> tuple[Counts, list[str]]:
    """Add up the eras of each distribution's data, or note that they are not the fitted events."""
    by_channel = observed.get("distributions") or {}
    by_observable = {}
    for name, distribution in templates["distributions"].items():
        eras = {channel: by_channel.get(channel) for channel in distribution["channels"]}
        if set(_lengths(eras).values()) == {len(distribution["edges"]) - 1}:
            summed = np.sum(list(_checked_counts(eras, file_name).values()), axis=0)
            by_observable[name] = summed.tolist()
    regions = templates["regions"]
    fitted = sum(sum(counts[name]) for name, region in regions.items() if not region["control"])
    # An event is missing from a distribution in which it has no value, but never from an axis's.
    drawn = max(map(sum, by_observable.values()), default=0)
    if math.isclose(drawn, fitted, rel_tol=1e-6):
        return by_observable, []
    return {}, [f"{ON_DISTRIBUTIONS} show no data, as those in {OBSERVED} are not the fitted ones."]


def counts_of_workspace(
    workspace: Mapping[str, Any], measurement: Measurement, file_name: str
) -> Counts:
    """Return a bare workspace's own observations. Those of no channel are left out, as by pyhf."""
    bins = measurement.likelihood.model.config.channel_nbins
    try:
        observations = [entry for entry in workspace["observations"] if entry["name"] in bins]
        regions = {entry["name"]: entry["data"] for entry in observations}
        is_complete = len(observations) == len(bins) and _lengths(regions) == bins
    except (KeyError, TypeError):
        is_complete = False
    if not is_complete:
        raise InputError(
            f"{file_name}: its `observations` must give each channel's bins once, which are {bins}."
        )
    return _checked_counts({region: regions[region] for region in bins}, file_name)


def _lengths(regions: Mapping[str, Any]) -> dict[str, int | None]:
    """Count each region's bins. None marks what is not a list."""
    return {
        region: len(counts) if isinstance(counts, list) else None
        for region, counts in regions.items()
    }


def _checked_counts(regions: dict[str, Any], file_name: str) -> Counts:
    """Return the counts, or raise InputError for one that is not a number of events."""
    for region, counts in regions.items():
        for number, count in enumerate(counts, 1):
            if type(count) not in (int, float) or not 0 <= count < math.inf:
                raise InputError(
                    f"{file_name}: bin {number} of {region} holds {count!r}. Give a number of "
                    "events, which is finite and not negative."
                )
    return regions
