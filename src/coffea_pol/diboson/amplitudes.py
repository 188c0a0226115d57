"""Tree amplitudes for two weak bosons, and at most one gluon, on a massless quark line.

The line is left-handed, in two-component spinors. Polarisation vectors are real, so the
right-handed amplitude is the complex conjugate, up to a phase. Boson momenta leave the line; an
outgoing antiquark or an incoming gluon has its momentum negated.

Each amplitude has two `couplings`: on the diagrams in which boson 1 leaves the line first, and on
those in which boson 2 does. They differ if boson 1 is a W, which changes the quark's flavour. The
diagrams with a triple-boson vertex then have their difference as a coupling, which cancels the
growth of the longitudinal amplitudes with energy.
"""

import math
from typing import Any

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import inner_kernel, kernel, vector_kernel
from coffea_pol.physics.kinematics import Vector, add, dot, scale, subtract

Spinor = tuple[complex, complex]
# In the order x, y, z, t, like a momentum.
Current = tuple[complex, complex, complex, complex]
# The momentum, then the polarisation vectors: two transverse, one longitudinal.
PolarisedBoson = tuple[Vector, tuple[Vector, Vector, Vector]]
Bosons = tuple[PolarisedBoson, PolarisedBoson]

# The amplitudes with a gluon are computed for this many sets of partons at once, which the
# processor's vector instructions take several at a time. Each set is a lane.
LANES = 64
# The lane is every field's last axis. A spinor is stored as four real numbers.
BATCH = np.dtype(
    [
        # What the caller gives.
        ("start", float, (4, LANES)),
        ("end", float, (4, LANES)),
        ("gluon", float, (4, LANES)),
        ("gluon_polarisations", float, (2, 4, LANES)),
        # Each end of the line: bare, and then after boson 1, boson 2 or the gluon has left it.
        ("kets", float, (9, 4, LANES)),
        ("bras", float, (9, 4, LANES)),
        # For the gluon in polarisation g, at [9g + 3i + k]: the real and the imaginary part.
        ("amplitudes", float, (18, 2, LANES)),
    ]
)
_BARE, _AFTER_1, _AFTER_2, _AFTER_GLUON = 0, 1, 4, 7


@inner_kernel
def _polarised(mass: float, momentum: float, angles: Vector) -> PolarisedBoson:
    """Return a boson that flies along (Θ, Φ), polarised along θ̂, φ̂ and r̂."""
    cos, sin, cos_phi, sin_phi = angles
    energy = math.sqrt(mass * mass + momentum * momentum)
    gamma = energy / mass
    x, y = sin * cos_phi, sin * sin_phi
    polarisations = (
        (cos * cos_phi, cos * sin_phi, -sin, 0.0),
        (-sin_phi, cos_phi, 0.0, 0.0),
        (gamma * x, gamma * y, gamma * cos, momentum / mass),
    )
    return (momentum * x, momentum * y, momentum * cos, energy), polarisations


@inner_kernel
def on_shell_bosons(masses: tuple[float, float], pair_mass: float, angles: Vector) -> Bosons:
    """Return both bosons, back to back in their common rest frame.

    The masses are in GeV, and `angles` are cos Θ, sin Θ, cos Φ and sin Φ of boson 1.
    """
    mass_1, mass_2 = masses
    cos, sin, cos_phi, sin_phi = angles
    s = pair_mass * pair_mass
    kallen = (s - (mass_1 + mass_2) ** 2) * (s - (mass_1 - mass_2) ** 2)
    momentum = math.sqrt(max(kallen, 0.0)) / (2 * pair_mass)
    opposite = (-cos, sin, -cos_phi, -sin_phi)
    return _polarised(mass_1, momentum, angles), _polarised(mass_2, momentum, opposite)


@vector_kernel
def _spinor(p: Vector) -> Spinor:
    """Solve (σ̄·p) ξ = 0, in whichever form is stable for this direction."""
    sign = math.copysign(1.0, p[3])
    x, y, z, energy = scale(p, sign)
    root = math.sqrt(energy + abs(z))
    x, y = x / root, y / root
    if z >= 0:
        return complex(-x, y), complex(root, 0.0)
    return complex(-root, 0.0), complex(x, y)


