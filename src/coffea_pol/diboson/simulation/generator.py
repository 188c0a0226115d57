"""Leading-order events of two bosons in the double-pole approximation, from the amplitudes."""

from dataclasses import dataclass

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.rows import WeightedRows
from coffea_pol.diboson.simulation import decays
from coffea_pol.diboson.simulation.initial_states import InitialState
from coffea_pol.diboson.simulation.unweighting import Unweighter
from coffea_pol.diboson.spin_density import of_state, squared_amplitudes
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.pdf import momentum_densities


@dataclass(frozen=True, kw_only=True)
class HardEvents(WeightedRows):
    """Events before any shower or detector.

    Attributes:
        leptons: (events, 4, 4), in GeV. Each boson's ℓ⁺, or its only charged lepton, comes first.
        charge: The bosons' total charge.
    """

    leptons: Array
    charge: Array


@dataclass(frozen=True, kw_only=True)
class BornEvents(HardEvents):
    """Leading-order events.

    Attributes:
        partons: (events, 2), the PDG codes of the partons along +z and −z.
        born_ratios: (events, 4), the states' ratios for each event's own partons.
    """

    partons: Array
    born_ratios: Array


@dataclass(frozen=True, kw_only=True)
class _BornTrials(WeightedRows):
    """Trial points for two off-shell bosons. `rates` are those of `InitialState`."""

    mass_1: Array
    mass_2: Array
    mass: Array
    rapidity: Array
    cos_theta: Array
    rates: Array


class Generator(Unweighter[_BornTrials, BornEvents]):
    """Events with both bosons inside their windows and no other cut, unpolarised or of one `state`.

    The cross section is that of one flavour of leptons for each boson, taken as distinct.
    """

    dimensions = 5
    trials_per_batch = 2**16

    def __init__(
        self,
        initial: InitialState,
        sqrt_s: float,
        rng: np.random.Generator,
        state: str | None = None,
    ) -> None:
        self._initial = initial
        self._sqrt_s = sqrt_s
        self._state = state
        super().__init__(rng)

    def trials(self, uniform: Array) -> _BornTrials:
        """Map uniform numbers to the bosons' masses, the pair's mass and rapidity, and cos Θ."""
        pair = self._initial.pair
        sqrt_s = self._sqrt_s
        first = decays.resonance(pair.first, uniform[0])
        second = decays.resonance(pair.second, uniform[1])
        mass, of_mass = decays.pair_masses(pair, sqrt_s, uniform[2])
        y_max = np.log(sqrt_s / mass)
        rapidity = y_max * (2 * uniform[3] - 1)
        speed = decays.propagator_speed(pair, mass)
        cos_theta, of_angle = decays.forward_cosines(speed, uniform[4])
        jacobian = of_mass * 2 * y_max * of_angle

        fractions = mass / sqrt_s * np.exp([rapidity, -rapidity])
        pdfs = np.array([momentum_densities(x) for x in fractions])
        rates = self._initial.rates(pdfs, mass, cos_theta, self._state)
        phase_space = kin.breakup_momentum(mass, first.mass, second.mass) / (8 * np.pi * mass)
        produced = rates.sum(axis=1) / (2 * mass**2) * phase_space * jacobian
        return _BornTrials(
            mass_1=first.mass,
            mass_2=second.mass,
            mass=mass,
            rapidity=rapidity,
            cos_theta=cos_theta,
            rates=rates,
            weight=produced * first.integral * second.integral * decays.PB_PER_INVERSE_GEV2,
        )

    def decayed(self, points: _BornTrials) -> BornEvents:
        """Draw each point's partons and decays."""
        rng = self._rng
        initial = self._initial
        count = len(points)
        cumulative = points.rates.cumsum(axis=1)
        collision = (cumulative < cumulative[:, -1:] * rng.random((count, 1))).sum(axis=1)
        charge = initial.charges[collision]
        coefficients = initial.coefficients(points.mass, points.cos_theta, collision)
        drawn = of_state(coefficients, self._state)
        angles = decays.decay_directions(initial.pair, drawn, charge, rng)
        asymmetries = initial.pair.asymmetries(charge)
        states, unpolarised = squared_amplitudes(coefficients, angles[0], angles[1], asymmetries)

        direction = kin.directions(points.cos_theta, rng.uniform(-np.pi, np.pi, count))
        masses = points.mass_1, points.mass_2
        at_rest = decays.leptons_at_rest(points.mass, masses, direction, angles)
        total = kin.along_beam(points.mass, points.rapidity)
        return BornEvents(
            leptons=kin.boost(at_rest, total[:, None]),
            charge=charge,
            partons=initial.partons[collision],
            born_ratios=(states / unpolarised).T,
            weight=points.weight,
        )
