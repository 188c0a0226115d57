"""Backgrounds from data, control regions and free normalisations, against sums made by hand."""

from pathlib import Path

import awkward as ak
import hist
import numpy as np
import pytest
import uproot
from helpers import as_data, branches, nanoevents, write_events

from coffea_pol import zz
from coffea_pol.core.errors import CoffeaPolError, ConfigError
from coffea_pol.workflows.fit import fit
from coffea_pol.workflows.simulate import simulate_zz
from coffea_pol.workflows.templates import templates

pytestmark = pytest.mark.usefixtures("quick")
EDGES = [0, 0.02, 0.05, 0.1, 1]
# The weight of each of the signal's 4000 events.
WEIGHT = 1e3 * 0.02 * 100 / 4000


def with_flags(columns, in_control, seed):
    rng = np.random.default_rng(seed)
    count = len(columns["event"])
    is_control = rng.random(count) < in_control
    factor = rng.uniform(0.1, 0.3, count)
    return columns | {
        "tight": ~is_control,
        "loose": is_control,
        "factor": np.where(is_control, factor, np.nan),
        "varied": factor**0.8,
        "jets": rng.poisson(0.1, count),
    }


@pytest.fixture(scope="module")
def files(zz_columns, tmp_path_factory):
    folder = tmp_path_factory.mktemp("backgrounds")
    simulate_zz(folder / "other.root", 3000, seed=31, channel="all")
    other = with_flags(branches(folder / "other.root"), 0.4, 1)
    return {
        "signal": write_events(folder / "signal.root", with_flags(zz_columns, 0.1, 0)),
        "data": write_events(folder / "data.root", as_data(other)),
        "tops": write_events(folder / "tops.root", other | {"jets": other["event"] % 3}),
    }


@pytest.fixture
def config(files):
    return {
        "luminosity": 100,
        "is_skim": False,
        "observable": {"axes": "r_LL", "edges": EDGES},
        "settings": {"model": "lo", "mask_branches": ["tight"]},
        "signal": {"files": files["signal"], "cross_section": 0.02},
        "data": {"files": files["data"]},
    }


FAKES = {
    "transfer_factor": "factor",
    "settings": {"mask_branches": ["loose"]},
    "subtract": "signal",
    "uncertainty": 0.3,
}


def by_hand(file, mask, weights):
    events = nanoevents(file)
    ratio = ak.fill_none(zz.attach(events, model="lo").ZZPol.LL, np.nan).to_numpy()
    kept = mask(events).to_numpy() & np.isfinite(ratio)
    values = np.broadcast_to(np.asarray(weights(events)), len(events))
    return np.histogram(ratio[kept], [-np.inf, *EDGES[1:-1], np.inf], weights=values[kept])[0]


def test_a_background_is_weighted_data_less_simulation(config, files, made, opened):
    variations = {
        "weights": {
            "fake_rate": {"up": "varied", "replaces": "factor", "samples": "fakes"},
            "efficiency": {"up": 1.1},
        }
    }
    config |= {"backgrounds": {"fakes": FAKES}, "variations": variations}
    out = made(config)

    def control(name, weights):
        return by_hand(files[name], lambda events: events.loose, weights)

    for nuisance, column in ((None, "factor"), ("fake_rate", "varied")):
        data, simulation = (control(name, lambda e, c=column: e[c]) for name in ("data", "signal"))
        assert (simulation > 0).all()
        np.testing.assert_allclose(out.events("4l", "fakes", nuisance), data - WEIGHT * simulation)
    data, simulation = (control(name, lambda e: e.factor**2) for name in ("data", "signal"))
    np.testing.assert_allclose(
        np.ravel(out.raw["fakes"]["covariance"]), data + WEIGHT**2 * simulation
    )
    assert {"luminosity", "efficiency"}.isdisjoint(out.parameters("4l", "fakes"))
    counts = by_hand(files["data"], lambda events: events.tight, lambda events: 1)
    assert out.observed["regions"]["4l"] == counts.tolist()

    # Both readings of each file are kept for a repeat.
    assert sorted(opened) == ["data.root", "data.root", "signal.root", "signal.root"]
    templates(config, "out")
    assert len(opened) == 4


def test_a_control_samples_identification_replaces_the_others(config, made):
    fakes = FAKES | {"settings": FAKES["settings"] | {"muon_id": {}}}
    config["backgrounds"] = {"fakes": fakes}
    expected = made(config, "plain").events("4l", "fakes")
    no_muons = {"muon_id": {"pt": {"max": 0}}}
    for changes in ({"settings": no_muons}, {"signal": {"settings": no_muons}}):
        np.testing.assert_allclose(made(config, **changes).events("4l", "fakes"), expected)


