"""The functions that `coffea_pol.wz` offers."""

from pathlib import Path
from typing import Any

import awkward as ak

from coffea_pol.core.columns import Columns, Status
from coffea_pol.core.lazy import on_partitions
from coffea_pol.core.objects import Objects, as_arrays, with_objects
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.core.settings import DEFAULT_SQRT_S
from coffea_pol.diboson.candidates import selected_vectors
from coffea_pol.diboson.ratios import Order, RatioSource, ratio_columns
from coffea_pol.diboson.user_input import (
    amplitudes_of,
    feature_records,
    in_batches,
    require_features,
)
from coffea_pol.wz.analysis import WZAnalysis
from coffea_pol.wz.constants import CHANNELS
from coffea_pol.wz.discriminant import expectations
from coffea_pol.wz.model_choice import load_discriminant, load_weight_model
from coffea_pol.wz.observables import FEATURE_NAMES, WZFeatures
from coffea_pol.wz.pair import WZ
from coffea_pol.wz.user_input import charged_leptons, missing_momenta, with_user_neutrino

__all__ = [
    "CHANNELS",
    "Processor",
    "Status",
    "attach",
    "features",
    "label",
    "predict",
    "predict_weights",
    "select",
]


def attach(
    events: Any,
    *,
    electrons: Any = None,
    muons: Any = None,
    candidate: Any = None,
    met: Any = None,
    mask: Any = None,
    weights: Any = None,
    name: str | None = None,
    **settings: Any,
) -> Any:
    """Add the polarisation ratios to events.

    Args:
        events: NanoEvents or a flat table, as an eager, virtual or dask-awkward array.
        electrons: Your own electrons, in place of the file's identified ones. The kinematic cuts
            still apply, and the index columns point into your array.
        muons: Your own muons, likewise.
        candidate: Your own three leptons for each event, or None: the W's and then the Z's two,
            with their `pdgId`. They are scored as given, with no cuts.
        met: Your own missing momentum, in place of the file's.
        mask: Events where it is false are not selected.
        weights: Your corrections to the event weight, or coffea's `Weights` as the whole weight.
        name: Such as "MetUp", to add `WZPol_MetUp` beside other sets. `GenWZPol_MetUp` is made
            only if this call sets `process`, `labels` or `weight_model`.
        **settings: Those of `docs/reference/settings.md`, such as `model`, `process` and `cuts`.

    Returns:
        The same events, in order, with `WZPol` and, if the process is known, `GenWZPol`. An
        event without a candidate has None for each value, and a `status` that says why.

    Example:
        >>> from coffea.nanoevents import NanoEventsFactory
        >>> from coffea_pol import wz
        >>> from coffea_pol.workflows.simulate import simulate_wz
        >>> _ = simulate_wz("sample.root", 200)
        >>> events = NanoEventsFactory.from_root({"sample.root": "Events"}).events()
        >>> events = wz.attach(events, process="qqWZ")
        >>> longitudinal_weight = events.genWeight * events.GenWZPol.LL
        >>> len(longitudinal_weight)
        200
    """
    objects = {"electrons": electrons, "muons": muons, "candidate": candidate, "met": met}
    return WZAnalysis(settings).attach(events, {**objects, "mask": mask, "weights": weights}, name)


def select(
    events: Any,
    *,
    electrons: Any = None,
    muons: Any = None,
    candidate: Any = None,
    met: Any = None,
    mask: Any = None,
    **settings: Any,
) -> Any:
    """Find the three leptons that `attach` would score.

    Args:
        events: NanoEvents or a flat table, as an eager, virtual or dask-awkward array.
        electrons: Your own electrons, as for `attach`.
        muons: Your own muons, likewise.
        candidate: Your own three leptons, likewise. The Z's ℓ⁺ is put before its ℓ⁻.
        met: Your own missing momentum, likewise.
        mask: Events where it is false are not selected.
        **settings: Those of `docs/reference/settings.md`, such as `cuts`.

    Returns:
        For each event the vectors of the W's lepton, ℓ⁺ and ℓ⁻ with their `pdgId`, or None if it
        fails the cuts.

    Example:
        >>> from coffea.nanoevents import NanoEventsFactory
        >>> from coffea_pol import wz
        >>> from coffea_pol.workflows.simulate import simulate_wz
        >>> _ = simulate_wz("sample.root", 200)
        >>> events = NanoEventsFactory.from_root({"sample.root": "Events"}).events()
        >>> import awkward as ak
        >>> len(ak.drop_none(wz.select(events))[0])
        3
    """
    analysis = WZAnalysis(settings)

    def leptons_of(chunk: ak.Array, objects: Objects) -> ak.Array:
        selected = analysis.select(analysis.reader.open(chunk, objects))
        return selected_vectors(selected.leptons, selected.candidates, selected.cutflow.alive)

    objects = {"electrons": electrons, "muons": muons, "candidate": candidate, "met": met}
    return with_objects(leptons_of, events, as_arrays({**objects, "mask": mask}))


