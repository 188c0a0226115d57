"""An Optuna search over a recipe's rate, batch size and shape, judged on the validation split."""

import logging
import math
from collections.abc import Mapping
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from coffea_pol.core.errors import ConfigError, ModelError
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.recipe_parts import Recipe, SearchRanges, TrainingData
from coffea_pol.learning.recipes import with_changes

logger = logging.getLogger(__name__)

_TABLE_OF_KEY = {
    "learning_rate": "training",
    "batch_size": "training",
    "width": "network",
    "depth": "network",
}


def _with_parameters(recipe: Recipe, parameters: Mapping[str, Any]) -> Recipe:
    """Put a trial's parameters into the recipe."""
    values = recipe.model_dump()
    for key, value in parameters.items():
        values = with_changes(values, {_TABLE_OF_KEY[key]: {key: value}})
    return type(recipe).parse(values)


def _open_study(recipe: Recipe, checkpoints: Checkpoints) -> optuna.Study:
    """Open the journal of the recipe's trials, and close those that a kill left running."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    checkpoints.folder.mkdir(parents=True, exist_ok=True)
    journal = checkpoints.keyed_by(recipe.model_dump_json()).path("trials.log")
    storage = JournalStorage(JournalFileBackend(str(journal)))
    study = optuna.create_study(storage=storage, study_name=recipe.name, load_if_exists=True)
    for killed in study.get_trials(states=[TrialState.RUNNING]):
        study.tell(killed.number, state=TrialState.FAIL)
    return study


def best_recipe(
    recipe: Recipe, data: TrainingData | None, trials: int, checkpoints: Checkpoints
) -> Recipe:
    """Train until there are `trials` in all, earlier calls' included, and return the best."""
    ranges = {key: limits for key, limits in recipe.search_ranges() or SearchRanges() if limits}
    if not ranges:
        raise ConfigError(f"{recipe.name}: the recipe has no [search] ranges")
    study = _open_study(recipe, checkpoints)
    while (done := len(study.get_trials(states=[TrialState.COMPLETE]))) < trials:
        # Seeded by the count, so that a killed trial is drawn again and finds its checkpoint.
        study.sampler = optuna.samplers.TPESampler(seed=recipe.seed + done)
        trial = study.ask()
        for key, (low, high) in ranges.items():
            suggest = trial.suggest_float if key == "learning_rate" else trial.suggest_int
            suggest(key, low, high, log=True)
        candidate = _with_parameters(recipe, trial.params)
        try:
            loss = candidate.train(data, checkpoints.keyed_by(candidate.model_dump_json())).loss
        except ModelError:  # it diverged
            loss = math.inf
        study.tell(trial, loss)
        logger.info(
            "Trial %d of %d: validation loss %.5g with %s", done + 1, trials, loss, trial.params
        )
    return _with_parameters(recipe, study.best_params)
