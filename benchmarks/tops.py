"""How good and how fast a model's top quarks are, and what they assume.

python benchmarks/tops.py accuracy FILE.root... [--model MODEL] [--set KEY=VALUE]...
python benchmarks/tops.py fine-tuning FILE.root
python benchmarks/tops.py assumptions NOMINAL.root --lighter FILE... --heavier FILE... \\
    --uncorrelated FILE...
python benchmarks/tops.py speed FILE.root

The samples of `assumptions` in docs/validation/ttbar.md come from `coffea-pol simulate ttbar`:

    --lighter        -n 100000 --seed 105 --m-top 169.5 --lepton-filter
    --heavier        -n 100000 --seed 106 --m-top 175.5 --lepton-filter
    --uncorrelated   -n 50000 --m-top 172.5 --no-spin-correlation, with the seeds 103 and 104
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from coffea_pol.cli.options import assign as with_assignments
from coffea_pol.inference.model import load_model
from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar.jet_pairs import JetPairs
from coffea_pol.ttbar.kinematics.smeared_solver import solve
from coffea_pol.ttbar.scores import TASK, assign, score_columns
from coffea_pol.ttbar.spin import spin_observables
from coffea_pol.ttbar.training.reading import read_paired
from coffea_pol.ttbar.training.true_decays import read_with_products, tables_of
from coffea_pol.workflows.train import train

REPLICAS = 200
# The slope of CMS's usual reweighting of each top's pT, per GeV, is −0.0005. This is twice that.
PT_SLOPE = -0.001
QUANTITIES = ("m_tt", "top_pt", "cos_phi")
MATCHING_CONE = 0.4
TIMED_EVENTS = 200_000


def measured(statistic, count):
    """Return a statistic of all rows, and its spread over bootstrap replicas."""
    rng = np.random.default_rng(0)
    replicas = [statistic(rng.integers(count, size=count)) for _ in range(REPLICAS)]
    return statistic(np.arange(count)), np.std(replicas, axis=0)


def show(label, result, digits=3, scale=1):
    """Print one line with a value and its error."""
    value, error = result
    print(f"  {label:<52}{scale * value:9.{digits}f} ± {scale * error:.{digits}f}")


def true_values(events):
    """Compute the generator's QUANTITIES, and the antitop's pT."""
    top_pt, antitop_pt = kin.transverse_momenta(events.tops).T
    return {
        "m_tt": kin.masses(events.tops.sum(axis=1)),
        "top_pt": top_pt,
        "antitop_pt": antitop_pt,
        "cos_phi": spin_observables(events.tops, events.leptons)["cos_phi"],
    }


def resolutions(found, true, rows):
    """Compute the RMS errors of m(tt̄), in %, and of top pT, and cos φ's squared correlation."""
    mass_errors = found["m_tt"][rows] / true["m_tt"][rows] - 1
    pt_errors = [found[name][rows] - true[name][rows] for name in ("top_pt", "antitop_pt")]
    correlation = np.corrcoef(found["cos_phi"][rows], true["cos_phi"][rows])[0, 1]
    mass_rms, pt_rms = (np.sqrt(np.mean(np.square(errors))) for errors in (mass_errors, pt_errors))
    return np.array([100 * mass_rms, pt_rms, correlation**2])


def print_pairing(right, score, prefix=""):
    """Print the purity, and how far it is from the score in each fifth of the events."""
    purity = measured(lambda rows: right[rows].mean(), len(right))
    show(f"{prefix}Pairing purity, %", purity, 1, 100)
    for number, fifth in enumerate(np.array_split(np.argsort(score), 5), 1):
        gaps = right[fifth] - score[fifth]
        gap = gaps.mean(), gaps.std() / np.sqrt(len(gaps))
        show(f"{prefix}Purity minus score in fifth {number}, points", gap, 1, 100)


def print_by_decay_quarks(events, best, bottoms):
    """Judge the pairing against each b quark as its top gave it, and not against its last copy.

    That does not depend on how a record follows the quark through the shower. It is stricter for
    a quark that radiates hard, so compare the figures between samples, and not with the score.
    """
    jets = events.pairs.candidates.jets[best.row]
    jets[best.logit < 0] = jets[best.logit < 0, ::-1]
    delta_eta = kin.pseudorapidities(jets) - kin.pseudorapidities(bottoms)
    delta_phi = (kin.azimuths(jets) - kin.azimuths(bottoms) + np.pi) % (2 * np.pi) - np.pi
    near = (np.hypot(delta_eta, delta_phi) < MATCHING_CONE).all(axis=1)
    known = np.isfinite(bottoms).all(axis=(1, 2))
    print_pairing(near[known], best.score[known], "By t − W: ")


def print_tops(events, best, tables):
    """Print the model's resolutions beside the solver's, on the jets that the model chose."""
    candidates = events.pairs.candidates[best.row]
    solved = solve(candidates, tables)
    of_solver = solved.system(candidates.leptons)
    true = true_values(events)
    known = np.isfinite(true["m_tt"])
    has_tops = np.isfinite(best.system["m_tt"]) & (best.status == 0)
    print(f"  Events with tops: {has_tops.mean():.2%}; the solver's: {solved.solved.mean():.2%}")

    shared = np.flatnonzero(known & has_tops & solved.solved)
    every = np.flatnonzero(known & has_tops)

    def table(rows):
        ours = resolutions(best.system, true, shared[rows])
        theirs = resolutions(of_solver, true, shared[rows])
        return np.array([ours, theirs, ours / theirs])

    values, errors = measured(table, len(shared))
    of_all = measured(lambda rows: resolutions(best.system, true, every[rows]), len(every))
    for i, name in enumerate(
        ("m(tt̄), RMS in %", "Top pT, RMS in GeV", "cos φ, squared correlation")
    ):
        for j, whose in enumerate(("ours", "the solver's", "ratio")):
            show(f"{name}: {whose}", (values[j, i], errors[j, i]))
        show(f"{name}: ours, all events", (of_all[0][i], of_all[1][i]))
    covered = (np.abs(best.system["m_tt"] - true["m_tt"]) < best.system["m_tt_error"])[every]
    show("m_tt_error covers, %", measured(lambda rows: covered[rows].mean(), len(every)), 1, 100)


