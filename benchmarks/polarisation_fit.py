"""The figures of docs/validation/fit.md. The tests call the same functions on fewer events.

    python benchmarks/polarisation_fit.py polarised|authors|toys|observables FOLDER [--data DATA]

FOLDER keeps the samples. `authors` needs DATA, and `observables` needs LightGBM.
"""

import argparse
import json
import os
from pathlib import Path

import hist
import numpy as np
import pyhf
import uproot

from coffea_pol.fit.likelihood import error_of, gradient
from coffea_pol.fit.measurement import Measurement
from coffea_pol.fit.profile import Profile
from coffea_pol.studies.zz_paper.reference import read_reference
from coffea_pol.workflows.fit import load
from coffea_pol.workflows.run import run
from coffea_pol.workflows.simulate import simulate_zz
from coffea_pol.workflows.templates import templates

# Strengths of LL, LT, TL and TT, and of the first boson's L and T.
MIXTURES = [(2, 0.7, 0.7, 1), (0.5, 1.3, 1.3, 0.9), (1, 1, 1, 1)]
BOSON_MIXTURES = [(1.5, 0.9), (0.7, 1.1), (1, 1)]
# In events, relative to the unpolarised sample: about each state's part of the error.
STATE_SIZES = {"LL": 0.15, "LT": 0.15, "TL": 0.15, "TT": 0.7}
# In fb⁻¹, for the comparison of observables.
LUMINOSITIES = (140, 450, 3000)
# Over leading order. For q q̄ it is NNLO QCD times NLO electroweak, inside the fiducial cuts
# (arXiv:2505.09686), and for gg NLO QCD (arXiv:1811.09593).
K_FACTORS = {"qqZZ": 16.06 / 11.242 * 10.020 / 11.242, "ggZZ": 1.71}
# Of the rate of gg.
GG_UNCERTAINTY = 0.15


def sample(folder, events, seed, **options):
    """Return the path of a simulated sample, which is made unless the folder has it."""
    name = "-".join(map(str, (events, seed, *options.values())))
    path = folder / f"{name}.root"
    if not path.exists():
        simulate_zz(path, events, seed=seed, **options)
    return path


def built(folder, signal, luminosity=3000, **more):
    """Write templates, and return their summary. `more` goes into the configuration."""
    configuration = {
        "luminosity": luminosity,
        "signal": {"files": signal},
        "settings": {"model": "lo"},
    }
    return templates(configuration | more, folder, overwrite=True)


def raw(folder):
    """Read each sample's sums, as they were before any renormalisation."""
    return json.loads((folder / "templates.json").read_text())["samples"]


def fitted_with_error(measurement, quantity, counts, variance):
    """Fit a quantity, and propagate to it this variance of data less prediction."""
    likelihood = measurement.likelihood
    best = likelihood.fit(likelihood.with_auxiliary(counts)).parameters
    direction = likelihood.covariance(best) @ gradient(quantity, best)
    bins = slice(likelihood.bins)
    response = likelihood.slopes(best)[bins] @ direction / likelihood.expected(best)[bins]
    return quantity(best), np.sqrt(response**2 @ variance)


def fiducial_cross_section(path, output):
    """Measure a sample's cross section inside the generator-level cuts, in fb."""
    summary = run("zz", path, output, level="gen", overwrite=True)
    return summary["results"]["cross_sections_fb"]["all"]["value"]


