"""The spin density of the two bosons, as 9 × 9 real coefficients of the decay angles.

A Z decaying with its ℓ⁺ along n contributes δ_ij − n_i n_j + i A ε_ijk n_k, where A is the
lepton asymmetry. That matrix has nine real components d_a(n), and

    |M|² ∝ Σ C_ab d_a(n₁) d_b(n₂).

Component 0 is longitudinal, 1–4 are transverse, and 5–8 are their interference.
"""

import math

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.kinematics import Vector, scale
from coffea_pol.physics.pdf import GLUON, interpolate_pdf, pdf_grid
from coffea_pol.zz import amplitudes
from coffea_pol.zz.amplitudes import Boson, Gluon, on_shell_boson
from coffea_pol.zz.constants import (
    LEPTON_ASYMMETRY,
    M_Z,
    MIN_RECOIL,
    QUARK_LEFT,
    QUARK_RIGHT,
    STATES,
)

LONGITUDINAL, TRANSVERSE = slice(0, 1), slice(1, 5)
BLOCKS = (
    (LONGITUDINAL, LONGITUDINAL),
    (LONGITUDINAL, TRANSVERSE),
    (TRANSVERSE, LONGITUDINAL),
    (TRANSVERSE, TRANSVERSE),
)
RAPIDITY_NODES = 20
_WIDTHS_PER_PANEL = 5

# Component a multiplies the Hermitian matrix with _ENTRY[a] at (_ROW[a], _COLUMN[a]), plus its
# conjugate transpose.
_ROW = (2, 0, 1, 0, 0, 0, 1, 1, 2)
_COLUMN = (2, 0, 1, 1, 1, 2, 2, 2, 0)
_ENTRY = (0.5 + 0j, 0.5 + 0j, 0.5 + 0j, 1 + 0j, 1j, 1 + 0j, 1 + 0j, 1j, 1j)
# The components that change sign with n_y.
ODD = np.array([0, 0, 0, 1, 0, 0, 1, 0, 1], bool)


def decay_terms(x: Array, y: Array, z: Array) -> list[Array]:
    """d_a(n). Plain arithmetic, so the network can call it on tensors."""
    a = LEPTON_ASYMMETRY
    return [x * x + y * y, 1 - x * x, 1 - y * y, -x * y, a * z, -x * z, -y * z, a * x, a * y]


def trace(coefficients: Array) -> Array:
    """9/4 of the squared amplitude's mean over the decay angles."""
    return coefficients[:, :3, :3].sum(axis=(1, 2))


def of_state(coefficients: Array, state: str | None) -> Array:
    """Those of one polarised amplitude alone; for None, all."""
    if state is None:
        return coefficients
    block = slice(None), *BLOCKS[STATES.index(state)]
    polarised = np.zeros_like(coefficients)
    polarised[block] = coefficients[block]
    return polarised


def squared_amplitudes(coefficients: Array, decay_1: Array, decay_2: Array) -> tuple[Array, Array]:
    """The four states (4, events) and the unpolarised value, for ℓ⁺ directions (3, events)."""
    first, second = np.array(decay_terms(*decay_1)), np.array(decay_terms(*decay_2))
    *states, unpolarised = (
        np.einsum("nab,an,bn->n", coefficients[:, a, b], first[a], second[b])
        for a, b in (*BLOCKS, (slice(None), slice(None)))
    )
    return np.array(states), unpolarised


@kernel
def _accumulate(density: Array, amplitude: Array, left: float, right: float) -> None:
    """Add both chiralities of the quark line, with their weights."""
    for m in range(9):
        for n in range(9):
            product = amplitude[m] * amplitude[n].conjugate()
            density[m, n] += complex((left + right) * product.real, (left - right) * product.imag)


@kernel
def _project(density: Array, out: Array) -> None:
    for a in range(9):
        i, j = 3 * _ROW[a], 3 * _COLUMN[a]
        for b in range(9):
            k, m, entry = _ROW[b], _COLUMN[b], _ENTRY[b]
            both = entry * density[i + k, j + m] + entry.conjugate() * density[i + m, j + k]
            out[a, b] = 2 * (_ENTRY[a] * both).real


