"""The spin density of two bosons from quark lines: at the Born, and with one recoiling parton."""

import math
from typing import Any

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.diboson import amplitudes
from coffea_pol.diboson.amplitudes import BATCH, LANES, Bosons, on_shell_bosons
from coffea_pol.diboson.constants import ALPHA_S, MIN_RECOIL
from coffea_pol.diboson.pair import BosonPair, QuarkLines
from coffea_pol.diboson.spin_density import accumulate, project, trace
from coffea_pol.physics.kernels import inner_kernel, kernel, vector_kernel
from coffea_pol.physics.kinematics import Vector, dot, scale
from coffea_pol.physics.pdf import GLUON, interpolate_pdf, pdf_grid

# The Gauss nodes in each panel of the recoil's rapidity, and the most peak widths in a panel.
RAPIDITY_NODES = 20
_WIDTHS_PER_PANEL = 5
# The colours of a line with one gluon sum to 4, and are averaged over the incoming ones.
_COLOUR_OF_ANNIHILATION = 4 / 9
_COLOUR_OF_COMPTON = 4 / 24
# The most numbers that one vector instruction takes.
_VECTOR = 8


@inner_kernel
def _couplings(lines: QuarkLines, kind: int) -> tuple[float, float]:
    return lines.couplings[kind, 0], lines.couplings[kind, 1]


@inner_kernel
def _annihilation_weights(
    lines: QuarkLines, kind: int, pdf_1: Array, pdf_2: Array
) -> tuple[float, float]:
    """Sum q q̄ luminosities times couplings over flavours, for a left- and a right-handed line.

    The line runs from beam 1 to beam 2.
    """
    left = right = 0.0
    for parton in range(len(pdf_1)):
        luminosity = pdf_1[parton] * pdf_2[lines.partner[parton]]
        left += lines.left[kind, parton] * luminosity
        right += lines.right[kind, parton] * luminosity
    return left, right


@inner_kernel
def _compton_weights(
    lines: QuarkLines, kind: int, quark_pdf: Array, gluon_pdf: Array
) -> tuple[float, float]:
    """Sum q g luminosities times couplings over flavours, for a left- and a right-handed line.

    The PDFs are those of the beam that gives the quark, and of that which gives the gluon.
    """
    left = right = 0.0
    for parton in range(len(quark_pdf)):
        left += lines.left[kind, parton] * quark_pdf[parton]
        right += lines.right[kind, parton] * quark_pdf[parton]
    return left * gluon_pdf[GLUON], right * gluon_pdf[GLUON]


@inner_kernel
def set_lane(batch: Any, lane: int, start: Vector, end: Vector, gluon: Vector) -> None:
    """Put a line and its gluon into a BATCH, with the gluon's two physical polarisations.

    Every parton here lies in the x–z plane.
    """
    in_plane = (gluon[2] / gluon[3], 0.0, -gluon[0] / gluon[3], 0.0)
    across_plane = (0.0, 1.0, 0.0, 0.0)
    for axis in range(4):
        batch.start[axis, lane] = start[axis]
        batch.end[axis, lane] = end[axis]
        batch.gluon[axis, lane] = gluon[axis]
        batch.gluon_polarisations[0, axis, lane] = in_plane[axis]
        batch.gluon_polarisations[1, axis, lane] = across_plane[axis]


@kernel
def _add_born(
    density: Array,
    lines: QuarkLines,
    kind: int,
    mass: float,
    cos_theta: float,
    weights: tuple[float, float],
    scratch: Array,
) -> None:
    """Add the Born of one kind of line, which starts along +z, with its chiralities' weights."""
    left, right = weights
    if left == right == 0:
        return
    sin_theta = math.sqrt(max(1 - cos_theta * cos_theta, 0.0))
    bosons = on_shell_bosons(lines.masses, mass, (cos_theta, sin_theta, 1.0, 0.0))
    energy = mass / 2
    start = (0.0, 0.0, energy, energy)
    end = (0.0, 0.0, energy, -energy)
    amplitudes.born(start, end, bosons, _couplings(lines, kind), scratch)
    accumulate(density, scratch[0], left, right)


@kernel
def born_coefficients(
    lines: QuarkLines, mass: Array, cos_theta: Array, left: Array, right: Array
) -> Array:
    """Compute the Born's coefficients, (events, 9, 9), for lines that start along +z.

    `mass`, in GeV, and `cos_theta` are (events,). `left` and `right`, (events, kinds), weigh the
    chiralities of each kind of line.
    """
    out = np.empty((len(mass), 9, 9))
    density = np.empty((9, 9), np.complex128)
    scratch = np.empty((2, 9), np.complex128)
    for i in range(len(mass)):
        density[:] = 0
        for kind in range(len(lines.couplings)):
            weights = left[i, kind], right[i, kind]
            _add_born(density, lines, kind, mass[i], cos_theta[i], weights, scratch)
        project(density, out[i])
    return out


