"""`GenZZPol`: the ratios of the generator's leptons, and the weights made from them."""

import math
import re
from dataclasses import dataclass

import numpy as np

from coffea_pol.core.analysis import Truth
from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Columns, Status
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.inference.model import Model
from coffea_pol.inputs.source import Source
from coffea_pol.physics.particles import ELECTRON, MUON, Particles, accept
from coffea_pol.zz import higher_orders, labels, sample_origin, selection
from coffea_pol.zz.constants import GLUON_PROCESSES, STATES
from coffea_pol.zz.gluon_fusion import GluonFusion
from coffea_pol.zz.ratios import Amplitudes, RatioSource
from coffea_pol.zz.scoring import Scored, score
from coffea_pol.zz.settings import Labels, ZZSettings
from coffea_pol.zz.shares import WEIGHT_FACTOR, Method

ORIGINS = {
    "nlo": "the amplitudes with recoil and one loop",
    "lo": "the Born amplitudes, summed over partons",
    "born": "the Born amplitudes for each event's own partons",
    "weights": "the file's polarised weights",
}
_WEIGHT_COLUMN = re.compile(r"interference|[LTU]{2}(_(?!error$)\w+)?")
_NO_CUT = (0.0, math.inf)


@dataclass(frozen=True, kw_only=True)
class ZZTruth(Truth):
    """The generator's candidates with their ratios, and where those came from.

    `process` is None if the file's own weights were read, and nothing states it.
    """

    scored: Scored
    label_origin: Labels
    process: str | None


def label_origin(source: Source, settings: ZZSettings) -> Labels:
    """Name the source of the labels. `truth` stands for the best one that the file has."""
    if settings.labels != "truth":
        return settings.labels
    if labels.has_weights(source.branches, settings):
        return "weights"
    return "born" if sample_origin.is_our_simulation(source) else "nlo"


def why_no_weights(source: Source, process: str | None, origin: Labels) -> str | None:
    """Say why the sample gets no `GenZZPol`. If the labels were asked for, that is an error."""
    cause = None
    if not source.simulated:
        cause = "the input is collision data, or has no generator weights."
    elif origin != "weights" and process is None:
        cause = sample_origin.why_unknown(source)
    if cause and origin != "model":
        raise InputError(f"{source.origin}: GenZZPol cannot be made: {cause}")
    return cause


def require_process(source: Source, process: str) -> None:
    """Refuse a sample which shows that it is not what it was stated to be."""
    if cause := sample_origin.contradiction(source, process):
        stated = sample_origin.DESCRIPTIONS[process]
        raise ConfigError(f"{source.origin}: the weights are for unpolarised {stated}, and {cause}")


def uses_gluon_amplitudes(process: str | None, origin: Labels) -> bool:
    """Tell whether the labels are those of gg → ZZ, for which there is one set of amplitudes."""
    return process in GLUON_PROCESSES and origin != "weights"


def prompt_leptons(source: Source, settings: ZZSettings, origin: Labels) -> list[Particles]:
    """Return the generator's electrons and muons from which these labels are made."""
    of_hard_process = origin in ("born", "weights") or not source.has_record("gen")
    from_lhe = source.level == "lhe" or (of_hard_process and source.has_record("lhe"))
    level = settings.truth_level or ("lhe" if from_lhe else "gen")
    return [source.generator_leptons(level, flavour, False) for flavour in (ELECTRON, MUON)]


def label_events(
    source: Source, settings: ZZSettings, process: str | None, origin: Labels, model: Model
) -> Scored:
    """Label every event, whatever the cuts and the mask, since events migrate into a selection."""
    leptons = accept(prompt_leptons(source, settings, origin), [_NO_CUT, _NO_CUT])
    candidates = selection.best_candidates(leptons)
    cutflow = Cutflow(source.count)
    cutflow.require("finite input", ~leptons.bad, Status.BAD_INPUT)
    cutflow.require("two pairs", candidates.channel >= 0)
    ratios: RatioSource
    if uses_gluon_amplitudes(process, origin):
        ratios = GluonFusion(str(process))
    elif origin == "model":
        ratios = model
    else:
        ratios = _exact_ratios(source, settings, origin, cutflow)
    return score(source, leptons, candidates, cutflow, ratios, at_threshold=origin == "weights")


def _exact_ratios(
    source: Source, settings: ZZSettings, origin: Labels, cutflow: Cutflow
) -> RatioSource:
    """Make the source of labels, and cut the events that it cannot label."""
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
        cutflow.require("a quark pair", labels.is_quark_pair(partons))
        return labels.OwnPartons(partons[cutflow.alive, 0])
    return Amplitudes("lo" if origin == "lo" else "nlo")


def _has_one_loop(origin: Labels, model: Model) -> bool:
    """Tell whether labels of q q̄ → ZZ are known to have the one-loop factor.

    A model that learned from events has whatever their labels had, which is not known.
    """
    if origin == "model":
        return bool(model.card.recipe.get("order") == "nlo")
    return origin == "nlo"


def method_of(process: str | None, origin: Labels, model: Model) -> Method | None:
    """Name the kind of the labels, if its uncertainties are known."""
    if uses_gluon_amplitudes(process, origin):
        return "gluon fusion"
    return "nlo" if _has_one_loop(origin, model) else None


def require_nlo(source: Source, origin: Labels, model: Model) -> None:
    """Refuse the higher orders for labels that lack the order below them, or may."""
    if _has_one_loop(origin, model):
        return
    if origin == "model":
        described = f"the model {model.card.name}"
        is_known = model.card.recipe.get("order") == "lo"
    else:
        described = ORIGINS[origin]
        is_known = origin != "weights"
    accuracy = "at leading order" if is_known else "at an order that is not known"
    raise ConfigError(
        f"{source.origin}: higher_orders corrects ratios of NLO accuracy, but GenZZPol comes from "
        f"{described}, {accuracy}. Use the labels nlo or the model default, or leave it out."
    )


def with_higher_orders(scored: Scored) -> Scored:
    """Correct the states' ratios to NNLO QCD and NLO electroweak accuracy.

    The interference stays, so the five no longer sum to 1. A further column holds their sum.
    """
    columns = scored.columns
    before = np.array([columns.values[state] for state in STATES], float)
    after = higher_orders.corrected(before, scored.features, scored.rows)
    changed = dict(zip(STATES, after, strict=True))
    changed[WEIGHT_FACTOR] = higher_orders.weight_factor(before, after)
    values = columns.values | {name: each.astype(np.float32) for name, each in changed.items()}
    return scored._replace(columns=Columns(columns.status, values, columns.always))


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
