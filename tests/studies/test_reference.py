"""The figures of the docs, against other programs' results. Needs the test data."""

from pathlib import Path

import awkward as ak
import closure
import numpy as np
import pytest
from scipy.stats import chi2

from coffea_pol.core.config import read_toml
from coffea_pol.inference.model import load_model
from coffea_pol.studies.ttbar_paper.comparison import ComparedMethod
from coffea_pol.ttbar.model_inputs.features import PairingFeatures
from coffea_pol.ttbar.scores import TASK
from coffea_pol.ttbar.training.labelled import PairedEvents
from coffea_pol.ttbar.training.parton_table import read_parton_table
from coffea_pol.workflows.compare import compare_zz
from coffea_pol.workflows.run import run


def test_leading_order_agrees_with_the_direct_simulation(data, tmp_path):
    cross_sections, agreement = closure.leading_order(data, tmp_path, 1_000_000, seed=2)
    assert len(cross_sections) == 5
    for state, (value, error, direct) in cross_sections.items():
        assert abs(value - direct) < 3.5 * error < 0.01 * direct, state
    total, bins = np.sum(list(agreement.values()), axis=0)
    assert total / bins < 1.2
    assert min(chi2.sf(*found) for found in agreement.values()) > 1e-4


@pytest.fixture(scope="module")
def showered(data):
    leptons, table, inside = closure.showered_zz(data)
    assert inside == 194_584
    return leptons, table, closure.plain(closure.zz.label(leptons))


def test_default_follows_the_amplitudes_on_showered_events(showered):
    leptons, table, exact = showered
    found = closure.model_against_labels(leptons, ak.to_numpy(table.weight_fb), exact)
    assert found["rms"]["LL"] <= 0.002
    assert max(map(abs, found["sums"].values())) < 0.002
    assert np.abs(found["cos_theta_star"]).max() < 0.01
    assert (np.abs(found["pt"]) < [0.02] * 10 + [0.05] * 2).all()


def test_labels_give_the_fractions_of_the_direct_nlo_simulation(data, showered):
    _, table, exact = showered
    weight = ak.to_numpy(table.weight_fb * table.match_factor).astype(float)
    found = closure.fractions_against_direct(data, exact, weight)
    for state, tolerance in (("LL", 0.02), ("LT+TL", 0.015), ("TT", 0.007)):
        assert abs(found[state][0]) < tolerance


@pytest.mark.parametrize(
    ("model", "smear", "targets"),
    [
        ("parton", False, (0.924, 0.80, 0.935)),
        ("smeared", True, (0.901, 0.73, 0.87)),
        ("default", True, (0.88, 0.68, 0.83)),
    ],
)
def test_pairing_purity_and_calibration(data, model, smear, targets):
    table = read_parton_table(data / "data/simulated/ttbar_lo_test.parquet")
    events = PairedEvents.of_partons(*table, smear=smear)
    leading = PairingFeatures(events.pairs.candidates)
    choices = ComparedMethod.of_model(model, load_model(model, TASK), events, leading).choices
    found = choices.working_points()
    figures = found["purity"], found["efficiency_at_99"], found["efficiency_at_95"]
    assert (np.array(figures) >= targets).all()
    score, purity = choices.calibration()
    too_cautious = purity.value - score
    # 0.02 is four times the largest error of a decile's purity.
    assert too_cautious.min() > -0.02
    if model == "default":
        # It expects radiation, which these events lack, and so is up to 5 points too cautious
        # (from `compare ttbar`). A decile may pass that by three of its own errors.
        assert (too_cautious < 0.05 + 3 * purity.error).all()
    else:
        assert too_cautious.max() < 0.02


def test_fractions_in_bins_agree_with_the_direct_nlo_simulation(data, tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    sample = read_toml(Path("datasets/zz_study.toml"))["samples"]["NLO+PS"] | {"recipes": []}
    summary = compare_zz({"samples": {"NLO+PS": sample}}, tmp_path, data=data)
    checked = [
        found
        for row in summary["samples"]["NLO+PS"]["binned_fractions"]
        if (row["weighting"], row["ratios"]) == ("matched", "model") and row["observable"] != "pt4l"
        for found, edge in zip(row["difference"], row["edges"], strict=False)
        if edge < 100
    ]
    assert len(checked) == 3 * (10 + 5)
    assert all(abs(found["value"]) < max(0.04, 3 * found["error"]) for found in checked)


def test_the_example_column_map_reads_the_showered_table(data, tmp_path):
    layout = Path(__file__).parents[2] / "datasets/column_maps/zz_generator_table.toml"
    sample = data / "data/simulated/zz_nlo_ps.parquet"
    summary = run("zz", [sample], tmp_path, column_map=layout, process="qqZZ")
    assert summary["events_selected"] == pytest.approx(194_584, rel=0.02)  # 4e and 4μ cuts differ
    assert summary["results"]["fractions"]["LL"]["value"] == pytest.approx(0.061, abs=0.001)
