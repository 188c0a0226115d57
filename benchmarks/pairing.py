"""What the tt̄ models do to a measurement, on real files, and with unknown masses.

python benchmarks/pairing.py measurement [--figure FILE.png]
python benchmarks/pairing.py best-tagged FILE.root... [--set KEY=VALUE]...
python benchmarks/pairing.py unknown-masses
"""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path

import awkward as ak
import matplotlib.style
import numpy as np
from coffea.nanoevents import NanoEventsFactory

from coffea_pol import ttbar
from coffea_pol.cli.options import assigned
from coffea_pol.inference.model import load_model
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.moments import Moments
from coffea_pol.report.figures import LEGEND, STYLE, grid
from coffea_pol.ttbar.candidates import smear_candidates
from coffea_pol.ttbar.constants import M_BOTTOM, Masses
from coffea_pol.ttbar.kinematics.pairing_variables import m_bl
from coffea_pol.ttbar.methods import METHODS, Assumptions
from coffea_pol.ttbar.scores import TASK, score_columns
from coffea_pol.ttbar.simulation.decay_chains import decay_chains, random_masses
from coffea_pol.ttbar.simulation.generator import FINAL_STATE, generate
from coffea_pol.ttbar.training.parton_table import candidates_of, in_acceptance

SCORE_CUT = 0.9
RANDOM_POINTS = 40
MASS_FREE = ("endpoint_1", "hemisphere", "min_m_bl")


def mean(values):
    return np.mean(values), np.std(values) / np.sqrt(len(values))


def shown(result, scale=1):
    return f"{scale * result[0]:7.2f} ± {scale * result[1]:.2f}"


def smeared_electron_muon(momenta):
    """The first jet goes with ℓ⁺."""
    momenta = momenta[in_acceptance(momenta)]
    return smear_candidates(candidates_of(momenta), np.tile([-11, 13], (len(momenta), 1)), 0)


def score_of_truth(model, seen):
    found = score_columns(load_model(model, TASK), seen)
    return np.where(found.good, dict(found.filled())["score"], 0.5)


def with_jet_scale(seen, factor):
    jets = kin.on_shell(seen.jets[..., :3] * factor, M_BOTTOM)
    return replace(seen, jets=jets, met=seen.met - (jets - seen.jets).sum(axis=1)[:, :2])


def mean_m_bl(seen):
    """Right answers; and each event's mean m_bℓ when true, as chosen, and chosen above the cut."""
    score = score_of_truth("smeared", seen)
    true, other = m_bl(seen).mean(axis=1), m_bl(seen.swapped()).mean(axis=1)
    chosen, sure = np.where(score > 0.5, true, other), np.maximum(score, 1 - score) > SCORE_CUT
    # The cut's shift, event by event, so that its error leaves out what the two means share.
    shift = chosen[sure].mean() + sure * (chosen - chosen[sure].mean()) / sure.mean() - true
    return score > 0.5, sure, true, chosen - true, shift


def sculpting(seen, bins=6):
    """Δφ_ℓℓ above each cut, over Δφ_ℓℓ of all events, both normalised to 1."""
    score = score_of_truth("smeared", seen)
    delta = np.abs(np.angle(np.exp(1j * np.subtract(*kin.azimuths(seen.leptons).T))))
    edges, found = np.linspace(0, np.pi, bins + 1), {}
    for cut in (0.7, SCORE_CUT, 0.99):
        kept = np.maximum(score, 1 - score) > cut
        sums = Moments.of({"kept": kept, "all": np.ones(len(kept))}, delta, edges)
        found[cut] = kept.mean(), sums.ratio("kept", "all").scaled(1 / kept.mean())
    return edges, found


def _draw(path, scans, edges, ratios):
    with matplotlib.style.context(["petroff10", STYLE]):
        figure, (axes,) = grid(1, 3, 3.6)
        for panel, (label, rows) in zip(axes, scans.items(), strict=False):
            for column, name in ((3, "all events"), (4, f"score > {SCORE_CUT}")):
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
    def sample(m_top):
        rng = np.random.default_rng(int(m_top))
        return smeared_electron_muon(generate(events, 14e3, rng, Masses(top=m_top))[:, FINAL_STATE])

    by_mass = {m_top: sample(m_top) for m_top in (170.0, 171.5, 173.0, 174.5, 176.0)}
    by_scale = {factor: with_jet_scale(by_mass[173], factor) for factor in (0.97, 1, 1.03)}
    scans = {
        label: {value: list(map(mean, mean_m_bl(seen))) for value, seen in samples.items()}
        for label, samples in (("$m_t$ [GeV]", by_mass), ("Jet scale", by_scale))
    }
    print(f"purity %, above {SCORE_CUT} %; mean m_bl: true, chosen − true, with the cut − true")
    for value, row in (item for rows in scans.values() for item in rows.items()):
        print(f"{value:<6}", *(shown(r, 100 if i < 2 else 1) for i, r in enumerate(row)))
    edges, ratios = sculpting(by_mass[173])
    for cut, (share, ratio) in ratios.items():
        bins = (shown(found, 100) for found in zip(ratio.value - 1, ratio.error, strict=True))
        print(f"score > {cut} keeps {share:.1%}. Change of Δφ in %:", *bins)
    if figure:
        _draw(figure, scans, edges, ratios)


