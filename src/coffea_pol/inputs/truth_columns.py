"""The generator's record that the section `[truth]` of a column map makes of a table's columns."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.inputs.branches import Branches
from coffea_pol.inputs.collection import Collection, MappedCollection
from coffea_pol.inputs.column_map import UNITS_IN_GEV, TruthSection, Unit, as_slots
from coffea_pol.inputs.record import TOP, GeneratorRecord, hard_process_record


def has_truth_columns(branches: Branches, section: TruthSection) -> bool:
    """Tell whether a file has any of the momenta. Data and backgrounds may share a map without."""
    columns = section.columns()
    momenta = [
        columns[field] for field in ("pt", "eta", "phi", "px", "py", "pz") if field in columns
    ]
    return any(branches.has_column(str(name)) for column in momenta for name in as_slots(column))


def truth_record(branches: Branches, section: TruthSection, table_unit: Unit) -> GeneratorRecord:
    """Read the truth columns as a hard process, in GeV.

    A row that holds a placeholder, or fails the section's `require`, is not usable and has code 0.
    """
    unit_in_gev = UNITS_IN_GEV[section.unit or table_unit]
    collection = MappedCollection(branches, section.columns(), unit_in_gev)
    is_present = ~_is_placeholder(collection) & collection.passing(section.require, "truth.require")
    if "mass" in collection:  # only a massless particle's can be negative by rounding
        is_present &= (np.abs(collection["pdgId"]) != TOP) | (collection["mass"] >= 0)
    codes = np.where(is_present, collection["pdgId"], 0)
    return hard_process_record(
        collection.particles(codes).where(is_present),
        status=collection.get("status"),
        mothers=collection.deferred("mother"),
    )


def _is_placeholder(collection: Collection) -> Array:
    """Mark the rows that stand for no particle, as ntuples fill them: with NaN, 0, −999 or such."""
    if "pt" in collection and "eta" in collection:
        pt, eta, phi = (collection[field] for field in ("pt", "eta", "phi"))
        is_filler = (eta == phi) & (np.abs(phi) > 2 * np.pi)
        return np.isnan(pt) | (pt <= 0) | is_filler
    px, py, pz = (collection[field] for field in ("px", "py", "pz"))
    return np.isnan(px) | ((px == py) & (py == pz))
