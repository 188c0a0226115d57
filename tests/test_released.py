"""What users stored with an earlier release still gives the same results."""

import json
import shutil
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from helpers import assert_same_histograms, nanoevents, summary_of, vectors

from coffea_pol import friends, ttbar, zz
from coffea_pol.physics import kinematics as kin
from coffea_pol.workflows.fit import fit

MODEL = Path(__file__).parent / "released/ttbar_default_0.1.0.onnx"


def test_a_released_ttbar_model_gives_its_scores(ttbar_file):
    table = np.loadtxt(MODEL.with_suffix(".csv"), delimiter=",")
    p = kin.on_shell(table[:, :-1].reshape(-1, 5, 3), 0.0)
    found = ttbar.predict(vectors(p[:, :2]), vectors(p[:, 2:4]), vectors(p[:, 4]), MODEL)
    np.testing.assert_allclose(found.score, table[:, -1], atol=1e-4)
    pair = ttbar.attach(nanoevents(ttbar_file), model=MODEL).TTPair
    assert pair.score.tolist() == pair.order_score.tolist()


def test_a_released_run_reads_back_and_is_kept(command):
    shutil.unpack_archive(MODEL.with_name("zz_run_0.2.0.zip"))
    stored = friends.attach(nanoevents("zz.root"), "run")
    summary = Path("run/summary.json").read_text()
    selected = stored[~ak.is_none(stored.ZZPol.LL)]
    sumw = json.loads(summary)["sums_of_weights"]["selected"]["LL"]["sumw"]
    assert ak.sum(selected.genWeight * selected.GenZZPol.LL) == pytest.approx(sumw)
    today = zz.attach(nanoevents("zz.root"), process="qqZZ", model="default")
    assert stored.GenZZPol.fields == today.GenZZPol.fields
    np.testing.assert_allclose(stored.GenZZPol.LL, today.GenZZPol.LL, atol=1e-5)

    assert "which coffea-pol 0.2.0 made, and this is" in command("zz", "zz.root", "-o", "run")
    assert "since 0.3.0" in command("merge", "run", "-o", "merged")
    assert Path("run/summary.json").read_text() == summary


@pytest.fixture
def stored(command):
    """Outputs of 0.3.0, without their reports."""
    shutil.unpack_archive(MODEL.with_name("outputs_0.3.0.zip"))


@pytest.mark.usefixtures("stored", "quick")
def test_released_jobs_merge_to_what_they_did(command):
    assert command("merge", "shard0", "shard1", "-o", "again") == 0
    assert "--unskimmed" in command("merge", "bare0", "bare1", "-o", "bare_again")
    assert command("merge", "bare0", "bare1", "-o", "bare_again", "--unskimmed") == 0
    for new, old in (("again", "merged"), ("bare_again", "bare_merged")):
        assert_same_histograms(Path(new), Path(old))
        for key in ("normalisation", "results", "cutflow", "model"):
            assert summary_of(Path(new))[key] == summary_of(Path(old))[key]


@pytest.mark.usefixtures("stored")
def test_released_friends_read_back():
    for name, folder, analysis in (("zz1", "merged", zz), ("ttbar", "ttbar", ttbar)):
        stored = friends.attach(nanoevents(f"{name}.root"), folder)
        today = analysis.attach(nanoevents(f"{name}.root"), model="default")
        for columns in {"ZZPol", "GenZZPol", "TTPair", "GenTTPair"} & set(today.fields):
            added_since = {"delta_r_bl_plus", "delta_r_bl_minus"}
            for field in set(today[columns].fields) - added_since:
                found, expected = (ak.fill_none(e[columns][field], -9) for e in (stored, today))
                np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.usefixtures("stored")
def test_released_friends_give_their_objects():
    stored = friends.attach(nanoevents("ttbar.root"), "ttbar")
    chosen = ttbar.objects(stored)
    masses = (chosen.jet_plus + chosen.lepton_plus).mass, stored.TTPair.m_bl_plus
    np.testing.assert_allclose(*(ak.fill_none(mass, -9) for mass in masses), rtol=5e-3)


@pytest.mark.usefixtures("stored")
def test_released_templates_give_their_fit():
    then, now = summary_of(Path("templates/fit")), fit("templates", "again", unblind=True)
    for kind in ("expected", "observed"):
        for state, expected in then[kind]["fractions"].items():
            # 0.3.0 found an interval's end to 0.5% of the error.
            assert now[kind]["fractions"][state] == pytest.approx(
                expected, abs=0.005 * expected["error"]
            )


@pytest.mark.usefixtures("stored")
def test_an_upgrade_is_named_as_the_cause_of_a_refusal(command):
    again = "zz", "zz0.root", "zz1.root", "--luminosity", 138, "--shard", "0/2", "-o", "shard0"
    assert "which coffea-pol 0.3.0 made, and this is coffea-pol 0." in command(*again)
    Path("shard0/summary.json").unlink()
    assert "which coffea-pol 0.3.0 made" in command(*again)
    assert command(*again, "--overwrite") == 0
