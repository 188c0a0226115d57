"""The collision energy of CMS's files, from their partons or their run numbers."""

from collections.abc import Mapping

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.inputs.branches import Branches

# In GeV, from each of these runs on. The short periods near 5 TeV are the pp reference runs.
CMS_RUNS = {
    132_000: 7000,
    190_000: 8000,
    240_000: 13000,
    262_081: 5020,
    262_329: 13000,
    306_546: 5020,
    306_827: 13000,
    340_000: 13600,
    387_474: 5360,
    387_722: 13600,
}
_USUAL_ENERGIES = np.array(sorted({*CMS_RUNS.values(), 14000, 27000, 100_000}), float)
# GenPart keeps 8 bits of each momentum, which moves an event's estimate by up to 0.3%.
_TOLERANCE = 0.004
_IS_HARD_PROCESS = 1 << 7


def energy_of_runs(runs: Array, periods: Mapping[int, float]) -> Array:
    """Look up each run's √s in a table of first runs. A run before the first gets NaN."""
    first_runs, energies = np.array(sorted(periods.items()), float).T
    period = np.searchsorted(first_runs, runs, side="right") - 1
    return np.where(period >= 0, energies[period], np.nan)


def agreed_energy(estimates: Array) -> float | None:
    """Reduce the events' own estimates to one √s. Generators that shift partons spoil some."""
    estimates = estimates[np.isfinite(estimates) & (estimates > 0)]
    if not estimates.size:
        return None
    votes = (np.abs(estimates[:, None] / _USUAL_ENERGIES - 1) < _TOLERANCE).sum(axis=0)
    if votes.max() >= estimates.size / 4:
        return float(_USUAL_ENERGIES[votes.argmax()])
    return float(f"{np.median(estimates):.3g}")


def energy_of_partons(branches: Branches) -> float | None:
    """Find √s of NanoAOD simulation, from the partons' shares x₁ and x₂ of the beams."""
    if "Generator_x1" not in branches:
        return None
    x1 = _floats(branches.head("Generator_x1"))
    with np.errstate(all="ignore"):
        if "LHEPart_incomingpz" in branches:
            forward = ak.max(branches.head("LHEPart_incomingpz"), axis=1)
            return agreed_energy(2 * _floats(forward) / x1)
        if "Generator_x2" not in branches or (mass := _hard_process_mass(branches)) is None:
            return None
        return agreed_energy(mass / np.sqrt(x1 * _floats(branches.head("Generator_x2"))))


def _floats(values: ak.Array) -> Array:
    return ak.to_numpy(ak.fill_none(ak.values_astype(values, float), np.nan))


def _hard_process_mass(branches: Branches) -> Array | None:
    """Sum the outgoing particles of the hard process, whose mass is √(x₁ x₂ s)."""

    def has(collection: str, *more: str) -> bool:
        fields = "pt", "eta", "phi", "mass", *more
        return all(f"{collection}_{field}" in branches for field in fields)

    if has("LHEPart"):
        collection = "LHEPart"
        outgoing = branches.head("LHEPart_pt") > 0
        if "LHEPart_status" in branches:
            outgoing = branches.head("LHEPart_status") == 1
    elif has("GenPart", "statusFlags", "genPartIdxMother"):
        collection = "GenPart"
        is_hard = branches.head("GenPart_statusFlags") & _IS_HARD_PROCESS != 0
        outgoing = is_hard & (branches.head("GenPart_genPartIdxMother") == 0)
    else:
        return None
    pt, eta, phi, mass = (
        ak.values_astype(branches.head(f"{collection}_{field}")[outgoing], float)
        for field in ("pt", "eta", "phi", "mass")
    )
    components = pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta)
    energy = _floats(ak.sum(np.hypot(pt * np.cosh(eta), mass), axis=1))
    momentum2 = sum(_floats(ak.sum(component, axis=1)) ** 2 for component in components)
    return np.sqrt(energy**2 - momentum2)
