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
    """Make jagged records with pt, eta, phi and mass, from one row for each particle.

    Args:
        counts: The number of particles in each event.
        momenta: px, py, pz and E, as (rows, 4).
        dtype: The type in which the four coordinates are stored.
        fields: `mass`, and any further fields, which keep their types.
    """
    coordinates = {
        "pt": kin.transverse_momenta(momenta),
        "eta": kin.pseudorapidities(momenta),
        "phi": kin.azimuths(momenta),
        "mass": fields.pop("mass"),
    }
    columns: dict[str, Array] = {name: values.astype(dtype) for name, values in coordinates.items()}
    return ak.unflatten(ak.zip({**columns, **fields}), counts)


def lhe_particles(counts: Array, momenta: Array, dtype: type, **fields: Array) -> ak.Array:
    """Make a `collection` for `LHEPart`. pT and η do not show an incoming parton's pz."""
    incoming_pz: Array = np.where(fields["status"] == -1, momenta[:, 2], 0).astype(dtype)
    return collection(counts, momenta, dtype, incomingpz=incoming_pz, **fields)


def write_nanoaod(
    path: Path,
    batches: Iterable[Batch],
    sqrt_s: float | None,
    cross_section: Callable[[], tuple[float, float] | None],
    markers: Iterable[str] = (),
    *,
    compress: bool = True,
) -> None:
    """Write an `Events` tree, and the `Runs` tree that normalises it.

    Args:
        path: The file to create.
        batches: The events' branches, with `genWeight` among them.
        sqrt_s: The collision energy in GeV, if it is known.
        cross_section: Is called after the last batch, and gives a value and its error in pb.
        markers: Branches whose presence says what the sample is. They are true in every event.
        compress: False saves time on a file that is read once and then deleted.
    """
    constants: dict[str, np.generic] = {nanoaod.VERSION_BRANCH: np.uint8(nanoaod.FORMAT_VERSION)}
    if sqrt_s is not None:
        constants[nanoaod.SQRT_S_BRANCH] = np.float32(sqrt_s)
    constants |= dict.fromkeys(markers, np.True_)
    count = 0
    sumw = 0.0
    sumw2 = 0.0

    def count_and_complete(batch: Batch) -> Batch:
        nonlocal count, sumw, sumw2
        weights = batch["genWeight"].astype(float)
        finite_weights = weights[np.isfinite(weights)]
        count += len(weights)
        sumw += finite_weights.sum()
        sumw2 += np.square(finite_weights).sum()
        repeated = {name: np.full(len(weights), value) for name, value in constants.items()}
        return {**batch, **repeated}

    with create(path, compress=compress) as file:
        write_tree(file, "Events", map(count_and_complete, batches))
        run = {
            "run": np.uint32(1),
            "genEventCount": np.int64(count),
            "genEventSumw": sumw,
            "genEventSumw2": sumw2,
        }
        if value_and_error := cross_section():
            run[nanoaod.CROSS_SECTION], run[nanoaod.CROSS_SECTION_ERROR] = value_and_error
        write_tree(file, "Runs", [{name: np.array([value]) for name, value in run.items()}])
