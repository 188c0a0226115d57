"""Eras, and the variations that are limited to some events or come from a hook's `Weights`."""

from pathlib import Path

import awkward as ak
import hist
import numpy as np
import pytest
import uproot
from helpers import as_data, branches, write_events, write_slices

from coffea_pol.core.errors import CoffeaPolError, ConfigError
from coffea_pol.workflows.fit import fit
from coffea_pol.workflows.simulate import simulate_zz

pytestmark = pytest.mark.usefixtures("quick")
ERAS = {
    "2017": {"luminosity": 40, "sqrt_s": 13000},
    "2018": {"luminosity": 60, "sqrt_s": 13000},
    "2022": {"luminosity": 30, "sqrt_s": 13600},
}
CROSS_SECTIONS = {"2017": 0.05, "2018": 0.05, "2022": 0.055}
OBSERVABLE = {"axes": "r_LL", "edges": [0, 0.02, 0.05, 0.1, 1]}


@pytest.fixture(scope="module")
def folder(zz_columns, tmp_path_factory):
    """Each era's simulation, and the same events as its data."""
    folder = tmp_path_factory.mktemp("eras")
    simulate_zz(folder / "run3.root", 2000, seed=21, channel="all", sqrt_s=13600)
    by_era = {
        "2017": {name: values[:2000] for name, values in zz_columns.items()},
        "2018": {name: values[2000:] for name, values in zz_columns.items()},
        "2022": branches(folder / "run3.root"),
    }
    for era, columns in by_era.items():
        write_events(folder / f"mc_{era}.root", columns)
        write_events(folder / f"data_{era}.root", as_data(columns))
    return folder


@pytest.fixture
def config(folder):
    return {
        "eras": ERAS,
        "is_skim": False,
        "observable": OBSERVABLE,
        "settings": {"model": "lo"},
        "signal": {
            "files": f"{folder}/mc_{{era}}.root",
            "cross_section": 0.05,
            "eras": {2022: {"cross_section": 0.055}},
        },
        "data": {"files": f"{folder}/data_{{era}}.root"},
    }


def test_each_era_is_the_measurement_that_it_would_be_alone(config, folder, made):
    together = made(config, "together")
    alone = {}
    for era, own in ERAS.items():
        single = {key: config[key] for key in ("is_skim", "observable", "settings")}
        single["signal"] = {
            "files": folder / f"mc_{era}.root",
            "cross_section": CROSS_SECTIONS[era],
        }
        alone[era] = made(single | {"luminosity": own["luminosity"]}, era)
        region = f"4l ({era})"
        np.testing.assert_allclose(together.events(region, "LL"), alone[era].events("4l", "LL"))
        # The data are the simulation's 2000 events, unweighted.
        weight = 1e3 * CROSS_SECTIONS[era] * own["luminosity"] / 2000
        counts = np.array(together.observed["regions"][region])
        np.testing.assert_allclose(together.events(region), weight * counts)
        for name in ("m4l", "cos_theta_star_1", "r_LL"):
            drawn = np.array(together.observed["distributions"][f"{name} ({era})"])
            np.testing.assert_allclose(together.events(f"{name} ({era})"), weight * drawn)
            assert drawn.sum() == counts.sum()

    assert together.summary["luminosity"] == 130
    for sqrt_s, eras in ((13000, ["2017", "2018"]), (13600, ["2022"])):
        events = sum(alone[era].summary["fiducial_events"] for era in eras)
        luminosity = sum(ERAS[era]["luminosity"] for era in eras)
        terms = [term for term in together.summary["fiducial_terms"] if term["sqrt_s"] == sqrt_s]
        assert sum(term["cross_section"] for term in terms) == pytest.approx(events / luminosity)
    assert fit("together")["expected"]["strengths"]["LL"]["value"] == pytest.approx(1, abs=1e-3)


def test_a_fileset_gives_each_era_its_datasets(config, folder, made):
    fileset = {
        f"ZZ_{era}": {"files": [folder / f"mc_{era}.root"], "metadata": {"year": era, "xsec": xsec}}
        for era, xsec in CROSS_SECTIONS.items()
    }
    by_name = made(config, "a")
    by_metadata = made(config | {"signal": {"files": fileset}}, "b")
    assert by_metadata.raw == by_name.raw
    fileset["ZZ_2018"]["metadata"]["year"] = "2018UL"
    with pytest.raises(ConfigError, match="ZZ_2018 is none of 2017, 2018, 2022"):
        made(config | {"signal": {"files": fileset}})


