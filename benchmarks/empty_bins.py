"""The time of a fit to data with empty bins, over that of a fit to data without.

    python benchmarks/empty_bins.py FOLDER

FOLDER keeps the sample. A fit is everything in one result: six intervals, two scans and the
significance. Each time is the least CPU time of three fits.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polarisation_fit

from coffea_pol.workflows.fit import load

REPEATS = 3


def emptied(counts, bins):
    """Return a copy of the counts with no events in these bins."""
    changed = counts.copy()
    changed[bins] = 0
    return changed


def cpu_time(measurement, counts):
    """Time one whole result, in seconds."""
    data = measurement.likelihood.with_auxiliary(counts)
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        measurement.result(data)
        times.append(time.process_time() - start)
    return min(times)


def model(folder, luminosity):
    """Build the default 72 bins, however few events they expect."""
    signal = polarisation_fit.sample(folder, 300_000, 1, channel="all")
    output = folder / f"templates-{luminosity}"
    polarisation_fit.built(output, signal, luminosity, settings={}, observable={"min_events": 1e-3})
    return load(output)[0]


def toy(measurement):
    """Draw counts from the prediction."""
    expected = measurement.asimov()[: measurement.likelihood.bins]
    return np.random.default_rng(0).poisson(expected).astype(float)


def main(folder):
    """Print the time of each case, and its ratio to that of the first."""
    usual = model(folder, 138)
    counts = toy(usual)
    cases = {
        "138/fb": (usual, counts),
        "138/fb, the first bin emptied": (usual, emptied(counts, 0)),
        "138/fb, the last bin emptied": (usual, emptied(counts, -1)),
        "138/fb, the last six emptied": (usual, emptied(counts, slice(-6, None))),
        "138/fb, every other bin emptied": (usual, emptied(counts, slice(None, None, 2))),
        "138/fb, all but three emptied": (usual, emptied(counts, slice(3, None))),
    }
    for luminosity in (10, 3, 1, 0.3):
        sparse = model(folder, luminosity)
        cases[f"{luminosity}/fb"] = (sparse, toy(sparse))
    reference = None
    for name, (measurement, counts) in cases.items():
        seconds = cpu_time(measurement, counts)
        reference = reference or seconds
        print(
            f"{name:<32}{counts.sum():5.0f} events, {(counts == 0).sum():2} of {len(counts)} bins "
            f"empty: {seconds:.2f} s, {seconds / reference:.2f} times the first"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder)
