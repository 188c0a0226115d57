"""The card that a model carries in its ONNX metadata."""

import json
from collections.abc import Mapping
from typing import Any, Literal

import pydantic

from coffea_pol.core.config import Config
from coffea_pol.core.errors import ConfigError, ModelError
from coffea_pol.core.settings import Level

CARD_KEY = "coffea_pol.card"
FORMAT_VERSION = 1


class Card(Config):
    """What a model reads and gives, where it is valid, and how it was trained.

    The graph maps float32 (events, inputs) to (events, outputs), in the order named here.
    """

    format_version: int = FORMAT_VERSION
    task: str
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    frame: str
    valid_range: dict[str, tuple[float, float]]
    recipe: dict[str, Any] = pydantic.Field(default_factory=dict)
    seed: int | None = None
    # The level of the objects that it learned from, if those were events.
    level: Level | None = None
    # The b tagger that it learned from, as the setting `btag` names one, if it was just one.
    btag: dict[str, str | float] | Literal[False] | None = None
    parameters: int | None = None
    history: dict[str, list[float]] = pydantic.Field(default_factory=dict, repr=False)
    data: str = ""
    accuracy: dict[str, float] = pydantic.Field(default_factory=dict)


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
