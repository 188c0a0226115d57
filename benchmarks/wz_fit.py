"""The figures of docs/validation/wz.md on the WZ fit. The tests call `injected` on fewer events.

    python benchmarks/wz_fit.py injected|observables FOLDER [--events N]

FOLDER keeps the samples. `observables` needs LightGBM.
"""

import argparse
import json
import os
from pathlib import Path

import numpy as np
import pyhf
from polarisation_fit import fitted_with_error, raw

from coffea_pol.diboson.constants import STATES
from coffea_pol.fit.measurement import Measurement
from coffea_pol.workflows.fit import fit
from coffea_pol.workflows.run import run
from coffea_pol.workflows.simulate import simulate_wz
from coffea_pol.workflows.templates import templates

# Strengths of LL, LT, TL and TT.
MIXTURES = [(2, 0.7, 1.3, 1), (0.5, 1.4, 0.6, 0.9), (1, 1, 1, 1)]
# In events, relative to the unpolarised sample: about each state's part of the error.
STATE_SIZES = {"LL": 0.1, "LT": 0.2, "TL": 0.2, "TT": 0.7}
RIVALS = Path(__file__).with_name("wz_rivals.py")


def sample(folder, events, seed, **options):
    """Return the path of a simulated sample, which is made unless the folder has it."""
    name = "-".join(map(str, ("wz", events, seed, *options.values())))
    path = folder / f"{name}.root"
    if not path.exists():
        simulate_wz(path, events, seed=seed, **options)
    return path


def built(folder, signal, luminosity, **more):
    """Write templates, and return their summary. `more` goes into the configuration."""
    configuration = {"analysis": "wz", "luminosity": luminosity, "signal": {"files": signal}}
    return templates(configuration | more, folder, overwrite=True)


def injected(folder, events, recoil):
    """Yield each mixture, with each state's injected fraction, the fitted one and its MC error.

    The pseudo-data have no interference, so the model has none either. Nor has it any nuisance.
    """
    signal = sample(folder, events, 1, recoil=recoil)
    pure = {
        state: sample(folder, round(share * events), seed, recoil=recoil, state=state)
        for seed, (state, share) in enumerate(STATE_SIZES.items(), 2)
    }
    # The pure samples are binned by passing them as backgrounds, which the model then loses again.
    backgrounds = {f"pure_{s}": {"files": path, "uncertainty": 0} for s, path in pure.items()}
    summary = built(folder / "model", signal, 3000, backgrounds=backgrounds)
    filled = raw(folder / "model")
    counts = np.array([np.ravel(filled[name]["sums"]["nominal"]) for name in backgrounds])
    variances = np.array([np.ravel(filled[name]["covariance"]) for name in backgrounds])
    runs = [run("wz", path, folder / s, level="gen", overwrite=True) for s, path in pure.items()]
    fiducial = np.array([each["results"]["cross_sections_fb"]["all"]["value"] for each in runs])

    workspace = pyhf.Workspace(json.loads((folder / "model/workspace.json").read_text()))
    nuisances = {kind for _, kind in workspace.modifiers} - {"normfactor", "lumi"}
    pruned = workspace.prune(
        samples=[name for name in workspace.samples if name not in STATES],
        modifier_types=sorted(nuisances),
    )
    terms = [term for term in summary["fiducial_terms"] if term["component"] in STATES]
    measurement = Measurement(pruned, summary | {"fiducial_terms": terms})
    # pyhf has the regions in an order of its own.
    config = measurement.likelihood.model.config
    places = np.arange(config.nmaindata)
    order = np.argsort(
        np.concatenate([places[config.channel_slices[r]] for r in summary["regions"]])
    )
    covariance = np.array(filled["signal"]["covariance"])[:, :4, :4]
    for mixture in map(np.array, MIXTURES):
        variance = mixture**2 @ variances + np.einsum("a,nab,b->n", mixture, covariance, mixture)
        data = (mixture @ counts)[order]
        truths = mixture * fiducial / (mixture @ fiducial)
        states = {}
        for state, truth in zip(STATES, truths, strict=True):
            fraction = measurement.fraction(state)
            value, error = fitted_with_error(measurement, fraction, data, variance[order])
            states[state] = (truth, value, error)
        yield mixture, states


def rival(name):
    """Configure the default bins, along three columns that a hook of `wz_rivals.py` gives."""
    observable = {"axes": ["LL", "mixed"], "bins": [8, 4], "divide": {"of_mixed": [0.35, 0.65]}}
    return {"hook": f"{RIVALS}:{name}", "observable": observable}


def observables(folder, events):
    """Yield each observable with its expected fit at 139 fb⁻¹, on events with recoil."""
    import wz_rivals

    os.environ[wz_rivals.FOLDER] = str(folder)
    wz_rivals.train(sample(folder, 2 * events, 10, recoil=True))
    signal = sample(folder, events, 1, recoil=True)
    angles = {"axes": ["cos_theta_star_w", "cos_theta_star_z"], "bins": [10, 10]}
    choices = {
        "WZPol": {},
        "Boosted trees on the same inputs": rival("trees"),
        "The two decay angles": {"observable": angles},
        "The true neutrino": rival("true_neutrino"),
    }
    for name, choice in choices.items():
        built(folder / "observable", signal, 139, **choice)
        yield name, fit(folder / "observable", overwrite=True)["expected"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["injected", "observables"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--events", type=int, default=1_000_000)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    if options.check == "injected":
        for with_recoil in (False, True):
            for strengths, results in injected(options.folder, options.events, with_recoil):
                cells = [f"{v / t - 1:+.1%} ± {e / t:.1%}" for t, v, e in results.values()]
                print("With recoil" if with_recoil else "Born", strengths, " | ".join(cells))
    else:
        for title, expected in observables(options.folder, options.events):
            print(f"{title}: {expected['significance']:.1f}σ")
            for name, each in expected["fractions"].items():
                errors = f"{each['error']:.5f}, stat. only {each['statistical_error']:.5f}"
                print(f"  f_{name} = {each['value']:.4f} ± {errors}")
