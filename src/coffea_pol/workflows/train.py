"""`coffea-pol train`: from a recipe to an ONNX model."""

import functools
import importlib
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coffea_pol.core.errors import ConfigError, missing_extra
from coffea_pol.inference.card import Card
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.recipes import (
    EventRecipe,
    ForestRecipe,
    NetworkRecipe,
    OwnRecipe,
    PaperRecipe,
    Recipe,
    Size,
    TTbarRecipe,
    ZZRecipe,
    read_recipe,
)
from coffea_pol.learning.zz_data import Labelled, TrainingData
from coffea_pol.running.staging import new_file
from coffea_pol.workflows.samples import read_labelled

if TYPE_CHECKING:
    from coffea_pol.learning.export import Trained

# A tt̄ table, or a function that reads ZZ events.
Source = Path | Callable[[], Labelled]
_TRAINERS: dict[type[Recipe], str] = {
    ZZRecipe: "zz_training",
    TTbarRecipe: "ttbar_training",
    PaperRecipe: "paper_training",
    OwnRecipe: "own_training",
    ForestRecipe: "forest_training",
}


def _learning(module: str) -> Any:
    with missing_extra("train", "training"):
        return importlib.import_module(f"coffea_pol.learning.{module}")


def train(
    recipe: str | Path,
    output: str | Path | None = None,
    *,
    data: str | Path | Sequence[str | Path] = (),
    size: Size | None = None,
    changes: Mapping[str, Any] | None = None,
    search: int | None = None,
    overwrite: bool = False,
    **options: Any,
) -> tuple[Path, Card]:
    """Write the model to `output`, by default `<name>.onnx`.

    `changes` override the recipe. `options` say how to read and label `data`, as for a run.
    `search` is the number of trials from which the best is kept.
    """
    plan = read_recipe(recipe, size, changes)
    files = [Path(file) for file in ([data] if isinstance(data, str | Path) else data)]
    _check(plan, str(recipe), files, options, search)
    path = Path(output or f"{plan.name}.onnx")
    if isinstance(plan, TTbarRecipe):
        source: Source = files[0] if files else Path(plan.data)
    else:
        source = functools.partial(read_labelled, files, options, path.parent)
    return path, write_model(plan, path, source, search=search, overwrite=overwrite)


def write_model(
    plan: Recipe, path: Path, source: Source, *, search: int | None = None, overwrite: bool = False
) -> Card:
    """Checkpoints lie beside `path` until it is written. A search's stay, so that it can go on."""
    trainer = _learning(_TRAINERS[type(plan)])
    checkpoints = Checkpoints(path.with_name(f"{path.name}.{'search' if search else 'resume'}"))
    with new_file(path, overwrite=overwrite) as temporary:
        given: list[Any] = []
        if isinstance(source, Path):
            given = [source]
        elif isinstance(plan, EventRecipe):
            given = [TrainingData.of(source(), plan.events)]
            checkpoints = checkpoints.of(given[0].digest())

        def fitted(chosen: Recipe) -> "Trained":
            return trainer.train(chosen, *given, checkpoints.of(chosen.model_dump_json()))

        if search:
            trials = checkpoints.of(plan.model_dump_json())
            plan = _learning("search").search(plan, lambda r: fitted(r).loss, search, trials)
        card, content = fitted(plan).to_onnx()
        temporary.write_bytes(content)
    if not search:
        shutil.rmtree(checkpoints.folder, ignore_errors=True)
    return card


def _check(
    plan: Recipe, name: str, files: Sequence[Path], options: Mapping[str, Any], search: int | None
) -> None:
    if search is not None and (search < 1 or not isinstance(plan, NetworkRecipe)):
        raise ConfigError(f"{name}: a search needs a trial or more, and a network on ZZ events")
    if isinstance(plan, EventRecipe):
        if not files:
            raise ConfigError(f"{name}: this recipe learns from events. Name their files.")
        return
    if options:
        raise ConfigError(f"{name}: this recipe reads no event files, so {min(options)} has no use")
    if isinstance(plan, ZZRecipe) and files:
        raise ConfigError(
            f"{name}: this recipe makes its own points, so it cannot use {files[0]}. "
            "The recipes zz_own and zz_finetune fit its network to your files."
        )
    if len(files) > 1:
        raise ConfigError(f"{name}: this recipe takes one table, not {len(files)}")
