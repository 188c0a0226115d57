"""What a fit gives. `dataclasses.asdict` turns each result into its form in `summary.json`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np

from coffea_pol.core.arrays import Array

# In events: a fitted expectation below this has been stopped by zero.
NO_EVENTS = 1e-6
# The name under which the cross section of all components stands beside those of the states.
TOTAL = "total"
_SYMBOLS = {"strength": "μ", "normalisation": "k", "fraction": "f", "cross_section": "σ"}


def energy_text(sqrt_s: float) -> str:
    """Write a collision energy, which is given in GeV."""
    return f"{sqrt_s / 1000:g} TeV"


@dataclass(frozen=True)
class Measurand:
    """Says which quantity a result is of.

    Attributes:
        kind: `strength`, `normalisation`, `fraction`, `coefficient` or `cross_section`.
        name: The strength's title, the background, the state, the coefficient, or `total`.
        bin: The generator-level bin of a fraction or a cross section, or None for all together.
        sqrt_s: The energy of a cross section in GeV, if it has a single known one.
    """

    kind: str
    name: str
    bin: str | None = None
    sqrt_s: float | None = None

    @property
    def subject(self) -> str:
        """The name, with the bin and the energy."""
        energy = energy_text(self.sqrt_s) if self.sqrt_s else None
        return ", ".join(filter(None, (self.name, self.bin, energy)))

    @property
    def phrase(self) -> str:
        """Its name within a sentence."""
        return f"the {self.kind.replace('_', ' ')} of {self.subject}"

    @property
    def symbol(self) -> str:
        """Its name in a table's head or on an axis."""
        if self.kind == "coefficient":
            return f"{self.name}({self.bin})" if self.bin else self.name
        return f"{_SYMBOLS[self.kind]}({self.subject})"


@dataclass(frozen=True)
class FitInterval:
    """A fitted quantity with its 68% profile-likelihood interval.

    Attributes:
        value: The best fit.
        low: The lower end. It is None if the interval is open on that side.
        high: The upper end, or None likewise.
        error: The symmetric error from the Fisher information. It is zero for a constant.
        statistical_error: That error with every constrained nuisance fixed.
    """

    value: float
    low: float | None
    high: float | None
    error: float
    statistical_error: float

    def times(self, factor: float) -> "FitInterval":
        """Return the interval of a multiple of the quantity."""
        ends = [None if end is None else factor * end for end in (self.low, self.high)]
        low, high = ends if factor > 0 else reversed(ends)
        return FitInterval(
            value=factor * self.value,
            low=low,
            high=high,
            error=abs(factor) * self.error,
            statistical_error=abs(factor) * self.statistical_error,
        )


@dataclass(frozen=True)
class CrossSections:
    """The fiducial cross sections at one energy, in fb, by state and then as `total`.

    Attributes:
        sqrt_s: In GeV. It is None if the templates do not say, or average several energies.
        fitted: The measured ones. The total holds the fixed components too.
        predicted: Those of the simulation.
    """

    sqrt_s: float | None
    fitted: dict[str, FitInterval]
    predicted: dict[str, float]

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Rebuild them from their form in `summary.json`."""
        return cls(stored["sqrt_s"], _each(FitInterval, stored["fitted"]), stored["predicted"])


@dataclass(frozen=True)
class BinResult:
    """What is measured in one generator-level bin.

    Attributes:
        strengths: By state.
        fractions: Each state's share of the bin's fiducial signal.
        predicted_fractions: Those of the simulation.
        coefficients: By name, if these are measured in place of fractions.
        predicted_coefficients: Those of the simulation.
        cross_sections: At each energy.
        significance: That of the fit's `hypothesis` in this bin, with all other strengths free.
    """

    strengths: dict[str, FitInterval]
    fractions: dict[str, FitInterval]
    predicted_fractions: dict[str, float]
    coefficients: dict[str, FitInterval]
    predicted_coefficients: dict[str, float]
    cross_sections: list[CrossSections]
    significance: float | None

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Rebuild it from its form in `summary.json`."""
        return cls(
            strengths=_each(FitInterval, stored["strengths"]),
            fractions=_each(FitInterval, stored["fractions"]),
            predicted_fractions=stored["predicted_fractions"],
            coefficients=_each(FitInterval, stored["coefficients"]),
            predicted_coefficients=stored["predicted_coefficients"],
            cross_sections=list(map(CrossSections.from_dict, stored["cross_sections"])),
            significance=stored["significance"],
        )


