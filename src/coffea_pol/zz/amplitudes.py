"""Tree amplitudes for two Z bosons, and at most one gluon, on a massless quark line.

The line is left-handed, in two-component spinors, without couplings. Polarisation vectors are
real, so the right-handed amplitude is the complex conjugate, up to a phase. Boson momenta
leave the line; an outgoing antiquark or an incoming gluon has its momentum negated.
"""

import math

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.kinematics import Vector, add, dot, scale, subtract
from coffea_pol.zz.constants import M_Z

Spinor = tuple[complex, complex]
# In the order x, y, z, t, like a momentum.
Current = tuple[complex, complex, complex, complex]
# The momentum, then the polarisation vectors: two transverse, one longitudinal.
Boson = tuple[Vector, tuple[Vector, Vector, Vector]]
# The momentum, then the two transverse polarisation vectors.
Gluon = tuple[Vector, tuple[Vector, Vector]]


@kernel
def on_shell_boson(m4l: float, cos: float, sin: float, cos_phi: float, sin_phi: float) -> Boson:
    """Return a Z along (Θ, Φ) in the four-lepton rest frame, polarised along θ̂, φ̂ and r̂.

    `m4l` is in GeV, and `cos` and `sin` are those of Θ.
    """
    energy = m4l / 2
    momentum = math.sqrt(max(energy * energy - M_Z * M_Z, 0.0))
    gamma = energy / M_Z
    x, y = sin * cos_phi, sin * sin_phi
    polarisations = (
        (cos * cos_phi, cos * sin_phi, -sin, 0.0),
        (-sin_phi, cos_phi, 0.0, 0.0),
        (gamma * x, gamma * y, gamma * cos, momentum / M_Z),
    )
    return (momentum * x, momentum * y, momentum * cos, energy), polarisations


@kernel
def _spinor(p: Vector) -> Spinor:
    """Solve (σ̄·p) ξ = 0, in whichever form is stable for this direction."""
    x, y, z, energy = p if p[3] > 0 else scale(p, -1.0)
    root = math.sqrt(energy + abs(z))
    if z >= 0:
        return complex(-x / root, y / root), complex(root, 0.0)
    return complex(-root, 0.0), complex(x / root, y / root)


@kernel
def _slash(v: Vector, sign: float, spinor: Spinor) -> Spinor:
    """Multiply the spinor by σ̄·v for sign +1, or by σ·v for sign −1."""
    up, down = spinor
    x, y, z = sign * v[0], sign * v[1], sign * v[2]
    return (v[3] + z) * up + complex(x, -y) * down, complex(x, y) * up + (v[3] - z) * down


@kernel
def _emit(spinor: Spinor, polarisation: Vector, propagating: Vector) -> Spinor:
    """Apply a vertex, then a propagator. Both are Hermitian, so this serves either end."""
    propagator = scale(propagating, 1 / dot(propagating, propagating))
    return _slash(propagator, -1.0, _slash(polarisation, 1.0, spinor))


@kernel
def _current(bra: Spinor, ket: Spinor) -> Current:
    """Compute bra† σ ket, for the three Pauli matrices and the identity."""
    up, down = bra[0].conjugate(), bra[1].conjugate()
    uu = up * ket[0]
    ud = up * ket[1]
    du = down * ket[0]
    dd = down * ket[1]
    return ud + du, 1j * (du - ud), uu - dd, uu + dd


@kernel
def _vertex(current: Current, v: Vector) -> complex:
    """Close the line: contract its current with the last polarisation vector."""
    x, y, z, t = current
    return complex(
        x.real * v[0] + y.real * v[1] + z.real * v[2] + t.real * v[3],
        x.imag * v[0] + y.imag * v[1] + z.imag * v[2] + t.imag * v[3],
    )


@kernel
def born(start: Vector, end: Vector, z1: Boson, z2: Boson, out: Array) -> None:
    """Sum the t- and u-channel diagrams, for the momenta at the `start` and `end` of the line.

    out[0, 3i + k] takes the amplitude with boson 1 in polarisation i and boson 2 in k.
    """
    ket = _spinor(start)
    bra = _spinor(end)
    out[0] = 0
    for i in range(3):
        z1_first = _current(bra, _emit(ket, z1[1][i], subtract(start, z1[0])))
        z2_first = _current(bra, _emit(ket, z2[1][i], subtract(start, z2[0])))
        for k in range(3):
            out[0, 3 * i + k] += _vertex(z1_first, z2[1][k])
            out[0, 3 * k + i] += _vertex(z2_first, z1[1][k])


@kernel
def _emit_boson(spinor: Spinor, boson: Boson, propagating: Vector) -> tuple[Spinor, Spinor, Spinor]:
    """Apply `_emit` for each of the boson's three polarisations."""
    x, y, z = boson[1]
    return (
        _emit(spinor, x, propagating),
        _emit(spinor, y, propagating),
        _emit(spinor, z, propagating),
    )


@kernel
def real(start: Vector, end: Vector, z1: Boson, z2: Boson, gluon: Gluon, out: Array) -> None:
    """Sum the six orderings of the bosons and a gluon along the line.

    `out` is (2, 9), and out[g] is laid out as in `born`, for the gluon in polarisation g.
    """
    ket = _spinor(start)
    bra = _spinor(end)
    kets_1 = _emit_boson(ket, z1, subtract(start, z1[0]))
    kets_2 = _emit_boson(ket, z2, subtract(start, z2[0]))
    bras_1 = _emit_boson(bra, z1, add(end, z1[0]))
    bras_2 = _emit_boson(bra, z2, add(end, z2[0]))
    for i in range(3):
        for k in range(3):
            around_gluon = add(_current(bras_1[i], kets_2[k]), _current(bras_2[k], kets_1[i]))
            for g in range(2):
                out[g, 3 * i + k] = _vertex(around_gluon, gluon[1][g])
    for g in range(2):
        ket_g = _emit(ket, gluon[1][g], subtract(start, gluon[0]))
        bra_g = _emit(bra, gluon[1][g], add(end, gluon[0]))
        for i in range(3):
            around_z2 = add(_current(bras_1[i], ket_g), _current(bra_g, kets_1[i]))
            around_z1 = add(_current(bras_2[i], ket_g), _current(bra_g, kets_2[i]))
            for k in range(3):
                out[g, 3 * i + k] += _vertex(around_z2, z2[1][k])
                out[g, 3 * k + i] += _vertex(around_z1, z1[1][k])
