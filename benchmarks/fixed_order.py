"""The q q̄ → ZZ weights against the fixed-order predictions, for docs/validation/zz.md.

    python benchmarks/fixed_order.py recoil DATA
    python benchmarks/fixed_order.py orders DATA
    python benchmarks/fixed_order.py offshell DATA

DATA is the folder that `COFFEA_POL_TEST_DATA` names; docs/development.md lists its files.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from coffea_pol.diboson.ratios import Amplitudes
from coffea_pol.inference.model import load_model
from coffea_pol.physics.moments import Moments
from coffea_pol.studies.zz_paper.reference import read_reference
from coffea_pol.studies.zz_theory import comparisons, samples
from coffea_pol.studies.zz_theory.published import GROUPS, ORDERS, Predictions
from coffea_pol.zz.observables import TASK
from coffea_pol.zz.pair import ZZ
from coffea_pol.zz.share_factors import share_factors

RECOIL_EDGES = (20, 40, 60, 100, 200, 300)
# Each correction is derived from two of these, and the others test it.
SPECTRA = {
    "m4l": (180, 240, 300, 400, 600, 800),
    "pt4l": (0, 20, 60, 100, 200, 300),
    "pt_z1": (0, 60, 90, 150, 210, 300),
    "pt_l1plus": (0, 60, 100, 140, 200, 280),
    "dphi_pair_1": (0, 30, 60, 90, 120, 150, 180),
    "cos_theta_star_1": (-1, -0.6, -0.2, 0.2, 0.6, 1),
    "y_l1plus": (-2.5, -1.5, -0.5, 0.5, 1.5, 2.5),
}
EVERY_MASS = (180, 2000)
PAIR_MASS_EDGES = (81, 83, 87, 90, 92, 95, 99, 101)


def show(title, ratio, digits=2):
    """Print how far a ratio is from 1 in each bin, in percent."""
    bins = zip(100 * (np.ravel(ratio.value) - 1), 100 * np.ravel(ratio.error), strict=True)
    print(f"  {title:28}", *(f"{value:+7.{digits}f} ± {error:.{digits}f}" for value, error in bins))


def recoil(data):
    """Print our shares of tree-level ZZ + parton over fixed-order NLO's, and the interference."""
    predictions = Predictions(data)
    model = load_model("default", TASK)
    labellings = {
        "tree": lambda events: events.ratios,
        "nlo": comparisons.with_one_loop,
        "default": lambda events: samples.ratios_of(model, events.features),
    }
    rng = np.random.default_rng(2)
    closure = comparisons.recoil_closure(predictions, labellings, RECOIL_EDGES, 2**15, rng)
    print("Over fixed-order NLO, in pT(4ℓ) with the edges", RECOIL_EDGES)
    for (name, group), ratio in closure.items():
        show(f"{name}, {group}", ratio)

    print("The four states over UU, in the same bins up to 200 GeV")
    edges = RECOIL_EDGES[:-1]
    for order in ("NLO QCD", "NNLO QCD", "NLO merged"):
        show(order, predictions.share(order, "LL+LT+TL+TT", "pt4l", edges))
    direct = read_reference(data / "reference/zz_direct_simulation.json", "NLO+PS")
    cuts = np.searchsorted(direct["UU"].edges["pt4l"], edges)
    powheg = {state: entry.histograms["pt4l"].merged(cuts) for state, entry in direct.items()}
    states = powheg["LL"].plus(powheg["LT+TL"]).plus(powheg["TT"])
    show("POWHEG with a shower", states.divided_by(powheg["UU"]))
    events = samples.showered_events(data, model)
    weights = {"states": events.weight * events.ratios.sum(axis=0), "UU": events.weight}
    show("ours", Moments.of(weights, events.features["pt4l"], edges).ratio("states", "UU"))