@dataclass(frozen=True)
class BinCovariance:
    """How a quantity's errors in the generator-level bins go together, in the order of the bins.

    Attributes:
        measurand: The quantity.
        covariance: From the Fisher information, with all sources of uncertainty.
        correlation: The same, divided by the errors.
    """

    measurand: Measurand
    covariance: list[list[float]]
    correlation: list[list[float]]

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Rebuild it from its form in `summary.json`."""
        return cls(Measurand(**stored["measurand"]), stored["covariance"], stored["correlation"])


@dataclass(frozen=True)
class Impact:
    """How far a quantity moves if one parameter is held above its best fit, to first order.

    Attributes:
        name: The nuisance, or the background whose normalisation is free.
        value: The nuisance's pull, or the normalisation.
        error: The error of that value.
        postfit: The quantity's change if the parameter rises by this error.
        prefit: Its change for the width of the constraint. A normalisation has None.
    """

    name: str
    value: float
    error: float
    postfit: float
    prefit: float | None


@dataclass(frozen=True)
class Breakdown:
    """The error of a quantity by source. All the parts add in quadrature.

    Attributes:
        measurand: The quantity.
        value: Its best fit.
        total: Its error from the Fisher information.
        statistical: The part that is due to the data in all bins, which also fix the free
            normalisations.
        systematic: The rest.
        sources: The parts of that rest, the largest first.
        impacts: Of each nuisance and free normalisation, the largest first.
    """

    measurand: Measurand
    value: float
    total: float
    statistical: float
    systematic: float
    sources: dict[str, float]
    impacts: list[Impact]

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Rebuild it from its form in `summary.json`."""
        measurand = Measurand(**stored["measurand"])
        impacts = [Impact(**impact) for impact in stored["impacts"]]
        return cls(**{**stored, "measurand": measurand, "impacts": impacts})


@dataclass(frozen=True)
class GoodnessOfFit:
    """The test of the best fit against the saturated model.

    Attributes:
        deviance: −2 ln(L / L_saturated).
        degrees_of_freedom: The bins, less the free parameters that have no constraint.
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
    """The correlations of the free parameters, without those of single bins.

    Attributes:
        names: The parameters, strengths first.
        matrix: The coefficients, with rows and columns in that order.
    """

    names: list[str]
    matrix: list[list[float]]


@dataclass(frozen=True)
class RegionYields:
    """The prediction in one region, or in one distribution.

    Attributes:
        samples: By sample, the events in each bin.
        errors: The error of the samples' sum in each bin.
    """

    samples: dict[str, list[float]]
    errors: list[float]

    @property
    def total(self) -> Array:
        """The samples' sum in each bin."""
        return np.sum(list(self.samples.values()), axis=0)


@dataclass(frozen=True)
class Scans:
    """The first state's profiles, as pairs of a value and its −2 Δ ln L.

    Attributes:
        strength: The profile of its strength, in the first generator-level bin if there are any.
        fraction: That of its fiducial fraction. It is empty if there is none, or a constant one.
        coefficient: That of the first coefficient, if there is one, in the strength's bin.
    """

    strength: list[tuple[float, float]]
    fraction: list[tuple[float, float]]
    coefficient: list[tuple[float, float]] = field(default_factory=list)


