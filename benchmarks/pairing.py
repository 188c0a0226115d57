"""What the tt̄ models do to a measurement, on real files, and with unknown masses; the solvers.

python benchmarks/pairing.py measurement [--figure FILE.png]
python benchmarks/pairing.py best-tagged FILE.root... [--set KEY=VALUE]...
python benchmarks/pairing.py unknown-masses
python benchmarks/pairing.py solvers FILE.root... [--model MODEL] [--set KEY=VALUE]...
"""

import argparse
import time
import warnings
from dataclasses import replace
from pathlib import Path

import awkward as ak
import matplotlib.style
import numpy as np
from coffea.nanoevents import NanoEventsFactory

from coffea_pol import ttbar
from coffea_pol.cli.options import assign
from coffea_pol.inference.model import load_model
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.moments import Moments
from coffea_pol.report.figures import LEGEND, STYLE, grid
from coffea_pol.studies.ttbar_paper.report import plus_minus
from coffea_pol.studies.ttbar_paper.resolutions import tops_summary
from coffea_pol.ttbar.candidates import smear_candidates
from coffea_pol.ttbar.constants import M_BOTTOM, Masses
from coffea_pol.ttbar.generator_tops import system_values
from coffea_pol.ttbar.kinematics.pairing_variables import m_bl
from coffea_pol.ttbar.kinematics.smeared_solver import CMS_MASSES
from coffea_pol.ttbar.methods import METHODS, SOLVERS, Assumptions
from coffea_pol.ttbar.scores import TASK, score_columns
from coffea_pol.ttbar.scores import assign as assign_jets
from coffea_pol.ttbar.simulation.decay_chains import decay_chains, random_masses
from coffea_pol.ttbar.simulation.generator import FINAL_STATE, generate
from coffea_pol.ttbar.training.parton_table import candidates_of, in_acceptance
from coffea_pol.ttbar.training.true_decays import read_with_products, tables_of

SCORE_CUT = 0.9
RANDOM_POINTS = 40
MASS_FREE = ("endpoint_1", "hemisphere", "min_m_bl")


def mean(values):
    """Return the mean and its error."""
    return np.mean(values), np.std(values) / np.sqrt(len(values))


def shown(result, scale=1):
    """Format a value and its error."""
    value, error = result
    return f"{scale * value:7.2f} ± {scale * error:.2f}"


def smeared_electron_muon(momenta):
    """Cut and smear partons as e⁺μ⁻ events. The first jet goes with ℓ⁺."""
    momenta = momenta[in_acceptance(momenta)]
    return smear_candidates(candidates_of(momenta), np.tile([-11, 13], (len(momenta), 1)), 0)


def score_of_truth(model, candidates):
    """Return the probability that a model gives to the true pairing, or 0.5 if it gives none."""
    columns = score_columns(load_model(model, TASK), candidates)
    return np.where(columns.good, dict(columns.filled())["score"], 0.5)


def with_jet_scale(candidates, factor):
    """Scale the jets' momenta, and correct MET for it."""
    jets = kin.on_shell(candidates.jets[..., :3] * factor, M_BOTTOM)
    met = candidates.met - (jets - candidates.jets).sum(axis=1)[:, :2]
    return replace(candidates, jets=jets, met=met)


def mean_m_bl(candidates):
    """Measure the purity, the share above the cut, the true mean m_bℓ, and how it is shifted."""
    score = score_of_truth("smeared", candidates)
    true = m_bl(candidates).mean(axis=1)
    swapped = m_bl(candidates.swapped()).mean(axis=1)
    chosen = np.where(score > 0.5, true, swapped)
    kept = np.maximum(score, 1 - score) > SCORE_CUT
    # The cut's shift, event by event, so that its error leaves out what the two means share.
    mean_of_kept = chosen[kept].mean()
    shift_with_cut = mean_of_kept + kept * (chosen - mean_of_kept) / kept.mean() - true
    return {
        "purity": mean(score > 0.5),
        "kept": mean(kept),
        "true": mean(true),
        "shift": mean(chosen - true),
        "shift_with_cut": mean(shift_with_cut),
    }


