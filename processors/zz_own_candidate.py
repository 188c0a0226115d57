"""A CMS-like ZZ → 4ℓ analysis that keeps its own leptons, pairing, cuts and weights.

As a hook, for the commands and for `templates`:

    coffea-pol zz FILE.root -o out --process qqZZ --hook processors/zz_own_candidate.py:objects

As a coffea processor that calls `attach`, on q q̄ → ZZ simulation:

    python processors/zz_own_candidate.py FILE.root...

The files need NanoAOD's `FsrPhoton`. The numbers in lepton_scale_factors.json, the momentum scales
and the identification are placeholders: put in your experiment's.
"""

import functools
import sys
from pathlib import Path

import awkward as ak
import correctionlib
import hist
import numpy as np
from coffea import processor
from coffea.analysis_tools import Weights
from coffea.nanoevents.methods import candidate as candidate_methods

from coffea_pol import zz

M_Z = 91.1876
FLAVOURS = {"electron": 11, "muon": 13}
# Factors on the pT of electrons and of muons, by the name of the set of columns.
SCALES = {
    "ElectronScaleUp": (1.003, 1),
    "ElectronScaleDown": (0.997, 1),
    "MuonScaleUp": (1, 1.001),
    "MuonScaleDown": (1, 0.999),
}


@functools.cache
def scale_factors():
    # Read through Python, so that a repeated command notices when the file has changed.
    text = Path(__file__).with_name("lepton_scale_factors.json").read_text()
    return correctionlib.CorrectionSet.from_string(text)


def vectors(**fields):
    return ak.zip(fields, with_name="PtEtaPhiMCandidate", behavior=candidate_methods.behavior)


def dressed(leptons, photons, owner, scale):
    """Scale the leptons, and add to each the FSR photon that lies best with it, if there is one.

    `owner` is the photons' field with their lepton's index. Older NanoAOD has only the muons'.
    """
    pt, eta, phi, mass = leptons.pt * scale, leptons.eta, leptons.phi, leptons.mass
    bare = vectors(pt=pt, eta=eta, phi=phi, mass=mass, charge=leptons.charge)
    total = bare
    if owner in photons.fields:
        photons = photons[(photons.dROverEt2 < 0.012) & (photons.relIso03 < 1.8)]
        index, nearby = ak.unzip(ak.cartesian([ak.local_index(pt), photons], nested=True))
        own = nearby[nearby[owner] == index]
        best = ak.firsts(own[ak.argsort(own.dROverEt2)], axis=2)
        found = {name: ak.fill_none(best[name], 0.0) for name in ("pt", "eta", "phi")}
        total = bare + vectors(**found, mass=0 * pt, charge=0 * leptons.charge)
        # Rounding can leave an electron's squared mass negative.
        mass = np.sqrt(np.maximum(total.mass2, 0))
    return vectors(
        pt=total.pt,
        eta=total.eta,
        phi=total.phi,
        mass=mass,
        charge=leptons.charge,
        pdgId=leptons.pdgId,
        bare_pt=pt,
        bare_eta=eta,
    )


def selected_leptons(events, electron_scale=1, muon_scale=1):
    """Give the identified electrons and muons, with their photons, in one list for each event."""
    electrons = dressed(events.Electron, events.FsrPhoton, "electronIdx", electron_scale)
    muons = dressed(events.Muon, events.FsrPhoton, "muonIdx", muon_scale)
    good_electrons = (electrons.bare_pt > 7) & (abs(electrons.bare_eta) < 2.5)
    good_muons = (muons.bare_pt > 5) & (abs(muons.bare_eta) < 2.4)
    return ak.concatenate(
        [
            electrons[good_electrons & (events.Electron.cutBased >= 2)],
            muons[good_muons & events.Muon.looseId & (events.Muon.pfRelIso04_all < 0.35)],
        ],
        axis=1,
    )


