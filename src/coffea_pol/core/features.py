"""The features of a chunk's candidates, by name."""

import abc
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import numpy as np

from coffea_pol.core.arrays import Array


class LazyFeatures(Mapping[str, Array]):
    """Each is computed when it is first asked for. One that has no value is NaN."""

    names: ClassVar[tuple[str, ...]]

    def __init__(self, known: Mapping[str, Array]) -> None:
        self._known = dict(known)

    @abc.abstractmethod
    def _compute(self, name: str) -> Mapping[str, Array]:
        """That feature, with any others that come with it."""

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
        """(events, names), in float32."""
        return np.ascontiguousarray(np.array([self[name] for name in names], np.float32).T)
