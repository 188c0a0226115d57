"""The figures of docs/validation/wz.md on the WZ weights. The tests call the same functions.

    python benchmarks/wz_closure.py lo [--events N]
    python benchmarks/wz_closure.py jet EVENTS.parquet
    python benchmarks/wz_closure.py nlo|model|discriminant DATA

EVENTS.parquet has MadGraph's unpolarised WZ + jet, and DATA is the folder of test data.
"""

import argparse
import itertools
import json
from pathlib import Path
from typing import NamedTuple

import awkward as ak
import numpy as np
from scipy.stats import qmc

from coffea_pol import wz
from coffea_pol.diboson.constants import M_Z, STATES, W, Z
from coffea_pol.diboson.features import COMPONENTS
from coffea_pol.diboson.simulation.decays import resonance
from coffea_pol.diboson.simulation.generator import Generator
from coffea_pol.diboson.simulation.initial_states import QuarkPairs
from coffea_pol.diboson.simulation.recoil import RecoilGenerator, decayed_trials, recoil_trials
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.moments import Measured, Moments
from coffea_pol.wz import uncertainties
from coffea_pol.wz.pair import WZ
from coffea_pol.wz.simulation.events import CHARGED, FLAVOURS, measured, pdg_ids

SQRT_S = 13000.0
# In fb: UU and the four states at leading order, from the benchmark runs of MulBos (Le and Dao).
MULBOS = {
    1: Measured(np.array([18.95, 1.507, 2.029, 1.916, 13.38]), np.array([70, 6, 8, 9, 50]) / 1e3),
    -1: Measured(np.array([12.73, 1.103, 1.520, 1.354, 8.80]), np.array([40, 4, 6, 6, 30]) / 1e3),
}
# The fractions at fixed-order NLO QCD, as arXiv:2211.09435 quotes them. 0 is both charges.
FIXED_ORDER = {
    0: np.array([0.058, 0.159, 0.149, 0.628]),
    1: np.array([0.057, 0.155, 0.147, 0.635]),
    -1: np.array([0.059, 0.166, 0.152, 0.618]),
}
MADGRAPH_JET = Path(__file__).parents[1] / "tests/wz/data/madgraph_jet.json"
# The branching ratios to e ν and to μ⁺μ⁻ that MadSpin gave the showered sample.
_MADSPIN_BRANCHING = 0.1111174 * 0.03433752


class Sample(NamedTuple):
    """Generator-level events. `momenta` are the W's lepton, the neutrino, ℓ⁺ and ℓ⁻."""

    momenta: np.ndarray
    charge: np.ndarray
    weight: np.ndarray

    def where(self, keep):
        return Sample(*(values[keep] for values in self))

    def arguments(self):
        """Return the leptons and the neutrino, as `wz.label` takes them."""
        charges = np.column_stack(np.broadcast_arrays(self.charge, 1, -1))
        return records(self.momenta[:, CHARGED], charge=charges), records(self.momenta[:, 1])

    def feature(self, name):
        return ak.to_numpy(wz.features(*self.arguments(), name)[name], allow_missing=False)

    def ratios(self, function, choice):
        """Call `wz.label` or `wz.predict_weights`, and return (4, events), with 0 for no label."""
        return as_matrix(function(*self.arguments(), choice))

    def is_fiducial(self):
        """Apply ATLAS's region, with none of the package's selection code."""
        pt = kin.transverse_momenta(self.momenta)
        eta = kin.pseudorapidities(self.momenta)
        phi = kin.azimuths(self.momenta)

        def delta_r(a, b):
            return np.hypot(eta[:, a] - eta[:, b], np.angle(np.exp(1j * (phi[:, a] - phi[:, b]))))

        cuts = [
            (pt[:, CHARGED] > [20, 15, 15]).all(axis=1),
            (np.abs(eta[:, CHARGED]) < 2.5).all(axis=1),
            np.abs(kin.masses(self.momenta[:, 2] + self.momenta[:, 3]) - M_Z) < 10,
            2 * pt[:, 0] * pt[:, 1] * (1 - np.cos(phi[:, 0] - phi[:, 1])) > 30**2,
            (delta_r(2, 3) > 0.2) & (delta_r(0, 2) > 0.3) & (delta_r(0, 3) > 0.3),
        ]
        return np.all(cuts, axis=0)

    def fiducial(self):
        return self.where(self.is_fiducial())


