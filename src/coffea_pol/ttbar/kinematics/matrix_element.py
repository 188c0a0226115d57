"""The matrix-element method: each pairing's leading-order cross section, given what is seen.

A quasi-random point holds the four virtual masses and, if the event is smeared, the true momenta
of its jets and leptons. The mass-shell equations then give the neutrinos.

Points are added where the decision is close, which leaves an RMS error under 0.01 on the
probability. The method knows nothing of radiation or MET noise, so it is the ceiling only for exact
and smeared partons.
"""

import functools
import math

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.physics.kernels import inner_kernel, kernel
from coffea_pol.physics.kinematics import Vector, add, breit_wigner, dot, pt_of
from coffea_pol.physics.pdf import pdf_grid
from coffea_pol.physics.resolution import resolution_of
from coffea_pol.ttbar.candidates import Candidates
from coffea_pol.ttbar.constants import Masses
from coffea_pol.ttbar.kinematics.amplitude import decay_weight, luminosities, spin_densities
from coffea_pol.ttbar.kinematics.neutrinos import (
    JACOBIAN,
    SOLUTIONS_SHAPE,
    Decay,
    Observed,
    decay_of,
    event_at,
    kernel_arrays,
    solve,
)

# Virtual masses stay within this many widths of their poles, as in MadGraph.
WINDOW = 15.0
# Less than this share of one typical point cannot be resolved, so no pairing gets less.
_SMALLEST_SHARE = 0.05

# Close decisions rest on the tails, so points are spread wider than the true distributions.
_MASS_SPREAD = 1.25
_MOMENTUM_SPREAD = 1.15
# Effort is counted in batches of `points`.
_EFFORT_WHEN_CLOSE = 13.0
_EFFORT_WHEN_SPARSE = 0.5
_MOST_BATCHES = 256
# Points without a solution are cheap, so a pairing that has hardly any is searched further.
_FEW_POINTS = 3.0
_SEARCH_BATCHES = 16.0

# The PDG codes that stand for a momentum without smearing, and for a jet.
_EXACT = 0
_JET = 5

# The last column of the table of points.
_MASS_WEIGHT = 8


@functools.lru_cache(maxsize=4)
def _point_table(masses: Masses, count: int) -> Array:
    """Return the integration points, (count, 9).

    A row has the squared masses of t, W⁺, t̄ and W⁻ in GeV², a standard normal number for each jet
    and each lepton, and the Breit–Wigners over the density of those masses.
    """
    from scipy.special import ndtri
    from scipy.stats import qmc

    # A fixed digital shift keeps Sobol's structure, and takes its points off the edges.
    sobol = qmc.Sobol(8, scramble=False).random_base2((count - 1).bit_length())
    digits = sobol[:count] * 2**30
    shifts = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19]) % 1 * 2**30
    uniform = ((digits.astype(np.int64) ^ shifts.astype(np.int64)) + 0.5) / 2**30
    table = np.ones((count, 9))
    top = masses.top, masses.top_width
    w = masses.w, masses.w_width
    for axis, (pole, width) in enumerate([top, w, top, w]):
        window = max(pole - WINDOW * width, 0.0), pole + WINDOW * width
        mass, _ = breit_wigner(uniform[:, axis], pole, _MASS_SPREAD * width, window)
        table[:, axis] = mass**2
        pull2 = ((table[:, axis] - pole**2) / (pole * width)) ** 2
        table[:, _MASS_WEIGHT] *= (pull2 + _MASS_SPREAD**2) / (pull2 + 1)
    table[:, 4:8] = ndtri(uniform[:, 4:])
    return table


@inner_kernel
def _unsmeared(seen: Vector, pdg_id: int, normal: float) -> tuple[Vector, float]:
    """Map a normal number to a true momentum that could have given the one `seen`.

    Also return its weight: the phase space times the Gaussian, over the density of the points.
    """
    if pdg_id == _EXACT:
        return seen, 1.0
    factor = 1 + _MOMENTUM_SPREAD * resolution_of(seen[3], pdg_id) * normal
    momentum2 = seen[0] ** 2 + seen[1] ** 2 + seen[2] ** 2
    energy = math.sqrt(seen[3] ** 2 + (factor * factor - 1) * momentum2)
    if not (factor > 0 and energy > 0):
        return seen, 0.0
    resolution = resolution_of(energy, pdg_id)
    pull = (1 - factor) / (factor * resolution)
    weight = math.exp((normal * normal - pull * pull) / 2) * factor / (energy * resolution)
    return (seen[0] * factor, seen[1] * factor, seen[2] * factor, energy), weight


