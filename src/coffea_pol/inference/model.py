"""Loading and running ONNX models. The only module that imports onnxruntime."""

import base64
import functools
import hashlib
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import resources
from pathlib import Path
from typing import Self

import numpy as np
import onnxruntime

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ModelError
from coffea_pol.core.limits import MODEL_BYTES
from coffea_pol.inference.card import Card, read_card

# Every call of a model has the same number of rows. Its layers then stay in the processor's cache,
# and an event's result does not depend, even in its last bit, on how the events were chunked.
_ROWS_OF_A_SMALL_MODEL = 1024
_ROWS_OF_A_LARGE_MODEL = 256
_MOST_INPUTS_OF_A_SMALL_MODEL = 20
# A multiple of both numbers of rows. With fewer, the loop over the inputs would take much time.
_ROWS_GATHERED = 4096
# Our graphs put the events on the last axis, along which onnxruntime vectorises. These undo that.
_SLOWING = ("TransposeOptimizer", "TransposeOptimizer_CPUExecutionProvider")

# A model's file may carry the files of others, in base64, under these keys of its metadata.
PART_KEY = "coffea_pol.part.{}"
FOLD_KEY = "coffea_pol.fold.{}"


@dataclass(frozen=True, eq=False)
class Task:
    """What an analysis offers to its models and needs from them.

    Attributes:
        name: The task that a model's card must name.
        frame: The frame of the features, which the card must name too.
        features: The features that a model may read.
        outputs: The outputs that every model gives.
        optional_outputs: The further outputs that a model may give.
        models_package: The package whose folder `models` holds the shipped ONNX files; by default
            `coffea_pol.<name>`. A task that has no such folder takes its models by path.
        parts: The further networks that a model's file may carry, each with a task of its own.
    """

    name: str
    frame: str
    features: Collection[str]
    outputs: tuple[str, ...]
    optional_outputs: tuple[str, ...] = ()
    models_package: str | None = None
    parts: Mapping[str, "Task"] = field(default_factory=dict)


def in_range(
    features: Mapping[str, Array], valid_range: Mapping[str, tuple[float, float]]
) -> Array:
    """Return a mask of the events in which each feature lies within its limits."""
    inside = np.array(True)
    for name, (low, high) in valid_range.items():
        inside = inside & (features[name] >= low) & (features[name] <= high)
    return inside


@dataclass(frozen=True)
class Model:
    """An ONNX model and its card.

    It holds the file's bytes, so that it can travel to a worker that cannot see the file.

    Attributes:
        card: What the model reads and gives.
        sha256: The checksum of the whole file.
        content: The file.
        parts: The further networks in the file, which run on other rows than this one.
        later_folds: If it was trained on folds, the models of all folds but the first.
    """

    card: Card
    sha256: str
    content: bytes = field(repr=False)
    parts: Mapping[str, "Model"] = field(default_factory=dict, repr=False, compare=False)
    later_folds: tuple["Model", ...] = field(default=(), repr=False, compare=False)

    @property
    def folds(self) -> tuple["Model", ...]:
        """The model of each fold. Without folds, that is this model alone."""
        return (self, *self.later_folds)

    @classmethod
    def of(cls, card: Card, content: bytes) -> Self:
        """Make a model from its card and the bytes of its ONNX file."""
        return cls(card=card, sha256=hashlib.sha256(content).hexdigest(), content=content)

    def provenance(self) -> dict[str, str]:
        """Return the name and checksum by which an output records this model."""
        return {"name": self.card.name, "sha256": self.sha256}

    def covers(self, features: Mapping[str, Array]) -> Array:
        """Return a mask of the events that have finite inputs and lie in the card's range."""
        conditions = [np.isfinite(features[name]) for name in self.card.inputs]
        return functools.reduce(np.logical_and, conditions) & in_range(
            features, self.card.valid_range
        )

    def describe_range(self, features: Mapping[str, Array] | None = None) -> str:
        """Say what the model covers: along the features that these events exceed, or along all."""
        ranges = []
        for name, (low, high) in self.card.valid_range.items():
            if features is None or ((features[name] < low) | (features[name] > high)).any():
                ranges.append(f"{name} from {low:.5g} to {high:.5g}")
        if not ranges:
            return f"the model {self.card.name} gives no finite value"
        return f"the model {self.card.name} covers only {' and '.join(ranges)}"

    def __call__(self, features: Mapping[str, Array], chosen: Array) -> dict[str, Array]:
        """Compute each output, in float32, for the events where `chosen` is true."""
        rows = np.flatnonzero(chosen)
        columns = [features[name] for name in self.card.inputs]
        session = _session(self.content)
        input_name = session.get_inputs()[0].name
        is_small = len(columns) <= _MOST_INPUTS_OF_A_SMALL_MODEL
        size = _ROWS_OF_A_SMALL_MODEL if is_small else _ROWS_OF_A_LARGE_MODEL
        outputs = np.empty((len(self.card.outputs), len(rows)), np.float32)
        for number, block in enumerate(_blocks(columns, rows, size)):
            target = outputs[:, number * size : (number + 1) * size]
            target[:] = session.run(None, {input_name: block})[0][: target.shape[1]].T
        return dict(zip(self.card.outputs, outputs, strict=True))


