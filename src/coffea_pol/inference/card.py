"""The card that a model carries in its ONNX metadata."""

import json
from collections.abc import Mapping
from typing import Any, Literal

from coffea_pol.core.config import Config, setting
from coffea_pol.core.errors import ConfigError, ModelError
from coffea_pol.core.settings import Level

CARD_KEY = "coffea_pol.card"
FORMAT_VERSION = 1


class Card(Config):
    """What a model reads and gives, where it is valid, and how it was trained.

    A model is one ONNX file that maps float32 (events, inputs) to (events, outputs), in opset 18;
    trees add `ai.onnx.ml` 5. The card is JSON in its metadata entry `coffea_pol.card`. A file can
    carry further models there, each a whole ONNX file in base64: `coffea_pol.part.NAME` runs on
    other rows, as the networks of the tops do, and `coffea_pol.fold.1` and so on are the later
    folds.
    """

    format_version: int = setting(FORMAT_VERSION, "The version of this format.")
    task: str = setting(..., "The process. A model of another is refused.")
    name: str = setting(..., "The model's name.")
    inputs: tuple[str, ...] = setting(..., "The features that it reads, in order.")
    outputs: tuple[str, ...] = setting(..., "What it gives, in order.")
    frame: str = setting(..., "The frame of its features. A model of another is refused.")
    valid_range: dict[str, tuple[float, float]] = setting(
        ..., "The limits of features, beyond which an event gets a status."
    )
    recipe: dict[str, Any] = setting({}, "The recipe that made it.")
    seed: int | None = setting(None, "The seed of its training.")
    level: Level | None = setting(
        None, "The level of the events that it learned from, if it learned from any."
    )
    btag: dict[str, str | float] | Literal[False] | None = setting(
        None, "The b tagger that it learned from, if that was just one."
    )
    parameters: int | None = setting(None, "The number of its trained parameters.")
    history: dict[str, list[float]] = setting(
        {}, "The training loss, validation loss and rate of each epoch.", repr=False
    )
    data: str = setting("", "What it learned from.")
    accuracy: dict[str, float] = setting(
        {},
        "Figures on its validation events, and the largest difference between the file and the "
        "trained model.",
    )


def read_card(metadata: Mapping[str, str], origin: str) -> Card:
    """Parse the card in an ONNX file's metadata. `origin` names the file in errors."""
    if CARD_KEY not in metadata:
        raise ModelError(f"{origin}: this ONNX file has no coffea-pol model card")
    try:
        values = json.loads(metadata[CARD_KEY])
        version = values["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{origin}: its model card is damaged ({error!r})") from None
    if version != FORMAT_VERSION:
        raise ModelError(
            f"{origin}: its card has format version {version}, and this release reads "
            f"version {FORMAT_VERSION}. Upgrade coffea-pol."
        )
    try:
        return Card.parse(values, f"{origin}: model card")
    except ConfigError as error:
        raise ModelError(str(error)) from None
