"""The ZZ analysis: `ZZPol` from the selected leptons, `GenZZPol` from the generator's."""

import functools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from coffea_pol.core.analysis import Analysis, Evaluation, Events, Objects
from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Columns, Status
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.core.errors import ConfigError, InputError, ModelError
from coffea_pol.core.histograms import Binning
from coffea_pol.core.settings import AUTO
from coffea_pol.core.sums import Normalisation, Sums, fraction
from coffea_pol.inference.model import Model, load_model
from coffea_pol.inputs.reader import Reader
from coffea_pol.inputs.source import Source
from coffea_pol.physics.particles import ELECTRON, INDEX, MUON, Accepted, Particles, accept
from coffea_pol.zz import labels, sample_origin, selection
from coffea_pol.zz.constants import STATES
from coffea_pol.zz.observables import LEPTONS, Features
from coffea_pol.zz.ratios import TASK, Amplitudes, RatioSource, ratio_columns
from coffea_pol.zz.settings import Cuts, Labels, ZZSettings

_STORED_FEATURES = ("m_z1", "m_z2", "m4l", "cos_theta_star_1", "cos_theta_star_2")
_WEIGHT_COLUMN = re.compile(r"interference|[LTU]{2}(_(?!error$)\w+)?")
ORIGINS = {
    "nlo": "the amplitudes with recoil and one loop",
    "lo": "the Born amplitudes, summed over partons",
    "born": "the Born amplitudes for each event's own partons",
    "weights": "the file's polarised weights",
}
_RECO_MODEL_NOTE = (
    "This model learned from reconstructed leptons, so it is a discriminant and not a weight. "
    "GenZZPol comes from the model `{}`."
)
_BORN_NOTE = (
    "These events are at leading order, and the model `default` adds the one-loop factor. "
    "For leading-order fractions leave out --model, or pass --model lo."
)
_NO_CUT = (0.0, math.inf)


class Scored(NamedTuple):
    """`features` is of the events that passed the cuts; `rows` are those among them with values."""

    columns: Columns
    features: Features
    rows: Array


@dataclass(frozen=True)
class ZZEvaluation(Evaluation):
    chunk: Source
    selected: Scored
    truth: Scored | None
    label_origin: Labels
    model: Model
    weight_model: Model

    @property
    def has_one_loop(self) -> bool:
        """A model that learned from events has whatever their labels had, which is not known."""
        if self.label_origin == "model":
            return bool(self.weight_model.card.recipe.get("order") == "nlo")
        return self.label_origin == "nlo"


@functools.cache
def _leading_order_model() -> Model:
    return load_model("lo", TASK)


