"""The output folder of a comparison."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from coffea_pol.core.build import versions
from coffea_pol.core.config import Config, read_toml
from coffea_pol.core.secrets import redact_all
from coffea_pol.storage.output_folder import OutputFolder, Render
from coffea_pol.storage.outputs import FIGURES, REPORT
from coffea_pol.storage.staging import local_output

FORMAT_VERSION = 1
StudyT = TypeVar("StudyT", bound=Config)


def read_study(kind: type[StudyT], study: str | Path | Mapping[str, Any]) -> StudyT:
    """Read a study from a TOML file, or from its content."""
    if isinstance(study, Mapping):
        return kind.parse(study, "study")
    return kind.parse(read_toml(Path(study)), study)


class StudyFolder:
    """A comparison's local folder. Only a repeat of the same study replaces results unasked."""

    def __init__(self, path: Path, plan: Config, data: Path, *, overwrite: bool) -> None:
        text = json.dumps({**plan.model_dump(), "data": data.resolve()}, default=str)
        self.path = local_output(path)
        self._study = redact_all(json.loads(text))
        self._folder = OutputFolder(path, (FIGURES, REPORT))
        self._folder.claim({"study": self._study}, overwrite=overwrite)

    def publish(self, samples: Mapping[str, Any], render: Render) -> dict[str, Any]:
        """Write the results of the samples, and return the summary."""
        summary = {
            "format_version": FORMAT_VERSION,
            "samples": samples,
            "study": self._study,
            "versions": versions(),
        }
        with self._folder.locked():
            return self._folder.publish(summary, render)
