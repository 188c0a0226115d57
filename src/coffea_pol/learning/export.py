"""A torch module and its card, as one ONNX file."""

import logging
import warnings

import torch
from onnxscript import ir

from coffea_pol.inference.card import CARD_KEY, Card

_OPSET = 18
_IR_VERSION = 8


def to_onnx(module: torch.nn.Module, card: Card) -> bytes:
    # The exporter reports on optional packages and on its own deprecations.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            (torch.ones(7, len(card.inputs)),),
            input_names=["features"],
            output_names=["outputs"],
            dynamic_shapes=({0: "events"},),
            opset_version=_OPSET,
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
    model.metadata_props.add(key=CARD_KEY, value=card.model_dump_json())
    return model.SerializeToString()
