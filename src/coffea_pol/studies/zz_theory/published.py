"""The polarised predictions of arXiv:2505.09686, as `zz_higher_orders.json` holds them."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.physics.moments import Measured

GROUPS = ("LL", "LT+TL", "TT")
# For each correction, the prediction that has it and the one that it corrects.
ORDERS = {"nnlo_qcd": ("NNLO QCD", "NLO QCD"), "electroweak": ("NLO EW", "LO")}
# Our features, and the file's names for them.
OBSERVABLES = {
    "m4l": "m4l",
    "pt4l": "pt4l",
    "m_z1": "mee",
    "pt_z1": "ptee",
    "pt_l1plus": "ptep",
    "y_l1plus": "yep",
    "dphi_pair_1": "dphiee",
    "cos_theta_star_1": "cthep",
}


class Predictions:
    """The cross sections of each order and state. The states' runs are independent."""

    def __init__(self, data: Path) -> None:
        """Read them from the folder of test data."""
        self._path = data / "reference/zz_higher_orders.json"
        self._orders = json.loads(self._path.read_text())["predictions"]

    def total(self, order: str, group: str) -> Measured:
        """Return the fiducial cross section, in fb, of a state or of several joined by `+`."""
        states = group.split("+")
        values, errors = np.array([self._orders[order]["sigma_fb"][state] for state in states]).T
        return Measured(values.sum(), np.sqrt(errors @ errors))

    def binned(self, order: str, group: str, feature: str, edges: Sequence[float]) -> Measured:
        """Return the cross section in each bin, in fb. The `edges` must be among the file's."""
        histogram = self._orders[order]["histograms"][OBSERVABLES[feature]]
        own_edges = np.array(histogram["edges"])
        values = np.array([histogram[state]["value"] for state in group.split("+")])
        errors = np.array([histogram[state]["error"] for state in group.split("+")])
        density = Measured(values.sum(axis=0), np.linalg.norm(errors, axis=0))
        return density.scaled(np.diff(own_edges)).merged(self._cuts(own_edges, edges, feature))

    def share(self, order: str, group: str, feature: str, edges: Sequence[float]) -> Measured:
        """Return the states' share of the unpolarised cross section in each bin."""
        polarised = self.binned(order, group, feature, edges)
        return polarised.divided_by(self.binned(order, "UU", feature, edges))

    def share_factor(
        self, correction: str, group: str, feature: str, edges: Sequence[float]
    ) -> Measured:
        """Return the states' K-factor over the unpolarised one, for a correction in ORDERS."""
        higher, lower = (self.share(order, group, feature, edges) for order in ORDERS[correction])
        return higher.divided_by(lower)

    def _cuts(self, own_edges: Array, edges: Sequence[float], feature: str) -> Array:
        """Find the index of each edge among the file's own."""
        matches = np.isclose(np.array(edges)[:, None], own_edges)
        if not matches.any(axis=1).all():
            raise ConfigError(f"{self._path}: its bins of {feature} do not merge into {edges}")
        return matches.argmax(axis=1)
