"""Decision trees from scikit-learn, LightGBM and XGBoost, as ONNX `TreeEnsemble` nodes.

The usual converters loop over nodes in Python, and a forest of the paper's size has 20 million.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from coffea_pol.core.arrays import Array
from coffea_pol.learning.export import OPSET

_LESS_OR_EQUAL, _SUM = 0, 1


class Trees(NamedTuple):
    """One row for each node. A leaf has `left` −1. An event goes left if feature ≤ threshold."""

    roots: Array
    left: Array
    right: Array
    feature: Array
    threshold: Array
    value: Array


def joined(parts: Sequence[Trees]) -> Trees:
    starts = np.cumsum([0, *(len(part.left) for part in parts)])
    moved = [
        part._replace(
            roots=part.roots + start,
            left=np.where(part.left < 0, -1, part.left + start),
            right=part.right + start,
        )
        for part, start in zip(parts, starts, strict=False)
    ]
    return Trees(*map(np.concatenate, zip(*moved, strict=True)))


def of_forest(forest: Any) -> Trees:
    trees = (estimator.tree_ for estimator in forest.estimators_)
    root = np.zeros(1, int)
    return joined(
        [
            Trees(root, t.children_left, t.children_right, t.feature, t.threshold, t.value.ravel())
            for t in trees
        ]
    )


def of_booster(booster: Any) -> Trees:
    table = booster.trees_to_dataframe().set_index("node_index")
    features = {name: number for number, name in enumerate(booster.feature_name())}
    return Trees(
        np.flatnonzero(table.parent_index.isna()),
        table.index.get_indexer(table.left_child),
        table.index.get_indexer(table.right_child),
        table.split_feature.map(features).fillna(0).to_numpy(int),
        table.threshold.to_numpy(float),
        table.value.to_numpy(float),
    )


def of_xgboost(booster: Any) -> Trees:
    """XGBoost goes left below its float32 threshold, and keeps a leaf's value in that place."""
    model, parts = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"], []
    for tree in model["trees"]:
        left, right = np.array([tree["left_children"], tree["right_children"]])
        feature, values = np.array(tree["split_indices"]), np.array(tree["split_conditions"], "f4")
        below = np.nextafter(values, -np.inf)
        parts.append(Trees(np.zeros(1, int), left, right, feature, below, values))
    return joined(parts)


def _with_stumps(trees: Trees) -> Trees:
    """ONNX cannot hold a tree that is one leaf, so that gets a split with it on both sides."""
    lone = trees.left[trees.roots] < 0
    leaves, roots = trees.roots[lone], trees.roots.copy()
    roots[lone] = len(trees.left) + np.arange(len(leaves))
    added = leaves, leaves, 0 * leaves, 0 * leaves, 0 * leaves
    return Trees(roots, *(np.concatenate(pair) for pair in zip(trees[1:], added, strict=True)))


def ensemble_node(trees: Trees, scale: float, source: str, target: str) -> NodeProto:
    """`scale` times the sum over the trees. `source` is float64, like the thresholds."""
    trees = _with_stumps(trees)
    leaf = trees.left < 0
    number = np.where(leaf, np.cumsum(leaf), np.cumsum(~leaf)) - 1
    left, right = trees.left[~leaf], trees.right[~leaf]
    node = helper.make_node(
        "TreeEnsemble",
        [source],
        [target],
        domain="ai.onnx.ml",
        n_targets=1,
        aggregate_function=_SUM,
        nodes_modes=numpy_helper.from_array(np.full(len(left), _LESS_OR_EQUAL, np.uint8)),
        nodes_splits=numpy_helper.from_array(trees.threshold[~leaf].astype(float)),
        leaf_weights=numpy_helper.from_array(scale * trees.value[leaf].astype(float)),
    )
    lists = {
        "tree_roots": number[trees.roots],
        "nodes_featureids": trees.feature[~leaf],
        "nodes_truenodeids": number[left],
        "nodes_trueleafs": leaf[left],
        "nodes_falsenodeids": number[right],
        "nodes_falseleafs": leaf[right],
        "leaf_targetids": np.zeros(leaf.sum()),
    }
    for name, values in lists.items():
        attribute = node.attribute.add(name=name)
        attribute.type = attribute.INTS
        attribute.ints.extend(values.astype(int).tolist())
    return node


def model_of(
    nodes: Sequence[NodeProto], constants: Mapping[str, Any], inputs: int, outputs: int
) -> ModelProto:
    """`nodes` make `found` from `wide`, both in float64."""
    graph = helper.make_graph(
        [
            helper.make_node("Cast", ["features"], ["wide"], to=TensorProto.DOUBLE),
            *nodes,
            helper.make_node("Cast", ["found"], ["outputs"], to=TensorProto.FLOAT),
        ],
        "forest",
        [helper.make_tensor_value_info("features", TensorProto.FLOAT, ["events", inputs])],
        [helper.make_tensor_value_info("outputs", TensorProto.FLOAT, ["events", outputs])],
        [numpy_helper.from_array(np.array(value), name) for name, value in constants.items()],
    )
    versions = [helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", 5)]
    return helper.make_model(graph, opset_imports=versions, ir_version=10)
