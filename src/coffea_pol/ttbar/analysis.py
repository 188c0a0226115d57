"""The tt̄ analysis: `TTPair`, the chosen pairing, and `GenTTPair`, the true one."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from coffea_pol.core.analysis import Analysis, Evaluation, Reconstruction, ResultRows, Truth
from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Columns, Status, statuses
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.core.errors import ConfigError
from coffea_pol.core.histograms import Binning
from coffea_pol.core.settings import AUTO
from coffea_pol.core.sums import Normalisation, Sums, fraction
from coffea_pol.inference.model import Model, load_model
from coffea_pol.inputs.source import Source
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.particles import INDEX, PDG_ID, Accepted, accept
from coffea_pol.ttbar.candidates import smear_candidates
from coffea_pol.ttbar.jet_pairs import MOST_JETS, JetPairs, jet_pairs
from coffea_pol.ttbar.scores import TASK, assign, chooses_jets
from coffea_pol.ttbar.selection import SelectedObjects, select
from coffea_pol.ttbar.settings import TTbarSettings
from coffea_pol.ttbar.tagger import Tagger, require_same_tagger, tagger_of
from coffea_pol.ttbar.truth import TrueJets, right_and_swapped, true_jets

_NO_TRUTH = "GenTTPair was not made: at this level the input has no generator particles."
_NO_CHOICE = (
    "TTPair.score equals order_score: the two leading tagged jets were taken as the b jets."
)


@dataclass(frozen=True, kw_only=True)
class Selection:
    """A chunk's objects inside the acceptance, and the events that pass the cuts.

    Attributes:
        rows: The events that pass, and so reach the model.
        lepton_pairs: The rows of their ℓ⁺ and ℓ⁻, as (events, 2, columns).
        can_choose: Whether there is a choice of jets. There is none at the level `lhe`, where the
            jets are the b quarks, nor with smearing, which is defined for two jets.
    """

    leptons: Accepted
    jets: Accepted
    met: Array
    chosen: SelectedObjects
    rows: Array
    lepton_pairs: Array
    can_choose: bool

    def pairs(self, settings: TTbarSettings, *, choosing: bool) -> JetPairs:
        """List each passing event's pairs of jets: all of them, or only the leading two."""
        pairs = jet_pairs(
            self.jets,
            self.chosen.clean,
            self.rows,
            self.lepton_pairs[..., :4].copy(),
            self.met[self.rows],
            most=MOST_JETS if choosing else 2,
            pt_cut=settings.cuts.jet_pt_min,
            all_tagged=settings.btag is False,
        )
        if not settings.smear:
            return pairs
        lepton_ids = self.lepton_pairs[..., PDG_ID]
        smeared = smear_candidates(pairs.candidates, lepton_ids, settings.smear_seed)
        return replace(pairs, candidates=smeared)


@dataclass(frozen=True, kw_only=True)
class TTbarReconstruction(Reconstruction):
    """The selection, and the rows of the jets that each scored event's ℓ⁺ and ℓ⁻ were given."""

    selection: Selection
    assigned_jets: Array
    tagger: Tagger


@dataclass(frozen=True, kw_only=True)
class TTbarTruth(Truth):
    """The jets that truly go with each event's ℓ⁺ and ℓ⁻."""

    true_jets: TrueJets


TTbarEvaluation = Evaluation[TTbarReconstruction, TTbarTruth]


@functools.cache
def _shipped(name: str) -> Model:
    return load_model(name, TASK)


def _by_side(template: str, values: Array, dtype: type) -> dict[str, Array]:
    """Split values of shape (events, 2) into the columns of ℓ⁺ and of ℓ⁻."""
    sides = enumerate(("plus", "minus"))
    return {template.format(side): values[:, i].astype(dtype) for i, side in sides}


