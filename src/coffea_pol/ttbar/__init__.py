"""b–lepton pairing scores of dilepton tt̄ events."""

from coffea_pol.core.columns import Status
from coffea_pol.ttbar import variables
from coffea_pol.ttbar.api import Processor, attach, card, choose, predict, smear

__all__ = ["Processor", "Status", "attach", "card", "choose", "predict", "smear", "variables"]
