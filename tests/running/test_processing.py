"""One file's way: its modules, its totals, and what is read of Parquet."""

import sys
from pathlib import Path

import awkward as ak
import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import assert_same_columns, friend, nanoevents, write_slices

from coffea_pol import zz
from coffea_pol.core.totals import Totals
from coffea_pol.storage.store import Store
from coffea_pol.workflows.run import run

pytestmark = pytest.mark.usefixtures("quick")
HOOK = f"{Path(__file__).parents[2] / 'processors/hook.py'}:objects"


def test_a_file_enters_eight_modules_on_the_way_to_its_friend(zz_columns, tmp_path):
    files = write_slices(zz_columns, tmp_path, [0, 100])
    entered = []

    def trace(frame, event, _):
        """Note the modules from when the file is queued until the store has its friend."""
        if frame.f_code.co_name == "next_work" and not entered:
            entered.append(frame.f_back.f_back.f_globals["__name__"])  # it called the loop
        if entered and event == "call":
            entered.append(frame.f_globals.get("__name__", ""))
        if entered and event == "return" and frame.f_code is Store.put.__code__:
            sys.setprofile(None)

    sys.setprofile(trace)
    try:
        run("zz", files, tmp_path / "out")
    finally:
        sys.setprofile(None)
    folders = tuple(f"coffea_pol.{name}." for name in ("running", "storage", "workflows"))
    modules = {name for name in entered if name.startswith(folders)}
    assert {name.removeprefix("coffea_pol.") for name in modules} == {
        "workflows.run",
        "running.loop",
        "running.executors",
        "running.processing",
        "storage.addresses",
        "running.files",
        "running.friends",
        "storage.store",
    }


def test_totals_add_as_their_events_do(zz_file):
    def totals(**rows):
        (sums,) = zz.Processor().process(nanoevents(zz_file, **rows)).values()
        return Totals.from_dict(sums)

    first = totals(entry_stop=150)
    both = first + totals(entry_start=150, entry_stop=400)
    whole = totals(entry_stop=400)
    assert first.events_read == 150
    assert (both.events_read, both.status, both.level) == (400, whole.status, "reco")
    assert both.sums["LL"] == pytest.approx(whole.sums["LL"])
    np.testing.assert_allclose(both.histograms["m4l"].values(), whole.histograms["m4l"].values())
    assert Totals.from_dict(both.to_dict()) == both


@pytest.mark.parametrize("options", [{}, {"hook": HOOK}])
def test_parquet_is_read_once_and_only_in_the_columns_that_are_used(
    zz_file, zz_columns, tmp_path, monkeypatch, options
):
    columns = dict(zz_columns)
    muons = {name[5:]: columns.pop(name) for name in list(columns) if name.startswith("Muon_")}
    muons["unused"] = muons["pt"]
    events = ak.Array({**columns, "Muon": ak.zip(muons), "unused": np.arange(4000)})
    ak.to_parquet(events, tmp_path / "zz.parquet", row_group_size=1700)
    requested = []
    iter_batches = pq.ParquetFile.iter_batches

    def noting(self, size, groups, names, **others):
        requested.extend(names)
        return iter_batches(self, size, groups, names, **others)

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", noting)
    # Batches, row groups and chunks all end at different rows.
    monkeypatch.setattr("coffea_pol.inputs.parquet._BATCH_ROWS", 450)
    run("zz", tmp_path / "zz.parquet", tmp_path / "parquet", chunk_size=600, **options)
    run("zz", zz_file, tmp_path / "root", **options)
    assert_same_columns(friend(tmp_path / "parquet"), friend(tmp_path / "root"))
    assert not [name for name in requested if "unused" in name or name == "Muon"]
    assert len([name for name in requested if name.startswith("Muon") and "phi" in name]) == 1


def test_damaged_parquet_within_a_hook_is_a_bad_file(zz_file, zz_columns, tmp_path):
    ak.to_parquet(ak.Array(zz_columns), damaged := tmp_path / "damaged.parquet")
    group = pq.read_metadata(damaged).row_group(0)
    chunks = map(group.column, range(group.num_columns))
    (column,) = (chunk for chunk in chunks if chunk.path_in_schema.startswith("Muon_mediumId"))
    with damaged.open("r+b") as file:
        file.seek(column.data_page_offset)
        file.write(b"\xff" * 30)
    summary = run("zz", [damaged, zz_file], tmp_path / "out", hook=HOOK, skip_bad_files=True)
    assert "damaged.parquet: cannot be read" in summary["skipped"][0]["error"]
