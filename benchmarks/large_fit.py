"""The time of `coffea-pol fit --unblind` on a large model, and its minimum beside cabinetry's.

    python benchmarks/large_fit.py FOLDER [time] [cabinetry] [small] [pyhf]

The model is drawn from a seed. It has 1,000 bins in 20 regions, 12 templates, three strengths, 40
shape variations on every template, of which four are one-sided, ten normalisation nuisances, and
in each bin one MC error for the signal and one for the backgrounds. The data are a toy.

MINUIT's HESSE, which cabinetry always runs, would take two million evaluations for these 2,053
parameters. So there are three comparisons, each with pyhf's likelihood and PyTorch's gradient of
it. None starts from our result.

- `cabinetry`: cabinetry's fit of this model without the MC errors.
- `small`: cabinetry's fit of such a model with the MC errors, in 40 bins and four regions.
- `pyhf`: the whole model, minimised by SciPy's L-BFGS-B. The one-sided variations give it several
  minima, so the search starts from each combination of their signs, and the lowest end counts.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import cabinetry
import numpy as np
import pyhf
import scipy.optimize

from coffea_pol.fit.bounds import STRENGTH_BOUNDS
from coffea_pol.fit.folder import OBSERVED, WORKSPACE
from coffea_pol.fit.likelihood import Likelihood

# Each state's fiducial fraction, and the power of the observable that its events follow.
STATES = {"LL": (0.06, 3), "LT": (0.24, 1), "TT": (0.70, 0)}
SIGNALS = {"quarks": 0.9, "gluons": 0.1}
BACKGROUNDS = 6
VARIATIONS = 40
ONE_SIDED = 4
SIGNAL_EVENTS_PER_BIN = 15
CHECKS = ("time", "cabinetry", "small", "pyhf")


def modifier(name, kind, data=None):
    """Write one of pyhf's modifiers."""
    return {"name": name, "type": kind, "data": data}


def normsys(name, size):
    """Write a log-normal uncertainty."""
    return modifier(name, "normsys", {"hi": 1 + size, "lo": 1 / (1 + size)})


def shape_variations(rng, nominal):
    """Draw variations of about 2%, each with a tilt, a bend, unequal sides and MC noise."""
    position = np.linspace(-1, 1, len(nominal))
    modifiers = []
    for number in range(VARIATIONS):
        shift = np.polynomial.legendre.legval(position, rng.normal(0, 0.015, 3))
        mirror = rng.uniform(0.7, 1.3) * (1 if number < ONE_SIDED else -1)
        up, down = nominal * (1 + rng.normal([shift, mirror * shift], 0.003))
        sides = {"hi_data": up.tolist(), "lo_data": down.tolist()}
        modifiers.append(modifier(f"variation_{number}", "histosys", sides))
    return modifiers


def channel(rng, region, bins, has_mc_errors):
    """Draw the templates of one region."""
    position = (np.arange(bins) + 0.5) / bins
    events = SIGNAL_EVENTS_PER_BIN * rng.uniform(0.5, 1.5)

    def sample(name, nominal, group, mc_error, factors):
        modifiers = [*factors, normsys("luminosity", 0.02), *shape_variations(rng, nominal)]
        errors = (mc_error * nominal).tolist()
        if has_mc_errors:
            modifiers.append(modifier(f"staterror_{group}_{region}", "staterror", errors))
        return {"name": name, "data": nominal.tolist(), "modifiers": modifiers}

    samples = []
    for signal, share in SIGNALS.items():
        for state, (fraction, power) in STATES.items():
            nominal = events * share * fraction * (power + 1) * position**power
            factors = [modifier(f"mu_{state}", "normfactor")]
            if signal == "gluons":
                factors.append(normsys(f"gluons_{state}", 0.2))
            samples.append(sample(f"{state} ({signal})", nominal, "signal", 0.04, factors))
    for number in range(BACKGROUNDS):
        name = f"background_{number}"
        nominal = 0.05 * events * np.exp(rng.normal(0, 1) * (position - 0.5))
        samples.append(sample(name, nominal, "backgrounds", 0.3, [normsys(name, 0.3)]))
    return {"name": region, "samples": samples}


def drawn_model(regions=20, bins=50, has_mc_errors=True):
    """Draw a workspace, whose observations are a toy with every nuisance pulled at random."""
    rng = np.random.default_rng(0)
    names = [f"region_{number:02}" for number in range(regions)]
    parameters = [{"name": f"mu_{state}", "bounds": [list(STRENGTH_BOUNDS)]} for state in STATES]
    workspace = {
        "version": "1.0.0",
        "channels": [channel(rng, name, bins, has_mc_errors) for name in names],
        "measurements": [{"name": "large", "config": {"poi": "mu_LL", "parameters": parameters}}],
        "observations": [{"name": name, "data": [0] * bins} for name in names],
    }
    likelihood = Likelihood(workspace)
    config = likelihood.model.config
    truth = likelihood.initial.copy()
    for name in config.auxdata_order:
        truth[config.par_slice(name)] += rng.normal(0, config.param_set(name).width())
    counts = rng.poisson(likelihood.expected(truth)[: likelihood.bins])
    for observation, own in zip(workspace["observations"], counts.reshape(-1, bins), strict=True):
        observation["data"] = own.tolist()
    return workspace


