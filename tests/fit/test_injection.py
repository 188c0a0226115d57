"""Polarised q q̄ and gg events, added to pseudo-data at other rates in two bins of m4ℓ."""

import runpy

import awkward as ak
import numpy as np
import pytest
from coffea.nanoevents import NanoEventsFactory

from coffea_pol import zz
from coffea_pol.workflows.fit import fit
from coffea_pol.workflows.simulate import simulate_zz
from coffea_pol.workflows.templates import templates

LUMINOSITY = 2500
# gg is made a third of the signal, so that a fault in its templates would show.
K_FACTORS = {"qqZZ": 1, "ggZZ": 4}
TEMPLATE_EVENTS = {"qqZZ": 100_000, "ggZZ": 50_000}
LL_EVENTS = 20_000
# Of LL. They give fractions that are far apart too, about 0.3 and 0.05.
STRENGTHS = {"m4l < 240": 5, "m4l >= 240": 1.5}
# Three errors leave 0.3% for each comparison.
BOUND = 3
# It keeps the first events of a sample, up to a number for each bin. The block is the seed plus 1.
HOOK = """
import numpy as np

def is_above(events):
    return np.asarray(events.GenPart[:, 4:].sum().mass) >= 240

def thinned(events):
    limits = np.array({limits}[int(events.luminosityBlock[0]) - 1])
    return dict(mask=np.asarray(events.event) <= limits[is_above(events).astype(int)])
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("injection")


@pytest.fixture(scope="module")
def samples(folder):
    """Simulate the templates' samples and the pseudo-data, and write the hook that thins those.

    The pseudo-data are unpolarised events, which hold the interference, and more LL events.
    """
    limits = {}
    for seed, (process, k_factor) in zip((10, 20), K_FACTORS.items(), strict=True):

        def events_expected(name, count, seed, process=process, k_factor=k_factor, **state):
            path = folder / f"{name}_{process}.root"
            cross_section = simulate_zz(path, count, seed=seed, process=process, **state)
            return LUMINOSITY * k_factor * cross_section["value"]

        unpolarised = round(events_expected("templates", TEMPLATE_EVENTS[process], seed))
        events_expected("data_UU", unpolarised, seed + 1)
        limits[seed + 1] = [unpolarised, unpolarised]
        longitudinal = events_expected("data_LL", LL_EVENTS, seed + 2, state="LL")
        limits[seed + 2] = [round((mu - 1) * longitudinal) for mu in STRENGTHS.values()]
        assert max(limits[seed + 2]) <= LL_EVENTS
    (folder / "thinning.py").write_text(HOOK.format(limits=limits))
    return sorted(folder.glob("data_*.root"))


@pytest.fixture(scope="module")
def injected(folder, samples):
    """The cross sections of LL and of all states in each bin, from the generator's records."""
    hook = runpy.run_path(str(folder / "thinning.py"))
    sums = {"LL": np.zeros(2), "total": np.zeros(2)}
    for path in samples:
        events = NanoEventsFactory.from_root({str(path): "Events"}).events()
        is_fiducial = ~ak.to_numpy(ak.is_none(zz.select(events, level="gen")))
        weights = (is_fiducial & hook["thinned"](events)["mask"]) / LUMINOSITY
        share = 1 if "LL" in path.stem else ak.to_numpy(events.BornPol.LL)
        is_above = hook["is_above"](events)
        sums["LL"] += np.bincount(is_above, weights * share)
        sums["total"] += np.bincount(is_above, weights)
    return sums


@pytest.fixture(scope="module")
def observed(folder, samples):
    """The fit. It has no nuisance but the MC errors, so its errors are those of the two samples."""
    quarks, gluons = (
        {"files": folder / f"templates_{process}.root", "process": process, "k_factors": [k_factor]}
        for process, k_factor in K_FACTORS.items()
    )
    configuration = {
        "luminosity": LUMINOSITY,
        "signal": quarks,
        "signals": {"gg": gluons | {"uncertainty": 0}},
        "data": {"files": samples, "hook": f"{folder / 'thinning.py'}:thinned"},
        "generator_bins": {"feature": "m4l", "boundaries": [240]},
        "observable": {"bins": [6, 3]},
        "variations": {"luminosity": 0, "interference": 0, "other": 0},
        "settings": {"model": "lo"},
    }
    templates(configuration, folder / "templates")
    return fit(folder / "templates", unblind=True)["observed"]


@pytest.mark.parametrize(("index", "name"), list(enumerate(STRENGTHS)))
def test_each_bin_gives_what_was_injected(observed, injected, index, name):
    result = observed["bins"][name]
    fraction = result["fractions"]["LL"]
    truth = injected["LL"][index] / injected["total"][index]
    assert fraction["value"] == pytest.approx(truth, abs=BOUND * fraction["error"])
    for state, cross_sections in injected.items():
        fitted = result["cross_sections"][0]["fitted"][state]
        assert fitted["value"] == pytest.approx(cross_sections[index], abs=BOUND * fitted["error"])


def test_the_strengths_are_neither_swapped_nor_shared(observed):
    """Any common strength is at least half the difference away from one of the two."""
    half_difference = np.ptp(list(STRENGTHS.values())) / 2
    for name, strength in STRENGTHS.items():
        fitted = observed["strengths"][f"LL, {name}"]
        assert abs(fitted["value"] - strength) < BOUND * fitted["error"] < half_difference
