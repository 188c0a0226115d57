"""Every way in which users call the package, each timed beside a fair baseline.

    python benchmarks/doors.py FOLDER [DOOR ...] [--rounds 3]

It prints the table of docs/performance.md. FOLDER keeps the samples, and each DOOR names a function
below; by default all run. The times are processor time on one core, of this process and of any that
it starts. Each job alternates with its baseline, after one round that warms both up. Needs the
extras `train` and `sim`.
"""

import argparse
import functools
import gc
import gzip
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import awkward as ak
import event_loop
import models
import numpy as np
import uproot
from coffea import processor
from coffea.nanoevents import NanoAODSchema, NanoEventsFactory
from wide_files import wide_sample

from coffea_pol import registry, ttbar, wz, zz
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.workflows.fit import fit
from coffea_pol.workflows.merge import merge
from coffea_pol.workflows.run import run
from coffea_pol.workflows.simulate import simulate_ttbar, simulate_wz, simulate_zz
from coffea_pol.workflows.templates import templates

PROCESSES = {"zz": zz, "wz": wz, "ttbar": ttbar}
SIMULATORS = {
    "zz": functools.partial(simulate_zz, channel="all"),
    "wz": simulate_wz,
    "ttbar": functools.partial(simulate_ttbar, shower=False),
}
WIDE_EVENTS = 1_000_000
IMPORTING = "importing `coffea.nanoevents` and `coffea.processor`"


class Row(NamedTuple):
    """A job and its baseline. `scale` corrects the ratio if their numbers of events differ."""

    title: str
    job: Callable
    baseline_title: str
    baseline: Callable
    scale: float = 1


def narrow(folder, name, events, seed=0):
    """Return the path of a sample as the simulator writes it, which is made on first use."""
    path = folder / f"narrow-{name}-{events}-{seed}.root"
    if not path.exists():
        SIMULATORS[name](path, events, seed=seed)
    return path


def python(*arguments, **environment):
    """Make a job that is a whole Python process."""
    words = [sys.executable, *map(str, arguments)]
    environment = os.environ | environment
    return lambda: subprocess.run(words, check=True, capture_output=True, env=environment)


def command(*arguments, **environment):
    return python("-m", "coffea_pol", *arguments, "--overwrite", **environment)


importing = python("-c", "import coffea.nanoevents, coffea.processor")


def start_up(folder):
    for name in PROCESSES:
        words = name, narrow(folder, name, 400), "-o", folder / "out"
        yield Row(f"`{name}` on 400 events", command(*words), IMPORTING, importing)
        yield Row(
            "The same with `--no-report`", command(*words, "--no-report"), IMPORTING, importing
        )


def first_run(folder):
    def with_empty_cache(*words):
        with tempfile.TemporaryDirectory() as cache:
            command(*words, NUMBA_CACHE_DIR=cache)()

    for name in PROCESSES:
        words = name, narrow(folder, name, 400), "-o", folder / "out"
        job = functools.partial(with_empty_cache, *words)
        yield Row(f"The first `{name}` after installing", job, IMPORTING, importing)


def whole_job(folder):
    sample = narrow(folder, "zz", 2_000_000)
    job = command("zz", sample, "--model", "default", "--no-report", "-o", folder / "out")
    plain = python(Path(__file__).with_name("plain_coffea.py"), sample, folder / "plain")
    yield Row("`zz --no-report` on 2 million events", job, "a plain coffea processor", plain)
    event_loop.require_same_histograms(folder / "out", folder / "plain")


def loop(folder):
    scratch = folder / "loop"
    scratch.mkdir(exist_ok=True)
    samples = [(name, WIDE_EVENTS, "zstd") for name in PROCESSES] + [("ttbar", 200_000, "lzma")]
    for name, events, compression in samples:
        sample = wide_sample(folder, name, events, compression)
        ours = AnalysisProcessor(registry.process_named(name).analysis_type())
        names, batches = event_loop.products(ours, sample)
        yield Row(
            f"The event loop of `{name}`, {events:,} wide events, {compression.upper()}",
            functools.partial(event_loop.ours, ours, sample, scratch),
            f"uproot reading its {len(names)} branches, and writing its columns",
            functools.partial(event_loop.only_uproot, sample, names, batches, scratch),
        )


class OnlyReading(processor.ProcessorABC):
    """Reads some branches of NanoEvents, and does nothing with them."""

    def __init__(self, names):
        self.names = names

    def process(self, events):
        for name in self.names:
            ak.materialize(events[name if name in events.fields else tuple(name.split("_", 1))])
        return {}

    def postprocess(self, accumulator):
        return accumulator


