"""Make the samples of the worked measurement from our own simulation, under ./samples.

    python samples.py [SIMULATED EVENTS FOR EACH EVENT OF DATA]

The pseudo-data hold q q̄ → ZZ, gg → ZZ, and events with an invented non-prompt muon.
"""

import sys
import tempfile
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from coffea_pol.workflows.simulate import simulate_zz

# The luminosity in fb⁻¹, √s in GeV, and a CMS run number.
ERAS = {
    "2017": (41.5, 13000, 300_000),
    "2018": (59.8, 13000, 320_000),
    "2022": (34.7, 13600, 360_000),
}
# Roughly each process's cross section in fb, which only sets the size of its simulation.
PROCESSES = {"qqZZ": 50, "ggZZ": 10, "ggZZ_continuum": 10}
# As a share of q q̄ → ZZ, before the isolation.
NON_PROMPT_RATE = 0.3
# How often a muon of each kind is isolated.
PROMPT_EFFICIENCY = 0.97
FAKE_RATE = 0.2
GENERATOR_BRANCHES = ("gen", "Gen", "LHE", "Born", "CoffeaPol")


def simulated(process, events, sqrt_s, rng):
    """Simulate events, and return their branches and those of the tree `Runs`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "events.root")
        seed = int(rng.integers(2**31))
        simulate_zz(path, events, seed=seed, sqrt_s=sqrt_s, process=process, channel="all")
        with uproot.open(path) as file:
            return file["Events"].arrays(), file["Runs"].arrays(library="np")


def with_isolation(events, efficiency, rng):
    """Let each muon be isolated with its `efficiency`."""
    counts = ak.num(events.Muon_pt)
    draws = ak.unflatten(rng.random(int(ak.sum(counts))), counts)
    isolation = ak.values_astype(ak.where(draws < efficiency, 0.05, 0.5), np.float32)
    return ak.with_field(events, isolation, "Muon_pfRelIso04_all")


def non_prompt(events, rng):
    """Turn each event's first muon into one that has a random pT and is seldom isolated."""
    events = events[ak.num(events.Muon_pt) > 0]
    is_fake = ak.local_index(events.Muon_pt) == 0
    factor = ak.where(is_fake, rng.lognormal(0, 0.15, len(events)), 1)
    events = ak.with_field(events, ak.values_astype(events.Muon_pt * factor, np.float32), "Muon_pt")
    return with_isolation(events, ak.where(is_fake, FAKE_RATE, 1), rng)


def without_truth(events):
    kept = [name for name in events.fields if not name.lstrip("n").startswith(GENERATOR_BRANCHES)]
    return events[kept]


def write(path, events, runs=None):
    """Write events as NanoAOD has them: the lists `X_y` share the counter `nX`."""
    collections = {}
    numbers = {}
    for name in events.fields:
        collection, _, field = name.partition("_")
        if events[name].ndim > 1:
            collections.setdefault(collection, {})[field] = events[name]
        else:
            numbers[name] = events[name]
    for collection in collections:
        del numbers[f"n{collection}"]
    path.parent.mkdir(parents=True, exist_ok=True)
    with uproot.recreate(path) as file:
        file.mktree("Events", numbers | {name: ak.zip(each) for name, each in collections.items()})
        if runs:
            file.mktree("Runs", runs)


def make_era(folder, luminosity, sqrt_s, run, size, rng):
    """Write an era's simulation, and pseudo-data that are independent of it."""
    expected = {}
    for process, cross_section in PROCESSES.items():
        events, runs = simulated(process, round(size * cross_section * luminosity), sqrt_s, rng)
        write(folder / f"{process}.root", with_isolation(events, PROMPT_EFFICIENCY, rng), runs)
        expected[process] = 1e3 * runs["crossSection"][0] * luminosity

    parts = []
    for process in ("qqZZ", "ggZZ"):
        events, _ = simulated(process, rng.poisson(expected[process]), sqrt_s, rng)
        parts.append(with_isolation(events, PROMPT_EFFICIENCY, rng))
    events, _ = simulated("qqZZ", rng.poisson(NON_PROMPT_RATE * expected["qqZZ"]), sqrt_s, rng)
    parts.append(non_prompt(events, rng))
    data = ak.concatenate([without_truth(part) for part in parts])
    data["run"] = np.full(len(data), run, np.uint32)
    data["event"] = np.arange(1, len(data) + 1, dtype=np.uint64)
    write(folder / "data.root", data)


def main(size=40):
    rng = np.random.default_rng(1)
    for era, (luminosity, sqrt_s, run) in ERAS.items():
        make_era(Path("samples", era), luminosity, sqrt_s, run, size, rng)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
