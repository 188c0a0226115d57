"""Events of two bosons that recoil against one parton, from the tree amplitudes.

At fixed-order NLO these are all the events in which the pair has any pT.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from coffea_pol.core.arrays import Array
from coffea_pol.diboson import production
from coffea_pol.diboson.constants import MIN_RECOIL
from coffea_pol.diboson.features import largest_momentum_fraction
from coffea_pol.diboson.pair import COS_PHI, COS_THETA, MASS, PT, RAPIDITY, SIN_PHI, BosonPair
from coffea_pol.diboson.rows import WeightedRows
from coffea_pol.diboson.simulation import decays
from coffea_pol.diboson.simulation.generator import HardEvents
from coffea_pol.diboson.simulation.unweighting import Unweighter
from coffea_pol.diboson.spin_density import of_state, trace
from coffea_pol.physics import kinematics as kin

# The pair's rapidity is drawn from a normal distribution, whose width is this share of its range.
_RAPIDITY_WIDTH = 0.45
# The parton's rapidity takes a few evenly spaced nodes at a random offset, which has no bias.
_PARTON_NODES = 4
# A shower moves events from the smallest pT, where the tree spectrum diverges, to some tens of GeV.
# With these numbers, WZ has about the shape of `simulate wz --shower` below 100 GeV, and 1.7 times
# the Born's cross section, as at NLO. The two pT are in GeV.
_DAMPED_BELOW = 7.0
_RAISED_AROUND = 33.0
_RAISED_BY = 0.42
_RAISED_LOG_WIDTH = 0.65
# The median and the width of the log-logistic distribution from which pT is drawn.
_TYPICAL_PT = 24.0
_LOG_PT_WIDTH = 0.8
# The share of the cross section that is left in the excess of weights above 1.
_EXCESS = 0.01


@dataclass(frozen=True, kw_only=True)
class RecoilTrials(WeightedRows):
    """Production `points`, with both bosons' masses and their spin density."""

    points: Array
    mass_1: Array
    mass_2: Array
    coefficients: Array


def recoil_trials(
    pair: BosonPair, sqrt_s: float, pt: Array, uniform: Array, state: str | None = None
) -> RecoilTrials:
    """Map uniform numbers, (8, points), to points at these pT, whose mean weight is dσ/d ln pT.

    That is in pb, for one flavour of leptons for each boson, taken as distinct.
    """
    first = decays.resonance(pair.first, uniform[0])
    second = decays.resonance(pair.second, uniform[1])
    mass, of_mass = decays.pair_masses(pair, sqrt_s, uniform[2])
    normal = special.ndtri(uniform[3].clip(1e-12, 1 - 1e-12))
    width = _RAPIDITY_WIDTH * np.abs(np.log(sqrt_s / np.hypot(mass, pt)))
    rapidity = width * normal
    of_rapidity = width * np.sqrt(2 * np.pi) * np.exp(normal**2 / 2)
    # The recoil tilts the beams, and so blunts the peaks along them.
    speed = decays.propagator_speed(pair, mass) * mass / np.hypot(mass, pt)
    cos_theta, of_angle = decays.forward_cosines(speed, uniform[4])
    phi = 2 * np.pi * uniform[5]
    charges = np.array(list(pair.lines))
    charge = charges[(uniform[6] * len(charges)).astype(int)]
    angles = cos_theta, np.sqrt(1 - cos_theta**2), np.cos(phi), np.sin(phi)
    columns = mass, pt, rapidity, np.full_like(mass, sqrt_s), *angles, charge
    points = np.column_stack(columns[: len(pair.production)])

    is_possible = largest_momentum_fraction(mass, pt, rapidity, np.array(sqrt_s)) < 0.99
    is_possible &= pt >= MIN_RECOIL
    nodes = 2 * (np.arange(_PARTON_NODES) + uniform[7, is_possible, None]) / _PARTON_NODES - 1
    node_weights = np.full(_PARTON_NODES, 2 / _PARTON_NODES)
    coefficients = np.zeros((len(points), 9, 9))
    coefficients[is_possible] = production.densities(pair, points[is_possible], nodes, node_weights)
    coefficients = of_state(coefficients, state)

    phase_space = kin.breakup_momentum(mass, first.mass, second.mass) / (8 * np.pi * mass)
    jacobian = mass**2 * of_mass / (2 * np.pi) * of_rapidity * of_angle * 2 * pt**2 * len(charges)
    produced = trace(coefficients) * phase_space * jacobian
    return RecoilTrials(
        points=points,
        mass_1=first.mass,
        mass_2=second.mass,
        coefficients=coefficients,
        weight=produced * first.integral * second.integral * decays.PB_PER_INVERSE_GEV2,
    )


