"""The tt̄ paper's random forest and boosted trees (its Section III.1)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import xgboost
from onnx import ModelProto, helper
from sklearn.ensemble import RandomForestRegressor

from coffea_pol.core.arrays import Array
from coffea_pol.learning import tree_graph
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.export import TrainedModel
from coffea_pol.learning.trainer import History
from coffea_pol.learning.tree_graph import GRAPH_INPUT, GRAPH_OUTPUT, TreeNodes
from coffea_pol.studies.ttbar_paper.networks import SCORE_MARGIN
from coffea_pol.studies.ttbar_paper.recipes import PairingTreesRecipe
from coffea_pol.ttbar.model_inputs.features import of_both
from coffea_pol.ttbar.scores import RAW, TASK, probability
from coffea_pol.ttbar.training.data import PartonTable, observed, pairing_card
from coffea_pol.ttbar.training.performance import Choices

# Rounds without a better validation loss, before boosting stops.
_PATIENCE = 20


class _FittedTrees(NamedTuple):
    """A fitted ensemble. Its sum, times `scale` and through the operator `link`, is `predict`."""

    trees: TreeNodes
    scale: float
    link: str
    predict: Callable[[Array], Array]
    history: History


def _labels(rows: Array) -> Array:
    """Label the rows, which alternate: an event's true pairing, and then its other one."""
    return 1 - np.arange(len(rows)) % 2


def _fit_forest(recipe: PairingTreesRecipe, rows: Array) -> _FittedTrees:
    """Fit a random forest. On labels of 0 and 1, squared error splits as the Gini index does."""
    shape = recipe.trees
    forest = RandomForestRegressor(
        shape.count,
        max_depth=shape.depth,
        max_features="sqrt",
        max_samples=max(round(shape.row_share * len(rows)), 1),
        min_samples_leaf=max(round(shape.leaf_share * shape.row_share * len(rows)), 1),
        n_jobs=torch.get_num_threads(),
        random_state=recipe.seed,
    ).fit(rows, _labels(rows))
    forest.set_params(n_jobs=1)  # threads would add the trees in a changing order
    return _FittedTrees(
        trees=tree_graph.of_sklearn(forest),
        scale=1 / shape.count,
        link="Identity",
        predict=forest.predict,
        history={},
    )


def _fit_boosted(recipe: PairingTreesRecipe, rows: Array, validation_rows: Array) -> _FittedTrees:
    """Fit boosted trees, and keep them up to the round with the best validation loss."""
    shape = recipe.trees
    settings = {
        "objective": "binary:logistic",
        "base_score": 0.5,
        "max_depth": shape.depth or 0,
        "learning_rate": shape.learning_rate,
        "subsample": shape.row_share,
        # A row weighs at most 1/4 in this sum.
        "min_child_weight": shape.leaf_share * shape.row_share * len(rows) / 4,
        "seed": recipe.seed,
    }
    training = xgboost.DMatrix(rows, _labels(rows))
    validation = xgboost.DMatrix(validation_rows, _labels(validation_rows))
    losses: dict[str, History] = {}
    booster = xgboost.train(
        settings,
        training,
        shape.count,
        evals=[(validation, "validation")],
        evals_result=losses,
        early_stopping_rounds=_PATIENCE,
        verbose_eval=False,
    )
    booster = booster[: booster.best_iteration + 1]
    return _FittedTrees(
        trees=tree_graph.of_xgboost(booster),
        scale=1,
        link="Sigmoid",
        predict=booster.inplace_predict,
        history={"validation": losses["validation"]["logloss"]},
    )


def _graph(fitted: _FittedTrees, width: int) -> ModelProto:
    """Make the graph that gives the logit of P = (f(a) + 1 − f(b)) / 2, then f(a) and f(b)."""
    nodes = [
        helper.make_node("Reshape", [GRAPH_INPUT, "one_pairing"], ["rows"]),
        tree_graph.ensemble_node(fitted.trees, fitted.scale, "rows", "sum"),
        helper.make_node(fitted.link, ["sum"], ["scores"]),
        helper.make_node("Reshape", ["scores", "two"], ["raw"]),
        helper.make_node("MatMul", ["raw", "difference"], ["lead"]),
        helper.make_node("Add", ["one", "lead"], ["for"]),
        helper.make_node("Sub", ["one", "lead"], ["against"]),
        helper.make_node("Div", ["for", "against"], ["odds"]),
        helper.make_node("Log", ["odds"], ["logit"]),
        helper.make_node("Concat", ["logit", "raw"], [GRAPH_OUTPUT], axis=1),
    ]
    shapes = {"one_pairing": [-1, width], "two": [-1, 2]}
    constants = {**shapes, "difference": [[1.0], [-1.0]], "one": 1 + SCORE_MARGIN}
    return tree_graph.graph_of_nodes(nodes, constants, inputs=2 * width, outputs=1 + len(RAW))


def train(recipe: PairingTreesRecipe, table: PartonTable, checkpoints: Checkpoints) -> TrainedModel:
    """Fit the trees to both pairings of each event of a parton table."""
    features = recipe.features()
    rng = np.random.default_rng(recipe.seed)

    def pairings_of(rows: Array) -> Array:
        events = observed(table.momenta[rows], table.lepton_ids[rows], rng, smear=recipe.smear)
        return events.matrix(of_both(features)).reshape(-1, len(features))

    training_rows, validation_rows = recipe.split(table)
    training = pairings_of(training_rows)
    validation = pairings_of(validation_rows)
    if recipe.architecture == "forest":
        fitted = _fit_forest(recipe, training)
    else:
        fitted = _fit_boosted(recipe, training, validation)
    raw = fitted.predict(validation).astype(float).reshape(-1, 2)
    logit = 2 * np.arctanh((raw[:, 0] - raw[:, 1]) / (1 + SCORE_MARGIN))
    card = pairing_card(
        recipe,
        inputs=of_both(features),
        outputs=(*TASK.outputs, *RAW),
        data=table.describe(training_rows, validation_rows),
        parameters=len(fitted.trees.left),
        history=fitted.history,
        accuracy=Choices.of_scores(probability(logit)).card_figures(),
    )
    return TrainedModel(
        card=card,
        loss=np.logaddexp(0, -logit).mean(),
        graph=lambda: _graph(fitted, len(features)),
        inputs=validation.reshape(len(raw), -1),
        outputs=np.column_stack([logit, raw]),
    )
