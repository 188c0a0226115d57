"""The tt̄ analysis: `TTPair`, the chosen pairing, and `GenTTPair`, the true one."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from coffea_pol.core.analysis import Analysis, Evaluation, Events, Objects
from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Columns, Status, statuses
from coffea_pol.core.errors import ConfigError
from coffea_pol.core.histograms import Binning
from coffea_pol.core.settings import AUTO
from coffea_pol.core.sums import Normalisation, Sums, fraction
from coffea_pol.inference.model import Model, load_model
from coffea_pol.inputs.reader import Reader
from coffea_pol.inputs.source import Source
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.particles import INDEX, PDG_ID, Accepted, accept
from coffea_pol.ttbar.candidates import smear_candidates
from coffea_pol.ttbar.jet_pairs import MOST_JETS, JetPairs, jet_pairs
from coffea_pol.ttbar.scores import TASK, assign, chooses_jets
from coffea_pol.ttbar.selection import Chosen, select
from coffea_pol.ttbar.settings import TTbarSettings
from coffea_pol.ttbar.tagger import Tagger, require_same_tagger, tagger_of
from coffea_pol.ttbar.truth import Truth, right_and_swapped, true_jets

_NO_TRUTH = "GenTTPair was not made: at this level the input has no generator particles."
_NO_CHOICE = (
    "TTPair.score equals order_score: the two leading tagged jets were taken as the b jets."
)


def _by_side(template: str, values: Array, dtype: type) -> dict[str, Array]:
    sides = enumerate(("plus", "minus"))
    return {template.format(side): values[:, i].astype(dtype) for i, side in sides}


@dataclass(frozen=True)
class TTbarEvaluation(Evaluation):
    """`paired` are the events that reached the model. All but `truth` cover those alone."""

    chunk: Source
    paired: Array
    pairs: JetPairs
    jet_count: Array
    lepton_ids: Array
    truth: Truth | None
    tagger: Tagger


@functools.cache
def _shipped(name: str) -> Model:
    return load_model(name, TASK)


class TTbarAnalysis(Analysis):
    name = "ttbar"
    title = "Dilepton tt̄ pairing"
    settings_type = TTbarSettings
    object_names = ("electrons", "muons", "jets", "met", "mask", "weights")
    parts = ("right", "swapped", "unmatched")
    identifying = ("m_bl_plus", "m_bl_minus", "met")
    binnings: ClassVar = {
        # A score of exactly 1 must fall inside the last bin.
        "score": Binning(25, 0, 1 + 1e-9, "TTPair score", log_scale=True),
        "order_score": Binning(25, 0.5, 1 + 1e-9, "TTPair order score", log_scale=True),
        "m_bl_plus": Binning(30, 0, 300, r"$m(b\ell^+)$, chosen pairing [GeV]"),
        "m_bl_minus": Binning(30, 0, 300, r"$m(b\ell^-)$, chosen pairing [GeV]"),
        "met": Binning(30, 0, 300, r"$p_\mathrm{T}^\mathrm{miss}$ [GeV]"),
    }

    settings: TTbarSettings
    reader: Reader

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings = TTbarSettings.parse(settings)
        named = self.settings.model
        # With `auto` this is the one for every level but lhe.
        self.model = load_model("default" if named == AUTO else named, TASK)
        if self.settings.btag is None and self.model.card.btag is not None:
            self.settings = TTbarSettings.parse({**settings, "btag": self.model.card.btag})
        self.reader = Reader(self.settings)

    def provenance(self) -> dict[str, Any]:
        return {"model": self.model.provenance(), **self.reader.provenance()}

    def needs_all_pairs(self) -> bool:
        return chooses_jets(self.model)

    def _suited(self, source: Source) -> Model:
        """Give the model that was named, or with `auto` the one that suits the events."""
        if self.settings.model != AUTO:
            return self.model
        if source.level != "lhe":
            source.choose("model", "default", "it learned from jets")
            return self.model
        name, kind = ("smeared", "smeared") if self.settings.smear else ("parton", "exact")
        source.choose("model", name, f"the jets are {kind} b quarks")
        return _shipped(name)

    def evaluate(self, events: Events, objects: Objects) -> TTbarEvaluation:
        source, settings, cuts = (
            self.reader.open(events, objects),
            self.settings,
            self.settings.cuts,
        )
        if settings.smear and source.level == "reco":
            raise ConfigError(f"{source.origin}: smear is for the levels gen and lhe, not reco")
        model, tagger = self._suited(source), tagger_of(source, settings)
        require_same_tagger(model, tagger, source.origin)
        limits = [(cuts.lepton_pt_min, cuts.lepton_eta_max)]
        leptons = accept(source.leptons(with_tau_decays=True), limits)
        jets = accept([source.jets(settings)], [(cuts.jet_pt_min, cuts.jet_eta_max)], "jets")
        met = source.met(settings)
        cutflow = source.start_cutflow(leptons.bad | jets.bad | ~np.isfinite(met).all(axis=1))
        chosen = select(leptons, jets, met, cuts, cutflow)

        # At the level lhe the jets are the b quarks. Smearing is defined for two jets.
        choosing = self.needs_all_pairs() and source.level != "lhe" and not settings.smear
        paired = np.flatnonzero(cutflow.alive)
        pair = leptons.rows[chosen.leptons[paired]]
        pairs = jet_pairs(
            jets,
            chosen.clean,
            paired,
            pair[..., :4].copy(),
            met[paired],
            most=MOST_JETS if choosing else 2,
            pt_cut=cuts.jet_pt_min,
            all_tagged=settings.btag is False,
        )
        if settings.smear:
            smeared = smear_candidates(pairs.candidates, pair[..., PDG_ID], settings.smear_seed)
            pairs = replace(pairs, candidates=smeared)
        best = assign(model, pairs)
        cutflow.require_scored(best.status)
        if (best.status == Status.OUT_OF_RANGE.value).any():
            cutflow.causes.add(model.describe_range())

        scored = best.status == Status.OK.value
        rows, order = best.row[scored], np.where(best.logit[scored, None] >= 0, [0, 1], [1, 0])
        assigned, seen = np.take_along_axis(pairs.jets[rows], order, axis=1), pairs.candidates[rows]
        sides = np.take_along_axis(seen.jets, order[..., None], axis=1) + seen.leptons
        values = {
            "score": best.score[scored].astype(np.float32),
            "order_score": best.order_score[scored].astype(np.float32),
            **_by_side("jet_{}", jets.rows[assigned, INDEX], np.int32),
            **_by_side("lepton_{}", pair[scored, :, INDEX], np.int32),
            **_by_side("lepton_{}_pdgId", pair[scored, :, PDG_ID], np.int32),
            **_by_side("m_bl_{}", kin.masses(sides), np.float32),
        }
        always = {"sqrt_s": source.sqrt_s.astype(np.float32)}
        columns = {"TTPair": Columns(cutflow.status, values, always)}
        observables = {**values, "met": np.hypot(*seen.met.T)}

        truth, categories = _truth(source, leptons, jets, chosen), {}
        notes = [] if choosing or source.level == "lhe" else [_NO_CHOICE]
        if truth is None:
            notes.append(_NO_TRUTH)
        else:
            columns["GenTTPair"] = _true_columns(truth, jets)
            categories = _categories(truth.jets[cutflow.alive], assigned)
        return TTbarEvaluation(
            chunk=source,
            cutflow=cutflow,
            columns=columns,
            observable=observables.__getitem__,
            categories=categories,
            notes=tuple(notes),
            models={"model": model.provenance()},
            paired=paired,
            pairs=pairs,
            jet_count=chosen.clean_count[paired],
            lepton_ids=pair[..., PDG_ID].astype(int),
            truth=truth,
            tagger=tagger,
        )

    @staticmethod
    def results(
        sums: Mapping[str, Sums], normalisation: Normalisation | None
    ) -> dict[str, dict[str, Any]]:
        if "right" not in sums:
            return {}
        return {
            "purity": {
                "given_true_jets": fraction(sums["right"], sums["matched"]),
                "all_selected": fraction(sums["right"], sums["all"]),
            }
        }


def _true_columns(truth: Truth, jets: Accepted) -> Columns:
    matched = (truth.jets >= 0).all(axis=1) & np.not_equal(*truth.jets.T)
    return Columns(
        statuses(len(matched), (~matched, Status.NO_CANDIDATE)),
        _by_side("jet_{}", jets.rows[truth.jets[matched], INDEX], np.int32),
    )


def _categories(true: Array, assigned: Array) -> dict[str, Array]:
    right, swapped = right_and_swapped(true, assigned)
    matched = right | swapped
    return {"right": right, "swapped": swapped, "unmatched": ~matched, "matched": matched}


def _truth(source: Source, leptons: Accepted, jets: Accepted, chosen: Chosen) -> Truth | None:
    if source.settings.is_data:
        return None
    # At LHE level the jets are the quarks themselves, and the shower has moved GenPart's.
    levels, cone = (["lhe"], 1e-3) if source.level == "lhe" else (["gen", "lhe"], 0.4)
    for level in levels:
        if source.has_partons(level):
            record = source.record(level)
            links = record.mothers() if record.mothers else np.full(len(record.prompt), -1)
            # A hard process may be written without its resonances. A whole record never is.
            outgoing = record.prompt & (level == "lhe")
            return true_jets(
                record.particles, links.astype(np.int64), outgoing, leptons, jets, chosen, cone
            )
    return None