def born_of_kind(lines: QuarkLines, kind: int, mass: Array, cos_theta: Array) -> Array:
    """Compute the coefficients of one kind of left-handed line, without `lines.left`."""
    left = np.zeros((len(mass), len(lines.couplings)))
    left[:, kind] = 1
    return born_coefficients(lines, mass, cos_theta, left, np.zeros_like(left))


def born_of_partons(
    pair: BosonPair, mass: Array, cos_theta: Array, charge: Array, parton: Array
) -> Array:
    """Compute the coefficients for each event's own `parton` along +z, which is a PDG code."""
    coefficients = np.empty((len(mass), 9, 9))
    for total_charge, lines in pair.lines.items():
        rows = np.flatnonzero(charge == total_charge)
        columns = GLUON + parton[rows]
        left = lines.left.T[columns]
        right = lines.right.T[columns]
        coefficients[rows] = born_coefficients(lines, mass[rows], cos_theta[rows], left, right)
    return coefficients


@vector_kernel
def _product(batch: Any, m: int, n: int, lane: int) -> complex:
    """Multiply one of a lane's amplitudes by the complex conjugate of another."""
    parts = batch.amplitudes
    first = complex(parts[m, 0, lane], parts[m, 1, lane])
    return first * complex(parts[n, 0, lane], -parts[n, 1, lane])


@inner_kernel
def _peak_width(boson: Vector, pair_mass: float, pt: float) -> float:
    """Compute the width, in the quark's rapidity, of the peak where it radiates this boson."""
    mass2 = dot(boson, boson)
    px = (math.sqrt(pair_mass * pair_mass + pt * pt) * boson[0] + pt * boson[3]) / pair_mass
    mt = math.sqrt(mass2 + px * px + boson[1] * boson[1])
    return math.acos(max((-px - mass2 / (2 * pt)) / mt, -1.0))


@inner_kernel
def _panels(bosons: Bosons, mass: float, pt: float, span: float) -> int:
    """Count the panels in a span of rapidity. One would step over the peak of a boosted boson."""
    width = min(_peak_width(bosons[0][0], mass, pt), _peak_width(bosons[1][0], mass, pt))
    return max(math.ceil(span / (_WIDTHS_PER_PANEL * width)), 1)


