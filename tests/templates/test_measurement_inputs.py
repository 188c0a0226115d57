"""The samples of one measurement: their luminosity, their lost events, and a hook's shifts."""

import json
import shutil
from pathlib import Path

import awkward as ak
import numpy as np
import onnx
import pytest
from helpers import as_data, summary_of, write_events, write_slices

import coffea_pol
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.workflows.fit import fit
from coffea_pol.workflows.templates import templates

pytestmark = pytest.mark.usefixtures("quick", "command")
ERAS = {"2016": 36.3, "2017": 41.5, "2018": 59.8}
OBSERVABLE = {"axes": "r_LL", "edges": [0, 0.02, 0.05, 0.1, 1]}


@pytest.fixture
def eras(zz_columns, command):
    """A file of simulation and one of data for each era."""
    simulated = write_slices(zz_columns, Path("mc"), [0, 1000, 2000, 3000])
    data = write_slices(as_data(zz_columns), Path("data"), [3000, 3300, 3600, 4000])
    return {
        kind: {
            era: {"files": [file], "lumi": ERAS[era], **more}
            for era, file in zip(ERAS, files, strict=True)
        }
        for kind, files, more in (("signal", simulated, {"xsec": 0.015}), ("data", data, {}))
    }


def configuration(signal, **more):
    base = {"luminosity": 138, "is_skim": False, "observable": OBSERVABLE}
    return base | {"signal": signal} | more


def total(summary):
    return sum(summary["regions"]["4l"]["yields"].values())


def test_eras_make_up_the_luminosity(eras):
    config = configuration({"files": eras["signal"]}, data={"files": eras["data"]})
    found = templates(config, "eras")
    for era, luminosity in ERAS.items():
        own = found["datasets"][f"signal: {era}"]
        assert own["scale"] * own["inputs"][0]["generator"]["sumw"] == pytest.approx(
            15 * luminosity
        )
    with pytest.raises(ConfigError, match="do not make up the measurement's 3000"):
        templates(config, "projection", luminosity=3000)

    eras["data"]["2018"]["lumi"] = 230.2
    with pytest.raises(ConfigError, match=r"data: its datasets have the luminosities .*230\.2"):
        templates(config, "more_data")
    del eras["signal"]["2017"], config["data"]
    with pytest.raises(ConfigError, match=r"signal: .*36\.3, 59\.8"):
        templates(config, "an_era_short")


def test_data_of_another_energy_or_without_a_flavour(zz_file, zz_columns):
    data = as_data(zz_columns)
    run_3 = write_events("run3.root", data | {"run": np.full(4000, 367_000, np.uint32)})
    with pytest.raises(ConfigError, match="data: is at √s = 13600 GeV, and the signal at 13000"):
        templates(configuration({"files": zz_file}, data={"files": run_3}), "a")
    muons = write_events("mu.root", {k: v for k, v in data.items() if "Electron" not in k})
    config = configuration({"files": zz_file}, data={"files": muons})
    with pytest.raises(ConfigError, match="electron_collection = false"):
        templates(config, "b")
    found = templates(config, "c", settings={"electron_collection": False})
    observed = sum(json.loads(Path("c/observed.json").read_text())["regions"]["4l"])
    # The data are the signal's own events, which all have one weight.
    weight = found["datasets"]["signal"]["scale"] * zz_columns["genWeight"][0]
    assert total(found) == pytest.approx(observed * weight, rel=1e-3)


def test_a_trial_leaves_the_data_out(eras):
    config = configuration({"files": eras["signal"]}, data={"files": eras["data"]})
    with pytest.raises(ConfigError, match="cannot be unblinded in a trial"):
        templates(config, "a", limit_events=350, unblind=True)
    templates(config, "a", limit_events=350)
    with pytest.raises(InputError, match="it is a trial"):
        fit("a", unblind=True)
    templates(config, "b", limit_events=400, unblind=True)  # which cuts no data


