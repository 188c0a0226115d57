"""Writing simulated ZZ events as a NanoAOD-like file."""

from pathlib import Path

from coffea_pol.core.settings import DEFAULT_SQRT_S
from coffea_pol.diboson.sample_origin import mark_of
from coffea_pol.diboson.simulation.sample import write_sample
from coffea_pol.zz.constants import QUARK_PAIR
from coffea_pol.zz.simulation.events import ZZEvents
from coffea_pol.zz.simulation.settings import ZZSimulationSettings


def simulate_zz(
    output: str | Path,
    events: int = 100_000,
    *,
    seed: int = 0,
    sqrt_s: float = DEFAULT_SQRT_S,
    process: str = QUARK_PAIR,
    channel: str = "2e2mu",
    state: str | None = None,
    shower: bool = False,
    overwrite: bool = False,
) -> dict[str, float]:
    """Simulate p p → ZZ → 4ℓ at leading order, and write the events as a NanoAOD-like file.

    Args:
        output: The ROOT file to write.
        events: How many events.
        seed: The random seed. The files of one sample need different ones.
        sqrt_s: The collision energy in GeV.
        process: "qqZZ" for q q̄ → ZZ, "ggZZ" for loop-induced gg → ZZ with the Higgs boson, or
            "ggZZ_continuum" for that without it.
        channel: The leptons' flavours: "2e2mu", "4e", "4mu" or "all".
        state: "LL", "LT", "TL" or "TT" for one polarised amplitude alone.
        shower: Whether to add Pythia's QCD shower, which needs the `sim` extra.
        overwrite: Whether to replace an existing file.

    Returns:
        The `value` and the `error` of the cross section in fb, for pair masses in 60–120 GeV.

    Example:
        >>> from coffea_pol.workflows.simulate import simulate_zz
        >>> cross_section = simulate_zz("sample.root", 1000, seed=1)
        >>> 20 < cross_section["value"] < 30
        True
        >>> gluon_fusion = simulate_zz("gg.root", 1000, process="ggZZ")
        >>> 2 < gluon_fusion["value"] < 4
        True
    """
    settings = ZZSimulationSettings.parse(
        {
            "events": events,
            "seed": seed,
            "sqrt_s": sqrt_s,
            "process": process,
            "channel": channel,
            "state": state,
            "shower": shower,
        }
    )
    # A process's mark asks for GenZZPol, which is a weight for unpolarised events only.
    return write_sample(Path(output), settings, ZZEvents, [mark_of(state or process)], overwrite)