def fitted_change(events, truth, bins=20):
    """Return the factor by which LL's fitted cross section misses that of `truth`.

    The fit has the three templates of `events`, in r_LL, and the expected data of `truth`.
    """
    score = events.ratios[0]
    inner_edges = np.quantile(score, np.linspace(0, 1, bins + 1)[1:-1] ** 0.5)
    cell = np.digitize(score, inner_edges)
    states = samples.grouped(events.ratios).values()
    templates = np.array([np.bincount(cell, events.weight * ratio) for ratio in states])
    observed = np.bincount(cell, truth.weight)
    excess = observed - np.bincount(cell, events.weight)
    error = np.sqrt(observed)
    change, *_ = np.linalg.lstsq((templates / error).T, excess / error)
    return (1 + change[0]) * templates[0].sum() / (truth.weight @ truth.ratios[0])


def orders(data):
    """Print the published corrections, and our shares over the higher order's."""
    predictions = Predictions(data)
    showered = samples.showered_events(data, Amplitudes(ZZ, "nlo"))
    born = samples.born_events(3_000_000, np.random.default_rng(3))
    print("The showered sample over fixed-order NLO, inclusive and in m4l")
    for edges in (EVERY_MASS, SPECTRA["m4l"]):
        closure = comparisons.share_closure(predictions, "NLO QCD", showered, "m4l", edges)
        for group, ratio in closure.items():
            show(group, ratio, 1)

    for correction, sample in (("nnlo_qcd", showered), ("electroweak", born)):
        higher, lower = ORDERS[correction]
        print(f"{correction}: published, inclusive and in m4l with the edges", SPECTRA["m4l"])
        for edges in (EVERY_MASS, SPECTRA["m4l"]):
            for group in ("UU", "LL"):
                spectra = (predictions.binned(o, group, "m4l", edges) for o in (higher, lower))
                show(f"K-factor of {group}", next(spectra).divided_by(next(spectra)), 1)
            for group in GROUPS:
                factor = predictions.share_factor(correction, group, "m4l", edges)
                show(f"share of {group}", factor, 1)

        before = comparisons.as_at_higher_order(predictions, correction, sample)
        after = comparisons.with_correction(correction, before)
        for feature, edges in [("m4l", EVERY_MASS), *SPECTRA.items()]:
            if sample is born and feature == "pt4l":
                continue
            print(f"{correction}: our shares over {higher}'s, in {feature} with the edges", edges)
            for name, events in (("without", before), ("with", after)):
                closure = comparisons.share_closure(predictions, higher, events, feature, edges)
                for group, ratio in closure.items():
                    show(f"{group}, {name}", ratio, 1)

        truth = comparisons.with_correction(correction, showered)
        factors = share_factors(correction, showered.features, np.arange(len(showered.weight)))
        states_only = replace(showered, ratios=showered.ratios * factors)
        print(f"{correction}: bias of a fitted σ_LL, if nature has the correction")
        print(f"  templates without it: {fitted_change(showered, truth) - 1:+.2%}")
        print(f"  with it, at the same weights: {fitted_change(states_only, truth) - 1:+.2%}")


def offshell(data):
    """Print the `lo` weights on the sample with all diagrams, over the double-pole prediction."""
    predictions = Predictions(data)
    events = samples.off_shell_events(data, load_model("lo", TASK))
    unlabelled = ~events.ratios.any(axis=0)
    print(f"{len(unlabelled)} events inside the cuts, {unlabelled.mean():.2%} without a label")
    excess = events.weight.sum() / predictions.total("LO", "full").value - 1
    print(f"Their cross section is {excess:+.2%} from the published one. Normalised to that:")
    for state, ratio in comparisons.double_pole_closure(predictions, events).items():
        show(state, ratio)

    print("As they are, in the pair mass with the edges", PAIR_MASS_EDGES)
    sums = events.sums("m_z1", PAIR_MASS_EDGES)
    double_pole = {
        group: predictions.binned("LO", group, "m_z1", PAIR_MASS_EDGES) for group in sums.names
    }
    for group, expected in double_pole.items():
        show(group, sums[group].divided_by(expected), 1)
    full = predictions.binned("LO", "full", "m_z1", PAIR_MASS_EDGES)
    show("published, all diagrams", full.divided_by(double_pole["UU"]), 1)


if __name__ == "__main__":
    checks = {check.__name__: check for check in (recoil, orders, offshell)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument("data", type=Path)
    options = parser.parse_args()
    checks[options.check](options.data)
