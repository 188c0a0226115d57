"""Checking a workspace against pyhf's schema, in a time that hardly grows with its size."""

from collections.abc import Mapping
from typing import Any

import pyhf

_NUMBERS = {int, float}


def check_schema(workspace: Mapping[str, Any]) -> list[str]:
    """Raise what `pyhf.Workspace` would raise, or return the names of the workspace's samples.

    The schema asks of a histogram only that it holds numbers, and judges each modifier by itself.
    So an outline with one bin, and with one modifier of each form, passes if the workspace does.
    """
    try:
        channels = _outlined_channels(workspace["channels"])
        return list(pyhf.Workspace({**workspace, "channels": channels}).samples)
    except (pyhf.exceptions.InvalidSpecification, LookupError, TypeError):
        # Only the whole workspace gives a message with the right place and the right values.
        return list(pyhf.Workspace(workspace).samples)


def _outlined_channels(channels: Any) -> Any:
    """Outline the channels, and leave out each modifier whose outline has appeared before."""
    outline = _outline(channels)
    seen: set[str] = set()
    for channel in outline:
        for sample in channel["samples"]:
            if not isinstance(sample["modifiers"], list):
                raise TypeError("the modifiers are not a list")
            forms = {repr(modifier): modifier for modifier in sample["modifiers"]}
            sample["modifiers"] = [forms[form] for form in forms if form not in seen]
            seen.update(forms)
    return outline


def _outline(value: Any) -> Any:
    """Copy a JSON value, with zero for each number, and a single zero in each list of numbers."""
    if isinstance(value, dict):
        return {key: _outline(entry) for key, entry in value.items()}
    if isinstance(value, list):
        if value and set(map(type, value)) <= _NUMBERS:
            return [0]
        return [_outline(entry) for entry in value]
    return 0 if type(value) in _NUMBERS else value
