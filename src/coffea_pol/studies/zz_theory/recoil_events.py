"""Weighted tree-level events of p p → ZZ + parton → 4ℓ + parton, inside the default cuts.

At fixed-order NLO these are all the events with pT(4ℓ) > 0, so they are the sample on which our
ratios can be compared with that prediction. No shower or other generator enters.
"""

import math

import numpy as np
from scipy.stats import qmc

from coffea_pol.core.arrays import Array
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.kinematics import as_vector, scale
from coffea_pol.physics.pdf import GLUON, momentum_densities
from coffea_pol.studies.zz_theory.samples import SQRT_S, FiducialEvents, inside_cuts
from coffea_pol.zz import amplitudes, spin_density
from coffea_pol.zz import constants as sm
from coffea_pol.zz.observables import DECAY_1, DECAY_2, ZZFeatures, largest_momentum_fraction
from coffea_pol.zz.ratios import PRODUCTION, stack_features
from coffea_pol.zz.settings import ZZCuts

_FB_PER_INVERSE_GEV2 = 0.3893794e12
# m4l is drawn from m^−(1 + _MASS_POWER), and the rapidity up to a little beyond the leptons' cut.
_MASS_POWER = 3.0
_MAX_RAPIDITY = 2.7
# One Gauss rule spans the parton's rapidity.
_PARTON_NODES = 32
# Each event comes with this many draws of the decays, which cost less than its production.
_DECAYS = 8


@kernel
def _squared_amplitudes(m4l: Array, boson: Array, partons: Array) -> Array:
    """Sum |M|² over polarisations, as (3, events), for q q̄, q g and g q, without couplings.

    In the four-lepton rest frame, `boson`, (events, 2), has cos Θ and Φ of the first boson.
    `partons`, (events, 3, 4), are both incoming ones and the outgoing one, in the x–z plane.
    """
    out = np.empty((3, len(m4l)))
    amplitude = np.empty((2, 9), np.complex128)
    for i in range(len(m4l)):
        cos, phi = boson[i, 0], boson[i, 1]
        sin = math.sqrt(1 - cos * cos)
        z1 = amplitudes.on_shell_boson(m4l[i], cos, sin, math.cos(phi), math.sin(phi))
        z2 = amplitudes.on_shell_boson(m4l[i], -cos, sin, -math.cos(phi), -math.sin(phi))
        first = as_vector(partons[i, 0])
        second = as_vector(partons[i, 1])
        outgoing = as_vector(partons[i, 2])
        lines = (
            (first, scale(second, -1.0), outgoing),
            (first, outgoing, scale(second, -1.0)),
            (second, outgoing, scale(first, -1.0)),
        )
        for channel, (start, end, p) in enumerate(lines):
            polarisations = ((p[2] / p[3], 0.0, -p[0] / p[3], 0.0), (0.0, 1.0, 0.0, 0.0))
            amplitudes.real(start, end, z1, z2, (p, polarisations), amplitude)
            total = 0.0
            for value in amplitude.flat:
                total += value.real**2 + value.imag**2
            out[channel, i] = total
    return out


def _luminosities(x1: Array, x2: Array) -> Array:
    """Compute x₁f x₂f times the couplings and colour factors, (3, events), of q q̄, q g and g q."""
    couplings = np.add(sm.QUARK_LEFT, sm.QUARK_RIGHT)
    flavours = np.arange(1, len(couplings) + 1)
    pdf_1 = momentum_densities(x1)
    pdf_2 = momentum_densities(x2)
    quarks_1, antiquarks_1 = pdf_1[:, GLUON + flavours], pdf_1[:, GLUON - flavours]
    quarks_2, antiquarks_2 = pdf_2[:, GLUON + flavours], pdf_2[:, GLUON - flavours]
    annihilation = (quarks_1 * antiquarks_2 + antiquarks_1 * quarks_2) @ couplings
    quark_gluon = (quarks_1 + antiquarks_1) @ couplings * pdf_2[:, GLUON]
    gluon_quark = (quarks_2 + antiquarks_2) @ couplings * pdf_1[:, GLUON]
    # The colours sum to 4, and are averaged over the incoming ones.
    return 4 * np.array([annihilation / 9, quark_gluon / 24, gluon_quark / 24])