def sculpting(candidates, bins=6):
    """Compute Δφ_ℓℓ above each cut, over Δφ_ℓℓ of all events, both normalised to 1."""
    score = score_of_truth("smeared", candidates)
    phi_plus, phi_minus = kin.azimuths(candidates.leptons).T
    delta_phi = np.abs(np.angle(np.exp(1j * (phi_plus - phi_minus))))
    edges = np.linspace(0, np.pi, bins + 1)
    ratios = {}
    for cut in (0.7, SCORE_CUT, 0.99):
        kept = np.maximum(score, 1 - score) > cut
        sums = Moments.of({"kept": kept, "all": np.ones(len(kept))}, delta_phi, edges)
        ratios[cut] = kept.mean(), sums.ratio("kept", "all").scaled(1 / kept.mean())
    return edges, ratios


def _draw(path, scans, edges, ratios):
    """Draw the shift of m_bℓ in each scan, and the sculpting of Δφ_ℓℓ."""
    with matplotlib.style.context(["petroff10", STYLE]):
        figure, (axes,) = grid(1, 3, 3.6)
        for panel, (label, rows) in zip(axes, scans.items(), strict=False):
            for column, name in (
                ("shift", "all events"),
                ("shift_with_cut", f"score > {SCORE_CUT}"),
            ):
                values, errors = np.array([row[column] for row in rows.values()]).T
                panel.errorbar(list(rows), values, errors, marker="o", ms=4, label=name)
            panel.set(xlabel=label, ylabel=r"Mean $m_{b\ell}$, chosen − true [GeV]")
            panel.axhline(0, color="black", lw=0.7)
        for cut, (_, ratio) in ratios.items():
            centres = (edges[1:] + edges[:-1]) / 2
            axes[2].errorbar(centres, *ratio, marker="o", ms=4, label=f"score > {cut}")
        axes[2].set(xlabel=r"$\Delta\phi_{\ell\ell}$", ylabel="Shape after the cut / before")
        axes[2].axhline(1, color="black", lw=0.7)
        for panel in axes[::2]:
            panel.legend(**LEGEND)
        figure.savefig(path, dpi=100)


def _print_measurement(events, figure):
    """Print what the choice and a cut on its score do to m_bℓ and to Δφ_ℓℓ."""

    def sample(m_top):
        rng = np.random.default_rng(int(m_top))
        return smeared_electron_muon(generate(events, 14e3, rng, Masses(top=m_top))[:, FINAL_STATE])

    by_mass = {m_top: sample(m_top) for m_top in (170.0, 171.5, 173.0, 174.5, 176.0)}
    by_scale = {factor: with_jet_scale(by_mass[173], factor) for factor in (0.97, 1, 1.03)}
    scans = {
        "$m_t$ [GeV]": {m_top: mean_m_bl(events) for m_top, events in by_mass.items()},
        "Jet scale": {factor: mean_m_bl(events) for factor, events in by_scale.items()},
    }
    print(f"purity %, above {SCORE_CUT} %; mean m_bl: true, chosen − true, with the cut − true")
    for rows in scans.values():
        for value, row in rows.items():
            shares = [shown(row[name], 100) for name in ("purity", "kept")]
            masses = [shown(row[name]) for name in ("true", "shift", "shift_with_cut")]
            print(f"{value:<6}", *shares, *masses)
    edges, ratios = sculpting(by_mass[173])
    for cut, (share, ratio) in ratios.items():
        bins = (shown(change, 100) for change in zip(ratio.value - 1, ratio.error, strict=True))
        print(f"score > {cut} keeps {share:.1%}. Change of Δφ in %:", *bins)
    if figure:
        _draw(figure, scans, edges, ratios)