def polarised(folder, events):
    """Yield each mixture, with each state's injected fraction, the fitted one and its error.

    The pseudo-data have no interference, so the model has none either.
    """
    signal = sample(folder, events, 1, channel="all")
    pure = {
        state: sample(folder, round(share * events), seed, channel="all", state=state)
        for seed, (state, share) in enumerate(STATE_SIZES.items(), 2)
    }
    summary = built(folder / "model", signal)
    # The pure samples are binned by passing them as backgrounds.
    backgrounds = {f"pure {s}": {"files": path, "uncertainty": 0} for s, path in pure.items()}
    with_pure = built(folder / "pure", signal, backgrounds=backgrounds)
    assert with_pure["regions"]["4l"]["bins"] == summary["regions"]["4l"]["bins"]
    filled = raw(folder / "pure")
    counts = np.array([np.ravel(filled[name]["sums"]["nominal"]) for name in backgrounds])
    variances = np.array([np.ravel(filled[name]["covariance"]) for name in backgrounds])
    fiducial = np.array([fiducial_cross_section(path, folder / s) for s, path in pure.items()])

    workspace = pyhf.Workspace(json.loads((folder / "model/workspace.json").read_text()))
    pruned = workspace.prune(samples=["interference", "other"], modifier_types=["staterror"])
    floating = summary["states"]
    terms = [term for term in summary["fiducial_terms"] if term["component"] in floating]
    measurement = Measurement(pruned, summary | {"fiducial_terms": terms})
    covariance = np.array(filled["signal"]["covariance"])[:, :4, :4]
    for mixture in map(np.array, MIXTURES):
        variance = mixture**2 @ variances + np.einsum("a,nab,b->n", mixture, covariance, mixture)
        # LT and TL float together.
        injected = np.add.reduceat(mixture * fiducial, [0, 1, 3]) / (mixture @ fiducial)
        states = {}
        for state, truth in zip(floating, injected, strict=True):
            fraction = measurement.fraction(state)
            value, error = fitted_with_error(measurement, fraction, mixture @ counts, variance)
            states[state] = (truth, value, error)
        yield mixture, states


def authors(folder, data, events):
    """Yield each mixture, with the first boson's injected L fraction, the fitted one, its error."""
    direct = read_reference(data / "reference/zz_direct_simulation.json", "LO")
    shapes = {state: entry.histograms["cos_theta_star_1"] for state, entry in direct.items()}
    edges = direct["UU"].edges["cos_theta_star_1"]
    for longitudinal, transverse in BOSON_MIXTURES:
        # What UU has beyond the four states is their interference, and stays.
        factors = {"UU": 1}
        for state in STATE_SIZES:
            strength = longitudinal if state[0] == "L" else transverse
            factors[state] = strength - 1
        counts = 3000 * sum(k * shapes[state].value for state, k in factors.items())
        pseudo_data = hist.Hist.new.Variable(edges).Double()
        pseudo_data[...] = counts
        with uproot.recreate(folder / "authors.root") as file:
            file["mixed"] = pseudo_data
        built(
            folder / "authors",
            sample(folder, events, 1),
            states=["LL+LT", "TL+TT"],
            observable={"axes": "cos_theta_star_1", "edges": edges.tolist()},
            data={"histogram": f"{folder}/authors.root:mixed"},
            settings={"model": "lo", "level": "lhe"},
        )
        observed = json.loads((folder / "authors/observed.json").read_text())["regions"]["4l"]
        variance = np.array(raw(folder / "authors")["signal"]["covariance"])[:, -1, -1]
        variance += sum((3000 * k * shapes[state].error) ** 2 for state, k in factors.items())
        longitudinal_events = 3000 * longitudinal * (shapes["LL"].value + shapes["LT"].value).sum()
        measurement = load(folder / "authors")[0]
        fraction = measurement.fraction("LL+LT")
        value, error = fitted_with_error(measurement, fraction, observed, variance)
        yield (longitudinal, transverse), longitudinal_events / counts.sum(), value, error


def toys(measurement, count, seed):
    """Yield data drawn from the prediction, with the auxiliary measurements drawn too."""
    rng = np.random.default_rng(seed)
    expected = measurement.asimov()
    widths = measurement.likelihood.widths
    is_poisson = np.isnan(widths)
    for _ in range(count):
        poisson = rng.poisson(np.where(is_poisson, expected, 0))
        gaussian = rng.normal(expected, np.nan_to_num(widths))
        yield np.where(is_poisson, poisson, gaussian)


def pulls(measurement, count):
    """Return the pulls of f_LL in toys, in two rows.

    The first is the signed root of −2 Δ ln L at the truth, the second the distance over the error.
    """
    likelihood = measurement.likelihood
    fraction = measurement.fraction("LL")
    truth = fraction(likelihood.initial)
    by_toy = []
    for data in toys(measurement, count, seed=1):
        best = likelihood.fit(data)
        profile = Profile(likelihood, data, best, likelihood.covariance(best.parameters), fraction)
        distance = (profile.value - truth) / profile.error
        signed_root = np.sign(distance) * np.sqrt(profile.at(truth).rise)
        by_toy.append((signed_root, distance))
    return np.array(by_toy).T


