"""Refusing a variation that predicts an impossible number of events."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError

_CURE = (
    "Correct the variation or leave it out. Its weights must be factors on the nominal weight, and "
    "one that more than doubles a yield needs a `down` of its own, as its mirror image is negative."
)
# As a share of a nominal yield. A variation may take a yield to zero, give or take this.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class NominalYields:
    """Each template's events in the bins of all regions, against which variations are checked.

    `signal` names the templates that are parts of the signal, and `signed` those whose sum may
    have either sign.
    """

    templates: Mapping[str, Array]
    bins_by_region: Mapping[str, int]
    signal: Collection[str]
    signed: Collection[str]

    def check(self, nuisance: str, side: str, varied: Mapping[str, Array]) -> None:
        """Raise ConfigError if these templates, at one side of a nuisance, are impossible."""
        variation = f"the variation {nuisance} ({side})"
        for name, yields in varied.items():
            self._check_template(variation, name, yields)
        self._check_bins(variation, varied)

    def _check_template(self, variation: str, name: str, yields: Array) -> None:
        """Refuse a varied template that is not finite, or whose sum has turned negative."""
        if not np.isfinite(yields).all():
            raise ConfigError(f"{variation} of {self._title(name)} is not finite. {_CURE}")
        nominal = self.templates[name]
        if name in self.signed or nominal.sum() <= 0:
            return
        # In a sparse sample with negative weights, the negative bins may come to outweigh the rest.
        lowest = nominal[nominal < 0].sum() - _ROUNDING * nominal.sum()
        if yields.sum() < lowest:
            raise ConfigError(
                f"{variation} gives {self._title(name)} a negative sum: {yields.sum():.4g} events, "
                f"against the nominal {nominal.sum():.4g}. {_CURE}"
            )

    def _check_bins(self, variation: str, varied: Mapping[str, Array]) -> None:
        """Refuse a variation that makes the prediction of a bin negative."""
        changes = {name: yields - self.templates[name] for name, yields in varied.items()}
        nominal = np.sum(list(self.templates.values()), axis=0)
        total = nominal + np.sum(list(changes.values()), axis=0)
        negative = np.flatnonzero((nominal > 0) & (total < -_ROUNDING * nominal))
        if not negative.size:
            return
        index = negative[0]
        culprit = min(changes, key=lambda name: changes[name][index])
        raise ConfigError(
            f"{variation} makes the prediction of {self._bin_titles()[index]} negative, mostly "
            f"through {self._title(culprit)}: {total[index]:.4g} events, against the nominal "
            f"{nominal[index]:.4g}. {_CURE} If a few events cause it, use wider bins."
        )

    def _title(self, name: str) -> str:
        """Name a template for a message."""
        return f"the signal's {name}" if name in self.signal else f"the sample {name}"

    def _bin_titles(self) -> Sequence[str]:
        """Name each bin of all regions for a message."""
        return [
            f"bin {number} of {region}"
            for region, count in self.bins_by_region.items()
            for number in range(1, count + 1)
        ]
