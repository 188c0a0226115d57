"""b–lepton pairing scores of dilepton tt̄ events."""

from coffea_pol.core.columns import Status
from coffea_pol.ttbar.api import Processor, attach, predict, smear

__all__ = ["Processor", "Status", "attach", "predict", "smear"]
