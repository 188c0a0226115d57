"""Settings of the ZZ analysis. The default cuts are Eq. 22 of the ZZ paper."""

from typing import Annotated, Literal, Self

import pydantic

from coffea_pol.core.config import Config, NotNegative, Option, Text, setting
from coffea_pol.core.settings import Identification, Requirement, identification
from coffea_pol.diboson.settings import PairSettings

ProcessName = Literal["qqZZ", "ggZZ", "ggZZ_continuum"]


class ZZCuts(Config):
    """The cuts on four leptons, in GeV. The leptons are massless for the cuts, so |y| is |η|."""

    electron_pt_min: NotNegative = setting(7.0, "The least pT of an electron.")
    electron_eta_max: NotNegative = setting(2.47, "The largest absolute η of an electron.")
    muon_pt_min: NotNegative = setting(5.0, "The least pT of a muon.")
    muon_eta_max: NotNegative = setting(2.7, "The largest absolute η of a muon.")
    leading_pt_min: NotNegative = setting(20.0, "The least pT of the candidate's hardest lepton.")
    subleading_pt_min: NotNegative = setting(20.0, "The least pT of its second lepton.")
    delta_r_min: NotNegative = setting(0.05, "The least ΔR between any two of its leptons.")
    pair_mass_min: NotNegative = setting(81.0, "The least mass of each lepton pair.")
    pair_mass_max: NotNegative = setting(101.0, "The largest mass of each lepton pair.")
    m4l_min: NotNegative = setting(180.0, "The least mass of the four leptons.")

    @pydantic.model_validator(mode="after")
    def _window_is_open(self) -> Self:
        if self.pair_mass_min >= self.pair_mass_max:
            raise ValueError("pair_mass_min must be below pair_mass_max")
        return self


class ZZSettings(PairSettings):
    """What the ZZ analysis can be told."""

    process: Annotated[ProcessName | None, Option()] = setting(
        None,
        "States what the unpolarised sample is, and asks for GenZZPol: `qqZZ` for qq -> ZZ, and "
        "for gg -> ZZ `ggZZ` with the Higgs boson or `ggZZ_continuum` without it.",
    )
    weight_model: Text | None = setting(
        None, "The model for GenZZPol of qq -> ZZ alone. By default it is `model`."
    )
    higher_orders: Annotated[bool, Option()] = setting(
        False,
        "Correct the shares of qq -> ZZ in GenZZPol to NNLO QCD and NLO electroweak accuracy. It "
        "needs labels at NLO, and leaves gg -> ZZ as it is.",
    )
    # Loose, as four-lepton analyses are. cutBased 1 is "veto", which includes isolation.
    electron_id: Identification = identification("electron", {"cutBased": Requirement(min=1)})
    muon_id: Identification = identification(
        "muon", {"looseId": Requirement(min=1), "pfRelIso04_all": Requirement(max=0.25)}
    )
    cuts: ZZCuts = ZZCuts()
