"""Settings of the WZ simulation."""

from typing import Annotated, Literal, Self

import pydantic

from coffea_pol.core.config import Option, setting
from coffea_pol.diboson.simulation.settings import MET_RESOLUTION, PairSimulationSettings


class WZSimulationSettings(PairSimulationSettings):
    """What `coffea-pol simulate wz` can be told."""

    channel: Annotated[Literal["eee", "eemu", "emumu", "mumumu", "all"], Option()] = setting(
        "all", "The leptons' flavours."
    )
    recoil: Annotated[bool, Option()] = setting(
        False, "Let the bosons recoil against one parton, much as in an NLO sample."
    )
    met_resolution: Annotated[float, Option()] = setting(
        MET_RESOLUTION, "The resolution of each component of MET, in GeV.", ge=0, le=100
    )

    @pydantic.model_validator(mode="after")
    def _radiates_once(self) -> Self:
        if self.recoil and self.shower:
            raise ValueError("give recoil or shower, not both: the shower starts from the Born")
        return self
