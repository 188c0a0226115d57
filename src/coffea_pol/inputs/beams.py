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
_IS_HARD_PROCESS = 1 << 7  # a bit of GenPart_statusFlags
_COORDINATES = ("pt", "eta", "phi", "mass")


def energy_of_runs(runs: Array, periods: Mapping[int, float]) -> Array:
    """Look up each run's √s in a table of first runs. A run before the first gets NaN."""
    first_runs, energies = np.array(sorted(periods.items()), float).T
    period = np.searchsorted(first_runs, runs, side="right") - 1
    return np.where(period >= 0, energies[period], np.nan)


def agreed_energy(estimates: Array) -> float | None:
    """Reduce the events' own estimates to one √s.

    Generators that shift partons spoil some estimates. So a usual energy wins if a quarter of them
    agree with it, and otherwise their median does.
    """
    estimates = estimates[np.isfinite(estimates) & (estimates > 0)]
    if not estimates.size:
        return None
    agrees = np.abs(estimates[:, None] / _USUAL_ENERGIES - 1) < _TOLERANCE
    votes = agrees.sum(axis=0)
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
            forward_pz = ak.max(branches.head("LHEPart_incomingpz"), axis=1)
            return agreed_energy(2 * _floats(forward_pz) / x1)
        if "Generator_x2" not in branches:
            return None
        mass = _hard_process_mass(branches)
        if mass is None:
            return None
        x2 = _floats(branches.head("Generator_x2"))
        return agreed_energy(mass / np.sqrt(x1 * x2))


def _floats(values: ak.Array) -> Array:
    """Convert to NumPy in double precision, with NaN for None."""
    return ak.to_numpy(ak.fill_none(ak.values_astype(values, float), np.nan))


def _outgoing_particles(branches: Branches) -> tuple[str, ak.Array] | None:
    """Name a collection that holds the hard process, and mark its outgoing particles."""

    def has_momenta(collection: str, *more_fields: str) -> bool:
        fields = (*_COORDINATES, *more_fields)
        return all(f"{collection}_{field}" in branches for field in fields)

    if has_momenta("LHEPart"):
        if "LHEPart_status" in branches:
            return "LHEPart", branches.head("LHEPart_status") == 1
        return "LHEPart", branches.head("LHEPart_pt") > 0
    if has_momenta("GenPart", "statusFlags", "genPartIdxMother"):
        is_hard = (branches.head("GenPart_statusFlags") & _IS_HARD_PROCESS) != 0
        is_from_first_parton = branches.head("GenPart_genPartIdxMother") == 0
        return "GenPart", is_hard & is_from_first_parton
    return None


def _hard_process_mass(branches: Branches) -> Array | None:
    """Compute the mass of the hard process, which is √(x₁ x₂ s), for the first events."""
    outgoing = _outgoing_particles(branches)
    if outgoing is None:
        return None
    collection, is_outgoing = outgoing

    def read(field: str) -> ak.Array:
        return ak.values_astype(branches.head(f"{collection}_{field}")[is_outgoing], float)

    def total(component: ak.Array) -> Array:
        return _floats(ak.sum(component, axis=1))

    pt, eta, phi, mass = map(read, _COORDINATES)
    px = total(pt * np.cos(phi))
    py = total(pt * np.sin(phi))
    pz = total(pt * np.sinh(eta))
    energy = total(np.hypot(pt * np.cosh(eta), mass))
    return np.sqrt(energy**2 - (px**2 + py**2 + pz**2))
