"""Training the tops, fine-tuning on folds, and the cuts on a card."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import branches, needs_torch, write_events

from coffea_pol.core.errors import ModelError
from coffea_pol.inference.model import load_model
from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar.folds import fold_of
from coffea_pol.ttbar.scores import TASK, assign, has_tops
from coffea_pol.ttbar.training.performance import Choices
from coffea_pol.ttbar.training.reading import read_paired
from coffea_pol.workflows.train import read_recipe, train


@pytest.fixture(scope="module")
def miscalibrated(ttbar_file, tmp_path_factory):
    """A detector whose jets are 30% too hard, which is outside the range that `default` saw."""
    columns = branches(ttbar_file)
    path = tmp_path_factory.mktemp("miscalibrated") / "events.root"
    return write_events(path, columns | {"Jet_pt": columns["Jet_pt"] * 1.3})


def errors_of(model, events):
    """Return each event's squared error of the score, and its relative error of m(tt̄)."""
    best = assign(model, events.pairs)
    right = events.truth[best.row] * best.logit > 0
    return (right - best.score) ** 2, best.system["m_tt"] / kin.masses(events.tops.sum(axis=1)) - 1


@needs_torch
def test_fine_tuning_on_folds_adapts_the_pairing_and_the_tops(miscalibrated, tmp_path):
    path, card = train(
        "ttbar_finetune", tmp_path / "m.onnx", data=miscalibrated, changes={"folds": 2}
    )
    tuned = load_model(path, TASK)
    events = read_paired([miscalibrated], {}).events
    score_before, mass_before = errors_of(load_model("default", TASK), events)
    score_after, mass_after = errors_of(tuned, events)
    gain = score_before - score_after
    assert gain.mean() > 3 * gain.std() / np.sqrt(len(gain))
    assert abs(mass_after.mean()) < abs(mass_before.mean()) / 2
    # A few thousand events cannot show a purity of 99%.
    assert card.accuracy["cut_for_99"] == 1

    whole = assign(tuned, events.pairs)
    fold = fold_of(events.pairs.candidates, 2)[events.pairs.first]
    for number, model in enumerate(tuned.folds):
        alone = assign(replace(model, later_folds=()), events.pairs)
        np.testing.assert_array_equal(alone.system["m_tt"] == whole.system["m_tt"], fold == number)
        np.testing.assert_array_equal(alone.score[fold == number], whole.score[fold == number])
    with pytest.raises(ModelError, match="was trained on 2 folds"):
        train(
            "ttbar_finetune", tmp_path / "n.onnx", data=miscalibrated, changes={"start": str(path)}
        )


def test_the_model_of_a_fold_learns_nothing_from_its_events(ttbar_file):
    recipe = read_recipe("ttbar_finetune")
    splits = recipe.load_data([ttbar_file], {})
    assert recipe.folds > 1
    for number in range(recipe.folds):
        fold = splits.fold(number)
        for events in (fold.train, fold.validation, fold.calibration):
            assert number not in fold_of(events.pairs.candidates, recipe.folds)
        assert set(fold_of(fold.judged.pairs.candidates, recipe.folds)) == {number}


@needs_torch
def test_a_training_that_goes_astray_keeps_the_weights_of_its_start(ttbar_file, tmp_path):
    wild = {"epochs": 2, "batch_size": 256, "learning_rate": 0.3}
    changes = {"folds": 1, "training": wild, "tops": wild}
    path, _ = train("ttbar_finetune", tmp_path / "m.onnx", data=ttbar_file, changes=changes)
    from coffea_pol.ttbar.training.top_network import TopNetwork

    start, tuned = (TopNetwork.stored(load_model(m, TASK).parts["tops"]) for m in ("default", path))
    for before, after in zip(start.perceptron.layers, tuned.perceptron.layers, strict=True):
        np.testing.assert_array_equal(after.weight.detach(), before.weight.detach())


@needs_torch
def test_the_rough_recipe_learns_tops(ttbar_file, tmp_path):
    steps = {"epochs": 2, "batch_size": 256, "learning_rate": 0.01}
    changes = {"generated": {"events": 20_000}, "network": {"width": 16, "depth": 1}}
    changes |= {"training": {"epochs": 1}, "tops": steps, "tops_of_quarks": steps}
    model = load_model(train("ttbar_rough", tmp_path / "m.onnx", changes=changes)[0], TASK)
    assert has_tops(model)
    events = read_paired([ttbar_file], {}).events
    true_mass = kin.masses(events.tops.sum(axis=1))
    # Two thirds of what knowing only the mean would give.
    assert errors_of(model, events)[1].std() < np.std(true_mass.mean() / true_mass) / 1.5


def test_a_card_has_no_cut_that_rests_on_a_handful_of_events():
    def cut_for_95(sure_events, weight):
        right = np.append(np.ones(sure_events), np.arange(4000) % 2)
        confidence = np.append(np.full(sure_events, 0.99), np.full(4000, 0.5))
        weights = np.append(weight, np.ones(len(right) - 1))
        return Choices(right, confidence, weights).card_figures()["cut_for_95"]

    assert cut_for_95(1000, 1) == 0.99
    assert cut_for_95(20, 1) == 1
    assert cut_for_95(1000, 500) == 1  # one event carries a third of the weight
