"""The numbers of a comparison, from its processor's sums."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.inference.card import Card
from coffea_pol.inference.model import Model
from coffea_pol.physics.moments import Measured, Moments, as_json, even_cuts
from coffea_pol.studies.zz_paper.comparison import ALL, EXACT, GROUPS, LABELS
from coffea_pol.studies.zz_paper.reference import Reference

# Fractions are compared in this many bins at most, up to this pT in GeV.
_COARSE_BINS, _COARSE_LIMIT = 10, 200
COARSE_OBSERVABLES = ("cos_theta_star_1", "pt_l1plus", "pt4l")


@dataclass(frozen=True)
class Entry:
    """A compared model. `trained_on` names a sample of the study, if the study trained it."""

    name: str
    model: Model
    trained_on: str | None = None

    @property
    def card(self) -> Card:
        return self.model.card

    @property
    def size(self) -> str | None:
        return self.card.recipe.get("size")

    @property
    def is_forest(self) -> bool:
        return self.card.recipe.get("architecture") == "forest"

    @property
    def title(self) -> str:
        return f"{self.name} ({self.size})" if self.size else self.name


def roc(tagging: Moments) -> tuple[Array, Array, Measured]:
    """Signal and background efficiency for a falling cut, and the area under that curve."""
    signal, background = (tagging[name].value[::-1] for name in ("signal", "background"))
    kept, passed = (np.append(0, np.cumsum(w) / w.sum()) for w in (signal, background))
    above, below = (kept[1:] + kept[:-1]) / 2, 1 - (passed[1:] + passed[:-1]) / 2
    area = np.diff(passed) @ above
    # How far the area moves for a unit of signal or background in each bin.
    slopes = np.column_stack([(below - area) / signal.sum(), (above - area) / background.sum()])
    variance = np.einsum("na,nab,nb->", slopes, tagging.products[::-1], slopes)
    return kept, passed, Measured(area, np.sqrt(variance))


@dataclass(frozen=True)
class SampleResult:
    """`totals` are a `ComparisonProcessor`'s, and `entries` its models by their keys."""

    name: str
    totals: Mapping[str, Any]
    model: str
    match: str | None
    reference: Reference | None
    entries: Mapping[str, Entry]

    @property
    def normalised_by(self) -> str:
        if self.totals["normalisation"]:
            return "sample"
        return "reference" if self.reference else "unity"

    @property
    def cross_section(self) -> Measured:
        """Of the labelled, selected events: the sample's own, or else the reference's, or 1."""
        if normalisation := self.totals["normalisation"]:
            sums = self.totals["sums"]
            labelled = {key: value - sums["other"][key] for key, value in sums["all"].items()}
            found = normalisation.femtobarns(labelled)
            return Measured(np.array([found["value"]]), np.array([found["error"]]))
        total = self.reference[ALL].cross_section.value if self.reference else np.ones(1)
        return Measured(total, np.zeros(1))

    def density(self, moments: Moments, curve: str, total: Moments) -> Measured:
        """dσ/dx, for events whose unpolarised sum is in `total`."""
        return moments[curve].scaled(
            self.cross_section.value / total[ALL].value / np.diff(moments.edges)
        )

    def _femtobarns(self, fraction: Measured) -> Measured:
        whole = self.cross_section
        errors = fraction.error * whole.value, fraction.value * whole.error
        return Measured(fraction.value * whole.value, np.hypot(*errors))

    def own_models(self) -> dict[str, Entry]:
        """Those trained on this sample, and those that the study was given."""
        return {k: e for k, e in self.entries.items() if e.trained_on in (None, self.name)}

    def closure_curves(self) -> list[tuple[str, str]]:
        """Each weighting of the sample with each source of ratios."""
        return [(w, source) for w in self.totals["closure"] for source in (LABELS, "model")]

    def closure(self) -> list[dict[str, Any]]:
        """Table 1. `difference` is of σ_state/σ_UU, relative to the direct simulation's."""
        rows = []
        for weighting, source in self.closure_curves():
            total, states = self.totals["closure"][weighting]["total"], {}
            for group in (g for g in GROUPS if f"{source} {g}" in total.names):
                fraction = total.ratio(f"{source} {group}", ALL)
                states[group] = {
                    "fraction": as_json(fraction),
                    "cross_section": as_json(self._femtobarns(fraction)),
                }
                if self.reference and group in self.reference:
                    part, whole = (self.reference[s].cross_section for s in (group, ALL))
                    states[group]["direct"] = as_json(part)
                    states[group]["difference"] = as_json(fraction.over(part.over(whole)), -1)
            rows.append({"weighting": weighting, "ratios": source, "states": states})
        return rows

    def binned_fraction(
        self, weighting: str, source: str, group: str, observable: str
    ) -> tuple[Array, Measured] | None:
        """Coarse edges, and in each bin our σ_state/σ_UU over the direct simulation's."""
        moments, direct = self.totals["closure"][weighting][observable], (self.reference or {})
        if group not in direct or observable not in direct[group].histograms:
            return None
        bins = int(np.sum(moments.edges[1:] <= _COARSE_LIMIT))
        if f"{source} {group}" not in moments.names or not bins:
            return None
        cuts = even_cuts(bins, _COARSE_BINS)
        part, whole = (direct[state].histograms[observable].merged(cuts) for state in (group, ALL))
        ours = moments.merged(cuts).ratio(f"{source} {group}", ALL)
        return moments.edges[cuts], ours.over(part.over(whole))

    def _binned_fractions(self) -> list[dict[str, Any]]:
        keys = ("weighting", "ratios", "state", "observable")
        choices = [
            (*c, g, o) for c in self.closure_curves() for g in GROUPS for o in COARSE_OBSERVABLES
        ]
        return [
            dict(zip(keys, choice, strict=True))
            | {"edges": found[0].tolist(), "difference": as_json(found[1], -1)}
            for choice in choices
            if (found := self.binned_fraction(*choice))
        ]

    def _model_row(self, key: str) -> dict[str, Any]:
        test = self.totals["test"]
        total, loss = test["binned"]["total"], test["loss"]
        row = {
            "cross_section_LL": as_json(self._femtobarns(total.ratio(key, ALL))),
            "difference": as_json(total.ratio(key, LABELS), -1),
            "loss": as_json(loss.ratio(key, ALL)),
            "loss_over_exact": as_json(loss.ratio(key, EXACT)) if EXACT in loss.names else None,
            "roc_area": as_json(roc(test["tagging"][key])[2]),
        }
        if key == EXACT:
            return row
        entry = self.entries[key]
        return {
            **{name: getattr(entry, name) for name in ("name", "size", "trained_on")},
            "sha256": entry.model.sha256,
            "parameters": entry.card.parameters,
            "data": entry.card.data,
            "test_events_beyond_range": test["beyond_range"][key],
            **row,
        }

    def summary(self) -> dict[str, Any]:
        test = self.totals["test"]
        true = self._femtobarns(test["binned"]["total"].ratio(LABELS, ALL))
        return {
            **{
                key: self.totals[key]
                for key in ("events_read", "events_selected", "labels", "level")
            },
            "labelled": self.totals["labelled"],
            "model": self.model,
            "match": self.match,
            "normalised_by": self.normalised_by,
            "closure": self.closure(),
            "binned_fractions": self._binned_fractions(),
            "test_cross_section_LL": as_json(true),
            "exact": self._model_row(EXACT) if EXACT in test["loss"].names else None,
            "models": [self._model_row(key) for key in self.entries],
        }
