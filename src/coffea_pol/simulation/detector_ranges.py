"""The range of detectors on which a model is trained, and a draw from it for each event.

The ranges are meant to hold the LHC's detectors and the usual fast simulations with room to spare.
They are not fitted to any sample. Every field is an array with a value for each event.
"""

from typing import NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array


def _log_uniform(low: float, high: float, events: int, rng: np.random.Generator) -> Array:
    """Draw numbers that are even in their logarithm."""
    return np.exp(rng.uniform(np.log(low), np.log(high), events))


class TagRates(NamedTuple):
    """A b tagger at one working point.

    Attributes:
        bottom: The share of b jets that pass, before the three losses.
        soft_loss: The part of that share that is lost at 20 GeV.
        hard_loss: The part that is lost at 500 GeV.
        forward_loss: The part that is lost at the tracker's edge.
        charm: The share of central c jets that pass, before the same losses.
        light: The share of other central jets of 60 GeV that pass.
        light_power: The power of pT with which that share grows.
        light_forward: Its relative change at the tracker's edge.
    """

    bottom: Array
    soft_loss: Array
    hard_loss: Array
    forward_loss: Array
    charm: Array
    light: Array
    light_power: Array
    light_forward: Array

    @classmethod
    def draw(cls, events: int, rng: np.random.Generator) -> "TagRates":
        """Draw working points from tight to loose, of taggers from poor to good."""
        looseness = rng.random(events)
        return cls(
            bottom=0.62 + 0.28 * looseness + rng.uniform(-0.08, 0.08, events),
            soft_loss=rng.uniform(0, 0.35, events),
            hard_loss=rng.uniform(0, 0.3, events),
            forward_loss=rng.uniform(0, 0.3, events),
            charm=0.04 * 10**looseness * _log_uniform(2 / 3, 3 / 2, events, rng),
            light=0.001 * 100**looseness * _log_uniform(1 / 2, 3 / 2, events, rng),
            light_power=rng.uniform(-0.3, 0.6, events),
            light_forward=rng.uniform(-0.3, 1, events),
        )


class JetResponse(NamedTuple):
    """How jets are measured.

    Attributes:
        scale: The mean of measured over true pT, for a hard central jet.
        soft_shift: The relative change of that scale at 30 GeV. It falls as 1/pT.
        forward_shift: Its relative change at the tracker's edge and beyond.
        bottom_scale: A further factor for b jets, such as a regression for their neutrinos gives.
        noise: The term of σ/pT that falls as 1/pT, in GeV.
        stochastic: The term that falls as 1/√pT, in √GeV.
        constant: The term that does not fall.
        tail_rate: The share of jets that lose up to half of their momentum.
        angular: The resolution of η and of φ at 30 GeV. It falls as 1/√pT.
    """

    scale: Array
    soft_shift: Array
    forward_shift: Array
    bottom_scale: Array
    noise: Array
    stochastic: Array
    constant: Array
    tail_rate: Array
    angular: Array

    @classmethod
    def draw(cls, events: int, rng: np.random.Generator) -> "JetResponse":
        """Draw scales from uncorrected to over-corrected, with calibrated ones the likeliest."""
        return cls(
            scale=rng.triangular(0.87, 1, 1.13, events),
            soft_shift=rng.triangular(-0.15, 0, 0.15, events),
            forward_shift=rng.triangular(-0.06, 0, 0.06, events),
            bottom_scale=rng.triangular(0.94, 1, 1.08, events),
            noise=rng.uniform(0, 6, events),
            stochastic=rng.uniform(0.4, 1.2, events),
            constant=rng.uniform(0.02, 0.07, events),
            tail_rate=rng.uniform(0, 0.03, events),
            angular=rng.uniform(0, 0.05, events),
        )


class LeptonResponse(NamedTuple):
    """How leptons are measured. An even loss would only cost events, so there is none.

    Attributes:
        resolution: The resolution over that of the standard detector.
        soft_loss: The share of leptons that are lost at 15 GeV.
        forward_loss: The share that are lost at the tracker's edge.
    """

    resolution: Array
    soft_loss: Array
    forward_loss: Array

    @classmethod
    def draw(cls, events: int, rng: np.random.Generator) -> "LeptonResponse":
        """Draw resolutions and losses."""
        return cls(
            resolution=_log_uniform(0.4, 2.5, events, rng),
            soft_loss=rng.uniform(0, 0.3, events),
            forward_loss=rng.uniform(0, 0.2, events),
        )


class MetResponse(NamedTuple):
    """How MET is measured.

    Attributes:
        noise: The Gaussian noise on each component, in GeV.
        tail_rate: The share of events that have three times that noise.
        follows_resolution: Whether MET takes up the jets' fluctuations.
        follows_scale: Whether it also takes up the error of their scale.
        pile_up_share: The share of the pile-up jets' momentum that nothing else balances.
    """

    noise: Array
    tail_rate: Array
    follows_resolution: Array
    follows_scale: Array
    pile_up_share: Array

    @classmethod
    def draw(cls, events: int, rng: np.random.Generator) -> "MetResponse":
        """Draw noises from that of no pile-up to that of much."""
        follows_resolution = rng.random(events) < 0.8
        return cls(
            noise=rng.uniform(3, 32, events),
            tail_rate=rng.uniform(0, 0.05, events),
            follows_resolution=follows_resolution,
            follows_scale=follows_resolution & (rng.random(events) < 0.5),
            pile_up_share=rng.uniform(0, 0.5, events),
        )


class Activity(NamedTuple):
    """What else is in the detector.

    Attributes:
        underlying_event: The factor on an event of the pool. 0 means that it is all subtracted.
            The largest values stand for a busier tune, or for pile-up that was not subtracted.
        central_jets: The mean number of pile-up jets above 20 GeV within the tracker. They also
            stand for the jets of the underlying event.
        forward_jets: The mean number of them beyond it.
    """

    underlying_event: Array
    central_jets: Array
    forward_jets: Array

    @classmethod
    def draw(cls, events: int, rng: np.random.Generator) -> "Activity":
        """Draw from none to more than the LHC has."""
        return cls(
            underlying_event=rng.uniform(0, 2.5, events),
            central_jets=rng.uniform(0, 0.4, events),
            forward_jets=rng.uniform(0, 1, events),
        )
