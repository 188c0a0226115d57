"""Turn MadGraph's five WZ + parton samples into the references of the WZ tests.

    for state in UU LL LT TL TT; do mg5_aMC datasets/cards/wz_jet_$state.mg5; done
    python datasets/make_wz_jet_reference.py . samples tests/wz/data

Every event goes to samples/wz_jet_*.parquet. The cross sections and a few unpolarised events go to
the tests. It uses no code of the package.
"""

import argparse
import gzip
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Events = dict[str, NDArray]

STATES = ["UU", "LL", "LT", "TL", "TT"]
LHE_FILE = "wz_jet_{state}/Events/run_01/unweighted_events.lhe.gz"
MZ = 91.1535
FB_PER_PB = 1000
TEST_EVENTS = 8000
LEPTONS = {11: "lw", -11: "lw", 12: "nu", -12: "nu", -13: "lplus", 13: "lminus"}
DESCRIPTION = {
    "source": "MadGraph5_aMC@NLO 3.5.7, p p > w z j at leading order, w > e nu, z > mu+ mu-;"
    " datasets/cards/wz_jet_*.mg5 and datasets/make_wz_jet_reference.py",
    "states": "W first, in the WZ rest frame",
    "inclusive": "parton pT > 30 GeV, each boson within 15 widths of its mass",
    "fiducial": "also pT(e) > 20 GeV, pT(mu) > 15 GeV, charged leptons' |y| < 2.5,"
    " |m(mumu) - 91.1535 GeV| < 10 GeV, mT(W) > 30 GeV, dR(mu, mu) > 0.2, dR(e, mu) > 0.3",
    "errors": "the integration's and the binomial error of the selection, in quadrature",
}


def read(path: Path) -> tuple[Events, float, float]:
    """Read unweighted events, their cross section's relative error, and their α_s."""
    momenta: dict[str, list] = {name: [] for name in LEPTONS.values()}
    with gzip.open(path, "rt") as file:
        for line in file:
            if line.startswith("<init>"):
                process_count = int(next(file).split()[-1])
                processes = np.array([next(file).split()[:2] for _ in range(process_count)], float)
            elif line.startswith("<event>"):
                particle_count, *_, alpha_s = next(file).split()
                for _ in range(int(particle_count)):
                    fields = next(file).split()
                    if name := LEPTONS.get(int(fields[0])):
                        momenta[name].append([*fields[6:9], fields[0]])

    events = {}
    for name, rows in momenta.items():
        px, py, pz, pdg_id = np.array(rows, float).T
        events |= {f"{name}_px": px, f"{name}_py": py, f"{name}_pz": pz}
        events[f"{name}_pdgId"] = pdg_id.astype(np.int32)
    count = len(events["lw_px"])
    cross_section = processes[:, 0].sum()
    events["weight_fb"] = np.full(count, FB_PER_PB * cross_section / count)
    return events, np.linalg.norm(processes[:, 1]) / cross_section, float(alpha_s)


def coordinates(events: Events, name: str) -> tuple[Array, Array, Array]:
    """Compute a massless lepton's pT, rapidity and azimuth."""
    px, py, pz = (events[f"{name}_{part}"] for part in ("px", "py", "pz"))
    pt = np.hypot(px, py)
    return pt, np.arcsinh(pz / pt), np.arctan2(py, px)


def delta_r(delta_y: Array, delta_phi: Array) -> Array:
    """Compute ΔR from a rapidity difference and an azimuthal one of any size."""
    return np.hypot(delta_y, (delta_phi + np.pi) % (2 * np.pi) - np.pi)


def is_fiducial(events: Events) -> Mask:
    """Tell which events are inside the region of DESCRIPTION."""
    e_pt, e_y, e_phi = coordinates(events, "lw")
    nu_pt, _, nu_phi = coordinates(events, "nu")
    plus_pt, plus_y, plus_phi = coordinates(events, "lplus")
    minus_pt, minus_y, minus_phi = coordinates(events, "lminus")
    opening = np.cosh(plus_y - minus_y) - np.cos(plus_phi - minus_phi)
    z_mass = np.sqrt(2 * plus_pt * minus_pt * opening)
    transverse_mass = np.sqrt(2 * e_pt * nu_pt * (1 - np.cos(e_phi - nu_phi)))
    cuts = [
        e_pt > 20,
        np.minimum(plus_pt, minus_pt) > 15,
        np.abs([e_y, plus_y, minus_y]).max(axis=0) < 2.5,
        np.abs(z_mass - MZ) < 10,
        transverse_mass > 30,
        delta_r(plus_y - minus_y, plus_phi - minus_phi) > 0.2,
        delta_r(e_y - plus_y, e_phi - plus_phi) > 0.3,
        delta_r(e_y - minus_y, e_phi - minus_phi) > 0.3,
    ]
    return np.all(cuts, axis=0)


def cross_section(events: Events, selected: Mask, relative_error: float) -> dict[str, float]:
    """Sum the selected events' weights, and give the sum's statistical error."""
    value = events["weight_fb"][selected].sum()
    binomial_variance = (1 - selected.mean()) / selected.sum()
    error = value * np.sqrt(binomial_variance + relative_error**2)
    return {"fb": round(value, 5), "error_fb": round(error, 5)}


def summarise(events: Events, relative_error: float) -> dict[str, dict]:
    """Compute each W charge's cross section, without lepton cuts and with them."""
    fiducial = is_fiducial(events)
    summary = {}
    for charge, pdg_id in {"W+": -11, "W-": 11}.items():
        has_charge = events["lw_pdgId"] == pdg_id
        summary[charge] = {
            "inclusive": cross_section(events, has_charge, relative_error),
            "fiducial": cross_section(events, has_charge & fiducial, relative_error),
        }
    return summary


def write_test_events(events: Events, path: Path) -> None:
    """Write the first fiducial events in single precision, with their weights unchanged."""
    rows = np.flatnonzero(is_fiducial(events))[:TEST_EVENTS]
    columns = {}
    for name, values in events.items():
        columns[name] = values[rows].astype(np.int32 if name.endswith("pdgId") else np.float32)
    pq.write_table(pa.table(columns), path, compression="zstd", use_dictionary=False)


def main(runs: Path, samples: Path, references: Path) -> None:
    """Write the samples and the references."""
    samples.mkdir(parents=True, exist_ok=True)
    references.mkdir(parents=True, exist_ok=True)
    results = {}
    for state in STATES:
        events, relative_error, alpha_s = read(runs / LHE_FILE.format(state=state))
        pq.write_table(pa.table(events), samples / f"wz_jet_{state}.parquet", compression="zstd")
        results[state] = {"events": len(events["weight_fb"]), **summarise(events, relative_error)}
        if state == "UU":
            write_test_events(events, references / "madgraph_jet.parquet")
    content = {"description": DESCRIPTION, "alpha_s": alpha_s, "cross_sections": results}
    (references / "madgraph_jet.json").write_text(json.dumps(content, indent=2) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", type=Path, help="the directory in which MadGraph ran")
    parser.add_argument("samples", type=Path, help="the directory for all events")
    parser.add_argument("references", type=Path, help="the directory for the tests' files")
    arguments = parser.parse_args()
    main(arguments.runs, arguments.samples, arguments.references)
