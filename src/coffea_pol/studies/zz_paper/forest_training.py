"""The ZZ paper's random forest, with its LightGBM uncertainty (Section 3.4)."""

import lightgbm
import numpy as np
from onnx import ModelProto, helper
from sklearn.ensemble import RandomForestRegressor

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.core.progress import tracked
from coffea_pol.learning import tree_graph
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.export import Trained
from coffea_pol.learning.tree_graph import Trees
from coffea_pol.zz.observables import FEATURE_SETS
from coffea_pol.zz.training.data import TrainingData
from coffea_pol.zz.training.recipes import ForestRecipe

_TREES_PER_CHECKPOINT = 20
# A model file holds at most 2 GB, and a node takes about 20 bytes.
_MOST_NODES = 80_000_000
# The gamma objective fits the mean of a positive number through its logarithm.
# Its steps must be bounded, or a leaf of tiny residuals sends the logarithm to −∞.
_BOOSTING = {
    "objective": "gamma",
    "max_delta_step": 1,
    "min_data_in_leaf": 200,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}


def _grow(
    recipe: ForestRecipe, first: int, inputs: Array, labels: Array, held: Array
) -> dict[str, Array]:
    """The trees from number `first` on, their out-of-bag sums, and their sum on `held`."""
    count = min(_TREES_PER_CHECKPOINT, recipe.forest.trees - first)
    seed = int(np.random.SeedSequence([recipe.seed, first]).generate_state(1)[0])
    forest = RandomForestRegressor(
        count, min_samples_leaf=recipe.forest.min_leaf, n_jobs=-1, random_state=seed
    ).fit(inputs, labels)
    out_of_bag = np.zeros((2, len(labels)))
    for tree, drawn in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        unseen = np.bincount(drawn, minlength=len(labels)) == 0
        out_of_bag += unseen * tree.predict(inputs), unseen
    on_held = sum(tree.predict(held) for tree in forest.estimators_)
    return {**tree_graph.of_forest(forest)._asdict(), "out_of_bag": out_of_bag, "held": on_held}


def _graph(forest: Trees, uncertainty: Trees, inputs: int) -> ModelProto:
    nodes = [
        tree_graph.ensemble_node(forest, 1 / len(forest.roots), "wide", "mean"),
        tree_graph.ensemble_node(uncertainty, 0.5, "wide", "log_error"),
        helper.make_node("Clip", ["mean", "zero", "one"], ["ratio"]),
        helper.make_node("Exp", ["log_error"], ["error"]),
        helper.make_node("Concat", ["ratio", "error"], ["found"], axis=1),
    ]
    return tree_graph.model_of(nodes, {"zero": 0.0, "one": 1.0}, inputs, 2)


def train(recipe: ForestRecipe, data: TrainingData, checkpoints: Checkpoints) -> Trained:
    names, labels = FEATURE_SETS[recipe.forest.features], data.train.ratios["LL"].astype(float)
    if recipe.forest.trees * len(labels) / recipe.forest.min_leaf > _MOST_NODES:
        raise ConfigError(
            f"{recipe.forest.trees} trees on {len(labels)} events would not fit in an ONNX file. "
            "Lower events or forest.trees, or raise forest.min_leaf."
        )
    inputs, held = (part.features().matrix(names) for part in (data.train, data.validation))
    groups, out_of_bag, on_held = [], np.zeros((2, len(labels))), np.zeros(len(held))
    firsts = range(0, recipe.forest.trees, _TREES_PER_CHECKPOINT)
    for first in tracked(firsts, "Growing trees"):
        name = f"trees-{first}.npz"
        if not checkpoints.path(name).exists():
            with checkpoints.writing(name) as path:
                np.savez(path, allow_pickle=False, **_grow(recipe, first, inputs, labels, held))
        with np.load(checkpoints.path(name)) as saved:
            groups.append(Trees(*(saved[field] for field in Trees._fields)))
            out_of_bag += saved["out_of_bag"]
            on_held += saved["held"]

    total, votes = out_of_bag[:, unseen := out_of_bag[1] > 0]
    squared = np.square(labels[unseen] - (total / votes).clip(0, 1)) + 1e-12
    residuals = lightgbm.Dataset(inputs[unseen].astype(float), squared, params={"verbose": -1})
    booster = lightgbm.train({**_BOOSTING, "seed": recipe.seed}, residuals, num_boost_round=100)
    ratio = (on_held / recipe.forest.trees).clip(0, 1)
    error = np.sqrt(booster.predict(held.astype(float)))

    forest = tree_graph.joined(groups)
    card = data.card(recipe, names, ["LL", "LL_error"], ratio, len(forest.left))
    residual = np.abs(ratio - data.validation.ratios["LL"])
    accuracy = card.accuracy | {
        "validation_rms_over_error": float(np.linalg.norm(residual) / np.linalg.norm(error)),
        "validation_within_error": float(np.mean(residual < error)),
    }
    return Trained(
        card.model_copy(update={"accuracy": accuracy}),
        accuracy["validation_loss"],
        lambda: _graph(forest, tree_graph.of_booster(booster), len(names)),
        held,
        np.column_stack([ratio, error]),
    )