@dataclass(frozen=True)
class FitResult:
    """The fit of one set of data.

    Attributes:
        strengths: By title, the one of interest first. There is one for each state in each
            generator-level bin. Those of a bare workspace are its free normfactors.
        fractions: Each state's share of the fiducial signal. A bare workspace has none.
        coefficients: By name, if these are measured in place of fractions.
        predicted_coefficients: Those of the simulation.
        cross_sections: At each energy. A bare workspace has none.
        normalisations: By background, its free factor.
        hypothesis: What the significance is of: the first state, or a coefficient below its bound.
        significance: Its asymptotic significance, in standard deviations. It is None if the model
            cannot do without that state, and a note then says why.
        bins: The results in each generator-level bin, if there are any.
        bin_covariances: Those of the first state's fraction, and then of its cross sections.
        uncertainties: The errors of the first state's fraction and cross sections, in all bins
            together and then in each, and of its strengths. A constant has no entry.
        goodness_of_fit: The test against the saturated model.
        scan: The profiles of the first state.
        pulls: By nuisance, without the parameters of single bins.
        correlations: Among the free strengths, the normalisations and those nuisances.
        postfit: By region, the fitted prediction.
        distributions: By observable, the fitted prediction in all but the control regions.
        notes: Sentences on what puts the results in doubt.
    """

    strengths: dict[str, FitInterval]
    fractions: dict[str, FitInterval]
    coefficients: dict[str, FitInterval]
    predicted_coefficients: dict[str, float]
    cross_sections: list[CrossSections]
    normalisations: dict[str, FitInterval]
    hypothesis: str
    significance: float | None
    bins: dict[str, BinResult]
    bin_covariances: list[BinCovariance]
    uncertainties: list[Breakdown]
    goodness_of_fit: GoodnessOfFit
    scan: Scans
    pulls: dict[str, Pull]
    correlations: Correlations
    postfit: dict[str, RegionYields]
    distributions: dict[str, RegionYields]
    notes: list[str]

    @property
    def first_state(self) -> str:
        """The state or the coefficient of interest, or a bare workspace's parameter of interest."""
        return next(iter(self.coefficients or self.fractions or self.strengths))

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Rebuild a result from its form in `summary.json`. What version 1 lacks is empty."""
        return cls(
            strengths=_each(FitInterval, stored["strengths"]),
            fractions=_each(FitInterval, stored["fractions"]),
            coefficients=_each(FitInterval, stored.get("coefficients", {})),
            predicted_coefficients=stored.get("predicted_coefficients", {}),
            cross_sections=list(map(CrossSections.from_dict, stored.get("cross_sections", ()))),
            hypothesis=stored.get("hypothesis") or next(iter(stored["strengths"])),
            normalisations=_each(FitInterval, stored.get("normalisations", {})),
            significance=stored["significance"],
            bins={name: BinResult.from_dict(b) for name, b in stored.get("bins", {}).items()},
            bin_covariances=list(map(BinCovariance.from_dict, stored.get("bin_covariances", ()))),
            uncertainties=list(map(Breakdown.from_dict, stored.get("uncertainties", ()))),
            goodness_of_fit=GoodnessOfFit(**stored["goodness_of_fit"]),
            scan=Scans(**stored["scan"]),
            pulls=_each(Pull, stored["pulls"]),
            correlations=Correlations(**stored["correlations"]),
            postfit=_each(RegionYields, stored["postfit"]),
            distributions=_each(RegionYields, stored.get("distributions", {})),
            notes=stored.get("notes", []),
        )


@dataclass(frozen=True)
class DistributionRecord:
    """An observable that takes no part in the fit, in all eras and all but the control regions.

    Attributes:
        label: That of its axis.
        is_mathtext: Whether the label is Matplotlib's mathtext, and not a user's plain text.
        edges: Of its bins, of which the outer ones hold the overflow.
        prefit: The prediction, with the errors of the constraints and of the simulation.
        counts: The data in each bin, or None if they are blind.
    """

    label: str
    is_mathtext: bool
    edges: list[float]
    prefit: RegionYields
    counts: list[float] | None

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Rebuild it from its form in `summary.json`."""
        return cls(**{**stored, "prefit": RegionYields(**stored["prefit"])})


