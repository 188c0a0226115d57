"""`coffea-pol train`: from a recipe to an ONNX model."""

import functools
import importlib
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from coffea_pol.core.config import merged
from coffea_pol.core.errors import ConfigError, missing_extra
from coffea_pol.core.progress import say
from coffea_pol.inference.card import Card
from coffea_pol.inference.model import Model, Task, load_model
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.recipe_parts import Recipe, Size
from coffea_pol.learning.recipes import read_recipe
from coffea_pol.storage.staging import new_file
from coffea_pol.ttbar.training.data import PartonEvents
from coffea_pol.ttbar.training.jet_choice_data import JetChoiceData
from coffea_pol.ttbar.training.reading import read_paired
from coffea_pol.ttbar.training.recipes import (
    CoarseWeightsRecipe,
    JetChoiceRecipe,
    PairingNetworkRecipe,
    PairingTreesRecipe,
    TableRecipe,
    TTbarRecipe,
    UnknownMassesRecipe,
)
from coffea_pol.zz.training.data import TrainingData
from coffea_pol.zz.training.reading import read_labelled
from coffea_pol.zz.training.recipes import (
    EventRecipe,
    ForestRecipe,
    NetworkRecipe,
    OwnRecipe,
    PaperRecipe,
    ZZRecipe,
)

if TYPE_CHECKING:
    from coffea_pol.learning.export import Trained


class Data(Protocol):
    """What a trainer learns from."""

    def digest(self) -> str: ...


_TRAINERS: dict[type[Recipe], str] = {
    ZZRecipe: "zz.training.on_amplitudes",
    PaperRecipe: "studies.zz_paper.network_training",
    OwnRecipe: "zz.training.on_events",
    ForestRecipe: "studies.zz_paper.forest_training",
    TTbarRecipe: "ttbar.training.on_partons",
    CoarseWeightsRecipe: "ttbar.training.on_partons",
    JetChoiceRecipe: "ttbar.training.jet_choice",
    UnknownMassesRecipe: "ttbar.training.unknown_masses",
    PairingNetworkRecipe: "studies.ttbar_paper.network_training",
    PairingTreesRecipe: "studies.ttbar_paper.tree_training",
}


def _learning(module: str) -> Any:
    with missing_extra("train", "training"):
        return importlib.import_module(f"coffea_pol.{module}")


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
    read = functools.partial(_read, plan, files, options)
    return path, write_model(plan, path, read, search=search, overwrite=overwrite)


def _read(plan: Recipe, files: Sequence[Path], options: Mapping[str, Any]) -> Data | None:
    if isinstance(plan, EventRecipe):
        return TrainingData.of(read_labelled(files, options), plan.events)
    if isinstance(plan, JetChoiceRecipe):
        selections = [read_paired(files, merged(s, options)) for s in plan.selections]
        return JetChoiceData.of(selections, keep_test_split=plan.keep_test_split)
    if isinstance(plan, TableRecipe):
        return PartonEvents(files[0] if files else Path(plan.data))
    return None


def write_model(
    plan: Recipe,
    path: Path,
    read: Callable[[], Data | None],
    *,
    search: int | None = None,
    overwrite: bool = False,
) -> Card:
    """Checkpoints lie beside `path` until it is written. A search's stay, so that it can go on."""
    trainer = _learning(_TRAINERS[type(plan)])
    checkpoints = Checkpoints(path.with_name(f"{path.name}.{'search' if search else 'resume'}"))
    with new_file(path, overwrite=overwrite) as temporary:
        given = [] if (data := read()) is None else [data]
        checkpoints = checkpoints.of(*(data.digest() for data in given))

        def fitted(chosen: Recipe) -> "Trained":
            return trainer.train(chosen, *given, checkpoints.of(chosen.model_dump_json()))

        if search:
            trials = checkpoints.of(plan.model_dump_json())
            plan = _learning("learning.search").search(
                plan, lambda r: fitted(r).loss, search, trials
            )
        card, content = fitted(plan).to_onnx()
        temporary.write_bytes(content)
    if not search:
        shutil.rmtree(checkpoints.folder, ignore_errors=True)
    return card


def kept_model(
    plan: Recipe, path: Path, read: Callable[[], Data], task: Task, sample: str
) -> Model:
    """Trained only if an earlier call has not left it: `path` names what decides it."""
    if not path.exists():
        say(f"{sample}: training {plan.name}")
        write_model(plan, path, read)
    return load_model(path, task)


def _check(
    plan: Recipe, name: str, files: Sequence[Path], options: Mapping[str, Any], search: int | None
) -> None:
    if search is not None and (search < 1 or not isinstance(plan, NetworkRecipe)):
        raise ConfigError(f"{name}: a search needs a trial or more, and a network on ZZ events")
    if isinstance(plan, EventRecipe | JetChoiceRecipe):
        if not files:
            raise ConfigError(f"{name}: this recipe learns from events. Name their files.")
        return
    if options:
        raise ConfigError(f"{name}: this recipe reads no event files, so {min(options)} has no use")
    if files and not isinstance(plan, TableRecipe):
        raise ConfigError(
            f"{name}: this recipe makes its own points, so it cannot use {files[0]}. "
            f"The recipe {plan.task}_finetune fits a network to your files."
        )
    if len(files) > 1:
        raise ConfigError(f"{name}: this recipe takes one table, not {len(files)}")
