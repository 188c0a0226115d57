"""The ratios and the other output columns of ZZ candidates."""

import numpy as np

from coffea_pol.core.cutflow import Cutflow
from coffea_pol.diboson.candidates import ChosenLeptons, index_columns, momenta_of
from coffea_pol.diboson.ratios import RatioSource, ratio_columns
from coffea_pol.diboson.scoring import Scored, scored_candidates
from coffea_pol.inputs.source import Source
from coffea_pol.physics.particles import Accepted
from coffea_pol.zz.observables import LEPTONS, ZZFeatures

_STORED_FEATURES = ("m_z1", "m_z2", "m4l", "cos_theta_star_1", "cos_theta_star_2")


def score(
    source: Source,
    leptons: Accepted,
    candidates: ChosenLeptons,
    cutflow: Cutflow,
    ratio_source: RatioSource,
    *,
    at_threshold: bool,
) -> Scored:
    """Give ratios to the events that are alive in the cutflow, and add that step to it."""
    passed = np.flatnonzero(cutflow.alive)
    rows = candidates.rows.take(passed, axis=0)
    features = ZZFeatures(momenta_of(leptons.rows, rows), source.sqrt_s[passed])
    ratios = ratio_columns(ratio_source, features, at_threshold=at_threshold)
    further = {"channel": candidates.channel[passed], **index_columns(leptons, rows, LEPTONS)}
    return scored_candidates(source, cutflow, ratios, features, _STORED_FEATURES, further)
