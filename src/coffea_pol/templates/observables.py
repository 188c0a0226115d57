"""The values of selected events by name: an observable, a hook's column or a branch."""

import re
from collections.abc import Sequence

import numpy as np

from coffea_pol.core.analysis import Reconstruction
from coffea_pol.core.arrays import Array
from coffea_pol.core.config import nearest
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.inputs.source import Source

_ABSOLUTE = re.compile(r"abs\((.+)\)")


def values_of(
    name: str, source: Source, reconstruction: Reconstruction, observable_names: Sequence[str]
) -> Array:
    """Return a column's value for each selected event. `abs(NAME)` gives its size."""
    if inner := _ABSOLUTE.fullmatch(name):
        return np.abs(values_of(inner[1].strip(), source, reconstruction, observable_names))
    if name in observable_names:
        values = reconstruction.observable(name)
        if values is None:
            raise ConfigError(f"the observable {name} needs outputs that this model does not give")
        return values
    try:
        return source.column(name)[reconstruction.cutflow.alive]
    except InputError as error:
        if near := nearest(name, observable_names, cutoff=0.7):
            raise ConfigError(f"there is no observable {name}; did you mean {near[0]}?") from error
        raise
