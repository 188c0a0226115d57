"""The WZ analysis: `WZPol` from three leptons and MET, and `GenWZPol` with the true neutrino."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.components import Templating
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.core.histograms import Binning
from coffea_pol.core.settings import AUTO
from coffea_pol.diboson.analysis import (
    NOTE_WITH_BACKGROUNDS,
    NOTE_WITHOUT_BACKGROUNDS,
    Labelling,
    PairAnalysis,
    PairReconstruction,
    table_titles,
)
from coffea_pol.diboson.candidates import ChosenLeptons
from coffea_pol.diboson.features import of_every_event
from coffea_pol.diboson.model_choice import suited_model
from coffea_pol.diboson.scoring import OBSERVABLE_NAMES, Scored
from coffea_pol.diboson.shares import COMPONENTS
from coffea_pol.diboson.truth import ORIGINS, has_one_loop, label_origin
from coffea_pol.inputs.source import Source
from coffea_pol.physics.particles import Accepted, accept
from coffea_pol.wz import discriminant, glossary, own_candidate, selection, truth, uncertainties
from coffea_pol.wz.constants import QUARK_PAIR
from coffea_pol.wz.model_choice import load_discriminant, load_weight_model
from coffea_pol.wz.observables import FEATURE_NAMES, WEIGHT_TASK
from coffea_pol.wz.pair import WZ
from coffea_pol.wz.sample_origin import WZProcesses
from coffea_pol.wz.settings import WZRegion, WZSettings
from coffea_pol.wz.visible import TASK

_COSINE_EDGES = tuple(step / 5 for step in range(-5, 6))
# In GeV. Rounded momenta leave a little pT(WZ) even at leading order.
_LEAST_RECOIL = 2.0
_FEWEST_FOR_RECOIL = 20
_NO_RECOIL_NOTE = (
    "These WZ events have no recoil, so they are at leading order. Their LL fraction is 40% too "
    "high, and their templates cannot describe data. Use an NLO sample, or `simulate wz --recoil`."
)
_BORN_LABELS_NOTE = (
    "These WZ events have recoil, which their leading-order weights ignore. That makes LL far too "
    "large: use the weight model nlo."
)
_TUNED_NOTE = (
    "The discriminant was tuned on {}. It separates the states a little better in those events "
    "than in data, so build templates from others."
)
_TEMPLATING = Templating(
    components=COMPONENTS,
    axes=("r_LL", "mixed_share"),
    # The two axes do not tell LT from TL.
    defaults={"observable": {"bins": (8, 4), "divide": {"LT_of_mixed": (0.35, 0.65)}}},
    distributions={
        "mt_wz": (0, 100, 125, 150, 175, 200, 250, 300, 400, 600),
        "pt_z": (0, 20, 40, 60, 80, 100, 150, 200, 400),
        "cos_theta_star_w": _COSINE_EDGES,
        "cos_theta_star_z": _COSINE_EDGES,
    },
    fiducial_cuts=WZRegion,
    region="3l",
    title="WZ polarisation",
    measurement="polarisation",
    signal_settings={"process": QUARK_PAIR},
    signal_only=("labels", "label_weights"),
    method_variations=uncertainties.METHOD_VARIATIONS,
    no_method_note=(
        "There is no variation of the method: it is known for the weight model nlo and the labels "
        "nlo."
    ),
    note=NOTE_WITH_BACKGROUNDS,
    note_without_backgrounds=NOTE_WITHOUT_BACKGROUNDS,
)


class WZSelection(NamedTuple):
    """A chunk's accepted leptons, each event's candidate, its MET, and the cutflow."""

    leptons: Accepted
    candidates: ChosenLeptons
    met: Array
    cutflow: Cutflow


def _note_on_recoil(truth: Scored, *, is_nlo: bool) -> str | None:
    """Say if the events or their labels lack the recoil, on which WZ's fractions depend so much."""
    if len(truth.rows) < _FEWEST_FOR_RECOIL:
        return None
    if (truth.features["pt_wz"][truth.rows] < _LEAST_RECOIL).all():
        return _NO_RECOIL_NOTE
    return None if is_nlo else _BORN_LABELS_NOTE


