"""The figures of docs/fit_validation.md. The tests call the same functions on fewer events.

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


def sample(folder, events, seed, **options):
    path = folder / f"{'-'.join(map(str, (events, seed, *options.values())))}.root"
    if not path.exists():
        simulate_zz(path, events, seed=seed, **options)
    return path


def built(folder, signal, luminosity=3000, **more):
    configuration = {
        "luminosity": luminosity,
        "signal": {"files": signal},
        "settings": {"model": "lo"},
    }
    return templates(configuration | more, folder, overwrite=True)


def raw(folder):
    return json.loads((folder / "templates.json").read_text())["samples"]


def fitted(measurement, state, counts, variance):
    """The fraction, with the error that this variance of data less prediction gives it."""
    likelihood, quantity = measurement.likelihood, measurement.fraction(state)
    best = likelihood.fit(likelihood.with_auxiliary(counts)).parameters
    direction = likelihood.covariance(best) @ gradient(quantity, best)
    bins = slice(likelihood.bins)
    response = likelihood.slopes(best)[bins] @ direction / likelihood.expected(best)[bins]
    return quantity(best), np.sqrt(response**2 @ variance)


def polarised(folder, events):
    """Yields each mixture, and for each state its injected fraction, the fitted one and its error.

    The pseudo-data have no interference, so the model has none either.
    """
    signal = sample(folder, events, 1, channel="all")
    pure = {
        state: sample(folder, round(share * events), seed, channel="all", state=state)
        for seed, (state, share) in enumerate(STATE_SIZES.items(), 2)
    }
    summary = built(folder / "model", signal)
    backgrounds = {f"pure {s}": {"files": path, "uncertainty": 0} for s, path in pure.items()}
    assert (
        built(folder / "pure", signal, backgrounds=backgrounds)["regions"]["4l"]["bins"]
        == summary["regions"]["4l"]["bins"]
    )
    filled = raw(folder / "pure")
    counts, variances = (
        np.array([np.ravel(get(filled[name])) for name in backgrounds])
        for get in (lambda s: s["sums"]["nominal"], lambda s: s["covariance"])
    )
    fiducial = np.array(
        [
            run("zz", path, folder / state, level="gen", overwrite=True)["results"][
                "cross_sections_fb"
            ]["all"]["value"]
            for state, path in pure.items()
        ]
    )

    workspace = pyhf.Workspace(json.loads((folder / "model/workspace.json").read_text()))
    floating = {name: part for name, part in summary["fiducial"].items() if "strength" in part}
    measurement = Measurement(
        workspace.prune(samples=["interference", "other"], modifier_types=["staterror"]), floating
    )
    shared = np.array(filled["signal"]["covariance"])[:, :4, :4]
    for mixture in map(np.array, MIXTURES):
        variance = mixture**2 @ variances + np.einsum("a,nab,b->n", mixture, shared, mixture)
        injected = np.add.reduceat(mixture * fiducial, [0, 1, 3]) / (mixture @ fiducial)
        yield (
            mixture,
            {
                s: (f, *fitted(measurement, s, mixture @ counts, variance))
                for s, f in zip(floating, injected, strict=True)
            },
        )


def authors(folder, data, events):
    """Yields each mixture; the first boson's L fraction as injected and as fitted; its error."""
    direct = read_reference(data / "reference/zz_direct_simulation.json", "LO")
    shapes = {state: entry.histograms["cos_theta_star_1"] for state, entry in direct.items()}
    edges = direct["UU"].edges["cos_theta_star_1"]
    for longitudinal, transverse in BOSON_MIXTURES:
        # What UU has beyond the four states is their interference, and stays.
        factors = {"UU": 1} | {
            s: (longitudinal if s[0] == "L" else transverse) - 1 for s in STATE_SIZES
        }
        pseudo = hist.Hist.new.Variable(edges).Double()
        pseudo[...] = counts = 3000 * sum(k * shapes[state].value for state, k in factors.items())
        with uproot.recreate(folder / "authors.root") as file:
            file["mixed"] = pseudo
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
        injected = (
            3000 * longitudinal * (shapes["LL"].value + shapes["LT"].value).sum() / counts.sum()
        )
        yield (
            (longitudinal, transverse),
            injected,
            *fitted(load(folder / "authors")[0], "LL+LT", observed, variance),
        )


