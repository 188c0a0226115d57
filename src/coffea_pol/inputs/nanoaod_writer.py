"""Writing the collections and trees of NanoAOD-like files."""

from collections.abc import Callable, Iterable
from pathlib import Path

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.inputs import nanoaod
from coffea_pol.physics import kinematics as kin
from coffea_pol.storage.trees import Batch, create, write_tree


def collection(counts: Array, momenta: Array, dtype: type, **fields: Array) -> ak.Array:
    """Jagged records with pt, eta, phi and mass, from one row for each particle."""
    coordinates = {
        "pt": kin.transverse_momenta(momenta),
        "eta": kin.pseudorapidities(momenta),
        "phi": kin.azimuths(momenta),
        "mass": fields.pop("mass"),
    }
    columns: dict[str, Array] = {k: v.astype(dtype) for k, v in coordinates.items()}
    return ak.unflatten(ak.zip({**columns, **fields}), counts)


def lhe_particles(counts: Array, momenta: Array, dtype: type, **fields: Array) -> ak.Array:
    incoming: Array = np.where(fields["status"] == -1, momenta[:, 2], 0).astype(dtype)
    return collection(counts, momenta, dtype, incomingpz=incoming, **fields)


def write_nanoaod(
    path: Path,
    batches: Iterable[Batch],
    sqrt_s: float | None,
    cross_section: Callable[[], tuple[float, float] | None],
    markers: Iterable[str] = (),
) -> None:
    """An `Events` tree of batches with a `genWeight`, and the `Runs` tree that normalises it.

    `cross_section` is called after the last batch, and gives a value and its error in pb.
    """
    totals = np.zeros(3)
    constants: dict[str, np.generic] = {nanoaod.VERSION_BRANCH: np.uint8(nanoaod.FORMAT_VERSION)}
    if sqrt_s is not None:
        constants[nanoaod.SQRT_S_BRANCH] = np.float32(sqrt_s)
    constants |= dict.fromkeys(markers, np.True_)

    def completed(batch: Batch) -> Batch:
        weights = batch["genWeight"].astype(float)
        finite = weights[np.isfinite(weights)]
        totals[:] += len(weights), finite.sum(), np.square(finite).sum()
        return {**batch, **{k: np.full(len(weights), v) for k, v in constants.items()}}

    with create(path) as file:
        write_tree(file, "Events", map(completed, batches))
        run = {
            "run": np.uint32(1),
            "genEventCount": np.int64(totals[0]),
            "genEventSumw": totals[1],
            "genEventSumw2": totals[2],
            **dict(
                zip(
                    (nanoaod.CROSS_SECTION, nanoaod.CROSS_SECTION_ERROR),
                    cross_section() or (),
                    strict=False,
                )
            ),
        }
        write_tree(file, "Runs", [{name: np.array([value]) for name, value in run.items()}])
