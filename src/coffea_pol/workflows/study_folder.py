"""The output folder of a comparison."""

import json
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from rich.console import Console

from coffea_pol.core.config import Config, read_toml
from coffea_pol.core.errors import OutputError
from coffea_pol.plotting.figures import FIGURES
from coffea_pol.running import results
from coffea_pol.running.staging import scratch_folder

FORMAT_VERSION = 1
_PRODUCTS = (FIGURES, results.REPORT, results.SUMMARY)
Plan = TypeVar("Plan", bound=Config)


def say(text: str) -> None:
    Console(stderr=True, highlight=False).print(text, markup=False)


def read_study(kind: type[Plan], study: str | Path | Mapping[str, Any]) -> Plan:
    """From a TOML file, or from its content."""
    if isinstance(study, Mapping):
        return kind.parse(study, "study")
    return kind.parse(read_toml(Path(study)), study)


class StudyFolder:
    """Only a repeat of the same study replaces results unasked."""

    def __init__(self, path: Path, plan: Config, data: Path, *, overwrite: bool) -> None:
        text = json.dumps({**plan.model_dump(), "data": data.resolve()}, default=str)
        self.path, self._study = path, json.loads(text)
        repeated = results.earlier_summary(path).get("study") == self._study
        taken = [name for name in _PRODUCTS if (path / name).exists()]
        if taken and not (repeated or overwrite):
            raise OutputError(
                f"{path}: already holds other results ({taken[0]}). "
                "Choose another folder, or pass --overwrite."
            )

    def publish(
        self, samples: Mapping[str, Any], render: Callable[[Mapping[str, Any], Path], str]
    ) -> dict[str, Any]:
        """`render(summary, folder)` gives the page, and leaves its figures under the folder."""
        summary: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "samples": samples,
            "study": self._study,
            "versions": results.versions(),
        }
        with scratch_folder(self.path) as scratch:
            (scratch / results.REPORT).write_text(render(summary, scratch), "utf-8")
            figures = (scratch / FIGURES).iterdir()
            summary["figures"] = sorted(f"{FIGURES}/{figure.name}" for figure in figures)
            (scratch / results.SUMMARY).write_text(json.dumps(summary, indent=2) + "\n", "utf-8")
            self._move_in(scratch)
        return summary

    def _move_in(self, finished: Path) -> None:
        """The summary comes last. Of the old figures, only those that it listed are removed."""
        earlier = results.earlier_summary(self.path).get("figures", [])
        for stale in (Path(results.SUMMARY), *(Path(FIGURES, Path(name).name) for name in earlier)):
            (self.path / stale).unlink(missing_ok=True)
        shutil.copytree(finished / FIGURES, self.path / FIGURES, dirs_exist_ok=True)
        for name in (results.REPORT, results.SUMMARY):
            (finished / name).replace(self.path / name)
