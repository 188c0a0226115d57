"""Checks of processors/zz_measurement, for docs/validation/fit.md.

    python benchmarks/worked_measurement.py toys|closure FOLDER

`toys` needs the FOLDER in which run.sh was run. `closure` makes its own samples there.
"""

import argparse
import collections
import contextlib
import math
import runpy
from pathlib import Path

import numpy as np
from polarisation_fit import pulls

from coffea_pol.workflows.fit import fit, load
from coffea_pol.workflows.templates import templates

EXAMPLE = Path(__file__).resolve().parents[1] / "processors/zz_measurement"
TOYS = 300
# The closure has this many times the luminosity, and this many simulated events for each of data.
MORE_DATA = 15
SIMULATED = 4
SEEDS = range(2, 22)


def shifts_by_source(measurement):
    """Refit with each bin and each auxiliary measurement moved by ±1σ, and add by source."""
    likelihood = measurement.likelihood
    fraction = measurement.fraction("LL")
    asimov = measurement.asimov()
    widths = np.where(np.isnan(likelihood.widths), np.sqrt(np.abs(asimov)), likelihood.widths)
    sources = ["data statistics"] * likelihood.bins + list(measurement.roles.sources)
    variances = collections.Counter()
    for source, step in zip(sources, np.diag(widths), strict=True):
        up, down = (fraction(likelihood.fit(asimov + sign * step).parameters) for sign in (1, -1))
        variances[source] += ((up - down) / 2) ** 2
    return {source: math.sqrt(variance) for source, variance in variances.items()}


def print_toys(folder):
    """Print the pulls of f_LL, and its uncertainties by source beside those from refits."""
    measurement, _ = load(folder / "measurement")
    result = measurement.result(measurement.asimov())
    print(f"{len(result.pulls)} nuisances, {measurement.likelihood.bins} bins")
    for name, values in zip(("profile", "symmetric"), pulls(measurement, TOYS), strict=True):
        mean = f"{values.mean():+.3f} ± {values.std() / TOYS**0.5:.3f}"
        width = f"{values.std():.3f} ± {values.std() / (2 * TOYS) ** 0.5:.3f}"
        print(f"{name}: mean {mean}, width {width}")

    breakdown = result.uncertainties[0]
    reported = {"data statistics": breakdown.statistical, **breakdown.sources}
    refitted = shifts_by_source(measurement)
    for source, error in reported.items():
        print(f"{source:16} reported {error:.5f}, refitted {refitted[source]:.5f}")
    interval = result.fractions["LL"]
    half_width = (interval.high - interval.low) / 2
    for name, errors in (("reported", reported), ("refitted", refitted)):
        print(f"{name}, over half the interval: {math.hypot(*errors.values()) / half_width:.4f}")


def closure_fit(folder, seed):
    """Fit pseudo-data of far more luminosity, in which a mistake in the model would show."""
    samples = runpy.run_path(str(EXAMPLE / "samples.py"))
    rng = np.random.default_rng(seed)
    eras = {}
    for era, (luminosity, sqrt_s, run) in samples["ERAS"].items():
        eras[era] = {"luminosity": MORE_DATA * luminosity}
        of_era = folder / "samples" / era
        samples["make_era"](of_era, MORE_DATA * luminosity, sqrt_s, run, SIMULATED, rng)
    with contextlib.chdir(folder):
        templates(EXAMPLE / "measurement.toml", "closure", eras=eras, overwrite=True)
        return fit("closure", unblind=True, overwrite=True)


def print_closure(folder):
    """Print the fitted f_LL less the predicted one, with new data and simulation each time."""
    differences = []
    errors = []
    for seed in SEEDS:
        summary = closure_fit(folder, seed)
        breakdown = summary["observed"]["uncertainties"][0]
        differences.append(breakdown["value"] - summary["fiducial"]["LL"]["fraction"])
        errors.append(math.hypot(breakdown["statistical"], breakdown["sources"]["MC statistics"]))
        print(f"{seed}: {differences[-1]:+.4f} ± {errors[-1]:.4f}", flush=True)
    chi2 = np.square(np.divide(differences, errors)).sum()
    error = np.mean(errors) / len(SEEDS) ** 0.5
    print(f"mean {np.mean(differences):+.4f} ± {error:.4f}; χ² {chi2:.1f} for {len(SEEDS)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["toys", "closure"])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    {"toys": print_toys, "closure": print_closure}[arguments.check](arguments.folder.resolve())
