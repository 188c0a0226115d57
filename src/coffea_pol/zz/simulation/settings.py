"""Settings of the ZZ simulation."""

from typing import Annotated, Literal

from coffea_pol.core.config import Option, setting
from coffea_pol.diboson.simulation.settings import PairSimulationSettings


class ZZSimulationSettings(PairSimulationSettings):
    """What `coffea-pol simulate zz` can be told."""

    process: Annotated[Literal["qqZZ", "ggZZ", "ggZZ_continuum"], Option()] = setting(
        "qqZZ",
        "What makes the bosons: quark pairs, or gluon fusion with the Higgs boson (ggZZ) or "
        "without it (ggZZ_continuum).",
    )
    channel: Annotated[Literal["2e2mu", "4e", "4mu", "all"], Option()] = setting(
        "2e2mu", "The leptons' flavours."
    )
