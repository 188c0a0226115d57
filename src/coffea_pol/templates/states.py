"""How a process's components are grouped into the templates of a signal."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.components import Components

# The last column of every sample's sums is the whole sample.
WHOLE = "all"


def components_of(group: str) -> list[str]:
    """Split a name such as `a+b` into its components."""
    return group.replace(" ", "").split("+")


@dataclass(frozen=True)
class Grouping:
    """A signal's templates: the `states`, which group floating components, then the rest."""

    components: Components
    states: tuple[str, ...]

    @property
    def categories(self) -> tuple[str, ...]:
        """The columns of a signal's sums."""
        return *self.components.names, WHOLE

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the templates."""
        return *self.states, *self.components.fixed

    @property
    def signed(self) -> tuple[str, ...]:
        """The templates that may be negative, since one of their components may."""
        signed = set(self.components.signed)
        return tuple(name for name in self.names if signed & set(name.split("+")))

    @property
    def matrix(self) -> Array:
        """The matrix, of shape (categories, templates), that adds sums up to templates."""
        groups = [name.split("+") for name in self.names]
        rows = [[category in group for group in groups] for category in self.categories]
        return np.array(rows, float)

    def mask(self, groups: Iterable[str]) -> Array:
        """Mark the components that these names hold, each of which may join several by `+`."""
        named = {name for group in groups for name in components_of(group)}
        return np.array([name in named for name in self.components.names])

    @property
    def is_positive_state(self) -> Array:
        """A mask of the templates that float and have a cross section of their own."""
        return np.array([name in self.states and name not in self.signed for name in self.names])


def checked_states(
    groups: tuple[str, ...], components: Components, example: str
) -> tuple[str, ...]:
    """Tidy the user's `states`, which must hold each floating component once."""
    states = tuple(group.replace(" ", "") for group in groups)
    floating = components.floating
    if sorted(name for state in states for name in state.split("+")) != sorted(floating):
        listed = " and ".join(filter(None, [", ".join(floating[:-1]), floating[-1]]))
        raise ValueError(f"must name {listed} once each, as in {example}")
    if len(states) < 2 <= len(floating):
        raise ValueError("needs at least two entries")
    return states
