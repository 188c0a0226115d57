"""Measuring each event with a detector of its own, drawn from `detector_ranges`.

Pythia would take six times as long to give each event an underlying event of its own, so each jet
and each lepton's isolation takes what one of a pool of those has in its cone. Jets are not
clustered again. Pile-up jets are laid over the event, and stand for the underlying event's too.
"""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.resolution import smeared
from coffea_pol.simulation.detector_ranges import (
    Activity,
    JetResponse,
    LeptonResponse,
    MetResponse,
    TagRates,
)
from coffea_pol.simulation.particle_level import ParticleLevel
from coffea_pol.simulation.reconstruction import (
    JET_ETA_MAX,
    JET_PT_MIN,
    DetectorOutput,
    mismeasured_pt,
)
from coffea_pol.simulation.rows import Rows
from coffea_pol.simulation.underlying_event import UnderlyingEvents

# The drawn tag rates are those above this score. A score says no more than pass or fail.
TAG_THRESHOLD = 0.3
_TRACKER_ETA_MAX = 2.5
_BOTTOM = 5
_CHARM = 4
# The number of pile-up jets above a pT falls as this power of it.
_PILE_UP_POWER = 4.5
# The Gaussian's tail would otherwise reverse a soft jet.
_MIN_FACTOR = 0.05


def _forwardness(objects: Rows) -> Array:
    """Return a number that grows as η² from 0 at the centre to 1 at the tracker's edge."""
    return np.minimum((kin.pseudorapidities(objects.momenta) / _TRACKER_ETA_MAX) ** 2, 1)


def measured_leptons(
    true: Rows, response: LeptonResponse, rng: np.random.Generator
) -> tuple[Rows, Array]:
    """Return the smeared leptons, and a mask of those that are found."""
    event = true.event
    pull = rng.normal(size=len(event)) * response.resolution[event]
    leptons = true._replace(momenta=smeared(true.momenta, true.pdg_id, pull))
    softness = np.exp((15 - kin.transverse_momenta(true.momenta)) / 15)
    efficiency = 1 - response.soft_loss[event] * softness
    efficiency *= 1 - response.forward_loss[event] * _forwardness(true)
    return leptons, rng.random(len(event)) < efficiency


def fluctuated_jets(true: Rows, response: JetResponse, rng: np.random.Generator) -> Rows:
    """Smear the jets' momenta and directions, at a scale of 1."""
    event = true.event
    count = len(event)
    pt = kin.transverse_momenta(true.momenta)
    variance = (response.noise[event] / pt) ** 2
    variance += response.stochastic[event] ** 2 / pt + response.constant[event] ** 2
    factor = np.maximum(rng.normal(1, np.sqrt(variance)), _MIN_FACTOR)
    in_tail = rng.random(count) < response.tail_rate[event]
    factor *= np.where(in_tail, rng.uniform(0.5, 1, count), 1)
    angular = response.angular[event] * np.sqrt(30 / pt)
    eta, phi = rng.normal(true.directions(), angular[:, None]).T
    mass = kin.masses(true.momenta)
    return Rows.of_coordinates(event, factor * pt, eta, phi, factor * mass, true.pdg_id)


def jet_scales(true: Rows, response: JetResponse) -> Array:
    """Return each jet's mean ratio of measured to true momentum."""
    event = true.event
    softness = 30 / kin.transverse_momenta(true.momenta)
    scale = response.scale[event] * (1 + response.soft_shift[event] * softness)
    scale *= 1 + response.forward_shift[event] * _forwardness(true)
    return scale * np.where(true.pdg_id == _BOTTOM, response.bottom_scale[event], 1)


