"""The statistical model: each template, with its free parameter and its nuisances."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.templates.nuisances import UpDown


@dataclass(kw_only=True)
class Template:
    """The expected events of a background, or of one part of a signal, in the bins of all regions.

    Attributes:
        sample: The sample whose events it shares with that sample's other templates.
        component: The state or the fixed component, if it is of a signal.
        strength: The name of the free parameter that scales it, if there is one.
        is_signed: Whether its sum may have either sign.
        norms: For each nuisance that only scales it, the factor at +1σ in each region where it
            applies.
        shapes: The whole histograms at +1σ and −1σ of each other nuisance.
    """

    name: str
    sample: str
    nominal: Array
    component: str | None = None
    strength: str | None = None
    is_signed: bool = False
    norms: dict[str, dict[str, float]] = field(default_factory=dict)
    shapes: dict[str, UpDown] = field(default_factory=dict)

    def norms_in(self, region: str) -> dict[str, float]:
        """Return the factor at +1σ of each nuisance that scales it in a region."""
        return {name: factors[region] for name, factors in self.norms.items() if region in factors}

    def shapes_in(self, bins: slice) -> dict[str, UpDown]:
        """Return these bins at +1σ and −1σ of each nuisance that changes one of them."""
        return {
            name: (up[bins], down[bins])
            for name, (up, down) in self.shapes.items()
            if np.any([up[bins], down[bins]] != self.nominal[bins])
        }


@dataclass(frozen=True)
class StatisticalModel:
    """Each region's bins, the templates, and the MC variance of each sample's sum of templates.

    The first template's strength is the parameter of interest.
    """

    regions: dict[str, slice]
    templates: list[Template]
    variances: dict[str, Array]

    @property
    def expected(self) -> Array:
        """The nominal prediction in each bin."""
        return np.sum([template.nominal for template in self.templates], axis=0)

    @property
    def variance(self) -> Array:
        """The MC variance of the nominal prediction in each bin."""
        return np.sum(list(self.variances.values()), axis=0)

    @property
    def strengths(self) -> list[str]:
        """The names of the free parameters, the one of interest first."""
        return list(dict.fromkeys(each.strength for each in self.templates if each.strength))

    def rows_of(self, samples: Collection[str]) -> list[int]:
        """Return the places in `templates` of these samples' templates."""
        return [row for row, template in enumerate(self.templates) if template.sample in samples]
