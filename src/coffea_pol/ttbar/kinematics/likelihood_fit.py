"""A kinematic likelihood fit of one pairing, in the manner of KLFitter.

The cost, −ln L, is ln(1 + pull²) for each of the four masses, with pull = (m² − M²)/(MΓ), and
pull²/2 for each smeared jet, with the resolution at its true energy. It is 0 if the mass-shell
equations have a solution. Otherwise it has a local minimum for each way to share the strain, so
Newton's method descends from many starts: ways to share MET between the neutrinos, and the points
at which the equations are first solved as the masses and jets move along rays.
"""

import itertools
import math

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.physics.kernels import inner_kernel, kernel
from coffea_pol.physics.kinematics import Vector, add, dot, scale
from coffea_pol.physics.resolution import resolution_of
from coffea_pol.ttbar.candidates import Candidates
from coffea_pol.ttbar.constants import Masses
from coffea_pol.ttbar.kinematics.neutrinos import (
    SOLUTIONS_SHAPE,
    Observed,
    decay_of,
    ellipse_of,
    event_at,
    kernel_arrays,
    solve,
)

# The parameters `x` are ν's px, py and pz, ν̄'s pz, and the change of each jet's momentum, in GeV.
_PARAMETERS = 6
# The PDG code that selects a jet's resolution.
_JET = 5

# How many starts are followed on the two ellipses, on the two spirals, and on the rays.
_DESCENTS = 2, 2, 2, 2, 5
# A start this much costlier than the best minimum so far is not followed, nor a ray further.
_MARGIN = 6.0
_RAY_MARGIN = 4.0
_MOST_STEPS = 100
_TOLERANCE = 1e-6
# The distances tried along a ray, in units of the pull.
_DISTANCES = 0.25 * 1.5 ** np.arange(22)
_BISECTIONS = 3
# Directions a golden angle apart, and the spiral's radii in units of the W's mass.
_TURNS = np.exp(2.399963j * np.arange(21))
_SPIRAL = np.linspace(0.2, 1.6, len(_TURNS)) ** 2
# In GeV: the step of the finite differences of a jet's pull.
_NUDGE = 1e-3


def _rays(smeared: bool) -> Array:
    """Return directions, (rays, 6), in the pulls of t, W⁺, t̄, W⁻ and the two jets.

    One or two masses move or, if `smeared`, one or two jets.
    """
    rays = np.array(list(itertools.product((0.0, 1.0, -1.0), repeat=6)))
    moved_masses = abs(rays[:, :4]).sum(axis=1)
    moved_jets = abs(rays[:, 4:]).sum(axis=1)
    one_or_two = np.isin(moved_masses + moved_jets, (1, 2))
    allowed = moved_jets == 0
    if smeared:
        allowed |= moved_masses == 0
    rays = rays[one_or_two & allowed]
    # Single moves are the cheapest as a rule, and then cut the others short.
    return rays[np.argsort(abs(rays).sum(axis=1), kind="stable")]


@inner_kernel
def _length(p: Vector) -> float:
    """Compute the size of the three-momentum."""
    return math.sqrt(p[0] * p[0] + p[1] * p[1] + p[2] * p[2])


@inner_kernel
def _stretched(jet: Vector, change: float) -> Vector:
    """Add `change` GeV to a jet's momentum, keeping its mass and direction.

    The energy is NaN if that would stop or reverse the jet.
    """
    momentum = _length(jet)
    factor = 1 + change / momentum
    energy = math.sqrt(jet[3] ** 2 + change * (2 * momentum + change))
    return jet[0] * factor, jet[1] * factor, jet[2] * factor, energy if factor > 0 else math.nan


@inner_kernel
def _jet_pull(jet: Vector, change: float) -> float:
    """Compute a change of a jet's momentum in units of the resolution at its true energy."""
    true = _stretched(jet, change)
    return change / (_length(true) * resolution_of(true[3], _JET))


@inner_kernel
def _massless(x: float, y: float, z: float) -> Vector:
    """Return the massless four-vector with this three-momentum."""
    return x, y, z, math.sqrt(x * x + y * y + z * z)


