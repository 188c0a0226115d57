"""Each event's tops, as their expectation over pairings, solutions and resolution.

A network gives the expectation under one hypothesis about the b jets. The hypotheses are then
averaged with the probabilities of the pairing model.

1. Each two jets in each order are a hypothesis, and so is the case that no two are the b jets.
   Those below 1% are dropped.
2. For a b and a lepton, the neutrinos that give m_W and m_t lie on an ellipse. A sum over points of
   the two ellipses, weighted by their match to MET, gives a rough answer.
3. The network corrects it by least squares. It also sees the tags and the other jets, whose
   momentum tells it about the error of MET. At the level `lhe` another network does this, since
   quarks lose no energy and MET has no noise there.

It sees each event turned and mirrored into one orientation, and never a charge. So the tops follow
a rotation about the beam, a mirror and an exchange of the charges exactly.
"""

from collections.abc import Callable

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.inference.model import Model, Task
from coffea_pol.ttbar.jet_pairs import JetPairs
from coffea_pol.ttbar.model_inputs.top_features import (
    TOP_FEATURES,
    TOP_FRAME,
    Hypotheses,
    top_features,
)

PRODUCTS = ("cos_kk", "cos_rr", "cos_nn")
SYSTEM_FIELDS = (
    "m_tt",
    "m_tt_error",
    *(f"{top}_{name}" for top in ("top", "antitop") for name in ("pt", "eta", "phi")),
    "cos_phi",
    *PRODUCTS,
)
# The expectations under one hypothesis, in its frame and in GeV. `error_factor` turns an event's
# standard deviation of m(tt̄) into the half-width that holds 68% of the events.
TOP_OUTPUTS = (
    *(f"{name}_{side}" for side in "12" for name in ("px", "py", "pz", "pt")),
    "m_tt",
    *PRODUCTS,
    "m_tt_deviation",
    "error_factor",
)
MOMENTUM_OUTPUTS = 8
TOPS_TASK = Task(name="ttbar", frame=TOP_FRAME, features=TOP_FEATURES, outputs=TOP_OUTPUTS)
# The names of the networks in a model's file: for jets, and for the b quarks of a hard process.
OF_JETS = "tops"
OF_QUARKS = "tops_of_quarks"

# Maps (hypotheses, TOP_FEATURES) to (TOP_OUTPUTS, hypotheses).
Regression = Callable[[Array], Array]


def part_for(pairs: JetPairs) -> str:
    """Name the network that suits these jets."""
    return OF_QUARKS if pairs.quarks else OF_JETS


def regression_of(network: Model) -> Regression:
    """Return the function that runs a model's network of the tops."""

    def regress(features: Array) -> Array:
        by_name = dict(zip(TOP_FEATURES, features.T, strict=True))
        outputs = network(by_name, np.ones(len(features), bool))
        return np.stack([outputs[name] for name in TOP_OUTPUTS])

    return regress


def expected_system(
    regress: Regression, pairs: JetPairs, hypotheses: Hypotheses, probability: Array
) -> dict[str, Array]:
    """Average the hypotheses of each event, and return SYSTEM_FIELDS. Without any they are NaN."""
    count = len(pairs.first)
    event = pairs.spread(np.arange(count))[hypotheses.row]
    weight = probability / np.bincount(event, probability, count)[event]
    has_none = np.bincount(event, minlength=count) == 0

    def mean(values: Array) -> Array:
        return np.where(has_none, np.nan, np.bincount(event, weight * values, count))

    features, frames = top_features(pairs, hypotheses)
    outputs = regress(features)
    tops = frames.to_laboratory(outputs[:MOMENTUM_OUTPUTS].reshape(2, 4, -1))
    masses, *products, deviation, error_factor = outputs[MOMENTUM_OUTPUTS:]

    m_tt = mean(masses)
    variance = deviation**2 + (masses - m_tt[event]) ** 2
    system = {"m_tt": m_tt, "m_tt_error": np.sqrt(mean(error_factor**2 * variance))}
    for name, momentum in zip(("top", "antitop"), tops, strict=True):
        px, py, pz, pt = map(mean, momentum)
        system[f"{name}_pt"] = pt
        system[f"{name}_eta"] = np.arcsinh(pz / pt)
        system[f"{name}_phi"] = np.arctan2(py, px)
    means = np.array([mean(product) for product in products])
    # The network can overshoot a cosine's range a little. One factor keeps the products' sum.
    means /= np.maximum(np.maximum(np.abs(means.sum(axis=0)), np.abs(means).max(axis=0)), 1)
    system["cos_phi"] = np.clip(-means.sum(axis=0), -1, 1)
    return system | dict(zip(PRODUCTS, means, strict=True))
