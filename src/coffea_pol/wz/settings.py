"""Settings of the WZ analysis. The default cuts are ATLAS's region, as in arXiv:2211.09435."""

from typing import Annotated, Literal

from coffea_pol.core.config import Config, NotNegative, Option, Text, setting
from coffea_pol.core.settings import AUTO, Identification, MetSettings, Requirement, identification
from coffea_pol.diboson.settings import PairSettings


class WZRegion(Config):
    """The cuts on three leptons and the missing momentum, in GeV."""

    w_lepton_pt_min: NotNegative = setting(20.0, "The least pT of the W's lepton.")
    z_lepton_pt_min: NotNegative = setting(15.0, "The least pT of each of the Z's leptons.")
    electron_eta_max: NotNegative = setting(2.5, "The largest absolute η of an electron.")
    muon_eta_max: NotNegative = setting(2.5, "The largest absolute η of a muon.")
    z_window: NotNegative = setting(10.0, "The largest distance of the Z's mass from M_Z.")
    z_delta_r_min: NotNegative = setting(0.2, "The least ΔR between the Z's two leptons.")
    w_delta_r_min: NotNegative = setting(
        0.3, "The least ΔR from the W's lepton to either of those."
    )
    mt_w_min: NotNegative = setting(30.0, "The least transverse mass of the W's lepton and MET.")
    met_min: NotNegative = setting(0.0, "The least MET.")


class WZCuts(WZRegion):
    """The region, and the veto that keeps ZZ out of a selection."""

    fourth_lepton_pt_max: Literal[False] | NotNegative = setting(
        5.0, "A further identified lepton above this pT rejects the event. `false` allows any."
    )


class WZSettings(PairSettings, MetSettings):
    """What the WZ analysis can be told."""

    process: Annotated[Literal["qqWZ"] | None, Option()] = setting(
        None, "`qqWZ` states that the sample is unpolarised qq -> WZ, and asks for GenWZPol."
    )
    weight_model: Annotated[Text, Option()] = setting(
        AUTO,
        "The model for GenWZPol: `nlo`, `lo`, or the path of an ONNX file. `auto` is `nlo`, except "
        "for our own leading-order events without a shower.",
    )
    # Tighter than for four leptons, since a third lepton is often a fake one.
    electron_id: Identification = identification("electron", {"cutBased": Requirement(min=3)})
    muon_id: Identification = identification(
        "muon", {"mediumId": Requirement(min=1), "pfRelIso04_all": Requirement(max=0.15)}
    )
    cuts: WZCuts = WZCuts()
