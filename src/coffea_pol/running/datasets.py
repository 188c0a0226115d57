"""A dataset: its files, and what is known of the sample as a whole."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from coffea_pol.running.scaling import Scaling
from coffea_pol.storage.addresses import Address

# What may be said of several datasets at once, and what is a sum over one dataset's files.
OF_ALL_DATASETS = frozenset({"luminosity", "is_skim", "shared_sums"})
STATED_SUMS = ("sum_of_weights", "sum_genweights", "generated_events")


@dataclass(frozen=True)
class InputFile:
    """One file of a dataset. `entries` and `uuid` are what a preprocessed fileset expects.

    A run may read a file once more under another selection, which `purpose` then names.
    """

    address: Address
    tree: str | None = None
    entries: int | None = None
    uuid: str | None = None
    purpose: str = ""

    @cached_property
    def key(self) -> str:
        """What a run and its records call this file."""
        return (
            f"{self.address.public} (for {self.purpose})" if self.purpose else self.address.public
        )


@dataclass(frozen=True)
class Dataset:
    """Files that are normalised together. Those that are named on their own have an empty name."""

    name: str
    files: tuple[InputFile, ...]
    scaling: Scaling = field(default_factory=Scaling)
    settings: Mapping[str, Any] = field(default_factory=dict)
    metadata: Mapping[str, Any] = field(default_factory=dict)
    # Whether a trial has left out some of its files.
    is_shortened: bool = False


def folder_name(name: str) -> str:
    """Make a dataset's name safe for a folder on disk or in a ROOT file. Distinct ones stay so."""
    safe = re.sub(r"[^\w+.-]+", "_", name, flags=re.ASCII).strip("._-")[:80]
    return name if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
