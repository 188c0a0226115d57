"""The functions that `coffea_pol.zz` offers."""

from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from coffea_pol.core.columns import Columns, Status
from coffea_pol.core.errors import ConfigError
from coffea_pol.core.lazy import on_partitions
from coffea_pol.core.objects import Objects, as_arrays, with_objects
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.core.settings import DEFAULT_SQRT_S, Settings
from coffea_pol.diboson import user_input
from coffea_pol.diboson.candidates import selected_vectors
from coffea_pol.diboson.ratios import Order, RatioSource, ratio_columns
from coffea_pol.inference.model import load_model
from coffea_pol.inputs.units import require_gev
from coffea_pol.inputs.user_arrays import UserCollection
from coffea_pol.physics.kinematics import transverse_momenta
from coffea_pol.zz.analysis import ZZAnalysis
from coffea_pol.zz.constants import CHANNELS, GLUON_PROCESSES, PROCESSES, QUARK_PAIR
from coffea_pol.zz.gluon_fusion import GluonFusion
from coffea_pol.zz.observables import FEATURE_NAMES, FEATURE_SETS, TASK, ZZFeatures
from coffea_pol.zz.pair import ZZ
from coffea_pol.zz.settings import ProcessName

__all__ = ["CHANNELS", "Processor", "Status", "attach", "features", "label", "predict", "select"]


