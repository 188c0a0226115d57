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
from coffea_pol.zz.ratios import Amplitudes
from coffea_pol.zz.settings import STANDARD_WEIGHTS, ZZSettings


@dataclass(frozen=True)
class OwnPartons:
    """The Born ratios when `parton` comes along +z, and its antiparticle along −z."""

    parton: Array

    def covers(self, features: Mapping[str, Array]) -> Array:
        return Amplitudes("lo").covers(features)

    def __call__(self, features: Mapping[str, Array], chosen: Array) -> dict[str, Array]:
        parton = self.parton[chosen]
        left, right = (np.array(c)[np.abs(parton) - 1] for c in (QUARK_LEFT, QUARK_RIGHT))
        coefficients = spin_density.born_coefficients(
            features["m4l_on_shell"][chosen],
            features["cos_theta"][chosen],
            np.where(parton > 0, left, right),
            np.where(parton > 0, right, left),
        )
        decays = (np.array([features[name][chosen] for name in d]) for d in (DECAY_1, DECAY_2))
        states, unpolarised = spin_density.squared_amplitudes(coefficients, *decays)
        return dict(zip(STATES, states / unpolarised, strict=True))


def is_quark_pair(partons: Array) -> Array:
    first, second = partons.T
    return (first == -second) & (first != 0) & (np.abs(first) <= len(QUARK_LEFT))


@dataclass(frozen=True)
class GivenRatios:
    """Another program's ratios. They are neither clipped nor limited to a range of events."""

    ratios: Mapping[str, Array]

    def covers(self, features: Mapping[str, Array]) -> Array:
        return np.ones(len(features["m4l"]), bool)

    def __call__(self, features: Mapping[str, Array], chosen: Array) -> dict[str, Array]:
        return {name: values[chosen] for name, values in self.ratios.items()}


def has_weights(branches: Branches, settings: ZZSettings) -> bool:
    return bool(settings.label_weights) or STANDARD_WEIGHTS["LL"] in branches


def _weight(branches: Branches, source: str | float) -> Array:
    return branches.column(source) if isinstance(source, str) else np.full(branches.count, source)


def ratios_of_weights(branches: Branches, settings: ZZSettings) -> dict[str, Array]:
    """w_state / w_UU at each scale. `UU_ab` is the varied unpolarised weight over the nominal."""
    for name in () if settings.label_weights else ("UU", "LL"):
        if STANDARD_WEIGHTS[name] not in branches:
            advice = "Say with label_weights which weights are UU, LL and so on."
            raise branches.missing(STANDARD_WEIGHTS[name], advice)
    sources = settings.label_weights or {
        name: branch for name, branch in STANDARD_WEIGHTS.items() if branch in branches
    }
    weights = {name: _weight(branches, source) for name, source in sources.items()}
    ratios = {}
    for name, weight in weights.items():
        whole = "UU" if name.startswith("UU") else f"UU{name[2:]}"
        if whole not in weights:
            raise InputError(f"{branches.origin}: the weight {name} needs the weight {whole}")
        if name != "UU":
            with np.errstate(all="ignore"):
                ratios[name] = weight / weights[whole]
    return ratios
