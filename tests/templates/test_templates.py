"""Templates against sums made by hand, and their exports against other programs."""

import json
from pathlib import Path

import awkward as ak
import cabinetry
import hep_combine
import hist
import numpy as np
import pyhf
import pytest
import uproot
from helpers import STATES, add_runs, as_data, branches, nanoevents, write_events
from hypothesis import given
from hypothesis import strategies as st

from coffea_pol import zz
from coffea_pol.core.errors import CoffeaPolError, ConfigError, InputError
from coffea_pol.templates.grid import Grid
from coffea_pol.templates.names import identifier
from coffea_pol.workflows.fit import load
from coffea_pol.workflows.simulate import simulate_zz
from coffea_pol.workflows.templates import templates

EVENTS, LUMINOSITY, CROSS_SECTION = 20_000, 300, 0.05
ODD = "a/b $x$ <b>\n# rate Up"
VARIATIONS = {
    "pdf": "hessian",
    "weights": {
        "pileup": {"up": "pileupUp", "down": "pileupDown", "replaces": "pileup"},
        ODD: {"up": "tilt", "theory": True},
    },
    "momenta": {"muon_scale": {"up": {"muons": 1.02}, "down": {"muons": "ptDown"}}},
}


@pytest.fixture(scope="module")
def columns(tmp_path_factory):
    """With negative weights, and variations that change shapes."""
    simulate_zz(
        path := tmp_path_factory.mktemp("templates") / "zz.root", EVENTS, seed=5, channel="all"
    )
    found, rng = branches(path), np.random.default_rng(0)
    tilt = np.log(ak.max(found["GenPart_pt"], axis=1).to_numpy(False) / 70)
    pdf = 1 + 0.002 * np.outer(tilt, rng.normal(size=103)) + 0.002 * rng.normal(size=103)
    scale = 1 + np.outer(0.3 + tilt, [0.3, 0.05, 0.4, 0.02, 0, -0.01, -0.4, -0.04, -0.06]) / 3
    pdf[:, 0] = 1
    return found | {
        "genWeight": np.where(rng.random(EVENTS) < 0.1, -2, 2).astype(np.float32),
        "LHEScaleWeight": ak.from_regular(scale.astype(np.float32)),
        "LHEPdfWeight": ak.from_regular(pdf.astype(np.float32)),
        "pileup": rng.choice([0, 0.9, 1.2], EVENTS, p=[0.02, 0.49, 0.49]),
        "pileupUp": rng.uniform(0.9, 1.2, EVENTS),
        "pileupDown": rng.uniform(0.8, 1.1, EVENTS),
        "tilt": 1 + 0.1 * tilt,
        "Muon_ptDown": 0.97 * found["Muon_pt"],
    }


def configuration(signal, **more):
    return {
        "luminosity": LUMINOSITY,
        "signal": {"files": signal, "cross_section": CROSS_SECTION, "is_skim": False},
        "observable": {"bins": [4, 3], "max_mc_error": 0.1},
        "settings": {"weight_branches": ["pileup"], "model": "default"},
    } | more


