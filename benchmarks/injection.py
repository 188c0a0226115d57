"""Fit pseudo-data of polarised q q̄ and gg events, with other strengths in two bins of m4ℓ.

    python benchmarks/injection.py FOLDER

FOLDER keeps the samples. The templates come from unpolarised samples. The pseudo-data and their
true cross sections come from other events, and owe nothing to `GenZZPol` or to the templates' cuts.
"""

import argparse
import itertools
from pathlib import Path
from typing import NamedTuple

import awkward as ak
import hist
import numpy as np
import uproot
import vector
from coffea.nanoevents import NanoEventsFactory
from polarisation_fit import GG_UNCERTAINTY, K_FACTORS, fitted_with_error, raw, sample

from coffea_pol import zz
from coffea_pol.workflows.fit import fit, load
from coffea_pol.workflows.templates import templates

LUMINOSITY = 3000
BOUNDARY = 240
BINS = (f"m4l < {BOUNDARY}", f"m4l >= {BOUNDARY}")
STATES = ("LL", "LT", "TL", "TT")
INTERFERENCE = "interference"
# Each component's strength below and above the boundary, for q q̄ and gg alike.
MIXTURES = [
    {"LL": (2.0, 1.2), "LT": (0.8, 1.2), "TL": (0.8, 1.2), "TT": (1.1, 0.9), INTERFERENCE: (1, 1)},
    {"LL": (0.5, 2.0), "LT": (1.3, 0.7), "TL": (1.3, 0.7), "TT": (0.9, 1.1), INTERFERENCE: (1, 1)},
]
# In thousands of events: about each sample's part of the error.
TEMPLATE_SIZES = {"qqZZ": 3500, "ggZZ": 600, "ggZZ_continuum": 300}
DATA_SIZES = {
    "qqZZ": {"LL": 300, "LT": 450, "TL": 450, "TT": 2000, INTERFERENCE: 500},
    "ggZZ": {"LL": 50, "LT": 20, "TL": 20, "TT": 450, INTERFERENCE: 100},
}
# The pseudo-data's histograms of r_LL and mixed_share. The fit's bins are unions of these.
EDGES = (np.linspace(0, 1, 101) ** 2, np.linspace(0, 1, 51))
_CHUNK = 250_000
_M_Z = 91.1876


class Counted(NamedTuple):
    """One component of the pseudo-data at the strength 1. The first axis is the generator's bin.

    Attributes:
        events: The selected ones, by region, r_LL and mixed_share.
        variance: Their MC variance.
        cross_section: Inside the generator-level cuts, in fb.
    """

    events: np.ndarray
    variance: np.ndarray
    cross_section: np.ndarray


def generator_level(events):
    """Return each event's true m4ℓ, and whether it passes Eq. 22 of the ZZ paper."""
    record = {
        name: ak.to_numpy(events.GenPart[name])[:, 4:] for name in ("pt", "eta", "phi", "pdgId")
    }
    pt, eta, phi = (record[name].astype(float) for name in ("pt", "eta", "phi"))
    is_electron = np.abs(record["pdgId"]) == 11
    leptons = [
        vector.array({"pt": pt[:, n], "eta": eta[:, n], "phi": phi[:, n], "mass": 0 * pt[:, n]})
        for n in range(4)
    ]
    momenta = [lepton.to_xyzt() for lepton in leptons]
    # The record has ℓ⁺ ℓ⁻ ℓ⁺ ℓ⁻. Equal flavours take the pairing that is nearer to two Z masses.
    own, crossed = (
        np.array([(momenta[a] + momenta[b]).mass for a, b in pairs])
        for pairs in ([(0, 1), (2, 3)], [(0, 3), (2, 1)])
    )
    is_nearer = np.abs(crossed - _M_Z).sum(axis=0) < np.abs(own - _M_Z).sum(axis=0)
    masses = np.where(is_nearer & (is_electron[:, 0] == is_electron[:, 2]), crossed, own)
    m4l = (momenta[0] + momenta[1] + momenta[2] + momenta[3]).mass
    separations = [a.deltaR(b) for a, b in itertools.combinations(leptons, 2)]
    cuts = [
        (pt > np.where(is_electron, 7, 5)).all(axis=1),
        (np.abs(eta) < np.where(is_electron, 2.47, 2.7)).all(axis=1),
        (pt > 20).sum(axis=1) >= 2,
        np.min(separations, axis=0) > 0.05,
        ((masses > 81) & (masses < 101)).all(axis=0),
        m4l > 180,
    ]
    return m4l, np.all(cuts, axis=0)