def print_accuracy(path, model, settings):
    """Judge a model on a file. The solver gets the resolutions of that very file."""
    sample, bottoms = read_with_products([path], {"model": model, **settings})
    events = sample.events
    print(f"{path.name}: {len(events)} selected events")
    best = assign(load_model(model, TASK), events.pairs)
    print_pairing(events.truth[best.row] * best.logit > 0, best.score)
    print_by_decay_quarks(events, best, bottoms)
    print_tops(events, best, tables_of(events, bottoms))


def print_fine_tuning(path):
    """Fine-tune with two folds, so that each half of the file is judged by the other's model."""
    with tempfile.TemporaryDirectory() as folder:
        changes = {"folds": 2, "keep_test_split": False}
        model, _ = train("ttbar_finetune", Path(folder, "m.onnx"), data=path, changes=changes)
        print_accuracy(path, str(model), {})


def found_and_true(paths, model):
    """Return the model's QUANTITIES and the generator's, as (events, QUANTITIES), and its tops."""
    events = read_paired(paths, {}).events
    events = events.where(np.isfinite(events.tops).all(axis=(1, 2)))
    both = assign(model, events.pairs).system, true_values(events)
    found, true = (np.column_stack([values[name] for name in QUANTITIES]) for values in both)
    return found, true, events.tops


def print_shifts(title, shifts, errors):
    """Print the shifts of the true means, of the model's, and of their difference."""
    print(title)
    for i, name in enumerate(QUANTITIES):
        digits = 4 if name == "cos_phi" else 2
        for j, whose in enumerate(("true", "ours", "ours less true")):
            show(f"{name}: {whose}", (shifts[j, i], errors[j, i]), digits)


def print_assumptions(options):
    """Print how the selected events' means shift when what the model assumes is changed."""
    model = load_model(options.model, TASK)

    def columns(found, true):
        return np.stack([true, found, found - true], axis=1)

    def means(paths):
        found, true, tops = found_and_true(paths, model)
        values = columns(found, true)
        error = values.std(axis=0) / np.sqrt(len(values))
        return values.mean(axis=0), error, np.median(kin.masses(tops))

    nominal, nominal_error, _ = means(options.files)
    print_shifts("The means themselves", nominal, nominal_error)
    light, light_error, light_mass = means(options.lighter)
    heavy, heavy_error, heavy_mass = means(options.heavier)
    step = heavy_mass - light_mass
    title = f"For each GeV of m_t, between {light_mass:.1f} and {heavy_mass:.1f} GeV"
    print_shifts(title, (heavy - light) / step, np.hypot(light_error, heavy_error) / step)
    off, off_error, _ = means(options.uncorrelated)
    print_shifts("No spin correlation", off - nominal, np.hypot(off_error, nominal_error))

    found, true, tops = found_and_true(options.files, model)
    values = columns(found, true)
    weight = np.exp(PT_SLOPE * kin.transverse_momenta(tops).mean(axis=1))

    def reweighted(rows):
        return np.average(values[rows], 0, weight[rows]) - values[rows].mean(axis=0)

    print_shifts("A softer top pT", *measured(reweighted, len(values)))


def print_speed(path, model):
    """Time the model beside `smeared` and the solver, in turns, and print the best of each."""
    events = read_paired([path], {}).events
    events = type(events).joined([events] * (TIMED_EVENTS // len(events) + 1))
    two_jets = events.pairs.candidates[events.pairs.first]
    ours, smeared = load_model(model, TASK), load_model("smeared", TASK)
    few = two_jets[: len(events) // 50]
    tasks = {
        "smeared, the order of two jets": (len(events), lambda: score_columns(smeared, two_jets)),
        "The order and the tops of two jets": (
            len(events),
            lambda: assign(ours, JetPairs.of_two(two_jets)),
        ),
        "The same with the choice among all jets": (
            len(events),
            lambda: assign(ours, events.pairs),
        ),
        "The solver, on two jets": (len(few), lambda: solve(few)),
    }
    rates = dict.fromkeys(tasks, 0.0)
    for _ in range(5):
        for name, (count, task) in tasks.items():
            start = time.process_time()
            task()
            rates[name] = max(rates[name], count / (time.process_time() - start))
    baseline = next(iter(rates.values()))
    for name, rate in rates.items():
        print(f"  {name:<44}{rate:10,.0f} events/s{rate / baseline:8.3f}")


def main():
    """Run the part that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=("accuracy", "fine-tuning", "assumptions", "speed"))
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    for name in ("lighter", "heavier", "uncorrelated"):
        parser.add_argument(f"--{name}", nargs="+", type=Path)
    options = parser.parse_args()
    if options.part == "assumptions":
        if not (options.lighter and options.heavier and options.uncorrelated):
            parser.error("assumptions needs --lighter, --heavier and --uncorrelated")
        print_assumptions(options)
        return
    for path in options.files:
        if options.part == "accuracy":
            print_accuracy(path, options.model, with_assignments({}, options.set))
        elif options.part == "fine-tuning":
            print_fine_tuning(path)
        else:
            print_speed(path, options.model)


if __name__ == "__main__":
    main()
