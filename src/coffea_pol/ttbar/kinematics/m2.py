"""The constrained M2 variables, minimised globally.

Squared masses are linear in the neutrinos' eight components, so MET, the mass conditions and a
trial value s of the squared mass to minimise leave a flat slice of two or three dimensions. The
neutrinos are massless where two quadrics meet in it. They fail to meet exactly when some
combination of the two is positive throughout (Finsler and Calabi's theorem). The least value of
such a combination is a quadratic in s, and so rules out every s up to its next root. Stepping
from root to root, up from threshold, cannot pass a solution and converges quadratically.
"""

import math

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.kinematics import add, as_vector, dot

TOP, W = 0, 1

# Rows of the frame, after the eight that span the neutrinos' components: the slice passes through
# origin + s × drift.
_ORIGIN, _DRIFT = 8, 9
_MOST_STEPS = 200
_EDGE = 1 - 1e-10

# Coefficients of 1, s and s².
Quadratic = tuple[float, float, float]


@kernel
def _euclidean(frame: Array, i: int, j: int) -> float:
    total = 0.0
    for k in range(8):
        total += frame[i, k] * frame[j, k]
    return total


@kernel
def _quadric(frame: Array, i: int, j: int, side: int) -> float:
    """Minus the Minkowski product of one neutrino's part of two rows."""
    k = 4 * side
    space = frame[i, k] * frame[j, k] + frame[i, k + 1] * frame[j, k + 1]
    return space + frame[i, k + 2] * frame[j, k + 2] - frame[i, k + 3] * frame[j, k + 3]


@kernel
def _both_quadrics(frame: Array, i: int, j: int) -> float:
    return _quadric(frame, i, j, 0) + _quadric(frame, i, j, 1)


@kernel
def _add_row(frame: Array, i: int, j: int, factor: float) -> None:
    for k in range(8):
        frame[i, k] += factor * frame[j, k]


@kernel
def _divide_row(frame: Array, i: int, divisor: float) -> None:
    factor = 1 / divisor
    for k in range(8):
        frame[i, k] *= factor


@kernel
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


@kernel
def _span_slice(frame: Array, first: int) -> None:
    """Fill the rows from `first` with the slice's axes, orthonormal under the quadrics' sum."""
    for row in range(first, 8):
        freest, least = 0, math.inf
        for k in range(8):
            taken = 0.0
            for earlier in range(row):
                taken += frame[earlier, k] ** 2
            if taken < least:
                freest, least = k, taken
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


@kernel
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
                        a, b = frame[i, k], frame[j, k]
                        frame[i, k], frame[j, k] = cos * (a + tan * b), cos * (b - tan * a)
        if not turned:
            break


@kernel
def _at_origin(frame: Array, side: int) -> Quadratic:
    return (
        _quadric(frame, _ORIGIN, _ORIGIN, side),
        2 * _quadric(frame, _ORIGIN, _DRIFT, side),
        _quadric(frame, _DRIFT, _DRIFT, side),
    )


@kernel
def _best_mixture(axes: Array, offset: float, s: float, mixture: float) -> float:
    """Maximise the concave mixture × offset − Σ (mixture × pull)² / (1 + mixture × curvature)."""
    low, high = -_EDGE, _EDGE
    for _ in range(100):
        slope, bend = offset, 0.0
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


@kernel
def _first_meeting(frame: Array, first: int, axes: Array, s: float) -> float:
    """The least value from `s` upwards at which the quadrics meet.

    The combinations bounded below are sum + mixture × difference with |mixture| < 1, where
    difference is (first quadric − middle × sum) / spread. `axes` takes its curvature along each
    axis, and its linear term (the pull) at s = 0 and for each unit of s.
    """
    least, largest = math.inf, -math.inf
    for j in range(len(axes)):
        axes[j, 0] = _quadric(frame, first + j, first + j, 0)
        least, largest = min(least, axes[j, 0]), max(largest, axes[j, 0])
    middle, spread = 0.5 * (largest + least), max(0.5 * (largest - least), 1e-9)
    for j in range(len(axes)):
        axes[j, 0] = (axes[j, 0] - middle) / spread
        axes[j, 1] = _quadric(frame, first + j, _ORIGIN, 0) / spread
        axes[j, 2] = _quadric(frame, first + j, _DRIFT, 0) / spread
    one, two = _at_origin(frame, 0), _at_origin(frame, 1)
    share_one, share_two = (1 - middle) / spread, -middle / spread
    mixture = 0.0
    for _ in range(_MOST_STEPS):
        value_one, slope_one = one[0] + s * (one[1] + s * one[2]), one[1] + 2 * s * one[2]
        value_two, slope_two = two[0] + s * (two[1] + s * two[2]), two[1] + 2 * s * two[2]
        mixture = _best_mixture(axes, share_one * value_one + share_two * value_two, s, mixture)
        a, b = 1 + mixture * share_one, 1 + mixture * share_two
        # The combination's least value at s + step is gap + slope × step + bend × step².
        gap, slope = a * value_one + b * value_two, a * slope_one + b * slope_two
        bend = a * one[2] + b * two[2]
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


@kernel
def _write_mass_row(frame: Array, row: int, side: int, visible: Array, sign: float) -> None:
    for k in range(3):
        frame[row, 4 * side + k] = -2 * sign * visible[k]
    frame[row, 4 * side + 3] = 2 * sign * visible[3]


@kernel
def constrained_m2(jets: Array, leptons: Array, met: Array, minimised: int, other: float) -> Array:
    """The least common mass of the `minimised` parents, TOP or W; infinite if there is none.

    The other two parents both have the mass `other`, or any common mass if that is NaN.
    """
    found = np.empty(len(met))
    conditions = 5 if math.isnan(other) else 6
    frame, axes = np.empty((10, 8)), np.empty((8 - conditions, 3))
    visible, mass2 = np.empty((2, 2, 4)), np.empty((2, 2))
    for event in range(len(met)):
        for side in range(2):
            lepton = as_vector(leptons[event, side])
            both = add(as_vector(jets[event, side]), lepton)
            mass2[TOP, side], mass2[W, side] = dot(both, both), dot(lepton, lepton)
            for k in range(4):
                visible[TOP, side, k], visible[W, side, k] = both[k], lepton[k]
        frame.fill(0.0)
        for k in range(2):
            frame[k, k] = frame[k, 4 + k] = 1.0
            _impose(frame, k, met[event, k], 0.0)
        for side in range(2):
            _write_mass_row(frame, 2 + side, side, visible[minimised, side], 1.0)
            _impose(frame, 2 + side, -mass2[minimised, side], 1.0)
        held = 1 - minimised
        for side in range(2):
            if conditions == 6:
                _write_mass_row(frame, 4 + side, side, visible[held, side], 1.0)
                _impose(frame, 4 + side, other * other - mass2[held, side], 0.0)
            else:
                _write_mass_row(frame, 4, side, visible[held, side], 1.0 - 2 * side)
        if conditions == 5:
            _impose(frame, 4, mass2[held, 1] - mass2[held, 0], 0.0)
        _span_slice(frame, conditions)
        _diagonalise(frame, conditions)
        # Above threshold every massless solution has positive energies.
        threshold = max(mass2[minimised, 0], mass2[minimised, 1], 0.0) + 1e-8
        found[event] = math.sqrt(_first_meeting(frame, conditions, axes, threshold))
    return found