def _paired_lepton(events, side):
    """Return the lepton that `TTPair` names for one side, as a list of one in each event."""
    index = events.TTPair[f"lepton_{side}"]
    is_electron = ak.drop_none(abs(events.TTPair[f"lepton_{side}_pdgId"]) == 11)
    electron = events.Electron[(ak.local_index(events.Electron, axis=1) == index) & is_electron]
    muon = events.Muon[(ak.local_index(events.Muon, axis=1) == index) & ~is_electron]
    fields = ("pt", "eta", "phi", "mass")
    return ak.zip({name: ak.concatenate([electron[name], muon[name]], axis=1) for name in fields})


def _best_tagged_jets(events, leptons, tagger, pt_min):
    """Return the two selected jets with the highest tag, with their `index` in the file."""
    jets = ak.with_field(events.Jet, ak.local_index(events.Jet, axis=1), "index")
    good = (jets.pt > pt_min) & (abs(jets.eta) < 2.4)
    good = good & ak.all(jets.metric_table(leptons) >= 0.4, axis=2)
    if "jetId" in jets.fields:
        good = good & (jets.jetId >= 2)
    jets = jets[good]
    return jets[ak.argsort(jets[tagger], ascending=False)[:, :2]]


def best_tagged(path, tagger="btagDeepFlavB", **settings):
    """Say who is right in each selected true dilepton event, and give `default`'s scores.

    The baselines take the two jets with the highest tag, found here with plain awkward.
    """
    events = NanoEventsFactory.from_root({str(path): "Events"}).events()
    events = ttbar.attach(events, **settings)
    prompt_ids = abs(events.GenPart.pdgId[events.GenPart.hasFlags(["isPrompt", "isLastCopy"])])
    is_neutrino = (prompt_ids == 12) | (prompt_ids == 14) | (prompt_ids == 16)
    events = events[(events.TTPair.status == 0) & (ak.sum(is_neutrino, axis=1) == 2)]
    pair = events.TTPair
    truth = ak.fill_none(events.GenTTPair[["jet_plus", "jet_minus"]], -1)
    leptons = [_paired_lepton(events, side) for side in ("plus", "minus")]
    leptons = ak.drop_none(ak.concatenate(leptons, axis=1))
    leptons = ak.with_name(leptons, "PtEtaPhiMLorentzVector", behavior=events.behavior)
    pt_min = settings.get("cuts", {}).get("jet_pt_min", 30)
    jets = _best_tagged_jets(events, leptons, tagger, pt_min)
    columns = {"default": (pair.jet_plus == truth.jet_plus) & (pair.jet_minus == truth.jet_minus)}
    for method in ("smeared", "min_m_bl"):
        straight = ak.fill_none(ttbar.choose(jets, leptons, events.MET, method).choice, 0) > 0
        plus = ak.where(straight, jets.index[:, 0], jets.index[:, 1])
        minus = ak.where(straight, jets.index[:, 1], jets.index[:, 0])
        columns[method] = (plus == truth.jet_plus) & (minus == truth.jet_minus)
    columns["score"] = pair.score
    return {name: np.asarray(values, float) for name, values in columns.items()}


def _print_best_tagged(paths, settings):
    """Print the purity of `default` and of the baselines, over all the files."""
    warnings.simplefilter("ignore")  # coffea's, about branches that these files lack
    parts = [best_tagged(path, **settings) for path in paths]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    score = columns.pop("score")
    print(f"{len(score)} events. The mean score of default is {100 * score.mean():.2f}%.")
    for name, right in columns.items():
        purity = shown(mean(right), 100)
        margin = shown(mean(columns["default"] - right), 100)
        print(f"{name:<10}{right.sum():8.0f} right: {purity}%, behind default by {margin}")


