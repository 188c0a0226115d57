"""Which of a file's events train, validate and test a model."""

from typing import Literal

import numpy as np

from coffea_pol.core.arrays import Array

Split = Literal["train", "validation", "test"]
# By the entry number in its file, so that no level, cut, label or chunking moves an event.
_SPLIT_OF_ENTRY = np.array(["train", "train", "train", "validation", "test"])
# Training refuses a smaller sample.
FEWEST_EVENTS = 100


def in_split(entry: Array, split: Split) -> Array:
    """Mark the events of one split, from their entry numbers."""
    return np.equal(_SPLIT_OF_ENTRY, split)[entry % len(_SPLIT_OF_ENTRY)]
