"""Settings of the ZZ analysis. The default cuts are Eq. 22 of the ZZ paper."""

import re
from typing import Literal, Self

import pydantic

from coffea_pol.core.config import Config, NotNegative, Text
from coffea_pol.core.settings import Identification, Requirement, Settings
from coffea_pol.zz.constants import STATES

Labels = Literal["model", "truth", "nlo", "lo", "born", "weights"]
# POWHEG VV_pol's weights. In a scale variation the digits multiply μ_R and μ_F, and 5 is a half.
STANDARD_WEIGHTS = {
    f"{state}{scale}": f"LHEWeight_{state}{scale}"
    for scale in ("", "_11", "_12", "_21", "_22", "_15", "_51", "_55")
    for state in ("UU", *STATES, "LU", "UL")
}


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
    def _window_is_open(self) -> Self:
        if self.pair_mass_min >= self.pair_mass_max:
            raise ValueError("pair_mass_min must be below pair_mass_max")
        return self


class ZZSettings(Settings):
    cuts: Cuts = Cuts()
    process: Literal["qqZZ"] | None = None
    weight_model: Text | None = None
    labels: Labels = "model"
    label_weights: dict[str, str | float] = pydantic.Field(default_factory=dict)
    truth_level: Literal["gen", "lhe"] | None = None
    # Loose, as four-lepton analyses are. cutBased 1 is "veto", which includes isolation.
    electron_id: Identification = pydantic.Field(default={"cutBased": Requirement(min=1)})
    muon_id: Identification = pydantic.Field(
        default={"looseId": Requirement(min=1), "pfRelIso04_all": Requirement(max=0.25)}
    )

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
        sources = (self.label_weights or STANDARD_WEIGHTS).values()
        wanted = [] if self.labels not in ("weights", "truth") else map(str, sources)
        return *super().named_weights(), *wanted