def _blocks(columns: Sequence[Array], rows: Array, size: int) -> Iterator[Array]:
    """Yield these rows in float32, as blocks of (size, columns). The last block is padded."""
    for start in range(0, len(rows), _ROWS_GATHERED):
        batch = rows[start : start + _ROWS_GATHERED]
        count = len(batch)
        first = batch[0]
        # A slice spares a copy where the rows are consecutive.
        consecutive = batch[-1] - first < count
        taken = slice(first, first + count) if consecutive else batch
        # Rows whose length is a multiple of 1024 would all compete for the same lines of the cache.
        inputs = np.empty((len(columns), size * math.ceil(count / size) + 16), np.float32)
        for target, column in zip(inputs, columns, strict=True):
            target[:count] = column[taken]
        inputs[:, count:] = inputs[:, :1]
        for block_start in range(0, count, size):
            yield np.ascontiguousarray(inputs[:, block_start : block_start + size].T)


@functools.lru_cache(maxsize=64)
def _session(content: bytes) -> onnxruntime.InferenceSession:
    """Start a single-threaded session, which a process keeps for each model."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(
        content, options, providers=["CPUExecutionProvider"], disabled_optimizers=_SLOWING
    )


@functools.cache
def _shipped_models(task: Task) -> dict[str, bytes]:
    """Read the ONNX files that come with a task, by name. There may be none."""
    package = task.models_package or f"coffea_pol.{task.name}"
    try:
        folder = resources.files(package) / "models"
    except (ImportError, TypeError) as error:  # Python 3.11 gives a TypeError for a plain module
        if task.models_package is None:
            return {}
        raise ModelError(
            f"{package}: cannot be opened as the package of the {task.name} models ({error})"
        ) from None
    if not folder.is_dir():
        return {}
    files = [file for file in folder.iterdir() if file.name.endswith(".onnx")]
    return {file.name.removesuffix(".onnx"): file.read_bytes() for file in files}


def _read(name: str, task: Task) -> bytes:
    """Read the shipped model of this name, or else the file at this path."""
    shipped = _shipped_models(task)
    if name in shipped:
        return shipped[name]
    try:
        if Path(name).stat().st_size > MODEL_BYTES:
            raise ModelError(f"{name}: is larger than an ONNX model can be")
        return Path(name).read_bytes()
    except OSError as error:
        known = ", ".join(sorted(shipped)) or "there are none"
        raise ModelError(
            f"{name}: not a shipped {task.name} model ({known}), "
            f"and not a readable file ({error.strerror})"
        ) from None


def _check_card(card: Card, task: Task, origin: str) -> None:
    """Refuse a model that was made for another task, frame, features or outputs."""
    if card.task != task.name:
        raise ModelError(
            f"{origin}: this is a {card.task} model, and a {task.name} model is needed"
        )
    if card.frame != task.frame:
        raise ModelError(f"{origin}: made for the frame {card.frame!r}, not {task.frame!r}")
    unknown = sorted({*card.inputs, *card.valid_range} - set(task.features))
    if unknown:
        raise ModelError(f"{origin}: needs features that {task.name} lacks: {', '.join(unknown)}")
    required = set(task.outputs)
    allowed = required | set(task.optional_outputs)
    if not required <= set(card.outputs) <= allowed:
        raise ModelError(f"{origin}: gives {list(card.outputs)}, not {list(task.outputs)}")


def _check_graph(session: onnxruntime.InferenceSession, card: Card, origin: str) -> None:
    """Refuse a graph that does not map float32 (events, inputs) to (events, outputs)."""
    ports = session.get_inputs() + session.get_outputs()
    if [port.shape[1:] for port in ports] != [[len(card.inputs)], [len(card.outputs)]]:
        raise ModelError(f"{origin}: its graph does not have the inputs and outputs on its card")
    if any(port.type != "tensor(float)" or isinstance(port.shape[0], int) for port in ports):
        raise ModelError(
            f"{origin}: its graph must map float32 to float32, for any number of events"
        )


def _carried(metadata: Mapping[str, str], key: str, task: Task, origin: str) -> Model:
    """Open the model that another's metadata holds under this key."""
    origin = f"{origin}: {key}"
    try:
        content = base64.b64decode(metadata[key], validate=True)
    except ValueError as error:
        raise ModelError(f"{origin}: is damaged ({error})") from None
    return open_model(content, task, origin)


@functools.lru_cache(maxsize=32)  # `attach` is called for every variation of every chunk
def open_model(content: bytes, task: Task, origin: str) -> Model:
    """Make a model of a file's content, with those that it carries, and check it against the task.

    `origin` names the file in errors.
    """
    try:
        session = _session(content)
    except Exception as error:  # onnxruntime's errors have no narrower common base
        raise ModelError(f"{origin}: not an ONNX model that can be run ({error})") from None
    metadata = session.get_modelmeta().custom_metadata_map
    card = read_card(metadata, origin)
    _check_card(card, task, origin)
    _check_graph(session, card, origin)
    parts = {
        name: _carried(metadata, PART_KEY.format(name), part_task, origin)
        for name, part_task in task.parts.items()
        if PART_KEY.format(name) in metadata
    }
    later_folds: list[Model] = []
    while (key := FOLD_KEY.format(len(later_folds) + 1)) in metadata:
        later_folds.append(_carried(metadata, key, task, origin))
    if any(
        (fold.card.outputs, set(fold.parts)) != (card.outputs, set(parts)) for fold in later_folds
    ):
        raise ModelError(f"{origin}: the models of its folds do not all give the same outputs")
    return replace(Model.of(card, content), parts=parts, later_folds=tuple(later_folds))


def load_model(name: str | Path, task: Task) -> Model:
    """Load a shipped model by its name, or any model by its path, and check it against the task."""
    return open_model(_read(str(name), task), task, str(name))
