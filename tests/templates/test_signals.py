"""Several signals, direct samples, theory by state, and generator-level bins."""

from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from helpers import add_runs, branches, nanoevents, write_events

from coffea_pol import zz
from coffea_pol.core.errors import CoffeaPolError
from coffea_pol.workflows.simulate import simulate_zz

pytestmark = pytest.mark.usefixtures("quick")
EDGES = [0, 0.02, 0.05, 0.1, 1]
GROUPS = ("LL", "LT+TL", "TT")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("signals")
    options = {
        "gg": {"process": "ggZZ"},
        "second": {},
        **{state: {"state": state} for state in ("LL", "LT", "TL", "TT")},
    }
    for seed, (name, more) in enumerate(options.items(), 41):
        simulate_zz(folder / f"{name}.root", 3000, seed=seed, channel="all", **more)
    return {name: folder / f"{name}.root" for name in options}


@pytest.fixture
def config(zz_file):
    return {
        "luminosity": 100,
        "observable": {"axes": "r_LL", "edges": EDGES},
        "settings": {"model": "lo"},
        "signal": {"files": zz_file},
    }


def at_generator_level(config):
    """Make the selected events the fiducial ones."""
    return config | {"settings": {"model": "lo", "level": "gen"}}


def test_gg_shares_the_strengths_and_its_rate_keeps_the_cross_sections(config, files, made):
    config = at_generator_level(config)
    gg = {"files": files["gg"], "process": "ggZZ"}
    alone = made(config | {"signal": gg}, "alone")
    out = made(config | {"signals": {"gg": gg | {"uncertainty": 0.2}}})
    # arXiv:2505.09686 has 4.2% of mixed states in gg, and 24% in q q̄. The MC error is 0.1%.
    assert alone.summary["fiducial"]["LT+TL"]["fraction"] == pytest.approx(0.042, abs=0.005)
    for state in GROUPS:
        quarks = out.events("4l", state)
        gluons = out.events("4l", f"{state} (gg)")
        np.testing.assert_allclose(gluons, alone.events("4l", state))
        assert f"mu_{state.replace('+', '_')}" in out.parameters("4l", f"{state} (gg)")
        quarks_up = out.events("4l", state, "norm_gg").sum()
        gluons_up = out.events("4l", f"{state} (gg)", "norm_gg").sum()
        assert gluons_up / quarks_up == pytest.approx(1.2 * gluons.sum() / quarks.sum())
        assert gluons_up + quarks_up == pytest.approx(gluons.sum() + quarks.sum())
        terms = [term for term in out.summary["fiducial_terms"] if term["component"] == state]
        assert [term["events"] for term in terms] == [pytest.approx(gluons.sum() + quarks.sum())]

    as_background = made(config | {"backgrounds": {"gg": gg | {"uncertainty": 0.2}}}, "background")
    np.testing.assert_allclose(as_background.events("4l", "gg"), alone.events("4l"))


def direct_samples(files, *states):
    return {state: {"files": files[state]} for state in states}


def test_direct_samples_are_a_cross_check(config, files, made):
    plain = made(config, "plain")
    direct = direct_samples(files, "LL", "TT") | {
        "LT": {"files": files["LT"], "cross_section": 0.02}
    }
    out = made(config | {"signal": config["signal"] | {"direct": direct}})
    np.testing.assert_allclose(out.events("4l", "LL"), plain.events("4l", "LL"))
    checks = out.summary["cross_checks"]["signal"]
    for state in ("LL", "TT"):
        for ratio in (checks[state]["fiducial_ratio"], checks[state]["selected_ratio"]):
            assert ratio["error"] < 0.05
            assert abs(ratio["value"] - 1) < 3 * ratio["error"]
        assert checks[state]["p_value"] > 0.003
    # The third sample was given 3.5 times its cross section.
    assert [note.split()[2] for note in out.summary["notes"] if "direct sample." in note] == ["LT"]


@pytest.mark.parametrize(
    ("state", "file", "expected"),
    [
        ("TT", "second", "simulated unpolarised"),
        ("LT+TL", "LT", "simulated as LT. List it under that state alone"),
        ("TT", "unmarked", "mean cos² θ. is 0.2"),
    ],
)
def test_a_direct_sample_of_another_state(config, files, made, state, file, expected):
    unmarked = {k: v for k, v in branches(files["LL"]).items() if k != "CoffeaPol_LL"}
    entries = {name: {"files": path} for name, path in files.items()}
    entries["unmarked"] = {"files": write_events("a.root", unmarked), "cross_section": 0.01}
    with pytest.raises(CoffeaPolError, match=expected):
        made(config, signal={"direct": {state: entries[file]}}, is_skim=False)


