"""The numbers of a comparison, from its collector's sums."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.inference.card import Card
from coffea_pol.inference.model import Model
from coffea_pol.physics.moments import Measured, Moments, as_json, even_cuts
from coffea_pol.studies.zz_paper.comparison import (
    EXACT,
    GROUPS,
    LABELS,
    MODEL,
    UNPOLARISED,
    curve_name,
)
from coffea_pol.studies.zz_paper.reference import Reference

# Fractions are compared in this many bins at most, up to this pT in GeV.
_COARSE_BINS = 10
_COARSE_LIMIT = 200
COARSE_OBSERVABLES = ("cos_theta_star_1", "pt_l1plus", "pt4l")


@dataclass(frozen=True)
class ComparedModel:
    """A model in the study. `trained_on` names a sample of the study, if the study trained it."""

    name: str
    model: Model
    trained_on: str | None = None

    @property
    def card(self) -> Card:
        """The model's card."""
        return self.model.card

    @property
    def size(self) -> str | None:
        """`paper`, `small` or `custom`, for a model of the paper."""
        return self.card.recipe.get("size")

    @property
    def is_forest(self) -> bool:
        """Whether it is one of the paper's forests."""
        return self.card.recipe.get("architecture") == "forest"

    @property
    def title(self) -> str:
        """Its name in a legend."""
        return f"{self.name} ({self.size})" if self.size else self.name


def roc(tagging: Moments) -> tuple[Array, Array, Measured]:
    """Compute signal and background efficiency for a falling cut, and the area under the curve."""
    signal = tagging["signal"].value[::-1]
    background = tagging["background"].value[::-1]
    signal_efficiency = np.append(0, np.cumsum(signal) / signal.sum())
    background_efficiency = np.append(0, np.cumsum(background) / background.sum())
    # The shares of the signal above the middle of each bin, and of the background below it.
    above = (signal_efficiency[1:] + signal_efficiency[:-1]) / 2
    below = 1 - (background_efficiency[1:] + background_efficiency[:-1]) / 2
    area = np.diff(background_efficiency) @ above
    # How far the area moves for a unit of signal or background in each bin.
    slopes = np.column_stack([(below - area) / signal.sum(), (above - area) / background.sum()])
    variance = np.einsum("na,nab,nb->", slopes, tagging.products[::-1], slopes)
    return signal_efficiency, background_efficiency, Measured(area, np.sqrt(variance))


