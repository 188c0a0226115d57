"""The quick ways to a four-vector, against the plain ones."""

import numpy as np
import vector

from coffea_pol.physics.kinematics import cos_and_sin
from coffea_pol.physics.particles import INDEX, Particles, accept, local_indices


def test_the_half_angle_gives_cosine_and_sine_even_at_its_pole():
    special = np.pi * np.arange(-8, 9) / 2
    phi = np.concatenate([special, special.astype(np.float32), np.linspace(-7, 7, 10_001)])
    # A few roundings of double precision.
    np.testing.assert_allclose(cos_and_sin(phi), [np.cos(phi), np.sin(phi)], rtol=0, atol=1e-15)


def test_accepted_particles_of_two_collections_are_those_of_vector():
    rng = np.random.default_rng(0)
    collections = []
    for code in (11, 13):
        offsets = np.append(0, rng.poisson(2, 50).cumsum())
        pt, eta, phi, mass = rng.uniform([0, -3, -np.pi, 0], [40, 3, np.pi, 1], (offsets[-1], 4)).T
        codes = np.full(len(pt), code, np.int32)
        indices = local_indices(offsets)
        collections.append(Particles(offsets, pt, eta, phi, mass, codes, indices, mass > 0.1))
    cuts = [(20, 2.5), (10, 2.0)]
    accepted = accept(collections, cuts)

    for event in range(50):
        expected = []
        for particles, (pt_min, eta_max) in zip(collections, cuts, strict=True):
            first, last = particles.offsets[event : event + 2]
            for row in range(first, last):
                values = {name: getattr(particles, name)[row] for name in ("pt", "eta", "phi")}
                p = vector.obj(**values, mass=particles.mass[row])
                if particles.usable[row] and p.pt > pt_min and abs(p.eta) < eta_max:
                    expected.append([p.px, p.py, p.pz, p.E, row - first])
        rows = accepted.rows[accepted.offsets[event] : accepted.offsets[event + 1]]
        # The rounding of double precision, on momenta of up to 250 GeV.
        np.testing.assert_allclose(
            rows[:, [0, 1, 2, 3, INDEX]], np.reshape(expected, (-1, 5)), atol=1e-12
        )
    assert len(accepted.rows) > 50
