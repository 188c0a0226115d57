"""Friend files, read back beside their events."""

import hashlib
import shutil
from pathlib import Path

import awkward as ak
import numpy as np
import pyarrow.parquet as pq
import pytest
import uproot
from coffea import processor
from coffea.nanoevents import NanoEventsFactory
from helpers import assert_same_columns, friend, nanoevents, write_events, write_slices

from coffea_pol import friends, ttbar, zz
from coffea_pol.core.errors import InputError
from coffea_pol.workflows.run import run

pytestmark = pytest.mark.usefixtures("quick")


@pytest.fixture
def twins(zz_columns, tmp_path):
    """Two files with one name and the same event numbers, which are above 2⁵³."""
    numbers = np.tile(np.arange(300, dtype=np.uint64) + np.uint64(2**63 + 1), 2)
    columns = {**{k: v[:600] for k, v in zz_columns.items()}, "event": numbers}
    return [
        write_slices(columns, tmp_path / name, edges, "nano.root")[0]
        for name, edges in (("a", [0, 300]), ("b", [300, 600]))
    ]


@pytest.mark.parametrize("kind", ["root", "parquet"])
def test_a_friend_gives_what_attach_gives_and_only_to_its_own_events(twins, tmp_path, kind):
    before = [hashlib.sha256(path.read_bytes()).digest() for path in twins]
    summary = run("zz", twins, out := tmp_path / "out", friend_format=kind, chunk_size=70)
    assert [hashlib.sha256(path.read_bytes()).digest() for path in twins] == before
    own = [out / entry["friend"] for entry in summary["inputs"]]
    assert {path.suffix for path in own} == {f".{kind}"}
    for path, rows in zip(twins, ({}, {"entry_start": 65, "entry_stop": 215}), strict=True):
        found, expected = (
            friends.attach(nanoevents(path, **rows), out),
            zz.attach(nanoevents(path, **rows)),
        )
        for name in ("ZZPol", "GenZZPol"):
            assert found[name].type == expected[name].type
            assert found[name].tolist() == expected[name].tolist()

    events = nanoevents(twins[0], mode="eager")
    moved = shutil.copy(twins[0], tmp_path / "renamed.root")
    assert (
        friends.attach(nanoevents(moved), out).ZZPol.tolist()
        == friends.attach(events, own[0]).ZZPol.tolist()
    )
    for wrong, where, message in (
        (events, own[1], "another UUID"),
        (events[::-1], out, "reordered"),
        (events[:10], out, "before cuts"),
        (events, twins[0], "not a friend file"),
    ):
        with pytest.raises(InputError, match=message):
            friends.attach(wrong, where)


def test_friends_in_coffeas_runner(ttbar_file, zz_file, tmp_path):
    run("ttbar", [ttbar_file], tmp_path)

    def scores(events):
        found = friends.attach(events, tmp_path).TTPair.score
        return {"scores": ak.drop_none(found).tolist()}

    runner = processor.Runner(processor.IterativeExecutor(status=False), chunksize=3000)
    found = runner({"tt": [str(ttbar_file)]}, scores, treename="Events")["scores"]
    assert found == ak.drop_none(ttbar.attach(nanoevents(ttbar_file)).TTPair.score).tolist()
    with pytest.raises(InputError, match=r"lists no friends for .*zz\.root"):
        friends.attach(nanoevents(zz_file), tmp_path)


def test_friends_of_parquet_and_of_a_trial(zz_file, tmp_path):
    with uproot.open(zz_file) as file:
        flat = file["Events"].arrays()
    for name, rows in (("a", slice(0, 500)), ("b", slice(500, 1000))):
        ak.to_parquet(flat[rows], tmp_path / f"{name}.parquet", extensionarray=False)
    run("zz", [tmp_path / "a.parquet"], out := tmp_path / "out")
    first, second = (ak.from_parquet(tmp_path / f"{name}.parquet") for name in "ab")
    expected = friend(out)["ZZPol_status"]
    np.testing.assert_array_equal(friends.attach(first, out).ZZPol.status, expected)
    events = NanoEventsFactory.from_parquet(str(tmp_path / "a.parquet"), entry_start=40).events()
    np.testing.assert_array_equal(friends.attach(events, out).ZZPol.status, expected[40:])
    with pytest.raises(InputError, match="event differs"):
        friends.attach(second, out)

    run("zz", [zz_file], trial := tmp_path / "trial", limit_events=100)
    assert len(friends.attach(nanoevents(zz_file, entry_stop=100), trial)) == 100
    with pytest.raises(InputError, match="it has 100 rows"):
        friends.attach(nanoevents(zz_file), trial)


@pytest.mark.parametrize("kind", ["root", "parquet"])
def test_a_friend_that_outgrows_the_memory_set_aside_for_it(
    zz_file, zz_columns, tmp_path, monkeypatch, kind
):
    ak.to_parquet(ak.Array(zz_columns), tmp_path / "p.parquet", row_group_size=1500)
    odd_name = write_events(tmp_path / "plain.root", zz_columns).rename(tmp_path / "a::b:c[1].root")
    run("zz", [zz_file], tmp_path / "whole")
    monkeypatch.setattr("coffea_pol.running.processing._FRIEND_BYTES_IN_MEMORY", 50_000)
    options = {"chunk_size": 333, "friend_format": kind, "allow_copies": True}
    summary = run("zz", [odd_name, tmp_path / "p.parquet"], tmp_path / "out", **options)
    for entry in summary["inputs"]:
        with Path(tmp_path / "out" / entry["friend"]).open("rb") as file:
            if kind == "root":
                found = uproot.open(file, use_threads=False)["Friends"].arrays(library="np")
            else:
                table = pq.read_table(file)
                found = {name: table[name].to_numpy() for name in table.column_names}
        assert_same_columns(found, friend(tmp_path / "whole"))
