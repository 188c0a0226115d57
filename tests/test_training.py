"""Recipes, and training from them at a size that takes seconds."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import four_leptons, needs_torch, table, vectors

from coffea_pol import ttbar, zz
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.inference.model import load_model
from coffea_pol.learning.recipes import read_recipe
from coffea_pol.learning.zz_recipes import EventRecipe
from coffea_pol.ttbar.generator import generate
from coffea_pol.ttbar.parton_table import PARTICLES
from coffea_pol.workflows.train import train

RECIPES = sorted((Path(__file__).parents[1] / "training").glob("*.toml"))
SHIPPED = [path for path in RECIPES if not isinstance(read_recipe(path), EventRecipe)]
SMALL = "[network]\nwidth = 32\ndepth = 2\n"
SMALL += "[training]\nepochs = 10\nbatch_size = 256\nlearning_rate = 0.01\n"


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_each_shipped_model_was_trained_from_its_recipe(path):
    recipe = read_recipe(path)
    model = load_model(recipe.name, {"zz": zz.ratios.TASK, "ttbar": ttbar.scores.TASK}[recipe.task])
    assert model.card.recipe == recipe.model_dump(mode="json")
    assert b".py" not in model.content


def test_every_shipped_model_has_a_recipe():
    models = Path(zz.__file__).parents[1].glob("*/models/*.onnx")
    assert {f"{m.parents[1].name}_{m.stem}" for m in models} == {path.stem for path in SHIPPED}


def test_a_wrong_recipe_is_refused(tmp_path):
    (tmp_path / "r.toml").write_text(f'task = "zz"\nname = "x"\nseed = 0\npionts = 100\n{SMALL}')
    with pytest.raises(ConfigError, match="did you mean 'points'"):
        train(tmp_path / "r.toml")


@needs_torch
def test_a_zz_model_learns_the_amplitudes_and_repeats_from_its_seed(tmp_path):
    recipe = tmp_path / "r.toml"
    recipe.write_text(f'task = "zz"\nname = "x"\nseed = 0\norder = "nlo"\npoints = 20000\n{SMALL}')
    first, second = (train(recipe, tmp_path / name)[0] for name in ("a.onnx", "b.onnx"))
    assert first.read_bytes() == second.read_bytes()
    leptons = vectors(four_leptons(1, 1000))
    exact = table(zz.label(leptons))
    assert (
        (table(zz.predict(leptons, first)) - exact).std(axis=0) < 0.25 * exact.std(axis=0)
    ).all()


@needs_torch
def test_a_ttbar_model_learns_the_pairing(tmp_path):
    p = generate(12_000, 14e3, np.random.default_rng(0))[:, [1, 6, 3, 8, 4, 9]]
    columns = {
        f"{n}_p{a}": p[2000:, i, k] for i, n in enumerate(PARTICLES) for k, a in enumerate("xyz")
    }
    columns |= {"lplus_pdgId": [-11] * 10_000, "lminus_pdgId": [13] * 10_000}
    pq.write_table(pa.table(columns), tmp_path / "events.parquet")
    recipe = tmp_path / "r.toml"
    header = 'task = "ttbar"\nname = "x"\nseed = 0\ndata = "absent.parquet"\n'
    recipe.write_text(f"{header}smear = true\nrecoil_share = 0.5\n{SMALL}")
    with pytest.raises(InputError, match=r"absent\.parquet"):
        train(recipe, tmp_path / "m.onnx")
    path, _ = train(recipe, tmp_path / "m.onnx", data=tmp_path / "events.parquet")
    held = p[:2000]
    scores = ttbar.predict(
        vectors(held[:, :2]), vectors(held[:, 2:4]), vectors(held[:, 4] + held[:, 5]), path
    )
    assert np.mean(scores.score > 0.5) > 0.85
