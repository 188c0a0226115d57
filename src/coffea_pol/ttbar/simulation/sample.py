"""Writing simulated tt̄ events as a NanoAOD-like file."""

from pathlib import Path

import numpy as np

from coffea_pol.core.settings import DEFAULT_SQRT_S
from coffea_pol.inputs.nanoaod_writer import write_nanoaod
from coffea_pol.simulation.batches import numbered_batches
from coffea_pol.storage.staging import new_file
from coffea_pol.ttbar.constants import M_TOP, Masses
from coffea_pol.ttbar.settings import TTbarSimulationSettings
from coffea_pol.ttbar.simulation.events import showered_events, unshowered_events

_BATCH_SIZE = 25_000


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
    """Simulate dilepton tt̄ events of unit weight, and write them as a NanoAOD-like file.

    Args:
        output: The ROOT file to write.
        events: How many events.
        seed: The random seed. The files of one sample need different ones.
        sqrt_s: The collision energy in GeV.
        m_top: The top quark's mass in GeV.
        shower: Whether to add Pythia's radiation and hadrons, which needs the `sim` extra.
            Without it the jets are the b quarks.
        overwrite: Whether to replace an existing file.

    Example:
        >>> import uproot
        >>> from coffea_pol.workflows.simulate import simulate_ttbar
        >>> simulate_ttbar("sample.root", 500, shower=False)
        >>> with uproot.open("sample.root") as file:
        ...     file["Events"].num_entries
        500
    """
    settings = TTbarSimulationSettings.parse(
        {"events": events, "seed": seed, "sqrt_s": sqrt_s, "m_top": m_top}
    )
    make = showered_events if shower else unshowered_events
    rng = np.random.default_rng(seed)
    masses = Masses(top=m_top)
    with new_file(Path(output), overwrite=overwrite) as temporary:
        batches = numbered_batches(
            settings, lambda count: make(count, sqrt_s, masses, rng), _BATCH_SIZE
        )
        write_nanoaod(temporary, batches, sqrt_s, lambda: None)
