"""What a fit gives. `dataclasses.asdict` turns each result into its form in `summary.json`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self


@dataclass(frozen=True)
class FitInterval:
    """A fitted quantity with its 68% profile-likelihood interval.

    Attributes:
        value: The best fit.
        low: The lower end. It is None if the interval is open on that side.
        high: The upper end, or None likewise.
        error: The symmetric error from the Fisher information. It is zero for a constant.
        statistical_error: That error with every nuisance fixed.
    """

    value: float
    low: float | None
    high: float | None
    error: float
    statistical_error: float


@dataclass(frozen=True)
class GoodnessOfFit:
    """The test of the best fit against the saturated model.

    Attributes:
        deviance: −2 ln(L / L_saturated).
        degrees_of_freedom: The bins and auxiliary measurements, less the free parameters.
        p_value: From the χ² distribution. It is None if there is no degree of freedom.
    """

    deviance: float
    degrees_of_freedom: int
    p_value: float | None


@dataclass(frozen=True)
class Pull:
    """A fitted nuisance, in standard deviations of its constraint if it has one.

    Attributes:
        value: The best fit.
        error: Its error from the Fisher information.
    """

    value: float
    error: float


@dataclass(frozen=True)
class Correlations:
    """The correlations of the free strengths and nuisances, without the parameters of single bins.

    Attributes:
        names: The parameters, strengths first.
        matrix: The coefficients, with rows and columns in that order.
    """

    names: list[str]
    matrix: list[list[float]]


@dataclass(frozen=True)
class RegionYields:
    """The prediction in one region.

    Attributes:
        samples: By sample, the events in each bin.
        errors: The error of the samples' sum in each bin.
    """

    samples: dict[str, list[float]]
    errors: list[float]


@dataclass(frozen=True)
class Scans:
    """The first component's profiles, as pairs of a value and its −2 Δ ln L.

    Attributes:
        strength: The profile of its strength.
        fraction: That of its fiducial fraction. It is empty if there is none, or a constant one.
    """

    strength: list[tuple[float, float]]
    fraction: list[tuple[float, float]]


@dataclass(frozen=True)
class FitResult:
    """The fit of one set of data.

    Attributes:
        strengths: By floating component, the one of interest first. The components of a bare
            workspace are its free normfactors.
        fractions: Their shares of the fiducial cross section. A bare workspace has none.
        significance: The asymptotic significance of the first component, in standard deviations.
            It is None if the model cannot do without that component, and a note then says why.
        goodness_of_fit: The test against the saturated model.
        scan: The profiles of the first component.
        pulls: By nuisance, without the parameters of single bins.
        correlations: Among the free strengths and those nuisances.
        postfit: By region, the fitted prediction.
        notes: Sentences on what puts the results in doubt.
    """

    strengths: dict[str, FitInterval]
    fractions: dict[str, FitInterval]
    significance: float | None
    goodness_of_fit: GoodnessOfFit
    scan: Scans
    pulls: dict[str, Pull]
    correlations: Correlations
    postfit: dict[str, RegionYields]
    notes: list[str]

    @property
    def first_component(self) -> str:
        """The component of interest, whose significance and scans are given."""
        return next(iter(self.strengths))

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Rebuild a result from its form in `summary.json`."""
        return cls(
            strengths=_each(FitInterval, stored["strengths"]),
            fractions=_each(FitInterval, stored["fractions"]),
            significance=stored["significance"],
            goodness_of_fit=GoodnessOfFit(**stored["goodness_of_fit"]),
            scan=Scans(**stored["scan"]),
            pulls=_each(Pull, stored["pulls"]),
            correlations=Correlations(**stored["correlations"]),
            postfit=_each(RegionYields, stored["postfit"]),
            notes=stored["notes"],
        )


@dataclass(frozen=True)
class FitSummary:
    """The expected and the observed fit, with what the templates' summary says of their model.

    Attributes:
        title: What is measured, or None if the templates do not say.
        luminosity: In fb⁻¹. It is None for a bare workspace, where the next three are empty.
        axes: The names of the observable's axes.
        fiducial: By component, its predicted `fraction` and the parameter that scales it.
        regions: By region, the ranges of its `bins` and the `yields` of its templates.
        notes: Those of the templates, and then those of the observed fit.
        prefit: By region, the prediction with the errors of the nuisances' constraints.
        expected: The fit to Asimov data.
        observed: The fit to the data, or None if they are blind.
        counts: By region, the data in each bin, or None if they are blind.
    """

    title: str | None
    luminosity: float | None
    axes: list[str]
    fiducial: dict[str, dict[str, Any]]
    regions: dict[str, dict[str, Any]]
    notes: list[str]
    prefit: dict[str, RegionYields]
    expected: FitResult
    observed: FitResult | None
    counts: dict[str, list[float]] | None

    @property
    def results(self) -> dict[str, FitResult]:
        """The fits that were made, under the names `expected` and `observed`."""
        if self.observed is None:
            return {"expected": self.expected}
        return {"expected": self.expected, "observed": self.observed}

    def to_dict(self) -> dict[str, Any]:
        """Return the entries of `summary.json`, which has a title only if the templates had."""
        stored = asdict(self)
        if self.title is None:
            del stored["title"]
        return stored

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Rebuild the summary from the content of `summary.json`."""
        observed = stored["observed"]
        return cls(
            title=stored.get("title"),
            luminosity=stored["luminosity"],
            axes=stored["axes"],
            fiducial=stored["fiducial"],
            regions=stored["regions"],
            notes=stored["notes"],
            prefit=_each(RegionYields, stored["prefit"]),
            expected=FitResult.from_dict(stored["expected"]),
            observed=FitResult.from_dict(observed) if observed else None,
            counts=stored["counts"],
        )


def _each(result_type: type, stored: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Rebuild each value of a mapping from its fields."""
    return {name: result_type(**fields) for name, fields in stored.items()}
