"""Entries of an open TTree or RNTuple, read with no schema, which costs much on a wide tree."""

from collections.abc import Collection, Mapping
from typing import Any

import awkward as ak
import uproot

from coffea_pol.core.errors import reading
from coffea_pol.inputs.branches import HEAD_EVENTS, Branches, by_last_part


def branches_of(tree: Any) -> dict[str, Any]:
    """List a tree's branches under every name that they go by.

    A TTree's `Muon/Muon.PT` is also `Muon.PT`, and an RNTuple's `Muon.pt` is also `Muon_pt`.
    """
    branches = dict(tree.items())
    if isinstance(tree, uproot.TTree):
        aliases = {short: branches[path] for short, path in by_last_part(branches).items()}
    else:
        aliases = {name.replace(".", "_"): field for name, field in branches.items()}
    return aliases | branches


class TreeBranches(Branches):
    """The branches of an open tree, within a range of entries. Each is read at most once.

    Args:
        branches: The tree's branches, from `branches_of`.
        rows: The chunk's entries.
        metadata: What is known of the file and its dataset.
        heads: Keeps the file's first entries by branch. All chunks of a file share it.
    """

    def __init__(
        self,
        branches: Mapping[str, Any],
        rows: range,
        metadata: Mapping[str, Any],
        heads: dict[str, ak.Array],
    ) -> None:
        super().__init__(len(rows), metadata)
        self._branches = branches
        self._heads = heads
        self._columns: dict[str, ak.Array] = {}
        self._range = {"entry_start": rows.start, "entry_stop": rows.stop}

    def fetch(self, tree: uproot.TTree, names: Collection[str]) -> None:
        """Read several branches in one request, where a server would be asked once for each."""
        wanted = {id(self._branches[name]) for name in names}
        with reading(self.origin):
            columns = tree.arrays(
                filter_branch=lambda branch: id(branch) in wanted, how=dict, **self._range
            )
        self._columns |= {name: column for name, column in columns.items() if name in names}

    def names(self) -> list[str]:
        return list(self._branches)

    def _has(self, name: str) -> bool:
        return name in self._branches

    def _head(self, name: str) -> ak.Array:
        if name not in self._heads:
            with reading(self.origin):
                self._heads[name] = self._branches[name].array(entry_stop=HEAD_EVENTS)
        return self._heads[name]

    def _column(self, name: str) -> ak.Array:
        with reading(self.origin):
            if name not in self._columns:
                self._columns[name] = self._branches[name].array(**self._range)
            entries = len(self._columns[name])
            if entries != self.count:
                raise ValueError(f"{name} gave {entries} entries of {self.count}")
        return self._columns[name]
