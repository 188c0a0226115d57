"""Finding the same events in two files, whatever their formats, names and other contents.

Each selected event's kinematics are hashed, and a file keeps its few smallest hashes as its marks.
Files that share a fraction f of the larger one's events then share a mark, but for a chance of
about (1 − f)^32. A copy, a conversion, or a merged file beside all its parts is always found.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from coffea_pol.core.analysis import Evaluation

_KEPT = 32
# An odd number with well-mixed bits, from the golden ratio.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def marks_of(evaluation: Evaluation, observables: Sequence[str]) -> list[int]:
    """Hash these observables of each selected event, and give the smallest hashes."""
    hashes = np.zeros(np.count_nonzero(evaluation.cutflow.alive), np.uint64)
    for name in observables:
        hashes ^= np.asarray(evaluation.reconstruction.observable(name), np.float32).view(np.uint32)
        hashes *= _MIXER
        hashes ^= hashes >> np.uint64(29)
    hashes *= _MIXER
    if len(hashes) > _KEPT:
        hashes = np.partition(hashes, _KEPT)[:_KEPT]
    return smallest(hashes.tolist())


def smallest(marks: Iterable[int]) -> list[int]:
    """Reduce the marks of several chunks to those of all their events together."""
    return sorted(marks)[:_KEPT]
