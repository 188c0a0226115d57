"""The values of selected events by name: a ratio, a feature, a hook's column or a branch."""

import re

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.config import nearest
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.inputs.source import Source
from coffea_pol.zz.analysis import Scored
from coffea_pol.zz.constants import STATES
from coffea_pol.zz.observables import FEATURE_NAMES

_RATIOS = {
    **{f"r_{name}": (name,) for name in (*STATES, "interference")},
    "r_mixed": ("LT", "TL"),
}
_SHARES = {"LL_share": (("LL",), STATES), "mixed_share": (("LT", "TL"), ("LT", "TL", "TT"))}
_OURS = (*_RATIOS, *_SHARES, "channel", *FEATURE_NAMES)
_ABSOLUTE = re.compile(r"abs\((.+)\)")


def _ratio(selected: Scored, *states: str) -> Array:
    if missing := [state for state in states if state not in selected.columns.values]:
        raise ConfigError(f"the observable needs r_{missing[0]}, which this model does not give")
    return np.sum([selected.columns.values[state] for state in states], axis=0, dtype=float)


def values_of(name: str, source: Source, selected: Scored) -> Array:
    if inner := _ABSOLUTE.fullmatch(name):
        return np.abs(values_of(inner[1].strip(), source, selected))
    if name in _RATIOS:
        return _ratio(selected, *_RATIOS[name])
    if name in _SHARES:
        part, whole = _SHARES[name]
        with np.errstate(all="ignore"):
            return _ratio(selected, *part) / _ratio(selected, *whole)
    if name == "channel":
        return selected.columns.values[name].astype(float)
    if name in FEATURE_NAMES:
        return selected.features[name][selected.rows]
    try:
        return source.column(name)[selected.columns.good]
    except InputError as error:
        near = nearest(name, _OURS, cutoff=0.7)
        if near:
            raise ConfigError(f"there is no observable {name}; did you mean {near[0]}?") from error
        raise