def test_variations_are_limited_to_eras_and_shared_or_separate(config, made):
    variations = {
        "luminosity": {"all": 0.01, "own": {"size": {2017: 0.02, 2022: 0.03}, "separate": "eras"}},
        "weights": {
            "shared": {"up": 1.1, "eras": [2017, 2018]},
            "apart": {"up": 1.2, "down": 0.9, "separate": "eras", "source": "detector"},
        },
        "momenta": {"scale": {"up": {"muons": 1.05}, "eras": 2022}},
    }
    out = made(config | {"variations": variations})
    factors = {
        "luminosity_all": (1.01, 1.01, 1.01),
        "luminosity_own_2017": (1.02, 1, 1),
        "luminosity_own_2022": (1, 1, 1.03),
        "shared": (1.1, 1.1, 1),
        "apart_2017": (1.2, 1, 1),
        "apart_2018": (1, 1.2, 1),
        "apart_2022": (1, 1, 1.2),
    }
    for nuisance, by_era in factors.items():
        for era, factor in zip(ERAS, by_era, strict=True):
            for channel in (f"4l ({era})", f"m4l ({era})"):
                varied = out.events(channel, nuisance=nuisance)
                np.testing.assert_allclose(varied, factor * out.events(channel), err_msg=nuisance)
    moved = [(out.events(r, nuisance="scale") != out.events(r)).any() for r in out.regions]
    assert moved == [False, False, True]
    sources = out.summary["sources"]
    assert set(sources) == {*factors, "scale", "norm_interference", "norm_other"}
    assert (sources["apart_2018"], sources["luminosity_own_2022"]) == ("detector", "luminosity")


def test_variations_are_limited_to_datasets(zz_columns, made):
    """Only the first dataset has the branch, so the second must not be asked for it."""
    first = write_slices(zz_columns | {"veto": np.full(4000, 0.9)}, Path("a"), [0, 2000])
    second = write_slices(zz_columns, Path("b"), [2000, 4000])
    fileset = {
        "early": {"files": first, "lumi": 40, "xsec": 0.05},
        "late": {"files": second, "lumi": 60, "xsec": 0.05},
    }
    config = {"luminosity": 100, "is_skim": False, "observable": OBSERVABLE}
    config["settings"] = {"model": "lo"}
    variations = {
        "weights": {"veto": {"up": "veto", "datasets": "ear*"}},
        "luminosity": {"own": {"size": 0.05, "separate": "datasets"}},
    }
    out = made(config | {"signal": {"files": fileset}, "variations": variations})
    early = made(config | {"signal": {"files": {"early": fileset["early"]}}, "luminosity": 40}, "e")
    whole = out.events("4l")
    part = early.events("4l")
    np.testing.assert_allclose(out.events("4l", nuisance="veto"), whole - 0.1 * part)
    varied = out.events("4l", nuisance="luminosity_own_late")
    np.testing.assert_allclose(varied, whole + 0.05 * (whole - part))


WEIGHTS_HOOK = """
import awkward as ak, numpy as np
from coffea.analysis_tools import Weights

def objects(events):
    muons = ak.num(events.Muon).to_numpy()
    weights = Weights(len(events))
    weights.add("generator", events.genWeight)
    weights.add("pileup", 1 - 0.01 * muons, 1 + 0.02 * muons, 1 - 0.05 * muons)
    weights.add("one_sided", np.ones(len(events)), np.full(len(events), 1.25))
    weights.add({name!r}, np.ones(len(events)), np.full(len(events), 1.1))
    return {{"weights": weights, "columns": {{"ratio": (1 + 0.02 * muons) / (1 - 0.01 * muons)}}}}

def by_hand(events):
    muons = ak.num(events.Muon).to_numpy()
    return {{"weights": 1 + {slope} * muons}}
"""


