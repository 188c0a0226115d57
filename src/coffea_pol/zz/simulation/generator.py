"""Leading-order p p → ZZ → 4ℓ events in the double-pole approximation, from the amplitudes."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.stats import qmc

from coffea_pol.core.arrays import Array
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.pdf import GLUON, momentum_densities
from coffea_pol.zz import constants as sm
from coffea_pol.zz.spin_density import born_coefficients, of_state, squared_amplitudes, trace

_PB_PER_INVERSE_GEV2 = 0.3893794e9
_TRIALS = 2**16
_REPLICAS = 8
# m4l is drawn from m^−(1 + _MASS_POWER), which falls more slowly than the cross section.
_MASS_POWER = 2.5

# The parton of beam 1, in the order of the PDF table; beam 2 gives its antiparticle.
_PARTONS = np.array([-5, -4, -3, -2, -1, 1, 2, 3, 4, 5])
_LEFT = np.array([*sm.QUARK_RIGHT[::-1], *sm.QUARK_LEFT])
_RIGHT = _LEFT[::-1]


@dataclass(frozen=True)
class Events:
    """`leptons` is (events, 4, 4). `born_ratios` is (4, events), for each event's own partons."""

    leptons: Array
    parton: Array
    born_ratios: Array
    weight: Array


@dataclass(frozen=True)
class _Production:
    """Trial points for two off-shell bosons, with cross sections in pb."""

    mass_1: Array
    mass_2: Array
    m4l: Array
    rapidity: Array
    cos_theta: Array
    luminosities: Array
    weight: Array


def _production(uniform: Array, sqrt_s: float, state: str | None) -> _Production:
    (mass_1, line_shape), (mass_2, _) = (
        kin.breit_wigner(u, sm.M_Z, sm.WIDTH_Z, sm.PAIR_MASS_WINDOW) for u in uniform[:2]
    )
    span = 1 - (sm.THRESHOLD / sqrt_s) ** _MASS_POWER
    remaining = 1 - span * uniform[2]
    m4l = sm.THRESHOLD * remaining ** (-1 / _MASS_POWER)
    y_max = np.log(sqrt_s / m4l)
    rapidity = y_max * (2 * uniform[3] - 1)
    # The t- and u-channel propagators peak forward as 1 / (1 − v² cos²Θ).
    s = m4l**2
    v = np.sqrt(np.maximum(1 - sm.THRESHOLD**2 / s, 1e-12)) * s / (s - 2 * sm.M_Z**2)
    cos_theta = np.tanh(np.arctanh(v) * (2 * uniform[4] - 1)) / v
    jacobian = (
        (2 * span / (_MASS_POWER * remaining))  # d ln ŝ
        * (2 * y_max)
        * (2 * np.arctanh(v) * (1 - (v * cos_theta) ** 2) / v)
    )

    first, second = (momentum_densities(m4l / sqrt_s * np.exp(y)) for y in (rapidity, -rapidity))
    luminosities = first[:, GLUON + _PARTONS] * second[:, GLUON - _PARTONS] * (_LEFT + _RIGHT)
    one = np.ones_like(m4l)
    coefficients = of_state(born_coefficients(m4l, cos_theta, one, 0 * one), state)
    squared = trace(coefficients) / (4 * 3)  # spins, colours
    phase_space = kin.breakup_momentum(m4l, mass_1, mass_2) / (8 * np.pi * m4l)
    # One decay, over its angles and its mass: (2/3) g² M² × 1/8π × ∫ dm² / 2π |propagator|².
    couplings = sm.LEPTON_LEFT**2 + sm.LEPTON_RIGHT**2
    decay = 2 / 3 * couplings * sm.M_Z**2 / (8 * np.pi) * line_shape / (2 * np.pi)
    weight = luminosities.sum(axis=1) * squared / (2 * s) * phase_space * decay**2 * jacobian
    return _Production(
        mass_1, mass_2, m4l, rapidity, cos_theta, luminosities, weight * _PB_PER_INVERSE_GEV2
    )


