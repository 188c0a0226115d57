"""The ways of naming input files, and the normalisation of datasets."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import uproot
import yaml
from coffea.dataset_tools import preprocess
from helpers import (
    add_runs,
    as_data,
    friend,
    histograms,
    write_events,
    write_slices,
)

from coffea_pol.core.errors import CoffeaPolError, ConfigError, InputError
from coffea_pol.running.filesets import read_inputs
from coffea_pol.workflows.run import run

pytestmark = pytest.mark.usefixtures("quick")


@pytest.fixture
def files(zz_columns, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return [str(p) for p in write_slices(zz_columns, Path("in"), [0, 100, 100, 400])]


def saved(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def listed(inputs):
    return {d.name: [Path(f.address.full).name for f in d.files] for d in read_inputs(inputs)}


def test_every_way_of_naming_gives_the_same_files(files):
    names = [Path(f).name for f in files]
    windows = "\ufeff# mine\r\n\r\n" + "".join(f'  "{f}" \r\n' for f in files)
    for one_sample in (
        files,
        "in",
        ["in/part*.root"],
        ["**/*.root"],
        [saved("list.txt", windows)],
        [saved("in/beside.list", "\n".join(names))],
        [saved("list.json", json.dumps(files))],
    ):
        assert listed(one_sample) == {"": names}
    with_trees = {"ZZ": {"files": dict.fromkeys(files, "Events")}}
    for fileset in (
        {"ZZ": files},
        {"ZZ": [f"{f}:Events" for f in files]},
        [saved("a.json", json.dumps({"ZZ": {"files": files, "treename": "Events"}}))],
        [saved("b.json.gz", gzip.compress(json.dumps(with_trees).encode()))],
        [saved("c.yaml", yaml.dump(with_trees))],
        [saved("d.yml", "ZZ: in/*.root\n")],
        [saved("e.yaml", "ZZ:\n  files: [list.txt]\n  metadata: {made: 2024-05-01}\n")],
    ):
        assert listed(fileset) == {"ZZ": names}


@pytest.mark.filterwarnings("ignore")
def test_a_fileset_that_coffea_preprocessed(files, zz_columns):
    plain = {"ZZ": {"files": dict.fromkeys(files[::2], "Events")}}
    available, _ = preprocess(plain, step_size=70, save_form=True, scheduler="sync")
    assert run("zz", saved("set.json", json.dumps(available)), "out")["events_read"] == 400
    write_slices(zz_columns, Path("in"), [500, 600])
    with pytest.raises(InputError, match=r"part000\.root.*changed since it was preprocessed"):
        run("zz", "set.json", "again")
    del available["ZZ"]["files"][files[2]]["steps"][-1]
    with pytest.raises(ConfigError, match="cover only a part"):
        run("zz", available, "sliced")


MISTAKES = {
    r"part002.root: is listed twice": lambda f: {"a": f, "b": f[2:]},
    r"link.root: is listed twice \(also as in/part000": lambda f: (
        Path("link.root").symlink_to(f[0]) or [f[0], "link.root"]
    ),
    "are copies of one file": lambda f: [f[0], shutil.copy(f[0], "copy.root")],
    "a is listed twice": lambda f: saved("s.json", f'{{"a": ["{f[0]}"], "a": ["{f[2]}"]}}'),
    "b is listed twice": lambda f: saved("s.yaml", f"b: {f[0]}\nb: {f[2]}"),
    "s.json: not a fileset": lambda f: saved("s.json", '{"a": ['),
    "absent.yaml: No such file": lambda f: "absent.yaml",
    r"in/x\*.root: no file matches": lambda f: "in/x*.root",
    "empty.txt: lists no files": lambda f: saved("empty.txt", "# nothing\n"),
    "has parquet and root files": lambda f: saved("in/a.parquet", "") and "in",
    "did you mean 'metadata'": lambda f: {"a": {"files": f, "metdata": {}}},
    "a: has no list of files": lambda f: {"a": []},
    "cannot be given beside a fileset": lambda f: [f[0], saved("s.yaml", f"b: {f[2]}")],
    "is lumi in pb": lambda f: {"a": {"files": f, "metadata": {"lumi": 3378, "xsec": 1}}},
    "For pb⁻¹ write": lambda f: {"a": {"files": f, "luminosity": 59800}},
    "two values for cross_section": lambda f: {"a": {"files": f, "xsec": 1, "cross_section": 2}},
    "that it is data, and that it is not": lambda f: {"a": {"files": f, "isMC": 1, "is_data": 1}},
    "needs a cross section": lambda f: {"a": {"files": f, "luminosity": 10}},
    "must start with root://": lambda f: "ftp://127.0.0.1/a.root",
    "folders cannot be listed": lambda f: "http://127.0.0.1/*.root",
}


@pytest.mark.parametrize("expected", MISTAKES)
def test_a_mistaken_fileset(files, expected):
    with pytest.raises(CoffeaPolError, match=expected):
        run("zz", MISTAKES[expected](files), "out")
    assert not Path("out/summary.json").exists()


def test_a_folder_never_takes_the_output_inside_it(files):
    for _ in range(2):
        assert run("zz", "in", "in/out")["events_read"] == 400


def test_limits_give_a_trial_whose_friends_cannot_pass_for_whole(files, zz_columns, opened):
    assert run("zz", files, "a", limit_files=1)["events_read"] == 100
    for _ in range(2):
        summary = run(
            "zz", files, "b", limit_events=150, cross_section=2, luminosity=1, is_skim=False
        )
    assert opened == ["part000.root", "part000.root", "part001.root", "part002.root"]
    assert [entry["events"] for entry in summary["inputs"]] == [100, 0, 50]
    assert len(friend(Path("b"), "part002.first-50.root")["event"]) == 50
    generated = zz_columns["genWeight"].to_numpy()[:150].sum(dtype=float)
    assert summary["normalisation"]["sumw"] == pytest.approx(generated, rel=1e-12)
    assert any("trial" in note for note in summary["notes"])


@pytest.fixture(scope="module")
def signed(zz_columns):
    """20% of the weights are negative, and all are so large that float32 sums would go wrong."""
    rng = np.random.default_rng(1)
    weights = np.where(rng.random(4000) < 0.2, -1, 1) * rng.normal(3e7, 1e6, 4000)
    return {**zz_columns, "genWeight": weights.astype(np.float32)}


def test_a_skim_has_the_yields_of_its_sample(signed, tmp_path):
    edges, scaling = [0, 1500, 1503, 4000], {"xsec": 1.256, "lumi": "59800/pb"}
    weight = signed["genWeight"].astype(float)
    whole = write_slices(signed, tmp_path / "whole", edges)
    reference = run(
        "zz", whole, tmp_path / "reference", cross_section=1.256, luminosity=59.8, is_skim=False
    )
    selected = (
        np.concatenate([friend(tmp_path / "reference", p.name)["ZZPol_status"] for p in whole]) == 0
    )
    expected = 1256 * 59.8 * weight[selected].sum() / weight.sum()
    assert reference["results"]["yields"]["all"]["value"] == pytest.approx(expected, rel=1e-12)

    # The second skim keeps no event, and still counts in the denominator.
    selected_or_some = selected | (np.arange(4000) % 7 == 0)
    first_rejected = np.flatnonzero(~selected_or_some)[0]
    files = np.select([np.arange(4000) == first_rejected, np.arange(4000) < 1500], [1, 0], 2)
    skims = []
    for number, suffix in enumerate(("", "", "_")):
        own = files == number
        path = write_events(
            tmp_path / f"{number}.root", {k: v[own & selected_or_some] for k, v in signed.items()}
        )
        halves = np.array_split(weight[own], 2)  # as after hadd, Runs has several rows
        sums = {"genEventSumw": [w.sum() for w in halves], "genEventSumw2": [w @ w for w in halves]}
        skims.append(add_runs(path, **{name + suffix: values for name, values in sums.items()}))
    fileset = {
        "whole": {"files": whole, "is_skim": False, **scaling},
        "skim": {"files": skims, "metadata": scaling},
    }
    found = run("zz", fileset, tmp_path / "out", chunk_size=300)["datasets"]
    assert found["skim"]["events_read"] < 0.6 * found["whole"]["events_read"]
    for table in ("yields", "cross_sections_fb"):
        for state, result in reference["results"][table].items():
            assert found["skim"]["results"][table][state] == pytest.approx(result, rel=1e-10)
    shapes = histograms(tmp_path / "out")
    np.testing.assert_allclose(shapes["skim/m4l/LL"], shapes["whole/m4l/LL"], rtol=1e-10)
    assert shapes["skim/m4l/all"][0].sum() == pytest.approx(expected)

    bare = write_events(tmp_path / "bare.root", {k: v[selected] for k, v in signed.items()})
    given = {"sum_of_weights": weight.sum(), "cross_section": 1.256, "luminosity": 59.8}
    found = run("zz", [bare], tmp_path / "bare", **given)
    assert found["results"]["yields"]["all"]["value"] == pytest.approx(expected)
    assert not run("zz", [bare], tmp_path / "trial", limit_events=9, **given)["normalisation"]
    add_runs(bare, genEventSumw=5.0, genEventCount=5)
    with pytest.raises(InputError, match="its Runs tree covers only 5"):
        run("zz", [bare], tmp_path / "short", cross_section=1)


def test_a_fileset_of_signal_background_and_data(zz_columns, tmp_path):
    columns = {k: v for k, v in zz_columns.items() if not k.startswith("CoffeaPol")}
    columns["pileup"] = np.full(4000, 0.5)
    signal, other, pseudo = write_slices(columns, tmp_path, [0, 500, 1000, 1500])
    data = write_events(tmp_path / "data.root", as_data(zz_columns))
    name = "/ZZTo4L/../<b>RunII</b>/NANOAODSIM"
    fileset = {
        name: {"files": [signal], "metadata": {"xsec": 1, "sqrt_s": 13600}},
        "gg": {"files": [other], "metadata": {"xsec": 0.1, "process": "ggZZ", "isMC": "True"}},
        "data": {"files": [data], "metadata": {"isMC": False, "xsec": -1}},
        "pseudo": {"files": [pseudo], "is_data": True, "settings": {"cuts": {"m4l_min": 250}}},
    }
    options = {"process": "qqZZ", "luminosity": 10, "weight_branches": ["pileup"], "is_skim": False}
    found = run("zz", fileset, out := tmp_path / "out", **options)["datasets"]
    assert {key: "GenZZPol" in section["status"] for key, section in found.items()} == {
        name: True,
        "gg": False,
        "data": False,
        "pseudo": False,
    }
    assert (found[name]["sqrt_s"], found["gg"]["sqrt_s"]) == ([13600], [13000])
    for key in ("data", "pseudo"):
        assert found[key]["results"] == {}
        assert histograms(out)[f"{key}/m4l/all"][0].sum() == found[key]["events_selected"]
    assert histograms(out)["pseudo/m4l/all"][0][:4].sum() == 0
    (path,) = (out / "friends" / found[name]["folder"]).iterdir()
    with uproot.open(path) as file:
        assert "GenZZPol_LL" in file["Friends"]
    assert "<b>" not in (out / "report.html").read_text()
    for wrong, message in (({"xsec": 1}, "say so with is_data"), ({"isMC": True}, "as simulation")):
        with pytest.raises(CoffeaPolError, match=message):
            run("zz", {"a": {"files": [data], **wrong}}, tmp_path / "wrong")
