"""Direct simulations of the polarised states: POWHEG's `.top` and `.dat` files, or a JSON."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.core.limits import REFERENCE_BINS, REFERENCE_BYTES
from coffea_pol.inputs.event_text import parse_numbers
from coffea_pol.physics.moments import Measured
from coffea_pol.storage.text import read_text
from coffea_pol.zz.constants import STATES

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
class Direct:
    """One state. Cross sections are in fb, and histograms in fb per bin."""

    cross_section: Measured
    edges: dict[str, Array]
    histograms: dict[str, Measured]


Reference = dict[str, Direct]


def _per_bin(edges: Array, density: Array, error: Array, where: str) -> Measured:
    if len(density) > REFERENCE_BINS:
        raise InputError(f"{where}: has more than {REFERENCE_BINS:,} bins, the most supported")
    if not (np.isfinite([density, error]).all() and (np.diff(edges) > 0).all()):
        raise InputError(f"{where}: its bins must rise, and its values be finite")
    return Measured(density, error).scaled(np.diff(edges))


def _read_powheg(path: Path) -> Direct:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"{path}: a state's histograms must be a .top (pb) or .dat (fb) file")
    first, femtobarns = _FORMATS[path.suffix.lower()]
    if _CUT_NUMBER.search((text := read_text(path, REFERENCE_BYTES))[-200:]):
        raise InputError(f"{path}: is cut short within its last number")
    _, *pieces = _HEADER.split(text)
    edges, histograms = {}, {}
    for theirs, body in zip(pieces[::2], pieces[1::2], strict=True):
        if not (name := "total" if theirs == "totxsec" else _OBSERVABLES.get(theirs)):
            continue
        where = f"{path}: histogram {theirs}"
        lines = [line for line in body.splitlines() if line.strip()][: REFERENCE_BINS + 1]
        rows = [parse_numbers(line.encode(), where) for line in lines]
        if name in edges:
            raise InputError(f"{where} is there twice. Give one file for each state.")
        if len({len(row) for row in rows}) != 1 or len(rows[0]) < first + 4:
            raise InputError(f"{where}: every row needs its edges, a value and an error")
        low, high, density, error = np.array(rows).T[first : first + 4]
        if not np.allclose(low[1:], high[:-1]):
            raise InputError(f"{where}: its bins do not follow one another")
        edges[name] = np.append(low, high[-1])
        histograms[name] = _per_bin(edges[name], density, error, where).scaled(femtobarns)
    whole = "total" if "total" in edges else "cos_theta_star_1"
    if whole not in edges or (whole != "total" and not np.allclose(edges[whole][[0, -1]], [-1, 1])):
        raise InputError(f"{path}: has neither totxsec nor a whole cthep, so no cross section")
    total = histograms[whole].merged(np.array([0, len(edges[whole]) - 1]))
    edges.pop("total", None)
    return Direct(total, edges, {name: histograms[name] for name in edges})


def _read_json(path: Path, order: str) -> Reference:
    text, states = read_text(path, REFERENCE_BYTES), {}
    try:
        orders = json.loads(text)["orders"]
        if order not in orders:
            raise ConfigError(
                f"{path}: has no order {order!r}. Set order to one of {', '.join(orders)}."
            )
        for state, entry in orders[order].items():
            total = Measured(*np.array([[entry["sigma_fb"]], [entry["sigma_error_fb"]]], float))
            states[state] = direct = Direct(total, {}, {})
            for theirs in filter(_OBSERVABLES.__contains__, entry.get("histograms", {})):
                name, found = _OBSERVABLES[theirs], entry["histograms"][theirs]
                edges, *density = (np.array(found[k], float) for k in ("edges", "values", "errors"))
                direct.edges[name], where = edges, f"{path}: {state} {theirs}"
                direct.histograms[name] = _per_bin(edges, density[0], density[1], where)
    except (ConfigError, InputError):
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: is not a JSON of direct simulations ({error!r})") from None
    return states


def read_reference(source: Path | Mapping[str, Path], order: str) -> Reference:
    """From the `order` of a JSON file, or from one histogram file for each state. Adds LT+TL."""
    if isinstance(source, Path):
        states, origin = _read_json(source, order), str(source)
    else:
        if unknown := set(source) - {"UU", *STATES}:
            raise ConfigError(f"reference: {min(unknown)!r} is not UU, LL, LT, TL or TT")
        states = {state: _read_powheg(path) for state, path in source.items()}
        origin = ", ".join(map(str, source.values()))
    if "UU" not in states:
        raise InputError(f"{origin}: the reference needs the unpolarised state UU")
    for state, direct in states.items():
        for name, edges in direct.edges.items():
            theirs = states["UU"].edges.get(name, np.empty(0))
            if len(edges) != len(theirs) or not np.allclose(edges, theirs):
                raise InputError(f"{origin}: {state} and UU do not have the same bins in {name}")
    if "LT" in states and "TL" in states:
        lt, tl = states["LT"], states["TL"]
        sums = {k: h.plus(tl.histograms[k]) for k, h in lt.histograms.items() if k in tl.edges}
        states["LT+TL"] = Direct(lt.cross_section.plus(tl.cross_section), lt.edges, sums)
    return states