def _decay_directions(coefficients: Array, rng: np.random.Generator) -> Array:
    """(2, 3, events), by rejection: each decay matrix has the largest eigenvalue 1 + A."""
    ceiling = trace(coefficients) * (1 + sm.LEPTON_ASYMMETRY) ** 2
    found = np.empty((2, 3, len(ceiling)))
    waiting = np.arange(len(ceiling))
    while count := len(waiting):
        found[:, :, waiting] = trial = np.array([kin.isotropic(rng, count).T for _ in range(2)])
        _, unpolarised = squared_amplitudes(coefficients[waiting], *trial)
        waiting = waiting[unpolarised < ceiling[waiting] * rng.random(count)]
    return found


def _lepton_pair(boson: Array, direction: Array, decay: Array) -> tuple[Array, Array]:
    """`decay` is given on the axes θ̂, φ̂ and r̂ of the boson's `direction`."""
    phi_hat = np.cross([0, 0, 1], direction)
    phi_hat /= np.linalg.norm(phi_hat, axis=1, keepdims=True)
    axes = np.array([np.cross(phi_hat, direction), phi_hat, direction])
    return kin.decay(boson, np.einsum("an,anx->nx", decay, axes), 0.0, 0.0)


class Generator:
    """Events with both pair masses in 60–120 GeV and no other cut, unpolarised or of one `state`.

    `cross_section` and its error are in pb, for e⁺e⁻μ⁺μ⁻. The events are unweighted, except
    that one above the largest weight met during the integration keeps its excess.
    """

    def __init__(self, sqrt_s: float, rng: np.random.Generator, state: str | None = None) -> None:
        self._sqrt_s, self._rng, self._state = sqrt_s, rng, state
        weights = np.array(
            [
                _production(qmc.Sobol(5, rng=rng).random(_TRIALS).T, sqrt_s, state).weight
                for _ in range(_REPLICAS)
            ]
        )
        self.cross_section = float(weights.mean())
        self.cross_section_error = float(weights.mean(axis=1).std(ddof=1) / math.sqrt(_REPLICAS))
        self._ceiling = float(weights.max())

    def generate(self, count: int) -> Events:
        batches: list[Events] = []
        while sum(len(batch.weight) for batch in batches) < count:
            batches.append(self._batch())
        return Events(
            np.concatenate([batch.leptons for batch in batches])[:count],
            np.concatenate([batch.parton for batch in batches])[:count],
            np.concatenate([batch.born_ratios for batch in batches], axis=1)[:, :count],
            np.concatenate([batch.weight for batch in batches])[:count],
        )

    def _batch(self) -> Events:
        rng = self._rng
        trials = _production(rng.random((5, _TRIALS)), self._sqrt_s, self._state)
        accepted = trials.weight > self._ceiling * rng.random(_TRIALS)
        point = _Production(*(values[accepted] for values in vars(trials).values()))
        count = len(point.weight)

        cumulative = point.luminosities.cumsum(axis=1)
        parton = (cumulative < cumulative[:, -1:] * rng.random((count, 1))).sum(axis=1)
        coefficients = born_coefficients(point.m4l, point.cos_theta, _LEFT[parton], _RIGHT[parton])
        decay_1, decay_2 = _decay_directions(of_state(coefficients, self._state), rng)
        states, unpolarised = squared_amplitudes(coefficients, decay_1, decay_2)

        direction = kin.directions(point.cos_theta, rng.uniform(-np.pi, np.pi, count))
        at_rest = kin.along_beam(point.m4l, np.zeros(count))
        z1, z2 = kin.decay(at_rest, direction, point.mass_1, point.mass_2)
        pairs = (*_lepton_pair(z1, direction, decay_1), *_lepton_pair(z2, -direction, decay_2))
        total = kin.along_beam(point.m4l, point.rapidity)
        return Events(
            kin.boost(np.stack(pairs, axis=1), total[:, None]),
            _PARTONS[parton],
            states / unpolarised,
            np.maximum(point.weight / self._ceiling, 1),
        )