@kernel
def _cross_section(
    plus: Decay,
    minus: Decay,
    solutions: Array,
    row: int,
    sqrt_s: float,
    grid: Array,
    scratch: Array,
) -> float:
    """Compute the weight of one row of `solve`'s solutions, up to a constant.

    The propagators are left out, since the points carry them.
    """
    neutrino = solutions[row, 0], solutions[row, 1], solutions[row, 2], solutions[row, 3]
    antineutrino = solutions[row, 4], solutions[row, 5], solutions[row, 6], solutions[row, 7]
    top = add(add(plus[0], plus[1]), neutrino)
    antitop = add(add(minus[0], minus[1]), antineutrino)
    pair = add(top, antitop)
    gluon_luminosity, quark_luminosity = luminosities(pair, sqrt_s, grid, scratch)
    if gluon_luminosity == 0:
        return 0.0
    gluons, quarks = spin_densities(top, antitop, plus[1], minus[1])
    top_decay = decay_weight(plus[0], plus[1], neutrino)
    antitop_decay = decay_weight(minus[0], minus[1], antineutrino)
    decays = top_decay * antitop_decay
    # α_s² and the PDFs together fall about as 1/√μ, with μ² = mT(t) mT(t̄).
    scale4 = (top[3] ** 2 - top[2] ** 2) * (antitop[3] ** 2 - antitop[2] ** 2)
    running = 1 / math.sqrt(math.sqrt(math.sqrt(scale4)))
    # One power of ŝ is the flux; the other turns the luminosities' x f(x) into f(x).
    production = (gluons * gluon_luminosity + quarks * quark_luminosity) / dot(pair, pair) ** 2
    return production * decays * running * solutions[row, JACOBIAN]


@kernel
def _sum_points(
    event: Observed,
    pairing: int,
    pdg_ids: Array,
    cuts: tuple[float, float],
    sqrt_s: float,
    table: Array,
    grid: Array,
) -> tuple[float, float]:
    """Sum the weights of these points, and their squares, for one pairing of one event.

    Pairing 0 puts the first jet with ℓ⁺. `pdg_ids` are those of the jets and leptons, and `cuts`
    the least true jet pT and MET, in GeV.
    """
    solutions = np.empty(SOLUTIONS_SHAPE)
    scratch = np.empty((2, grid.shape[1]))
    seen = add(add(event[0], event[1]), add(event[2], event[3]))
    jet_pt_min, met_min = cuts
    total = squares = 0.0
    for k in range(len(table)):
        # Exact momenta are the same at every point.
        if k == 0 or pdg_ids[0] != _EXACT:
            b_1, weight_1 = _unsmeared(event[0], pdg_ids[0], table[k, 4])
            b_2, weight_2 = _unsmeared(event[1], pdg_ids[1], table[k, 5])
            plus, weight_plus = _unsmeared(event[2], pdg_ids[2], table[k, 6])
            minus, weight_minus = _unsmeared(event[3], pdg_ids[3], table[k, 7])
            smearing = weight_1 * weight_2 * weight_plus * weight_minus
            true = add(add(b_1, b_2), add(plus, minus))
            met_x = event[4] + (seen[0] - true[0])
            met_y = event[5] + (seen[1] - true[1])
            if min(pt_of(b_1), pt_of(b_2)) < jet_pt_min:
                continue
            if math.sqrt(met_x**2 + met_y**2) < met_min:
                continue
            top = decay_of(b_2 if pairing else b_1, plus)
            antitop = decay_of(b_1 if pairing else b_2, minus)
        masses2 = table[k, 0], table[k, 1], table[k, 2], table[k, 3]
        weight = 0.0
        for row in range(solve(top, antitop, met_x, met_y, masses2, solutions)):
            weight += _cross_section(top, antitop, solutions, row, sqrt_s, grid, scratch)
        weight *= table[k, _MASS_WEIGHT] * smearing
        if 0 < weight < math.inf:
            total += weight
            squares += weight * weight
    return total, squares


@inner_kernel
def _batches_needed(sums: Array, other_sums: Array) -> float:
    """Estimate how many batches of points one pairing needs in all.

    Each argument holds a pairing's number of points, Σ w and Σ w² so far.
    """
    points, weights, squares = sums[0], sums[1], sums[2]
    mean = weights / points
    mean_square = squares / points
    other_mean = other_sums[1] / other_sums[0]
    other_mean_square = other_sums[2] / other_sums[0]
    total = mean + other_mean
    if total == 0:
        return math.inf
    # Where few points carry an event's weight, as much again may only have been missed.
    needed = _EFFORT_WHEN_SPARSE * (mean_square + other_mean_square) / total**2
    if weights**2 <= _FEW_POINTS * squares:
        needed = max(needed, _SEARCH_BATCHES)
    if mean == 0:
        return needed
    # The log-loss is least if points go as √(P (1 − P) × the relative variance of one).
    return max(needed, _EFFORT_WHEN_CLOSE * math.sqrt(mean_square * other_mean / mean) / total)