def predict(
    leptons: Any, met: Any, model: str | Path = "default", sqrt_s: float = DEFAULT_SQRT_S
) -> Any:
    """Compute the discriminant: the ratios to expect, given three leptons and MET.

    Args:
        leptons: For each event the W's lepton, ℓ⁺ and ℓ⁻, in GeV, or None. They need a `charge` or
            a `pdgId`.
        met: For each event the missing momentum. In eee and μμμ, a `pdgId` on the leptons lets the
            model allow for the other choice of the W's lepton.
        model: A shipped model's name, or the path of an ONNX file.
        sqrt_s: The collision energy in GeV.

    Returns:
        Records of `LL`, `LT`, `TL`, `TT`, `interference`, the neutrino's expected `nu_pz` with its
        `nu_pz_error`, and `status`.

    Example:
        >>> import awkward as ak
        >>> from coffea_pol import wz
        >>> leptons = ak.zip({
        ...     "pt": [[45.0, 55.0, 40.0]],
        ...     "eta": [[0.9, -0.7, -0.5]],
        ...     "phi": [[0.2, -3.0, -0.5]],
        ...     "mass": [[0.0, 0.0, 0.0]],
        ...     "pdgId": [[-11, -13, 13]],
        ... })
        >>> met = ak.zip({"pt": [38.0], "phi": [2.7]})
        >>> bool(0 < wz.predict(leptons, met).LL[0] < 1)
        True
    """
    discriminant = load_discriminant(model)

    def ratios_of(of_leptons: Any, of_met: Any) -> ak.Array:
        given = charged_leptons(of_leptons, sqrt_s)
        missing = missing_momenta(given, of_met, sqrt_s)
        arguments = given.momenta, missing, given.charge, given.has_one_flavour

        def columns_of(batch: slice) -> Columns:
            momenta, vectors, charge, has_one_flavour = (each[batch] for each in arguments)
            return expectations(discriminant, momenta, vectors, charge, has_one_flavour, sqrt_s)

        return in_batches(columns_of, given.present)

    return on_partitions(ratios_of, leptons, met)


def _weights(
    source: RatioSource, leptons: Any, neutrino: Any, sqrt_s: float, at_threshold: bool
) -> Any:
    """Compute the ratios of the user's leptons and neutrino, a batch at a time."""

    def ratios_of(of_leptons: Any, of_neutrino: Any) -> ak.Array:
        given = with_user_neutrino(of_leptons, of_neutrino, sqrt_s)

        def columns_of(batch: slice) -> Columns:
            computed = WZFeatures(given.momenta[batch], sqrt_s, charge=given.charge[batch])
            return ratio_columns(source, computed, at_threshold=at_threshold)

        return in_batches(columns_of, given.present)

    return on_partitions(ratios_of, leptons, neutrino)


def label(
    leptons: Any,
    neutrino: Any,
    order: Order = "nlo",
    sqrt_s: float = DEFAULT_SQRT_S,
    *,
    at_threshold: bool = False,
) -> Any:
    """Compute the polarisation ratios of the generator's leptons exactly, from the amplitudes.

    Args:
        leptons: For each event the W's lepton, ℓ⁺ and ℓ⁻, in GeV, or None. They need a `charge` or
            a `pdgId`.
        neutrino: For each event the generator's neutrino, with its pz or η.
        order: "lo" for the Born amplitudes, or "nlo" for those with recoil and one loop.
        sqrt_s: The collision energy in GeV.
        at_threshold: Whether events below m(WZ) = M_W + M_Z get the value there.

    Returns:
        Records of `LL`, `LT`, `TL`, `TT`, `interference` and `status`. The first letter is the W.
        The values are None for a boson far off its shell, and by default below the threshold.

    Example:
        >>> import awkward as ak
        >>> from coffea_pol import wz
        >>> leptons = ak.zip({
        ...     "pt": [[45.0, 55.0, 40.0]],
        ...     "eta": [[0.9, -0.7, -0.5]],
        ...     "phi": [[0.2, -3.0, -0.5]],
        ...     "mass": [[0.0, 0.0, 0.0]],
        ...     "pdgId": [[-11, -13, 13]],
        ... })
        >>> neutrino = ak.zip({"pt": [38.0], "eta": [0.4], "phi": [2.7]})
        >>> bool(0 < wz.label(leptons, neutrino).LL[0] < 1)
        True
    """
    return _weights(amplitudes_of(WZ, order), leptons, neutrino, sqrt_s, at_threshold)