def attach(
    events: Any,
    *,
    electrons: Any = None,
    muons: Any = None,
    candidate: Any = None,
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
        candidate: Your own four leptons for each event, or None: Z₁'s two and then Z₂'s, with
            their `pdgId`. They are scored as given, with no pairing and no cuts.
        mask: Events where it is false are not selected.
        weights: Your corrections to the event weight, or coffea's `Weights` as the whole weight.
        name: Such as "ScaleUp", to add `ZZPol_ScaleUp` beside other sets. `GenZZPol_ScaleUp` is
            made only if this call sets `process`, `labels`, `weight_model` or `higher_orders`.
        **settings: Those of `docs/reference/settings.md`, such as `model`, `process` and `cuts`.
            `process` is "qqZZ", "ggZZ" or "ggZZ_continuum", and decides `GenZZPol` alone.

    Returns:
        The same events, in order, with `ZZPol` and, if the process is known, `GenZZPol`. An
        event without a candidate has None for each value, and a `status` that says why.

    Example:
        >>> from coffea.nanoevents import NanoEventsFactory
        >>> from coffea_pol import zz
        >>> from coffea_pol.workflows.simulate import simulate_zz
        >>> _ = simulate_zz("sample.root", 200)
        >>> events = NanoEventsFactory.from_root({"sample.root": "Events"}).events()
        >>> events = zz.attach(events, process="qqZZ")
        >>> longitudinal_weight = events.genWeight * events.GenZZPol.LL
        >>> len(longitudinal_weight)
        200
    """
    leptons = {"electrons": electrons, "muons": muons, "candidate": candidate}
    return ZZAnalysis(settings).attach(events, {**leptons, "mask": mask, "weights": weights}, name)


def select(
    events: Any,
    *,
    electrons: Any = None,
    muons: Any = None,
    candidate: Any = None,
    mask: Any = None,
    **settings: Any,
) -> Any:
    """Find the four leptons that `attach` would score.

    Args:
        events: NanoEvents or a flat table, as an eager, virtual or dask-awkward array.
        electrons: Your own electrons, in place of the file's identified ones. The kinematic cuts
            still apply, and the index columns point into your array.
        muons: Your own muons, likewise.
        candidate: Your own four leptons, as for `attach`. Each pair's ℓ⁺ is put first.
        mask: Events where it is false are not selected.
        **settings: Those of `docs/reference/settings.md`, such as `cuts`.

    Returns:
        For each event the vectors of ℓ₁⁺, ℓ₁⁻, ℓ₂⁺ and ℓ₂⁻ with their `pdgId`, or None if it
        fails the cuts.

    Example:
        >>> from coffea.nanoevents import NanoEventsFactory
        >>> from coffea_pol import zz
        >>> from coffea_pol.workflows.simulate import simulate_zz
        >>> _ = simulate_zz("sample.root", 200)
        >>> events = NanoEventsFactory.from_root({"sample.root": "Events"}).events()
        >>> import awkward as ak
        >>> ak.drop_none(zz.select(events))[0].pdgId.tolist()
        [-11, 11, -13, 13]
    """
    analysis = ZZAnalysis(settings)

    def leptons_of(chunk: ak.Array, objects: Objects) -> ak.Array:
        source = analysis.reader.open(chunk, objects)
        leptons, candidates, cutflow = analysis.select(source)
        return selected_vectors(leptons, candidates, cutflow.alive)

    objects = {"electrons": electrons, "muons": muons, "candidate": candidate, "mask": mask}
    return with_objects(leptons_of, events, as_arrays(objects))


def _momenta(leptons: Any, sqrt_s: float) -> tuple[np.ndarray, np.ndarray]:
    """Check the user's leptons, and return their momenta and a mask of the events with four."""
    collection = UserCollection(ak.Array(leptons), "leptons")
    momenta, present = collection.groups(4)
    collection.check_charges([1, -1, 1, -1])
    collection.check_pairs()
    require_gev(transverse_momenta(momenta), max(sqrt_s, DEFAULT_SQRT_S), "the leptons")
    return momenta, present


def _of_process(process: str, of_quark_pair: RatioSource) -> RatioSource:
    """Choose between a source of the ratios of q q̄ → ZZ and the amplitudes of gg → ZZ."""
    if process in GLUON_PROCESSES:
        return GluonFusion(process)
    if process != QUARK_PAIR:
        raise ConfigError(f"process must be one of {', '.join(PROCESSES)}; not {process!r}")
    return of_quark_pair


def _ratios(source: RatioSource, leptons: Any, sqrt_s: float, at_threshold: bool) -> Any:
    """Compute the ratios of the user's leptons, a batch at a time."""
    Settings.parse({"sqrt_s": sqrt_s})

    def ratios_of(partition: Any) -> ak.Array:
        momenta, present = _momenta(partition, sqrt_s)

        def columns_of(batch: slice) -> Columns:
            features = ZZFeatures(momenta[batch], sqrt_s)
            return ratio_columns(source, features, at_threshold=at_threshold)

        return user_input.in_batches(columns_of, present)

    return on_partitions(ratios_of, leptons)


def predict(
    leptons: Any,
    model: str | Path = "default",
    sqrt_s: float = DEFAULT_SQRT_S,
    *,
    process: ProcessName = "qqZZ",
    at_threshold: bool = False,
) -> Any:
    """Compute the polarisation ratios of four leptons with a model.

    Args:
        leptons: For each event ℓ₁⁺, ℓ₁⁻, ℓ₂⁺ and ℓ₂⁻, in GeV, or None.
        model: A shipped model's name, or the path of an ONNX file.
        sqrt_s: The collision energy in GeV.
        process: "qqZZ", or gg → ZZ with ("ggZZ") or without ("ggZZ_continuum") the Higgs boson.
            Those two need no model, and give what `label` does. `ZZPol` is always "qqZZ".
        at_threshold: Whether events below m4l = 2 M_Z get the value at 2 M_Z, as in `ZZPol`.

    Returns:
        Records of `LL`, `LT`, `TL`, `TT`, `interference` and `status`. The values are None beyond
        the model's range, and by default below 2 M_Z.

    Example:
        >>> import awkward as ak
        >>> from coffea_pol import zz
        >>> leptons = ak.zip({
        ...     "pt": [[60.0, 35.0, 55.0, 40.0]],
        ...     "eta": [[0.9, 0.4, -0.7, -0.5]],
        ...     "phi": [[0.2, 2.7, -3.0, -0.5]],
        ...     "mass": [[0.0, 0.0, 0.0, 0.0]],
        ... })
        >>> ratios = zz.predict(leptons)
        >>> bool(0 < ratios.LL[0] < 1)
        True
    """
    source = _of_process(process, load_model(model, TASK))
    return _ratios(source, leptons, sqrt_s, at_threshold)


def label(
    leptons: Any,
    order: Order = "nlo",
    sqrt_s: float = DEFAULT_SQRT_S,
    *,
    process: ProcessName = "qqZZ",
    at_threshold: bool = False,
) -> Any:
    """Compute the polarisation ratios of four leptons exactly, from the amplitudes.

    Args:
        leptons: For each event ℓ₁⁺, ℓ₁⁻, ℓ₂⁺ and ℓ₂⁻, in GeV, or None.
        order: "lo" for the Born amplitudes, or "nlo" for those with recoil and one loop.
        sqrt_s: The collision energy in GeV.
        process: "qqZZ", or gg → ZZ with ("ggZZ") or without ("ggZZ_continuum") the Higgs boson.
            Those two have one set of loop amplitudes, whatever the `order`.
        at_threshold: Whether events below m4l = 2 M_Z get the value at 2 M_Z.

    Returns:
        The same records as `predict` does.

    Example:
        >>> import awkward as ak
        >>> from coffea_pol import zz
        >>> leptons = ak.zip({
        ...     "pt": [[60.0, 35.0, 55.0, 40.0]],
        ...     "eta": [[0.9, 0.4, -0.7, -0.5]],
        ...     "phi": [[0.2, 2.7, -3.0, -0.5]],
        ...     "mass": [[0.0, 0.0, 0.0, 0.0]],
        ... })
        >>> exact = zz.label(leptons)
        >>> bool(abs(exact.LL[0] - zz.predict(leptons).LL[0]) < 0.01)
        True
    """
    source = _of_process(process, user_input.amplitudes_of(ZZ, order))
    return _ratios(source, leptons, sqrt_s, at_threshold)


def features(leptons: Any, names: str | list[str] = "eq24", sqrt_s: float = DEFAULT_SQRT_S) -> Any:
    """Compute kinematic features of four leptons.

    Args:
        leptons: For each event ℓ₁⁺, ℓ₁⁻, ℓ₂⁺ and ℓ₂⁻, in GeV, or None.
        names: The ZZ paper's feature set "eq23", "eq24" or "eq27", or features by name.
        sqrt_s: The collision energy in GeV.

    Returns:
        Records with one field for each feature.

    Example:
        >>> import awkward as ak
        >>> from coffea_pol import zz
        >>> leptons = ak.zip({
        ...     "pt": [[60.0, 35.0, 55.0, 40.0]],
        ...     "eta": [[0.9, 0.4, -0.7, -0.5]],
        ...     "phi": [[0.2, 2.7, -3.0, -0.5]],
        ...     "mass": [[0.0, 0.0, 0.0, 0.0]],
        ... })
        >>> zz.features(leptons, ["m4l", "cos_theta_star_1"]).fields
        ['m4l', 'cos_theta_star_1']
    """
    wanted = FEATURE_SETS.get(names, (names,)) if isinstance(names, str) else names
    user_input.require_features(wanted, FEATURE_NAMES, sets=FEATURE_SETS)

    def features_of(partition: Any) -> ak.Array:
        momenta, present = _momenta(partition, sqrt_s)
        return user_input.feature_records(ZZFeatures(momenta, sqrt_s), wanted, present)

    return on_partitions(features_of, leptons)


class Processor(AnalysisProcessor):
    """Gives each dataset's cutflow, sums of weights and histograms, in coffea's `Runner`.

    Args:
        **options: The settings, as for `attach`. `electrons`, `muons`, `candidate`, `mask` and
            `weights` are functions of the events, and `hook` is one function that returns any of
            them in a dict.

    Example:
        >>> from coffea.nanoevents import NanoEventsFactory
        >>> from coffea_pol import zz
        >>> from coffea_pol.workflows.simulate import simulate_zz
        >>> _ = simulate_zz("sample.root", 200)
        >>> events = NanoEventsFactory.from_root({"sample.root": "Events"}).events()
        >>> totals = zz.Processor(process="qqZZ").process(events)
        >>> totals["events"]["events_read"]
        200
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(ZZAnalysis, **options)