@vector_kernel
def _times(factor: float, value: complex) -> complex:
    """Multiply by a real number, which numba would first make complex."""
    return complex(factor * value.real, factor * value.imag)


@vector_kernel
def _slash(v: Vector, sign: float, spinor: Spinor) -> Spinor:
    """Multiply the spinor by σ̄·v for sign +1, or by σ·v for sign −1."""
    up, down = spinor
    x, y, z = sign * v[0], sign * v[1], sign * v[2]
    return (
        _times(v[3] + z, up) + complex(x, -y) * down,
        complex(x, y) * up + _times(v[3] - z, down),
    )


@vector_kernel
def _emit(spinor: Spinor, polarisation: Vector, propagating: Vector) -> Spinor:
    """Apply a vertex, then a propagator. Both are Hermitian, so this serves either end."""
    propagator = scale(propagating, 1 / dot(propagating, propagating))
    return _slash(propagator, -1.0, _slash(polarisation, 1.0, spinor))


@vector_kernel
def _current(bra: Spinor, ket: Spinor) -> Current:
    """Compute bra† σ ket, for the three Pauli matrices and the identity."""
    up, down = bra[0].conjugate(), bra[1].conjugate()
    uu = up * ket[0]
    ud = up * ket[1]
    du = down * ket[0]
    dd = down * ket[1]
    across = du - ud
    return ud + du, complex(-across.imag, across.real), uu - dd, uu + dd


@vector_kernel
def _vertex(current: Current, v: Vector) -> complex:
    """Close the line: contract its current with the last polarisation vector."""
    x, y, z, t = current
    return complex(
        x.real * v[0] + y.real * v[1] + z.real * v[2] + t.real * v[3],
        x.imag * v[0] + y.imag * v[1] + z.imag * v[2] + t.imag * v[3],
    )


@inner_kernel
def _triple_vertex(bosons: Bosons, i: int, k: int) -> Vector:
    """Compute the virtual boson 1 that turns into both, in polarisations i and k.

    The quarks are massless, so the part of its propagator along its momentum drops out.
    """
    (p1, polarisations_1), (p2, polarisations_2) = bosons
    e1 = polarisations_1[i]
    e2 = polarisations_2[k]
    total = add(p1, p2)
    along_polarisations = subtract(scale(e2, 2 * dot(e1, p2)), scale(e1, 2 * dot(e2, p1)))
    vertex = add(scale(subtract(p1, p2), dot(e1, e2)), along_polarisations)
    return scale(vertex, 1 / (dot(total, total) - dot(p1, p1)))


@kernel
def born(
    start: Vector, end: Vector, bosons: Bosons, couplings: tuple[float, float], out: Array
) -> None:
    """Sum the t-, u- and s-channel diagrams, for the momenta at the `start` and `end` of the line.

    out[0, 3i + k] takes the amplitude with boson 1 in polarisation i and boson 2 in k.
    """
    (p1, polarisations_1), (p2, polarisations_2) = bosons
    ket = _spinor(start)
    bra = _spinor(end)
    out[0] = 0
    for i in range(3):
        one_first = _current(bra, _emit(ket, polarisations_1[i], subtract(start, p1)))
        two_first = _current(bra, _emit(ket, polarisations_2[i], subtract(start, p2)))
        for k in range(3):
            out[0, 3 * i + k] += couplings[0] * _vertex(one_first, polarisations_2[k])
            out[0, 3 * k + i] += couplings[1] * _vertex(two_first, polarisations_1[k])
    if couplings[0] != couplings[1]:
        current = _current(bra, ket)
        for i in range(3):
            for k in range(3):
                s_channel = _vertex(current, _triple_vertex(bosons, i, k))
                out[0, 3 * i + k] += (couplings[0] - couplings[1]) * s_channel


@vector_kernel
def _vector_at(rows: Array, lane: int) -> Vector:
    return rows[0, lane], rows[1, lane], rows[2, lane], rows[3, lane]


@vector_kernel
def _spinor_at(rows: Array, lane: int) -> Spinor:
    return complex(rows[0, lane], rows[1, lane]), complex(rows[2, lane], rows[3, lane])


