"""Yields from split, merged and empty skims, and from weights of the user's.

The sample has 400 events of weight 1.3, so at 1 pb and 1 fb⁻¹ each selected event stands for 2.5.
"""

import gzip
import json
import shutil
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from helpers import add_runs, as_data, nanoevents, summary_of, write_events, write_slices
from lhe_files import lhe_text

from coffea_pol import zz

pytestmark = pytest.mark.usefixtures("quick")
WEIGHT = float(np.float32(1.3))
SUMW = 400 * WEIGHT
RUNS = {"genEventCount": 400, "genEventSumw": SUMW}
SCALED = "--cross-section", 1, "--luminosity", 1


@pytest.fixture(scope="module")
def columns(zz_columns):
    own = {k: v[:400] for k, v in zz_columns.items() if not k.startswith("CoffeaPol")}
    return own | {"genWeight": np.full(400, WEIGHT, np.float32)}


@pytest.fixture(scope="module")
def selected(columns):
    return (zz.attach(ak.Array(columns)).ZZPol.status == 0).to_numpy()


@pytest.fixture
def right(selected):
    return pytest.approx(2.5 * selected.sum())


def rows(columns, kept):
    return {name: values[kept] for name, values in columns.items()}


def expected_events(folder, dataset=None):
    summary = summary_of(Path(folder))
    return (summary["datasets"][dataset] if dataset else summary)["results"]["yields"]["all"][
        "value"
    ]


@pytest.fixture
def halves(columns, command):
    return [add_runs(path, **RUNS) for path in write_slices(columns, Path("in"), [0, 200, 400])]


def test_split_files_that_each_keep_all_of_runs(halves, command, right, opened):
    message = command("zz", *halves, *SCALED, "-o", "out")
    assert all(part in message for part in ("Σw is 520:", "Σw is 1040:", "--shared-sums"))
    assert command("zz", *halves, *SCALED, "-o", "out", "--shared-sums") == 0
    assert expected_events("out") == right
    assert len(opened) == 2  # the refused run's work was kept
    assert command("zz", *halves, *SCALED, "-o", "apart", "--separate-sums") == 0
    assert 2 * expected_events("apart") == right

    # Without a luminosity the friends are wanted, and no number is given.
    assert command("zz", *halves, "--cross-section", 1, "-o", "friends") == 0
    assert summary_of(Path("friends"))["normalisation"] is None

    halves[1].write_bytes(b"root\0 damaged")
    skipping = "--shared-sums", "--skip-bad-files"
    assert "some were left out" in command("zz", *halves, *SCALED, "-o", "part", *skipping)


def test_split_files_in_two_jobs(halves, command, right):
    for number, half in enumerate(halves):
        assert command("zz", half, *SCALED, "-o", f"job{number}") == 0
    assert "the same row of Runs" in command("merge", "job0", "job1", "-o", "sum")
    assert command("merge", "job0", "job1", "-o", "sum", "--shared-sums") == 0
    assert expected_events("sum") == right


def test_a_merged_file_of_such_parts(columns, command, right):
    twice = {name: [value, value] for name, value in RUNS.items()}
    add_runs(write_events("hadd.root", columns), **twice)
    assert "the same row of Runs twice" in command("zz", "hadd.root", *SCALED, "-o", "out")
    assert command("zz", "hadd.root", *SCALED, "-o", "out", "--shared-sums") == 0
    assert expected_events("out") == right


