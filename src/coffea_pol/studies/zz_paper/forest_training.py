"""The ZZ paper's random forest, with its LightGBM uncertainty (Section 3.4)."""

from typing import NamedTuple

import lightgbm
import numpy as np
from onnx import ModelProto, helper
from sklearn.ensemble import RandomForestRegressor

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.core.progress import tracked
from coffea_pol.learning import tree_graph
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.export import TrainedModel
from coffea_pol.learning.tree_graph import GRAPH_INPUT, GRAPH_OUTPUT, TreeNodes
from coffea_pol.studies.zz_paper.recipes import RatioForestRecipe
from coffea_pol.zz.observables import FEATURE_SETS
from coffea_pol.zz.training.data import LabelledSplits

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


class _GrownTrees(NamedTuple):
    """Trees, with the sums of their predictions.

    Attributes:
        nodes: The trees.
        out_of_bag: For each training event, the sum over the trees that did not see it, and
            their number: (2, events).
        validation_sum: For each validation event, the sum over all the trees.
    """

    nodes: TreeNodes
    out_of_bag: Array
    validation_sum: Array


def _grow_group(
    recipe: RatioForestRecipe, first: int, inputs: Array, labels: Array, validation: Array
) -> dict[str, Array]:
    """Grow the trees of one checkpoint, from number `first` on, and return what it holds."""
    count = min(_TREES_PER_CHECKPOINT, recipe.forest.trees - first)
    seed = int(np.random.SeedSequence([recipe.seed, first]).generate_state(1)[0])
    forest = RandomForestRegressor(
        count, min_samples_leaf=recipe.forest.min_leaf, n_jobs=-1, random_state=seed
    ).fit(inputs, labels)
    out_of_bag = np.zeros((2, len(labels)))
    for tree, drawn in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        unseen = np.bincount(drawn, minlength=len(labels)) == 0
        out_of_bag[0] += unseen * tree.predict(inputs)
        out_of_bag[1] += unseen
    validation_sum = sum(tree.predict(validation) for tree in forest.estimators_)
    nodes = tree_graph.of_sklearn(forest)
    return {**nodes._asdict(), "out_of_bag": out_of_bag, "held": validation_sum}


def _grow_forest(
    recipe: RatioForestRecipe,
    inputs: Array,
    labels: Array,
    validation: Array,
    checkpoints: Checkpoints,
) -> _GrownTrees:
    """Grow the trees that no checkpoint holds yet, and join them all."""
    groups = []
    out_of_bag = np.zeros((2, len(labels)))
    validation_sum = np.zeros(len(validation))
    for first in tracked(range(0, recipe.forest.trees, _TREES_PER_CHECKPOINT), "Growing trees"):
        name = f"trees-{first}.npz"
        if not checkpoints.path(name).exists():
            group = _grow_group(recipe, first, inputs, labels, validation)
            with checkpoints.writing(name) as path:
                np.savez(path, allow_pickle=False, **group)
        with np.load(checkpoints.path(name)) as saved:
            groups.append(TreeNodes(**{field: saved[field] for field in TreeNodes._fields}))
            out_of_bag += saved["out_of_bag"]
            validation_sum += saved["held"]
    return _GrownTrees(tree_graph.joined(groups), out_of_bag, validation_sum)


def _fit_variance(inputs: Array, labels: Array, out_of_bag: Array, seed: int) -> lightgbm.Booster:
    """Fit the squared out-of-bag residuals of the forest."""
    has_votes = out_of_bag[1] > 0
    summed, votes = out_of_bag[:, has_votes]
    predicted = (summed / votes).clip(0, 1)
    squared = np.square(labels[has_votes] - predicted) + 1e-12
    residuals = lightgbm.Dataset(inputs[has_votes].astype(float), squared, params={"verbose": -1})
    return lightgbm.train({**_BOOSTING, "seed": seed}, residuals, num_boost_round=100)


def _graph(forest: TreeNodes, log_variance: TreeNodes, inputs: int) -> ModelProto:
    """Make the graph that gives the forest's clipped mean, and the root of the variance."""
    nodes = [
        tree_graph.ensemble_node(forest, 1 / len(forest.roots), GRAPH_INPUT, "mean"),
        tree_graph.ensemble_node(log_variance, 0.5, GRAPH_INPUT, "log_error"),
        helper.make_node("Clip", ["mean", "zero", "one"], ["ratio"]),
        helper.make_node("Exp", ["log_error"], ["error"]),
        helper.make_node("Concat", ["ratio", "error"], [GRAPH_OUTPUT], axis=1),
    ]
    return tree_graph.graph_of_nodes(nodes, {"zero": 0.0, "one": 1.0}, inputs=inputs, outputs=2)


def train(
    recipe: RatioForestRecipe, data: LabelledSplits, checkpoints: Checkpoints
) -> TrainedModel:
    """Fit the forest to r_LL, and LightGBM to its scatter."""
    labels = data.train.ratios["LL"].astype(float)
    if recipe.forest.trees * len(labels) / recipe.forest.min_leaf > _MOST_NODES:
        raise ConfigError(
            f"{recipe.forest.trees} trees on {len(labels)} events would not fit in an ONNX file. "
            "Lower events or forest.trees, or raise forest.min_leaf."
        )
    names = FEATURE_SETS[recipe.forest.features]
    inputs = data.train.features().matrix(names)
    validation = data.validation.features().matrix(names)
    forest = _grow_forest(recipe, inputs, labels, validation, checkpoints)
    variance = _fit_variance(inputs, labels, forest.out_of_bag, recipe.seed)
    ratio = (forest.validation_sum / recipe.forest.trees).clip(0, 1)
    error = np.sqrt(variance.predict(validation.astype(float)))

    card = data.card(
        recipe,
        inputs=names,
        outputs=["LL", "LL_error"],
        fitted_ll=ratio,
        parameters=len(forest.nodes.left),
    )
    residual = np.abs(ratio - data.validation.ratios["LL"])
    accuracy = card.accuracy | {
        "validation_rms_over_error": float(np.linalg.norm(residual) / np.linalg.norm(error)),
        "validation_within_error": float(np.mean(residual < error)),
    }
    return TrainedModel(
        card=card.model_copy(update={"accuracy": accuracy}),
        loss=accuracy["validation_loss"],
        graph=lambda: _graph(forest.nodes, tree_graph.of_lightgbm(variance), len(names)),
        inputs=validation,
        outputs=np.column_stack([ratio, error]),
    )
