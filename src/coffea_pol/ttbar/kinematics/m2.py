"""The constrained M2 variables, minimised globally.

Squared masses are linear in the neutrinos' eight components, so MET, the mass conditions and a
trial value s of the squared mass to minimise leave a flat slice of two or three dimensions. The
neutrinos are massless where two quadrics meet in it. They fail to meet exactly when some
combination of the two is positive throughout (Finsler and Calabi's theorem). The least value of
such a combination is a quadratic in s, and so rules out every s up to its next root. Stepping
from root to root, up from threshold, cannot pass a solution and converges quadratically.

The kernels work in place on a `frame`, (10, 8), whose rows are vectors of the eight components:
first the conditions, then the slice's axes, and last its origin and its drift with s.
"""

import math

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import inner_kernel, kernel
from coffea_pol.physics.kinematics import add, as_vector, dot

# The parents whose common mass can be minimised.
TOP = 0
W = 1

# Rows of the frame, after the eight that span the neutrinos' components: the slice passes through
# origin + s × drift.
_ORIGIN = 8
_DRIFT = 9
_MOST_STEPS = 200
# The largest |mixture|, just inside the range in which a combination is bounded below.
_EDGE = 1 - 1e-10

# Coefficients of 1, s and s².
Quadratic = tuple[float, float, float]


@inner_kernel
def _euclidean(frame: Array, i: int, j: int) -> float:
    """Compute the Euclidean product of two rows."""
    total = 0.0
    for k in range(8):
        total += frame[i, k] * frame[j, k]
    return total


@inner_kernel
def _quadric(frame: Array, i: int, j: int, side: int) -> float:
    """Compute minus the Minkowski product of one neutrino's part of two rows."""
    k = 4 * side
    space = frame[i, k] * frame[j, k] + frame[i, k + 1] * frame[j, k + 1]
    return space + frame[i, k + 2] * frame[j, k + 2] - frame[i, k + 3] * frame[j, k + 3]


@inner_kernel
def _both_quadrics(frame: Array, i: int, j: int) -> float:
    """Sum `_quadric` over both neutrinos."""
    return _quadric(frame, i, j, 0) + _quadric(frame, i, j, 1)


@inner_kernel
def _add_row(frame: Array, i: int, j: int, factor: float) -> None:
    """Add a multiple of row j to row i."""
    for k in range(8):
        frame[i, k] += factor * frame[j, k]


@inner_kernel
def _divide_row(frame: Array, i: int, divisor: float) -> None:
    """Divide row i by a number."""
    factor = 1 / divisor
    for k in range(8):
        frame[i, k] *= factor


@inner_kernel
def _impose(frame: Array, row: int, value: float, slope: float) -> None:
    """Require that this row times the neutrinos is value + s × slope, keeping earlier rows'."""
    value -= _euclidean(frame, row, _ORIGIN)
    slope -= _euclidean(frame, row, _DRIFT)
    for earlier in range(row):
        _add_row(frame, row, earlier, -_euclidean(frame, row, earlier))
    length = math.sqrt(_euclidean(frame, row, row))
    _divide_row(frame, row, length)
    _add_row(frame, _ORIGIN, row, value / length)
    _add_row(frame, _DRIFT, row, slope / length)


@inner_kernel
def _span_slice(frame: Array, first: int) -> None:
    """Fill the rows from `first` with the slice's axes, orthonormal under the quadrics' sum."""
    for row in range(first, 8):
        # Start from the component that the earlier rows constrain least.
        freest = 0
        least = math.inf
        for k in range(8):
            overlap2 = 0.0
            for earlier in range(row):
                overlap2 += frame[earlier, k] ** 2
            if overlap2 < least:
                freest = k
                least = overlap2
        frame[row, freest] = 1.0
        for earlier in range(row):
            _add_row(frame, row, earlier, -frame[earlier, freest])
        _divide_row(frame, row, math.sqrt(1 - least))
    for row in range(first, len(frame)):
        for axis in range(first, min(row, 8)):
            _add_row(frame, row, axis, -_both_quadrics(frame, row, axis))
        if row < 8:
            # The floor is reached only if both quadrics are open in the same direction.
            _divide_row(frame, row, math.sqrt(max(_both_quadrics(frame, row, row), 1e-14)))


