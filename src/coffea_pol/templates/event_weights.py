"""The corrections and the variations that are factors on each event's weight."""

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.inputs.branches import flat_numbers, numbers
from coffea_pol.inputs.source import Source
from coffea_pol.templates.values import Factor
from coffea_pol.templates.variations import ScaleWeights

SCALE_BRANCH = "LHEScaleWeight"
PDF_BRANCH = "LHEPdfWeight"
# μ_F runs fastest. These leave out the nominal, which 8 entries lack, and the two opposite changes.
_SEVEN_POINT = {9: [0, 1, 3, 5, 7, 8], 8: [0, 1, 3, 4, 6, 7]}
# For each length: whether the central member comes first, and whether two of α_s come last.
_PDF_LAYOUTS = {
    **dict.fromkeys((33, 43, 103), (True, True)),
    **dict.fromkeys((31, 41, 101), (True, False)),
    102: (False, True),
    100: (False, False),
}


def column_or_number(source: Source, factor: Factor) -> Array:
    """Return a column, or a number repeated for every event."""
    return source.column(factor) if isinstance(factor, str) else np.full(source.count, factor)


def factor_of(source: Source, factor: Factor) -> Array:
    """Return a factor on the event weight. A column must not hold the generator's weight."""
    values = column_or_number(source, factor)
    if isinstance(factor, str):
        source.require_factor(factor, values, "Give it as a ratio to the nominal weight.")
    return values


def k_factor_of(source: Source, factor: Factor) -> Array:
    """Return a correction of the theory, which every event needs, selected or not."""
    values = factor_of(source, factor)
    if not np.isfinite(values).all():
        raise InputError(
            f"{source.origin}: the k-factor {factor} is not finite. It enters the fiducial cross "
            "sections, so give it a value in every event, selected or not."
        )
    return values


def variations_of_hook(source: Source) -> dict[str, dict[str, str]]:
    """List the variations of the hook's coffea `Weights`, with coffea's name for each side."""
    by_name: dict[str, dict[str, str]] = {}
    if source.user_weights is None or source.settings.is_data:
        return by_name
    for modifier in sorted(source.user_weights.variations):
        for side, ending in (("up", "Up"), ("down", "Down")):
            if modifier.endswith(ending):
                by_name.setdefault(modifier.removesuffix(ending), {})[side] = modifier
    return by_name


def varied_by_hook(source: Source, modifier: str) -> Array:
    """Return the whole event weights under one of those variations."""
    with np.errstate(all="ignore"):
        varied = source.user_weights.weight(modifier)
    return numbers(ak.Array(varied), f"{source.origin}: the weight {modifier}").astype(float)


def _matrix(source: Source, branch: str, lengths: list[int], advice: str) -> Array:
    """Read a list of weights as (events, members). Its length must be one of these."""
    lists = source.branches[branch]
    counts = np.unique(ak.to_numpy(ak.num(lists))).tolist() if lists.ndim == 2 else [1]
    if len(counts) > 1 or (counts and counts[0] not in lengths):
        raise InputError(
            f"{source.origin}: {branch} has {' or '.join(map(str, counts[:3]))} entries, and the "
            f"layouts that are known have {', '.join(map(str, sorted(lengths)))}. {advice}"
        )
    flat = flat_numbers(lists, f"{source.origin}: {branch}")
    return flat.reshape(source.count, counts[0] if counts else lengths[0])


def scale_factors(source: Source, wanted: bool | ScaleWeights | None) -> dict[str, Array]:
    """Return the factors of the members of the scale variation, if there is one."""
    if wanted is False or (wanted is None and SCALE_BRANCH not in source.branches):
        return {}
    if isinstance(wanted, ScaleWeights):
        members = [source.column(name) for name in wanted.members]
        nominal = source.column(wanted.nominal) if wanted.nominal else np.ones(source.count)
    else:
        advice = "Name the members in variations.scale, or set it to false."
        table = _matrix(source, SCALE_BRANCH, list(_SEVEN_POINT), advice).astype(float)
        members = [table[:, index] for index in _SEVEN_POINT[table.shape[1]]]
        nominal = table[:, 4] if table.shape[1] == 9 else np.ones(source.count)
    with np.errstate(all="ignore"):
        return {f"scale/{n}": member / nominal for n, member in enumerate(members)}


def pdf_factors(source: Source) -> dict[str, Array]:
    """Return the factors of the PDF members, and of α_s if the set has those.

    They are relative to the set's own central member, which need not be the sample's PDF.
    """
    table = _matrix(source, PDF_BRANCH, list(_PDF_LAYOUTS), "Leave out variations.pdf.")
    has_central, has_alpha_s = _PDF_LAYOUTS[table.shape[1]]
    members = table[:, has_central : table.shape[1] - 2 * has_alpha_s]
    central = table[:, 0] if has_central else members.mean(axis=1)
    factors = {f"pdf/{n}": member for n, member in enumerate(members.T)}
    if has_alpha_s:
        factors |= {"alpha_s/down": table[:, -2], "alpha_s/up": table[:, -1]}
    with np.errstate(all="ignore"):
        return {name: factor / central for name, factor in factors.items()}
