"""`coffea-pol demo`: the three analyses and an expected fit, on samples simulated on the spot."""

from pathlib import Path
from typing import Any

from coffea_pol.storage.staging import local_output
from coffea_pol.workflows.fit import fit
from coffea_pol.workflows.run import run
from coffea_pol.workflows.simulate import simulate_ttbar, simulate_wz, simulate_zz
from coffea_pol.workflows.templates import templates

# Leading order, direct simulation, in fb: Table 1 of the ZZ paper (COMETA-2026-20).
PAPER_CROSS_SECTIONS = {
    "LL": {"value": 0.65751, "error": 0.00008},
    "LT+TL": {"value": 2.6707, "error": 0.0002},
    "TT": {"value": 7.7887, "error": 0.0008},
}


def demo(output: str | Path, *, overwrite: bool = False) -> dict[str, dict[str, Any]]:
    """Simulate and analyse each process, and make the templates and the expected fit of ZZ.

    Args:
        output: A local folder. Each step writes to the folder of its name within it.
        overwrite: Simulate the samples again, and replace other runs' output.

    Returns:
        The summary of each step: `zz`, `wz`, `ttbar`, `templates` and `fit`.

    Example:
        It simulates 270,000 events, so it is not quick.

        >>> from coffea_pol.workflows.demo import demo
        >>> list(demo("demo"))  # doctest: +SKIP
        ['zz', 'wz', 'ttbar', 'templates', 'fit']
    """
    folder = local_output(output)
    zz_sample = folder / "samples/demo_zz.root"
    wz_sample = folder / "samples/demo_wz.root"
    ttbar_sample = folder / "samples/demo_ttbar.root"
    if overwrite or not zz_sample.exists():
        simulate_zz(zz_sample, 200_000, overwrite=overwrite)
    if overwrite or not wz_sample.exists():
        simulate_wz(wz_sample, 20_000, recoil=True, overwrite=overwrite)
    if overwrite or not ttbar_sample.exists():
        simulate_ttbar(ttbar_sample, 50_000, shower=False, overwrite=overwrite)
    # The paper's numbers are at leading order and without a detector.
    summaries = {
        "zz": run("zz", [zz_sample], folder / "zz", level="gen", model="lo", overwrite=overwrite),
        "wz": run("wz", [wz_sample], folder / "wz", overwrite=overwrite),
        "ttbar": run("ttbar", [ttbar_sample], folder / "ttbar", overwrite=overwrite),
    }
    configuration = {"luminosity": 450, "signal": {"files": zz_sample}, "settings": {"model": "lo"}}
    summaries["templates"] = templates(configuration, folder / "templates", overwrite=overwrite)
    return summaries | {"fit": fit(folder / "templates", folder / "fit", overwrite=overwrite)}