def test_what_a_control_sample_could_not_follow_is_refused(config, made):
    config["backgrounds"] = {"fakes": FAKES}
    with pytest.raises(ConfigError, match="not split into states in a control sample"):
        made(config, signal={"k_factors": {"factor": 2, "states": "LL"}})
    Path("own.py").write_text("def control(events):\n    return {'weights': events.varied}\n")
    with pytest.raises(ConfigError, match="take no `weights` from the hook"):
        made(config, backgrounds={"fakes": {"hook": "own.py:control"}})


def test_a_histogram_of_something_else_is_refused(config, made):
    with uproot.recreate("fakes.root") as file:
        file["m4l"] = hist.Hist.new.Regular(10, 180, 1000).Weight().fill([200])
    config["backgrounds"] = {"fakes": {"histogram": "fakes.root:m4l", "uncertainty": 0.3}}
    with pytest.raises(ConfigError, match="Is it a histogram of r_LL"):
        made(config | {"observable": "r_LL"})


def test_a_trial_leaves_out_a_background_from_data(config, made):
    out = made(config | {"backgrounds": {"fakes": FAKES}}, limit_events=2000)
    assert out.summary["regions"]["4l"]["yields"]["fakes"] == 0
    assert any("background fakes is left out" in note for note in out.summary["notes"])


def test_a_control_region_measures_a_free_normalisation(config, files, made):
    config["regions"] = {"4l": {"jets": {"max": 0}}}
    config["control_regions"] = {
        "one jet": {"cuts": {"jets": {"min": 1, "max": 1}}},
        "more": {
            "cuts": {"jets": {"min": 2}},
            "observable": {"axes": "m4l", "edges": [0, 250, 999]},
        },
    }
    tops = {"files": files["tops"], "cross_section": 0.03, "uncertainty": "free"}
    config["backgrounds"] = {"tops": tops}
    out = made(config)
    one_jet = by_hand(files["tops"], lambda e: e.tight & (e.jets == 1), lambda e: 1).sum()
    np.testing.assert_allclose(out.events("one jet", "tops"), [one_jet * 1e3 * 0.03 * 100 / 3000])
    assert [len(region["bins"]) for region in out.summary["regions"].values()] == [4, 1, 2]
    # What is drawn leaves the control regions out.
    assert out.events("m4l").sum() == pytest.approx(out.events("4l").sum())

    with uproot.recreate("data.root") as file:
        for name, edges in (("4l", EDGES), ("one jet", [0, 1]), ("more", [0, 250, 999])):
            histogram = hist.Hist.new.Variable(edges).Double()
            histogram[...] = out.events(name) + 0.5 * out.events(name, "tops")
            file[name] = histogram
    config["data"] = {"histogram": {name: f"data.root:{name}" for name in out.regions}}
    out = made(config)
    assert list(out.drawn) == ["r_LL"]
    assert out.observed["distributions"]["r_LL"] == out.observed["regions"]["4l"]
    observed = fit("out", unblind=True)["observed"]
    # The data have no noise, so only the minimiser's tolerance is left.
    assert observed["normalisations"]["tops"]["value"] == pytest.approx(1.5, abs=1e-3)
    assert observed["strengths"]["LL"]["value"] == pytest.approx(1, abs=1e-2)


MISTAKES = {
    "fakes: selects some of the same events as data": {"settings": {}, "transfer_factor": 0.1},
    "transfer factor factor is not finite": {"settings": {"mask_branches": []}},
    "cannot subtract data": {"subtract": "data"},
    "its control sample has no events": {"settings": {"mask_branches": ["tight", "loose"]}},
    "has no use for cross_section": {"cross_section": 1},
    "only a background with a transfer_factor": {"transfer_factor": None},
}


@pytest.mark.parametrize("expected", MISTAKES)
def test_a_mistake_with_a_background_from_data(config, made, expected):
    with pytest.raises(CoffeaPolError, match=expected):
        made(config | {"backgrounds": {"fakes": FAKES | MISTAKES[expected]}})
    assert not Path("out/workspace.json").exists()


def test_a_control_region_must_not_overlap_the_signals(config, made):
    with pytest.raises(ConfigError, match="regions 4l and jets overlap"):
        made(config | {"control_regions": {"jets": {"cuts": {"jets": {"min": 1}}}}})
