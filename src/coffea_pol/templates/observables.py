"""The values of events by name: an observable, a hook's column or a branch."""

import contextlib
import re
from collections.abc import Iterator, Sequence

import numpy as np

from coffea_pol.core.analysis import AnyAnalysis, Reconstruction
from coffea_pol.core.arrays import Array
from coffea_pol.core.config import nearest
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.inputs.source import Source

_ABSOLUTE = re.compile(r"abs\((.+)\)")


def unsigned(name: str) -> str:
    """Return a column's name without the `abs()` around it, if it has that."""
    inner = _ABSOLUTE.fullmatch(name)
    return inner[1].strip() if inner else name


def generator_values_of(name: str, source: Source, analysis: AnyAnalysis) -> Array:
    """Return a generator-level feature, or a column of the user's, for every event."""
    if name != unsigned(name):
        return np.abs(generator_values_of(unsigned(name), source, analysis))
    if name in analysis.generator_observable_names:
        return analysis.generator_observables(source, [name])[name]
    if name in analysis.observable_names:
        raise ConfigError(f"generator_bins: {name} is not known at generator level")
    with _suggesting(name, analysis.generator_observable_names):
        return source.column(name)


def values_of(
    name: str, source: Source, reconstruction: Reconstruction, observable_names: Sequence[str]
) -> Array:
    """Return a column's value for each selected event. `abs(NAME)` gives its size."""
    if name != unsigned(name):
        return np.abs(values_of(unsigned(name), source, reconstruction, observable_names))
    if name in observable_names:
        values = reconstruction.observable(name)
        if values is None:
            raise ConfigError(f"the observable {name} needs outputs that this model does not give")
        return values
    with _suggesting(name, observable_names):
        return source.column(name)[reconstruction.cutflow.alive]


@contextlib.contextmanager
def _suggesting(name: str, observable_names: Sequence[str]) -> Iterator[None]:
    """Take a column that cannot be read for a mistyped observable, if it is like one."""
    try:
        yield
    except InputError as error:
        if near := nearest(name, observable_names, cutoff=0.7):
            raise ConfigError(f"there is no observable {name}; did you mean {near[0]}?") from error
        raise
