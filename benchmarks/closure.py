"""The ZZ weights against POWHEG's direct simulation, for docs/validation/zz.md and the tests.

    python benchmarks/closure.py lo DATA [--events 8000000]
    python benchmarks/closure.py zz DATA

DATA is the folder that `COFFEA_POL_TEST_DATA` names; docs/development.md lists its files.
"""

import argparse
import json
import tempfile
from pathlib import Path

import awkward as ak
import numpy as np
import uproot
from scipy.stats import chi2

from coffea_pol import zz
from coffea_pol.workflows.run import run
from coffea_pol.workflows.simulate import simulate_zz

STATES = ("LL", "LT", "TL", "TT")
# Ours, and the reference's name for it.
OBSERVABLES = {
    "cos_theta_star_1": "cos_theta_star_ep",
    "pt_l1plus": "pt_ep",
    "y_l1plus": "y_ep",
    "dphi_pair_1": "dphi_ee",
    "m4l": "m_4l",
}
PT_EDGES = [*range(0, 201, 20), 280, 400]


def reference(data, order):
    """Read one order of the direct simulations, as the file has it."""
    return json.loads((data / "reference/zz_direct_simulation.json").read_text())["orders"][order]


def leading_order(data, folder, events, seed=1):
    """Set our simulation, selection and `lo` weights against POWHEG's direct simulation.

    Gives {state: (ours, its error, reference)} in fb, and {(state, observable): (χ², bins)}.
    """
    sample = folder / "lo.root"
    total = simulate_zz(sample, events, seed=seed)["value"]
    summary = run("zz", [sample], folder / "lo", level="lhe", model="lo")
    to_fb = total / summary["sums_of_weights"]["generator"]
    cross_sections = {}
    agreement = {}
    with uproot.open(folder / "lo/histograms.root") as histograms:
        for state, direct in reference(data, "LO").items():
            ours = summary["results"]["cross_sections_fb"][state]
            cross_sections[state] = ours["value"], ours["error"], direct["sigma_fb"]
            for name, theirs in OBSERVABLES.items():
                histogram = histograms[f"{name}/{'all' if state == 'UU' else state}"]
                expected = direct["histograms"][theirs]
                np.testing.assert_allclose(histogram.axis().edges(), expected["edges"], atol=1e-9)
                scale = to_fb / np.diff(expected["edges"])
                variance = histogram.variances() * scale**2 + np.square(expected["errors"])
                # χ² needs Gaussian errors: at least 25 effective events.
                filled = histogram.values() ** 2 > 25 * histogram.variances()
                pulls2 = (histogram.values() * scale - expected["values"]) ** 2 / variance
                agreement[state, name] = pulls2[filled].sum(), filled.sum()
    return cross_sections, agreement


def vectors(table, names, mass=0.0, ids=True):
    """Gather the columns of the named particles into a list of four-vectors in each event."""

    def column(field):
        return np.column_stack([table[f"{name}_{field}"].to_numpy(False) for name in names])

    fields = {axis: column(axis).astype(float) for axis in ("px", "py", "pz")}
    fields["mass"] = np.full_like(fields["px"], mass)
    return ak.zip(fields | ({"pdgId": column("pdgId")} if ids else {}))


def showered_zz(data, events=None):
    """Read the NLO+PS events inside Eq. 22 and above threshold, all taken as 2e2μ.

    Gives their leptons, their rows of the table, and how many events pass Eq. 22.
    """
    table = ak.from_parquet(data / "data/simulated/zz_nlo_ps.parquet")[:events]
    leptons = vectors(table, ("l1plus", "l1minus", "l2plus", "l2minus"))
    as_2e2mu = ak.with_field(leptons, np.tile([-11, 11, -13, 13], (len(table), 1)), "pdgId")
    selected = zz.select(
        ak.zip({"row": np.arange(len(table))}), electrons=as_2e2mu[:, :2], muons=as_2e2mu[:, 2:]
    )
    passes = ~ak.is_none(selected)
    keep = passes & (zz.features(leptons, ["m4l"]).m4l >= 2 * 91.1535)
    return leptons[keep], table[keep], int(ak.sum(passes))