def write_templates(folder, workspace):
    """Write the model as `coffea-pol templates` would, so that the fractions are fitted too."""
    fiducial = {
        state: {"fraction": fraction, "strength": f"mu_{state}"}
        for state, (fraction, _) in STATES.items()
    }
    summary = {
        "kind": "templates",
        "format_version": 1,
        "luminosity": 400,
        "axes": ["a made-up observable"],
        "fiducial": fiducial,
        "fiducial_events": 25_000,
        "notes": [],
    }
    observed = {entry["name"]: entry["data"] for entry in workspace["observations"]}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / WORKSPACE).write_text(json.dumps(workspace))
    (folder / OBSERVED).write_text(json.dumps({"regions": observed}))
    (folder / "summary.json").write_text(json.dumps(summary))


def time_command(folder):
    """Run the whole command, with its report, on one core."""
    write_templates(folder, drawn_model())
    command = [Path(sys.executable).with_name("coffea-pol"), "fit", folder, "--unblind"]
    core = max(os.sched_getaffinity(0))
    start = time.perf_counter()
    subprocess.run(
        [*command, "--overwrite"], check=True, preexec_fn=lambda: os.sched_setaffinity(0, {core})
    )
    seconds = time.perf_counter() - start
    used = os.times()
    print(f"The command: {seconds:.1f} s, {used.children_user + used.children_system:.1f} s of CPU")


def cabinetrys_minimum(model, data):
    """Fit with cabinetry, at a tolerance that is a hundredth of its default."""
    return cabinetry.fit.fit(model, data.tolist(), tolerance=1e-3, maxiter=10**6).bestfit


def pyhfs_minimum(model, data):
    """Minimise pyhf's likelihood with L-BFGS-B."""
    config = model.config
    initial = np.array(config.suggested_init())
    # L-BFGS-B needs variables whose errors are alike.
    scales = np.full(config.npars, 0.05)
    for name in config.auxdata_order:
        scales[config.par_slice(name)] = config.param_set(name).width()
    bounds = (np.array(config.suggested_bounds()) - initial[:, None]) / scales[:, None]

    def objective(pulls):
        parameters = pyhf.tensorlib.astensor(initial + scales * pulls).requires_grad_()
        value = pyhf.infer.mle.twice_nll(parameters, data, model)[0]
        value.backward()
        return value.item(), scales * parameters.grad.numpy()

    options = {"ftol": 1e-14, "maxcor": 100}
    one_sided = [config.par_slice(f"variation_{number}").start for number in range(ONE_SIDED)]
    ends = []
    for signs in itertools.product((-1, 1), repeat=ONE_SIDED):
        start = np.zeros(config.npars)
        start[one_sided] = signs
        ends.append(
            scipy.optimize.minimize(objective, start, jac=True, bounds=bounds, options=options)
        )
    return initial + scales * min(ends, key=lambda end: end.fun).x


def compare(title, workspace, minimiser):
    """Print how another minimiser's best fit differs from ours. pyhf gives −2 ln L of both."""
    likelihood = Likelihood(workspace)
    model = likelihood.model
    counts = np.concatenate([entry["data"] for entry in workspace["observations"]])
    data = likelihood.with_auxiliary(counts)
    start = time.process_time()
    ours = likelihood.fit(data).parameters
    errors = np.sqrt(np.diag(likelihood.covariance(ours)))
    middle = time.process_time()
    pyhf.set_backend("pytorch", precision="64b")
    theirs = minimiser(model, data)
    pyhf.set_backend("numpy")
    end = time.process_time()
    our_value, their_value = (pyhf.infer.mle.twice_nll(p, data, model)[0] for p in (ours, theirs))
    distances = np.abs(ours - theirs) / errors
    poi = model.config.poi_index
    print(
        f"{title}: {likelihood.bins} bins, {len(ours)} parameters\n"
        f"  −2 ln L: ours {our_value:.6f}, theirs {their_value:.6f}\n"
        f"  mu_LL: ours {ours[poi]:.5f} ± {errors[poi]:.5f}, theirs {theirs[poi]:.5f}\n"
        f"  largest difference: {distances.max():.1e} errors, in "
        f"{likelihood.names[distances.argmax()]}\n"
        f"  CPU time: ours {middle - start:.2f} s, theirs {end - middle:.1f} s",
        flush=True,
    )


def main(folder, checks):
    """Make the checks that are named."""
    if "time" in checks:
        time_command(folder)
    if "cabinetry" in checks:
        compare("cabinetry, no MC errors", drawn_model(has_mc_errors=False), cabinetrys_minimum)
    if "small" in checks:
        compare("cabinetry, a small model", drawn_model(regions=4, bins=10), cabinetrys_minimum)
    if "pyhf" in checks:
        compare("pyhf and L-BFGS-B, the whole model", drawn_model(), pyhfs_minimum)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("checks", nargs="*", help=f"Some of {', '.join(CHECKS)}. Default: all.")
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - set(CHECKS):
        parser.error(f"unknown checks: {', '.join(sorted(unknown))}")
    main(arguments.folder, arguments.checks or CHECKS)