@inner_kernel
def _diagonalise(frame: Array, first: int) -> None:
    """Turn the slice's axes onto the quadrics' common principal axes, by Jacobi rotations."""
    for _ in range(8):
        turned = False
        for i in range(first, 8):
            for j in range(i + 1, 8):
                mixed = _quadric(frame, i, j, 0)
                if abs(mixed) > 1e-13:
                    turned = True
                    ratio = (_quadric(frame, i, i, 0) - _quadric(frame, j, j, 0)) / (2 * mixed)
                    tan = math.copysign(1 / (abs(ratio) + math.sqrt(1 + ratio * ratio)), ratio)
                    cos = 1 / math.sqrt(1 + tan * tan)
                    for k in range(8):
                        a = frame[i, k]
                        b = frame[j, k]
                        frame[i, k] = cos * (a + tan * b)
                        frame[j, k] = cos * (b - tan * a)
        if not turned:
            break


@inner_kernel
def _at_origin(frame: Array, side: int) -> Quadratic:
    """Return one neutrino's quadric at origin + s × drift, as a quadratic in s."""
    return (
        _quadric(frame, _ORIGIN, _ORIGIN, side),
        2 * _quadric(frame, _ORIGIN, _DRIFT, side),
        _quadric(frame, _DRIFT, _DRIFT, side),
    )


@inner_kernel
def _best_mixture(axes: Array, offset: float, s: float, mixture: float) -> float:
    """Maximise the concave mixture × offset − Σ (mixture × pull)² / (1 + mixture × curvature).

    This is Newton's method from the `mixture` given, with bisection where a step leaves the
    bracket.
    """
    low = -_EDGE
    high = _EDGE
    for _ in range(100):
        slope = offset
        bend = 0.0
        for j in range(len(axes)):
            inverse = 1 / (1 + mixture * axes[j, 0])
            weight = (axes[j, 1] + s * axes[j, 2]) ** 2 * inverse
            slope -= weight * mixture * (1 + inverse)
            bend += 2 * weight * inverse * inverse
        step = slope / bend
        if abs(step) < 1e-7 * (1 - abs(mixture)) or high - low < 1e-13:
            break
        if slope > 0:
            low = mixture
        else:
            high = mixture
        mixture = mixture + step if low < mixture + step < high else 0.5 * (low + high)
    return mixture


@inner_kernel
def _first_meeting(frame: Array, first: int, axes: Array, s: float) -> float:
    """Find the least value from `s` upwards at which the quadrics meet; infinite if there is none.

    The combinations bounded below are sum + mixture × difference with |mixture| < 1, where
    difference is (first quadric − middle × sum) / spread. `axes` takes its curvature along each
    axis, and its linear term (the pull) at s = 0 and for each unit of s.
    """
    least = math.inf
    largest = -math.inf
    for j in range(len(axes)):
        axes[j, 0] = _quadric(frame, first + j, first + j, 0)
        least = min(least, axes[j, 0])
        largest = max(largest, axes[j, 0])
    middle = 0.5 * (largest + least)
    spread = max(0.5 * (largest - least), 1e-9)
    for j in range(len(axes)):
        axes[j, 0] = (axes[j, 0] - middle) / spread
        axes[j, 1] = _quadric(frame, first + j, _ORIGIN, 0) / spread
        axes[j, 2] = _quadric(frame, first + j, _DRIFT, 0) / spread
    quadric_1 = _at_origin(frame, 0)
    quadric_2 = _at_origin(frame, 1)
    share_1 = (1 - middle) / spread
    share_2 = -middle / spread
    mixture = 0.0
    for _ in range(_MOST_STEPS):
        value_1 = quadric_1[0] + s * (quadric_1[1] + s * quadric_1[2])
        slope_1 = quadric_1[1] + 2 * s * quadric_1[2]
        value_2 = quadric_2[0] + s * (quadric_2[1] + s * quadric_2[2])
        slope_2 = quadric_2[1] + 2 * s * quadric_2[2]
        mixture = _best_mixture(axes, share_1 * value_1 + share_2 * value_2, s, mixture)
        weight_1 = 1 + mixture * share_1
        weight_2 = 1 + mixture * share_2
        # The combination's least value at s + step is gap + slope × step + bend × step².
        gap = weight_1 * value_1 + weight_2 * value_2
        slope = weight_1 * slope_1 + weight_2 * slope_2
        bend = weight_1 * quadric_1[2] + weight_2 * quadric_2[2]
        for j in range(len(axes)):
            weight = mixture * mixture / (1 + mixture * axes[j, 0])
            pull = axes[j, 1] + s * axes[j, 2]
            gap -= weight * pull * pull
            slope -= 2 * weight * pull * axes[j, 2]
            bend -= weight * axes[j, 2] ** 2
        if not math.isfinite(gap):
            return math.inf  # The conditions were not independent, as with a zero momentum.
        if gap <= 0:
            break
        discriminant = slope * slope - 4 * gap * bend
        if discriminant < 0 or (slope >= 0 and bend >= 0):
            return math.inf
        root = math.sqrt(discriminant)
        step = 2 * gap / (root - slope) if slope < 0 else -(root + slope) / (2 * bend)
        s += step
        if step < 1e-11 * s:
            break
    return s