@pytest.fixture(scope="module")
def built(columns, zz_columns, tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    signal = write_events(folder / "signal.root", columns)
    sparse = {k: v[:150] for k, v in columns.items()}
    sparse["genWeight"] = np.resize(np.float32([1, 1, -1]), 150)
    more = {
        "backgrounds": {
            ODD: {
                "files": write_events(folder / "gg.root", sparse),
                "cross_section": 1e-4,
                "is_skim": False,
                "uncertainty": 0.3,
            }
        },
        "data": {"files": write_events(folder / "data.root", as_data(zz_columns))},
        "regions": {"2e2mu": {"channel": {"max": 0}}, ODD: {"channel": {"min": 1}}},
        "variations": VARIATIONS,
    }
    config = configuration(signal, **more)
    return folder / "out", templates(config, folder / "out"), config


def read(path):
    return json.loads(path.read_text())


def by_hand(summary, events, weights):
    """Sums in the summary's bins, from `attach` alone. `weights` is (events, …)."""
    ratios = {
        name: ak.fill_none(events.ZZPol[name], np.nan).to_numpy().astype(float)
        for name in (*STATES, "channel")
    }
    mixed = ratios["LT"] + ratios["TL"]
    axes = ratios["LL"], mixed / (mixed + ratios["TT"])
    sums = []
    for region, in_region in zip(
        summary["regions"].values(), (ratios["channel"] == 0, ratios["channel"] > 0), strict=True
    ):
        for box in region["bins"]:
            inside = in_region.copy()
            for values, (low, high) in zip(axes, box, strict=True):
                inside &= (values >= (-np.inf if low is None else low)) & (
                    values < (high or np.inf)
                )
            sums.append(np.asarray(weights)[inside].sum(axis=0))
    return np.array(sums)


def test_the_templates_add_up_to_the_sample_in_every_variation(built, columns):
    folder, summary, config = built
    events = nanoevents(config["signal"]["files"])
    scored = zz.attach(events, model="default")
    generated = (
        1e3
        * CROSS_SECTION
        * LUMINOSITY
        * columns["genWeight"].astype(float)
        / columns["genWeight"].sum()
    )
    weight, scale, pdf = (
        generated * columns["pileup"],
        *(columns[k].to_numpy() for k in ("LHEScaleWeight", "LHEPdfWeight")),
    )
    varied = {
        **dict.fromkeys(("nominal", "one_loop/up", "nonclosure/up"), weight),
        **{f"scale/{n}": weight * scale[:, i] for n, i in enumerate((0, 1, 3, 5, 7, 8))},
        **{f"pdf/{n}": weight * pdf[:, n + 1] for n in range(100)},
        "alpha_s/down": weight * pdf[:, 101],
        "alpha_s/up": weight * pdf[:, 102],
        "weights/pileup/up": generated * columns["pileupUp"],
        "weights/pileup/down": generated * columns["pileupDown"],
        f"weights/{ODD}/up": weight * columns["tilt"],
    }
    expected = dict(
        zip(varied, by_hand(summary, scored, np.array([*varied.values()]).T).T, strict=True)
    )
    for side, pt in (
        ("up", ak.values_astype(events.Muon.pt, float) * 1.02),
        ("down", events.Muon.ptDown),
    ):
        shifted = zz.attach(events, muons=ak.with_field(events.Muon, pt, "pt"), model="default")
        expected[f"momenta/muon_scale/{side}"] = by_hand(summary, shifted, weight)
    found = read(folder / "templates.json")["samples"]["signal"]
    # The higher orders change the sum of the states, and so each event's weight.
    corrections = [
        np.array(found["sums"].pop(f"{name}/up")) for name in ("nnlo_qcd", "electroweak")
    ]
    corrected = zz.attach(events, model="default", higher_orders=True).GenZZPol
    factor = ak.fill_none(corrected.weight_factor, 1).to_numpy()
    change = by_hand(summary, scored, weight * (factor - 1))
    both = np.sum(corrections, axis=0)[:, -1] - 2 * expected["nominal"]
    # The product of two corrections of a few per cent is their sum, to a few per cent of that.
    np.testing.assert_allclose(both, change, atol=0.05 * np.abs(change).max())
    assert set(found["sums"]) == set(expected)
    for name, sums in found["sums"].items():
        np.testing.assert_allclose(
            np.sum(sums, axis=1) / 2, expected[name], rtol=1e-9, err_msg=name
        )
        np.testing.assert_allclose(np.array(sums)[:, -1], expected[name], rtol=1e-9, err_msg=name)
        assert name == "nominal" or not np.allclose(sums, found["sums"]["nominal"], rtol=1e-9)

    shares = (
        np.column_stack([ak.fill_none(scored.GenZZPol[state], 0) for state in STATES])
        * weight[:, None]
    )
    np.testing.assert_allclose(
        np.array(found["sums"]["nominal"])[:, :4], by_hand(summary, scored, shares), rtol=1e-9
    )
    products = by_hand(summary, scored, shares[:, :, None] * shares[:, None, :])
    np.testing.assert_allclose(np.array(found["covariance"])[:, :4, :4], products, rtol=1e-9)

    fiducial = (zz.attach(events, level="gen").ZZPol.status == 0).to_numpy()
    longitudinal = np.average(
        ak.fill_none(scored.GenZZPol.LL, 0).to_numpy(), weights=generated * fiducial
    )
    assert summary["fiducial"]["LL"]["fraction"] == pytest.approx(longitudinal, rel=1e-9)


def test_the_one_loop_variation_is_the_label_without_the_factor(zz_file, tmp_path):
    """Without recoil the labels nlo and lo differ by that factor alone."""
    found = {}
    for labels in ("nlo", "lo"):
        settings = {"labels": labels, "truth_level": "lhe"}
        observable = {"axes": "m4l", "edges": [180, 200, 250, 400]}
        templates(
            configuration(zz_file, settings=settings, observable=observable), tmp_path / labels
        )
        found[labels] = read(tmp_path / labels / "templates.json")["samples"]["signal"]["sums"]
    np.testing.assert_allclose(
        found["nlo"]["one_loop/up"], found["lo"]["nominal"], rtol=1e-4, atol=1e-3
    )
    assert set(found["lo"]) == {"nominal"}


def modifiers(folder, sample="LL"):
    (own,) = (
        s for s in read(folder / "workspace.json")["channels"][0]["samples"] if s["name"] == sample
    )
    found = {m["name"]: m["data"] for m in own["modifiers"]}
    # A shape's mean effect may be a factor of the same name.
    for m in own["modifiers"]:
        if m["type"] == "normsys" and "hi_data" in (shape := found[m["name"]]):
            for side in ("hi", "lo"):
                shape[f"{side}_data"] = [m["data"][side] * n for n in shape[f"{side}_data"]]
    return np.array(own["data"]), found


def test_theory_variations_keep_the_states_fiducial_cross_sections(columns, tmp_path):
    """At generator level the selected events are the fiducial ones."""
    signal = write_events(tmp_path / "signal.root", columns)
    at_truth = {"level": "gen", "model": "default"}
    theory = {
        "pdf": "hessian",
        "weights": {"k": {"up": "tilt", "theory": True}, "sf": {"up": "tilt"}},
    }
    templates(configuration(signal, settings=at_truth, variations=theory), out := tmp_path / "out")
    for state in ("LL", "LT+TL", "TT"):
        nominal, found = modifiers(out, state)
        for name in ("k", "one_loop", "nonclosure", "pdf_1", "alpha_s"):
            if name in found or name != "nonclosure":  # with no recoil that one has no shape
                assert sum(found[name]["hi_data"]) == pytest.approx(nominal.sum(), rel=1e-9)
        assert sum(found["sf"]["hi_data"]) != pytest.approx(nominal.sum(), rel=1e-3)

    # The few PDF nuisances have the variance of the hundred members.
    own = read(out / "templates.json")["samples"]["signal"]
    members = [np.array(own["sums"][f"pdf/{n}"])[:, 3] for n in range(100)]
    expected = sum((m * nominal.sum() / m.sum() - nominal) ** 2 for m in members)
    variance = sum((v["hi_data"] - nominal) ** 2 for k, v in found.items() if k.startswith("pdf"))
    np.testing.assert_allclose(variance, expected, rtol=0.02, atol=1e-3 * expected.max())
    templates(
        configuration(signal, settings=at_truth, variations=theory | {"pdf": "replicas"}),
        out,
        overwrite=True,
    )
    change = modifiers(out, "TT")[1]["pdf_1"]["hi_data"] - nominal
    np.testing.assert_allclose(change**2, expected / 99, rtol=0.1, atol=1e-5 * expected.max())


def test_scale_weights_of_nine_and_of_eight_entries(columns, tmp_path):
    nine, found = columns["LHEScaleWeight"], {}
    for name, weights in (("nine", nine), ("eight", nine[:, [0, 1, 2, 3, 5, 6, 7, 8]])):
        signal = write_events(tmp_path / f"{name}.root", columns | {"LHEScaleWeight": weights})
        templates(configuration(signal), tmp_path / name)
        nominal, own = modifiers(tmp_path / name)
        found[name] = own["scale_signal"]
    assert found["nine"] == found["eight"]
    own = read(tmp_path / "nine/templates.json")["samples"]["signal"]
    members = [
        np.array(own["sums"][k])[:, 0] * own["fiducial"]["nominal"][0] / own["fiducial"][k][0]
        for k in own["sums"]
        if "scale" in k
    ]
    sides = np.sort(list(found["nine"].values()), axis=0)
    np.testing.assert_allclose(sides, np.sort([nominal, *members], axis=0)[[0, -1]])
    assert np.ptp(np.sign(found["nine"]["hi_data"] - nominal)) == 2

    signal = write_events(tmp_path / "seven.root", columns | {"LHEScaleWeight": nine[:, 2:]})
    with pytest.raises(InputError, match=r"seven\.root: LHEScaleWeight has 7 entries"):
        templates(configuration(signal), tmp_path / "seven")
    named = {"members": [f"LHEScaleWeight[{n}]" for n in (0, 1, 3, 5, 7, 8)]}
    templates(
        configuration(tmp_path / "nine.root", variations={"scale": named}), tmp_path / "named"
    )
    assert modifiers(tmp_path / "named")[1]["scale_signal"] == found["nine"]


def test_the_mc_error_is_that_of_the_states_together(built):
    folder, summary, _ = built
    samples = read(folder / "templates.json")["samples"]
    shared, background = (np.array(samples[name]["covariance"]) for name in ("signal", ODD))
    model = load(folder)[0].likelihood.model
    widths = np.concatenate(
        [model.config.param_set(f"staterror_{identifier(r)}").width() for r in summary["regions"]]
    )
    signal, other = (np.array(samples[name]["sums"]["nominal"]) for name in ("signal", ODD))
    assert widths.max() <= 0.1
    for ll, tolerance in ((1, 1e-9), (0, 0.04), (2, 0.04)):
        strengths = np.array([ll, 1, 1, 1, 1, 1, 0])
        exact = np.einsum("a,nab,b->n", strengths, shared, strengths) + background.ravel()
        np.testing.assert_allclose(
            widths * (signal @ strengths + other.ravel()), np.sqrt(exact), rtol=tolerance
        )
    assert (np.einsum("naa->n", shared[:, :6, :6]) < 0.9 * shared[:, -1, -1]).any()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_cabinetry_accepts_the_workspace(built):
    folder, _, _ = built
    spec = cabinetry.workspace.load(folder / "workspace.json")
    cabinetry.workspace.validate(spec)
    model, data = cabinetry.model_utils.model_and_data(spec)
    assert set(model.config.channels) == {"2e2mu", ODD}
    assert ODD in model.config.samples
    assert not any(model.config.suggested_fixed())
    assert min(min(s["data"]) for channel in spec["channels"] for s in channel["samples"]) < 0
    found = cabinetry.fit.fit(model, data)
    pyhf.set_backend("numpy", "scipy")
    ours, index = load(folder)[0].likelihood, found.labels.index("mu_LL")
    assert found.bestfit[index] == pytest.approx(1, abs=0.01)
    assert found.uncertainty[index] ** 2 == pytest.approx(
        ours.covariance(ours.initial)[index, index], rel=0.03
    )
    assert "<b>" not in (folder / "report.html").read_text()


def test_an_independent_program_reads_the_datacard(built):
    folder, _, _ = built
    found = hep_combine.Model.load(str(folder / "datacard.txt")).fit(r_min=-10, r_max=20)
    values, errors = (
        dict(zip(found.names, numbers, strict=True)) for numbers in (found.values, found.errors)
    )
    ours = load(folder)[0].likelihood
    covariance = ours.covariance(ours.initial)
    for theirs, name in (("r", "mu_LL"), ("mu_LT_TL", "mu_LT_TL"), ("mu_TT", "mu_TT")):
        index = ours.names.index(name)
        assert values[theirs] == pytest.approx(1, abs=0.005)
        assert errors[theirs] == pytest.approx(np.sqrt(covariance[index, index]), rel=0.02)


def test_the_data_are_in_no_export_unless_asked_for(built, tmp_path, opened):
    folder, summary, config = built
    observed = read(folder / "observed.json")["regions"]
    data = zz.attach(nanoevents(config["data"]["files"]))
    counts = by_hand(summary, data, np.ones(len(data)))
    np.testing.assert_array_equal(np.concatenate(list(observed.values())), counts)
    blind = read(folder / "workspace.json")
    for channel, shown in zip(blind["channels"], blind["observations"], strict=True):
        np.testing.assert_allclose(
            shown["data"], np.sum([s["data"] for s in channel["samples"]], axis=0)
        )
    assert "events_selected" not in (folder / "summary.json").read_text()

    templates(config, tmp_path, executor="processes", workers=2, chunk_size=3000, unblind=True)
    found = read(tmp_path / "workspace.json")
    assert {o["name"]: o["data"] for o in found["observations"]} == observed
    np.testing.assert_allclose(modifiers(tmp_path)[0], modifiers(folder)[0], rtol=1e-10)
    with uproot.open(tmp_path / "shapes.root") as file:
        assert (
            file["x2e2mu" + identifier("2e2mu")[6:] + "/data_obs/nominal"].values().tolist()
            == observed["2e2mu"]
        )
    # Another luminosity needs only the pilot.
    templates(config, tmp_path, luminosity=2 * LUMINOSITY, overwrite=True)
    assert opened == ["signal.root"]
    np.testing.assert_allclose(modifiers(tmp_path)[0], 2 * modifiers(folder)[0], rtol=1e-10)


def test_a_skim_needs_its_fiducial_files(columns, tmp_path):
    whole = write_events(tmp_path / "whole.root", columns)
    kept = (zz.attach(nanoevents(whole)).ZZPol.status == 0).to_numpy()
    skim = write_events(tmp_path / "skim.root", {k: v[kept] for k, v in columns.items()})
    add_runs(skim, genEventSumw=columns["genWeight"].sum(dtype=float))
    expected = templates(
        configuration(whole, observable={"axes": "m4l", "edges": [0, 220, 300, 999]}),
        tmp_path / "a",
    )
    config = configuration(skim, observable={"axes": "m4l", "edges": [0, 220, 300, 999]})
    del config["signal"]["is_skim"]
    with pytest.raises(ConfigError, match="is a skim, with 4"):
        templates(config, tmp_path / "b")
    config["signal"]["fiducial_files"] = whole
    assert templates(config, tmp_path / "b")["fiducial"]["LL"] == pytest.approx(
        expected["fiducial"]["LL"]
    )
    for side, values in modifiers(tmp_path / "a")[1]["scale_signal"].items():
        np.testing.assert_allclose(modifiers(tmp_path / "b")[1]["scale_signal"][side], values)


def test_a_ready_histogram_and_a_column_of_the_users(zz_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("own_column.py").write_text(
        "import awkward as ak, numpy as np\n"
        "def objects(events):\n"
        "    total = ak.sum(events.Muon.pt, axis=1) + ak.sum(events.Electron.pt, axis=1)\n"
        "    return {'columns': {'ht': np.where(events.event <= 20, np.nan, total)}}\n"
    )
    fakes = hist.Hist.new.Regular(30, 100, 400).Weight().fill([50, 155, 155, 250, 900], weight=2)
    with uproot.recreate("fakes.root") as file:
        file["ht"] = fakes
    more = {
        "backgrounds": {"fakes": {"histogram": "fakes.root:ht", "uncertainty": 0.5}},
        "hook": "own_column.py:objects",
        "settings": {},
        "max_unscored": 0.01,
    }
    summary = templates(
        configuration(zz_file, observable={"axes": "ht", "max_mc_error": 0.07}, **more), "out"
    )
    region = summary["regions"]["4l"]
    cuts = [low for ((low, _),) in region["bins"][1:]]
    assert 3 < len(cuts) < 10
    assert region["largest_mc_error"] < 0.07
    np.testing.assert_allclose(np.round(cuts, -1), cuts)
    nominal, own = modifiers(Path("out"), "fakes")
    np.testing.assert_array_equal(
        nominal, 2 * np.histogram([50, 155, 155, 250, 900], [0, *cuts, 999])[0]
    )
    assert set(own) == {"norm_fakes", "staterror_" + identifier("4l")}
    assert any("events are in no bin" in note for note in summary["notes"])
    with pytest.raises(ConfigError, match="has no edge at 205"):
        templates(
            configuration(zz_file, observable={"axes": "ht", "edges": [0, 205, 400]}, **more), "b"
        )


def test_an_empty_bin_joins_its_neighbour(zz_file, tmp_path):
    observable = {"axes": "m4l", "edges": [0, 100, 150, 200, 300, 9000, 9999]}
    summary = templates(configuration(zz_file, observable=observable, settings={}), tmp_path)
    assert summary["regions"]["4l"]["bins"] == [[[None, 200]], [[200, 300]], [[300, None]]]
    assert "joined to a neighbour: 3" in summary["notes"][-1]


@given(st.lists(st.lists(st.integers(-1, 6), min_size=1, max_size=4), min_size=1, max_size=6))
def test_merged_bins_all_have_enough_and_are_boxes(slices):
    grid = Grid(cuts=range(len(slices) - 1), within=[range(len(cells) - 1) for cells in slices])
    counts = np.concatenate(slices)
    starts = grid.merged(lambda cells: counts[cells].sum() >= 5)
    assert starts[0] == 0
    assert len(starts) == 1 or (np.add.reduceat(counts, starts) >= 5).all()
    for start, stop in zip(starts, [*starts[1:], grid.size], strict=True):
        assert {start, stop} <= set(grid.starts) or not any(start < s < stop for s in grid.starts)


MISTAKES = {
    "did you mean 'observable'": {"observabel": "m4l"},
    "did you mean r_LL": {"observable": "r_Ll"},
    "no branch nJets": {"regions": {"a": {"nJets": {"min": 1}}}},
    "regions a and b overlap": {
        "regions": {"a": {"channel": {"max": 1}}, "b": {"channel": {"min": 1}}}
    },
    "far is expected to have no events": {"regions": {"far": {"m4l": {"max": 10}}}},
    "even as one bin": {"observable": {"max_mc_error": 0.001}},
    "at most 1000 are supported": {"observable": {"bins": [10**6, 10**6]}},
    "once each": {"states": ["LL", "TT"]},
    "give the luminosity": {"luminosity": None},
    "cannot be named 'other'": {"backgrounds": {"other": {"files": "a.root", "uncertainty": 0}}},
    "uncertainty: Field required": {"backgrounds": {"gg": {"files": "a.root"}}},
    "of a variation is taken": {"variations": {"weights": {"luminosity": {"up": "a"}}}},
    "not in weight_branches": {"variations": {"weights": {"a": {"up": "a", "replaces": "b"}}}},
    "no branch LHEPdfWeight": {"variations": {"pdf": "hessian"}},
    "signal: settings: cuts: unknown key": {"settings": {"cuts": {"m4l": 1}}},
    r"no \[data\] to unblind": {"unblind": True},
}


@pytest.mark.parametrize("expected", MISTAKES)
def test_a_mistaken_configuration(zz_file, tmp_path, expected):
    with pytest.raises(CoffeaPolError, match=expected):
        templates(configuration(zz_file, settings={}) | MISTAKES[expected], tmp_path)
    assert not (tmp_path / "workspace.json").exists()
