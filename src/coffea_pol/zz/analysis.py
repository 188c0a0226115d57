"""The ZZ analysis: `ZZPol` from the selected leptons, and `GenZZPol` from the generator's."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from coffea_pol.core.analysis import Analysis, Evaluation, Reconstruction, ResultRows
from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Status
from coffea_pol.core.components import Components, Templating
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.core.errors import ConfigError, ModelError
from coffea_pol.core.histograms import Binning
from coffea_pol.core.settings import AUTO
from coffea_pol.core.sums import Normalisation, Sums, fraction
from coffea_pol.inference.model import Model, load_model
from coffea_pol.inputs.source import Source
from coffea_pol.physics.particles import Accepted, accept
from coffea_pol.zz import own_candidate, sample_origin, selection
from coffea_pol.zz.constants import GLUON_PROCESSES, QUARK_PAIR, STATES
from coffea_pol.zz.observables import FEATURE_NAMES, ZZFeatures
from coffea_pol.zz.ratios import TASK
from coffea_pol.zz.scoring import OBSERVABLE_NAMES, Scored, score
from coffea_pol.zz.settings import Labels, ZZCuts, ZZSettings
from coffea_pol.zz.shares import METHOD_VARIATIONS, WeightSplitter
from coffea_pol.zz.truth import (
    ORIGINS,
    ZZTruth,
    label_events,
    label_origin,
    method_of,
    prompt_leptons,
    require_nlo,
    require_process,
    state_weights,
    uses_gluon_amplitudes,
    why_no_weights,
    with_higher_orders,
)

_RECO_MODEL_NOTE = (
    "This model learned from reconstructed leptons, so it is a discriminant and not a weight. "
    "GenZZPol comes from the model `{}`."
)
_BORN_NOTE = (
    "These events are at leading order, and the model `default` adds the one-loop factor. "
    "For leading-order fractions leave out --model, or pass --model lo."
)
_HIGHER_ORDERS_NOTE = "The shares of q q̄ → ZZ have the NNLO QCD and electroweak corrections."
_ASKING_FOR_WEIGHTS = {"process", "labels", "weight_model", "higher_orders"}
_SCOPE_NOTE = (
    "The fractions are those of the signals together, inside the generator-level cuts, "
    "interference included."
)
_TEMPLATING = Templating(
    components=Components(
        floating=STATES,
        fixed={"interference": 0.2, "other": 0.2},
        signed=("interference", "other"),
    ),
    groups=("LL", "LT+TL", "TT"),
    axes=("r_LL", "mixed_share"),
    distributions={
        "m4l": (*range(180, 400, 20), 400, 450, 500, 600, 800),
        "cos_theta_star_1": tuple(step / 5 for step in range(-5, 6)),
    },
    fiducial_cuts=ZZCuts,
    region="4l",
    title="ZZ polarisation",
    measurement="polarisation",
    signal_settings={"process": QUARK_PAIR},
    signal_only=("labels", "label_weights", "higher_orders"),
    method_variations=METHOD_VARIATIONS,
    no_method_note=(
        "There is no variation of the method: for q q̄ → ZZ it is known for the model `default` and "
        "the labels nlo."
    ),
    note=f"{_SCOPE_NOTE} What was given as a background is outside them.",
    note_without_backgrounds=f"{_SCOPE_NOTE} No background was given.",
)


@dataclass(frozen=True, kw_only=True)
class ZZReconstruction(Reconstruction):
    """The selected candidates, and the model that scored them."""

    scored: Scored
    model: Model


ZZEvaluation = Evaluation[ZZReconstruction, ZZTruth]


@functools.cache
def _leading_order_model() -> Model:
    return load_model("lo", TASK)


def _suited(source: Source, setting: str, name: str, loaded: Model) -> Model:
    """Return the model that was named, or with `auto` the one that suits the events."""
    if name != AUTO:
        return loaded
    if sample_origin.is_leading_order(source):
        source.choose(setting, "lo", "these events are at leading order, without a shower")
        return _leading_order_model()
    source.choose(setting, "default", "it allows for recoil and one loop")
    return loaded


class ZZAnalysis(Analysis[ZZSettings, ZZReconstruction, ZZTruth]):
    """Selects four leptons, and gives them polarisation ratios."""

    name = "zz"
    title = "ZZ → 4ℓ polarisation"
    settings_type = ZZSettings
    task = TASK
    object_names = ("electrons", "muons", "candidate", "mask", "weights")
    observable_names = OBSERVABLE_NAMES
    generator_observable_names = FEATURE_NAMES
    identifying = ("m4l", "pt_l1plus", "cos_theta_star_1")
    parts = _TEMPLATING.components.names
    templating = _TEMPLATING
    table_titles: ClassVar = {
        "fractions": "Polarisation fractions of the selected events, from GenZZPol",
        "cross_sections_fb": "Cross sections of the selected events [fb]",
    }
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

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__(settings)
        # A model of reconstructed leptons is a discriminant, and another one gives the weights.
        usual_name = AUTO if self.model.card.level == "reco" else self.settings.model
        self._weight_name = self.settings.weight_model or usual_name
        self._weight_model = self.model
        if self._weight_name != self.settings.model:
            name = "default" if self._weight_name == AUTO else self._weight_name
            self._weight_model = load_model(name, TASK)
        if self._weight_model.card.level == "reco":
            raise ModelError(
                f"{self._weight_name}: learned from reconstructed leptons, so it gives no weights"
            )

    @classmethod
    def for_several_samples(cls, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """Give all samples one discriminant. Only their weights may follow the file."""
        if settings.get("model", AUTO) != AUTO:
            return settings
        return {"weight_model": AUTO, **settings, "model": "default"}

    def for_dataset(self, stated: Mapping[str, Any]) -> dict[str, Any]:
        """Let a dataset's own `process` decide, where a plain name asks for no weights.

        A name that only says gg → ZZ takes the kind that was set for all datasets, if one was.
        """
        if "process" not in stated:
            return dict(stated)
        name = stated["process"]
        process = sample_origin.stated_by_name(name)
        allowed = sample_origin.allowed_by_name(name)
        if not process and QUARK_PAIR not in allowed and self.settings.process in allowed:
            process = self.settings.process
        return {**stated, "process": process}

    def needs_own_truth(self) -> bool:
        """Tell whether the settings ask for `GenZZPol`, on which no object of the user's acts."""
        return bool(self.settings.model_fields_set & _ASKING_FOR_WEIGHTS)

    def provenance(self) -> dict[str, Any]:
        """Describe the models and a column map."""
        if self._weight_model.sha256 == self.model.sha256:
            return super().provenance()
        return super().provenance() | {"weight_model": self._weight_model.provenance()}

    def select(self, source: Source) -> tuple[Accepted, selection.Quadruplets, Cutflow]:
        """Return the leptons inside the acceptance, each event's best four, and the cutflow.

        The user's own candidate takes the place of the acceptance, the pairing and the cuts.
        """
        if (given := source.candidate()) is not None:
            if "cuts" in self.settings.model_fields_set:
                source.notes.append("Your candidate is scored as given, so `cuts` was not used.")
            return own_candidate.select(source, given)
        leptons = accept(source.leptons(), selection.acceptance(self.settings.cuts))
        cutflow = source.start_cutflow(leptons.bad)
        candidates = selection.select(leptons, self.settings.cuts, cutflow)
        return leptons, candidates, cutflow

    def reconstruct(self, source: Source) -> ZZReconstruction:
        """Select four leptons in each event, and make `ZZPol` from them."""
        model = _suited(source, "model", self.settings.model, self.model)
        leptons, candidates, cutflow = self.select(source)
        scored = score(source, leptons, candidates, cutflow, model, at_threshold=True)
        if "candidate" in source.objects:
            flavours = own_candidate.flavour_of_boson_1(leptons, candidates, cutflow.alive)
            scored.columns.values["flavour_z1"] = flavours
        if (cutflow.status == Status.OUT_OF_RANGE.value).any():
            cutflow.causes.add(model.describe_range(scored.features))
        return ZZReconstruction(
            cutflow=cutflow,
            columns={"ZZPol": scored.columns},
            observable=scored.observable,
            models={"model": model.provenance()},
            scored=scored,
            model=model,
        )

    def truth(self, source: Source, reconstruction: ZZReconstruction) -> ZZTruth | None:
        """Make `GenZZPol`, if the sample is unpolarised simulation of a known process."""
        origin = label_origin(source, self.settings)
        process = self.settings.process or sample_origin.stated_process(source)
        if cause := why_no_weights(source, process, origin):
            source.notes.append(f"GenZZPol was not made: {cause}")
            return None
        if process and origin != "weights":
            require_process(source, process)
        model = reconstruction.model
        uses_model = origin == "model" and not uses_gluon_amplitudes(process, origin)
        if uses_model and self._weight_name != self.settings.model:
            model = _suited(source, "weight_model", self._weight_name, self._weight_model)
        scored = label_events(source, self.settings, process, origin, model)
        if note := self._note_on_labels(source, process, origin, model):
            source.notes.append(note)

        if self.settings.higher_orders and process not in GLUON_PROCESSES:
            require_nlo(source, origin, model)
            scored = with_higher_orders(scored)
            source.notes.append(_HIGHER_ORDERS_NOTE)
        splitter = WeightSplitter(scored, source.origin, method_of(process, origin, model))
        is_another_model = model.sha256 != reconstruction.model.sha256
        return ZZTruth(
            columns={"GenZZPol": scored.columns},
            categories=state_weights(scored.columns, reconstruction.cutflow.alive),
            shares=splitter.shares,
            variations=splitter.variations,
            weight_factors=splitter.weight_factors,
            models={"weight_model": model.provenance()} if is_another_model else {},
            scored=scored,
            label_origin=origin,
            process=process,
        )

    def _note_on_labels(
        self, source: Source, process: str | None, origin: Labels, model: Model
    ) -> str | None:
        """Say where `GenZZPol` comes from, unless that is simply the model."""
        if uses_gluon_amplitudes(process, origin):
            described = sample_origin.DESCRIPTIONS[str(process)]
            return f"GenZZPol comes from the loop amplitudes of {described}."
        if origin != "model":
            return f"GenZZPol comes from {ORIGINS[origin]}."
        if self.model.card.level == "reco":
            return _RECO_MODEL_NOTE.format(model.card.name)
        if self._weight_name == "default" and sample_origin.is_leading_order(source):
            return _BORN_NOTE
        return None

    def fiducial(self, source: Source, cuts: ZZCuts) -> Array:
        """Mark the events that pass the cuts on the leptons from which `GenZZPol` is made."""
        origin = label_origin(source, self.settings)
        leptons = accept(prompt_leptons(source, self.settings, origin), selection.acceptance(cuts))
        cutflow = Cutflow(source.count)
        selection.select(leptons, cuts, cutflow)
        return cutflow.alive

    def require_states(self, source: Source, states: Sequence[str], process: str | None) -> None:
        """Refuse a polarised sample whose marks, partons or decay angles are those of another."""
        angles = self.generator_observables(source, ["cos_theta_star_1", "cos_theta_star_2"])
        cosines = list(angles.values())
        if cause := sample_origin.contradiction_of_states(source, states, process, cosines):
            raise ConfigError(f"{source.origin}: is given as {'+'.join(states)}, but {cause}")

    def generator_observables(self, source: Source, names: Sequence[str]) -> dict[str, Array]:
        """Compute features of the leptons from which `GenZZPol` is made."""
        origin = label_origin(source, self.settings)
        leptons = accept(prompt_leptons(source, self.settings, origin), [(0.0, np.inf)] * 2)
        candidates = selection.best_candidates(leptons)
        rows = np.flatnonzero(candidates.channel >= 0)
        momenta = selection.momenta_of(leptons.rows, candidates.rows[rows])
        features = ZZFeatures(momenta, source.sqrt_s[rows])
        values = {name: np.full(source.count, np.nan) for name in names}
        for name in names:
            values[name][rows] = features[name]
        return values

    @classmethod
    def tables(
        cls, sums: Mapping[str, Sums], normalisation: Normalisation | None
    ) -> dict[str, ResultRows]:
        """Compute the selected events' polarisation fractions and cross sections."""
        states = {name: part for name, part in sums.items() if name != "all"}
        tables = {}
        if states:
            nominal = [name for name in states if "_" not in name]
            tables["fractions"] = {name: fraction(states[name], sums["all"]) for name in nominal}
        if normalisation:
            parts = {"UU" if states else "all": sums["all"], **states}
            tables["cross_sections_fb"] = {
                name: normalisation.femtobarns(part) for name, part in parts.items()
            }
        return tables
