"""`WZPol`: the expected ratios and neutrino of three leptons and the missing momentum."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Columns
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.diboson.candidates import ChosenLeptons, index_columns, momenta_of
from coffea_pol.diboson.ratios import model_columns
from coffea_pol.diboson.scoring import Scored, scored_candidates
from coffea_pol.inference.model import Model
from coffea_pol.inputs.source import Source
from coffea_pol.physics.kinematics import on_shell
from coffea_pol.physics.particles import Accepted
from coffea_pol.wz import selection
from coffea_pol.wz.constants import CHANNELS, LEPTONS
from coffea_pol.wz.observables import WZFeatures, with_neutrino
from coffea_pol.wz.visible import VisibleFeatures

_STORED_FEATURES = ("m_z", "mt_w", "m_wz", "cos_theta_star_w", "cos_theta_star_z")


def is_one_flavour(channel: Array) -> Array:
    """Mark the channels in which either of two leptons may be the W's."""
    return (channel == CHANNELS.index("eee")) | (channel == CHANNELS.index("mumumu"))


def expectations(
    model: Model,
    leptons: Array,
    met: Array,
    charge: Array,
    has_one_flavour: Array,
    sqrt_s: Array | float,
) -> Columns:
    """Compute the model's columns. The other arguments are those of `VisibleFeatures`."""
    is_finite = np.isfinite(np.einsum("nlc->n", leptons) + met[:, 0] + met[:, 1] + charge)
    features = VisibleFeatures(leptons, met, charge, has_one_flavour, sqrt_s)
    return model_columns(model, features, is_finite)


def score(
    source: Source,
    leptons: Accepted,
    candidates: ChosenLeptons,
    met: Array,
    cutflow: Cutflow,
    model: Model,
) -> Scored:
    """Score the events that are alive in the cutflow, and add that step to it.

    Their features are those of a neutrino with the missing momentum and the expected pz.
    """
    passed = np.flatnonzero(cutflow.alive)
    rows = candidates.rows.take(passed, axis=0)
    momenta = momenta_of(leptons.rows, rows)
    charge = selection.charges(leptons, rows)
    channel = candidates.channel[passed]
    sqrt_s = source.sqrt_s[passed]
    met = met[passed]
    columns = expectations(model, momenta, met, charge, is_one_flavour(channel), sqrt_s)

    pz = np.zeros(len(passed))
    pz[columns.good] = columns.values["nu_pz"]
    neutrino = on_shell(np.column_stack([met, pz]), 0.0)
    features = WZFeatures(with_neutrino(momenta, neutrino), sqrt_s, charge=charge.astype(float))
    further = {"charge": charge, "channel": channel, **index_columns(leptons, rows, LEPTONS)}
    return scored_candidates(source, cutflow, columns, features, _STORED_FEATURES, further)
