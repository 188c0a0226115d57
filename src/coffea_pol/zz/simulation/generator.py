"""Leading-order p p → ZZ → 4ℓ events in the double-pole approximation, from the amplitudes."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.stats import qmc

from coffea_pol.core.arrays import Array
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.pdf import momentum_densities
from coffea_pol.zz import constants as sm
from coffea_pol.zz.simulation.initial_states import InitialState, initial_state
from coffea_pol.zz.spin_density import of_state, squared_amplitudes, trace

_PB_PER_INVERSE_GEV2 = 0.3893794e9
_TRIALS = 2**16
_REPLICAS = 8
# m4l is drawn from m^−(1 + _MASS_POWER), which falls more slowly than the cross section.
_MASS_POWER = 2.5


@dataclass(frozen=True)
class BornEvents:
    """Leading-order events, before any shower or detector.

    Attributes:
        leptons: (events, 4, 4): ℓ₁⁺, ℓ₁⁻, ℓ₂⁺ and ℓ₂⁻, in GeV.
        partons: (events, 2), the PDG codes of the partons along +z and −z.
        born_ratios: (4, events), the states' ratios for each event's own partons.
        weight: 1, but for the rare event above the largest weight of the integration.
    """

    leptons: Array
    partons: Array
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
    luminosities: Array  # (points, pairs of partons), times their couplings
    weight: Array

    def where(self, keep: Array) -> "_Production":
        """Return the points inside a mask."""
        return _Production(**{name: values[keep] for name, values in vars(self).items()})


def _production(
    uniform: Array, sqrt_s: float, initial: InitialState, state: str | None
) -> _Production:
    """Map uniform numbers, (5, points), to both masses, m4l, rapidity and cos Θ, with weights."""
    mass_1, line_shape = kin.breit_wigner(uniform[0], sm.M_Z, sm.WIDTH_Z, sm.PAIR_MASS_WINDOW)
    mass_2, _ = kin.breit_wigner(uniform[1], sm.M_Z, sm.WIDTH_Z, sm.PAIR_MASS_WINDOW)
    span = 1 - (sm.THRESHOLD / sqrt_s) ** _MASS_POWER
    remaining = 1 - span * uniform[2]
    m4l = sm.THRESHOLD * remaining ** (-1 / _MASS_POWER)
    y_max = np.log(sqrt_s / m4l)
    rapidity = y_max * (2 * uniform[3] - 1)
    # The t- and u-channel propagators peak forward as 1 / (1 − v² cos²Θ), and a loop less so.
    s = m4l**2
    v = np.sqrt(np.maximum(1 - sm.THRESHOLD**2 / s, 1e-12)) * s / (s - 2 * sm.M_Z**2)
    cos_theta = np.tanh(np.arctanh(v) * (2 * uniform[4] - 1)) / v
    jacobian = (
        (2 * span / (_MASS_POWER * remaining))  # d ln ŝ
        * (2 * y_max)
        * (2 * np.arctanh(v) * (1 - (v * cos_theta) ** 2) / v)
    )

    pdf_1 = momentum_densities(m4l / sqrt_s * np.exp(rapidity))
    pdf_2 = momentum_densities(m4l / sqrt_s * np.exp(-rapidity))
    luminosities = initial.luminosities(pdf_1, pdf_2)
    squared = initial.squared(m4l, cos_theta, state)
    phase_space = kin.breakup_momentum(m4l, mass_1, mass_2) / (8 * np.pi * m4l)
    # One decay, over its angles and its mass: (2/3) g² M² × 1/8π × ∫ dm² / 2π |propagator|².
    couplings = sm.LEPTON_LEFT**2 + sm.LEPTON_RIGHT**2
    decay = 2 / 3 * couplings * sm.M_Z**2 / (8 * np.pi) * line_shape / (2 * np.pi)
    weight = luminosities.sum(axis=1) * squared / (2 * s) * phase_space * decay**2 * jacobian
    return _Production(
        mass_1=mass_1,
        mass_2=mass_2,
        m4l=m4l,
        rapidity=rapidity,
        cos_theta=cos_theta,
        luminosities=luminosities,
        weight=weight * _PB_PER_INVERSE_GEV2,
    )


def _decay_directions(coefficients: Array, rng: np.random.Generator) -> Array:
    """Draw both ℓ⁺ directions, (2, 3, events), from the spin density by rejection."""
    # Each decay matrix has the largest eigenvalue 1 + A.
    ceiling = trace(coefficients) * (1 + sm.LEPTON_ASYMMETRY) ** 2
    directions = np.empty((2, 3, len(ceiling)))
    waiting = np.arange(len(ceiling))
    while count := len(waiting):
        trial = np.array([kin.isotropic(rng, count).T for _ in range(2)])
        directions[:, :, waiting] = trial
        _, unpolarised = squared_amplitudes(coefficients[waiting], *trial)
        rejected = unpolarised < ceiling[waiting] * rng.random(count)
        waiting = waiting[rejected]
    return directions


def _lepton_pair(boson: Array, direction: Array, decay: Array) -> tuple[Array, Array]:
    """Decay bosons, (events, 4), to ℓ⁺ and ℓ⁻.

    `decay`, (3, events), is the ℓ⁺ direction on the axes θ̂, φ̂ and r̂ of the boson's `direction`.
    """
    phi_hat = np.cross([0, 0, 1], direction)
    phi_hat /= np.linalg.norm(phi_hat, axis=1, keepdims=True)
    axes = np.array([np.cross(phi_hat, direction), phi_hat, direction])
    return kin.decay(boson, np.einsum("an,anx->nx", decay, axes), 0.0, 0.0)


class Generator:
    """Events with both pair masses in 60–120 GeV and no other cut, unpolarised or of one `state`.

    `process` is "qqZZ", "ggZZ" or "ggZZ_continuum". `cross_section` and its error are in pb, for
    e⁺e⁻μ⁺μ⁻. The events are unweighted, except that one above the largest weight met during the
    integration keeps its excess.
    """

    def __init__(
        self,
        sqrt_s: float,
        rng: np.random.Generator,
        state: str | None = None,
        process: str = sm.QUARK_PAIR,
    ) -> None:
        self._initial = initial_state(process)
        self._sqrt_s = sqrt_s
        self._rng = rng
        self._state = state
        # The spread between independently scrambled sequences gives the error.
        replicas = []
        for _ in range(_REPLICAS):
            uniform = qmc.Sobol(5, rng=rng).random(_TRIALS).T
            replicas.append(_production(uniform, sqrt_s, self._initial, state).weight)
        weights = np.array(replicas)
        self.cross_section = float(weights.mean())
        self.cross_section_error = float(weights.mean(axis=1).std(ddof=1) / math.sqrt(_REPLICAS))
        self._ceiling = float(weights.max())

    def generate(self, count: int) -> BornEvents:
        """Generate exactly this many events."""
        batches: list[BornEvents] = []
        while sum(len(batch.weight) for batch in batches) < count:
            batches.append(self._batch())
        return BornEvents(
            leptons=np.concatenate([batch.leptons for batch in batches])[:count],
            partons=np.concatenate([batch.partons for batch in batches])[:count],
            born_ratios=np.concatenate([batch.born_ratios for batch in batches], axis=1)[:, :count],
            weight=np.concatenate([batch.weight for batch in batches])[:count],
        )

    def _batch(self) -> BornEvents:
        """Unweight one set of trial points, and draw the partons and decays of those left."""
        rng = self._rng
        trials = _production(rng.random((5, _TRIALS)), self._sqrt_s, self._initial, self._state)
        accepted = trials.weight > self._ceiling * rng.random(_TRIALS)
        point = trials.where(accepted)
        count = len(point.weight)

        cumulative = point.luminosities.cumsum(axis=1)
        pair = (cumulative < cumulative[:, -1:] * rng.random((count, 1))).sum(axis=1)
        coefficients = self._initial.coefficients(point.m4l, point.cos_theta, pair)
        decay_1, decay_2 = _decay_directions(of_state(coefficients, self._state), rng)
        states, unpolarised = squared_amplitudes(coefficients, decay_1, decay_2)

        direction = kin.directions(point.cos_theta, rng.uniform(-np.pi, np.pi, count))
        at_rest = kin.along_beam(point.m4l, np.zeros(count))
        z1, z2 = kin.decay(at_rest, direction, point.mass_1, point.mass_2)
        leptons = (*_lepton_pair(z1, direction, decay_1), *_lepton_pair(z2, -direction, decay_2))
        total = kin.along_beam(point.m4l, point.rapidity)
        return BornEvents(
            leptons=kin.boost(np.stack(leptons, axis=1), total[:, None]),
            partons=self._initial.partons[pair],
            born_ratios=states / unpolarised,
            weight=np.maximum(point.weight / self._ceiling, 1),
        )