def test_equal_jobs_are_not_mistaken_for_split_files(columns, selected, command, right):
    """Whole files own their rows, and the scale weights' sums tell the rows of skims apart."""
    half = {"genEventCount": 200, "genEventSumw": SUMW / 2}
    whole = [add_runs(p, **half) for p in write_slices(columns, Path("whole"), [0, 200, 400])]
    skims = [
        add_runs(
            write_events(f"skim{n}.root", rows(columns, selected & (np.arange(400) // 200 == n))),
            LHEScaleSumw=np.array([[1.01 + n / 1000, 0.99]]),
            **half,
        )
        for n in range(2)
    ]
    for name, files in (("a", whole), ("b", skims)):
        assert command("zz", *files, *SCALED, "-o", name) == 0
        assert expected_events(name) == right


def test_a_merge_of_both_spellings_of_runs(columns, selected, command, right):
    sums = {"genEventSumw": [SUMW / 4, 0], "genEventSumw_": [0, 3 * SUMW / 4]}
    add_runs(write_events("a.root", rows(columns, selected)), **sums)
    assert command("zz", "a.root", *SCALED, "-o", "out") == 0
    assert expected_events("out") == right


def test_weights_that_were_rewritten_after_runs(columns, command, right):
    add_runs(write_events("a.root", columns | {"genWeight": np.ones(400)}), **RUNS)
    assert "their weights sum to 400" in command("zz", "a.root", *SCALED, "-o", "out")
    assert command("zz", "a.root", *SCALED, "-o", "out", "--unskimmed") == 0
    assert expected_events("out") == right


def test_a_file_without_runs_is_scaled_only_when_it_is_said_what_it_is(
    columns, selected, command, right
):
    write_events("skim.root", rows(columns, selected))
    write_events("whole.root", columns)
    message = command("zz", "skim.root", *SCALED, "-o", "out")
    assert all(part in message for part in ("skim.root", "--sum-of-weights", "--unskimmed"))
    assert command("zz", "skim.root", *SCALED, "-o", "out", "--sum-of-weights", SUMW) == 0
    assert command("zz", "whole.root", *SCALED, "-o", "whole", "--unskimmed") == 0
    assert (expected_events("out"), expected_events("whole")) == (right, right)
    assert "alone sum to 520" in command(
        "zz", "whole.root", *SCALED, "-o", "x", "--sum-of-weights", 9
    )

    Path("a.toml").write_text('luminosity = 1\nsignal = { files = "skim.root", cross_section = 1 }')
    assert "has no Runs tree" in command("templates", "a.toml")
    add_runs("skim.root", **RUNS)
    assert "given as unskimmed" in command("zz", "skim.root", *SCALED, "-o", "y", "--unskimmed")


@pytest.mark.parametrize("key", ["sum_genweights", "sumw", "genEventSumw"])
def test_a_filesets_own_sum(columns, selected, command, right, key):
    write_events("skim.root", rows(columns, selected))
    metadata = {"isMC": "True", "isSkim": "True", "xsec": "1.0", key: str(SUMW)}
    Path("a.json").write_text(json.dumps({"ZZ": {"files": ["skim.root"], "metadata": metadata}}))
    assert command("zz", "a.json", "--luminosity", 1, "-o", "out") == 0
    assert expected_events("out", "ZZ") == right
    # The list of files was cut down since, as its Runs tree shows.
    add_runs("skim.root", genEventSumw=0.8 * SUMW)
    assert "Runs trees as 416" in command("zz", "a.json", "--luminosity", 1, "-o", "cut")


@pytest.mark.parametrize("branches", [None, {"run": np.uint32}])
def test_a_skim_that_no_event_passed(columns, command, right, branches):
    add_runs(write_events("whole.root", columns), **RUNS)
    with uproot.recreate("empty.root") as file:
        if branches:
            file.mktree("Events", branches)
    assert "empty.root has no Runs" in command("zz", "whole.root", "empty.root", *SCALED, "-o", "x")
    add_runs("empty.root", genEventCount=600, genEventSumw=1.5 * SUMW)
    Path("own.py").write_text("def objects(events):\n    return {'muons': events.Muon}\n")
    for name, hook in (("a", ()), ("b", ("--hook", "own.py:objects"))):
        assert command("zz", "empty.root", "whole.root", *SCALED, "-o", name, *hook) == 0
        assert 2.5 * expected_events(name) == right
    assert command("zz", "empty.root", *SCALED, "-o", "alone") == 0
    assert expected_events("alone") == 0


def test_merge_counts_a_datasets_sum_once(columns, command, right):
    parts = write_slices(columns, Path("in"), [0, 100, 200, 400])

    def jobs(name, sums):
        for number, (part, own) in enumerate(zip(parts, sums, strict=True)):
            assert (
                command("zz", part, *SCALED, "--sum-of-weights", own, "-o", f"{name}{number}") == 0
            )

    jobs("a", [SUMW] * 3)
    assert "the sum is 520: pass --shared-sums" in command("merge", "a0", "a1", "a2", "-o", "sum")
    assert command("merge", "a0", "a1", "-o", "two", "--shared-sums") == 0
    assert command("merge", "two", "a2", "-o", "sum", "--shared-sums") == 0
    jobs("b", [SUMW / 4, SUMW / 4, SUMW / 2])
    assert command("merge", "b0", "b1", "b2", "-o", "own", "--separate-sums") == 0
    assert (expected_events("sum"), expected_events("own")) == (right, right)


def test_the_same_events_in_another_form(columns, command):
    Path("a.lhe").write_text(lhe_text())
    Path("a.lhe.gz").write_bytes(gzip.compress(lhe_text().encode()))
    assert "copies of one file" in command("zz", "a.lhe", "a.lhe.gz", "-o", "twin")

    write_events("whole.root", columns)
    write_events("part.root", rows(columns, slice(100, 250)))
    ak.to_parquet(ak.Array(columns), "whole.parquet")
    for other in ("part.root", "whole.parquet"):
        assert "some of the same events" in command("zz", "whole.root", other, "-o", f"x{other}")
    assert command("zz", "whole.root", "-o", "first") == 0
    assert command("zz", "part.root", "-o", "second") == 0
    assert "some of the same events" in command("merge", "first", "second", "-o", "sum")

    with uproot.update("whole.root") as file:
        file["remark"] = "added later"
    assert command("zz", "whole.root", "-o", "updated") == 0
    assert "overlap: both read" in command("merge", "first", "updated", "-o", "sum")
    assert command("zz", shutil.copy("whole.root", "moved.root"), "-o", "moved") == 0
    assert "copies of one file" in command("merge", "first", "moved", "-o", "sum")

    write_events("twice.root", rows(as_data(columns), np.arange(800) % 400))
    assert "some collisions more than once" in command("zz", "twice.root", "-o", "twice")


WEIGHTS_HOOK = """
import numpy as np
from coffea.analysis_tools import Weights

def objects(events):
    weights = Weights(len(events))
    for name, values in {parts}.items():
        weights.add(name, values * np.ones(len(events)))
    return {{"weights": {returned}}}
"""
WHOLE = '{"generator": events.genWeight, "pileup": 0.9}'


@pytest.mark.parametrize(
    ("parts", "returned", "refusal"),
    [
        (WHOLE, "weights", None),
        ('{"pileup": 0.9}', "weights.weight()", None),
        ('{"pileup": 0.9 * np.ones_like(events.genWeight)}', "weights.weight()", None),
        (WHOLE, "weights.weight()", "would count twice"),
        ('{"sign": np.sign(events.genWeight)}', "weights.weight()", "would count twice"),
        ('{"pileup": 0.9}', "weights", "does not hold genWeight"),
        ('{"generator": events.genWeight, "lumi": 59.8}', "weights", "scaled twice"),
    ],
)
def test_a_hooks_weights(columns, command, right, parts, returned, refusal):
    add_runs(write_events("a.root", columns), **RUNS)
    Path("own.py").write_text(WEIGHTS_HOOK.format(parts=parts, returned=returned))
    outcome = command("zz", "a.root", *SCALED, "--hook", "own.py:objects", "-o", "out")
    if refusal:
        assert refusal in outcome
    else:
        assert expected_events("out") / 0.9 == right


def test_a_branch_that_holds_the_generators_weight(columns, command):
    rng = np.random.default_rng(0)
    correction = rng.uniform(0.8, 1.1, 400)
    for name, generator in (
        ("signed", np.where(rng.random(400) < 0.1, -1.0, 1.0)),
        ("large", np.full(400, 72.7)),
    ):
        more = {"genWeight": generator, "pileup": correction, "total": generator * correction}
        write_events(f"{name}.root", columns | more)
        for branch in ("genWeight", "total", "pileup"):
            setting = f"weight_branches=['{branch}']"
            outcome = command("zz", f"{name}.root", "--set", setting, "-o", name)
            assert outcome == 0 if branch == "pileup" else "would count twice" in outcome


def test_attach_takes_a_weights_object(zz_file):
    from coffea.analysis_tools import Weights

    events = nanoevents(zz_file)
    weights = Weights(len(events))
    weights.add("generator", np.where(events.event == 1, np.nan, events.genWeight))
    status = zz.attach(events, weights=weights).ZZPol.status
    assert np.flatnonzero(status == zz.Status.BAD_INPUT).tolist() == [0]


def test_a_number_that_the_command_and_the_dataset_both_give(columns, command, right):
    add_runs(write_events("a.root", columns), **RUNS)
    Path("a.yaml").write_text("ZZ: {files: a.root, xsec: 1, lumi: 1}")
    for option in ("--luminosity", "--cross-section"):
        assert "in one place only" in command("zz", "a.yaml", option, 3000, "-o", "out")
    assert command("zz", "a.yaml", "--luminosity", 1, "-o", "out") == 0
    assert expected_events("out", "ZZ") == right


def test_merge_knows_one_sum_in_two_roundings(columns, command, right):
    halves = write_slices(columns, Path("in"), [0, 200, 400])
    for name, half, stated in (("a", 0, 520), ("b", 1, 520.04), ("other", 1, 600)):
        assert command("zz", halves[half], *SCALED, "--sum-of-weights", stated, "-o", name) == 0
    assert "the sum is 520: pass --shared-sums" in command("merge", "b", "a", "-o", "sum")
    assert command("merge", "b", "a", "-o", "sum", "--shared-sums") == 0
    assert expected_events("sum") == right
    assert "give 520 and 600" in command("merge", "a", "other", "-o", "no", "--shared-sums")


def test_a_collision_is_known_by_its_numbers(columns, command):
    data = as_data(columns)
    again = data | {name: data[name] * 1.001 for name in ("Muon_pt", "Electron_pt")}
    write_events("data.root", data)
    write_events("again.root", again)
    write_events("later.root", again | {"run": data["run"] + 1})
    write_events("both.root", {name: ak.concatenate([data[name], again[name]]) for name in data})
    assert "some of the same events" in command("zz", "data.root", "again.root", "-o", "a")
    assert "some collisions more than once" in command("zz", "both.root", "-o", "b")
    assert command("zz", "data.root", "later.root", "-o", "c") == 0


def test_a_simulated_file_that_was_merged_with_itself(columns, command):
    twice = rows(columns, np.tile(np.arange(400), 2))
    write_events("twice.root", twice)
    assert "some events more than once" in command("zz", "twice.root", "-o", "a")
    with_counter_events = np.repeat(np.float32([WEIGHT, -0.5]), 400)
    write_events("counter.root", twice | {"genWeight": with_counter_events})
    assert command("zz", "counter.root", "-o", "b") == 0


def test_templates_count_no_simulated_event_in_two_samples(zz_columns, command):
    is_first = np.arange(4000) < 1500
    flagged = zz_columns | {"first": is_first, "rest": ~is_first}
    write_events("signal.root", flagged)
    write_events("part.root", rows(flagged, is_first))

    def templates(output, signal_mask, role, *options):
        Path("a.toml").write_text(
            "luminosity = 50\nis_skim = false\n"
            'observable = { axes = "r_LL", edges = [0, 0.05, 1] }\n'
            '[signal]\nfiles = "signal.root"\ncross_section = 0.05\n'
            f"settings.mask_branches = {signal_mask}\n"
            f'{role}\nfiles = "part.root"\n'
        )
        return command("templates", "a.toml", "-o", output, *options)

    background = "[backgrounds.zz]\ncross_section = 0.05\nuncertainty = 0.1"
    assert "some of the same events" in templates("a", [], background)
    assert templates("b", [], background, "--set=allow_copies=true") == 0
    assert templates("c", ["rest"], background) == 0
    assert templates("d", [], "[data]") == 0


def test_a_missing_cross_section_is_asked_for_by_its_option(columns, command):
    add_runs(write_events("a.root", columns), **RUNS)
    assert "--cross-section" in command("zz", "a.root", "--luminosity", 1, "-o", "out")