def test_fiducial_files_take_the_cross_section_of_their_skim(config, zz_file, zz_columns, made):
    kept = (zz.attach(nanoevents(zz_file)).ZZPol.status == 0).to_numpy()
    skim = write_events("skim.root", {name: values[kept] for name, values in zz_columns.items()})
    add_runs(skim, genEventSumw=np.sum(zz_columns["genWeight"].to_numpy(), dtype=float))
    whole = made(config, "whole", signal={"cross_section": 0.1}).summary["fiducial_events"]
    fileset = {"skim": {"files": [skim], "xsec": 0.1}, "full": {"files": [zz_file]}}
    signal = {"files": fileset, "datasets": "sk*"}
    for more in (
        {"fiducial_files": zz_file},
        {"fiducial_files": fileset, "fiducial_datasets": "full"},
    ):
        out = made(config | {"signal": signal | more})
        assert out.summary["fiducial_events"] == pytest.approx(whole)
    with pytest.raises(CoffeaPolError, match="name the unskimmed datasets"):
        made(config | {"signal": signal | {"fiducial_files": fileset}})
    fileset["full"]["xsec"] = 0.05
    with pytest.raises(
        CoffeaPolError, match="give 10000 events, and those of its fiducial_files 5000"
    ):
        made(config | {"signal": signal | more})


def test_an_alternative_has_the_nominal_samples_hook(config, files, made):
    Path("own.py").write_text("def objects(events):\n    return {'mask': events.event % 2 == 0}\n")
    alternatives = {"seed": {"up": {"files": files["second"]}}}
    out = made(config, signal={"hook": "own.py:objects"}, variations={"alternatives": alternatives})
    # Each has about 800 selected events. Without the hook the ratio would be 2.
    assert out.events("4l", nuisance="seed").sum() / out.events("4l").sum() == pytest.approx(
        1, abs=0.15
    )


def test_direct_samples_are_the_templates(config, files, made):
    direct = direct_samples(files, "LL", "LT", "TL", "TT")
    whole = {name: entry | {"uncertainty": 0} for name, entry in direct.items()}
    as_backgrounds = made(config | {"backgrounds": {f"pure {k}": v for k, v in whole.items()}}, "b")
    only = made(config | {"signal": {"direct": direct}}, "only")
    beside = made(config | {"signal": config["signal"] | {"direct": direct, "templates": "direct"}})
    for state in GROUPS:
        expected = sum(as_backgrounds.events("4l", f"pure {each}") for each in state.split("+"))
        np.testing.assert_allclose(only.events("4l", state), expected)
        np.testing.assert_allclose(beside.events("4l", state), expected)
    assert only.summary["regions"]["4l"]["yields"]["interference"] == 0
    interference = as_backgrounds.events("4l", "interference")
    np.testing.assert_allclose(beside.events("4l", "interference"), interference)
    # arXiv:2505.09686 has 0.6574 of 11.11 fb without the interference.
    longitudinal = only.summary["fiducial"]["LL"]
    assert abs(longitudinal["fraction"] - 0.0591) < 3 * longitudinal["mc_error"] < 0.006


def test_a_correction_and_a_nuisance_of_one_state(config, zz_columns, made):
    tilt = np.log(ak.max(zz_columns["GenPart_pt"], axis=1).to_numpy(False) / 10)
    signal = {"files": write_events("a.root", zz_columns | {"tilt": tilt})}
    signal |= {"cross_section": 0.05, "is_skim": False}
    config = at_generator_level(config) | {"signal": signal}
    plain = made(config, "plain")
    all_states = made(config | {"signal": signal | {"k_factors": "tilt"}}, "all")
    k_factors = [2, {"factor": "tilt", "states": "LL"}, {"factor": 1.5, "states": "LT+TL"}]
    corrected = made(config | {"signal": signal | {"k_factors": k_factors}}, "corrected")
    expected = {
        "LL": 2 * all_states.events("4l", "LL"),
        "LT+TL": 3 * plain.events("4l", "LT+TL"),
        "TT": 2 * plain.events("4l", "TT"),
    }
    for state, events in expected.items():
        np.testing.assert_allclose(corrected.events("4l", state), events)
        fraction = events.sum() / corrected.events("4l").sum()
        assert corrected.summary["fiducial"][state]["fraction"] == pytest.approx(fraction)

    weights = {"shape": {"up": "tilt", "states": "LL", "theory": True}}
    varied = made(config, variations={"weights": weights})
    shape = all_states.events("4l", "LL")
    kept = shape * plain.events("4l", "LL").sum() / shape.sum()
    np.testing.assert_allclose(varied.events("4l", "LL", "shape"), kept)
    assert [name for name in varied.regions["4l"] if "shape" in varied.parameters("4l", name)] == [
        "LL"
    ]


