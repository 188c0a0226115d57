"""The signal inside the generator-level cuts, as a function of the fit's parameters."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

from coffea_pol.core.errors import FitError
from coffea_pol.fit.description import Summary
from coffea_pol.fit.quantities import ScaledQuantity, ScaledSum, TermScaling, share_of

# An entry of the summary's `fiducial_terms`.
Term = Mapping[str, Any]
# A share of the signal below this is the rounding of single-precision weights whose sum vanishes.
_ROUNDING = 1e-7


class FiducialSignal:
    """The sum of the fiducial terms, each of which has a component, a bin and an energy.

    In every method, the component None stands for all of them, and the bin None likewise.

    Attributes:
        states: The floating components, the one of interest first.
        bins: The names of the generator-level bins, if there are any.
        energies: The collision energies in GeV. None stands for an unknown one, or for several.
        coefficients: If these are measured in place of fractions, each one's `bound` by its name.
        fixed: The components that add to the signal, and that no strength scales.
        has_free_fractions: Whether several components add to it, so that their shares can vary.
    """

    def __init__(self, templates: Summary, parameter_names: Sequence[str]) -> None:
        self._terms: list[Term] = templates["fiducial_terms"]
        self._index = {name: index for index, name in enumerate(parameter_names)}
        self.states: list[str] = templates["states"]
        self.coefficients: dict[str, dict[str, Any]] = templates["coefficients"]
        self.bins: list[str] = (templates["generator_bins"] or {}).get("names", [])
        self.energies: list[float | None] = list(dict.fromkeys(t["sqrt_s"] for t in self._terms))
        self._components = list(dict.fromkeys([*self.states, *templates["fiducial"]]))
        present = [name for name in self._components if self.events(name).form]
        unscaled = {term["component"] for term in self._terms if not term["strength"]}
        self.fixed = [name for name in present if name in unscaled]
        self.has_free_fractions = len(present) > 1

    def events(self, component: str | None = None, bin: str | None = None) -> ScaledSum:
        """Return the events that are produced inside the cuts, at all energies together."""
        return self._sum("events", self._selected(component, bin))

    def fraction(self, component: str, bin: str | None = None) -> ScaledQuantity:
        """Return a component's share of those events."""
        whole = self.events(None, bin)
        if whole.predicted <= 0:
            where = f"the bin {bin}" if bin else "the generator-level cuts"
            raise FitError(f"no signal is predicted in {where}, so it has no fractions.")
        return share_of(self.events(component, bin), whole)

    def coefficient(self, name: str, bin: str | None = None) -> ScaledQuantity:
        """Return a coefficient, which is the mean of its estimator over those events."""
        _require_among("coefficient", name, list(self.coefficients))
        moments: dict[TermScaling, float] = collections.defaultdict(float)
        for term in self._selected(None, bin):
            if moment := term["moments"][name]:
                moments[self._scaling(term)] += moment
        return share_of(ScaledSum(moments), self.events(None, bin))

    def cross_section(
        self, component: str | None, sqrt_s: float | None, bin: str | None = None
    ) -> ScaledSum:
        """Return the cross section in fb at one of the energies."""
        _require_among("energy", sqrt_s, self.energies)
        terms = [term for term in self._selected(component, bin) if term["sqrt_s"] == sqrt_s]
        return self._sum("cross_section", terms)

    def strength_index(self, state: str, bin: str) -> int:
        """Find the strength of a state in one bin among the parameters."""
        return self._index[self._selected(state, bin)[0]["strength"]]

    def _selected(self, component: str | None, bin: str | None) -> list[Term]:
        """List the terms of a component in a bin."""
        _require_among("component", component, [None, *self._components])
        _require_among("bin", bin, [None, *self.bins])
        return [
            term
            for term in self._terms
            if component in (None, term["component"]) and bin in (None, term["bin"])
        ]

    def _sum(self, key: str, terms: Sequence[Term]) -> ScaledSum:
        """Add up one entry of these terms."""
        sums: dict[TermScaling, float] = collections.defaultdict(float)
        for term in terms:
            sums[self._scaling(term)] += term[key]
        least = _ROUNDING * abs(sum(term[key] for term in self._terms))
        return ScaledSum({scaling: sum_ for scaling, sum_ in sums.items() if abs(sum_) > least})

    def _scaling(self, term: Term) -> TermScaling:
        """Find a term's parameters. A nuisance that the workspace lacks stays at zero."""
        strength = self._index[term["strength"]] if term["strength"] else None
        norms = [
            (self._index[name], kappa)
            for name, kappa in term["norms"].items()
            if name in self._index
        ]
        return TermScaling(strength, tuple(sorted(norms)))


def _require_among(kind: str, asked: Any, known: Sequence[Any]) -> None:
    """Raise FitError for a name or an energy that the templates do not have."""
    if asked not in known:
        listed = ", ".join(map(repr, known))
        raise FitError(f"the templates have no {kind} {asked!r}. Choose among {listed}.")
