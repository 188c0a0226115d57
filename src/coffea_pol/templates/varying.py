"""The events of every template in one era, under each variation."""

from collections.abc import Mapping, Sequence

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.templates.assembling import EraSums
from coffea_pol.templates.coefficients import keeping_coefficients
from coffea_pol.templates.config import TemplateConfig
from coffea_pol.templates.names import norm_name, qualified
from coffea_pol.templates.parts import SignalPart
from coffea_pol.templates.spec import NOMINAL
from coffea_pol.templates.states import Grouping
from coffea_pol.templates.sums import add_by_variation, under, variation_names


def yields_by_variation(
    config: TemplateConfig, parts: Sequence[SignalPart], era: EraSums
) -> dict[str, Array]:
    """Tabulate the signals' parts and then the backgrounds, as (bins, templates), by variation."""
    grouping = config.grouping
    signals = {}
    fiducial = []
    for name, signal in era.signals.items():
        uncertainty = config.all_signals[name].uncertainty
        signals[name] = _with_rate(_with_own_scale(signal.sums, name), name, uncertainty)
        fiducial.append(_with_rate(_with_own_scale(signal.fiducial, name), name, uncertainty))
    backgrounds = [_with_own_scale(each.sums, name) for name, each in era.backgrounds.items()]
    cross_sections = add_by_variation(fiducial)
    _require_cross_sections(config, cross_sections[NOMINAL][:, 0], era.name)

    yields = {}
    for key in variation_names([*signals.values(), *backgrounds]):
        nominal = cross_sections[NOMINAL]
        mixing = keeping_coefficients(config.templating, nominal, under(cross_sections, key))
        varied = under(cross_sections, key) @ mixing
        factors = _keeping_cross_sections(grouping, nominal[:, 0], varied[:, 0], key)
        grouped = {
            name: under(each, key) @ mixing @ grouping.matrix for name, each in signals.items()
        }
        columns = []
        for part in parts:
            place = part.bin_index, grouping.names.index(part.component)
            events = grouped[part.signal][place[0], :, place[1]]
            columns.append(part.share * factors[place] * events)
        columns += [under(sums, key)[0, :, 0] for sums in backgrounds]
        yields[key] = np.column_stack(columns)
    return yields


def _with_own_scale(by_variation: Mapping[str, Array], sample: str) -> dict[str, Array]:
    """Name the members of the scale variation for their sample, which has its own nuisance."""
    return {
        key.replace("scale/", f"scale/{sample}/", 1) if key.startswith("scale/") else key: sums
        for key, sums in by_variation.items()
    }


def _with_rate(
    by_variation: dict[str, Array], signal: str, uncertainty: float | None
) -> dict[str, Array]:
    """Add the variation of a signal's rate, which is one of the theory."""
    if not uncertainty:
        return by_variation
    stem = f"rate/{norm_name(signal)}"
    nominal = by_variation[NOMINAL]
    factor = 1 + uncertainty
    return by_variation | {f"{stem}/up": nominal * factor, f"{stem}/down": nominal / factor}


def _kept_sums(grouping: Grouping, fiducial: Array) -> Array:
    """Give each template the cross section that a theory variation is to leave as it is.

    The fixed and the signed components are too small for their own ratio, and follow the whole.
    """
    whole = np.eye(len(grouping.categories))[:, -1:]
    return fiducial @ np.where(grouping.is_positive_state, grouping.matrix, whole)


def _require_cross_sections(config: TemplateConfig, fiducial: Array, era: str | None) -> None:
    kept = _kept_sums(config.grouping, fiducial)
    for name, in_bin in zip(config.bin_names, kept, strict=True):
        if not (in_bin > 0).all():
            title = qualified("the signal", name, era)
            raise ConfigError(
                f"{title} has no cross section inside the fiducial cuts. Check those cuts, and "
                "that its files are of the analysis's process."
            )


def _keeping_cross_sections(grouping: Grouping, nominal: Array, varied: Array, key: str) -> Array:
    """Compute the factors, (generator-level bins, templates), that undo a change of cross section.

    A strength thus means one fiducial cross section, of all signals together, under every nuisance.
    """
    cross_sections = _kept_sums(grouping, varied)
    # Dividing by a negative cross section would hide the mistake.
    if not (cross_sections > 0).all():
        raise ConfigError(
            f"the variation {key.partition('/')[2] or key} gives a state of the signal a fiducial "
            "cross section that is negative or zero. Correct its weights, which must be factors on "
            "the nominal weight, or leave it out."
        )
    factors = _kept_sums(grouping, nominal) / cross_sections
    # A variation of other states leaves a component alone, although it changes the whole.
    is_untouched = varied @ grouping.matrix == nominal @ grouping.matrix
    is_there = nominal @ grouping.matrix != 0
    return np.where(is_untouched & is_there, 1, factors)