def test_new_templates_remove_the_fit_of_the_old(zz_file):
    config = configuration({"files": zz_file})
    templates(config, "t")
    fit("t")
    Path("t/fit/mine.txt").write_text("a user's own note")
    templates(config, "t")
    assert summary_of(Path("t/fit"))["luminosity"] == 138
    templates(config, "t", luminosity=300, overwrite=True)
    assert [path.name for path in Path("t/fit").iterdir()] == ["mine.txt"]
    assert fit("t")["luminosity"] == 300


def test_the_same_events_in_two_datasets_of_a_sample(zz_file, zz_columns):
    first, second = (
        write_events(f"{name}.root", {k: v[kept] for k, v in as_data(zz_columns).items()})
        for name, kept in (("DoubleMuon", slice(0, 600)), ("MuonEG", slice(400, 1000)))
    )
    config = configuration({"files": zz_file}, data={"files": {"a": [first], "b": [second]}})
    with pytest.raises(InputError, match="some of the same events"):
        templates(config, "t")


def model_with_range(**ranges):
    model = onnx.load(Path(coffea_pol.__file__).parent / "zz/models/lo.onnx")
    (entry,) = model.metadata_props
    card = json.loads(entry.value)
    card["valid_range"] |= ranges
    entry.value = json.dumps(card | {"name": "mine"})
    onnx.save(model, "mine.onnx")
    return "mine.onnx"


def test_events_without_a_score_stop_the_templates_and_are_counted_by_a_run(
    eras, zz_file, command, capsys
):
    model = model_with_range(sqrt_s=[12740, 13260], m_z1=[80, 102])
    eras["signal"]["2018"]["sqrt_s"] = 13600
    config = configuration({"files": eras["signal"]}, settings={"model": model})
    with pytest.raises(InputError, match=r"signal: 2018: .*\(100%\).* only sqrt_s from 12740"):
        templates(config, "era")
    wide = {"pair_mass_min": 60, "pair_mass_max": 120}
    config = configuration({"files": zz_file}, settings={"model": model, "cuts": wide})
    with pytest.raises(InputError, match="mine covers only m_z1 from 80 to 102"):
        templates(config, "window")
    assert any("have no score" in n for n in templates(config, "window", max_unscored=0.2)["notes"])

    capsys.readouterr()
    cuts = [f"--set=cuts.{key}={value}" for key, value in wide.items()]
    assert command("zz", "mc", "--model", model, *cuts, "-o", "run") == 0
    cutflow = summary_of(Path("run"))["cutflow"]
    passed, scored = (
        cutflow[step]["events"] for step in ("four-lepton mass", "in the model's range")
    )
    printed = capsys.readouterr()
    assert passed - scored > 20
    assert f"{passed - scored} of the {passed:,} events that pass the cuts" in printed.out
    assert "part000.root: " in printed.err  # with the first file


def test_weights_that_are_not_finite_count_only_within_the_cuts(zz_file):
    Path("own.py").write_text(
        "import awkward as ak, numpy as np\n"
        "def outside(events):\n"
        "    leptons = ak.num(events.Muon) + ak.num(events.Electron)\n"
        "    return {'weights': np.where(leptons < 4, np.nan, 1)}\n"
        "def inside(events):\n"
        "    return {'weights': ak.firsts(ak.ones_like(events.Muon.pt))}\n"
    )
    config = configuration({"files": zz_file})
    assert total(templates(config, "a", hook="own.py:outside")) == total(templates(config, "b"))
    with pytest.raises(InputError, match="charge or weight is not finite"):
        templates(config, "c", hook="own.py:inside")


SHIFTED_HOOK = """
import awkward as ak

def made(muons):
    muons = muons[muons.pt > 12]
    return {{
        "muons": muons,
        "mask": ak.any(muons.pt > 50, axis=1),
        "weights": 1 - 0.001 * ak.sum(muons.pt, axis=1) / (1 + ak.num(muons)),
        "columns": {{"ht": ak.sum(muons.pt, axis=1)}},
        "jets": None,
    }}

def objects(events):
    muons = events.Muon
    {prepare}
    return made(muons)
"""
HOOKS = {
    "a factor": ("", 1.02),
    "a field of the file": ("", "ptUp"),
    "a field of the hook's": ("muons = ak.with_field(muons, 1.02 * muons.pt, 'mine')", "mine"),
    "a corrected pT": ("muons = ak.with_field(muons, muons.corrected_pt, 'pt')", 1.02),
    "a corrected pT and its field": (
        "muons = ak.with_field(muons, muons.corrected_pt, 'pt')",
        "corrected_up_pt",
    ),
}


