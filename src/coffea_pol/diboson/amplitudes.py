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

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.kinematics import Vector, add, dot, scale, subtract

Spinor = tuple[complex, complex]
# In the order x, y, z, t, like a momentum.
Current = tuple[complex, complex, complex, complex]
# The momentum, then the polarisation vectors: two transverse, one longitudinal.
PolarisedBoson = tuple[Vector, tuple[Vector, Vector, Vector]]
Bosons = tuple[PolarisedBoson, PolarisedBoson]
# The momentum, then the two transverse polarisation vectors.
Gluon = tuple[Vector, tuple[Vector, Vector]]


@kernel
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


@kernel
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
def _add_s_channel(
    current: Current, bosons: Bosons, couplings: tuple[float, float], out: Array
) -> None:
    """Add to nine amplitudes the diagram in which this current makes a virtual boson 1."""
    coupling = couplings[0] - couplings[1]
    for i in range(3):
        for k in range(3):
            out[3 * i + k] += coupling * _vertex(current, _triple_vertex(bosons, i, k))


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
        _add_s_channel(_current(bra, ket), bosons, couplings, out[0])


@kernel
def _emit_boson(
    spinor: Spinor, boson: PolarisedBoson, propagating: Vector, coupling: float
) -> tuple[Spinor, Spinor, Spinor]:
    """Apply `_emit` for each of the boson's three polarisations, with a coupling."""
    x, y, z = boson[1]
    coupled = (coupling * spinor[0], coupling * spinor[1])
    return (
        _emit(coupled, x, propagating),
        _emit(coupled, y, propagating),
        _emit(coupled, z, propagating),
    )


@kernel
def real(
    start: Vector,
    end: Vector,
    bosons: Bosons,
    couplings: tuple[float, float],
    gluon: Gluon,
    out: Array,
) -> None:
    """Sum the six orderings of the bosons and a gluon along the line, and two s-channel diagrams.

    `out` is (2, 9), and out[g] is laid out as in `born`, for the gluon in polarisation g.
    """
    one, two = bosons
    ket = _spinor(start)
    bra = _spinor(end)
    # A boson next to the start of the line leaves it first, and one next to its end leaves it last.
    kets_1 = _emit_boson(ket, one, subtract(start, one[0]), couplings[0])
    kets_2 = _emit_boson(ket, two, subtract(start, two[0]), couplings[1])
    bras_1 = _emit_boson(bra, one, add(end, one[0]), 1.0)
    bras_2 = _emit_boson(bra, two, add(end, two[0]), 1.0)
    for i in range(3):
        for k in range(3):
            around_gluon = add(_current(bras_1[i], kets_2[k]), _current(bras_2[k], kets_1[i]))
            for g in range(2):
                out[g, 3 * i + k] = _vertex(around_gluon, gluon[1][g])
    for g in range(2):
        ket_g = _emit(ket, gluon[1][g], subtract(start, gluon[0]))
        bra_g = _emit(bra, gluon[1][g], add(end, gluon[0]))
        for i in range(3):
            one_last = scale(_current(bras_1[i], ket_g), couplings[1])
            two_last = scale(_current(bras_2[i], ket_g), couplings[0])
            around_two = add(one_last, _current(bra_g, kets_1[i]))
            around_one = add(two_last, _current(bra_g, kets_2[i]))
            for k in range(3):
                out[g, 3 * i + k] += _vertex(around_two, two[1][k])
                out[g, 3 * k + i] += _vertex(around_one, one[1][k])
        if couplings[0] != couplings[1]:
            with_gluon = add(_current(bra, ket_g), _current(bra_g, ket))
            _add_s_channel(with_gluon, bosons, couplings, out[g])