def best_tagged(path, tagger="btagDeepFlavB", **settings):
    """For each true dilepton event that is selected: who is right. Also `default`'s scores.

    The baselines take the two jets with the highest tag, found here with plain awkward.
    """
    events = NanoEventsFactory.from_root({str(path): "Events"}).events()
    events = ttbar.attach(events, **settings)
    made = abs(events.GenPart.pdgId[events.GenPart.hasFlags(["isPrompt", "isLastCopy"])])
    dilepton = ak.sum((made == 12) | (made == 14) | (made == 16), axis=1) == 2
    events = events[(events.TTPair.status == 0) & dilepton]
    pair, truth = events.TTPair, ak.fill_none(events.GenTTPair[["jet_plus", "jet_minus"]], -1)

    def lepton(side):
        index, electron = pair[f"lepton_{side}"], abs(pair[f"lepton_{side}_pdgId"]) == 11
        kinds = (events.Electron, electron), (events.Muon, ~electron)
        found = [
            kind[(ak.local_index(kind, axis=1) == index) & ak.drop_none(own)] for kind, own in kinds
        ]
        fields = ("pt", "eta", "phi", "mass")
        return ak.zip({f: ak.concatenate([kind[f] for kind in found], axis=1) for f in fields})

    leptons = ak.drop_none(ak.concatenate([lepton("plus"), lepton("minus")], axis=1))
    leptons = ak.with_name(leptons, "PtEtaPhiMLorentzVector", behavior=events.behavior)
    jets = ak.with_field(events.Jet, ak.local_index(events.Jet, axis=1), "index")
    good = (jets.pt > settings.get("cuts", {}).get("jet_pt_min", 30)) & (abs(jets.eta) < 2.4)
    good = good & ak.all(jets.metric_table(leptons) >= 0.4, axis=2)
    jets = jets[good & (jets.jetId >= 2) if "jetId" in jets.fields else good]
    jets = jets[ak.argsort(jets[tagger], ascending=False)[:, :2]]
    right = {"default": (pair.jet_plus == truth.jet_plus) & (pair.jet_minus == truth.jet_minus)}
    both = jets.index[:, 0], jets.index[:, 1]
    for method in ("smeared", "min_m_bl"):
        straight = ak.fill_none(ttbar.choose(jets, leptons, events.MET, method).choice, 0) > 0
        plus, minus = (ak.where(straight, *order) for order in (both, both[::-1]))
        right[method] = (plus == truth.jet_plus) & (minus == truth.jet_minus)
    return {k: np.asarray(v, float) for k, v in {**right, "score": pair.score}.items()}


def _print_best_tagged(paths, settings):
    warnings.simplefilter("ignore")  # coffea's, about branches that these files lack
    parts = [best_tagged(path, **settings) for path in paths]
    found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    score, ours = found.pop("score"), found["default"]
    print(f"{len(score)} events. The mean score of default is {100 * score.mean():.2f}%.")
    for name, right in found.items():
        purity, margin = shown(mean(right), 100), shown(mean(ours - right), 100)
        print(f"{name:<10}{right.sum():8.0f} right: {purity}%, behind default by {margin}")


def unknown_masses(point, events):
    """Who is right, in each event of one mass point that passes the cuts."""
    chains = decay_chains(np.tile(np.array(point, float), (events, 1)), np.random.default_rng(1))
    seen = smeared_electron_muon(chains)
    choices = {name: METHODS[name](seen, Assumptions(), None).choice for name in MASS_FREE}
    ours = np.sign(score_of_truth("unknown_masses", seen) - 0.5)
    return {name: (1 + choice) / 2 for name, choice in {"ours": ours, **choices}.items()}


def _print_unknown_masses(events):
    print("m_A, m_B, m_C; events; purity in % of ours, and our lead over", ", ".join(MASS_FREE))
    for point in ttbar.card("unknown_masses").recipe["held_out"]:
        right = unknown_masses(point, events)
        leads = (shown(mean(right["ours"] - right[name]), 100) for name in MASS_FREE)
        print(point, len(right["ours"]), shown(mean(right["ours"]), 100), *leads)
    points = random_masses(RANDOM_POINTS, (200, 1500), np.random.default_rng(2))
    found = [(point, unknown_masses(point, events)) for point in points]
    found = [(point, right) for point, right in found if len(right["ours"]) >= 1000]
    print(f"{len(found)} of {len(points)} random points have 1000 events or more")
    for name in MASS_FREE:
        leads = [
            (mean(right["ours"] - right[name]), point.round().tolist()) for point, right in found
        ]
        (lead, point), ahead = min(leads), sum(lead[0] > 0 for lead, _ in leads)
        print(f"ahead of {name} at {ahead}; least by {shown(lead, 100)}, at {point}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["measurement", "best-tagged", "unknown-masses"])
    parser.add_argument("files", type=Path, nargs="*")
    parser.add_argument("--events", type=int, help="to simulate for each point, before the cuts")
    parser.add_argument("--figure", type=Path)
    parser.add_argument("--set", action="append", metavar="KEY=VALUE")
    given = parser.parse_args()
    if given.check == "measurement":
        _print_measurement(given.events or 500_000, given.figure)
    elif given.check == "best-tagged":
        _print_best_tagged(given.files, assigned(given.set, {}))
    else:
        _print_unknown_masses(given.events or 100_000)