@inner_kernel
def _with_jets(event: Observed, change_1: float, change_2: float) -> Observed:
    """Return the event with both jets stretched. MET takes up the change."""
    seen_1, seen_2, plus, minus, met_x, met_y = event
    b_1 = _stretched(seen_1, change_1)
    b_2 = _stretched(seen_2, change_2)
    met_x += seen_1[0] - b_1[0] + seen_2[0] - b_2[0]
    met_y += seen_1[1] - b_1[1] + seen_2[1] - b_2[1]
    return b_1, b_2, plus, minus, met_x, met_y


@inner_kernel
def _mass_pull(p: Vector, mass: float, width: float) -> float:
    """Compute (m² − M²) / (MΓ)."""
    return (dot(p, p) - mass * mass) / (mass * width)


@inner_kernel
def _strain(b: Vector, w: Vector, masses: Masses) -> float:
    """Compute the inverse of one side's two Breit–Wigners, which is 1 on both mass shells."""
    top_pull = _mass_pull(add(b, w), masses.top, masses.top_width)
    w_pull = _mass_pull(w, masses.w, masses.w_width)
    return (1 + top_pull**2) * (1 + w_pull**2)


@inner_kernel
def _cost(event: Observed, masses: Masses, x: Array) -> float:
    """Compute −ln L at the parameters `x`."""
    b_1, b_2, plus, minus, met_x, met_y = _with_jets(event, x[4], x[5])
    strain = _strain(b_1, add(plus, _massless(x[0], x[1], x[2])), masses)
    strain *= _strain(b_2, add(minus, _massless(met_x - x[0], met_y - x[1], x[3])), masses)
    return math.log(strain) + (_jet_pull(event[0], x[4]) ** 2 + _jet_pull(event[1], x[5]) ** 2) / 2


@inner_kernel
def _tangent(p: Vector, x: float, y: float, z: float) -> Vector:
    """Extend a small change (x, y, z) of an on-shell momentum by that of its energy."""
    return x, y, z, (p[0] * x + p[1] * y + p[2] * z) / p[3]


@inner_kernel
def _breit_wigner_slopes(p: Vector, mass: float, width: float) -> tuple[float, float]:
    """Compute the first two derivatives of ln(1 + pull²) by m²/2."""
    pull = _mass_pull(p, mass, width)
    unit = 2 / (mass * width)
    height = 1 / (1 + pull * pull)
    return 2 * pull * height * unit, 2 * (1 - pull * pull) * (height * unit) ** 2


