"""Settings of the dilepton tt̄ simulation."""

from typing import Annotated, Self

import pydantic

from coffea_pol.core.config import Option, setting
from coffea_pol.simulation.settings import SimulationSettings
from coffea_pol.ttbar.constants import M_TOP


class TTbarSimulationSettings(SimulationSettings):
    """What `coffea-pol simulate ttbar` can be told."""

    m_top: Annotated[float, Option()] = setting(
        M_TOP, "The top quark's mass in GeV.", ge=150, le=200
    )
    shower: Annotated[bool, Option(flag="--shower/--no-shower")] = setting(
        True, "Add Pythia's radiation and hadrons. It needs the `sim` extra."
    )
    spin_correlation: Annotated[bool, Option(flag="--spin-correlation/--no-spin-correlation")] = (
        setting(True, "Correlate the two tops' spins, as the Standard Model does.")
    )
    varied_detectors: Annotated[bool, Option()] = setting(
        False, "Draw another detector for each event, for training. It needs the shower."
    )
    lepton_filter: Annotated[bool, Option()] = setting(
        False, "Leave out events with a lepton that is too soft or too forward to be selected."
    )

    @pydantic.model_validator(mode="after")
    def _varies_showered_events(self) -> Self:
        if self.varied_detectors and not self.shower:
            raise ValueError("varied_detectors needs the shower")
        return self
