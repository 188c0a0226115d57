"""Direct simulations of the polarised states: POWHEG's `.top` and `.dat` files, or a JSON."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.core.limits import REFERENCE_BINS, REFERENCE_BYTES
from coffea_pol.diboson.constants import STATES
from coffea_pol.inputs.event_text import parse_numbers
from coffea_pol.physics.moments import Measured
from coffea_pol.storage.text import read_text

# Our name of each observable, by its names in POWHEG and in the JSON.
_OBSERVABLES = {
    **dict.fromkeys(("cthep", "cos_theta_star_ep"), "cos_theta_star_1"),
    **dict.fromkeys(("ptep", "pt_ep"), "pt_l1plus"),
    **dict.fromkeys(("yep", "y_ep"), "y_l1plus"),
    **dict.fromkeys(("dphiee", "dphi_ee"), "dphi_pair_1"),
    **dict.fromkeys(("pt4l", "pt_4l"), "pt4l"),
    **dict.fromkeys(("m4l", "m_4l"), "m4l"),
}
# The column of the lower edge, and femtobarns in the file's unit.
_FORMATS = {".top": (0, 1e3), ".dat": (1, 1.0)}
_HEADER = re.compile(r"^[ \t]*#[ \t]*(\S*).*$", re.MULTILINE)
# A number with an exponent, and then the end of the file before the next one's exponent is whole.
_CUT_NUMBER = re.compile(r"[DEe][+-]\d\d+[ \t]+[-\d.]+([DEe][+-]?\d?)?\Z")


@dataclass(frozen=True)
class DirectSimulation:
    """One polarised state, simulated directly.

    Attributes:
        cross_section: In fb.
        edges: The bin edges of each observable.
        histograms: Each observable's histogram, in fb per bin.
    """

    cross_section: Measured
    edges: dict[str, Array]
    histograms: dict[str, Measured]


# The direct simulation of each state.
Reference = dict[str, DirectSimulation]


def _per_bin(edges: Array, density: Array, error: Array, origin: str) -> Measured:
    """Check a density, and turn it into the content of each bin."""
    if len(density) > REFERENCE_BINS:
        raise InputError(f"{origin}: has more than {REFERENCE_BINS:,} bins, the most supported")
    if not (np.isfinite([density, error]).all() and (np.diff(edges) > 0).all()):
        raise InputError(f"{origin}: its bins must rise, and its values be finite")
    return Measured(density, error).scaled(np.diff(edges))


def _powheg_histogram(body: str, first_column: int, origin: str) -> tuple[Array, Measured]:
    """Parse the rows under one header, and return the edges and the content of each bin."""
    lines = [line for line in body.splitlines() if line.strip()]
    rows = [parse_numbers(line.encode(), origin) for line in lines[: REFERENCE_BINS + 1]]
    if len({len(row) for row in rows}) != 1 or len(rows[0]) < first_column + 4:
        raise InputError(f"{origin}: every row needs its edges, a value and an error")
    low, high, density, error = np.array(rows).T[first_column : first_column + 4]
    if not np.allclose(low[1:], high[:-1]):
        raise InputError(f"{origin}: its bins do not follow one another")
    edges = np.append(low, high[-1])
    return edges, _per_bin(edges, density, error, origin)


def _read_powheg(path: Path) -> DirectSimulation:
    """Read one state's `.top` or `.dat` file."""
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"{path}: a state's histograms must be a .top (pb) or .dat (fb) file")
    first_column, femtobarns = _FORMATS[path.suffix.lower()]
    text = read_text(path, REFERENCE_BYTES)
    if _CUT_NUMBER.search(text[-200:]):
        raise InputError(f"{path}: is cut short within its last number")
    _, *pieces = _HEADER.split(text)
    edges = {}
    histograms = {}
    for header, body in zip(pieces[::2], pieces[1::2], strict=True):
        name = "total" if header == "totxsec" else _OBSERVABLES.get(header)
        if not name:
            continue
        origin = f"{path}: histogram {header}"
        if name in edges:
            raise InputError(f"{origin} is there twice. Give one file for each state.")
        edges[name], contents = _powheg_histogram(body, first_column, origin)
        histograms[name] = contents.scaled(femtobarns)
    cos_edges = edges.get("cos_theta_star_1")
    if "total" in histograms:
        del edges["total"]
        whole = histograms.pop("total")
    elif cos_edges is not None and np.allclose(cos_edges[[0, -1]], [-1, 1]):
        whole = histograms["cos_theta_star_1"]
    else:
        raise InputError(f"{path}: has neither totxsec nor a whole cthep, so no cross section")
    cross_section = whole.merged(np.array([0, len(whole.value)]))
    return DirectSimulation(cross_section=cross_section, edges=edges, histograms=histograms)


def _json_state(entry: Mapping[str, Any], origin: str) -> DirectSimulation:
    """Convert one state's entry in a JSON reference."""
    cross_section = Measured(
        np.array([entry["sigma_fb"]], float), np.array([entry["sigma_error_fb"]], float)
    )
    edges = {}
    histograms = {}
    for key, histogram in entry.get("histograms", {}).items():
        if name := _OBSERVABLES.get(key):
            edges[name] = np.array(histogram["edges"], float)
            density = np.array(histogram["values"], float)
            error = np.array(histogram["errors"], float)
            histograms[name] = _per_bin(edges[name], density, error, f"{origin} {key}")
    return DirectSimulation(cross_section=cross_section, edges=edges, histograms=histograms)


def _read_json(path: Path, order: str) -> Reference:
    """Read every state of one order."""
    text = read_text(path, REFERENCE_BYTES)
    try:
        orders = json.loads(text)["orders"]
        if order not in orders:
            raise ConfigError(
                f"{path}: has no order {order!r}. Set order to one of {', '.join(orders)}."
            )
        entries = orders[order]
        return {state: _json_state(entry, f"{path}: {state}") for state, entry in entries.items()}
    except (ConfigError, InputError):
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: is not a JSON of direct simulations ({error!r})") from None


def _require_same_bins(states: Reference, origin: str) -> None:
    """Refuse a reference in which a state cannot be divided by the unpolarised one."""
    if "UU" not in states:
        raise InputError(f"{origin}: the reference needs the unpolarised state UU")
    for state, direct in states.items():
        for name, edges in direct.edges.items():
            unpolarised = states["UU"].edges.get(name, np.empty(0))
            if len(edges) != len(unpolarised) or not np.allclose(edges, unpolarised):
                raise InputError(f"{origin}: {state} and UU do not have the same bins in {name}")


def _summed(first: DirectSimulation, second: DirectSimulation) -> DirectSimulation:
    """Add two states, in the observables that both have."""
    histograms = {
        name: histogram.plus(second.histograms[name])
        for name, histogram in first.histograms.items()
        if name in second.histograms
    }
    cross_section = first.cross_section.plus(second.cross_section)
    return DirectSimulation(cross_section=cross_section, edges=first.edges, histograms=histograms)


def read_reference(source: Path | Mapping[str, Path], order: str) -> Reference:
    """Read the `order` of a JSON file, or one histogram file for each state, and add LT+TL."""
    if isinstance(source, Path):
        states = _read_json(source, order)
        origin = str(source)
    else:
        if unknown := set(source) - {"UU", *STATES}:
            raise ConfigError(f"reference: {min(unknown)!r} is not UU, LL, LT, TL or TT")
        states = {state: _read_powheg(path) for state, path in source.items()}
        origin = ", ".join(map(str, source.values()))
    _require_same_bins(states, origin)
    if "LT" in states and "TL" in states:
        states["LT+TL"] = _summed(states["LT"], states["TL"])
    return states
