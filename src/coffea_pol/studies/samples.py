"""What the study files of all the papers share."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import pydantic

from coffea_pol.core.config import Config, Text, setting
from coffea_pol.inference.model import Model, Task, load_model
from coffea_pol.learning.checkpoints import digest
from coffea_pol.report.figures import file_stem
from coffea_pol.storage.addresses import checked


class FilesOrSimulation(Config):
    """The events of a study's sample: `files`, or the settings with which to `simulate` one."""

    files: tuple[Text, ...] = setting((), "Its files, within the folder `--data`.")
    simulate: Any = setting(None, "In place of files, a sample to simulate.")

    @pydantic.model_validator(mode="after")
    def _has_events(self) -> Self:
        if bool(self.files) == bool(self.simulate):
            raise ValueError("give either files or simulate")
        return self

    def paths(self, name: str, data: Path, output: Path) -> list[Path]:
        """Return the sample's files. A simulated one lies in `output`, and need not exist yet."""
        if self.simulate:
            stem = f"{file_stem(name)}-{digest(self.simulate.model_dump_json())[:8]}"
            return [output / "samples" / f"{stem}.root"]
        paths = [data / file for file in self.files]
        checked(paths)
        return paths


def _distinct(samples: Mapping[str, Any]) -> Mapping[str, Any]:
    """Refuse samples whose figures and models would get the same file names."""
    if len({file_stem(name).casefold() for name in samples}) < len(samples):
        raise ValueError("the samples' names must differ in their first letters and digits")
    return samples


DistinctNames = pydantic.AfterValidator(_distinct)


def named_models(names: Sequence[str], task: Task) -> dict[str, Model]:
    """Load models under their cards' names, or under the user's where two cards agree."""
    models = {name: load_model(name, task) for name in names}
    card_names = [model.card.name for model in models.values()]
    by_name = {}
    for name, model in models.items():
        is_unique = card_names.count(model.card.name) == 1
        by_name[model.card.name if is_unique else name] = model
    return by_name