class ZZAnalysis(Analysis):
    name = "zz"
    title = "ZZ → 4ℓ polarisation"
    settings_type = ZZSettings
    object_names: ClassVar[tuple[str, ...]] = ("electrons", "muons", "mask", "weights")
    parts = (*STATES, "interference", "other")
    identifying = ("m4l", "pt_l1plus", "cos_theta_star_1")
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
    reader: Reader

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings = ZZSettings.parse(settings)
        self.reader = Reader(self.settings)
        named = self.settings.model
        # With `auto` this is the one for every input but our own leading-order simulation.
        self.model = load_model("default" if named == AUTO else named, TASK)
        is_discriminant = self.model.card.level == "reco"
        self._weight_name = self.settings.weight_model or (AUTO if is_discriminant else named)
        self._weight_model = self.model
        if self._weight_name != named:
            usual = "default" if self._weight_name == AUTO else self._weight_name
            self._weight_model = load_model(usual, TASK)
        if self._weight_model.card.level == "reco":
            raise ModelError(
                f"{self._weight_name}: learned from reconstructed leptons, so it gives no weights"
            )

    @staticmethod
    def for_several_samples(settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """Give all samples one discriminant. Only their weights may follow the file."""
        if settings.get("model", AUTO) != AUTO:
            return settings
        return {"weight_model": AUTO, **settings, "model": "default"}

    def provenance(self) -> dict[str, Any]:
        models = {"model": self.model.provenance()}
        if self._weight_model.sha256 != self.model.sha256:
            models["weight_model"] = self._weight_model.provenance()
        return {**models, **self.reader.provenance()}

    def _suited(self, source: Source, setting: str, name: str, usual: Model) -> Model:
        """Give the model that was named, or with `auto` the one that suits the events."""
        if name != AUTO:
            return usual
        if sample_origin.is_leading_order(source):
            source.choose(setting, "lo", "these events are at leading order, without a shower")
            return _leading_order_model()
        source.choose(setting, "default", "it allows for recoil and one loop")
        return usual

    def selected(
        self, source: Source, given: Sequence[Particles]
    ) -> tuple[Accepted, selection.Candidates, Cutflow]:
        leptons = accept(given, selection.acceptance(self.settings.cuts))
        cutflow = source.start_cutflow(leptons.bad)
        return leptons, selection.select(leptons, self.settings.cuts, cutflow), cutflow

    def scored(
        self, source: Source, given: Sequence[Particles], model: Model
    ) -> tuple[Scored, Cutflow]:
        leptons, candidates, cutflow = self.selected(source, given)
        scored = _score(source, leptons, candidates, cutflow, model, True)
        if (cutflow.status == Status.OUT_OF_RANGE.value).any():
            cutflow.causes.add(model.describe_range(scored.features))
        return scored, cutflow

    def evaluate(self, events: Events, objects: Objects) -> ZZEvaluation:
        source = self.reader.open(events, objects)
        model = weight_model = self._suited(source, "model", self.settings.model, self.model)
        chosen, cutflow = self.scored(source, source.leptons(), model)
        columns, categories, truth = {"ZZPol": chosen.columns}, {}, None
        models: dict[str, Mapping[str, str]] = {"model": model.provenance()}
        origin = self._label_origin(source)
        if refusal := self._why_no_weights(source, origin):
            notes: tuple[str, ...] = (f"GenZZPol was not made: {refusal}",)
        else:
            if origin == "model" and self._weight_name != self.settings.model:
                name, usual = self._weight_name, self._weight_model
                weight_model = self._suited(source, "weight_model", name, usual)
            if weight_model.sha256 != model.sha256:
                models["weight_model"] = weight_model.provenance()
            truth = self._generator_columns(source, origin, weight_model)
            columns["GenZZPol"] = truth.columns
            categories = _state_weights(truth.columns, cutflow.alive)
            notes = self._notes(source, origin, weight_model)

        def observable(name: str) -> Array | None:
            if name.startswith("r_"):
                return chosen.columns.values.get(name.removeprefix("r_"))
            return chosen.features[name][chosen.rows]

        return ZZEvaluation(
            chunk=source,
            cutflow=cutflow,
            columns=columns,
            observable=observable,
            categories=categories,
            notes=notes,
            models=models,
            selected=chosen,
            truth=truth,
            label_origin=origin,
            model=model,
            weight_model=weight_model,
        )

    def _label_origin(self, source: Source) -> Labels:
        if self.settings.labels != "truth":
            return self.settings.labels
        if labels.has_weights(source.branches, self.settings):
            return "weights"
        return "born" if sample_origin.is_our_simulation(source) else "nlo"

    def _why_no_weights(self, source: Source, origin: Labels) -> str | None:
        """Labels that were asked for by name are never left out silently."""
        refusal = None
        if not source.simulated:
            refusal = "the input is collision data, or has no generator weights."
        elif origin != "weights":
            refusal = self._why_not_quark_pair(source)
        if refusal and origin != "model":
            raise InputError(f"{source.origin}: GenZZPol cannot be made: {refusal}")
        return refusal

    def _why_not_quark_pair(self, source: Source) -> str | None:
        """A sample that is said to be q q̄ → ZZ, and shows that it is not, is an error."""
        if self.settings.process is None:
            if process := sample_origin.other_process(source):
                return f"it is valid for q q̄ → ZZ only, and this dataset's process is {process}."
            if not sample_origin.states_quark_pair(source):
                return (
                    "it is valid for q q̄ → ZZ only, and four leptons do not reveal the process. "
                    "If this sample is unpolarised q q̄ → ZZ, pass --process qqZZ."
                )
        if cause := sample_origin.contradiction(source):
            raise ConfigError(
                f"{source.origin}: the weights are for unpolarised q q̄ → ZZ, and {cause}"
            )
        return None

    def _notes(self, source: Source, origin: Labels, weight_model: Model) -> tuple[str, ...]:
        if origin != "model":
            return (f"GenZZPol comes from {ORIGINS[origin]}.",)
        if self.model.card.level == "reco":
            return (_RECO_MODEL_NOTE.format(weight_model.card.name),)
        if self._weight_name == "default" and sample_origin.is_leading_order(source):
            return (_BORN_NOTE,)
        return ()

    def _prompt_leptons(self, source: Source, origin: Labels) -> list[Particles]:
        of_hard_process = origin in ("born", "weights") or not source.has_record("gen")
        from_lhe = source.level == "lhe" or (of_hard_process and source.has_record("lhe"))
        level = self.settings.truth_level or ("lhe" if from_lhe else "gen")
        return [source.generator_leptons(level, flavour, False) for flavour in (ELECTRON, MUON)]

    def fiducial(self, source: Source, origin: Labels, cuts: Cuts) -> Array:
        """The events that pass these cuts on the leptons from which `GenZZPol` is made."""
        leptons = accept(self._prompt_leptons(source, origin), selection.acceptance(cuts))
        selection.select(leptons, cuts, cutflow := Cutflow(source.count))
        return cutflow.alive

    def _generator_columns(self, source: Source, origin: Labels, model: Model) -> Scored:
        """For every event, whatever the cuts and the mask: events migrate into a selection."""
        leptons = accept(self._prompt_leptons(source, origin), [_NO_CUT, _NO_CUT])
        candidates = selection.best_candidates(leptons)
        cutflow = Cutflow(source.count)
        cutflow.require("finite input", ~leptons.bad, Status.BAD_INPUT)
        cutflow.require("two pairs", candidates.channel >= 0)
        ratios = model if origin == "model" else self._label_source(source, origin, cutflow)
        return _score(source, leptons, candidates, cutflow, ratios, origin == "weights")

    def _label_source(self, source: Source, origin: Labels, cutflow: Cutflow) -> RatioSource:
        """For the events that stay alive in `cutflow`."""
        if origin == "weights":
            ratios = labels.ratios_of_weights(source.branches, self.settings)
            cutflow.require("weights", np.isfinite(sum(ratios.values())), Status.BAD_INPUT)
            return labels.GivenRatios({name: r[cutflow.alive] for name, r in ratios.items()})
        if origin == "born":
            if (partons := source.incoming_partons()) is None:
                raise InputError(
                    f"{source.origin}: the labels `born` need the incoming partons, in "
                    "LHEPart_incomingpz or Generator_id1. The labels `lo` sum over them."
                )
            cutflow.require("a quark pair", labels.is_quark_pair(partons))
            return labels.OwnPartons(partons[cutflow.alive, 0])
        return Amplitudes("lo" if origin == "lo" else "nlo")

    @staticmethod
    def results(
        sums: Mapping[str, Sums], normalisation: Normalisation | None
    ) -> dict[str, dict[str, Any]]:
        states = {name: part for name, part in sums.items() if name != "all"}
        tables: dict[str, dict[str, Any]] = {}
        if states:
            nominal = {name: part for name, part in states.items() if "_" not in name}
            tables["fractions"] = {name: fraction(p, sums["all"]) for name, p in nominal.items()}
        if normalisation:
            everything = {"UU" if states else "all": sums["all"], **states}
            tables["cross_sections_fb"] = {
                name: normalisation.femtobarns(part) for name, part in everything.items()
            }
        return tables


def _score(
    source: Source,
    leptons: Accepted,
    candidates: selection.Candidates,
    cutflow: Cutflow,
    ratio_source: RatioSource,
    at_threshold: bool,
) -> Scored:
    passed = np.flatnonzero(cutflow.alive)
    rows = candidates.rows.take(passed, axis=0)
    features = Features(selection.momenta_of(leptons.rows, rows), source.sqrt_s[passed])
    ratios = ratio_columns(ratio_source, features, at_threshold=at_threshold)
    cutflow.require_scored(ratios.status)
    scored = np.flatnonzero(ratios.good)
    indices = leptons.rows[:, INDEX].astype(np.int32)[rows.take(scored, axis=0)]
    values = {
        **{name: ratio.astype(np.float32, copy=False) for name, ratio in ratios.values.items()},
        **{name: features[name][scored].astype(np.float32) for name in _STORED_FEATURES},
        "channel": candidates.channel[passed[scored]],
        **{name: indices[:, i].copy() for i, name in enumerate(LEPTONS)},
    }
    always = {"sqrt_s": source.sqrt_s.astype(np.float32)}
    return Scored(Columns(cutflow.status, values, always), features, scored)


def _state_weights(truth: Columns, selected: Array) -> dict[str, Array]:
    """With `other`, the events that have no label, LL, LT, TL, TT and interference sum to 1."""
    labelled, among_labelled = truth.good[selected], np.flatnonzero(selected[truth.good])
    weights = {}
    for name in filter(_WEIGHT_COLUMN.fullmatch, truth.values):
        weights[name] = np.zeros(len(labelled))
        weights[name][labelled] = truth.values[name][among_labelled]
    for name in weights:
        if "_" in name and not name.startswith("UU"):
            weights[name] *= weights[f"UU{name[2:]}"]
    weights["other"] = ~labelled
    if "LT" in weights and "TL" in weights:
        weights["LT+TL"] = weights["LT"] + weights["TL"]
    return weights