def toys(measurement, count, seed):
    """Of the prediction, with the auxiliary measurements drawn too."""
    rng, expected = np.random.default_rng(seed), measurement.asimov()
    widths = measurement.likelihood.widths
    for _ in range(count):
        counted = rng.poisson(np.where(np.isnan(widths), expected, 0))
        yield np.where(np.isnan(widths), counted, rng.normal(expected, np.nan_to_num(widths)))


def pulls(measurement, count):
    """Of f_LL, as the signed root of −2 Δ ln L at the truth; and as the distance over the error."""
    likelihood, quantity, found = measurement.likelihood, measurement.fraction("LL"), []
    truth = quantity(likelihood.initial)
    for data in toys(measurement, count, seed=1):
        best = likelihood.fit(data)
        profile = Profile(likelihood, data, best, likelihood.covariance(best.parameters), quantity)
        distance = (profile.value - truth) / profile.error
        found.append((np.sign(distance) * np.sqrt(profile.at(truth)[1]), distance))
    return np.array(found).T


def _print_toys(folder):
    shift = {"muon_scale": {"up": {"muons": 1.001}, "down": {"muons": 0.999}}}
    built(
        folder / "toys",
        sample(folder, 2_000_000, 1, channel="all"),
        settings={},
        variations={"momenta": shift},
    )
    for name, found in zip(
        ("profile", "symmetric"), pulls(load(folder / "toys")[0], 500), strict=True
    ):
        mean, width = found.mean(), found.std()
        print(f"{name}: {mean:+.3f} ± {width / 500**0.5:.3f}, width {width:.3f} ± 3%")


def expected_error(folder, signal, luminosity, observable, **more):
    """Of f_LL: with the default nuisances, and without any."""
    built(folder, signal, luminosity, observable=observable, **more)
    measurement = load(folder)[0]
    quantity, truth = measurement.fraction("LL"), measurement.likelihood.initial
    total = error_of(quantity, truth, measurement.likelihood.covariance(truth))
    return total, measurement.statistical_error(quantity, truth)


def _print_observables(folder, samples=4):
    import boosted_trees

    os.environ[boosted_trees.FOLDER] = str(folder)
    boosted_trees.train(sample(folder, 2_000_000, 1, channel="all"))
    hook = {"hook": f"{boosted_trees.__file__}:scores"}
    # Each has 72 bins.
    observables = {
        "default": ({}, {}),
        "LL_share": ({"axes": ["LL_share", "mixed_share"]}, {}),
        "cos θ*": ({"axes": "cos_theta_star_1", "bins": 72}, {}),
        "both decay angles": (
            {"axes": ["cos_theta_star_1", "cos_theta_star_2"], "bins": [9, 8]},
            {},
        ),
        "trees, LL": ({"axes": "trees_LL", "bins": 72}, hook),
        "trees, LL and mixed": ({"axes": ["trees_LL", "trees_mixed"]}, hook),
    }
    signals = [sample(folder, 1_000_000, 10 + n, channel="all") for n in range(samples)]
    found = {
        name: np.array(
            [
                [
                    expected_error(folder / "observable", signal, luminosity, observable, **more)
                    for luminosity in (140, 450, 3000)
                ]
                for signal in signals
            ]
        )
        for name, (observable, more) in observables.items()
    }
    print("At 140, 450 and 3000/fb: the error (without nuisances), and its ratio to the default's")
    for name, errors in found.items():
        ratios = (errors / found["default"])[..., 0]
        columns = zip(
            errors.mean(axis=0),
            ratios.mean(axis=0),
            ratios.std(axis=0, ddof=1) / samples**0.5,
            strict=True,
        )
        print(
            f"{name:<22}",
            *(f"{a:.4f} ({b:.4f}) {r:.3f} ± {e:.3f}" for (a, b), r, e in columns),
            sep=" | ",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["polarised", "authors", "toys", "observables"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    if options.check == "polarised":
        for mixture, states in polarised(options.folder, 8_000_000):
            print(
                mixture, *(f"{s}: {t:.5f} → {f:.5f} ± {e:.5f}" for s, (t, f, e) in states.items())
            )
    elif options.check == "authors":
        for mixture, injected, found, error in authors(options.folder, options.data, 8_000_000):
            difference = f"{found / injected - 1:+.2%} ± {error / injected:.2%}"
            print(mixture, f"{injected:.5f} → {found:.5f}: {difference}")
    else:
        (_print_toys if options.check == "toys" else _print_observables)(options.folder)
