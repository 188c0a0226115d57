"""Settings of the dilepton tt̄ analysis."""

from typing import Annotated, Any, Literal, Self

import pydantic

from coffea_pol.core.config import Config, NotNegative, Option, setting
from coffea_pol.core.settings import Identification, JetSettings, Requirement, identification


class TTbarCuts(Config):
    """The cuts on two leptons, the jets and MET, in GeV."""

    lepton_pt_min: NotNegative = setting(
        20.0, "The least pT of a lepton. An event needs exactly two, of opposite charge."
    )
    lepton_eta_max: NotNegative = setting(2.4, "The largest absolute η of a lepton.")
    m_ll_min: NotNegative = setting(12.0, "The least mass of the two leptons.")
    z_veto: NotNegative = setting(15.0, "The least distance of that mass from M_Z, in ee and μμ.")
    met_min_same_flavour: NotNegative = setting(30.0, "The least MET in ee and μμ.")
    met_min_emu: NotNegative = setting(20.0, "The least MET in eμ.")
    jet_pt_min: NotNegative = setting(30.0, "The least pT of a jet. An event needs two or more.")
    jet_eta_max: NotNegative = setting(2.4, "The largest absolute η of a jet.")
    jet_lepton_delta_r_min: NotNegative = setting(0.4, "Jets nearer to a lepton are dropped.")
    tags_min: int = setting(2, "How many jets must be tagged: 0, 1 or 2.", ge=0, le=2)


_NO_CUTS = Option(flag="--no-cuts", typed_as=bool, convert=lambda _: False)


class TTbarSettings(JetSettings):
    """What the tt̄ analysis can be told."""

    smear: Annotated[bool, Option()] = setting(
        False, "Apply the paper's resolutions, at the levels `gen` and `lhe`."
    )
    smear_seed: int = setting(0, "The random seed of the smearing.", ge=0, lt=2**32)
    # cutBased 3 is "medium", which includes isolation. NanoAOD v15 has no jetId.
    electron_id: Identification = identification("electron", {"cutBased": Requirement(min=3)})
    muon_id: Identification = identification(
        "muon", {"mediumId": Requirement(min=1), "pfRelIso04_all": Requirement(max=0.15)}
    )
    jet_id: Identification = identification("jet", {"jetId": Requirement(min=2, optional=True)})
    cuts: Annotated[TTbarCuts | Literal[False], _NO_CUTS] = setting(
        TTbarCuts(),
        "With `false`, or `--no-cuts`, every event with two leptons and two jets is scored.",
    )
    own_jet_pt_min: NotNegative | None = setting(
        None,
        "With `cuts = false`, the pT cut that your jets passed. It cuts nothing, but tells the "
        "model how often a b jet is lost. By default 20 for a file's whole collection, or else 30.",
    )
    tops: bool = setting(True, "Give the top quarks, `TTSystem`, beside the pairing.")

    @pydantic.field_validator("cuts", mode="before")
    @classmethod
    def _table_or_switch(cls, cuts: Any) -> Any:
        """Take `true` for the default cuts, and report a mistake in a table as that alone."""
        if cuts is False:
            return cuts
        return TTbarCuts.model_validate({} if cuts is True else cuts)

    @pydantic.model_validator(mode="after")
    def _smears_exact_momenta(self) -> Self:
        if self.smear and self.level == "reco":
            raise ValueError("smear is for the levels gen and lhe, not reco")
        return self