def _production(m4l: Array, pt: Array, rapidity: Array, boson: Array) -> Array:
    """Compute dσ / (dy dpT² dm²/2π dΦ₂) in powers of GeV, with Φ₂ the two bosons' phase space."""
    mt = np.hypot(m4l, pt)
    reach_1 = SQRT_S * np.exp(-rapidity)
    reach_2 = SQRT_S * np.exp(rapidity)
    y_max = np.log((reach_1 - mt) / pt)
    y_min = -np.log((reach_2 - mt) / pt)
    zero = np.zeros_like(pt)
    to_rest_frame = np.column_stack([-pt, zero, zero, mt])[:, None]
    total = np.zeros_like(pt)
    for node, node_weight in zip(*np.polynomial.legendre.leggauss(_PARTON_NODES), strict=True):
        # The partons, in the frame where the four leptons have zero rapidity and pT along x.
        y = y_min + (y_max - y_min) * (1 + node) / 2
        energy_1 = (mt + pt * np.exp(y)) / 2
        energy_2 = (mt + pt * np.exp(-y)) / 2
        partons = [
            [zero, zero, energy_1, energy_1],
            [zero, zero, -energy_2, energy_2],
            [-pt, zero, pt * np.sinh(y), pt * np.cosh(y)],
        ]
        at_rest = kin.boost(np.transpose(partons, (2, 0, 1)), to_rest_frame)
        squared = _squared_amplitudes(m4l, boson, np.ascontiguousarray(at_rest))
        x1 = 2 * energy_1 / reach_1
        x2 = 2 * energy_2 / reach_2
        total += node_weight * (_luminosities(x1, x2) * squared).sum(axis=0) / (x1 * x2) ** 2
    spin_average = 1 / 4
    flux_and_phase_space = 1 / (16 * np.pi * SQRT_S**4)
    integral = total * (y_max - y_min) / 2
    return integral * 4 * np.pi * sm.ALPHA_S * spin_average * flux_and_phase_space


def _leptons(
    uniform: Array, m4l: Array, pt: Array, rapidity: Array, boson: Array
) -> tuple[Array, Array]:
    """Map uniform numbers, (6, events), to both pair masses and isotropic decays.

    Return the leptons, (events, 4, 4), and the bosons' phase space times both decays' integrals.
    """
    cuts = ZZCuts()
    window = cuts.pair_mass_min, cuts.pair_mass_max
    masses, line_shape = kin.breit_wigner(uniform[:2], sm.M_Z, sm.WIDTH_Z, window)
    couplings = sm.LEPTON_LEFT**2 + sm.LEPTON_RIGHT**2
    one_decay = couplings * sm.M_Z**2 / (12 * np.pi) * line_shape / (2 * np.pi)
    weight = kin.breakup_momentum(m4l, *masses) / (4 * np.pi * m4l) * one_decay**2

    zero = np.zeros_like(m4l)
    bosons = kin.decay(kin.along_beam(m4l, zero), kin.directions(*boson.T), *masses)
    decays = kin.directions(2 * uniform[2:4] - 1, 2 * np.pi * uniform[4:6])
    pairs = [kin.decay(z, direction, 0.0, 0.0) for z, direction in zip(bosons, decays, strict=True)]
    leptons = np.stack([*pairs[0], *pairs[1]], axis=1)
    recoiling = kin.on_shell(np.column_stack([pt, zero, zero]), m4l)
    for frame in (recoiling, kin.along_beam(m4l, rapidity)):
        leptons = kin.boost(leptons, frame[:, None])
    return leptons, weight


def recoil_events(low: float, high: float, points: int, rng: np.random.Generator) -> FiducialEvents:
    """Draw events with pT(4ℓ) between `low` and `high` GeV, from one scrambled Sobol sequence.

    The weights are in fb, and the ratios are those of the tree amplitudes. `points`, a power of
    two, counts the production points. The events are not independent, so errors must come from
    the spread between several calls.
    """
    uniform = qmc.Sobol(5 + 6 * _DECAYS, rng=rng).random(points).T
    span = 1 - (sm.THRESHOLD / SQRT_S) ** _MASS_POWER
    remaining = 1 - span * uniform[0]
    m4l = sm.THRESHOLD * remaining ** (-1 / _MASS_POWER)
    boson = np.column_stack([2 * uniform[1] - 1, 2 * np.pi * uniform[2]])
    rapidity = _MAX_RAPIDITY * (2 * uniform[3] - 1)
    pt = low * (high / low) ** uniform[4]
    jacobian = (
        (2 * m4l**2 * span / (_MASS_POWER * remaining) / (2 * np.pi))
        * (2 * _MAX_RAPIDITY)
        * (2 * pt**2 * math.log(high / low))
    )
    possible = largest_momentum_fraction(m4l, pt, rapidity, np.array(SQRT_S)) < 0.99
    point = m4l[possible], pt[possible], rapidity[possible], boson[possible]
    production = _production(*point) * jacobian[possible] * _FB_PER_INVERSE_GEV2 / points

    draws = [_leptons(draw[:, possible], *point) for draw in np.split(uniform[5:], _DECAYS)]
    leptons = np.concatenate([leptons for leptons, _ in draws])
    weight = np.concatenate([production * of_decays for _, of_decays in draws]) / _DECAYS
    kept = weight > 0
    kept[kept] = inside_cuts(leptons[kept])
    features = ZZFeatures(leptons[kept], SQRT_S)

    # All decays of a point share its spin density.
    point_of_event = np.tile(np.arange(possible.sum()), _DECAYS)[kept]
    _, first, inverse = np.unique(point_of_event, return_index=True, return_inverse=True)
    coefficients = spin_density.hadronic_coefficients(stack_features(features, PRODUCTION, first).T)
    decays = (np.array([features[name] for name in names]) for names in (DECAY_1, DECAY_2))
    states, unpolarised = spin_density.squared_amplitudes(coefficients[inverse], *decays)
    decay_density = 9 / 4 * unpolarised  # see `spin_density.trace`
    return FiducialEvents(features, weight[kept] * decay_density, states / unpolarised)
