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

LONGITUDINAL = slice(0, 1)
TRANSVERSE = slice(1, 5)
# The components of both bosons that belong to each of STATES.
BLOCKS = (
    (LONGITUDINAL, LONGITUDINAL),
    (LONGITUDINAL, TRANSVERSE),
    (TRANSVERSE, LONGITUDINAL),
    (TRANSVERSE, TRANSVERSE),
)
# The Gauss nodes in each panel of the recoil's rapidity, and the most peak widths in a panel.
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
    """Compute the nine d_a(n) from the components of the unit vector n.

    This is plain arithmetic, so the network can call it on tensors.
    """
    a = LEPTON_ASYMMETRY
    return [x * x + y * y, 1 - x * x, 1 - y * y, -x * y, a * z, -x * z, -y * z, a * x, a * y]


def trace(coefficients: Array) -> Array:
    """Compute the density's trace, 9/4 of the squared amplitude's mean over the decay angles."""
    return coefficients[:, :3, :3].sum(axis=(1, 2))


def of_state(coefficients: Array, state: str | None) -> Array:
    """Zero all coefficients, (events, 9, 9), but those of one state. None keeps them all."""
    if state is None:
        return coefficients
    block = slice(None), *BLOCKS[STATES.index(state)]
    polarised = np.zeros_like(coefficients)
    polarised[block] = coefficients[block]
    return polarised


def squared_amplitudes(coefficients: Array, decay_1: Array, decay_2: Array) -> tuple[Array, Array]:
    """Compute |M|² of the four states, (4, events), and the unpolarised |M|², (events,).

    `coefficients` is (events, 9, 9). Each decay is the ℓ⁺ direction n, as (3, events).
    """
    terms_1 = np.array(decay_terms(*decay_1))
    terms_2 = np.array(decay_terms(*decay_2))

    def contract(a: slice, b: slice) -> Array:
        return np.einsum("nab,an,bn->n", coefficients[:, a, b], terms_1[a], terms_2[b])

    states = np.array([contract(a, b) for a, b in BLOCKS])
    unpolarised = contract(slice(None), slice(None))
    return states, unpolarised


@kernel
def _accumulate(density: Array, amplitude: Array, left: float, right: float) -> None:
    """Add nine amplitudes' outer product to the density, for both chiralities of the line.

    `left` and `right` are their weights. The right-handed amplitude is the complex conjugate.
    """
    for m in range(9):
        for n in range(9):
            product = amplitude[m] * amplitude[n].conjugate()
            density[m, n] += complex((left + right) * product.real, (left - right) * product.imag)


@kernel
def _project(density: Array, out: Array) -> None:
    """Convert the complex 9 × 9 density of polarisations to the real coefficients C_ab."""
    for a in range(9):
        i = 3 * _ROW[a]
        j = 3 * _COLUMN[a]
        for b in range(9):
            k = _ROW[b]
            m = _COLUMN[b]
            entry = _ENTRY[b]
            both = entry * density[i + k, j + m] + entry.conjugate() * density[i + m, j + k]
            out[a, b] = 2 * (_ENTRY[a] * both).real


@kernel
def coefficients_of_amplitudes(amplitudes: Array) -> Array:
    """Compute the coefficients, (points, 9, 9), summed over the partons' helicities.

    `amplitudes` is (points, helicities, 9), with boson 1 in polarisation i and boson 2 in k at
    3i + k.
    """
    out = np.empty((len(amplitudes), 9, 9))
    density = np.empty((9, 9), np.complex128)
    for i in range(len(amplitudes)):
        density[:] = 0
        for amplitude in amplitudes[i]:
            _accumulate(density, amplitude, 1.0, 0.0)
        _project(density, out[i])
    return out


@kernel
def _bosons(m4l: float, angles: Vector) -> tuple[Boson, Boson]:
    """Return both bosons, back to back. `angles` are cos Θ, sin Θ, cos Φ and sin Φ of the first."""
    cos, sin, cos_phi, sin_phi = angles
    return (
        on_shell_boson(m4l, cos, sin, cos_phi, sin_phi),
        on_shell_boson(m4l, -cos, sin, -cos_phi, -sin_phi),
    )


@kernel
def _annihilation_weights(pdf_1: Array, pdf_2: Array) -> tuple[float, float]:
    """Sum q q̄ luminosities times couplings over flavours, for a left- and a right-handed line.

    The line runs from beam 1 to beam 2. Reversing a line swaps its chirality.
    """
    left = right = 0.0
    for f in range(5):
        forward = pdf_1[GLUON + 1 + f] * pdf_2[GLUON - 1 - f]
        backward = pdf_1[GLUON - 1 - f] * pdf_2[GLUON + 1 + f]
        left += QUARK_LEFT[f] * forward + QUARK_RIGHT[f] * backward
        right += QUARK_RIGHT[f] * forward + QUARK_LEFT[f] * backward
    return left, right


