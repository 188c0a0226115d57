"""Generated events with a rough imitation of showers and detectors, to start a training with.

They cost a thousandth of a showered event, and teach the networks the kinematics. The numbers here
need only be roughly right: the training on showered events corrects them.
"""

from dataclasses import dataclass, replace

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.particles import ELECTRON, MUON
from coffea_pol.physics.resolution import smeared
from coffea_pol.ttbar.candidates import Candidates
from coffea_pol.ttbar.constants import M_BOTTOM
from coffea_pol.ttbar.jet_pairs import CONTEXT, HT_OFFSET, PT_CUTS, JetPairs
from coffea_pol.ttbar.model_inputs.top_features import Hypotheses

# The rows of an event of partons, as in a parton table.
_QUARKS, _LEPTONS, _NEUTRINOS = slice(0, 2), slice(2, 4), slice(4, 6)
_JET = np.array(5)
_ETA_MAX = 2.5
_FORWARD_ETA_MAX = 4.7
_LEPTON_PT_MIN = 10.0
# The least ΔR between a jet and a lepton.
_SEPARATION = 0.4
# The median pT of the top pair, in GeV.
_RECOIL = 40.0
# Of the events in which another jet stands in for a lost b jet, this share is kept.
_LOST_SHARE = 0.5


@dataclass(frozen=True, kw_only=True)
class RoughEvents:
    """Events with one pair of jets each, its true hypothesis, and the true tops and leptons."""

    pairs: JetPairs
    hypotheses: Hypotheses
    tops: Array
    leptons: Array


def _accepted(momenta: Array, pt_min: Array | float, eta_max: Array | float = _ETA_MAX) -> Array:
    """Mark the momenta that pass cuts on pT and |η|."""
    pt = kin.transverse_momenta(momenta)
    return (pt > pt_min) & (np.abs(momenta[..., 2]) < pt * np.sinh(eta_max))


def _apart(jets: Array, leptons: Array) -> Array:
    """Mark the events in which each jet is clear of both leptons."""
    delta_eta = kin.pseudorapidities(jets)[:, None] - kin.pseudorapidities(leptons)[..., None]
    delta_phi = np.abs(kin.azimuths(jets)[:, None] - kin.azimuths(leptons)[..., None])
    distance2 = delta_eta**2 + np.minimum(delta_phi, 2 * np.pi - delta_phi) ** 2
    return distance2.min(axis=(1, 2)) > _SEPARATION**2


def worth_keeping(partons: Array) -> Array:
    """Mark the events whose leptons could pass the cuts after a recoil."""
    return np.logical_and(*_accepted(partons[:, _LEPTONS], _LEPTON_PT_MIN / 2).T)


def _events(partons: Array, pairs: JetPairs, lost: Array, keep: Array) -> RoughEvents:
    """Keep some events. A pair with a wrong jet is put in the order of the smaller m_bℓ."""
    pairs = pairs.of_events(keep)
    partons = partons[keep]
    jets, leptons = pairs.candidates.jets, pairs.candidates.leptons
    given, other = (kin.masses(order + leptons).sum(axis=1) for order in (jets, jets[:, ::-1]))
    return RoughEvents(
        pairs=pairs,
        hypotheses=Hypotheses(
            row=pairs.first, reverse=lost[keep] & (other < given), lost=lost[keep]
        ),
        tops=partons[:, _QUARKS] + partons[:, _LEPTONS] + partons[:, _NEUTRINOS],
        leptons=partons[:, _LEPTONS],
    )


def _measured_leptons(leptons: Array, width: Array | float, rng: np.random.Generator) -> Array:
    """Smear leptons by a multiple of the paper's resolutions."""
    flavours = np.where(rng.random(leptons.shape[:2]) < 0.5, ELECTRON, MUON)
    return smeared(leptons, flavours, width * rng.normal(size=flavours.shape))


def as_quarks(partons: Array, rng: np.random.Generator) -> RoughEvents:
    """Imitate a hard process. Half of the events recoil, and half have the paper's smearing."""
    count = len(partons)
    partons = partons.copy()
    recoiling = rng.random(count) < 0.5
    partons[recoiling] = kin.with_recoil(partons[recoiling], _RECOIL / 2, rng)
    width = rng.integers(2, size=(count, 1))
    jets = smeared(partons[:, _QUARKS], _JET, width * rng.normal(size=(count, 2)))
    leptons = _measured_leptons(partons[:, _LEPTONS], width, rng)
    met = (partons.sum(axis=1) - (jets + leptons).sum(axis=1))[:, :2]
    pairs = JetPairs.of_two(Candidates(jets=jets, leptons=leptons, met=met), quarks=True)
    accepted = _accepted(jets, PT_CUTS[0]) & _accepted(leptons, _LEPTON_PT_MIN)
    return _events(partons, pairs, np.zeros(count, bool), accepted[:, 0] & accepted[:, 1])


