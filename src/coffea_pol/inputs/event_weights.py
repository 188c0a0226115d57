"""The weights of a chunk's events: the generator's, times the corrections that the user gives."""

import abc
import functools
from typing import Any

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.core.objects import WHOLE_WEIGHTS, Objects
from coffea_pol.core.settings import Settings
from coffea_pol.inputs.branches import Branches, concrete, numbers
from coffea_pol.inputs.weight_factors import holds_generator_weight


class WeightedChunk(abc.ABC):
    """A chunk of events with their weights. `Source` adds the particles.

    Attributes:
        branches: The chunk's columns, by their names in the file.
        settings: The analysis's settings.
        objects: The user's own arrays, by name. Each has one entry for each event.
        metadata: What is known of the file and its dataset.
        origin: The file's name, with which an error's message starts.
        count: The number of events.
        notes: Sentences for the user on how this file was read. An analysis may add its own.
        weight_branch: The branch that holds the generator's weight, if the format has one.
        user_weights: The coffea `Weights` that a hook returned, for its variations; or None.
        normalised_by: The parts of the user's weights that already scale to a luminosity.
    """

    weight_branch: str | None = None

    def __init__(self, branches: Branches, settings: Settings, objects: Objects) -> None:
        self.branches = branches
        self.settings = settings
        self.objects = {name: ak.Array(value) for name, value in objects.items()}
        self.metadata = branches.metadata
        self.origin = branches.origin
        self.count = branches.count
        self.notes: list[str] = []
        self.user_weights: Any = None
        self.normalised_by: set[str] = set()
        for name, array in self.objects.items():
            if ak.backend(array) != "typetracer" and len(array) != self.count:
                raise InputError(
                    f"{self.origin}: {name} has {len(array)} entries for {self.count} events. "
                    "Keep every event, and reject events with `mask`."
                )

    @abc.abstractmethod
    def _read_weights(self) -> Array | None:
        """Read the generator's weights, as (events,), or return None for collision data."""

    @property
    def simulated(self) -> bool:
        """Whether the events have generator weights and are not stated to be data."""
        return self._weights_if_simulated is not None

    @functools.cached_property
    def generator_weights(self) -> Array:
        """The generator's weights, as (events,) in double precision. Data have the weight 1."""
        weights = self._weights_if_simulated
        return np.ones(self.count) if weights is None else weights.astype(float)

    @functools.cached_property
    def weights(self) -> Array:
        """The generator's weights times the user's, as (events,), not scaled to a luminosity.

        Events that are stated to be data have the weight 1, whatever the user gives.
        """
        if self.settings.is_data:
            return self.generator_weights
        return self.weights_without(None)

    def weights_without(self, branch: str | None) -> Array:
        """Compute the event weights with one correction left out, so that it can be varied.

        Args:
            branch: The one of the setting `weight_branches` to leave out, or None to keep all.

        Returns:
            The weights, as (events,).
        """
        kept_branches = tuple(name for name in self.settings.weight_branches if name != branch)
        if WHOLE_WEIGHTS in self.objects:
            weights = self._user_numbers(WHOLE_WEIGHTS).astype(float)
        else:
            weights = self.generator_weights
        with np.errstate(invalid="ignore"):
            for factor in self._user_factors("weights", kept_branches):
                weights = weights * factor
        return weights

    def stored_weights(self) -> Array | None:
        """Read the generator weights that the file has, even if it is stated to be data.

        Returns:
            The weights as they are stored, as (events,), or None if there are none. Data need not
            have the column of weights that their format or column map names.
        """
        if not self.settings.is_data:
            return self._weights_if_simulated
        if self.weight_branch is None or self.weight_branch not in self.branches:
            return None
        return self._read_weights()

    def require_factor(self, name: str, factor: Array, cure: str) -> None:
        """Refuse a factor on the event weight that holds the generator's weight once more.

        Args:
            name: The factor's branch, or what else the message should call it.
            factor: Its values, as (events,).
            cure: A sentence that tells the user what to do.

        Raises:
            ConfigError: The generator's weight would count twice.
        """
        if not self.simulated:
            return
        if name == self.weight_branch or holds_generator_weight(factor, self.generator_weights):
            raise ConfigError(
                f"{self.origin}: {name} multiplies the generator's weight, but already holds it, "
                f"so that would count twice. {cure}"
            )

    def require_factors(self) -> None:
        """Apply `require_factor` to the `weight_branches` and to the user's array of weights.

        Raises:
            ConfigError: The generator's weight or a correction would count twice.
        """
        if self.settings.is_data:
            if "weights" in self.objects or WHOLE_WEIGHTS in self.objects:
                self.notes.append("These are data, so your weights were not used.")
            return
        if WHOLE_WEIGHTS in self.objects and self.settings.weight_branches:
            raise ConfigError(
                f"{self.origin}: your Weights object is the whole event weight, so weight_branches "
                f"could count twice. Add {self.settings.weight_branches[0]} to the object if it "
                "lacks it, and leave out weight_branches."
            )
        for branch in self.settings.weight_branches:
            cure = "Leave it out of weight_branches, which are for the corrections alone."
            self.require_factor(branch, self.branches.per_event(branch), cure)
        if "weights" in self.objects:
            cure = (
                "Give the corrections alone, without that weight or its sign; or give the whole "
                "weight as coffea's Weights object."
            )
            self.require_factor("your array of weights", self._user_numbers("weights"), cure)

    @functools.cached_property
    def _weights_if_simulated(self) -> Array | None:
        """The file's generator weights, or None for data. What the settings state comes first."""
        if self.settings.is_data:
            return None
        weights = self._read_weights()
        if weights is None and self.settings.is_data is False and self.count:
            raise InputError(
                f"{self.origin}: is given as simulation, but has no generator weights. In "
                "templates, a background that comes from data needs its `transfer_factor`."
            )
        return weights

    def _user_numbers(self, name: str) -> Array:
        """Return one of the user's arrays that holds a number for each event."""
        return numbers(concrete(self.objects[name]), name)

    def _user_factors(self, name: str, branch_names: tuple[str, ...]) -> list[Array]:
        """Read these branches, and then the user's array of this name if there is one."""
        factors = [self.branches.per_event(branch) for branch in branch_names]
        if name in self.objects:
            factors.append(self._user_numbers(name))
        return factors
