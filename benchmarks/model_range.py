"""The ZZ model `default` against the amplitudes, on new training points over its whole range.

python benchmarks/model_range.py
"""

import numpy as np

from coffea_pol.diboson.features import largest_momentum_fraction
from coffea_pol.diboson.ratios import Amplitudes
from coffea_pol.diboson.training.network import inputs_of
from coffea_pol.diboson.training.on_amplitudes import sample_points
from coffea_pol.inference.model import load_model
from coffea_pol.physics.kinematics import isotropic
from coffea_pol.zz.observables import TASK
from coffea_pol.zz.pair import ZZ


def main(count=150_000):
    """Print the errors in each region. The points are far harder than real events."""
    rng = np.random.default_rng(99)
    points = sample_points(ZZ, count, rng)
    densities = Amplitudes(ZZ, "nlo").production(points)
    decays = [isotropic(rng, count).T, isotropic(rng, count).T]
    exact = densities.ratios(*decays)[0]
    _, density = densities.squared_amplitudes(*decays)
    features = dict(zip(inputs_of(ZZ), np.vstack([points.T, *decays]), strict=True))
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
