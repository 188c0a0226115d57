"""The ZZ analysis: `ZZPol` from the selected leptons, `GenZZPol` from the generator's."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import awkward as ak
import numpy as np

from coffea_pol.core.analysis import Analysis, Evaluation, Objects
from coffea_pol.core.columns import Columns, Status
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.core.histograms import Binning
from coffea_pol.core.kinematics import Array
from coffea_pol.core.particles import ELECTRON, INDEX, MUON, Accepted, accept
from coffea_pol.core.sums import Normalisation, Sums, fraction
from coffea_pol.inference.model import load_model
from coffea_pol.inputs.reader import Reader
from coffea_pol.inputs.source import Source
from coffea_pol.zz import selection
from coffea_pol.zz.constants import STATES
from coffea_pol.zz.observables import LEPTONS, Features
from coffea_pol.zz.ratios import TASK, ratio_columns
from coffea_pol.zz.settings import ZZSettings

_STORED_FEATURES = ("m_z1", "m_z2", "m4l", "cos_theta_star_1", "cos_theta_star_2")
_WEIGHTS = (*STATES, "interference")
_BORN_NOTE = (
    "These events are at leading order, and the model `default` adds the one-loop factor. "
    "For leading-order fractions pass --model lo."
)
_NO_CUT = (0.0, math.inf)


class ZZAnalysis(Analysis):
    name = "zz"
    title = "ZZ → 4ℓ polarisation"
    object_names = ("electrons", "muons", "mask", "weights")
    parts = (*_WEIGHTS, "other")
    # The kinematic ones are binned as in the ZZ paper's direct simulation.
    binnings: ClassVar = {
        "r_LL": Binning(50, 0, 0.5, r"ZZPol $r_\mathrm{LL}$", log_scale=True),
        "r_TT": Binning(40, 0, 1.2, r"ZZPol $r_\mathrm{TT}$"),
        "cos_theta_star_1": Binning(40, -1, 1, r"$\cos\theta^*(\ell_1^+)$"),
        "pt_l1plus": Binning(40, 0, 400, r"$p_\mathrm{T}(\ell_1^+)$ [GeV]"),
        "y_l1plus": Binning(20, -2.5, 2.5, r"$y(\ell_1^+)$"),
        "dphi_pair_1": Binning(30, 0, 180, r"$\Delta\phi(\ell_1^+, \ell_1^-)$ [degrees]"),
        "m4l": Binning(31, 180, 800, r"$m_{4\ell}$ [GeV]"),
        "pt4l": Binning(60, 0, 300, r"$p_\mathrm{T}(4\ell)$ [GeV]"),
    }

    settings: ZZSettings

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings = ZZSettings.parse(settings)
        self.reader = Reader(self.settings)
        self.model = load_model(self.settings.model, TASK)

    def provenance(self) -> dict[str, Any]:
        return {"model": self.model.provenance(), **self.reader.provenance()}

    def selected(self, source: Source) -> tuple[Accepted, selection.Candidates, Cutflow]:
        leptons = accept(source.leptons(), selection.acceptance(self.settings.cuts))
        cutflow = source.start_cutflow(leptons.bad)
        return leptons, selection.select(leptons, self.settings.cuts, cutflow), cutflow

    def evaluate(self, events: ak.Array, objects: Objects) -> Evaluation:
        source = self.reader.open(events, objects)
        leptons, candidates, cutflow = self.selected(source)
        reco, features, scored = self._score(source, leptons, candidates, cutflow, True)
        columns, categories = {"ZZPol": reco}, {}
        if refusal := self._why_no_weights(source):
            notes: tuple[str, ...] = (f"GenZZPol was not made: {refusal}",)
        else:
            columns["GenZZPol"] = truth = self._generator_columns(source)
            categories = _state_weights(truth, cutflow.alive)
            notes = (
                (_BORN_NOTE,) if source.leading_order and self.settings.model == "default" else ()
            )

        def observable(name: str) -> Array:
            if name.startswith("r_"):
                return reco.values[name.removeprefix("r_")]
            return features[name][scored]

        return Evaluation(source, cutflow, columns, observable, categories, notes)

    def _score(
        self,
        source: Source,
        leptons: Accepted,
        candidates: selection.Candidates,
        cutflow: Cutflow,
        at_threshold: bool,
    ) -> tuple[Columns, Features, Array]:
        """Also gives the features of the events that passed the cuts, and which were scored."""
        passed = np.flatnonzero(cutflow.alive)
        rows = candidates.rows.take(passed, axis=0)
        features = Features(selection.momenta_of(leptons.rows, rows), source.sqrt_s[passed])
        ratios = ratio_columns(self.model, features, at_threshold=at_threshold)
        cutflow.require_scored(ratios.status)
        scored = np.flatnonzero(ratios.good)
        indices = leptons.rows[:, INDEX].astype(np.int32)[rows.take(scored, axis=0)]
        values = {
            **ratios.values,
            **{name: features[name][scored].astype(np.float32) for name in _STORED_FEATURES},
            "channel": candidates.channel[passed[scored]],
            **{name: indices[:, i].copy() for i, name in enumerate(LEPTONS)},
        }
        always = {"sqrt_s": source.sqrt_s.astype(np.float32)}
        return Columns(cutflow.status, values, always), features, scored

    def _why_no_weights(self, source: Source) -> str | None:
        if not source.simulated:
            return "the input has no generator weights, so it counts as collision data."
        if "qqZZ" not in (self.settings.process, source.process):
            return (
                "it is valid for q q̄ → ZZ only, and four leptons do not reveal the process. "
                "If this sample is q q̄ → ZZ, pass --process qqZZ."
            )
        return None

    def _generator_columns(self, source: Source) -> Columns:
        """For every event, whatever the cuts and the mask: events migrate into a selection."""
        from_lhe = source.level == "lhe" or (
            not source.has_record("gen") and source.has_record("lhe")
        )
        level = self.settings.truth_level or ("lhe" if from_lhe else "gen")
        prompt = [source.generator_leptons(level, flavour, False) for flavour in (ELECTRON, MUON)]
        leptons = accept(prompt, [_NO_CUT, _NO_CUT])
        candidates = selection.best_candidates(leptons)
        cutflow = Cutflow(source.count)
        cutflow.require("finite input", ~leptons.bad, Status.BAD_INPUT)
        cutflow.require("two pairs", candidates.channel >= 0)
        return self._score(source, leptons, candidates, cutflow, False)[0]

    def results(
        self, sums: Mapping[str, Sums], normalisation: Normalisation | None
    ) -> dict[str, dict[str, Any]]:
        states = {name: part for name, part in sums.items() if name != "all"}
        tables: dict[str, dict[str, Any]] = {}
        if states:
            tables["fractions"] = {name: fraction(p, sums["all"]) for name, p in states.items()}
        if normalisation:
            everything = {"UU" if states else "all": sums["all"], **states}
            tables["cross_sections_fb"] = {
                name: normalisation.femtobarns(part) for name, part in everything.items()
            }
        return tables


def _state_weights(truth: Columns, selected: Array) -> dict[str, Array]:
    """With `other`, the events that have no label, LL, LT, TL, TT and interference sum to 1."""
    labelled, among_labelled = truth.good[selected], np.flatnonzero(selected[truth.good])
    weights = {name: np.zeros(len(labelled)) for name in _WEIGHTS}
    for name, weight in weights.items():
        weight[labelled] = truth.values[name][among_labelled]
    return {**weights, "other": ~labelled, "LT+TL": weights["LT"] + weights["TL"]}
