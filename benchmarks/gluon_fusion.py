"""The figures of docs/validation/zz.md.

    python benchmarks/gluon_fusion.py points DATA
    python benchmarks/gluon_fusion.py lo DATA [--events 4000000]
    python benchmarks/gluon_fusion.py shower DATA [--events 200000]
    python benchmarks/gluon_fusion.py speed

DATA is the folder that `COFFEA_POL_TEST_DATA` names; docs/development.md lists its files.
`shower` needs the extra `sim`.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

import awkward as ak
import numpy as np
import uproot
import vector
from scipy.stats import chi2

from coffea_pol import zz
from coffea_pol.diboson.constants import STATES
from coffea_pol.diboson.features import COMPONENTS, stack_features
from coffea_pol.diboson.ratios import Amplitudes, ratio_columns
from coffea_pol.diboson.simulation.generator import Generator
from coffea_pol.diboson.spin_density import squared_amplitudes
from coffea_pol.inference.model import load_model
from coffea_pol.physics.kinematics import with_recoil
from coffea_pol.physics.moments import Measured, Moments
from coffea_pol.workflows.simulate import simulate_zz
from coffea_pol.zz import gluon_fusion
from coffea_pol.zz.constants import GLUON_CONTINUUM, GLUON_FUSION
from coffea_pol.zz.gluon_fusion import GluonFusion
from coffea_pol.zz.observables import TASK, ZZFeatures
from coffea_pol.zz.pair import ZZ
from coffea_pol.zz.simulation.initial_states import initial_state

SQRT_S = 13e3
BATCH = 100_000
OBSERVABLES = ("m4l", "cos_theta", "cos_theta_star_1", "pt4l")
GROUPS = ("LL", "LT+TL", "TT")
M4L_EDGES = [*range(180, 400, 20), *range(400, 600, 40), 600, 700, 800, 1000, 2000]
COS_EDGES = np.linspace(-1, 1, 41)
# Sherpa's spectrum ends there.
PT_EDGES = [0, 20, 40, 60, 100, 190]


def prediction(data, name):
    """Read one prediction of arXiv:2505.09686."""
    return json.loads((data / "reference/zz_higher_orders.json").read_text())["predictions"][name]


def published_share(published, group, observable=None, edges=None):
    """Compute a group of states over UU: in total, or in bins that merge the published ones."""

    def of_state(state):
        if observable is None:
            return Measured(*np.array(published["sigma_fb"][state])[:, None])
        histogram = published["histograms"][observable]
        fine_edges = np.array(histogram["edges"])
        cuts = np.abs(fine_edges[:, None] - edges).argmin(axis=0)
        np.testing.assert_allclose(fine_edges[cuts], edges, atol=1e-9)
        density = Measured(*(np.array(histogram[state][key]) for key in ("value", "error")))
        return density.scaled(np.diff(fine_edges)).merged(cuts)

    first, *others = map(of_state, group.split("+"))
    for other in others:
        first = first.plus(other)
    return first.divided_by(of_state("UU"))


def fiducial(leptons, weight, process, **carried):
    """Return the weights, ratios and observables of the events inside the default cuts.

    `leptons` are e⁺e⁻μ⁺μ⁻, as (events, 4, 4). The `carried` columns are cut likewise.
    """
    fields = {name: leptons[..., axis] for axis, name in enumerate(COMPONENTS)}
    records = ak.zip(fields | {"pdgId": np.tile([-11, 11, -13, 13], (len(weight), 1))})
    selected = zz.select(ak.zip({"weight": weight}), electrons=records[:, :2], muons=records[:, 2:])
    passes = ~ak.to_numpy(ak.is_none(selected))
    features = ZZFeatures(leptons[passes], SQRT_S)
    return {
        **GluonFusion(process)(features, np.ones(passes.sum(), bool)),
        **{name: features[name] for name in OBSERVABLES},
        **{name: values[passes] for name, values in carried.items()},
        "weight": weight[passes],
    }


def joined(batches):
    """Concatenate batches of columns."""
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def born_sample(events, process, state=None, seed=1):
    """Generate events, and return the fiducial ones with weights in fb."""
    generator = Generator(initial_state(process), SQRT_S, np.random.default_rng(seed), state)
    batches = []
    generated = 0.0
    for start in range(0, events, BATCH):
        hard = generator.generate(min(BATCH, events - start))
        generated += hard.weight.sum()
        batches.append(fiducial(hard.leptons, hard.weight, process))
    sample = joined(batches)
    sample["weight"] *= 1e3 * generator.cross_section / generated
    return sample


def moments(sample, observable=None, edges=None):
    """Sum the weight of UU, of each state and of LT+TL, also by the hard process's ratios."""
    ratios = {"UU": 1}
    for prefix in ("", "Born "):
        if f"{prefix}LL" in sample:
            ratios |= {prefix + state: sample[prefix + state] for state in STATES}
            ratios[f"{prefix}LT+TL"] = sample[f"{prefix}LT"] + sample[f"{prefix}TL"]
    weights = {name: sample["weight"] * ratio for name, ratio in ratios.items()}
    if observable is None:
        return Moments.total(weights)
    return Moments.of(weights, sample[observable], edges)


