"""The settings that say where a diboson sample's polarisation weights come from."""

import re
from typing import Annotated, Literal, Self

import pydantic

from coffea_pol.core.config import Option, Text, setting
from coffea_pol.core.settings import Settings
from coffea_pol.diboson.constants import STATES

Labels = Literal["model", "truth", "nlo", "lo", "born", "weights"]
# POWHEG VV_pol's weights. In a scale variation the digits multiply μ_R and μ_F, and 5 is a half.
STANDARD_WEIGHTS = {
    f"{state}{scale}": f"LHEWeight_{state}{scale}"
    for scale in ("", "_11", "_12", "_21", "_22", "_15", "_51", "_55")
    for state in ("UU", *STATES, "LU", "UL")
}


class PairSettings(Settings):
    """What every analysis of two bosons can be told. Each narrows `process` to its own names."""

    process: str | None = None
    weight_model: Text | None = None
    labels: Annotated[Labels, Option()] = setting(
        "model",
        "The source of the polarisation weights: the `model`; the amplitudes (`nlo`, `lo`); the "
        "event's own partons (`born`); the file's polarised `weights`; or the best that it has "
        "(`truth`).",
    )
    label_weights: dict[str, str | float] = setting(
        {}, "For the labels `weights`: each state's branch. By default those of POWHEG."
    )
    truth_level: Literal["gen", "lhe"] | None = setting(
        None,
        "The leptons from which the weights are made. By default `gen`; but `lhe` at that level, "
        "and in files without GenPart.",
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
        """List the branches of weights that may be asked for, the polarised ones among them."""
        if self.labels not in ("weights", "truth"):
            return super().named_weights()
        polarised = (self.label_weights or STANDARD_WEIGHTS).values()
        return *super().named_weights(), *map(str, polarised)
