"""`GenZZPol`: the ratios of the generator's four leptons."""

import math

import numpy as np

from coffea_pol.core.columns import Columns, Status
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.core.errors import ConfigError
from coffea_pol.diboson.constants import STATES
from coffea_pol.diboson.ratios import RatioSource
from coffea_pol.diboson.scoring import Scored
from coffea_pol.diboson.settings import Labels
from coffea_pol.diboson.shares import WEIGHT_FACTOR
from coffea_pol.diboson.truth import ORIGINS, has_one_loop, ratio_source, truth_level
from coffea_pol.inference.model import Model
from coffea_pol.inputs.source import Source
from coffea_pol.physics.particles import ELECTRON, MUON, Particles, accept
from coffea_pol.zz import higher_orders, selection
from coffea_pol.zz.constants import GLUON_PROCESSES
from coffea_pol.zz.gluon_fusion import GluonFusion
from coffea_pol.zz.pair import ZZ
from coffea_pol.zz.scoring import score
from coffea_pol.zz.settings import ZZSettings

_NO_CUT = (0.0, math.inf)


def uses_gluon_amplitudes(process: str | None, origin: Labels) -> bool:
    """Tell whether the labels are those of gg → ZZ, for which there is one set of amplitudes."""
    return process in GLUON_PROCESSES and origin != "weights"


def prompt_leptons(source: Source, settings: ZZSettings) -> list[Particles]:
    """Return the generator's electrons and muons from which the labels are made."""
    level = truth_level(source, settings)
    return [source.generator_leptons(level, flavour, False) for flavour in (ELECTRON, MUON)]


def label_events(
    source: Source, settings: ZZSettings, process: str | None, origin: Labels, model: Model
) -> Scored:
    """Label every event, whatever the cuts and the mask, since events migrate into a selection."""
    leptons = accept(prompt_leptons(source, settings), [_NO_CUT, _NO_CUT])
    candidates = selection.best_candidates(leptons)
    cutflow = Cutflow(source.count)
    cutflow.require("finite input", ~leptons.bad, Status.BAD_INPUT)
    cutflow.require("two pairs", candidates.channel >= 0)
    ratios: RatioSource
    if uses_gluon_amplitudes(process, origin):
        ratios = GluonFusion(str(process))
    else:
        ratios = ratio_source(ZZ, source, settings, model, cutflow)
    return score(source, leptons, candidates, cutflow, ratios, at_threshold=origin == "weights")


def require_nlo(source: Source, origin: Labels, model: Model) -> None:
    """Refuse the higher orders for labels that lack the order below them, or may."""
    if has_one_loop(origin, model):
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