def expected_error(folder, signal, luminosity, observable, **more):
    """Return the expected error of f_LL with the default nuisances, and without any."""
    built(folder, signal, luminosity, observable=observable, **more)
    measurement = load(folder)[0]
    fraction = measurement.fraction("LL")
    truth = measurement.likelihood.initial
    total = error_of(fraction, truth, measurement.likelihood.covariance(truth))
    return total, measurement.statistical_error(fraction, truth)


def _print_polarised(folder):
    """Print the injected and the fitted fractions of each mixture of polarised samples."""
    for mixture, states in polarised(folder, 8_000_000):
        columns = [
            f"{state}: {injected:.5f} → {value:.5f} ± {error:.5f}"
            for state, (injected, value, error) in states.items()
        ]
        print(mixture, *columns)


def _print_authors(folder, data):
    """Print the same for the mixtures of the paper's histograms."""
    for mixture, injected, value, error in authors(folder, data, 8_000_000):
        difference = f"{value / injected - 1:+.2%} ± {error / injected:.2%}"
        print(mixture, f"{injected:.5f} → {value:.5f}: {difference}")


def _print_toys(folder):
    """Print the mean and the width of both kinds of pull."""
    shift = {"muon_scale": {"up": {"muons": 1.001}, "down": {"muons": 0.999}}}
    signal = sample(folder, 2_000_000, 1, channel="all")
    built(folder / "toys", signal, settings={}, variations={"momenta": shift})
    measurement = load(folder / "toys")[0]
    for name, values in zip(("profile", "symmetric"), pulls(measurement, 500), strict=True):
        width = values.std()
        print(f"{name}: {values.mean():+.3f} ± {width / 500**0.5:.3f}, width {width:.3f} ± 3%")


def _expected_errors(folder, signals, observable, more):
    """Return `expected_error` as (signals, luminosities, 2)."""
    errors = np.zeros((len(signals), len(LUMINOSITIES), 2))
    for row, signal in enumerate(signals):
        for column, luminosity in enumerate(LUMINOSITIES):
            errors[row, column] = expected_error(folder, signal, luminosity, observable, **more)
    return errors


def _print_observables(folder, samples=4):
    """Print each observable's expected errors, as means over independent samples."""
    import boosted_trees

    os.environ[boosted_trees.FOLDER] = str(folder)
    boosted_trees.train(sample(folder, 2_000_000, 1, channel="all"))
    hook = {"hook": f"{boosted_trees.__file__}:scores"}
    angles = ["cos_theta_star_1", "cos_theta_star_2"]
    # Each has 72 bins.
    observables = {
        "default": ({}, {}),
        "LL_share": ({"axes": ["LL_share", "mixed_share"]}, {}),
        "cos θ*": ({"axes": "cos_theta_star_1", "bins": 72}, {}),
        "both decay angles": ({"axes": angles, "bins": [9, 8]}, {}),
        "trees, LL": ({"axes": "trees_LL", "bins": 72}, hook),
        "trees, LL and mixed": ({"axes": ["trees_LL", "trees_mixed"]}, hook),
    }
    signals = [sample(folder, 1_000_000, 10 + n, channel="all") for n in range(samples)]
    by_observable = {
        name: _expected_errors(folder / "observable", signals, observable, more)
        for name, (observable, more) in observables.items()
    }
    print("At 140, 450 and 3000/fb: the error (without nuisances), and its ratio to the default's")
    for name, errors in by_observable.items():
        columns = []
        for index in range(len(LUMINOSITIES)):
            total, statistical = errors[:, index].mean(axis=0)
            ratios = errors[:, index, 0] / by_observable["default"][:, index, 0]
            spread = ratios.std(ddof=1) / samples**0.5
            columns.append(f"{total:.4f} ({statistical:.4f}) {ratios.mean():.3f} ± {spread:.3f}")
        print(f"{name:<22}", *columns, sep=" | ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["polarised", "authors", "toys", "observables"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    if options.check == "polarised":
        _print_polarised(options.folder)
    elif options.check == "authors":
        _print_authors(options.folder, options.data)
    elif options.check == "toys":
        _print_toys(options.folder)
    else:
        _print_observables(options.folder)
