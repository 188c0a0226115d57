"""A run without its report, the report drawn later, and the report of many datasets."""

import pytest
from helpers import assert_same_outputs, write_slices

from coffea_pol.core.errors import InputError
from coffea_pol.report.figures import colour_numbers
from coffea_pol.workflows.report import report
from coffea_pol.workflows.run import run

FIGURES_OF_ZZ = 8


def page(folder):
    return (folder / "report.html").read_text()


def test_the_report_can_be_left_out_and_drawn_later(command, zz_file, tmp_path, capsys):
    assert command("zz", zz_file, "-o", "with") == 0
    capsys.readouterr()
    assert command("zz", zz_file, "-o", "later", "--no-report") == 0
    assert "report.html" not in capsys.readouterr().out
    assert not (tmp_path / "later/report.html").exists()
    assert_same_outputs(tmp_path / "later", tmp_path / "with")
    assert command("report", "later") == 0
    assert page(tmp_path / "later") == page(tmp_path / "with")


@pytest.mark.usefixtures("quick")
def test_a_run_without_a_report_removes_that_of_the_run_it_replaces(zz_file, tmp_path):
    run("zz", zz_file, tmp_path / "out")
    run("zz", zz_file, tmp_path / "out", level="gen", report=False, overwrite=True)
    assert not (tmp_path / "out/report.html").exists()


@pytest.mark.usefixtures("quick")
def test_shards_without_reports_merge_into_one_with(command, zz_columns, tmp_path):
    files = write_slices(zz_columns, tmp_path / "in", [0, 1000, 4000])
    for shard in range(2):
        assert (
            command("zz", *files, "-o", f"job{shard}", "--shard", f"{shard}/2", "--no-report") == 0
        )
    assert command("merge", "job0", "job1", "-o", "all") == 0
    assert "of 4,000 events selected" in page(tmp_path / "all")


def test_a_state_has_one_colour_however_the_states_are_grouped():
    apart = colour_numbers(["LL", "LT", "TL", "TT", "interference", "other"])
    assert len(set(apart.values())) == len(apart)
    grouped = colour_numbers(["TT", "LT+TL", "LL", "interference", "other"])
    assert grouped.pop("LT+TL") == apart["LT"]
    assert grouped.items() <= apart.items()


def test_the_results_come_before_the_notes(ttbar_file, tmp_path, quick):
    notes = run("ttbar", ttbar_file, tmp_path)["notes"]
    assert page(tmp_path).index("Pairing purity") < page(tmp_path).index(notes[0])


def test_a_folder_without_a_run_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"has no summary\.json"):
        report(tmp_path)
    assert not list(tmp_path.glob("*.html"))


def test_many_datasets_share_their_figures_unless_each_is_asked_for(zz_columns, tmp_path):
    files = write_slices(zz_columns, tmp_path / "in", range(0, 501, 100))
    fileset = {f"<b>part {n}": {"files": [str(file)]} for n, file in enumerate(files)}
    run("zz", fileset, tmp_path / "out")
    assert page(tmp_path / "out").count("<img") == FIGURES_OF_ZZ
    assert "<b>part" not in page(tmp_path / "out")
    report(tmp_path / "out", each_dataset=True)
    assert page(tmp_path / "out").count("<img") == FIGURES_OF_ZZ * len(files)
