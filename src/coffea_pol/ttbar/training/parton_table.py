"""Parquet tables of parton-level events whose true pairing is known."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.physics.kinematics import on_shell, pseudorapidities, transverse_momenta
from coffea_pol.ttbar.candidates import Candidates
from coffea_pol.ttbar.constants import M_BOTTOM

PARTICLES = ("b", "bbar", "lplus", "lminus", "nu", "nubar")
_MOMENTA = [f"{name}_p{axis}" for name in PARTICLES for axis in "xyz"]
_IDS = ["lplus_pdgId", "lminus_pdgId"]


def read_parton_table(path: Path) -> tuple[Array, Array]:
    """Read the momenta (events, PARTICLES, 4), and the leptons' PDG codes."""
    try:
        file = pq.ParquetFile(path)
        if missing := [name for name in _MOMENTA + _IDS if name not in file.schema_arrow.names]:
            raise InputError(f"{path}: has no column {', '.join(missing)}")
        table = file.read(_MOMENTA + _IDS)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path}: cannot be read as Parquet ({error})") from None
    momenta = np.column_stack([table[name] for name in _MOMENTA]).astype(float).reshape(-1, 6, 3)
    if not len(momenta) or not np.isfinite(momenta).all():
        raise InputError(f"{path}: is empty, or has momenta that are missing or not finite")
    masses = np.array([M_BOTTOM, M_BOTTOM, 0, 0, 0, 0])
    return on_shell(momenta, masses), np.column_stack([table[name] for name in _IDS])


def candidates_of(momenta: Array) -> Candidates:
    """Return what a perfect detector sees. The first jet goes with ℓ⁺."""
    return Candidates(
        jets=momenta[:, :2].copy(),
        leptons=momenta[:, 2:4].copy(),
        met=momenta[:, 4:, :2].sum(axis=1),
    )


def in_acceptance(momenta: Array) -> Array:
    """Apply the cuts on b quarks and leptons of the table that our models learned from."""
    visible = momenta[:, :4]
    central = np.abs(pseudorapidities(visible)) < 2.5
    hard = transverse_momenta(visible) > [30, 30, 20, 20]
    return np.logical_and.reduce(central & hard, axis=1)


def is_parton_table(path: Path) -> bool:
    """Tell a parton table from any other file, by its first momentum column."""
    try:
        return _MOMENTA[0] in pq.read_schema(path).names
    except (OSError, pa.ArrowException):
        return False