def counted(path, k_factor, component):
    """Count a polarised sample, or take the interference from an unpolarised one.

    The interference has both signs, so it cannot be drawn. Each event has its share of it from the
    generator, which stores the four states' squared amplitudes over the whole.
    """
    with uproot.open(path) as file:
        runs = file["Runs"].arrays(library="np")
    fb_per_weight = 1e3 * k_factor * runs["crossSection"][0] / runs["genEventSumw"][0]
    selected = hist.Hist(
        hist.axis.Integer(0, 2, flow=False),
        hist.axis.Integer(0, 2, flow=False),
        *(hist.axis.Variable(edges, flow=False) for edges in EDGES),
        storage=hist.storage.Weight(),
    )
    cross_section = np.zeros(len(BINS))
    for start in range(0, runs["genEventCount"][0], _CHUNK):
        events = NanoEventsFactory.from_root(
            {str(path): "Events"}, entry_start=start, entry_stop=start + _CHUNK
        ).events()
        weights = fb_per_weight * ak.to_numpy(events.genWeight).astype(float)
        if component == INTERFERENCE:
            weights *= 1 - sum(ak.to_numpy(events.BornPol[state]) for state in STATES)
        m4l, is_fiducial = generator_level(events)
        true_bin = (m4l >= BOUNDARY).astype(int)
        cross_section += np.bincount(true_bin, weights * is_fiducial, len(BINS))

        scores = zz.attach(events, model="lo").ZZPol
        seen = {n: ak.fill_none(scores[n], np.nan).to_numpy() for n in (*STATES, "m4l")}
        rows = np.isfinite(seen["LL"])
        mixed = seen["LT"] + seen["TL"]
        axes = np.clip([seen["LL"], mixed / (mixed + seen["TT"])], 0, 0.999)
        region = (seen["m4l"] >= BOUNDARY).astype(int)
        selected.fill(
            true_bin[rows], region[rows], *axes[:, rows], weight=LUMINOSITY * weights[rows]
        )
    return Counted(selected.values(), selected.variances(), cross_section)


def template_samples(folder):
    """Return the path of each process's unpolarised sample."""
    return {
        process: sample(folder, 1000 * size, seed, channel="all", process=process)
        for seed, (process, size) in enumerate(TEMPLATE_SIZES.items(), 100)
    }


def data_samples(folder):
    """Yield the process, the component and the path of each sample of the pseudo-data."""
    seeds = itertools.count(110)
    for process, sizes in DATA_SIZES.items():
        for component, size in sizes.items():
            state = {} if component == INTERFERENCE else {"state": component}
            path = sample(folder, 1000 * size, next(seeds), channel="all", process=process, **state)
            yield process, component, path


def mixed(parts, mixture):
    """Add the components up, and return the events, their variance and the true cross sections."""
    events = 0
    variance = 0
    cross_sections = dict.fromkeys(mixture, 0)
    for (_, component), part in parts.items():
        strengths = np.array(mixture[component])
        events += np.tensordot(strengths, part.events, 1)
        variance += np.tensordot(strengths**2, part.variance, 1)
        cross_sections[component] += strengths * part.cross_section
    cross_sections["total"] = sum(cross_sections.values())
    cross_sections["LT+TL"] = cross_sections["LT"] + cross_sections["TL"]
    return events, variance, cross_sections


def measured(folder, signals, events):
    """Run `templates` and `fit` on histograms of pseudo-data, and return the observed result."""
    data = folder / "pseudo_data.root"
    with uproot.recreate(data) as file:
        for number, in_region in enumerate(events):
            histogram = hist.Hist(*map(hist.axis.Variable, EDGES))
            histogram[...] = in_region
            file[f"region_{number}"] = histogram
    configuration = {
        "luminosity": LUMINOSITY,
        "settings": {"model": "lo"},
        "generator_bins": {"feature": "m4l", "boundaries": [BOUNDARY]},
        "data": {"histogram": {f"4l, {name}": f"{data}:region_{n}" for n, name in enumerate(BINS)}},
    }
    templates(configuration | signals, folder / "injection", overwrite=True)
    return fit(folder / "injection", unblind=True, overwrite=True)["observed"]


