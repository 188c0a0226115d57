"""Two sources of the ratios beside the models and the amplitudes: own partons, and file weights."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.diboson import spin_density
from coffea_pol.diboson.constants import STATES
from coffea_pol.diboson.features import stack_features
from coffea_pol.diboson.pair import BosonPair
from coffea_pol.diboson.production import born_of_partons
from coffea_pol.diboson.ratios import Amplitudes
from coffea_pol.diboson.settings import STANDARD_WEIGHTS, PairSettings
from coffea_pol.inputs.branches import Branches
from coffea_pol.inputs.record import BOTTOM


@dataclass(frozen=True)
class OwnPartons:
    """The Born ratios when the quark or antiquark `parton`, a PDG code, comes along +z."""

    pair: BosonPair
    parton: Array

    def covers(self, features: Mapping[str, Array]) -> Array:
        """Return a mask of the events that the leading-order amplitudes cover."""
        return Amplitudes(self.pair, "lo").covers(features)

    def __call__(self, features: Mapping[str, Array], chosen: Array) -> dict[str, Array]:
        """Compute each state's ratio for the events where `chosen` is true."""
        pair = self.pair
        parton = self.parton[chosen]
        # The ratios are alike in all generations, so the first stands for any CKM element.
        of_first_generation = np.sign(parton) * (2 - parton % 2)
        mass = features[pair.names.on_shell_mass][chosen]
        cos_theta = features["cos_theta"][chosen]
        charge = features["charge"][chosen] if pair.is_charged else np.zeros(len(mass))
        coefficients = born_of_partons(pair, mass, cos_theta, charge, of_first_generation)
        decay_1 = stack_features(features, pair.names.decay_1, chosen)
        decay_2 = stack_features(features, pair.names.decay_2, chosen)
        states, unpolarised = spin_density.squared_amplitudes(
            coefficients, decay_1, decay_2, pair.asymmetries(charge)
        )
        return dict(zip(STATES, states / unpolarised, strict=True))


def is_quark_pair(partons: Array, charge: Array | int) -> Array:
    """Mark the rows of two PDG codes that are a quark and an antiquark with this total charge.

    Neither is a top, and a neutral pair has one flavour.
    """
    first, second = partons.T
    is_light = (np.abs(partons) <= BOTTOM).all(axis=1)
    thirds = (np.sign(partons) * np.where(partons % 2, -1, 2)).sum(axis=1)
    has_charge = np.where(charge, thirds == 3 * charge, first == -second)
    return (first * second < 0) & is_light & has_charge


@dataclass(frozen=True)
class GivenRatios:
    """Another program's ratios. They are neither clipped nor limited to a range of events."""

    ratios: Mapping[str, Array]

    def covers(self, features: Mapping[str, Array]) -> Array:
        """Return a mask of all the events."""
        return np.ones(len(features["sqrt_s"]), bool)

    def __call__(self, features: Mapping[str, Array], chosen: Array) -> dict[str, Array]:
        """Return each ratio for the events where `chosen` is true."""
        return {name: values[chosen] for name, values in self.ratios.items()}


def has_weights(branches: Branches, settings: PairSettings) -> bool:
    """Tell whether polarised weights are named in the settings or stored in the file."""
    return bool(settings.label_weights) or STANDARD_WEIGHTS["LL"] in branches


def _weight(branches: Branches, source: str | float) -> Array:
    """Read the branch of this name, or repeat this constant for every event."""
    return branches.column(source) if isinstance(source, str) else np.full(branches.count, source)


def _weight_sources(branches: Branches, settings: PairSettings) -> Mapping[str, str | float]:
    """Return each weight's branch or constant: as the user named them, or the standard ones."""
    if settings.label_weights:
        return settings.label_weights
    for name in ("UU", "LL"):
        if STANDARD_WEIGHTS[name] not in branches:
            advice = "Say with label_weights which weights are UU, LL and so on."
            raise branches.missing(STANDARD_WEIGHTS[name], advice)
    return {name: branch for name, branch in STANDARD_WEIGHTS.items() if branch in branches}


def ratios_of_weights(branches: Branches, settings: PairSettings) -> dict[str, Array]:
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