class TTbarAnalysis(Analysis[TTbarSettings, TTbarReconstruction, TTbarTruth]):
    """Selects two leptons and their jets, and pairs them."""

    name = "ttbar"
    title = "Dilepton tt̄ pairing"
    settings_type = TTbarSettings
    task = TASK
    object_names = ("electrons", "muons", "jets", "met", "mask", "weights")
    identifying = ("m_bl_plus", "m_bl_minus", "met")
    parts = ("right", "swapped", "unmatched")
    table_titles: ClassVar = {"purity": "Pairing purity"}
    binnings: ClassVar = {
        # A score of exactly 1 must fall inside the last bin.
        "score": Binning(25, 0, 1 + 1e-9, "TTPair score", log_scale=True),
        "order_score": Binning(25, 0.5, 1 + 1e-9, "TTPair order score", log_scale=True),
        "m_bl_plus": Binning(30, 0, 300, r"$m(b\ell^+)$, chosen pairing [GeV]"),
        "m_bl_minus": Binning(30, 0, 300, r"$m(b\ell^-)$, chosen pairing [GeV]"),
        "met": Binning(30, 0, 300, r"$p_\mathrm{T}^\mathrm{miss}$ [GeV]"),
    }
    observable_names = tuple(binnings)

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__(settings)
        if self.settings.btag is None and self.model.card.btag is not None:
            self.configure({**settings, "btag": self.model.card.btag})

    def _suited(self, source: Source) -> Model:
        """Return the model that was named, or with `auto` the one that suits the events."""
        if self.settings.model != AUTO:
            return self.model
        if source.level != "lhe":
            source.choose("model", "default", "it learned from jets")
            return self.model
        if self.settings.smear:
            source.choose("model", "smeared", "the jets are smeared b quarks")
            return _shipped("smeared")
        source.choose("model", "parton", "the jets are exact b quarks")
        return _shipped("parton")

    def _select(self, source: Source) -> tuple[Selection, Cutflow]:
        cuts = self.settings.cuts
        lepton_limits = [(cuts.lepton_pt_min, cuts.lepton_eta_max)]
        leptons = accept(source.leptons(with_tau_decays=True), lepton_limits)
        jets = accept([source.jets(self.settings)], [(cuts.jet_pt_min, cuts.jet_eta_max)], "jets")
        met = source.met(self.settings)
        cutflow = source.start_cutflow(leptons.bad | jets.bad | ~np.isfinite(met).all(axis=1))
        chosen = select(leptons, jets, met, cuts, cutflow)
        rows = np.flatnonzero(cutflow.alive)
        selection = Selection(
            leptons=leptons,
            jets=jets,
            met=met,
            chosen=chosen,
            rows=rows,
            lepton_pairs=leptons.rows[chosen.leptons[rows]],
            can_choose=source.level != "lhe" and not self.settings.smear,
        )
        return selection, cutflow

    def reconstruct(self, source: Source) -> TTbarReconstruction:
        """Select dilepton events, and make `TTPair` from the likeliest assignment of jets."""
        if self.settings.smear and source.level == "reco":
            raise ConfigError(f"{source.origin}: smear is for the levels gen and lhe, not reco")
        model = self._suited(source)
        tagger = tagger_of(source, self.settings)
        require_same_tagger(model, tagger, source.origin)
        selection, cutflow = self._select(source)
        choosing = selection.can_choose and chooses_jets(self.model)
        if not choosing and source.level != "lhe":
            source.notes.append(_NO_CHOICE)

        pairs = selection.pairs(self.settings, choosing=choosing)
        best = assign(model, pairs)
        cutflow.require_scored(best.status)
        if (best.status == Status.OUT_OF_RANGE.value).any():
            cutflow.causes.add(model.describe_range())

        scored = best.status == Status.OK.value
        best_rows = best.row[scored]
        order = np.where(best.logit[scored, None] >= 0, [0, 1], [1, 0])
        assigned_jets = np.take_along_axis(pairs.jets[best_rows], order, axis=1)
        candidates = pairs.candidates[best_rows]
        sides = np.take_along_axis(candidates.jets, order[..., None], axis=1) + candidates.leptons
        lepton_pairs = selection.lepton_pairs
        values = {
            "score": best.score[scored].astype(np.float32),
            "order_score": best.order_score[scored].astype(np.float32),
            **_by_side("jet_{}", selection.jets.rows[assigned_jets, INDEX], np.int32),
            **_by_side("lepton_{}", lepton_pairs[scored, :, INDEX], np.int32),
            **_by_side("lepton_{}_pdgId", lepton_pairs[scored, :, PDG_ID], np.int32),
            **_by_side("m_bl_{}", kin.masses(sides), np.float32),
        }
        always = {"sqrt_s": source.sqrt_s.astype(np.float32)}
        observables = {**values, "met": np.hypot(*candidates.met.T)}
        return TTbarReconstruction(
            cutflow=cutflow,
            columns={"TTPair": Columns(cutflow.status, values, always)},
            observable=observables.__getitem__,
            models={"model": model.provenance()},
            selection=selection,
            assigned_jets=assigned_jets,
            tagger=tagger,
        )

    def truth(self, source: Source, reconstruction: TTbarReconstruction) -> TTbarTruth | None:
        """Make `GenTTPair`, if the file has the generator's partons."""
        matched = _match_partons(source, reconstruction.selection)
        if matched is None:
            source.notes.append(_NO_TRUTH)
            return None
        of_selected = matched.jets[reconstruction.cutflow.alive]
        right, swapped = right_and_swapped(of_selected, reconstruction.assigned_jets)
        either = right | swapped
        return TTbarTruth(
            columns={"GenTTPair": _true_columns(matched, reconstruction.selection.jets)},
            categories={
                "right": right,
                "swapped": swapped,
                "unmatched": ~either,
                "matched": either,
            },
            true_jets=matched,
        )

    @classmethod
    def tables(
        cls, sums: Mapping[str, Sums], normalisation: Normalisation | None
    ) -> dict[str, ResultRows]:
        """Compute the purity of the pairing, in simulation."""
        if "right" not in sums:
            return {}
        return {
            "purity": {
                "given_true_jets": fraction(sums["right"], sums["matched"]),
                "all_selected": fraction(sums["right"], sums["all"]),
            }
        }


def _true_columns(truth: TrueJets, jets: Accepted) -> Columns:
    """Make `GenTTPair`, which has values where both b quarks have a jet of their own."""
    matched = (truth.jets >= 0).all(axis=1) & np.not_equal(*truth.jets.T)
    return Columns(
        statuses(len(matched), (~matched, Status.NO_CANDIDATE)),
        _by_side("jet_{}", jets.rows[truth.jets[matched], INDEX], np.int32),
    )


def _match_partons(source: Source, selection: Selection) -> TrueJets | None:
    """Match the jets to the b quarks of the best record that the file has."""
    if source.settings.is_data:
        return None
    # At LHE level the jets are the quarks themselves, and the shower has moved GenPart's.
    is_lhe = source.level == "lhe"
    levels = ["lhe"] if is_lhe else ["gen", "lhe"]
    cone = 1e-3 if is_lhe else 0.4
    for level in levels:
        if source.has_partons(level):
            record = source.record(level)
            mothers = record.mothers() if record.mothers else np.full(len(record.prompt), -1)
            # A hard process may be written without its resonances. A whole record never is.
            outgoing = record.prompt & (level == "lhe")
            return true_jets(
                record.particles,
                mothers.astype(np.int64),
                outgoing,
                selection.leptons,
                selection.jets,
                selection.chosen,
                cone,
            )
    return None
