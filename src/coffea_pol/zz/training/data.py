"""Labelled ZZ events split for training, and the range of a model that learned from them."""

from dataclasses import dataclass

from coffea_pol.diboson.training.splits import Splits, widened_range
from coffea_pol.zz.pair import ZZ
from coffea_pol.zz.training.labelled import LabelledEvents

_RANGE_FEATURES = ("sqrt_s", "m_z1", "m_z2", "m4l", "min_pt_lepton", "max_pt_lepton", "max_abs_eta")


@dataclass(frozen=True, kw_only=True)
class LabelledSplits(Splits[LabelledEvents]):
    """A ZZ sample's training and validation events."""

    frame = ZZ.frame

    def valid_range(self) -> dict[str, tuple[float, float]]:
        """Return the range of the training events, a little widened."""
        features = self.train.features()
        limits = {name: widened_range(features[name]) for name in _RANGE_FEATURES}
        # Soft extremes are rare, so their edge moves with the sample's size; no cut lies there.
        limits["max_pt_lepton"] = 0, limits["max_pt_lepton"][1]
        limits["min_pt_lepton"] = limits["min_pt_lepton"][0], limits["max_pt_lepton"][1]
        limits["max_abs_eta"] = 0, limits["max_abs_eta"][1]
        # Below 2 M_Z there are no labels, but a selected event still needs its discriminant.
        limits["m4l_on_shell"] = limits.pop("m4l")
        return limits
