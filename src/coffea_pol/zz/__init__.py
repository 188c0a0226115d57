"""Polarisation ratios of ZZ → 4ℓ events."""

from coffea_pol.core.columns import Status
from coffea_pol.zz.api import Processor, attach, features, label, predict, select
from coffea_pol.zz.constants import CHANNELS

__all__ = ["CHANNELS", "Processor", "Status", "attach", "features", "label", "predict", "select"]
