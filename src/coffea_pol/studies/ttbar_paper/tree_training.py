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
from coffea_pol.learning.export import Trained
from coffea_pol.learning.trainer import History
from coffea_pol.learning.tree_graph import Trees
from coffea_pol.studies.ttbar_paper.networks import MARGIN
from coffea_pol.ttbar.model_inputs.features import of_both
from coffea_pol.ttbar.scores import RAW, TASK, probability
from coffea_pol.ttbar.training.data import PAPER_INPUTS, PartonEvents, observed, pairing_card
from coffea_pol.ttbar.training.performance import Choices
from coffea_pol.ttbar.training.recipes import PairingTreesRecipe

# Rounds without a better validation loss, before boosting stops.
_PATIENCE = 20


class _Fitted(NamedTuple):
    """The trees' sum, times `scale` and through the ONNX operator `link`, is `predict`."""

    trees: Trees
    scale: float
    link: str
    predict: Callable[[Array], Array]
    history: History


def _labels(rows: Array) -> Array:
    """Rows alternate: an event's true pairing, and then its other one."""
    return 1 - np.arange(len(rows)) % 2


def _forest(recipe: PairingTreesRecipe, rows: Array, held: Array) -> _Fitted:
    """On labels of 0 and 1, squared error splits as the Gini index does."""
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
    return _Fitted(tree_graph.of_forest(forest), 1 / shape.count, "Identity", forest.predict, {})


def _boosted(recipe: PairingTreesRecipe, rows: Array, held: Array) -> _Fitted:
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
    training, validation = (xgboost.DMatrix(part, _labels(part)) for part in (rows, held))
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
    history = {"validation": losses["validation"]["logloss"]}
    return _Fitted(tree_graph.of_xgboost(booster), 1, "Sigmoid", booster.inplace_predict, history)


def _graph(fitted: _Fitted, width: int) -> ModelProto:
    nodes = [
        helper.make_node("Reshape", ["wide", "one_pairing"], ["rows"]),
        tree_graph.ensemble_node(fitted.trees, fitted.scale, "rows", "sum"),
        helper.make_node(fitted.link, ["sum"], ["scores"]),
        helper.make_node("Reshape", ["scores", "two"], ["raw"]),
        helper.make_node("MatMul", ["raw", "difference"], ["lead"]),
        helper.make_node("Add", ["one", "lead"], ["for"]),
        helper.make_node("Sub", ["one", "lead"], ["against"]),
        helper.make_node("Div", ["for", "against"], ["odds"]),
        helper.make_node("Log", ["odds"], ["logit"]),
        helper.make_node("Concat", ["logit", "raw"], ["found"], axis=1),
    ]
    shapes = {"one_pairing": [-1, width], "two": [-1, 2]}
    constants = {**shapes, "difference": [[1.0], [-1.0]], "one": 1 + MARGIN}
    return tree_graph.model_of(nodes, constants, 2 * width, 1 + len(RAW))


def train(recipe: PairingTreesRecipe, table: PartonEvents, checkpoints: Checkpoints) -> Trained:
    names, splits = PAPER_INPUTS[recipe.inputs], table.paper_split(recipe)
    rng = np.random.default_rng(recipe.seed)
    seen = (
        observed(table.momenta[s], table.lepton_ids[s], recipe.smear, None, rng) for s in splits
    )
    rows, held = (part.matrix(of_both(names)).reshape(-1, len(names)) for part in seen)
    fitted = (_forest if recipe.architecture == "forest" else _boosted)(recipe, rows, held)
    raw = fitted.predict(held).astype(float).reshape(-1, 2)
    logit = 2 * np.arctanh(np.subtract(*raw.T) / (1 + MARGIN))
    card = pairing_card(
        recipe,
        of_both(names),
        (*TASK.outputs, *RAW),
        data=table.describe(*splits),
        parameters=len(fitted.trees.left),
        history=fitted.history,
        accuracy=Choices.of_scores(probability(logit)).card_figures(),
    )
    loss, outputs = np.logaddexp(0, -logit).mean(), np.column_stack([logit, raw])
    inputs = held.reshape(len(raw), -1)
    return Trained(card, loss, lambda: _graph(fitted, len(names)), inputs, outputs)
