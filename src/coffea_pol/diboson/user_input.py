"""What the functions on the user's arrays of leptons share."""

from collections.abc import Callable, Collection, Mapping, Sequence

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Columns, Status
from coffea_pol.core.errors import ConfigError
from coffea_pol.diboson.pair import BosonPair
from coffea_pol.diboson.ratios import Amplitudes, Order

# Events whose features are held at once. Fresh memory for more costs as much as computing them.
_BATCH = 2**15


def amplitudes_of(pair: BosonPair, order: Order) -> Amplitudes:
    """Check the user's `order`, and return its amplitudes."""
    if order not in ("lo", "nlo"):
        raise ConfigError(f'order must be "lo" or "nlo", not {order!r}')
    return Amplitudes(pair, order)


def in_batches(columns_of: Callable[[slice], Columns], present: Array) -> ak.Array:
    """Compute the records of all events, a batch at a time. `present` marks those with leptons."""
    starts = range(0, max(len(present), 1), _BATCH)
    columns = Columns.joined([columns_of(slice(start, start + _BATCH)) for start in starts])
    columns.status[~present] = Status.NO_CANDIDATE
    return columns.to_awkward()


def require_features(
    wanted: Sequence[str], known: Collection[str], sets: Collection[str] = ()
) -> None:
    """Refuse a name that is not `known`, and list those, after the names of any sets of them."""
    if unknown := [name for name in wanted if name not in known]:
        raise ConfigError(f"no feature {unknown[0]!r}; there are: {', '.join((*sets, *known))}")


def feature_records(
    features: Mapping[str, Array], wanted: Sequence[str], present: Array
) -> ak.Array:
    """Return a record of the wanted features for each event, with None where it has no leptons."""
    return ak.zip({name: ak.mask(np.array(features[name]), present) for name in wanted})
