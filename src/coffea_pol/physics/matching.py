"""Matching the particles of two collections by their distance in η and φ."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.kinematics import delta_r2
from coffea_pol.physics.particles import Particles

JET_RADIUS = 0.4


@kernel
def jets_holding(jets: Particles, particles: Particles) -> Array:
    """Mark the jets that have one of the usable particles within their radius."""
    holds = np.zeros(len(jets.pt), np.bool_)
    for event in range(len(jets.offsets) - 1):
        for i in range(particles.offsets[event], particles.offsets[event + 1]):
            if not particles.usable[i]:
                continue
            for k in range(jets.offsets[event], jets.offsets[event + 1]):
                distance2 = delta_r2(particles.eta[i], particles.phi[i], jets.eta[k], jets.phi[k])
                holds[k] |= distance2 < JET_RADIUS**2
    return holds