def cross_section(sample, name, generated):
    """Sum one curve. The error allows for the number of generated events being fixed."""
    (value,), (error,) = moments(sample)[name]
    return Measured(value, np.sqrt(error**2 - value**2 / generated))


def differences(ratio):
    """Write a ratio's bins as differences from 1."""
    bins = zip(np.atleast_1d(ratio.value), np.atleast_1d(ratio.error), strict=True)
    return " | ".join(f"{100 * (value - 1):+.2f} ± {error:.2%}" for value, error in bins)


def print_points(data):
    """Print the spread of our |M|² over MadLoop's for the whole 2 → 4 process."""
    rows = np.loadtxt(data / "reference/zz_gluon_fusion_points.csv", delimiter=",", skiprows=1)
    energy_first = rows[:, :16].reshape(-1, 4, 4)
    features = ZZFeatures(np.roll(energy_first, -1, axis=-1), SQRT_S)
    decays = [
        stack_features(features, names, slice(None))
        for names in (ZZ.names.decay_1, ZZ.names.decay_2)
    ]
    table = gluon_fusion.read_table(GLUON_FUSION)
    tables = {
        "the table": table,
        "its complex conjugate": table._replace(amplitudes=table.amplitudes.conj()),
        "the continuum's table": gluon_fusion.read_table(GLUON_CONTINUUM),
    }
    for name, amplitudes in tables.items():
        coefficients = gluon_fusion.refined(amplitudes).at(features["m4l"], features["cos_theta"])
        ratio = squared_amplitudes(coefficients, *decays, ZZ.asymmetries())[1] / rows[:, 16]
        residual = ratio / ratio.mean() - 1
        print(f"{name}: RMS {residual.std():.3%}, largest {np.abs(residual).max():.3%}")


