"""Recipes, and training from them at a size that takes seconds."""

import subprocess
import sys
from pathlib import Path

import pytest
from helpers import four_leptons, needs_torch, table, vectors

from coffea_pol import zz
from coffea_pol.core.errors import ConfigError
from coffea_pol.inference.model import load_model
from coffea_pol.registry import process_named
from coffea_pol.workflows.train import read_recipe, train
from coffea_pol.wz.observables import WEIGHT_TASK

RECIPES = sorted((Path(__file__).parents[2] / "training").glob("*.toml"))
SHIPPED = [path for path in RECIPES if path.read_text().startswith("# The shipped")]
SHIPPED = [path for path in SHIPPED if "finetune" not in path.stem]
SMALL = "[network]\nwidth = 32\ndepth = 2\n"
SMALL += "[training]\nepochs = 10\nbatch_size = 256\nlearning_rate = 0.01\n"


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_each_shipped_model_was_trained_from_its_recipe(path):
    recipe = read_recipe(path)
    task = process_named(recipe.task).analysis_type().task
    model = load_model(recipe.name, WEIGHT_TASK if path.stem in ("wz_nlo", "wz_lo") else task)
    assert model.card.recipe == recipe.model_dump(mode="json")
    assert b".py" not in model.content


def test_every_shipped_model_has_a_recipe():
    models = Path(zz.__file__).parents[1].glob("*/models/*.onnx")
    assert {f"{m.parents[1].name}_{m.stem}" for m in models} == {path.stem for path in SHIPPED}


def test_a_wrong_recipe_is_refused(tmp_path):
    (tmp_path / "r.toml").write_text(f'task = "zz"\nname = "x"\nseed = 0\npionts = 100\n{SMALL}')
    with pytest.raises(ConfigError, match="did you mean 'points'"):
        train(tmp_path / "r.toml")


@pytest.mark.parametrize(
    ("recipe", "options", "message"),
    [
        ("zz_default", {"level": "lhe"}, "reads no event files, so level has no use"),
        ("ttbar_smeared", {"level": "lhe"}, "reads no event files, so level has no use"),
        ("ttbar_smeared", {"data": ["a", "b"]}, "takes one table, not 2"),
        ("ttbar_unknown_masses", {"data": "a"}, "cannot use a. The recipe ttbar_finetune"),
        ("ttbar_dnn", {"search": 2}, "a search needs"),
        ("zz_ffnn", {"search": 0}, "a search needs"),
    ],
)
def test_what_a_recipe_cannot_use_is_refused(tmp_path, recipe, options, message):
    with pytest.raises(ConfigError, match=message):
        train(recipe, tmp_path / "m.onnx", **options)


def test_without_torch_every_recipe_is_read_and_training_names_the_extra(tmp_path):
    """The missing extra is reported first: the data file here does not exist."""
    code = """
import sys
sys.modules["torch"] = None
from coffea_pol.learning.recipes import built_in_recipes
from coffea_pol.workflows.train import read_recipe, train
for name in built_in_recipes():
    read_recipe(name)
train("zz_finetune", data="absent.root")
"""
    ended = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert b"training needs torch: install coffea-pol with its `train` extra" in ended.stderr


@needs_torch
def test_a_zz_model_learns_the_amplitudes_and_repeats_from_its_seed(tmp_path):
    recipe = tmp_path / "r.toml"
    recipe.write_text(f'task = "zz"\nname = "x"\nseed = 0\norder = "nlo"\npoints = 20000\n{SMALL}')
    first, second = (train(recipe, tmp_path / name)[0] for name in ("a.onnx", "b.onnx"))
    assert first.read_bytes() == second.read_bytes()
    leptons = vectors(four_leptons(1, 1000))
    exact = table(zz.label(leptons))
    errors = table(zz.predict(leptons, first)) - exact
    # A constant would give 1. A quarter is 94% of the variance learned, by a tiny network.
    assert (errors.std(axis=0) < 0.25 * exact.std(axis=0)).all()