def records(momenta, **fields):
    """Turn an array of four-vectors into records, with any further fields."""
    return ak.zip({name: momenta[..., axis] for axis, name in enumerate(COMPONENTS)} | fields)


def as_matrix(ratios):
    return np.array([ak.fill_none(ratios[state], 0).to_numpy() for state in STATES], float)


def read_table(path):
    """Read a Parquet table of massless leptons, with weights in fb."""
    table = ak.from_parquet(path)
    names = itertools.product(("lw", "nu", "lplus", "lminus"), COMPONENTS[:3])
    columns = np.array([table[f"{lepton}_{axis}"] for lepton, axis in names], float)
    momenta = kin.on_shell(columns.T.reshape(-1, 4, 3), 0.0)
    return Sample(
        momenta, -np.sign(np.array(table["lw_pdgId"])), np.array(table["weight_fb"], float)
    )


def showered(data):
    return read_table(data / "data/simulated/wz_nlo_ps.parquet")


def generated(generator, count):
    """Draw events from one of our generators, with weights in fb."""
    hard = generator.generate(count)
    weight = 1e3 * generator.cross_section * hard.weight / hard.weight.sum()
    return Sample(hard.leptons, hard.charge, weight)


def fractions(ratios, weight):
    """Compute the states' shares of the weight, with their errors."""
    sums = Moments.total(dict(zip(STATES, ratios * weight, strict=True)) | {"UU": weight})
    return Measured(*np.hstack([sums.ratio(state, "UU") for state in STATES]))


def of_charge(sample, charge):
    """Return the weights of one charge's events, and 0 for the rest. 0 stands for both."""
    return sample.weight * ((sample.charge == charge) | (charge == 0))


def leading_order(events, seed=1):
    """Divide the fractions of the model `lo` on our Born events by MulBos's, for each charge."""
    generator = Generator(QuarkPairs(WZ), SQRT_S, np.random.default_rng(seed))
    sample = generated(generator, events).fiducial()
    ratios = sample.ratios(wz.predict_weights, "lo")
    closure = {}
    for charge, (value, error) in MULBOS.items():
        published = Measured(value[1:], error[1:]).divided_by(Measured(value[0], error[0]))
        closure[charge] = fractions(ratios, of_charge(sample, charge)).divided_by(published)
    return closure


def with_jet(path, function, choice):
    """Divide the fractions on MadGraph's unpolarised events by those of its polarised runs."""
    sample = read_table(path).fiducial()
    runs = json.loads(MADGRAPH_JET.read_text())["cross_sections"]

    def direct(state):
        plus, minus = (runs[state][charge]["fiducial"] for charge in ("W+", "W-"))
        return Measured(plus["fb"], plus["error_fb"]).plus(Measured(minus["fb"], minus["error_fb"]))

    polarised = Measured(*np.transpose([direct(state) for state in STATES]))
    ours = fractions(sample.ratios(function, choice), sample.weight)
    return ours.divided_by(polarised.divided_by(direct("UU")))