def print_leading_order(data, events):
    """Print the cross sections and the LL share against the published fixed order."""
    published = prediction(data, "gg")
    sample = born_sample(events, GLUON_FUSION)
    continuum = born_sample(events // 4, GLUON_CONTINUUM)
    for seed, state in enumerate(("UU", *STATES), start=1):
        expected = Measured(*published["sigma_fb"][state])
        ours = {"weighted": cross_section(sample, state, events)}
        if state != "UU":
            polarised = born_sample(events // 10, GLUON_FUSION, state, seed)
            ours["simulated"] = cross_section(polarised, "UU", events // 10)
        print(f"{state}: published {expected.value:.5f} fb")
        for name, found in ours.items():
            difference = differences(found.divided_by(expected))
            print(f"  {name} {found.value:.5f} ± {found.error:.5f} fb: {difference}")
        alone = cross_section(continuum, state, events // 4)
        print(f"  continuum {alone.value:.5f} ± {alone.error:.5f} fb")

    for ours, theirs, edges in (
        ("m4l", "m4l", M4L_EDGES),
        ("cos_theta_star_1", "cthep", COS_EDGES),
    ):
        share = moments(sample, ours, edges).ratio("LL", "UU")
        ratio = share.divided_by(published_share(published, "LL", theirs, edges))
        pulls = (ratio.value - 1) / ratio.error
        worst = np.abs(ratio.value - 1).argmax()
        print(
            f"LL share in {ours}: χ²/ndf = {pulls @ pulls:.1f}/{len(pulls)} "
            f"(p = {chi2.sf(pulls @ pulls, len(pulls)):.2f}), largest pull "
            f"{np.abs(pulls).max():.1f}, largest difference "
            f"{differences(Measured(ratio.value[worst], ratio.error[worst]))} from {edges[worst]:g}"
        )
        print(" ", differences(ratio))

    table = gluon_fusion.read_table(GLUON_FUSION)
    beyond = {
        "below the first m4l": sample["m4l"] < table.m4l[0],
        "above the last m4l": sample["m4l"] > table.m4l[-1],
        "beyond the last |cos Θ|": np.abs(sample["cos_theta"]) > table.cos_theta[-1],
    }
    for name, outside in beyond.items():
        print(f"{name}: {np.average(outside, weights=sample['weight']):.3%} of the cross section")


def showered_batch(events, seed):
    """Simulate a showered file, and return its fiducial events with the hard process's ratios."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "showered.root"
        simulate_zz(path, events, seed=seed, process=GLUON_FUSION, shower=True)
        with uproot.open(path) as file:
            columns = file["Events"].arrays(filter_name=["GenPart_*", "BornPol_*", "genWeight"])
    # The leptons follow the two partons and the two bosons.
    coordinates = {
        name: ak.to_numpy(columns[f"GenPart_{name}"][:, 4:]).astype(float)
        for name in ("pt", "eta", "phi", "mass")
    }
    vectors = vector.array(coordinates)
    leptons = np.stack([getattr(vectors, name) for name in COMPONENTS], axis=-1)
    born = {f"Born {state}": ak.to_numpy(columns[f"BornPol_{state}"]) for state in STATES}
    return fiducial(leptons, ak.to_numpy(columns.genWeight).astype(float), GLUON_FUSION, **born)


def showered_sample(events):
    """Return the fiducial ones of this many showered events."""
    starts = enumerate(range(0, events, BATCH))
    return joined([showered_batch(min(BATCH, events - start), seed) for seed, start in starts])


def print_shower(data, sample):
    """Print the showered shares against Sherpa's, and against those of the hard process."""
    published = prediction(data, "gg with shower")
    total = moments(sample)
    in_pt = moments(sample, "pt4l", PT_EDGES)
    with_overflow = moments(sample, "pt4l", [*PT_EDGES, np.inf])
    print(f"{len(sample['weight'])} fiducial events; in total, then in pT(4ℓ) with edges", PT_EDGES)
    print("share of the events:", np.round(with_overflow["UU"].value / total["UU"].value, 3))
    for group in GROUPS:
        (share,), (error,) = total.ratio(group, "UU")
        (expected,), _ = published_share(published, group)
        print(f"{group}: {share:.5f} ± {error:.5f}, Sherpa {expected:.5f}")
        sherpa = [published_share(published, group, *bins) for bins in ((), ("pt4l", PT_EDGES))]
        for name, curve in (("labels", group), ("hard process", f"Born {group}")):
            ratios = (
                sums.ratio(curve, "UU").divided_by(theirs)
                for sums, theirs in zip((total, in_pt), sherpa, strict=True)
            )
            print(f"  {name} over Sherpa:", " | ".join(map(differences, ratios)))
        ratios = (sums.ratio(group, f"Born {group}") for sums in (total, with_overflow))
        print("  labels over hard process:", " | ".join(map(differences, ratios)))


def print_speed(events=400_000, repeats=7):
    """Time the ratios from four-vectors on one core, with a recoil like a shower's."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    rng = np.random.default_rng(0)
    hard = Generator(initial_state(GLUON_FUSION), SQRT_S, rng).generate(events)
    batches = np.array_split(with_recoil(hard.leptons, 25, rng), events // 2**15)
    sources = {
        "gg → ZZ": GluonFusion(GLUON_FUSION),
        "q q̄ amplitudes, lo": Amplitudes(ZZ, "lo"),
        "model default": load_model("default", TASK),
    }
    rates = {name: [] for name in sources}
    for _ in range(1 + repeats):
        for name, source in sources.items():
            start = time.process_time()
            for leptons in batches:
                ratio_columns(source, ZZFeatures(leptons, SQRT_S), at_threshold=False)
            rates[name].append(events / (time.process_time() - start))
    print(f"median [min, max] of {repeats} rounds, after one that loads and compiles")
    for name, (_, *rate) in rates.items():
        ratios = np.divide(rates["gg → ZZ"][1:], rate)
        print(
            f"{name:<20}{statistics.median(rate):>12,.0f} events/s   gg → ZZ is "
            f"{statistics.median(ratios):.1f} [{ratios.min():.1f}, {ratios.max():.1f}] ×"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["points", "lo", "shower", "speed"])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--events", type=int)
    options = parser.parse_args()
    if options.check == "speed":
        print_speed()
    elif options.data is None:
        parser.error(f"{options.check} needs DATA")
    elif options.check == "points":
        print_points(options.data)
    elif options.check == "lo":
        print_leading_order(options.data, options.events or 4_000_000)
    else:
        print_shower(options.data, showered_sample(options.events or 200_000))