@dataclass(frozen=True)
class FitSummary:
    """The expected and the observed fit, with what the templates' summary says of their model.

    Attributes:
        title: What is measured, or None if the templates do not say.
        luminosity: In fb⁻¹. It is None for a bare workspace, where the next eight are empty.
        eras: By era, its `luminosity` and `sqrt_s`.
        axes: The names of the observable's axes.
        fiducial: By component, its predicted `fraction`.
        fiducial_cuts: By name, each cut's `value` and `description`.
        bounds: By coefficient, the value against which its significance is tested.
        generator_bins: Their `feature`, `boundaries`, `names` and `migration`, or None.
        signal_templates: By template of the signal, its component.
        regions: By region, the ranges of its `bins` and the `yields` of its templates, its `axes`
            and `era`, and whether it is a `control` region.
        notes: Those of the templates, and then those of the observed fit.
        prefit: By region, the prediction with the errors of the nuisances' constraints.
        distributions: By observable, its axis, its prediction before the fit, and the data.
        expected: The fit to Asimov data.
        observed: The fit to the data, or None if they are blind.
        counts: By region, the data in each bin, or None if they are blind.
    """

    title: str | None
    luminosity: float | None
    eras: dict[str, dict[str, Any]]
    axes: list[str]
    fiducial: dict[str, dict[str, Any]]
    fiducial_cuts: dict[str, dict[str, Any]]
    bounds: dict[str, float]
    generator_bins: dict[str, Any] | None
    signal_templates: dict[str, str]
    regions: dict[str, dict[str, Any]]
    notes: list[str]
    prefit: dict[str, RegionYields]
    distributions: dict[str, DistributionRecord]
    expected: FitResult
    observed: FitResult | None
    counts: dict[str, list[float]] | None

    @property
    def results(self) -> dict[str, FitResult]:
        """The fits that were made, under the names `expected` and `observed`."""
        if self.observed is None:
            return {"expected": self.expected}
        return {"expected": self.expected, "observed": self.observed}

    @property
    def has_real_data(self) -> bool:
        """Whether the counts can be collisions: whole numbers, which are not the prediction."""
        if self.counts is None:
            return False
        counts = np.concatenate(list(self.counts.values()))
        predicted = np.concatenate([self.prefit[region].total for region in self.counts])
        is_asimov = np.allclose(counts, predicted, rtol=1e-9, atol=0)
        return not is_asimov and bool((counts == counts.round()).all())

    def to_dict(self) -> dict[str, Any]:
        """Return the entries of `summary.json`, which has a title only if the templates had."""
        stored = asdict(self)
        if self.title is None:
            del stored["title"]
        return stored

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Rebuild the summary from the content of `summary.json`. What version 1 lacks is empty."""
        observed = stored["observed"]
        distributions = stored.get("distributions", {})
        return cls(
            title=stored.get("title"),
            luminosity=stored["luminosity"],
            eras=stored.get("eras", {}),
            axes=stored["axes"],
            fiducial=stored["fiducial"],
            fiducial_cuts=stored.get("fiducial_cuts", {}),
            bounds=stored.get("bounds", {}),
            generator_bins=stored.get("generator_bins"),
            signal_templates=stored.get("signal_templates", {}),
            regions=stored["regions"],
            notes=stored["notes"],
            prefit=_each(RegionYields, stored["prefit"]),
            distributions={n: DistributionRecord.from_dict(d) for n, d in distributions.items()},
            expected=FitResult.from_dict(stored["expected"]),
            observed=FitResult.from_dict(observed) if observed else None,
            counts=stored["counts"],
        )


def _each(result_type: type, stored: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Rebuild each value of a mapping from its fields."""
    return {name: result_type(**fields) for name, fields in stored.items()}