def recoil_factors(sample, edges, points=2**15, seed=1):
    """Find the factors that give a showered sample the unpolarised pT(WZ) spectrum of fixed order.

    Above the first edge that is the spectrum of one parton at tree level. The events below it take
    the rest of the sample's fiducial cross section. No polarised number enters.
    """
    rng = np.random.default_rng(seed)
    # Give the sample our decay rates, which are those within the bosons' windows.
    in_windows = np.ones(len(sample.weight), bool)
    decays = 1.0
    for boson, name in ((W, "m_w"), (Z, "m_z")):
        mass = sample.feature(name)
        in_windows &= (mass > boson.window[0]) & (mass < boson.window[1])
        decays *= resonance(boson, np.zeros(1)).integral
    scale = decays / _MADSPIN_BRANCHING * sample.weight.sum() / sample.weight[in_windows].sum()
    sample = sample.where(in_windows).fiducial()
    bins = np.digitize(sample.feature("pt_wz"), edges)
    in_sample = np.bincount(bins, scale * sample.weight)

    fixed_order = []
    for low, high in itertools.pairwise([*edges, SQRT_S / 4]):
        uniform = qmc.Sobol(9, rng=rng).random(points).T
        trials = recoil_trials(WZ, SQRT_S, low * (high / low) ** uniform[0], uniform[1:])
        hard = decayed_trials(WZ, trials[np.repeat(np.flatnonzero(trials.weight), 4)], rng)
        events = Sample(hard.leptons, hard.charge, hard.weight).fiducial()
        fixed_order.append(1e3 * events.weight.sum() * np.log(high / low) / (4 * points))
    return np.array([in_sample.sum() - sum(fixed_order), *fixed_order]) / in_sample


def against_fixed_order(sample, function=wz.label, choice="nlo"):
    """Divide the fractions by fixed order's, by charge: as they are, and with matched recoil."""
    sample = sample.fiducial()
    ratios = sample.ratios(function, choice)
    matching = uncertainties.recoil_factors(sample.feature("pt_wz"))
    closure = {}
    for charge, published in FIXED_ORDER.items():
        weight = of_charge(sample, charge)
        closure[charge, "as they are"] = fractions(ratios, weight).scaled(1 / published)
        closure[charge, "matched"] = fractions(ratios, weight * matching).scaled(1 / published)
    return closure


def model_against_label(sample):
    """Divide the sums of the model `nlo` by the label's: each state's, and LL's in bins."""
    sample = sample.fiducial()
    fast = sample.ratios(wz.predict_weights, "nlo") * sample.weight
    exact = sample.ratios(wz.label, "nlo") * sample.weight
    closure = {"states": fast.sum(axis=1) / exact.sum(axis=1)}
    cosines = np.linspace(-1, 1, 21)
    axes = {"cos_theta_star_w": cosines, "cos_theta_star_z": cosines, "pt_z": range(0, 201, 20)}
    for name, edges in axes.items():
        values = sample.feature(name)
        ours, label = (np.histogram(values, edges, weights=each[0])[0] for each in (fast, exact))
        closure[name] = ours / label
    rms = np.sqrt(np.mean(((fast - exact) / sample.weight) ** 2, axis=1))
    return closure, rms


def seen(sample, met_resolution, rng, model="default"):
    """Give each event a channel, measure and select it, and return `WZPol`."""
    flavours = rng.choice(list(FLAVOURS.values()), len(sample.weight))
    codes = pdg_ids(sample.charge, flavours)[:, 2:][:, CHARGED]
    momenta, met = measured(sample.momenta, codes, met_resolution, rng)
    leptons = ak.from_regular(records(momenta, pdgId=codes))
    return wz.attach(
        ak.zip({"row": np.arange(len(met))}),
        electrons=leptons[abs(leptons.pdgId) == 11],
        muons=leptons[abs(leptons.pdgId) == 13],
        met=ak.zip({"px": met[:, 0], "py": met[:, 1]}),
        model=model,
    ).WZPol


