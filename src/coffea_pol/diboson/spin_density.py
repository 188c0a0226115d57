"""The spin density of the two bosons, as 9 × 9 real coefficients of the decay angles.

A boson decaying with its charged lepton along n contributes δ_ij − n_i n_j + i A ε_ijk n_k, where
A is the decay's asymmetry. That matrix has nine real components d_a(n), and

    |M|² ∝ Σ C_ab d_a(n₁) d_b(n₂).

Component 0 is longitudinal, 1–4 are transverse, and 5–8 are their interference.
"""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.constants import STATES
from coffea_pol.physics.kernels import inner_kernel, kernel

LONGITUDINAL = slice(0, 1)
TRANSVERSE = slice(1, 5)
# The components of both bosons that belong to each of STATES.
BLOCKS = (
    (LONGITUDINAL, LONGITUDINAL),
    (LONGITUDINAL, TRANSVERSE),
    (TRANSVERSE, LONGITUDINAL),
    (TRANSVERSE, TRANSVERSE),
)

# Component a multiplies the Hermitian matrix with _ENTRY[a] at (_ROW[a], _COLUMN[a]), plus its
# conjugate transpose.
_ROW = (2, 0, 1, 0, 0, 0, 1, 1, 2)
_COLUMN = (2, 0, 1, 1, 1, 2, 2, 2, 0)
_ENTRY = (0.5 + 0j, 0.5 + 0j, 0.5 + 0j, 1 + 0j, 1j, 1 + 0j, 1 + 0j, 1j, 1j)
# The components that change sign with n_y.
ODD = np.array([0, 0, 0, 1, 0, 0, 1, 0, 1], bool)
# Those that have the asymmetry as a factor.
ASYMMETRIC = np.array([0, 0, 0, 0, 1, 0, 0, 1, 1], bool)


def decay_terms(direction: Array, asymmetry: Array | float) -> list[Array]:
    """Compute the nine d_a(n) from the three components of the unit vector n.

    This is plain arithmetic, so the network can call it on tensors.
    """
    x, y, z = direction
    a = asymmetry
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


def squared_amplitudes(
    coefficients: Array, decay_1: Array, decay_2: Array, asymmetries: tuple[Array, float]
) -> tuple[Array, Array]:
    """Compute |M|² of the four states, (4, events), and the unpolarised |M|², (events,).

    `coefficients` is (events, 9, 9). Each decay is the charged lepton's direction, (3, events).
    """
    terms_1 = np.array(decay_terms(decay_1, asymmetries[0]))
    terms_2 = np.array(decay_terms(decay_2, asymmetries[1]))

    def contract(a: slice, b: slice) -> Array:
        return np.einsum("nab,an,bn->n", coefficients[:, a, b], terms_1[a], terms_2[b])

    states = np.array([contract(a, b) for a, b in BLOCKS])
    unpolarised = contract(slice(None), slice(None))
    return states, unpolarised


@kernel
def accumulate(density: Array, amplitude: Array, left: float, right: float) -> None:
    """Add nine amplitudes' outer product to the density, for both chiralities of the line.

    `left` and `right` are their weights. The right-handed amplitude is the complex conjugate.
    """
    for m in range(9):
        for n in range(9):
            product = amplitude[m] * amplitude[n].conjugate()
            density[m, n] += complex((left + right) * product.real, (left - right) * product.imag)


@inner_kernel
def project(density: Array, out: Array) -> None:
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
            accumulate(density, amplitude, 1.0, 0.0)
        project(density, out[i])
    return out
