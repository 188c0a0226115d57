"""Where `GenZZPol` comes from, when not from a model: amplitudes, own partons, or file weights."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.inputs.branches import Branches
from coffea_pol.zz import spin_density
from coffea_pol.zz.constants import QUARK_LEFT, QUARK_RIGHT, STATES
from coffea_pol.zz.observables import DECAY_1, DECAY_2
from coffea_pol.zz.ratios import Amplitudes, stack_features
from coffea_pol.zz.settings import STANDARD_WEIGHTS, ZZSettings


@dataclass(frozen=True)
class OwnPartons:
    """The Born ratios when `parton`, a PDG code, comes along +z, and its antiparticle along −z."""

    parton: Array

    def covers(self, features: Mapping[str, Array]) -> Array:
        """Return a mask of the events that the leading-order amplitudes cover."""
        return Amplitudes("lo").covers(features)

    def __call__(self, features: Mapping[str, Array], chosen: Array) -> dict[str, Array]:
        """Compute each state's ratio for the events where `chosen` is true."""
        parton = self.parton[chosen]
        flavour = np.abs(parton) - 1
        left = np.array(QUARK_LEFT)[flavour]
        right = np.array(QUARK_RIGHT)[flavour]
        # With the antiquark along +z the line is reversed, which swaps its chirality.
        coefficients = spin_density.born_coefficients(
            m4l=features["m4l_on_shell"][chosen],
            cos_theta=features["cos_theta"][chosen],
            left=np.where(parton > 0, left, right),
            right=np.where(parton > 0, right, left),
        )
        decay_1 = stack_features(features, DECAY_1, chosen)
        decay_2 = stack_features(features, DECAY_2, chosen)
        states, unpolarised = spin_density.squared_amplitudes(coefficients, decay_1, decay_2)
        return dict(zip(STATES, states / unpolarised, strict=True))


def is_quark_pair(partons: Array) -> Array:
    """Return which rows of two PDG codes are a quark, up to the b, and its own antiquark."""
    first, second = partons.T
    return (first == -second) & (first != 0) & (np.abs(first) <= len(QUARK_LEFT))


@dataclass(frozen=True)
class GivenRatios:
    """Another program's ratios. They are neither clipped nor limited to a range of events."""

    ratios: Mapping[str, Array]

    def covers(self, features: Mapping[str, Array]) -> Array:
        """Return a mask of all the events."""
        return np.ones(len(features["m4l"]), bool)

    def __call__(self, features: Mapping[str, Array], chosen: Array) -> dict[str, Array]:
        """Return each ratio for the events where `chosen` is true."""
        return {name: values[chosen] for name, values in self.ratios.items()}


def has_weights(branches: Branches, settings: ZZSettings) -> bool:
    """Tell whether polarised weights are named in the settings or stored in the file."""
    return bool(settings.label_weights) or STANDARD_WEIGHTS["LL"] in branches


def _weight(branches: Branches, source: str | float) -> Array:
    """Read the branch of this name, or repeat this constant for every event."""
    return branches.column(source) if isinstance(source, str) else np.full(branches.count, source)


def _weight_sources(branches: Branches, settings: ZZSettings) -> Mapping[str, str | float]:
    """Return each weight's branch or constant: as the user named them, or the standard ones."""
    if settings.label_weights:
        return settings.label_weights
    for name in ("UU", "LL"):
        if STANDARD_WEIGHTS[name] not in branches:
            advice = "Say with label_weights which weights are UU, LL and so on."
            raise branches.missing(STANDARD_WEIGHTS[name], advice)
    return {name: branch for name, branch in STANDARD_WEIGHTS.items() if branch in branches}


def ratios_of_weights(branches: Branches, settings: ZZSettings) -> dict[str, Array]:
    """Compute w_state / w_UU at each scale, from the file's polarised weights.

    `UU_ab` is the varied unpolarised weight over the nominal one.
    """
    sources = _weight_sources(branches, settings)
    weights = {name: _weight(branches, source) for name, source in sources.items()}
    ratios = {}
    for name, weight in weights.items():
        scale_suffix = name[2:]
        denominator = "UU" if name.startswith("UU") else f"UU{scale_suffix}"
        if denominator not in weights:
            raise InputError(f"{branches.origin}: the weight {name} needs the weight {denominator}")
        if name != "UU":
            with np.errstate(all="ignore"):
                ratios[name] = weight / weights[denominator]
    return ratios
