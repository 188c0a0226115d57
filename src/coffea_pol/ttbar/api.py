"""The functions that `coffea_pol.ttbar` offers."""

from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import vector

from coffea_pol.core.columns import Status
from coffea_pol.core.kinematics import Array
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.inference.model import load_model
from coffea_pol.ttbar.analysis import TTbarAnalysis
from coffea_pol.ttbar.candidates import smear_candidates
from coffea_pol.ttbar.scores import TASK, score_columns
from coffea_pol.ttbar.user_input import Given, on_candidates


def attach(
    events: Any,
    *,
    electrons: Any = None,
    muons: Any = None,
    jets: Any = None,
    met: Any = None,
    mask: Any = None,
    weights: Any = None,
    **settings: Any,
) -> Any:
    """The same events, in order, with `TTPair` and, in simulation, `GenTTPair`.

    Your own objects replace the default identification; the kinematic cuts and the b tag still
    apply (`btag=False` if your jets are already tagged), and the index columns point into your
    arrays. Events where `mask` is false get a status. `settings` are those of
    `docs/configuration.md`.
    """
    leptons = {"electrons": electrons, "muons": muons}
    objects = {**leptons, "jets": jets, "met": met, "mask": mask, "weights": weights}
    return TTbarAnalysis(settings).attach(events, objects)


def predict(jets: Any, leptons: Any, met: Any, model: str | Path = "default") -> Any:
    """`score` and `status`, for two jets, the leptons ℓ⁺ and ℓ⁻, and MET, in GeV.

    `score` is the probability that the first jet goes with ℓ⁺, given that these are the b jets.
    """
    loaded = load_model(model, TASK)

    def scores_of(given: Given) -> ak.Array:
        columns = score_columns(loaded, given.candidates)
        columns.status[~given.present] = Status.NO_CANDIDATE
        return columns.to_awkward()

    return on_candidates(scores_of, jets, leptons, met)


def smear(jets: Any, leptons: Any, met: Any, seed: int = 0) -> tuple[Any, Any, Any]:
    """The arguments of `predict` after the paper's smearing. The leptons need a `pdgId`."""

    def smeared_of(arguments: Given) -> ak.Array:
        candidates, given, pair = arguments
        codes = np.zeros((len(given), 2), np.int32)
        codes[np.diff(pair.offsets) > 0] = np.nan_to_num(pair["pdgId"]).reshape(-1, 2)
        seen = smear_candidates(candidates, codes, seed)

        def vectors(p: Array, name: str, **more: Array) -> ak.Array:
            fields = dict(zip(("px", "py", "pz", "E"), np.moveaxis(p, -1, 0), strict=False))
            behavior = vector.backends.awkward.behavior
            return ak.mask(ak.zip(fields | more, with_name=name, behavior=behavior), given)

        parts = {
            "jets": vectors(seen.jets, "Momentum4D"),
            "leptons": vectors(seen.leptons, "Momentum4D", pdgId=codes),
            "met": vectors(seen.met, "Momentum2D"),
        }
        return ak.zip(parts, depth_limit=1)

    result = on_candidates(smeared_of, jets, leptons, met)
    return result["jets"], result["leptons"], result["met"]


class Processor(AnalysisProcessor):
    """The cutflow, sums of weights and histograms of each dataset, for coffea's `Runner`.

    `electrons`, `muons`, `jets`, `met`, `mask` and `weights` are functions of the events; `hook`
    is one function that returns any of them in a dict. The rest is as for `attach`.
    """

    analysis_type = TTbarAnalysis