@inner_kernel
def _derivatives(
    event: Observed, masses: Masses, x: Array, gradient: Array, hessian: Array
) -> None:
    """Write the cost's gradient, and the lower triangle of its Hessian, at `x`.

    The Hessian is the full one: at a minimum its Gauss–Newton part is singular.
    """
    b_1, b_2, plus, minus, met_x, met_y = _with_jets(event, x[4], x[5])
    nu_1 = _massless(x[0], x[1], x[2])
    nu_2 = _massless(met_x - x[0], met_y - x[1], x[3])
    zero = 0.0, 0.0, 0.0, 0.0
    axis_1 = scale(b_1, 1 / _length(b_1))
    axis_2 = scale(b_2, 1 / _length(b_2))
    along_1 = _tangent(b_1, axis_1[0], axis_1[1], axis_1[2])
    along_2 = _tangent(b_2, axis_2[0], axis_2[1], axis_2[2])
    gradient[:] = 0
    hessian[:] = 0
    for side in range(2):
        # d_b and d_nu are the derivatives of this side's b and neutrino by each parameter.
        if side == 0:
            b = b_1
            nu = nu_1
            w = add(plus, nu_1)
            d_b = zero, zero, zero, zero, along_1, zero
            d_nu = (
                _tangent(nu, 1.0, 0.0, 0.0),
                _tangent(nu, 0.0, 1.0, 0.0),
                _tangent(nu, 0.0, 0.0, 1.0),
                zero,
                zero,
                zero,
            )
        else:
            b = b_2
            nu = nu_2
            w = add(minus, nu_2)
            d_b = zero, zero, zero, zero, zero, along_2
            d_nu = (
                _tangent(nu, -1.0, 0.0, 0.0),
                _tangent(nu, 0.0, -1.0, 0.0),
                zero,
                _tangent(nu, 0.0, 0.0, 1.0),
                _tangent(nu, -along_1[0], -along_1[1], 0.0),
                _tangent(nu, -along_2[0], -along_2[1], 0.0),
            )
        top = add(b, w)
        w_slope, w_bend = _breit_wigner_slopes(w, masses.w, masses.w_width)
        top_slope, top_bend = _breit_wigner_slopes(top, masses.top, masses.top_width)
        # Three-momenta are linear in the parameters; the energies' curvature gives these terms.
        nu_bend = w_slope * (1 - w[3] / nu[3]) - top_slope * top[3] / nu[3]
        b_bend = -top_slope * top[3] / b[3]
        for i in range(_PARAMETERS):
            nu_i = d_nu[i]
            top_i = add(d_nu[i], d_b[i])
            w_change = dot(w, nu_i)
            top_change = dot(top, top_i)
            gradient[i] += w_slope * w_change + top_slope * top_change
            for_w = add(scale(w, w_bend * w_change), scale(nu_i, nu_bend))
            for_top = add(scale(top, top_bend * top_change), scale(top_i, top_slope))
            for_nu = add(for_w, for_top)
            for_b = add(scale(d_b[i], b_bend), for_top)
            for j in range(i + 1):
                hessian[i, j] += dot(for_nu, d_nu[j]) + dot(for_b, d_b[j])
    # The jets' Gaussians, by finite differences.
    for i, jet in ((4, event[0]), (5, event[1])):
        below = _jet_pull(jet, x[i] - _NUDGE)
        here = _jet_pull(jet, x[i])
        above = _jet_pull(jet, x[i] + _NUDGE)
        slope = (above - below) / (2 * _NUDGE)
        bend = (above + below - 2 * here) / _NUDGE**2
        gradient[i] += here * slope
        hessian[i, i] += slope * slope + here * bend


@inner_kernel
def _newton_step(
    hessian: Array, gradient: Array, damping: float, free: int, lower: Array, step: Array
) -> float:
    """Solve for the damped Newton `step` in the first `free` parameters, by Cholesky's method.

    Return twice the fall expected, or −1 if more damping is needed. `lower` takes the Cholesky
    factor, with its diagonal inverted.
    """
    fall = 0.0
    for i in range(free):
        for j in range(i + 1):
            remainder = hessian[i, j]
            for k in range(j):
                remainder -= lower[i, k] * lower[j, k]
            if j < i:
                lower[i, j] = remainder * lower[j, j]
            elif remainder + damping > 0:
                lower[i, i] = 1 / math.sqrt(remainder + damping)
            else:
                return -1.0
        remainder = -gradient[i]
        for k in range(i):
            remainder -= lower[i, k] * step[k]
        step[i] = remainder * lower[i, i]
        fall += step[i] ** 2
    for i in range(free - 1, -1, -1):
        for k in range(i + 1, free):
            step[i] -= lower[k, i] * step[k]
        step[i] *= lower[i, i]
    return fall


@kernel
def _descend(event: Observed, masses: Masses, x: Array, free: int) -> float:
    """Move the first `free` parameters of `x` to a local minimum, and return its cost."""
    hessian = np.empty((_PARAMETERS, _PARAMETERS))
    lower = np.empty((_PARAMETERS, _PARAMETERS))
    gradient = np.empty(_PARAMETERS)
    trial = np.empty(_PARAMETERS)
    cost = _cost(event, masses, x)
    damping = 1e-3
    moved = True
    for _ in range(_MOST_STEPS):
        if moved:
            _derivatives(event, masses, x, gradient, hessian)
        fall = _newton_step(hessian, gradient, damping, free, lower, trial)
        if 0 <= fall < _TOLERANCE:
            break
        moved = False
        if fall > 0:
            for i in range(_PARAMETERS):
                trial[i] = x[i] + trial[i] if i < free else x[i]
            trial_cost = _cost(event, masses, trial)
            if trial_cost < cost:
                cost = trial_cost
                moved = True
                for i in range(free):
                    x[i] = trial[i]
        damping *= 0.3 if moved else 4.0
    return cost


