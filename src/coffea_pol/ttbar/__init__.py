"""b–lepton pairing scores of dilepton tt̄ events."""

from coffea_pol.core.columns import Status
from coffea_pol.ttbar import variables
from coffea_pol.ttbar.api import Processor, attach, choose, predict, smear

__all__ = ["Processor", "Status", "attach", "choose", "predict", "smear", "variables"]