def test_the_variations_of_a_weights_object_become_nuisances(zz_file, made):
    config = {"luminosity": 100, "signal": {"files": zz_file}, "observable": OBSERVABLE}
    for slope, side in ((0.02, "hi"), (-0.05, "lo")):
        Path("own.py").write_text(WEIGHTS_HOOK.format(slope=slope, name="isr"))
        out = made(config, hook="own.py:objects")
        by_hand = made(config, "by_hand", hook="own.py:by_hand")
        np.testing.assert_allclose(
            out.events("4l", "LL", "pileup", side), by_hand.events("4l", "LL")
        )
    np.testing.assert_allclose(out.events("4l", None, "one_sided", "lo"), out.events("4l") / 1.25)
    assert "isr" in out.parameters("4l", "LL")

    variations = {"ignore": "one_*", "weights": {"isr": {"theory": True}, "mine": {"up": "ratio"}}}
    out = made(config, hook="own.py:objects", variations=variations)
    # A constant theory variation keeps the cross sections, and so changes nothing.
    assert {"mine", "isr", "pileup", "one_sided"} & out.parameters("4l", "LL") == {"mine"}
    assert any("pileup of your Weights is the same as mine" in n for n in out.summary["notes"])
    with pytest.raises(ConfigError, match="pile: has no `up`"):
        made(config, hook="own.py:objects", variations={"weights": {"pile": {"theory": True}}})
    Path("own.py").write_text(WEIGHTS_HOOK.format(slope=0, name="luminosity"))
    with pytest.raises(ConfigError, match=r"luminosity|scaled twice"):
        made(config, hook="own.py:objects")


def test_a_variation_that_only_some_chunks_have(zz_file, made):
    Path("own.py").write_text(
        "import numpy as np\n"
        "from coffea.analysis_tools import Weights\n"
        "def objects(events):\n"
        "    weights, ones = Weights(len(events)), np.ones(len(events))\n"
        "    weights.add('generator', events.genWeight)\n"
        "    if events.event[0] < 100:\n"
        "        weights.add('rare', ones, 1.1 * ones)\n"
        "    return {'weights': weights}\n"
    )
    config = {"luminosity": 100, "signal": {"files": zz_file}, "observable": OBSERVABLE}
    with pytest.raises(ConfigError, match="only some of its chunks have the variation"):
        made(config, hook="own.py:objects", chunk_size=1000)


def test_a_background_may_be_absent_from_an_era(config, zz_columns, made):
    scaled = zz_columns | {"Muon_pt": ak.values_astype(1.01 * zz_columns["Muon_pt"], np.float32)}
    muons_only = ak.num(scaled["Muon_pt"]) > 0
    file = write_events("other.root", {name: values[muons_only] for name, values in scaled.items()})
    eras = {2017: {"files": file, "cross_section": 0.001}, 2018: False, 2022: False}
    out = made(config | {"backgrounds": {"rare": {"uncertainty": 0.1, "eras": eras}}})
    yields = [region["yields"]["rare"] for region in out.summary["regions"].values()]
    assert yields[0] > 5
    assert yields[1:] == [0, 0]


def test_one_histogram_cannot_serve_two_eras(config, made):
    with uproot.recreate("fakes.root") as file:
        file["r_LL"] = hist.Hist.new.Variable(OBSERVABLE["edges"]).Weight().fill([0.01])
    with pytest.raises(ConfigError, match="would count twice"):
        made(config, backgrounds={"fakes": {"histogram": "fakes.root:r_LL", "uncertainty": 0.3}})


MISTAKES = {
    "has the cross section of signal .2017., which is at another": {
        "signal": {"eras": {2022: {"cross_section": 0.05}}}
    },
    "is at √s = 13600 GeV, and its era at 13000": {"eras": {"2022": {"sqrt_s": 13000}}},
    "Each era needs its own files": {"data": {"files": "data_2017.root"}},
    "the eras add up to 130": {"luminosity": 138},
    "its eras have 2016, none of 2017": {"signal": {"eras": {2016: {}}}},
    "only a background may be absent": {"data": {"eras": {2018: False}}},
    "eras.2017: unknown key 'uncertainty'": {"signal": {"eras": {2017: {"uncertainty": 1}}}},
    "a: its eras have 2023": {"variations": {"weights": {"a": {"up": 1.1, "eras": 2023}}}},
    "has a dataset ZZ": {"variations": {"weights": {"a": {"up": 1.1, "datasets": "ZZ"}}}},
    "name a_2017 of a variation is taken": {
        "variations": {"weights": {"a": {"up": 1.1, "separate": "eras"}, "a_2017": {"up": 1.1}}}
    },
}


@pytest.mark.parametrize("expected", MISTAKES)
def test_a_mistake_with_eras(config, folder, made, expected):
    Path("data_2017.root").symlink_to(folder / "data_2017.root")
    with pytest.raises(CoffeaPolError, match=expected):
        made(config, **MISTAKES[expected])