def test_another_sample_is_a_variation(config, files, made):
    columns = branches(files["second"])
    harder = np.exp(ak.max(columns["GenPart_pt"], axis=1).to_numpy(False).clip(0, 150) / 50)
    other = {"files": write_events("b.root", columns | {"genWeight": harder.astype(np.float32)})}
    other |= {"cross_section": 1, "is_skim": False}
    config = at_generator_level(config)
    alone = made(config | {"signal": other}, "alone")
    alternatives = {"generator": {"up": other}, "seed": {"up": {"files": files["second"]}}}
    out = made(config, variations={"alternatives": alternatives}, allow_copies=True)
    for state in GROUPS:
        nominal = out.events("4l", state)
        shape = alone.events("4l", state)
        up = shape * nominal.sum() / shape.sum()
        np.testing.assert_allclose(out.events("4l", state, "generator"), up)
        np.testing.assert_allclose(out.events("4l", state, "generator", "lo"), 2 * nominal - up)
    noisy = [note.split()[3] for note in out.summary["notes"] if "is not noise" in note]
    assert noisy == ["seed.up"]


def test_the_interference_may_follow_the_strengths(config, made):
    config["states"] = ["LL", "LT+TL+TT"]
    fixed = made(config, "fixed").events("4l", "interference")
    out = made(config, scales_with={"interference": config["states"]})
    for state, strength in (("LL", "mu_LL"), ("LT+TL+TT", "mu_LT_TL_TT")):
        name = f"interference (with {state})"
        np.testing.assert_allclose(out.events("4l", name), fixed / 2)
        assert {strength, "norm_interference"} <= out.parameters("4l", name)


def test_generator_level_bins_with_their_migration(config, zz_file, made):
    out = made(config, generator_bins={"feature": "m4l", "boundaries": 200})
    events = zz.attach(nanoevents(zz_file), model="lo")
    at_truth = zz.attach(nanoevents(zz_file), model="lo", level="gen").ZZPol

    def column(values):
        return ak.fill_none(values, np.nan).to_numpy().astype(float)

    weights = out.summary["datasets"]["signal"]["scale"] * events.genWeight.to_numpy()
    weights = weights * np.nan_to_num(column(events.GenZZPol.LL))
    true_mass = column(events.GenZZPol.m4l)
    mass = column(events.ZZPol.m4l)
    migration = out.summary["generator_bins"]["migration"]
    truly = {"m4l < 200": true_mass < 200, "m4l >= 200": true_mass >= 200}
    for number, (name, in_bin) in enumerate(truly.items(), 1):
        for region, in_region in (("4l, m4l < 200", mass < 200), ("4l, m4l >= 200", mass >= 200)):
            expected = weights[in_bin & in_region].sum()
            assert expected > 0
            assert out.events(region, f"LL ({name})").sum() == pytest.approx(expected, rel=1e-6)
            assert migration[name][region] == pytest.approx(expected, rel=1e-6)
            assert f"mu_LL_{number}" in out.parameters(region, f"LL ({name})")
        terms = out.summary["fiducial_terms"]
        (term,) = (each for each in terms if (each["component"], each["bin"]) == ("LL", name))
        fiducial = weights[in_bin & (at_truth.status == 0).to_numpy()].sum()
        assert term["cross_section"] == pytest.approx(fiducial / 100, rel=1e-6)


MISTAKES = {
    "give the `uncertainty` of its rate": {"signals": {"gg": {"files": "a", "process": "ggZZ"}}},
    "Is yours in fb": {"signal": {"cross_section": 48}},
    "write 1.02": {"variations": {"weights": {"a": {"up": 0.02}}}},
    "its rate is measured": {"signal": {"uncertainty": 0.1}},
    "has no sample of the state LT": {
        "signal": {"templates": "direct", "direct": {"LL": {"files": "a"}}}
    },
    "LL.LT cannot be divided": {
        "signal": {"templates": "direct", "direct": {"LL+LT": {"files": "a"}, "TL+TT": {}}}
    },
    "its states have LX": {"variations": {"weights": {"a": {"up": 1.1, "states": "LX"}}}},
    "has no states": {
        "backgrounds": {
            "b": {"files": "a", "uncertainty": 0, "k_factors": [{"factor": 2, "states": "LL"}]}
        }
    },
    "r_LL is not known at generator level": {
        "generator_bins": {"feature": "r_LL", "boundaries": 0.1}
    },
    "did you mean m4l": {"generator_bins": {"feature": "m4L", "boundaries": 240}},
    "must be rising": {"generator_bins": {"feature": "m4l", "boundaries": [300, 240]}},
    r"signal \(m4l < 150\) has no cross section": {
        "generator_bins": {"feature": "m4l", "boundaries": 150, "reconstructed": False}
    },
    "its states have LT, none of": {"scales_with": {"interference": "LT"}},
}


@pytest.mark.parametrize("expected", MISTAKES)
def test_a_mistake_with_the_signals(config, made, expected):
    with pytest.raises(CoffeaPolError, match=expected):
        made(config, **MISTAKES[expected])