@kernel
def _start_on(
    event: Observed, masses: Masses, ray: Array, distance: float, solutions: Array, x: Array
) -> bool:
    """Tell whether the equations are solved this far along a ray. If so, set `x` to a solution."""
    change_1 = distance * ray[4] * _length(event[0]) * resolution_of(event[0][3], _JET)
    change_2 = distance * ray[5] * _length(event[1]) * resolution_of(event[1][3], _JET)
    b_1, b_2, plus, minus, met_x, met_y = _with_jets(event, change_1, change_2)
    masses2 = (
        masses.top * (masses.top + masses.top_width * distance * ray[0]),
        masses.w * (masses.w + masses.w_width * distance * ray[1]),
        masses.top * (masses.top + masses.top_width * distance * ray[2]),
        masses.w * (masses.w + masses.w_width * distance * ray[3]),
    )
    if not solve(decay_of(b_1, plus), decay_of(b_2, minus), met_x, met_y, masses2, solutions):
        return False
    x[0] = solutions[0, 0]
    x[1] = solutions[0, 1]
    x[2] = solutions[0, 2]
    x[3] = solutions[0, 6]
    x[4] = change_1
    x[5] = change_2
    return True


@inner_kernel
def _cost_on(ray: Array, distance: float) -> float:
    """Estimate the cost this far along a ray, well enough to decide how far to follow it."""
    moved_masses = abs(ray[0]) + abs(ray[1]) + abs(ray[2]) + abs(ray[3])
    return moved_masses * math.log(1 + distance**2) + (ray[4] ** 2 + ray[5] ** 2) * distance**2 / 2


@kernel
def _ray_starts(event: Observed, masses: Masses, rays: Array, best: float) -> tuple[Array, Array]:
    """Find the parameters, (rays, 6), where each ray first gives a solution, and the cost there.

    The cost is infinite for a ray that has none before it becomes too costly against `best`.
    """
    solutions = np.empty(SOLUTIONS_SHAPE)
    starts = np.empty((len(rays), _PARAMETERS))
    costs = np.empty(len(rays))
    for k in range(len(rays)):
        ray = rays[k]
        start = starts[k]
        near = 0.0
        costs[k] = math.inf
        for far in _DISTANCES:
            if _cost_on(ray, near) > best + _RAY_MARGIN:
                break
            if _start_on(event, masses, ray, far, solutions, start):
                for _ in range(_BISECTIONS):
                    middle = (near + far) / 2
                    if _start_on(event, masses, ray, middle, solutions, start):
                        far = middle
                    else:
                        near = middle
                costs[k] = _cost(event, masses, start)
                best = min(best, costs[k])
                break
            near = far
    return starts, costs


@inner_kernel
def _best_pz(b: Vector, lepton: Vector, x: float, y: float, masses: Masses) -> float:
    """Choose a neutrino's pz for its px and py.

    It is the least strained of those that put the W or the top on shell, or as near as can be.
    """
    best_pz = 0.0
    least_strain = math.inf
    for visible, mass in ((lepton, masses.w), (add(b, lepton), masses.top)):
        transverse2 = visible[3] ** 2 - visible[2] ** 2
        least_product = math.sqrt(transverse2 * (x * x + y * y))
        product = (mass * mass - dot(visible, visible)) / 2 + visible[0] * x + visible[1] * y
        product = max(product, least_product)
        spread = visible[3] * math.sqrt(product * product - least_product * least_product)
        for sign in (-1.0, 1.0):
            z = (product * visible[2] + sign * spread) / transverse2
            strain = _strain(b, add(lepton, _massless(x, y, z)), masses)
            if strain < least_strain:
                best_pz = z
                least_strain = strain
    return best_pz


