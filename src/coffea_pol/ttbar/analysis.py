"""The tt̄ analysis: the chosen pairing and the top quarks, and the generator's."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from coffea_pol.core.analysis import Analysis, Evaluation, Reconstruction, ResultRows, Truth
from coffea_pol.core.arrays import Array
from coffea_pol.core.calibration import Forecasts
from coffea_pol.core.columns import Columns, Status
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.core.errors import ConfigError
from coffea_pol.core.sums import Normalisation, Sums, fraction
from coffea_pol.inference.model import Model
from coffea_pol.inputs.source import Source
from coffea_pol.physics.particles import MUON
from coffea_pol.ttbar import glossary, own_selection, spin_templates
from coffea_pol.ttbar.columns import (
    SIDES,
    assigned_jets,
    pair_values,
    system_columns,
    true_pair_columns,
)
from coffea_pol.ttbar.decays import partons_of
from coffea_pol.ttbar.expected_tops import SYSTEM_FIELDS
from coffea_pol.ttbar.generator_tops import TrueTops, true_tops
from coffea_pol.ttbar.histograms import BINNINGS
from coffea_pol.ttbar.jet_pairs import JetPairs
from coffea_pol.ttbar.model_choice import pairing_model, tops_model
from coffea_pol.ttbar.scores import TASK, Assignment, assign, chooses_jets
from coffea_pol.ttbar.selection import Selection, select
from coffea_pol.ttbar.settings import TTbarSettings
from coffea_pol.ttbar.spin import density_observables
from coffea_pol.ttbar.tagger import Tagger, require_maps_tagger, require_same_tagger, tagger_of
from coffea_pol.ttbar.truth import right_and_swapped, true_jets

_NO_TRUTH = (
    "GenTTPair and GenTTSystem were not made: at this level the input has no generator particles."
    " A flat table needs the columns that the section [truth] of its map names."
)
_NO_CHOICE = (
    "TTPair.score equals order_score: the two leading tagged jets were taken as the b jets."
)
_NO_TOPS = "TTSystem was not made: the model {} does not assume the top quark's mass."
_BORROWED_TOPS = (
    "TTSystem is from the model default, by its own pairing, since the model {} gives no tops."
)
# The ΔR within which a jet matches its b quark. At the level `lhe` it is the quark itself.
_JET_CONE = 0.4
_QUARK_CONE = 1e-3


@dataclass(frozen=True, kw_only=True)
class TTbarReconstruction(Reconstruction):
    """The selection, and the rows of the jets that each scored event's ℓ⁺ and ℓ⁻ were given.

    `chose_jets` is false if the score takes those two jets to be the b jets.
    """

    selection: Selection
    assigned_jets: Array
    chose_jets: bool
    tagger: Tagger


@dataclass(frozen=True, kw_only=True)
class TTbarTruth(Truth):
    """The jets that truly go with each event's ℓ⁺ and ℓ⁻, and the generator's top quarks."""

    true_jets: Array
    tops: TrueTops


TTbarEvaluation = Evaluation[TTbarReconstruction, TTbarTruth]


class TTbarAnalysis(Analysis[TTbarSettings, TTbarReconstruction, TTbarTruth]):
    """Selects two leptons and their jets, pairs them, and reconstructs the top quarks."""

    name = "ttbar"
    title = "Dilepton tt̄"
    settings_type = TTbarSettings
    task = TASK
    object_names = ("electrons", "muons", "leptons", "jets", "met", "mask", "weights")
    column_meanings: ClassVar = glossary.COLUMNS
    feature_meanings: ClassVar = glossary.FEATURES
    identifying = ("m_bl_plus", "m_bl_minus", "met")
    parts = ("right", "swapped", "unmatched")
    table_titles: ClassVar = {"purity": "Pairing purity"}
    binnings: ClassVar = BINNINGS
    observable_names = tuple(dict.fromkeys([*BINNINGS, *SYSTEM_FIELDS, "muons"]))
    generator_observable_names = spin_templates.GENERATOR_NAMES
    templating = spin_templates.TEMPLATING
    independent_sets = ("GenTTSystem",)

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__(settings)
        if self.settings.btag is None and self.model.card.btag is not None:
            self.configure({**settings, "btag": self.model.card.btag})

    def provenance(self) -> dict[str, Any]:
        """Describe the models and a column map."""
        of_tops = tops_model(self.model) if self.settings.tops else None
        if of_tops is None or of_tops is self.model:
            return super().provenance()
        return super().provenance() | {"tops_model": of_tops.provenance()}

    def reconstruct(self, source: Source) -> TTbarReconstruction:
        """Select dilepton events, and make `TTPair` and `TTSystem`."""
        if self.settings.smear and source.level == "reco":
            raise ConfigError(f"{source.origin}: smear is for the levels gen and lhe, not reco")
        model = pairing_model(self.model, source, self.settings)
        tagger = tagger_of(source, self.settings)
        require_same_tagger(model, tagger, source.origin)
        require_maps_tagger(model, source)
        selection, cutflow = self._select(source)

        pairs, best = self._assign(model, selection)
        if not pairs.open_choice and source.level != "lhe":
            source.notes.append(_NO_CHOICE)
        cutflow.require_scored(best.status)
        if (best.status == Status.OUT_OF_RANGE.value).any():
            cutflow.causes.add(model.describe_range())
        values = pair_values(selection, pairs, best)
        always = {"sqrt_s": source.sqrt_s.astype(np.float32)}
        columns = {"TTPair": Columns(cutflow.status, values, always)}
        models: dict[str, Mapping[str, str]] = {"model": model.provenance()}

        if of_tops := self._tops_model(source, model):
            with_tops = best
            if of_tops is not model:
                _, with_tops = self._assign(of_tops, selection)
                models["tops_model"] = of_tops.provenance()
            columns["TTSystem"] = system_columns(cutflow.status, selection.rows, with_tops)

        scored_rows = best.row[best.status == Status.OK.value]
        codes = np.abs([values[f"lepton_{side}_pdgId"] for side in SIDES])
        observables = {
            **values,
            "met": np.hypot(*pairs.candidates.met[scored_rows].T),
            "muons": (codes == MUON).sum(axis=0),
        }
        return TTbarReconstruction(
            cutflow=cutflow,
            columns=columns,
            observable=functools.partial(_observable, observables, columns),
            models=models,
            selection=selection,
            assigned_jets=assigned_jets(pairs, best),
            chose_jets=pairs.open_choice,
            tagger=tagger,
        )

    def _select(self, source: Source) -> tuple[Selection, Cutflow]:
        if self.settings.cuts is False:
            return own_selection.select(source, self.settings)
        return select(source, self.settings, self.settings.cuts)

    def _assign(self, model: Model, selection: Selection) -> tuple[JetPairs, Assignment]:
        """List the pairs of jets among which a model may choose, and let it."""
        choosing = selection.can_choose and chooses_jets(model)
        pairs = selection.pairs(self.settings, choosing=choosing)
        return pairs, assign(model if self.settings.tops else replace(model, parts={}), pairs)

    def _tops_model(self, source: Source, pairing: Model) -> Model | None:
        """Find the model that gives `TTSystem`, if any does, and note if it is another."""
        if not self.settings.tops:
            return None
        model = tops_model(pairing)
        if model is not pairing:
            source.notes.append((_BORROWED_TOPS if model else _NO_TOPS).format(pairing.card.name))
        return model

    def truth(self, source: Source, reconstruction: TTbarReconstruction) -> TTbarTruth | None:
        """Make `GenTTPair` and `GenTTSystem`, if the file has the generator's partons."""
        partons = partons_of(source)
        tops = true_tops(source)
        if partons is None or tops is None:
            source.notes.append(_NO_TRUTH)
            return None
        selection = reconstruction.selection
        cone = _QUARK_CONE if source.level == "lhe" else _JET_CONE
        matched = true_jets(partons, selection.leptons, selection.jets, selection.chosen, cone)

        is_selected = reconstruction.cutflow.alive
        right, swapped = right_and_swapped(matched[is_selected], reconstruction.assigned_jets)
        either = right | swapped
        is_known = (tops.good & tops.has_bottoms)[is_selected]
        forecasts = Forecasts(
            score=reconstruction.columns["TTPair"].values["score"],
            is_right=right,
            is_judged=is_known if reconstruction.chose_jets else either,
        )
        return TTbarTruth(
            columns={
                "GenTTPair": true_pair_columns(matched, selection.jets),
                "GenTTSystem": tops.columns(),
            },
            categories={
                "right": right,
                "swapped": swapped,
                "unmatched": ~either,
                "matched": either,
            },
            forecasts=forecasts,
            true_jets=matched,
            tops=tops,
        )

    def generator_observables(self, source: Source, names: Sequence[str]) -> dict[str, Array]:
        """Compute fields of `GenTTSystem`, or the further variables of the spin density."""
        tops = spin_templates.tops_of_signal(source)
        values = tops.values() | density_observables(tops.tops, tops.leptons)
        return {name: values[name] for name in names}

    def fiducial(self, source: Source, cuts: Any) -> Array:
        """Mark the dilepton events. The spin coefficients are defined without cuts."""
        return spin_templates.tops_of_signal(source).good

    def require_uncut(self, source: Source) -> None:
        """Refuse a sample whose generator has cut on the leptons."""
        spin_templates.require_uncut(source)

    @classmethod
    def tables(
        cls, sums: Mapping[str, Sums], normalisation: Normalisation | None
    ) -> dict[str, ResultRows]:
        """Compute the purity of the pairing, if the generator shows any true jets."""
        if "right" not in sums or not sums["matched"]["sumw2"]:
            return {}
        return {
            "purity": {
                "given_true_jets": fraction(sums["right"], sums["matched"]),
                "all_selected": fraction(sums["right"], sums["all"]),
            }
        }


def _observable(
    of_pairing: Mapping[str, Array], columns: Mapping[str, Columns], name: str
) -> Array | None:
    """Give an observable of the selected events. One of `TTSystem` is NaN where that has none."""
    if name not in SYSTEM_FIELDS:
        return of_pairing[name]
    if "TTSystem" not in columns:
        return None
    system = columns["TTSystem"]
    has_tops = system.good[columns["TTPair"].good]
    values = np.full(len(has_tops), np.nan, np.float32)
    values[has_tops] = system.values[name]
    return values
