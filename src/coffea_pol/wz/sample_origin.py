"""The WZ process that has weights: how samples name it, and how they show another."""

from typing import ClassVar

from coffea_pol.diboson.sample_origin import KnownProcesses
from coffea_pol.wz.constants import QUARK_PAIR

_DECAY = r"((to)?(3l1?nu|3l1?v|lllnu|lllv|lvll|lnull|3l))?"


class WZProcesses(KnownProcesses):
    """q q̄ → WZ of both charges, with any QCD radiation."""

    descriptions: ClassVar = {QUARK_PAIR: "q q̄ → WZ"}
    in_metadata: ClassVar = {QUARK_PAIR: QUARK_PAIR}
    plain_names: ClassVar = {
        rf"(qq(bar)?(to)?)?w(plus|minus|p|m)?z{_DECAY}|signal|diboson|vv": (QUARK_PAIR,)
    }
    of_quarks = QUARK_PAIR
    cure_for_gluons = "It is another process, such as tt̄Z, so use it as a background."

    def why_unknown(self, name: object) -> str:
        if not self.allowed_by_name(name):
            return f"it is valid for q q̄ → WZ only, and this dataset's process is {name}."
        return (
            "it depends on the process, which the leptons do not reveal. If this sample is "
            f"unpolarised q q̄ → WZ, pass --process {QUARK_PAIR} or set its process."
        )
