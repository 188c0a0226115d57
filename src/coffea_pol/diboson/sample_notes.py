"""What the generator's bosons show of a sample that may not be what its user takes it for.

These are notes and not errors, since a user's own cuts can give a right sample the same signs.
"""

from collections.abc import Iterator

import numpy as np

from coffea_pol.core.columns import Status
from coffea_pol.diboson.pair import BosonPair
from coffea_pol.diboson.scoring import Scored

# Even an inclusive sample has some leptonic decays among this many events, or selected events.
_MANY_EVENTS = 2000
_MANY_SELECTED = 10
# These give ⟨cos² θ*⟩ to 0.01. It is 0.2 for a longitudinal boson, and above 0.28 for an
# unpolarised one under the usual cuts.
_FEWEST_DECAYS = 500
_LONGITUDINAL_BELOW = 0.235


def notes_on_sample(pair: BosonPair, truth: Scored, selected: int, stated: str) -> Iterator[str]:
    """Say what speaks against a chunk's being the unpolarised process that is `stated`."""
    status = truth.columns.status
    is_enough = len(status) >= _MANY_EVENTS or selected >= _MANY_SELECTED
    if is_enough and (status == Status.NO_CANDIDATE.value).all():
        yield (
            f"No event has the generator's leptons of {stated}, so none has a weight. Check the "
            "sample's process. Decays to τ leptons or to quarks get no weights."
        )
    if len(truth.rows) < _FEWEST_DECAYS:
        return
    cosines = (truth.features[names[-1]] for names in (pair.names.decay_1, pair.names.decay_2))
    if any(np.square(each[truth.rows]).mean() < _LONGITUDINAL_BELOW for each in cosines):
        yield (
            "The generator's decay angles are those of a longitudinal boson. If this sample is "
            "polarised, its weights and every result from them are wrong."
        )
