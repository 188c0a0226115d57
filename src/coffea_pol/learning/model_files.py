"""From a recipe and its data to a model's file. Imports torch only once it has to train."""

import logging
import shutil
from collections.abc import Callable
from pathlib import Path

from coffea_pol.core.errors import missing_extra
from coffea_pol.inference.card import Card
from coffea_pol.inference.model import Model, Task, load_model
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.recipe_parts import Recipe, TrainingData
from coffea_pol.storage.staging import new_file

logger = logging.getLogger(__name__)


def write_model(
    recipe: Recipe,
    path: Path,
    load_data: Callable[[], TrainingData | None],
    *,
    trials: int | None = None,
    overwrite: bool = False,
) -> Card:
    """Train a model, or the best of a search's `trials`, write it, and return its card.

    Checkpoints lie beside `path` until it is written. A search's stay, so that it can go on.
    """
    recipe.import_trainer()  # so that a missing extra is reported before the events are read
    suffix = "search" if trials else "resume"
    checkpoints = Checkpoints(path.with_name(f"{path.name}.{suffix}"))
    with new_file(path, overwrite=overwrite) as temporary:
        data = load_data()
        if data is not None:
            checkpoints = checkpoints.keyed_by(data.digest())
        if trials:
            with missing_extra("train", "training"):
                from coffea_pol.learning.search import best_recipe
            recipe = best_recipe(recipe, data, trials, checkpoints)
        trained = recipe.train(data, checkpoints.keyed_by(recipe.model_dump_json()))
        card, content = trained.to_onnx()
        temporary.write_bytes(content)
    if not trials:
        shutil.rmtree(checkpoints.folder, ignore_errors=True)
    return card


def kept_model(
    recipe: Recipe, path: Path, load_data: Callable[[], TrainingData], task: Task, sample: str
) -> Model:
    """Load a model, and train it first unless an earlier call has left it.

    So the name of `path` must hold a hash of whatever decides the model.
    """
    if not path.exists():
        logger.info("%s: training %s", sample, recipe.name)
        write_model(recipe, path, load_data)
    return load_model(path, task)