def decayed_trials(pair: BosonPair, trials: RecoilTrials, rng: np.random.Generator) -> HardEvents:
    """Draw the decays of points with a positive weight, and the azimuth of their pT."""
    points = trials.points
    mass = points[:, MASS]
    charge = pair.charges(points).astype(int)
    angles = decays.decay_directions(pair, trials.coefficients, charge, rng)
    azimuth = rng.uniform(-np.pi, np.pi, len(points))
    # Φ counts from the pair's pT.
    phi = azimuth + np.arctan2(points[:, SIN_PHI], points[:, COS_PHI])
    direction = kin.directions(points[:, COS_THETA], phi)
    leptons = decays.leptons_at_rest(mass, (trials.mass_1, trials.mass_2), direction, angles)
    transverse = points[:, [PT]] * kin.directions(np.zeros_like(mass), azimuth)
    for frame in (kin.on_shell(transverse, mass), kin.along_beam(mass, points[:, RAPIDITY])):
        leptons = kin.boost(leptons, frame[:, None])
    return HardEvents(leptons=leptons, charge=charge, weight=trials.weight)


def _as_if_showered(pt: Array) -> Array:
    """Compute the factor that gives the tree spectrum about the shape of a showered one."""
    damping = pt**2 / (pt**2 + _DAMPED_BELOW**2)
    distance = np.log(pt / _RAISED_AROUND) / _RAISED_LOG_WIDTH
    return damping * (1 + _RAISED_BY * np.exp(-(distance**2) / 2))


class RecoilGenerator(Unweighter[RecoilTrials, HardEvents]):
    """Events like those of a showered NLO sample, unpolarised or of one `state`.

    The one-parton cross section is multiplied by a function of pT, in place of the virtual
    corrections and a shower. So its spectrum is a model below about 100 GeV.
    """

    dimensions = 9
    trials_per_batch = 2**13

    def __init__(
        self, pair: BosonPair, sqrt_s: float, rng: np.random.Generator, state: str | None = None
    ) -> None:
        self._pair = pair
        self._sqrt_s = sqrt_s
        self._state = state
        super().__init__(rng)

    def trials(self, uniform: Array) -> RecoilTrials:
        """Map the first number to pT, and the others as `recoil_trials` does."""
        quantile = uniform[0].clip(1e-9, 1 - 1e-9)
        pt = _TYPICAL_PT * np.exp(_LOG_PT_WIDTH * special.logit(quantile))
        jacobian = _LOG_PT_WIDTH / (quantile * (1 - quantile))
        trials = recoil_trials(self._pair, self._sqrt_s, pt, uniform[1:], self._state)
        return replace(trials, weight=trials.weight * jacobian * _as_if_showered(pt))

    def ceiling(self, weights: Array) -> float:
        """Leave a little excess, since the rare largest weight would cost many trials."""
        falling = np.sort(weights)[::-1]
        excess = falling.cumsum() - falling * np.arange(1, len(falling) + 1)
        return float(falling[np.searchsorted(excess, _EXCESS * falling.sum())])

    def decayed(self, points: RecoilTrials) -> HardEvents:
        """Draw each point's decays."""
        return decayed_trials(self._pair, points, self._rng)
