"""Loading and running ONNX models. The only module that imports onnxruntime."""

import functools
import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Self

import numpy as np
import onnxruntime

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ModelError
from coffea_pol.core.limits import MODEL_BYTES
from coffea_pol.inference.card import Card, read_card

# Every call has this many rows. The layers then stay in the processor's cache, and an event's
# result does not depend, even in its last bit, on how the events were chunked.
_BLOCK = 4096
# Our graphs put the events on the last axis, along which onnxruntime vectorises. These undo that.
_SLOWING = ("TransposeOptimizer", "TransposeOptimizer_CPUExecutionProvider")


@dataclass(frozen=True)
class Task:
    """What an analysis offers to its models and needs from them."""

    name: str
    frame: str
    features: Collection[str]
    outputs: tuple[str, ...]
    optional_outputs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Model:
    """Holds the file's bytes, so that it can travel to a worker that cannot see the file."""

    card: Card
    sha256: str
    content: bytes = field(repr=False)

    @classmethod
    def of(cls, card: Card, content: bytes) -> Self:
        return cls(card, hashlib.sha256(content).hexdigest(), content)

    def provenance(self) -> dict[str, str]:
        return {"name": self.card.name, "sha256": self.sha256}

    def covers(self, features: Mapping[str, Array]) -> Array:
        """Which events have finite inputs and lie in the card's range."""
        inside = [np.isfinite(features[name]) for name in self.card.inputs]
        for name, (low, high) in self.card.valid_range.items():
            inside += [features[name] >= low, features[name] <= high]
        return functools.reduce(np.logical_and, inside)

    def describe_range(self, features: Mapping[str, Array] | None = None) -> str:
        """Say what the model covers: along the features that these events exceed, or along all."""
        ranges = [
            f"{name} from {low:.5g} to {high:.5g}"
            for name, (low, high) in self.card.valid_range.items()
            if features is None or ((features[name] < low) | (features[name] > high)).any()
        ]
        if not ranges:
            return f"the model {self.card.name} gives no finite value"
        return f"the model {self.card.name} covers only {' and '.join(ranges)}"

    def __call__(self, features: Mapping[str, Array], chosen: Array) -> dict[str, Array]:
        """The outputs for the events where `chosen` is true."""
        rows = np.flatnonzero(chosen)
        columns = [features[name] for name in self.card.inputs]
        session = _session(self.content)
        input_name = session.get_inputs()[0].name
        inputs = np.empty((len(columns), _BLOCK), np.float32)
        outputs = np.empty((len(self.card.outputs), len(rows)), np.float32)
        for start in range(0, len(rows), _BLOCK):
            block = rows[start : start + _BLOCK]
            count, first = len(block), block[0]
            taken = slice(first, first + count) if block[-1] - first < count else block
            for target, column in zip(inputs, columns, strict=True):
                target[:count] = column[taken]
            inputs[:, count:] = inputs[:, :1]
            found = session.run(None, {input_name: np.ascontiguousarray(inputs.T)})[0]
            outputs[:, start : start + count] = found[:count].T
        return dict(zip(self.card.outputs, outputs, strict=True))


@functools.lru_cache(maxsize=16)
def _session(content: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(
        content, options, providers=["CPUExecutionProvider"], disabled_optimizers=_SLOWING
    )


def _read(name: str, task: Task) -> bytes:
    folder = resources.files(f"coffea_pol.{task.name}") / "models"
    shipped = {file.name.removesuffix(".onnx"): file for file in folder.iterdir()}
    try:
        if name not in shipped and Path(name).stat().st_size > MODEL_BYTES:
            raise ModelError(f"{name}: is larger than an ONNX model can be")
        return shipped.get(name, Path(name)).read_bytes()
    except OSError as error:
        raise ModelError(
            f"{name}: not a shipped {task.name} model ({', '.join(sorted(shipped))}), "
            f"and not a readable file ({error.strerror})"
        ) from None


def load_model(name: str | Path, task: Task) -> Model:
    """A shipped model by its name, or any model by its path, checked against the task."""
    content = _read(str(name), task)
    try:
        session = _session(content)
    except Exception as error:  # onnxruntime's errors have no narrower common base
        raise ModelError(f"{name}: not an ONNX model that can be run ({error})") from None
    card = read_card(session.get_modelmeta().custom_metadata_map, str(name))
    if card.task != task.name:
        raise ModelError(f"{name}: this is a {card.task} model, and a {task.name} model is needed")
    if card.frame != task.frame:
        raise ModelError(f"{name}: made for the frame {card.frame!r}, not {task.frame!r}")
    if unknown := sorted({*card.inputs, *card.valid_range} - set(task.features)):
        raise ModelError(f"{name}: needs features that {task.name} lacks: {', '.join(unknown)}")
    if not {*task.outputs} <= {*card.outputs} <= {*task.outputs, *task.optional_outputs}:
        raise ModelError(f"{name}: gives {list(card.outputs)}, not {list(task.outputs)}")
    ports = session.get_inputs() + session.get_outputs()
    if [port.shape[1:] for port in ports] != [[len(card.inputs)], [len(card.outputs)]]:
        raise ModelError(f"{name}: its graph does not have the inputs and outputs on its card")
    if any(port.type != "tensor(float)" or isinstance(port.shape[0], int) for port in ports):
        raise ModelError(f"{name}: its graph must map float32 to float32, for any number of events")
    return Model.of(card, content)