@kernel
def _shared_met_starts(
    event: Observed, masses: Masses, side: int, on_shell: bool, free: int
) -> tuple[Array, Array]:
    """Return starting parameters, (starts, 6), that share MET out, and their costs.

    The neutrino of this `side` walks round its ellipse if `on_shell`, or else along a spiral. The
    other takes the rest of MET.
    """
    jet, lepton = (event[1], event[3]) if side else (event[0], event[2])
    change = 0.0
    if on_shell and free == _PARAMETERS:
        # There is an ellipse only below the endpoint of m_bℓ.
        factor = 0.9 * (masses.top**2 - masses.w**2) / (2 * dot(jet, lepton))
        change = min(factor - 1, 0.0) * _length(jet)
    changes = (0.0, change) if side else (change, 0.0)
    b_1, b_2, plus, minus, met_x, met_y = _with_jets(event, *changes)
    decay = decay_of(b_2 if side else b_1, lepton)
    centre, radius2, _ = ellipse_of(decay, masses.top**2, masses.w**2)
    count = len(_TURNS) if radius2 > 0 or not on_shell else 0
    starts = np.empty((count, _PARAMETERS))
    costs = np.empty(count)
    for k in range(count):
        cos, sin = _TURNS[k].real, _TURNS[k].imag
        if on_shell:
            outward = add(scale(decay[2], cos), scale(decay[3], sin))
            x, y, _, _ = add(centre, scale(outward, math.sqrt(radius2)))
        else:
            x, y = masses.w * _SPIRAL[k] * cos, masses.w * _SPIRAL[k] * sin
        if side:
            x, y = met_x - x, met_y - y
        starts[k, 0] = x
        starts[k, 1] = y
        starts[k, 4] = changes[0]
        starts[k, 5] = changes[1]
        starts[k, 2] = _best_pz(b_1, plus, x, y, masses)
        starts[k, 3] = _best_pz(b_2, minus, met_x - x, met_y - y, masses)
        costs[k] = _cost(event, masses, starts[k])
    return starts, costs


@kernel
def _least_cost(event: Observed, masses: Masses, rays: Array, free: int) -> float:
    """Descend from the best starts of each family, and return the least minimum."""
    # At the distance 0, any ray asks whether the event is solved as it is.
    if _start_on(event, masses, rays[0], 0.0, np.empty(SOLUTIONS_SHAPE), np.empty(_PARAMETERS)):
        return 0.0
    best = math.inf
    for family in range(len(_DESCENTS)):
        if family < 4:
            side = family % 2
            on_shell = family < 2
            starts, costs = _shared_met_starts(event, masses, side, on_shell, free)
        else:
            starts, costs = _ray_starts(event, masses, rays, best)
        for _ in range(min(_DESCENTS[family], len(costs))):
            k = costs.argmin()
            if not costs[k] < best + _MARGIN:
                break
            best = min(best, _descend(event, masses, starts[k], free))
            costs[k] = math.inf  # this start is used up
    return best


@kernel
def _fit_all(
    jets: Array, leptons: Array, met: Array, masses: Masses, rays: Array, free: int, costs: Array
) -> None:
    """Write each event's least cost into `costs`."""
    for i in range(len(met)):
        costs[i] = _least_cost(event_at(jets, leptons, met, i), masses, rays, free)


def log_likelihood(candidates: Candidates, masses: Masses = Masses(), *, smeared: bool) -> Array:
    """Maximise each event's ln L over the neutrinos and, if `smeared`, the jets' true momenta.

    Each factor of L peaks at 1, so the result is exactly 0 where the mass-shell equations have a
    solution, often for both pairings. It is NaN for input that is not finite, or has a jet at rest.
    """
    if not all(value > 0 for value in masses):
        raise ConfigError("the likelihood fit needs positive masses and widths")
    finite = candidates.finite()
    costs = np.empty(finite.sum())
    free = _PARAMETERS if smeared else _PARAMETERS - 2
    jets, leptons, met = kernel_arrays(candidates[finite])
    float_masses = Masses(*map(float, masses))
    _fit_all(jets, leptons, met, float_masses, _rays(smeared), free, costs)
    result = np.full(len(candidates), np.nan)
    result[finite] = np.where(costs < np.inf, 0 - costs, np.nan)  # -costs would give −0.0
    return result
