"""Settings of the ZZ analysis. The default cuts are Eq. 22 of the ZZ paper."""

import re
from typing import Annotated, Literal, Self

import pydantic

from coffea_pol.core.config import Config, NotNegative, Option, Text, setting
from coffea_pol.core.settings import Identification, Requirement, Settings, identification
from coffea_pol.zz.constants import STATES

ProcessName = Literal["qqZZ", "ggZZ", "ggZZ_continuum"]
Labels = Literal["model", "truth", "nlo", "lo", "born", "weights"]
# POWHEG VV_pol's weights. In a scale variation the digits multiply μ_R and μ_F, and 5 is a half.
STANDARD_WEIGHTS = {
    f"{state}{scale}": f"LHEWeight_{state}{scale}"
    for scale in ("", "_11", "_12", "_21", "_22", "_15", "_51", "_55")
    for state in ("UU", *STATES, "LU", "UL")
}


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


class ZZSettings(Settings):
    """What the ZZ analysis can be told."""

    process: Annotated[ProcessName | None, Option()] = setting(
        None,
        "States what the unpolarised sample is, and asks for GenZZPol: `qqZZ` for qq -> ZZ, and "
        "for gg -> ZZ `ggZZ` with the Higgs boson or `ggZZ_continuum` without it.",
    )
    weight_model: Text | None = setting(
        None, "The model for GenZZPol of qq -> ZZ alone. By default it is `model`."
    )
    labels: Annotated[Labels, Option()] = setting(
        "model",
        "The source of GenZZPol: the `model`; the amplitudes (`nlo`, `lo`); the event's own "
        "partons (`born`); the file's polarised `weights`; or the best that it has (`truth`). "
        "For gg -> ZZ all but the file's weights mean the loop amplitudes.",
    )
    label_weights: dict[str, str | float] = setting(
        {}, "For the labels `weights`: each state's branch. By default those of POWHEG."
    )
    higher_orders: Annotated[bool, Option()] = setting(
        False,
        "Correct the shares of qq -> ZZ in GenZZPol to NNLO QCD and NLO electroweak accuracy. It "
        "needs labels at NLO, and leaves gg -> ZZ as it is.",
    )
    truth_level: Literal["gen", "lhe"] | None = setting(
        None,
        "The leptons from which GenZZPol is made. By default `gen`; but `lhe` at that level, and "
        "in files without GenPart.",
    )
    # Loose, as four-lepton analyses are. cutBased 1 is "veto", which includes isolation.
    electron_id: Identification = identification("electron", {"cutBased": Requirement(min=1)})
    muon_id: Identification = identification(
        "muon", {"looseId": Requirement(min=1), "pfRelIso04_all": Requirement(max=0.25)}
    )
    cuts: ZZCuts = ZZCuts()

    @pydantic.model_validator(mode="after")
    def _weights_make_ratios(self) -> Self:
        if not self.label_weights:
            return self
        if self.labels not in ("weights", "truth"):
            raise ValueError('label_weights needs labels = "weights"')
        for name in self.label_weights:
            if not re.fullmatch(r"(UU|LL|LT|TL|TT|LU|UL)(_\w+)?", name):
                raise ValueError(f"label_weights: {name!r} is not a state such as LL or LL_12")
        if not {"UU", "LL"} <= set(self.label_weights):
            raise ValueError("label_weights needs at least UU and LL")
        return self

    def named_weights(self) -> tuple[str, ...]:
        """List the branches of weights that may be asked for, the polarised ones among them."""
        if self.labels not in ("weights", "truth"):
            return super().named_weights()
        polarised = (self.label_weights or STANDARD_WEIGHTS).values()
        return *super().named_weights(), *map(str, polarised)