def plain(ratios):
    """Turn records of ratios into a NumPy array for each state."""
    return {state: ak.to_numpy(ratios[state], allow_missing=False) for state in STATES}


def model_against_labels(leptons, weight, exact):
    """Compute the relative differences of sums, and the RMS difference of each ratio."""
    fast = plain(zz.predict(leptons))
    features = zz.features(leptons, ["cos_theta_star_1", "pt_l1plus"])

    def binned(name, edges):
        values = ak.to_numpy(features[name])
        of_model, _ = np.histogram(values, edges, weights=weight * fast["LL"])
        of_labels, _ = np.histogram(values, edges, weights=weight * exact["LL"])
        return of_model / of_labels - 1

    return {
        "rms": {s: np.sqrt(np.mean((fast[s] - exact[s]) ** 2)) for s in STATES},
        "sums": {s: weight @ fast[s] / (weight @ exact[s]) - 1 for s in STATES},
        "cos_theta_star": binned("cos_theta_star_1", np.linspace(-1, 1, 41)),
        "pt": binned("pt_l1plus", PT_EDGES),
    }


def fractions_against_direct(data, ratios, weight):
    """Compute each σ_state/σ_UU's relative difference from the direct one, and its error."""
    direct = {state: entry["sigma_fb"] for state, entry in reference(data, "NLO+PS").items()}
    differences = {}
    for group in ("LL", "LT+TL", "TT"):
        ratio = sum(ratios[state] for state in group.split("+"))
        expected = sum(direct[state] for state in group.split("+")) / direct["UU"]
        mean = np.average(ratio, weights=weight)
        error = np.linalg.norm(weight * (ratio - mean)) / weight.sum()
        differences[group] = mean / expected - 1, error / expected
    return differences


def _print_leading_order(data, events):
    """Print the cross sections and the χ² against the direct leading-order simulation."""
    with tempfile.TemporaryDirectory() as folder:
        cross_sections, agreement = leading_order(data, Path(folder), events)
    for state, (value, error, direct) in cross_sections.items():
        difference = f"{value / direct - 1:+.3%} ± {error / direct:.3%}"
        print(f"{state}: {value:.5f} ± {error:.5f} fb, reference {direct:.5f}: {difference}")
    total, bins = np.sum(list(agreement.values()), axis=0)
    worst = min(agreement, key=lambda key: chi2.sf(*agreement[key]))
    print(f"χ²/ndf = {total:.1f}/{bins:.0f} = {total / bins:.3f} in {len(agreement)} histograms")
    print(f"smallest p = {chi2.sf(*agreement[worst]):.2g}, for {worst}")


def _print_zz(data):
    """Print `default` against the amplitudes and the direct simulation, on showered events."""
    leptons, table, passing = showered_zz(data)
    print(f"{passing} events inside the cuts, {len(table)} of them above threshold")
    weight = ak.to_numpy(table.weight_fb).astype(float)
    errors = model_against_labels(leptons, weight, plain(zz.label(leptons)))
    for state in STATES:
        print(f"{state}: RMS {errors['rms'][state]:.5f}, sum {errors['sums'][state]:+.3%}")
    print(f"LL in cos θ*: worst of 40 bins {np.abs(errors['cos_theta_star']).max():.3%}")
    in_pt = ", ".join(f"{difference:+.2%}" for difference in errors["pt"])
    print("LL in pT(e⁺):", in_pt, "for edges", PT_EDGES)
    matched = np.asarray(weight * table.match_factor)
    predicted = plain(zz.predict(leptons))
    for label, weighting in (("matched", matched), ("as it is", weight)):
        differences = fractions_against_direct(data, predicted, weighting)
        texts = [
            f"{group} {value:+.2%} ± {error:.2%}" for group, (value, error) in differences.items()
        ]
        print(label, *texts, sep="  ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["lo", "zz"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--events", type=int, default=8_000_000)
    options = parser.parse_args()
    if options.check == "lo":
        _print_leading_order(options.data, options.events)
    else:
        _print_zz(options.data)
