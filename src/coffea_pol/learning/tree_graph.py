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

# ONNX's codes for a node's comparison, and for how the trees are combined.
_LESS_OR_EQUAL = 0
_SUM = 1
# The float64 tensors between which the nodes of `graph_of_nodes` work.
GRAPH_INPUT = "wide"
GRAPH_OUTPUT = "found"


class TreeNodes(NamedTuple):
    """Trees as a table with one row for each node, and the rows of their `roots`.

    An event goes `left` if its `feature` ≤ `threshold`. A leaf has `left` −1, and a `value`.
    """

    roots: Array
    left: Array
    right: Array
    feature: Array
    threshold: Array
    value: Array


def joined(parts: Sequence[TreeNodes]) -> TreeNodes:
    """Put several tables of trees into one."""
    renumbered = []
    first_row = 0
    for part in parts:
        left = np.where(part.left < 0, -1, part.left + first_row)
        right = part.right + first_row
        renumbered.append(part._replace(roots=part.roots + first_row, left=left, right=right))
        first_row += len(part.left)
    columns = zip(*renumbered, strict=True)
    return TreeNodes(*map(np.concatenate, columns))


def of_sklearn(forest: Any) -> TreeNodes:
    """Read the trees of a scikit-learn forest."""
    trees = []
    for estimator in forest.estimators_:
        tree = estimator.tree_
        nodes = TreeNodes(
            roots=np.zeros(1, int),
            left=tree.children_left,
            right=tree.children_right,
            feature=tree.feature,
            threshold=tree.threshold,
            value=tree.value.ravel(),
        )
        trees.append(nodes)
    return joined(trees)


def of_lightgbm(booster: Any) -> TreeNodes:
    """Read the trees of a LightGBM booster."""
    table = booster.trees_to_dataframe().set_index("node_index")
    feature_numbers = {name: number for number, name in enumerate(booster.feature_name())}
    return TreeNodes(
        roots=np.flatnonzero(table.parent_index.isna()),
        left=table.index.get_indexer(table.left_child),
        right=table.index.get_indexer(table.right_child),
        feature=table.split_feature.map(feature_numbers).fillna(0).to_numpy(int),
        threshold=table.threshold.to_numpy(float),
        value=table.value.to_numpy(float),
    )


def of_xgboost(booster: Any) -> TreeNodes:
    """Read the trees of an XGBoost booster.

    XGBoost goes left strictly below its float32 threshold, and keeps a leaf's value in that place.
    """
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    trees = []
    for tree in model["trees"]:
        conditions = np.array(tree["split_conditions"], np.float32)
        nodes = TreeNodes(
            roots=np.zeros(1, int),
            left=np.array(tree["left_children"]),
            right=np.array(tree["right_children"]),
            feature=np.array(tree["split_indices"]),
            threshold=np.nextafter(conditions, -np.inf),
            value=conditions,
        )
        trees.append(nodes)
    return joined(trees)


def _with_stumps(trees: TreeNodes) -> TreeNodes:
    """Give each tree that is one leaf a split with it on both sides, since ONNX needs a split."""
    is_lone_leaf = trees.left[trees.roots] < 0
    leaves = trees.roots[is_lone_leaf]
    roots = trees.roots.copy()
    roots[is_lone_leaf] = len(trees.left) + np.arange(len(leaves))
    zeros = np.zeros_like(leaves)
    return TreeNodes(
        roots=roots,
        left=np.append(trees.left, leaves),
        right=np.append(trees.right, leaves),
        feature=np.append(trees.feature, zeros),
        threshold=np.append(trees.threshold, zeros),
        value=np.append(trees.value, zeros),
    )


def ensemble_node(trees: TreeNodes, scale: float, source: str, target: str) -> NodeProto:
    """Make the node that gives `scale` times the sum over the trees, from a float64 `source`."""
    trees = _with_stumps(trees)
    leaf = trees.left < 0
    # ONNX numbers the leaves and the splits separately.
    number = np.where(leaf, np.cumsum(leaf), np.cumsum(~leaf)) - 1
    left = trees.left[~leaf]
    right = trees.right[~leaf]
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


def graph_of_nodes(
    nodes: Sequence[NodeProto], constants: Mapping[str, Any], inputs: int, outputs: int
) -> ModelProto:
    """Make a model of nodes that compute GRAPH_OUTPUT from GRAPH_INPUT."""
    graph = helper.make_graph(
        [
            helper.make_node("Cast", ["features"], [GRAPH_INPUT], to=TensorProto.DOUBLE),
            *nodes,
            helper.make_node("Cast", [GRAPH_OUTPUT], ["outputs"], to=TensorProto.FLOAT),
        ],
        "forest",
        [helper.make_tensor_value_info("features", TensorProto.FLOAT, ["events", inputs])],
        [helper.make_tensor_value_info("outputs", TensorProto.FLOAT, ["events", outputs])],
        [numpy_helper.from_array(np.array(value), name) for name, value in constants.items()],
    )
    versions = [helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", 5)]
    return helper.make_model(graph, opset_imports=versions, ir_version=10)
