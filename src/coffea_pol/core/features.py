"""The features of a chunk's candidates, by name."""

import abc
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import numpy as np

from coffea_pol.core.arrays import Array


class LazyFeatures(Mapping[str, Array]):
    """Features by name, each computed when it is first asked for.

    A feature has one value for each candidate, which is NaN where it is not defined. A process
    subclasses this with its `names` and `_compute`.

    Attributes:
        names: Every feature that can be asked for.

    Args:
        known: The features that need no computing.
    """

    names: ClassVar[tuple[str, ...]]

    def __init__(self, known: Mapping[str, Array]) -> None:
        self._known = dict(known)

    @abc.abstractmethod
    def _compute(self, name: str) -> Mapping[str, Array]:
        """Compute a feature, and return it by name with any others that come with it."""

    def __getitem__(self, name: str) -> Array:
        if name not in self._known:
            with np.errstate(all="ignore"):
                self._known |= self._compute(name)
        return self._known[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def matrix(self, names: Sequence[str]) -> Array:
        """Stack features as a model takes them.

        Args:
            names: The features, in the order of the model's inputs.

        Returns:
            A contiguous array, as (candidates, names) in float32.
        """
        by_feature = np.array([self[name] for name in names], np.float32)
        return np.ascontiguousarray(by_feature.T)
