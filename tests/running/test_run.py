"""Whole runs: their outputs, and that the way of running never changes them."""

import shutil
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from helpers import (
    STATES,
    assert_same_columns,
    branches,
    friend,
    histograms,
    nanoevents,
    summary_of,
    write_events,
)

from coffea_pol import zz
from coffea_pol.core.errors import ConfigError, InputError, OutputError
from coffea_pol.workflows.run import run
from coffea_pol.workflows.simulate import simulate_zz

HOOK = f"{Path(__file__).parents[2] / 'processors/hook.py'}:objects"


@pytest.fixture(scope="module")
def zz_run(zz_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("zz_run")
    run("zz", [zz_file], folder)
    return folder


def test_friends_hold_what_attach_gives_with_safe_fill_values(zz_file, zz_run):
    assert {p.name for p in zz_run.iterdir()} == {
        "summary.json",
        "histograms.root",
        "report.html",
        "friends",
        "state",
    }
    events, columns = zz.attach(nanoevents(zz_file)), friend(zz_run, "zz.root")
    for name in ("run", "luminosityBlock", "event"):
        np.testing.assert_array_equal(columns[name], events[name].to_numpy(), strict=True)
    for prefix in ("ZZPol", "GenZZPol"):
        for field, fill in (("LL", 0), ("interference", 0), ("status", 0), ("l1plus", 2**31 - 1)):
            expected = ak.fill_none(events[prefix][field], fill)
            np.testing.assert_array_equal(columns[f"{prefix}_{field}"], expected)


def test_summary_and_histograms_follow_from_the_friend(zz_file, zz_run):
    summary, columns, found = summary_of(zz_run), friend(zz_run), histograms(zz_run)
    selected = columns["ZZPol_status"] == 0
    weight = branches(zz_file)["genWeight"].to_numpy().astype(float)[selected]
    assert (summary["events_read"], summary["events_selected"]) == (4000, selected.sum())
    counts = [step["events"] for step in summary["cutflow"].values()]
    assert counts == sorted(counts, reverse=True)
    assert (counts[0], counts[-1]) == (4000, selected.sum())
    assert (summary["sqrt_s"], len(summary["model"]["sha256"])) == ([13000], 64)
    assert summary["configuration"]["cuts"]["m4l_min"] == 180

    ll = weight * columns["GenZZPol_LL"][selected]
    assert summary["sums_of_weights"]["selected"]["LL"]["sumw"] == pytest.approx(ll.sum())
    edges = [-np.inf, *np.linspace(180, 800, 32), np.inf]
    expected = [
        np.histogram(columns["ZZPol_m4l"][selected], edges, weights=w)[0] for w in (ll, ll**2)
    ]
    np.testing.assert_allclose(found["m4l/LL"], expected, rtol=1e-6, atol=1e-12)
    parts = sum(found[f"r_LL/{name}"][0] for name in (*STATES, "interference", "other"))
    np.testing.assert_allclose(parts, found["r_LL/all"][0], rtol=1e-5)
    page = (zz_run / "report.html").read_text()
    assert page.count("<img") == 8
    assert "four-lepton mass" in page


@pytest.mark.parametrize(
    ("analysis", "settings"),
    [("zz", {}), ("zz", {"hook": HOOK}), ("ttbar", {"level": "lhe", "smear": True})],
)
def test_the_executor_and_chunk_size_change_nothing(analysis, settings, request, tmp_path):
    sample = request.getfixturevalue(f"{analysis}_file")
    ways = {"whole": {}, "small": {"chunk_size": 777}}
    ways["dask"] = {
        "executor": "dask" if settings else "processes",
        "workers": 2,
        "chunk_size": 450,
    }
    summaries = {n: run(analysis, [sample], tmp_path / n, **w, **settings) for n, w in ways.items()}
    for name in ("small", "dask"):
        assert_same_columns(friend(tmp_path / name), friend(tmp_path / "whole"))
        assert summaries[name]["status"] == summaries["whole"]["status"]
        found = histograms(tmp_path / name)
        for key, expected in histograms(tmp_path / "whole").items():
            np.testing.assert_allclose(found[key], expected, rtol=1e-10, atol=1e-14)


def test_chunks_where_nothing_passes_and_empty_files(zz_file, zz_run, tmp_path):
    columns = branches(zz_file)
    files = [
        write_events(tmp_path / f"{n}.root", {k: v[:n] for k, v in columns.items()})
        for n in (0, 12)
    ]
    summary = run("zz", files, tmp_path / "out", chunk_size=1)
    assert 0 < summary["events_selected"] < summary["events_read"] == 12
    for n in (0, 12):
        expected = {name: values[:n] for name, values in friend(zz_run).items()}
        assert_same_columns(friend(tmp_path / "out", f"{n}.root"), expected)
    assert run("zz", files[:1], tmp_path / "empty")["results"]["fractions"]["LL"] is None


def test_parquet_and_rntuple_give_the_ttrees_columns(zz_file, zz_run, tmp_path):
    with uproot.open(zz_file) as file:
        flat = file["Events"].arrays()
    ak.to_parquet(flat, tmp_path / "a.parquet", extensionarray=False, row_group_size=1500)
    columns = branches(zz_file)
    muons = {name[5:]: columns.pop(name) for name in list(columns) if name.startswith("Muon_")}
    for name, events in (("b", flat), ("nested", ak.Array({**columns, "Muon": ak.zip(muons)}))):
        with uproot.recreate(tmp_path / f"{name}.root") as file:
            file.mkrntuple("Events", events)
    inputs = [tmp_path / name for name in ("a.parquet", "b.root", "nested.root")]
    run("zz", inputs, tmp_path / "out", chunk_size=1100, allow_copies=True)
    for name in ("a.root", "b.root", "nested.root"):
        assert_same_columns(friend(tmp_path / "out", name), friend(zz_run))


def test_unused_branches_and_the_trees_name_change_nothing(zz_columns, zz_run, tmp_path):
    fewer = {k: v for k, v in zz_columns.items() if not k.startswith(("BornPol", "LHEPart"))}
    more = zz_columns | {"HLT_new": np.ones(4000, bool), "Muon_dxy": zz_columns["Muon_pt"]}
    files = (
        write_events(tmp_path / "a.root", fewer),
        write_events(tmp_path / "b.root", more, "ana/tree"),
    )
    run("zz", files, tmp_path / "out", allow_copies=True)
    for name in ("a.root", "b.root"):
        assert_same_columns(friend(tmp_path / "out", name), friend(zz_run))


def test_parquet_that_is_nested_or_empty_or_has_nulls_and_text(zz_file, tmp_path):
    flat = branches(zz_file)
    flat["genWeight"] = ak.mask(flat["genWeight"], np.arange(4000) > 0)
    muons = {name[5:]: flat.pop(name) for name in list(flat) if name.startswith("Muon_")}
    events = ak.Array({**flat, "Muon": ak.zip(muons), "remark": ["text"] * 4000})
    files = [tmp_path / "full.parquet", tmp_path / "empty.parquet"]
    for path, rows in zip(files, (4000, 0), strict=True):
        ak.to_parquet(events[:rows], path)
    for number, options in enumerate(({}, {"hook": HOOK})):
        run("zz", [*files, zz_file], folder := tmp_path / str(number), allow_copies=True, **options)
        found, expected = friend(folder, "full.root"), friend(folder, "zz.root")
        assert found["ZZPol_status"][0] == zz.Status.BAD_INPUT
        np.testing.assert_array_equal(found["ZZPol_LL"][1:], expected["ZZPol_LL"][1:])


def test_a_hooks_indices_point_into_the_file(zz_file, zz_run, tmp_path):
    (tmp_path / "reverse_hook.py").write_text(
        "def objects(events):\n"
        "    muons = events.Muon[events.Muon.pt > 5][:, ::-1]\n"
        "    return {'muons': muons, 'mask': events.event > 100, 'weights': 2.0 * events.run}\n"
    )
    summary = run("zz", [zz_file], tmp_path / "out", hook=f"{tmp_path}/reverse_hook.py:objects")
    found, usual = friend(tmp_path / "out"), friend(zz_run)
    assert set(found["ZZPol_status"][:100]) == {zz.Status.MASKED}
    for name in ("ZZPol_LL", "ZZPol_l2plus", "ZZPol_l2minus"):
        np.testing.assert_array_equal(found[name][100:], usual[name][100:])
    weights = summary["sums_of_weights"]
    assert weights["read"] == pytest.approx(2 * weights["generator"])


def test_masks_and_weights_from_branches_and_bad_weights(zz_file, zz_run, tmp_path):
    columns = branches(zz_file)
    factor = np.where(np.arange(4000) < 10, np.nan, -0.5)
    columns |= {"HLT_mine": np.arange(4000) < 3000, "pileup": factor}
    sample = write_events(tmp_path / "f.root", columns)
    settings = {"mask_branches": ["HLT_mine"], "weight_branches": ["pileup"]}
    summary = run("zz", [sample], tmp_path / "out", **settings)
    counts = summary["status"]["ZZPol"]
    assert (counts["masked"], counts["bad_input"]) == (1000, 10)
    weight = columns["genWeight"].to_numpy() * (friend(zz_run)["ZZPol_status"] == 0)
    expected = -0.5 * weight[10:3000].sum(dtype=float)
    assert histograms(tmp_path / "out")["m4l/all"][0].sum() == pytest.approx(expected)


def test_data_gets_no_polarised_sums_and_is_not_added_to_simulation(zz_file, tmp_path):
    reco = {k: v for k, v in branches(zz_file).items() if k.startswith(("Electron", "Muon"))}
    data = write_events(tmp_path / "data.root", reco)
    summary = run("zz", [data], tmp_path / "out")
    assert summary["results"] == {}
    assert summary["sums_of_weights"]["read"] == 4000
    assert "GenZZPol was not made" in summary["notes"][0]
    assert {name.split("/")[1] for name in histograms(tmp_path / "out")} == {"all"}
    empty = write_events(tmp_path / "empty.root", {k: v[:0] for k, v in reco.items()})
    assert run("zz", [empty, zz_file], tmp_path / "with_empty")["events_read"] == 4000
    with pytest.raises(InputError, match=r"data\.root is collision data.*run them separately"):
        run("zz", [zz_file, data], tmp_path / "mixed")


def test_cross_sections_of_parts_of_one_sample_only(zz_file, zz_run, tmp_path):
    for name, channel in (("same", "all"), ("other", "4e")):
        simulate_zz(tmp_path / name / "zz.root", 500, seed=3, channel=channel)
    both = run("zz", [zz_file, tmp_path / "same/zz.root"], tmp_path / "a")
    alone = summary_of(zz_run)["results"]["cross_sections_fb"]["UU"]
    assert both["results"]["cross_sections_fb"]["UU"]["value"] == pytest.approx(
        alone["value"], abs=alone["error"]
    )
    assert sorted(
        len(friend(tmp_path / "a", p.name)["event"]) for p in (tmp_path / "a/friends").iterdir()
    ) == [500, 4000]
    assert (
        "cross_sections_fb"
        not in run("zz", [zz_file, tmp_path / "other/zz.root"], tmp_path / "b")["results"]
    )


def test_only_a_repeat_replaces_a_run_unasked(zz_file, zz_run, tmp_path):
    folder = Path(shutil.copytree(zz_run, tmp_path / "out"))
    (folder / "friends/mine.txt").write_text("keep")
    run("zz", [zz_file], folder)
    with pytest.raises(OutputError, match="another run's output"):
        run("zz", [zz_file], folder, model="lo")
    assert summary_of(folder) == summary_of(zz_run)
    with pytest.raises(OutputError, match="input would be overwritten"):
        run("zz", [folder / "friends/zz.root"], folder, overwrite=True)
    run("zz", [shutil.copy(zz_file, tmp_path / "<b>new.root")], folder, overwrite=True)
    assert {p.name for p in (folder / "friends").iterdir()} == {"mine.txt", "<b>new.root"}
    assert "<b>" not in (folder / "report.html").read_text()


@pytest.mark.parametrize("how", [{}, {"executor": "dask", "workers": 1}])
def test_damage_in_a_late_chunk_names_the_file_and_leaves_nothing(zz_file, tmp_path, how):
    damaged = tmp_path / "damaged.root"
    columns = {"genWeight": branches(zz_file)["genWeight"], "LHEPart": nanoevents(zz_file).LHEPart}
    columns["LHEPart"] = ak.zip(
        {f: columns["LHEPart"][f] for f in ("pt", "eta", "phi", "mass", "pdgId", "status")}
    )
    columns = {k: ak.without_parameters(v) for k, v in columns.items()}
    with uproot.recreate(damaged) as file:
        file.mktree("Events", columns).extend(columns)
    with uproot.open(damaged) as file:
        position = file["Events"]["LHEPart_pt"].member("fBasketSeek")[1]
    with damaged.open("r+b") as file:
        file.seek(position + 200)
        file.write(bytes(500))
    with pytest.raises(InputError, match=r"damaged\.root: cannot be read"):
        run("zz", [damaged], tmp_path / "out", level="lhe", chunk_size=4000, **how)
    assert not list((tmp_path / "out").iterdir())


def test_a_failing_hook_is_reported_with_its_line(zz_file, tmp_path):
    (tmp_path / "late_hook.py").write_text(
        "def late(events):\n    assert len(events) < 2, 'too many'\n    return {}\n"
        "def misspelt(events):\n    return {'muon': events.Muon}\n"
    )
    for name, message in (
        ("late", r"line 2: AssertionError: too many"),
        ("misspelt", r"it gave \['muon'\]"),
        ("absent", "no attribute"),
    ):
        with pytest.raises(ConfigError, match=message):
            run("zz", [zz_file], tmp_path / "out", hook=f"{tmp_path}/late_hook.py:{name}")