@kernel
def _compton_weights(quark_pdf: Array, gluon_pdf: Array) -> tuple[float, float]:
    """Sum q g luminosities times couplings over flavours, for a left- and a right-handed line.

    The arguments are the PDFs of the beam that gives the quark, and of that which gives the gluon.
    """
    left = right = 0.0
    for f in range(5):
        quark = quark_pdf[GLUON + 1 + f]
        antiquark = quark_pdf[GLUON - 1 - f]
        left += QUARK_LEFT[f] * quark + QUARK_RIGHT[f] * antiquark
        right += QUARK_RIGHT[f] * quark + QUARK_LEFT[f] * antiquark
    return left * gluon_pdf[GLUON], right * gluon_pdf[GLUON]


@kernel
def _gluon(p: Vector) -> Gluon:
    """Attach the two physical polarisations. Every parton here lies in the x–z plane."""
    return p, ((p[2] / p[3], 0.0, -p[0] / p[3], 0.0), (0.0, 1.0, 0.0, 0.0))


@kernel
def _add_born(
    density: Array, m4l: float, angles: Vector, left: float, right: float, scratch: Array
) -> None:
    """Add q q̄ → ZZ to the density, with the quark along +z and these chirality weights."""
    z1, z2 = _bosons(m4l, angles)
    energy = m4l / 2
    amplitudes.born((0.0, 0.0, energy, energy), (0.0, 0.0, energy, -energy), z1, z2, scratch)
    _accumulate(density, scratch[0], left, right)


@kernel
def born_coefficients(m4l: Array, cos_theta: Array, left: Array, right: Array) -> Array:
    """Compute the coefficients, (events, 9, 9), of q q̄ → ZZ with the quark along +z.

    Each argument is (events,). `m4l` is in GeV; `left` and `right` weigh the quark's chiralities.
    """
    out = np.empty((len(m4l), 9, 9))
    density = np.empty((9, 9), np.complex128)
    scratch = np.empty((2, 9), np.complex128)
    for i in range(len(m4l)):
        density[:] = 0
        angles = (cos_theta[i], math.sqrt(1 - cos_theta[i] ** 2), 1.0, 0.0)
        _add_born(density, m4l[i], angles, left[i], right[i], scratch)
        _project(density, out[i])
    return out


@kernel
def _peak_width(boson: Vector, m4l: float, pt: float) -> float:
    """Compute the width, in the quark's rapidity, of the peak where it radiates this boson."""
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
    """Add ZZ + parton to the density, integrating over the recoiling parton's rapidity.

    `point` is a row as in `hadronic_coefficients`, `grid` the PDF grid, and `nodes` those of a
    Gauss rule on [−1, 1]. `pdfs`, (2, flavours), and `scratch`, (2, 9), are working space.
    """
    m4l, pt, rapidity, sqrt_s = point[0], point[1], point[2], point[3]
    z1, z2 = _bosons(m4l, (point[4], point[5], point[6], point[7]))
    mt = math.sqrt(m4l * m4l + pt * pt)
    # Twice the beam energies, in the frame where the four leptons have zero rapidity.
    reach_1 = sqrt_s * math.exp(-rapidity)
    reach_2 = sqrt_s * math.exp(rapidity)
    y_max = math.log((reach_1 - mt) / pt)
    y_min = -math.log((reach_2 - mt) / pt)
    gamma = mt / m4l
    beta_gamma = pt / m4l
    # One Gauss panel serves most events, but would step over the peak of a boosted boson.
    width = min(_peak_width(z1[0], m4l, pt), _peak_width(z2[0], m4l, pt))
    panels = max(math.ceil((y_max - y_min) / (_WIDTHS_PER_PANEL * width)), 1)
    for step in range(panels * len(nodes)):
        panel, node = divmod(step, len(nodes))
        exp_rapidity = math.exp(
            y_min + (y_max - y_min) * (panel + 0.5 + 0.5 * nodes[node]) / panels
        )
        # The parton's light-cone momenta, E + pz and E − pz.
        plus = pt * exp_rapidity
        minus = pt / exp_rapidity
        x1 = (mt + plus) / reach_1
        x2 = (mt + minus) / reach_2
        interpolate_pdf(grid, x1, pdfs[0])
        interpolate_pdf(grid, x2, pdfs[1])
        # The PDFs are x f(x), and the flux and the phase space bring another 1/(x₁x₂).
        weight = node_weights[node] / (x1 * x2) ** 2
        # Both beams and the outgoing parton, in the four-lepton rest frame.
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
    """Compute each point's coefficients: with a recoiling parton, or at the Born if pT is tiny."""
    out = np.empty((len(points), 9, 9))
    density = np.empty((9, 9), np.complex128)
    scratch = np.empty((2, 9), np.complex128)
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
    """Compute the coefficients, (points, 9, 9), summed over partons and with unit trace.

    A row of `points` is m4l, pT, rapidity, √s, cos Θ, sin Θ, cos Φ, sin Φ, with energies in GeV.
    It must be kinematically allowed.
    """
    nodes, node_weights = np.polynomial.legendre.leggauss(rapidity_nodes)
    points = np.ascontiguousarray(points)
    coefficients = _hadronic_coefficients(points, pdf_grid(), nodes, node_weights)
    return coefficients / trace(coefficients)[:, None, None]