def _b_jets(quarks: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Turn b quarks into measured jets, and return also the momentum that MET then gains."""
    count = len(quarks)
    shape = count, 2, 1
    momentum = quarks[..., :3]
    # Radiation out of the cone is seen elsewhere, and a neutrino of the jet is not.
    radiated = np.minimum(0.06 * rng.exponential(size=shape) ** 1.5, 0.7)
    unseen = (rng.random(shape) < 0.3) * rng.beta(1, 4.5, shape)
    kick = rng.normal(size=momentum.shape) * (1 + 25 * radiated)
    in_cone = momentum * (1 - radiated) + kick
    visible = kin.on_shell(in_cone * (1 - unseen), M_BOTTOM)
    errors = rng.uniform(0.7, 1.5, (count, 1)) * rng.normal(size=(count, 2))
    measured = smeared(visible, _JET, errors)[..., :3] * rng.normal(1.01, 0.06, (count, 1, 1))
    return kin.on_shell(measured, M_BOTTOM), (in_cone - measured).sum(axis=1)[:, :2]


def _radiated_jet(recoil: Array, rng: np.random.Generator) -> Array:
    """Draw the jet that balances most of the top pair's transverse momentum, (events, 2)."""
    count = len(recoil)
    spread = 15 + 0.12 * np.hypot(*recoil.T)
    transverse = -0.9 * recoil + spread[:, None] * rng.normal(size=(count, 2))
    pz = np.hypot(*transverse.T) * np.sinh(rng.normal(0, 1.9, count))
    return kin.on_shell(np.column_stack([transverse, pz]), M_BOTTOM)


def as_jets(partons: Array, rng: np.random.Generator) -> RoughEvents:
    """Imitate reconstructed events, with τ decays, one more jet, lost b jets, and errors of MET."""
    count = len(partons)
    partons = kin.with_recoil(partons, _RECOIL, rng)
    jets, met = _b_jets(partons[:, _QUARKS], rng)
    from_tau = rng.random((count, 2, 1)) < 0.15
    fraction = np.where(from_tau, rng.beta(1.1, 2.1, (count, 2, 1)), 1)
    leptons = _measured_leptons(partons[:, _LEPTONS] * fraction, 1.0, rng)
    met += (partons[:, _LEPTONS] + partons[:, _NEUTRINOS] - leptons).sum(axis=1)[:, :2]
    met += rng.uniform(4, 32, (count, 1)) * rng.standard_t(8, (count, 2))

    pt_cut = rng.choice(np.linspace(*PT_CUTS, 3), count, p=[0.3, 0.55, 0.15])
    eta_max = np.where(rng.random(count) < 0.1, _FORWARD_ETA_MAX, _ETA_MAX)
    all_tagged = rng.random(count) < 0.15  # and so the other jet is not passed
    extra = _radiated_jet(partons.sum(axis=1)[:, :2], rng)
    has_extra = _accepted(extra, pt_cut, eta_max) & ~all_tagged
    missing = ~_accepted(jets, pt_cut[:, None], eta_max[:, None])
    lost = (missing.sum(axis=1) == 1) & has_extra & (rng.random(count) < _LOST_SHARE)
    jets = np.where(missing[..., None], extra[:, None], jets)
    extra *= (has_extra & ~lost)[:, None]

    pairs = JetPairs.of_two(Candidates(jets=jets, leptons=leptons, met=met))
    tags = (rng.random((count, 2)) < np.where(missing, 0.15, 0.8)) | all_tagged[:, None]
    context = {
        "tagged_jet_1": tags[:, 0],
        "tagged_jet_2": tags[:, 1],
        "other_log_ht": np.log(kin.transverse_momenta(extra) + HT_OFFSET),
        "jet_pt_cut": pt_cut,
        "all_tagged": all_tagged,
    }
    for name, values in context.items():
        pairs.context[:, CONTEXT.index(name)] = values
    others = np.hstack([extra[:, :2], extra[:, :3]]).astype(np.float32)
    lepton_pt_min = rng.choice([_LEPTON_PT_MIN, 20.0], (count, 1), p=[0.3, 0.7])
    keep = _accepted(leptons, lepton_pt_min).all(axis=1) & (lost | ~missing.any(axis=1))
    keep &= _apart(jets, leptons)
    return _events(partons, replace(pairs, others=others), lost, keep)
