"""The b–lepton pairing and the top quarks of dilepton tt̄ events."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from coffea_pol.ttbar import variables
    from coffea_pol.ttbar.api import (
        Processor,
        Status,
        attach,
        card,
        choose,
        objects,
        predict,
        predict_tops,
        smear,
    )

__all__ = [
    "Processor",
    "Status",
    "attach",
    "card",
    "choose",
    "objects",
    "predict",
    "predict_tops",
    "smear",
    "variables",
]


def __getattr__(name: str) -> Any:
    """Import a public name when it is first used, so that the registry needs no coffea."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "variables":
        return importlib.import_module(f"{__name__}.variables")
    return getattr(importlib.import_module(f"{__name__}.api"), name)


def __dir__() -> list[str]:
    return __all__