def nominal_and_varied(folder, variation):
    sums = json.loads(Path(folder, "templates.json").read_text())["samples"]["signal"]["sums"]
    return np.array(sums["nominal"]), np.array(sums.get(variation, np.nan))


@pytest.mark.parametrize("kind", HOOKS)
def test_a_shift_gives_the_templates_of_a_file_that_is_shifted(zz_columns, command, kind):
    prepare, change = HOOKS[kind]
    Path("own.py").write_text(SHIFTED_HOOK.format(prepare=prepare))
    pt = ak.values_astype(zz_columns["Muon_pt"], float)

    def written(name, pt):
        fields = {"pt": pt, "ptUp": 1.02 * pt, "corrected_pt": 1.01 * pt}
        fields["corrected_up_pt"] = 1.02 * 1.01 * pt
        return write_events(name, zz_columns | {f"Muon_{k}": v for k, v in fields.items()})

    more = {
        "hook": "own.py:objects",
        "observable": {"axes": "ht", "edges": [0, 120, 160, 220, 999]},
    }
    signal = {"files": written("a.root", pt), "cross_section": 0.05}
    variations = {"momenta": {"scale": {"up": {"muons": change}}}}
    templates(configuration(signal, variations=variations, **more), "varied")
    templates(configuration(signal | {"files": written("b.root", 1.02 * pt)}, **more), "shifted")
    nominal, varied = nominal_and_varied("varied", "momenta/scale/up")
    np.testing.assert_allclose(varied, nominal_and_varied("shifted", "")[0], rtol=1e-6)
    assert abs(varied[:, -1] / nominal[:, -1] - 1).max() > 0.02
    # The same hook serves a run, which has no use for its columns.
    assert command("zz", "a.root", "--hook", "own.py:objects", "-o", "run") == 0


def test_a_hook_that_a_shift_cannot_reach(zz_columns):
    file = write_events("a.root", zz_columns | {"Muon_fitted": zz_columns["Muon_pt"]})
    Path("own.py").write_text(
        "import awkward as ak\n"
        "def leptons(events):\n"
        "    return {'muons': ak.with_field(events.Muon, events.Muon.fitted, 'pt')}\n"
        "def masked(events):\n"
        "    return leptons(events) | {'mask': ak.any(events.Muon.fitted > 50, axis=1)}\n"
    )
    variations = {"momenta": {"scale": {"up": {"muons": 1.02}}}}
    settings = {"muon_id": {}}
    config = configuration(
        {"files": file, "cross_section": 1}, variations=variations, settings=settings
    )
    templates(config, "plain")
    templates(config, "hooked", hook="own.py:leptons")
    np.testing.assert_allclose(
        *(nominal_and_varied(f, "momenta/scale/up") for f in ("plain", "hooked"))
    )
    with pytest.raises(ConfigError, match="would miss the variation"):
        templates(config, "masked", hook="own.py:masked")


def test_a_shift_reaches_the_hook_of_a_flat_table(zz_file, zz_columns):
    leptons = {
        f"lep_{field}": ak.concatenate(
            [zz_columns[f"{c}_{field}"] for c in ("Electron", "Muon")], 1
        )
        for field in ("pt", "eta", "phi", "pdgId")
    }
    Path("map.toml").write_text(
        "weight = 'w'\nis_skim = false\n[leptons]\n"
        + "".join(f"{name[4:]} = '{name}'\n" for name in leptons)
    )
    Path("own.py").write_text(
        "import awkward as ak\n"
        "def objects(events):\n"
        "    if 'lep_pt' in events.fields:\n"
        "        return {'mask': ak.any(events.lep_pt > 70, axis=1)}\n"
        "    return {}\n"
    )
    factor = ak.where(abs(leptons["lep_pdgId"]) == 13, 1.03, 1.0)
    found = {}
    for name, pt in (("usual", leptons["lep_pt"]), ("shifted", factor * leptons["lep_pt"])):
        file = write_events(f"{name}.root", leptons | {"lep_pt": pt, "w": np.ones(4000)})
        background = {"files": file, "cross_section": 0.01, "uncertainty": 0.1}
        config = configuration(
            {"files": zz_file},
            backgrounds={"table": background | {"settings": {"column_map": "map.toml"}}},
            variations={"momenta": {"scale": {"up": {"muons": 1.03}}}},
            hook="own.py:objects",
            allow_copies=True,  # the table holds the signal's events
        )
        templates(config, name)
        found[name] = json.loads(Path(name, "templates.json").read_text())["samples"]["table"][
            "sums"
        ]
    assert found["usual"]["momenta/scale/up"] == found["shifted"]["nominal"]
    assert found["usual"]["nominal"] != found["shifted"]["nominal"]


