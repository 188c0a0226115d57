"""A trained model and its card, as one ONNX file."""

import base64
import functools
import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from onnx import ModelProto
from onnxscript import ir
from torch import Tensor

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ModelError
from coffea_pol.inference.card import CARD_KEY, Card
from coffea_pol.inference.model import FOLD_KEY, PART_KEY, Model

OPSET = 18
_IR_VERSION = 8
_CHECKED_EVENTS = 8192
_BLOCK_EVENTS = 4096


@dataclass(frozen=True, kw_only=True)
class TrainedModel:
    """What a trainer returns.

    Attributes:
        card: The model's card.
        loss: The validation loss, by which a search ranks its trials.
        graph: Makes the ONNX graph. That is slow, so a search calls it only for the best trial.
        inputs: The validation events, (events, the card's inputs).
        outputs: The model's own results for them, against which the graph is checked.
        parts: The files of further networks, by name, which the model's file will carry.
        later_folds: Likewise, the files of the models of all folds but the first.
    """

    card: Card
    loss: float
    graph: Callable[[], ModelProto]
    inputs: Array
    outputs: Array
    parts: Mapping[str, bytes] = field(default_factory=dict)
    later_folds: Sequence[bytes] = ()

    @classmethod
    def of_network(
        cls, network: torch.nn.Module, card: Card, loss: float, inputs: Array, outputs: Array
    ) -> Self:
        """Describe a model that is one network, which takes the card's inputs."""
        graph = functools.partial(network_graph, network, card)
        return cls(card=card, loss=loss, graph=graph, inputs=inputs, outputs=outputs)

    def to_onnx(self) -> tuple[Card, bytes]:
        """Export the model, and return its card and the file's content.

        The card gains the largest difference between the file and the trained model.
        """
        graph = self.graph()
        differences = self._differences_from(graph)
        sizes = np.maximum(np.abs(self.outputs[: len(differences)]), 1)
        if not np.median(differences / sizes) < 1e-5:
            raise ModelError("the ONNX graph does not give the trained model's results")
        accuracy = {**self.card.accuracy, "onnx_largest_difference": float(differences.max())}
        card = self.card.model_copy(update={"accuracy": accuracy})
        graph.metadata_props.add(key=CARD_KEY, value=card.model_dump_json())
        carried = {PART_KEY.format(name): part for name, part in self.parts.items()}
        carried |= {FOLD_KEY.format(i): fold for i, fold in enumerate(self.later_folds, 1)}
        for key, content in carried.items():
            graph.metadata_props.add(key=key, value=base64.b64encode(content).decode())
        return card, graph.SerializeToString()

    def _differences_from(self, graph: ModelProto) -> Array:
        """Run the graph as scoring would, and compare it with the trained model's outputs."""
        inputs = self.inputs[:_CHECKED_EVENTS]
        features = dict(zip(self.card.inputs, inputs.T, strict=True))
        exported = Model.of(self.card, graph.SerializeToString())
        outputs = exported(features, np.ones(len(inputs), bool))
        return np.abs(np.column_stack(list(outputs.values())) - self.outputs[: len(inputs)])


@torch.no_grad()
def in_blocks(network: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    """Run a network on more events than its layers' memory could take at once."""
    return torch.cat([network(block) for block in inputs.split(_BLOCK_EVENTS)])


def network_graph(module: torch.nn.Module, card: Card) -> ModelProto:
    """Export a network as a graph that takes the card's inputs, for any number of events."""
    # The exporter reports on optional packages and on its own deprecations.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            (torch.ones(7, len(card.inputs)),),
            input_names=["features"],
            output_names=["outputs"],
            dynamic_shapes=({0: "events"},),
            opset_version=OPSET,
            verbose=False,
        )
    model = ir.to_proto(program.model)
    model.ir_version = _IR_VERSION
    # The exporter's notes hold stack traces, and so the paths of whoever trained the model.
    graph = model.graph
    parts = (*graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer)
    for part in (model, graph, *parts):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    return model