@vector_kernel
def _add_lanes(
    density: Array, lines: QuarkLines, bosons: Bosons, batch: Any, weights: Array, filled: int
) -> None:
    """Add the `filled` lanes of a BATCH to the density's upper triangle.

    `weights`, (kinds, 2, LANES), are those of the left- and the right-handed line in each lane.
    """
    # Whole vectors are quicker than a remainder. The lanes that complete them count for nothing.
    lanes = -(-filled // _VECTOR) * _VECTOR
    weights[:, :, filled:lanes] = 0
    amplitudes.prepare_lines(batch, bosons, lanes)
    for kind in range(len(lines.couplings)):
        amplitudes.real(batch, bosons, _couplings(lines, kind), lanes)
        left = weights[kind, 0]
        right = weights[kind, 1]
        for m in range(9):
            for n in range(m, 9):
                real = imaginary = 0.0
                for lane in range(lanes):
                    product = _product(batch, m, n, lane) + _product(batch, 9 + m, 9 + n, lane)
                    # As in `spin_density.accumulate`.
                    real += (left[lane] + right[lane]) * product.real
                    imaginary += (left[lane] - right[lane]) * product.imag
                density[m, n] += complex(real, imaginary)


@inner_kernel
def _add_recoil(
    density: Array,
    lines: QuarkLines,
    point: Array,
    grid: Array,
    nodes: Array,
    node_weights: Array,
    pdfs: Array,
    batch: Any,
    weights: Array,
) -> None:
    """Add the bosons with one parton to the density, integrating over that parton's rapidity.

    `point` is a production point, `grid` the PDF grid, and `nodes` those of a rule on [−1, 1].
    `pdfs`, (2, flavours), and the `batch` and `weights` of `_add_lanes` are working space.
    """
    mass, pt, rapidity, sqrt_s = point[0], point[1], point[2], point[3]
    bosons = on_shell_bosons(lines.masses, mass, (point[4], point[5], point[6], point[7]))
    mt = math.sqrt(mass * mass + pt * pt)
    # Twice the beam energies, in the frame where the pair has zero rapidity.
    reach_1 = sqrt_s * math.exp(-rapidity)
    reach_2 = sqrt_s * math.exp(rapidity)
    y_max = math.log((reach_1 - mt) / pt)
    y_min = -math.log((reach_2 - mt) / pt)
    gamma = mt / mass
    beta_gamma = pt / mass
    panels = _panels(bosons, mass, pt, y_max - y_min)
    # The strong coupling, the mean over spins, the flux and the parton's phase space.
    prefactor = 4 * math.pi * ALPHA_S / 4 / (16 * math.pi * sqrt_s**4)
    half_panel = (y_max - y_min) / (2 * panels)
    pdf_1, pdf_2 = pdfs[0], pdfs[1]
    filled = 0
    for step in range(panels * len(nodes)):
        panel, node = divmod(step, len(nodes))
        exp_rapidity = math.exp(y_min + half_panel * (2 * panel + 1 + nodes[node]))
        # The parton's light-cone momenta, E + pz and E − pz.
        plus = pt * exp_rapidity
        minus = pt / exp_rapidity
        x1 = (mt + plus) / reach_1
        x2 = (mt + minus) / reach_2
        interpolate_pdf(grid, x1, pdf_1)
        interpolate_pdf(grid, x2, pdf_2)
        # The PDFs are x f(x), and the flux and the phase space bring another 1/(x₁x₂).
        weight = prefactor * half_panel * node_weights[node] / (x1 * x2) ** 2
        # Both beams and the outgoing parton, in the pair's rest frame.
        p1 = scale((-beta_gamma, 0.0, 1.0, gamma), 0.5 * (mt + plus))
        p2 = scale((-beta_gamma, 0.0, -1.0, gamma), 0.5 * (mt + minus))
        energy = 0.5 * (plus + minus)
        parton = (
            -gamma * pt - beta_gamma * energy,
            0.0,
            0.5 * (plus - minus),
            gamma * energy + beta_gamma * pt,
        )
        if filled + 3 > LANES:
            _add_lanes(density, lines, bosons, batch, weights, filled)
            filled = 0
        set_lane(batch, filled, p1, scale(p2, -1.0), parton)
        set_lane(batch, filled + 1, p1, parton, scale(p2, -1.0))
        set_lane(batch, filled + 2, p2, parton, scale(p1, -1.0))
        for kind in range(len(lines.couplings)):
            quark_pair = _annihilation_weights(lines, kind, pdf_1, pdf_2)
            quark_gluon = _compton_weights(lines, kind, pdf_1, pdf_2)
            gluon_quark = _compton_weights(lines, kind, pdf_2, pdf_1)
            for side in range(2):
                weights[kind, side, filled] = weight * _COLOUR_OF_ANNIHILATION * quark_pair[side]
                weights[kind, side, filled + 1] = weight * _COLOUR_OF_COMPTON * quark_gluon[side]
                weights[kind, side, filled + 2] = weight * _COLOUR_OF_COMPTON * gluon_quark[side]
        filled += 3
    _add_lanes(density, lines, bosons, batch, weights, filled)
    for m in range(9):
        for n in range(m):
            density[m, n] = density[n, m].conjugate()


@kernel
def _summed_over_partons(
    lines: QuarkLines, points: Array, grid: Array, nodes: Array, node_weights: Array, batches: Array
) -> Array:
    """Compute each point's coefficients: with a recoiling parton, or at the Born if pT is tiny."""
    out = np.empty((len(points), 9, 9))
    density = np.empty((9, 9), np.complex128)
    scratch = np.empty((2, 9), np.complex128)
    pdfs = np.empty((2, grid.shape[1]))
    weights = np.empty((len(lines.couplings), 2, LANES))
    batch = batches[0]
    # Any possible partons keep the unused lanes finite.
    for lane in range(LANES):
        set_lane(batch, lane, (1.0, 0.0, 0.0, 1.0), (0.0, 0.0, 1.0, 1.0), (0.0, 0.0, -1.0, 1.0))
    for i in range(len(points)):
        density[:] = 0
        mass, pt, rapidity, sqrt_s, cos_theta = points[i, :5]
        if pt >= MIN_RECOIL:
            _add_recoil(
                density, lines, points[i], grid, nodes[i], node_weights, pdfs, batch, weights
            )
        else:
            interpolate_pdf(grid, mass * math.exp(rapidity) / sqrt_s, pdfs[0])
            interpolate_pdf(grid, mass * math.exp(-rapidity) / sqrt_s, pdfs[1])
            for kind in range(len(lines.couplings)):
                of_born = _annihilation_weights(lines, kind, pdfs[0], pdfs[1])
                _add_born(density, lines, kind, mass, cos_theta, of_born, scratch)
        project(density, out[i])
    return out


def densities(pair: BosonPair, points: Array, nodes: Array, node_weights: Array) -> Array:
    """Compute the coefficients, (points, 9, 9), of allowed production points, summed over partons.

    The recoil's rapidity is integrated by a rule on [−1, 1], whose `nodes` may differ from point to
    point. With recoil, the trace is dσ / (dy dpT² dm²/2π dΦ₂) in powers of GeV, where Φ₂ is the two
    bosons' phase space. Without, it has no such meaning.
    """
    nodes = np.broadcast_to(nodes, (len(points), len(node_weights)))
    charges = pair.charges(points)
    coefficients = np.empty((len(points), 9, 9))
    for charge, lines in pair.lines.items():
        rows = np.flatnonzero(charges == charge)
        coefficients[rows] = _summed_over_partons(
            lines, points[rows], pdf_grid(), nodes[rows], node_weights, np.empty(1, BATCH)
        )
    return coefficients


def hadronic_coefficients(
    pair: BosonPair, points: Array, rapidity_nodes: int = RAPIDITY_NODES
) -> Array:
    """Compute the `densities` by Gauss's rule, and give them unit trace."""
    coefficients = densities(pair, points, *np.polynomial.legendre.leggauss(rapidity_nodes))
    return coefficients / trace(coefficients)[:, None, None]