def calibration(sample, met_resolution=15, repeats=1, seed=1):
    """Divide the discriminant by the label's mean, in deciles of its own value, for each state.

    Each event is measured `repeats` times, which the errors allow for. Also returns the RMS error
    of the neutrino's pz, and the RMS of that error over `nu_pz_error`.
    """
    rng = np.random.default_rng(seed)
    labels = sample.ratios(wz.predict_weights, "nlo")
    scores = ak.concatenate([seen(sample, met_resolution, rng) for _ in range(repeats)])
    event = np.tile(np.arange(len(sample.weight)), repeats)
    kept = ak.to_numpy(scores.status == wz.Status.OK) & labels.any(axis=0)[event]
    scores, event = scores[kept], event[kept]
    weight = sample.weight[event]

    closure = {}
    for state, score, label in zip(STATES, as_matrix(scores), labels[:, event], strict=True):
        decile = np.digitize(score, np.quantile(score, np.arange(1, 10) / 10))
        mean_label = np.bincount(decile, weight * label)
        ratio = np.bincount(decile, weight * score) / mean_label
        residual = weight * (score - ratio[decile] * label)
        by_event = np.bincount(10 * event + decile, residual, 10 * len(sample.weight))
        error = np.linalg.norm(by_event.reshape(-1, 10), axis=0) / mean_label
        closure[state] = Measured(ratio, error)
    miss = scores.nu_pz.to_numpy(allow_missing=False) - sample.momenta[event, 1, 2]
    pull = miss / scores.nu_pz_error.to_numpy(allow_missing=False)
    return closure, *(np.sqrt(np.average(each**2, weights=weight)) for each in (miss, pull))


def differences(ratio):
    """Write ratios as differences from 1."""
    return " | ".join(f"{v - 1:+.2%} ± {e:.2%}" for v, e in zip(*ratio, strict=True))


def print_nlo(data):
    sample = showered(data)
    factors = recoil_factors(sample, uncertainties.RECOIL_EDGES)
    print("Factors on the recoil:", factors.round(3).tolist())
    print("In the package:       ", list(uncertainties.FIXED_ORDER_OVER_SHOWERED))
    for title, ratio in against_fixed_order(sample).items():
        print(title, differences(ratio))
    born = generated(Generator(QuarkPairs(WZ), SQRT_S, np.random.default_rng(1)), 300_000)
    print("Born events", differences(against_fixed_order(born, wz.label, "lo")[0, "as they are"]))


def print_discriminant(data, events):
    own = generated(RecoilGenerator(WZ, SQRT_S, np.random.default_rng(101)), events)
    samples = {"Showered": (showered(data), 4), "Our own": (own, 1)}
    for (title, (sample, repeats)), resolution in itertools.product(samples.items(), (15, 10, 25)):
        closure, rms, pull = calibration(sample, resolution, repeats)
        print(f"{title}, MET to {resolution} GeV: pz to {rms:.0f} GeV, pull {pull:.2f}")
        for state, (ratio, error) in closure.items():
            worst = np.abs(ratio - 1).argmax()
            print(f"  {state}: decile {worst + 1}, {ratio[worst] - 1:+.1%} ± {error[worst]:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["lo", "jet", "nlo", "model", "discriminant"])
    parser.add_argument("path", type=Path, nargs="?")
    parser.add_argument("--events", type=int)
    options = parser.parse_args()
    if options.check == "lo":
        for sign, closed in leading_order(options.events or 3_000_000).items():
            print(f"Charge {sign:+}:", differences(closed))
    elif options.path is None:
        parser.error(f"{options.check} needs a path")
    elif options.check == "jet":
        for source in ((wz.predict_weights, "nlo"), (wz.label, "nlo"), (wz.label, "lo")):
            print(source[0].__name__, source[1], differences(with_jet(options.path, *source)))
    elif options.check == "nlo":
        print_nlo(options.path)
    elif options.check == "model":
        ratios_of_sums, rms_errors = model_against_label(showered(options.path))
        print("RMS errors:", rms_errors.round(4))
        for axis, in_bins in ratios_of_sums.items():
            print(axis, " ".join(f"{ratio - 1:+.2%}" for ratio in in_bins))
    else:
        print_discriminant(options.path, options.events or 1_000_000)