@dataclass(frozen=True, kw_only=True)
class ZZSampleResult:
    """What the study found on one sample.

    Attributes:
        name: The sample's name.
        totals: The sample's totals, with those of a `ComparisonCollector`.
        model: The name of the analysis's own model, which is in the closure.
        match: The branch with a further weight, if there is one.
        reference: The direct simulations, if there are any.
        models: The compared models, by the names of their curves.
    """

    name: str
    totals: Mapping[str, Any]
    model: str
    match: str | None
    reference: Reference | None
    models: Mapping[str, ComparedModel]

    @property
    def normalised_by(self) -> str:
        """Where `cross_section` comes from: `sample`, `reference` or `unity`."""
        if self.totals["normalisation"]:
            return "sample"
        return "reference" if self.reference else "unity"

    @property
    def cross_section(self) -> Measured:
        """That of the labelled, selected events: the sample's own, or the reference's, or 1."""
        if normalisation := self.totals["normalisation"]:
            sums = self.totals["sums"]
            labelled = {key: value - sums["other"][key] for key, value in sums["all"].items()}
            femtobarns = normalisation.femtobarns(labelled)
            return Measured(np.array([femtobarns["value"]]), np.array([femtobarns["error"]]))
        total = self.reference[UNPOLARISED].cross_section.value if self.reference else np.ones(1)
        return Measured(total, np.zeros(1))

    def density(self, moments: Moments, curve: str, total: Moments) -> Measured:
        """Compute a curve's dσ/dx, for events whose unpolarised sum is in `total`."""
        femtobarns_per_weight = self.cross_section.value / total[UNPOLARISED].value
        return moments[curve].scaled(femtobarns_per_weight / np.diff(moments.edges))

    def _femtobarns(self, fraction: Measured) -> Measured:
        """Turn a fraction of the sample into a cross section."""
        whole = self.cross_section
        error = np.hypot(fraction.error * whole.value, fraction.value * whole.error)
        return Measured(fraction.value * whole.value, error)

    def models_to_draw(self) -> dict[str, ComparedModel]:
        """Return the ready models, and those that the study trained on this sample."""
        return {
            key: model
            for key, model in self.models.items()
            if model.trained_on in (None, self.name)
        }

    def closure_curves(self) -> list[tuple[str, str]]:
        """Pair each weighting of the sample with each source of ratios."""
        return list(itertools.product(self.totals["closure"], (LABELS, MODEL)))

    def closure(self) -> list[dict[str, Any]]:
        """Compute the rows of Table 1."""
        rows = []
        for weighting, source in self.closure_curves():
            total = self.totals["closure"][weighting]["total"]
            states = {}
            for group in GROUPS:
                curve = curve_name(source, group)
                if curve in total.names:
                    states[group] = self._closure_cell(group, total.ratio(curve, UNPOLARISED))
            rows.append({"weighting": weighting, "ratios": source, "states": states})
        return rows

    def _closure_cell(self, group: str, fraction: Measured) -> dict[str, Any]:
        """Describe one σ_state/σ_UU. Its `difference` is relative to the direct simulation's."""
        cell = {"fraction": as_json(fraction), "cross_section": as_json(self._femtobarns(fraction))}
        if self.reference and group in self.reference:
            direct = self.reference[group].cross_section
            direct_fraction = direct.divided_by(self.reference[UNPOLARISED].cross_section)
            cell["direct"] = as_json(direct)
            cell["difference"] = as_json(fraction.divided_by(direct_fraction), -1)
        return cell

    def binned_fraction(
        self, weighting: str, source: str, group: str, observable: str
    ) -> tuple[Array, Measured] | None:
        """Compute our σ_state/σ_UU over the direct simulation's in coarse bins, with their edges.

        Returns None if either side lacks the group or the observable.
        """
        reference = self.reference or {}
        if group not in reference or observable not in reference[group].histograms:
            return None
        moments = self.totals["closure"][weighting][observable]
        curve = curve_name(source, group)
        bins = int(np.sum(moments.edges[1:] <= _COARSE_LIMIT))
        if curve not in moments.names or not bins:
            return None
        cuts = even_cuts(bins, _COARSE_BINS)
        direct = reference[group].histograms[observable].merged(cuts)
        direct_unpolarised = reference[UNPOLARISED].histograms[observable].merged(cuts)
        ours = moments.merged(cuts).ratio(curve, UNPOLARISED)
        return moments.edges[cuts], ours.divided_by(direct.divided_by(direct_unpolarised))

    def _binned_fractions(self) -> list[dict[str, Any]]:
        """List every `binned_fraction` that there is, for the summary."""
        rows = []
        combinations = itertools.product(self.closure_curves(), GROUPS, COARSE_OBSERVABLES)
        for (weighting, source), group, observable in combinations:
            fraction = self.binned_fraction(weighting, source, group, observable)
            if fraction is None:
                continue
            edges, ratio = fraction
            row = {
                "weighting": weighting,
                "ratios": source,
                "state": group,
                "observable": observable,
                "edges": edges.tolist(),
                "difference": as_json(ratio, -1),
            }
            rows.append(row)
        return rows

    def _scores(self, key: str) -> dict[str, Any]:
        """Compute how well a model, or the exact amplitudes, do on the test events."""
        test = self.totals["test"]
        total = test["binned"]["total"]
        loss = test["loss"]
        _, _, roc_area = roc(test["tagging"][key])
        return {
            "cross_section_LL": as_json(self._femtobarns(total.ratio(key, UNPOLARISED))),
            "difference": as_json(total.ratio(key, LABELS), -1),
            "loss": as_json(loss.ratio(key, UNPOLARISED)),
            "loss_over_exact": as_json(loss.ratio(key, EXACT)) if EXACT in loss.names else None,
            "roc_area": as_json(roc_area),
        }

    def _model_row(self, key: str) -> dict[str, Any]:
        """Describe a compared model and its scores, for Tables 2 and 3."""
        compared = self.models[key]
        return {
            "name": compared.name,
            "size": compared.size,
            "trained_on": compared.trained_on,
            "sha256": compared.model.sha256,
            "parameters": compared.card.parameters,
            "data": compared.card.data,
            "test_events_beyond_range": self.totals["test"]["beyond_range"][key],
            **self._scores(key),
        }

    def summary(self) -> dict[str, Any]:
        """Return the sample's entry in `summary.json`."""
        test = self.totals["test"]
        true_fraction = test["binned"]["total"].ratio(LABELS, UNPOLARISED)
        return {
            "events_read": self.totals["events_read"],
            "events_selected": self.totals["events_selected"],
            "labels": self.totals["labels"],
            "level": self.totals["level"],
            "labelled": self.totals["labelled"],
            "model": self.model,
            "match": self.match,
            "normalised_by": self.normalised_by,
            "closure": self.closure(),
            "binned_fractions": self._binned_fractions(),
            "test_cross_section_LL": as_json(self._femtobarns(true_fraction)),
            "exact": self._scores(EXACT) if EXACT in test["loss"].names else None,
            "models": [self._model_row(key) for key in self.models],
        }
