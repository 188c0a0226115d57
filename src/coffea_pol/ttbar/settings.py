"""Settings of the dilepton tt̄ analysis."""

from typing import Self

import pydantic

from coffea_pol.core.config import Config, NotNegative
from coffea_pol.core.settings import Identification, JetSettings, Requirement


class Cuts(Config):
    """In GeV. The Z veto applies to ee and μμ."""

    lepton_pt_min: NotNegative = 20.0
    lepton_eta_max: NotNegative = 2.4
    m_ll_min: NotNegative = 12.0
    z_veto: NotNegative = 15.0
    met_min_same_flavour: NotNegative = 30.0
    met_min_emu: NotNegative = 20.0
    jet_pt_min: NotNegative = 30.0
    jet_eta_max: NotNegative = 2.4
    jet_lepton_delta_r_min: NotNegative = 0.4
    tags_min: int = pydantic.Field(default=2, ge=0, le=2)


class TTbarSettings(JetSettings):
    cuts: Cuts = Cuts()
    smear: bool = False
    smear_seed: int = pydantic.Field(default=0, ge=0, lt=2**32)
    # cutBased 3 is "medium", which includes isolation. NanoAOD v15 has no jetId.
    electron_id: Identification = pydantic.Field(default={"cutBased": Requirement(min=3)})
    muon_id: Identification = pydantic.Field(
        default={"mediumId": Requirement(min=1), "pfRelIso04_all": Requirement(max=0.15)}
    )
    jet_id: Identification = pydantic.Field(default={"jetId": Requirement(min=2, optional=True)})

    @pydantic.model_validator(mode="after")
    def _smears_exact_momenta(self) -> Self:
        if self.smear and self.level == "reco":
            raise ValueError("smear is for the levels gen and lhe, not reco")
        return self
