"""The paper's models and our own network, trained on events at a size that takes seconds."""

import json
import signal
import subprocess
import sys
import time

import awkward as ak
import numpy as np
import pytest
from helpers import branches, friend, nanoevents, needs_torch, table, write_events

from coffea_pol import zz
from coffea_pol.core.errors import ConfigError, InputError, ModelError
from coffea_pol.workflows.simulate import simulate_zz
from coffea_pol.workflows.train import read_recipe, train

pytestmark = needs_torch
TINY = {"network": {"width": 32}, "training": {"epochs": 12, "batch_size": 128}}


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    path = tmp_path_factory.mktemp("events") / "lo.root"
    simulate_zz(path, 30_000, seed=5)
    return path


@pytest.fixture(scope="module")
def fresh(zz_file):
    """Selected leptons that no training here sees, and their exact r_LL."""
    leptons = ak.drop_none(zz.select(nanoevents(zz_file), level="lhe"), axis=0)
    return leptons, ak.to_numpy(zz.label(leptons, "lo", at_threshold=True).LL)


@pytest.mark.parametrize(
    ("recipe", "published"),
    [
        ("zz_ffnn", 4_017_207),
        ("zz_autoencoder", 1_413_985),
        ("zz_particlenet", 59_861),
        ("zz_particlenet_nlo", 250_901),
    ],
)
def test_the_networks_have_the_published_sizes(recipe, published):
    from coffea_pol.learning.trainer import parameter_count
    from coffea_pol.studies.zz_paper.networks import RatioNetwork

    assert parameter_count(RatioNetwork(read_recipe(recipe))) == published
    assert parameter_count(RatioNetwork(read_recipe(recipe, "small"))) < published / 5
    assert read_recipe(recipe).size == "paper"
    assert read_recipe(recipe, changes={"network": {"width": 64}}).size == "custom"


# A model that learned nothing has the correlation 0, within about 0.02 on these events. The floors
# are far above that, and highest for our own network, which has the exact angular form.
@pytest.mark.parametrize(
    ("recipe", "changes", "correlation"),
    [
        ("zz_ffnn", {**TINY, "network": {"width": 64, "depth": 3}}, 0.5),
        ("zz_autoencoder", {**TINY, "network": {"width": 64, "depth": 2}}, 0.5),
        ("zz_particlenet", TINY, 0.5),
        ("zz_rfr_ct", {"forest": {"trees": 25}}, 0.65),
        ("zz_rfr_ep", {"forest": {"trees": 8}}, 0.2),
        ("zz_own", {"training": {"epochs": 8, "batch_size": 256}}, 0.95),
    ],
)
def test_each_architecture_learns_and_its_file_gives_its_results(
    tmp_path, sample, fresh, recipe, changes, correlation
):
    options = {"data": sample, "size": "small", "changes": changes, "level": "lhe"}
    path, card = train(recipe, tmp_path / "m.onnx", **options)
    assert card.accuracy["onnx_largest_difference"] < 1e-5  # float32 rounding
    assert [p.name for p in tmp_path.iterdir()] == ["m.onnx"]
    leptons, exact = fresh
    found = zz.predict(leptons, path, at_threshold=True)
    good = ak.to_numpy(found.status == 0)
    assert good.mean() > 0.99  # only the tails lie beyond the training events
    assert np.corrcoef(ak.to_numpy(found.LL[good]), exact[good])[0, 1] > correlation
    assert ak.all(zz.predict(leptons, path, sqrt_s=8000).status == zz.Status.OUT_OF_RANGE)


def test_a_forest_gives_its_uncertainty_as_a_column(command, tmp_path, sample, zz_file):
    assert command("train", "zz_rfr_ct", sample, "--size", "small", "--level", "lhe") == 0
    assert command("zz", zz_file, "--model", "rfr_ct.onnx", "--level", "lhe", "-o", "out") == 0
    columns = friend(tmp_path / "out")
    good = columns["ZZPol_status"] == 0
    pulls = (columns["ZZPol_LL"] - branches(zz_file)["BornPol_LL"])[good]
    # A true error gives 1. The range allows for a small forest, and for the labels' long tail.
    assert 0.8 < np.std(ak.to_numpy(pulls) / columns["ZZPol_LL_error"][good]) < 1.4
    assert "ZZPol_TT" not in columns
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert set(summary["results"]["fractions"]) == {"LL", "other"}


