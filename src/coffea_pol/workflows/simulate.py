"""`coffea-pol simulate`: our own leading-order events, as NanoAOD-like files."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pydantic

from coffea_pol.core.config import Config
from coffea_pol.core.progress import tracked
from coffea_pol.core.settings import DEFAULT_SQRT_S
from coffea_pol.inputs import nanoaod_writer
from coffea_pol.inputs.nanoaod import QQZZ_BRANCH
from coffea_pol.storage import trees
from coffea_pol.storage.staging import new_file
from coffea_pol.ttbar.constants import M_TOP, Masses
from coffea_pol.ttbar.simulation.events import showered_events, unshowered_events
from coffea_pol.zz.simulation.events import ZZEvents


class _Sample(Config):
    events: pydantic.PositiveInt
    seed: Annotated[int, pydantic.Field(ge=0, lt=2**32 - 1)]
    sqrt_s: Annotated[float, pydantic.Field(ge=1000, le=100_000)]
    channel: Literal["2e2mu", "4e", "4mu", "all"] = "all"
    state: Literal["LL", "LT", "TL", "TT"] | None = None
    m_top: Annotated[float, pydantic.Field(ge=150, le=200)] = M_TOP

    def batches(
        self, make: Callable[[int], trees.Batch], basket: int = 100_000
    ) -> Iterator[trees.Batch]:
        """The seed is the luminosity block, so that files with other seeds share no event."""
        starts = range(0, self.events, basket)
        for start in tracked(starts, "Simulating"):
            count = min(basket, self.events - start)
            yield {
                "run": np.ones(count, np.uint32),
                "luminosityBlock": np.full(count, self.seed + 1, np.uint32),
                "event": np.arange(start + 1, start + count + 1, dtype=np.uint64),
                **make(count),
            }


def simulate_zz(
    output: str | Path,
    events: int = 100_000,
    *,
    seed: int = 0,
    sqrt_s: float = DEFAULT_SQRT_S,
    channel: str = "2e2mu",
    state: str | None = None,
    shower: bool = False,
    overwrite: bool = False,
) -> dict[str, float]:
    """Write q q̄ → ZZ → 4ℓ events, and return their cross section in fb, with its error."""
    sample = _Sample.parse(
        {"events": events, "seed": seed, "sqrt_s": sqrt_s, "channel": channel, "state": state}
    )
    with new_file(Path(output), overwrite=overwrite) as temporary:
        source = ZZEvents(sqrt_s, channel, state, shower, np.random.default_rng(seed))
        # The mark asks for GenZZPol, which is a weight for unpolarised events only.
        marks = [] if state else [QQZZ_BRANCH]
        nanoaod_writer.write_nanoaod(
            temporary, sample.batches(source.batch), sqrt_s, source.cross_section, marks
        )
    value, error = source.cross_section()
    return {"value": 1e3 * value, "error": 1e3 * error}


def simulate_ttbar(
    output: str | Path,
    events: int = 100_000,
    *,
    seed: int = 0,
    sqrt_s: float = DEFAULT_SQRT_S,
    m_top: float = M_TOP,
    shower: bool = True,
    overwrite: bool = False,
) -> None:
    """Write dilepton tt̄ events of unit weight. Without `shower` the jets are the b quarks."""
    sample = _Sample.parse({"events": events, "seed": seed, "sqrt_s": sqrt_s, "m_top": m_top})
    make = showered_events if shower else unshowered_events
    with new_file(Path(output), overwrite=overwrite) as temporary:
        rng, masses = np.random.default_rng(seed), Masses(top=m_top)
        batches = sample.batches(lambda count: make(count, sqrt_s, masses, rng), 25_000)
        nanoaod_writer.write_nanoaod(temporary, batches, sqrt_s, lambda: None)