def in_fitted_bins(by_region, summary):
    """Sum histograms over `EDGES` in the bins that the templates chose."""
    centres = [(edges[1:] + edges[:-1]) / 2 for edges in EDGES]
    sums = []
    for values, region in zip(by_region, summary["regions"].values(), strict=True):
        for ranges in region["bins"]:
            inside = [
                (along > (low or -np.inf)) & (along < (high or np.inf))
                for along, (low, high) in zip(centres, ranges, strict=True)
            ]
            sums.append(values[np.ix_(*inside)].sum())
    return np.array(sums)


def variance_of_templates(output, mixture):
    """Return the MC variance of the prediction in each bin, at the injected strengths."""
    variance = 0
    for signal, (index, name) in itertools.product(("signal", "gg"), enumerate(BINS)):
        strengths = np.array([mixture[component][index] for component in (*STATES, INTERFERENCE)])
        covariance = np.array(raw(output)[f"{signal} ({name})"]["covariance"])[:, :5, :5]
        variance += covariance @ strengths @ strengths
    return variance


def _print_closure(folder, observed, mixture, parts):
    """Print each injected fraction and cross section beside the fitted one and its MC error."""
    events, variance, truth = mixed(parts, mixture)
    measurement, summary = load(folder / "injection")
    assert measurement.likelihood.model.config.channels == list(summary["regions"])
    counts = in_fitted_bins(events, summary)
    variance = in_fitted_bins(variance, summary)
    variance += variance_of_templates(folder / "injection", mixture)

    def line(title, injected, interval, quantity):
        value, error = fitted_with_error(measurement, quantity, counts, variance)
        assert abs(value - interval["value"]) < 0.01 * error
        difference = f"{value / injected - 1:+.2%} ± {error / injected:.2%}"
        print(f"  {title:<24}{injected:.5f} → {value:.5f} ± {error:.5f}: {difference}")

    for index, name in enumerate(BINS):
        result = observed["bins"][name]
        for state, interval in result["fractions"].items():
            injected = truth[state][index] / truth["total"][index]
            line(f"f({state}), {name}", injected, interval, measurement.fraction(state, name))
        (at_energy,) = result["cross_sections"]
        for state, interval in at_energy["fitted"].items():
            component = None if state == "total" else state
            quantity = measurement.cross_section(component, at_energy["sqrt_s"], name)
            line(f"σ({state}), {name}", truth[state][index], interval, quantity)


def _f_ll(observed):
    return np.array([observed["bins"][name]["fractions"]["LL"]["value"] for name in BINS])


def main(folder):
    """Print the closure of each mixture, and how far a wrong description of gg moves f_LL."""
    parts = {
        (process, component): counted(path, K_FACTORS[process], component)
        for process, component, path in data_samples(folder)
    }
    for_ll = sum(parts[process, "LL"].events for process in DATA_SIZES).sum(axis=(2, 3))
    print("Share of LL that crosses the boundary:", np.diag(for_ll[:, ::-1]) / for_ll.sum(axis=1))
    paths = template_samples(folder)
    quarks = {"signal": {"files": paths["qqZZ"], "k_factors": [K_FACTORS["qqZZ"]]}}

    def with_gluons(process):
        gluons = {"files": paths[process], "process": process, "uncertainty": GG_UNCERTAINTY}
        return quarks | {"signals": {"gg": gluons | {"k_factors": [K_FACTORS["ggZZ"]]}}}

    right = []
    for mixture in MIXTURES:
        print(mixture)
        observed = measured(folder, with_gluons("ggZZ"), mixed(parts, mixture)[0])
        _print_closure(folder, observed, mixture, parts)
        right.append(_f_ll(observed))
    wrong = {"gg without the Higgs boson": with_gluons("ggZZ_continuum"), "q q̄ for both": quarks}
    for title, signals in wrong.items():
        for mixture, reference in zip(MIXTURES, right, strict=True):
            values = _f_ll(measured(folder, signals, mixed(parts, mixture)[0]))
            print(f"{title}: f(LL) {values.round(5)}, over the above {values / reference}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder)
