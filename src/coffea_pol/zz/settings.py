"""Settings of the ZZ analysis. The default cuts are Eq. 22 of the ZZ paper."""

from typing import Literal

import pydantic

from coffea_pol.core.config import Config, Identification, NotNegative, Requirement, Settings


class Cuts(Config):
    """In GeV. The leptons are massless for the cuts, so |y| is |η|."""

    electron_pt_min: NotNegative = 7.0
    electron_eta_max: NotNegative = 2.47
    muon_pt_min: NotNegative = 5.0
    muon_eta_max: NotNegative = 2.7
    leading_pt_min: NotNegative = 20.0
    subleading_pt_min: NotNegative = 20.0
    delta_r_min: NotNegative = 0.05
    pair_mass_min: NotNegative = 81.0
    pair_mass_max: NotNegative = 101.0
    m4l_min: NotNegative = 180.0

    @pydantic.model_validator(mode="after")
    def _window_is_open(self) -> "Cuts":
        if self.pair_mass_min >= self.pair_mass_max:
            raise ValueError("pair_mass_min must be below pair_mass_max")
        return self


class ZZSettings(Settings):
    cuts: Cuts = Cuts()
    process: Literal["qqZZ"] | None = None
    truth_level: Literal["gen", "lhe"] | None = None
    # Loose, as four-lepton analyses are. cutBased 1 is "veto", which includes isolation.
    electron_id: Identification = pydantic.Field(default={"cutBased": Requirement(min=1)})
    muon_id: Identification = pydantic.Field(
        default={"looseId": Requirement(min=1), "pfRelIso04_all": Requirement(max=0.25)}
    )
