"""Writing simulated WZ events as a NanoAOD-like file."""

from pathlib import Path

from coffea_pol.core.settings import DEFAULT_SQRT_S
from coffea_pol.diboson.sample_origin import mark_of
from coffea_pol.diboson.simulation.sample import write_sample
from coffea_pol.diboson.simulation.settings import MET_RESOLUTION
from coffea_pol.wz.constants import QUARK_PAIR
from coffea_pol.wz.simulation.events import WZEvents
from coffea_pol.wz.simulation.settings import WZSimulationSettings


def simulate_wz(
    output: str | Path,
    events: int = 100_000,
    *,
    seed: int = 0,
    sqrt_s: float = DEFAULT_SQRT_S,
    channel: str = "all",
    state: str | None = None,
    shower: bool = False,
    recoil: bool = False,
    met_resolution: float = MET_RESOLUTION,
    overwrite: bool = False,
) -> dict[str, float]:
    """Simulate p p → W±Z → 3ℓν, and write the events as a NanoAOD-like file.

    Args:
        output: The ROOT file to write.
        events: How many events.
        seed: The random seed. The files of one sample need different ones.
        sqrt_s: The collision energy in GeV.
        channel: The leptons' flavours: "eee", "eemu", "emumu", "mumumu" or "all".
        state: "LL", "LT", "TL" or "TT" for one polarised amplitude alone. The W comes first.
        shower: Whether to add Pythia's QCD shower to the Born, which needs the `sim` extra.
        recoil: Whether the bosons recoil against one parton, much as in an NLO sample.
        met_resolution: The resolution of each component of MET, in GeV.
        overwrite: Whether to replace an existing file.

    Returns:
        The `value` and the `error` of the cross section in fb, for a W mass in 50–110 GeV and a Z
        mass in 60–120 GeV.

    Example:
        >>> from coffea_pol.workflows.simulate import simulate_wz
        >>> cross_section = simulate_wz("sample.root", 1000, channel="emumu")
        >>> 80 < cross_section["value"] < 110
        True
    """
    settings = WZSimulationSettings.parse(
        {
            "events": events,
            "seed": seed,
            "sqrt_s": sqrt_s,
            "channel": channel,
            "state": state,
            "shower": shower,
            "recoil": recoil,
            "met_resolution": met_resolution,
        }
    )
    # The process's mark asks for GenWZPol, which is a weight for unpolarised events only.
    return write_sample(Path(output), settings, WZEvents, [mark_of(state or QUARK_PAIR)], overwrite)