class WZAnalysis(PairAnalysis[WZSettings]):
    """Selects three leptons and MET, and gives them polarisation ratios."""

    name = "wz"
    title = "WZ → 3ℓν polarisation"
    settings_type = WZSettings
    task = TASK
    pair = WZ
    processes = WZProcesses()
    discriminant_name = "WZPol"
    weights_name = "GenWZPol"
    # No jet is selected, but a shift of the jets moves MET.
    object_names = ("electrons", "muons", "candidate", "jets", "met", "mask", "weights")
    observable_names = (*OBSERVABLE_NAMES, *FEATURE_NAMES)
    generator_observable_names = FEATURE_NAMES
    column_meanings: ClassVar = glossary.COLUMNS
    feature_meanings: ClassVar = glossary.FEATURES
    identifying = ("m_z", "pt_lw", "met")
    templating = _TEMPLATING
    table_titles = table_titles(weights_name)
    binnings: ClassVar = {
        "r_LL": Binning(50, 0, 0.5, r"WZPol $r_\mathrm{LL}$", log_scale=True),
        "r_LT": Binning(40, 0, 0.8, r"WZPol $r_\mathrm{LT}$"),
        "r_TL": Binning(40, 0, 0.8, r"WZPol $r_\mathrm{TL}$"),
        "r_TT": Binning(40, 0, 1.2, r"WZPol $r_\mathrm{TT}$"),
        "cos_theta_star_w": Binning(
            40, -1, 1, r"$\cos\theta^*(\ell_W)$, with the expected $p_z^\nu$"
        ),
        "cos_theta_star_z": Binning(
            40, -1, 1, r"$\cos\theta^*(\ell_Z^+)$, with the expected $p_z^\nu$"
        ),
        "dy_lw_z": Binning(25, 0, 5, r"$|y(\ell_W) - y(Z)|$"),
        "pt_z": Binning(40, 0, 400, r"$p_\mathrm{T}(Z)$ [GeV]"),
        "mt_wz": Binning(40, 0, 800, r"$m_\mathrm{T}(WZ)$ [GeV]"),
        "pt_wz": Binning(60, 0, 300, r"$p_\mathrm{T}(WZ)$ [GeV]"),
    }

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.configure(settings)
        self.model = load_discriminant(self.settings.model)
        self._weight_model = load_weight_model(self.settings.weight_model)

    def provenance(self) -> dict[str, Any]:
        """Describe both models and a column map."""
        return super().provenance() | {"weight_model": self._weight_model.provenance()}

    def select(self, source: Source) -> WZSelection:
        """Choose each event's three leptons, and cut on them and on MET.

        The user's own candidate takes the place of the acceptance, the choice and the cuts.
        """
        met = source.met(self.settings)
        has_bad_met = ~np.isfinite(met[:, 0] + met[:, 1])
        if (given := source.candidate()) is not None:
            leptons, candidates, cutflow = own_candidate.select(source, given, has_bad_met)
            return WZSelection(leptons, candidates, met, cutflow)
        cuts = self.settings.cuts
        leptons = accept(source.leptons(), selection.acceptance(cuts))
        cutflow = source.start_cutflow(leptons.bad | has_bad_met)
        return WZSelection(leptons, selection.select(leptons, met, cuts, cutflow), met, cutflow)

    def reconstruct(self, source: Source) -> PairReconstruction:
        """Select three leptons in each event, and make `WZPol` from them and MET."""
        leptons, candidates, met, cutflow = self.select(source)
        scored = discriminant.score(source, leptons, candidates, met, cutflow, self.model)
        return self.reconstruction_of(cutflow, scored, self.model)

    def label(
        self, source: Source, reconstruction: PairReconstruction, process: str | None
    ) -> Labelling:
        """Make `GenWZPol`."""
        origin = label_origin(source, self.settings)
        model = self._weight_model
        if origin != "model":
            source.notes.append(f"GenWZPol comes from {ORIGINS[origin]}.")
        elif self.settings.weight_model == AUTO:
            model = suited_model(source, "weight_model", model, WEIGHT_TASK)
        scored = truth.label_events(source, self.settings, model)
        is_nlo = has_one_loop(origin, model)
        if origin != "weights" and (note := _note_on_recoil(scored, is_nlo=is_nlo)):
            source.notes.append(note)
        if self.model.card.recipe.get("architecture") == "tuned_discriminant":
            source.notes.append(_TUNED_NOTE.format(self.model.card.data))
        vary = uncertainties.varied if is_nlo else None
        return Labelling(scored=scored, vary=vary, model=model)

    def fiducial(self, source: Source, cuts: WZRegion) -> Array:
        """Mark the events that pass the cuts on the leptons from which `GenWZPol` is made."""
        return truth.inside_region(source, cuts)

    def generator_observables(self, source: Source, names: Sequence[str]) -> dict[str, Array]:
        """Compute features of the leptons from which `GenWZPol` is made."""
        decays = truth.true_decays(source)
        has_candidate = decays.chosen.channel >= 0
        return of_every_event(decays.features(source, has_candidate), names, has_candidate)
