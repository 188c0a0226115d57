"""Our simulated events, padded to the width and the multiplicities of real NanoAOD.

The public tt̄ NanoAOD files have about 1500 branches, 55 generator particles and 8 jets in an
event, and one lepton that fails identification. The events repeat, so these files are for timing.
"""

import functools

import awkward as ak
import numpy as np
import uproot

from coffea_pol.storage.staging import new_file
from coffea_pol.workflows.simulate import simulate_ttbar, simulate_wz, simulate_zz

BRANCHES, BASKET = 1500, 10_000
COMPRESSION = {"zstd": uproot.ZSTD(5), "lzma": uproot.LZMA(6)}
# The mean length to reach, or for leptons the mean to add; and NanoAOD's bits of mantissa.
LENGTHS = {"GenPart": 55, "Jet": 8}
FAKE_LEPTONS = {"Electron": 0.6, "Muon": 0.4}
MANTISSA = {"GenPart": 8, "Jet": 10}
SIMULATORS = {
    "zz": functools.partial(simulate_zz, channel="all"),
    "wz": functools.partial(simulate_wz, events=50_000, recoil=True),
    "ttbar": functools.partial(simulate_ttbar, events=25_000),
}


def rounded(values, bits):
    dropped = 23 - bits
    words = values.astype(np.float32).view(np.uint32) + np.uint32(1 << dropped - 1)
    return (words >> dropped << dropped).view(np.float32)


def padding(name, like, mean, rng):
    """Soft objects that no selection takes: hadrons, partons, and leptons that are not isolated."""
    counts = rng.poisson(mean, len(like))
    rows, sign = counts.sum(), rng.choice([-1, 1], counts.sum())
    codes = {"Electron": [11], "Muon": [13]}.get(name, [1, 2, 4, 11, 13, 21, 21, 22, 111, 411, 511])
    fields = {
        "pt": 15 + rng.exponential(5, rows) if name == "Jet" else 3 + rng.exponential(8, rows),
        "eta": rng.normal(0, 2, rows),
        "phi": rng.uniform(-np.pi, np.pi, rows),
        "mass": rng.exponential(5, rows) * (name == "Jet"),
        "pdgId": sign * rng.choice(codes, rows),
        "charge": -sign,
        "status": rng.choice([1, 2, 44, 52, 71], rows),
        "statusFlags": rng.choice([12288, 12352, 8192, 4096], rows),
        "genPartIdxMother": rng.integers(-1, 2, rows),
        "btagDeepFlavB": rng.exponential(0.02, rows),
        "jetId": np.full(rows, 6),
    }
    columns = {
        field: fields.get(field, np.zeros(rows)).astype(ak.flatten(like[field]).to_numpy().dtype)
        for field in like.fields
    }
    return ak.unflatten(ak.zip(columns), counts)


def widened(sample, rng):
    with uproot.open(sample) as file:
        flat = file["Events"].arrays(how=dict)
    groups = [name[1:] for name in flat if name[0] == "n" and f"{name[1:]}_pt" in flat]
    events = {k: v for k, v in flat.items() if v.ndim == 1 and k[1:] not in groups}
    for name in groups:
        own = ak.zip({k.split("_", 1)[1]: v for k, v in flat.items() if k.startswith(f"{name}_")})
        if mean := FAKE_LEPTONS.get(name) or max(LENGTHS.get(name, 0) - ak.mean(ak.num(own)), 0):
            own = ak.to_packed(ak.concatenate([own, padding(name, own, mean, rng)], axis=1))
        for field in ("pt", "eta", "phi", "mass") if name in MANTISSA else ():
            values = rounded(ak.flatten(own[field]).to_numpy(), MANTISSA[name])
            own[field] = ak.unflatten(values, ak.num(own))
        events[name] = own
    return events, len(flat)


def write_wide(sample, path, entries, compression):
    rng = np.random.default_rng(0)
    events, used = widened(sample, rng)
    triggers = {f"HLT_path{n}": rng.random(BASKET) < 0.002 for n in range(BRANCHES - used)}
    period = len(events["run"]) // BASKET * BASKET
    with uproot.recreate(path, compression=COMPRESSION[compression]) as file:
        types = {k: v.type.content for k, v in events.items()} | dict.fromkeys(triggers, bool)
        tree = file.mktree("Events", types, initial_basket_capacity=entries // BASKET + 2)
        for start in range(0, entries, BASKET):
            first = start % period
            batch = {k: ak.to_packed(v[first : first + BASKET]) for k, v in events.items()}
            batch["event"] = np.arange(start, start + BASKET, dtype=np.uint64)
            tree.extend(batch | triggers)
    print(sample.name, {k: f"{ak.mean(ak.num(v)):.1f}" for k, v in events.items() if v.ndim == 2})


def wide_sample(folder, analysis, entries, compression):
    """Made on first use. tt̄ is showered, which needs the extra `sim`."""
    sample, path = folder / f"{analysis}.root", folder / f"{analysis}-{entries}-{compression}.root"
    if not sample.exists():
        SIMULATORS[analysis](sample)
    if not path.exists():
        with new_file(path, overwrite=False) as temporary:
            write_wide(sample, temporary, entries, compression)
    return path