@kernel
def _bosons(m4l: float, angles: Vector) -> tuple[Boson, Boson]:
    cos, sin, cos_phi, sin_phi = angles
    return (
        on_shell_boson(m4l, cos, sin, cos_phi, sin_phi),
        on_shell_boson(m4l, -cos, sin, -cos_phi, -sin_phi),
    )


@kernel
def _annihilation_weights(first: Array, second: Array) -> tuple[float, float]:
    """For a line from beam 1 to beam 2. Reversing a line swaps its chirality."""
    left = right = 0.0
    for f in range(5):
        forward = first[GLUON + 1 + f] * second[GLUON - 1 - f]
        backward = first[GLUON - 1 - f] * second[GLUON + 1 + f]
        left += QUARK_LEFT[f] * forward + QUARK_RIGHT[f] * backward
        right += QUARK_RIGHT[f] * forward + QUARK_LEFT[f] * backward
    return left, right


@kernel
def _compton_weights(quarks: Array, gluons: Array) -> tuple[float, float]:
    left = right = 0.0
    for f in range(5):
        quark, antiquark = quarks[GLUON + 1 + f], quarks[GLUON - 1 - f]
        left += QUARK_LEFT[f] * quark + QUARK_RIGHT[f] * antiquark
        right += QUARK_RIGHT[f] * quark + QUARK_LEFT[f] * antiquark
    return left * gluons[GLUON], right * gluons[GLUON]


@kernel
def _gluon(p: Vector) -> Gluon:
    """With its two physical polarisations; every parton here lies in the x–z plane."""
    return p, ((p[2] / p[3], 0.0, -p[0] / p[3], 0.0), (0.0, 1.0, 0.0, 0.0))


@kernel
def _add_born(
    density: Array, m4l: float, angles: Vector, left: float, right: float, scratch: Array
) -> None:
    z1, z2 = _bosons(m4l, angles)
    energy = m4l / 2
    amplitudes.born((0.0, 0.0, energy, energy), (0.0, 0.0, energy, -energy), z1, z2, scratch)
    _accumulate(density, scratch[0], left, right)


@kernel
def born_coefficients(m4l: Array, cos_theta: Array, left: Array, right: Array) -> Array:
    """q q̄ → ZZ with the quark along +z, and these weights for its two chiralities."""
    out = np.empty((len(m4l), 9, 9))
    density, scratch = np.empty((9, 9), np.complex128), np.empty((2, 9), np.complex128)
    for i in range(len(m4l)):
        density[:] = 0
        angles = (cos_theta[i], math.sqrt(1 - cos_theta[i] ** 2), 1.0, 0.0)
        _add_born(density, m4l[i], angles, left[i], right[i], scratch)
        _project(density, out[i])
    return out


@kernel
def _peak_width(boson: Vector, m4l: float, pt: float) -> float:
    """In the quark's rapidity, of the peak where an outgoing quark radiates this boson."""
    px = (math.sqrt(m4l * m4l + pt * pt) * boson[0] + pt * boson[3]) / m4l
    mt = math.sqrt(M_Z * M_Z + px * px + boson[1] * boson[1])
    return math.acos(max((-px - M_Z * M_Z / (2 * pt)) / mt, -1.0))