def unknown_masses(point, events):
    """Say who is right, in each event of one mass point that passes the cuts."""
    chains = decay_chains(np.tile(np.array(point, float), (events, 1)), np.random.default_rng(1))
    candidates = smeared_electron_muon(chains)
    choices = {"ours": np.sign(score_of_truth("unknown_masses", candidates) - 0.5)}
    for name in MASS_FREE:
        choices[name] = METHODS[name](candidates, Assumptions(), None).choice
    return {name: (1 + choice) / 2 for name, choice in choices.items()}


def _print_unknown_masses(events):
    """Print our lead over the mass-free methods, at the held-out points and at random ones."""
    print("m_A, m_B, m_C; events; purity in % of ours, and our lead over", ", ".join(MASS_FREE))
    for point in ttbar.card("unknown_masses").recipe["held_out"]:
        right = unknown_masses(point, events)
        leads = (shown(mean(right["ours"] - right[name]), 100) for name in MASS_FREE)
        print(point, len(right["ours"]), shown(mean(right["ours"]), 100), *leads)
    populated = []
    for point in random_masses(RANDOM_POINTS, (200, 1500), np.random.default_rng(2)):
        right = unknown_masses(point, events)
        if len(right["ours"]) >= 1000:
            populated.append((point.round().tolist(), right))
    print(f"{len(populated)} of {RANDOM_POINTS} random points have 1000 events or more")
    for name in MASS_FREE:
        leads = [(mean(right["ours"] - right[name]), point) for point, right in populated]
        ahead = sum(value > 0 for (value, _), _ in leads)
        least, point = min(leads)
        print(f"ahead of {name} at {ahead}; least by {shown(least, 100)}, at {point}")


def _best_rate(solver, *arguments):
    """Time a solver on its candidates: events a second of processor time, in the best of three."""
    seconds = []
    for _ in range(3):
        start = time.process_time()
        solver(*arguments)
        seconds.append(time.process_time() - start)
    return len(arguments[0]) / min(seconds)


def _print_solvers(paths, model, settings):
    """Print the solvers' rates and resolutions, with a model's jets and this sample's tables.

    This is how pepper's figures were made. `compare ttbar` lets the solver choose its own jets.
    """
    sample, bottoms = read_with_products(paths, settings)
    events = sample.events
    chosen = events.pairs.candidates[assign_jets(load_model(model, TASK), events.pairs).row]
    arguments = chosen, tables_of(events, bottoms), CMS_MASSES
    systems = {name: solver(*arguments).system(chosen.leptons) for name, solver in SOLVERS.items()}
    for row in tops_summary(systems, system_values(events.tops, events.leptons), events.weight)[
        "methods"
    ]:
        figures = row["figures"]
        print(f"{row['name']}: {_best_rate(SOLVERS[row['name']], *arguments):,.0f} events/s")
        print(f"  solved: {plus_minus(row['solved'], '.1f', 100)}%")
        if not figures:
            continue
        for quantity, unit, scale in (("m_tt", "%", 100), ("top_pt", "GeV", 1)):
            for spread, result in figures[quantity].items():
                print(f"  {quantity} {spread}: {plus_minus(result, '.1f', scale)} {unit}")
        print(f"  cos_phi, squared correlation: {plus_minus(figures['cos_phi_r2'], '.3f')}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "check", choices=["measurement", "best-tagged", "unknown-masses", "solvers"]
    )
    parser.add_argument("files", type=Path, nargs="*")
    parser.add_argument("--events", type=int, help="to simulate for each point, before the cuts")
    parser.add_argument("--figure", type=Path)
    parser.add_argument("--model", default="default", help="chooses the solvers' jets")
    parser.add_argument("--set", action="append", metavar="KEY=VALUE")
    options = parser.parse_args()
    if options.check == "measurement":
        _print_measurement(options.events or 500_000, options.figure)
    elif options.check == "best-tagged":
        _print_best_tagged(options.files, assign({}, options.set))
    elif options.check == "solvers":
        _print_solvers(options.files, options.model, assign({}, options.set))
    else:
        _print_unknown_masses(options.events or 100_000)
