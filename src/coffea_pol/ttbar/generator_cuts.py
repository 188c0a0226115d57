"""Finding cuts that a generator or a skim has made on the leptons of the tops' decays.

Reversing both leptons, each in its top's rest frame, keeps every product cos θ⁺ cos θ⁻. So without
cuts the mirrored events are distributed like the real ones, whatever the spin correlation and the
spectrum of the tops. A cut removes real events and keeps their mirror images. A shower blurs the
cut's edge, but not this difference.
"""

from collections.abc import Iterator

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics import kinematics as kin

# Only the tops' polarisation, which is below 1%, makes an asymmetry in uncut events.
_LEAST_ASYMMETRY = 0.1
# In standard deviations. It is high because each chunk of a large sample is tested.
_LEAST_SIGNIFICANCE = 6
_REVERSED = np.array([-1, -1, -1, 1])


def _mirrored(tops: Array, leptons: Array) -> Array:
    """Reverse each lepton's direction in its top's rest frame."""
    at_rest = kin.boost(leptons, tops * _REVERSED)
    return kin.boost(at_rest * _REVERSED, tops)


def _classes(leptons: Array) -> Iterator[tuple[str, Array]]:
    """Name and mark the classes of events that the usual cuts remove."""
    pt = kin.transverse_momenta(leptons)
    eta = np.abs(kin.pseudorapidities(leptons))
    mass = kin.masses(leptons.sum(axis=1))
    for bound in (5, 10, 15, 20):
        yield f"a lepton below {bound} GeV in pT", pt.min(axis=1) < bound
    for bound in (20, 30, 50, 100):
        yield f"both leptons below {bound} GeV in pT", pt.max(axis=1) < bound
    for bound in (3, 4, 5):
        yield f"a lepton beyond |η| = {bound}", eta.max(axis=1) > bound
    for bound in (10, 20, 50, 100, 200):
        yield f"m(ℓℓ) below {bound} GeV", mass < bound


def depleted_class(tops: Array, leptons: Array, weights: Array) -> str | None:
    """Name the class of events that a cut has most clearly depleted, if there is one.

    The tops and their leptons are each (events, 2, 4).
    """
    significances = {}
    pairs = zip(_classes(leptons), _classes(_mirrored(tops, leptons)), strict=True)
    for (name, is_real), (_, is_mirrored) in pairs:
        differing = weights[is_real != is_mirrored]
        lacking = weights[is_mirrored].sum() - weights[is_real].sum()
        error = np.sqrt(np.square(differing).sum())
        if error and lacking > max(_LEAST_SIGNIFICANCE * error, _LEAST_ASYMMETRY * differing.sum()):
            significances[name] = lacking / error
    return max(significances, key=significances.__getitem__, default=None)