def _pile_up_between(
    eta_min: float, eta_max: float, above_20: Array, rng: np.random.Generator
) -> Rows:
    """Draw pile-up jets in a range of |η|, given each event's mean number above 20 GeV."""
    counts = rng.poisson(above_20 * (20 / JET_PT_MIN) ** _PILE_UP_POWER)
    count = counts.sum()
    pt = JET_PT_MIN * (1 + rng.pareto(_PILE_UP_POWER, count))
    return Rows.of_coordinates(
        event=np.repeat(np.arange(len(counts)), counts),
        pt=pt,
        eta=rng.uniform(eta_min, eta_max, count) * rng.choice([-1, 1], count),
        phi=rng.uniform(-np.pi, np.pi, count),
        mass=pt * rng.uniform(0.1, 0.25, count),
        pdg_id=np.zeros(count, np.uint8),
    )


def pile_up_jets(activity: Activity, rng: np.random.Generator) -> Rows:
    """Draw light jets, as measured, that have nothing to do with the hard process."""
    central = _pile_up_between(0, _TRACKER_ETA_MAX, activity.central_jets, rng)
    forward = _pile_up_between(_TRACKER_ETA_MAX, JET_ETA_MAX, activity.forward_jets, rng)
    return central.joined(forward)


def tag_scores(jets: Rows, rates: TagRates, rng: np.random.Generator) -> Array:
    """Draw a score for each jet, which is above `TAG_THRESHOLD` at its event's rates."""
    event = jets.event
    pt = kin.transverse_momenta(jets.momenta)
    forwardness = _forwardness(jets)
    kept = 1 - rates.soft_loss[event] * np.exp((20 - pt) / 30)
    kept *= 1 - rates.hard_loss[event] * np.minimum(pt / 500, 2)
    kept *= 1 - rates.forward_loss[event] * forwardness
    light = rates.light[event] * (pt / 60) ** rates.light_power[event]
    light *= 1 + rates.light_forward[event] * forwardness
    rate = np.select(
        [forwardness == 1, jets.pdg_id == _BOTTOM, jets.pdg_id == _CHARM],
        [0, rates.bottom[event] * kept, rates.charm[event] * kept],
        light,
    )
    passes = rng.random(len(event)) < rate
    return np.where(passes, (1 + TAG_THRESHOLD) / 2, TAG_THRESHOLD / 2).astype(np.float32)


def _met_noise(response: MetResponse, rng: np.random.Generator) -> Array:
    """Draw the part of MET's error that follows no object, as (events, 2)."""
    events = len(response.noise)
    in_tail = rng.random(events) < response.tail_rate
    noise = np.where(in_tail, 3, 1) * response.noise
    return rng.normal(size=(events, 2)) * noise[:, None]


def varied_response(
    pool: UnderlyingEvents, true: ParticleLevel, rng: np.random.Generator
) -> DetectorOutput:
    """Draw a detector for each event, and measure the event with it."""
    events = true.events
    activity = Activity.draw(events, rng)
    true = pool.added_to(true, activity.underlying_event, rng)
    leptons, found = measured_leptons(true.leptons, LeptonResponse.draw(events, rng), rng)

    jet_response = JetResponse.draw(events, rng)
    fluctuated = fluctuated_jets(true.jets, jet_response, rng)
    scales = jet_scales(true.jets, jet_response)
    scaled = fluctuated._replace(momenta=fluctuated.momenta * scales[:, None])
    pile_up = pile_up_jets(activity, rng)
    jets = scaled.joined(pile_up)
    tags = tag_scores(jets, TagRates.draw(events, rng), rng)

    met_response = MetResponse.draw(events, rng)
    hadronic = true.hadronic()
    with_resolution = hadronic & met_response.follows_resolution[true.jets.event]
    with_scale = hadronic & met_response.follows_scale[true.jets.event]
    met = true.met + _met_noise(met_response, rng)
    met += mismeasured_pt(true.leptons, leptons, true.isolated, events)
    met += mismeasured_pt(true.jets, fluctuated, with_resolution, events)
    met += mismeasured_pt(fluctuated, scaled, with_scale, events)
    met -= met_response.pile_up_share[:, None] * pile_up.transverse_sums(events)
    return DetectorOutput(leptons.where(found), true.isolation[found], jets, tags, met, true.jets)