def test_trees_that_never_split_are_exported(tmp_path, sample):
    changes = {"events": 200, "forest": {"trees": 3, "min_leaf": 500}}
    _, card = train("zz_rfr_ct", tmp_path / "m.onnx", data=sample, changes=changes)
    assert card.parameters == 3
    assert card.accuracy["onnx_largest_difference"] < 1e-7  # float32 rounding of a ratio


def test_the_test_split_has_no_effect_on_the_model(tmp_path, zz_file):
    events = branches(zz_file)
    held = np.arange(len(events["genWeight"])) % 5 == 4
    found = []
    for spoiled in (np.zeros_like(held), held, np.roll(held, 1)):
        path = write_events(tmp_path / "a.root", events | {"w": events["BornPol_LL"] + spoiled})
        options = {"labels": "weights", "label_weights": {"UU": 1, "LL": "w"}, "overwrite": True}
        model, _ = train("zz_rfr_ct", tmp_path / "m.onnx", data=path, size="small", **options)
        found.append(model.read_bytes())
    assert found[0] == found[1] != found[2]


def test_a_killed_training_resumes_to_the_same_model(tmp_path, sample):
    def start(name):
        arguments = ["train", "zz_particlenet", sample, "--size", "small", "-o", tmp_path / name]
        changes = ["--change", "training.epochs=8", "--change", "network.width=16"]
        call = [sys.executable, "-m", "coffea_pol", *map(str, arguments), *changes]
        return subprocess.Popen(call, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)

    with start("killed.onnx") as victim:
        while victim.poll() is None and not list(tmp_path.glob("*.resume/*[0-9a-f]-network.pt")):
            time.sleep(0.01)
        victim.kill()
    assert victim.returncode == -signal.SIGKILL
    assert not (tmp_path / "killed.onnx").exists()
    assert "Resuming after epoch" in start("killed.onnx").communicate()[1]
    assert "Resuming" not in start("whole.onnx").communicate()[1]
    assert (tmp_path / "killed.onnx").read_bytes() == (tmp_path / "whole.onnx").read_bytes()


@pytest.mark.parametrize("recipe", ["zz_finetune", "zz_ffnn"])
def test_an_interrupted_search_goes_on_to_the_same_model(tmp_path, zz_file, monkeypatch, recipe):
    from coffea_pol.learning import trainer

    changes = {"training": {"epochs": 3}, "search": {"batch_size": [200, 400]}}
    options = {"data": zz_file, "size": "small", "changes": changes, "search": 3}
    whole, card = train(recipe, tmp_path / "whole.onnx", **options)
    assert card.recipe["training"]["learning_rate"] != read_recipe(recipe).training.learning_rate

    epochs, epoch = [], trainer._TrainingRun.epoch

    def counted(*arguments):
        epochs.append(None)
        if len(epochs) == 5:
            raise KeyboardInterrupt
        epoch(*arguments)

    monkeypatch.setattr(trainer._TrainingRun, "epoch", counted)
    with pytest.raises(KeyboardInterrupt):
        train(recipe, tmp_path / "parts.onnx", **options)
    assert train(recipe, tmp_path / "parts.onnx", **options)[0].read_bytes() == whole.read_bytes()
    assert len(epochs) == 3 * 3 + 1


def test_the_rate_halves_on_a_plateau_and_patience_ends_the_training(tmp_path, zz_file):
    steps = {"epochs": 200, "halving_patience": 1, "patience": 5}
    changes = {"network": {"depth": 2}, "training": steps}
    _, card = train("zz_ffnn", tmp_path / "m.onnx", data=zz_file, size="small", changes=changes)
    losses, rates = card.history["validation"], np.array(card.history["rate"])
    assert len(losses) == np.argmin(losses) + 1 + 5 < 200
    assert set(rates[1:] / rates[:-1]) == {1, 0.5}
    assert card.accuracy["validation_loss"] == pytest.approx(min(losses), rel=1e-4)


