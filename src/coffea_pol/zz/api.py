"""The functions that `coffea_pol.zz` offers."""

from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import vector

from coffea_pol.core.analysis import Objects, with_objects
from coffea_pol.core.columns import Columns, Status
from coffea_pol.core.errors import ConfigError
from coffea_pol.core.lazy import on_partitions
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.core.settings import DEFAULT_SQRT_S, Settings
from coffea_pol.inference.model import load_model
from coffea_pol.inputs.units import require_gev
from coffea_pol.inputs.user_arrays import UserCollection
from coffea_pol.physics.kinematics import transverse_momenta
from coffea_pol.physics.particles import PDG_ID
from coffea_pol.zz.analysis import ZZAnalysis
from coffea_pol.zz.observables import COMPONENTS, FEATURE_NAMES, FEATURE_SETS, Features
from coffea_pol.zz.ratios import TASK, Amplitudes, Order, RatioSource, ratio_columns

# Events whose features are held at once. Fresh memory for more costs as much as computing them.
_BATCH = 2**15


def attach(
    events: Any,
    *,
    electrons: Any = None,
    muons: Any = None,
    mask: Any = None,
    weights: Any = None,
    **settings: Any,
) -> Any:
    """The same events, in order, with `ZZPol` and, for q q̄ → ZZ simulation, `GenZZPol`.

    Your own `electrons` and `muons` replace the default identification; the kinematic cuts still
    apply, and the index columns point into your arrays. Events where `mask` is false get a
    status. `settings` are those of `docs/configuration.md`: `model`, `process`, `sqrt_s`, `cuts`…
    """
    objects = {"electrons": electrons, "muons": muons, "mask": mask, "weights": weights}
    return ZZAnalysis(settings).attach(events, objects)


def select(
    events: Any, *, electrons: Any = None, muons: Any = None, mask: Any = None, **settings: Any
) -> Any:
    """The leptons ℓ₁⁺, ℓ₁⁻, ℓ₂⁺, ℓ₂⁻ that `attach` would score; None where the cuts fail."""
    analysis = ZZAnalysis(settings)

    def leptons_of(chunk: ak.Array, objects: Objects) -> ak.Array:
        source = analysis.reader.open(chunk, objects)
        leptons, candidates, cutflow = analysis.selected(source, source.leptons())
        rows = leptons.rows[candidates.rows[cutflow.alive]]
        fields = {name: rows[..., i] for i, name in enumerate(COMPONENTS)}
        vectors = ak.zip(
            {**fields, "pdgId": rows[..., PDG_ID].astype(np.int32)},
            with_name="Momentum4D",
            behavior=vector.backends.awkward.behavior,
        )
        return vectors[ak.mask(np.cumsum(cutflow.alive) - 1, cutflow.alive)]

    return with_objects(leptons_of, events, {"electrons": electrons, "muons": muons, "mask": mask})


def _momenta(leptons: Any, sqrt_s: float) -> tuple[np.ndarray, np.ndarray]:
    collection = UserCollection(ak.Array(leptons), "leptons")
    momenta, given = collection.groups(4)
    collection.check_charges([1, -1, 1, -1])
    collection.check_pairs()
    require_gev(transverse_momenta(momenta), max(sqrt_s, DEFAULT_SQRT_S), "the leptons")
    return momenta, given


def _ratios(source: RatioSource, leptons: Any, sqrt_s: float, at_threshold: bool) -> Any:
    Settings.parse({"sqrt_s": sqrt_s})

    def ratios_of(partition: Any) -> ak.Array:
        momenta, given = _momenta(partition, sqrt_s)
        batches = (
            Features(p, sqrt_s) for p in np.split(momenta, range(_BATCH, len(given), _BATCH))
        )
        columns = Columns.joined(
            [ratio_columns(source, f, at_threshold=at_threshold) for f in batches]
        )
        columns.status[~given] = Status.NO_CANDIDATE
        return columns.to_awkward()

    return on_partitions(ratios_of, leptons)


def predict(
    leptons: Any,
    model: str | Path = "default",
    sqrt_s: float = DEFAULT_SQRT_S,
    *,
    at_threshold: bool = False,
) -> Any:
    """LL, LT, TL, TT, interference and status from a model, for ℓ₁⁺, ℓ₁⁻, ℓ₂⁺, ℓ₂⁻ in GeV.

    The values are None beyond the model's range, and below m4l = 2 M_Z. With `at_threshold` the
    latter get the value at 2 M_Z, as `ZZPol` does.
    """
    return _ratios(load_model(model, TASK), leptons, sqrt_s, at_threshold)


def label(
    leptons: Any,
    order: Order = "nlo",
    sqrt_s: float = DEFAULT_SQRT_S,
    *,
    at_threshold: bool = False,
) -> Any:
    """As `predict`, but exact: from the Born amplitudes, or with recoil and one loop."""
    if order not in ("lo", "nlo"):
        raise ConfigError(f'order must be "lo" or "nlo", not {order!r}')
    return _ratios(Amplitudes(order), leptons, sqrt_s, at_threshold)


def features(leptons: Any, names: str | list[str] = "eq24", sqrt_s: float = DEFAULT_SQRT_S) -> Any:
    """The paper's feature set "eq23", "eq24" or "eq27", or a list of features by name."""
    wanted = FEATURE_SETS.get(names, (names,)) if isinstance(names, str) else names
    if unknown := [name for name in wanted if name not in FEATURE_NAMES]:
        choices = ", ".join((*FEATURE_SETS, *FEATURE_NAMES))
        raise ConfigError(f"no feature {unknown[0]!r}; there are: {choices}")

    def features_of(partition: Any) -> ak.Array:
        momenta, given = _momenta(partition, sqrt_s)
        known = Features(momenta, sqrt_s)
        return ak.zip({name: ak.mask(np.array(known[name]), given) for name in wanted})

    return on_partitions(features_of, leptons)


class Processor(AnalysisProcessor):
    """The cutflow, sums of weights and histograms of each dataset, for coffea's `Runner`.

    `electrons`, `muons`, `mask` and `weights` are functions of the events; `hook` is one function
    that returns any of them in a dict. The rest is as for `attach`.
    """

    analysis_type = ZZAnalysis
