"""The ZZ processes that have weights: how samples name them, and how they show another."""

from typing import ClassVar

from coffea_pol.diboson.sample_origin import KnownProcesses
from coffea_pol.zz.constants import (
    GLUON_CONTINUUM,
    GLUON_FUSION,
    GLUON_PROCESSES,
    PROCESSES,
    QUARK_PAIR,
)

_DECAY = r"((to)?(4l|llll|4e|4mu|2e2mu))?"


class ZZProcesses(KnownProcesses):
    """q q̄ → ZZ, and gg → ZZ with and without the Higgs boson."""

    descriptions: ClassVar = {
        QUARK_PAIR: "q q̄ → ZZ",
        GLUON_FUSION: "gg → ZZ with the Higgs boson",
        GLUON_CONTINUUM: "gg → ZZ without the Higgs boson",
    }
    # Filesets give the plain name `ggZZ` to samples with and without the Higgs boson alike, so
    # there it states neither.
    in_metadata: ClassVar = {
        QUARK_PAIR: QUARK_PAIR,
        GLUON_FUSION: "ggZZ_with_higgs",
        GLUON_CONTINUUM: GLUON_CONTINUUM,
    }
    plain_names: ClassVar = {
        rf"zz{_DECAY}|signal|diboson|vv": PROCESSES,
        rf"qq(bar)?(to)?zz{_DECAY}": (QUARK_PAIR,),
        r"(gg|gluglu).*higgs.*contin.*|ggzzwithhiggs": (GLUON_FUSION,),
        r"(gg|gluglu).*contin.*": (GLUON_CONTINUUM,),
        r"(gg|gluglu)(to)?(zz|4l|llll|4e|4mu|2e2mu).*": GLUON_PROCESSES,
    }
    of_quarks = QUARK_PAIR
    cure_for_gluons = (
        f"Set its process to {GLUON_FUSION} if it has the Higgs boson, or to {GLUON_CONTINUUM} "
        "if not; or use it as a background."
    )

    def why_unknown(self, name: object) -> str:
        allowed = self.allowed_by_name(name)
        with_higgs = self.in_metadata[GLUON_FUSION]
        if not allowed:
            return (
                f"it is valid for q q̄ → ZZ and gg → ZZ only, and this dataset's process is {name}."
            )
        if QUARK_PAIR not in allowed:
            return (
                f"this dataset's process, {name}, is taken as a plain name, and the weights of "
                "gg → ZZ depend on whether the Higgs boson was simulated. To get them, give the "
                f"dataset the process {with_higgs} or {GLUON_CONTINUUM}."
            )
        return (
            "it depends on the process, which four leptons do not reveal. If this sample is "
            "unpolarised q q̄ → ZZ, pass --process qqZZ or set its process. For gg → ZZ that is "
            f"{GLUON_CONTINUUM} without the Higgs boson, and with it {GLUON_FUSION} "
            f"({with_higgs} in a dataset's metadata)."
        )