def test_all_samples_get_one_discriminant(zz_file, zz_columns):
    """The signal is of our leading-order simulation, which alone would get the model lo."""
    alone = templates(configuration({"files": zz_file}), "alone")
    data = {"files": write_events("data.root", as_data(zz_columns))}
    both = templates(configuration({"files": shutil.copy(zz_file, "zz.root")}, data=data), "both")
    assert [s["model"]["name"] for s in (alone, both)] == ["lo", "default"]
    assert both["fiducial"] == alone["fiducial"]
    observed = json.loads(Path("both/observed.json").read_text())["regions"]["4l"]
    predicted = nominal_and_varied("both", "")[0][:, -1]
    np.testing.assert_allclose(predicted / predicted.sum(), observed / np.sum(observed), rtol=1e-3)


@pytest.mark.parametrize("second", [{"xsec": 0.015}, {"xsec": 0.03, "year": "2018"}])
def test_one_process_is_not_scaled_to_the_luminosity_twice(eras, second):
    first_files, second_files = (eras["signal"][era]["files"] for era in ("2017", "2018"))
    fileset = {
        "A": {"files": first_files, "metadata": {"xsec": 0.015, "year": "2017"}},
        "B": {"files": second_files, "metadata": second},
    }
    with pytest.raises(ConfigError, match="A and B look like one process"):
        templates(configuration({"files": fileset}), "out")
    both = templates(configuration({"files": fileset, "separate_processes": True}), "both")
    alone = [templates(configuration({"files": {k: v}}), k) for k, v in fileset.items()]
    assert total(both) == pytest.approx(sum(map(total, alone)))


def test_weighted_simulation_is_no_data(zz_file, zz_columns):
    signs = np.resize(np.float32([1, 1, -1]), 4000)
    weighted = write_events("weighted.root", zz_columns | {"genWeight": signs})
    with pytest.raises(InputError, match="is simulation with negative weights"):
        templates(configuration({"files": zz_file}, data={"files": weighted}), "out")


CORRECTING_HOOK = """
import awkward as ak, numpy as np

def corrected(events):
    return {"muons": ak.with_field(events.Muon, 1.02 * events.Muon.pt, "pt")}

def noisy(events):
    factor = np.random.default_rng().normal(1, 0.02, len(events))
    return {"muons": ak.with_field(events.Muon, factor * events.Muon.pt, "pt")}
"""


def test_a_shifted_field_of_the_file_keeps_the_hooks_correction(zz_columns):
    shifted_pt = 1.01 * ak.values_astype(zz_columns["Muon_pt"], float)
    signal = {"files": write_events("a.root", zz_columns | {"Muon_ptUp": shifted_pt})}
    Path("own.py").write_text(CORRECTING_HOOK)
    shifts = {"factor": {"up": {"muons": 1.01}}, "field": {"up": {"muons": "ptUp"}}}
    config = configuration(signal | {"cross_section": 1}, variations={"momenta": shifts})
    templates(config, "out", hook="own.py:corrected")
    sums = json.loads(Path("out/templates.json").read_text())["samples"]["signal"]["sums"]
    assert sums["momenta/factor/up"] != sums["nominal"]
    np.testing.assert_allclose(sums["momenta/field/up"], sums["momenta/factor/up"])
    with pytest.raises(ConfigError, match="its noise would pass for a variation"):
        templates(config, "noisy", hook="own.py:noisy")
