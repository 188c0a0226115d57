"""The ZZ job as a plain coffea processor: the baseline for speed, and a second opinion in tests.

It combines coffea's candidates with `ak.combinations` and boosts with `vector`.
It shares only the ONNX file and the binnings with the package, and makes the same columns and
histograms. It reads NanoAOD lazily, cuts before it boosts, and runs the model in the same blocks.

    python benchmarks/plain_coffea.py FILE OUTPUT_FOLDER
"""

import functools
import os
import sys
from importlib import resources
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import awkward as ak
import hist
import numpy as np
import onnxruntime
import uproot
import vector
from coffea import processor
from coffea.nanoevents import NanoAODSchema
from coffea.nanoevents.methods import candidate

M_Z = 91.1535
STATES = ("LL", "LT", "TL", "TT")
LEPTONS = ("l1plus", "l1minus", "l2plus", "l2minus")
BINNINGS = {
    "r_LL": (50, 0, 0.5),
    "r_TT": (40, 0, 1.2),
    "cos_theta_star_1": (40, -1, 1),
    "pt_l1plus": (40, 0, 400),
    "y_l1plus": (20, -2.5, 2.5),
    "dphi_pair_1": (30, 0, 180),
    "m4l": (31, 180, 800),
    "pt4l": (60, 0, 300),
}


@functools.cache
def session():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = (resources.files("coffea_pol") / "zz/models/default.onnx").read_bytes()
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def as_candidates(particles, keep):
    fields = {name: particles[name] for name in ("pt", "eta", "phi", "mass", "pdgId")}
    fields |= {"charge": -np.sign(particles.pdgId), "index": ak.local_index(particles.pt)}
    kept = ak.zip(fields, with_name="PtEtaPhiMCandidate", behavior=candidate.behavior)[keep]
    for name in ("pt", "eta", "phi", "mass"):
        kept[name] = ak.values_astype(kept[name], float)  # float32 is too coarse for boosts
    return kept


def best_candidate(leptons):
    """The events that have a candidate, and its four leptons."""
    rows = np.flatnonzero(ak.to_numpy(ak.num(leptons) >= 4))
    leptons = leptons[rows]
    a, b = ak.unzip(ak.combinations(leptons[ak.argsort(leptons.pdgId)], 2))
    pairs = ak.zip({"plus": a, "minus": b})[a.pdgId == -b.pdgId]
    pairs["distance"] = abs((pairs.plus + pairs.minus).mass - M_Z)
    both = ak.combinations(pairs, 2, fields=["one", "two"])
    one, two = both.one, both.two
    shared = (one.plus["index"] == two.plus["index"]) | (one.minus["index"] == two.minus["index"])
    both = both[~shared | (one.plus.pdgId != two.plus.pdgId)]
    found = ak.to_numpy(ak.num(both) > 0)
    both = both[found]
    best = both[ak.argsort(both.one.distance + both.two.distance)][:, 0]
    one, two = best.one, best.two
    same = one.plus.pdgId == two.plus.pdgId
    swap = ak.where(same, two.distance < one.distance, one.minus.pdgId == 13)
    four = [
        ak.where(swap, other[sign], own[sign])
        for own, other in ((one, two), (two, one))
        for sign in ("plus", "minus")
    ]
    return rows[found], four


def passes_cuts(four):
    pts = np.sort([ak.to_numpy(lepton.pt) for lepton in four], axis=0)
    z1, z2 = four[0] + four[1], four[2] + four[3]
    keep = (pts[2] > 20) & (abs(z1.mass - 91) < 10) & (abs(z2.mass - 91) < 10)
    keep = keep & ((z1 + z2).mass > 180)
    angles = [vector.zip({"pt": p.pt, "eta": p.eta, "phi": p.phi}) for p in four]
    for i in range(4):
        for k in range(i):
            keep = keep & (angles[i].deltaR(angles[k]) > 0.05)
    return ak.to_numpy(keep)


def features(four):
    four = [vector.zip({"px": p.x, "py": p.y, "pz": p.z, "E": p.t}) for p in four]
    z1, z2 = four[0] + four[1], four[2] + four[3]
    total = z1 + z2
    azimuth, along, across = total.phi, total.z / total.t, total.pt / total.mt

    def in_rest_frame(p):
        return p.rotateZ(-azimuth).boostZ(beta=-along).boostX(beta=-across)

    found = {"m_z1": z1.mass, "m_z2": z2.mass, "m4l": total.mass, "pt4l": total.pt}
    found |= {"y4l": total.rapidity}
    for number, boson, lepton in ((1, z1, four[0]), (2, z2, four[2])):
        boson = in_rest_frame(boson)
        theta, phi = boson.theta, boson.phi
        decay = in_rest_frame(lepton).boostCM_of_p4(boson).to_Vector3D()
        decay = decay.rotateZ(-phi).rotateY(-theta).unit()
        found |= {f"decay_x_{number}": decay.x, f"decay_y_{number}": decay.y}
        found |= {f"cos_theta_star_{number}": decay.z}
        if number == 1:
            found |= {"cos_theta": np.cos(theta), "sin_theta": np.sin(theta)}
            found |= {"cos_phi": np.cos(phi), "sin_phi": np.sin(phi)}
    return {name: ak.to_numpy(values) for name, values in found.items()}