@kernel
def _add_recoil(
    density: Array,
    point: Array,
    grid: Array,
    nodes: Array,
    node_weights: Array,
    pdfs: Array,
    scratch: Array,
) -> None:
    """Integrate over the rapidity of the parton that balances the four-lepton pT."""
    m4l, pt, rapidity, sqrt_s = point[0], point[1], point[2], point[3]
    z1, z2 = _bosons(m4l, (point[4], point[5], point[6], point[7]))
    mt = math.sqrt(m4l * m4l + pt * pt)
    # Twice the beam energies, in the frame where the four leptons have zero rapidity.
    reach_1, reach_2 = sqrt_s * math.exp(-rapidity), sqrt_s * math.exp(rapidity)
    high, low = math.log((reach_1 - mt) / pt), -math.log((reach_2 - mt) / pt)
    gamma, beta_gamma = mt / m4l, pt / m4l
    # One Gauss panel serves most events, but would step over the peak of a boosted boson.
    width = min(_peak_width(z1[0], m4l, pt), _peak_width(z2[0], m4l, pt))
    panels = max(math.ceil((high - low) / (_WIDTHS_PER_PANEL * width)), 1)
    for step in range(panels * len(nodes)):
        panel, node = divmod(step, len(nodes))
        growth = math.exp(low + (high - low) * (panel + 0.5 + 0.5 * nodes[node]) / panels)
        plus, minus = pt * growth, pt / growth
        x1, x2 = (mt + plus) / reach_1, (mt + minus) / reach_2
        interpolate_pdf(grid, x1, pdfs[0])
        interpolate_pdf(grid, x2, pdfs[1])
        # The PDFs are x f(x), and the flux and the phase space bring another 1/(x₁x₂).
        weight = node_weights[node] / (x1 * x2) ** 2
        p1 = scale((-beta_gamma, 0.0, 1.0, gamma), 0.5 * (mt + plus))
        p2 = scale((-beta_gamma, 0.0, -1.0, gamma), 0.5 * (mt + minus))
        energy = 0.5 * (plus + minus)
        parton = (
            -gamma * pt - beta_gamma * energy,
            0.0,
            0.5 * (plus - minus),
            gamma * energy + beta_gamma * pt,
        )
        # Start and end of the line, gluon, chirality weights, and the average over colours.
        channels = (
            (p1, scale(p2, -1.0), parton, _annihilation_weights(pdfs[0], pdfs[1]), 1 / 9),
            (p1, parton, scale(p2, -1.0), _compton_weights(pdfs[0], pdfs[1]), 1 / 24),
            (p2, parton, scale(p1, -1.0), _compton_weights(pdfs[1], pdfs[0]), 1 / 24),
        )
        for start, end, gluon, (left, right), colour in channels:
            amplitudes.real(start, end, z1, z2, _gluon(gluon), scratch)
            for state in range(2):
                _accumulate(
                    density, scratch[state], weight * colour * left, weight * colour * right
                )


@kernel
def _hadronic_coefficients(points: Array, grid: Array, nodes: Array, node_weights: Array) -> Array:
    out = np.empty((len(points), 9, 9))
    density, scratch = np.empty((9, 9), np.complex128), np.empty((2, 9), np.complex128)
    pdfs = np.empty((2, grid.shape[1]))
    for i in range(len(points)):
        density[:] = 0
        m4l, pt, rapidity, sqrt_s, cos, sin = points[i, :6]
        if pt >= MIN_RECOIL:
            _add_recoil(density, points[i], grid, nodes, node_weights, pdfs, scratch)
        else:
            interpolate_pdf(grid, m4l * math.exp(rapidity) / sqrt_s, pdfs[0])
            interpolate_pdf(grid, m4l * math.exp(-rapidity) / sqrt_s, pdfs[1])
            left, right = _annihilation_weights(pdfs[0], pdfs[1])
            _add_born(density, m4l, (cos, sin, 1.0, 0.0), left, right, scratch)
        _project(density, out[i])
    return out


def hadronic_coefficients(points: Array, rapidity_nodes: int = RAPIDITY_NODES) -> Array:
    """Summed over partons, with unit trace.

    A row of `points` is m4l, pT, rapidity, √s, cos Θ, sin Θ, cos Φ, sin Φ, and must be
    kinematically allowed.
    """
    quadrature = np.polynomial.legendre.leggauss(rapidity_nodes)
    coefficients = _hadronic_coefficients(np.ascontiguousarray(points), pdf_grid(), *quadrature)
    return coefficients / trace(coefficients)[:, None, None]
