"""From the templates' changes under the variations to the nuisances of the fit."""

from collections.abc import Mapping

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.templates.names import identifier

_PDF_VARIANCE_KEPT = 0.99
_MOST_PDF_NUISANCES = 5
# Two arrays, for +1 and for −1 standard deviation.
UpDown = tuple[Array, Array]


def envelope(changes: Array, is_fitted: Array) -> UpDown:
    """Find each bin's extremes among the members, which are (members, bins, templates).

    The member that is largest in the fit's bins says which of the two is `up`, so that a tilt stays
    a tilt.
    """
    high = np.maximum(changes.max(axis=0), 0)
    low = np.minimum(changes.min(axis=0), 0)
    largest = np.square(changes[:, is_fitted]).sum(axis=(1, 2)).argmax()
    rises = changes[largest] >= 0
    return np.where(rises, high, low), np.where(rises, low, high)


def _pdf_components(members: Array, kind: str, expected: Array, is_fitted: Array) -> list[UpDown]:
    """Find the few combinations of the members that matter in the fit's bins."""
    if kind == "replicas":
        members = (members - members.mean(axis=0)) / np.sqrt(len(members) - 1)
    significance = members[:, is_fitted] / np.sqrt(expected[is_fitted])[:, None]
    directions, sizes, _ = np.linalg.svd(significance.reshape(len(members), -1), False)
    covered = np.cumsum(sizes**2)
    count = min(np.searchsorted(covered, _PDF_VARIANCE_KEPT * covered[-1]) + 1, _MOST_PDF_NUISANCES)
    components = []
    for direction in directions.T[:count]:
        signed = direction * np.sign(direction[np.abs(direction).argmax()])
        up = np.tensordot(signed, members, 1)
        components.append((up, -up))
    return components


def shape_nuisances(
    changes: Mapping[str, Array], pdf_kind: str | None, expected: Array, is_fitted: Array
) -> dict[str, UpDown]:
    """Turn changes by variation, each of shape (bins, templates), into changes by nuisance.

    A variation's key is `pdf/MEMBER`, `scale/SAMPLE/MEMBER`, or ends in `/up` or `/down`.
    """
    by_stem: dict[str, dict[str, Array]] = {}
    for key, change in changes.items():
        stem, _, last = key.rpartition("/")
        by_stem.setdefault(stem, {})[last] = change
    nuisances: dict[str, UpDown] = {}

    def add(name: str, up_and_down: UpDown) -> None:
        if identifier(name) in nuisances:
            raise ConfigError(f"two variations have the name {name}. Rename one.")
        nuisances[identifier(name)] = up_and_down

    for stem, members in by_stem.items():
        table, _, name = stem.partition("/")
        if table == "scale":
            add(f"scale_{name}", envelope(np.array([*members.values()]), is_fitted))
        elif table == "pdf" and pdf_kind:
            stacked = np.array([*members.values()])
            for number, sides in enumerate(_pdf_components(stacked, pdf_kind, expected, is_fitted)):
                add(f"pdf_{number + 1}", sides)
        else:
            up = members["up"] if "up" in members else -members["down"]
            add(name or table, (up, members.get("down", -up)))
    return nuisances