def score(rows, four, count, at_threshold):
    """Full-length columns, 0 where there is no value; and the events that have one."""
    found = features(four)
    good = (abs(found["m_z1"] - 90) <= 30) & (abs(found["m_z2"] - 90) <= 30)
    good &= (found["m4l"] <= 4800) & (at_threshold | (found["m4l"] >= 2 * M_Z))
    known = {**found, "m4l": np.maximum(found["m4l"], 2 * M_Z), "sqrt_s": np.full(len(good), 13e3)}
    names = ["m4l", "pt4l", "y4l", "sqrt_s", "cos_theta", "sin_theta", "cos_phi", "sin_phi"]
    names += [f"{axis}_{n}" for n in "12" for axis in ("decay_x", "decay_y", "cos_theta_star")]
    inputs = np.column_stack([known[name][good] for name in names]).astype(np.float32)
    blocks = (inputs[start : start + 4096] for start in range(0, len(inputs), 4096))
    ratios = np.concatenate([session().run(None, {"features": block})[0] for block in blocks])
    values = dict(zip(STATES, ratios.T, strict=True)) | {"interference": 1 - ratios.sum(axis=1)}
    for name in ("m_z1", "m_z2", "m4l", "cos_theta_star_1", "cos_theta_star_2"):
        values[name] = found[name][good].astype(np.float32)
    for name, lepton in zip(LEPTONS, four, strict=True):
        values[name] = ak.to_numpy(lepton["index"])[good].astype(np.int32)
    values["good"] = np.ones(good.sum(), bool)
    columns = {name: np.zeros(count, value.dtype) for name, value in values.items()}
    for name, value in values.items():
        columns[name][rows[good]] = value
    return columns, found, good


def dress(leptons, photons):
    """Each photon joins the nearest lepton within ΔR < 0.1."""
    if not ak.any(ak.num(photons)):
        return leptons
    photon, lepton = ak.unzip(ak.cartesian([photons, leptons], nested=True))
    distance = photon.deltaR(lepton)
    owner = ak.fill_none(ak.argmin(ak.mask(distance, distance < 0.1), axis=2), -1)
    index, owner = ak.unzip(ak.cartesian([ak.local_index(leptons.pdgId), owner], nested=True))
    fields = {
        axis: getattr(leptons, axis)
        + ak.sum((index == owner) * getattr(photons, axis)[:, None], axis=2)
        for axis in "xyzt"
    }
    fields |= {name: leptons[name] for name in ("pdgId", "index")}
    return ak.zip(fields, with_name="Momentum4D", behavior=vector.backends.awkward.behavior)


class PlainZZ(processor.ProcessorABC):
    def process(self, events):
        e, mu = events.Electron, events.Muon
        good_e = (e.pt > 7) & (abs(e.eta) < 2.47) & (e.cutBased >= 1)
        good_mu = (mu.pt > 5) & (abs(mu.eta) < 2.7) & mu.looseId & (mu.pfRelIso04_all <= 0.25)
        leptons = ak.concatenate([as_candidates(e, good_e), as_candidates(mu, good_mu)], axis=1)
        rows, four = best_candidate(leptons)
        keep = passes_cuts(four)
        rows, four = rows[keep], [ak.to_packed(lepton[keep]) for lepton in four]
        reco, found, good = score(rows, four, len(events), at_threshold=True)

        gen = events.GenPart
        prompt = (gen.status == 1) & (gen.statusFlags & 1 == 1)
        bare = as_candidates(gen, prompt & ((abs(gen.pdgId) == 11) | (abs(gen.pdgId) == 13)))
        dressed = dress(bare, as_candidates(gen, prompt & (gen.pdgId == 22)))
        truth = score(*best_candidate(dressed), len(events), at_threshold=False)[0]

        selected = rows[good]
        found |= {"pt_l1plus": four[0].pt, "y_l1plus": four[0].rapidity}
        found |= {"dphi_pair_1": np.degrees(abs(four[0].deltaphi(four[1])))}
        observables = {name: ak.to_numpy(values)[good] for name, values in found.items()}
        observables |= {f"r_{state}": reco[state][selected] for state in ("LL", "TT")}
        weight = ak.to_numpy(events.genWeight).astype(float)[selected]
        weights = {name: weight * truth[name][selected] for name in (*STATES, "interference")}
        weights |= {"all": weight, "other": weight * ~truth["good"][selected]}
        weights["LT+TL"] = weights["LT"] + weights["TL"]
        histograms = {}
        for name, binning in BINNINGS.items():
            for category, w in weights.items():
                empty = hist.Hist.new.Reg(*binning).Weight()
                histograms[f"{name}/{category}"] = empty.fill(observables[name], weight=w)
        columns = {name: ak.to_numpy(events[name]) for name in ("run", "luminosityBlock", "event")}
        columns |= {f"ZZPol_{name}": values for name, values in reco.items()}
        columns |= {f"GenZZPol_{name}": values for name, values in truth.items()}
        return {"histograms": histograms, "columns": [columns]}

    def postprocess(self, accumulator):
        return accumulator


def main(file, folder):
    NanoAODSchema.warn_missing_crossrefs = False
    runner = processor.Runner(processor.IterativeExecutor(retries=0), chunksize=200_000)
    out = runner({"zz": [str(file)]}, PlainZZ(), treename="Events")
    folder.mkdir(exist_ok=True)
    with uproot.recreate(folder / "histograms.root") as target:
        target.update(out["histograms"])
    with uproot.recreate(folder / "friend.root", compression=uproot.ZSTD(1)) as target:
        tree = target.mktree("Friends", {k: v.dtype for k, v in out["columns"][0].items()})
        for columns in out["columns"]:
            tree.extend(columns)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
