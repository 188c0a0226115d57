"""The tt̄ analysis: `TTPair`, the chosen pairing, and `GenTTPair`, the true one."""

from collections.abc import Mapping
from typing import Any, ClassVar

import awkward as ak
import numpy as np

from coffea_pol.core import kinematics as kin
from coffea_pol.core.analysis import Analysis, Evaluation, Objects
from coffea_pol.core.columns import Columns, Status, statuses
from coffea_pol.core.errors import ConfigError
from coffea_pol.core.histograms import Binning
from coffea_pol.core.kinematics import Array
from coffea_pol.core.particles import INDEX, PDG_ID, Accepted, accept
from coffea_pol.core.sums import Normalisation, Sums, fraction
from coffea_pol.inference.model import load_model
from coffea_pol.inputs.reader import Reader
from coffea_pol.inputs.source import Source
from coffea_pol.ttbar.candidates import Candidates, smear_candidates
from coffea_pol.ttbar.scores import TASK, score_columns
from coffea_pol.ttbar.selection import Chosen, select
from coffea_pol.ttbar.settings import TTbarSettings
from coffea_pol.ttbar.truth import true_jets


def _by_side(template: str, values: Array, dtype: type) -> dict[str, Array]:
    sides = enumerate(("plus", "minus"))
    return {template.format(side): values[:, i].astype(dtype) for i, side in sides}


class TTbarAnalysis(Analysis):
    name = "ttbar"
    title = "Dilepton tt̄ pairing"
    object_names = ("electrons", "muons", "jets", "met", "mask", "weights")
    parts = ("right", "swapped", "unmatched")
    binnings: ClassVar = {
        # A score of exactly 1 must fall inside the last bin.
        "order_score": Binning(25, 0.5, 1 + 1e-9, "TTPair order score", log_scale=True),
        "m_bl_plus": Binning(30, 0, 300, r"$m(b\ell^+)$, chosen pairing [GeV]"),
        "m_bl_minus": Binning(30, 0, 300, r"$m(b\ell^-)$, chosen pairing [GeV]"),
        "met": Binning(30, 0, 300, r"$p_\mathrm{T}^\mathrm{miss}$ [GeV]"),
    }

    settings: TTbarSettings

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings = TTbarSettings.parse(settings)
        self.reader = Reader(self.settings)
        self.model = load_model(self.settings.model, TASK)

    def provenance(self) -> dict[str, Any]:
        return {"model": self.model.provenance(), **self.reader.provenance()}

    def evaluate(self, events: ak.Array, objects: Objects) -> Evaluation:
        source, settings, cuts = (
            self.reader.open(events, objects),
            self.settings,
            self.settings.cuts,
        )
        if settings.smear and source.level == "reco":
            raise ConfigError(f"{source.origin}: smear is for the levels gen and lhe, not reco")
        limits = [(cuts.lepton_pt_min, cuts.lepton_eta_max)] * 2
        leptons = accept(source.leptons(with_tau_decays=True), limits)
        jets = accept([source.jets(settings)], [(cuts.jet_pt_min, cuts.jet_eta_max)])
        met = source.met(settings)
        cutflow = source.start_cutflow(leptons.bad | jets.bad | ~np.isfinite(met).all(axis=1))
        chosen = select(leptons, jets, met, cuts, cutflow)

        pair, jet_rows = leptons.rows[chosen.leptons[cutflow.alive]], chosen.jets[cutflow.alive]
        seen = Candidates(jets.rows[jet_rows, :4], pair[..., :4].copy(), met[cutflow.alive])
        if settings.smear:
            seen = smear_candidates(seen, pair[..., PDG_ID], settings.smear_seed)
        scores = score_columns(self.model, seen)
        cutflow.require_scored(scores.status)

        score, scored = scores.values["score"], scores.good
        order = np.where(score[:, None] >= 0.5, [0, 1], [1, 0])
        assigned = np.take_along_axis(jet_rows[scored], order, axis=1)
        sides = (
            np.take_along_axis(seen.jets[scored], order[..., None], axis=1) + seen.leptons[scored]
        )
        order_score = np.maximum(score, 1 - score).astype(np.float32)
        values = {
            # The models know only events whose two jets are the b jets, so these two agree.
            "score": order_score,
            "order_score": order_score,
            **_by_side("jet_{}", jets.rows[assigned, INDEX], np.int32),
            **_by_side("lepton_{}", pair[scored, :, INDEX], np.int32),
            **_by_side("lepton_{}_pdgId", pair[scored, :, PDG_ID], np.int32),
            **_by_side("m_bl_{}", kin.masses(sides), np.float32),
        }
        always = {"sqrt_s": source.sqrt_s.astype(np.float32)}
        columns = {"TTPair": Columns(cutflow.status, values, always)}
        observables = {**values, "met": np.hypot(*seen.met[scored].T)}

        truth = _truth(source, leptons, jets, chosen)
        if truth is None:
            note = "GenTTPair was not made: at this level the input has no particles with mothers."
            return Evaluation(source, cutflow, columns, observables.__getitem__, {}, (note,))
        matched = (truth >= 0).all(axis=1) & (truth[:, 0] != truth[:, 1])
        columns["GenTTPair"] = Columns(
            statuses(source.count, (~matched, Status.NO_CANDIDATE)),
            _by_side("jet_{}", jets.rows[truth[matched], INDEX], np.int32),
        )
        right, swapped = ((truth[cutflow.alive] == a).all(1) for a in (assigned, assigned[:, ::-1]))
        categories = {
            "right": right,
            "swapped": swapped,
            "unmatched": ~(right | swapped),
            "matched": right | swapped,
        }
        return Evaluation(source, cutflow, columns, observables.__getitem__, categories, ())

    def results(
        self, sums: Mapping[str, Sums], normalisation: Normalisation | None
    ) -> dict[str, dict[str, Any]]:
        if "right" not in sums:
            return {}
        return {
            "purity": {
                "given_true_jets": fraction(sums["right"], sums["matched"]),
                "all_selected": fraction(sums["right"], sums["all"]),
            }
        }


def _truth(source: Source, leptons: Accepted, jets: Accepted, chosen: Chosen) -> Array | None:
    # At LHE level the jets are the quarks themselves, and the shower has moved GenPart's.
    levels, cone = (["lhe"], 1e-3) if source.level == "lhe" else (["gen", "lhe"], 0.4)
    for level in levels:
        if source.has_ancestry(level):
            record = source.record(level)
            assert record.mothers is not None
            mothers = record.mothers().astype(np.int64)
            return true_jets(record.particles, mothers, leptons, jets, chosen, cone)
    return None