@kernel
def _integrate(
    jets: Array,
    leptons: Array,
    met: Array,
    pdg_ids: Array,
    jet_pt_min: float,
    met_min: Array,
    sqrt_s: float,
    table: Array,
    grid: Array,
    sums: Array,
) -> None:
    """Double each pairing's points until it has enough.

    `sums`, (events, pairings, 3), takes the number of points, Σ w and Σ w².
    """
    batch = len(table) // _MOST_BATCHES
    for i in range(len(met)):
        event = event_at(jets, leptons, met, i)
        cuts = (jet_pt_min, met_min[i])
        wanted = True, True
        while wanted[0] or wanted[1]:
            for pairing in range(2):
                if wanted[pairing]:
                    done = int(sums[i, pairing, 0])
                    points = table[done : max(2 * done, batch)]
                    total, squares = _sum_points(
                        event, pairing, pdg_ids[i], cuts, sqrt_s, points, grid
                    )
                    sums[i, pairing, 0] += len(points)
                    sums[i, pairing, 1] += total
                    sums[i, pairing, 2] += squares
            first, second = sums[i, 0], sums[i, 1]
            wanted = (
                first[0] < len(table) and first[0] < batch * _batches_needed(first, second),
                second[0] < len(table) and second[0] < batch * _batches_needed(second, first),
            )


@kernel
def _sum_events(
    jets: Array, leptons: Array, met: Array, sqrt_s: float, table: Array, grid: Array
) -> Array:
    """Compute Σ w and Σ w² over the whole table, as (events, 2), for exact momenta."""
    sums = np.empty((len(met), 2))
    exact = np.full(4, _EXACT)
    for i in range(len(met)):
        event = event_at(jets, leptons, met, i)
        sums[i, 0], sums[i, 1] = _sum_points(event, 0, exact, (0.0, 0.0), sqrt_s, table, grid)
    return sums


def weight_sums(candidates: Candidates, sqrt_s: float, points: int) -> Array:
    """Compute Σ w and Σ w², (events, 2), over the first `points`, for exact momenta as paired."""
    jets, leptons, met = kernel_arrays(candidates)
    return _sum_events(jets, leptons, met, sqrt_s, _point_table(Masses(), points), pdf_grid())


def _log_ratios(sums: Array) -> Array:
    """Compute ln of the first pairing's mean weight over the second's, from `_integrate`'s sums."""
    counts = sums[:, :, 0]
    means = sums[:, :, 1] / counts
    total = means.sum(axis=1)
    squares = (sums[:, :, 2] / counts).sum(axis=1)
    typical_weight = np.divide(squares, total, out=np.ones(len(total)), where=squares > 0)
    floor = _SMALLEST_SHARE * typical_weight[:, None] / counts
    first, second = np.maximum(means, floor).T
    return np.log(first / second)


def _jet_order(jets: Array) -> Array:
    """Return ±1 by the first component in which the two jets differ; 0 if they are the same."""
    signs = np.sign(jets[:, 0] - jets[:, 1])
    return np.sign(signs @ [8, 4, 2, 1])


def log_weight_ratio(
    candidates: Candidates,
    masses: Masses = Masses(),
    *,
    sqrt_s: float,
    smeared: bool,
    lepton_ids: Array | None = None,
    jet_pt_min: float = 0.0,
    met_min: Array | float = 0.0,
    points: int = 128,
) -> Array:
    """Compute ln(weight of the pairing as given / weight of the other), as (events,).

    It is 0 if neither has any weight, and NaN for input that is not finite. Each pairing gets
    `points` points, best a power of two, and a close or sparse one up to 256 times as many. Odds
    beyond about 300 × `points` are not resolved.

    If `smeared`, the jets' true momenta are integrated over, and so are the leptons' if
    `lepton_ids`, (events, 2), gives their flavours. `jet_pt_min` and `met_min` (one value, or one
    for each event) are then the cuts that were made before the smearing.
    """
    if points < 1 or not (sqrt_s > 0 and all(value > 0 for value in masses)):
        raise ConfigError("the matrix element needs positive masses, widths, sqrt_s and points")
    finite = candidates.finite()
    jets, leptons, met = kernel_arrays(candidates[finite])
    # Either order of the jets is integrated as the same one, so only the sign can differ.
    order = _jet_order(jets)
    jets[order < 0] = jets[order < 0, ::-1]
    pdg_ids = np.full((len(met), 4), _EXACT)
    jet_cut = 0.0
    met_cuts = np.zeros(len(met))
    if smeared:
        jet_cut = float(jet_pt_min)
        met_cuts = np.full(len(candidates), met_min, float)[finite]
        pdg_ids[:, :2] = _JET
        if lepton_ids is not None:
            pdg_ids[:, 2:] = np.asarray(lepton_ids)[finite]
    table = _point_table(masses, _MOST_BATCHES * points)
    sums = np.zeros((len(met), 2, 3))
    _integrate(
        jets, leptons, met, pdg_ids, jet_cut, met_cuts, float(sqrt_s), table, pdf_grid(), sums
    )
    ratios = np.full(len(candidates), np.nan)
    ratios[finite] = order * _log_ratios(sums)
    return ratios