def test_fine_tuning_starts_from_default_and_learns_the_detector(tmp_path, sample, zz_file):
    events = nanoevents(zz_file)
    still = {"training": {"epochs": 1, "learning_rate": 1e-12}}
    path, _ = train("zz_finetune", tmp_path / "same.onnx", data=sample, changes=still)
    same, default = zz.attach(events, model=path), zz.attach(events, model="default")
    both = (same.ZZPol.status == 0) & (default.ZZPol.status == 0)
    # The correction starts by adding at most 5e-5.
    np.testing.assert_allclose(table(same.ZZPol[both]), table(default.ZZPol[both]), atol=1e-4)

    def blurred(source, name):
        """A detector that measures muons to 15%."""
        columns = branches(source)
        pt = columns["Muon_pt"]
        noise = np.random.default_rng(0).lognormal(0, 0.15, ak.count(pt))
        return write_events(
            tmp_path / name, columns | {"Muon_pt": pt * ak.unflatten(noise, ak.num(pt))}
        )

    wide = {"cuts": {"pair_mass_min": 61, "pair_mass_max": 119}}
    steps, files = {"training": {"batch_size": 256}}, [blurred(sample, "train.root")]
    path, card = train("zz_finetune", tmp_path / "tuned.onnx", data=files, changes=steps, **wide)
    events = nanoevents(blurred(zz_file, "test.root"))
    tuned, default = (zz.attach(events, model=model, **wide) for model in (path, "default"))
    both = (default.ZZPol.status == 0) & (tuned.ZZPol.status == 0) & (tuned.ZZPol.channel == 0)
    after, before = (ak.mean((e.ZZPol.TT - e.BornPol.TT)[both] ** 2) for e in (tuned, default))
    assert after < 0.97 * before  # most of the error is information that the detector lost
    # It has learned the detector, so it must not be used on the generator's leptons.
    assert card.level == "reco"
    assert ak.all(tuned.GenZZPol.LL == zz.attach(events, model="lo").GenZZPol.LL)


def test_negative_weights_are_subtracted_in_our_loss(tmp_path, zz_file):
    """Each event twice, with the weights 2 and −1 and the labels r and 1.5 r: the mean is r/2."""
    events = branches(zz_file)
    count = len(events["genWeight"])
    twice = {name: ak.concatenate([values, values]) for name, values in events.items()}
    twice["genWeight"] = np.repeat([2.0, -1.0], count)
    twice["BornPol_LL"] = twice["BornPol_LL"] * np.repeat([1, 1.5], count)
    path = write_events(tmp_path / "a.root", twice)
    sources = {"UU": 1, **{state: f"BornPol_{state}" for state in ("LL", "LT", "TL", "TT")}}
    options = {"labels": "weights", "label_weights": sources, "level": "lhe"}
    changes = {"training": {"epochs": 15, "batch_size": 512, "learning_rate": 0.002}}
    _, card = train("zz_finetune", tmp_path / "m.onnx", data=path, changes=changes, **options)
    # A loss with |w| would learn 7r/6, and so give 7/3 here.
    assert card.accuracy["validation_sum_LL_over_true"] == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(
    ("recipe", "options", "error", "message"),
    [
        ("zz_fnn", {}, ConfigError, "not a built-in recipe .*zz_ffnn"),
        ("zz_ffnn", {"data": ()}, ConfigError, "Name their files"),
        ("zz_default", {}, ConfigError, "zz_finetune"),
        ("zz_rfr_ct", {"search": 3}, ConfigError, "a search needs"),
        ("zz_ffnn", {"labels": "model"}, ConfigError, "not its own truth"),
        ("zz_ffnn", {"cuts": {"m4l_min": 1500}}, InputError, "zz.root.*training needs 100"),
        ("zz_own", {"changes": {"start": "absent"}}, ModelError, "absent"),
        ("zz_ffnn", {"changes": {"training": {"learning_rate": 1e9}}}, ModelError, "diverged"),
    ],
)
def test_mistakes_are_named(tmp_path, zz_file, recipe, options, error, message):
    with pytest.raises(error, match=message):
        train(recipe, tmp_path / "m.onnx", **{"data": zz_file, "size": "small", **options})
    assert not (tmp_path / "m.onnx").exists()
