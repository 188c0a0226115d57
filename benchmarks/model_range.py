"""The ZZ model `default` against the amplitudes, on new training points over its whole range.

python benchmarks/model_range.py
"""

import numpy as np

from coffea_pol.inference.model import load_model
from coffea_pol.physics.kinematics import isotropic
from coffea_pol.zz.observables import largest_momentum_fraction
from coffea_pol.zz.ratios import TASK, Amplitudes, decayed
from coffea_pol.zz.spin_density import squared_amplitudes
from coffea_pol.zz.training.network import INPUTS
from coffea_pol.zz.training.on_amplitudes import sample_points


def main(count=150_000):
    """Print the errors in each region. The points are far harder than real events."""
    rng = np.random.default_rng(99)
    points = sample_points(count, rng)
    coefficients, factors = Amplitudes("nlo").production(points)
    decays = [isotropic(rng, count).T, isotropic(rng, count).T]
    exact = decayed(coefficients, factors, *decays)[0]
    _, density = squared_amplitudes(coefficients, *decays)
    features = dict(zip(INPUTS, np.vstack([points.T, *decays]), strict=True))
    fast = load_model("default", TASK)(features, np.ones(count, bool))["LL"]
    m4l, pt = points.T[:2]
    populated = largest_momentum_fraction(*points.T[:4]) < 0.7
    regions = {
        "m4l < 500": (m4l < 500) & (pt < 200),
        "500 < m4l < 1200": (m4l > 500) & (m4l < 1200) & (pt < 200),
        "m4l > 1200": (m4l > 1200) & (pt < 200),
        "200 < pT < 1000": (pt > 200) & (pt < 1000),
        "pT > 1000": pt > 1000,
    }
    for name, in_region in regions.items():
        weight = density * (in_region & populated)
        mean = weight @ np.abs(fast - exact) / (weight @ exact)
        total = weight @ fast / (weight @ exact) - 1
        print(f"{name}: mean |Δr_LL| is {mean:.1%} of mean r_LL; sum {total:+.2%}")


if __name__ == "__main__":
    main()
