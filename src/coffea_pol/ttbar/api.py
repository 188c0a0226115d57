"""The functions that `coffea_pol.ttbar` offers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from coffea_pol.core.columns import Columns, Status, statuses
from coffea_pol.core.errors import ConfigError, ModelError
from coffea_pol.core.objects import as_arrays
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.inference.card import Card
from coffea_pol.inference.model import Model, load_model
from coffea_pol.ttbar.analysis import TTbarAnalysis
from coffea_pol.ttbar.candidates import smear_candidates
from coffea_pol.ttbar.chosen_objects import chosen_objects
from coffea_pol.ttbar.columns import system_columns
from coffea_pol.ttbar.jet_pairs import JetPairs
from coffea_pol.ttbar.methods import METHODS, Assumptions, Verdict
from coffea_pol.ttbar.model_inputs.features import PairingFeatures
from coffea_pol.ttbar.scores import (
    TASK,
    assign,
    has_tops,
    model_columns,
    probability,
    score_columns,
)
from coffea_pol.ttbar.user_input import UserCandidates, on_candidates, vectors


def attach(
    events: Any,
    *,
    electrons: Any = None,
    muons: Any = None,
    leptons: Any = None,
    jets: Any = None,
    met: Any = None,
    mask: Any = None,
    weights: Any = None,
    name: str | None = None,
    **settings: Any,
) -> Any:
    """Add the b–lepton pairing and the top quarks to dilepton events.

    Args:
        events: NanoEvents or a flat table, as an eager, virtual or dask-awkward array.
        electrons: Your own electrons, in place of the file's identified ones. The index columns
            point into your array.
        muons: Your own muons, likewise.
        leptons: Your electrons and muons in one list, with their `pdgId`, in place of both.
        jets: Your own jets, likewise. They need the tagger's field, unless `btag=False`.
        met: Your own missing transverse momentum.
        mask: Events where it is false are not selected.
        weights: Your corrections to the event weight, or coffea's `Weights` as the whole weight.
        name: Such as "JesUp", to add `TTPair_JesUp`, `TTSystem_JesUp` and `GenTTPair_JesUp` beside
            other sets.
        **settings: Those of `docs/reference/settings.md`, such as `model`, `btag` and `cuts`. Our
            cuts apply to your objects too. `cuts=False` scores all the events that you selected.
            ℓ⁺ and ℓ⁻ are then the hardest lepton of each charge; of two with one charge, the
            second stands in for the other. The default identification only chooses among the
            file's leptons, and the default `jet_id` lapses. The model sees jets below 20 GeV,
            beyond an absolute η of 2.5 or near a lepton only if it needs them to have two.

    Returns:
        The same events, in order, with `TTPair` and `TTSystem` and, in simulation, `GenTTPair` and
        `GenTTSystem`. An event that is not selected has None for each value, and a `status` that
        says why.

    Example:
        >>> from coffea.nanoevents import NanoEventsFactory
        >>> from coffea_pol import ttbar
        >>> from coffea_pol.workflows.simulate import simulate_ttbar
        >>> simulate_ttbar("sample.root", 200, shower=False)
        >>> events = NanoEventsFactory.from_root({"sample.root": "Events"}).events()
        >>> events = ttbar.attach(events)
        >>> events.TTPair.fields[:4]
        ['score', 'order_score', 'jet_plus', 'jet_minus']
    """
    own_leptons = {"electrons": electrons, "muons": muons, "leptons": leptons}
    own = {**own_leptons, "jets": jets, "met": met, "mask": mask, "weights": weights}
    return TTbarAnalysis(settings).attach(events, own, name)


def objects(
    events: Any,
    *,
    electrons: Any = None,
    muons: Any = None,
    leptons: Any = None,
    jets: Any = None,
    name: str | None = None,
) -> Any:
    """Give the chosen jets and leptons, and the top quarks, as vectors that add to coffea's own.

    Args:
        events: Events with the columns of `attach` or of `friends.attach`. They may have been cut.
        electrons: The electrons that you gave to `attach`, cut alike. By default `Electron`.
        muons: Likewise. By default `Muon`.
        leptons: Likewise, in place of both.
        jets: Likewise. By default `Jet`.
        name: The name of a further set of columns, such as "JesUp".

    Returns:
        Records of `jet_plus`, `jet_minus`, `lepton_plus` and `lepton_minus`, and of `top` and
        `antitop` if the events have `TTSystem`. Each is None in an event that was not selected.
        The jets keep all their fields. The tops have the mass 172.5 GeV.

    Raises:
        InputError: if the pairing was made with other jets or leptons.

    Example:
        >>> from coffea.nanoevents import NanoEventsFactory
        >>> from coffea_pol import ttbar
        >>> from coffea_pol.workflows.simulate import simulate_ttbar
        >>> simulate_ttbar("sample.root", 200, shower=False)
        >>> events = NanoEventsFactory.from_root({"sample.root": "Events"}).events()
        >>> chosen = ttbar.objects(ttbar.attach(events))
        >>> len((chosen.jet_plus + chosen.lepton_plus).delta_r(chosen.top))
        200
    """
    own = as_arrays({"electrons": electrons, "muons": muons, "leptons": leptons, "jets": jets})
    return chosen_objects(events, own, name)


def predict(jets: Any, leptons: Any, met: Any, model: str | Path = "default") -> Any:
    """Compute the probability that the first jet goes with ℓ⁺, given that both are the b jets.

    Args:
        jets: Two jets for each event, in GeV, or None.
        leptons: Each event's ℓ⁺ and ℓ⁻.
        met: Each event's missing transverse momentum.
        model: A shipped model's name, or the path of an ONNX file.

    Returns:
        Records of that `score` and a `status`.

    Example:
        >>> import awkward as ak
        >>> from coffea_pol import ttbar
        >>> jets = ak.zip({
        ...     "pt": [[80.0, 60.0]], "eta": [[0.5, -0.8]], "phi": [[0.3, 3.0]], "mass": 5.0,
        ... })
        >>> leptons = ak.zip({
        ...     "pt": [[50.0, 40.0]], "eta": [[0.9, -0.2]], "phi": [[1.5, -1.8]], "mass": 0.0,
        ...     "pdgId": [[-11, 13]],
        ... })
        >>> met = ak.zip({"pt": [45.0], "phi": [-2.0]})
        >>> bool(ttbar.predict(jets, leptons, met).score[0] > 0.5)
        True
    """
    loaded = load_model(model, TASK)

    def scores_of(arguments: UserCandidates) -> ak.Array:
        columns = score_columns(loaded, arguments.candidates)
        columns.status[~arguments.present] = Status.NO_CANDIDATE
        return columns.to_awkward()

    return on_candidates(scores_of, jets, leptons, met)


def predict_tops(
    jets: Any, leptons: Any, met: Any, model: str | Path = "default", *, quarks: bool = False
) -> Any:
    """Reconstruct the top quarks from two jets, which are taken as the b jets, leptons and MET.

    `attach` does better where an event has further jets, since it may choose among them.

    Args:
        jets: Two jets for each event, in GeV and in any order, or None.
        leptons: Each event's ℓ⁺ and ℓ⁻.
        met: Each event's missing transverse momentum.
        model: A shipped model's name, or the path of an ONNX file. It must give tops.
        quarks: Whether the jets are the b quarks of a hard process, exact or smeared, which lose
            no energy to the shower.

    Returns:
        Records of the fields of `TTSystem`, and of the `score` that `predict` gives.

    Example:
        >>> import awkward as ak
        >>> from coffea_pol import ttbar
        >>> jets = ak.zip({
        ...     "pt": [[80.0, 60.0]], "eta": [[0.5, -0.8]], "phi": [[0.3, 3.0]], "mass": 5.0,
        ... })
        >>> leptons = ak.zip({
        ...     "pt": [[50.0, 40.0]], "eta": [[0.9, -0.2]], "phi": [[1.5, -1.8]], "mass": 0.0,
        ...     "pdgId": [[-11, 13]],
        ... })
        >>> met = ak.zip({"pt": [45.0], "phi": [-2.0]})
        >>> bool(345 < ttbar.predict_tops(jets, leptons, met).m_tt[0] < 1000)
        True
    """
    loaded = load_model(model, TASK)
    if not has_tops(loaded):
        raise ModelError(f"{model}: this model gives no tops. The model default does.")

    def tops_of(arguments: UserCandidates) -> ak.Array:
        best = assign(loaded, JetPairs.of_two(arguments.candidates, quarks=quarks))
        status = statuses(len(best.status), (~arguments.present, Status.NO_CANDIDATE))
        columns = system_columns(status, np.arange(len(status)), best)
        columns.values["score"] = probability(best.logit[columns.good])
        return columns.to_awkward()

    return on_candidates(tops_of, jets, leptons, met)


def choose(
    jets: Any, leptons: Any, met: Any, method: str | Path = "default", **assumptions: Any
) -> Any:
    """Choose the pairing with any classical method or model.

    Args:
        jets: Two jets for each event, in GeV, or None.
        leptons: Each event's ℓ⁺ and ℓ⁻.
        met: Each event's missing transverse momentum.
        method: One of `docs/reference/comparisons.md`, a shipped model's name, or an ONNX file.
        **assumptions: What a classical method assumes, such as `m_top` and `m_w`.

    Returns:
        Records of `choice`, `confidence` and `status`. `choice` is 1 if the first jet goes with
        ℓ⁺, −1 if it goes with ℓ⁻, and 0 if the method cannot tell.

    Example:
        >>> import awkward as ak
        >>> from coffea_pol import ttbar
        >>> jets = ak.zip({
        ...     "pt": [[80.0, 60.0]], "eta": [[0.5, -0.8]], "phi": [[0.3, 3.0]], "mass": 5.0,
        ... })
        >>> leptons = ak.zip({
        ...     "pt": [[50.0, 40.0]], "eta": [[0.9, -0.2]], "phi": [[1.5, -1.8]], "mass": 0.0,
        ...     "pdgId": [[-11, 13]],
        ... })
        >>> met = ak.zip({"pt": [45.0], "phi": [-2.0]})
        >>> ttbar.choose(jets, leptons, met, "min_m_bl").choice.tolist()
        [1]
    """
    assumed = Assumptions.parse(assumptions, "ttbar.choose")
    model = None if method in METHODS else _model_or_methods(method, assumptions)

    def verdicts_of(arguments: UserCandidates) -> ak.Array:
        candidates = arguments.candidates
        if model:
            outputs = model_columns(model, PairingFeatures(candidates))
            status = outputs.status
            verdict = Verdict.of_logit(outputs.values["logit"])
        else:
            finite = candidates.finite()
            status = statuses(len(finite), (~finite, Status.BAD_INPUT))
            codes = arguments.lepton_ids()[finite] if "pdgId" in arguments.leptons else None
            verdict = METHODS[str(method)](candidates[finite], assumed, codes)
        status[~arguments.present] = Status.NO_CANDIDATE
        return Columns(status, verdict._asdict()).to_awkward()

    return on_candidates(verdicts_of, jets, leptons, met)


def _model_or_methods(name: str | Path, assumptions: Mapping[str, Any]) -> Model:
    """Load a model, or raise an error that also lists the classical methods."""
    try:
        model = load_model(name, TASK)
    except ModelError as error:
        raise ModelError(f"{error}. The classical methods are {', '.join(METHODS)}.") from None
    if assumptions:
        raise ConfigError(f"{name}: a model is trained with its own {min(assumptions)}")
    return model


def card(model: str | Path = "default") -> Card:
    """Read a model's card, which says how the model was made.

    Args:
        model: A shipped model's name, or the path of an ONNX file.

    Returns:
        The card. Its `accuracy` has the cuts on the score for a purity, such as `cut_for_95`.

    Example:
        >>> from coffea_pol import ttbar
        >>> 0.5 < ttbar.card().accuracy["cut_for_95"] < 1
        True
    """
    return load_model(model, TASK).card


def smear(jets: Any, leptons: Any, met: Any, seed: int = 0) -> tuple[Any, Any, Any]:
    """Smear exact momenta with the resolutions of the tt̄ paper.

    Args:
        jets: Two jets for each event, in GeV, or None.
        leptons: Each event's ℓ⁺ and ℓ⁻, with their `pdgId`.
        met: Each event's missing transverse momentum.
        seed: The random seed.

    Returns:
        The smeared jets, leptons and MET, as `predict` takes them.

    Example:
        >>> import awkward as ak
        >>> from coffea_pol import ttbar
        >>> jets = ak.zip({
        ...     "pt": [[80.0, 60.0]], "eta": [[0.5, -0.8]], "phi": [[0.3, 3.0]], "mass": 5.0,
        ... })
        >>> leptons = ak.zip({
        ...     "pt": [[50.0, 40.0]], "eta": [[0.9, -0.2]], "phi": [[1.5, -1.8]], "mass": 0.0,
        ...     "pdgId": [[-11, 13]],
        ... })
        >>> met = ak.zip({"pt": [45.0], "phi": [-2.0]})
        >>> smeared = ttbar.smear(jets, leptons, met, seed=1)
        >>> len(ttbar.predict(*smeared, model="smeared"))
        1
    """

    def smeared_of(arguments: UserCandidates) -> ak.Array:
        codes = arguments.lepton_ids()
        smeared = smear_candidates(arguments.candidates, codes, seed)
        parts = {
            "jets": vectors(smeared.jets),
            "leptons": vectors(smeared.leptons, pdgId=codes),
            "met": vectors(smeared.met),
        }
        masked = {name: ak.mask(part, arguments.present) for name, part in parts.items()}
        return ak.zip(masked, depth_limit=1)

    result = on_candidates(smeared_of, jets, leptons, met)
    return result["jets"], result["leptons"], result["met"]


class Processor(AnalysisProcessor):
    """Gives each dataset's cutflow, sums of weights and histograms, in coffea's `Runner`.

    Args:
        **options: The settings, as for `attach`. `electrons`, `muons`, `leptons`, `jets`, `met`,
            `mask` and `weights` are functions of the events, and `hook` is one function that
            returns any of them in a dict. `shifts` names shifts of the momenta, such as
            `{"JesUp": {"jets": 1.02}}`, under which simulation is scored again.

    Example:
        >>> from coffea.nanoevents import NanoEventsFactory
        >>> from coffea_pol import ttbar
        >>> from coffea_pol.workflows.simulate import simulate_ttbar
        >>> simulate_ttbar("sample.root", 200, shower=False)
        >>> events = NanoEventsFactory.from_root({"sample.root": "Events"}).events()
        >>> totals = ttbar.Processor().process(events)
        >>> totals["events"]["events_read"]
        200
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(TTbarAnalysis, **options)