def runner(folder):
    coffeas = processor.Runner(
        processor.IterativeExecutor(status=False), schema=NanoAODSchema, maxchunks=3
    )
    for name, module in PROCESSES.items():
        sample = str(wide_sample(folder, name, WIDE_EVENTS, "zstd"))
        head = NanoEventsFactory.from_root({sample: "Events"}, entry_stop=10).events()
        names = module.Processor().evaluate(head).source.branches.read
        ours, reading = (
            functools.partial(coffeas, {name: [sample]}, instance, treename="Events")
            for instance in (module.Processor(), OnlyReading(sorted(names)))
        )
        title = f"`{name}.Processor` in coffea's `Runner`, 300,000 wide events"
        yield Row(title, ours, "a processor that only reads the same branches", reading)


def write_lhe(sample, path):
    """Write a sample's hard process as MadGraph would, with as many digits."""
    with uproot.open(sample) as file:
        particles = file["Events"].arrays(filter_name="LHEPart_*", how="zip").LHEPart
    pt, eta, phi, mass = (np.array(particles[name], float) for name in ("pt", "eta", "phi", "mass"))
    pz = pt * np.sinh(eta) + np.array(particles.incomingpz)
    momenta = pt * np.cos(phi), pt * np.sin(phi), pz, np.sqrt(pt**2 + pz**2 + mass**2), mass
    codes = [np.array(particles[name]) for name in ("pdgId", "status")]
    numbers = np.dstack([*codes, np.array(particles.firstMotherIdx) + 1, *momenta])
    particle = f" %8d %2d %4d    0    0    0{' %+.10e' * 5} 0.0000e+00 9.0000e+00\n"
    first_line = (
        f" {pt.shape[1]}      1 +2.4000000e-02 9.11880000e+01 7.54677100e-03 1.18000000e-01"
    )
    np.savetxt(
        path,
        numbers.reshape(len(pt), -1),
        f"<event>\n{first_line}\n{particle * pt.shape[1]}</event>",
        header="<LesHouchesEvents>\n<init>\n2212 2212 6500 6500 0 0 0 0 -4 1\n0.024 0 1 1\n</init>",
        footer="</LesHouchesEvents>",
        comments="",
    )


def lhe(folder):
    path = folder / "zz.lhe.gz"
    if not path.exists():
        write_lhe(narrow(folder, "zz", 100_000), path)

    def unzip():
        with gzip.open(path) as file:
            while file.read(2**22):
                pass

    job = functools.partial(quick_run, folder, "zz", path, process="qqZZ")
    yield Row("`zz` on a gzipped LHE file of 100,000 events", job, "unzipping it", unzip)


def attach(folder):
    """The events' branches are in memory after the first round, as for a second variation."""
    for name, module in PROCESSES.items():
        sample = str(wide_sample(folder, name, WIDE_EVENTS, "zstd"))
        events = NanoEventsFactory.from_root({sample: "Events"}, entry_stop=100).events()

        def pair_masses(events=events):
            first, second = ak.unzip(ak.combinations(events.Muon, 2))
            return (first + second).mass

        job = functools.partial(module.attach, events)
        yield Row(
            f"`{name}.attach` on 100 events", job, "the masses of all muon pairs", pair_masses
        )


def arrays(folder):
    """Each baseline has fewer events, and its time is scaled to as many."""
    methods = {
        **models.zz_methods(folder, ["zz_ffnn"]),
        **models.wz_methods(),
        **models.ttbar_methods(folder, ["ttbar_dnn"]),
    }
    rows = [
        ("zz.predict", "zz_ffnn", "the ZZ paper's feed-forward network"),
        ("zz.label", "zz.predict", "`zz.predict`"),
        ("wz.predict_weights", "zz.predict", "`zz.predict`"),
        ("wz.predict", "zz.predict", "`zz.predict`"),
        ("wz.label", "zz.predict", "`zz.predict`"),
        ("ttbar.predict", "ttbar_dnn", "the tt̄ paper's DNN"),
        ("ttbar.predict_tops", "ttbar_dnn", "the tt̄ paper's DNN"),
    ]
    for name, rival, title in rows:
        job, baseline = methods[name], methods[rival]
        scale = baseline.events / job.events
        yield Row(
            f"`{name}` on {job.events:,} events", job, f"{title}, on as many", baseline, scale
        )


def quick_run(folder, name, files, **options):
    shutil.rmtree(folder / "out", ignore_errors=True)  # or finished files would be used again
    return run(name, files, folder / "out", **{"report": False, **options})


def fileset(folder, datasets):
    paths = {f"dataset_{seed}": narrow(folder, "zz", 100, seed) for seed in range(datasets)}
    return {name: {"files": [str(path)]} for name, path in paths.items()}


def datasets(folder):
    thirty, one = (
        functools.partial(quick_run, folder, "zz", fileset(folder, count), report=True)
        for count in (30, 1)
    )
    yield Row("30 datasets of 100 events, with the report", thirty, "one such dataset", one)


