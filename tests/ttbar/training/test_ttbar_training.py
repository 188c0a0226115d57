"""The tt̄ recipes, at a size that takes seconds, and `coffea-pol compare ttbar`."""

import json
from pathlib import Path

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import branches, nanoevents, needs_torch, vectors, write_events

from coffea_pol import ttbar
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.studies.ttbar_paper import running as workflow
from coffea_pol.ttbar.simulation.generator import FINAL_STATE, generate
from coffea_pol.ttbar.training.parton_table import PARTICLES, in_acceptance
from coffea_pol.workflows.train import read_recipe, train

HELD = 1000
QUICK = {"epochs": 6, "batch_size": 128, "learning_rate": 0.01}
NETWORK = {"network": {"width": 16, "depth": 1}, "training": QUICK}
TREES = {"trees": {"count": 20, "depth": 6, "row_share": 1.0, "leaf_share": 1e-3}}


@pytest.fixture(scope="module")
def partons():
    p = generate(14_000, 14e3, np.random.default_rng(0))[:, FINAL_STATE]
    return p[in_acceptance(p)]


@pytest.fixture(scope="module")
def tables(partons, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    for name, p in (("test", partons[:HELD]), ("train", partons[HELD:])):
        columns = {
            f"{n}_p{a}": p[:, i, k] for i, n in enumerate(PARTICLES) for k, a in enumerate("xyz")
        }
        columns |= {"lplus_pdgId": [-11] * len(p), "lminus_pdgId": [13] * len(p)}
        pq.write_table(pa.table(columns), folder / f"{name}.parquet")
    return folder


def scores(p, model):
    arguments = vectors(p[:, :2]), vectors(p[:, 2:4]), vectors(p[:, 4] + p[:, 5])
    return ttbar.predict(*arguments, model).score.to_numpy(allow_missing=False)


@needs_torch
# A coin has the purity 0.5 ± 0.016 on the held events. The floors are six of those errors above
# it or more, and highest for the models that are given the kinematic variables.
@pytest.mark.parametrize(
    ("recipe", "changes", "purity"),
    [
        ("ttbar_smeared", {**NETWORK, "generated": {"events": 1000}}, 0.85),
        ("ttbar_dnn_both", NETWORK, 0.83),
        ("ttbar_dnn_one_score", NETWORK, 0.68),
        ("ttbar_lstm", NETWORK, 0.6),
        ("ttbar_attention", NETWORK, 0.6),
        ("ttbar_lbn_4", NETWORK, 0.75),
        ("ttbar_forest_variables", TREES, 0.85),
        ("ttbar_xgboost_both", TREES, 0.85),
        ("ttbar_unknown_masses", {**NETWORK, "events": 3000, "m_a": [170, 200]}, 0.75),
    ],
)
def test_each_kind_learns_and_its_two_scores_sum_to_one(
    partons, tables, tmp_path, recipe, changes, purity
):
    data = () if "events" in changes else tables / "train.parquet"
    path, card = train(recipe, tmp_path / "m.onnx", data=data, size="small", changes=changes)
    held = partons[:HELD]
    found = scores(held, path)
    assert np.mean(found > 0.5) > purity
    np.testing.assert_allclose(found + scores(held[:, [1, 0, 2, 3, 4, 5]], path), 1, atol=1e-5)
    assert card.accuracy["onnx_largest_difference"] < 1e-2
    held = held.copy()
    held[:, :2, 3] *= 1.2  # the jets' masses would give the smearing away
    np.testing.assert_array_equal(scores(held, path), found)


@needs_torch
def test_the_papers_dense_network_has_its_size():
    from coffea_pol.learning.trainer import parameter_count
    from coffea_pol.studies.ttbar_paper.networks import paper_network

    dense, normalisation = 19 * 512 + 2 * 513 * 512 + 513, 3 * 2 * 512
    assert parameter_count(paper_network(read_recipe("ttbar_dnn"))) == dense + normalisation


@needs_torch
def test_wrong_recipes_and_data_are_refused(ttbar_file, tmp_path):
    output = tmp_path / "m.onnx"
    with pytest.raises(InputError, match=r"ttbar_lo_train\.parquet"):
        train("ttbar_parton", output)
    with pytest.raises(ConfigError, match="lbn needs inputs"):
        train("ttbar_lbn", output, changes={"inputs": "variables"})
    with pytest.raises(ConfigError, match="Name their files"):
        train("ttbar_finetune", output)
    with pytest.raises(InputError, match="only 0 selected events"):
        train("ttbar_finetune", output, data=ttbar_file, cuts={"jet_pt_min": 900})
    kept = {k: v for k, v in branches(ttbar_file).items() if "Part_" not in k}
    with pytest.raises(InputError, match=r"data\.root: the true pairing is needed"):
        train("ttbar_finetune", output, data=write_events(tmp_path / "data.root", kept))
    assert not output.exists()


@needs_torch
def test_fine_tuning_learns_another_tagger(command, showered_file):
    """With a loose tag many tagged jets are light ones, and `default` trusts them too much."""
    loose = ["--btag", "btagDeepFlavB", "0.01"]
    quick = ["--change", "training.batch_size=64", "--change", "training.learning_rate=0.001"]
    assert command("train", "ttbar_finetune", showered_file, "-o", "m.onnx", *loose, *quick) == 0
    events = nanoevents(showered_file)
    unseen = events[np.arange(len(events)) % 5 > 2]

    def squared_error(model):
        found = ttbar.attach(unseen, model=model, btag={"name": "btagDeepFlavB", "threshold": 0.01})
        pair, truth = (found[name][found.TTPair.status == 0] for name in ("TTPair", "GenTTPair"))
        right = (pair.jet_plus == truth.jet_plus) & (pair.jet_minus == truth.jet_minus)
        return ak.mean((ak.fill_none(right, 0) - pair.score) ** 2)

    assert squared_error("m.onnx") < squared_error("default") - 0.003


@needs_torch
def test_compare_on_a_parton_table(command, partons, tables, monkeypatch):
    Path("trees.toml").write_text(
        'task = "ttbar"\nname = "xgboost"\narchitecture = "xgboost"\nseed = 1\ndata = ""\n'
        "smear = true\ntrees = { count = 10, depth = 4 }\n"
    )
    methods = ["--method", "hemisphere", "--method", "endpoint_2"]
    training = ["--train", tables / "train.parquet", "--recipe", "trees.toml"]
    arguments = "compare", "ttbar", tables / "test.parquet", "-o", "out", *methods, *training
    assert command(*arguments) == 0
    summary = json.loads(Path("out/summary.json").read_text())
    ours, trees, hemisphere, endpoint = summary["samples"]["parton"]["methods"]
    held = partons[:HELD]
    right = scores(held, "parton") > 0.5
    assert ours["purity"]["value"] == pytest.approx(right.mean())
    # The spread of 60 bootstrap replicas is known to 9%, so this is three standard deviations.
    assert ours["purity"]["error"] == pytest.approx(right.std() / HELD**0.5, rel=0.3)
    jets, leptons = vectors(held[:, :2]), vectors(held[:, 2:4])
    given, other = (ak.sum((j + leptons).mass2, axis=1) for j in (jets, jets[:, ::-1]))
    behind = (given < other).to_numpy() * 1.0 - right
    paired = hemisphere["minus_first"]["purity"]
    assert paired["value"] == pytest.approx(behind.mean())
    assert paired["error"] == pytest.approx(behind.std() / HELD**0.5, rel=0.3)
    resolved, purity = endpoint["resolved"]["value"], endpoint["purity_of_resolved"]["value"]
    assert 0.5 < resolved < 0.95
    assert endpoint["purity"]["value"] == pytest.approx(resolved * purity + (1 - resolved) / 2)
    assert trees["published"]["purity"] == 0.861
    page = Path("out/report.html").read_text()
    for figure in ("purity_efficiency", "scores", "raw_sums", "training", "calibration", "m_tt"):
        assert page.count(f'alt="{figure}"') == 2

    monkeypatch.setattr(
        "coffea_pol.learning.model_files.write_model", None
    )  # a repeat trains nothing
    monkeypatch.setattr(workflow, "render_pairing", lambda _, __, f: (f / "figures").mkdir() or "")
    assert command(*arguments) == 0
    assert json.loads(Path("out/summary.json").read_text())["samples"] == summary["samples"]
    assert "holds another run's output" in command(*arguments, "--events", "100")


def test_compare_on_event_files_agrees_with_a_run(command, showered_file):
    study = '[samples."<b>$x$"]\nfiles = [{}]\nmethods = ["min_m_bl"]\n'
    Path("s.toml").write_text(study.format(json.dumps(str(showered_file))))
    assert command("compare", "ttbar", "s.toml", "-o", "out") == 0
    assert command("ttbar", showered_file, "-o", "run") == 0
    (found,) = json.loads(Path("out/summary.json").read_text())["samples"].values()
    run = json.loads(Path("run/summary.json").read_text())
    assert found["events"] == run["events_selected"]
    purity = run["results"]["purity"]["all_selected"]["value"]
    assert found["methods"][0]["purity"]["value"] == pytest.approx(purity)
    page = Path("out/report.html").read_text()
    assert 'alt="jets"' in page
    assert "<b>" not in page


@pytest.mark.parametrize(
    ("expected", "more"),
    [
        ("no method 'best'", ["--method", "best"]),
        ("did you mean 'm_top'", ["--assume", "mtop=172"]),
        ("recipes need `train`", ["--recipe", "ttbar_dnn"]),
        ("their training events", ["--train", "test.parquet"]),
        ("does not learn from a parton table", ["--train", "train.parquet", "--recipe", "zz_own"]),
        ("level has no use for a parton table", ["--level", "gen"]),
    ],
)
def test_a_wrong_comparison_is_refused_before_any_work(command, tables, expected, more):
    assert expected in command(
        "compare", "ttbar", "test.parquet", "--data", tables, "-o", "o", *more
    )
    assert not Path("o").exists()
