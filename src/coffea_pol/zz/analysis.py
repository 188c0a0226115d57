"""The ZZ analysis: `ZZPol` from the selected leptons, and `GenZZPol` from the generator's."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.components import Templating
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.core.errors import ModelError
from coffea_pol.core.histograms import Binning
from coffea_pol.core.settings import AUTO
from coffea_pol.diboson import sample_origin
from coffea_pol.diboson.analysis import (
    NOTE_WITH_BACKGROUNDS,
    NOTE_WITHOUT_BACKGROUNDS,
    Labelling,
    PairAnalysis,
    PairReconstruction,
    table_titles,
)
from coffea_pol.diboson.candidates import ChosenLeptons, momenta_of
from coffea_pol.diboson.features import of_every_event
from coffea_pol.diboson.model_choice import suited_model
from coffea_pol.diboson.scoring import OBSERVABLE_NAMES
from coffea_pol.diboson.settings import Labels
from coffea_pol.diboson.shares import COMPONENTS
from coffea_pol.diboson.truth import ORIGINS, label_origin
from coffea_pol.inference.model import Model, load_model
from coffea_pol.inputs.source import Source
from coffea_pol.physics.particles import Accepted, accept
from coffea_pol.zz import glossary, own_candidate, selection
from coffea_pol.zz.constants import GLUON_PROCESSES, QUARK_PAIR
from coffea_pol.zz.observables import FEATURE_NAMES, TASK, ZZFeatures
from coffea_pol.zz.pair import ZZ
from coffea_pol.zz.sample_origin import ZZProcesses
from coffea_pol.zz.scoring import score
from coffea_pol.zz.settings import ZZCuts, ZZSettings
from coffea_pol.zz.truth import (
    label_events,
    prompt_leptons,
    require_nlo,
    uses_gluon_amplitudes,
    with_higher_orders,
)
from coffea_pol.zz.uncertainties import METHOD_VARIATIONS, variations_of

_RECO_MODEL_NOTE = (
    "This model learned from reconstructed leptons, so it is a discriminant and not a weight. "
    "GenZZPol comes from the model `{}`."
)
_BORN_NOTE = (
    "These events are at leading order, and the model `default` adds the one-loop factor. "
    "For leading-order fractions leave out --model, or pass --model lo."
)
_HIGHER_ORDERS_NOTE = "The shares of q q̄ → ZZ have the NNLO QCD and electroweak corrections."
_TEMPLATING = Templating(
    components=COMPONENTS,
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
    note=NOTE_WITH_BACKGROUNDS,
    note_without_backgrounds=NOTE_WITHOUT_BACKGROUNDS,
)


def _suited(source: Source, setting: str, name: str, loaded: Model) -> Model:
    """Return the model that was named, or with `auto` the one that suits the events."""
    return suited_model(source, setting, loaded, TASK) if name == AUTO else loaded


class ZZAnalysis(PairAnalysis[ZZSettings]):
    """Selects four leptons, and gives them polarisation ratios."""

    name = "zz"
    title = "ZZ → 4ℓ polarisation"
    settings_type = ZZSettings
    task = TASK
    pair = ZZ
    processes = ZZProcesses()
    discriminant_name = "ZZPol"
    weights_name = "GenZZPol"
    object_names = ("electrons", "muons", "candidate", "mask", "weights")
    observable_names = (*OBSERVABLE_NAMES, *FEATURE_NAMES)
    generator_observable_names = FEATURE_NAMES
    column_meanings: ClassVar = glossary.COLUMNS
    feature_meanings: ClassVar = glossary.FEATURES
    identifying = ("m4l", "pt_l1plus", "cos_theta_star_1")
    templating = _TEMPLATING
    table_titles = table_titles(weights_name)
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

    def provenance(self) -> dict[str, Any]:
        """Describe the models and a column map."""
        if self._weight_model.sha256 == self.model.sha256:
            return super().provenance()
        return super().provenance() | {"weight_model": self._weight_model.provenance()}

    def select(self, source: Source) -> tuple[Accepted, ChosenLeptons, Cutflow]:
        """Return the leptons inside the acceptance, each event's best four, and the cutflow.

        The user's own candidate takes the place of the acceptance, the pairing and the cuts.
        """
        if (given := source.candidate()) is not None:
            return own_candidate.select(source, given)
        leptons = accept(source.leptons(), selection.acceptance(self.settings.cuts))
        cutflow = source.start_cutflow(leptons.bad)
        candidates = selection.select(leptons, self.settings.cuts, cutflow)
        return leptons, candidates, cutflow

    def reconstruct(self, source: Source) -> PairReconstruction:
        """Select four leptons in each event, and make `ZZPol` from them."""
        model = _suited(source, "model", self.settings.model, self.model)
        leptons, candidates, cutflow = self.select(source)
        scored = score(source, leptons, candidates, cutflow, model, at_threshold=True)
        if "candidate" in source.objects:
            flavours = own_candidate.flavour_of_boson_1(leptons, candidates, cutflow.alive)
            scored.columns.values["flavour_z1"] = flavours
        return self.reconstruction_of(cutflow, scored, model)

    def label(
        self, source: Source, reconstruction: PairReconstruction, process: str | None
    ) -> Labelling:
        """Make `GenZZPol`, with the higher orders if the settings ask for them."""
        origin = label_origin(source, self.settings)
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
        return Labelling(scored=scored, vary=variations_of(process, origin, model), model=model)

    def _note_on_labels(
        self, source: Source, process: str | None, origin: Labels, model: Model
    ) -> str | None:
        """Say where `GenZZPol` comes from, unless that is simply the model."""
        if uses_gluon_amplitudes(process, origin):
            described = self.processes.descriptions[str(process)]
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
        leptons = accept(prompt_leptons(source, self.settings), selection.acceptance(cuts))
        cutflow = Cutflow(source.count)
        selection.select(leptons, cuts, cutflow)
        return cutflow.alive

    def generator_observables(self, source: Source, names: Sequence[str]) -> dict[str, Array]:
        """Compute features of the leptons from which `GenZZPol` is made."""
        leptons = accept(prompt_leptons(source, self.settings), [(0.0, np.inf)] * 2)
        candidates = selection.best_candidates(leptons)
        has_candidate = candidates.channel >= 0
        momenta = momenta_of(leptons.rows, candidates.rows[has_candidate])
        features = ZZFeatures(momenta, source.sqrt_s[has_candidate])
        return of_every_event(features, names, has_candidate)
