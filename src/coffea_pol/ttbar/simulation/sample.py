"""Writing simulated tt̄ events as a NanoAOD-like file."""

from functools import partial
from pathlib import Path

import numpy as np

from coffea_pol.core.settings import DEFAULT_SQRT_S
from coffea_pol.inputs.nanoaod_writer import write_nanoaod
from coffea_pol.simulation.batches import numbered_batches
from coffea_pol.storage.staging import new_file
from coffea_pol.ttbar.constants import M_TOP
from coffea_pol.ttbar.simulation.events import detector_response, showered_events, unshowered_events
from coffea_pol.ttbar.simulation.settings import TTbarSimulationSettings

_BATCH_SIZE = 25_000


def simulate_ttbar(
    output: str | Path,
    events: int = 100_000,
    *,
    seed: int = 0,
    sqrt_s: float = DEFAULT_SQRT_S,
    m_top: float = M_TOP,
    shower: bool = True,
    spin_correlation: bool = True,
    varied_detectors: bool = False,
    lepton_filter: bool = False,
    overwrite: bool = False,
) -> None:
    """Simulate dilepton tt̄ events of unit weight, and write them as a NanoAOD-like file.

    Args:
        output: The ROOT file to write.
        events: How many events to write.
        seed: The random seed. The files of one sample need different ones.
        sqrt_s: The collision energy in GeV.
        m_top: The top quark's mass in GeV.
        shower: Whether to add Pythia's radiation and hadrons, which needs the `sim` extra.
            Without it the jets are the b quarks.
        spin_correlation: Whether the two tops' spins are correlated. If not, the spectra of the
            tops and of each top's decay products stay the same.
        varied_detectors: Whether each event gets a detector of its own, drawn from a wide range,
            with an underlying event and pile-up jets. This is for training, and needs the shower.
        lepton_filter: Whether to leave out, before the shower, events with a lepton that is
            unlikely to end above 15 GeV and within an absolute η of 2.5. This saves time, but the
            sample no longer covers the whole phase space.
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
        {
            "events": events,
            "seed": seed,
            "sqrt_s": sqrt_s,
            "m_top": m_top,
            "shower": shower,
            "spin_correlation": spin_correlation,
            "varied_detectors": varied_detectors,
            "lepton_filter": lepton_filter,
        }
    )
    rng = np.random.default_rng(seed)
    with new_file(Path(output), overwrite=overwrite) as temporary:
        if settings.shower:
            respond = detector_response(settings, rng)
            make = partial(showered_events, settings=settings, respond=respond, rng=rng)
        else:
            make = partial(unshowered_events, settings=settings, rng=rng)
        batches = numbered_batches(settings, make, _BATCH_SIZE)
        write_nanoaod(temporary, batches, sqrt_s, lambda: None)
