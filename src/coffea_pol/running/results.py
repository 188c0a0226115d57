"""A run's output folder: the summary, the histograms, and putting everything in place at once."""

import json
import platform
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import hist

from coffea_pol import __version__
from coffea_pol.core.errors import OutputError
from coffea_pol.running import trees
from coffea_pol.running.friends import PROVENANCE

FORMAT_VERSION = 1
SUMMARY, HISTOGRAMS, REPORT, FRIENDS = "summary.json", "histograms.root", "report.html", "friends"
_LIBRARIES = ("awkward", "coffea", "hist", "numba", "numpy", "onnxruntime", "uproot")


def versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return {"coffea-pol": __version__, "python": platform.python_version(), **libraries}


def write_histograms(
    path: Path, histograms: Mapping[str, hist.Hist], provenance: Mapping[str, Any]
) -> None:
    """One TH1D for each observable and category, as `observable/category`."""
    with trees.create(path) as file:
        file.update(
            {
                f"{name}/{category}": histogram[category, :]
                for name, histogram in histograms.items()
                for category in histogram.axes["category"]
            }
        )
        file[PROVENANCE] = json.dumps({"format_version": FORMAT_VERSION, **provenance})


def earlier_summary(folder: Path) -> dict[str, Any]:
    """Empty unless the folder holds a summary that can be read."""
    try:
        summary = json.loads((folder / SUMMARY).read_text("utf-8"))
    except (OSError, ValueError):
        return {}
    return summary if isinstance(summary, dict) else {}


class OutputFolder:
    """`summary.json` appears last, so a folder that has one holds a whole run."""

    def __init__(self, path: Path, friend_names: Sequence[str]) -> None:
        self.path = path
        self._names = [*(f"{FRIENDS}/{name}" for name in friend_names), HISTOGRAMS, REPORT, SUMMARY]

    def _earlier_run(self) -> tuple[str | None, list[Path]]:
        """The fingerprint and the friend files of the run that the folder holds, if any."""
        summary = earlier_summary(self.path)
        try:
            names = [Path(entry["friend"]).name for entry in summary["inputs"]]
            return summary["fingerprint"], [self.path / FRIENDS / name for name in names]
        except (KeyError, TypeError):
            return None, []

    def claim(self, inputs: Sequence[Path], fingerprint: str, *, overwrite: bool) -> None:
        """Only a repeat of the same run replaces files unasked. An input is never replaced."""
        earlier, old_friends = self._earlier_run()
        taken = [p for p in (*(self.path / n for n in self._names), *old_friends) if p.exists()]
        if clash := {p.resolve() for p in taken} & {p.resolve() for p in inputs}:
            raise OutputError(
                f"{clash.pop()}: this input would be overwritten. Use another folder."
            )
        if taken and not overwrite and earlier != fingerprint:
            raise OutputError(
                f"{self.path}: already holds another run's output ({taken[0].name}). "
                "Choose another folder, or pass --overwrite."
            )

    def publish(self, finished: Path) -> None:
        """Move a whole run's files here from the folder `finished`."""
        for stale in (self.path / SUMMARY, *self._earlier_run()[1]):
            stale.unlink(missing_ok=True)
        (self.path / FRIENDS).mkdir(exist_ok=True)
        for name in self._names:
            (finished / name).replace(self.path / name)
