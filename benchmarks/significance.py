"""The expected significance of LL at 140 fb⁻¹, for our observable and for ATLAS's five angles.

    python benchmarks/significance.py FOLDER

FOLDER keeps the samples and the trees. It needs LightGBM and Pythia.
"""

import argparse
import itertools
import os
from pathlib import Path

import five_angles
import numpy as np
from polarisation_fit import GG_UNCERTAINTY, K_FACTORS, sample

from coffea_pol.workflows.fit import load
from coffea_pol.workflows.templates import templates

LUMINOSITY = 140
# Our detector loses next to no events. With this factor it has about as many as ATLAS.
EFFICIENCY = 0.6
# The weights have the one-loop factor, and so the fit has the method's nuisances.
SETTINGS = {"model": "default", "weight_model": "default"}
TRAINING_EVENTS = {"qqZZ": 1_000_000, "ggZZ": 200_000}
TEMPLATE_EVENTS = {"qqZZ": 250_000, "ggZZ": 50_000}
REPLICAS = 4
SHOWERED_EVENTS = {"qqZZ": 125_000, "ggZZ": 25_000}

# Each has at most 72 bins.
OBSERVABLES = {
    "five angles": {
        "observable": {"axes": five_angles.COLUMN, "bins": 72},
        "hook": f"{five_angles.__file__}:scores",
    },
    "default": {},
    "LL_share": {"observable": {"axes": ["LL_share", "mixed_share"]}},
}
TWO_STATES = {"states": ["LL", "LT+TL+TT"]}
# What each row changes in the configuration, and then in the arguments of `_configuration`.
ROWS = {
    "LL and the rest, gg a background": (TWO_STATES, {"gg_is_signal": False}),
    "LL and the rest": (TWO_STATES, {}),
    "three states, gg a background": ({}, {"gg_is_signal": False}),
    "three states": ({}, {}),
    "LL and the rest, interference with both": (
        TWO_STATES | {"scales_with": {"interference": TWO_STATES["states"]}},
        {},
    ),
    "LL and the rest, interference with LL": (
        TWO_STATES | {"scales_with": {"interference": ["LL"]}},
        {},
    ),
    "LL and the rest, no loss of events": (TWO_STATES, {"efficiency": 1}),
}


def samples_of(folder, sizes, first_seed, **options):
    """Return the path of a sample of each process."""
    return {
        process: sample(folder, events, seed, channel="all", process=process, **options)
        for seed, (process, events) in enumerate(sizes.items(), first_seed)
    }


def _configuration(samples, gg_is_signal=True, efficiency=EFFICIENCY):
    """Describe both processes. An even loss of events is the same as a loss of luminosity."""
    quarks, gluons = (
        {"files": samples[process], "k_factors": [k_factor]}
        for process, k_factor in K_FACTORS.items()
    )
    gluons["uncertainty"] = GG_UNCERTAINTY
    common = {"luminosity": efficiency * LUMINOSITY, "settings": SETTINGS, "signal": quarks}
    if gg_is_signal:
        return common | {"signals": {"gg": gluons | {"process": "ggZZ"}}}
    return common | {"backgrounds": {"gg": gluons}}


def expected(output, configuration):
    """Return the significance of LL, the error of its strength, and the number of events."""
    templates(configuration, output, overwrite=True)
    measurement, _ = load(output)
    asimov = measurement.asimov()
    result = measurement.result(asimov)
    events = asimov[: measurement.likelihood.bins].sum()
    return result.significance, result.strengths["LL"].error, events


def compared(folder, samples, rows):
    """Return `expected` for one set of samples, as (rows, observables, 3)."""
    for path in samples.values():
        five_angles.store_scores(path)
    results = []
    for (changes, options), observable in itertools.product(rows, OBSERVABLES.values()):
        configuration = _configuration(samples, **options) | changes | observable
        results.append(expected(folder / "significance", configuration))
    return np.reshape(results, (len(rows), len(OBSERVABLES), -1))


def _mean(values):
    """Write the mean over the replicas, with its error."""
    return f"{values.mean():.3f} ± {values.std(ddof=1) / len(values) ** 0.5:.3f}"


def print_results(results):
    """Print the means of (replicas, rows, observables, 3) results, and what gg adds."""
    significances, errors, events = np.moveaxis(results, -1, 0)
    print("Significance (error of μ_LL) with:", *OBSERVABLES, "second / first", "events", sep=" | ")
    for row, title in enumerate(ROWS):
        pairs = zip(significances[:, row].T, errors[:, row].T, strict=True)
        columns = [f"{_mean(values)} ({error.mean():.3f})" for values, error in pairs]
        ratios = significances[:, row, 1] / significances[:, row, 0]
        print(f"{title:<45}", *columns, _mean(ratios), f"{events[:, row].mean():.0f}", sep=" | ")
    for row in (1, 3):
        gains = significances[:, row] / significances[:, row - 1]
        print(f"{list(ROWS)[row]}, gg as signal over background:", *map(_mean, gains.T), sep=" | ")


def main(folder):
    """Train the trees unless the folder has them, and compare on independent samples."""
    os.environ[five_angles.FOLDER] = str(folder)
    if not five_angles.trees_path().exists():
        five_angles.train(samples_of(folder, TRAINING_EVENTS, 200), K_FACTORS, SETTINGS)
    replicas = [samples_of(folder, TEMPLATE_EVENTS, 210 + 2 * n) for n in range(REPLICAS)]
    print_results(np.array([compared(folder, samples, ROWS.values()) for samples in replicas]))
    showered = samples_of(folder, SHOWERED_EVENTS, 250, shower=True)
    significances = compared(folder, showered, [(TWO_STATES, {})])[0, :, 0]
    print("LL and the rest, one showered sample:", *significances.round(3), sep=" | ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder)
