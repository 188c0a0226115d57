"""The labels of the generator's leptons: where they come from, and the weights made from them."""

import re
from dataclasses import dataclass

import numpy as np

from coffea_pol.core.analysis import Truth
from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Columns, Status
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.core.errors import InputError
from coffea_pol.diboson import labels
from coffea_pol.diboson.pair import BosonPair
from coffea_pol.diboson.ratios import Amplitudes, RatioSource
from coffea_pol.diboson.sample_origin import is_our_simulation
from coffea_pol.diboson.scoring import Scored
from coffea_pol.diboson.settings import Labels, PairSettings
from coffea_pol.inference.model import Model
from coffea_pol.inputs.source import Source

ORIGINS = {
    "nlo": "the amplitudes with recoil and one loop",
    "lo": "the Born amplitudes, summed over partons",
    "born": "the Born amplitudes for each event's own partons",
    "weights": "the file's polarised weights",
}
_WEIGHT_COLUMN = re.compile(r"interference|[LTU]{2}(_(?!error$)\w+)?")


@dataclass(frozen=True, kw_only=True)
class PairTruth(Truth):
    """The generator's candidates with their ratios, and where those came from.

    `process` is None if the file's own weights were read, and nothing states it.
    """

    scored: Scored
    label_origin: Labels
    process: str | None


def label_origin(source: Source, settings: PairSettings) -> Labels:
    """Name the source of the labels. `truth` stands for the best one that the file has."""
    if settings.labels != "truth":
        return settings.labels
    if labels.has_weights(source.branches, settings):
        return "weights"
    return "born" if is_our_simulation(source) and source.has_record("lhe") else "nlo"


def truth_level(source: Source, settings: PairSettings) -> str:
    """Name the generator's record from which the labels are made."""
    is_of_hard_process = label_origin(source, settings) in ("born", "weights")
    prefers_lhe = is_of_hard_process or not source.has_record("gen")
    from_lhe = source.level == "lhe" or (prefers_lhe and source.has_partons("lhe"))
    return settings.truth_level or ("lhe" if from_lhe else "gen")


def ratio_source(
    pair: BosonPair,
    source: Source,
    settings: PairSettings,
    model: Model,
    cutflow: Cutflow,
    charge: Array | int = 0,
) -> RatioSource:
    """Make the source of labels, and cut the events that it cannot label.

    `charge` is the bosons' total charge in every event.
    """
    origin = label_origin(source, settings)
    if origin == "model":
        return model
    if origin == "weights":
        ratios = labels.ratios_of_weights(source.branches, settings)
        cutflow.require("weights", np.isfinite(sum(ratios.values())), Status.BAD_INPUT)
        return labels.GivenRatios({name: ratio[cutflow.alive] for name, ratio in ratios.items()})
    if origin == "born":
        partons = source.incoming_partons()
        if partons is None:
            raise InputError(
                f"{source.origin}: the labels `born` need the incoming partons, in "
                "LHEPart_incomingpz or Generator_id1. The labels `lo` sum over them."
            )
        cutflow.require("a quark pair", labels.is_quark_pair(partons, charge))
        return labels.OwnPartons(pair, partons[cutflow.alive, 0])
    return Amplitudes(pair, "lo" if origin == "lo" else "nlo")


def has_one_loop(origin: Labels, model: Model) -> bool:
    """Tell whether labels from quarks are known to have the one-loop factor.

    A model that learned from events has whatever their labels had, which is not known.
    """
    if origin == "model":
        return bool(model.card.recipe.get("order") == "nlo")
    return origin == "nlo"


def state_weights(truth: Columns, selected: Array) -> dict[str, Array]:
    """Return each state's factor on the weight of the selected events.

    With `other`, the events that have no label, LL, LT, TL, TT and the interference sum to 1,
    or with the higher orders to the event's `weight_factor`.
    """
    labelled = truth.good[selected]
    among_labelled = np.flatnonzero(selected[truth.good])
    weights = {}
    for name in filter(_WEIGHT_COLUMN.fullmatch, truth.values):
        weights[name] = np.zeros(len(labelled))
        weights[name][labelled] = truth.values[name][among_labelled]
    for name in weights:
        if "_" in name and not name.startswith("UU"):  # a ratio under a scale variation
            weights[name] *= weights[f"UU{name[2:]}"]
    weights["other"] = ~labelled
    if "LT" in weights and "TL" in weights:
        weights["LT+TL"] = weights["LT"] + weights["TL"]
    return weights
