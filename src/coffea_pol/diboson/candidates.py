"""Each event's chosen leptons, as rows of the accepted ones."""

from collections.abc import Sequence
from typing import NamedTuple

import awkward as ak
import numpy as np
import vector

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.features import COMPONENTS
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.particles import INDEX, PDG_ID, Accepted


class ChosenLeptons(NamedTuple):
    """Each event's candidate.

    `rows`, (events, leptons), points into the accepted leptons. `channel` is an index into the
    process's CHANNELS, or −1 for an event without a candidate.
    """

    rows: Array
    channel: Array


@kernel
def momenta_of(table: Array, rows: Array) -> Array:
    """Gather the candidates' momenta, (events, leptons, 4), from the table of accepted leptons."""
    events, leptons = rows.shape
    out = np.empty((events, leptons, 4))
    for event in range(events):
        for lepton in range(leptons):
            for component in range(4):
                out[event, lepton, component] = table[rows[event, lepton], component]
    return out


def index_columns(leptons: Accepted, rows: Array, names: Sequence[str]) -> dict[str, Array]:
    """Give each of the candidates' leptons, by its name, its place in the input's collection."""
    indices = leptons.rows[:, INDEX].astype(np.int32)[rows]
    return dict(zip(names, indices.T, strict=True))


def selected_vectors(leptons: Accepted, chosen: ChosenLeptons, selected: Array) -> ak.Array:
    """Return each selected event's leptons as vectors with `pdgId`, and None for the others."""
    rows = leptons.rows[chosen.rows[selected]]
    fields = {name: rows[..., i] for i, name in enumerate(COMPONENTS)}
    vectors = ak.zip(
        {**fields, "pdgId": rows[..., PDG_ID].astype(np.int32)},
        with_name="Momentum4D",
        behavior=vector.backends.awkward.behavior,
    )
    return vectors[ak.mask(np.cumsum(selected) - 1, selected)]