@inner_kernel
def _write_mass_row(frame: Array, row: int, side: int, visible: Array, sign: float) -> None:
    """Write into one neutrino's part of a row the coefficients of ±2 visible·ν."""
    for k in range(3):
        frame[row, 4 * side + k] = -2 * sign * visible[k]
    frame[row, 4 * side + 3] = 2 * sign * visible[3]


@kernel
def constrained_m2(
    jets: Array, leptons: Array, met: Array, minimised: int, other_mass: float
) -> Array:
    """Compute the least common mass of the `minimised` parents, TOP or W; infinite if none.

    The other two parents both have the mass `other_mass`, or any common mass if that is NaN. `jets`
    and `leptons` are (events, 2, 4), `met` is (events, 2), and the result (events,), all in GeV.
    """
    least_mass = np.empty(len(met))
    conditions = 5 if math.isnan(other_mass) else 6
    frame = np.empty((10, 8))
    axes = np.empty((8 - conditions, 3))
    visible = np.empty((2, 2, 4))
    mass2 = np.empty((2, 2))
    for event in range(len(met)):
        for side in range(2):
            lepton = as_vector(leptons[event, side])
            jet_and_lepton = add(as_vector(jets[event, side]), lepton)
            mass2[TOP, side] = dot(jet_and_lepton, jet_and_lepton)
            mass2[W, side] = dot(lepton, lepton)
            for k in range(4):
                visible[TOP, side, k] = jet_and_lepton[k]
                visible[W, side, k] = lepton[k]
        frame.fill(0.0)
        # The neutrinos' px and py sum to MET's.
        for k in range(2):
            frame[k, k] = frame[k, 4 + k] = 1.0
            _impose(frame, k, met[event, k], 0.0)
        # Both minimised parents have the squared mass s.
        for side in range(2):
            _write_mass_row(frame, 2 + side, side, visible[minimised, side], 1.0)
            _impose(frame, 2 + side, -mass2[minimised, side], 1.0)
        # The other parents each have the mass given, or else only equal masses.
        held = 1 - minimised
        if conditions == 6:
            for side in range(2):
                _write_mass_row(frame, 4 + side, side, visible[held, side], 1.0)
                _impose(frame, 4 + side, other_mass * other_mass - mass2[held, side], 0.0)
        else:
            _write_mass_row(frame, 4, 0, visible[held, 0], 1.0)
            _write_mass_row(frame, 4, 1, visible[held, 1], -1.0)
            _impose(frame, 4, mass2[held, 1] - mass2[held, 0], 0.0)
        _span_slice(frame, conditions)
        _diagonalise(frame, conditions)
        # Above threshold every massless solution has positive energies.
        threshold = max(mass2[minimised, 0], mass2[minimised, 1], 0.0) + 1e-8
        least_mass[event] = math.sqrt(_first_meeting(frame, conditions, axes, threshold))
    return least_mass
