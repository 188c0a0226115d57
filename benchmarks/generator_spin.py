"""The generator-level spin correlations of our simulation, and the speed of finding the tops.

python benchmarks/generator_spin.py correlations [--events N]
python benchmarks/generator_spin.py speed NANOAOD.root
"""

import argparse
import tempfile
import time
from pathlib import Path

import awkward as ak
import numpy as np
import uproot
import vector

from coffea_pol.inputs.reader import Reader
from coffea_pol.ttbar.generator_tops import true_tops
from coffea_pol.ttbar.settings import TTbarSettings
from coffea_pol.workflows.simulate import simulate_ttbar

M_TOP = 172.5
# The simulation imitates a running scale by this power of the top's transverse mass.
SCALE_POWER = 0.55
FACTORS = {"cos_kk": -9, "cos_rr": -9, "cos_nn": -9, "cos_phi": -3}
# C_kk, C_rr, C_nn and D at leading order and 13.6 TeV with the fixed scale m_t, by the upper edge
# of m(tt̄), from a third party's transcription of the tables of arXiv:2403.04371.
PUBLISHED = {np.inf: (0.300, -0.015, 0.328, -0.205), 450: (0.509, 0.175, 0.444, -0.376)}
IS_HARD_PROCESS = 1 << 7
IS_LAST_COPY = 1 << 13


def read_record(path):
    with uproot.open(path) as file:
        return file["Events"].arrays(filter_name="GenPart_*")


def tops_of(events):
    return true_tops(Reader(TTbarSettings()).open(events, {}))


def correlations(count):
    """Print each coefficient with its error and its pull, at a running and at a fixed scale."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "lo.root"
        simulate_ttbar(path, count, seed=1, sqrt_s=13600, m_top=M_TOP, shower=False)
        values = tops_of(read_record(path)).values()
    fixed_scale = np.hypot(M_TOP, values["top_pt"]) ** SCALE_POWER
    for edge, published in PUBLISHED.items():
        below = values["m_tt"] < edge
        for scale, all_weights in {"running": np.ones(count), "fixed": fixed_scale}.items():
            weights = all_weights[below]
            cells = []
            for (name, factor), reference in zip(FACTORS.items(), published, strict=True):
                terms = factor * values[name][below]
                mean = np.average(terms, weights=weights)
                error = np.linalg.norm(weights * (terms - mean)) / weights.sum()
                cells.append(f"{mean:.4f} ± {error:.4f} ({(mean - reference) / error:+.1f})")
            print(f"below {edge:g} GeV, {scale} scale", *cells, sep=" | ")


def plain_cos_phi(events):
    """Compute cos φ alone, with awkward and vector, from NanoAOD's status flags."""
    fields = {f: events[f"GenPart_{f}"] for f in ("pt", "eta", "phi", "mass")}
    particles = ak.zip(fields, with_name="Momentum4D", behavior=vector.backends.awkward.behavior)
    codes, flags = events.GenPart_pdgId, events.GenPart_statusFlags
    is_last = flags & IS_LAST_COPY > 0
    is_lepton = (flags & IS_HARD_PROCESS > 0) & (abs(codes) > 10) & (abs(codes) < 16)
    is_lepton = is_lepton & (codes % 2 == 1)
    masks = (is_last & (codes == 6), is_last & (codes == -6))
    masks += (is_lepton & (codes < 0), is_lepton & (codes > 0))
    top, antitop, plus, minus = (ak.firsts(particles[mask]) for mask in masks)
    pair = top + antitop
    plus = plus.boostCM_of_p4(pair).boostCM_of_p4(top.boostCM_of_p4(pair))
    minus = minus.boostCM_of_p4(pair).boostCM_of_p4(antitop.boostCM_of_p4(pair))
    return np.cos(plus.deltaangle(minus))


def speed(path):
    """Print the least CPU time of three runs, on the file's dilepton events, repeated."""
    events = read_record(path)
    dilepton = np.flatnonzero(tops_of(events).good)
    events = ak.to_packed(events[np.resize(dilepton, 50_000)])
    print(f"{ak.mean(ak.num(events.GenPart_pt)):.0f} particles an event")
    ways = {"GenTTSystem": lambda events: tops_of(events).columns(), "plain cos φ": plain_cos_phi}
    for name, compute in ways.items():
        times = []
        for _ in range(3):
            start = time.process_time()
            compute(events)
            times.append(time.process_time() - start)
        print(f"{name}: {1e6 * min(times) / len(events):.2f} µs an event")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("correlations").add_argument("--events", type=int, default=500_000)
    commands.add_parser("speed").add_argument("file")
    arguments = parser.parse_args()
    if arguments.command == "correlations":
        correlations(arguments.events)
    else:
        speed(arguments.file)
