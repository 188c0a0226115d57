"""Arrays that have a row for each weighted event, and are sliced and joined together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from coffea_pol.core.arrays import Array


@dataclass(frozen=True, kw_only=True)
class WeightedRows:
    """Each field is an array with a row for every event, or a mapping of such arrays."""

    weight: Array

    def __len__(self) -> int:
        return len(self.weight)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(**_sliced(vars(self), rows))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Concatenate the events of several parts."""
        return cls(**_concatenated([vars(part) for part in parts]))

    def arrays(self) -> list[Array]:
        """List every array."""
        fields = vars(self).values()
        return [each for f in fields for each in (f.values() if isinstance(f, Mapping) else [f])]


def _sliced(value: Any, rows: Array | slice) -> Any:
    if isinstance(value, Mapping):
        return {name: _sliced(each, rows) for name, each in value.items()}
    return value[rows]


def _concatenated(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], Mapping):
        return {name: _concatenated([part[name] for part in parts]) for name in parts[0]}
    return np.concatenate(parts)
