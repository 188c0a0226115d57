"""The settings that every generator has."""

from typing import Annotated

from coffea_pol.core.config import Config, Option, setting
from coffea_pol.core.settings import DEFAULT_SQRT_S


class SimulationSettings(Config):
    """What `coffea-pol simulate` can be told for any process."""

    events: Annotated[int, Option(flag="--events -n")] = setting(100_000, "How many events.", gt=0)
    seed: Annotated[int, Option()] = setting(
        0, "The random seed. The files of one sample need different ones.", ge=0, lt=2**32 - 1
    )
    sqrt_s: Annotated[float, Option()] = setting(
        DEFAULT_SQRT_S, "The collision energy in GeV.", ge=1000, le=100_000
    )