@vector_kernel
def _store(rows: Array, lane: int, spinor: Spinor) -> None:
    rows[0, lane] = spinor[0].real
    rows[1, lane] = spinor[0].imag
    rows[2, lane] = spinor[1].real
    rows[3, lane] = spinor[1].imag


@vector_kernel
def _start_from(
    spinors: Array, momenta: Array, sign: float, batch: Any, bosons: Bosons, lanes: int
) -> None:
    """Fill the `spinors` of one end of the line. What leaves adds to it with this sign."""
    for lane in range(lanes):
        _store(spinors[_BARE], lane, _spinor(_vector_at(momenta, lane)))
    for first, (p, polarisations) in ((_AFTER_1, bosons[0]), (_AFTER_2, bosons[1])):
        for i in range(3):
            polarisation = polarisations[i]
            for lane in range(lanes):
                propagating = add(_vector_at(momenta, lane), scale(p, sign))
                emitted = _emit(_spinor_at(spinors[_BARE], lane), polarisation, propagating)
                _store(spinors[first + i], lane, emitted)
    for g in range(2):
        for lane in range(lanes):
            propagating = add(_vector_at(momenta, lane), scale(_vector_at(batch.gluon, lane), sign))
            polarisation = _vector_at(batch.gluon_polarisations[g], lane)
            emitted = _emit(_spinor_at(spinors[_BARE], lane), polarisation, propagating)
            _store(spinors[_AFTER_GLUON + g], lane, emitted)


@inner_kernel
def prepare_lines(batch: Any, bosons: Bosons, lanes: int) -> None:
    """Compute the spinors of a BATCH's first lanes, which do not depend on the couplings."""
    _start_from(batch.kets, batch.start, -1.0, batch, bosons, lanes)
    _start_from(batch.bras, batch.end, 1.0, batch, bosons, lanes)


@vector_kernel
def _diagram(batch: Any, lane: int, bra: int, middle: Vector, ket: int) -> complex:
    """Join two of the batch's spinors by the vertex in the middle of the line."""
    up, down = _slash(middle, 1.0, _spinor_at(batch.kets[ket], lane))
    bra_up, bra_down = _spinor_at(batch.bras[bra], lane)
    return bra_up.conjugate() * up + bra_down.conjugate() * down


@vector_kernel
def real(batch: Any, bosons: Bosons, couplings: tuple[float, float], lanes: int) -> None:
    """Fill the `amplitudes` of a prepared BATCH's first lanes.

    They sum the six orderings of the bosons and a gluon along the line, and two s-channel diagrams.
    """
    for i in range(3):
        for k in range(3):
            one, two = bosons[0][1][i], bosons[1][1][k]
            after_1, after_2 = _AFTER_1 + i, _AFTER_2 + k
            for g in range(2):
                after_g = _AFTER_GLUON + g
                out = batch.amplitudes[9 * g + 3 * i + k]
                for lane in range(lanes):
                    gluon = _vector_at(batch.gluon_polarisations[g], lane)
                    one_first = (
                        _diagram(batch, lane, after_2, gluon, after_1)
                        + _diagram(batch, lane, after_g, two, after_1)
                        + _diagram(batch, lane, after_2, one, after_g)
                    )
                    two_first = (
                        _diagram(batch, lane, after_1, gluon, after_2)
                        + _diagram(batch, lane, after_g, one, after_2)
                        + _diagram(batch, lane, after_1, two, after_g)
                    )
                    amplitude = _times(couplings[0], one_first) + _times(couplings[1], two_first)
                    out[0, lane] = amplitude.real
                    out[1, lane] = amplitude.imag
                if couplings[0] == couplings[1]:
                    continue
                virtual = scale(_triple_vertex(bosons, i, k), couplings[0] - couplings[1])
                for lane in range(lanes):
                    s_channel = _diagram(batch, lane, _BARE, virtual, after_g)
                    s_channel += _diagram(batch, lane, after_g, virtual, _BARE)
                    out[0, lane] += s_channel.real
                    out[1, lane] += s_channel.imag
