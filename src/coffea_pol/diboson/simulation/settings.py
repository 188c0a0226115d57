"""The settings that the generators of two bosons share."""

from typing import Annotated, Literal

from coffea_pol.core.config import Option, setting
from coffea_pol.simulation.settings import SimulationSettings

# In GeV, for each component: about that of ATLAS and CMS in events with few jets.
MET_RESOLUTION = 15.0


class PairSimulationSettings(SimulationSettings):
    """What `coffea-pol simulate` can be told for any pair of bosons."""

    state: Annotated[Literal["LL", "LT", "TL", "TT"] | None, Option()] = setting(
        None, "One polarised amplitude alone. By default the events are unpolarised."
    )
    shower: Annotated[bool, Option()] = setting(
        False, "Add Pythia's QCD shower. It needs the `sim` extra."
    )