def make_templates(folder, name, events, **more):
    signal = {"files": narrow(folder, name, events), "cross_section": 0.05}
    configuration = {"analysis": name, "luminosity": 3000, "signal": signal}
    shutil.rmtree(folder / "templates", ignore_errors=True)
    return templates(configuration | more, folder / "templates")


def shifted_momenta(count):
    """Configure this many shifts of the muons, up and down."""
    sizes = {f"muon_{number}": 0.001 * (number + 1) for number in range(count // 2)}
    sides = {name: {"up": {"muons": 1 + s}, "down": {"muons": 1 - s}} for name, s in sizes.items()}
    return {"variations": {"momenta": sides}}


def shifts(folder):
    for name, events in (("zz", 2_000_000), ("wz", 500_000), ("ttbar", 200_000)):
        plain = functools.partial(make_templates, folder, name, events)
        read = functools.partial(quick_run, folder, name, narrow(folder, name, events), report=True)
        yield Row(f"`templates` of {events:,} `{name}` events", plain, f"`{name}` on them", read)
        varied = functools.partial(plain, **shifted_momenta(10))
        yield Row("The same with ten shifted momenta", varied, "none", plain)


def fitting(folder):
    for name in PROCESSES:
        make_templates(folder, name, 100_000)
        job = command("fit", folder / "templates")
        yield Row(f"`fit` of `{name}`, with its report", job, IMPORTING, importing)


def scaling(folder):
    """Ten times the work, each against the usual amount. A ratio of 10 is linear."""

    def over_files(count):
        return quick_run(folder, "zz", [narrow(folder, "zz", 100, seed) for seed in range(count)])

    def over_events(count):
        return quick_run(folder, "zz", narrow(folder, "zz", count))

    def over_datasets(count):
        return quick_run(folder, "zz", fileset(folder, count))

    def merging(count):
        jobs = [folder / f"jobs/{seed}" for seed in range(count)]
        for seed, job in enumerate(jobs):
            if not job.exists():
                run("zz", narrow(folder, "zz", 100, seed), job, report=False)
        return merge(jobs, folder / "merged", report=False, overwrite=True)

    def over_bins(count):
        edges = [np.linspace(-1, 1, count // 10 + 1).tolist(), np.linspace(0, 0.2, 11).tolist()]
        observable = {"axes": ["cos_theta_star_1", "r_LL"], "edges": edges}
        make_templates(folder, "zz", 200_000, observable=observable)
        return fit(folder / "templates")

    def over_variations(count):
        return make_templates(folder, "zz", 200_000, **shifted_momenta(count))

    cases = (
        ("`zz` on {:,} files", over_files, 10),
        ("`zz` on {:,} events", over_events, 200_000),
        ("`zz` on {:,} datasets", over_datasets, 10),
        ("`merge` of {:,} jobs", merging, 10),
        ("`templates` and `fit` of {:,} bins", over_bins, 100),
        ("`templates` with {:,} shifted momenta", over_variations, 4),
    )
    for title, job, usual in cases:
        many, few = (functools.partial(job, count) for count in (10 * usual, usual))
        yield Row(title.format(10 * usual), many, "a tenth as many", few)


DOORS = {
    door.__name__: door
    for door in (
        *(start_up, first_run, whole_job, loop, runner, lhe, attach, arrays),
        *(datasets, shifts, fitting, scaling),
    )
}


def seconds(job):
    """Measure the processor time of one call. A short job is repeated, for the clock's sake."""

    def now():
        return sum(os.times()[:4])

    calls = 0
    start = now()
    while not calls or now() - start < 0.4:
        job()
        calls += 1
    return (now() - start) / calls


def as_text(time):
    return f"{time:.1f} s" if time >= 1 else f"{1e3 * time:.3g} ms"


def print_row(row, rounds):
    """Print the median time, and the median and the range of its ratio to the baseline."""
    times = [(seconds(row.job), seconds(row.baseline)) for _ in range(rounds + 1)][1:]
    ratios = sorted(row.scale * job / baseline for job, baseline in times)
    if statistics.median(ratios) < 0.5:
        ratios = sorted(1 / ratio for ratio in ratios)
        written = f"1/{statistics.median(ratios):.3g} ({ratios[0]:.3g}–{ratios[-1]:.3g})"
    else:
        written = f"{statistics.median(ratios):.3g} ({ratios[0]:.3g}–{ratios[-1]:.3g})"
    time = as_text(statistics.median(job for job, _ in times))
    print(f"| {row.title} | {time} | {row.baseline_title} | {written} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("doors", nargs="*", metavar="DOOR", help=", ".join(DOORS))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    gc.freeze()  # as the commands do, so that no collection goes through the libraries' objects
    warnings.filterwarnings("ignore", "Missing cross-reference")
    print("| Job | Time | Baseline | Ratio, and its range |\n|---|---|---|---|")
    for door in options.doors or DOORS:
        for each in DOORS[door](options.folder.resolve()):
            print_row(each, options.rounds)
