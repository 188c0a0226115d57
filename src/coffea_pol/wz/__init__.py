"""Polarisation ratios of W±Z → 3ℓν events."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from coffea_pol.wz.api import (
        CHANNELS,
        Processor,
        Status,
        attach,
        features,
        label,
        predict,
        predict_weights,
        select,
    )

__all__ = [
    "CHANNELS",
    "Processor",
    "Status",
    "attach",
    "features",
    "label",
    "predict",
    "predict_weights",
    "select",
]


def __getattr__(name: str) -> Any:
    """Import a public name when it is first used, so that the registry needs no coffea."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.api"), name)


def __dir__() -> list[str]:
    return __all__
