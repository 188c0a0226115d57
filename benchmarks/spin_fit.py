"""The figures of docs/validation/ttbar.md.

    python benchmarks/spin_fit.py FOLDER [--events N]
    python benchmarks/spin_fit.py FOLDER --signal A.root --correlated B.root --uncorrelated C.root

It simulates events without a shower in FOLDER, unless the three samples are named.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import uproot

from coffea_pol.fit.likelihood import gradient
from coffea_pol.ttbar.spin import SPIN_NAMES
from coffea_pol.workflows.fit import load
from coffea_pol.workflows.run import run
from coffea_pol.workflows.simulate import simulate_ttbar
from coffea_pol.workflows.templates import templates

# In pb and in fb⁻¹: dilepton tt̄ in Run 2.
CROSS_SECTION = 88
LUMINOSITY = 138
# The pseudo-data's shares of the sample with the correlation off.
UNCORRELATED_SHARES = (1, 0.5)
THRESHOLD = "m_tt < 400"


def entry(files):
    return {"files": files, "cross_section": CROSS_SECTION, "is_skim": False}


def built(folder, signal, **more):
    """Write spin templates, and return their measurement."""
    configuration = {"analysis": "ttbar", "luminosity": LUMINOSITY, "signal": entry(signal)}
    templates(configuration | more, folder, overwrite=True)
    return load(folder)[0]


def true_values(folder, files):
    """Compute each coefficient, in all events and near threshold, from a run's friend files."""
    run("ttbar", files, folder, overwrite=True, tops=False, model="smeared")
    friends = dict.fromkeys((folder / "friends").iterdir(), "Friends")
    names = [f"GenTTSystem_{name}" for name in ("status", "m_tt", *SPIN_NAMES)]
    status, m_tt, *variables = uproot.concatenate(friends, names, library="np", how=tuple)
    scales = {"D": -3, "C_kk": -9, "C_rr": -9, "C_nn": -9}
    return {
        (name, bin): scale * variable[(status == 0) & kept].mean(dtype=float)
        for (name, scale), variable in zip(scales.items(), variables, strict=True)
        for bin, kept in ((None, True), (THRESHOLD, m_tt < 400))
    }


def binned(folder, signal, samples, **more):
    """Return the samples' events and variances in the signal's own bins, by region."""
    backgrounds = {name: entry(files) | {"uncertainty": 0} for name, files in samples.items()}
    built(folder, signal, backgrounds=backgrounds, **more)
    summary = json.loads((folder / "summary.json").read_text())
    raw = json.loads((folder / "templates.json").read_text())["samples"]
    sizes = [len(region["bins"]) for region in summary["regions"].values()]

    def by_region(values):
        return dict(zip(summary["regions"], np.split(values, np.cumsum(sizes)[:-1]), strict=True))

    events = {name: by_region(np.ravel(raw[name]["sums"]["nominal"])) for name in samples}
    variances = {name: by_region(np.ravel(raw[name]["covariance"])) for name in samples}
    return events, variances


def injections(folder, signal, samples, **more):
    """Yield each mixture's share, and a coefficient's name, bin, fitted value and MC error."""
    # No bins are joined, so that both sets of templates have the same.
    observable = {"max_mc_error": 1, "min_events": 0}
    measurement = built(folder / "model", signal, observable=observable, **more)
    events, variances = binned(folder / "binned", signal, samples, observable=observable, **more)
    likelihood = measurement.likelihood
    regions = likelihood.model.config.channels
    raw = json.loads((folder / "model/templates.json").read_text())["samples"]
    weight = sum(np.array(each["covariance"])[:, -1, -1].sum() for each in raw.values())
    weight /= measurement.asimov()[: likelihood.bins].sum()

    def mixed(by_sample, shares):
        in_order = (np.concatenate([by_sample[name][r] for r in regions]) for name in samples)
        return sum(share * values for share, values in zip(shares, in_order, strict=True))

    for share in UNCORRELATED_SHARES:
        shares = np.array([1 - share, share])
        counts = mixed(events, shares)
        variance = mixed(variances, shares**2) + weight * counts
        best = likelihood.fit(likelihood.with_auxiliary(counts)).parameters
        bins = slice(likelihood.bins)
        responses = likelihood.slopes(best)[bins] / likelihood.expected(best)[bins, None]
        responses = responses @ likelihood.covariance(best)
        for name in measurement.signal.coefficients:
            for bin in (None, *measurement.signal.bins[:1]):
                quantity = measurement.coefficient(name, bin)
                error = np.sqrt((responses @ gradient(quantity, best)) ** 2 @ variance)
                yield share, name, bin, quantity(best), error


def print_injections(folder, signal, samples):
    """Print the injected and the fitted coefficients, and their difference over the shift."""
    on, off = (true_values(folder / name, files) for name, files in samples.items())
    for more in ({}, {"measurement": "C"}):
        print(more or "The default")
        for share, name, bin, value, error in injections(folder, signal, samples, **more):
            injected = (1 - share) * on[name, bin] + share * off[name, bin]
            shift = abs(injected - on[name, bin])
            print(
                f"  {share:+.1f} {name:5}{bin or 'all':11} {injected:+.4f} → {value:+.4f} ± "
                f"{error:.4f}: {(value - injected) / shift:+.1%} of the shift, "
                f"{(value - injected) / error:+.1f} errors"
            )


def print_against_solver(folder, signal):
    """Print the expected statistical error of D with our cos φ, and with that of CMS's solver."""
    hook = f"{Path(__file__).with_name('solver_hook.py')}:columns"
    axes = ["solver_cos_phi", "solver_cos_nn"]
    observable = {"axes": axes, "bins": [8, 3], "divide": {"m_tt": [420, 450]}, "max_mc_error": 0.1}
    in_solvers_bins = observable | {"divide": {"solver_m_tt": [420, 450]}}
    bins = {"feature": "m_tt", "boundaries": [400, 500, 700], "reconstructed": "solver_m_tt"}
    choices = {
        "ours": {},
        "the solver's angles": {"observable": observable, "hook": hook},
        "its angles and m(tt̄)": {
            "observable": in_solvers_bins,
            "hook": hook,
            "generator_bins": bins,
        },
    }
    errors = {}
    for title, more in choices.items():
        measurement = built(folder / "solver", signal, **more)
        initial = measurement.likelihood.initial
        errors[title] = [
            measurement.statistical_error(measurement.coefficient("D", bin), initial)
            for bin in (THRESHOLD, None)
        ]
        ratios = np.divide(errors["ours"], errors[title])
        print(f"{title}: {np.round(errors[title], 5)}, ours over it {ratios.round(3)}")


def simulated(folder, name, events, seed, **options):
    path = folder / f"{name}-{events}.root"
    if not path.exists():
        simulate_ttbar(path, events, seed=seed, shower=False, **options)
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--events", type=int, default=1_000_000)
    for name in ("--signal", "--correlated", "--uncorrelated"):
        parser.add_argument(name, type=Path, nargs="+")
    arguments = parser.parse_args()
    folder = arguments.folder
    folder.mkdir(exist_ok=True)
    events = arguments.events
    signal = arguments.signal or simulated(folder, "signal", events, 11)
    if arguments.correlated or not arguments.signal:
        samples = {
            "on": arguments.correlated or simulated(folder, "on", events, 12),
            "off": arguments.uncorrelated
            or simulated(folder, "off", events, 13, spin_correlation=False),
        }
        print_injections(folder, signal, samples)
    print_against_solver(folder, signal)


if __name__ == "__main__":
    main()
