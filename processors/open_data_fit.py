"""The polarisation fit on CMS's and ATLAS's public four-lepton events. It is an illustration.

    python processors/open_data_fit.py DATA -o open_data

DATA holds CMS's 2e2mu_2011.csv, 4e_2012.csv and so on, and ATLAS's data_A.4lep.root and so on.
The templates are at leading order, with no detector simulation and no backgrounds, so the result
is not a measurement. The strengths also take up the efficiency and the higher orders.
"""

import argparse
from pathlib import Path

from coffea_pol.workflows.fit import fit
from coffea_pol.workflows.simulate import simulate_zz
from coffea_pol.workflows.templates import templates

REMARK = "An illustration, not a measurement: there is no detector simulation and no background."
# The luminosity in 1/fb at each energy in GeV, and the names of the files.
EXPERIMENTS = {
    "CMS": ({7000: 2.3, 8000: 11.6}, "*_201[12].csv"),
    "ATLAS": ({13000: 10}, "data_*.4lep.root"),
}


def illustrate(experiment, data, output, events=200_000):
    periods, pattern = EXPERIMENTS[experiment]
    signal = {}
    for energy, luminosity in periods.items():
        if not (sample := output / "samples" / f"zz_{energy}.root").exists():
            simulate_zz(sample, events, seed=energy, sqrt_s=energy, channel="all")
        signal[f"{energy} GeV"] = {"files": [sample], "luminosity": luminosity}
    configuration = {
        "remark": REMARK,
        "luminosity": sum(periods.values()),
        "signal": {"files": signal},
        "data": {"files": sorted(data.glob(pattern))},
        "observable": {"bins": [4, 3]},
        "settings": {"model": "lo"},
    }
    templates(configuration, output / experiment)
    return fit(output / experiment, unblind=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=Path("open_data"))
    options = parser.parse_args()
    print(REMARK)
    for name in EXPERIMENTS:
        summary = illustrate(name, options.data, options.output)
        fitted = summary["observed"]["fractions"]["LL"]
        count = sum(summary["counts"]["4l"])
        predicted = summary["fiducial"]["LL"]["fraction"]
        low, high = (
            "open" if fitted[end] is None else f"{fitted[end]:.2f}" for end in ("low", "high")
        )
        print(
            f"{name}: {count:.0f} events, f_LL = {fitted['value']:.2f} (68%: {low} to {high}); "
            f"predicted {predicted:.3f}"
        )