def predict_weights(
    leptons: Any,
    neutrino: Any,
    model: str | Path = "nlo",
    sqrt_s: float = DEFAULT_SQRT_S,
    *,
    at_threshold: bool = False,
) -> Any:
    """Compute the ratios of `label` quickly, with the model that `GenWZPol` uses.

    Args:
        leptons: For each event the W's lepton, ℓ⁺ and ℓ⁻, in GeV, or None. They need a `charge` or
            a `pdgId`.
        neutrino: For each event the generator's neutrino, with its pz or η.
        model: "nlo", "lo", or the path of an ONNX file.
        sqrt_s: The collision energy in GeV.
        at_threshold: Whether events below m(WZ) = M_W + M_Z get the value there.

    Returns:
        The same records as `label` does. The values are also None beyond the model's range.

    Example:
        >>> import awkward as ak
        >>> from coffea_pol import wz
        >>> leptons = ak.zip({
        ...     "pt": [[45.0, 55.0, 40.0]],
        ...     "eta": [[0.9, -0.7, -0.5]],
        ...     "phi": [[0.2, -3.0, -0.5]],
        ...     "mass": [[0.0, 0.0, 0.0]],
        ...     "pdgId": [[-11, -13, 13]],
        ... })
        >>> neutrino = ak.zip({"pt": [38.0], "eta": [0.4], "phi": [2.7]})
        >>> quick = wz.predict_weights(leptons, neutrino)
        >>> bool(abs(quick.LL[0] - wz.label(leptons, neutrino).LL[0]) < 0.01)
        True
    """
    return _weights(load_weight_model(model), leptons, neutrino, sqrt_s, at_threshold)


def features(
    leptons: Any, neutrino: Any, names: str | list[str], sqrt_s: float = DEFAULT_SQRT_S
) -> Any:
    """Compute kinematic features of three leptons and a neutrino.

    Args:
        leptons: For each event the W's lepton, ℓ⁺ and ℓ⁻, in GeV, or None. They need a `charge` or
            a `pdgId`.
        neutrino: For each event the generator's neutrino, or MET with the expected `nu_pz` as pz.
        names: One feature or several, from those of `docs/reference/features.md`.
        sqrt_s: The collision energy in GeV.

    Returns:
        Records with one field for each feature.

    Example:
        >>> import awkward as ak
        >>> from coffea_pol import wz
        >>> leptons = ak.zip({
        ...     "pt": [[45.0, 55.0, 40.0]],
        ...     "eta": [[0.9, -0.7, -0.5]],
        ...     "phi": [[0.2, -3.0, -0.5]],
        ...     "mass": [[0.0, 0.0, 0.0]],
        ...     "pdgId": [[-11, -13, 13]],
        ... })
        >>> neutrino = ak.zip({"pt": [38.0], "eta": [0.4], "phi": [2.7]})
        >>> wz.features(leptons, neutrino, ["m_wz", "cos_theta_star_w"]).fields
        ['m_wz', 'cos_theta_star_w']
    """
    wanted = [names] if isinstance(names, str) else names
    require_features(wanted, FEATURE_NAMES)

    def features_of(of_leptons: Any, of_neutrino: Any) -> ak.Array:
        given = with_user_neutrino(of_leptons, of_neutrino, sqrt_s)
        computed = WZFeatures(given.momenta, sqrt_s, charge=given.charge)
        return feature_records(computed, wanted, given.present)

    return on_partitions(features_of, leptons, neutrino)


class Processor(AnalysisProcessor):
    """Gives each dataset's cutflow, sums of weights and histograms, in coffea's `Runner`.

    Args:
        **options: The settings, as for `attach`. `electrons`, `muons`, `candidate`, `met`, `mask`
            and `weights` are functions of the events, and `hook` is one function that returns any
            of them in a dict.

    Example:
        >>> from coffea.nanoevents import NanoEventsFactory
        >>> from coffea_pol import wz
        >>> from coffea_pol.workflows.simulate import simulate_wz
        >>> _ = simulate_wz("sample.root", 200)
        >>> events = NanoEventsFactory.from_root({"sample.root": "Events"}).events()
        >>> totals = wz.Processor(process="qqWZ").process(events)
        >>> totals["events"]["events_read"]
        200
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(WZAnalysis, **options)
