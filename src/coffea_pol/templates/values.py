"""Kinds of value that several tables of the configuration take."""

from pathlib import Path
from typing import Annotated, Any

import pydantic

from coffea_pol.core.config import Text


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int) and not isinstance(value, bool) else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float | Path) else value


Finite = Annotated[float, pydantic.Field(allow_inf_nan=False)]
# A relative uncertainty.
Uncertainty = Annotated[float, pydantic.Field(ge=0, le=10)]
# A year may be written without quotes.
Name = Annotated[str, pydantic.BeforeValidator(_as_text)]
# A single entry needs no list around it.
OneOrMore = pydantic.BeforeValidator(_as_list)
OneOrMoreTables = pydantic.BeforeValidator(
    lambda value: [value] if isinstance(value, dict) else _as_list(value)
)
Names = Annotated[tuple[Name, ...], OneOrMore]
# A factor on the event weight: a column, or one number for all events.
Factor = str | Finite
# Names as the other commands take them, or a fileset's content.
Files = Annotated[tuple[Text, ...] | dict[str, Any], OneOrMore]
