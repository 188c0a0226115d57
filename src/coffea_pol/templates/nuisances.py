"""From each sample's changes under the variations to the nuisances of the fit."""

from collections.abc import Mapping

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.templates.names import identifier

_PDF_VARIANCE_KEPT = 0.99
_MOST_PDF_NUISANCES = 5
# Two arrays, for +1 and for −1 standard deviation.
UpDown = tuple[Array, Array]


def envelope(changes: Array) -> UpDown:
    """Find each bin's extremes among the members.

    The largest member says which of the two is `up`, so that a tilt stays a tilt.
    """
    high = np.maximum(changes.max(axis=0), 0)
    low = np.minimum(changes.min(axis=0), 0)
    largest = np.square(changes).sum(axis=(1, 2)).argmax()
    rises = changes[largest] >= 0
    return np.where(rises, high, low), np.where(rises, low, high)


def _members(changes: Mapping[str, Array], kind: str) -> Array:
    """Stack the changes of the members of a `scale` or `pdf` variation."""
    return np.array([change for name, change in changes.items() if name.startswith(f"{kind}/")])


def _pdf_components(
    members: Mapping[str, Array], kind: str, expected: Array
) -> list[dict[str, UpDown]]:
    """Find the few combinations of the members that matter in these bins, for all samples alike."""
    if len({len(changes) for changes in members.values()}) > 1:
        raise ConfigError(f"the samples {' and '.join(members)} have different PDF sets")
    if kind == "replicas":
        members = {
            sample: (changes - changes.mean(axis=0)) / np.sqrt(len(changes) - 1)
            for sample, changes in members.items()
        }
    significance = np.concatenate(list(members.values()), axis=2) / np.sqrt(expected)[:, None]
    directions, sizes, _ = np.linalg.svd(significance.reshape(len(significance), -1), False)
    covered = np.cumsum(sizes**2)
    count = min(np.searchsorted(covered, _PDF_VARIANCE_KEPT * covered[-1]) + 1, _MOST_PDF_NUISANCES)
    components = []
    for direction in directions.T[:count]:
        signed = direction * np.sign(direction[np.abs(direction).argmax()])
        ups = {sample: np.tensordot(signed, changes, 1) for sample, changes in members.items()}
        components.append({sample: (up, -up) for sample, up in ups.items()})
    return components


def shape_nuisances(
    changes: Mapping[str, Mapping[str, Array]], pdf_kind: str | None, expected: Array
) -> dict[str, dict[str, UpDown]]:
    """Turn changes by sample and variation into changes by nuisance and sample.

    Each change has the shape (bins, the sample's templates).
    """
    nuisances: dict[str, dict[str, UpDown]] = {}
    pdf_members = {}
    for sample, by_variation in changes.items():
        if len(scales := _members(by_variation, "scale")):
            nuisances[identifier(f"scale_{sample}")] = {sample: envelope(scales)}
        if len(members := _members(by_variation, "pdf")):
            pdf_members[sample] = members
        for variation, up in by_variation.items():
            if variation.endswith("/up"):
                stem = variation.removesuffix("/up")
                down = by_variation.get(f"{stem}/down", -up)
                name = identifier(stem.split("/", 1)[-1])
                nuisances.setdefault(name, {})[sample] = up, down
    if pdf_kind and pdf_members:
        components = _pdf_components(pdf_members, pdf_kind, expected)
        nuisances |= {f"pdf_{n}": component for n, component in enumerate(components, 1)}
    return nuisances