def best_candidate(leptons):
    """Give Z₁'s two leptons and then Z₂'s, or an empty list. Z₁ is the pair nearest to M_Z."""
    places = ak.argcombinations(leptons, 2, fields=["a", "b"])
    places = places[leptons[places.a].pdgId == -leptons[places.b].pdgId]
    pairs = ak.with_field(places, (leptons[places.a] + leptons[places.b]).mass, "mass")
    pairs = pairs[(pairs.mass > 60) & (pairs.mass < 120)]
    pairs = pairs[ak.argsort(abs(pairs.mass - M_Z))]

    z1, z2 = ak.unzip(ak.combinations(pairs, 2))
    are_apart = (z1.a != z2.a) & (z1.a != z2.b) & (z1.b != z2.a) & (z1.b != z2.b)
    z1, z2 = z1[are_apart][:, :1], z2[are_apart][:, :1]
    four = leptons[ak.concatenate([z1.a, z1.b, z2.a, z2.b], axis=1)]
    triggers = (ak.sum(four.bare_pt > 20, axis=1) >= 1) & (ak.sum(four.bare_pt > 10, axis=1) >= 2)
    return ak.mask(four, triggers)


def event_weights(events, candidate):
    """Multiply the generator's weight by the scale factors of the candidate's leptons."""
    weights = Weights(len(events))
    weights.add("generator", events.genWeight)
    for flavour, code in FLAVOURS.items():
        leptons = ak.fill_none(candidate[abs(candidate.pdgId) == code], [], axis=0)
        correction = scale_factors()[f"{flavour}_id"]
        nominal, up, down = (
            ak.prod(correction.evaluate(abs(leptons.bare_eta), leptons.bare_pt, side), axis=1)
            for side in ("nominal", "up", "down")
        )
        weights.add(f"{flavour}_id", nominal, weightUp=up, weightDown=down)
    return weights


def objects(events):
    """The hook. For a momentum scale, `templates` calls it again on shifted events."""
    candidate = best_candidate(selected_leptons(events))
    if "genWeight" not in events.fields:
        return {"candidate": candidate}
    return {"candidate": candidate, "weights": event_weights(events, candidate)}


class LongitudinalTemplates(processor.ProcessorABC):
    """Fills the discriminant of the LL part, for the nominal and for each variation."""

    def process(self, events):
        candidates = {"Nominal": best_candidate(selected_leptons(events))}
        events = zz.attach(events, candidate=candidates["Nominal"], process="qqZZ")
        for name, scales in SCALES.items():
            candidates[name] = best_candidate(selected_leptons(events, *scales))
            events = zz.attach(events, candidate=candidates[name], name=name)

        axes = hist.Hist.new.StrCat([], name="variation", growth=True).Reg(10, 0, 0.5, name="r")
        shapes = axes.Weight()
        share = ak.fill_none(events.GenZZPol.LL, 0)

        def fill(variation, scores, weight):
            chosen = scores.status == zz.Status.OK
            shapes.fill(variation, ak.drop_none(scores.LL), weight=(weight * share)[chosen])

        weights = event_weights(events, candidates["Nominal"])
        fill("Nominal", events.ZZPol, weights.weight())
        for name in sorted(weights.variations):
            fill(name, events.ZZPol, weights.weight(name))
        for name in SCALES:
            fill(name, events[f"ZZPol_{name}"], event_weights(events, candidates[name]).weight())
        return {"shapes": shapes}

    def postprocess(self, accumulator):
        return accumulator


if __name__ == "__main__":
    runner = processor.Runner(processor.IterativeExecutor())
    shapes = runner({"ZZ": sys.argv[1:]}, LongitudinalTemplates(), treename="Events")["shapes"]
    nominal = shapes["Nominal", sum].value
    for variation in shapes.axes["variation"]:
        print(f"LL yield, {variation}: {shapes[variation, sum].value / nominal:.4f} of the nominal")
